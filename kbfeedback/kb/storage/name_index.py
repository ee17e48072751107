"""The index of names. It finds related names for an import, and people for a search."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from kbfeedback.database.bulk import insert_rows, select_where_in
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.papers import MAX_INDEXED_WORD_LENGTH
from kbfeedback.kb.storage.rows import NameKey
from kbfeedback.text.name_variants import get_name_blocking_keys
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.hashing import compute_digests

_LAST_CODE_POINT = "\U0010ffff"

_columns = tables.name_keys.c
_ROWS = sa.select(_columns.key, _columns.is_primary, _columns.name)


def build_name_keys(names: Iterable[str]) -> list[NameKey]:
    """Return the sorted index rows of `names`. A name without blocking keys is under its family name."""
    rows = []
    for name in names:
        keys = get_name_blocking_keys(name) or {f"{parse_name(name).family} ": False}
        rows += [(_truncate_words(key), is_primary, name) for key, is_primary in keys.items()]
    return sorted(rows)


def _truncate_words(key: str) -> str:
    if len(key) <= MAX_INDEXED_WORD_LENGTH:
        return key
    return " ".join(word[:MAX_INDEXED_WORD_LENGTH] for word in key.split(" "))


class NameRepository:
    """The stored names by blocking key."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def insert_keys(self, rows: Iterable[NameKey]) -> None:
        """Insert `rows`, which `build_name_keys` made."""
        insert_rows(self._connection, tables.name_keys, rows)

    def find_candidate_pairs(
        self, names: Iterable[str], high_frequency_keys: Collection[int]
    ) -> set[tuple[str, str]]:
        """Return each of `names` with each stored name that a `NameIndex` would compare it with.

        Keys whose digest is in `high_frequency_keys` are ignored.
        """
        rows = build_name_keys(names)
        digests = compute_digests(key for key, _, _ in rows).tolist()
        names_by_key = defaultdict(list)
        for (key, is_primary, name), digest in zip(rows, digests, strict=True):
            if digest not in high_frequency_keys:
                names_by_key[key].append((name, is_primary))
        stored_rows = select_where_in(self._connection, _ROWS, _columns.key, names_by_key)
        return {
            (name, stored_name)
            for key, is_stored_primary, stored_name in stored_rows
            for name, is_primary in names_by_key[key]
            if is_primary or is_stored_primary
        }

    def find_by_prefix(self, prefix: str) -> set[str]:
        """Return the names with a key that starts with `prefix`."""
        prefix = prefix[: 2 * MAX_INDEXED_WORD_LENGTH]
        query = sa.select(_columns.name).where(
            _columns.key >= prefix, _columns.key < prefix + _LAST_CODE_POINT
        )
        return set(self._connection.scalars(query))
