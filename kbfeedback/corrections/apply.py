"""Derivation of entities: operations assign pinned mentions, and unpinned ones follow them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from kbfeedback.corrections.assignments import Assignment, AssignmentIndex
from kbfeedback.corrections.types import Operation

MIN_ABSORB_MARGIN = 3.0
"""The minimum margin for a pinned entity to absorb a larger group from another cluster."""


class ClusterScorer(Protocol):
    """The model queries that the assignment of unpinned mentions requires."""

    def assign_to_groups(
        self, unpinned_ids: Sequence[str], groups: Sequence[Sequence[str]], /
    ) -> list[list[str]]:
        """Return, for each of `groups`, the `unpinned_ids` that match it best."""

    def score_margin(self, first_ids: Sequence[str], second_ids: Sequence[str], /) -> float:
        """Return the linkage score of two groups of mentions minus the model's threshold."""


def apply_operation(index: AssignmentIndex, operation: Operation) -> None:
    """Pin the clusters recorded in `operation`, and move its mentions in `index`."""
    if operation.action == "released":
        index.update(operation.mention_ids, pinned_cluster_id=0, last_action="", entity_id=0)
        return
    for cluster_id, groups in operation.clusters:
        _pin_cluster(index, cluster_id, groups)
    subject_entity_id = index[operation.subject_mention_id].entity_id
    if operation.action == "claimed":
        index.update(
            operation.mention_ids, entity_id=subject_entity_id, last_action=operation.action
        )
    elif operation.action == "merged":
        for other_entity_id in {
            index[mention_id].entity_id for mention_id in operation.mention_ids
        } - {subject_entity_id}:
            joining_ids = list(index.get_indexed_ids("entity", other_entity_id))
            index.update(
                [mention_id for mention_id in joining_ids if not index[mention_id].last_action],
                last_action=operation.action,
            )
            index.update(joining_ids, entity_id=subject_entity_id)
    elif leaving_ids := [
        mention_id
        for mention_id in operation.mention_ids
        if index[mention_id].entity_id == subject_entity_id
    ]:
        target_entity_id = (
            index[operation.destination_mention_id].entity_id
            if operation.destination_mention_id
            else subject_entity_id
        )
        if target_entity_id == subject_entity_id:
            target_entity_id = next(
                candidate_id
                for candidate_id in operation.candidate_entity_ids
                if not index.get_indexed_ids("entity", candidate_id)
            )
        index.update(leaving_ids, entity_id=target_entity_id, last_action=operation.action)


def _pin_cluster(index: AssignmentIndex, cluster_id: int, groups: list[list[str]]) -> None:
    """Pin the mention ids in `groups` to `cluster_id`, without restoring splits that were undone.

    Each group joins the entity of a mention that is already pinned to the cluster, preferring its
    own members. If there is none, its entity id is `cluster_id`.
    """
    pinned_ids = index.get_indexed_ids("pinned", cluster_id)
    for group in groups:
        if not pinned_ids.issuperset(group):
            search_order = (
                mention_id
                for mention_ids in (group, *groups, sorted(pinned_ids))
                for mention_id in mention_ids
            )
            entity_id = next(
                (
                    index[mention_id].entity_id
                    for mention_id in search_order
                    if mention_id in pinned_ids
                ),
                cluster_id,
            )
            unpinned_ids = [
                mention_id for mention_id in group if not index[mention_id].pinned_cluster_id
            ]
            index.update(unpinned_ids, pinned_cluster_id=cluster_id, entity_id=entity_id)


def replay_operations(operations: Sequence[Operation]) -> dict[str, Assignment]:
    """Apply `operations` to an empty index, and return the pinned assignments by mention id.

    The result does not depend on the model or its current clusters.
    """
    index = AssignmentIndex(
        lambda index_name, keys: [
            (mention_id, Assignment()) for mention_id in keys if index_name == "id"
        ]
    )
    for operation in operations:
        apply_operation(index, operation)
    return {
        mention_id: assignment
        for mention_id, assignment in index.assignments.items()
        if assignment.pinned_cluster_id
    }


