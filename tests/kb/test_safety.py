"""Atomicity and durability: a command commits in full or changes nothing."""

import json
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from kbfeedback import KnowledgeBase
from kbfeedback.datasets.scale import generate_many_canopies
from tests.factories import DAS_CSV, FIXTURE_DIRECTORY, WEI_WANG_ROWS

# Forks one writer for each input line `NAME STEP_COUNT KILL_DELAY`, so that 100 writers need not
# each start Python. A writer prints a line after each commit. It is killed KILL_DELAY seconds after
# its first commit, or never if that is 0. The parent prints "ended" when the writer has exited.
WRITER_SCRIPT = """
import os, signal, sys, tempfile, threading, time
from tqdm import tqdm
from kbfeedback import KnowledgeBase

# tqdm's own lock is shared between forks, so a killed writer could leave it held for the next.
tqdm.set_lock(threading.RLock())
tqdm.monitor_interval = 0

def run_steps(location, name, step_count):
    with KnowledgeBase(location) as kb:
        for step in range(step_count):
            ids = [f"{name}-{step}-{index}" for index in range(3)]
            authors = [f"Ada Crisk{name}", f"Ada Crisk{name}", "Benno Quist"]
            kb.add([
                {"id": mention_id, "name": author, "title": f"Moss {mention_id}"}
                for mention_id, author in zip(ids, authors)
            ])
            yield f"added {name}-{step}\\n"
            kb.feedback({"same": ids[:2]})
            yield f"merged {name}-{step}\\n"

# Load the compiled kernels before forking.
with tempfile.TemporaryDirectory() as directory:
    list(run_steps(directory + "/warm.kb", "warm", 2))
for line in sys.stdin:
    name, step_count, kill_delay = line.split()
    kill_delay = float(kill_delay)
    read_fd, write_fd = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        signal.alarm(120)
        for acknowledgement in run_steps(sys.argv[1], name, int(step_count)):
            os.write(1, acknowledgement.encode())
            os.write(write_fd, b".")
        os._exit(0)
    os.close(write_fd)
    if kill_delay:
        os.read(read_fd, 1)
        time.sleep(kill_delay)
        os.kill(child_pid, signal.SIGKILL)
    _, wait_status = os.waitpid(child_pid, 0)
    assert wait_status == (signal.SIGKILL if kill_delay else 0)
    os.write(1, b"ended\\n")
"""


def start_writer_process(location):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, location],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )


def assert_commits_are_durable(location, acknowledgements):
    """Assert that every commit in `acknowledgements` is stored, and that no import is partial."""
    with KnowledgeBase(location) as kb:
        assignments = dict(kb.get_assignments())
        log = kb.log()
    for action, step in map(str.split, acknowledgements):
        assert {f"{step}-{index}" for index in range(3)} <= assignments.keys()
        if action != "added":
            assert assignments[f"{step}-0"] == assignments[f"{step}-1"]
    writer_import_count = sum(entry.action == "add" for entry in log) - 1
    assert len(assignments) == len(WEI_WANG_ROWS) + 3 * writer_import_count
    assert "E0" not in assignments.values()


def test_commits_survive_100_kills_at_random_times(kb):
    kb.add(WEI_WANG_ROWS)
    rng = random.Random(0)
    acknowledgements = []
    with start_writer_process(kb.location) as process:
        for index in range(100):
            process.stdin.write(f"w{index} 1000 {rng.uniform(0.001, 0.06)}\n")
            while (line := process.stdout.readline()) != "ended\n":
                assert line
                acknowledgements.append(line)
            assert_commits_are_durable(kb.location, acknowledgements)
    assert len(acknowledgements) >= 100


def test_concurrent_writers_lose_no_commits(kb):
    kb.add(WEI_WANG_ROWS)
    with start_writer_process(kb.location) as first, start_writer_process(kb.location) as second:
        processes = {"a": first, "b": second}
        # One step each first, so that both have started up before the concurrent run.
        for name, process in processes.items():
            process.stdin.write(f"{name}0 1 0\n")
            assert [process.stdout.readline() for _ in range(3)][-1] == "ended\n"
        for name, process in processes.items():
            process.stdin.write(f"{name} 40 0\n")
        lines = []
        for process in processes.values():
            stdout, _ = process.communicate()
            lines += stdout.splitlines()[:-1]  # without "ended"
    assert len(lines) == 160
    assert_commits_are_durable(kb.location, lines)


@pytest.fixture
def unchanged_kb_path(run_cli):
    """Yield the path of a knowledge base, and assert at teardown that its bytes are unchanged."""
    pd.DataFrame(WEI_WANG_ROWS).to_csv("wangs.csv", index=False)
    run_cli("kb", "add", "authors.kb", "wangs.csv")
    original_bytes = Path("authors.kb").read_bytes()
    yield Path("authors.kb")
    assert Path("authors.kb").read_bytes() == original_bytes


