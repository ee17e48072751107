"""Stale side files, `kb restore`, and file systems without hard links."""

import errno
import gc
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest

from kbfeedback import InputError, KnowledgeBase
from kbfeedback.database import database
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.upgrade import FORMAT
from kbfeedback.web.app import create_app
from tests.factories import (
    ADA_CRISK_ROWS,
    DAS_CSV,
    FIXTURE_DIRECTORY,
    list_working_directory,
    read_verified_state,
)


def create_stale_wal(path):
    """Create the side files of a killed writer at `path`, with a whole database in the WAL."""
    shutil.copy(FIXTURE_DIRECTORY / "curated-3.kb", "source.kb")
    with closing(sqlite3.connect("source.kb")) as source:
        source.execute("VACUUM")
        for suffix in ("-wal", "-shm"):
            shutil.copy(f"source.kb{suffix}", f"{path}{suffix}")
    Path("source.kb").unlink()
    assert Path(f"{path}-wal").stat().st_size


@pytest.fixture
def backup(run_cli):
    """Return the path of a knowledge base with one mention, in the working directory."""
    with KnowledgeBase("backup.kb") as kb:
        kb.add(ADA_CRISK_ROWS)
    return Path("backup.kb")


def test_new_files_ignore_stale_side_files(run_cli):
    for path in ("k.kb", "copy.kb", "store.db"):
        create_stale_wal(path)
        Path(f"{path}-journal").write_bytes(b"stale")
    run_cli("kb", "add", "k.kb", DAS_CSV)
    run_cli("kb", "backup", "k.kb", "copy.kb")
    run_cli("link", "--example", "--store", "store.db")
    assert list_working_directory() == ["copy.kb", "k.kb", "store.db"]
    assert [mention_id for mention_id, _ in read_verified_state("k.kb").assignments] == [
        "p1",
        "p2",
        "p3",
        "p4",
        "p5",
    ]
    assert read_verified_state("copy.kb") == read_verified_state("k.kb")


def test_wal_is_empty_after_a_commit_and_after_an_overlapping_read(run_cli):
    with KnowledgeBase("k.kb") as kb:
        kb.add(DAS_CSV)
        kb.feedback({"different": ["p1", "p4"]})
        assert Path("k.kb-wal").stat().st_size == 0
        with kb.context.begin_read(kb.actor):
            kb.undo(1)
        assert Path("k.kb-wal").stat().st_size == 0


def test_restore_keeps_the_replaced_state(run_cli, location, backup):
    run_cli("kb", "add", location, DAS_CSV)
    original = read_verified_state(location)
    content = backup.read_bytes()
    result = json.loads(run_cli("kb", "restore", location, backup, "--json").stdout)
    assert backup.read_bytes() == content
    assert read_verified_state(location) == read_verified_state(backup)
    assert "before-restore-2.kb" in run_cli("kb", "restore", location, result["replaced"]).stdout
    assert read_verified_state(location) == original
    assert all(name.endswith(".kb") for name in list_working_directory())


@pytest.mark.parametrize("fixture", ["format-1.kb", "curated-1.kb", "papers-1.kb", "curated-3.kb"])
def test_restore_of_a_released_format_creates_a_missing_database(run_cli, location, fixture):
    backup = Path(shutil.copy(FIXTURE_DIRECTORY / fixture, "backup.kb"))
    assert (
        json.loads(run_cli("kb", "restore", location, backup, "--json").stdout)["replaced"] is None
    )
    assert backup.read_bytes() == (FIXTURE_DIRECTORY / fixture).read_bytes()
    assert read_verified_state(location) == read_verified_state(backup)


CORRUPTIONS = {
    "none": lambda content: content,
    "empty": lambda content: b"",
    "truncated": lambda content: content[:5000],
    "first page": lambda content: bytes(4096) + content[4096:],
    "last pages": lambda content: content[:-40960] + b"\xff" * 40960,
}


@pytest.mark.parametrize("has_stale_wal", [False, True])
@pytest.mark.parametrize("damage", [*CORRUPTIONS, "missing"])
def test_restore_replaces_a_corrupt_database(run_cli, backup, damage, has_stale_wal):
    if damage != "missing":
        content = CORRUPTIONS[damage]((FIXTURE_DIRECTORY / "curated-3.kb").read_bytes())
        Path("k.kb").write_bytes(content)
    if has_stale_wal:
        create_stale_wal("k.kb")
    run_cli("kb", "restore", "k.kb", backup)
    assert read_verified_state("k.kb") == read_verified_state(backup)
    assert Path("k.before-restore-1.kb").exists() == (damage not in ("missing", "empty"))


