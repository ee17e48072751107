"""The online grafting (OG) algorithm of section 4: nearest neighbour, swap and graft."""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.experiments.grafting.dense_maps import (
    DenseMap,
    add_entries,
    clear_map,
    export_entries,
    update_sums,
)
from kbfeedback.experiments.grafting.nodes import (
    TreeState,
    extend_map_to_parent,
    get_preorder_successor,
    get_sibling,
    get_sibling_score,
    is_entity_root,
    load_node_map,
    make_siblings,
    replace_node,
    rescore_ancestors,
    score_dense_maps,
    score_leaf,
)
from kbfeedback.utilities.jit import jit_internal, jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE, is_ancestor_or_self

# The placements of a new leaf (section 6.3).
INSERT_AS_LEAF = 0
"""It becomes a leaf of the tree."""
ASSIGN_TO_NODE = 1
"""Its entries are added to the node that would have become its sibling."""
ASSIGN_TO_LEAF = 2
"""Its entries are added to its nearest leaf."""


class ScratchMaps(NamedTuple):
    """The reusable dense maps of the algorithm."""

    query: DenseMap
    """The map of the node that is being inserted or grafted."""
    candidate: DenseMap
    """The map of its candidate sibling."""
    auxiliary: DenseMap
    """The second buffer of `rescore_ancestors`, which must not overwrite `query`."""


@jit_kernel
def insert_leaves(
    tree: TreeState,
    scratch: ScratchMaps,
    new_leaves: np.ndarray,
    new_parents: np.ndarray,
    placement: int,
    entry_count: int,
) -> int:
    """Add `new_leaves`, whose entries are already stored, to the tree in order.

    If `placement` is `INSERT_AS_LEAF`, `new_parents` has one unused node per leaf. `entry_count` is
    the used length of `tree.entries`; return its new value.
    """
    nodes = tree.nodes
    roots_before = np.empty(len(nodes), np.int64)
    roots_after = np.empty(len(nodes), np.int64)
    for index, leaf in enumerate(new_leaves):
        if tree.grafts_after_split:
            _write_entity_roots(tree, roots_before)
        load_node_map(tree, scratch.query, leaf)
        _cache_leaf_sums(tree, scratch.query, leaf)
        destination, score = _find_nearest_leaf(tree, scratch.query, leaf)
        if destination != NO_NODE and placement != ASSIGN_TO_LEAF:
            destination = _find_sibling_after_swaps(tree, scratch, destination, score)
        if placement != INSERT_AS_LEAF:
            entry_count = _assign_feedback(tree, scratch, leaf, destination, entry_count)
            _attempt_grafts(tree, scratch, destination)
        else:
            nodes[leaf].is_inserted = True
            if destination != NO_NODE:
                make_siblings(nodes, destination, leaf, new_parents[index])
                rescore_ancestors(tree, leaf, scratch.candidate, scratch.auxiliary)
                _attempt_grafts(tree, scratch, nodes[leaf].parent)
        if tree.grafts_after_split:
            _write_entity_roots(tree, roots_after)
            for fragment_leaf in _find_fragment_leaves(roots_before, roots_after):
                _attempt_grafts(tree, scratch, _find_entity_root(tree, fragment_leaf))
    return entry_count


@jit_internal
def _find_entity_root(tree: TreeState, node: int) -> int:
    """Return the root of the entity that contains the intact `node`."""
    while not is_entity_root(tree.nodes, node):
        node = tree.nodes[node].parent
    return node


@jit_internal
def _write_entity_roots(tree: TreeState, roots: np.ndarray) -> None:
    """Set `roots[node]` to the entity root for each inserted leaf, and to `NO_NODE` otherwise."""
    roots[:] = NO_NODE
    for leaf in range(len(tree.nodes)):
        if tree.nodes[leaf].is_inserted and roots[leaf] == NO_NODE:
            root = _find_entity_root(tree, leaf)
            node = root
            while node != NO_NODE:
                if tree.nodes[node].is_inserted:
                    roots[node] = root
                node = get_preorder_successor(tree.nodes, node, root)


@jit_kernel
def _find_fragment_leaves(roots_before: np.ndarray, roots_after: np.ndarray) -> np.ndarray:
    """Return the first leaf of each fragment of the entities that were split, in ascending order.

    `roots_before` and `roots_after` are results of `_write_entity_roots`.
    """
    node_count = len(roots_before)
    # Both are indexed by old root.
    last_new_root = np.full(node_count, NO_NODE)
    is_split = np.zeros(node_count, np.bool_)
    for leaf in range(node_count):
        old_root = roots_before[leaf]
        if old_root != NO_NODE:
            is_split[old_root] |= last_new_root[old_root] not in (NO_NODE, roots_after[leaf])
            last_new_root[old_root] = roots_after[leaf]

    fragment_leaves = np.empty(node_count, np.int64)
    fragment_count = 0
    is_listed = np.zeros(node_count, np.bool_)  # indexed by new root
    for leaf in range(node_count):
        old_root = roots_before[leaf]
        new_root = roots_after[leaf]
        if old_root != NO_NODE and is_split[old_root] and not is_listed[new_root]:
            is_listed[new_root] = True
            fragment_leaves[fragment_count] = leaf
            fragment_count += 1
    return fragment_leaves[:fragment_count]


@jit_internal
def _cache_leaf_sums(tree: TreeState, leaf_map: DenseMap, leaf: int) -> None:
    """Copy the sums of `leaf_map` to `tree.leaf_sums[leaf]`."""
    for kind in range(len(leaf_map.sums)):
        tree.leaf_sums[leaf, kind] = leaf_map.sums[kind]


