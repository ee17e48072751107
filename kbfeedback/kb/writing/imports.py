"""Writing a planned import, removal or rebuild, and applying the corrections to its clusters."""

from collections.abc import Sequence

from kbfeedback.corrections.apply import assign_unpinned_mentions
from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.corrections.status import make_canopy_key, make_entity_key, make_mention_key
from kbfeedback.corrections.types import Operation
from kbfeedback.kb.ingestion.removals import has_later_changes
from kbfeedback.kb.schemas.changes import Change
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import Counters, Reclustering
from kbfeedback.kb.writing.corrections import reapply_corrections
from kbfeedback.kb.writing.writer import Writer
from kbfeedback.text.identifiers import qualify_orcid
lazy from kbfeedback.kb.ingestion.first_import import FirstImport
lazy from kbfeedback.kb.ingestion.import_plan import ImportPlan


def write_import(writer: Writer, plan: ImportPlan, reason: str = "") -> Change:
    """Write and log `plan`, which must have been made at the snapshot's import count."""
    snapshot, storage, changes, entry = writer.snapshot, writer.storage, plan.changes, writer.entry
    snapshot.assignment_index = AssignmentIndex(storage.mentions.load_assignments)
    old_counters = snapshot.counters
    last_id = old_counters.last_entity_id
    cluster_ids = [id if id > 0 else last_id - id for id in plan.cluster_ids]
    model = plan.new_model or snapshot.model
    _write_rows(storage, entry.number, plan, cluster_ids)
    counters = Counters(
        import_count=old_counters.import_count + 1,
        last_entity_id=max([last_id, *cluster_ids]),
        mention_count=old_counters.mention_count + changes.count_net_additions(),
    )
    snapshot.advance(
        counters, model, plan.statistics, changes.written_papers, changes.replaced_numbers
    )
    _update_assignments(writer, plan, cluster_ids)

    entry.is_new_mention = lambda id: id in changes.new_rows and id not in changes.old_rows
    entry.stale_canopies = plan.canopies
    if storage.corrections.get_last_number():
        entry.changed_keys = _collect_changed_keys(writer.index, plan, cluster_ids)
        for details in plan.removals.values():
            writer.restore_owners(details.previous_owners)
        # Operations are permanent, so a removal adds none, and a restore only for changes since.
        if changes.action in ("add", "rebuild") or (
            changes.action == "restore" and has_later_changes(storage, plan.removals)
        ):
            reapply_corrections(writer)
    return writer.finish_entry(changes.action, changes.summary, reason)


def write_first_import(writer: Writer, first_import: FirstImport) -> Change:
    """Write and log `first_import`. Any earlier corrections describe people, and now find them."""
    first_import.write_rows(writer.storage, writer.entry.number)
    writer.snapshot = Snapshot(writer.storage, writer.snapshot.cache)
    writer.entry.changed_keys = writer.storage.corrections.get_all_dependency_keys()
    writer.entry.is_new_mention = lambda _: True
    reapply_corrections(writer)
    return writer.finish_entry("add", first_import.summary)


def _write_rows(
    storage: Repositories, entry_number: int, plan: ImportPlan, cluster_ids: Sequence[int]
) -> None:
    """Write all of `plan` but the new assignments of stored mentions."""
    changes = plan.changes
    storage.papers.supersede_papers(changes.replaced_numbers)
    storage.papers.insert_papers(entry_number, plan.paper_rows)
    new_mentions = (
        (row.id, row.name, row.paper_number, row.byline_index, row.canopy, cluster_id)
        for row, cluster_id in zip(plan.rows, cluster_ids, strict=True)
        if not row.cluster_id
    )
    storage.mentions.insert_mentions(entry_number, new_mentions)
    if changes.written_papers:
        storage.mentions.update_bylines([changes.new_rows[id] for id in changes.old_rows])
    storage.names.insert_keys(plan.name_keys)
    storage.canopies.insert_author_ids(plan.author_id_keys)
    storage.canopies.clear_resolution(plan.canopies)
    storage.canopies.insert_links(plan.links)
    if plan.recounted_statistics_json:
        storage.metadata.save_statistics(
            plan.statistics.mention_count, plan.recounted_statistics_json
        )
    if plan.new_model:
        storage.metadata.save_model(plan.new_model.fingerprint, plan.new_model.to_json())


def _update_assignments(writer: Writer, plan: ImportPlan, cluster_ids: Sequence[int]) -> None:
    """Move the stored mentions of `plan` to `cluster_ids`, and place unpinned ones beside pinned ones."""
    index, changes = writer.index, plan.changes
    stored = [
        (row, cluster_id)
        for row, cluster_id in zip(plan.rows, cluster_ids, strict=True)
        if row.cluster_id
    ]
    new_cluster_ids = {
        row.id: cluster_id for row, cluster_id in stored if cluster_id != row.cluster_id
    }
    if changes.action == "remove":
        writer.entry.reclustered = {
            row.id: Reclustering(row.cluster_id, cluster_id, row.pinned_cluster_id)
            for row, cluster_id in stored
            if row.id in new_cluster_ids
        }

    index.prefetch("id", [*new_cluster_ids, *changes.old_rows])
    for id in changes.old_rows:
        index.update([id], active=changes.new_rows[id].active)
    writer.snapshot.save_assignments()  # scorers load the active mentions from the database
    for id in new_cluster_ids.keys() | {
        id for id in changes.old_rows if changes.new_rows[id].active
    }:
        index.update([id], cluster_id=new_cluster_ids.get(id, index[id].cluster_id))
        if not index[id].pinned_cluster_id:
            index.update([id], entity_id=index[id].cluster_id)

    mentions = writer.storage.mentions
    corrected_ids = mentions.find_corrected_ids({row.canopy for row, _ in stored})
    corrected_cluster_ids = mentions.find_pinned_cluster_ids(
        {cluster_id for _, cluster_id in stored}
    )
    corrected_cluster_ids.update(index[id].cluster_id for id in index.filter_active(corrected_ids))
    for id in changes.released_ids:
        if pinned_cluster_id := index[id].pinned_cluster_id:
            pinned_ids = index.get_indexed_ids("pinned", pinned_cluster_id)
            corrected_cluster_ids.update([index[other_id].cluster_id for other_id in pinned_ids])
            writer.apply_operation(0, Operation("released", id, [id], [(pinned_cluster_id, [])]))
    assign_unpinned_mentions(index, corrected_cluster_ids, writer.snapshot)


def _collect_changed_keys(
    index: AssignmentIndex, plan: ImportPlan, cluster_ids: Sequence[int]
) -> set[str]:
    """Return the dependency keys of the mentions, ORCIDs, canopies and entities that `plan` changes."""
    new_rows, old_rows = plan.changes.new_rows, plan.changes.old_rows
    keys = {*map(make_mention_key, new_rows), *map(qualify_orcid, plan.orcids)}
    keys.update(make_canopy_key(row.canopy) for row in (*new_rows.values(), *old_rows.values()))
    for row, cluster_id in zip(plan.rows, cluster_ids, strict=True):
        if row.id in new_rows:
            assignment = index.assignments.get(row.id)
            keys.add(make_entity_key(assignment.entity_id if assignment else cluster_id))
    if plan.recounted_statistics_json:
        keys.update(map(make_canopy_key, plan.canopies))
    return keys
