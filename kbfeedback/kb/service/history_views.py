"""The services behind the pages of changes: the overview, the history, and previews of a change."""

from collections.abc import Container, Iterable, Sequence

from kbfeedback.corrections.types import OWN_ID, UNRESOLVED_STATUSES, Correction
from kbfeedback.kb.queries import history
from kbfeedback.kb.queries.history_items import build_history
from kbfeedback.kb.queries.ids import resolve_entity_id
from kbfeedback.kb.queries.profiles import (
    count_entities,
    get_attribute_corrections,
    get_display_names,
)
from kbfeedback.kb.queries.search import find_by_identifier
from kbfeedback.kb.review.calibration import MIN_PRIORITY
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import MAX_SHOWN_LINES, Change
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.kb.schemas.views import (
    ConfirmationView,
    CorrectionNotice,
    HistoryView,
    Overview,
    UnmatchedPerson,
)
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.service.review import refresh_queue

RECENT_ENTRY_COUNT = 6


def get_overview(context: ServiceContext, actor: Actor, *, timeout_seconds: float) -> Overview:
    """Refresh the review queue for up to `timeout_seconds`, and return the counts and recent changes."""
    stale_count = refresh_queue(context, actor, timeout_seconds)
    with context.begin_read(actor) as snapshot:
        unresolved = snapshot.storage.corrections.find_by_status(UNRESOLVED_STATUSES)
        unmatched_people = []
        for correction in unresolved:
            if correction.is_roster_entry:
                staff_id = dict(correction.asserted).get(OWN_ID, "")
                status = snapshot.get_state(correction).status
                unmatched_people.append(
                    UnmatchedPerson(correction.description["name"][0], staff_id, status)
                )
        return Overview(
            entity_count=count_entities(snapshot),
            mention_count=snapshot.counters.mention_count,
            review_item_count=context.get_review_queue(snapshot).count_items(
                snapshot, MIN_PRIORITY
            ),
            stale_canopy_count=stale_count,
            unresolved_count=len(unresolved) - len(unmatched_people),
            unmatched_people=unmatched_people,
            history=build_history(
                snapshot, reversed(history.list_entries(snapshot, RECENT_ENTRY_COUNT))
            ),
        )


def search_history(
    context: ServiceContext, actor: Actor, query: str, *, limit: int, before: int
) -> HistoryView:
    """Return the newest `limit` entries that match `query`, below the number `before` unless it is 0."""
    with context.begin_read(actor) as snapshot:
        return build_history(snapshot, history.search_entries(snapshot, query, limit, before))


def get_history(context: ServiceContext, actor: Actor, entry_numbers: Iterable[int]) -> HistoryView:
    """Return the entries with `entry_numbers`, oldest first."""
    with context.begin_read(actor) as snapshot:
        return build_history(snapshot, snapshot.storage.log.find_entries(entry_numbers))


def get_correction_notice(
    context: ServiceContext, actor: Actor, number: int
) -> CorrectionNotice | None:
    """Return what last happened to the correction `number`, or None if there is no such correction."""
    with context.begin_read(actor) as snapshot:
        entry = history.find_latest_entry(snapshot, number)
        if not entry:
            return None
        view = build_history(snapshot, [entry])
        affected_numbers = snapshot.storage.log.get_details([entry.entry])[
            entry.entry
        ].affected_numbers
        affected = snapshot.storage.corrections.find_by_numbers(affected_numbers[:MAX_SHOWN_LINES])
        return CorrectionNotice(
            item=view.items[0],
            status=snapshot.get_status(snapshot.get_correction(number)),
            affected=list(map(snapshot.get_status, affected)),
            names=view.names,
        )


def find_moved_mentions(context: ServiceContext, actor: Actor, number: int) -> set[str] | None:
    """Return the mention ids that submitting the correction `number` moved, or None if it is undone."""
    with context.begin_read(actor) as snapshot:
        entry = history.find_latest_entry(snapshot, number)
        if not entry:
            return set()
        if entry.action == "undo":
            return None
        return {move.mention_id for move in snapshot.storage.log.get_entry_moves(entry.entry, None)}


def get_confirmation_view(
    context: ServiceContext,
    actor: Actor,
    preview: Change,
    expected_ids: Container[str],
    *,
    entity: str = "",
    selected_ids: Sequence[str] = (),
    is_split: bool = False,
    added_identifiers: Sequence[str] = (),
) -> ConfirmationView | None:
    """Return what the user must confirm about the dry run `preview`, or None if nothing is surprising.

    That is any move outside `expected_ids`, the asserted attributes of `entity` in a split, and the
    other entities that have one of `added_identifiers`.
    """
    if preview.repeated:
        return None
    further_moves = [move for move in preview.moves if move.mention not in expected_ids]
    with context.begin_read(actor) as snapshot:
        entity_id = resolve_entity_id(snapshot, parse_entity_id(entity))
        corrections = (
            _deduplicate_attributes(get_attribute_corrections(snapshot, entity_id))
            if is_split
            else []
        )
        conflicting_entities = [
            format_entity_id(other_id)
            for identifier in added_identifiers
            for other_id in find_by_identifier(snapshot, identifier)
            if other_id != entity_id
        ]
        if not (further_moves or corrections or conflicting_entities):
            return None
        entities = {entity, *conflicting_entities}
        for move in further_moves:
            entities.update((move.source, move.target))
        moved_mentions = snapshot.get_mentions([move.mention for move in further_moves])
        return ConfirmationView(
            selected_mentions=snapshot.get_mentions(selected_ids),
            further_moves=list(zip(further_moves, moved_mentions, strict=True)),
            attribute_corrections=corrections,
            conflicting_entities=conflicting_entities,
            names=get_display_names(snapshot, entities),
        )


def _deduplicate_attributes(corrections: Sequence[Correction]) -> list[Correction]:
    """Return the oldest of the `corrections` that start with each attribute statement."""
    oldest_by_statement = {
        next(correction.iter_attribute_statements()): correction
        for correction in reversed(corrections)
    }
    return list(reversed(oldest_by_statement.values()))
