"""Deriving a knowledge base again from its papers, model and active corrections, and comparing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kbfeedback.corrections.apply import assign_unpinned_mentions, replay_operations
from kbfeedback.corrections.assignments import Assignment, AssignmentIndex
from kbfeedback.corrections.status import StateEvaluator
from kbfeedback.corrections.types import Correction
from kbfeedback.kb.ingestion.affected_canopies import AffectedCanopies
from kbfeedback.kb.ingestion.change_sets import PaperChangeSet
from kbfeedback.kb.ingestion.import_plan import cluster_mentions
from kbfeedback.kb.schemas.changes import VerificationResult
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import MentionRow
from kbfeedback.records.mention import Mention
from kbfeedback.utilities.parallel import WorkerConfig


def verify_snapshot(snapshot: Snapshot, workers: WorkerConfig) -> VerificationResult:
    """Return how the stored clusters, entities and statuses differ from freshly derived ones."""
    everything = AffectedCanopies(snapshot, PaperChangeSet("rebuild"))
    everything.add_all_canopies()
    inherited_canopies = snapshot.storage.canopies.find_inherited()
    resolved = [
        (row, mention)
        for row, mention in zip(everything.rows, everything.mentions, strict=True)
        if row.canopy not in inherited_canopies
    ]
    corrections = snapshot.storage.corrections.find_active()
    return VerificationResult(
        mentions=len(everything.rows),
        corrections=len(corrections),
        inherited=len(everything.rows) - len(resolved),
        differences=[
            *_compare_clusters(snapshot, resolved, workers),
            *_compare_entities(snapshot, everything.rows),
            *_compare_states(snapshot, corrections),
        ],
    )


def _compare_clusters(
    snapshot: Snapshot, mentions: Sequence[tuple[MentionRow, Mention]], workers: WorkerConfig
) -> list[str]:
    """Return a message for each stored cluster of `mentions` that the model does not produce."""
    clustering = cluster_mentions(
        [mention for _, mention in mentions], snapshot.model, snapshot.corpus_statistics, workers
    )
    derived, stored = defaultdict(set), defaultdict(set)
    for (row, _), label in zip(mentions, clustering.labels, strict=True):
        derived[label].add(row.id)
        stored[row.cluster_id].add(row.id)
    unexpected = set(map(frozenset, stored.values())) - set(map(frozenset, derived.values()))
    return sorted(f"the cluster of {min(ids)} is not the model's" for ids in unexpected)


def _compare_entities(snapshot: Snapshot, rows: Sequence[MentionRow]) -> Iterator[str]:
    """Yield a message for each of `rows` that replaying the operations assigns differently."""
    replayed = replay_operations(snapshot.storage.corrections.get_active_operations())
    index = AssignmentIndex()
    for id, assignment in replayed.items():
        index.add(id, assignment._replace(active=False))
    for row in rows:
        assignment = replayed.get(row.id, Assignment(entity_id=row.cluster_id))
        index.add(row.id, assignment._replace(canopy=row.canopy, cluster_id=row.cluster_id))
    corrected_cluster_ids = set()
    for assignment in index.assignments.values():
        if assignment.pinned_cluster_id:
            corrected_cluster_ids |= {assignment.cluster_id, assignment.pinned_cluster_id}
    assign_unpinned_mentions(index, corrected_cluster_ids, snapshot)
    for row in rows:
        expected = index[row.id]
        if (
            row.entity_id != expected.entity_id
            or row.pinned_cluster_id != expected.pinned_cluster_id
        ):
            yield f"{row.id} is in E{row.entity_id}, but belongs in E{expected.entity_id}"


def _compare_states(snapshot: Snapshot, corrections: Sequence[Correction]) -> Iterator[str]:
    """Yield a message for each of `corrections` whose stored status or owner is outdated."""
    evaluator = StateEvaluator(snapshot)
    for correction in corrections:
        stored, expected = snapshot.get_state(correction), evaluator.evaluate(correction)
        if stored.status != expected.status or stored.owner_entity_id != expected.owner_entity_id:
            yield (
                f"correction {correction.number} is stored as “{stored.status}” on "
                f"E{stored.owner_entity_id}, but is “{expected.status}” on E{expected.owner_entity_id}"
            )
