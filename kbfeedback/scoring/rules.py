"""The hard constraints and the name penalty that are added to the learned margin."""

import math

import numpy as np

from kbfeedback.features.attributes import (
    BYLINE,
    CANOPY,
    FIRST_NAME,
    MIDDLE_INITIAL,
    MIDDLE_NAME,
    MIDDLE_POSITION,
    PAPER,
    SCHEME,
    SUFFIX,
    TITLE,
)
from kbfeedback.utilities.jit import jit_inline

FIRST_NAMES_CLASH_PENALTY = 15.0
"""Subtracted if two entities both have first names or middle names, and share none.

Labelled data has too few colleagues with the same initial and family name for the trees to learn
this. A model may have a lower value, if its training data shows first names to be unreliable.
"""


@jit_inline
def has_disjoint_attributes(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, kind: int
) -> bool:
    """Return whether two attribute maps both have attributes of `kind`, and share none."""
    return bool(sums_a[kind].count * sums_b[kind].count > 0 and overlap[kind].pairs == 0)


@jit_inline
def compute_rule_offset(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, first_names_clash: float
) -> float:
    """Return the value to add to the margin of two attribute maps.

    It is minus infinity if they must not be merged, `-first_names_clash` if their given names
    conflict, and otherwise 0.
    """
    is_disowned = overlap[TITLE].conflicts > 0
    # Two different bylines of one paper, as opposed to one byline that is listed twice.
    are_coauthors = overlap[PAPER].pairs > overlap[BYLINE].pairs
    # Mentions with equal ids are merged beforehand, so two sides with a scheme differ in their ids.
    have_different_ids = overlap[SCHEME].pairs > 0
    if is_disowned or are_coauthors or have_different_ids:
        return -math.inf
    for kind in (SUFFIX, CANOPY):
        if has_disjoint_attributes(sums_a, sums_b, overlap, kind):
            return -math.inf
    given_names_conflict = (
        has_disjoint_attributes(sums_a, sums_b, overlap, FIRST_NAME)
        or has_disjoint_attributes(sums_a, sums_b, overlap, MIDDLE_INITIAL)
        or overlap[MIDDLE_POSITION].pairs > 1.9 * overlap[MIDDLE_NAME].pairs  # half or more differ
    )
    return -first_names_clash if given_names_conflict else 0.0
