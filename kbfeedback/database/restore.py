"""Replacing a database with a backup. The replaced state is first saved to a new SQLite file."""

import logging
import mmap
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kbfeedback.database.database import Database, apply_migration, replace_rows, write_copy
from kbfeedback.database.locations import DatabaseLocation
from kbfeedback.database.signals import defer_signals
from kbfeedback.database.temporary_files import SIDE_FILE_SUFFIXES, create_draft, publish_draft
from kbfeedback.database.transactions import (
    CorruptionError,
    DatabaseFormat,
    NotADatabaseError,
    TransactionManager,
)
from kbfeedback.errors import InputError, NotFoundError, PermissionDeniedError

log = logging.getLogger(__name__)

_PAGES_PER_STEP = 8
"""Fewer than any database has, so that the first step of an online backup never commits."""


def restore_database(
    target: DatabaseLocation,
    backup: DatabaseLocation,
    format: DatabaseFormat,
    validate: Callable[[sa.Connection], None],
    on_commit: Callable[[], object],
) -> Path | None:
    """Atomically replace the contents of `target` with those of the SQLite file `backup`.

    Return the path of the file that holds the replaced state, or None if `target` had none.
    `validate` checks a copy of `backup` in the current format, before `target` is changed.
    """
    _check_locations(target, backup, format)
    with (
        create_draft(target.path or Path(tempfile.gettempdir(), "kbfeedback")) as draft,
        _choose_saved_path(target) as saved_path,
    ):
        staged_path = draft.with_name("staged")
        with closing(Database(backup, format, skip_migration=True, read_only=True)) as source:
            _check_integrity(source)
            source.copy_to_file(staged_path)
        with closing(Database(backup._replace(path=staged_path), format)) as source:
            source.enable_wal()
            with source.begin_read() as connection:
                _check_schema(connection, format)
                validate(connection)
            is_online = target.path and target.path.exists() and _is_intact(target, format)
            if not target.path:
                _restore_postgresql(source, target, saved_path, on_commit)
            elif is_online:
                _restore_online(source, target, saved_path, on_commit)
        if target.path and not is_online:  # a missing or corrupt file is replaced as a whole
            target_exists = target.path.exists()
            if target_exists:
                _save_corrupt_file(target.path, format, saved_path)
            publish_draft(staged_path, target.path, on_commit, overwrite=target_exists)
    return saved_path if saved_path.exists() else None


def _check_locations(
    target: DatabaseLocation, backup: DatabaseLocation, format: DatabaseFormat
) -> None:
    """Raise unless `backup` is an existing file, and `target` is neither it nor a directory."""
    if not backup.path:
        raise InputError("a backup is a file, not a PostgreSQL database")
    if not backup.path.is_file():
        raise NotFoundError(f"{backup.display_name}: no such backup file")
    if target.path and target.path.exists():
        if target.path.samefile(backup.path):
            raise InputError(
                f"{backup.display_name}: the backup and the {format.name} are the same file"
            )
        if not target.path.is_file():
            raise InputError(f"{target.display_name}: not a {format.name}")


@contextmanager
def _choose_saved_path(target: DatabaseLocation) -> Iterator[Path]:
    """Yield an unused path for the replaced state. On an exception, log it if it was written."""
    if target.path:
        original = target.path
    else:
        database_name = target.display_name.rpartition("/")[2] or "kb"
        original = Path.cwd() / re.sub(r"\W", "_", database_name)
    for number in count(1):
        path = original.with_name(f"{original.stem}.before-restore-{number}.kb")
        if not path.exists():
            break
    try:
        yield path
    except BaseException:
        if path.exists():
            log.warning("The state before the restore is in %s.", path)
        raise


def _check_schema(connection: sa.Connection, format: DatabaseFormat) -> None:
    """Query every table of `format`, so that the driver raises if a table or column is missing."""
    for table in format.header_table.metadata.sorted_tables:
        connection.execute(sa.select(table).limit(1)).all()


