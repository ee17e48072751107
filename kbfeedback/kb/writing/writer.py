"""The state of a write transaction, and completing each of its log entries."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kbfeedback.corrections.apply import apply_operation
from kbfeedback.corrections.assignments import Assignment, AssignmentIndex
from kbfeedback.corrections.status import (
    StateEvaluator,
    get_dependent_keys,
    make_canopy_key,
    make_entity_key,
    make_mention_key,
)
from kbfeedback.corrections.types import Correction, CorrectionState, Operation
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import Change, FeedbackStatus, LogEntry, Move
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import (
    OUTSIDE,
    Counters,
    LogDetails,
    MoveRow,
    PreviousOwners,
    Reclustering,
)


@dataclass
class PendingEntry:
    """What has been collected for the log entry `number`, which is not written yet."""

    number: int
    stored_counters: Counters
    is_new_mention: Callable[[str], bool] = lambda _: False
    """Whether a mention id is added by this entry, so that its assignment is no move."""
    changed_keys: set[str] = field(default_factory=set)
    """The dependency keys of what has changed, other than assignments."""
    stale_canopies: set[str] = field(default_factory=set)
    previous_owners: list[PreviousOwners] = field(default_factory=list)
    reclustered: dict[str, Reclustering] = field(default_factory=dict)


class Writer:
    """Writes log entries for `actor` on top of `snapshot`, whose transaction holds the write lock."""

    def __init__(self, snapshot: Snapshot, actor: Actor, *, dry_run: bool = False) -> None:
        self.snapshot, self.storage = snapshot, snapshot.storage
        self.actor, self._dry_run = actor, dry_run
        self.entry = PendingEntry(snapshot.revision + 1, snapshot.counters)

    @property
    def index(self) -> AssignmentIndex:
        """The assignments, including the changes of the pending entry."""
        return self.snapshot.assignment_index

    def apply_operation(self, correction_number: int, operation: Operation) -> None:
        """Apply and store `operation`. `correction_number` is 0 for one of an import."""
        self.index.prefetch("pinned", operation.get_affected_ids())
        apply_operation(self.index, operation)
        self.storage.corrections.append_operation(correction_number, operation)

    def restore_owners(self, previous_owners: Iterable[PreviousOwners]) -> None:
        """Give corrections their `previous_owners` back, and schedule their evaluation.

        Where a subject's mentions are scattered, evaluation prefers the stored owner.
        """
        for number, owner_entity_id, other_entity_id in previous_owners:
            correction = self.snapshot.get_correction(number)
            state = self.snapshot.get_state(correction)
            if state.status != "undone":
                state = state._replace(
                    owner_entity_id=owner_entity_id, other_entity_id=other_entity_id
                )
                self.storage.corrections.save_correction(correction, state)
                self.mark_correction_changed(correction)
                self.entry.changed_keys.update(get_dependent_keys(correction))

    def mark_correction_changed(self, correction: Correction) -> None:
        """Schedule the evaluation of `correction`."""
        self.entry.changed_keys.add(f"says:{correction.content_key}")

    def mark_entities_stale(self, entity_ids: Iterable[int]) -> None:
        """Invalidate the review items of the canopies in which `entity_ids` have mentions."""
        for entity_id in set(entity_ids) - {0}:
            member_ids = self.index.get_indexed_ids("entity", entity_id)
            self.entry.stale_canopies.update(self.index.assignments[id].canopy for id in member_ids)

    def get_changed_keys(self) -> set[str]:
        """Return the dependency keys of all that the pending entry has changed so far."""
        keys = set(self.entry.changed_keys)
        for id, old in self.index.original_assignments.items():
            new = self.index[id]
            if (
                old.active != new.active
                or old.entity_id != new.entity_id
                or old.last_action != new.last_action
            ):
                keys.add(make_mention_key(id))
                keys.add(make_entity_key(old.entity_id))
                keys.add(make_entity_key(new.entity_id))
                keys.add(make_canopy_key(new.canopy))
        return keys

    def finish_entry(
        self, action: str, summary: str, reason: str = "", correction: Correction | None = None
    ) -> Change:
        """Store the pending entry with all its effects, begin the next, and return the change.

        `correction` is the one that the entry submits or undoes.
        """
        keys = self.get_changed_keys()
        if correction:
            keys.update(get_dependent_keys(correction))
        change = Change(summary, affected=self._update_states(keys), dry_run=self._dry_run)
        if correction:
            state = self.snapshot.get_state(correction)
            change.feedback = FeedbackStatus.from_state(correction, state)
            change.affected = [
                other for other in change.affected if other.number != correction.number
            ]
            self.mark_entities_stale([state.owner_entity_id, state.other_entity_id])
        change.moves = self._save_moves()
        if action == "rebuild":
            change.summary += f"; mentions moved: {len(change.moves)}."

        entry = self.entry
        log_entry = LogEntry(
            entry=entry.number,
            time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            who=self.actor.name,
            action=action,
            feedback=correction.number if correction else None,
            summary=change.summary,
            status=None,
            reason=reason,
        )
        affected_numbers = [other.number for other in change.affected]
        self.storage.log.append_entry(
            log_entry, LogDetails(affected_numbers, entry.previous_owners, entry.reclustered)
        )
        self.storage.review.mark_stale(sorted(entry.stale_canopies), entry.number)
        if self.snapshot.counters != entry.stored_counters:
            self.storage.metadata.save_counters(self.snapshot.counters)
        self.index.original_assignments.clear()
        self.entry = PendingEntry(entry.number + 1, self.snapshot.counters)
        return change

    def _evaluate_dependents(self, keys: Iterable[str]) -> dict[int, CorrectionState]:
        """Return the new state, by number, of each correction that depends on `keys`, transitively."""
        snapshot, evaluator = self.snapshot, StateEvaluator(self.snapshot)
        states: dict[int, CorrectionState] = {}
        while True:
            dependents = snapshot.get_dependent_corrections(keys)
            pending = [correction for correction in dependents if correction.number not in states]
            if not pending:
                return states
            evaluator.prefetch(pending)
            keys = next_keys = list[str]()
            for correction in pending:
                new = states[correction.number] = evaluator.evaluate(correction)
                old = snapshot.get_state(correction)
                if (new.status, new.note, new.owner_entity_id) != (
                    old.status,
                    old.note,
                    old.owner_entity_id,
                ):
                    next_keys += get_dependent_keys(correction)

    def _update_states(self, keys: Iterable[str]) -> list[FeedbackStatus]:
        """Store the new states of the corrections that depend on `keys`. Return the changed statuses."""
        changed_statuses = []
        for number, new in sorted(self._evaluate_dependents(keys).items()):
            correction = self.snapshot.get_correction(number)
            old = self.snapshot.get_state(correction)
            if new.status != old.status:
                changed_statuses.append(FeedbackStatus.from_state(correction, new))
            if new._replace(dependency_keys=old.dependency_keys) != old:
                self.mark_entities_stale([old.owner_entity_id, new.owner_entity_id])
                self.entry.previous_owners.append(
                    PreviousOwners(number, old.owner_entity_id, old.other_entity_id)
                )
            self.storage.corrections.save_correction(correction, new)
        return changed_statuses

    def _save_moves(self) -> list[Move]:
        """Store the changed assignments, moves and retired ids. Return the moves between entities."""
        index, entry = self.index, self.entry
        moves, departed_by_entity = [], defaultdict(list)
        for id, old in self.snapshot.save_assignments().items():
            new = index[id]
            entry.stale_canopies.add(new.canopy)
            source, target = _get_visible_entity_id(old), _get_visible_entity_id(new)
            if source != target and not entry.is_new_mention(id):
                moves.append(MoveRow(entry.number, id, source, target))
            if old.entity_id != new.entity_id:
                departed_by_entity[old.entity_id].append(id)
        self.storage.log.insert_moves(moves)

        index.prefetch("entity", departed_by_entity)
        emptied = {
            entity_id: ids
            for entity_id, ids in departed_by_entity.items()
            if not index.get_members(entity_id)
        }
        self.storage.mentions.update_retired(emptied, (move.target_entity_id for move in moves))

        moves = [
            move for move in moves if OUTSIDE not in (move.source_entity_id, move.target_entity_id)
        ]
        mentions = self.snapshot.get_mentions([move.mention_id for move in moves])
        return [
            Move(
                mention.id,
                mention.title,
                format_entity_id(move.source_entity_id),
                format_entity_id(move.target_entity_id),
            )
            for move, mention in zip(moves, mentions, strict=True)
        ]


def _get_visible_entity_id(assignment: Assignment) -> int:
    return assignment.entity_id if assignment.active else OUTSIDE
