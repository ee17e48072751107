"""Resolution of sources to output tables.

Each batch produces a run of rows, and the runs are merged in order as the table is written.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from kbfeedback.pipeline.batches import RecordBatch, map_batches, open_spill_store_and_pool
from kbfeedback.pipeline.resolve import (
    EntityLabels,
    Resolution,
    log_rejected_identifiers,
    resolve_inputs,
)
from kbfeedback.pipeline.steps import InputPartition
from kbfeedback.readers.read_report import append_problems
from kbfeedback.readers.sources import combine_source_records
from kbfeedback.readers.tables import Source
from kbfeedback.records.merging import MentionCollection, collect_mentions
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.files import PathLike
from kbfeedback.utilities.parallel import WorkerConfig, WorkerPool
from kbfeedback.utilities.spill_store import (
    PartitionedTable,
    SpillStore,
    TablePartition,
    assign_groups_to_tasks,
    iter_column_values,
    read_partition_column,
    to_object_array,
)
from kbfeedback.writers import tables
from kbfeedback.writers.tables import AssignedMention, DatedByline

MENTIONS_PER_TASK = 200_000
OUTPUT_ROWS_PER_CHUNK = 50_000

TableBuilder = Callable[[Sequence[AssignedMention]], tables.OutputTable]


class _RetainedBatch(NamedTuple):
    """The data of one batch that is retained to build the output tables."""

    source_rows: TablePartition
    """Per input byline: its `id`, its record's `order`, and its mention's `merged_index`."""
    records: TablePartition | MentionCollection
    """The mentions if in memory, or the records if on disk, where they are smaller."""
    paper_count: int

    def load_collection(self) -> MentionCollection:
        """Return the mentions of the batch, rebuilding them if the records were spilled."""
        if isinstance(self.records, MentionCollection):
            return self.records
        return collect_mentions(read_partition_column(self.records, "record").tolist())

    def load_assigned_mentions(self, labels: EntityLabels) -> list[AssignedMention]:
        """Return each source mention with its merged mention and its entity name from `labels`."""
        mentions, names = self.load_collection(), labels.load_entity_ids()
        pairs = zip(mentions.source_mentions, mentions.merged_indices, strict=True)
        return [
            AssignedMention(
                source_mention, mentions.merged_mentions[merged_index], names[merged_index]
            )
            for source_mention, merged_index in pairs
        ]


_ResolvedBatch = tuple[_RetainedBatch, EntityLabels]


def _prepare_batch(
    spill_store: SpillStore, batch: RecordBatch, *, include_source_ids: bool, keep_records: bool
) -> tuple[InputPartition, _RetainedBatch]:
    """Encode `batch` for resolution, and retain its ids and, if `keep_records`, its records."""
    collection = collect_mentions(records := combine_source_records(batch.source_records))
    source_rows = {
        "id": to_object_array([mention.id for mention in collection.source_mentions]),
        "order": np.repeat(batch.record_indices, collection.record_mention_counts),
        "merged_index": np.array(collection.merged_indices, np.int64),
    }
    record_partition = spill_store.write_partition(
        {"record": to_object_array(records if keep_records else ())}
    )
    return (
        InputPartition.from_mentions(
            spill_store, collection.merged_mentions, include_source_ids=include_source_ids
        ),
        _RetainedBatch(
            spill_store.write_partition(source_rows),
            collection if keep_records and not spill_store.directory else record_partition,
            collection.paper_count,
        ),
    )


@contextmanager
def open_resolved_table(
    sources: Sequence[Source],
    model: Model,
    workers: WorkerConfig,
    table: str | TableBuilder | None = None,
    problems: PathLike | None = None,
    *,
    include_source_ids: bool = True,
) -> Iterator[tuple[tables.OutputTable, str]]:
    """Resolve `sources`, and yield an output table and a summary line.

    The rows can be read only inside the `with` block. `table` is "papers", "people", "coauthors", a
    function that builds one row per mention, or None for the columns `id, entity`. Invalid records
    and rejected identifiers are written to the file `problems`. `include_source_ids` enables the source's
    author ids as identifiers.
    """
    with open_spill_store_and_pool(sources, workers) as (spill_store, pool):
        prepare_batch = partial(
            _prepare_batch,
            spill_store,
            include_source_ids=include_source_ids,
            keep_records=bool(table),
        )
        inputs, retained = zip(
            *map_batches(prepare_batch, sources, problems, spill_store, pool), strict=True
        )
        resolution = resolve_inputs(inputs, model, spill_store, pool)
        log_rejected_identifiers(resolution.rejected_identifiers)
        append_problems(
            problems, (rejected.to_problem_row() for rejected in resolution.rejected_identifiers)
        )
        mention_count, paper_count = (
            sum(len(batch.source_rows) for batch in retained),
            sum(batch.paper_count for batch in retained),
        )
        summary = (
            f"{mention_count} mentions on {paper_count} papers, {resolution.entity_count} entities."
        )
        yield _build_table(table, retained, resolution, spill_store, pool), summary


def _build_table(
    table: str | TableBuilder | None,
    retained: Sequence[_RetainedBatch],
    resolution: Resolution,
    spill_store: SpillStore,
    pool: WorkerPool,
) -> tables.OutputTable:
    """Build the output selected by `table`, as in `open_resolved_table`, with lazily read rows."""
    batches = list(zip(retained, resolution.entity_labels, strict=True))
    if table is None:
        runs = pool.map(partial(_write_assignment_run, spill_store), batches, "Writing")
        header = tables.ASSIGNMENT_COLUMNS
        return tables.OutputTable(
            header, _iter_ordered_rows(spill_store, pool, PartitionedTable(runs), *header)
        )
    if callable(table) or table == "papers":
        build_rows = table if callable(table) else tables.build_papers_table
        runs = pool.map(
            partial(_write_row_run, spill_store, build_rows, row_per_mention=callable(table)),
            batches,
            "Writing",
        )
        ordered = _iter_ordered_rows(spill_store, pool, PartitionedTable(runs), "row")
        return tables.OutputTable(build_rows([]).header, map(itemgetter(0), ordered))

    bylines, over_limit_counts = zip(
        *pool.map(partial(_write_bylines, spill_store), batches, "Collecting"), strict=True
    )
    plans = pool.run_task(_plan_people_tasks, spill_store, PartitionedTable(bylines))
    people_results = pool.map(
        partial(_write_people_run, spill_store, PartitionedTable(bylines)), plans, "Writing"
    )
    runs, names = (
        [run for run, _ in people_results],
        [name_partition for _, name_partition in people_results],
    )
    if table == "people":
        rows = heapq.merge(
            *(iter_column_values(run, "row") for run in runs), key=tables.get_people_sort_key
        )
        return tables.OutputTable(tables.PEOPLE_COLUMNS, rows)
    tables.log_papers_above_author_limit(sum(over_limit_counts))
    runs = pool.map(
        partial(_write_coauthor_run, spill_store, PartitionedTable(names)), batches, "Writing"
    )
    edges = heapq.merge(*(iter_column_values(run, "row") for run in runs))
    return tables.OutputTable(tables.COAUTHOR_COLUMNS, _sum_edge_weights(edges))


def _plan_output_chunks(spill_store: SpillStore, runs: PartitionedTable) -> list[TablePartition]:
    """Return the row indices of `runs`, sorted by the `order` column and split into chunks."""
    rows = np.argsort(runs.read_column("order"), kind="stable")
    return [
        spill_store.write_partition({"row": chunk})
        for chunk in np.array_split(rows, len(rows) // OUTPUT_ROWS_PER_CHUNK + 1)
    ]


def _iter_ordered_rows(
    spill_store: SpillStore, pool: WorkerPool, runs: PartitionedTable, *column_names: str
) -> Iterator[tuple[Any, ...]]:
    """Iterate over `column_names` of all `runs`, sorted by the `order` column."""
    plans = pool.run_task(_plan_output_chunks, spill_store, runs)
    chunks = (
        runs.take_rows(read_partition_column(plan, "row"), *column_names).values() for plan in plans
    )
    return chain.from_iterable(zip(*columns, strict=True) for columns in chunks)


def _write_assignment_run(spill_store: SpillStore, batch: _ResolvedBatch) -> TablePartition:
    """Write the mention ids, entity names and input order of `batch`."""
    retained, labels = batch
    columns = retained.source_rows.take_rows(None, "order", "id", "merged_index")
    return spill_store.write_partition(
        columns | {"entity": to_object_array(labels.load_entity_ids())[columns["merged_index"]]}
    )


def _write_row_run(
    spill_store: SpillStore,
    build_rows: TableBuilder,
    batch: _ResolvedBatch,
    *,
    row_per_mention: bool,
) -> TablePartition:
    """Write the output of `build_rows` for `batch`: a row per mention if `row_per_mention`, else
    per paper.
    """
    retained, labels = batch
    assigned_mentions, order = (
        retained.load_assigned_mentions(labels),
        read_partition_column(retained.source_rows, "order"),
    )
    if not row_per_mention:  # Order each paper by its first occurrence in the input.
        paper_ids = [id(assigned.merged_mention.paper) for assigned in assigned_mentions]
        order = order[np.sort(np.unique(paper_ids, return_index=True)[1])]
    return spill_store.write_partition(
        {"order": order, "row": to_object_array(build_rows(assigned_mentions).rows)}
    )


def _write_bylines(spill_store: SpillStore, batch: _ResolvedBatch) -> tuple[TablePartition, int]:
    """Write the bylines of `batch` with their entities, and count papers above the author limit."""
    retained, labels = batch
    mentions = retained.load_collection().merged_mentions
    columns = {
        "number": labels.load_numbers(),
        "entity": to_object_array(labels.load_entity_ids()),
        "byline": to_object_array(
            [DatedByline(mention.byline, mention.year) for mention in mentions]
        ),
    }
    return spill_store.write_partition(
        columns, sort_by="number"
    ), tables.count_papers_above_author_limit(mentions)


def _plan_people_tasks(spill_store: SpillStore, bylines: PartitionedTable) -> list[TablePartition]:
    """Return the `bylines` rows for each task, keeping each entity in one task."""
    return spill_store.partition_rows_by_task(
        *assign_groups_to_tasks(bylines.read_column("number"), None, MENTIONS_PER_TASK)
    )


def _write_people_run(
    spill_store: SpillStore, bylines: PartitionedTable, plan: TablePartition
) -> tuple[TablePartition, TablePartition]:
    """Write the people table rows for the entities in `plan`, and their names in entity order."""
    columns = bylines.take_rows(read_partition_column(plan, "row"), "number", "entity", "byline")
    order, bylines_by_entity = np.argsort(columns["number"], kind="stable"), defaultdict(list)
    for entity, byline in zip(columns["entity"][order], columns["byline"][order], strict=True):
        bylines_by_entity[entity].append(byline)
    people = {
        entity: tables.summarise_person(entity_bylines)
        for entity, entity_bylines in bylines_by_entity.items()
    }
    rows, names = (
        tables.build_people_table(bylines_by_entity, people).rows,
        (person.name for person in people.values()),
    )
    return spill_store.write_partition({"row": to_object_array(rows)}), spill_store.write_partition(
        {"name": to_object_array(names)}
    )


def _write_coauthor_run(
    spill_store: SpillStore, person_names: PartitionedTable, batch: _ResolvedBatch
) -> TablePartition:
    """Write the coauthor edges of `batch`. `person_names` is indexed by entity number."""
    retained, labels = batch
    entity_name_pairs = zip(
        labels.load_entity_ids(),
        person_names.take_rows(labels.load_numbers(), "name")["name"],
        strict=True,
    )
    rows = tables.build_coauthors_table(
        retained.load_assigned_mentions(labels), dict(entity_name_pairs)
    ).rows
    return spill_store.write_partition({"row": to_object_array(rows)})


def _sum_edge_weights(edges: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Yield one edge per pair in the sorted `edges`, summing the weights from different batches."""
    for _, duplicates in groupby(edges, itemgetter(0, 1)):
        (source, target, weight, *other_columns), *others = duplicates
        yield (
            source,
            target,
            weight + sum([other_weight for _, _, other_weight, *_ in others]),
            *other_columns,
        )
