"""Encoding mentions as columns, sorting the columns by canopy, and counting their attributes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kbfeedback.features import attributes as kinds
from kbfeedback.features import bags
from kbfeedback.features.attribute_weights import get_code_bucket, get_code_kind
from kbfeedback.features.feature_matrix import build_feature_matrix
from kbfeedback.features.frequency_table import EMPTY_COUNTS, BucketCounts, FrequencyTable
from kbfeedback.features.initial_expansion import (
    INITIAL_ONLY_EXPANSION,
    InitialExpansion,
    compute_initial_expansion,
    has_initial_only,
    select_initial_expansions,
)
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.hashing import compute_digests
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.ragged_arrays import compute_offsets, concatenate_ranges
from kbfeedback.utilities.spill_store import ColumnArrays, to_object_array

SORT_INPUT_COLUMNS = ("canopy", "name", "id_digest", "bag_digest", "bag", "expansion")
"""The columns of `encode_mentions` that a task which calls `sort_by_canopy` reads."""
_BAGS_PER_DIGEST_BATCH = 2000


def encode_mentions(mentions: Sequence[Mention]) -> ColumnArrays:
    """Return columns with one row per mention.

    `size` is the number of codes in `bag`. `expansion` is an `InitialExpansion`, or None if the
    mention has no bearing on initial expansion.
    """
    mention_bags, namesake_indices = bags.build_bags(mentions)
    # Unpacking the tuple is faster than the `name` property.
    names = [paper.authors[byline_index].name for _, paper, byline_index in mentions]
    expansions = to_object_array(
        INITIAL_ONLY_EXPANSION
        if mention.paper.focus_index is not None and has_initial_only(name)
        else None
        for mention, name in zip(mentions, names, strict=True)
    )
    for index in namesake_indices:
        expansions[index] = compute_initial_expansion(mentions[index])
    bag_sizes = bags.get_bag_sizes(mention_bags)
    return {
        "canopy": to_object_array([name.canopy for name in map(parse_name, names)]),
        "name": to_object_array(names),
        "id_digest": compute_digests([mention.id for mention in mentions]),
        "bag": to_object_array(mention_bags),
        "size": bag_sizes,
        "bag_digest": _compute_bag_digests(mention_bags, bag_sizes),
        "expansion": expansions,
    }


def _compute_bag_digests(mention_bags: Sequence[bytes], bag_sizes: np.ndarray) -> np.ndarray:
    """Return the sum of each bag's codes modulo 2**64, which is independent of their order."""
    digests = np.empty(len(mention_bags), np.uint64)
    for start in range(0, len(mention_bags), _BAGS_PER_DIGEST_BATCH):
        batch = slice(start, start + _BAGS_PER_DIGEST_BATCH)
        digests[batch] = np.add.reduceat(
            bags.concatenate_codes(mention_bags[batch]), compute_offsets(bag_sizes[batch])[:-1]
        )
    return digests


def collect_author_names(mentions: Sequence[Mention]) -> list[str]:
    """Return the distinct author names on the papers of `mentions`, including coauthors."""
    papers = {id(paper): paper for _, paper, _ in mentions}.values()
    return list({byline.name for paper in papers for byline in paper.authors})


class SortedCanopies(NamedTuple):
    """Mentions sorted by canopy name and then by content, so independently of the input order."""

    source_rows: np.ndarray
    """The input row of each sorted mention."""
    canopy_names: list[str]
    canopy_offsets: np.ndarray
    """Canopy `i` has the sorted mentions from `canopy_offsets[i]` up to `canopy_offsets[i + 1]`."""
    bags: np.ndarray
    """The bag of each sorted mention, after initial expansion."""


def sort_by_canopy(columns: ColumnArrays) -> SortedCanopies:
    """Apply initial expansion to `columns` and sort their rows, which must be complete canopies."""
    canopies = columns["canopy"]
    expansions_by_canopy = defaultdict[str, dict[int, InitialExpansion]](dict)
    for row in np.flatnonzero(columns["expansion"]).tolist():
        expansions_by_canopy[canopies[row]][row] = columns["expansion"][row]
    mention_bags = columns["bag"].copy()
    for expansions in expansions_by_canopy.values():
        for row, expansion in select_initial_expansions(expansions).items():
            mention_bags[row] = expansion.expanded_bag

    rank_by_canopy = {canopy: rank for rank, canopy in enumerate(sorted(set(canopies)))}
    canopy_ranks = np.fromiter(map(rank_by_canopy.__getitem__, canopies), np.int64)
    order = np.lexsort((columns["id_digest"], columns["bag_digest"], canopy_ranks))
    canopy_offsets = compute_offsets(np.bincount(canopy_ranks))
    return SortedCanopies(order, list(rank_by_canopy), canopy_offsets, mention_bags[order])


