"""Read-only queries on a tree: its pure subtrees, and the descendants of a node."""

import numpy as np

from kbfeedback.experiments.grafting.nodes import get_preorder_successor
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE

_UNLABELLED = -1
_MIXED = -2


@jit_kernel
def find_tallest_pure_ancestors(nodes: np.ndarray, true_labels: np.ndarray) -> np.ndarray:
    """Return, for each mention, its tallest pure ancestor within its entity (possibly itself).

    A node is pure if all mentions below it have the same true label. The mentions are the first
    `len(true_labels)` nodes. Feedback has no label, so it does not affect purity.
    """
    mention_count = len(true_labels)
    subtree_labels = np.full(len(nodes), _UNLABELLED)
    for mention in range(mention_count):
        label = true_labels[mention]
        node = mention
        while node != NO_NODE and subtree_labels[node] != label and subtree_labels[node] != _MIXED:
            subtree_labels[node] = label if subtree_labels[node] == _UNLABELLED else _MIXED
            node = nodes[node].parent

    pure_roots = np.full(len(nodes), NO_NODE)
    for mention in range(mention_count):
        ancestor = mention
        while pure_roots[ancestor] == NO_NODE:
            parent = nodes[ancestor].parent
            if parent == NO_NODE or not nodes[parent].is_intact or subtree_labels[parent] == _MIXED:
                pure_roots[ancestor] = ancestor
            else:
                ancestor = parent
        # Memoise the result along the path, so that the total time is linear.
        node = mention
        while node != ancestor:
            pure_roots[node] = pure_roots[ancestor]
            node = nodes[node].parent
    return pure_roots[:mention_count]


@jit_kernel
def list_subtree_nodes(nodes: np.ndarray, root: int) -> np.ndarray:
    """Return the indices of `root` and its descendants, in pre-order."""
    subtree_nodes = np.empty(len(nodes), np.int64)
    node_count = 0
    node = root
    while node != NO_NODE:
        subtree_nodes[node_count] = node
        node_count += 1
        node = get_preorder_successor(nodes, node, root)
    return subtree_nodes[:node_count]
