"""Filling an empty knowledge base with more than fits in memory.

Each batch is staged as an import into an empty knowledge base of its own. All are then resolved
together, and their rows are written batch by batch, in one transaction.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from kbfeedback.kb.ingestion.change_sets import build_import, format_import_summary
from kbfeedback.kb.ingestion.record_matching import RecordMatcher, prepare_files
from kbfeedback.kb.snapshot import StoredStatistics
from kbfeedback.kb.storage.canopies import build_author_id_keys
from kbfeedback.kb.storage.name_index import build_name_keys
from kbfeedback.kb.storage.papers import PaperRows, build_paper_rows
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import CanopyLink, Counters
from kbfeedback.pipeline.batches import RecordBatch
from kbfeedback.pipeline.resolve import log_rejected_identifiers, resolve_inputs
from kbfeedback.pipeline.steps import InputPartition
from kbfeedback.records.mention import Mention, deduplicate_mentions
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.parallel import WorkerPool, create_progress_bar
from kbfeedback.utilities.spill_store import (
    ColumnArrays,
    PartitionedTable,
    SpillStore,
    TablePartition,
    read_partition_column,
    to_object_array,
)

_MENTION_COLUMNS = {"id": str, "name": str, "paper_number": int, "byline_index": int, "canopy": str}


class StagedBatch(NamedTuple):
    """The rows of one batch, in a spill store. Its papers are numbered from 1."""

    input: InputPartition
    input_ids: TablePartition
    """The `id` of each mention of `input`."""
    mentions: TablePartition
    """`_MENTION_COLUMNS`, and each mention's `input_index` in `input`."""
    papers: TablePartition
    paper_keys: TablePartition
    known_count: int
    """The number of ids that name a byline a second time, and are not stored."""


class _IndexRows(NamedTuple):
    """The lookup rows of a range of canopies, in a spill store."""

    name_keys: TablePartition
    author_id_keys: TablePartition
    canopies: TablePartition


def stage_batch(spill_store: SpillStore, batch: RecordBatch, *, replace: bool) -> StagedBatch:
    """Match the records of `batch` with each other, and write their rows to `spill_store`."""
    matcher = RecordMatcher(None, prepare_files(batch.source_records), replace=replace)
    changes = build_import(None, matcher, "")
    rows = changes.new_rows.values()
    bylines, input_index_by_id = deduplicate_mentions(
        Mention(row.id, changes.written_papers[row.paper_number].paper, row.byline_index)
        for row in rows
    )
    mentions = [
        (
            row.id,
            row.name,
            row.paper_number,
            row.byline_index,
            row.canopy,
            input_index_by_id[row.id],
        )
        for row in rows
    ]
    paper_rows = build_paper_rows(changes.written_papers)
    paper_columns = {
        "content": to_object_array(content for _, content in paper_rows.contents),
        "words": to_object_array(words for _, words in paper_rows.titles),
    }
    return StagedBatch(
        input=InputPartition.from_mentions(spill_store, bylines),
        input_ids=spill_store.write_partition(
            {"id": to_object_array([mention.id for mention in bylines])}
        ),
        mentions=_spill_rows(spill_store, mentions, **_MENTION_COLUMNS, input_index=int),
        papers=spill_store.write_partition(paper_columns),
        paper_keys=_spill_rows(spill_store, paper_rows.keys, key=str, paper_number=int),
        known_count=max(matcher.listed_count - len(rows), 0),
    )


