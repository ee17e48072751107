"""Signals and errors: a command is one transaction, and reports whether it committed."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import psycopg
import pytest

from kbfeedback import InputError
from kbfeedback.database import restore
from kbfeedback.kb.service import imports
from kbfeedback.kb.service.context import ServiceContext
from tests.factories import (
    ADA_CRISK_ROWS,
    DAS_CSV,
    FIXTURE_DIRECTORY,
    list_working_directory,
    read_verified_state,
    start_server_process,
)

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def default_signal_handlers():
    """Install the default handlers, because the test runner may have inherited SIG_IGN."""
    previous_handlers = {
        signal_number: signal.getsignal(signal_number) for signal_number in SIGNALS
    }
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    for signal_number, handler in previous_handlers.items():
        signal.signal(signal_number, handler)


def raise_signal_before(monkeypatch, owner, name, signal_number=signal.SIGINT):
    """Patch the function `name` of `owner` to raise the signal `signal_number` before it runs."""
    function = getattr(owner, name)

    def call_after_signal(*arguments):
        signal.raise_signal(signal_number)
        return function(*arguments)

    monkeypatch.setattr(owner, name, call_after_signal)


def assert_no_knowledge_base(location):
    assert list_working_directory() == ["staff.csv"]
    if "://" in location:
        with psycopg.connect(location) as connection:
            query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            assert connection.execute(query).fetchall() == []


@pytest.fixture
def roster_path(run_cli):
    Path("staff.csv").write_text("id,name\n1,Rajarshi Das\n")
    return "staff.csv"


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("signal_number", SIGNALS)
def test_interrupted_first_import_leaves_nothing(
    run_cli, location, roster_path, monkeypatch, signal_number, is_large
):
    monkeypatch.setattr(imports, "is_above_memory_limit", lambda _: is_large)
    raise_signal_before(monkeypatch, imports, "write_roster", signal_number)
    run_cli(
        "kb",
        "add",
        location,
        DAS_CSV,
        "--people",
        roster_path,
        "--jobs",
        1,
        fails="was not committed",
    )
    assert_no_knowledge_base(location)


def test_failed_first_import_leaves_nothing(run_cli, location, roster_path, monkeypatch):
    def reject_roster(*_):
        raise InputError("refused")

    monkeypatch.setattr(imports, "write_roster", reject_roster)
    for target in (location, "new/directory/k.kb"):
        run_cli("kb", "add", target, DAS_CSV, "--people", roster_path, fails="refused")
    assert_no_knowledge_base(location)


@pytest.mark.parametrize("is_large", [False, True])
def test_papers_and_people_are_one_transaction(run_cli, kb, roster_path, monkeypatch, is_large):
    kb.add(people=[{"name": "Ada Crisk"}])
    expected = kb.log()
    arguments = ("kb", "add", kb.location, DAS_CSV, "--people", roster_path, "--jobs", 1)
    monkeypatch.setattr(imports, "is_above_memory_limit", lambda _: is_large)
    with monkeypatch.context() as patch:
        raise_signal_before(patch, imports, "write_roster")
        run_cli(*arguments, fails="was not committed")
    assert (kb.get_assignments(), kb.log()) == ([], expected)
    assert "1 found" in run_cli(*arguments).stdout
    assert kb.verify() and kb.show("p1")[0].values("own_id") == ["1"]


def test_signal_during_a_commit_is_reported_as_committed(run_cli, location, monkeypatch):
    raise_signal_before(monkeypatch, ServiceContext, "record_commit")
    run_cli("kb", "add", location, DAS_CSV, fails="was committed")
    run_cli("kb", "backup", location, "copy.kb", fails="was written")
    for arguments in ("feedback --different p1 p4", "undo 1", "remove p2", "rebuild"):
        command, *options = arguments.split()
        run_cli("kb", command, location, *options, fails="was committed")
    assert len(read_verified_state(location).log) == 5
    run_cli("kb", "restore", location, "copy.kb", fails="was committed")
    assert read_verified_state(location) == read_verified_state("copy.kb")


def test_interrupted_restore_changes_nothing(run_cli, kb, monkeypatch):
    kb.add(ADA_CRISK_ROWS)
    expected = read_verified_state(kb.location)
    raise_signal_before(monkeypatch, restore, "write_copy")
    backup = shutil.copy(FIXTURE_DIRECTORY / "curated-3.kb", "backup.kb")
    run_cli("kb", "restore", kb.location, backup, fails="was not committed")
    assert read_verified_state(kb.location) == expected


def test_temporary_file_of_a_killed_import_is_removed_by_the_next(run_cli):
    code = """if True:
        import os, sys, kbfeedback, kbfeedback.kb.service.imports as imports
        imports.write_import = lambda *_: os.kill(os.getpid(), 9)
        kbfeedback.KnowledgeBase("k.kb").add(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", code, DAS_CSV]).returncode == -signal.SIGKILL
    run_cli("kb", "add", "k.kb", DAS_CSV)
    assert list_working_directory() == ["k.kb"]


def test_serve_shuts_down_cleanly_on_sighup(run_cli):
    run_cli("kb", "add", "k.kb", DAS_CSV)
    with start_server_process("k.kb", "-W", "error") as (server, url):
        urlopen(url).close()
        server.send_signal(signal.SIGHUP)
        assert (server.wait(30), server.stderr.read()) == (0, "")
    assert list_working_directory() == ["k.kb"]


def test_nohup_is_respected(run_cli, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise_signal_before(monkeypatch, ServiceContext, "record_commit", signal.SIGHUP)
    run_cli("kb", "add", "k.kb", DAS_CSV)


def test_file_copy_is_safe_in_both_directions_after_the_server_is_killed(run_cli):
    run_cli("kb", "add", "k.kb", DAS_CSV)
    run_cli("kb", "backup", "k.kb", "backup.kb")
    with start_server_process("k.kb", "-W", "error") as (_, url):
        urlopen(url).close()
        run_cli("kb", "remove", "k.kb", "p1")
    assert Path("k.kb-wal").exists()
    assert len(read_verified_state(shutil.copy("k.kb", "copy.kb")).assignments) == 4
    shutil.copy("backup.kb", "k.kb")
    assert read_verified_state("k.kb") == read_verified_state("backup.kb")
