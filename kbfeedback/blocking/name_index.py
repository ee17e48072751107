"""An inverted index that finds the names that share a blocking key without comparing all pairs."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbfeedback.text.name_variants import (
    MIN_WORD_SIMILARITY,
    MISSPELLING_KEY_SUFFIX,
    get_name_blocking_keys,
)
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.hashing import compute_digests
from kbfeedback.utilities.memory import memoise
from kbfeedback.utilities.ragged_arrays import concatenate_ranges
from kbfeedback.utilities.spill_store import ColumnArrays, PartitionedTable

MAX_NAMES_PER_KEY = 300
"""A blocking key with more names than this is high-frequency, and yields no candidate pairs."""
PAIRS_PER_BATCH = 500_000


def build_index_columns(
    names: Sequence[str] | np.ndarray, name_ids: np.ndarray, canopy_ids: np.ndarray
) -> ColumnArrays:
    """Return the columns that `NameIndex` reads, with one row per blocking key of each name.

    `name_ids` and `canopy_ids` have one integer per item of `names`. Every key is indexed, but a
    name is looked up only under the keys whose `is_query` is true.
    """
    keys: list[str] = []
    is_query: list[bool] = []
    key_counts = []
    for is_query_by_key in map(get_name_blocking_keys, names):
        keys += is_query_by_key
        is_query += is_query_by_key.values()
        key_counts.append(len(is_query_by_key))

    # Under a misspelling key, the letters of the two family names rule out most pairs.
    misspelling_rows = [row for row, key in enumerate(keys) if key[-1] == MISSPELLING_KEY_SUFFIX]
    name_indices = np.repeat(np.arange(len(key_counts)), key_counts)[misspelling_rows].tolist()
    family_names = [parse_name(names[index]).family for index in name_indices]
    letter_masks = np.zeros(len(keys), np.uint32)
    letter_masks[misspelling_rows] = list(map(_compute_letter_mask, family_names))
    family_lengths = np.zeros(len(keys), np.int16)
    family_lengths[misspelling_rows] = list(map(len, family_names))
    return {
        "key": compute_digests(keys),
        "is_query": np.array(is_query, bool),
        "name": np.repeat(name_ids, key_counts).astype(np.uint32),
        "canopy": np.repeat(canopy_ids, key_counts).astype(np.uint32),
        "letter_mask": letter_masks,
        "family_length": family_lengths,
    }


@memoise
def _compute_letter_mask(word: str) -> int:
    """Return a 32-bit mask with the bit `ord(letter) % 32` set for each letter of `word`."""
    return sum({1 << ord(letter) % 32 for letter in word})


class NameIndex:
    """An index by blocking key over `table`, which has the columns of `build_index_columns`."""

    def __init__(self, table: PartitionedTable) -> None:
        keys = table.read_column("key")
        is_query = table.read_column("is_query")
        self._rows_by_key = np.argsort(keys)
        self._query_rows = np.flatnonzero(is_query)
        self._query_keys = keys[is_query]
        # The matches of each query are one range of `_rows_by_key`.
        sorted_keys = keys[self._rows_by_key]
        self._match_starts = sorted_keys.searchsorted(self._query_keys)
        self._match_counts = (
            sorted_keys.searchsorted(self._query_keys, "right") - self._match_starts
        )
        self._name_ids = table.read_column("name")
        self._canopy_ids = table.read_column("canopy")
        self._letter_masks = table.read_column("letter_mask")
        self._family_lengths = table.read_column("family_length")

    def find_high_frequency_keys(self) -> frozenset[int]:
        """Return the digests of the query keys that match more than `MAX_NAMES_PER_KEY` names."""
        return frozenset(self._query_keys[self._match_counts > MAX_NAMES_PER_KEY].tolist())

    def find_candidate_pairs(self, excluded_keys: frozenset[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct pairs of name ids, as an array of the lower and one of the higher.

        Each name is paired with the names of other canopies that have one of its query keys,
        except for the key digests in `excluded_keys`.
        """
        packed_pairs = np.sort(np.concatenate(list(self._iter_packed_pairs(excluded_keys))))
        is_first_occurrence = np.diff(packed_pairs, prepend=-1) != 0
        return np.divmod(packed_pairs[is_first_occurrence], 1 << 32)

    def _iter_packed_pairs(self, excluded_keys: frozenset[int]) -> Iterator[np.ndarray]:
        """Yield batches of name id pairs, each packed as `lower << 32 | higher`, with repeats."""
        queries = np.flatnonzero(~np.isin(self._query_keys, np.fromiter(excluded_keys, np.uint64)))
        batch_numbers = np.cumsum(self._match_counts[queries]) // PAIRS_PER_BATCH
        for batch in np.split(queries, np.flatnonzero(np.diff(batch_numbers)) + 1):
            match_counts = self._match_counts[batch]
            rows_a = np.repeat(self._query_rows[batch], match_counts)
            rows_b = self._rows_by_key[concatenate_ranges(self._match_starts[batch], match_counts)]
            is_candidate = self._canopy_ids[rows_a] != self._canopy_ids[rows_b]
            is_candidate &= self._can_reach_min_similarity(rows_a, rows_b)
            ids_a = self._name_ids[rows_a[is_candidate]].astype(np.int64)
            ids_b = self._name_ids[rows_b[is_candidate]].astype(np.int64)
            yield np.minimum(ids_a, ids_b) << 32 | np.maximum(ids_a, ids_b)

    def _can_reach_min_similarity(self, rows_a: np.ndarray, rows_b: np.ndarray) -> np.ndarray:
        """Return, per pair of rows, whether the family names share enough letters to be similar.

        It is always true outside the misspelling keys, where the lengths are 0.
        """
        masks_a, masks_b = self._letter_masks[rows_a], self._letter_masks[rows_b]
        lengths_a, lengths_b = self._family_lengths[rows_a], self._family_lengths[rows_b]
        max_shared_letters = np.minimum(
            lengths_a - np.bitwise_count(masks_a & ~masks_b),
            lengths_b - np.bitwise_count(masks_b & ~masks_a),
        )
        return np.asarray(
            2 * max_shared_letters + 0.01 >= MIN_WORD_SIMILARITY * (lengths_a + lengths_b)
        )