class PartialCounts(NamedTuple):
    """The contribution of a set of complete canopies to a `FrequencyTable`."""

    attribute_counts: BucketCounts = EMPTY_COUNTS
    name_counts: BucketCounts = EMPTY_COUNTS
    listed_canopy_count: int = 0
    """The number of canopies among all author names, including canopies without mentions."""

    @classmethod
    def from_canopies(
        cls, canopies: SortedCanopies, author_names: Sequence[str] | np.ndarray
    ) -> PartialCounts:
        """Count the attributes in `canopies` and the name parts in `author_names`.

        `author_names` has all names in the same range of canopies, including those of coauthors.
        """
        attribute_buckets = _collect_content_buckets(
            bags.concatenate_codes(canopies.bags),
            compute_offsets(bags.get_bag_sizes(canopies.bags)),
            canopies.canopy_offsets,
        )
        attribute_counts = BucketCounts.from_buckets(attribute_buckets, len(canopies.canopy_names))
        return cls(attribute_counts, *_count_names(author_names))

    def merge(self, other: PartialCounts) -> PartialCounts:
        """Return the sum of these counts and `other`, which must cover different canopies."""
        if not self.listed_canopy_count:
            return other
        return PartialCounts(
            BucketCounts.merge([self.attribute_counts, other.attribute_counts]),
            BucketCounts.merge([self.name_counts, other.name_counts]),
            self.listed_canopy_count + other.listed_canopy_count,
        )

    def to_frequency_table(self) -> FrequencyTable:
        """Return the frequency table of a collection that consists of the counted canopies."""
        mentioned_share = self.attribute_counts.total / max(self.listed_canopy_count, 1)
        return FrequencyTable(self.attribute_counts, self.name_counts, mentioned_share)


def _count_names(names: Sequence[str] | np.ndarray) -> tuple[BucketCounts, int]:
    """Return `FrequencyTable.name_counts` for `names`, and their number of distinct canopies."""
    # Each bag has a family name code, a canopy code, and then the initial and given name codes.
    name_bags = list(map(bags.encode_name_frequency_keys, names))
    codes = bags.concatenate_codes(name_bags)
    bag_sizes = bags.get_bag_sizes(name_bags)
    bag_starts = compute_offsets(bag_sizes)[:-1]
    canopy_codes = codes[bag_starts + 1]

    # A family name and a canopy are counted once per distinct pair of canopy and first name.
    first_name_digests = compute_digests([name.given.first for name in map(parse_name, names)])
    family_indices = bag_starts[_find_distinct_pairs(canopy_codes, first_name_digests)]
    # An initial and a given name are counted once per canopy.
    given_indices = concatenate_ranges(bag_starts + 2, bag_sizes - 2)
    given_indices = given_indices[
        _find_distinct_pairs(np.repeat(canopy_codes, bag_sizes - 2), codes[given_indices])
    ]
    counted_codes = codes[np.concatenate([family_indices, family_indices + 1, given_indices])]
    counts = BucketCounts.from_buckets(bags.get_code_buckets(counted_codes), len(family_indices))
    return counts, len(np.unique(canopy_codes))


def _find_distinct_pairs(hashes_a: np.ndarray, hashes_b: np.ndarray) -> np.ndarray:
    """Return one index `i` for each distinct pair `(hashes_a[i], hashes_b[i])`."""
    _, indices = np.unique(hashes_a + hashes_b, return_index=True)
    return indices


@jit_kernel
def _collect_content_buckets(
    codes: np.ndarray, bag_offsets: np.ndarray, canopy_offsets: np.ndarray
) -> np.ndarray:
    """Return the bucket of each content attribute, once for each canopy that has it.

    `bag_offsets` indexes `codes`, and `canopy_offsets` indexes the bags.
    """
    buckets = np.empty(len(codes), np.uint32)
    bucket_count = 0
    for canopy in range(len(canopy_offsets) - 1):
        start, stop = canopy_offsets[canopy], canopy_offsets[canopy + 1]
        for code in build_feature_matrix(codes, bag_offsets[start : stop + 1]).codes:
            if get_code_kind(code) < kinds.CONTENT_KIND_COUNT:
                buckets[bucket_count] = get_code_bucket(code)
                bucket_count += 1
    return buckets[:bucket_count]


class EncodedCollection:
    """The bags of a collection in memory. `extra_bags[i]` is appended to the bag of `mentions[i]`."""

    def __init__(self, mentions: Sequence[Mention], extra_bags: Sequence[bytes]) -> None:
        self.mentions = mentions
        self._canopies = sort_by_canopy(encode_mentions(mentions))
        source_rows, canopy_names, canopy_offsets, sorted_bags = self._canopies
        # Not strict: without mentions, `np.split` still returns one array.
        self.indices_by_canopy = dict(
            zip(canopy_names, np.split(source_rows, canopy_offsets[1:-1]), strict=False)
        )
        """The indices into `mentions` of each canopy, sorted by content."""
        self.bags = sorted_bags[np.argsort(source_rows)] + to_object_array(extra_bags)
        """In the order of `mentions`."""

    @cached_property
    def frequency_table(self) -> FrequencyTable:
        """The attribute and name frequencies in this collection."""
        author_names = collect_author_names(self.mentions)
        return PartialCounts.from_canopies(self._canopies, author_names).to_frequency_table()
