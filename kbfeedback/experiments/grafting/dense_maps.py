"""An attribute map indexed by attribute id, for fast addition of and comparison with other maps."""

from typing import NamedTuple

import numpy as np

from kbfeedback.experiments.grafting.attribute_maps import (
    SUMS_DTYPE,
    accumulate_entry,
    accumulate_overlap,
)
from kbfeedback.experiments.grafting.attributes import KINDS
from kbfeedback.features.attribute_maps import reset_totals
from kbfeedback.utilities.jit import create_record_dtype, jit_inline, jit_internal

# The states of a cell.
_ABSENT = 0
_CLEAN = 1  # included in `DenseMap.sums`
_DIRTY = 2  # excluded from `DenseMap.sums` until `update_sums` runs

_CELL_DTYPE = create_record_dtype([("state", "i4"), ("weight", "i4"), ("payload_weight", "i4")])
_LENGTHS_DTYPE = create_record_dtype([("attribute_count", "i8"), ("dirty_count", "i8")])


class DenseMap(NamedTuple):
    """A mutable attribute map with its per-kind sums."""

    cells: np.ndarray
    """The state and weights of every attribute of the canopy, indexed by attribute id."""
    attribute_ids: np.ndarray
    """The attributes that the map contains, in insertion order."""
    dirty_attribute_ids: np.ndarray
    """The attributes that are excluded from `sums` until `update_sums` runs."""
    lengths: np.ndarray
    """A single record with the used lengths of the two id arrays."""
    sums: np.ndarray
    """One `SUMS_DTYPE` record per attribute kind."""


def create_dense_map(attribute_count: int) -> DenseMap:
    """Return an empty map for attribute ids below `attribute_count`."""
    return DenseMap(
        cells=np.zeros(attribute_count, _CELL_DTYPE),
        attribute_ids=np.zeros(attribute_count, np.uint32),
        dirty_attribute_ids=np.zeros(attribute_count, np.uint32),
        lengths=np.zeros(1, _LENGTHS_DTYPE),
        sums=np.zeros(len(KINDS), SUMS_DTYPE),
    )


@jit_internal
def clear_map(dense_map: DenseMap) -> None:
    """Empty `dense_map`, in time proportional to the number of attributes that it contains."""
    lengths = dense_map.lengths[0]
    for i in range(lengths.attribute_count):
        cell = dense_map.cells[dense_map.attribute_ids[i]]
        cell.state = _ABSENT
        cell.weight = 0
        cell.payload_weight = 0
    lengths.attribute_count = 0
    reset_totals(dense_map.sums)


@jit_inline
def add_entries(dense_map: DenseMap, attribute_table: np.ndarray, entries: np.ndarray) -> None:
    """Add the weights of `entries` to `dense_map` (the paper's canonicalisation).

    Call `update_sums` after the last addition.
    """
    lengths = dense_map.lengths[0]
    for i in range(len(entries)):
        entry = entries[i]
        cell = dense_map.cells[entry.attribute]
        if cell.state != _DIRTY:
            if cell.state == _CLEAN:
                accumulate_entry(dense_map.sums, attribute_table[entry.attribute], cell, -1.0)
            else:
                dense_map.attribute_ids[lengths.attribute_count] = entry.attribute
                lengths.attribute_count += 1
            cell.state = _DIRTY
            dense_map.dirty_attribute_ids[lengths.dirty_count] = entry.attribute
            lengths.dirty_count += 1
        cell.weight += entry.weight
        cell.payload_weight += entry.payload_weight


@jit_internal
def update_sums(dense_map: DenseMap, attribute_table: np.ndarray) -> None:
    """Add each dirty attribute to `dense_map.sums`, once however many additions changed it."""
    lengths = dense_map.lengths[0]
    for i in range(lengths.dirty_count):
        attribute_id = dense_map.dirty_attribute_ids[i]
        cell = dense_map.cells[attribute_id]
        cell.state = _CLEAN
        accumulate_entry(dense_map.sums, attribute_table[attribute_id], cell, 1.0)
    lengths.dirty_count = 0


@jit_internal
def export_entries(dense_map: DenseMap, output_entries: np.ndarray) -> int:
    """Write the entries of `dense_map` to the start of `output_entries`, and return their count."""
    entry_count = dense_map.lengths[0].attribute_count
    for i in range(entry_count):
        attribute_id = dense_map.attribute_ids[i]
        cell = dense_map.cells[attribute_id]
        entry = output_entries[i]
        entry.attribute = attribute_id
        entry.weight = cell.weight
        entry.payload_weight = cell.payload_weight
    return int(entry_count)


@jit_inline
def compute_overlap(
    dense_map: DenseMap, attribute_table: np.ndarray, entries: np.ndarray, overlap: np.ndarray
) -> None:
    """Write to `overlap` the per-kind overlap of `dense_map` (map a) and `entries` (map b).

    `entries` must not contain an attribute twice.
    """
    reset_totals(overlap)
    for i in range(len(entries)):
        entry = entries[i]
        cell = dense_map.cells[entry.attribute]
        if cell.state != _ABSENT:
            accumulate_overlap(overlap, attribute_table[entry.attribute], cell, entry)
