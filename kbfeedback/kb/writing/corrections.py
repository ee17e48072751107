"""Storing a correction, undoing one, and applying stored ones to mentions that arrive later."""

from contextlib import suppress

from kbfeedback.corrections import status
from kbfeedback.corrections.apply import assign_unpinned_mentions, replay_operations
from kbfeedback.corrections.bind import bind_correction, can_move_mentions, get_asserted_orcids
from kbfeedback.corrections.plan import plan_operations
from kbfeedback.corrections.status import StateEvaluator
from kbfeedback.corrections.types import Correction
from kbfeedback.errors import ConflictError, InputError
from kbfeedback.kb.schemas.changes import Change
from kbfeedback.kb.storage.name_index import build_name_keys
from kbfeedback.kb.writing.writer import Writer


def store_correction(writer: Writer, correction: Correction, reason: str = "") -> Change:
    """Number, apply and log the parsed `correction`, unless it repeats an earlier one."""
    snapshot, storage = writer.snapshot, writer.storage
    number = storage.corrections.get_last_number() + 1
    correction = bind_correction(snapshot, correction)._replace(number=number)
    if earlier := status.find_duplicate_correction(snapshot, correction):
        return Change(earlier.summary, snapshot.get_status(earlier), repeated=True)
    correction = status.record_matched_retractions(snapshot, correction)
    for operation in plan_operations(snapshot, correction):
        writer.apply_operation(number, operation)
    storage.corrections.save_correction(correction, StateEvaluator(snapshot).evaluate(correction))
    names = [value for kind, value in correction.asserted if kind == "name"]
    storage.names.insert_keys(build_name_keys(names))
    return writer.finish_entry("feedback", correction.summary, reason, correction)


def withdraw_correction(writer: Writer, number: int, reason: str = "") -> Change:
    """Undo and log the correction `number`, after the corrections that were chosen with it."""
    snapshot, storage, index = writer.snapshot, writer.storage, writer.index
    correction = snapshot.get_correction(number)
    state = snapshot.get_state(correction)
    if state.status == "undone":
        raise ConflictError(f"correction {number} is already undone")
    for child in reversed(snapshot.get_dependent_corrections([f"part:{number}"])):
        withdraw_correction(writer, child.number, "its split was undone")
    writer.mark_entities_stale([state.owner_entity_id, state.other_entity_id])
    cluster_ids, remaining_operations = storage.corrections.withdraw_correction(correction)
    writer.restore_owners(storage.log.get_submission_details(number).previous_owners)

    replayed = replay_operations(remaining_operations)
    index.prefetch("pinned", cluster_ids)
    pinned_ids = [
        id for cluster_id in cluster_ids for id in index.get_indexed_ids("pinned", cluster_id)
    ]
    for id in pinned_ids:
        if assignment := replayed.get(id):
            index.update(
                [id],
                entity_id=assignment.entity_id,
                pinned_cluster_id=assignment.pinned_cluster_id,
                last_action=assignment.last_action,
            )
        else:
            index.update([id], entity_id=index[id].cluster_id, pinned_cluster_id=0, last_action="")
    assign_unpinned_mentions(
        index, cluster_ids.union(index[id].cluster_id for id in pinned_ids), snapshot
    )
    return writer.finish_entry("undo", correction.summary, reason, correction)


def reapply_corrections(writer: Writer) -> None:
    """Apply stored corrections to the pending entry's mentions, oldest first, so the newest wins."""
    snapshot = writer.snapshot
    pending = snapshot.get_dependent_corrections(writer.get_changed_keys())
    while pending:
        correction, *pending = pending
        if can_move_mentions(correction) and _reapply_correction(writer, correction):
            dependents = snapshot.get_dependent_corrections(writer.get_changed_keys())
            pending = [other for other in dependents if other.number > correction.number]


def _reapply_correction(writer: Writer, correction: Correction) -> bool:
    """Apply and save `correction` again if necessary, and return whether it was saved.

    It is necessary if `correction` binds to other mentions now. Otherwise, unless it was already
    overruled, it is necessary if it asserts an ORCID or has stopped holding. A correction that
    cannot be applied is still saved.
    """
    snapshot = writer.snapshot
    state = snapshot.get_state(correction)
    rebound = bind_correction(snapshot, correction)
    if rebound == correction:
        if status.was_overruled(correction, state):
            return False
        if (
            not get_asserted_orcids(rebound)
            and StateEvaluator(snapshot).evaluate(rebound).status != "overruled"
        ):
            return False
    with suppress(InputError):  # its status will say that it does not hold
        for operation in plan_operations(snapshot, rebound, is_incremental=True):
            writer.apply_operation(rebound.number, operation)
    writer.storage.corrections.save_correction(rebound, state)
    writer.mark_correction_changed(rebound)
    return True
