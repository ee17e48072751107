"""Opening, creating, migrating and copying an SQLite file or a PostgreSQL database."""

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kbfeedback.database.bulk import (
    CHUNK_SIZE,
    insert_rows,
)
from kbfeedback.database.locations import DatabaseLocation, parse_database_location
from kbfeedback.database.temporary_files import CommitCallback, create_draft, publish_draft
from kbfeedback.database.transactions import CorruptionError, DatabaseFormat, TransactionManager
from kbfeedback.errors import ConflictError, InputError

log = logging.getLogger(__name__)


HeaderFactory = Callable[[], Mapping[str, Any]]
"""Returns the values of a new database's header row, apart from `version`."""


class DatabaseExistsError(Exception):
    """Another process or thread created the database first."""


class Database(TransactionManager):
    """An open database whose format and version have been checked."""

    def __init__(
        self,
        location: str | os.PathLike[str] | DatabaseLocation,
        format: DatabaseFormat,
        header: HeaderFactory | None = None,
        *,
        skip_migration: bool = False,
        read_only: bool = False,
    ) -> None:
        """Open `location`, a path or URL. If `header` is given, create a missing database with it.

        An earlier format version is migrated. `skip_migration` prevents that, for a file only.
        """
        if not isinstance(location, DatabaseLocation):
            location = parse_database_location(location)
        if header and is_database_missing(location, format):
            with suppress(DatabaseExistsError), create_database(location, format, header):
                pass
        super().__init__(location, format, read_only=read_only)
        try:
            stored_version = self._check_format()
            if stored_version in format.migrations and not (skip_migration and self.path):
                self._migrate_format()
        except BaseException:
            self.close()
            raise

    def _check_format(self) -> int:
        """Return the stored format version, or raise if this release cannot read the database."""
        header_table = self.format.header_table
        if header_table.name not in self.list_tables():
            raise InputError(f"{self.display_name}: not a {self.format.name}")
        with self.begin_read() as connection:
            stored_version = read_version(connection, self)
        if stored_version is None:
            raise CorruptionError(
                f"{self.display_name}: this {self.format.name} is corrupt: "
                f"table {header_table.name} is empty"
            )
        return stored_version

    def _migrate_format(self) -> None:
        """Migrate in one transaction. If the file is read-only, migrate and use a temporary copy."""
        log.info(
            "%s: converting %s to format %d.",
            self.display_name,
            "it" if self.is_writable else "a copy",
            self.format.version,
        )
        if not self.is_writable:
            directory = tempfile.mkdtemp()
            self._resources.callback(shutil.rmtree, directory, ignore_errors=True)
            copy_path = Path(directory, "copy")
            self.copy_to_file(copy_path)
            self.engine.dispose()
            self._open_file(copy_path, writable=True)
        with self._hold_write_lock(wait=True) as connection:
            apply_migration(connection, self)

    def copy_to_file(self, path: Path, on_commit: CommitCallback = None) -> None:
        """Write a consistent snapshot to the new SQLite file `path`, or raise ConflictError."""
        with self.begin_read() as connection:
            write_copy(self, connection, path, on_commit)


def read_version(connection: sa.Connection, database: TransactionManager) -> int | None:
    """Return the stored format version, or None if the header table is empty.

    Raise InputError for a version that this release cannot read.
    """
    format = database.format
    stored_version: int | None = connection.scalar(sa.select(format.header_table.c.version))
    if stored_version not in (None, format.version, *format.migrations):
        is_newer = stored_version is not None and stored_version > format.version
        problem = "needs a newer release" if is_newer else "cannot be read by this release"
        raise InputError(
            f"{database.display_name}: a {format.name} of format {stored_version} {problem}"
        )
    return stored_version


def apply_migration(connection: sa.Connection, database: TransactionManager) -> None:
    """Migrate `database` to the current version in the write transaction of `connection`.

    Do nothing if it is current already: another process may have migrated it first.
    """
    format = database.format
    stored_version = read_version(connection, database)
    if stored_version and stored_version in format.migrations:
        format.migrations[stored_version](connection)
        connection.execute(format.header_table.update(), {"version": format.version})


