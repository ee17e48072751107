"""The probability that a review candidate is an error, and its priority."""

import math
from typing import NamedTuple

from kbfeedback.kb.schemas.explanations import MISSED_MERGE, WRONG_MERGE

MIN_PRIORITY = 0.2
"""An item with a lower priority is seldom worth a curator's time."""
CROSS_CANOPY_PENALTY = 1.0
"""Subtracted from the margin of related names in two canopies, which are less often one person."""
MAX_MARGIN = 9.0
"""Margins are clipped to this magnitude. A larger drop from given names means that they conflict."""

COEFFICIENTS = {
    MISSED_MERGE: (-2.96, 0.03, 0.89, -0.01, -0.02, -0.2, 0.01, 0.67, -0.4),
    WRONG_MERGE: (0.33, -1.57, 0.56, 0.0, 0.0, 0.23, -0.13, -0.12, 0.19),
}
"""Of a logistic regression on `ReviewFeatures.to_terms`. `scripts/calibrate_review.py` fits them."""


class ReviewFeatures(NamedTuple):
    """The features of two groups of mentions that may be wrongly merged or wrongly apart."""

    margin: float
    margin_without_given_names: float
    """Given names are often wrong in the data."""
    margin_below_best: float
    """How far `margin_without_given_names` is below that of the smaller group's best match."""
    smaller_size: int
    larger_size: int
    canopy_mention_count: int
    canopy_entity_count: int

    def to_terms(self) -> list[float]:
        """Return the regression's inputs, starting with the intercept."""
        margins = self.margin, self.margin_without_given_names, self.margin_below_best
        sizes = (
            self.smaller_size,
            self.larger_size,
            self.canopy_mention_count,
            self.canopy_entity_count,
        )
        has_name_conflict = self.margin < self.margin_without_given_names - MAX_MARGIN
        clipped_margins = (min(max(margin, -MAX_MARGIN), MAX_MARGIN) for margin in margins)
        return [1.0, *clipped_margins, has_name_conflict, *map(math.log, sizes)]


def estimate_error_probability(kind: str, features: ReviewFeatures) -> float:
    """Return the probability that a candidate with `features` is an error of `kind`."""
    logit = sum(
        weight * term for weight, term in zip(COEFFICIENTS[kind], features.to_terms(), strict=True)
    )
    return 1 / (1 + math.exp(-logit))


def compute_priority(kind: str, features: ReviewFeatures) -> float:
    """Return the error probability times a weight that is 1 for one mention and grows slowly with more."""
    return estimate_error_probability(kind, features) * (1 + math.log10(features.smaller_size) / 2)
