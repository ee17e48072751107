"""Temperature-regulated MCMC over the forest, and the paper's two linking baselines on that model.

A move is scored by the edges and nodes that it creates and removes. Its small effect on the edges of
siblings and ancestors is ignored.
"""

import math
from typing import NamedTuple

import numpy as np

from kbfeedback.entity_linking.corpus import Corpus
from kbfeedback.entity_linking.hierarchical.forest import Forest, find_root, move_node
from kbfeedback.entity_linking.hierarchical.model import get_node_cost, score_edge
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE, is_ancestor_or_self

INVALID_MOVE_SCORE = -math.inf

_ASCENT_RATE = 0.7
"""A proposal ascends from a node to its parent with this probability times the node's share of the
parent's leaves. Each subtree is then proposed about as often as a leaf."""


class CanopyIndex(NamedTuple):
    """The leaves of one forest by name id, and the corpus's canopies. Leaves are node indices."""

    name_id_by_leaf: np.ndarray
    member_offsets: np.ndarray
    member_leaves: np.ndarray
    """`member_leaves[member_offsets[n] : member_offsets[n + 1]]` have the name id `n`."""
    neighbour_offsets: np.ndarray
    neighbour_name_ids: np.ndarray

    @classmethod
    def from_corpus(cls, corpus: Corpus, leaves: np.ndarray) -> CanopyIndex:
        """Return the index of a forest in which node `i` is the corpus leaf `leaves[i]`."""
        name_ids = corpus.name_id_by_leaf[leaves]
        member_counts = np.bincount(name_ids, minlength=corpus.name_count)
        return cls(
            name_id_by_leaf=name_ids,
            member_offsets=np.concatenate([[0], np.cumsum(member_counts)]),
            member_leaves=np.argsort(name_ids, kind="stable"),
            neighbour_offsets=corpus.neighbour_offsets,
            neighbour_name_ids=corpus.neighbour_name_ids,
        )


@jit_kernel
def score_current_attachment(forest: Forest, node: int) -> float:
    """Return the score of `node` under its current parent, relative to `node` being a root."""
    nodes = forest.nodes
    parent = nodes[node].parent
    if parent == NO_NODE:
        return 0.0
    score = score_edge(forest, node, parent)
    if nodes[parent].child_count == 2:  # detaching also removes the parent and the sibling's edge
        if nodes[parent].parent == NO_NODE:
            sibling = nodes[parent].child_index_sum - node
            score = 2 * score - get_node_cost(forest, sibling, is_root=False)
        else:
            score = 2 * score - forest.weights.sub_entity
    return score + forest.weights.root - get_node_cost(forest, node, is_root=False)


@jit_kernel
def score_proposed_attachment(forest: Forest, node: int, target: int, as_sibling: bool) -> float:
    """Return the score of `node` after `move_node` to `target`, relative to `node` being a root.

    Return `INVALID_MOVE_SCORE` if the move changes nothing, creates a cycle, puts two pages in one
    tree, or is `as_sibling` within one tree.
    """
    nodes = forest.nodes
    if is_ancestor_or_self(nodes, node, target) or target == nodes[node].parent:
        return INVALID_MOVE_SCORE
    root = find_root(nodes, target)
    if is_ancestor_or_self(nodes, root, node):
        if as_sibling:
            return INVALID_MOVE_SCORE
    elif nodes[node].page_count and nodes[root].page_count:
        return INVALID_MOVE_SCORE
    score = score_edge(forest, node, target)
    if as_sibling:  # the move also adds a parent and the target's edge
        if target == root:
            score = 2 * score - get_node_cost(forest, target, is_root=False)
        else:
            score = 2 * score - forest.weights.sub_entity
    return score + forest.weights.root - get_node_cost(forest, node, is_root=False)


@jit_kernel
def _sample_canopy_leaf(canopies: CanopyIndex, leaf: int) -> int:
    """Return a random leaf with the name of `leaf` or, half the time, with a name from its canopy.

    Return `NO_NODE` if the forest has no leaf with the sampled name.
    """
    name_id = canopies.name_id_by_leaf[leaf]
    if np.random.random() < 0.5:
        neighbour_index = np.random.randint(
            canopies.neighbour_offsets[name_id], canopies.neighbour_offsets[name_id + 1]
        )
        name_id = canopies.neighbour_name_ids[neighbour_index]
    start = canopies.member_offsets[name_id]
    stop = canopies.member_offsets[name_id + 1]
    return NO_NODE if start == stop else int(canopies.member_leaves[np.random.randint(start, stop)])