def is_database_missing(location: DatabaseLocation, format: DatabaseFormat) -> bool:
    """Return whether a database of `format` has yet to be created at `location`.

    That holds for no file, an SQLite file without tables, and PostgreSQL without the header table.
    """
    if location.path and not location.path.exists():
        return True
    with closing(TransactionManager(location, format)) as database:
        tables = database.list_tables()
    if location.path:
        return not tables
    return format.header_table.name not in tables


class _UncommittedDatabase(TransactionManager):
    """Runs all reads and writes in the transaction that creates the database."""

    connection: sa.Connection

    @contextmanager
    def begin_read(self) -> Iterator[sa.Connection]:
        """Yield the connection of the creating transaction, and commit nothing."""
        yield self.connection

    @contextmanager
    def begin_write(
        self, *, wait: bool = True, on_commit: CommitCallback = None
    ) -> Iterator[sa.Connection]:
        """Yield the connection of the creating transaction, and commit nothing."""
        yield self.connection


@contextmanager
def create_database(
    location: DatabaseLocation,
    format: DatabaseFormat,
    header: HeaderFactory,
    on_commit: CommitCallback = None,
) -> Iterator[TransactionManager]:
    """Yield a new database, which is committed atomically with all that the block writes to it.

    On any exception, nothing is created. Raise DatabaseExistsError, before or after the block, if
    another process or thread has created one at `location`.
    """
    header_row = {"version": format.version, **header()}
    new_path = location.path if location.path and not location.path.exists() else None
    with ExitStack() as stack:
        if new_path:
            draft = stack.enter_context(create_draft(new_path))
            location = location._replace(path=draft)
        with closing(_UncommittedDatabase(location, format)) as database:
            if database.is_writable:
                database.enable_wal()
            # A new file is committed only when its draft is published.
            callback = None if new_path else on_commit
            with TransactionManager.begin_write(database, on_commit=callback) as connection:
                if sa.inspect(connection).has_table(format.header_table.name):
                    raise DatabaseExistsError
                format.header_table.metadata.create_all(connection)
                connection.execute(format.header_table.insert(), header_row)
                database.connection = connection
                yield database
        if new_path:
            try:
                publish_draft(draft, new_path, on_commit)
            except FileExistsError:
                raise DatabaseExistsError from None


def write_copy(
    source: TransactionManager,
    connection: sa.Connection,
    path: Path,
    on_commit: CommitCallback = None,
) -> None:
    """Write the snapshot of `source` that `connection` reads to the new SQLite file `path`.

    Raise ConflictError if `path` exists.
    """
    exists_error = ConflictError(f"{path}: exists already; choose another name")
    if path.exists():
        raise exists_error
    with create_draft(path) as draft:
        if source.path:
            driver: Any = connection.connection.driver_connection
            with closing(sqlite3.connect(draft)) as target:
                driver.backup(target)
            with suppress(OSError):  # exFAT has no permission bits
                draft.chmod(source.path.stat().st_mode & 0o666 | 0o200)
        else:
            location = parse_database_location(draft)._replace(display_name=str(path))
            with (
                create_database(location, source.format, header=dict) as copy,
                copy.begin_write() as copy_connection,
            ):
                replace_rows(connection, copy_connection, source.format)
        try:
            publish_draft(draft, path, on_commit)
        except FileExistsError:
            raise exists_error from None


def replace_rows(source: sa.Connection, target: sa.Connection, format: DatabaseFormat) -> None:
    """Replace the rows of every table of `format` in `target` with those in `source`."""
    for table in format.header_table.metadata.sorted_tables:
        target.execute(table.delete())
        with source.execute(sa.select(table).execution_options(yield_per=CHUNK_SIZE)) as rows:
            insert_rows(target, table, map(tuple, rows))
