"""What connects canopies: shared author ids, and links between related names."""

from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sa

from kbfeedback.database.bulk import delete_where_in, insert_rows, select_where_in
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.papers import compute_key_digest
from kbfeedback.kb.storage.rows import AuthorIdKey, CanopyLink

_author_ids, _other_author_ids = tables.author_ids.c, tables.author_ids.alias().c
_links = tables.links.c
_AUTHOR_IDS = sa.select(_author_ids.key, _author_ids.canopy)
_CANOPIES_SHARING_IDS = sa.select(_author_ids.canopy, _other_author_ids.canopy).where(
    _other_author_ids.key == _author_ids.key, _other_author_ids.canopy != _author_ids.canopy
)
_LINKS = sa.select(
    _links.canopy, _links.other_canopy, _links.mention_id, _links.other_mention_id, _links.margin
)
_LINKED_CANOPIES = sa.select(_links.other_canopy)
_INHERITED = sa.select(tables.inherited.c.canopy)


def build_author_id_keys(mentions: Iterable[tuple[Iterable[str], str]]) -> set[AuthorIdKey]:
    """Return the index rows for `mentions`, each given as its author ids and its canopy."""
    pairs = {(author_id, canopy) for author_ids, canopy in mentions for author_id in author_ids}
    return {(compute_key_digest(author_id), canopy) for author_id, canopy in pairs}


class CanopyRepository:
    """The author ids, links and inherited clusters of each canopy."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def find_by_author_ids(self, author_ids: Iterable[str]) -> set[str]:
        """Return the canopies in which any of `author_ids` has occurred."""
        digests = map(compute_key_digest, author_ids)
        rows = select_where_in(self._connection, _AUTHOR_IDS, _author_ids.key, digests)
        return {canopy for _, canopy in rows}

    def iter_author_id_neighbours(self, canopies: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield each of `canopies` with each other canopy that shares an author id with it."""
        return select_where_in(
            self._connection, _CANOPIES_SHARING_IDS, _author_ids.canopy, canopies
        )

    def filter_new_author_ids(self, rows: set[AuthorIdKey]) -> list[AuthorIdKey]:
        """Return those of `rows` that are not stored yet, sorted."""
        digests = {digest for digest, _ in rows}
        stored = select_where_in(self._connection, _AUTHOR_IDS, _author_ids.key, digests)
        return sorted(rows - set(map(tuple, stored)))

    def insert_author_ids(self, rows: Iterable[AuthorIdKey]) -> None:
        """Insert `rows`, which must not be stored yet."""
        insert_rows(self._connection, tables.author_ids, rows)

    def get_links(self, canopies: Iterable[str]) -> list[CanopyLink]:
        """Return the links whose `canopy` is one of `canopies`."""
        rows = select_where_in(self._connection, _LINKS, _links.canopy, canopies)
        return list(map(CanopyLink._make, rows))

    def find_linked(self, canopies: Iterable[str]) -> set[str]:
        """Return the canopies that have a link with one of `canopies`."""
        rows = select_where_in(self._connection, _LINKED_CANOPIES, _links.canopy, canopies)
        return {canopy for (canopy,) in rows}

    def insert_links(self, links: Iterable[CanopyLink]) -> None:
        """Insert each of `links` in both directions, so that either canopy finds it."""

        def iter_rows() -> Iterator[tuple[str, str, str, str, float]]:
            for canopy, other_canopy, mention_id, other_mention_id, margin in links:
                yield canopy, other_canopy, mention_id, other_mention_id, margin
                yield other_canopy, canopy, other_mention_id, mention_id, margin

        insert_rows(self._connection, tables.links, iter_rows())

    def find_inherited(self, canopies: Iterable[str] | None = None) -> set[str]:
        """Return those of `canopies`, by default of all, that still have format 1's clusters."""
        if canopies is None:
            return set(self._connection.scalars(_INHERITED))
        rows = select_where_in(self._connection, _INHERITED, tables.inherited.c.canopy, canopies)
        return {canopy for (canopy,) in rows}

    def replace_inherited(self, canopies: Iterable[str], links: Iterable[CanopyLink]) -> None:
        """Make `canopies` the inherited ones, and `links` the only links."""
        self._connection.execute(tables.inherited.delete())
        self._connection.execute(tables.links.delete())
        insert_rows(self._connection, tables.inherited, [(canopy,) for canopy in canopies])
        self.insert_links(links)

    def clear_resolution(self, canopies: Collection[str]) -> None:
        """Delete the links and the inherited mark of `canopies`, which have been resolved again."""
        for table in (tables.links, tables.inherited):
            if self._connection.scalar(sa.select(table.c.canopy).limit(1)) is not None:
                delete_where_in(self._connection, table.c.canopy, canopies)
