"""Lists of attribute strings as lists of integer ids."""

import copy
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, islice

import numpy as np

from kbfeedback.features.attributes import KIND_PREFIXES
from kbfeedback.utilities.ragged_arrays import compute_offsets, concatenate_ranges

_KIND_BY_PREFIX_BYTE = np.zeros(128, np.uint8)
_KIND_BY_PREFIX_BYTE[list(KIND_PREFIXES.encode())] = range(len(KIND_PREFIXES))


class AttributeRows:
    """Rows of interned attribute strings: row `i` has the ids `ids[offsets[i]:offsets[i + 1]]`.

    `attributes` and `kinds` are indexed by id.
    """

    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        self.id_by_attribute: dict[str, int] = {}
        self.attributes: list[str] = []
        self.kinds = np.empty(0, np.uint8)
        self.ids: np.ndarray = np.empty(0, np.int32)
        self.offsets = np.zeros(1, np.int64)
        self.extend(rows)

    def extend(self, rows: Iterable[Sequence[str]]) -> None:
        """Append `rows`, and assign the next free id to each new attribute."""
        known_count = len(self.id_by_attribute)
        # The default factory assigns ids without running Python code per attribute.
        id_by_attribute = defaultdict(count(known_count).__next__, self.id_by_attribute)
        ids = array("i")
        row_ends = []
        for row in rows:
            ids.extend(map(id_by_attribute.__getitem__, row))
            row_ends.append(len(ids))
        id_by_attribute.default_factory = None
        self.id_by_attribute = id_by_attribute

        new_attributes = list(islice(id_by_attribute, known_count, None))
        self.attributes += new_attributes
        prefixes = "".join([attribute[0] for attribute in new_attributes])
        new_kinds = _KIND_BY_PREFIX_BYTE[np.frombuffer(prefixes.encode(), np.uint8)]
        self.kinds = np.concatenate([self.kinds, new_kinds])
        self.offsets = np.concatenate([self.offsets, len(self.ids) + np.array(row_ends, np.int64)])
        self.ids = np.concatenate([self.ids, np.frombuffer(ids, np.int32)])

    def select_rows(self, rows: np.ndarray) -> AttributeRows:
        """Return the rows with the indices `rows`, in that order. Attribute ids are unchanged."""
        lengths = np.diff(self.offsets)[rows]
        selection = copy.copy(self)
        selection.ids = self.ids[concatenate_ranges(self.offsets[rows], lengths)]
        selection.offsets = compute_offsets(lengths)
        return selection

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_indices(self) -> np.ndarray:
        """The row index of each item of `ids`."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))
