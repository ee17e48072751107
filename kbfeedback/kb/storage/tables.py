"""The tables of a knowledge base, format 4.

The source data are the papers, the model with its corpus statistics, and the corrections with their
operations. Clusters, entities, correction states and review items are derived from those, and are
stored for speed. Where a column's stored name differs from its Python key, `stored_as` gives it.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ExcludeConstraint
from sqlalchemy.ext.compiler import compiles

_metadata = sa.MetaData()


def _define_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(f"kb_{name}", _metadata, *columns)


def _define_integer(key: str, stored_as: str = "", **options: Any) -> sa.Column[int]:
    return sa.Column(stored_as or key, sa.Integer, key=key, autoincrement=False, **options)


def _define_text(key: str, stored_as: str = "", **options: Any) -> sa.Column[str]:
    return sa.Column(stored_as or key, sa.Text, key=key, **options)


def _add_text_index(column: sa.Column[str]) -> None:
    """Index a text of any length. PostgreSQL's B-tree takes at most 2,704 bytes; its hash takes any."""
    sa.Index(f"ix_{column.table.name}_{column.name}", column, postgresql_using="hash")


def _add_unique_text(column: sa.Column[str]) -> None:
    """Index a text of any length uniquely. On PostgreSQL, that takes an exclusion constraint."""
    name = f"uq_{column.table.name}"
    sa.Index(name, column, unique=True).ddl_if(dialect="sqlite")
    constraint = ExcludeConstraint((column, "="), name=name, using="hash")
    column.table.append_constraint(constraint.ddl_if(dialect="postgresql"))


def _add_unique_key(first: sa.Column[Any], *others: sa.Column[Any]) -> None:
    """Add a unique index that also serves lookups by `first`. PostgreSQL hashes other texts."""
    name = f"uq_{first.table.name}"
    hashed = [
        sa.func.md5(column) if isinstance(column.type, sa.Text) else column for column in others
    ]
    sa.Index(name, first, *others, unique=True).ddl_if(dialect="sqlite")
    sa.Index(name, first, *hashed, unique=True).ddl_if(dialect="postgresql")


# Tables of one row

header = _define_table(
    "header", _define_integer("version"), _define_text("fingerprint"), _define_text("model")
)
counters = _define_table(
    "counts",
    _define_integer("import_count", stored_as="edits"),
    _define_integer("last_entity_id", stored_as="entities"),
    _define_integer("mention_count", stored_as="mentions"),
)
statistics = _define_table(
    "census", _define_integer("mention_count", stored_as="mentions"), _define_text("content")
)
"""The frequencies of names and attributes, counted when there were `mention_count` mentions."""

# The log

log = _define_table(
    "log",
    _define_integer("entry_number", stored_as="entry", primary_key=True),
    _define_text("time"),
    _define_text("actor", stored_as="who"),
    _define_text("action"),
    _define_integer("correction_number", stored_as="feedback", index=True),
    _define_text("summary"),
    _define_text("details"),
    _define_text("reason"),
)
moves = _define_table(
    "moves",
    _define_integer("entry_number", stored_as="entry"),
    _define_text("mention_id", stored_as="mention"),
    _define_integer("source_entity_id", stored_as="source", index=True),
    _define_integer("target_entity_id", stored_as="target", index=True),
)
"""A mention's first assignment is no move: `mentions.entry_number` records it."""
_add_unique_key(moves.c.entry_number, moves.c.mention_id, moves.c.target_entity_id)
_add_text_index(moves.c.mention_id)

# Papers and mentions

papers = _define_table(
    "papers",
    _define_integer("number", primary_key=True),
    _define_integer("entry_number", stored_as="entry"),
    _define_text("content"),
)
superseded = _define_table(
    "superseded",
    _define_text("id"),
    _define_integer("entry_number", stored_as="entry"),
    _define_text("content"),
)
"""Earlier contents: of a paper under its number, and from format 1, of a mention under its id."""

