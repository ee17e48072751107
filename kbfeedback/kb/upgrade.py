"""Upgrading a knowledge base of an earlier format, in the transaction that opens it.

The frozen migrations convert the source data. The data that the current rules derive from it is
recomputed here, once, in the current schema.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations

from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.corrections.bind import bind_correction
from kbfeedback.corrections.parse import parse_correction
from kbfeedback.corrections.status import StateEvaluator, record_matched_retractions
from kbfeedback.corrections.types import Correction, Statement, Subject
from kbfeedback.corrections.values import iter_attribute_values, normalise_value
from kbfeedback.database.transactions import DatabaseFormat
from kbfeedback.errors import InputError
from kbfeedback.kb.snapshot import Snapshot, SnapshotCache
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.migrations import chain
from kbfeedback.kb.storage.name_index import build_name_keys
from kbfeedback.kb.storage.papers import StoredPaper, build_paper_rows
from kbfeedback.kb.storage.repositories import Connection, Repositories
from kbfeedback.kb.storage.rows import CanopyLink, MentionRow
from kbfeedback.records.deduplication import group_records
from kbfeedback.text.names import parse_name
from kbfeedback.text.words import extract_words


def upgrade_knowledge_base(connection: Connection, version: int) -> None:
    """Convert a knowledge base from format `version`, in the open transaction of `connection`."""
    chain.migrate(connection, version)
    if version == 1:
        storage = Repositories(connection)
        _recompute_papers(storage)
        _recompute_corrections(Snapshot(storage, SnapshotCache()))


FORMAT = DatabaseFormat(
    name="knowledge base",
    version=4,
    header_table=tables.header,
    migrations={
        version: partial(upgrade_knowledge_base, version=version) for version in chain.STEPS
    },
)


# Papers


def _recompute_papers(storage: Repositories) -> None:
    """Group the single-mention records into papers, and recompute the canopies and the indexes.

    Format 1 stored no ORCIDs or author ids, so their index stays empty.
    """
    old_rows = sorted(storage.mentions.get_all_rows(), key=lambda row: row.paper_number)
    old_papers: dict[int, StoredPaper] = {}
    storage.papers.load_papers((row.paper_number for row in old_rows), old_papers)
    records = [old_papers[row.paper_number].paper for row in old_rows]
    papers, rows = {}, []
    for paper_number, record_indices in enumerate(group_records(records), 1):
        paper = papers[paper_number] = StoredPaper([records[index] for index in record_indices])
        for index in record_indices:
            mention = paper.get_mention(old_rows[index].id)
            row = old_rows[index]._replace(
                name=mention.name,
                paper_number=paper_number,
                byline_index=mention.byline_index,
                canopy=get_name_canopy(mention),
            )
            rows.append(row)
    storage.papers.delete_all()
    storage.papers.insert_papers(0, build_paper_rows(papers))
    storage.mentions.replace_all(rows)
    storage.names.insert_keys(build_name_keys({row.name for row in rows}))
    canopies = sorted({row.canopy for row in rows})
    storage.canopies.replace_inherited(canopies, _iter_cluster_links(rows))
    storage.review.mark_stale(canopies, 0)


def _iter_cluster_links(rows: Iterable[MentionRow]) -> Iterator[CanopyLink]:
    """Yield a link with margin 0 for each pair of canopies that a cluster of `rows` spans."""
    representatives: dict[int, dict[str, str]] = defaultdict(dict)
    for row in rows:
        if row.active:
            representatives[row.cluster_id][row.canopy] = row.id
    for mention_ids in representatives.values():
        for canopy, other in combinations(mention_ids, 2):
            yield CanopyLink(canopy, other, mention_ids[canopy], mention_ids[other], 0.0)


# Corrections


def _recompute_corrections(snapshot: Snapshot) -> None:
    """Recompute the derived fields, the states and the dependency keys of the corrections."""
    repository = snapshot.storage.corrections
    stored = repository.find_by_numbers(range(1, repository.get_last_number() + 1))
    corrections = [_recompute_fields(snapshot, correction) for correction in stored]
    for correction in corrections:
        state = snapshot.get_state(correction)
        if state.status != "undone":
            state = StateEvaluator(snapshot).evaluate(correction)
        repository.save_correction(correction, state)
    # A state depends on newer corrections, which are found by the keys that the first pass stored.
    evaluator = StateEvaluator(snapshot)
    for correction in repository.find_active():
        repository.save_correction(correction, evaluator.evaluate(correction))

    asserted_names: set[str] = set()
    for correction in corrections:
        asserted_names.update(value for kind, value in correction.asserted if kind == "name")
    snapshot.storage.names.insert_keys(build_name_keys(asserted_names))


def _recompute_fields(snapshot: Snapshot, correction: Correction) -> Correction:
    """Return `correction` with the fields that depend on the current rules for matching values."""
    correction = correction._replace(content_key=_compute_content_key(correction))
    if snapshot.get_state(correction).status != "undone":
        correction = correction._replace(retracted=_expand_retractions(snapshot, correction))
    # The current rules may find a described person or a paper that format 1 was waiting for.
    return record_matched_retractions(snapshot, bind_correction(snapshot, correction))


def _compute_content_key(correction: Correction) -> str:
    """Return the key of the user's request, which the migration left in `content_key` as JSON."""
    request = json.loads(correction.content_key)
    try:
        parsed, _ = parse_correction(request, lambda subject_id: Subject((subject_id,), 1))
    except InputError:  # The request is no longer valid, so it cannot be repeated.
        return f"old {correction.number}"
    return parsed.content_key


def _expand_retractions(snapshot: Snapshot, correction: Correction) -> tuple[Statement, ...]:
    """Return the retractions, with each partial value replaced by the subject's full values."""
    entity_id = correction.subjects[0].entity_id
    if not entity_id or not correction.retracted:
        return correction.retracted
    attributes: set[Statement] = set()
    for mention in snapshot.get_mentions(snapshot.assignment_index.get_members(entity_id)):
        attributes.update(iter_attribute_values(mention))

    retractions = []
    for kind, retracted_value in correction.retracted:
        values = sorted(
            value
            for attribute_kind, value in attributes
            if attribute_kind == kind and _is_partial_match(kind, retracted_value, value)
        )
        normalised_values = {normalise_value(kind, value) for value in values}
        if not values or normalise_value(kind, retracted_value) in normalised_values:
            values = [retracted_value]
        retractions += [(kind, value) for value in values]
    return tuple(retractions)


def _is_partial_match(kind: str, retracted_value: str, value: str) -> bool:
    """Return whether retracting `retracted_value` covered `value` in format 1.

    A coauthor matched by initial and family name, a venue or an affiliation by consecutive words.
    """
    if kind == "coauthor":
        return parse_name(retracted_value).canopy == parse_name(value).canopy
    if kind in ("affiliation", "venue"):
        phrase = " ".join(["", *extract_words(retracted_value), ""])
        return phrase in " ".join(["", *extract_words(value), ""])
    return False
