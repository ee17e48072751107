"""Backups, concurrent access, connection strings, and migration from earlier formats."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from kbfeedback import KnowledgeBase
from kbfeedback.database.database import Database
from kbfeedback.kb.upgrade import FORMAT
from tests.factories import DAS_CSV, FIXTURE_DIRECTORY, WEI_WANG_ROWS, group_ids_by_entity

CURATED_SNAPSHOT = json.loads((FIXTURE_DIRECTORY / "curated.json").read_text())
"""What release 0.2.0 reported for `curated-1.kb`, in the format of `describe_knowledge_base`."""


def test_backup_of_an_open_knowledge_base_is_complete(kb, run_cli):
    kb.add(WEI_WANG_ROWS)
    kb.feedback({"same": ["f1", "c1"]})
    run_cli("kb", "backup", kb.location, "copy.kb")
    run_cli("kb", "backup", kb.location, "copy.kb", fails="exists already")
    with KnowledgeBase("copy.kb") as copy:
        assert (copy.get_assignments(), copy.log()) == (kb.get_assignments(), kb.log())
        assert copy.verify() and copy.show("upland meadows") and copy.undo(1).moves


def reset_sigint():
    """Restore the default action. A test runner in the background inherits SIG_IGN."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_write_lock_does_not_block_reads_and_a_blocked_writer_reports_it(kb):
    kb.add(WEI_WANG_ROWS)
    arguments = ["kb", "feedback", kb.location, "--same", "f1", "c1"]
    command = [sys.executable, "-m", "kbfeedback", *arguments]
    with closing(Database(kb.location, FORMAT)) as other, other.begin_write():
        assert kb.review() and kb.show("Wang") and kb.verify()
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=reset_sigint
        ) as blocked_writer:
            assert any("waiting for another change" in line for line in blocked_writer.stderr)
            blocked_writer.send_signal(signal.SIGINT)
            assert blocked_writer.wait(30) == 1
    assert len(kb.log()) == 1


