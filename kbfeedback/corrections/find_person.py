"""Resolution of a packaging, given as mentions or as a description, to an entity."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.corrections.reader import KnowledgeBaseReader
from kbfeedback.corrections.types import PAPER, Subject
from kbfeedback.features import attributes
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import is_compatible_name, parse_name, select_fullest_names
from kbfeedback.text.words import extract_words

MIN_MATCH_SCORE = 0.6
"""The fraction of a description, weighted by IDF, that an entity's mentions must match."""
MATCH_SCORE_TOLERANCE = 0.1
"""Match scores that differ by less than this are tied."""
MAX_MODEL_CANDIDATES = 3
"""If no entity matches and at most this many have a compatible name, the model decides."""
MIN_LEAD_RATIO = 2
"""A tie is won by an entity with this many times as many matching mentions as the next."""

MAJORITY_FRACTION = 0.75
"""A packaging is unambiguous if one entity has at least this fraction of its mentions."""

Description = Mapping[str, Sequence[str]]
TermExtractor = Callable[[str], Sequence[str]]
MentionTerms = Callable[[Mention], Iterable[str]]
FieldScorer = Callable[[Mention], float | None]
"""The fraction of one description field that a mention matches, or None if it lacks the field."""


class PersonMatch(NamedTuple):
    """The result of matching a description against the entities."""

    mention_ids: list[str]
    """The best matching mentions of the matched entity. Empty if no single entity matches."""
    candidate_entity_ids: list[int]
    """All entities with a compatible name, most likely first."""


def resolve_subject(index: AssignmentIndex, subject: Subject, previous_entity_id: int = 0) -> int:
    """Return the id of the entity that `subject` currently refers to, or 0.

    A whole-entity subject keeps its entity however few of its mentions remain there.
    `previous_entity_id`, the result of the last evaluation, is a fallback.
    """
    if not subject.is_whole_entity:
        groups = index.group_by_entity(active_ids := index.filter_active(subject.mention_ids))
        if groups and len(next(iter(groups.values()))) >= MAJORITY_FRACTION * len(active_ids):
            return next(iter(groups))
    for entity_id in filter(None, (subject.entity_id, previous_entity_id)):
        for candidate_id in (entity_id, index.get_successor(entity_id)):
            members = index.get_indexed_ids("entity", candidate_id)
            if any(
                mention_id in members and index[mention_id].active
                for mention_id in subject.mention_ids
            ):
                return candidate_id
    if active_ids := index.filter_active(subject.mention_ids):
        return next(iter(index.group_by_entity(active_ids)))
    last_entity_ids = [
        index[mention_id].entity_id
        for mention_id in subject.mention_ids
        if mention_id in index.assignments
    ]
    successor_ids = map(
        index.get_successor,
        filter(None, [*last_entity_ids, previous_entity_id]) if subject.entity_id else (),
    )
    return next(filter(None, successor_ids), 0)


def get_description_canopies(description: Description) -> set[str]:
    """Return the canopies of the names in `description`, in both name orders."""
    return {
        parse_name(name).canopy
        for name in (*description["name"], *_get_family_first_names(description))
    }


def _get_family_first_names(description: Description) -> list[str]:
    """Return the names without a comma, reinterpreted as "Family, Given", as lists often mean."""
    return [name.replace(" ", ", ", 1) for name in description["name"] if "," not in name]


