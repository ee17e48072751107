"""The frozen schema of format 3, for SQLite and PostgreSQL. It must never change."""

import json
from collections.abc import Iterable
from itertools import batched
from typing import Any

import sqlalchemy as sa

_INSERT_BATCH_SIZE = 5000

_metadata = sa.MetaData()


def _define_table(name: str, *columns: sa.Column[Any], hashed: Iterable[str] = ()) -> sa.Table:
    """Define `kb_<name>`, with an index on each column in `hashed`.

    On PostgreSQL those are hash indexes, since a B-tree index rejects long values.
    """
    table = sa.Table(f"kb_{name}", _metadata, *columns)
    for column_name in hashed:
        sa.Index(f"ix_kb_{name}_{column_name}", table.c[column_name], postgresql_using="hash")
    return table


def _define_integer(name: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, autoincrement=False, **options)


def _define_text(name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text, **options)


header = _define_table(
    "header", _define_integer("version"), _define_text("fingerprint"), _define_text("model")
)
counts = _define_table(
    "counts", _define_integer("edits"), _define_integer("entities"), _define_integer("mentions")
)
log = _define_table(
    "log",
    _define_integer("entry", primary_key=True),
    _define_text("time"),
    _define_text("who"),
    _define_text("action"),
    _define_integer("feedback", index=True),
    _define_text("summary"),
    _define_text("details"),
    _define_text("reason"),
)
moves = _define_table(
    "moves",
    _define_integer("entry", index=True),
    _define_text("mention"),
    _define_integer("source", index=True),
    _define_integer("target", index=True),
    hashed=["mention"],
)
papers = _define_table(
    "papers",
    _define_integer("number", primary_key=True),
    _define_integer("entry"),
    _define_text("content"),
)
superseded = _define_table(
    "superseded", _define_text("id"), _define_integer("entry"), _define_text("content")
)
mentions = _define_table(
    "mentions",
    _define_text("id"),
    _define_text("name"),
    _define_integer("paper"),
    _define_integer("place"),
    _define_integer("entry"),
    _define_text("canopy"),
    sa.Column("live", sa.Boolean),
    _define_integer("cluster", index=True),
    _define_integer("entity", index=True),
    _define_integer("curated"),
    _define_text("moved"),
    hashed=["id", "canopy"],
)
_IS_CURATED = mentions.c.curated > sa.literal_column("0")
sa.Index(
    "ix_kb_mentions_curated",
    mentions.c.curated,
    sqlite_where=_IS_CURATED,
    postgresql_where=_IS_CURATED,
)
paper_keys = _define_table("paper_keys", _define_text("key", index=True), _define_integer("paper"))
author_ids = _define_table(
    "author_ids", _define_text("key", index=True), _define_text("canopy"), hashed=["canopy"]
)
name_keys = _define_table(
    "name_keys",
    sa.Column("key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), index=True),
    sa.Column("own", sa.Boolean),
    _define_text("name"),
)
census = _define_table("census", _define_integer("mentions"), _define_text("content"))
links = _define_table(
    "links",
    _define_text("canopy"),
    _define_text("other"),
    _define_text("a"),
    _define_text("b"),
    sa.Column("margin", sa.Float),
    hashed=["canopy"],
)
inherited = _define_table("inherited", _define_text("canopy"), hashed=["canopy"])
retired = _define_table(
    "retired", _define_integer("id", primary_key=True), _define_text("mentions")
)
feedback = _define_table(
    "feedback",
    _define_integer("number", primary_key=True),
    _define_text("status", index=True),
    _define_text("note"),
    _define_integer("owner", index=True),
    _define_integer("other"),
    _define_text("watching"),
    _define_text("content"),
)
watches = _define_table(
    "watches", _define_text("key"), _define_integer("feedback", index=True), hashed=["key"]
)
steps = _define_table(
    "steps",
    _define_integer("number", primary_key=True),
    _define_integer("feedback", index=True),
    _define_text("content"),
)
reach = _define_table(
    "reach", _define_integer("id", index=True), _define_integer("step", index=True)
)
unreviewed = _define_table(
    "unreviewed", _define_text("canopy"), _define_integer("entry", index=True), hashed=["canopy"]
)
questions = _define_table(
    "questions",
    _define_text("canopy"),
    sa.Column("gain", sa.Float, index=True),
    _define_text("content"),
    hashed=["canopy"],
)

_TITLES_DDL = {
    "sqlite": ["CREATE VIRTUAL TABLE kb_titles USING fts5(paper UNINDEXED, words, detail=none)"],
    "postgresql": [
        "CREATE TABLE kb_titles (paper INTEGER, words TEXT)",
        "CREATE INDEX ix_kb_titles_words ON kb_titles USING gin (to_tsvector('simple', words))",
    ],
}
"""By dialect, the statements that create the full-text index of titles."""

encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def create_tables(connection: sa.Connection) -> None:
    """Create the tables and indexes. Existing tables, other than `kb_titles`, are skipped."""
    _metadata.create_all(connection)
    for statement in _TITLES_DDL[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def insert_rows(
    connection: sa.Connection, table: sa.Table, rows: Iterable[tuple[Any, ...]]
) -> None:
    """Insert `rows`, whose values are in the order of the columns of `table`."""
    placeholder = "?" if connection.dialect.name == "sqlite" else "%s"
    placeholders = ", ".join(placeholder for _ in table.columns)
    for batch in batched(rows, _INSERT_BATCH_SIZE, strict=False):
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({placeholders})", list(batch))
