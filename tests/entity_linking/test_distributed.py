"""Distributed inference: locks, crash recovery and the store's formats."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg
import pytest

from kbfeedback.entity_linking.distributed import locks, workers
from kbfeedback.entity_linking.distributed.workers import ROUNDS_PER_JOB
from kbfeedback.entity_linking.methods import Link, Linker
from kbfeedback.entity_linking.settings import load_method_settings
from kbfeedback.experiments.linking.tables import evaluate_links
from tests.cluster import start_dask_cluster
from tests.entity_linking.factories import (
    get_reference_paths,
    load_reference_dataset,
    write_json_lines,
)
from tests.factories import parse_csv_rows, wait_until

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def store(reference_data_directory, location, monkeypatch):
    """A store with an unstarted run on the `city` dataset, divided into small jobs."""
    monkeypatch.setattr(workers, "TARGET_LEAVES_PER_JOB", 100)
    corpus = Linker(*load_reference_dataset(reference_data_directory, "city")).corpus
    with closing(locks.LinkingStore(location, lambda: locks.build_header_row("", corpus))) as store:
        store.initialise_run("", corpus, lambda: list(workers.iter_jobs(corpus)))
        yield store


def list_leaves(trees):
    """Return the corpus leaves in the stored `trees`, including any duplicates."""
    return [leaf for tree in trees for leaf in tree[:, 0] if leaf >= 0]


def find_lock_owner_pid(connection):
    """Return the process id of a worker that has a lock, or None."""
    try:
        row = connection.execute("SELECT holder FROM link_jobs WHERE holder IS NOT NULL").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return int(row[0].split("-")[0]) if row else None


def test_expired_lease_is_reassigned_and_locks_are_exclusive(store, location, monkeypatch):
    corpus = store.load_corpus()
    task = workers.WorkerTask(location, load_method_settings().joint, seed=0, use_barrier=False)

    def sample_and_commit(lock):
        return store.commit_trees(lock, workers.sample_locked_trees(corpus, lock, task))

    expired_lock = store.acquire_job_lock(ROUNDS_PER_JOB)
    initial_labels = store.load_labels()
    time_after_expiry = time.time() + 60
    monkeypatch.setattr(locks.time, "time", lambda: time_after_expiry)
    active_locks = [store.acquire_job_lock(ROUNDS_PER_JOB)]
    assert active_locks[0].job_id == expired_lock.job_id
    assert not sample_and_commit(expired_lock)
    assert (store.load_labels() == initial_labels).all()

    rng = np.random.default_rng(0)
    max_lock_count = 0
    while True:
        while len(active_locks) < 4 and (lock := store.acquire_job_lock(ROUNDS_PER_JOB)):
            active_locks.append(lock)
        if not active_locks:
            break
        leaves = list_leaves(tree for lock in active_locks for tree in lock.trees_by_id.values())
        assert len(leaves) == len(set(leaves))
        max_lock_count = max(max_lock_count, len(active_locks))
        assert sample_and_commit(active_locks.pop(rng.integers(len(active_locks))))
    assert max_lock_count > 1
    assert store.count_remaining_leaf_rounds(ROUNDS_PER_JOB) == 0


@pytest.mark.parametrize("killed_process", ["worker", "command"])
def test_run_completes_after_sigkill(
    run_cli, reference_data_directory, postgres_database_url, tmp_path, killed_process
):
    mentions_path, pages_path = map(str, get_reference_paths(reference_data_directory, "us"))
    Path("long.yaml").write_text("joint: {sweeps: 40}")
    arguments = ["link", mentions_path, "--pages", pages_path, "--config", "long.yaml"]
    arguments += ["--store", postgres_database_url, "-o", "out.csv"]
    with (
        start_dask_cluster(tmp_path) as (client, worker_processes),
        psycopg.connect(postgres_database_url, autocommit=True) as connection,
    ):
        command_line = [sys.executable, "-m", "kbfeedback", *arguments]
        if killed_process == "worker":
            command_line += ["--scheduler", client.scheduler.address]
        with subprocess.Popen(command_line) as command:

            def poll_lock_owner_pid():
                assert command.poll() is None
                return find_lock_owner_pid(connection)

            os.kill(wait_until(poll_lock_owner_pid), signal.SIGKILL)
        if killed_process == "command":
            run_cli(*arguments)
        else:
            assert command.returncode == 0
            assert [process.poll() for process in worker_processes.values()].count(None) == 1
        trees = [
            np.frombuffer(nodes, "<i4").reshape(-1, 2)
            for (nodes,) in connection.execute("SELECT nodes FROM link_trees")
        ]

    mentions, pages = load_reference_dataset(reference_data_directory, "us")
    assert sorted(list_leaves(trees)) == list(range(len(mentions) + len(pages)))
    rows = parse_csv_rows(Path("out.csv").read_text())
    links = [Link(row["id"], row["entity"], row["page"]) for row in rows]
    assert [link.mention_id for link in links] == [mention.id for mention in mentions]
    assert evaluate_links(links, mentions, pages).pairwise_f1 > 0.55


def test_store_rejects_a_different_seed(run_cli):
    run_cli("link", "--example", "--store", "run.db")
    run_cli("link", "--example", "--store", "run.db", "--seed", 1, fails="other input or settings")


@pytest.mark.parametrize("version", [1, 2])
def test_store_of_each_format_version_resumes(run_cli, version):
    shutil.copyfile(FIXTURE_DIRECTORY / f"linking-store-{version}.db", "old.db")
    write_json_lines("other.jsonl", {"id": 1, "name": "A"})
    run_cli("link", "other.jsonl", "--store", "old.db", fails="other input or settings")
    assert "m4,element,element" in run_cli("link", "--example", "--store", "old.db").stdout
