"""Format 3 to format 4: unique indexes replace plain ones. No column changes."""

import sqlalchemy as sa

_UNIQUE_KEYS = {
    "kb_mentions": ("id",),
    "kb_inherited": ("canopy",),
    "kb_moves": ("entry", "mention", "target"),
    "kb_author_ids": ("key", "canopy"),
    "kb_watches": ("feedback", "key"),
    "kb_reach": ("step", "id"),
}
"""By table. The unique index replaces the plain index on its first column."""
_HASHED_COLUMNS = {"mention", "canopy", "key"}
"""The text columns, which PostgreSQL indexes by their MD5 digest unless they come first."""


def migrate_v3_to_v4(connection: sa.Connection) -> None:
    """Replace the indexes, in the transaction of `connection`."""
    for table, (first, *others) in _UNIQUE_KEYS.items():
        connection.exec_driver_sql(f"DROP INDEX ix_{table}_{first}")
        if connection.dialect.name == "postgresql":
            if not others:
                connection.exec_driver_sql(
                    f"ALTER TABLE {table} ADD CONSTRAINT uq_{table} "
                    f"EXCLUDE USING hash ({first} WITH =)"
                )
                continue
            others = [f"md5({name})" if name in _HASHED_COLUMNS else name for name in others]
        columns = ", ".join([first, *others])
        connection.exec_driver_sql(f"CREATE UNIQUE INDEX uq_{table} ON {table} ({columns})")
