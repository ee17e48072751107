"""Training examples (section 5): the pairs that online grafting scores, and two per feedback."""

from typing import get_args

import numpy as np

from kbfeedback.experiments.config import Deviations, Experiment
from kbfeedback.experiments.grafting.attribute_maps import make_attribute_map, sum_attribute_maps
from kbfeedback.experiments.grafting.attributes import LABEL, EncodedCanopy
from kbfeedback.experiments.grafting.dense_maps import (
    DenseMap,
    add_entries,
    clear_map,
    compute_overlap,
    create_dense_map,
    update_sums,
)
from kbfeedback.experiments.grafting.features import FEATURE_DIRECTIONS
from kbfeedback.experiments.grafting.linkage import LinkageFunction, compute_linkage_score
from kbfeedback.experiments.grafting.tree import build_tree
from kbfeedback.experiments.simulated_user import (
    Feedback,
    FeedbackIntent,
    SimulatedUser,
    iter_rounds,
)
from kbfeedback.features.attribute_rows import AttributeRows
from kbfeedback.scoring.examples import WEIGHT_COLUMN, create_example_reservoir
from kbfeedback.utilities.jit import jit_kernel

FEEDBACK_EXAMPLE_WEIGHT = 10
"""The weight of a pair of nodes with ten mentions each, because feedback yields few examples."""


def generate_training_examples(
    canopy: EncodedCanopy,
    linkage: LinkageFunction,
    deviations: Deviations,
    max_tree_examples: int,
    max_rounds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return training examples for the labelled `canopy`, as rows of features, precision, weight.

    They are a sample of at most `max_tree_examples` of the pairs scored while building a tree,
    followed by the examples of up to `max_rounds` rounds of DETAILED feedback per experiment.
    """
    experiments = get_args(Experiment)
    tree_linkage = _attach_reservoir(linkage, max_tree_examples)
    feedback_linkage = _attach_reservoir(linkage, 2 * max_rounds * len(experiments))
    initial_tree = build_tree(canopy.rows, tree_linkage, deviations, rng)
    initial_tree.linkage = linkage  # stop sampling the pairs that the tree scores
    for experiment in experiments:
        tree = initial_tree.copy()
        user = SimulatedUser(canopy, experiment, "detailed", deviations, rng)
        for _, intent in iter_rounds(tree, user, max_rounds):
            if intent:
                feedback = user.build_feedback(intent)
                score_feedback_pairs(canopy, feedback_linkage, feedback, intent)
                tree.insert(feedback.packaging, feedback.payload)
    feedback_examples = feedback_linkage.examples.sampled_rows
    feedback_examples[:, WEIGHT_COLUMN] = FEEDBACK_EXAMPLE_WEIGHT
    return np.concatenate([tree_linkage.examples.sampled_rows, feedback_examples])


def _attach_reservoir(linkage: LinkageFunction, capacity: int) -> LinkageFunction:
    """Return a copy of `linkage` that samples up to `capacity` of the pairs that it scores."""
    return linkage._replace(examples=create_example_reservoir(capacity, len(FEATURE_DIRECTIONS)))


def score_feedback_pairs(
    canopy: EncodedCanopy, linkage: LinkageFunction, feedback: Feedback, intent: FeedbackIntent
) -> tuple[float, float]:
    """Return the scores of the paper's two examples, and offer both to `linkage.examples`.

    The first pairs the packaging with its destination. It has precision 1, so the packaging gets
    the destination's label. The second pairs the sum of destination and feedback with the target.
    """
    rows = canopy.rows
    destination = _sum_mention_maps(rows, intent.destination_mask)
    target = _sum_mention_maps(rows, intent.target_mask)
    destination_ids = destination["attribute"]
    label = make_attribute_map(destination_ids[rows.kinds[destination_ids] == LABEL])
    labelled_packaging = sum_attribute_maps(feedback.packaging, label)
    updated_destination = sum_attribute_maps(destination, feedback.packaging, feedback.payload)
    scratch_a = create_dense_map(len(rows.kinds))
    scratch_b = create_dense_map(len(rows.kinds))
    return (
        _score_maps(linkage, scratch_a, scratch_b, labelled_packaging, destination),
        _score_maps(linkage, scratch_a, scratch_b, updated_destination, target),
    )


def _sum_mention_maps(rows: AttributeRows, mention_mask: np.ndarray) -> np.ndarray:
    """Return the sum of the attribute maps of the mentions in `mention_mask`."""
    return sum_attribute_maps(make_attribute_map(rows.ids[mention_mask[rows.row_indices]]))


@jit_kernel
def _score_maps(
    linkage: LinkageFunction,
    scratch_a: DenseMap,
    scratch_b: DenseMap,
    entries_a: np.ndarray,
    entries_b: np.ndarray,
) -> float:
    """Return the linkage score of the maps `entries_a` and `entries_b`."""
    for dense_map, entries in ((scratch_a, entries_a), (scratch_b, entries_b)):
        clear_map(dense_map)
        add_entries(dense_map, linkage.attribute_table, entries)
        update_sums(dense_map, linkage.attribute_table)
    compute_overlap(scratch_a, linkage.attribute_table, entries_b, linkage.overlap)
    return compute_linkage_score(linkage, scratch_a.sums, scratch_b.sums)
