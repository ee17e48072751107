"""The simulated user (section 6.2), and an episode of feedback rounds (section 6.1)."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.experiments.config import Deviations, Experiment, Scheme
from kbfeedback.experiments.grafting.attribute_maps import make_attribute_map
from kbfeedback.experiments.grafting.attributes import KEYWORD, LABEL, MENTION, TITLE, EncodedCanopy


@runtime_checkable
class Clustering(Protocol):
    """The partition that the user inspects: a `Tree`, or a strategy that has its own entities."""

    def entities(self) -> np.ndarray:
        """Return the inferred entity of each mention, as a non-negative integer."""

    def find_pure_subtrees(self, true_labels: np.ndarray, /) -> np.ndarray:
        """Return each mention's tallest ancestor within its entity that has one true label."""


class Feedback(NamedTuple):
    """The input of a strategy in one round: two attribute maps."""

    packaging: np.ndarray
    """The attributes that identify the entity that the feedback is about."""
    payload: np.ndarray
    """The attributes that the user asserts (weight 1) or denies (weight -1) of that entity."""


class FeedbackIntent(NamedTuple):
    """The meaning of feedback, as masks over the mentions. Strategies must not see it."""

    destination_mask: np.ndarray
    """The mentions that the packaging describes."""
    target_mask: np.ndarray
    """The mentions that the payload describes."""
    is_positive: bool
    """Whether the target belongs to the same true entity as the destination."""


class _AttributeOccurrences(NamedTuple):
    """Parallel arrays: mention `mention_indices[i]` has attribute `attribute_ids[i]`."""

    mention_indices: np.ndarray
    attribute_ids: np.ndarray


class SimulatedUser:
    """A user who knows the true entities of a canopy, and reports one error per round."""

    def __init__(
        self,
        canopy: EncodedCanopy,
        experiment: Experiment,
        scheme: Scheme,
        deviations: Deviations,
        rng: np.random.Generator,
    ) -> None:
        self.true_labels = canopy.true_labels
        self._scheme = scheme
        self._rng = rng
        self._picks_wrong_entities = deviations.user_picks_wrong_entities
        rows = canopy.rows
        self._attribute_count = len(rows.attributes)

        excluded_kinds = [MENTION, LABEL]
        if experiment == "keyword" and not deviations.titles_in_keyword_packaging:
            excluded_kinds.append(TITLE)
        payload_kind = KEYWORD if experiment == "keyword" else TITLE
        kinds = rows.kinds[rows.ids]
        packaging_mask = ~np.isin(kinds, excluded_kinds)
        payload_mask = kinds == payload_kind
        self._packaging_occurrences = _AttributeOccurrences(
            rows.row_indices[packaging_mask], rows.ids[packaging_mask]
        )
        self._payload_occurrences = _AttributeOccurrences(
            rows.row_indices[payload_mask], rows.ids[payload_mask]
        )

    def sample_intent(
        self, clustering: Clustering, entities: np.ndarray, table: ContingencyTable
    ) -> FeedbackIntent | None:
        """Sample an inferred entity, and return feedback about it, or `None` if it is correct.

        The feedback is negative if the entity is impure, and positive if it is only incomplete.
        `entities` is `clustering.entities()`, and `table` compares it with the true labels.
        """
        is_incomplete = table.cell_counts != table.true_sizes[table.true_labels]
        is_impure = table.cell_counts != table.inferred_sizes[table.inferred_labels]
        wrong_entities = np.unique(table.inferred_labels[is_incomplete | is_impure])
        if self._picks_wrong_entities:
            entity = self._sample_item(wrong_entities)
        else:
            entity = self._sample_item(np.unique(table.inferred_labels))
        if entity not in wrong_entities:
            return None

        entity_mask = entities == entity
        mention = self._sample_item(np.flatnonzero(entity_mask))
        same_person_mask = self.true_labels == self.true_labels[mention]
        other_person_mask = entity_mask & ~same_person_mask
        is_positive = not other_person_mask.any()
        candidate_mask = same_person_mask & ~entity_mask if is_positive else other_person_mask
        target = self._sample_item(np.flatnonzero(candidate_mask))

        pure_roots = clustering.find_pure_subtrees(self.true_labels)
        if self._scheme == "detailed":
            target_mask = pure_roots == pure_roots[target]
        else:
            target_mask = np.arange(len(pure_roots)) == target
        return FeedbackIntent(pure_roots == pure_roots[mention], target_mask, is_positive)

    def build_feedback(self, intent: FeedbackIntent) -> Feedback:
        """Return the feedback that expresses `intent`.

        The packaging is the destination's attributes. The payload is the target's titles or
        keywords, depending on the experiment.
        """
        packaging_ids = self._find_attributes(intent.destination_mask, self._packaging_occurrences)
        payload_ids = self._find_attributes(intent.target_mask, self._payload_occurrences)
        return Feedback(
            make_attribute_map(packaging_ids),
            make_attribute_map(
                payload_ids, weight=1 if intent.is_positive else -1, is_payload=True
            ),
        )

    def _find_attributes(
        self, mention_mask: np.ndarray, occurrences: _AttributeOccurrences
    ) -> np.ndarray:
        """Return the sorted distinct attribute ids of `occurrences` within `mention_mask`."""
        is_present = np.zeros(self._attribute_count, bool)
        is_present[occurrences.attribute_ids[mention_mask[occurrences.mention_indices]]] = True
        return np.flatnonzero(is_present)

    def _sample_item(self, items: np.ndarray) -> int:
        """Return a uniformly random element of `items`, using exactly one random draw."""
        return int(items[int(self._rng.random() * len(items))])


class FeedbackRound(NamedTuple):
    """The partition at the start of a round, and the user's feedback on it, if any."""

    contingency_table: ContingencyTable
    intent: FeedbackIntent | None


def iter_rounds(
    clustering: Clustering, user: SimulatedUser, max_rounds: int
) -> Iterator[FeedbackRound]:
    """Yield the rounds of an episode, until the partition is correct or `max_rounds` have passed.

    The caller integrates each round's feedback into `clustering`. One extra item, which has no
    intent, describes the final partition.
    """
    for completed_rounds in range(max_rounds + 1):
        entities = clustering.entities()
        table = ContingencyTable(entities, user.true_labels)
        if completed_rounds == max_rounds or table.edit_count == 0:
            yield FeedbackRound(table, None)
            return
        yield FeedbackRound(table, user.sample_intent(clustering, entities, table))
