"""Helpers for the benchmarks: time a command or a function, and write rows to a CSV file."""

import csv
import gzip
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def measure_command(
    *arguments: object, program: Sequence[str | Path] = ("-m", "kbfeedback"), **popen_options: Any
) -> tuple[float, float]:
    """Run `python PROGRAM ARGUMENTS` with its output discarded, and exit if it fails.

    Return the wall-clock seconds, and the peak resident memory of its largest process in GB.
    """
    start = time.perf_counter()
    command = [sys.executable, *program, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **popen_options
    )
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = wait_status  # Popen cannot reap the process again
    if wait_status:
        raise SystemExit(f"command failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def measure_process_tree(*arguments: object) -> tuple[float, float]:
    """Run `kbfeedback ARGUMENTS`, and exit if it fails.

    Return the wall-clock seconds, and the peak total resident memory of its processes in GB,
    sampled every 0.1 seconds.
    """
    start = time.perf_counter()
    peak_bytes = 0
    command = [sys.executable, "-m", "kbfeedback", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            process_tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"command failed: {arguments[:2]}")
    return time.perf_counter() - start, peak_bytes / 2**30


def measure_median_seconds[T](function: Callable[[T], object], inputs: Iterable[T]) -> float:
    """Call `function` once on each of `inputs`, and return the median wall-clock seconds."""
    durations = []
    for argument in inputs:
        start = time.perf_counter()
        function(argument)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    """Write `rows` under the keys of the first, gzipped if `path` ends in .gz. Return `path`."""
    rows = iter(rows)
    first_row = next(rows)
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "wt", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(first_row))
        writer.writeheader()
        writer.writerow(first_row)
        writer.writerows(rows)
    return path
