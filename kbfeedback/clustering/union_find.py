"""A union-find over mentions in which no set gets two bylines of a paper or two ids of a scheme."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kbfeedback.features.bags import concatenate_codes, get_bag_sizes
from kbfeedback.utilities.jit import jit_internal, jit_kernel
from kbfeedback.utilities.ragged_arrays import compute_offsets

_CURRENT_STAMP = -1
"""The index of the item of `key_stamps` that counts the union attempts."""


class ConstrainedUnionFind(NamedTuple):
    """Disjoint sets of mentions. Two sets that share a constraint key cannot be merged.

    A constraint key is an integer that represents a paper or an identifier scheme.
    """

    root_indices: np.ndarray
    """For each mention, the index of the representative of its set."""
    next_indices: np.ndarray
    """Links the mentions of each set into a circular list."""
    constraint_keys: np.ndarray
    key_offsets: np.ndarray
    """Mention `i` has the keys `constraint_keys[key_offsets[i]:key_offsets[i + 1]]`."""
    key_stamps: np.ndarray
    """For each key, the number of the last union attempt that reserved it; then the current number."""

    @classmethod
    def from_roots(
        cls,
        root_indices: np.ndarray,
        paper_indices: np.ndarray,
        scheme_bags: Sequence[bytes] | np.ndarray,
    ) -> ConstrainedUnionFind:
        """Return the sets that `root_indices` defines. Each argument has one item per mention."""
        scheme_codes = concatenate_codes(scheme_bags)
        scheme_counts = get_bag_sizes(scheme_bags)
        distinct_codes = np.unique(scheme_codes)
        # Each mention's paper key is inserted before its scheme keys, and numbered after all of them.
        constraint_keys = np.insert(
            distinct_codes.searchsorted(scheme_codes),
            compute_offsets(scheme_counts)[:-1],
            paper_indices + len(distinct_codes),
        )
        sets = cls(
            root_indices=root_indices.copy(),
            next_indices=np.arange(len(root_indices)),
            constraint_keys=constraint_keys,
            key_offsets=compute_offsets(scheme_counts + 1),
            key_stamps=np.zeros(constraint_keys.max(initial=0) + 2, np.int64),
        )
        _link_circular_lists(sets)
        return sets


@jit_kernel
def _link_circular_lists(sets: ConstrainedUnionFind) -> None:
    """Insert each mention, which must still link to itself, into the circular list of its root."""
    for mention in range(len(sets.root_indices)):
        _splice_lists(sets.next_indices, sets.root_indices[mention], mention)


@jit_internal
def _splice_lists(next_indices: np.ndarray, a: int, b: int) -> None:
    """Join the two circular lists that contain the mentions `a` and `b`."""
    next_indices[a], next_indices[b] = next_indices[b], next_indices[a]


@jit_internal
def _try_reserve_keys(sets: ConstrainedUnionFind, root: int) -> bool:
    """Reserve the keys of the set of `root` for the current union attempt, and return True.

    If another set has reserved one of them in this attempt, reserve none and return False.
    """
    stamp = sets.key_stamps[_CURRENT_STAMP]
    mention = root
    for is_write_pass in (False, True):
        while True:
            for i in range(sets.key_offsets[mention], sets.key_offsets[mention + 1]):
                if is_write_pass:
                    sets.key_stamps[sets.constraint_keys[i]] = stamp
                elif sets.key_stamps[sets.constraint_keys[i]] == stamp:
                    return False
            mention = sets.next_indices[mention]
            if mention == root:
                break
    return True


@jit_kernel
def can_union_sets(sets: ConstrainedUnionFind, roots: np.ndarray) -> bool:
    """Return whether no two of the sets with the distinct `roots` share a constraint key."""
    sets.key_stamps[_CURRENT_STAMP] += 1
    for root in roots:  # noqa: SIM110 (numba cannot compile `all` over a generator)
        if not _try_reserve_keys(sets, root):
            return False
    return True


@jit_kernel
def union_groups(sets: ConstrainedUnionFind, mentions: np.ndarray, offsets: np.ndarray) -> None:
    """For each group `mentions[offsets[i]:offsets[i + 1]]`, merge its sets into that of the first.

    A set that shares a constraint key with those merged so far is skipped.
    """
    for group in range(len(offsets) - 1):
        target_root = sets.root_indices[mentions[offsets[group]]]
        sets.key_stamps[_CURRENT_STAMP] += 1
        _try_reserve_keys(sets, target_root)
        for i in range(offsets[group] + 1, offsets[group + 1]):
            root = sets.root_indices[mentions[i]]
            if root != target_root and _try_reserve_keys(sets, root):
                mention = root
                while sets.root_indices[mention] == root:
                    sets.root_indices[mention] = target_root
                    mention = sets.next_indices[mention]
                _splice_lists(sets.next_indices, target_root, root)
