"""Traversing a forest that is stored as the parent index of each node."""

import numpy as np

from kbfeedback.utilities.jit import jit_internal

NO_NODE = -1


@jit_internal
def is_ancestor_or_self(nodes: np.ndarray, ancestor: int, node: int) -> bool:
    """Return whether `ancestor` is on the path from `node` to its root, both ends included.

    Both are indices into `nodes`, a structured array with a `parent` field.
    """
    while node != NO_NODE and node != ancestor:
        node = nodes[node].parent
    return node != NO_NODE


def find_roots(parents: np.ndarray) -> np.ndarray:
    """Return the index of each node's root. In `parents`, a root has `NO_NODE` or its own index."""
    ancestors = np.where(parents == NO_NODE, np.arange(len(parents)), parents)
    while True:  # pointer jumping: each iteration doubles the distance covered
        next_ancestors = ancestors[ancestors]
        if np.array_equal(next_ancestors, ancestors):
            return ancestors
        ancestors = next_ancestors