def find_person(
    reader: KnowledgeBaseReader,
    description: Description,
    excluded_mention_ids: Collection[str] = (),
    excluded_entity_ids: Collection[int] = (),
) -> PersonMatch:
    """Match `description` to an entity by ORCID, email, field scores or the model, in that order.

    `excluded_mention_ids` and `excluded_entity_ids` are not considered.
    """
    mentions_by_entity = _find_compatible_entities(reader, description, excluded_mention_ids)
    if not mentions_by_entity and len(description) > 1:
        description = {
            **description,
            "name": _get_family_first_names(description) or description["name"],
        }
        mentions_by_entity = _find_compatible_entities(reader, description, excluded_mention_ids)
    mentions_by_entity = {
        entity_id: mentions
        for entity_id, mentions in mentions_by_entity.items()
        if entity_id not in excluded_entity_ids
    }
    for kind in ("orcid", "email"):
        identified_ids = {
            entity_id: [
                mention.id
                for mention in mentions
                if getattr(mention.byline, kind) in description.get(kind, ())
            ]
            for entity_id, mentions in mentions_by_entity.items()
        }
        if ranked_ids := sorted(
            filter(identified_ids.get, identified_ids),
            key=lambda entity_id: -len(identified_ids[entity_id]),
        ):
            return PersonMatch(
                identified_ids[ranked_ids[0]],
                list(dict.fromkeys([*ranked_ids, *mentions_by_entity])),
            )

    field_scorers = _build_field_scorers(reader, description)
    matches = {
        entity_id: _score_mentions(field_scorers, mentions)
        for entity_id, mentions in mentions_by_entity.items()
    }
    ranked_ids = sorted(
        matches,
        key=lambda entity_id: (-matches[entity_id][0], -len(matches[entity_id][1]), entity_id),
    )
    best_ids = [
        entity_id
        for entity_id in ranked_ids
        if matches[entity_id][0]
        >= max(MIN_MATCH_SCORE, matches[ranked_ids[0]][0] - MATCH_SCORE_TOLERANCE)
    ]
    # An entity that matches only through disowned mentions does not compete with the others.
    best_ids = [
        entity_id
        for entity_id in best_ids
        if any(
            reader.assignment_index[mention_id].last_action != "disowned"
            for mention_id in matches[entity_id][1]
        )
    ] or best_ids
    best_ids.sort(key=lambda entity_id: -len(matches[entity_id][1]))
    candidates = list(dict.fromkeys(best_ids + ranked_ids))
    if len(best_ids) > 1 and not (
        field_scorers
        and len(matches[best_ids[0]][1]) >= MIN_LEAD_RATIO * len(matches[best_ids[1]][1])
    ):
        best_ids = []
    if (
        ranked_ids
        and matches[ranked_ids[0]][0] < MIN_MATCH_SCORE
        and len(ranked_ids) <= MAX_MODEL_CANDIDATES
    ):
        best_ids = _match_with_model(reader, description, mentions_by_entity)
    return PersonMatch(matches[best_ids[0]][1] if best_ids else [], candidates)


def find_best_matching_mentions(
    reader: KnowledgeBaseReader, description: Description, mention_ids: Sequence[str]
) -> list[str]:
    """Return the `mention_ids` that match `description` best, preferring compatible names."""
    mentions = reader.get_mentions(mention_ids)
    compatible_mentions = [
        mention
        for mention in mentions
        if any(is_compatible_name(mention.name, name) for name in description["name"])
    ]
    return _score_mentions(
        _build_field_scorers(reader, description), compatible_mentions or mentions
    )[1]


def _match_with_model(
    reader: KnowledgeBaseReader,
    description: Description,
    mentions_by_entity: Mapping[int, Sequence[Mention]],
) -> list[int]:
    """Return the one entity id that the model links to a mention built from `description`.

    The list is empty if there are none or several. A rare name alone can be sufficient.
    """
    first_values = {
        kind: next(iter(description.get(kind, ())), "") for kind in (PAPER, "venue", "affiliation")
    }
    matching_entity_ids = []
    for entity_id, members in mentions_by_entity.items():
        name = next(
            (
                variant
                for variant in description["name"]
                if is_compatible_name(variant, members[0].name)
            ),
            members[0].name,
        )
        described_mention = Mention.from_fields(
            "",
            name,
            description.get("coauthor", ()),
            first_values[PAPER],
            first_values["venue"],
            None,
            first_values["affiliation"],
        )
        scorer = reader.make_scorer_with_mention(described_mention)
        if (
            mention_ids := [mention.id for mention in members if mention.id in scorer.row_by_id]
        ) and scorer.score_pairs([[""], mention_ids], [(0, 1)])[0] > 0:
            matching_entity_ids.append(entity_id)
    return matching_entity_ids if len(matching_entity_ids) == 1 else []


def _find_compatible_entities(
    reader: KnowledgeBaseReader, description: Description, excluded_mention_ids: Collection[str]
) -> dict[int, list[Mention]]:
    """Return the active mentions, by entity id, of the entities compatible with `description`.

    ORCIDs decide if both the entity and `description` have one. Otherwise names decide.
    """
    names, orcids = description["name"], description.get("orcid", ())
    mentions = {
        mention.id: mention
        for name in names
        for mention in reader.get_canopy_mentions(parse_name(name).canopy)
    }
    mentions |= {
        mention.id: mention for orcid in orcids for mention in reader.get_mentions_with_orcid(orcid)
    }
    mentions_by_entity = {}
    active_ids = reader.assignment_index.filter_active(
        sorted(mentions.keys() - set(excluded_mention_ids))
    )
    for entity_id, mention_ids in reader.assignment_index.group_by_entity(active_ids).items():
        members = [mentions[mention_id] for mention_id in mention_ids]
        entity_orcids = {mention.byline.orcid for mention in members} - {""}
        fullest_names = set(select_fullest_names([mention.name for mention in members]))
        has_compatible_name = any(
            is_compatible_name(name, variant) for name in fullest_names for variant in names
        )
        if entity_orcids.intersection(orcids) if entity_orcids and orcids else has_compatible_name:
            mentions_by_entity[entity_id] = members
    return mentions_by_entity


