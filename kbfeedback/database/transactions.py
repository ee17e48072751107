"""Connections and transactions. Writes are serialised by a lock, and reads never block."""

import logging
import os
import re
import sqlite3
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from kbfeedback.database.locations import DatabaseLocation
from kbfeedback.database.signals import defer_signals
from kbfeedback.database.temporary_files import CommitCallback, get_wal_size
from kbfeedback.errors import (
    DatabaseError,
    InputError,
    NotFoundError,
    PermissionDeniedError,
    make_missing_extra_error,
)

log = logging.getLogger(__name__)

LOCK_NOTICE_DELAY_SECONDS = 1.0
"""How long a writer waits for the write lock before it logs that it is waiting."""
LOCK_POLL_INTERVAL_SECONDS = 0.005
"""The interval between attempts to acquire the write lock."""

_SQLITE_PRIMARY_CODE_MASK = 0xFF
_PERMISSION_SQLSTATES = ("25006", "42501")
"""PostgreSQL's `read_only_sql_transaction` and `insufficient_privilege`."""
_MISSING_DATABASE_MESSAGE = re.compile(r'database ".*" does not exist')
"""psycopg gives no SQLSTATE for a failed connection, so the message is matched."""


class DatabaseFormat(NamedTuple):
    """The schema of one kind of database, and its migrations."""

    name: str
    """The term for it in messages, such as `knowledge base`."""
    version: int
    header_table: sa.Table
    """A table of one row with a `version` column. Its `metadata` holds all the tables."""
    migrations: Mapping[int, Callable[[sa.Connection], None]] = {}
    """For each earlier version, the function that migrates it to the current one."""


class DatabaseBusyError(Exception):
    """Another transaction holds the write lock."""


class CorruptionError(DatabaseError):
    """The database is corrupt."""


class NotADatabaseError(InputError):
    """The file does not start with an SQLite header."""


