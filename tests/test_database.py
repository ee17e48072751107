"""The exception types of the database layer, and its bulk SQL."""

import errno
import os
import tempfile
from contextlib import closing

import pytest
import sqlalchemy as sa

from kbfeedback import (
    ConflictError,
    DatabaseError,
    InputError,
    NotFoundError,
    PermissionDeniedError,
)
from kbfeedback.database.bulk import insert_rows, update_where_in
from kbfeedback.database.database import Database
from kbfeedback.database.transactions import DatabaseFormat

METADATA = sa.MetaData()
HEADER_TABLE = sa.Table("sample_header", METADATA, sa.Column("version", sa.Integer))
ITEMS_TABLE = sa.Table(
    "sample_items",
    METADATA,
    sa.Column("order", sa.Integer, key="id"),  # both names are SQL keywords
    sa.Column("group", sa.Text, key="label"),
)
FORMAT = DatabaseFormat("sample store", 1, HEADER_TABLE)


@pytest.fixture
def database(location):
    with closing(Database(location, FORMAT, header=dict)) as database:
        yield database


def test_insert_uses_column_names_and_update_uses_column_keys(database):
    with database.begin_write() as connection:
        ITEMS_TABLE.drop(connection)
        connection.exec_driver_sql('CREATE TABLE sample_items ("group" TEXT, "order" INTEGER)')
        insert_rows(connection, ITEMS_TABLE, [(1, "a"), (2, "b")])
        update_where_in(connection, ITEMS_TABLE.c.id, [2], label="c")
        rows = connection.execute(ITEMS_TABLE.select().order_by(ITEMS_TABLE.c.id)).all()
    assert rows == [(1, "a"), (2, "c")]


def test_driver_failure_raises_database_error(database):
    with pytest.raises(DatabaseError, match="missing_table"), database.begin_read() as connection:
        connection.exec_driver_sql("SELECT * FROM missing_table")


def test_write_to_read_only_database_raises_permission_denied(database, location):
    with (
        closing(Database(location, FORMAT, read_only=True)) as reader,
        pytest.raises(PermissionDeniedError),
        reader.begin_write(),
    ):
        pass
    read_only_statement = "PRAGMA query_only = ON" if database.path else "SET TRANSACTION READ ONLY"
    with pytest.raises(PermissionDeniedError), database.begin_write() as connection:
        connection.exec_driver_sql(read_only_statement)
        connection.execute(ITEMS_TABLE.delete())


def test_copy_to_existing_path_raises_conflict(database, tmp_path):
    (tmp_path / "copy").touch()
    with pytest.raises(ConflictError):
        database.copy_to_file(tmp_path / "copy")


def test_missing_file_raises_not_found(tmp_path):
    with pytest.raises(NotFoundError):
        Database(tmp_path / "missing", FORMAT)


def test_missing_postgres_database_raises_not_found(postgres_url):
    with pytest.raises(NotFoundError):
        Database(f"{postgres_url}/missing", FORMAT)


def test_newer_format_is_input_error_and_empty_header_is_database_error(database, location):
    with database.begin_write() as connection:
        connection.execute(HEADER_TABLE.update(), {"version": 2})
    with pytest.raises(InputError, match="newer release"):
        Database(location, FORMAT)
    with database.begin_write() as connection:
        connection.execute(HEADER_TABLE.delete())
    with pytest.raises(DatabaseError, match="corrupt"):
        Database(location, FORMAT)


def test_foreign_file_is_input_error_and_truncated_file_is_database_error(tmp_path):
    path = tmp_path / "store"
    Database(path, FORMAT, header=dict).close()
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DatabaseError, match="malformed"):
        Database(path, FORMAT)
    path.write_text("name\nAda Crisk\n")
    with pytest.raises(InputError, match="not a sample store"):
        Database(path, FORMAT)


@pytest.mark.parametrize(
    ("error_number", "expected_type"),
    [(errno.ENOSPC, DatabaseError), (errno.EROFS, PermissionDeniedError)],
)
def test_failed_file_creation_raises_by_errno(tmp_path, monkeypatch, error_number, expected_type):
    def raise_os_error(**_options):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(tempfile, "mkdtemp", raise_os_error)
    with pytest.raises(expected_type):
        Database(tmp_path / "store", FORMAT, header=dict)
