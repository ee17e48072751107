"""Attribute weights, from frequencies in the training data, the collection and the canopy.

Where the training data (the background) and the collection disagree, the higher frequency is used.
"""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.features import attributes as kinds
from kbfeedback.features.attribute_maps import ATTRIBUTE_DTYPE, FIXED_POINT_SCALE
from kbfeedback.features.bags import BUCKET_SHIFT, KIND_SHIFT
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.features.frequency_table import (
    DenseFrequencyTable,
    FrequencyTable,
    to_dense_frequency_table,
)
from kbfeedback.features.pair_features import IDF_SCALE, CanopyFeatures
from kbfeedback.utilities.jit import jit_inline, jit_internal, jit_kernel

TOTAL_COUNT_SMOOTHING = 200
"""Added to the denominator of a frequency, so that a small collection has little influence."""
MAX_PAPERS_PER_PERSON = 1000
"""Hardly anyone has more papers, so a larger canopy implies a common name whatever the counts are."""
TYPICAL_PAPERS_PER_PERSON = 20
"""A canopy is assumed to have one more person per this many mentions above the maximum."""
CANOPY_SIZE_SMOOTHING = 10
"""Added to the size of a canopy, so that frequencies within a small one have little influence."""
FAMILY_NAME_IDF_RANGE = 3, 6
"""The minimum and maximum weight of a family name."""
_EMPTY_FREQUENCY_TABLE = FrequencyTable()


class AttributeWeights(NamedTuple):
    """The inputs to scoring that are the same for every pair of one canopy."""

    attributes: np.ndarray
    """The attribute table: an array of `ATTRIBUTE_DTYPE`, indexed by attribute id."""
    canopy_features: CanopyFeatures


class FrequencyTablePair(NamedTuple):
    """The frequencies in the model's training data, and in the collection being resolved."""

    background: DenseFrequencyTable
    collection: DenseFrequencyTable

    @classmethod
    def from_tables(
        cls, background: FrequencyTable, collection: FrequencyTable
    ) -> FrequencyTablePair:
        """Convert both tables to dense form. Ignore `collection` if `background` has no name counts.

        That is the case in models of formats 1 and 2, which were trained without collection counts.
        """
        if not background.name_counts.total:
            collection = _EMPTY_FREQUENCY_TABLE
        return cls(to_dense_frequency_table(background), to_dense_frequency_table(collection))


@jit_inline
def get_code_kind(code: np.uint64) -> int:
    """Return the attribute kind that is stored in `code`."""
    return int(np.int64(code) >> KIND_SHIFT)


@jit_inline
def get_code_bucket(code: np.uint64) -> int:
    """Return the frequency table bucket that is stored in `code`."""
    return int(np.int64(code) >> BUCKET_SHIFT & kinds.BUCKET_COUNT - 1)


@jit_inline
def _compute_idf(frequencies: FrequencyTablePair, bucket: int) -> float:
    """Return minus the log of the share of canopies that have the attribute in `bucket`."""
    background, collection = frequencies
    background_share = (background.attribute_counts[bucket] + 1) / (background.canopy_total + 2)
    other_canopy_count = max(collection.attribute_counts[bucket] - 1.0, 1e-9)
    collection_share = other_canopy_count / (collection.canopy_total + TOTAL_COUNT_SMOOTHING)
    return -math.log(max(background_share, collection_share))


@jit_inline
def _compute_given_name_surprisal(
    frequencies: FrequencyTablePair, given_bucket: int, initial_bucket: int
) -> float:
    """Return minus the log of a given name's share among the names with its initial."""
    counts = frequencies.background.name_counts
    background_share = (counts[given_bucket] + 1) / (counts[initial_bucket] + TOTAL_COUNT_SMOOTHING)
    counts = frequencies.collection.name_counts
    collection_share = (counts[given_bucket] - 1.0) / (
        counts[initial_bucket] + TOTAL_COUNT_SMOOTHING
    )
    return -math.log(max(background_share, collection_share))