mentions = _define_table(
    "mentions",
    _define_text("id"),
    _define_text("name"),
    _define_integer("paper_number", stored_as="paper"),
    _define_integer("byline_index", stored_as="place"),
    _define_integer("entry_number", stored_as="entry"),
    _define_text("canopy"),
    sa.Column("live", sa.Boolean, key="active"),
    _define_integer("cluster_id", stored_as="cluster", index=True),
    _define_integer("entity_id", stored_as="entity", index=True),
    _define_integer("pinned_cluster_id", stored_as="curated"),
    _define_text("last_action", stored_as="moved"),
)
IS_ACTIVE = mentions.c.active == sa.true()
IS_PINNED = mentions.c.pinned_cluster_id > sa.literal_column("0")
_add_unique_text(mentions.c.id)
_add_text_index(mentions.c.canopy)
sa.Index(
    "ix_kb_mentions_curated",
    mentions.c.pinned_cluster_id,
    sqlite_where=IS_PINNED,
    postgresql_where=IS_PINNED,
)

retired = _define_table(
    "retired",
    _define_integer("entity_id", stored_as="id", primary_key=True),
    _define_text("mention_ids", stored_as="mentions"),
)
"""The members that an entity had when its id was retired."""

# Lookup tables. They are append-only, so a row is a candidate that the caller verifies.

paper_keys = _define_table(
    "paper_keys",
    _define_text("key", index=True),
    _define_integer("paper_number", stored_as="paper"),
)
author_ids = _define_table("author_ids", _define_text("key"), _define_text("canopy"))
"""The canopies in which an ORCID or a source's author id has occurred."""
_add_unique_key(author_ids.c.key, author_ids.c.canopy)
_add_text_index(author_ids.c.canopy)

name_keys = _define_table(
    "name_keys",
    sa.Column("key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), index=True),
    sa.Column("own", sa.Boolean, key="is_primary"),
    _define_text("name"),
)
"""A key is two words of a name, or a word and an initial."""

titles = _define_table(
    "titles", _define_integer("paper_number", stored_as="paper"), _define_text("words")
)
TITLE_VECTOR = sa.func.to_tsvector(sa.literal_column("'simple'"), titles.c.words)
sa.Index("ix_kb_titles_words", TITLE_VECTOR, postgresql_using="gin", _table=titles).ddl_if(
    dialect="postgresql"
)


@compiles(sa.schema.CreateTable, "sqlite")
def _compile_create_table(statement: Any, compiler: Any, **options: Any) -> Any:
    """Create `titles` as a full-text table on SQLite."""
    if statement.element is titles:
        return f"CREATE VIRTUAL TABLE {titles.name} USING fts5(paper UNINDEXED, words, detail=none)"
    return compiler.visit_create_table(statement, **options)


# Canopies

links = _define_table(
    "links",
    _define_text("canopy"),
    _define_text("other_canopy", stored_as="other"),
    _define_text("mention_id", stored_as="a"),
    _define_text("other_mention_id", stored_as="b"),
    sa.Column("margin", sa.Float),
)
"""Each `CanopyLink`, in both directions."""
_add_text_index(links.c.canopy)

inherited = _define_table("inherited", _define_text("canopy"))
"""The canopies that still have the clusters of format 1, which were built incrementally."""
_add_unique_text(inherited.c.canopy)

# Corrections

corrections = _define_table(
    "feedback",
    _define_integer("number", primary_key=True),
    _define_text("status", index=True),
    _define_text("note"),
    _define_integer("owner_entity_id", stored_as="owner", index=True),
    _define_integer("other_entity_id", stored_as="other"),
    _define_text("dependency_keys", stored_as="watching"),
    _define_text("content"),
)
dependencies = _define_table(
    "watches", _define_text("key"), _define_integer("correction_number", stored_as="feedback")
)
_add_unique_key(dependencies.c.correction_number, dependencies.c.key)
_add_text_index(dependencies.c.key)

operations = _define_table(
    "steps",
    _define_integer("number", primary_key=True),
    _define_integer("correction_number", stored_as="feedback", index=True),
    _define_text("content"),
)
affected_ids = _define_table(
    "reach",
    _define_integer("id", index=True),
    _define_integer("operation_number", stored_as="step"),
)
"""The cluster and entity ids that each active operation affects."""
_add_unique_key(affected_ids.c.operation_number, affected_ids.c.id)

# Review

stale_canopies = _define_table(
    "unreviewed",
    _define_text("canopy"),
    _define_integer("entry_number", stored_as="entry", index=True),
)
"""The log entries that have invalidated a canopy's review items."""
_add_text_index(stale_canopies.c.canopy)

review_items = _define_table(
    "questions",
    _define_text("canopy"),
    sa.Column("gain", sa.Float, key="priority", index=True),
    _define_text("content"),
)
_add_text_index(review_items.c.canopy)