def _check_integrity(database: TransactionManager) -> None:
    """Raise CorruptionError if SQLite's integrity check of `database` fails."""
    with database.begin_read() as connection:
        result = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
    if result != "ok":
        raise CorruptionError(f"{database.display_name}: corrupt ({result.splitlines()[-1]})")


def _is_intact(target: DatabaseLocation, format: DatabaseFormat) -> bool:
    """Return whether the file `target` passes SQLite's integrity check.

    Raise InputError if it is read-only, or a database of another application.
    """
    with (
        closing(TransactionManager(target, format)) as database,
        suppress(CorruptionError, NotADatabaseError),
    ):
        tables = set(database.list_tables())
        if tables and tables.isdisjoint(format.header_table.metadata.tables):
            raise InputError(f"{target.display_name}: not a {format.name}")
        if not database.is_writable:
            raise PermissionDeniedError(
                f"{target.display_name}: the file or its directory is read-only"
            )
        _check_integrity(database)
        return True
    return False


def _save_corrupt_file(path: Path, format: DatabaseFormat, saved_path: Path) -> None:
    """Copy the bytes of `path` and of its side files to `saved_path`.

    Raise InputError if `path` has neither SQLite's magic number nor a table of `format`.
    """
    table_names = "|".join(format.header_table.metadata.tables)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # In a record of sqlite_schema, the columns type, name and tbl_name are adjacent.
        if not re.search(rf"\ASQLite format 3\x00|table({table_names})\1".encode(), content):
            raise InputError(f"{path}: not a {format.name}; to restore to this path, move it away")
    with create_draft(saved_path) as draft:
        shutil.copyfile(path, draft)
        publish_draft(draft, saved_path)
    for suffix in SIDE_FILE_SUFFIXES:
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path.resolve()}{suffix}", f"{saved_path}{suffix}")


def _restore_online(
    source: Database, target: DatabaseLocation, saved_path: Path, on_commit: Callable[[], object]
) -> None:
    """Copy `source` over the intact file `target`, after saving its state to `saved_path`.

    SQLite's online backup is one write transaction, which other connections see as usual. It holds
    the write lock from its first step, so the state saved then misses no commit.
    """
    with closing(TransactionManager(target, source.format)) as database, ExitStack() as signals:
        database.enable_wal()
        needs_saving = bool(database.list_tables())
        has_reported_wait = False

        def handle_step(status: int, remaining_pages: int, _total_pages: int) -> None:
            """Save `target` after the first backup step, and defer signals before the last."""
            nonlocal needs_saving, has_reported_wait
            if status == sqlite3.SQLITE_DONE:
                on_commit()
            elif status == sqlite3.SQLITE_OK:
                if needs_saving:
                    with database.begin_read() as connection:
                        write_copy(database, connection, saved_path)
                    needs_saving = False
                if remaining_pages <= _PAGES_PER_STEP:  # the next step commits
                    signals.enter_context(defer_signals())
            elif status == sqlite3.SQLITE_BUSY and not has_reported_wait:
                database.log_lock_wait()
                has_reported_wait = True

        with source.begin_read() as connection, database.open_driver_connection() as target_driver:
            source_driver: Any = connection.connection.driver_connection
            try:
                source_driver.backup(
                    target_driver, pages=_PAGES_PER_STEP, progress=handle_step, sleep=0.005
                )
            finally:
                signals.close()


def _restore_postgresql(
    source: Database, target: DatabaseLocation, saved_path: Path, on_commit: Callable[[], object]
) -> None:
    """Save the state of `target` to `saved_path` and copy `source` over it, in one transaction."""
    format = source.format
    with (
        closing(TransactionManager(target, format)) as database,
        database.begin_write(on_commit=on_commit) as connection,
    ):
        tables = set(sa.inspect(connection).get_table_names())
        if format.header_table.name in tables:
            apply_migration(connection, database)
        format.header_table.metadata.create_all(connection)
        if not tables.isdisjoint(format.header_table.metadata.tables):
            write_copy(database, connection, saved_path)
        with source.begin_read() as source_connection:
            replace_rows(source_connection, connection, format)
