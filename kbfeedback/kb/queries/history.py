"""Queries on the log: all entries, or those about a mention, an entity or a search text."""

from collections import defaultdict
from collections.abc import Sequence

from kbfeedback.corrections.status import make_mention_key
from kbfeedback.corrections.types import Correction
from kbfeedback.errors import NotFoundError
from kbfeedback.kb.queries.ids import resolve_entity_id, resolve_id
from kbfeedback.kb.queries.search import search_entities, search_paper_mentions
from kbfeedback.kb.schemas.changes import LogEntry, Move
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import OUTSIDE, MentionRow, MoveRow

MAX_SEARCHED_SUBJECTS = 200


def list_entries(
    snapshot: Snapshot, limit: int | None, before: int | None = None, about: str | None = None
) -> list[LogEntry]:
    """Return the last `limit` entries before number `before`, oldest first.

    With `about`, only those that concern that mention or entity, each with its moves.
    """
    if about is None:
        return snapshot.storage.log.get_entries(limit, before)
    resolved = resolve_id(snapshot, about)
    if isinstance(resolved, str):
        moves, corrections = _find_mention_history(snapshot, resolved, about)
    else:
        moves, corrections = _find_entity_history(snapshot, resolved, about)
    entries = snapshot.storage.log.find_entries(
        {move.entry_number for move in moves},
        {correction.number for correction in corrections},
        before,
    )
    entry_by_number = {entry.entry: entry for entry in (entries[-limit:] if limit else entries)}
    moves = [move for move in moves if move.entry_number in entry_by_number]
    for row, move in zip(moves, describe_moves(snapshot, moves), strict=True):
        entry_by_number[row.entry_number].moves.append(move)
    return list(entry_by_number.values())


def _find_mention_history(
    snapshot: Snapshot, mention_id: str, given_id: str
) -> tuple[list[MoveRow], list[Correction]]:
    """Return the moves of `mention_id`, which the user wrote as `given_id`, and the corrections naming it."""
    rows = [] if "\0" in mention_id else snapshot.storage.mentions.get_rows("id", [mention_id])
    if not rows:
        raise NotFoundError(f"there is no mention or entity {given_id!r}")
    candidates = snapshot.get_entity_corrections([rows[0].entity_id])
    candidates += snapshot.get_dependent_corrections([make_mention_key(mention_id)])
    corrections = [
        correction
        for correction in candidates
        if mention_id in (*correction.claimed_ids, *correction.disowned_ids)
        or any(
            mention_id in subject.mention_ids
            for subject in correction.subjects
            if not subject.is_whole_entity
        )
    ]
    return _list_moves(snapshot, rows), corrections


def _find_entity_history(
    snapshot: Snapshot, entity_id: int, given_id: str
) -> tuple[list[MoveRow], list[Correction]]:
    """Return the moves into and out of `entity_id` and the retired id `given_id`, and its corrections."""
    storage = snapshot.storage
    entity_ids = {entity_id, parse_entity_id(given_id.removeprefix("entity:"))}
    rows = {
        *storage.mentions.get_rows("entity_id", entity_ids),
        *storage.mentions.get_rows("id", storage.log.find_former_members(entity_ids)),
    }
    moves = [
        move
        for move in _list_moves(snapshot, list(rows))
        if move.source_entity_id in entity_ids or move.target_entity_id in entity_ids
    ]
    return moves, storage.corrections.find_by_subject(entity_id)


def _list_moves(snapshot: Snapshot, rows: Sequence[MentionRow]) -> list[MoveRow]:
    """Return all moves of `rows`, oldest first, with each mention's addition as a move from outside."""
    moves_by_id = defaultdict(list)
    for move in snapshot.storage.log.get_mention_moves([row.id for row in rows]):
        moves_by_id[move.mention_id].append(move)
    moves = []
    for row in rows:
        later_moves = moves_by_id[row.id]
        first_entity_id = later_moves[0].source_entity_id if later_moves else row.entity_id
        moves += [MoveRow(row.entry_number, row.id, OUTSIDE, first_entity_id), *later_moves]
    return sorted(moves)


def describe_moves(snapshot: Snapshot, rows: Sequence[MoveRow]) -> list[Move]:
    """Return `rows` with their papers' titles and formatted entity ids."""

    def format_endpoint(entity_id: int) -> str:
        return "" if entity_id == OUTSIDE else format_entity_id(entity_id)

    mentions = snapshot.get_mentions([row.mention_id for row in rows])
    title_by_id = {mention.id: mention.title for mention in mentions}
    return [
        Move(
            row.mention_id,
            title_by_id.get(row.mention_id, ""),
            format_endpoint(row.source_entity_id),
            format_endpoint(row.target_entity_id),
        )
        for row in rows
    ]


def find_latest_entry(snapshot: Snapshot, correction_number: int) -> LogEntry | None:
    """Return the last entry that submitted or undid `correction_number`, if there is one."""
    entries = snapshot.storage.log.find_entries((), [correction_number])
    return entries[-1] if entries else None


def search_entries(
    snapshot: Snapshot, query: str, limit: int, before: int | None
) -> list[LogEntry]:
    """Return the last `limit` entries before number `before` that match `query`, newest first.

    An entry matches if it concerns a person or paper that `query` finds, or, unless `query` is an
    id, if it contains that text.
    """
    subject_ids, is_id = _find_subjects(snapshot, query) if query else ([], False)
    text_matches = [] if is_id else snapshot.storage.log.get_entries(limit, before, query)
    entry_by_number = {entry.entry: entry for entry in text_matches}
    for subject_id in subject_ids:
        for entry in list_entries(snapshot, limit, before, about=subject_id):
            merged = entry_by_number.setdefault(entry.entry, entry)
            if merged is not entry:
                merged.moves += [move for move in entry.moves if move not in merged.moves]
    return sorted(entry_by_number.values(), key=lambda entry: -entry.entry)[:limit]


def _find_subjects(snapshot: Snapshot, query: str) -> tuple[list[str], bool]:
    """Return the prefixed ids of the mentions or entities that `query` finds, and whether it is an id."""
    entity_id = parse_entity_id(query)
    is_mention = bool(snapshot.get_mentions([query]))
    if entity_id and not is_mention and not resolve_entity_id(snapshot, entity_id):
        return [], False
    entity_ids = search_entities(snapshot, query)[:MAX_SEARCHED_SUBJECTS]
    if is_mention:
        return [f"mention:{query}"], True
    if entity_ids:
        return [f"entity:{format_entity_id(id)}" for id in entity_ids], bool(entity_id)
    mention_ids = search_paper_mentions(snapshot, query)[:MAX_SEARCHED_SUBJECTS]
    return [f"mention:{id}" for id in mention_ids], False
