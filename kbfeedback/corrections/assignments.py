"""A lazily loaded index of the cluster and the entity of each mention."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, NamedTuple


class Assignment(NamedTuple):
    """The cluster and the entity of one mention."""

    canopy: str = ""
    active: bool = True
    """False while the mention is removed."""
    cluster_id: int = 0
    """The model's cluster. An entity that no correction affects has the id of its cluster."""
    entity_id: int = 0
    pinned_cluster_id: int = 0
    """The cluster when a correction pinned the mention, or 0. Only corrections move it afterwards.
    """
    last_action: str = ""
    """The action of the last operation that moved it. A merge does not overwrite an earlier action.
    """


IndexName = Literal["entity", "pinned", "cluster", "unpinned"]
"""`unpinned` maps a cluster id to its active mentions that no correction has pinned."""

AssignmentLoader = Callable[
    [IndexName | Literal["id"], Collection[Any]], Iterable[tuple[str, Assignment]]
]


class AssignmentIndex:
    """Assignments by mention id, entity and cluster, loaded on demand through `loader`."""

    def __init__(self, loader: AssignmentLoader = lambda index_name, keys: ()) -> None:
        self.loader = loader
        self.assignments: dict[str, Assignment] = {}
        self.original_assignments: dict[str, Assignment] = {}
        """The assignment of each updated mention before its first update."""
        self._loaded_keys: dict[str, set[Any]] = defaultdict(set)
        self._indexes: dict[IndexName, dict[int, set[str]]] = {
            "entity": defaultdict(set),
            "pinned": defaultdict(set),
            "cluster": defaultdict(set),
            "unpinned": defaultdict(set),
        }

    def prefetch(self, index_name: IndexName | Literal["id"], keys: Iterable[Any]) -> None:
        """Load the assignments under `keys` of `index_name` with at most one call of the loader."""
        missing_keys = set(keys) - self._loaded_keys[index_name]
        if index_name == "id":
            missing_keys = {
                mention_id for mention_id in missing_keys if mention_id not in self.assignments
            }
        self._loaded_keys[index_name] |= missing_keys
        if not missing_keys:
            return
        for mention_id, assignment in self.loader(index_name, missing_keys):
            if mention_id not in self.assignments:
                self.add(mention_id, assignment)

    def add(self, mention_id: str, assignment: Assignment) -> None:
        """Store and index `assignment` without recording it as an update."""
        self.assignments[mention_id] = assignment
        for members in self._get_containing_sets(assignment):
            members.add(mention_id)

    def count_members(self, entity_id: int) -> int:
        """Return the number of active mentions of `entity_id`."""
        return sum(
            [
                self.assignments[mention_id].active
                for mention_id in self.get_indexed_ids("entity", entity_id)
            ]
        )

    def _get_containing_sets(self, assignment: Assignment) -> list[set[str]]:
        """Return the sets in the indexes that contain a mention with `assignment`."""
        indexes = self._indexes
        id_sets = (
            [indexes["pinned"][assignment.pinned_cluster_id]]
            if assignment.pinned_cluster_id
            else []
        )
        if assignment.active:
            id_sets.append(indexes["cluster"][assignment.cluster_id])
            if not assignment.pinned_cluster_id:
                id_sets.append(indexes["unpinned"][assignment.cluster_id])
        if assignment.active or assignment.pinned_cluster_id:
            id_sets.append(indexes["entity"][assignment.entity_id])
        return id_sets

    def __getitem__(self, mention_id: str) -> Assignment:
        if mention_id not in self.assignments:
            self.prefetch("id", [mention_id])
        return self.assignments[mention_id]

    def get_indexed_ids(self, index_name: IndexName, key: int) -> set[str]:
        """Return the mention ids under `key` in `index_name`. The set is not a copy.

        A removed mention is included only if it is pinned, and only in `entity` and `pinned`.
        """
        if key not in self._loaded_keys[index_name]:
            self.prefetch(index_name, [key])
        return self._indexes[index_name][key]

    def update(
        self,
        mention_ids: Iterable[str],
        *,
        active: bool | None = None,
        cluster_id: int | None = None,
        entity_id: int | None = None,
        pinned_cluster_id: int | None = None,
        last_action: str | None = None,
    ) -> None:
        """Set the fields that are not None for each of `mention_ids`."""
        for mention_id in list(mention_ids):
            old = self[mention_id]
            new = Assignment(
                canopy=old.canopy,
                active=old.active if active is None else active,
                cluster_id=old.cluster_id if cluster_id is None else cluster_id,
                entity_id=old.entity_id if entity_id is None else entity_id,
                pinned_cluster_id=old.pinned_cluster_id
                if pinned_cluster_id is None
                else pinned_cluster_id,
                last_action=old.last_action if last_action is None else last_action,
            )
            if new != old:
                self.original_assignments.setdefault(mention_id, old)
                for members in self._get_containing_sets(old):
                    members.discard(mention_id)
                self.add(mention_id, new)

    def filter_active(self, mention_ids: Collection[str]) -> list[str]:
        """Return the `mention_ids` that exist and are not removed, in their input order."""
        self.prefetch("id", mention_ids)
        return [
            mention_id
            for mention_id in mention_ids
            if mention_id in self.assignments and self.assignments[mention_id].active
        ]

    def get_members(self, entity_id: int) -> list[str]:
        """Return the sorted ids of the active mentions of `entity_id`."""
        return sorted(
            mention_id
            for mention_id in self.get_indexed_ids("entity", entity_id)
            if self.assignments[mention_id].active
        )

    def group_by_entity(self, mention_ids: Iterable[str]) -> dict[int, list[str]]:
        """Return `mention_ids` grouped by entity id, largest group first."""
        groups = defaultdict(list)
        for mention_id in mention_ids:
            groups[self[mention_id].entity_id].append(mention_id)
        return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))

    def get_successor(self, entity_id: int) -> int:
        """Return `entity_id` if it has active mentions, or else the entity that received most of
        them.

        Only updates made through this index count. Return 0 if there is no such entity.
        """
        if any(
            self.assignments[mention_id].active
            for mention_id in self.get_indexed_ids("entity", entity_id)
        ):
            return entity_id
        moved = (
            self.assignments[mention_id]
            for mention_id, original in self.original_assignments.items()
            if original.entity_id == entity_id
        )
        counts = Counter(assignment.entity_id for assignment in moved if assignment.active)
        return max(sorted(counts), key=counts.__getitem__, default=0)
