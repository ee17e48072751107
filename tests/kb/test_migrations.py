"""The frozen migrations, and the upgrade of a knowledge base of format 1."""

import ast
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from kbfeedback import KnowledgeBase
from kbfeedback.kb.storage import migrations
from kbfeedback.kb.storage.migrations import chain, v3_schema
from kbfeedback.kb.upgrade import FORMAT
from tests.conftest import REPOSITORY_ROOT

FIXTURES = REPOSITORY_ROOT / "tests" / "fixtures"
RELEASED_V3_PATH = FIXTURES / "release-d25ace8" / "knowledge-base-3.kb"


def open_fixture(path):
    return closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True))


def read_sqlite_schema(path):
    """Return the definition of each table and index, with normalised whitespace."""
    with open_fixture(path) as connection:
        rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL")
        return {name: " ".join(statement.split()) for name, statement in rows}


def install_fixture(name, location):
    """Copy the format 1 fixture `name` to `location`, a path or a PostgreSQL URL."""
    if not location.startswith("postgresql:"):
        shutil.copy(FIXTURES / name, location)
        return
    with open_fixture(FIXTURES / name) as source, psycopg.connect(location) as target:
        definitions = source.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL")
        for object_type, object_name, statement in definitions.fetchall():
            target.execute(statement)
            if object_type == "table":
                for row in source.execute(f"SELECT * FROM {object_name}"):
                    placeholders = ", ".join("%s" for _ in row)
                    target.execute(f"INSERT INTO {object_name} VALUES ({placeholders})", row)


def run_query(location, query):
    connect = psycopg.connect if location.startswith("postgresql:") else sqlite3.connect
    with closing(connect(location)) as connection:
        return connection.execute(query).fetchall()


def assert_matches_release_output(kb):
    """Compare `kb` with `curated.json`, which release 0.2.0 reported for `curated-1.kb`."""
    assignments, _, log = json.loads((FIXTURES / "curated.json").read_text())
    assert list(map(list, kb.get_assignments())) == assignments
    assert [
        [entry.entry, entry.who, entry.action, entry.feedback, entry.summary, entry.status]
        for entry in kb.log()
    ] == log
    assert kb.verify()


def run_frozen_step(location):
    """Migrate the SQLite file `location` to format 3, without recomputing derived data."""
    _, run_step = chain.STEPS[1]
    with sa.create_engine(f"sqlite:///{location}", poolclass=sa.NullPool).begin() as connection:
        run_step(connection)


def test_migrations_import_no_live_code():
    allowed_packages = {*sys.stdlib_module_names, "sqlalchemy"}
    for path in Path(migrations.__file__).parent.glob("*.py"):
        module_names = []
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                module_names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module_names.append("." * node.level + (node.module or ""))
        for module_name in module_names:
            is_frozen = module_name.startswith(migrations.__name__)
            assert is_frozen or module_name.partition(".")[0] in allowed_packages, path.name


def test_every_released_format_migrates_to_the_current_format():
    assert 1 in chain.STEPS
    assert FORMAT.migrations.keys() == chain.STEPS.keys()
    for source_version, (target_version, _) in chain.STEPS.items():
        assert source_version < target_version
        assert target_version in chain.STEPS or target_version == FORMAT.version


def test_frozen_schema_equals_the_released_schema(tmp_path):
    path = tmp_path / "empty.kb"
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).begin() as connection:
        v3_schema.create_tables(connection)
    assert read_sqlite_schema(path) == read_sqlite_schema(RELEASED_V3_PATH)


def test_frozen_postgresql_schema_has_the_released_indexes(postgres_database_url):
    url = sa.make_url(postgres_database_url).set(drivername="postgresql+psycopg")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        v3_schema.create_tables(connection)
    rows = run_query(
        postgres_database_url, "SELECT indexname FROM pg_indexes WHERE indexname LIKE 'ix_kb_%'"
    )
    expected = {name for name in read_sqlite_schema(RELEASED_V3_PATH) if name.startswith("ix_")}
    assert {name for (name,) in rows} == expected | {"ix_kb_titles_words"}


@pytest.mark.parametrize("fixture", ["format-1.kb", "curated-1.kb", "papers-1.kb"])
def test_step_from_format_1_creates_the_released_schema(tmp_path, fixture):
    path = Path(shutil.copy(FIXTURES / fixture, tmp_path))
    run_frozen_step(path)
    assert read_sqlite_schema(path) == read_sqlite_schema(RELEASED_V3_PATH)


def test_step_from_format_1_writes_the_operations_of_the_released_migration(tmp_path):
    """`curated-3.kb` is `curated-1.kb`, converted by the release that introduced format 3."""
    path = shutil.copy(FIXTURES / "curated-1.kb", tmp_path)
    run_frozen_step(path)
    with open_fixture(FIXTURES / "curated-3.kb") as expected:
        for query in (
            "SELECT id, live, cluster, entity, curated, moved FROM kb_mentions",
            "SELECT * FROM kb_steps",
            "SELECT * FROM kb_reach",
            "SELECT * FROM kb_moves",
            "SELECT * FROM kb_retired",
            "SELECT * FROM kb_counts",
        ):
            assert sorted(run_query(path, query)) == sorted(expected.execute(query)), query


def test_upgrade_preserves_entities_and_log(location):
    install_fixture("curated-1.kb", location)
    with KnowledgeBase(location) as kb:
        assert_matches_release_output(kb)
        assert kb.show("E2")[0].entity == "E1"
        assert {(move.mention, move.target) for move in kb.undo(1).moves} == {
            ("d1", "E2"),
            ("d2", "E2"),
        }


@pytest.mark.parametrize(
    ("request_fields", "expected_number"),
    [
        ({"about": "E4", "has": {"homepage": "https://example.org/wang"}}, 3),
        ({"about": "E5", "has": {"paper": "t1"}}, 5),
        ({"different": ["c2", "f1"]}, 7),
    ],
)
def test_repeated_correction_is_recognised_after_upgrade(location, request_fields, expected_number):
    install_fixture("curated-1.kb", location)
    with KnowledgeBase(location) as kb:
        assert kb.feedback(request_fields).feedback.number == expected_number


def test_reimport_after_upgrade_adds_nothing(location):
    install_fixture("papers-1.kb", location)
    with KnowledgeBase(location) as kb:
        assignments = kb.get_assignments()
        assert ": 0 new" in kb.add(FIXTURES / "papers.csv").summary
        assert kb.get_assignments() == assignments
        assert len(kb.export("papers")) == 3


def test_kill_before_commit_leaves_format_1_intact(location):
    install_fixture("curated-1.kb", location)
    queries = [f"SELECT * FROM kb_{name} ORDER BY 1" for name in ("header", "mentions", "feedback")]
    expected_rows = [run_query(location, query) for query in queries]
    script = """if True:
        import os, signal, sys
        from kbfeedback import KnowledgeBase
        from kbfeedback.kb.upgrade import FORMAT

        upgrade = FORMAT.migrations[1]

        def upgrade_and_kill(connection):
            upgrade(connection)
            os.kill(os.getpid(), signal.SIGKILL)

        FORMAT.migrations[1] = upgrade_and_kill
        KnowledgeBase(sys.argv[1]).log()
    """
    assert subprocess.run([sys.executable, "-c", script, location]).returncode == -signal.SIGKILL
    assert [run_query(location, query) for query in queries] == expected_rows
    with KnowledgeBase(location) as kb:
        assert_matches_release_output(kb)