UNPRIVILEGED_USER_SCRIPT = """
import os, sys
from kbfeedback import InputError, KnowledgeBase

def read_summary(location):
    with KnowledgeBase(location) as kb:
        return len(kb.export()), bool(kb.review()), bool(kb.verify())

# Load all lazy imports first: the unprivileged user may be unable to read the modules.
read_summary(sys.argv[2])
if os.geteuid() == 0:
    os.setuid(65534)
print(*read_summary(sys.argv[1]))
try:
    KnowledgeBase(sys.argv[1]).undo(1)
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("fixture", "mode"), [("curated-3.kb", 0o555), ("curated-3.kb", 0o777), ("curated-1.kb", 0o555)]
)
def test_read_only_user_creates_no_side_files(tmp_path, fixture, mode):
    with tempfile.TemporaryDirectory() as directory:
        read_only_path = shutil.copy(FIXTURE_DIRECTORY / fixture, directory)
        writable_path = shutil.copy(FIXTURE_DIRECTORY / fixture, tmp_path)
        Path(read_only_path).chmod(0o444)
        Path(directory).chmod(mode)
        command = [sys.executable, "-c", UNPRIVILEGED_USER_SCRIPT, read_only_path, writable_path]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        assert "11 True True" in output and "you may only read it" in output
        assert os.listdir(directory) == [fixture]  # noqa: PTH208


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_concurrent_corrections_commit_at_any_postgresql_isolation_level(
    postgres_database_url, level
):
    with psycopg.connect(postgres_database_url, autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    with KnowledgeBase(postgres_database_url) as kb, ThreadPoolExecutor(4) as pool:
        kb.add(WEI_WANG_ROWS)
        corrections = [{"about": "f1", "has": {"note": index}} for index in range(20)]
        list(pool.map(kb.feedback, corrections))
        assert len(kb.show("f1")[0].values("note")) == 20


def test_long_ids_and_names_are_stored(kb):
    long_text = "".join(map(chr, random.Random(0).sample(range(0x20000, 0x2A000), 990)))
    kb.add(
        [
            WEI_WANG_ROWS[0] | {"id": long_text},
            WEI_WANG_ROWS[2] | {"name": f"The {long_text[:900]} Consortium"},
        ]
    )
    kb.feedback({"same": [long_text, "c1"]})
    assert group_ids_by_entity(kb.export()) == [sorted([long_text, "c1"])]


def test_error_messages_omit_the_password(run_cli, postgres_database_url):
    port, database = postgres_database_url.rpartition(":")[2].split("/")
    for location in (
        f"{postgres_database_url}?password=s3cret",
        f"postgresql://tester:s3cret@127.0.0.1:{port}/missing",
        f"postgresql://tester:a@s3cret@127.0.0.1:{port}/{database}",
        f"postgresql:/tester:s3cret@127.0.0.1:{port}/{database}",
        f"host=127.0.0.1 port={port} password=s3cret dbname=missing",
        "host=127.0.0.1 password=s3 cret",
    ):
        assert "cret" not in run_cli("kb", "log", location, fails="Error").output
    connection_string = f"host=127.0.0.1 port={port} user=tester password=s3cret dbname={database}"
    run_cli("kb", "add", connection_string, DAS_CSV)
    assert "p1,E1" in run_cli("kb", "export", postgres_database_url).stdout and not list(
        Path().iterdir()
    )


def describe_knowledge_base(kb):
    """Return the assignments, the asserted attributes and venues, and the log, as JSON values."""
    attributes_by_entity = {}
    for profile in kb.iter_profiles():
        attributes_by_entity[profile.entity] = sorted(
            [attribute.kind, attribute.value]
            for attribute in profile.attributes
            if attribute.feedback or attribute.kind == "venue"
        )
    log = [
        [entry.entry, entry.who, entry.action, entry.feedback, entry.summary, entry.status]
        for entry in kb.log()
    ]
    return json.loads(json.dumps([kb.get_assignments(), attributes_by_entity, log]))


@pytest.mark.parametrize("version", [1, 3])
def test_released_format_opens_without_data_loss_and_supports_undo(tmp_path, version):
    with KnowledgeBase(shutil.copy(FIXTURE_DIRECTORY / f"curated-{version}.kb", tmp_path)) as kb:
        assert describe_knowledge_base(kb) == CURATED_SNAPSHOT
        assert kb.verify() and kb.show("E2")[0].entity == "E1"
        assert kb.rebuild().moves == []
        kb.remove("junk", restore=True)
        for entry in kb.log():
            if entry.action == "feedback" and entry.status != "undone":
                kb.undo(entry.feedback)
        assert group_ids_by_entity(kb.export()) == [
            ["a1", "a2"],
            ["c1", "c2"],
            ["d1", "d2"],
            ["f1", "f2", "f3"],
            ["junk"],
            ["t1", "t2"],
        ]


def test_undoing_a_migrated_merge_restores_the_entity_id(tmp_path):
    with KnowledgeBase(shutil.copy(FIXTURE_DIRECTORY / "curated-1.kb", tmp_path)) as kb:
        assert {(move.mention, move.target) for move in kb.undo(1).moves} == {
            ("d1", "E2"),
            ("d2", "E2"),
        }


def test_format_1_is_migrated_on_postgresql(postgres_database_url):
    with (
        closing(
            sqlite3.connect(f"file:{FIXTURE_DIRECTORY / 'curated-1.kb'}?immutable=1", uri=True)
        ) as source,
        psycopg.connect(postgres_database_url) as target,
    ):
        schema_query = "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"
        for object_type, name, statement in source.execute(schema_query).fetchall():
            target.execute(statement)
            if object_type != "table":
                continue
            for row in source.execute(f"SELECT * FROM {name}"):
                placeholders = ", ".join(["%s"] * len(row))
                target.execute(f"INSERT INTO {name} VALUES ({placeholders})", row)
    with KnowledgeBase(postgres_database_url) as kb:
        assert describe_knowledge_base(kb) == CURATED_SNAPSHOT


def test_backup_does_not_migrate(run_cli):
    shutil.copy(FIXTURE_DIRECTORY / "curated-1.kb", "old.kb")
    run_cli("kb", "backup", "old.kb", "copy.kb")
    result = run_cli("kb", "backup", "old.kb", "postgresql:///x?password=secret", fails="a file")
    assert "cret" not in result.output
    for name in ("old.kb", "copy.kb"):
        with closing(sqlite3.connect(name)) as connection:
            assert connection.execute("SELECT version FROM kb_header").fetchone() == (1,)
