"""Resolving mentions to entities: by identifier, by best-first merging, then by cross-canopy links.

Each step is a set of tasks that exchange tables through a spill store, so the same code resolves
five mentions in memory and millions on disk. The division into tasks never changes the result.
"""

import logging
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kbfeedback.clustering.identifiers import RejectedIdentifier
from kbfeedback.features.encoding import PartialCounts
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.pipeline import steps
from kbfeedback.pipeline.steps import InputPartition
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.memory import disable_gc
from kbfeedback.utilities.parallel import WorkerConfig, WorkerPool
from kbfeedback.utilities.spill_store import (
    PartitionedTable,
    SpillStore,
    TablePartition,
    read_partition_column,
)

log = logging.getLogger(__name__)

MAX_LOGGED_IDENTIFIERS = 3


class CorpusStatistics(NamedTuple):
    """The statistics of a whole collection that resolving any subset of it depends on."""

    frequency_table: FrequencyTable
    high_frequency_keys: frozenset[int]
    """See `NameIndex.find_high_frequency_keys`."""


class EntityLabels(NamedTuple):
    """The entity of each mention of one input partition."""

    partition: TablePartition
    """Per mention: its `entity` number, that entity's `first` row in `sorted_mentions`, and the
    entity's `rank` within the canopy of that row."""
    sorted_mentions: PartitionedTable

    def load_numbers(self) -> np.ndarray:
        """Return each mention's entity number. Entities are numbered from 0, in canopy order."""
        return read_partition_column(self.partition, "entity")

    def load_entity_ids(self) -> list[str]:
        """Return each mention's entity id, such as `allen_d-3`: its first canopy, and its rank there."""
        columns = self.partition.take_rows(None, "first", "rank")
        first_rows, representatives, entity_indices = np.unique(
            columns["first"], return_index=True, return_inverse=True
        )
        canopies = self.sorted_mentions.take_rows(first_rows, "canopy")["canopy"]
        ranks = columns["rank"][representatives].tolist()
        names = [f"{canopy}-{rank}" for canopy, rank in zip(canopies, ranks, strict=True)]
        return list(map(names.__getitem__, entity_indices.tolist()))


class Resolution(NamedTuple):
    """The result of `resolve_inputs`."""

    entity_labels: list[EntityLabels]
    """One item per input partition."""
    entity_count: int
    sorted_mentions: PartitionedTable
    """The `name` and `canopy` of each mention, and its `row` in the concatenated inputs."""
    candidate_links: TablePartition
    """The cross-canopy candidates: the input rows `a` and `b` of one mention of each cluster, and
    the `margin`."""
    corpus_statistics: CorpusStatistics
    rejected_identifiers: list[RejectedIdentifier]


def resolve_inputs(
    inputs: Sequence[InputPartition],
    model: Model,
    store: SpillStore,
    pool: WorkerPool,
    statistics: CorpusStatistics | None = None,
) -> Resolution:
    """Assign each mention of `inputs` to an entity, running the tasks on `pool`.

    Pass `statistics` if `inputs` is only a subset of the collection. By default they are computed.
    """
    mentions = PartitionedTable([partition.mentions for partition in inputs])
    names = PartitionedTable([partition.names for partition in inputs])
    identifier_groups, rejected_identifiers = _run_identifier_step(mentions, store, pool)
    plans = pool.run_task(steps.plan_canopy_tasks, store, mentions, names, identifier_groups)

    names_to_count = None if statistics else names
    sorted_mentions, name_keys, counts = _run_sort_step(
        mentions, names_to_count, plans, store, pool
    )
    frequencies = statistics.frequency_table if statistics else counts.to_frequency_table()

    cluster_task = partial(steps.run_cluster_task, store, model, frequencies, sorted_mentions)
    clusters = PartitionedTable(pool.map(cluster_task, range(len(plans)), "Resolving"))

    given_keys = statistics.high_frequency_keys if statistics else None
    high_frequency_keys, link_plans = pool.run_task(
        steps.plan_link_tasks, store, name_keys, given_keys
    )
    link_task = partial(steps.run_link_task, store, model, frequencies, sorted_mentions, clusters)
    link_partitions = pool.map(link_task, link_plans, "Linking related names")

    label_partitions, entity_count, candidate_links = pool.run_task(
        steps.assign_entities,
        store,
        mentions,
        sorted_mentions,
        clusters,
        link_partitions,
        model.classifier.threshold,
    )
    return Resolution(
        entity_labels=[EntityLabels(partition, sorted_mentions) for partition in label_partitions],
        entity_count=entity_count,
        sorted_mentions=sorted_mentions,
        candidate_links=candidate_links,
        corpus_statistics=CorpusStatistics(frequencies, high_frequency_keys),
        rejected_identifiers=rejected_identifiers,
    )


def _run_identifier_step(
    mentions: PartitionedTable, store: SpillStore, pool: WorkerPool
) -> tuple[list[TablePartition], list[RejectedIdentifier]]:
    """Group `mentions` by identifier, and return each task's groups and the sorted rejections."""
    plans = pool.run_task(steps.plan_identifier_tasks, store, mentions)
    results = pool.map(partial(steps.run_identifier_task, store, mentions), plans, "Comparing ids")
    rejections = [rejection for _, task_rejections in results for rejection in task_rejections]
    rejections.sort(key=attrgetter("identifier", "reason", "mention.name", "mention.mention_id"))
    return [groups for groups, _ in results], rejections


def _run_sort_step(
    mentions: PartitionedTable,
    names: PartitionedTable | None,
    plans: Sequence[steps.CanopyRangePlan],
    store: SpillStore,
    pool: WorkerPool,
) -> tuple[PartitionedTable, PartitionedTable, PartialCounts]:
    """Return `mentions` sorted by canopy, the table for `NameIndex`, and the frequency counts.

    The counts are empty if `names` is None.
    """
    mention_partitions = {}
    key_partitions = {}
    total_counts = PartialCounts()
    sort_task = partial(steps.run_sort_task, store, mentions, names)
    # Tasks finish in any order. Their counts are merged at once, to bound memory.
    for task_index, result in pool.run_tasks(sort_task, plans, "Sorting by name"):
        mention_partitions[task_index], key_partitions[task_index], counts = result
        total_counts = total_counts.merge(counts)
    return (
        PartitionedTable([mention_partitions[index] for index in range(len(plans))]),
        PartitionedTable([key_partitions[index] for index in range(len(plans))]),
        total_counts,
    )


@disable_gc()
def resolve_in_memory(
    mentions: Sequence[Mention],
    model: Model,
    workers: WorkerConfig,
    statistics: CorpusStatistics | None = None,
) -> Resolution:
    """Run `resolve_inputs` on `mentions` as one partition, with threads and no disk access."""
    with WorkerPool(workers, use_threads=True) as pool:
        inputs = [InputPartition.from_mentions(SpillStore(), mentions)]
        return resolve_inputs(inputs, model, SpillStore(), pool, statistics)


def log_rejected_identifiers(rejections: Sequence[RejectedIdentifier]) -> None:
    """Log a warning with the number of `rejections` and the first `MAX_LOGGED_IDENTIFIERS`."""
    if rejections:
        examples = "".join(f"\n  {rejection}" for rejection in rejections[:MAX_LOGGED_IDENTIFIERS])
        log.warning("Rejected identifiers: %d.%s", len(rejections), examples)
