"""Best-first merging of whole entities.

The paper's online grafting inserts one leaf at a time and searches every leaf. If many mentions are
available at once, merging the best pair first is more accurate, does not depend on their order, and
needs to score only the candidate pairs from an inverted index.

A group is a set of mentions with one attribute map, and is identified by its index in
`ClusteringState.groups`. A parameter `attributes` is the canopy's table of `ATTRIBUTE_DTYPE`.
"""

import heapq
from typing import NamedTuple

import numpy as np

from kbfeedback.features.attribute_maps import (
    ENTRY_DTYPE,
    FIXED_POINT_SCALE,
    SUMS_DTYPE,
    accumulate_entry,
    accumulate_overlap,
    reset_totals,
)
from kbfeedback.features.attributes import EMAIL, FIRST_NAME, KINDS, MAIN_KIND_COUNT, MENTION
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.scoring.linkage import Linkage, score_pair
from kbfeedback.utilities.jit import create_record_dtype, jit_compatible, jit_internal, jit_kernel
from kbfeedback.utilities.parent_arrays import find_roots


class CandidateLimits(NamedTuple):
    """Limits on the candidates that a group is scored against in one sweep."""

    nearest_count: int
    """The number of most similar groups."""
    largest_count: int
    """The number of largest groups, regardless of similarity."""
    max_postings: int
    """The number of postings that are read per attribute, so that a sweep takes linear time."""


NARROW_CANDIDATE_LIMITS = CandidateLimits(nearest_count=1, largest_count=1, max_postings=30)
"""For the first sweep, which makes the obvious merges and leaves far fewer groups to the others."""
BROAD_CANDIDATE_LIMITS = CandidateLimits(nearest_count=8, largest_count=2, max_postings=100)
SWEEP_THRESHOLD_OFFSETS = (3.0, 1.5, 0.5)
"""Added to the threshold in the first sweeps, so that groups grow before weak links are decided."""

MERGE_DTYPE = create_record_dtype([("left", "i8"), ("right", "i8"), ("score", "f8")])
"""The node ids of two merged groups, and their score."""
GROUP_DTYPE = create_record_dtype(
    [
        ("start", "i8"),  # the group's map is `entries[start:stop]`, sorted by attribute id
        ("stop", "i8"),
        ("merged_into", "i8"),  # its parent in a union-find forest; a root has its own index
        ("node", "i8"),  # its node id in the merge tree, which changes with every merge
        ("active", "?"),  # whether the next sweep searches for its candidates
    ],
    align=True,
)
_KIND_COUNT = len(KINDS)
_NO_GROUP = -1
_UNSCORED = -1


class ClusteringState(NamedTuple):
    """The groups of one canopy and their attribute maps. Merging modifies it in place."""

    groups: np.ndarray
    """Of `GROUP_DTYPE`."""
    entries: np.ndarray
    """Of `ENTRY_DTYPE`: all maps, followed by spare capacity for the maps of merged groups."""
    sums: np.ndarray
    """Of `SUMS_DTYPE`, indexed by group and kind."""


class _InvertedIndex(NamedTuple):
    """The groups that have each attribute. Attribute `i` has the postings `starts[i]:stops[i]`."""

    starts: np.ndarray
    stops: np.ndarray
    posting_groups: np.ndarray
    posting_weights: np.ndarray
    """The attribute's component of the group's normalised vector, in fixed point."""
    posting_by_entry: np.ndarray
    """For each indexed item of `ClusteringState.entries`, the index of its posting."""


