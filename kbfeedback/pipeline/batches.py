"""Reading sources that exceed memory, in batches that can be processed independently.

Id assignment and paper deduplication only compare records that share a key. The records are
therefore spilled to disk in input order, and those connected by keys then go into the same batch.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kbfeedback.errors import InputError
from kbfeedback.readers.containers.files import is_compressed
from kbfeedback.readers.read_report import ReadReport, collect_read_reports
from kbfeedback.readers.sources import (
    SourceRecords,
    deduplicate_record_ids,
    get_source_name,
    iter_records,
    read_sources,
)
from kbfeedback.readers.tables import Source
from kbfeedback.records import deduplication
from kbfeedback.records.mention import MAX_COAUTHORS
from kbfeedback.records.mention_ids import get_paper_label, get_unsuffixed_ids
from kbfeedback.records.paper import Paper
from kbfeedback.utilities.files import PathLike
from kbfeedback.utilities.hashing import compute_digests
from kbfeedback.utilities.memory import disable_gc
from kbfeedback.utilities.parallel import WorkerConfig, WorkerPool
from kbfeedback.utilities.spill_store import (
    PartitionedTable,
    SpillStore,
    TablePartition,
    assign_groups_to_tasks,
    group_rows_by_shared_keys,
    read_partition_column,
    to_object_array,
)

MAX_IN_MEMORY_BYTES = 32 << 20
"""The largest total size of input files that is processed in memory."""
ASSUMED_COMPRESSION_RATIO = 4
"""The size of a compressed file is multiplied by this."""
AUTHORS_PER_BATCH = 300_000
"""The target weight of a batch. One unit is the memory of one author, whether mention or coauthor."""
# Each of these quantities takes as much memory as one author.
ABSTRACT_CHARACTERS_PER_WEIGHT_UNIT = 300
REFERENCES_PER_WEIGHT_UNIT = 4
COAUTHORS_PER_WEIGHT_UNIT = 25


class RecordBatch(NamedTuple):
    """A set of records that shares no id or deduplication key with any other batch."""

    source_records: list[SourceRecords]
    """For each source, its records in this batch."""
    record_indices: np.ndarray
    """The index of each of those records among the records of all sources."""


class _SpilledSource(NamedTuple):
    """The parsed records of one source, in the spill store."""

    report: ReadReport
    record_partitions: list[TablePartition]
    """With the columns `record`, `weight` and `key_count`."""
    key_partitions: list[TablePartition]
    """With the column `key`: `key_count` consecutive digests for each record."""


def _get_file_path(source: Source) -> Path | None:
    """Return the absolute path of `source`, or None for a DataFrame, a list or a pipe."""
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        return Path(source).absolute()
    return None


def _estimate_uncompressed_bytes(path: Path) -> int:
    return path.stat().st_size * (ASSUMED_COMPRESSION_RATIO if is_compressed(path) else 1)


def is_above_memory_limit(sources: Sequence[Source]) -> bool:
    """Return whether the files among `sources` are estimated to exceed `MAX_IN_MEMORY_BYTES`."""
    paths = filter(None, map(_get_file_path, sources))
    return sum(map(_estimate_uncompressed_bytes, paths)) > MAX_IN_MEMORY_BYTES


def _create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a temporary directory, or raise an InputError if TMPDIR is set but not a directory.

    `tempfile` would silently ignore a mistyped TMPDIR, and fill another disk.
    """
    parent = os.environ.get("TMPDIR")
    if parent and not Path(parent).is_dir():
        raise InputError(f"{parent}: TMPDIR is not a directory")
    return tempfile.TemporaryDirectory(
        prefix="kbfeedback-", dir=Path(parent).absolute() if parent else None
    )


@contextmanager
def open_spill_store_and_pool(
    sources: Sequence[Source], workers: WorkerConfig
) -> Iterator[tuple[SpillStore, WorkerPool]]:
    """Yield a spill store and a worker pool that suit the size of `sources`.

    Small inputs use memory and threads. Large inputs, or `workers` on a cluster, use processes and
    a temporary directory, which is deleted on exit.
    """
    with ExitStack() as stack:
        if workers.scheduler_address or is_above_memory_limit(sources):
            store = SpillStore(Path(stack.enter_context(_create_temporary_directory())))
        else:
            store = SpillStore()
            stack.enter_context(disable_gc())
        pool = stack.enter_context(WorkerPool(workers, use_threads=not store.directory))
        pool.check_paths_readable(filter(None, [*map(_get_file_path, sources), store.directory]))
        yield store, pool


def map_batches[R](
    process_batch: Callable[[RecordBatch], R],
    sources: Sequence[Source],
    problems_path: PathLike | None,
    store: SpillStore,
    pool: WorkerPool,
) -> list[R]:
    """Read `sources`, and return the result of `process_batch` for each batch of their records.

    If `store` is in memory, there is one batch. Invalid records are listed in `problems_path`.
    """
    if not store.directory:
        source_records = read_sources(sources, problems_path)
        record_count = sum(len(source.records) for source in source_records)
        return [process_batch(RecordBatch(source_records, np.arange(record_count)))]

    with collect_read_reports(problems_path) as reports:
        spilled_sources = _spill_sources(sources, store, pool)
        for spilled in spilled_sources:
            reports.append(spilled.report)
            spilled.report.raise_if_invalid()
        records = PartitionedTable(
            [partition for spilled in spilled_sources for partition in spilled.record_partitions]
        )
        keys = PartitionedTable(
            [partition for spilled in spilled_sources for partition in spilled.key_partitions]
        )

        plans = pool.run_task(_plan_batches, store, records, keys)
        source_names = list(map(get_source_name, sources))
        source_ends = np.cumsum([report.parsed_count for report in reports])
        run_batch = partial(_run_batch_task, process_batch, records, source_names, source_ends)
        outcomes = pool.map(run_batch, plans, "Matching papers")
        for source_index, report in enumerate(reports):
            for batch_reports, _ in outcomes:
                report.merge_report(batch_reports.get(source_index, ReadReport("")))
            report.raise_if_invalid()
            report.log_summary()
    store.delete_partitions([*records.partitions, *keys.partitions])
    return [result for _, result in outcomes]


