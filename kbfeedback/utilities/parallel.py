"""Running tasks on this machine's cores or on a Dask cluster, through one interface."""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cached_property, partial
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, NamedTuple, cast

from tqdm import tqdm
lazy from loky import ProcessPoolExecutor, cpu_count

from kbfeedback.errors import InputError, make_missing_extra_error
from kbfeedback.utilities.memory import clear_memo_caches

SCHEDULER_TIMEOUT_SECONDS = 10
"""The timeout for connecting to a Dask scheduler, and then again for its first worker."""
_PARENT_POLL_INTERVAL_SECONDS = 0.5


class WorkerConfig(NamedTuple):
    """Where tasks run: in local processes, or on a Dask cluster."""

    job_count: int | None = None
    """The number of local processes; by default one per core."""
    scheduler_address: str | None = None
    """The address of a Dask scheduler, whose workers are then used instead."""

    def run_tasks[T, R](
        self,
        function: Callable[[T], R],
        tasks: Sequence[T],
        description: str,
        sizes: Sequence[int] = (),
    ) -> Iterator[tuple[T, R]]:
        """Yield `(task, function(task))` in order of completion, using a temporary pool.

        `description` labels the progress bar, and `sizes` gives each task's weight in it.
        """
        job_count = min(self.job_count or count_cpu_cores(), len(tasks)) if len(tasks) > 1 else 1
        with WorkerPool(self._replace(job_count=job_count)) as pool:
            results = pool.run_tasks(function, tasks, description, sizes)
            yield from ((tasks[index], result) for index, result in results)

    def count_workers(self) -> int:
        """Return the number of workers on the cluster, or else of local processes."""
        if self.scheduler_address:
            with connect_to_scheduler(self.scheduler_address) as client:
                return len(client.nthreads())
        return self.job_count or count_cpu_cores()


def count_cpu_cores() -> int:
    """Return the number of cores that this process may use, given its affinity and CPU quota."""
    return int(cpu_count())


