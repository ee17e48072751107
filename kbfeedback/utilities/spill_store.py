"""The tables that pass between the steps of a long job: in memory, or in Arrow files on disk.

A task writes one partition of a table, and a later task reads its rows from all partitions.
Only file paths pass between processes, so none of them holds a whole table.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import msgspec
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

ColumnArrays = dict[str, np.ndarray]
"""Each column has numbers, strings, bytes, or tuples of one class and None."""

_STORED_AT = "_stored_at"


def to_object_array(items: Iterable[Any]) -> np.ndarray:
    """Return a one-dimensional array of `items`, even if they are tuples."""
    return np.fromiter(items, object)


@dataclass
class _InMemory:
    columns: ColumnArrays

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take_rows(self, rows: np.ndarray | None, *names: str) -> ColumnArrays:
        """Return the columns `names` at the indices `rows`, or whole if `rows` is None."""
        return {
            name: self.columns[name] if rows is None else self.columns[name][rows] for name in names
        }


@dataclass
class _OnDisk:
    path: Path
    size: int
    packed: dict[str, Any]
    """The class of each column of tuples. They are stored as MessagePack."""

    @classmethod
    def write(cls, path: Path, columns: ColumnArrays, sort_by: str | None) -> _OnDisk:
        arrays, packed = {}, {}
        for name, column in columns.items():
            if column.dtype != object:
                arrays[name] = pa.array(column)
                continue
            kind = next((type(value) for value in column if value is not None), type(None))
            if kind not in (str, bytes):
                packed[name], column = (
                    kind,
                    to_object_array(map(msgspec.msgpack.Encoder().encode, column)),
                )
            arrays[name] = pa.array(column, pa.large_string() if kind is str else pa.large_binary())
        table = pa.table(arrays)
        if sort_by:
            order = pc.sort_indices(table[sort_by]).to_numpy()
            table = table.take(order).append_column(_STORED_AT, pa.array(np.argsort(order)))
        with pa.ipc.new_file(str(path), table.schema) as file:
            file.write_table(table)
        return cls(path, len(table), packed)

    def __len__(self) -> int:
        return self.size

    def take_rows(self, rows: np.ndarray | None, *names: str) -> ColumnArrays:
        with pa.memory_map(str(self.path)) as file:
            table = pa.ipc.open_file(file).read_all()
        indices = pa.array(np.arange(self.size) if rows is None else rows)
        if _STORED_AT in table.schema.names:
            indices = table[_STORED_AT].take(indices)
        table = table.select(names).take(indices)
        columns = {name: table[name].to_numpy() for name in names}
        for name in self.packed.keys() & names:
            decoder = msgspec.msgpack.Decoder(self.packed[name] | None)
            columns[name] = to_object_array(map(decoder.decode, columns[name]))
        return columns


TablePartition = _InMemory | _OnDisk


def read_partition_column(partition: TablePartition, name: str) -> np.ndarray:
    """Return the whole column `name` of `partition`."""
    return partition.take_rows(None, name)[name]


def iter_column_values(
    partition: TablePartition, name: str, chunk_size: int = 2000
) -> Iterator[Any]:
    """Yield the values of the column `name`, reading `chunk_size` rows at a time."""
    for start in range(0, len(partition), chunk_size):
        yield from partition.take_rows(
            np.arange(start, min(start + chunk_size, len(partition))), name
        )[name].tolist()


class PartitionedTable(NamedTuple):
    """A table of one or more partitions, whose rows are numbered consecutively."""

    partitions: Sequence[TablePartition]

    @property
    def row_offsets(self) -> np.ndarray:
        """The index of each partition's first row, followed by the row count."""
        return np.cumsum([0, *map(len, self.partitions)])

    def read_column(self, name: str) -> np.ndarray:
        """Return the column `name` of all partitions."""
        return np.concatenate(
            [read_partition_column(partition, name) for partition in self.partitions]
        )

    def read_interned_column(self, name: str) -> np.ndarray:
        """Return the column `name`, with equal values sharing one object to save memory."""
        seen: dict[Any, Any] = {}
        columns = (read_partition_column(partition, name) for partition in self.partitions)
        return np.concatenate(
            [
                to_object_array(map(seen.setdefault, column, column, strict=True))
                for column in columns
            ]
        )

    def take_rows(self, rows: np.ndarray, *names: str) -> ColumnArrays:
        """Return the columns `names` at the indices `rows`, in that order."""
        if len(self.partitions) == 1 or not len(rows):
            return self.partitions[0].take_rows(rows, *names)
        order, starts = np.argsort(rows), self.row_offsets
        rows_by_partition = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
        chunks = [
            partition.take_rows(partition_rows - start, *names)
            for partition, partition_rows, start in zip(
                self.partitions, rows_by_partition, starts, strict=False
            )
            if len(partition_rows)
        ]
        inverse = np.argsort(order)
        return {name: np.concatenate([chunk[name] for chunk in chunks])[inverse] for name in names}


class SpillStore(NamedTuple):
    """Stores partitions in `directory`, or in memory if it is None."""

    directory: Path | None = None

    def write_partition(self, columns: ColumnArrays, sort_by: str | None = None) -> TablePartition:
        """Store `columns`. Sorting by the column `sort_by` speeds up reads, and keeps row indices."""
        if not self.directory:
            return _InMemory(columns)
        return _OnDisk.write(self.directory / f"{uuid.uuid4().hex}.arrow", columns, sort_by)

    def delete_partitions(self, partitions: Iterable[TablePartition]) -> None:
        """Delete the files of `partitions`, which must not be read again."""
        for partition in partitions:
            if isinstance(partition, _OnDisk):
                partition.path.unlink()

    def partition_rows_by_task(
        self, task_by_row: np.ndarray, task_count: int, **columns: np.ndarray
    ) -> list[TablePartition]:
        """Write one partition per task, with its row indices as `row` and its values of `columns`."""
        order = np.argsort(task_by_row, kind="stable")
        return [
            self.write_partition(
                {"row": rows} | {name: column[rows] for name, column in columns.items()}
            )
            for rows in np.split(
                order, np.cumsum(np.bincount(task_by_row, minlength=task_count))[:-1]
            )
        ]


def find_first_occurrences(values: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each item of `values`."""
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first_indices[inverse]


def assign_groups_to_tasks(
    groups: np.ndarray, weights: np.ndarray | None, size: int
) -> tuple[np.ndarray, int]:
    """Return each row's task index, and the task count.

    A task has consecutive whole `groups`, whose rows' `weights` sum to about `size`.
    """
    totals = np.bincount(groups, weights)
    _, tasks = np.unique((np.cumsum(totals) - totals)[groups] // size, return_inverse=True)
    return tasks, int(tasks.max(initial=0)) + 1


def group_rows_by_shared_keys(owners: np.ndarray, keys: np.ndarray, rows: int) -> np.ndarray:
    """Return each row's connected component under shared keys. Row `owners[i]` has `keys[i]`."""
    order = np.argsort(keys)
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    edges = np.ones(len(repeats), bool), (owners[order[repeats]], owners[order[repeats + 1]])
    return connected_components(coo_array(edges, shape=(rows, rows)), directed=False)[1]
