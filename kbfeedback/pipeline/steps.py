"""The tasks of `resolve`, in execution order.

A `plan_*` function reads a few columns of a whole table and assigns its rows to the tasks of the
next stage. After `run_sort_task`, a mention is identified by its row in the sorted table, and a
name, a canopy or a cluster by the row of its first mention.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kbfeedback.blocking import name_index
from kbfeedback.clustering import cross_canopy, identifiers, union_find
from kbfeedback.clustering.best_first import (
    agglomerate_groups,
    build_state_from_mention_groups,
    find_group_root,
)
from kbfeedback.clustering.identifiers import (
    IdentifiedMention,
    RejectedIdentifier,
    get_author_identifiers,
)
from kbfeedback.features import bags, encoding
from kbfeedback.features.encoding import SORT_INPUT_COLUMNS, PartialCounts
from kbfeedback.features.feature_matrix import build_feature_matrix
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.linkage import CollectionScorer, create_canopy_linkage
from kbfeedback.scoring.model_file import Model
from kbfeedback.text.name_variants import score_name_similarity
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.hashing import compute_digests
from kbfeedback.utilities.jit import create_record_dtype, jit_kernel
from kbfeedback.utilities.memory import disable_gc
from kbfeedback.utilities.ragged_arrays import compute_offsets
from kbfeedback.utilities.spill_store import (
    PartitionedTable,
    SpillStore,
    TablePartition,
    assign_groups_to_tasks,
    find_first_occurrences,
    group_rows_by_shared_keys,
    read_partition_column,
    to_object_array,
)

IDENTIFIED_MENTIONS_PER_TASK = 300_000
CODES_PER_TASK_IN_MEMORY = 500_000
CODES_PER_TASK_ON_DISK = 4_000_000
"""Attribute codes per task. On disk each task opens every partition, so fewer tasks are faster."""
BOUNDARY_SAMPLES_PER_TASK = 50
"""The number of canopies sampled per task to select the boundaries between tasks."""
NAME_PAIRS_PER_TASK = 50_000
LINK_DTYPE = create_record_dtype([("margin", "f8"), ("a", "i8"), ("b", "i8")])


class InputPartition(NamedTuple):
    """A batch of encoded mentions that includes all mentions of its papers."""

    mentions: TablePartition
    names: TablePartition
    """The author names in the batch, including those of coauthors."""

    @classmethod
    def from_mentions(
        cls,
        spill_store: SpillStore,
        mentions: Sequence[Mention],
        *,
        include_source_ids: bool = True,
    ) -> InputPartition:
        """Encode `mentions` and write them to `spill_store`.

        `include_source_ids` enables the source's author ids as identifiers, in addition to ORCIDs.
        """
        columns, rows = encoding.encode_mentions(mentions), np.arange(len(mentions))
        paper_ids = np.array([id(mention.paper) for mention in mentions])
        # The distance in rows from each mention back to the first mention of its paper.
        columns["earlier"] = rows - find_first_occurrences(paper_ids)
        identified_mentions = columns["holder"] = np.full(len(mentions), None)
        for row, (_, paper, byline_index) in enumerate(mentions):
            byline = paper.authors[byline_index]
            if (byline.orcid or byline.author_id) and (
                author_identifiers := get_author_identifiers(
                    mentions[row], include_source_ids=include_source_ids
                )
            ):
                identified_mentions[row] = IdentifiedMention.from_mention(
                    mentions[row], author_identifiers
                )
        identified_rows = np.flatnonzero(identified_mentions)
        for name, position in (("first_id", 0), ("last_id", -1)):
            columns[name] = np.zeros(len(mentions), np.uint64)
            columns[name][identified_rows] = compute_digests(
                [
                    identified.identifiers[position]
                    for identified in identified_mentions[identified_rows]
                ]
            )

        names = encoding.collect_author_names(mentions)
        canopies = to_object_array([name.canopy for name in map(parse_name, names)])
        name_columns = {"name": to_object_array(names), "canopy": canopies}
        return cls(
            spill_store.write_partition(columns, sort_by="canopy"),
            spill_store.write_partition(name_columns, sort_by="canopy"),
        )


# Identifiers


def plan_identifier_tasks(
    spill_store: SpillStore, mentions: PartitionedTable
) -> list[TablePartition]:
    """Return the `mentions` rows for each task, keeping rows linked by identifiers in one task."""
    first_digests = mentions.read_column("first_id")
    rows = np.flatnonzero(first_digests)
    if len(rows) <= IDENTIFIED_MENTIONS_PER_TASK:
        return [spill_store.write_partition({"row": rows})] if len(rows) else []
    keys = np.concatenate([first_digests[rows], mentions.read_column("last_id")[rows]])
    groups = group_rows_by_shared_keys(np.tile(np.arange(len(rows)), 2), keys, len(rows))
    return spill_store.partition_rows_by_task(
        *assign_groups_to_tasks(groups, None, IDENTIFIED_MENTIONS_PER_TASK), row=rows
    )


@disable_gc()
def run_identifier_task(
    spill_store: SpillStore, mentions: PartitionedTable, plan: TablePartition
) -> tuple[TablePartition, list[RejectedIdentifier]]:
    """Group the rows in `plan` by identifier, and return the groups and the rejected identifiers.

    The partition has each `row`, the root row of its group (`person`) and its identifier `schemes`.
    """
    rows = read_partition_column(plan, "row")
    task_columns = mentions.take_rows(rows, "holder", "earlier")
    grouping = identifiers.group_by_identifiers(
        task_columns["holder"].tolist(), (rows - task_columns["earlier"]).tolist()
    )
    columns = {
        "row": rows,
        "person": rows[grouping.root_indices],
        "schemes": to_object_array(grouping.scheme_bags),
    }
    return spill_store.write_partition(columns), grouping.rejected_identifiers


# Canopies


class CanopyRangePlan(NamedTuple):
    """The mention rows and name rows of one task, which covers a range of canopies."""

    start_row: int
    """The first row of the range in the sorted table."""
    mentions: TablePartition
    names: TablePartition


def plan_canopy_tasks(
    spill_store: SpillStore,
    mentions: PartitionedTable,
    names: PartitionedTable,
    identifier_results: Sequence[TablePartition],
) -> list[CanopyRangePlan]:
    """Divide `mentions` and `names` into canopy ranges with similar numbers of attribute codes.

    `identifier_results` are the partitions returned by `run_identifier_task`.
    """
    code_ends = np.cumsum(mentions.read_column("size"))
    root_rows, schemes = np.arange(len(code_ends)), np.full(len(code_ends), b"", object)
    if identifier_results:
        rows = (table := PartitionedTable(identifier_results)).read_column("row")
        root_rows[rows], schemes[rows] = (
            table.read_column("person"),
            table.read_interned_column("schemes"),
        )

    sample_interval = (
        CODES_PER_TASK_ON_DISK if spill_store.directory else CODES_PER_TASK_IN_MEMORY
    ) / BOUNDARY_SAMPLES_PER_TASK
    sampled_rows = code_ends.searchsorted(np.arange(0, code_ends.max(initial=0), sample_interval))
    boundaries = np.unique(
        np.sort(mentions.take_rows(sampled_rows, "canopy")["canopy"])[
            BOUNDARY_SAMPLES_PER_TASK::BOUNDARY_SAMPLES_PER_TASK
        ]
    )

    find_task_index = partial(bisect_left, boundaries.tolist())

    def partition_by_task(
        table: PartitionedTable, **extra_columns: np.ndarray
    ) -> list[TablePartition]:
        tasks = [
            np.fromiter(
                map(find_task_index, read_partition_column(table_partition, "canopy")), np.int32
            )
            for table_partition in table.partitions
        ]
        return spill_store.partition_rows_by_task(
            np.concatenate(tasks), len(boundaries) + 1, **extra_columns
        )

    mention_partitions = partition_by_task(mentions, person=root_rows, schemes=schemes)
    return list(
        map(
            CanopyRangePlan,
            PartitionedTable(mention_partitions).row_offsets[:-1].tolist(),
            mention_partitions,
            partition_by_task(names),
            strict=True,
        )
    )


@disable_gc()
def run_sort_task(
    spill_store: SpillStore,
    mentions: PartitionedTable,
    names: PartitionedTable | None,
    plan: CanopyRangePlan,
) -> tuple[TablePartition, TablePartition, PartialCounts]:
    """Sort the mentions in `plan` by canopy.

    Return a partition of the sorted table, a partition of the name index, and the attribute counts,
    which are empty if `names` is None.
    """
    columns = plan.mentions.take_rows(None, "row", "person", "schemes")
    task_columns = mentions.take_rows(columns["row"], *SORT_INPUT_COLUMNS)
    order, _, starts, sorted_bags = sorted_mentions = encoding.sort_by_canopy(task_columns)
    columns |= {"name": task_columns["name"], "canopy": task_columns["canopy"]}
    columns = {name: column[order] for name, column in columns.items()}
    columns["bag"] = sorted_bags + columns["schemes"]
    columns["canopy_row"] = plan.start_row + np.repeat(starts[:-1], np.diff(starts))
    first_row_by_name: dict[str, int] = {}
    rows = map(
        first_row_by_name.setdefault,
        columns["name"],
        range(plan.start_row, plan.start_row + len(order)),
        strict=True,
    )
    columns["name_row"] = np.fromiter(rows, np.int64)
    name_rows = np.fromiter(first_row_by_name.values(), np.int64)
    index_columns = name_index.build_index_columns(
        list(first_row_by_name), name_rows, columns["canopy_row"][name_rows - plan.start_row]
    )
    counts = PartialCounts()
    if names:
        counts = PartialCounts.from_canopies(
            sorted_mentions,
            names.take_rows(read_partition_column(plan.names, "row"), "name")["name"],
        )
    return spill_store.write_partition(columns), spill_store.write_partition(index_columns), counts


def run_cluster_task(
    spill_store: SpillStore,
    model: Model,
    frequencies: FrequencyTable,
    sorted_mentions: PartitionedTable,
    partition_index: int,
) -> TablePartition:
    """Cluster each canopy in partition `partition_index` of `sorted_mentions`.

    Return a `cluster` column with the row of the first mention of each mention's cluster.
    """
    task_columns = sorted_mentions.partitions[partition_index].take_rows(
        None, "bag", "person", "canopy_row"
    )
    start_row, rows = (
        sorted_mentions.row_offsets[partition_index],
        np.arange(len(task_columns["bag"])),
    )
    canopy_rows = task_columns["canopy_row"] - start_row
    # Mentions of one canopy that identifiers have already joined form one initial block.
    block_first_rows = find_first_occurrences(task_columns["person"] * len(rows) + canopy_rows)
    blocks = np.cumsum(block_first_rows == rows)
    labels = _merge_canopies(
        bags.concatenate_codes(task_columns["bag"]),
        compute_offsets(bags.get_bag_sizes(task_columns["bag"])),
        np.append(rows[canopy_rows == rows], len(rows)),
        blocks[block_first_rows] - blocks[canopy_rows],
        model.create_scorer(frequencies),
    )
    return spill_store.write_partition(
        {"cluster": start_row + find_first_occurrences(canopy_rows + labels)}
    )


@jit_kernel
def _merge_canopies(
    codes: np.ndarray,
    offsets: np.ndarray,
    canopy_starts: np.ndarray,
    blocks: np.ndarray,
    scorer: CollectionScorer,
) -> np.ndarray:
    """Cluster each canopy, and return each mention's cluster label within its canopy.

    `offsets` delimits the `codes` of each mention, `canopy_starts` delimits the mentions of each
    canopy, and `blocks` has each mention's initial block index within its canopy.
    """
    labels = np.zeros(len(blocks), np.int64)
    for canopy in range(len(canopy_starts) - 1):
        start, stop = canopy_starts[canopy], canopy_starts[canopy + 1]
        if stop - start > 1:
            rows = build_feature_matrix(codes, offsets[start : stop + 1])
            linkage = create_canopy_linkage(scorer, rows)
            state = build_state_from_mention_groups(rows, blocks[start:stop], linkage.attributes)
            agglomerate_groups(state, linkage)
            for row in range(start, stop):
                labels[row] = find_group_root(state.groups, blocks[row])
    return labels


# Links across canopies


def plan_link_tasks(
    spill_store: SpillStore, name_keys: PartitionedTable, high_frequency_keys: frozenset[int] | None
) -> tuple[frozenset[int], list[TablePartition]]:
    """Return the high-frequency blocking keys, and the candidate name pairs for each link task.

    If `high_frequency_keys` is None, compute them from `name_keys`, the table of the name index.
    """
    index = name_index.NameIndex(name_keys)
    high_frequency_keys = (
        index.find_high_frequency_keys() if high_frequency_keys is None else high_frequency_keys
    )
    first_rows, second_rows = index.find_candidate_pairs(high_frequency_keys)
    tasks = (
        slice(start, start + NAME_PAIRS_PER_TASK)
        for start in range(0, len(first_rows), NAME_PAIRS_PER_TASK)
    )
    return high_frequency_keys, [
        spill_store.write_partition({"a": first_rows[task], "b": second_rows[task]})
        for task in tasks
    ]


@disable_gc()
def run_link_task(
    spill_store: SpillStore,
    model: Model,
    frequencies: FrequencyTable,
    sorted_mentions: PartitionedTable,
    clusters: PartitionedTable,
    plan: TablePartition,
) -> TablePartition:
    """Score links between the clusters of the similar name pairs in `plan`.

    Return a partition with the two clusters (`a`, `b`) and the `margin` of each link.
    """
    first_rows, second_rows = (read_partition_column(plan, column).tolist() for column in "ab")
    name_rows = np.unique(first_rows + second_rows)
    name_by_row = dict(
        zip(name_rows.tolist(), sorted_mentions.take_rows(name_rows, "name")["name"], strict=True)
    )
    similarities = {
        (first_row, second_row): similarity
        for first_row, second_row in zip(first_rows, second_rows, strict=True)
        if (similarity := score_name_similarity(name_by_row[first_row], name_by_row[second_row]))
    }

    cluster_ids = clusters.read_column("cluster")
    candidate_clusters = cluster_ids[
        np.isin(
            sorted_mentions.read_column("name_row"),
            np.array(list(similarities), np.int64),
            kind="table",
        )
    ]
    rows = np.flatnonzero(np.isin(cluster_ids, candidate_clusters, kind="table"))
    rows = rows[np.argsort(cluster_ids[rows], kind="stable")]
    task_columns = sorted_mentions.take_rows(rows, "name", "bag")
    pairs = [
        (name_by_row[first_row], name_by_row[second_row], similarity)
        for (first_row, second_row), similarity in similarities.items()
    ]
    links = cross_canopy.iter_candidate_links(
        task_columns["name"],
        task_columns["bag"],
        cluster_ids[rows],
        pairs,
        model.create_scorer(frequencies),
    )
    table = np.fromiter(links, LINK_DTYPE)
    return spill_store.write_partition({column: table[column] for column in ("a", "b", "margin")})


# Entities


def assign_entities(
    spill_store: SpillStore,
    mentions: PartitionedTable,
    sorted_mentions: PartitionedTable,
    clusters: PartitionedTable,
    link_partitions: Sequence[TablePartition],
    threshold: float,
) -> tuple[list[TablePartition], int, TablePartition]:
    """Merge identifier groups, `clusters` and links into entities.

    A link is accepted if its margin reaches `threshold` plus `LINK_THRESHOLD_OFFSET`. Return the
    entity labels for each partition of `mentions`, the entity count, and all links as pairs of
    `mentions` rows, in descending order of margin.
    """
    input_rows = sorted_mentions.read_column("row")
    rows = np.arange(len(input_rows))
    paper_rows = (rows - mentions.read_column("earlier"))[input_rows]
    schemes = sorted_mentions.read_interned_column("schemes")
    entity_sets = union_find.ConstrainedUnionFind.from_roots(
        find_first_occurrences(sorted_mentions.read_column("person")), paper_rows, schemes
    )
    del paper_rows, schemes

    cluster_ids = clusters.read_column("cluster")
    sizes = np.bincount(cluster_ids)
    union_find.union_groups(
        entity_sets, np.argsort(cluster_ids, kind="stable"), compute_offsets(sizes[sizes > 0])
    )
    links = np.empty(sum(map(len, link_partitions)), LINK_DTYPE)
    if link_partitions:
        for column in ("a", "b", "margin"):
            links[column] = PartitionedTable(link_partitions).read_column(column)
    links = np.unique(links)[::-1]
    accepted_links = links[links["margin"] >= threshold + cross_canopy.LINK_THRESHOLD_OFFSET]
    pairs = np.stack([accepted_links["a"], accepted_links["b"]], axis=1).ravel()
    union_find.union_groups(entity_sets, pairs, np.arange(0, len(pairs) + 1, 2))

    first_rows = find_first_occurrences(entity_sets.root_indices)
    del entity_sets, cluster_ids, sizes
    # The number of entities whose first mention precedes each row.
    preceding_counts = np.cumsum(first_rows == rows) - (first_rows == rows)
    entity_numbers = preceding_counts[first_rows]
    canopy_ranks = (
        entity_numbers - preceding_counts[sorted_mentions.read_column("canopy_row")[first_rows]] + 1
    )
    sorted_rows = np.empty_like(rows)
    sorted_rows[input_rows] = rows
    entity_partitions = [
        spill_store.write_partition(
            {
                "entity": entity_numbers[partition_rows],
                "first": first_rows[partition_rows],
                "rank": canopy_ranks[partition_rows],
            }
        )
        for partition_rows in np.split(sorted_rows, mentions.row_offsets[1:-1])
    ]
    link_columns = {
        "a": input_rows[links["a"]],
        "b": input_rows[links["b"]],
        "margin": links["margin"],
    }
    return (
        entity_partitions,
        int(entity_numbers.max(initial=-1)) + 1,
        spill_store.write_partition(link_columns),
    )
