"""The keys of the current format, and the errors that the services raise."""

import shutil
from contextlib import closing

import pytest
import sqlalchemy as sa

from kbfeedback import ConflictError, DatabaseError, InputError, KnowledgeBase, NotFoundError
from kbfeedback.database.database import Database
from kbfeedback.kb.service import imports
from kbfeedback.kb.storage.migrations import chain, v3_schema
from kbfeedback.kb.upgrade import FORMAT
from kbfeedback.web.app import create_app
from tests.factories import ADA_CRISK_ROWS, DAS_CSV, FIXTURE_DIRECTORY

INDEX_QUERIES = {
    "sqlite": "SELECT sql FROM sqlite_schema WHERE type = 'index' AND sql NOT NULL",
    "postgresql": "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
}


def list_indexes(connection):
    definitions = connection.scalars(sa.text(INDEX_QUERIES[connection.dialect.name]))
    return sorted(definition.replace('"', "") for definition in definitions)


def test_migrated_indexes_equal_those_of_a_new_knowledge_base(kb):
    kb.add(ADA_CRISK_ROWS)
    with closing(Database(kb.location, FORMAT)) as database, database.begin_write() as connection:
        expected = list_indexes(connection)
        FORMAT.header_table.metadata.drop_all(connection)
        v3_schema.create_tables(connection)
        assert list_indexes(connection) != expected
        chain.migrate(connection, 3)
        assert list_indexes(connection) == expected


def test_duplicate_mention_id_is_rejected(kb):
    kb.add(ADA_CRISK_ROWS)
    with pytest.raises(DatabaseError), kb.context.begin_write(kb.actor) as writer:
        (row,) = writer.storage.mentions.get_all_rows()
        writer.storage.mentions.replace_all([row, row])


def test_large_import_into_an_upgraded_knowledge_base_keeps_its_papers(tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "is_above_memory_limit", lambda _: True)
    with KnowledgeBase(shutil.copy(FIXTURE_DIRECTORY / "curated-1.kb", tmp_path)) as kb:
        mention_count = len(kb.get_assignments())
        kb.add(DAS_CSV)
        assert len(kb.get_assignments()) == mention_count + 5
        assert kb.verify()


def test_errors_have_the_type_of_their_cause(kb):
    kb.add(DAS_CSV)
    kb.undo(kb.feedback({"split": ["p4"]}).feedback.number)
    for call in (lambda: kb.undo(9), lambda: kb.remove("p9"), lambda: kb.explain("p1", "E9")):
        with pytest.raises(NotFoundError):
            call()
    for call in (lambda: kb.undo(1), lambda: kb.add(ADA_CRISK_ROWS)):
        with pytest.raises(ConflictError):
            call()


def test_database_outage_is_no_input_error(kb):
    kb.add(DAS_CSV)
    with closing(Database(kb.location, FORMAT)) as database, database.begin_write() as connection:
        connection.exec_driver_sql("DROP TABLE kb_log")
    with pytest.raises(DatabaseError) as raised:
        kb.log()
    assert not isinstance(raised.value, InputError)
    assert create_app(kb.context, kb.actor).test_client().get("/history").status_code == 503