@jit_kernel
def build_state_from_entries(
    entries: np.ndarray, entry_groups: np.ndarray, group_count: int, attributes: np.ndarray
) -> ClusteringState:
    """Return a state of `group_count` groups, adding `entries[i]` to the group `entry_groups[i]`."""
    order = np.empty(len(entries), np.int64)
    for position in range(len(entries)):
        order[position] = position
    order = _sort_indices_by_key(order, entries["attribute"], len(attributes))
    order = _sort_indices_by_key(order, entry_groups, group_count)
    state = ClusteringState(
        np.zeros(group_count, GROUP_DTYPE),
        np.empty(3 * len(entries), ENTRY_DTYPE),
        np.empty((group_count, _KIND_COUNT), SUMS_DTYPE),
    )
    entry_count = 0
    for i in order:
        record = state.groups[entry_groups[i]]
        if record.stop == 0:
            record.start = entry_count
        entry_count = _append_entry(state.entries, record.start, entry_count, entries[i])
        record.stop = entry_count
    for group in range(group_count):
        record = state.groups[group]
        record.merged_into = group
        record.node = group
        record.active = True
        _recompute_sums(state, attributes, group)
    return state


@jit_compatible
def _sort_indices_by_key(indices: np.ndarray, keys: np.ndarray, key_count: int) -> np.ndarray:
    """Return the permutation `indices` in stable order of `keys[index]`, using a counting sort.

    All keys are in `range(key_count)`.
    """
    offsets = np.zeros(key_count + 1, np.int64)
    for key in keys:
        offsets[key + 1] += 1
    for key in range(key_count):
        offsets[key + 1] += offsets[key]
    sorted_indices = np.empty(len(indices), np.int64)
    for i in indices:
        sorted_indices[offsets[keys[i]]] = i
        offsets[keys[i]] += 1
    return sorted_indices


@jit_kernel
def build_state_from_mention_groups(
    matrix: FeatureMatrix, mention_groups: np.ndarray, attributes: np.ndarray
) -> ClusteringState:
    """Return a state in which row `i` of `matrix` is in group `mention_groups[i]`, counted from 0."""
    entries = np.empty(len(matrix.ids), ENTRY_DTYPE)
    entry_groups = np.empty(len(matrix.ids), np.int64)
    # With a literal 0, numba would compile `build_state_from_entries` twice.
    group_count = np.int64(0)
    for row in range(len(mention_groups)):
        group_count = max(group_count, mention_groups[row] + 1)
        for i in range(matrix.offsets[row], matrix.offsets[row + 1]):
            entries[i].attribute = matrix.ids[i]
            entries[i].weight = 1
            entry_groups[i] = mention_groups[row]
    return build_state_from_entries(entries, entry_groups, int(group_count), attributes)


def cluster_mentions(matrix: FeatureMatrix, linkage: Linkage) -> np.ndarray:
    """Cluster the canopy in `matrix` from singletons, and return a cluster label for each row."""
    singletons = np.arange(len(matrix.offsets) - 1)
    state = build_state_from_mention_groups(matrix, singletons, linkage.attributes)
    agglomerate_groups(state, linkage)
    return find_group_roots(state)


def find_group_roots(state: ClusteringState) -> np.ndarray:
    """Return, for each initial group of `state`, the index of the group that now contains it."""
    return find_roots(state.groups["merged_into"])


@jit_internal
def find_group_root(groups: np.ndarray, group: int) -> int:
    """Return the index of the group that now contains `group`, and halve the path to it."""
    while groups[group].merged_into != group:
        groups[group].merged_into = groups[groups[group].merged_into].merged_into
        group = groups[group].merged_into
    return group


@jit_internal
def _append_entry(entries: np.ndarray, start: int, stop: int, entry: np.ndarray) -> int:
    """Append `entry` to the sorted map `entries[start:stop]`, and return the new `stop`.

    If the map's last entry has the same attribute, the weights are added instead.
    """
    if stop > start and entries[stop - 1].attribute == entry["attribute"]:
        entries[stop - 1].weight += entry["weight"]
        return stop
    entries[stop] = entry
    return stop + 1


@jit_internal
def _recompute_sums(state: ClusteringState, attributes: np.ndarray, group: int) -> None:
    """Set `state.sums[group]` from the entries of `group`."""
    reset_totals(state.sums[group])
    for i in range(state.groups[group].start, state.groups[group].stop):
        entry = state.entries[i]
        accumulate_entry(state.sums[group], attributes[entry.attribute], entry, 1.0)


