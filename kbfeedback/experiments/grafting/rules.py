"""The three deviations that adjust the learned margin. The paper's linkage function has none."""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.experiments.grafting.attributes import (
    BYLINE,
    FIRST_NAME,
    KEYWORD,
    PAPER,
    SUFFIX,
    TITLE,
)
from kbfeedback.features.feature_rows import divide_or_zero
from kbfeedback.scoring.rules import has_disjoint_attributes
from kbfeedback.utilities.jit import jit_inline

SHARED_TITLE_BONUS = 100.0
KEYWORD_TERM_WEIGHT = 30.0


class RuleSettings(NamedTuple):
    """The enabled rules, named as in `Deviations`, and the penalty that `name_rules` applies."""

    title_rules: bool
    keyword_term: bool
    name_rules: bool
    first_name_conflict_penalty: float


@jit_inline
def compute_rule_adjustment(
    rules: RuleSettings, sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray
) -> float:
    """Return the value to add to the margin of two maps, or minus infinity to veto their merge."""
    title_overlap = overlap[TITLE]
    if rules.title_rules and title_overlap.denied_a + title_overlap.denied_b > 0:
        return -math.inf
    adjustment = 0.0
    shares_title = rules.title_rules and title_overlap.pairs > 0
    if shares_title:
        adjustment += SHARED_TITLE_BONUS
    if rules.keyword_term:
        adjustment += _compute_keyword_term(sums_a, sums_b, overlap)
    if rules.name_rules:
        has_byline_conflict = overlap[PAPER].pairs > overlap[BYLINE].pairs  # two bylines of a paper
        has_suffix_conflict = has_disjoint_attributes(sums_a, sums_b, overlap, SUFFIX)
        if not shares_title and (has_byline_conflict or has_suffix_conflict):
            return -math.inf
        if has_disjoint_attributes(sums_a, sums_b, overlap, FIRST_NAME):
            adjustment -= rules.first_name_conflict_penalty
    return adjustment


@jit_inline
def _compute_keyword_term(sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray) -> float:
    """Return the margin term for the mean weight of one map's payloads on the other's keywords.

    Denials accumulate without limit. An assertion counts at most once, and a positive mean is
    raised to the fourth power. Assertions therefore attract a node if they name nearly all of its
    keywords, but not another entity that shares a few.
    """
    keyword_overlap = overlap[KEYWORD]
    mean_a = divide_or_zero(keyword_overlap.payload_a, sums_b[KEYWORD].packaging_rarity)
    mean_b = divide_or_zero(keyword_overlap.payload_b, sums_a[KEYWORD].packaging_rarity)
    mean = max(mean_a, mean_b, 0.0) + min(mean_a, mean_b, 0.0)
    # `mean ** 4` could round differently.
    return KEYWORD_TERM_WEIGHT * (mean * mean * mean * mean if mean > 0 else mean)
