"""Finding people by any part of a name, by an id of any kind, or by a paper."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from kbfeedback.corrections.status import make_value_key
from kbfeedback.corrections.types import OWN_ID
from kbfeedback.kb.queries.ids import find_entity_id
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.papers import extract_title_words
from kbfeedback.records.deduplication import make_title_key
from kbfeedback.text.identifiers import extract_doi, extract_orcid, qualify_orcid
from kbfeedback.text.names import PARTICLES, is_compatible_name, parse_name, select_fullest_names
from kbfeedback.text.words import tokenise_text

MAX_QUERY_LENGTH = 500
MAX_PAPERS = 50
MAX_CANDIDATE_PAPERS = 1000
MAX_INITIALS = 3


class _Match(IntEnum):
    """How a name matches a query, the best first."""

    ALL_WORDS = 0
    COMPATIBLE = 1
    PREFIXES = 2


def search_entities(snapshot: Snapshot, query: str) -> list[int]:
    """Return the entities that `query` names by id or name, the best match and largest first."""
    if entity_id := find_entity_id(snapshot, query):
        return [entity_id]
    query = " ".join(query[:MAX_QUERY_LENGTH].replace("\0", " ").split())
    return find_by_identifier(snapshot, query) or _find_by_name(snapshot, query)


def find_by_identifier(snapshot: Snapshot, query: str) -> list[int]:
    """Return the entities whose ORCID, source author id, asserted e-mail address or own id is `query`."""
    keys = (make_value_key("has", kind, query) for kind in ("orcid", "email", OWN_ID))
    entity_ids = _find_owners(snapshot, keys)
    identifier = qualify_orcid(orcid) if (orcid := extract_orcid(query)) else query
    if ":" in identifier:
        index = snapshot.assignment_index
        mention_ids = [mention.id for mention in snapshot.get_mentions_with_identifier(identifier)]
        entity_ids += index.group_by_entity(index.filter_active(mention_ids))
    return list(dict.fromkeys(entity_ids))


def _find_owners(snapshot: Snapshot, keys: Iterable[str]) -> list[int]:
    """Return the owners of the corrections, not overruled, that have one of the dependency `keys`."""
    states = map(snapshot.get_state, snapshot.get_dependent_corrections(keys))
    return [
        state.owner_entity_id
        for state in states
        if state.owner_entity_id and state.status != "overruled"
    ]


@lru_cache(maxsize=1 << 16)
def _normalise_words(name: str) -> tuple[str, ...]:
    """Return the words of `name` in the spelling in which names are compared."""
    return tuple(parse_name(word).family for word in tokenise_text(name))


def _list_full_names(query: str) -> set[str]:
    """Return the full names that `query` can mean: `wang lei` may be Lei Wang, `goldberg de` D. E."""
    first, *rest = query.split()
    names = {query, f"{first}, {' '.join(rest)}"}
    if rest and len(rest[-1]) <= MAX_INITIALS:
        names.add(" ".join([first.title(), *rest[:-1], rest[-1].upper()]))
    return {name for name in names if parse_name(name).initial}


def _match_stored_names(snapshot: Snapshot, query: str) -> dict[str, _Match]:
    """Return the stored names that match `query`. Prefix matches count only if there are no others."""
    query_words = _normalise_words(query)
    if not query_words:
        return {}
    full_names = _list_full_names(query)
    significant_words = [word for word in query_words if word not in PARTICLES] or list(query_words)
    prefixes = {max(significant_words, key=len), "".join(query_words)}
    prefixes.update(f"{name.family} {name.initial}" for name in map(parse_name, full_names))
    if not full_names:
        prefixes.add(parse_name(query).family)

    matches = {}
    for name in {
        name for prefix in prefixes for name in snapshot.storage.names.find_by_prefix(prefix)
    }:
        words = _normalise_words(name)
        if set(query_words) <= {
            *words,
            "".join(words[:2]),
            "".join(words[-2:]),
            parse_name(name).family,
        }:
            matches[name] = _Match.ALL_WORDS
        elif any(is_compatible_name(name, full_name) for full_name in full_names):
            matches[name] = _Match.COMPATIBLE
        elif all(any(word.startswith(prefix) for word in words) for prefix in query_words):
            matches[name] = _Match.PREFIXES
    return {name: match for name, match in matches.items() if match != _Match.PREFIXES} or matches


def _find_by_name(snapshot: Snapshot, query: str) -> list[int]:
    """Return the entities with a name that matches `query`, the best match and largest first."""
    match_by_name = _match_stored_names(snapshot, query)
    names_by_entity, sizes = defaultdict(list), Counter[int]()
    canopies = {parse_name(name).canopy for name in match_by_name}
    for entity_id, name, count in snapshot.storage.mentions.iter_name_counts(canopies):
        names_by_entity[entity_id].append(name)
        sizes[entity_id] += count

    match_by_entity = {}
    for entity_id, names in names_by_entity.items():
        # `W. Wang` among the bylines of Wen Wang does not make her Wei Wang.
        fullest_names = set(select_fullest_names(names))
        matches = [
            match_by_name[name]
            for name in names
            if name in match_by_name
            and (name in fullest_names or match_by_name[name] != _Match.COMPATIBLE)
        ]
        if matches:
            match_by_entity[entity_id] = min(matches)
    for entity_id in _find_owners(
        snapshot, (make_value_key("has", "name", name) for name in match_by_name)
    ):
        match_by_entity[entity_id] = _Match.ALL_WORDS
    return sorted(match_by_entity, key=lambda id: (match_by_entity[id], -sizes[id], id))


def search_paper_mentions(snapshot: Snapshot, query: str) -> list[str]:
    """Return the active mention ids of the papers with the DOI `query`, or with its words in their titles."""
    query = query[:MAX_QUERY_LENGTH]
    doi, words = extract_doi(query), extract_title_words(query)
    if doi:
        numbers = snapshot.storage.papers.find_numbers([f"doi:{doi}"])
    elif words:
        numbers = snapshot.storage.papers.search_titles(words, MAX_CANDIDATE_PAPERS)
    else:
        return []
    paper_by_number = snapshot.load_papers(numbers)
    papers = [paper_by_number[number] for number in sorted(numbers) if number in paper_by_number]
    if not doi:  # the index also holds superseded titles
        papers = [
            stored
            for stored in papers
            if set(words) <= set(extract_title_words(stored.paper.title))
        ]
    query_key = make_title_key(query)
    papers.sort(
        key=lambda stored: (
            make_title_key(stored.paper.title) != query_key,
            len(stored.paper.title),
        )
    )
    return snapshot.assignment_index.filter_active(
        [id for stored in papers[:MAX_PAPERS] for id in stored.bylines]
    )