def _spill_sources(
    sources: Sequence[Source], store: SpillStore, pool: WorkerPool
) -> list[_SpilledSource]:
    """Parse `sources` into `store`: on `pool` if all are files, and otherwise in this process."""
    paths = list(map(_get_file_path, sources))
    tasks = [
        (get_source_name(source), path or source)
        for source, path in zip(sources, paths, strict=True)
    ]
    spill = partial(_spill_source, store)
    return pool.map(spill, tasks, "Reading") if all(paths) else list(map(spill, tasks))


@disable_gc()
def _spill_source(store: SpillStore, task: tuple[str, Source]) -> _SpilledSource:
    """Parse the `(name, source)` in `task`, and write its records and their keys to `store`."""
    source_name, source = task
    spilled = _SpilledSource(ReadReport(source_name), [], [])
    records: list[Paper] = []
    weights: list[int] = []
    keys: list[str] = []
    key_counts: list[int] = []

    def flush_buffers() -> None:
        columns = {
            "record": to_object_array(records),
            "weight": np.array(weights, np.int32),
            "key_count": np.array(key_counts, np.int32),
        }
        spilled.record_partitions.append(store.write_partition(columns))
        spilled.key_partitions.append(store.write_partition({"key": compute_digests(keys)}))
        for buffer in (records, weights, keys, key_counts):
            buffer.clear()

    buffered_weight = 0
    for record in iter_records(source, spilled.report):
        record_keys = _get_batching_keys(record)
        weight = _estimate_weight(record)
        records.append(record)
        weights.append(weight)
        keys += record_keys
        key_counts.append(len(record_keys))
        buffered_weight += weight
        if buffered_weight >= AUTHORS_PER_BATCH:
            flush_buffers()
            buffered_weight = 0
    flush_buffers()
    return spilled


def _get_batching_keys(record: Paper) -> set[str]:
    """Return the keys of `record`. Records that share a key must be in the same batch."""
    deduplication_keys = deduplication.get_deduplication_keys(record)
    keys = {*deduplication_keys, *get_unsuffixed_ids(record)}
    if record.doi or not deduplication_keys:  # otherwise, equal labels imply another shared key
        keys.add(get_paper_label(record))
    return keys


def _estimate_weight(record: Paper) -> int:
    """Return the memory that `record` needs, in the unit of `AUTHORS_PER_BATCH`."""
    author_count = len(record.authors)
    weight = (
        author_count
        + len(record.abstract) // ABSTRACT_CHARACTERS_PER_WEIGHT_UNIT
        + len(record.references) // REFERENCES_PER_WEIGHT_UNIT
    )
    if record.focus_index is None:  # each author is a mention, with the others as attributes
        weight += author_count * (min(author_count, MAX_COAUTHORS) // COAUTHORS_PER_WEIGHT_UNIT)
    return weight


def _plan_batches(
    store: SpillStore, records: PartitionedTable, keys: PartitionedTable
) -> list[TablePartition]:
    """Return one partition per batch, whose column `row` has its row indices into `records`."""
    key_counts = records.read_column("key_count")
    key_rows = np.repeat(np.arange(len(key_counts), dtype=np.int32), key_counts)
    groups = group_rows_by_shared_keys(key_rows, keys.read_column("key"), len(key_counts))
    return store.partition_rows_by_task(
        *assign_groups_to_tasks(groups, records.read_column("weight"), AUTHORS_PER_BATCH)
    )


@disable_gc()
def _run_batch_task[R](
    process_batch: Callable[[RecordBatch], R],
    records: PartitionedTable,
    source_names: Sequence[str],
    source_ends: np.ndarray,
    plan: TablePartition,
) -> tuple[dict[int, ReadReport], R]:
    """Load the rows of `records` in `plan`, deduplicate their ids, and call `process_batch`.

    `source_ends` has the row index after each source's last record. Return a report by source
    index, for the sources that have records in the batch, and the result of `process_batch`.
    """
    rows = read_partition_column(plan, "row")
    records_by_source = np.split(
        records.take_rows(rows, "record")["record"], rows.searchsorted(source_ends[:-1])
    )
    reports: dict[int, ReadReport] = {}
    source_records = []
    is_kept: list[bool] = []
    for source_index, (name, papers) in enumerate(
        zip(source_names, records_by_source, strict=True)
    ):
        report = ReadReport(name)
        deduplicated = deduplicate_record_ids(papers.tolist(), report)  # None for a repeated row
        source_records.append(SourceRecords(name, list(filter(None, deduplicated))))
        is_kept += map(bool, deduplicated)
        if deduplicated:
            reports[source_index] = report
    return reports, process_batch(RecordBatch(source_records, rows[np.array(is_kept, bool)]))
