"""A real Dask scheduler and its workers, as processes on loopback."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from distributed import Client

from tests.factories import wait_until


@contextmanager
def start_dask_cluster(directory, worker_count=2):
    """Yield a client and the worker processes by name. `directory` holds the scheduler file."""
    scheduler_file = directory / "scheduler.json"
    common_options = [
        *("--host", "127.0.0.1"),
        *("--dashboard-address", "127.0.0.1:0"),
        *("--scheduler-file", scheduler_file),
        "--no-dashboard",
    ]
    with ExitStack() as stack:

        def start_process(module, *options):
            command = [sys.executable, "-m", f"distributed.cli.{module}", *common_options, *options]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start_process("dask_scheduler", "--port", "0")
        worker_names = [f"w{index}" for index in range(worker_count)]
        worker_processes = {
            name: start_process("dask_worker", "--no-nanny", "--nthreads", "1", "--name", name)
            for name in worker_names
        }
        with Client(scheduler_file=str(scheduler_file), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=60)
            yield client, worker_processes


def kill_busy_worker(client, worker_processes, command_process):
    """Wait until a worker has a task, and kill that worker while `command_process` still runs."""

    def find_busy_worker():
        assert command_process.poll() is None, "the command exited before any worker had a task"
        return next((address for address, tasks in client.processing().items() if tasks), None)

    address = wait_until(find_busy_worker, timeout_seconds=600, interval_seconds=0.02)
    time.sleep(0.2)  # so that the task has started
    assert command_process.poll() is None
    worker_processes[client.scheduler_info()["workers"][address]["name"]].kill()
