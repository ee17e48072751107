"""Recovering clusters and operations from the log of format 1.

Format 1 stored only entities, which every command edited in place, but its log has the moves of
each correction. Reverting those moves, newest first, gives the clusters, and the operations that
lead from the clusters back to the entities.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kbfeedback.kb.storage.migrations.v1_data import V1Correction, V1Data, V1LogEntry
from kbfeedback.kb.storage.migrations.v3_operations import Action, AssignmentIndex, Operation


class RecoveredHistory(NamedTuple):
    """Clusters, and the operations that turn them into the entities of format 1."""

    cluster_ids: dict[str, int]
    """By id, for each active mention."""
    operations: list[tuple[int, Operation]]
    """Each with the number of its correction, in the order in which they are applied."""


def recover_history(data: V1Data, new_entity_ids: Iterator[int]) -> RecoveredHistory:
    """Revert the corrections that are not undone. `new_entity_ids` yields unused ids."""
    assignments = AssignmentIndex(
        {mention.id: mention.entity_id for mention in data.mentions if mention.is_active}
    )
    reverter = _MoveReverter(assignments, new_entity_ids)
    log_entries = {
        entry.correction_number: entry for entry in data.log if entry.action == "feedback"
    }
    operations = [
        (correction.number, operation)
        for correction in reversed(data.corrections)
        if correction.status != "undone"
        for operation in reverter.revert_correction(correction, log_entries[correction.number])
    ]
    return RecoveredHistory(assignments.entity_ids, operations[::-1])


class _MoveReverter:
    """Reverts logged moves in `assignments`, which later changes may have altered since."""

    def __init__(self, assignments: AssignmentIndex, new_entity_ids: Iterator[int]) -> None:
        self._assignments = assignments
        self._new_entity_ids = new_entity_ids
        self._reverted_splits: dict[int, set[str]] = {}
        """By entity id, the mentions that had this id until their split was reverted."""

    def revert_correction(self, correction: V1Correction, entry: V1LogEntry) -> Iterator[Operation]:
        """Revert the moves in `entry`, and yield the operations that redo them, last first."""
        assignments = self._assignments
        moves = defaultdict(list)
        for move in entry.moves:
            moves[move.source_entity_id, move.target_entity_id].append(move.mention_id)
        all_moved_ids = {move.mention_id for move in entry.moves}

        for (source_id, target_id), logged_ids in moves.items():
            current_target_id, moved_ids = self._find_largest_group(logged_ids)
            current_source_id, remaining_ids = self._find_largest_group(
                mention_id
                for mention_id, entity_id in entry.previous_entity_ids.items()
                if entity_id == source_id and mention_id not in all_moved_ids
            )
            if not moved_ids or current_source_id == current_target_id:
                continue
            target_member_ids = assignments.get_members(current_target_id)
            joined_ids = sorted(set(target_member_ids).difference(moved_ids))
            is_new_target = target_id not in entry.previous_entity_ids.values()

            if remaining_ids and (is_new_target or not joined_ids):
                action: Action = "split" if correction.relation == "different" else "disowned"
                candidate_ids = (current_target_id, next(self._new_entity_ids))
                yield Operation(action, remaining_ids[0], target_member_ids, candidate_ids)
                self._reverted_splits[current_target_id] = set(target_member_ids)
                assignments.move_mentions(target_member_ids, current_source_id)
            elif remaining_ids:
                yield Operation("claimed", joined_ids[0], moved_ids)
                assignments.move_mentions(moved_ids, current_source_id)
            elif joined_ids:
                yield Operation("merged", joined_ids[0], moved_ids[:1])
                assignments.move_mentions(moved_ids, self._choose_entity_id(source_id, moved_ids))

    def _find_largest_group(self, mention_ids: Iterable[str]) -> tuple[int, list[str]]:
        """Return the entity with most of the active `mention_ids`, and those ids, or `(0, [])`."""
        groups = self._assignments.group_by_entity(self._assignments.filter_active(mention_ids))
        return next(iter(groups.items()), (0, []))

    def _choose_entity_id(self, previous_id: int, mention_ids: list[str]) -> int:
        """Return `previous_id` for unmerged `mention_ids`, or a new id if others have taken it."""
        split_ids = self._reverted_splits.get(previous_id)
        is_taken_by_split = split_ids is not None and split_ids.isdisjoint(mention_ids)
        if is_taken_by_split or self._assignments.get_members(previous_id):
            return next(self._new_entity_ids)
        return previous_id
