"""LightGBM boosters in text form, and their conversion to an `Ensemble` for compiled code."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kbfeedback.scoring.boosted_trees import MAX_DEPTH, MIN_DEPTH, Ensemble, allocate_trees
from kbfeedback.scoring.rules import FIRST_NAMES_CLASH_PENALTY


class TrainedClassifier(NamedTuple):
    """The learned parameters of a linkage function."""

    booster: str
    """The model in LightGBM's text format."""
    threshold: float
    """The minimum margin at which two entities are merged."""
    first_names_clash: float
    """The penalty for conflicting given names; see `FIRST_NAMES_CLASH_PENALTY`."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields under the keys that model files store."""
        return {
            "threshold": self.threshold,
            "first_names_clash": self.first_names_clash,
            "lightgbm": self.booster.splitlines(),
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> TrainedClassifier:
        """Parse the output of `to_json`. Models of format 1 get the default `first_names_clash`."""
        threshold = float(content["threshold"])
        clash_penalty = abs(float(content.get("first_names_clash", FIRST_NAMES_CLASH_PENALTY)))
        if not math.isfinite(threshold + clash_penalty):
            raise ValueError(
                "`threshold` and `first_names_clash` must be finite; "
                f"got {threshold} and {clash_penalty}"
            )
        return cls("\n".join(content["lightgbm"]), threshold, clash_penalty)


def flatten_booster(booster: str, feature_names: Iterable[str]) -> Ensemble:
    """Parse LightGBM's model text `booster`, so that scoring does not need to import LightGBM.

    `feature_names` are the columns of the rows to be scored, which are matched by name to the
    booster's features. Raise ValueError if a tree is too deep or splits on an unknown feature.
    """
    trees_text, _, _ = booster.partition("\nend of trees")
    header, *tree_blocks = trees_text.split("\nTree=")
    if not tree_blocks:
        raise ValueError("the booster has no trees")
    column_by_name = {name: column for column, name in enumerate(feature_names)}
    column_by_feature = {
        str(feature): column_by_name[name]
        for feature, name in enumerate(_parse_fields(header)["feature_names"])
        if name in column_by_name
    }
    trees = list(map(_parse_fields, tree_blocks))
    depths = [_compute_depth(fields, tree) for tree, fields in enumerate(trees)]
    splits, leaf_values = allocate_trees(len(trees), max(MIN_DEPTH, *depths))
    for tree, fields in enumerate(trees):
        _flatten_tree(fields, column_by_feature, splits[tree], leaf_values[tree])
    return Ensemble.from_trees(splits, leaf_values)


def _flatten_tree(
    fields: Mapping[str, list[str]],
    column_by_feature: Mapping[str, int],
    splits: np.ndarray,
    leaf_values: np.ndarray,
) -> None:
    """Write the LightGBM tree `fields` to one tree's `splits` and `leaf_values`, in heap order."""
    leaf_count = len(leaf_values)
    # LightGBM numbers the splits from 0, and refers to leaf `i` as `~i`.
    root = 0 if fields["split_feature"] else ~0
    pending = [(root, 1)]
    while pending:
        node, heap_index = pending.pop()
        if node < 0:
            while heap_index < leaf_count:  # the unused splits below a leaf always lead left
                heap_index *= 2
            leaf_values[heap_index - leaf_count] = float(fields["leaf_value"][~node])
            continue
        feature = fields["split_feature"][node]
        threshold = float(fields["threshold"][node])
        if feature not in column_by_feature:
            raise ValueError(f"a tree splits on unknown feature {feature}")
        rounded = np.float32(threshold)  # features are single precision, so round down
        if float(rounded) > threshold:
            rounded = np.nextafter(rounded, np.float32(-np.inf))
        splits[heap_index] = column_by_feature[feature], rounded
        pending.append((int(fields["left_child"][node]), 2 * heap_index))
        pending.append((int(fields["right_child"][node]), 2 * heap_index + 1))


def _compute_depth(fields: Mapping[str, list[str]], tree_index: int) -> int:
    """Return the depth of the LightGBM tree `fields`, or raise ValueError above `MAX_DEPTH`."""
    level = [0] if fields["split_feature"] else []
    for depth in range(MAX_DEPTH + 1):
        if not level:
            return depth
        children = (
            int(fields[side][node]) for node in level for side in ("left_child", "right_child")
        )
        level = [child for child in children if child >= 0]
    raise ValueError(f"tree {tree_index} exceeds the maximum depth of {MAX_DEPTH}")


def _parse_fields(block: str) -> dict[str, list[str]]:
    """Return the space-separated values of each `key=values` line of `block`."""
    lines = (line.partition("=") for line in block.splitlines())
    return {key: values.split() for key, _, values in lines}


def build_cosine_ensemble(feature_names: Iterable[str]) -> Ensemble:
    """Return the initial ensemble for training: a step function of the feature `cosine`.

    Its margin crosses zero at a weak match.
    """
    thresholds = np.geomspace(0.005, 0.9, 32)
    splits, leaf_values = allocate_trees(len(thresholds))
    splits["feature"][:, 1] = list(feature_names).index("cosine")
    splits["threshold"][:, 1] = thresholds
    # Each tree has only a root split, which leads to the leftmost leaf of either half.
    leaf_values[:, 0] = -0.15
    leaf_values[:, 1 << (MIN_DEPTH - 1)] = 0.15
    return Ensemble.from_trees(splits, leaf_values)
