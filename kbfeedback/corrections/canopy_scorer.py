"""Model scores for groups of mentions."""

from collections.abc import Iterable, Sequence

import numpy as np

from kbfeedback.clustering import best_first
from kbfeedback.features import attributes as kinds
from kbfeedback.features.attribute_maps import create_attribute_map
from kbfeedback.features.bags import encode_attribute
from kbfeedback.features.encoding import EncodedCollection
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.records.mention import Mention, deduplicate_mentions
from kbfeedback.scoring.linkage import Linkage, create_canopy_linkage
from kbfeedback.scoring.model_file import Model

Groups = Sequence[Sequence[str]]
Pairs = Sequence[tuple[int, int]]
Merge = tuple[int, int, float]
"""Two tree nodes and their margin. With `n` groups, merge `j` creates node `n + j`."""


class CanopyScorer:
    """A scorer for the mentions of one or more canopies.

    A group is a sequence of mention ids, and a pair is two indices into `groups`. A margin is a
    linkage score minus the model's threshold.
    """

    def __init__(
        self, mentions: Sequence[Mention], model: Model, frequencies: FrequencyTable
    ) -> None:
        self.mentions_by_id = {mention.id: mention for mention in mentions}
        bylines, self.row_by_id = deduplicate_mentions(mentions)
        encoded = EncodedCollection(
            bylines, [encode_attribute(kinds.TITLE, mention.id) for mention in bylines]
        )
        self._rows = FeatureMatrix.from_bags(encoded.bags)
        self._linkage = create_canopy_linkage(model.create_scorer(frequencies), self._rows)
        if len(encoded.indices_by_canopy) > 1:
            # An identifier or a correction links these canopies, so names may differ.
            name_kinds = (kinds.CANOPY, *range(kinds.FIRST_NAME, kinds.SUFFIX + 1))
            self._rows = self._rows.drop_kinds(name_kinds)

    def _copy_linkage(self, threshold_offset: float = 0) -> Linkage:
        """Return the linkage with `threshold_offset` added and new buffers, as threads share
        `self`.
        """
        linkage = self._linkage
        return linkage._replace(
            threshold=linkage.threshold + threshold_offset,
            overlap=linkage.overlap.copy(),
            feature_row=linkage.feature_row.copy(),
        )

    def _build_state(
        self, groups: Groups, cannot_link_pairs: Pairs = (), excluded_kinds: Sequence[int] = ()
    ) -> best_first.ClusteringState:
        """Build a clustering state from `groups`, without attributes of `excluded_kinds`.

        The two groups of each of `cannot_link_pairs` can merge with others, but not with each
        other.
        """
        group_rows = [dict.fromkeys(map(self.row_by_id.__getitem__, group)) for group in groups]
        rows = self._rows.select_rows(np.array([row for group in group_rows for row in group]))
        rows = rows.drop_kinds(excluded_kinds) if excluded_kinds else rows
        entries = create_attribute_map(rows.ids)
        group_indices = np.repeat(np.arange(len(groups)), list(map(len, group_rows)))[
            rows.row_indices
        ]
        if cannot_link_pairs:
            # Encode each pair as a payload: one group has a title of the other at weight -1.
            first_groups, second_groups = np.array(cannot_link_pairs).T
            title_indices = np.flatnonzero(rows.kinds[rows.ids] == kinds.TITLE)
            first_title_ids = rows.ids[
                title_indices[np.searchsorted(group_indices[title_indices], second_groups)]
            ]
            entries = np.concatenate([entries, create_attribute_map(first_title_ids, -1)])
            group_indices = np.concatenate([group_indices, first_groups])
        return best_first.build_state_from_entries(
            entries, group_indices, len(groups), self._linkage.attributes
        )

    def score_pairs(
        self, groups: Groups, pairs: Iterable[tuple[int, int]], excluded_kinds: Sequence[int] = ()
    ) -> list[float]:
        """Return the margin of each of `pairs`, ignoring attributes of `excluded_kinds`."""
        pair_array = np.array(list(pairs), np.int64).reshape(-1, 2)
        scores = best_first.score_pairs(
            self._build_state(groups, (), excluded_kinds), self._copy_linkage(), pair_array
        )
        return list((scores - self._linkage.threshold).tolist())

    def find_candidate_pairs(self, groups: Groups) -> list[tuple[int, int]]:
        """Return the sorted index pairs of `groups` that candidate generation selects."""
        pairs = best_first.find_candidate_pairs(
            self._build_state(groups), self._linkage.attributes, best_first.BROAD_CANDIDATE_LIMITS
        )
        return sorted({(a, b) for a, b in pairs.tolist()})

    def merge_groups(
        self, groups: Groups, cannot_link_pairs: Pairs = (), threshold_offset: float = 0
    ) -> list[list[str]]:
        """Merge `groups` best-first, and return the merged groups in order of first occurrence.

        `cannot_link_pairs` stay separate, and `threshold_offset` is added to the model's threshold.
        """
        state = self._build_state(groups, cannot_link_pairs)
        best_first.agglomerate_groups(state, self._copy_linkage(threshold_offset))
        ids_by_root: dict[int, list[str]] = {}
        for root, group in zip(best_first.find_group_roots(state).tolist(), groups, strict=True):
            ids_by_root.setdefault(root, []).extend(group)
        return list(ids_by_root.values())

    def build_tree(self, groups: Groups) -> list[Merge]:
        """Return the merges that join all `groups` into one tree.

        Merges that a constraint forbids come last, with a margin of negative infinity.
        """
        state = self._build_state(groups)
        scored_merges = best_first.agglomerate_groups(state, self._copy_linkage(-1e9)).tolist()
        merges = [
            (left, right, score - self._linkage.threshold) for left, right, score in scored_merges
        ]
        root, *other_roots = state.groups["node"][
            np.unique(best_first.find_group_roots(state))
        ].tolist()
        for other_root in other_roots:
            merges.append((root, other_root, -np.inf))
            root = len(groups) + len(merges) - 1
        return merges


def compile_kernels(model: Model) -> None:
    """Compile, or load from the cache, every kernel that a knowledge base uses."""
    scorer, groups = (
        CanopyScorer(
            [Mention.from_fields(mention_id, "A Name") for mention_id in "ab"],
            model,
            FrequencyTable(),
        ),
        ["a", "b"],
    )
    scorer.score_pairs(groups, scorer.find_candidate_pairs(groups))
    scorer.build_tree(groups)
