"""Frequencies of names and other attributes, in the training data or in a user's collection."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kbfeedback.features.attributes import BUCKET_COUNT

MAX_COUNT_PER_BUCKET = 0xFFFF


class BucketCounts(NamedTuple):
    """Sparse counts by hash bucket, which saturate at `MAX_COUNT_PER_BUCKET`."""

    buckets: np.ndarray
    """Sorted. The last item is the sentinel `BUCKET_COUNT`, whose count is 0."""
    counts: np.ndarray
    total: int
    """The denominator that converts a count to a frequency."""

    @classmethod
    def from_buckets(cls, buckets: np.ndarray, total: int) -> BucketCounts:
        """Count `buckets`, which has one item per occurrence."""
        return cls._from_sparse_counts(*np.unique(buckets, return_counts=True), total)

    @classmethod
    def _from_sparse_counts(
        cls, buckets: np.ndarray, counts: np.ndarray, total: int
    ) -> BucketCounts:
        """Clip `counts`, and append the sentinel to the sorted, distinct `buckets`."""
        counts = np.append(counts.clip(0, MAX_COUNT_PER_BUCKET), 0).astype("<u2")
        return cls(np.append(buckets, BUCKET_COUNT).astype(np.uint32), counts, total)

    @classmethod
    def _from_dense_array(cls, dense_counts: np.ndarray, total: int) -> BucketCounts:
        buckets = np.flatnonzero(dense_counts != 0)
        return cls._from_sparse_counts(buckets, dense_counts[buckets], total)

    @classmethod
    def merge(cls, parts: Sequence[BucketCounts]) -> BucketCounts:
        """Return the sum of the counts and totals of `parts`."""
        dense_counts = np.zeros(BUCKET_COUNT + 1, np.int32)
        for part in parts:
            dense_counts[part.buckets] += part.counts
        return cls._from_dense_array(dense_counts, sum(part.total for part in parts))

    def to_dense_array(self) -> np.ndarray:
        """Return the counts as a uint16 array that is indexed by bucket."""
        dense_counts = np.zeros(BUCKET_COUNT, "<u2")
        dense_counts[self.buckets[:-1]] = self.counts[:-1]
        return dense_counts

    def compute_idf(self, attributes: Iterable[str]) -> np.ndarray:
        """Return the smoothed inverse document frequency of each string in `attributes`."""
        hashes = np.fromiter(map(zlib.crc32, map(str.encode, attributes)), np.uint32)
        buckets = hashes % BUCKET_COUNT
        indices = self.buckets.searchsorted(buckets)
        counts = np.where(self.buckets[indices] == buckets, self.counts[indices], 0)
        return np.asarray(np.log((self.total + 2) / (counts + 1.0)))

    def to_text(self) -> str:
        """Return the dense counts, compressed with zlib and encoded as base64."""
        return base64.b64encode(zlib.compress(self.to_dense_array().tobytes())).decode()

    @classmethod
    def from_text(cls, text: str, total: Any) -> BucketCounts:
        """Parse the output of `to_text`. `total` is an unvalidated JSON value."""
        data = zlib.decompressobj().decompress(base64.b64decode(text), 2 * BUCKET_COUNT)
        dense_counts = np.frombuffer(data, "<u2").reshape(BUCKET_COUNT)
        return cls._from_dense_array(dense_counts, abs(int(total)))


EMPTY_COUNTS = BucketCounts.from_buckets(np.empty(0, np.uint32), 0)


@dataclass(frozen=True, eq=False)
class FrequencyTable:
    """The attribute and name counts of a collection. Computing them requires no labels."""

    attribute_counts: BucketCounts = EMPTY_COUNTS
    """Per content attribute, the number of canopies that have it. The total counts all canopies."""
    name_counts: BucketCounts = EMPTY_COUNTS
    """Per family name or canopy, its number of distinct names, including those of coauthors. Per
    initial or given name, its number of canopies. The total counts all distinct names."""
    mentioned_share: float = 1.0
    """The share of all authors' canopies that have mentions. Low in a file of a few chosen names."""

    @classmethod
    def merge(cls, parts: Iterable[FrequencyTable]) -> FrequencyTable:
        """Return the sum of `parts`, without the attributes that occur in only one canopy.

        Those carry little information, and would take most of the space.
        """
        parts = list(parts)
        buckets, counts, total = BucketCounts.merge([part.attribute_counts for part in parts])
        name_counts = BucketCounts.merge([part.name_counts for part in parts])
        is_kept = counts != 1
        return cls(BucketCounts(buckets[is_kept], counts[is_kept], total), name_counts)

    def to_json(self) -> dict[str, Any]:
        """Return the fields under the keys that model files and knowledge bases store."""
        return {
            "people": self.attribute_counts.total,
            "users": self.attribute_counts.to_text(),
            "different_names": self.name_counts.total,
            "names": self.name_counts.to_text(),
            "mentioned": self.mentioned_share,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> FrequencyTable:
        """Parse the output of `to_json`. Models of formats 1 and 2 have no name counts."""
        attribute_counts = BucketCounts.from_text(content["users"], content["people"])
        if "names" not in content:
            return cls(attribute_counts)
        name_counts = BucketCounts.from_text(content["names"], content["different_names"])
        return cls(attribute_counts, name_counts, float(content["mentioned"]))


class DenseFrequencyTable(NamedTuple):
    """A `FrequencyTable` for compiled code, with arrays that are indexed by bucket."""

    attribute_counts: np.ndarray
    canopy_total: int
    name_counts: np.ndarray
    name_total: int
    mentioned_share: float


@lru_cache(maxsize=4)
def to_dense_frequency_table(table: FrequencyTable) -> DenseFrequencyTable:
    """Return the dense form of `table`. Results are cached by the identity of `table`."""
    return DenseFrequencyTable(
        table.attribute_counts.to_dense_array(),
        table.attribute_counts.total,
        table.name_counts.to_dense_array(),
        table.name_counts.total,
        table.mentioned_share,
    )