@jit_internal
def _find_most_frequent_bucket(codes: np.ndarray, mention_counts: np.ndarray, kind: int) -> int:
    """Return the bucket of the attribute of `kind` that most mentions have, or 0 if there is none.

    `codes` and `mention_counts` are indexed by attribute id.
    """
    max_count = 0
    bucket = 0
    for attribute_id in range(len(codes)):
        if get_code_kind(codes[attribute_id]) == kind and mention_counts[attribute_id] > max_count:
            max_count = mention_counts[attribute_id]
            bucket = get_code_bucket(codes[attribute_id])
    return bucket


@jit_kernel
def compute_attribute_weights(
    matrix: FeatureMatrix, frequencies: FrequencyTablePair
) -> AttributeWeights:
    """Return the attribute table and the canopy features of the canopy in `matrix`."""
    canopy_size = len(matrix.offsets) - 1
    codes = matrix.codes
    mention_counts = np.zeros(len(codes), np.int64)
    for attribute_id in matrix.ids:
        mention_counts[attribute_id] += 1
    initial_bucket = _find_most_frequent_bucket(codes, mention_counts, kinds.INITIAL)

    attributes = np.empty(len(codes), ATTRIBUTE_DTYPE)
    smoothed_size = canopy_size + CANOPY_SIZE_SMOOTHING
    log_size = math.log(smoothed_size)
    for index in range(len(codes)):
        kind = get_code_kind(codes[index])
        bucket = get_code_bucket(codes[index])
        mention_count = max(mention_counts[index], 1)
        weight = 1.0
        if kind < kinds.CONTENT_KIND_COUNT:
            canopy_idf = 1.0  # relative to that of an attribute of a single mention
            if mention_count > 1:
                canopy_idf = math.log(smoothed_size / mention_count) / log_size
            weight = IDF_SCALE * _compute_idf(frequencies, bucket) * canopy_idf
        elif kind == kinds.GIVEN_NAME:
            weight = IDF_SCALE * _compute_given_name_surprisal(frequencies, bucket, initial_bucket)
        elif kind == kinds.FAMILY_NAME:
            min_idf, max_idf = FAMILY_NAME_IDF_RANGE
            weight = min(max(_compute_idf(frequencies, bucket), min_idf), max_idf)
        elif kind == kinds.YEAR:
            weight = float(np.uint32(codes[index]))  # the lower half of the code is the year
        attributes[index].kind = kind
        attributes[index].idf = max(np.ceil(weight), 1)
        attributes[index].rarity = max(FIXED_POINT_SCALE // mention_count, 1)

    family_bucket = _find_most_frequent_bucket(codes, mention_counts, kinds.FAMILY_NAME)
    canopy_bucket = _find_most_frequent_bucket(codes, mention_counts, kinds.CANOPY)
    canopy_features = _compute_canopy_features(
        frequencies, canopy_size, family_bucket, canopy_bucket, initial_bucket
    )
    return AttributeWeights(attributes, canopy_features)


@jit_internal
def _compute_canopy_features(
    frequencies: FrequencyTablePair,
    canopy_size: int,
    family_bucket: int,
    canopy_bucket: int,
    initial_bucket: int,
) -> CanopyFeatures:
    """Return the features of a canopy of `canopy_size` mentions, given the buckets of its name."""
    background, collection = frequencies
    background_total = background.name_total + TOTAL_COUNT_SMOOTHING
    collection_total = collection.name_total + TOTAL_COUNT_SMOOTHING
    other_family_name_count = max(
        1.0 * collection.name_counts[family_bucket] - collection.name_counts[canopy_bucket],
        (canopy_size - MAX_PAPERS_PER_PERSON) / TYPICAL_PAPERS_PER_PERSON,
        0.0,
    )
    family_share = max(
        (background.name_counts[family_bucket] + 1) / background_total,
        other_family_name_count / collection_total,
    )
    initial_share = max(
        (background.name_counts[initial_bucket] + 1) / background_total,
        collection.name_counts[initial_bucket] / collection_total,
    )
    return CanopyFeatures(
        family_surprisal=-math.log(family_share),
        canopy_surprisal=-math.log(family_share * initial_share),
        other_family_name_count=other_family_name_count,
        canopy_name_count=float(collection.name_counts[canopy_bucket]),
        canopy_size=float(canopy_size),
        log_collection_size=math.log(collection_total),
        coauthors_are_mentions=1.0 if collection.mentioned_share > 0.5 else 0.0,
    )
