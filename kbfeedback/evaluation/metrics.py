"""Metrics that compare an inferred partition with the true one."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from kbfeedback.utilities.labels import encode_labels


class PrecisionRecall(NamedTuple):
    """A precision and a recall, both between 0 and 1."""

    precision: float
    recall: float

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall, or 0 if both are 0."""
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


def _count_ordered_pairs(sizes: np.ndarray) -> int:
    """Return the number of ordered pairs of distinct items within sets of `sizes`."""
    return int(sizes @ (sizes - 1))


class ContingencyTable:
    """The non-empty cells of the contingency table of inferred against true entities.

    `inferred` and `truth` have one small non-negative label per mention; see `encode_labels`.
    Cell `i` has `cell_counts[i]` mentions with the labels `inferred_labels[i]` and `true_labels[i]`.
    """

    def __init__(self, inferred: np.ndarray, truth: np.ndarray) -> None:
        self.inferred_sizes = np.bincount(inferred)
        self.true_sizes = np.bincount(truth)
        column_count = len(self.true_sizes)
        cells, self.cell_counts = np.unique(
            inferred.astype(np.int64) * column_count + truth, return_counts=True
        )
        self.inferred_labels, self.true_labels = np.divmod(cells, column_count)

    @property
    def edit_count(self) -> int:
        """The minimum number of splits and merges that turn the inferred partition into the true one."""
        entity_count = np.count_nonzero(self.inferred_sizes) + np.count_nonzero(self.true_sizes)
        return int(2 * len(self.cell_counts) - entity_count)

    @property
    def pairwise(self) -> PrecisionRecall:
        """Precision and recall over pairs of mentions. Each is 1 if it has no pairs to count."""
        correct_pairs = _count_ordered_pairs(self.cell_counts)
        inferred_pairs = _count_ordered_pairs(self.inferred_sizes)
        true_pairs = _count_ordered_pairs(self.true_sizes)
        return PrecisionRecall(
            precision=correct_pairs / inferred_pairs if inferred_pairs else 1.0,
            recall=correct_pairs / true_pairs if true_pairs else 1.0,
        )

    @property
    def b3(self) -> PrecisionRecall:
        """Precision and recall averaged over mentions (Bagga and Baldwin, 1998)."""
        weights = self.cell_counts**2 / self.cell_counts.sum()
        return PrecisionRecall(
            float((weights / self.inferred_sizes[self.inferred_labels]).sum()),
            float((weights / self.true_sizes[self.true_labels]).sum()),
        )

    @property
    def misassigned_count(self) -> int:
        """The number of mentions outside the best one-to-one matching of the two partitions."""
        rows, columns = encode_labels(self.inferred_labels), encode_labels(self.true_labels)
        table = np.zeros((rows.max() + 1, columns.max() + 1), dtype=np.int64)
        table[rows, columns] = self.cell_counts
        return int(table.sum() - table[linear_sum_assignment(table, maximize=True)].sum())
