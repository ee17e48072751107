"""The score of a forest (Wick et al., section 3): a factor on each edge, and a cost for each node.

An edge compares a child with the remainder of its parent: the parent without the child's subtree.
"""

import math

from kbfeedback.entity_linking.corpus import (
    BAG_COUNT,
    CONTEXT_BAG,
    MENTIONS_BAG,
    NAME_BAG,
    WEIGHT_SCALE,
)
from kbfeedback.entity_linking.hierarchical.forest import (
    LINEAR,
    SATURATED,
    Forest,
    compute_squared_weight,
    find_root,
)
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE, is_ancestor_or_self

KNOWN_TOKEN_WEIGHT = 0.2
"""A name bag fully covers a token whose weight is at least this fraction of the bag's norm."""

_MIN_NAME_SIMILARITY = 1e-3
"""The lower bound on a name's cosine and coverage, which keeps its score finite."""


@jit_kernel
def _compare_bags(
    forest: Forest, child: int, parent: int, bag: int, is_descendant: bool, scaling: int
) -> tuple[float, float, float]:
    """Return the dot product of `bag` in `child` and in the remainder of `parent`, and both norms.

    `is_descendant` says whether the sums of `parent` currently include `child`.
    """
    smaller_bag = forest.bags[BAG_COUNT * child + bag]
    larger_bag = forest.bags[BAG_COUNT * parent + bag]
    if len(smaller_bag) > len(larger_bag):
        smaller_bag, larger_bag = larger_bag, smaller_bag
    child_squared_norm = forest.nodes[child].squared_norms[scaling, bag]
    remainder_squared_norm = forest.nodes[parent].squared_norms[scaling, bag]
    dot_product = 0.0
    for feature, weight in smaller_bag.items():
        other_weight = larger_bag.get(feature, 0) + 0  # `+ 0` makes numba drop the Optional type
        if other_weight:
            if is_descendant:  # then `smaller_bag` is the child's
                parent_square = compute_squared_weight(other_weight, scaling)
                other_weight -= weight
                remainder_square = compute_squared_weight(other_weight, scaling)
                remainder_squared_norm += remainder_square - parent_square
            dot_product += math.sqrt(
                compute_squared_weight(weight, scaling)
                * compute_squared_weight(other_weight, scaling)
            )
    # Weights are integers, so a squared norm below 0.5 is the rounding error of an empty bag.
    remainder_norm = math.sqrt(remainder_squared_norm) if remainder_squared_norm > 0.5 else 0.0
    return dot_product, math.sqrt(child_squared_norm), remainder_norm


@jit_kernel
def _score_names(forest: Forest, child: int, root: int) -> float:
    """Return the name score of `child` in the entity `root`: 0 for equal names, else negative.

    The side with the page, or else the larger side, is the reference, and should cover the tokens of
    the other. So `Ohio` costs little under `Ohio State`, and the reverse costs more.
    """
    nodes = forest.nodes
    weights = forest.weights
    is_descendant = is_ancestor_or_self(nodes, root, child)
    dot_product, child_norm, remainder_norm = _compare_bags(
        forest, child, root, NAME_BAG, is_descendant, LINEAR
    )
    has_page = nodes[child].page_count + nodes[root].page_count > 0
    is_child_reference = nodes[child].page_count > 0 if has_page else child_norm > remainder_norm
    root_bag = forest.bags[BAG_COUNT * root + NAME_BAG]
    coverage = 0.0
    if dot_product > 0:
        for feature, weight in forest.bags[BAG_COUNT * child + NAME_BAG].items():
            remainder_weight = root_bag.get(feature, 0) - (weight if is_descendant else 0)
            child_value = weight / child_norm
            remainder_value = remainder_weight / remainder_norm
            reference_value = child_value if is_child_reference else remainder_value
            other_value = remainder_value if is_child_reference else child_value
            coverage += other_value * other_value * min(reference_value / KNOWN_TOKEN_WEIGHT, 1)
    cosine = dot_product / (child_norm * remainder_norm)
    score = weights.name * math.log(max(cosine, _MIN_NAME_SIMILARITY))
    score -= weights.foreign_name * (1 / max(coverage, _MIN_NAME_SIMILARITY) - 1)
    return score if has_page else score * weights.unlinked_name


@jit_kernel
def score_edge(forest: Forest, child: int, parent: int) -> float:
    """Return the compatibility of `child` with the remainder of `parent`. The edge need not exist.

    Names are compared with the whole entity, so that a sub-entity cannot hide a mismatched name.
    """
    child_node = forest.nodes[child]
    parent_node = forest.nodes[parent]
    weights = forest.weights
    is_descendant = is_ancestor_or_self(forest.nodes, parent, child)
    remainder_leaf_count = parent_node.leaf_count - (child_node.leaf_count if is_descendant else 0)
    remainder_page_count = parent_node.page_count - (child_node.page_count if is_descendant else 0)
    score = _score_names(forest, child, find_root(forest.nodes, parent))

    # A single leaf is best matched on all of an entity's words. Two larger entities differ most in
    # their most frequent words.
    scaling = SATURATED if min(child_node.leaf_count, remainder_leaf_count) == 1 else LINEAR
    evidence_weight = 0.0
    total_dot_product = 0.0
    for bag, bag_weight in ((CONTEXT_BAG, 1.0), (MENTIONS_BAG, weights.mentions)):
        dot_product, child_norm, remainder_norm = _compare_bags(
            forest, child, parent, bag, is_descendant, scaling
        )
        if child_norm > 0 and remainder_norm > 0:  # an empty bag is no evidence
            padded_norm = max(child_norm, remainder_norm) + weights.shrinkage * WEIGHT_SCALE
            score += bag_weight * dot_product / (min(child_norm, remainder_norm) * padded_norm)
            evidence_weight += bag_weight
            total_dot_product += dot_product

    # If the contexts share no word, saving the cost of a root must not cause a merge. That is common
    # for a single mention, so its penalty is lower, and an exact name can still attach it.
    if evidence_weight and not total_dot_product:
        is_child_mention = child_node.leaf_count == 1 and child_node.page_count == 0
        is_remainder_mention = remainder_leaf_count == 1 and remainder_page_count == 0
        score -= weights.root * (weights.silence if is_child_mention or is_remainder_mention else 1)

    child_size = child_node.leaf_count + child_node.page_count * weights.page_size
    remainder_size = parent_node.leaf_count + parent_node.page_count * weights.page_size
    if is_descendant:
        remainder_size -= child_size
    child_reliability = child_size / (child_size + weights.half_size)
    reliability = child_reliability * remainder_size / (remainder_size + weights.half_size)
    return score - evidence_weight * weights.shift * math.sqrt(reliability)


@jit_kernel
def get_node_cost(forest: Forest, node: int, is_root: bool) -> float:
    """Return the cost of `node` as a root, or else as a child, where a leaf costs nothing."""
    if is_root:
        return forest.weights.root
    return forest.weights.sub_entity if forest.nodes[node].child_count else 0.0


@jit_kernel
def score_forest(forest: Forest) -> float:
    """Return the exact score of `forest`, computed from its incrementally maintained sums."""
    total = 0.0
    for node in range(len(forest.nodes)):
        if forest.nodes[node].leaf_count:
            parent = forest.nodes[node].parent
            total -= get_node_cost(forest, node, is_root=parent == NO_NODE)
            if parent != NO_NODE:
                total += score_edge(forest, node, parent)
    return total
