"""Entities as trees (Wick et al., section 3): each node's bags are the sums of its children's."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.typed import Dict, List

from kbfeedback.entity_linking.corpus import BAG_COUNT, NAME_BAG, WEIGHT_SCALE, Corpus
from kbfeedback.utilities.jit import create_record_dtype, jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE, is_ancestor_or_self

SATURATION_WEIGHT = 8
"""Under `SATURATED` scaling, weights above this many `WEIGHT_SCALE` grow about as a square root."""
SCALING_COUNT = 2
LINEAR, SATURATED = range(SCALING_COUNT)

NODE_DTYPE = create_record_dtype(
    [
        ("parent", "i8"),
        ("child_count", "i8"),
        ("child_index_sum", "i8"),  # identifies the last child, given all the others
        ("leaf_count", "i8"),  # 0 for a free node
        ("page_count", "i8"),
        ("squared_norms", "f8", (SCALING_COUNT, BAG_COUNT)),
    ]
)


class FactorWeights(NamedTuple):
    """The parameters of the model. Field names are the keys of `configs/linking.yaml`."""

    name: float
    """The weight of the name bag, where the context bag has weight 1."""
    mentions: float
    """The weight of the bag of other mentions."""
    foreign_name: float
    """The cost of a name of which the entity's name covers half. It rises steeply with less."""
    unlinked_name: float
    """The multiplier of the name score in an entity without a page."""
    page: float
    """The weight of a page's context and other mentions, where a mention has weight 1."""
    page_name: float
    """The weight of a page's name. It takes as many mentions to add another name to the entity."""
    shrinkage: float
    """Added to the norm of the larger bag, so that a match with few mentions scores low."""
    shift: float
    """The cosine that two large entities need to merge. Smaller ones are noisier, and need less."""
    half_size: float
    """The leaf count at which two entities need half of `shift`."""
    page_size: float
    """The number of leaves that a page adds to that count."""
    silence: float
    """The fraction of `root` that a single mention costs under a parent with no word in common."""
    root: float
    """The cost of each entity."""
    sub_entity: float
    """The cost of each internal node below a root."""


class Forest(NamedTuple):
    """The mutable state of inference. The leaves have the lowest node indices."""

    nodes: np.ndarray
    """Records of `NODE_DTYPE`."""
    bags: Any
    """`bags[BAG_COUNT * node + bag]` is a typed dict from feature id to weight."""
    free_node_stack: np.ndarray
    """Element 0 is the stack size. The unused internal nodes follow."""
    weights: FactorWeights


@jit_kernel
def compute_squared_weight(weight: int, scaling: int) -> float:
    """Return what `weight` adds to a bag's squared norm under `scaling`, `LINEAR` or `SATURATED`."""
    # Multiplying by `scaling`, which is 0 or 1, avoids a branch in the innermost loops.
    return float(weight) * weight / (1 + scaling * weight / (SATURATION_WEIGHT * WEIGHT_SCALE))


@jit_kernel
def build_forest(
    corpus: Corpus, leaves: np.ndarray, parents: np.ndarray, weights: FactorWeights
) -> Forest:
    """Return the forest in which node `i` is the corpus leaf `leaves[i]`.

    `parents` has the parent or `NO_NODE` of all `2 * len(leaves) + 1` nodes, including free ones.
    """
    nodes = np.zeros(len(parents), NODE_DTYPE)
    bags = List()
    for node in range(len(nodes)):
        nodes[node].parent = parents[node]
        for _ in range(BAG_COUNT):
            bags.append(Dict.empty(types.int32, types.int64))
    free_nodes = np.zeros(len(nodes) - len(leaves) + 1, np.int64)
    forest = Forest(nodes, bags, free_nodes, weights)
    for node in range(len(nodes)):
        if parents[node] != NO_NODE:
            nodes[parents[node]].child_count += 1
            nodes[parents[node]].child_index_sum += node
    for node, leaf in enumerate(leaves):
        is_page = leaf < corpus.page_count
        nodes[node].leaf_count = 1
        nodes[node].page_count = is_page
        for index in range(corpus.offsets[leaf], corpus.offsets[leaf + 1]):
            feature = corpus.feature_ids[index]
            bag = corpus.bag_by_feature[feature]
            weight = corpus.weights[index]
            if is_page:
                weight = round(weight * (weights.page_name if bag == NAME_BAG else weights.page))
            bags[BAG_COUNT * node + bag][feature] = weight
            for scaling in range(SCALING_COUNT):
                nodes[node].squared_norms[scaling, bag] += compute_squared_weight(weight, scaling)
        _propagate_bags(forest, node, parents[node], NO_NODE, 1)
    for node in range(len(leaves), len(nodes)):
        if nodes[node].child_count == 0:
            free_nodes[0] += 1
            free_nodes[free_nodes[0]] = node
    return forest