class WorkerPool(ExitStack):
    """A context manager for workers that start on first use and stop on exit.

    With `use_threads`, local workers are threads. They share this process's memory, and suit
    compiled code that releases the GIL.
    """

    def __init__(self, workers: WorkerConfig, *, use_threads: bool = False) -> None:
        super().__init__()
        self._config = workers
        self._use_threads = use_threads
        self._executor: Executor | None = None

    @cached_property
    def _client(self) -> Any:
        """The Dask client, which connects on first use."""
        return self.enter_context(connect_to_scheduler(self._config.scheduler_address or ""))

    def check_paths_readable(self, paths: Iterable[Path]) -> None:
        """Raise InputError if any worker of the cluster cannot read one of `paths`."""
        if not self._config.scheduler_address:
            return
        unreadable_by_worker = self._client.run(_find_unreadable_paths, list(paths))
        for worker_address, unreadable_paths in unreadable_by_worker.items():
            if unreadable_paths:
                raise InputError(
                    f"{unreadable_paths[0]}: the worker at {worker_address} cannot read this path; "
                    "keep the input files and TMPDIR on a file system that all workers share"
                )

    def run_tasks[T, R](
        self,
        function: Callable[[T], R],
        tasks: Sequence[T],
        description: str,
        sizes: Sequence[int] = (),
    ) -> Iterator[tuple[int, R]]:
        """Yield `(index, function(tasks[index]))` in order of completion.

        `description` labels the progress bar, and `sizes` gives each task's weight in it.
        """
        sizes = sizes or [1] * len(tasks)
        executor = self.get_executor(len(tasks))
        with create_progress_bar(
            description, sum(sizes), is_visible=len(tasks) > 1
        ) as progress_bar:
            results: Iterator[tuple[int, R]]
            if executor:
                submit_arguments = self._prepare_submit_arguments(function)
                index_by_future = {
                    executor.submit(*submit_arguments, task): index
                    for index, task in enumerate(tasks)
                }
                # Popping a future lets its result be freed once the caller has consumed it.
                results = (
                    (index_by_future.pop(future), future.result())
                    for future in as_completed(index_by_future)
                )
            else:
                results = enumerate(map(function, tasks))
            for index, result in results:
                progress_bar.update(sizes[index])
                yield index, result

    def _prepare_submit_arguments[T, R](self, function: Callable[[T], R]) -> tuple[Any, ...]:
        """Return the arguments of `Executor.submit` that precede the task.

        `function` may hold a model, so it is sent to a cluster once and passed as a future.
        """
        if not self._config.scheduler_address:
            return (function,) if self._use_threads else (_run_and_clear_caches, function)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return _run_and_clear_caches, self._client.submit(lambda: function, pure=False)

    def map[T, R](
        self, function: Callable[[T], R], tasks: Sequence[T], description: str
    ) -> list[R]:
        """Return `function(task)` for each of `tasks`, in order, with a progress bar."""
        result_by_index = dict(self.run_tasks(function, tasks, description))
        return [result_by_index[index] for index in range(len(tasks))]

    def run_task[**P, R](self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return `function(*args, **kwargs)`.

        With a cluster, a worker makes the call, which keeps this process's memory use low.
        """
        call = partial(function, *args, **kwargs)
        executor = self.get_executor(1)
        return executor.submit(call).result() if executor else call()

    def get_executor(self, task_count: int) -> Executor | None:
        """Return the executor, starting it if needed, or None if the caller should run the tasks.

        Locally, starting workers is not worthwhile if `task_count` or the job count is 1.
        """
        is_serial = task_count == 1 or self._config.job_count == 1
        if not task_count or (is_serial and not self._config.scheduler_address):
            return None
        if self._executor is None:
            self._executor = self._start_executor()
        return self._executor

    def _start_executor(self) -> Executor:
        executor: Any
        if self._config.scheduler_address:
            executor = self._client.get_executor(pure=False)
        elif self._use_threads:
            executor = ThreadPoolExecutor(self._config.count_workers())
            self.callback(executor.shutdown, cancel_futures=True)
        else:
            executor = ProcessPoolExecutor(
                self._config.count_workers(),
                initializer=_initialise_worker,
                initargs=(os.getpid(), gc.get_threshold()),
                env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},  # loky treats full caches as a leak
            )
            self.callback(executor.shutdown, kill_workers=True)
        return cast(Executor, executor)


def _run_and_clear_caches[T, R](function: Callable[[T], R], task: T) -> R:
    """Return `function(task)`, and clear the memo caches.

    The next task has other names, and an idle worker should use little memory.
    """
    result = function(task)
    clear_memo_caches()
    return result


def _find_unreadable_paths(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if not os.access(path, os.R_OK)]


def _initialise_worker(parent_pid: int, gc_thresholds: tuple[int, int, int]) -> None:
    """Make this worker use the parent's `gc_thresholds`, ignore SIGINT and exit with the parent."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
        os._exit(1)

    gc.set_threshold(*gc_thresholds)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=exit_when_orphaned, daemon=True).start()


def connect_to_scheduler(address: str) -> Any:
    """Return a Dask client for the scheduler at `address`, once that has a worker.

    Raise InputError if Dask is not installed, or after `SCHEDULER_TIMEOUT_SECONDS`.
    """
    try:
        from distributed import Client  # noqa: PLC0415
    except ImportError:
        raise make_missing_extra_error("--scheduler", "dask") from None
    try:
        client: Any = Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError, ValueError:
        raise InputError(f"cannot connect to a Dask scheduler at {address}") from None
    try:
        client.wait_for_workers(1, timeout=SCHEDULER_TIMEOUT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(
            f"the Dask scheduler at {address} has no workers; start one with "
            f"`dask worker {address}`"
        ) from None
    return client


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    _lock = threading.RLock()  # tqdm's default is a semaphore, which a killed worker would leak


def create_progress_bar(description: str, total: int, *, is_visible: bool = True) -> tqdm[Any]:
    """Return a progress bar of `total` steps on stderr, which appears after 2 seconds.

    It never appears in a worker process, or if `is_visible` is false.
    """
    return _ProgressBar(
        total=total,
        desc=description,
        disable=not is_visible or parent_process() is not None,
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        smoothing=0,
        leave=False,
        bar_format="{desc}: {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} to go",
    )