class FirstImport:
    """The resolved `batches`, ready to be written. `source_name` is for the summary."""

    def __init__(
        self,
        source_name: str,
        batches: Sequence[StagedBatch],
        model: Model,
        spill_store: SpillStore,
        pool: WorkerPool,
    ) -> None:
        self._batches = batches
        self._inputs = PartitionedTable([batch.input.mentions for batch in batches])
        self._resolution = resolve_inputs(
            [batch.input for batch in batches], model, spill_store, pool
        )
        log_rejected_identifiers(self._resolution.rejected_identifiers)
        self._index_rows = pool.map(
            partial(_build_index_rows, spill_store, self._inputs),
            self._resolution.sorted_mentions.partitions,
            "Indexing names",
        )
        self._mention_count = sum(len(batch.mentions) for batch in batches)
        known_count = sum(batch.known_count for batch in batches)
        self.summary = format_import_summary(source_name, self._mention_count, known_count)

    def write_rows(self, storage: Repositories, entry_number: int) -> None:
        """Write everything to the empty `storage`, as part of the log entry `entry_number`."""
        resolution = self._resolution
        statistics = StoredStatistics(*resolution.corpus_statistics, self._mention_count)
        storage.metadata.save_statistics(statistics.mention_count, statistics.to_json())
        storage.metadata.save_counters(Counters(1, resolution.entity_count, self._mention_count))
        storage.canopies.insert_links(self._iter_links())
        step_count = len(self._batches) + len(self._index_rows)
        with storage.defer_indexes(), create_progress_bar("Storing", step_count) as progress_bar:
            paper_offset = 0
            for batch, labels in zip(self._batches, resolution.entity_labels, strict=True):
                _write_batch(storage, entry_number, batch, paper_offset, labels.load_numbers() + 1)
                paper_offset += len(batch.papers)
                progress_bar.update()
            for rows in self._index_rows:
                storage.names.insert_keys(_iter_rows(rows.name_keys, "key", "is_primary", "name"))
                storage.canopies.insert_author_ids(_iter_rows(rows.author_id_keys, "key", "canopy"))
                storage.review.mark_stale(
                    read_partition_column(rows.canopies, "canopy"), entry_number
                )
                progress_bar.update()

    def _iter_links(self) -> Iterator[CanopyLink]:
        """Yield the resolution's candidate links, with canopies and ids in place of row numbers."""
        ids = PartitionedTable([batch.input_ids for batch in self._batches])
        links = self._resolution.candidate_links.take_rows(None, "a", "b", "margin")
        return map(
            CanopyLink,
            self._inputs.take_rows(links["a"], "canopy")["canopy"],
            self._inputs.take_rows(links["b"], "canopy")["canopy"],
            ids.take_rows(links["a"], "id")["id"],
            ids.take_rows(links["b"], "id")["id"],
            links["margin"].tolist(),
            strict=True,
        )


def _spill_rows(
    spill_store: SpillStore, rows: Collection[Sequence[Any]], **column_types: type
) -> TablePartition:
    """Write `rows` as a partition with the columns of `column_types`."""
    columns: ColumnArrays = {
        name: np.fromiter(map(itemgetter(index), rows), object if kind is str else kind, len(rows))
        for index, (name, kind) in enumerate(column_types.items())
    }
    return spill_store.write_partition(columns)


def _iter_rows(partition: TablePartition, *column_names: str) -> Iterator[Any]:
    """Yield the rows of `partition` as tuples of `column_names`."""
    columns = partition.take_rows(None, *column_names).values()
    return zip(*(column.tolist() for column in columns), strict=True)


def _build_index_rows(
    spill_store: SpillStore, inputs: PartitionedTable, sorted_mentions: TablePartition
) -> _IndexRows:
    """Return the lookup rows of `sorted_mentions`, whose column `row` points into `inputs`."""
    columns = sorted_mentions.take_rows(None, "name", "canopy", "row")
    identified_mentions = inputs.take_rows(columns["row"], "holder")["holder"]
    author_id_keys = build_author_id_keys(
        (mention.identifiers, canopy)
        for mention, canopy in zip(identified_mentions, columns["canopy"], strict=True)
        if mention
    )
    name_keys = build_name_keys(set(columns["name"]))
    return _IndexRows(
        _spill_rows(spill_store, name_keys, key=str, is_primary=bool, name=str),
        _spill_rows(spill_store, author_id_keys, key=str, canopy=str),
        spill_store.write_partition({"canopy": to_object_array(dict.fromkeys(columns["canopy"]))}),
    )


def _write_batch(
    storage: Repositories,
    entry_number: int,
    batch: StagedBatch,
    paper_offset: int,
    cluster_ids: np.ndarray,
) -> None:
    """Write `batch` after `paper_offset` papers. `cluster_ids` has an item for each row of its input."""
    first_number = paper_offset + 1
    paper_keys = _iter_rows(batch.paper_keys, "key", "paper_number")
    paper_rows = PaperRows(
        contents=list(enumerate(read_partition_column(batch.papers, "content"), first_number)),
        keys=[(key, paper_offset + number) for key, number in paper_keys],
        titles=list(enumerate(read_partition_column(batch.papers, "words"), first_number)),
    )
    storage.papers.insert_papers(entry_number, paper_rows)
    rows = zip(
        _iter_rows(batch.mentions, *_MENTION_COLUMNS),
        cluster_ids[read_partition_column(batch.mentions, "input_index")].tolist(),
        strict=True,
    )
    mentions = (
        (id, name, paper_offset + paper_number, byline_index, canopy, cluster_id)
        for (id, name, paper_number, byline_index, canopy), cluster_id in rows
    )
    storage.mentions.insert_mentions(entry_number, mentions)
