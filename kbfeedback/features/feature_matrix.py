"""The bags of one canopy as a sparse matrix, with attribute ids numbered from 0."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kbfeedback.features.bags import concatenate_codes, get_bag_sizes, get_code_kinds
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.ragged_arrays import compute_offsets, concatenate_ranges

_EMPTY = -1


class FeatureMatrix(NamedTuple):
    """A binary CSR matrix: mention `i` has the distinct attributes `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray
    codes: np.ndarray
    """The hashed code of each attribute id."""

    @classmethod
    def from_bags(cls, bags: Sequence[bytes] | np.ndarray) -> FeatureMatrix:
        """Return a matrix with one row per item of `bags`."""
        return build_feature_matrix(concatenate_codes(bags), compute_offsets(get_bag_sizes(bags)))

    @property
    def kinds(self) -> np.ndarray:
        """The kind of each attribute id."""
        return get_code_kinds(self.codes)

    @property
    def row_indices(self) -> np.ndarray:
        """The row index of each item of `ids`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def select_rows(self, rows: np.ndarray) -> FeatureMatrix:
        """Return the rows with the indices `rows`, in that order. Attribute ids are unchanged."""
        lengths = np.diff(self.offsets)[rows]
        ids = self.ids[concatenate_ranges(self.offsets[rows], lengths)]
        return FeatureMatrix(ids, compute_offsets(lengths), self.codes)

    def drop_kinds(self, kinds: Iterable[int]) -> FeatureMatrix:
        """Return a copy whose rows have no attributes of `kinds`. Attribute ids are unchanged."""
        is_kept = ~np.isin(self.kinds, list(kinds))[self.ids]
        return FeatureMatrix(self.ids[is_kept], compute_offsets(is_kept)[self.offsets], self.codes)


@jit_kernel
def build_feature_matrix(codes: np.ndarray, offsets: np.ndarray) -> FeatureMatrix:
    """Return a matrix whose row `i` has the distinct values of `codes[offsets[i]:offsets[i + 1]]`.

    Attribute ids are assigned in order of first occurrence, using a hash table with linear probing.
    """
    code_count = offsets[-1] - offsets[0]
    slot_count = 2
    while slot_count < 2 * code_count:
        slot_count *= 2
    id_by_slot = np.full(slot_count, _EMPTY, np.int32)
    code_by_id = np.empty(code_count, np.uint64)
    last_row_by_id = np.empty(code_count, np.int32)
    ids = np.empty(code_count, np.int32)
    row_offsets = np.zeros(len(offsets), np.int64)
    attribute_count = 0
    entry_count = 0
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            slot = np.int64(codes[i]) & (slot_count - 1)
            while id_by_slot[slot] != _EMPTY and code_by_id[id_by_slot[slot]] != codes[i]:
                slot = (slot + 1) & (slot_count - 1)
            if id_by_slot[slot] == _EMPTY:
                id_by_slot[slot] = attribute_count
                code_by_id[attribute_count] = codes[i]
                last_row_by_id[attribute_count] = _EMPTY
                attribute_count += 1
            attribute_id = id_by_slot[slot]
            if last_row_by_id[attribute_id] != row:
                last_row_by_id[attribute_id] = row
                ids[entry_count] = attribute_id
                entry_count += 1
        row_offsets[row + 1] = entry_count
    return FeatureMatrix(ids[:entry_count], row_offsets, code_by_id[:attribute_count])