@jit_internal
def _find_nearest_leaf(tree: TreeState, query: DenseMap, excluded_root: int) -> tuple[int, float]:
    """Return the leaf outside the subtree of `excluded_root` that scores highest, and its score.

    The lowest index wins a tie. The leaf is `NO_NODE` if there is no candidate.
    """
    nodes = tree.nodes
    node = excluded_root
    while node != NO_NODE:
        nodes[node].is_excluded = True
        node = get_preorder_successor(nodes, node, excluded_root)
    nearest_leaf = NO_NODE
    best_score = -math.inf
    for leaf in range(len(nodes) - 1, -1, -1):
        if nodes[leaf].is_inserted and not nodes[leaf].is_excluded:
            score = score_leaf(tree, query, leaf)
            if score >= best_score:
                nearest_leaf = leaf
                best_score = score
        nodes[leaf].is_excluded = False
    return nearest_leaf, best_score


@jit_internal
def _find_sibling_after_swaps(
    tree: TreeState, scratch: ScratchMaps, sibling: int, score: float
) -> int:
    """Return the node that is the sibling of `scratch.query` after the paper's swaps.

    The query starts as the sibling of the leaf `sibling`, with linkage score `score`. Swapping the
    query with its aunt restores the original pair and makes the query the sibling of their parent,
    so the search only ascends, and does not modify the tree.
    """
    nodes = tree.nodes
    load_node_map(tree, scratch.candidate, sibling)
    while not is_entity_root(nodes, sibling) and score < get_sibling_score(nodes, sibling):
        sibling = extend_map_to_parent(tree, scratch.candidate, sibling)
        score = score_dense_maps(tree, scratch.query, scratch.candidate)
    return sibling


@jit_internal
def _attempt_grafts(tree: TreeState, scratch: ScratchMaps, node: int) -> None:
    """Attempt a graft from `node` and from each ancestor, while they score above the threshold.

    `node` and `candidate` are p and v in section 4, whose cases the comments cite. If cases 2 and 3
    make the two meet, grafting continues from the node that contains both.
    """
    nodes = tree.nodes
    threshold = tree.linkage.threshold
    load_node_map(tree, scratch.query, node)
    while nodes[node].score > threshold:
        candidate, score = _find_nearest_leaf(tree, scratch.query, node)
        if candidate == NO_NODE:
            return
        load_node_map(tree, scratch.candidate, candidate)
        while score > threshold:  # otherwise case 1: no graft
            if get_sibling_score(nodes, node) >= score:  # case 2: `node` prefers its sibling
                if is_ancestor_or_self(nodes, nodes[node].parent, candidate):
                    break
                node = extend_map_to_parent(tree, scratch.query, node)
            elif get_sibling_score(nodes, candidate) >= score:  # case 3: so does `candidate`
                if is_ancestor_or_self(nodes, nodes[candidate].parent, node):
                    while nodes[node].parent != nodes[candidate].parent:
                        node = extend_map_to_parent(tree, scratch.query, node)
                    break
                candidate = extend_map_to_parent(tree, scratch.candidate, candidate)
            else:
                _move_subtree(tree, scratch, candidate, node)
                break
            score = score_dense_maps(tree, scratch.query, scratch.candidate)
        if get_sibling_score(nodes, node) <= threshold:
            return
        node = extend_map_to_parent(tree, scratch.query, node)


@jit_internal
def _move_subtree(tree: TreeState, scratch: ScratchMaps, root: int, new_sibling: int) -> None:
    """Detach the subtree of `root`, make it the sibling of `new_sibling`, and rescore the tree.

    Each node that loses the subtree also loses the feedback that was assigned to it.
    """
    nodes = tree.nodes
    parent = nodes[root].parent
    old_sibling = get_sibling(nodes, root)
    ancestor = parent
    while ancestor != NO_NODE:
        record = nodes[ancestor]
        has_feedback = record.stop > record.start
        if has_feedback and (
            ancestor == parent or not is_ancestor_or_self(nodes, ancestor, new_sibling)
        ):
            record.start = 0
            record.payload_start = 0
            record.stop = 0
        ancestor = record.parent
    replace_node(nodes, parent, old_sibling)
    make_siblings(nodes, new_sibling, root, parent)  # reuses the old parent node
    nodes[parent].score = -math.inf
    nodes[parent].is_intact = False
    rescore_ancestors(tree, old_sibling, scratch.candidate, scratch.auxiliary)
    rescore_ancestors(tree, root, scratch.candidate, scratch.auxiliary)


@jit_internal
def _assign_feedback(
    tree: TreeState, scratch: ScratchMaps, feedback_leaf: int, destination: int, entry_count: int
) -> int:
    """Add the packaging and payload of `feedback_leaf` to the packaging of `destination`.

    The sum is appended to `tree.entries`, whose used length is `entry_count`. Return the new length.
    """
    attribute_table = tree.linkage.attribute_table
    record = tree.nodes[destination]
    merged_map = scratch.candidate
    clear_map(merged_map)
    for source in (record, tree.nodes[feedback_leaf]):
        add_entries(merged_map, attribute_table, tree.entries[source.start : source.stop])
    update_sums(merged_map, attribute_table)
    record.start = entry_count
    record.stop = entry_count + export_entries(merged_map, tree.entries[entry_count:])
    record.payload_start = record.stop
    if record.left == NO_NODE:
        _cache_leaf_sums(tree, merged_map, destination)
    rescore_ancestors(tree, destination, scratch.candidate, scratch.auxiliary)
    return int(record.stop)
