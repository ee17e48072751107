"""The binary tree of section 2.2 as flat arrays, with its traversals and its scoring.

A node is identified by its index in the node array. An inner node stores only the feedback that was
assigned to it. Its attribute map is the sum of the entries stored in its subtree, and is computed
into a `DenseMap` on demand, so memory stays linear at any tree depth.
"""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.experiments.grafting.dense_maps import (
    DenseMap,
    add_entries,
    clear_map,
    compute_overlap,
    export_entries,
    update_sums,
)
from kbfeedback.experiments.grafting.linkage import LinkageFunction, compute_linkage_score
from kbfeedback.utilities.jit import create_record_dtype, jit_inline, jit_internal
from kbfeedback.utilities.parent_arrays import NO_NODE

NODE_DTYPE = create_record_dtype(
    [
        # Node indices, or `NO_NODE`.
        ("parent", "i8"),
        ("left", "i8"),
        ("right", "i8"),
        # Offsets into `TreeState.entries`. The packaging, `[start:payload_start]`, is part of the
        # node's map. The payload, `[payload_start:stop]`, is part of its ancestors' maps only.
        ("start", "i8"),
        ("payload_start", "i8"),
        ("stop", "i8"),
        # The linkage score of the two children. Infinity for a leaf.
        ("score", "f8"),
        # The node and all its descendants reach the threshold, so it lies within one entity.
        ("is_intact", "?"),
        # The node is a leaf that has been inserted into the tree.
        ("is_inserted", "?"),
        # Temporary flag of the nearest-leaf search.
        ("is_excluded", "?"),
    ],
    align=True,
)


class TreeState(NamedTuple):
    """The arrays and deviations of a `Tree`, in the form that compiled code takes."""

    nodes: np.ndarray
    entries: np.ndarray
    """The attribute maps that the nodes store, concatenated."""
    leaf_sums: np.ndarray
    """The cached sums of each leaf's map, indexed by node and attribute kind."""
    linkage: LinkageFunction
    scratch_entries: np.ndarray
    """A buffer with capacity for any one map."""
    unscored_broken_nodes: bool
    grafts_after_split: bool


@jit_internal
def get_sibling(nodes: np.ndarray, node: int) -> int:
    """Return the sibling of `node`, which must have a parent."""
    parent_record = nodes[nodes[node].parent]
    return int(parent_record.left + parent_record.right - node)


@jit_internal
def get_sibling_score(nodes: np.ndarray, node: int) -> float:
    """Return the stored score of `node` with its sibling, or minus infinity for the root."""
    parent = nodes[node].parent
    return -math.inf if parent == NO_NODE else float(nodes[parent].score)


@jit_internal
def is_entity_root(nodes: np.ndarray, node: int) -> bool:
    """Return whether `node`, which must be intact, has no intact parent."""
    parent = nodes[node].parent
    return bool(parent == NO_NODE or not nodes[parent].is_intact)


@jit_internal
def get_preorder_successor(nodes: np.ndarray, node: int, root: int) -> int:
    """Return the node after `node` in the pre-order of the subtree of `root`, or `NO_NODE`."""
    if nodes[node].left != NO_NODE:
        return int(nodes[node].left)
    while node != root:
        parent = nodes[node].parent
        if nodes[parent].left == node:
            return int(nodes[parent].right)
        node = parent
    return NO_NODE


@jit_internal
def replace_node(nodes: np.ndarray, old_node: int, new_node: int) -> None:
    """Link `new_node` to the parent of `old_node` instead of it. `old_node` keeps its links."""
    parent = nodes[old_node].parent
    nodes[new_node].parent = parent
    if parent == NO_NODE:
        return
    if nodes[parent].left == old_node:
        nodes[parent].left = new_node
    else:
        nodes[parent].right = new_node


@jit_internal
def make_siblings(nodes: np.ndarray, node: int, new_sibling: int, new_parent: int) -> None:
    """Replace `node` with the unused node `new_parent`, whose children become the other two."""
    replace_node(nodes, node, new_parent)
    nodes[new_parent].left = node
    nodes[new_parent].right = new_sibling
    nodes[node].parent = new_parent
    nodes[new_sibling].parent = new_parent