def test_a_full_disk_changes_nothing(run_cli, unchanged_kb_path):
    pd.DataFrame(generate_many_canopies(5000)).to_csv("many.csv", index=False)
    result = subprocess.run(
        [sys.executable, "-m", "kbfeedback", "kb", "add", unchanged_kb_path, "many.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.endswith("nothing was changed\n") and "Traceback" not in result.stderr
    assert len(run_cli("kb", "export", unchanged_kb_path).stdout.splitlines()) == 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"same": ["f1"]}', "requires exactly 2 ids and no other keys; got 1 id"),
        ('{"same": ["f1", "E99"]}', "no entity E99"),
        ('{"different": ["f1", "f1"]}', "requires 2 distinct subjects"),
        ('{"abuot": "f1"}', "did you mean 'about'"),
        ('{"about": {"nmae": "x"}, "has": {"a": "b"}}', "did you mean 'name'"),
        ('{"about": {"venue": "x"}, "has": {"a": "b"}}', "requires `id`, `entity` or `name`"),
        ('{"about": "f1", "has": {"homepage": ""}}', "must have 1 to 10000 characters"),
        ('{"about": "f1", "has": "homepage"}', "require an object"),
        ("[1]", "expected a JSON object"),
    ],
)
def test_invalid_correction_in_a_file_changes_nothing(run_cli, unchanged_kb_path, line, message):
    Path("feedback.jsonl").write_text('{"same": ["f1", "c1"]}\n' + line)
    result = run_cli("kb", "feedback", unchanged_kb_path, "--file", "feedback.jsonl", fails=message)
    assert "feedback.jsonl, line 2" in result.stderr


def test_invalid_input_changes_nothing(run_cli, unchanged_kb_path):
    Path("bad.csv").write_text("name,year\nAda Crisk,2001\nBenno Quist,99\n")
    run_cli("kb", "add", unchanged_kb_path, "bad.csv", fails="bad.csv, row 3")
    run_cli("kb", "add", "new.kb", "bad.csv", fails="bad.csv, row 3")
    run_cli("kb", "show", "new.kb", "Wang", fails="no such knowledge base")
    run_cli("kb", "remove", unchanged_kb_path, "f1", "nobody", fails="no mention 'nobody'")
    run_cli("kb", "undo", unchanged_kb_path, 1, fails="no correction 1")
    run_cli("kb", "export", unchanged_kb_path, "-o", unchanged_kb_path, fails="also an input")
    assert not Path("new.kb").exists()


def test_foreign_file_or_newer_format_is_not_modified(run_cli, unchanged_kb_path):
    shutil.copy(unchanged_kb_path, "newer.kb")
    for name, statement in (
        ("newer.kb", "UPDATE kb_header SET version = 99"),
        ("other.db", "CREATE TABLE t (a)"),
    ):
        with closing(sqlite3.connect(name, isolation_level=None)) as connection:
            connection.execute(statement)
    for name, message in (
        ("newer.kb", "newer release"),
        ("other.db", "not a knowledge base"),
        ("wangs.csv", "not a knowledge base"),
    ):
        original_bytes = Path(name).read_bytes()
        run_cli("kb", "add", name, "wangs.csv", fails=message)
        assert Path(name).read_bytes() == original_bytes


def test_format_1_is_migrated_without_data_loss(run_cli):
    shutil.copy(FIXTURE_DIRECTORY / "format-1.kb", "old.kb")
    assert run_cli("kb", "export", "old.kb").stdout == "id,entity\np1,E1\np2,E1\np4,E2\np5,E2\n"
    profile_lines = run_cli("kb", "export", "old.kb", "--format", "jsonl").stdout.splitlines()
    assert json.loads(profile_lines[0])["attributes"]["homepage"] == ["https://example.org/das"]
    log = json.loads(run_cli("kb", "log", "old.kb", "--json").stdout)
    statuses = [entry["status"] for entry in log if entry["action"] == "feedback"]
    assert statuses == [
        "holds",
        "holds",
        "waiting",
        "undone",
    ]
    assert "0 new" in run_cli("kb", "add", "old.kb", DAS_CSV).stdout
    assert "moved: 0" in run_cli("kb", "rebuild", "old.kb").stdout
    assert "undone" in run_cli("kb", "undo", "old.kb", 2).stdout


@pytest.mark.parametrize("arguments", ["show Wang", "log", "export", "log --about f1"])
def test_read_only_commands_do_not_import_numba(unchanged_kb_path, arguments):
    command, *options = arguments.split()
    code = """if True:
        import sys
        from kbfeedback.cli import main
        main(sys.argv[1:], standalone_mode=False)
        assert "numba" not in sys.modules
    """
    subprocess.run(
        [sys.executable, "-c", code, "kb", command, unchanged_kb_path, *options],
        check=True,
    )