class TransactionManager:
    """A connection pool for `location`, whose schema is not checked.

    It is closed by `close`, or else on garbage collection or at exit. A driver's exception is
    translated to one of `kbfeedback.errors` when it leaves a transaction's block.
    """

    def __init__(
        self, location: DatabaseLocation, format: DatabaseFormat, *, read_only: bool = False
    ) -> None:
        self.format = format
        self.display_name = location.display_name
        self.path = location.path
        self.is_writable = not read_only and (not self.path or _is_file_writable(self.path))
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        if self.path:
            self._open_file(self.path, writable=self.is_writable)
        else:
            self.engine = _create_postgresql_engine(location.url)
            self._resources.callback(self.engine.dispose)

    def _open_file(self, path: Path, *, writable: bool) -> None:
        """Point `engine` at the SQLite file `path`, which is `self.path` or a temporary copy."""
        self._file = path.resolve()
        self._file_is_writable = writable
        self._inode = self._read_inode()
        self.engine = _create_sqlite_engine(path, writable=writable)
        self._resources.callback(self.engine.dispose)

    def _read_inode(self) -> int:
        try:
            return self._file.stat().st_ino
        except FileNotFoundError:
            raise NotFoundError(f"{self.display_name}: no such {self.format.name}") from None

    def close(self) -> None:
        """Close the pooled connections, and delete any temporary copy of the database."""
        self._resources.close()

    @contextmanager
    def open_driver_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield an SQLite connection outside any transaction, with no busy timeout."""
        with self._connect() as connection, disable_busy_timeout(connection) as driver:
            yield driver

    def list_tables(self) -> list[str]:
        """Return the names of all tables in the database, including those of other formats."""
        with self.begin_read() as connection:
            return sa.inspect(connection).get_table_names()

    def enable_wal(self) -> None:
        """Switch an SQLite file to WAL mode, in which readers and the writer run concurrently."""
        if self.path:
            with self._connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def read_generation(self, connection: sa.Connection) -> Hashable:
        """Return a value that changes when the database is restored or its file is replaced.

        Counters stored in the database cannot invalidate a cache then, since they may repeat.
        """
        if self.path:
            schema_version = connection.exec_driver_sql("PRAGMA schema_version").scalar()
            return connection.info["inode"], schema_version
        return connection.exec_driver_sql(
            f"SELECT xmin FROM {self.format.header_table.name}"
        ).scalar()

    @contextmanager
    def begin_read(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction that reads one consistent snapshot.

        A read-only file without a WAL is read without locks. If it is modified during the block,
        raise DatabaseError.
        """
        unlocked_path = None
        initial_mtime = None
        if self.path and not self.is_writable and not _has_wal_file(self.path):
            unlocked_path = self.path
            initial_mtime = unlocked_path.stat().st_mtime_ns
        with self._connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection
        if unlocked_path and unlocked_path.stat().st_mtime_ns != initial_mtime:
            raise DatabaseError(f"{self.display_name}: the file changed during the read; try again")

    @contextmanager
    def begin_write(
        self, *, wait: bool = True, on_commit: CommitCallback = None
    ) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction that holds the write lock.

        When the block ends, the transaction is durable and `on_commit` is called. An exception
        rolls it back. If `wait` is false and the lock is taken, raise DatabaseBusyError.
        """
        if not self.is_writable:
            raise PermissionDeniedError(
                f"{self.display_name}: you may only read it; the file or its directory is read-only"
            )
        with self._hold_write_lock(wait=wait, on_commit=on_commit) as connection:
            yield connection

    @contextmanager
    def _hold_write_lock(
        self, *, wait: bool, on_commit: CommitCallback = None
    ) -> Iterator[sa.Connection]:
        """Run the transaction of `begin_write`, without checking `is_writable`.

        The lock is polled, because Ctrl-C would not interrupt a wait inside the driver.
        """
        with self._connect() as connection:
            if not self.path:  # a stricter level would hide the previous writer's commit
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            notice_time = time.monotonic() + LOCK_NOTICE_DELAY_SECONDS
            has_logged_wait = False
            while not self._try_acquire_write_lock(connection):
                if not wait:
                    raise DatabaseBusyError
                if not has_logged_wait and time.monotonic() > notice_time:
                    self.log_lock_wait()
                    has_logged_wait = True
                time.sleep(LOCK_POLL_INTERVAL_SECONDS)
            yield connection
            if connection.in_transaction():  # the caller may have rolled back
                with defer_signals():
                    connection.commit()
                    if on_commit:
                        on_commit()

    def log_lock_wait(self) -> None:
        """Tell the user that this process is waiting for the write lock."""
        log.info("%s: waiting for another change to finish. Ctrl-C cancels.", self.display_name)

    def _try_acquire_write_lock(self, connection: sa.Connection) -> bool:
        """Take the write lock until the transaction ends, or return False without waiting."""
        if not self.path:
            key = sa.func.hashtext(self.format.header_table.name)
            return bool(connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(key))))
        with disable_busy_timeout(connection) as driver:
            try:
                driver.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & _SQLITE_PRIMARY_CODE_MASK != sqlite3.SQLITE_BUSY:
                    raise
            return driver.in_transaction

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        """Yield a pooled connection, commit after the block, and translate driver errors."""
        if self.path:
            inode = self._read_inode()
            if inode != self._inode:
                self.engine.dispose()  # the pooled connections are to a deleted file
                self._inode = inode
        pool = self.engine.pool
        try:
            with self.engine.begin() as connection:
                if self.path:
                    connection.info.setdefault("inode", inode)
                yield connection
                connection.commit()
                self._truncate_wal(connection)
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise self._translate_driver_error(getattr(error, "orig", error)) from None
        finally:
            if pool is not self.engine.pool:  # `dispose` skips connections that are checked out
                pool.dispose()

    def _translate_driver_error(self, error: BaseException) -> InputError | DatabaseError:
        """Return the exception that callers see for an `error` of sqlite3 or psycopg."""
        reason = str(error).strip().partition("\n")[0]
        if "not a database" in reason:
            return NotADatabaseError(f"{self.display_name}: not a {self.format.name}")
        message = f"{self.display_name}: {reason}; nothing was changed"
        if "malformed" in reason or "unsupported file format" in reason:
            return CorruptionError(message)
        if _MISSING_DATABASE_MESSAGE.search(reason):
            return NotFoundError(message)
        if "readonly database" in reason or getattr(error, "sqlstate", "") in _PERMISSION_SQLSTATES:
            return PermissionDeniedError(message)
        return DatabaseError(message)

    def _truncate_wal(self, connection: sa.Connection) -> None:
        """Checkpoint, so that the main file is complete and a killed process leaves an empty WAL.

        This never waits: a concurrent transaction that prevents it checkpoints when it ends.
        """
        if self.path and self._file_is_writable and get_wal_size(self._file):
            with suppress(sqlite3.Error), disable_busy_timeout(connection) as driver:
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


@contextmanager
def disable_busy_timeout(connection: sa.Connection) -> Iterator[sqlite3.Connection]:
    """Yield the driver's connection, which fails with SQLITE_BUSY instead of waiting."""
    driver: Any = connection.connection.driver_connection
    (timeout_milliseconds,) = driver.execute("PRAGMA busy_timeout").fetchone()
    try:
        driver.execute("PRAGMA busy_timeout = 0")
        yield driver
    finally:
        driver.execute(f"PRAGMA busy_timeout = {timeout_milliseconds}")


def _is_file_writable(path: Path) -> bool:
    """Return whether this process may write `path` and its directory, which holds the WAL."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _has_wal_file(path: Path) -> bool:
    """Return whether `path` has a WAL, as it does while a process with write access has it open."""
    return Path(f"{path.resolve()}-wal").exists()


def _create_sqlite_engine(path: Path, *, writable: bool) -> sa.Engine:
    """Return an engine for the existing file `path`. Only `writable` connections are pooled."""
    path = path.resolve()

    def open_connection() -> sqlite3.Connection:
        if writable:
            mode = "mode=rw"
        elif _has_wal_file(path):
            mode = "mode=ro"
        else:  # a read-only user must not create side files, which the owner could not write
            mode = "immutable=1"
        connection = sqlite3.connect(
            f"{path.as_uri()}?{mode}",
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.execute("PRAGMA cache_size = -200000")  # in KiB
        except BaseException:
            connection.close()
            raise
        return connection

    if writable:
        return sa.create_engine(
            "sqlite://", creator=open_connection, poolclass=sa.QueuePool, max_overflow=-1
        )
    return sa.create_engine("sqlite://", creator=open_connection, poolclass=sa.NullPool)


def _create_postgresql_engine(url: sa.URL) -> sa.Engine:
    settings = {"connect_timeout": 20, "client_encoding": "utf8"}
    try:
        return sa.create_engine(url, pool_pre_ping=True, max_overflow=-1, connect_args=settings)
    except ImportError:
        raise make_missing_extra_error("PostgreSQL", "postgres") from None
