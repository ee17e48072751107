"""The linkage function `g` of section 2.2, and its threshold."""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.experiments.config import Deviations
from kbfeedback.experiments.grafting.attribute_maps import OVERLAP_DTYPE
from kbfeedback.experiments.grafting.attributes import KINDS, LABEL
from kbfeedback.experiments.grafting.features import FEATURE_DIRECTIONS, write_features
from kbfeedback.experiments.grafting.rules import RuleSettings, compute_rule_adjustment
from kbfeedback.scoring.boosted_trees import Ensemble, predict_margin
from kbfeedback.scoring.examples import ExampleReservoir, collect_example, create_example_reservoir
from kbfeedback.utilities.jit import jit_inline

_MAX_EXPONENT = 700.0
"""`math.exp` overflows for slightly larger arguments."""


class LinkageFunction(NamedTuple):
    """The linkage function for one canopy. It has scratch buffers, so it is not thread-safe."""

    ensemble: Ensemble
    rules: RuleSettings
    raw_margins: bool
    """Whether scores are margins. Otherwise they are predicted precisions, between 0 and 1."""
    threshold: float
    """On the same scale as the scores."""
    attribute_table: np.ndarray
    overlap: np.ndarray
    """Scratch buffer for the per-kind overlap of the pair being scored."""
    feature_row: np.ndarray
    """Scratch buffer for the features of the pair being scored."""
    examples: ExampleReservoir
    """A sample of the scored pairs. Its capacity is 0 except in training."""


def create_linkage_function(
    ensemble: Ensemble,
    margin_threshold: float,
    first_name_conflict_penalty: float,
    attribute_table: np.ndarray,
    deviations: Deviations,
) -> LinkageFunction:
    """Return the linkage function for the canopy that `attribute_table` describes.

    `margin_threshold` is converted to a precision unless `deviations.raw_margins` is set.
    """
    threshold = margin_threshold
    if not deviations.raw_margins:
        threshold = _compute_sigmoid.py_func(margin_threshold)  # type: ignore[attr-defined]
    return LinkageFunction(
        ensemble=ensemble,
        rules=RuleSettings(
            deviations.title_rules,
            deviations.keyword_term,
            deviations.name_rules,
            float(first_name_conflict_penalty),
        ),
        raw_margins=deviations.raw_margins,
        threshold=float(threshold),
        attribute_table=attribute_table,
        overlap=np.zeros(len(KINDS), OVERLAP_DTYPE),
        feature_row=np.zeros(len(FEATURE_DIRECTIONS), np.float32),
        examples=create_example_reservoir(0, len(FEATURE_DIRECTIONS)),
    )


@jit_inline
def compute_linkage_score(
    linkage: LinkageFunction, sums_a: np.ndarray, sums_b: np.ndarray
) -> float:
    """Return the score of two maps, given their per-kind sums.

    `linkage.overlap` must already contain their overlap. Unless a rule vetoes the pair, it is also
    offered to `linkage.examples`.
    """
    margin = compute_rule_adjustment(linkage.rules, sums_a, sums_b, linkage.overlap)
    if margin > -math.inf:
        write_features(sums_a, sums_b, linkage.overlap, linkage.feature_row)
        same_label_pair_count = linkage.overlap[LABEL].pairs
        collect_example(
            linkage.examples,
            linkage.feature_row,
            sums_a[LABEL].count,
            sums_b[LABEL].count,
            same_label_pair_count,
        )
        margin += predict_margin(linkage.ensemble, linkage.feature_row, -math.inf)
    return margin if linkage.raw_margins else _compute_sigmoid(margin)


@jit_inline
def _compute_sigmoid(margin: float) -> float:
    """Return the predicted precision for `margin`."""
    return 1 / (1 + math.exp(min(-margin, _MAX_EXPONENT)))
