"""The frozen semantics of the operations in `kb_steps` of format 3, as far as format 1 needs them.

Format 3 derives entities from clusters and operations. An operation first pins the clusters that
it touches, as they were when it was recorded, and then moves mentions between entities. Here no mention
arrives between operations, so a cluster is pinned whole, and until then it is an entity by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Action = Literal["merged", "claimed", "disowned", "split"]

ClusterSnapshot = tuple[int, list[list[str]]]
"""A cluster id, and the ids of its mentions, grouped by entity."""


class Operation(NamedTuple):
    """Mentions join the subject (claimed), join it with their entities (merged), or leave it."""

    action: Action
    subject_mention_id: str
    mention_ids: list[str]
    candidate_entity_ids: tuple[int, ...] = ()
    """Mentions that leave get the first of these ids that is not in use."""


class AssignmentIndex:
    """The cluster and the entity of each active mention, by mention id."""

    def __init__(self, cluster_ids: Mapping[str, int]) -> None:
        """Start with one entity per cluster, and no pinned clusters."""
        self.cluster_ids = cluster_ids
        self.entity_ids = dict(cluster_ids)
        self.pinned_cluster_ids: set[int] = set()
        self.last_actions: dict[str, Action] = {}
        """The action that last moved each mention. A merge does not replace an earlier action."""
        self._by_cluster: dict[int, set[str]] = defaultdict(set)
        self._by_entity: dict[int, set[str]] = defaultdict(set)
        for mention_id, cluster_id in cluster_ids.items():
            self._by_cluster[cluster_id].add(mention_id)
            self._by_entity[cluster_id].add(mention_id)

    def filter_active(self, mention_ids: Iterable[str]) -> list[str]:
        """Return `mention_ids` without those that are removed or unknown."""
        return [mention_id for mention_id in mention_ids if mention_id in self.entity_ids]

    def get_members(self, entity_id: int) -> list[str]:
        """Return the sorted ids of the mentions of an entity."""
        return sorted(self._by_entity[entity_id])

    def get_cluster_members(self, cluster_id: int) -> list[str]:
        """Return the sorted ids of the mentions of a cluster."""
        return sorted(self._by_cluster[cluster_id])

    def group_by_entity(self, mention_ids: Iterable[str]) -> dict[int, list[str]]:
        """Group `mention_ids` by entity id, the largest group first, then the lowest id."""
        groups = defaultdict(list)
        for mention_id in mention_ids:
            groups[self.entity_ids[mention_id]].append(mention_id)
        return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))

    def move_mentions(self, mention_ids: Iterable[str], entity_id: int) -> None:
        """Assign `mention_ids` to `entity_id`, without pinning them."""
        for mention_id in mention_ids:
            self._by_entity[self.entity_ids[mention_id]].discard(mention_id)
            self._by_entity[entity_id].add(mention_id)
            self.entity_ids[mention_id] = entity_id

    def apply_operation(self, operation: Operation) -> list[ClusterSnapshot]:
        """Apply `operation`, and return the cluster snapshots to store with it."""
        snapshots = self._pin_clusters(operation)
        subject_entity_id = self.entity_ids[operation.subject_mention_id]
        groups_by_entity = self.group_by_entity(operation.mention_ids)
        if operation.action == "claimed":
            self.move_mentions(operation.mention_ids, subject_entity_id)
            self.last_actions |= dict.fromkeys(operation.mention_ids, operation.action)
        elif operation.action == "merged":
            for entity_id in groups_by_entity.keys() - {subject_entity_id}:
                joining_ids = self.get_members(entity_id)
                self.move_mentions(joining_ids, subject_entity_id)
                for mention_id in joining_ids:
                    self.last_actions.setdefault(mention_id, operation.action)
        elif leaving_ids := groups_by_entity.get(subject_entity_id):
            unused_entity_id = next(
                entity_id
                for entity_id in operation.candidate_entity_ids
                if not self._by_entity[entity_id]
            )
            self.move_mentions(leaving_ids, unused_entity_id)
            self.last_actions |= dict.fromkeys(leaving_ids, operation.action)
        return snapshots

    def _pin_clusters(self, operation: Operation) -> list[ClusterSnapshot]:
        """Pin the clusters that `operation` touches, and return their snapshots, sorted by id."""
        named_ids = [operation.subject_mention_id, *operation.mention_ids]
        cluster_ids = {self.cluster_ids[mention_id] for mention_id in named_ids}
        cluster_ids |= self.pinned_cluster_ids.intersection(operation.candidate_entity_ids)
        self.pinned_cluster_ids |= cluster_ids
        return [
            (cluster_id, list(self.group_by_entity(self.get_cluster_members(cluster_id)).values()))
            for cluster_id in sorted(cluster_ids)
        ]