@jit_internal
def _count_entries(state: ClusteringState, group: int) -> int:
    return int(state.groups[group].stop - state.groups[group].start)


@jit_internal
def _score_groups(
    state: ClusteringState, linkage: Linkage, group_a: int, group_b: int, min_score: float
) -> float:
    """Return the linkage score (the paper's `g`) of two groups; see `score_pair` for `min_score`.

    The time grows with the smaller map, whose attributes are searched for in the larger one.
    """
    if _count_entries(state, group_a) > _count_entries(state, group_b):
        group_a, group_b = group_b, group_a
    entries = state.entries
    reset_totals(linkage.overlap)
    low, stop = state.groups[group_b].start, state.groups[group_b].stop
    for i in range(state.groups[group_a].start, state.groups[group_a].stop):
        attribute_id = entries[i].attribute
        # An exponential search from the previous position, followed by a binary search.
        step = 1
        while low + step < stop and entries[low + step].attribute <= attribute_id:
            low += step
            step *= 2
        while step > 1:
            step //= 2
            if low + step < stop and entries[low + step].attribute <= attribute_id:
                low += step
        if entries[low].attribute == attribute_id:
            accumulate_overlap(
                linkage.overlap, linkage.attributes[attribute_id], entries[i], entries[low]
            )
    return score_pair(linkage, state.sums[group_a], state.sums[group_b], min_score)


@jit_kernel
def score_pairs(state: ClusteringState, linkage: Linkage, pairs: np.ndarray) -> np.ndarray:
    """Return the linkage score for each row of `pairs`, an `(n, 2)` array of group indices."""
    scores = np.empty(len(pairs))
    for i in range(len(pairs)):
        scores[i] = _score_groups(state, linkage, pairs[i, 0], pairs[i, 1], -np.inf)
    return scores


@jit_internal
def _is_indexed(attributes: np.ndarray, entry: np.ndarray) -> bool:
    """Return whether `entry` has a posting in the inverted index, and so generates candidates."""
    kind = attributes[entry["attribute"]].kind
    return bool(entry["weight"] > 0 and (kind < MAIN_KIND_COUNT or kind in (FIRST_NAME, EMAIL)))


@jit_compatible
def _build_inverted_index(
    state: ClusteringState, attributes: np.ndarray, roots: np.ndarray
) -> _InvertedIndex:
    """Return the index of the groups `roots`. Each attribute's postings are in their order."""
    groups, entries = state.groups, state.entries
    starts = np.zeros(len(attributes) + 1, np.int64)
    for group in roots:
        for i in range(groups[group].start, groups[group].stop):
            starts[entries[i].attribute + 1] += _is_indexed(attributes, entries[i])
    for attribute_id in range(len(attributes)):
        starts[attribute_id + 1] += starts[attribute_id]

    stops = starts.copy()
    posting_groups = np.empty(starts[-1], np.int64)
    posting_weights = np.empty(starts[-1])
    posting_by_entry = np.empty(len(entries), np.int32)
    for group in roots:
        squared_norm = 1.0
        for kind in range(MAIN_KIND_COUNT):
            squared_norm += state.sums[group, kind].squared_norm
        # Integer weights have the same sum in any order.
        scale = FIXED_POINT_SCALE / np.sqrt(squared_norm)
        for i in range(groups[group].start, groups[group].stop):
            entry = entries[i]
            if _is_indexed(attributes, entry):
                posting = stops[entry.attribute]
                stops[entry.attribute] += 1
                posting_by_entry[i] = posting
                posting_groups[posting] = group
                idf = attributes[entry.attribute].idf
                posting_weights[posting] = np.ceil(entry.weight * idf * scale)
    return _InvertedIndex(starts, stops, posting_groups, posting_weights, posting_by_entry)


