"""Boosted trees, flattened to full binary trees of equal depth so that scoring has no branches."""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.utilities.jit import create_record_dtype, jit_inline

MIN_DEPTH = 4
MAX_DEPTH = 7
ROUNDING_TOLERANCE = 1e-9
SPLIT_DTYPE = create_record_dtype([("feature", "u4"), ("threshold", "f4")])


class Ensemble(NamedTuple):
    """Boosted trees as arrays. `splits` and `leaf_values` have the shape `(trees, 2**depth)`."""

    splits: np.ndarray
    """Each tree in heap order: the root is node 1, and a feature value above the threshold of
    node `i` leads to node `2i + 1`, any other to `2i`."""
    leaf_values: np.ndarray
    upper_bounds: np.ndarray
    """Per tree, the maximum that it and all later trees can add to the margin."""

    @classmethod
    def from_trees(cls, splits: np.ndarray, leaf_values: np.ndarray) -> Ensemble:
        """Return the ensemble of `splits` and `leaf_values`, with its upper bounds computed."""
        upper_bounds = np.cumsum(leaf_values.max(axis=1)[::-1])[::-1] + ROUNDING_TOLERANCE
        return cls(splits, leaf_values, upper_bounds)


def allocate_trees(tree_count: int, depth: int = MIN_DEPTH) -> tuple[np.ndarray, np.ndarray]:
    """Return `splits` that always lead left, and zeroed `leaf_values`, for an `Ensemble`."""
    splits = np.zeros((tree_count, 1 << depth), SPLIT_DTYPE)
    splits["threshold"] = np.inf
    return splits, np.zeros((tree_count, 1 << depth))


@jit_inline
def predict_margin(ensemble: Ensemble, feature_row: np.ndarray, min_margin: float) -> float:
    """Return the sum of the trees' outputs, or minus infinity once it cannot reach `min_margin`.

    No sigmoid is applied, so that strong matches stay comparable.
    """
    margin = 0.0
    leaf_count = np.uint64(ensemble.leaf_values.shape[1])
    for tree in range(len(ensemble.leaf_values)):
        if margin + ensemble.upper_bounds[tree] < min_margin:
            return -math.inf
        node = np.uint64(1)
        for _ in range(MIN_DEPTH):  # unrolled by the compiler
            node = _select_child(ensemble, tree, node, feature_row)
        while node < leaf_count:
            node = _select_child(ensemble, tree, node, feature_row)
        margin += ensemble.leaf_values[tree, node - leaf_count]
    return margin


@jit_inline
def _select_child(
    ensemble: Ensemble, tree: int, node: np.uint64, feature_row: np.ndarray
) -> np.uint64:
    """Return the heap index of the child of `node` to which `feature_row` leads."""
    split = ensemble.splits[tree, node]
    # Unlike `2 * node`, `node + node` stays unsigned.
    return node + node + np.uint64(feature_row[split.feature] > split.threshold)