def _score_mentions(
    field_scorers: Sequence[FieldScorer], mentions: Sequence[Mention]
) -> tuple[float, list[str]]:
    """Return the match score of `mentions` as a whole, and the ids of the best matching ones.

    The score is the mean, over `field_scorers`, of the best score of any mention.
    """
    score_table = [[score_field(mention) for mention in mentions] for score_field in field_scorers]
    field_scores = [
        max((score for score in row if score is not None), default=MIN_MATCH_SCORE)
        for row in score_table
    ]
    mention_scores = [
        sum(row[column] or 0 for row in score_table) / max(len(score_table), 1)
        for column in range(len(mentions))
    ]
    min_score = max(mention_scores) - MATCH_SCORE_TOLERANCE
    best_ids = [
        mention.id
        for mention, score in zip(mentions, mention_scores, strict=True)
        if score >= min_score
    ]
    return sum(field_scores) / len(field_scores) if field_scores else 1.0, best_ids


def _build_field_scorers(
    reader: KnowledgeBaseReader, description: Description
) -> list[FieldScorer]:
    """Return a scorer for each field of `description`.

    The values of a field, such as several affiliations, are alternatives. Each coauthor is a
    separate field.
    """

    def make_field_scorer(
        values: Sequence[str],
        extract_terms: TermExtractor,
        get_mention_terms: MentionTerms,
    ) -> FieldScorer:
        """Return a scorer of the best IDF-weighted term overlap with any of `values`."""
        alternatives = [
            list(dict.fromkeys(value_terms))
            for value_terms in map(extract_terms, values)
            if value_terms
        ]
        idfs = [
            reader.model.background_frequencies.attribute_counts.compute_idf(
                expected_terms
            ).tolist()
            for expected_terms in alternatives
        ]

        def score_field(mention: Mention) -> float | None:
            if not alternatives or not (mention_terms := set(get_mention_terms(mention))):
                return None
            return max(
                float(
                    sum(
                        weight
                        for term, weight in zip(expected_terms, idf, strict=True)
                        if term in mention_terms
                    )
                    / sum(idf)
                )
                for expected_terms, idf in zip(alternatives, idfs, strict=True)
            )

        return score_field

    def extract_coauthor_terms(name: str) -> Sequence[str]:
        return [attributes.format_attribute(attributes.COAUTHOR, parse_name(name).canopy)]

    def extract_year_terms(value: object) -> Sequence[str]:
        return [str(value)] if value else []

    def extract_affiliation_terms(mention: Mention) -> list[str]:
        """Return the affiliation terms of `mention`, plus described words that abbreviate it."""
        words = extract_words(mention.affiliation)
        abbreviations = [word for word in described_words if _is_abbreviation(word, words)]
        return [
            term
            for text in (mention.affiliation, *abbreviations)
            for term in attributes.extract_affiliation_attributes(text)
        ]

    described_words = extract_words(" ".join(description.get("affiliation", ())))
    extractors_by_kind: dict[str, tuple[TermExtractor, MentionTerms]] = {
        "affiliation": (attributes.extract_affiliation_attributes, extract_affiliation_terms),
        PAPER: (
            attributes.extract_keyword_attributes,
            lambda mention: attributes.extract_keyword_attributes(mention.title),
        ),
        "venue": (
            attributes.extract_venue_attributes,
            lambda mention: attributes.extract_venue_attributes(mention.venue),
        ),
        "year": (extract_year_terms, lambda mention: extract_year_terms(mention.year)),
    }
    return [
        make_field_scorer(description[kind], *extractors)
        for kind, extractors in extractors_by_kind.items()
        if kind in description
    ] + [
        make_field_scorer(
            [name],
            extract_coauthor_terms,
            lambda mention: [extract_coauthor_terms(other)[0] for other in mention.coauthors],
        )
        for name in description.get("coauthor", ())
    ]


def _is_abbreviation(abbreviation: str, words: list[str]) -> bool:
    """Return whether `abbreviation` joins prefixes of consecutive `words`, as in "umass"."""
    words = [word for word in words if attributes.extract_affiliation_attributes(word)]
    prefix_ends: set[int] = set()
    if len(abbreviation) <= 2:
        return False
    for word in words:
        starts, prefix_ends = prefix_ends | {0}, set()
        for start in starts:
            prefix_ends |= {
                end
                for end in range(start + 1, len(abbreviation) + 1)
                if word.startswith(abbreviation[start:end])
            }
        if any(
            start and word.startswith(abbreviation[start:])
            for start in starts
            if start < len(abbreviation)
        ):
            return True
    return False
