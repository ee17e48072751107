"""The model's clusters after a change set. This is the slow part of an import, and it only reads."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kbfeedback.clustering.identifiers import RejectedIdentifier, get_author_identifiers
from kbfeedback.kb.ingestion.affected_canopies import AffectedCanopies
from kbfeedback.kb.ingestion.change_sets import PaperChangeSet
from kbfeedback.kb.ingestion.removals import Removals, load_removals, revert_clusters
from kbfeedback.kb.snapshot import Snapshot, StoredStatistics
from kbfeedback.kb.storage.canopies import build_author_id_keys
from kbfeedback.kb.storage.name_index import build_name_keys
from kbfeedback.kb.storage.papers import PaperRows, build_paper_rows
from kbfeedback.kb.storage.rows import AuthorIdKey, CanopyLink, MentionRow, NameKey
from kbfeedback.pipeline.resolve import (
    CorpusStatistics,
    log_rejected_identifiers,
    resolve_in_memory,
)
from kbfeedback.records.mention import Mention, deduplicate_mentions
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.parallel import WorkerConfig

RECOUNT_FRACTION = 0.25
"""When the mention count has changed by this fraction, the statistics are recounted."""
SMALL_MENTION_COUNT = 50_000
SMALL_RECOUNT_FRACTION = 0.02
"""A small knowledge base is cheap to resolve, and its few canopies are more sensitive to counts."""


class Clustering(NamedTuple):
    """The result of resolving a list of mentions."""

    labels: list[int]
    """For each mention, a number that the mentions of its cluster share."""
    links: list[tuple[int, int, float]]
    """The indices of two mentions of different canopies, and their margin."""
    statistics: StoredStatistics
    rejected_identifiers: list[RejectedIdentifier]


def cluster_mentions(
    mentions: Sequence[Mention],
    model: Model,
    statistics: StoredStatistics | None,
    workers: WorkerConfig,
) -> Clustering:
    """Cluster `mentions` as `resolve` would. Without `statistics`, count them over `mentions`."""
    bylines, byline_index_by_id = deduplicate_mentions(mentions)
    corpus_statistics = None
    if statistics:
        corpus_statistics = CorpusStatistics(
            statistics.frequency_table, statistics.high_frequency_keys
        )
    resolution = resolve_in_memory(bylines, model, workers, corpus_statistics)
    byline_labels = resolution.entity_labels[0].load_numbers().tolist()
    links = []
    if len(resolution.candidate_links):
        index_by_id = {mention.id: index for index, mention in enumerate(mentions)}
        columns = resolution.candidate_links.take_rows(None, "a", "b", "margin").values()
        links = [
            (index_by_id[bylines[a].id], index_by_id[bylines[b].id], margin)
            for a, b, margin in zip(*(column.tolist() for column in columns), strict=True)
        ]
    return Clustering(
        [byline_labels[byline_index_by_id[mention.id]] for mention in mentions],
        links,
        statistics or StoredStatistics(*resolution.corpus_statistics, len(mentions)),
        resolution.rejected_identifiers,
    )


class ImportPlan(NamedTuple):
    """Everything that a change set writes, computed before the write lock is taken."""

    changes: PaperChangeSet
    canopies: set[str]
    """The canopies that were resolved."""
    rows: list[MentionRow]
    """Their active mentions, with the stored cluster ids. That of a new mention is 0."""
    cluster_ids: list[int]
    """The new cluster of each of `rows`. Clusters without an id yet are numbered -1, -2, ..."""
    links: list[CanopyLink]
    new_model: Model | None
    statistics: StoredStatistics
    recounted_statistics_json: str
    """The encoded `statistics` if they were recounted, and else empty."""
    paper_rows: PaperRows
    name_keys: list[NameKey]
    author_id_keys: list[AuthorIdKey]
    orcids: set[str]
    """The ORCIDs of `rows`."""
    removals: Removals
    """The removals that a restore inverts."""


def plan_import(
    snapshot: Snapshot,
    changes: PaperChangeSet,
    workers: WorkerConfig,
    new_model: Model | None = None,
) -> ImportPlan:
    """Resolve the canopies that `changes` affect, with `new_model` if given, and build the rows."""
    needs_recount = _needs_recount(snapshot, changes)
    affected = AffectedCanopies(snapshot, changes)
    if needs_recount:
        affected.add_all_canopies()
    else:
        affected.add_affected_canopies()
    rows, new_rows = affected.rows, changes.new_rows
    statistics = None if needs_recount else snapshot.corpus_statistics
    clustering = cluster_mentions(
        affected.mentions, new_model or snapshot.model, statistics, workers
    )
    log_rejected_identifiers(
        [item for item in clustering.rejected_identifiers if item.mention.mention_id in new_rows]
    )

    removals = load_removals(snapshot.storage, new_rows) if changes.action == "restore" else {}
    indexed_names = {row.name for row in rows if row.id not in new_rows}
    indexed_names.update(row.name for row in changes.old_rows.values())
    author_id_keys = build_author_id_keys(
        (get_author_identifiers(mention), row.canopy)
        for row, mention in zip(rows, affected.mentions, strict=True)
        if row.id in new_rows
    )
    return ImportPlan(
        changes=changes,
        canopies=affected.canopies,
        rows=rows,
        cluster_ids=_assign_cluster_ids(rows, clustering.labels, removals),
        links=[
            CanopyLink(rows[a].canopy, rows[b].canopy, rows[a].id, rows[b].id, margin)
            for a, b, margin in clustering.links
        ],
        new_model=new_model,
        statistics=clustering.statistics,
        recounted_statistics_json=clustering.statistics.to_json() if needs_recount else "",
        paper_rows=build_paper_rows(changes.written_papers),
        name_keys=build_name_keys({row.name for row in new_rows.values()} - indexed_names),
        author_id_keys=snapshot.storage.canopies.filter_new_author_ids(author_id_keys),
        orcids={mention.byline.orcid for mention in affected.mentions} - {""},
        removals=removals,
    )


def _needs_recount(snapshot: Snapshot, changes: PaperChangeSet) -> bool:
    """Return whether `changes` must recount the corpus statistics, and so resolve all canopies.

    Only an import acts on shrinkage. A removal keeps the statistics, so that a restore inverts it.
    """
    mention_count = snapshot.counters.mention_count + changes.count_net_additions()
    counted = snapshot.corpus_statistics.mention_count
    drift = abs(mention_count - counted) if changes.action == "add" else mention_count - counted
    fraction = SMALL_RECOUNT_FRACTION if mention_count < SMALL_MENTION_COUNT else RECOUNT_FRACTION
    return changes.action == "rebuild" or drift >= counted * fraction


def _assign_cluster_ids(
    rows: Sequence[MentionRow], labels: Sequence[int], removals: Removals
) -> list[int]:
    """Return a cluster id for each of `rows`: that of the stored cluster its label overlaps most.

    The ids from before `removals` take precedence over the current ones. Labels that get no stored
    id are numbered -1, -2, ... in the order of their canopies.
    """
    candidates = _rank_overlaps(revert_clusters(rows, removals), labels) if removals else []
    id_by_label: dict[int, int] = {}
    used_ids: set[int] = set()
    for cluster_id, label in candidates + _rank_overlaps(rows, labels):
        if label not in id_by_label and cluster_id not in used_ids:
            id_by_label[label] = cluster_id
            used_ids.add(cluster_id)
    for index in sorted(range(len(rows)), key=lambda index: rows[index].canopy):
        id_by_label.setdefault(labels[index], len(used_ids) - len(id_by_label) - 1)
    return [id_by_label[label] for label in labels]


def _rank_overlaps(rows: Sequence[MentionRow], labels: Sequence[int]) -> list[tuple[int, int]]:
    """Return the pairs of a stored cluster id and a label that may take it, by falling overlap.

    The id of a cluster with pinned mentions goes only where those mentions go.
    """
    pinned_ids = {row.cluster_id for row in rows if row.pinned_cluster_id == row.cluster_id}
    overlaps = Counter(
        (row.cluster_id, label)
        for row, label in zip(rows, labels, strict=True)
        if row.cluster_id
        and (row.pinned_cluster_id == row.cluster_id or row.cluster_id not in pinned_ids)
    )
    return sorted(overlaps, key=lambda pair: (-overlaps[pair], pair[0]))
