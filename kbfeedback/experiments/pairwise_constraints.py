"""Clustering under must-link and cannot-link constraints, the usual baseline for feedback."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from kbfeedback.corrections.canopy_scorer import CanopyScorer
from kbfeedback.corrections.followers import build_blocks
from kbfeedback.records.mention import get_content_sort_key

PairwiseConstraint = tuple[str, str, bool]
"""Two mention ids, then True for must-link or False for cannot-link."""


def resolve_constraint_conflicts(
    constraints: Sequence[PairwiseConstraint],
) -> tuple[DisjointSet[str], list[tuple[str, str]]]:
    """Return the must-link components of mention ids, and the cannot-link pairs.

    `constraints` is ordered oldest first. One that contradicts newer constraints is dropped.
    """
    components = DisjointSet(id for first, second, _ in constraints for id in (first, second))
    cannot_links: list[tuple[str, str]] = []
    for first, second, is_must_link in reversed(constraints):
        if components.connected(first, second):
            continue
        if not is_must_link:
            cannot_links.append((first, second))
            continue
        roots = {components[first], components[second]}
        if not any({components[left], components[right]} == roots for left, right in cannot_links):
            components.merge(first, second)
    return components, cannot_links


def cluster_with_constraints(
    cluster_by_mention_id: Mapping[str, object],
    constraints: Sequence[PairwiseConstraint],
    get_scorer: Callable[[str], CanopyScorer],
) -> dict[str, object]:
    """Return the cluster label of each mention id after applying `constraints`.

    Each canopy that has a constrained mention is reclustered; other mentions keep their label in
    `cluster_by_mention_id`. `get_scorer` returns the scorer of the canopy of a mention id.
    """
    components, cannot_links = resolve_constraint_conflicts(constraints)
    labels = dict(cluster_by_mention_id)
    for scorer in dict.fromkeys(map(get_scorer, components)):
        for cluster in _recluster_canopy(scorer, components, cannot_links):
            labels |= dict.fromkeys(cluster, cluster[0])
    # A must-link component can span several canopies.
    merged_labels = DisjointSet(labels.values())
    for id in components:
        merged_labels.merge(labels[id], labels[components[id]])
    return {id: merged_labels[label] for id, label in labels.items()}


def _recluster_canopy(
    scorer: CanopyScorer, components: DisjointSet[str], cannot_links: Sequence[tuple[str, str]]
) -> list[list[str]]:
    """Cluster the mention ids of `scorer`, starting from the must-link `components`."""
    seeds_by_root = defaultdict(list)
    unconstrained_ids = []
    for mention in sorted(scorer.mentions_by_id.values(), key=get_content_sort_key):
        if mention.id in components:
            seeds_by_root[components[mention.id]].append(mention.id)
        else:
            unconstrained_ids.append(mention.id)
    blocks = build_blocks(scorer, list(seeds_by_root.values()), unconstrained_ids)
    block_index_by_root = {root: index for index, root in enumerate(seeds_by_root)}
    cannot_link_blocks = [
        (block_index_by_root[components[first]], block_index_by_root[components[second]])
        for first, second in cannot_links
        if {components[first], components[second]} <= block_index_by_root.keys()
    ]
    return scorer.merge_groups(blocks, cannot_link_blocks)