@jit_internal
def add_subtree(
    tree: TreeState, dense_map: DenseMap, root: int, include_root_payload: np.bool_
) -> None:
    """Add to `dense_map` the entries that `root` and its descendants store.

    `include_root_payload` is a NumPy boolean because numba would compile a separate
    specialisation for each literal.
    """
    node = root
    while node != NO_NODE:
        record = tree.nodes[node]
        stop = record.stop if include_root_payload or node != root else record.payload_start
        add_entries(dense_map, tree.linkage.attribute_table, tree.entries[record.start : stop])
        node = get_preorder_successor(tree.nodes, node, root)


@jit_internal
def load_node_map(tree: TreeState, dense_map: DenseMap, node: int) -> None:
    """Overwrite `dense_map` with the map of `node`, which excludes the payload of `node` itself."""
    clear_map(dense_map)
    add_subtree(tree, dense_map, node, include_root_payload=np.bool_(False))
    update_sums(dense_map, tree.linkage.attribute_table)


@jit_internal
def extend_map_to_parent(tree: TreeState, dense_map: DenseMap, node: int) -> int:
    """Extend `dense_map` from the map of `node` to that of its parent, and return the parent."""
    attribute_table = tree.linkage.attribute_table
    child = tree.nodes[node]
    parent = tree.nodes[child.parent]
    add_entries(dense_map, attribute_table, tree.entries[child.payload_start : child.stop])
    add_subtree(tree, dense_map, get_sibling(tree.nodes, node), include_root_payload=np.bool_(True))
    add_entries(dense_map, attribute_table, tree.entries[parent.start : parent.payload_start])
    update_sums(dense_map, attribute_table)
    return int(child.parent)


@jit_inline
def score_leaf(tree: TreeState, dense_map: DenseMap, leaf: int) -> float:
    """Return the linkage score of `dense_map` and the map of `leaf`."""
    linkage = tree.linkage
    record = tree.nodes[leaf]
    packaging = tree.entries[record.start : record.payload_start]
    compute_overlap(dense_map, linkage.attribute_table, packaging, linkage.overlap)
    return compute_linkage_score(linkage, dense_map.sums, tree.leaf_sums[leaf])


@jit_internal
def score_dense_maps(tree: TreeState, map_a: DenseMap, map_b: DenseMap) -> float:
    """Return the linkage score of `map_a` and `map_b`."""
    if map_a.lengths[0].attribute_count < map_b.lengths[0].attribute_count:
        map_a, map_b = map_b, map_a  # iterate over the smaller map
    entry_count = export_entries(map_b, tree.scratch_entries)
    entries_b = tree.scratch_entries[:entry_count]
    compute_overlap(map_a, tree.linkage.attribute_table, entries_b, tree.linkage.overlap)
    return compute_linkage_score(tree.linkage, map_a.sums, map_b.sums)


@jit_internal
def rescore_ancestors(
    tree: TreeState, node: int, node_map: DenseMap, sibling_map: DenseMap
) -> None:
    """Recompute `score` and `is_intact` of each ancestor of `node`.

    An ancestor is broken if one of its descendants is below the threshold. `node_map` and
    `sibling_map` are scratch buffers, and are overwritten.
    """
    nodes = tree.nodes
    threshold = tree.linkage.threshold
    loaded_node = NO_NODE  # the node whose map is in `node_map`
    while nodes[node].parent != NO_NODE:
        parent_record = nodes[nodes[node].parent]
        sibling = get_sibling(nodes, node)
        is_broken = not (nodes[node].is_intact and nodes[sibling].is_intact)
        if is_broken and tree.unscored_broken_nodes:
            parent_record.score = -math.inf
        else:
            if loaded_node == NO_NODE:
                load_node_map(tree, node_map, node)
            else:
                extend_map_to_parent(tree, node_map, loaded_node)
            loaded_node = node
            if nodes[sibling].left == NO_NODE:
                parent_record.score = score_leaf(tree, node_map, sibling)
            else:
                load_node_map(tree, sibling_map, sibling)
                parent_record.score = score_dense_maps(tree, node_map, sibling_map)
        parent_record.is_intact = not is_broken and parent_record.score >= threshold
        node = nodes[node].parent
