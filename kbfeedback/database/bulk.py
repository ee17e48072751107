"""Bulk SQL: fast inserts, and statements that filter on any number of values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import sqlalchemy as sa

from kbfeedback.utilities.parallel import create_progress_bar

CHUNK_SIZE = 5000
"""The number of values or rows per statement. Drivers limit the number of bound parameters."""

_IN_PARAMETER = "values"

# One statement object per table, so that the cache of `_add_in_filter` gets hits.
_get_update_statement = cache(sa.update)
_get_delete_statement = cache(sa.delete)


def iter_chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield `items` in lists of at most `CHUNK_SIZE`."""
    iterator = iter(items)
    while chunk := list(islice(iterator, CHUNK_SIZE)):
        yield chunk


@lru_cache(maxsize=256)
def _add_in_filter(statement: Any, column: sa.ColumnElement[Any]) -> Any:
    """Return `statement` with `WHERE column IN (...)`, whose list is bound to `_IN_PARAMETER`."""
    return statement.where(column.in_(sa.bindparam(_IN_PARAMETER, expanding=True)))


def select_where_in(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    column: sa.ColumnElement[Any],
    values: Iterable[Any],
) -> Iterator[Any]:
    """Yield the rows of `query` whose `column` is in `values`.

    `query` runs once per chunk of `values`, so any ordering or grouping applies per chunk.
    """
    for chunk in iter_chunks(values):
        yield from connection.execute(_add_in_filter(query, column), {_IN_PARAMETER: chunk}).all()


def delete_where_in(
    connection: sa.Connection, column: sa.Column[Any], values: Iterable[Any]
) -> None:
    """Delete the rows of the table of `column` whose `column` is in `values`."""
    for chunk in iter_chunks(values):
        statement = _add_in_filter(_get_delete_statement(column.table), column)
        connection.execute(statement, {_IN_PARAMETER: chunk})


def update_where_in(
    connection: sa.Connection, column: sa.Column[Any], values: Iterable[Any], /, **new_values: Any
) -> None:
    """Set `new_values` in the rows of the table of `column` whose `column` is in `values`.

    Each keyword is the `key` of a column, which may differ from its SQL `name`.
    """
    for chunk in iter_chunks(values):
        statement = _add_in_filter(_get_update_statement(column.table), column)
        connection.execute(statement, new_values | {_IN_PARAMETER: chunk})


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
    """Insert `rows`, each of which has one value per column in the order of `table.columns`.

    For speed this calls the driver directly, so SQLAlchemy's type conversions and defaults do not
    apply. The order of the columns in the database may differ from that in `table`.
    """
    driver: Any = connection.connection.driver_connection
    target = _format_table_and_columns(table)
    if connection.dialect.name == "sqlite":
        placeholders = ", ".join("?" * len(table.columns))
        driver.executemany(f"INSERT INTO {target} VALUES ({placeholders})", rows)
        return
    for chunk in iter_chunks(rows):
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in chunk:
                copy.write_row(row)


@lru_cache(maxsize=256)
def _format_table_and_columns(table: sa.Table) -> str:
    """Return the SQL `"table" ("column", ...)`, with each column's `name` and not its `key`."""
    column_names = ", ".join(_quote_identifier(column.name) for column in table.columns)
    return f"{_quote_identifier(table.name)} ({column_names})"


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def defer_indexes(connection: sa.Connection, tables: Iterable[sa.Table]) -> Iterator[None]:
    """On SQLite, drop the indexes of `tables` before the block and create them again after it.

    Sorting millions of rows once is faster than inserting each into an index. On PostgreSQL the
    indexes stay, since dropping one would block readers.
    """
    indexes = []
    if connection.dialect.name == "sqlite":
        indexes = [index for table in tables for index in table.indexes]
    for index in indexes:
        index.drop(connection)
    yield
    with create_progress_bar("Indexing", len(indexes)) as progress_bar:
        for index in indexes:
            index.create(connection)
            progress_bar.update()
