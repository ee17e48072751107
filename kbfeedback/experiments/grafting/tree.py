"""The Python interface of the tree, which owns the arrays and validates the kernels' input."""

import copy

import numpy as np

from kbfeedback.experiments.config import Deviations
from kbfeedback.experiments.grafting import online_grafting, tree_queries
from kbfeedback.experiments.grafting.attribute_maps import (
    ENTRY_DTYPE,
    SUMS_DTYPE,
    make_attribute_map,
)
from kbfeedback.experiments.grafting.attributes import KINDS
from kbfeedback.experiments.grafting.dense_maps import create_dense_map
from kbfeedback.experiments.grafting.linkage import LinkageFunction
from kbfeedback.experiments.grafting.nodes import NODE_DTYPE, TreeState
from kbfeedback.experiments.grafting.online_grafting import (
    ASSIGN_TO_LEAF,
    ASSIGN_TO_NODE,
    INSERT_AS_LEAF,
    ScratchMaps,
)
from kbfeedback.features.attribute_rows import AttributeRows
from kbfeedback.utilities.parent_arrays import NO_NODE

EMPTY_PAYLOAD = np.empty(0, ENTRY_DTYPE)


class Tree:
    """A hierarchical clustering of one canopy's mentions and feedback, by online grafting (OG).

    Mention `i`, which is row `i` of `rows`, is node `i`. A new tree is empty until `add_mentions`.
    """

    def __init__(
        self, rows: AttributeRows, linkage: LinkageFunction, deviations: Deviations
    ) -> None:
        self.rows = rows
        self.linkage = linkage
        self.deviations = deviations
        self.entries = make_attribute_map(rows.ids)
        self._entry_count = len(self.entries)
        self._node_buffer = np.zeros(0, NODE_DTYPE)
        self._node_count = 0
        self._leaf_sums = np.zeros((0, len(KINDS)), SUMS_DTYPE)
        self._attribute_count = len(linkage.attribute_table)
        self._scratch_entries = np.empty(self._attribute_count, ENTRY_DTYPE)
        self._scratch_maps = ScratchMaps(
            query=create_dense_map(self._attribute_count),
            candidate=create_dense_map(self._attribute_count),
            auxiliary=create_dense_map(self._attribute_count),
        )
        self._allocate_nodes(len(rows))
        self.nodes["start"] = rows.offsets[:-1]
        self.nodes["payload_start"] = rows.offsets[1:]
        self.nodes["stop"] = rows.offsets[1:]

    @property
    def nodes(self) -> np.ndarray:
        """A view of the allocated nodes, as `NODE_DTYPE` records."""
        return self._node_buffer[: self._node_count]

    def copy(self) -> Tree:
        """Return a copy that can be modified separately. It shares the scratch buffers."""
        clone = copy.copy(self)
        clone.entries = self.entries.copy()
        clone._node_buffer = self._node_buffer.copy()
        clone._leaf_sums = self._leaf_sums.copy()
        return clone

    def add_mentions(self, mention_indices: np.ndarray) -> Tree:
        """Insert the mentions at `mention_indices` by OG, in that order, and return this tree."""
        self._insert_leaves(np.asarray(mention_indices, np.int64), INSERT_AS_LEAF)
        return self

    def insert(self, packaging: np.ndarray, payload: np.ndarray = EMPTY_PAYLOAD) -> None:
        """Insert by OG a feedback mention with the attribute maps `packaging` and `payload`."""
        self._insert_leaves(self._store_feedback(packaging, payload), INSERT_AS_LEAF)

    def assign(self, packaging: np.ndarray, payload: np.ndarray, to_leaf: bool = False) -> None:
        """Add `packaging` and `payload` to the node that OG would make the feedback's sibling.

        If `to_leaf` is set, add them to the nearest leaf instead.
        """
        placement = ASSIGN_TO_LEAF if to_leaf else ASSIGN_TO_NODE
        self._insert_leaves(self._store_feedback(packaging, payload), placement)

    def entities(self) -> np.ndarray:
        """Return, for each mention, the root node of its inferred entity."""
        # If all mentions have the same label, the tallest pure subtrees are the entities.
        return self.find_pure_subtrees(np.zeros(len(self.rows), np.int64))

    def find_pure_subtrees(self, true_labels: np.ndarray) -> np.ndarray:
        """Return each mention's tallest ancestor within its entity that has one true label."""
        return tree_queries.find_tallest_pure_ancestors(self.nodes, true_labels)

    def list_subtree_nodes(self, root: int) -> np.ndarray:
        """Return the indices of `root` and its descendants, in pre-order."""
        return tree_queries.list_subtree_nodes(self.nodes, int(root))

    def _allocate_nodes(self, count: int) -> np.ndarray:
        """Return the indices of `count` new nodes, which have no entries and no links."""
        first_index = self._node_count
        self._node_count += count
        if self._node_count > len(self._node_buffer):
            new_nodes = np.zeros(self._node_count, NODE_DTYPE)  # at least doubles the capacity
            for link in ("parent", "left", "right"):
                new_nodes[link] = NO_NODE
            new_nodes["score"] = np.inf
            new_nodes["is_intact"] = True
            self._node_buffer = np.concatenate([self._node_buffer, new_nodes])
            new_sums = np.zeros((self._node_count, len(KINDS)), SUMS_DTYPE)
            self._leaf_sums = np.concatenate([self._leaf_sums, new_sums])
        return np.arange(first_index, self._node_count)

    def _validate_map(self, name: str, entries: np.ndarray) -> None:
        """Raise `ValueError` if the map `entries` has an unknown or duplicate attribute id."""
        attribute_ids = entries["attribute"]
        if (attribute_ids >= self._attribute_count).any():
            raise ValueError(
                f"{name} contains attribute id {attribute_ids.max()}; "
                f"the maximum in this canopy is {self._attribute_count - 1}"
            )
        occurrence_counts = np.bincount(attribute_ids, minlength=1)
        if occurrence_counts.max() > 1:
            raise ValueError(
                f"{name} contains attribute id {occurrence_counts.argmax()} more than once"
            )

    def _store_feedback(self, packaging: np.ndarray, payload: np.ndarray) -> np.ndarray:
        """Store feedback in a new unlinked leaf, and return its index as a one-element array."""
        self._validate_map("packaging", packaging)
        self._validate_map("payload", payload)
        start = self._entry_count
        payload_start = start + len(packaging)
        stop = payload_start + len(payload)
        required_capacity = stop + self._attribute_count  # `assign` appends one more map
        if required_capacity > len(self.entries):
            self.entries = np.concatenate([self.entries, np.empty(required_capacity, ENTRY_DTYPE)])
        self.entries[start:payload_start] = packaging
        self.entries[payload_start:stop] = payload
        self._entry_count = stop
        leaves = self._allocate_nodes(1)
        record = self.nodes[leaves[0]]
        record["start"] = start
        record["payload_start"] = payload_start
        record["stop"] = stop
        return leaves

    def _insert_leaves(self, leaves: np.ndarray, placement: int) -> None:
        """Run OG on the stored `leaves`, with a `placement` constant of `online_grafting`."""
        parents = self._allocate_nodes(len(leaves) if placement == INSERT_AS_LEAF else 0)
        state = TreeState(
            self.nodes,
            self.entries,
            self._leaf_sums,
            self.linkage,
            self._scratch_entries,
            self.deviations.unscored_broken_nodes,
            self.deviations.grafts_after_split,
        )
        self._entry_count = online_grafting.insert_leaves(
            state, self._scratch_maps, leaves, parents, placement, self._entry_count
        )


def build_tree(
    rows: AttributeRows, linkage: LinkageFunction, deviations: Deviations, rng: np.random.Generator
) -> Tree:
    """Return a tree of all mentions in `rows`, inserted by online grafting in `rng`'s order."""
    return Tree(rows, linkage, deviations).add_mentions(rng.permutation(len(rows)))