@jit_kernel
def _propagate_bags(forest: Forest, source: int, node: int, stop: int, sign: int) -> None:
    """Add `sign` times the bags and counts of `source` to `node` and its ancestors below `stop`."""
    nodes = forest.nodes
    while node != stop:
        for bag in range(BAG_COUNT):
            sums = forest.bags[BAG_COUNT * node + bag]
            for feature, weight in forest.bags[BAG_COUNT * source + bag].items():
                old_sum = sums.get(feature, 0) + 0  # `+ 0` makes numba drop the Optional type
                new_sum = old_sum + sign * weight
                for scaling in range(SCALING_COUNT):
                    old_square = compute_squared_weight(old_sum, scaling)
                    new_square = compute_squared_weight(new_sum, scaling)
                    nodes[node].squared_norms[scaling, bag] += new_square - old_square
                if new_sum:
                    sums[feature] = new_sum
                else:
                    sums.pop(feature, 0)
        nodes[node].leaf_count += sign * nodes[source].leaf_count
        nodes[node].page_count += sign * nodes[source].page_count
        node = nodes[node].parent


@jit_kernel
def find_root(nodes: np.ndarray, node: int) -> int:
    """Return the root of the tree that contains `node`."""
    while nodes[node].parent != NO_NODE:
        node = nodes[node].parent
    return node


@jit_kernel
def _set_parent(nodes: np.ndarray, child: int, parent: int) -> None:
    """Make `parent` (or `NO_NODE`) the parent of `child`, without updating any bags."""
    for node, sign in ((nodes[child].parent, -1), (parent, 1)):
        if node != NO_NODE:
            nodes[node].child_count += sign
            nodes[node].child_index_sum += sign * child
    nodes[child].parent = parent


@jit_kernel
def move_node(forest: Forest, node: int, target: int, as_sibling: bool) -> None:
    """Make `node` a child of `target`, or a root if `target` is `NO_NODE`, and update the bags.

    With `as_sibling`, both become the children of a new node instead. If the old parent is left
    with one child, that child replaces it.
    """
    nodes = forest.nodes
    free_nodes = forest.free_node_stack
    old_parent = nodes[node].parent
    if as_sibling:
        new_parent = free_nodes[free_nodes[0]]
        free_nodes[0] -= 1
        _propagate_bags(forest, target, new_parent, NO_NODE, 1)
        _set_parent(nodes, new_parent, nodes[target].parent)
        _set_parent(nodes, target, new_parent)
        target = new_parent
    common_ancestor = old_parent
    while common_ancestor != NO_NODE and not is_ancestor_or_self(nodes, common_ancestor, target):
        common_ancestor = nodes[common_ancestor].parent
    _propagate_bags(forest, node, old_parent, common_ancestor, -1)
    _propagate_bags(forest, node, target, common_ancestor, 1)
    _set_parent(nodes, node, target)
    if old_parent != NO_NODE and nodes[old_parent].child_count == 1:
        only_child = nodes[old_parent].child_index_sum
        _set_parent(nodes, only_child, nodes[old_parent].parent)
        _set_parent(nodes, old_parent, NO_NODE)
        for bag in range(BAG_COUNT):
            forest.bags[BAG_COUNT * old_parent + bag] = Dict.empty(types.int32, types.int64)
        nodes[old_parent].leaf_count = 0
        nodes[old_parent].page_count = 0
        nodes[old_parent].squared_norms[:] = 0
        free_nodes[0] += 1
        free_nodes[free_nodes[0]] = old_parent