def assign_unpinned_mentions(
    index: AssignmentIndex, cluster_ids: Iterable[int], scorer: ClusterScorer
) -> None:
    """Assign the unpinned mentions of `cluster_ids` to the entities of their pinned mentions.

    `scorer` selects among several entities. Without a suitable entity, the cluster id is used.
    """
    cluster_ids = sorted(set(cluster_ids))
    index.prefetch("cluster", cluster_ids)
    index.prefetch("pinned", cluster_ids)
    for cluster_id in cluster_ids:
        members = sorted(index.get_indexed_ids("cluster", cluster_id))
        if not (
            unpinned_ids := [
                mention_id for mention_id in members if not index[mention_id].pinned_cluster_id
            ]
        ):
            continue
        groups = index.group_by_entity(
            mention_id for mention_id in members if index[mention_id].pinned_cluster_id
        )
        groups = {
            entity_id: group
            for entity_id, group in groups.items()
            if len(group) >= len(unpinned_ids) or _is_pinned_majority(index, group)
        }
        # A cluster keeps its id when its pinned mentions are removed.
        pinned_groups = index.group_by_entity(index.get_indexed_ids("pinned", cluster_id))
        entity_ids = list(groups or pinned_groups or [cluster_id])
        assigned_groups = (
            scorer.assign_to_groups(unpinned_ids, list(groups.values()))
            if len(groups) > 1
            else [unpinned_ids]
        )
        for entity_id, mention_ids in zip(entity_ids, assigned_groups, strict=False):
            outnumbers_pinned = not pinned_groups and len(mention_ids) > len(
                groups.get(entity_id, mention_ids)
            )
            is_other_person = (
                outnumbers_pinned
                and scorer.score_margin(mention_ids, groups[entity_id]) < MIN_ABSORB_MARGIN
            )
            index.update(mention_ids, entity_id=cluster_id if is_other_person else entity_id)


def _is_pinned_majority(index: AssignmentIndex, group: list[str]) -> bool:
    """Return whether `group` has at least half of its entity's mentions pinned to some cluster.

    This prevents a few outliers of a pinned cluster from attracting a namesake's whole cluster.
    """
    entity_id = index[group[0]].entity_id
    return any(
        2 * count
        >= len(
            index.get_indexed_ids("pinned", cluster_id) & index.get_indexed_ids("entity", entity_id)
        )
        for cluster_id, count in Counter(
            index[mention_id].pinned_cluster_id for mention_id in group
        ).items()
    )


def snapshot_clusters(
    index: AssignmentIndex, mention_ids: Sequence[str], extra_cluster_ids: Iterable[int] = ()
) -> list[tuple[int, list[list[str]]]]:
    """Return the value of `Operation.clusters` for an operation on `mention_ids`.

    It includes each of `extra_cluster_ids` that has pinned mentions, and each cluster with a
    mention that `assign_unpinned_mentions` could reassign after the operation. An operation
    therefore moves only the mentions that it specifies.
    """
    index.prefetch("id", mention_ids)
    entity_ids, visited = {index[mention_id].entity_id for mention_id in mention_ids}, set[int]()
    unpinned_by_cluster: dict[int, list[str]] = {}
    while unvisited := entity_ids - visited:
        visited |= unvisited
        assignments = {
            index.assignments[mention_id]
            for entity_id in unvisited
            for mention_id in index.get_indexed_ids("entity", entity_id)
        }
        cluster_ids = {assignment.cluster_id for assignment in assignments} | {
            assignment.pinned_cluster_id
            for assignment in assignments
            if assignment.pinned_cluster_id
        }
        index.prefetch("unpinned", cluster_ids)
        for cluster_id in cluster_ids:
            if cluster_id not in unpinned_by_cluster and (
                unpinned_ids := index.get_indexed_ids("unpinned", cluster_id)
            ):
                unpinned_by_cluster[cluster_id] = sorted(unpinned_ids)
                entity_ids |= {index[mention_id].entity_id for mention_id in unpinned_ids}

    recorded: dict[int, list[str]] = {
        index[mention_id].pinned_cluster_id: [] for mention_id in mention_ids
    }
    recorded |= {
        cluster_id: []
        for cluster_id in extra_cluster_ids
        if index.get_indexed_ids("pinned", cluster_id)
    }
    for cluster_id, cluster_unpinned_ids in sorted(unpinned_by_cluster.items()):
        for entity_id, group in index.group_by_entity(cluster_unpinned_ids).items():
            sibling_ids = index.get_indexed_ids("cluster", cluster_id) & index.get_indexed_ids(
                "entity", entity_id
            )
            counts = Counter(
                pinned_id
                for mention_id in sorted(sibling_ids)
                if (pinned_id := index[mention_id].pinned_cluster_id)
            )
            recorded.setdefault(max(counts, key=counts.__getitem__, default=cluster_id), []).extend(
                group
            )
    recorded.pop(0, None)
    index.prefetch("pinned", recorded)
    return [
        (
            pinned_id,
            list(
                index.group_by_entity(
                    [*sorted(index.get_indexed_ids("pinned", pinned_id)), *added_ids]
                ).values()
            ),
        )
        for pinned_id, added_ids in sorted(recorded.items())
    ]
