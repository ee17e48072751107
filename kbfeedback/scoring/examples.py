"""Training examples, collected from the pairs that a clustering algorithm scores."""

from typing import NamedTuple

import numpy as np

from kbfeedback.utilities.jit import jit_compatible, jit_inline, jit_internal

# An example is a row of features, followed by these two columns.
PRECISION_COLUMN = -2
"""The regression target: the share of labelled mention pairs across the sides that match."""
WEIGHT_COLUMN = -1

_FIBONACCI_HASH_MULTIPLIER = 0x9E3779B97F4A7C15


class ExampleReservoir(NamedTuple):
    """A uniform sample of at most `len(rows)` examples, kept by reservoir sampling."""

    rows: np.ndarray
    seen_count: np.ndarray
    """The number of examples offered, in an array of one item so that compiled code can update it."""

    @property
    def sampled_rows(self) -> np.ndarray:
        """The rows that are filled."""
        return self.rows[: self.seen_count[0]]


@jit_compatible
def create_example_reservoir(capacity: int, feature_count: int) -> ExampleReservoir:
    """Return an empty reservoir for `capacity` examples. With 0, no examples are stored."""
    rows = np.zeros((capacity, feature_count + 2), np.float32)
    return ExampleReservoir(rows, np.zeros(1, np.int64))


@jit_inline
def collect_example(
    examples: ExampleReservoir,
    feature_row: np.ndarray,
    labelled_count_a: float,
    labelled_count_b: float,
    matching_pair_count: float,
) -> None:
    """Offer the `feature_row` of two sides to `examples`, if both have labelled mentions.

    `matching_pair_count` is the number of mention pairs across the sides with the same label.
    """
    pair_count = labelled_count_a * labelled_count_b
    if pair_count > 0:
        # The harmonic mean of the sizes: a wrong merge of large sides misassigns more mentions.
        weight = 2 * pair_count / (labelled_count_a + labelled_count_b)
        _sample_example(examples, feature_row, matching_pair_count / pair_count, weight)


@jit_internal
def _sample_example(
    examples: ExampleReservoir, feature_row: np.ndarray, precision: float, weight: float
) -> None:
    """Run one step of reservoir sampling, with a hash of the counter as the random number."""
    index = examples.seen_count[0]
    examples.seen_count[0] += 1
    if index >= len(examples.rows):
        hashed = np.uint64(index) * np.uint64(_FIBONACCI_HASH_MULTIPLIER) >> np.uint64(24)
        index = np.int64(hashed) % (index + 1)
    if index < len(examples.rows):
        for feature in range(len(feature_row)):
            examples.rows[index, feature] = feature_row[feature]
        examples.rows[index, PRECISION_COLUMN] = precision
        examples.rows[index, WEIGHT_COLUMN] = weight
