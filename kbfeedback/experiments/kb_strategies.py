"""The strategy `fm+`, which is the knowledge base itself, and its baseline `pairs`.

Both start from the clusters that the model of `resolve` produces, so neither uses the tree that
online grafting has built.
"""

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kbfeedback.blocking.canopies import Canopy, get_name_canopy
from kbfeedback.corrections.canopy_scorer import CanopyScorer
from kbfeedback.errors import InputError
from kbfeedback.experiments.grafting.attributes import KEYWORD, TITLE
from kbfeedback.experiments.grafting.tree import Tree
from kbfeedback.experiments.pairwise_constraints import PairwiseConstraint, cluster_with_constraints
from kbfeedback.experiments.simulated_user import Feedback
from kbfeedback.kb.knowledge_base import KnowledgeBase
from kbfeedback.kb.schemas.changes import Move
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.labels import encode_labels


class KnowledgeBaseClustering:
    """The simulated user's `Clustering` protocol, backed by a temporary knowledge base.

    The knowledge base contains the mentions of `canopy`, clustered with `model`. `tree` only
    supplies the attribute encoding that feedback uses. Arrays are indexed like `canopy.mentions`.
    """

    def __init__(self, canopy: Canopy, model: Model, tree: Tree) -> None:
        self.rows = tree.rows
        self.mentions_by_id = {mention.id: mention for mention in canopy.mentions}
        self.mention_ids = list(self.mentions_by_id)
        directory = tempfile.TemporaryDirectory()
        self.kb = KnowledgeBase(Path(directory.name, "canopy.kb"), "simulated user", model)
        weakref.finalize(self, _close_and_delete, self.kb, directory)
        self.kb.add_mentions(canopy.mentions)
        self.entity_by_mention_id: dict[str, Any] = dict(self.kb.get_assignments())
        self._get_cached_scorer = cache(self._load_scorer)
        self._get_cached_dendrogram = cache(self._build_dendrogram)

    def _load_scorer(self, *canopy_names: str) -> CanopyScorer:
        with self.kb.context.begin_read(self.kb.actor) as snapshot:
            return snapshot.get_canopy_scorer(frozenset(canopy_names))

    def _build_dendrogram(self, mention_ids: tuple[str, ...]) -> list[tuple[int, int, float]]:
        """Return the merges, as (left node, right node, margin), that join `mention_ids`."""
        canopy_names = {get_name_canopy(self.mentions_by_id[id]) for id in mention_ids}
        return self._get_cached_scorer(*canopy_names).build_tree([[id] for id in mention_ids])

    def entities(self) -> np.ndarray:
        """Return an integer label of the entity of each mention."""
        return encode_labels([self.entity_by_mention_id[id] for id in self.mention_ids])

    def find_pure_subtrees(self, truth: np.ndarray) -> np.ndarray:
        """Label each mention with its largest pure subtree in the dendrogram of its entity.

        A subtree is pure if all its mentions have the same label in `truth`. Its label is the
        index of its first mention.
        """
        labels = np.arange(len(self.mention_ids))
        entities = self.entities()
        for entity in np.flatnonzero(np.bincount(entities) > 1):
            members = np.flatnonzero(entities == entity).tolist()
            merges = self._get_cached_dendrogram(tuple(self.mention_ids[i] for i in members))
            # The mention indices under each node, or an empty list if the node is impure.
            leaves_by_node = [[index] for index in members]
            for left_node, right_node, _ in merges:
                left, right = leaves_by_node[left_node], leaves_by_node[right_node]
                if left and right and truth[left[0]] == truth[right[0]]:
                    leaves_by_node.append(left + right)
                    labels[left + right] = left[0]
                else:
                    leaves_by_node.append([])
        return labels

    def find_mention_ids_by_title(self, attribute_map: np.ndarray) -> list[str]:
        """Return the ids of the mentions that have a title attribute in `attribute_map`."""
        attribute_ids = attribute_map["attribute"]
        title_ids = attribute_ids[self.rows.kinds[attribute_ids] == TITLE]
        mention_indices = self.rows.row_indices[np.isin(self.rows.ids, title_ids)]
        return [self.mention_ids[index] for index in mention_indices]

    def extract_keywords(self, attribute_map: np.ndarray) -> list[str]:
        """Return the keywords in `attribute_map`, without their one-character kind prefix."""
        return [
            self.rows.attributes[attribute_id][1:]
            for attribute_id in attribute_map["attribute"]
            if self.rows.kinds[attribute_id] == KEYWORD
        ]


def _close_and_delete(kb: KnowledgeBase, directory: tempfile.TemporaryDirectory[str]) -> None:
    kb.close()
    directory.cleanup()


def submit_feedback(
    kb: KnowledgeBase, *, about: object, payload: Mapping[str, object], is_positive: bool
) -> Sequence[Move]:
    """Submit a simulated user's correction to `kb`, and return the mention moves that it caused.

    `payload` becomes the correction's `has` if `is_positive`, else its `not`. A correction that
    `kb` rejects causes no moves.
    """
    try:
        return kb.feedback({"about": about, "has" if is_positive else "not": payload}).moves
    except InputError:
        return []


def _is_positive(feedback: Feedback) -> bool:
    return bool((feedback.payload["weight"] > 0).all())


class FeedbackPlusStrategy(KnowledgeBaseClustering):
    """The strategy `fm+`: each call submits the feedback to the knowledge base as a correction."""

    def __call__(self, feedback: Feedback) -> None:
        packaging, payload = feedback
        description = {
            "name": self.mentions_by_id[self.mention_ids[0]].name,
            "title": " ".join(self.extract_keywords(packaging)),
        }
        values_by_kind = {
            "paper": self.find_mention_ids_by_title(payload),
            "keyword": self.extract_keywords(payload),
        }
        moves = submit_feedback(
            self.kb,
            about=self.find_mention_ids_by_title(packaging) or description,
            payload={kind: values for kind, values in values_by_kind.items() if values},
            is_positive=_is_positive(feedback),
        )
        self.entity_by_mention_id |= {move.mention: move.target for move in moves}


class PairwiseConstraintStrategy(KnowledgeBaseClustering):
    """The strategy `pairs`: each call adds must-link or cannot-link constraints and reclusters.

    Keywords identify no mention, so feedback without titles adds no constraint.
    """

    def __init__(self, canopy: Canopy, model: Model, tree: Tree) -> None:
        super().__init__(canopy, model, tree)
        self._initial_clusters = self.entity_by_mention_id
        self._constraints: list[PairwiseConstraint] = []

    def __call__(self, feedback: Feedback) -> None:
        subject_ids = self.find_mention_ids_by_title(feedback.packaging)
        paper_ids = self.find_mention_ids_by_title(feedback.payload)
        if not subject_ids or not paper_ids:
            return
        is_must_link = _is_positive(feedback)
        anchor_id, *other_subject_ids = subject_ids
        self._constraints += [(anchor_id, id, True) for id in other_subject_ids]
        self._constraints += [(anchor_id, id, is_must_link) for id in paper_ids]
        self.entity_by_mention_id = cluster_with_constraints(
            self._initial_clusters,
            self._constraints,
            lambda id: self._get_cached_scorer(get_name_canopy(self.mentions_by_id[id])),
        )


KB_STRATEGY_CLASSES: dict[str, type[FeedbackPlusStrategy] | type[PairwiseConstraintStrategy]] = {
    "fm+": FeedbackPlusStrategy,
    "pairs": PairwiseConstraintStrategy,
}
