"""Parsing the location of a database. No error message or display name includes a password."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from kbfeedback.errors import InputError, make_missing_extra_error

_LIBPQ_KEYWORD = re.compile(r"(?:^|\s)(?:host|hostaddr|port|dbname|user|password|service)\s*=")
_POSTGRESQL_DRIVER = "postgresql+psycopg"


class DatabaseLocation(NamedTuple):
    """The address of an SQLite file or a PostgreSQL database."""

    url: sa.URL
    display_name: str
    """The location without credentials, for messages."""
    path: Path | None
    """The SQLite file, or None for PostgreSQL."""


def parse_database_location(location: str | os.PathLike[str]) -> DatabaseLocation:
    """Parse `location`: a file path, a URL, or a libpq string such as `host=... dbname=...`."""
    text = os.fspath(location)
    if "://" in text or re.match(r"postgres(ql)?:", text):
        url = _parse_url(text)
    elif isinstance(location, str) and _LIBPQ_KEYWORD.search(text):
        url = _parse_libpq_string(text)
    else:
        url = sa.URL.create("sqlite", database=text)
    if url.get_backend_name() == "sqlite":
        return DatabaseLocation(url, url.database or "", Path(url.database or ""))
    host = url.host or url.query.get("host", "")
    database = url.database or url.query.get("dbname")
    return DatabaseLocation(url, f"postgresql://{host}/{database or ''}", None)


def _parse_url(text: str) -> sa.URL:
    """Parse an SQLite or PostgreSQL URL. The default PostgreSQL driver is psycopg."""
    try:
        url = sa.make_url(text.replace("postgres://", "postgresql://", 1))
    except sa.exc.ArgumentError, ValueError:
        raise InputError("cannot parse the database URL") from None
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError("the database must be a file path or a URL that starts with postgresql://")
    if url.get_backend_name() == "postgresql" and "@" in f"{url.host}{url.database}":
        raise InputError("cannot parse the database URL; in a password, write @ as %40")
    return url.set(drivername=_POSTGRESQL_DRIVER) if url.drivername == "postgresql" else url


def _parse_libpq_string(text: str) -> sa.URL:
    try:
        from psycopg import ProgrammingError, conninfo  # noqa: PLC0415
    except ImportError:
        raise make_missing_extra_error("PostgreSQL", "postgres") from None
    try:
        settings = conninfo.conninfo_to_dict(text)
    except ProgrammingError:
        raise InputError("cannot parse the PostgreSQL connection string") from None
    return sa.URL.create(
        _POSTGRESQL_DRIVER, query={key: str(value) for key, value in settings.items()}
    )