@jit_kernel
def find_candidate_pairs(
    state: ClusteringState, attributes: np.ndarray, limits: CandidateLimits
) -> np.ndarray:
    """Pair each active group with the groups most similar to it, and with the largest groups.

    Return an `(n, 2)` array of group indices, the lower one first. A pair can occur repeatedly.
    """
    groups, entries = state.groups, state.entries
    roots = np.empty(len(groups), np.int64)
    root_count = 0
    largest_groups = np.full(limits.largest_count, _NO_GROUP)
    largest_sizes = np.zeros(limits.largest_count)
    for group in range(len(groups)):
        if groups[group].merged_into == group:
            roots[root_count] = group
            root_count += 1
            _update_top_k(largest_groups, largest_sizes, group, state.sums[group, MENTION].count)
    starts, stops, posting_groups, posting_weights, posting_by_entry = _build_inverted_index(
        state, attributes, roots[:root_count]
    )

    pairs = np.empty((root_count * (limits.nearest_count + limits.largest_count), 2), np.int64)
    pair_count = 0
    similarities = np.zeros(len(groups))
    neighbours = np.empty(len(groups), np.int64)
    nearest_groups = np.empty(limits.nearest_count, np.int64)
    nearest_similarities = np.empty(limits.nearest_count)
    for group in roots[:root_count]:
        if not groups[group].active:
            continue
        # Accumulate dot products over a window of postings around each of the group's postings.
        neighbour_count = 0
        for i in range(groups[group].start, groups[group].stop):
            if _is_indexed(attributes, entries[i]):
                attribute_id = entries[i].attribute
                query_posting = posting_by_entry[i]
                window_start = max(starts[attribute_id], query_posting - limits.max_postings // 2)
                window_stop = min(stops[attribute_id], window_start + limits.max_postings)
                for posting in range(window_start, window_stop):
                    other = posting_groups[posting]
                    # An append without a branch: the count advances only for a new neighbour.
                    neighbours[neighbour_count] = other
                    neighbour_count += similarities[other] == 0 and other != group
                    similarities[other] += posting_weights[posting] * posting_weights[query_posting]

        similarities[group] = 0
        nearest_groups[:] = _NO_GROUP
        nearest_similarities[:] = 0
        for other in neighbours[:neighbour_count]:
            _update_top_k(nearest_groups, nearest_similarities, other, similarities[other])
            similarities[other] = 0
        for candidates in (nearest_groups, largest_groups):
            for other in candidates:
                if other >= 0 and other != group:
                    pairs[pair_count, 0] = min(group, other)
                    pairs[pair_count, 1] = max(group, other)
                    pair_count += 1
    return pairs[:pair_count]


@jit_internal
def _update_top_k(items: np.ndarray, values: np.ndarray, item: int, value: float) -> None:
    """Insert `item` and `value` into the parallel arrays `items` and `values`, if they rank there.

    The arrays are sorted by descending value, then by ascending item. The last pair is dropped.
    """
    i = len(items)
    while i > 0 and (values[i - 1] < value or (values[i - 1] == value and items[i - 1] > item)):
        i -= 1
        if i + 1 < len(items):
            items[i + 1], values[i + 1] = items[i], values[i]
    if i < len(items):
        items[i], values[i] = item, value


@jit_kernel
def agglomerate_groups(state: ClusteringState, linkage: Linkage) -> np.ndarray:
    """Merge the groups of `state`, best pair first, until no candidate pair reaches the threshold.

    Return the merges in order, as an array of `MERGE_DTYPE`. With `n` groups, group `i` starts as
    node `i`, and merge `j` creates node `n + j`.
    """
    groups = state.groups
    merges = np.empty(len(groups), MERGE_DTYPE)
    merge_count = 0
    entry_count = 0
    for group in range(len(groups)):
        entry_count = max(entry_count, groups[group].stop)
    # The heap has tuples (-score, group, group, pair key). The key encodes both node ids, so a pair
    # whose groups have changed since it was scored is detected when popped, and scored again.
    # The dummy items let numba infer the item types.
    heap = [(0.0, 0, 0, 0)][:0]
    scored_keys = {_UNSCORED}
    # Training needs the harder pairs too.
    is_training = len(linkage.examples.rows) > 0
    first_sweep_limits = BROAD_CANDIDATE_LIMITS if is_training else NARROW_CANDIDATE_LIMITS
    sweep = 0
    while True:
        sweep_threshold = linkage.threshold
        if sweep < len(SWEEP_THRESHOLD_OFFSETS):
            sweep_threshold += SWEEP_THRESHOLD_OFFSETS[sweep]
        limits = first_sweep_limits if sweep == 0 else BROAD_CANDIDATE_LIMITS
        candidates = find_candidate_pairs(state, linkage.attributes, limits)
        # The second sweep searches from every group, and later ones only from changed groups.
        for group in range(len(groups)):
            groups[group].active = sweep == 0

        previous_merge_count = merge_count
        pending_count = len(candidates)
        while pending_count or (len(heap) and -heap[0][0] >= sweep_threshold):
            if pending_count:
                pending_count -= 1
                group_a, group_b = candidates[pending_count, 0], candidates[pending_count, 1]
                negated_score = 0.0
                scored_key = _UNSCORED
            else:
                negated_score, group_a, group_b, scored_key = heapq.heappop(heap)
            group_a = find_group_root(groups, group_a)
            group_b = find_group_root(groups, group_b)
            node_a, node_b = groups[group_a].node, groups[group_b].node
            pair_key = min(node_a, node_b) * 2 * len(groups) + max(node_a, node_b)
            if pair_key == scored_key:
                merges[merge_count].left = node_a
                merges[merge_count].right = node_b
                merges[merge_count].score = -negated_score
                max_new_entries = _count_entries(state, group_a) + _count_entries(state, group_b)
                if entry_count + max_new_entries > len(state.entries):
                    entry_count = _compact_entries(state)
                entry_count = _merge_groups(
                    state, linkage.attributes, group_a, group_b, entry_count
                )
                groups[group_a].node = len(groups) + merge_count
                groups[group_a].active = True
                merge_count += 1
            elif group_a != group_b and pair_key not in scored_keys:
                scored_keys.add(pair_key)
                score = _score_groups(state, linkage, group_a, group_b, linkage.threshold)
                if score >= linkage.threshold:
                    heapq.heappush(heap, (-score, group_a, group_b, pair_key))

        sweep += 1
        has_converged = sweep > 1 and merge_count == previous_merge_count and len(heap) == 0
        if has_converged or merge_count == len(groups) - 1:
            return merges[:merge_count]


@jit_internal
def _merge_groups(
    state: ClusteringState, attributes: np.ndarray, target: int, source: int, start: int
) -> int:
    """Merge the group `source` into `target`, and return the index of the first unused entry.

    The merged map is written at `start`, which must be the first unused index of `state.entries`.
    """
    groups, entries = state.groups, state.entries
    i, j = groups[target].start, groups[source].start
    stop = start
    while i < groups[target].stop or j < groups[source].stop:
        if j == groups[source].stop or (
            i < groups[target].stop and entries[i].attribute <= entries[j].attribute
        ):
            stop = _append_entry(entries, start, stop, entries[i])
            i += 1
        else:
            stop = _append_entry(entries, start, stop, entries[j])
            j += 1
    groups[target].start, groups[target].stop = start, stop
    groups[source].start = groups[source].stop = 0
    groups[source].merged_into = target
    _recompute_sums(state, attributes, target)
    return stop


@jit_kernel
def _compact_entries(state: ClusteringState) -> int:
    """Move the maps in use to the front of `state.entries`, and return the first unused index."""
    old_entries = state.entries.copy()
    entry_count = 0
    for record in state.groups:
        start = entry_count
        for i in range(record.start, record.stop):
            state.entries[entry_count] = old_entries[i]
            entry_count += 1
        record.start, record.stop = start, entry_count
    return entry_count
