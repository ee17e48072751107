"""Turning a user's request into a stored correction: parsing it, and checking it against the state."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from kbfeedback.corrections.parse import list_required_papers, parse_correction
from kbfeedback.corrections.types import Correction
from kbfeedback.errors import NotFoundError
from kbfeedback.kb.queries.ids import get_subject
from kbfeedback.kb.queries.profiles import get_attribute_corrections
from kbfeedback.kb.schemas.changes import Change, StaleRevisionError
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.writing.corrections import store_correction
from kbfeedback.kb.writing.writer import Writer


def submit_request(
    writer: Writer,
    request: Mapping[str, Any],
    expected_revision: int | None = None,
    moving_corrections: Collection[int] | None = None,
) -> Change:
    """Store the correction that `request` describes. If this raises, the caller must roll back.

    Raise StaleRevisionError if its subjects have changed after the log entry `expected_revision`.
    In a split, the attributes of `moving_corrections` go with the leaving mentions, and others stay.
    """
    snapshot, index = writer.snapshot, writer.index
    correction, reason = parse_correction(request, partial(get_subject, snapshot))
    named_ids = [id for subject in correction.subjects for id in subject.mention_ids]
    entity_ids = set(
        index.group_by_entity(index.filter_active(named_ids + correction.missing_papers))
    )
    attribute_corrections = []
    if moving_corrections is not None and entity_ids:
        attribute_corrections = get_attribute_corrections(snapshot, min(entity_ids))
    unseen_entries = []
    if expected_revision is not None:
        unseen_entries = writer.storage.log.find_entries_moving(entity_ids, expected_revision)

    change = store_correction(writer, correction, reason)
    if change.repeated or not change.feedback:
        return change

    if expected_revision is not None:
        overruled_numbers = [
            other.number for other in change.affected if other.status == "overruled"
        ]
        entries = writer.storage.log.find_entries((), overruled_numbers)
        unseen_entries += [entry.entry for entry in entries if entry.entry > expected_revision]
    if unseen_entries:
        raise StaleRevisionError(sorted(set(unseen_entries)))
    number = change.feedback.number
    _check_references(
        snapshot, correction, snapshot.get_correction(number), list_required_papers(request)
    )

    if change.moves:
        move = change.moves[0]
        moving_statements = {
            next(other.iter_attribute_statements())
            for other in attribute_corrections
            if other.number in (moving_corrections or ())
        }
        for other in attribute_corrections:
            is_moving = next(other.iter_attribute_statements()) in moving_statements
            _assign_attributes(writer, other, move.target if is_moving else move.source, number)
    return change


def _check_references(
    snapshot: Snapshot, parsed: Correction, bound: Correction, required_ids: Collection[str]
) -> None:
    """Raise NotFoundError unless `bound`, the stored form of `parsed`, applies or waits in full."""
    index = snapshot.assignment_index
    unknown_ids = [
        id for id in bound.missing_papers if id in required_ids and not index.filter_active([id])
    ]
    for subject in parsed.subjects:
        if active_ids := set(index.filter_active(subject.mention_ids)):
            # A profile lists the mentions that the user saw, which may have been removed since.
            accepted_ids = index.assignments if subject.is_whole_entity else active_ids
            unknown_ids += [id for id in subject.mention_ids if id not in accepted_ids]
    if bound.disowned_ids:
        unknown_ids += [id for id in bound.along_mention_ids or () if not index.filter_active([id])]
    if unknown_ids:
        raise NotFoundError(f"there is no mention {unknown_ids[0]!r}; nothing was changed")
    has_other_statements = bound.mention_ids_by_paper or any(bound.iter_attribute_statements())
    if bound.is_bound and bound.missing_papers and has_other_statements:
        raise NotFoundError(
            f"there is no paper {bound.missing_papers[0]!r} under this name; nothing was changed. "
            "Fix it, or give it in a correction of its own, which waits for the paper"
        )


def _assign_attributes(
    writer: Writer, correction: Correction, entity: str, split_number: int
) -> None:
    """Make `entity` the owner of the attributes of `correction`, as part of the split `split_number`.

    Asserting the first attribute again settles an unclear owner. Attributes that clearly went to
    the other entity are retracted there, and all asserted again.
    """
    state = writer.snapshot.get_state(correction)
    owner = format_entity_id(state.owner_entity_id)
    if owner == entity and state.status != "unclear":
        return
    is_unclear = correction.is_roster_entry or state.status == "unclear"
    asserted = [
        (kind, value)
        for kind, value, is_asserted in correction.iter_attribute_statements()
        if is_asserted
    ]
    values_by_kind: dict[str, list[str]] = {}
    for kind, value in asserted[:1] if is_unclear else asserted:
        values_by_kind.setdefault(kind, []).append(value)
    requests = [{"about": f"entity:{entity}", "has": values_by_kind}]
    if not is_unclear:
        requests.insert(0, {"about": f"entity:{owner}", "not": values_by_kind})
    for request in requests:
        child, _ = parse_correction(request, partial(get_subject, writer.snapshot))
        store_correction(writer, child._replace(parent_number=split_number), "chosen in a split")
