"""The migration from format 1 to format 3.

Each mention becomes a paper of one record, in the canopy that format 1 stored. The search indexes,
the dependency keys and the review backlog stay empty, and every active correction is `waiting`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, permutations
from typing import Any

import sqlalchemy as sa

from kbfeedback.kb.storage.migrations import v3_schema as schema
from kbfeedback.kb.storage.migrations.v1_corrections import (
    BoundCorrection,
    CorrectionBinder,
    PinPlanner,
    encode_correction,
)
from kbfeedback.kb.storage.migrations.v1_data import V1Data, V1LogEntry, V1Mention, read_v1_data
from kbfeedback.kb.storage.migrations.v1_operations import recover_history
from kbfeedback.kb.storage.migrations.v3_operations import AssignmentIndex, Operation
from kbfeedback.kb.storage.migrations.v3_schema import encode_json, insert_rows

_DROPPED_TABLES = ("mentions", "feedback", "triggers", "entities", "canopies", "questions", "log")
"""All tables of format 1 but `kb_header` and `kb_superseded`, which format 3 has too."""

_CONTENT_HASH_ID = re.compile(r"m[0-9a-f]{16}(~\d+)?")


def migrate_v1_to_v3(connection: sa.Connection) -> None:
    """Replace the tables of format 1 with those of format 3, keeping the entities and their ids."""
    data = read_v1_data(connection)
    for table_name in _DROPPED_TABLES:
        connection.exec_driver_sql(f"DROP TABLE kb_{table_name}")
    schema.create_tables(connection)

    new_entity_ids = count(max(data.successor_entity_ids, default=0) + 1)
    history = recover_history(data, new_entity_ids)
    assignments = AssignmentIndex(history.cluster_ids)
    step_numbers = count(1)
    for correction_number, operation in history.operations:
        _record_operation(connection, assignments, next(step_numbers), correction_number, operation)
    binder = CorrectionBinder(data.mentions, assignments)
    corrections = [binder.bind_correction(correction) for correction in data.corrections]
    planner = PinPlanner(corrections, assignments, new_entity_ids)
    for correction_number, operation in planner.plan_operations():
        _record_operation(connection, assignments, next(step_numbers), correction_number, operation)

    _write_papers(connection, data.mentions)
    insert_rows(connection, schema.mentions, _build_mention_rows(data.mentions, assignments))
    _write_inherited_canopies(connection, data.mentions, history.cluster_ids)
    _write_corrections(connection, corrections, data.log)
    _write_log(connection, data.log)
    insert_rows(connection, schema.moves, _build_move_rows(data))
    insert_rows(connection, schema.retired, _build_retired_rows(data, assignments))

    active_count = len(history.cluster_ids)
    last_entity_id = next(new_entity_ids) - 1
    insert_rows(connection, schema.counts, [(0, last_entity_id, active_count)])
    # The models of format 1 use no frequency table.
    insert_rows(connection, schema.census, [(active_count, "")])


def _record_operation(
    connection: sa.Connection,
    assignments: AssignmentIndex,
    step_number: int,
    correction_number: int,
    operation: Operation,
) -> None:
    """Apply `operation` to `assignments`, and store it with the ids that it affects."""
    snapshots = assignments.apply_operation(operation)
    destination_mention_id = ""
    content = [
        operation.action,
        operation.subject_mention_id,
        operation.mention_ids,
        snapshots,
        operation.candidate_entity_ids,
        destination_mention_id,
    ]
    insert_rows(connection, schema.steps, [(step_number, correction_number, encode_json(content))])
    affected_ids = {cluster_id for cluster_id, _ in snapshots}.union(operation.candidate_entity_ids)
    reach_rows = [(affected_id, step_number) for affected_id in sorted(affected_ids)]
    insert_rows(connection, schema.reach, reach_rows)


def _write_papers(connection: sa.Connection, mentions: Sequence[V1Mention]) -> None:
    """Store one paper per mention, numbered from 1 in the order of `mentions`."""
    rows = ((number, 0, _encode_paper(mention)) for number, mention in enumerate(mentions, 1))
    insert_rows(connection, schema.papers, rows)


def _encode_paper(mention: V1Mention) -> str:
    """Return the `content` column of `kb_papers`: one record, whose first byline is `mention`.

    Format 1 did not store where an id came from, but generated ids have one of two forms:
    `<paper id>/<canopy>` and a content hash, each with an optional `~<number>`.
    """
    paper_id, _, suffix = mention.id.rpartition("/")
    if suffix.partition("~")[0] != mention.canopy:
        paper_id = ""

    byline: dict[str, Any] = {"name": mention.name, "id": mention.id}
    if mention.affiliation:
        byline["affiliations"] = [mention.affiliation]
    if not paper_id and not _CONTENT_HASH_ID.fullmatch(mention.id):
        byline["id_given"] = True
    record = {
        "authors": [byline, *mention.coauthors],
        "title": mention.title,
        "venue": mention.venue,
        "year": mention.year,
        "id": paper_id,
        "focus": 0,
    }
    return encode_json([record])


def _build_mention_rows(
    mentions: Sequence[V1Mention], assignments: AssignmentIndex
) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `kb_mentions`. A removed mention's cluster is its last entity."""
    byline_index = 0
    for paper_number, mention in enumerate(mentions, 1):
        cluster_id = assignments.cluster_ids.get(mention.id, mention.entity_id)
        is_pinned = mention.is_active and cluster_id in assignments.pinned_cluster_ids
        yield (
            mention.id,
            mention.name,
            paper_number,
            byline_index,
            mention.log_entry,
            mention.canopy,
            mention.is_active,
            cluster_id,
            assignments.entity_ids.get(mention.id, mention.entity_id),
            cluster_id if is_pinned else 0,
            assignments.last_actions.get(mention.id, ""),
        )


