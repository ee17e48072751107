"""Measure `resolve` and a first `kb add` on millions of synthetic mentions in gzipped shards.

    python -m scripts.benchmark_millions DIRECTORY [resolve] [kb] [dask] [MENTION_COUNT...]

The defaults are all three benchmarks, on one million and on ten million mentions. Shards are
written to DIRECTORY and reused by later runs. Memory is the total of all processes.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kbfeedback.datasets.scale import generate_many_canopies
from kbfeedback.utilities.parallel import WorkerConfig
from scripts.measure import measure_process_tree, write_csv
from tests.cluster import start_dask_cluster

MENTIONS_PER_SHARD = 100_000
DEFAULT_MENTION_COUNTS = (1_000_000, 10_000_000)
DEFAULT_BENCHMARKS = ("resolve", "kb", "dask")


def write_shard(path: Path) -> None:
    """Write one shard, seeded by the number in the file name of `path`."""
    seed = int(path.name.partition(".")[0])
    write_csv(path, generate_many_canopies(MENTIONS_PER_SHARD, seed=seed))


def benchmark_command(label: str, mention_count: int, *arguments: object) -> None:
    """Run `kbfeedback ARGUMENTS`, and print its duration and peak memory."""
    seconds, gigabytes = measure_process_tree(*arguments)
    print(
        f"{label:24}{mention_count:12,} mentions {seconds:7.1f} s {gigabytes:6.2f} GB", flush=True
    )


def benchmark_dask(
    shards: Sequence[Path], mention_count: int, expected_path: Path, directory: Path
) -> None:
    """Resolve `shards` on a local Dask cluster, and compare the output with `expected_path`."""
    output_path = directory / "out.csv"
    with start_dask_cluster(directory) as (client, _):
        options = ("-o", output_path, "--scheduler", client.scheduler.address)
        benchmark_command("resolve, Dask's client", mention_count, "resolve", *shards, *options)
    assert output_path.read_bytes() == expected_path.read_bytes()


def main() -> None:
    directory = Path(sys.argv[1])
    options = sys.argv[2:]
    benchmarks = [option for option in options if option.isalpha()] or DEFAULT_BENCHMARKS
    mention_counts = [
        int(option) for option in options if option.isdigit()
    ] or DEFAULT_MENTION_COUNTS

    directory.mkdir(parents=True, exist_ok=True)
    shard_count = max(mention_counts) // MENTIONS_PER_SHARD
    all_shards = [directory / f"{index}.csv.gz" for index in range(shard_count)]
    missing_shards = [path for path in all_shards if not path.exists()]
    list(WorkerConfig().run_tasks(write_shard, missing_shards, "Making shards"))

    for mention_count in mention_counts:
        shards = all_shards[: mention_count // MENTIONS_PER_SHARD]
        output_path = directory / f"entities-{mention_count}.csv"
        with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
            if "resolve" in benchmarks:
                benchmark_command("resolve", mention_count, "resolve", *shards, "-o", output_path)
            if "kb" in benchmarks:
                kb_path = Path(temporary_directory, "a.kb")
                benchmark_command("kb add", mention_count, "kb", "add", kb_path, *shards)
            if "dask" in benchmarks:
                benchmark_dask(shards, mention_count, output_path, Path(temporary_directory))


if __name__ == "__main__":
    main()