def test_rejected_restore_changes_nothing(run_cli, backup):
    run_cli("kb", "add", "k.kb", DAS_CSV)
    shutil.copy(DAS_CSV, "das.csv")
    shutil.copy(FIXTURE_DIRECTORY / "linking-store-2.db", "store.db")
    for name, damage in CORRUPTIONS.items():
        Path(name).write_bytes(damage(backup.read_bytes()))
    statements_by_file_name = {
        "newer": "UPDATE kb_header SET version = 99",
        "no table": "DROP TABLE kb_steps",
        "no model": "UPDATE kb_header SET model = '{}'",
    }
    for name, statement in statements_by_file_name.items():
        shutil.copy(backup, name)
        with closing(sqlite3.connect(name, autocommit=True)) as connection:
            connection.execute(statement)
    expected = {name: Path(name).read_bytes() for name in list_working_directory()}
    invalid_backups = expected.keys() - {"none", "backup.kb"}
    for name in [*invalid_backups, "missing.kb", "."]:
        run_cli("kb", "restore", "k.kb", name, fails="Error")
    for name in ("das.csv", "store.db", "."):
        run_cli("kb", "restore", name, backup, fails="not a knowledge base")
    assert {name: Path(name).read_bytes() for name in list_working_directory()} == expected


@pytest.mark.parametrize("delete_first", [False, True])
def test_open_instance_invalidates_its_caches_after_a_restore(run_cli, kb, backup, delete_first):
    """Both states have the same import count, log entry, paper number and mention id."""
    kb.add([{"id": "p1", "name": "Benno Quist"}, {"id": "p2", "name": "Kesia Orrel"}])
    kb.feedback({"same": ["p1", "p2"]})
    kb.feedback({"different": ["p1", "p2"]})
    with KnowledgeBase(backup) as other:
        for note in "ab":
            other.feedback({"about": "p1", "has": {"note": note}})
    client = create_app(kb.context, kb.actor).test_client()
    assert "Benno Quist" in client.get("/entity/E1").text + client.get("/entity/E2").text
    assert client.get("/").status_code == 200
    if delete_first:
        Path("authors.kb").unlink(missing_ok=True)
    run_cli("kb", "restore", kb.location, backup)
    assert "Ada Crisk" in client.get("/entity/E1").text
    with KnowledgeBase(kb.location) as reopened_kb:
        assert (
            client.get("/").text
            == create_app(reopened_kb.context, reopened_kb.actor).test_client().get("/").text
        )
    kb.feedback({"about": "p1", "has": {"note": "c"}})
    assert sorted(kb.show("p1")[0].values("note")) == ["a", "b", "c"]
    assert len(read_verified_state(kb.location).log) == 4


def test_restore_waits_for_a_writer_and_saves_its_commit(run_cli, kb, backup):
    kb.add(DAS_CSV)
    with ThreadPoolExecutor(1) as pool, closing(database.Database(kb.location, FORMAT)) as other:
        with other.begin_write() as connection:
            future = pool.submit(kb.restore, backup)
            with pytest.raises(TimeoutError):
                future.result(timeout=1)
            connection.exec_driver_sql("UPDATE kb_log SET who = 'concurrent'")
        assert read_verified_state(future.result()).log[0].who == "concurrent"


@pytest.fixture
def no_hard_links(monkeypatch):
    def refuse_link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)


def test_concurrent_first_imports_lose_nothing(run_cli, location, no_hard_links, monkeypatch):
    barrier = Barrier(3)
    create_header = ServiceContext._build_header

    def create_header_after_barrier(context):
        barrier.wait(60)
        return create_header(context)

    def add_mention(mention_id):
        with KnowledgeBase(location) as kb:
            kb.add([{"id": mention_id, "name": f"Ada Crisk{mention_id}"}])

    monkeypatch.setattr(ServiceContext, "_build_header", create_header_after_barrier)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_mention, "abc"))
    run_cli("kb", "backup", location, "copy.kb")
    assert [mention_id for mention_id, _ in read_verified_state("copy.kb").assignments] == [
        "a",
        "b",
        "c",
    ]
    assert set(list_working_directory()) <= {"authors.kb", "copy.kb"}


def test_backup_does_not_overwrite_a_concurrently_created_file(
    run_cli, backup, no_hard_links, monkeypatch
):
    publish_draft = database.publish_draft

    def publish_after_competitor(temporary_path, path, on_commit):
        path.write_text("first")
        publish_draft(temporary_path, path, on_commit)

    monkeypatch.setattr(database, "publish_draft", publish_after_competitor)
    run_cli("kb", "backup", backup, "copy.kb", fails="exists already")
    assert Path("copy.kb").read_text() == "first"


def test_unclosed_instance_is_closed_on_garbage_collection(run_cli, location):
    kb = KnowledgeBase(location)
    kb.add(DAS_CSV)
    assert kb.show("p1")
    del kb
    gc.collect()
    assert set(list_working_directory()) <= {"authors.kb"}


def test_open_instance_does_not_write_to_a_deleted_file(run_cli):
    with KnowledgeBase("k.kb") as kb:
        kb.add(DAS_CSV)
        assert kb.show("p1")
        Path("k.kb").unlink()
        with pytest.raises(InputError, match="no such knowledge base"):
            kb.feedback({"different": ["p1", "p4"]})