@jit_kernel
def run_mcmc_steps(
    forest: Forest,
    canopies: CanopyIndex,
    active_leaves: np.ndarray,
    steps_per_leaf: int,
    temperature: float,
    seed: int,
    discover: bool,
) -> None:
    """Run `steps_per_leaf` proposals from each of `active_leaves`, and update `forest` in place.

    Each step samples whether a subtree stays, moves to a target in the canopy, or becomes a root.
    Unless `discover` is set, only single mentions move, and only to or from a page's entity.
    """
    np.random.seed(seed)
    nodes = forest.nodes
    for leaf in active_leaves:
        for _ in range(steps_per_leaf):
            # Select the subtree to move.
            node = int(leaf)
            target = _sample_canopy_leaf(canopies, leaf)
            while discover and nodes[node].parent != NO_NODE:
                parent = nodes[node].parent
                threshold = _ASCENT_RATE * nodes[node].leaf_count
                if np.random.random() * nodes[parent].leaf_count > threshold:
                    break
                node = parent
            if target == NO_NODE or (not discover and nodes[node].page_count):
                continue

            # Select the target: the root or the parent of the sampled leaf.
            root = find_root(nodes, target)
            if not discover and not nodes[root].page_count:
                continue
            if not discover or np.random.random() < 0.5 or nodes[target].parent == NO_NODE:
                target = root
            else:
                target = nodes[target].parent
            # A leaf cannot have children, and two roots of similar size merge as siblings.
            as_sibling = nodes[target].child_count == 0 or (
                target == root
                and nodes[node].parent == NO_NODE
                and 2 * nodes[node].leaf_count > nodes[target].leaf_count
            )

            stay_score = score_current_attachment(forest, node)
            move_score = INVALID_MOVE_SCORE
            # A small target is too little evidence to absorb a large node.
            max_size_ratio = 2 if as_sibling else 1
            if nodes[node].leaf_count <= max_size_ratio * nodes[target].leaf_count:
                move_score = score_proposed_attachment(forest, node, target, as_sibling)
            # The argmax after adding Gumbel noise is a sample from the softmax.
            stay_score += temperature * np.random.gumbel(0, 1)
            move_score += temperature * np.random.gumbel(0, 1)
            detach_score = INVALID_MOVE_SCORE
            if nodes[node].parent != NO_NODE:
                detach_score = temperature * np.random.gumbel(0, 1)
            if move_score > max(stay_score, detach_score):
                move_node(forest, node, target, as_sibling)
            elif detach_score > stay_score:
                move_node(forest, node, NO_NODE, as_sibling=False)


@jit_kernel
def run_streaming_pass(forest: Forest, canopies: CanopyIndex, leaves: np.ndarray) -> None:
    """Move each mention in `leaves` to its best page's entity, or detach it if no score is positive."""
    nodes = forest.nodes
    for leaf in leaves:
        if nodes[leaf].page_count:
            continue
        move_node(forest, leaf, NO_NODE, as_sibling=False)
        best_root = NO_NODE
        best_score = 0.0
        name_id = canopies.name_id_by_leaf[leaf]
        start = canopies.neighbour_offsets[name_id]
        stop = canopies.neighbour_offsets[name_id + 1]
        for neighbour_id in canopies.neighbour_name_ids[start:stop]:
            member_index = canopies.member_offsets[neighbour_id]
            if member_index == canopies.member_offsets[neighbour_id + 1]:
                continue
            member = canopies.member_leaves[member_index]  # a page is the only leaf of its name id
            if not nodes[member].page_count:
                continue
            root = find_root(nodes, member)
            score = score_proposed_attachment(
                forest, leaf, root, as_sibling=nodes[root].child_count == 0
            )
            if score > best_score:
                best_root = root
                best_score = score
        if best_root != NO_NODE:
            move_node(forest, leaf, best_root, as_sibling=nodes[best_root].child_count == 0)


@jit_kernel
def attach_leaves_to_roots(forest: Forest, leaves: np.ndarray) -> None:
    """Make each of `leaves` a direct child of its root."""
    for leaf in leaves:
        root = find_root(forest.nodes, leaf)
        if root != leaf and root != forest.nodes[leaf].parent:
            move_node(forest, leaf, root, as_sibling=False)
