"""Log entries with the people and paper titles by which a curator recognises them."""

from collections.abc import Iterable

from kbfeedback.kb.queries.history import describe_moves
from kbfeedback.kb.queries.profiles import get_display_names
from kbfeedback.kb.schemas.changes import LogEntry
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.schemas.views import HistoryItem, HistoryView
from kbfeedback.kb.snapshot import Snapshot

MAX_MOVES_PER_ITEM = 4
MAX_TITLES_PER_ITEM = 3


def build_history(snapshot: Snapshot, entries: Iterable[LogEntry]) -> HistoryView:
    """Return an item for each of `entries`, and the names of all entities that they show."""
    items = [_build_item(snapshot, entry) for entry in entries]
    entities = set()
    for item in items:
        entities.update(item.subject_entities)
        for move in item.moves:
            entities.update((move.source, move.target))
    return HistoryView(snapshot.revision, items, get_display_names(snapshot, entities))


def _build_item(snapshot: Snapshot, entry: LogEntry) -> HistoryItem:
    """Return the item of `entry`, with the moves that a query attached to it, or else its first ones."""
    if entry.moves:
        moves, move_count = entry.moves[:MAX_MOVES_PER_ITEM], len(entry.moves)
    else:
        log = snapshot.storage.log
        moves = describe_moves(snapshot, log.get_entry_moves(entry.entry, MAX_MOVES_PER_ITEM))
        move_count = (
            len(moves) if len(moves) < MAX_MOVES_PER_ITEM else log.count_entry_moves(entry.entry)
        )
    correction = snapshot.get_correction(entry.feedback) if entry.feedback else None
    subject_entities, titles = [], {}
    if correction:
        owner_entity_id = snapshot.get_state(correction).owner_entity_id
        entity_ids = (subject.entity_id or owner_entity_id for subject in correction.subjects)
        subject_entities = [format_entity_id(entity_id) for entity_id in entity_ids if entity_id]
        named_ids = (
            correction.claimed_ids[:MAX_TITLES_PER_ITEM]
            + correction.disowned_ids[:MAX_TITLES_PER_ITEM]
        )
        titles = {mention.id: mention.title for mention in snapshot.get_mentions(named_ids)}
    return HistoryItem(entry, correction, subject_entities, titles, moves, move_count - len(moves))
