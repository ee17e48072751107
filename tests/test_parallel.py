"""Running commands on a Dask cluster."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from kbfeedback import InputError
from kbfeedback.datasets.scale import generate_many_canopies
from kbfeedback.utilities import parallel
from kbfeedback.utilities.parallel import WorkerConfig, WorkerPool
from tests.cluster import kill_busy_worker, start_dask_cluster
from tests.conftest import REPOSITORY_ROOT
from tests.factories import wait_until


@pytest.mark.parametrize("command", ["resolve", "simulate"])
def test_cluster_output_equals_local_output_after_worker_loss(
    run_cli, quick_config_path, tmp_path, command
):
    if command == "resolve":
        for seed in range(3):
            pd.DataFrame(generate_many_canopies(15_000, seed)).to_csv(f"{seed}.csv.gz", index=False)
        arguments = ["resolve", "0.csv.gz", "1.csv.gz", "2.csv.gz", "-o"]
        output_name = ""  # the output path is a file, not a directory
    else:
        arguments = [
            "simulate",
            "--config",
            str(quick_config_path),
            "--canopy",
            "allen_d",
            "--trials",
            "12",
            "--results",
        ]
        output_name = "trials.csv"
    run_cli(*arguments, "local", "--jobs", 1)
    with start_dask_cluster(tmp_path) as (client, workers):
        remote_command = [
            sys.executable,
            "-m",
            "kbfeedback",
            *arguments,
            "remote",
            "--scheduler",
            client.scheduler.address,
        ]
        with subprocess.Popen(remote_command) as process:
            kill_busy_worker(client, workers, process)
        assert process.returncode == 0
    assert Path("remote", output_name).read_bytes() == Path("local", output_name).read_bytes()


def test_cluster_reports_unreadable_path_and_missing_workers(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "SCHEDULER_TIMEOUT_SECONDS", 1)
    with start_dask_cluster(tmp_path, worker_count=1) as (client, workers):
        options = ("--scheduler", client.scheduler.address)
        with (
            WorkerPool(WorkerConfig(scheduler_address=client.scheduler.address)) as pool,
            pytest.raises(InputError, match=r"only-here: the worker at .* cannot read this path"),
        ):
            pool.check_paths_readable([tmp_path, tmp_path / "only-here"])
        workers["w0"].kill()
        wait_until(lambda: not client.nthreads())
        run_cli(
            "resolve", REPOSITORY_ROOT / "examples" / "das.csv", *options, fails="has no workers"
        )
        run_cli("link", "--example", "--store", "store", *options, fails="has no workers")