def _write_inherited_canopies(
    connection: sa.Connection, mentions: Sequence[V1Mention], cluster_ids: Mapping[str, int]
) -> None:
    """Mark all canopies as clustered by an earlier release, and link those that share a cluster."""
    canopies = sorted({mention.canopy for mention in mentions})
    insert_rows(connection, schema.inherited, [(canopy,) for canopy in canopies])

    representatives: dict[int, dict[str, str]] = defaultdict(dict)
    for mention in mentions:
        if mention.is_active:
            representatives[cluster_ids[mention.id]][mention.canopy] = mention.id
    margin = 0.0
    link_rows = (
        (canopy, other, mention_ids[canopy], mention_ids[other], margin)
        for mention_ids in representatives.values()
        for canopy, other in permutations(mention_ids, 2)
    )
    insert_rows(connection, schema.links, link_rows)


def _write_corrections(
    connection: sa.Connection, corrections: Sequence[BoundCorrection], log: Sequence[V1LogEntry]
) -> None:
    summaries = {
        entry.correction_number: entry.summary for entry in log if entry.action == "feedback"
    }
    rows = []
    for correction in corrections:
        number = correction.source.number
        status = "undone" if correction.source.status == "undone" else "waiting"
        content = encode_correction(correction, summaries[number])
        # The note, both entity ids and the dependency keys are derived, like the status.
        rows.append((number, status, "", 0, 0, "[]", content))
    insert_rows(connection, schema.feedback, rows)


def _write_log(connection: sa.Connection, log: Sequence[V1LogEntry]) -> None:
    reason = ""
    rows = (
        (
            entry.number,
            entry.time,
            entry.actor,
            entry.action,
            entry.correction_number,
            entry.summary,
            encode_json({"affected": entry.affected_numbers}),
            reason,
        )
        for entry in log
    )
    insert_rows(connection, schema.log, rows)


def _build_move_rows(data: V1Data) -> Iterator[tuple[int, str, int, int]]:
    """Yield the rows of `kb_moves`: the logged moves, then one to entity 0 per removed mention."""
    for entry in data.log:
        for move in entry.moves:
            yield entry.number, move.mention_id, move.source_entity_id, move.target_entity_id

    # Format 1 recorded the ids of removed mentions only in the summary of a log entry.
    removals = [entry for entry in data.log if entry.action in ("remove", "add")]
    for mention in data.mentions:
        if not mention.is_active:
            entry_numbers = (entry.number for entry in removals if mention.id in entry.summary)
            yield max(entry_numbers, default=mention.log_entry), mention.id, mention.entity_id, 0


def _build_retired_rows(data: V1Data, assignments: AssignmentIndex) -> Iterator[tuple[int, str]]:
    """Yield each retired entity id with the mentions through which it redirects.

    Those are the members of its final successor that last left it, or else all the members.
    """
    last_departures: dict[int, list[str]] = {}
    for entry in data.log:
        departures = defaultdict(list)
        for move in entry.moves:
            departures[move.source_entity_id].append(move.mention_id)
        last_departures |= departures

    for retired_id, successor_id in data.successor_entity_ids.items():
        if not successor_id:
            continue
        while next_id := data.successor_entity_ids[successor_id]:
            successor_id = next_id
        member_ids = assignments.get_members(successor_id)
        former_member_ids = sorted(set(last_departures.get(retired_id, [])) & set(member_ids))
        yield retired_id, encode_json(former_member_ids or member_ids)
