"""The log of changes, and the moves of mentions between entities."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from kbfeedback.database.bulk import insert_rows, select_where_in
from kbfeedback.kb.schemas.changes import LogEntry
from kbfeedback.kb.storage import codecs, tables
from kbfeedback.kb.storage.rows import OUTSIDE, LogDetails, MoveRow

_log, _moves = tables.log.c, tables.moves.c
_ENTRIES = sa.select(
    _log.entry_number,
    _log.time,
    _log.actor,
    _log.action,
    _log.correction_number,
    _log.summary,
    tables.corrections.c.status,
    _log.reason,
).outerjoin(tables.corrections, _log.correction_number == tables.corrections.c.number)
_DETAILS = sa.select(_log.entry_number, _log.details)
_LAST_ENTRY_NUMBER = sa.select(sa.func.max(_log.entry_number))
_MOVES = sa.select(
    _moves.entry_number, _moves.mention_id, _moves.source_entity_id, _moves.target_entity_id
)
_REMOVALS = sa.select(_moves.entry_number, _moves.mention_id, _log.action).where(
    _moves.entry_number == _log.entry_number, _moves.target_entity_id == OUTSIDE
)


def _decode_entry(row: Sequence[Any]) -> LogEntry:
    number, time, actor, action, correction_number, summary, status, reason = row
    return LogEntry(
        entry=number,
        time=time,
        who=actor,
        action=action,
        feedback=correction_number,
        summary=summary,
        status=status,
        reason=reason,
    )


def _filter_entries(before: int | None, text: str) -> sa.Select[*tuple[Any, ...]]:
    """Return the query for the entries before number `before` that contain `text`, if given."""
    query = _ENTRIES.where(_log.entry_number < before) if before else _ENTRIES
    if text:
        columns = _log.actor, _log.action, _log.summary, _log.reason
        query = query.where(
            sa.or_(*(column.icontains(text, autoescape=True) for column in columns))
        )
    return query


class LogRepository:
    """The log entries and their moves."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get_last_entry_number(self) -> int:
        """Return the number of the newest entry, or 0 if the log is empty."""
        return self._connection.scalar(_LAST_ENTRY_NUMBER) or 0

    def get_entries(
        self, limit: int | None, before: int | None = None, text: str = ""
    ) -> list[LogEntry]:
        """Return the last `limit` entries before number `before`, oldest first, without moves.

        With `text`, only those that contain it in their actor, action, summary or reason.
        """
        query = _filter_entries(before, text).order_by(_log.entry_number.desc()).limit(limit)
        return [_decode_entry(row) for row in reversed(self._connection.execute(query).all())]

    def find_entries(
        self,
        entry_numbers: Iterable[int],
        correction_numbers: Iterable[int] = (),
        before: int | None = None,
    ) -> list[LogEntry]:
        """Return the entries with `entry_numbers` or on `correction_numbers`, oldest first.

        With `before`, only those with a lower number.
        """
        query = _filter_entries(before, "")
        rows = {
            *select_where_in(self._connection, query, _log.entry_number, entry_numbers),
            *select_where_in(self._connection, query, _log.correction_number, correction_numbers),
        }
        return list(map(_decode_entry, sorted(rows)))

    def get_details(self, entry_numbers: Iterable[int]) -> dict[int, LogDetails]:
        """Return the details of the entries with `entry_numbers`, by number."""
        rows = select_where_in(self._connection, _DETAILS, _log.entry_number, entry_numbers)
        return {number: codecs.decode_log_details(details) for number, details in rows}

    def get_submission_details(self, correction_number: int) -> LogDetails:
        """Return the details of the entry that submitted `correction_number`."""
        query = sa.select(_log.details).where(
            _log.correction_number == correction_number, _log.action == "feedback"
        )
        return codecs.decode_log_details(self._connection.execute(query).scalar_one())

    def has_entry_after(self, entry_number: int, ignored_actions: Sequence[str]) -> bool:
        """Return whether an entry after `entry_number` has an action not in `ignored_actions`."""
        query = sa.select(_log.entry_number).where(
            _log.entry_number > entry_number, _log.action.not_in(ignored_actions)
        )
        return self._connection.scalar(query.limit(1)) is not None

    def append_entry(self, entry: LogEntry, details: LogDetails) -> None:
        """Store `entry` with `details`. Its status and moves are not part of the row."""
        row = (
            entry.entry,
            entry.time,
            entry.who,
            entry.action,
            entry.feedback,
            entry.summary,
            codecs.encode_log_details(details),
            entry.reason,
        )
        insert_rows(self._connection, tables.log, [row])

    def insert_moves(self, moves: Iterable[MoveRow]) -> None:
        """Store `moves`."""
        rows = [
            (move.entry_number, move.mention_id, move.source_entity_id, move.target_entity_id)
            for move in moves
        ]
        insert_rows(self._connection, tables.moves, rows)

    def get_entry_moves(self, entry_number: int, limit: int | None) -> list[MoveRow]:
        """Return up to `limit` moves of the entry `entry_number`."""
        query = _MOVES.where(_moves.entry_number == entry_number).limit(limit)
        return list(map(MoveRow._make, self._connection.execute(query)))

    def count_entry_moves(self, entry_number: int) -> int:
        """Return the number of moves of the entry `entry_number`."""
        query = sa.select(sa.func.count()).where(_moves.entry_number == entry_number)
        return self._connection.scalar(query) or 0

    def get_mention_moves(self, mention_ids: Iterable[str]) -> list[MoveRow]:
        """Return the moves of `mention_ids`, oldest first."""
        rows = select_where_in(self._connection, _MOVES, _moves.mention_id, mention_ids)
        return sorted(map(MoveRow._make, rows))

    def find_former_members(self, entity_ids: Iterable[int]) -> set[str]:
        """Return the ids of the mentions that have ever left one of `entity_ids`."""
        rows = select_where_in(self._connection, _MOVES, _moves.source_entity_id, entity_ids)
        return {mention_id for _, mention_id, _, _ in rows}

    def find_entries_moving(self, entity_ids: Collection[int], after: int) -> list[int]:
        """Return the entry numbers above `after` that moved a mention to or from `entity_ids`."""
        query = sa.select(_moves.entry_number).where(
            _moves.entry_number > after,
            _moves.source_entity_id.in_(entity_ids) | _moves.target_entity_id.in_(entity_ids),
        )
        return list(self._connection.scalars(query.distinct()))

    def find_ever_removed_ids(self) -> list[str]:
        """Return the ids of the mentions that have been removed, even if restored since."""
        query = sa.select(_moves.mention_id).where(_moves.target_entity_id == OUTSIDE)
        return list(self._connection.scalars(query))

    def find_latest_removals(self, mention_ids: Iterable[str]) -> dict[str, tuple[int, str]]:
        """Return the number and action of the entry that last removed each of `mention_ids`."""
        rows = sorted(select_where_in(self._connection, _REMOVALS, _moves.mention_id, mention_ids))
        return {mention_id: (entry_number, action) for entry_number, mention_id, action in rows}
