"""The stored review items, and the canopies whose items are stale."""

from collections.abc import Generator, Iterable, Mapping, Sequence

import sqlalchemy as sa

from kbfeedback.database.bulk import delete_where_in, insert_rows, select_where_in
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.rows import ReviewRow

_items, _stale = tables.review_items.c, tables.stale_canopies.c
_STALE_COUNT = sa.select(sa.func.count(_stale.canopy.distinct()))
_STALE_NEWEST_FIRST = sa.select(_stale.canopy).order_by(_stale.entry_number.desc())
_STALE_REVISIONS = sa.select(_stale.canopy, sa.func.max(_stale.entry_number)).group_by(
    _stale.canopy
)


class ReviewRepository:
    """The review items by canopy. A canopy is stale from a change until its items are replaced."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def mark_stale(self, canopies: Iterable[str], entry_number: int) -> None:
        """Record that the log entry `entry_number` has invalidated the items of `canopies`."""
        rows = ((canopy, entry_number) for canopy in canopies)
        insert_rows(self._connection, tables.stale_canopies, rows)

    def count_stale_canopies(self) -> int:
        """Return the number of stale canopies."""
        return self._connection.scalar(_STALE_COUNT) or 0

    def get_stale_canopies(self, row_limit: int | None) -> list[str]:
        """Return the distinct canopies of the newest `row_limit` invalidations, newest first."""
        return list(dict.fromkeys(self._connection.scalars(_STALE_NEWEST_FIRST.limit(row_limit))))

    def get_stale_revisions(self, canopies: Iterable[str]) -> dict[str, int]:
        """Return the last log entry that invalidated each of `canopies`, for those that are stale."""
        return dict(select_where_in(self._connection, _STALE_REVISIONS, _stale.canopy, canopies))

    def replace_items(self, rows_by_canopy: Mapping[str, Sequence[ReviewRow]]) -> None:
        """Replace the items of the canopies in `rows_by_canopy`, which are then no longer stale."""
        delete_where_in(self._connection, _items.canopy, rows_by_canopy)
        delete_where_in(self._connection, _stale.canopy, rows_by_canopy)
        values = (
            (row.canopy, row.priority, row.content)
            for rows in rows_by_canopy.values()
            for row in rows
        )
        insert_rows(self._connection, tables.review_items, values)

    def iter_items(self, min_priority: float) -> Generator[ReviewRow]:
        """Yield the items of current canopies from the highest priority down to `min_priority`."""
        query = (
            sa.select(_items.canopy, _items.priority, _items.content)
            .where(
                _items.priority >= min_priority, ~sa.exists().where(_stale.canopy == _items.canopy)
            )
            .order_by(_items.priority.desc())
        )
        with self._connection.execute(query) as rows:
            yield from map(ReviewRow._make, rows)
