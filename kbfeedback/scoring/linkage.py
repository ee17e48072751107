"""The score of a pair of entities: the learned margin, plus the rules."""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.features.attribute_maps import OVERLAP_DTYPE
from kbfeedback.features.attribute_weights import (
    AttributeWeights,
    FrequencyTablePair,
    compute_attribute_weights,
)
from kbfeedback.features.attributes import KINDS, LABEL
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.features.pair_features import FEATURES, CanopyFeatures, write_features
from kbfeedback.scoring.boosted_trees import Ensemble, predict_margin
from kbfeedback.scoring.examples import ExampleReservoir, collect_example, create_example_reservoir
from kbfeedback.scoring.rules import compute_rule_offset
from kbfeedback.utilities.jit import jit_compatible, jit_inline

_KIND_COUNT = len(KINDS)
_FEATURE_COUNT = len(FEATURES)


class Linkage(NamedTuple):
    """The linkage function of one canopy. It has scratch buffers, so it is not thread-safe."""

    ensemble: Ensemble
    threshold: float
    first_names_clash: float
    attributes: np.ndarray
    """The canopy's attribute table, of `ATTRIBUTE_DTYPE`."""
    canopy_features: CanopyFeatures
    overlap: np.ndarray
    """A scratch buffer of `OVERLAP_DTYPE`, indexed by kind."""
    feature_row: np.ndarray
    """A scratch buffer for the values of `FEATURES`."""
    examples: ExampleReservoir
    """Receives the scored pairs. Its capacity is 0 except in training."""


class CollectionScorer(NamedTuple):
    """A model with the frequencies of one collection, from which each canopy's `Linkage` is made."""

    ensemble: Ensemble
    threshold: float
    first_names_clash: float
    frequencies: FrequencyTablePair


@jit_compatible
def create_linkage(
    ensemble: Ensemble, threshold: float, first_names_clash: float, weights: AttributeWeights
) -> Linkage:
    """Return a `Linkage` with new scratch buffers, for the canopy that `weights` describes."""
    return Linkage(
        ensemble,
        float(threshold),
        float(first_names_clash),
        weights.attributes,
        weights.canopy_features,
        np.zeros(_KIND_COUNT, OVERLAP_DTYPE),
        np.zeros(_FEATURE_COUNT, np.float32),
        create_example_reservoir(0, _FEATURE_COUNT),
    )


@jit_compatible
def create_canopy_linkage(scorer: CollectionScorer, matrix: FeatureMatrix) -> Linkage:
    """Compute the attribute weights of the canopy in `matrix`, and return its `Linkage`."""
    weights = compute_attribute_weights(matrix, scorer.frequencies)
    return create_linkage(scorer.ensemble, scorer.threshold, scorer.first_names_clash, weights)


@jit_inline
def score_pair(linkage: Linkage, sums_a: np.ndarray, sums_b: np.ndarray, min_score: float) -> float:
    """Return the score of two attribute maps, and offer their features to `linkage.examples`.

    The caller must have filled `linkage.overlap`. A score below `min_score` may be returned as
    minus infinity.
    """
    rule_offset = compute_rule_offset(sums_a, sums_b, linkage.overlap, linkage.first_names_clash)
    if rule_offset == -math.inf:
        return -math.inf
    if rule_offset != 0 and rule_offset + linkage.ensemble.upper_bounds[0] < min_score:
        return -math.inf
    write_features(sums_a, sums_b, linkage.overlap, linkage.canopy_features, linkage.feature_row)
    if rule_offset == 0:  # the trees need not learn what a rule decides
        collect_example(
            linkage.examples,
            linkage.feature_row,
            sums_a[LABEL].count,
            sums_b[LABEL].count,
            linkage.overlap[LABEL].pairs,
        )
    margin = predict_margin(linkage.ensemble, linkage.feature_row, min_score - rule_offset)
    return margin + rule_offset
