"""Four strategies for retaining feedback while papers arrive.

All but `fm` use the same model, and the same clusters before feedback.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.corrections.find_person import find_best_matching_mentions
from kbfeedback.corrections.parse import build_description
from kbfeedback.corrections.values import rank_by_typicality
from kbfeedback.experiments.grafting.attribute_maps import make_attribute_map
from kbfeedback.experiments.grafting.attributes import MENTION, TITLE, extract_attributes
from kbfeedback.experiments.grafting.tree import Tree
from kbfeedback.experiments.kb_strategies import submit_feedback
from kbfeedback.experiments.pairwise_constraints import PairwiseConstraint, cluster_with_constraints
from kbfeedback.experiments.stream.user import AttributeStatement, PaperStatement
from kbfeedback.kb.knowledge_base import KnowledgeBase
from kbfeedback.kb.queries.ids import resolve_entity_id
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.records.mention import Mention

EntityByMentionId = Mapping[str, Hashable]


class StreamResult(NamedTuple):
    """The state of one strategy at the end of the stream."""

    entity_by_mention_id: EntityByMentionId
    attribute_entities: list[Hashable | None]
    """The entity that has each attribute, in submission order, or None if no entity has it."""


class StreamStrategy(Protocol):
    """A clustering that receives batches of mentions, interleaved with a user's statements."""

    def add_mentions(self, mentions: Sequence[Mention]) -> None:
        """Update the clustering for a new batch of `mentions`."""

    def submit_correction(self, statement: PaperStatement) -> None:
        """Record that an author claims or disowns a paper."""

    def submit_attribute(self, statement: AttributeStatement) -> None:
        """Attach a new attribute to the person whom `statement` describes."""

    def get_result(self) -> StreamResult:
        """Return the current entity of each mention and of each attribute."""


class FeedbackPlusStreamStrategy(StreamStrategy):
    """The strategy `fm+`: every statement is a correction in the knowledge base `kb`."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb
        self._attribute_correction_numbers: list[int] = []

    def add_mentions(self, mentions: Sequence[Mention]) -> None:
        self.kb.add_mentions(mentions)

    def submit_correction(self, statement: PaperStatement) -> None:
        submit_feedback(
            self.kb,
            about=[statement.author_mention_id],
            payload={"paper": statement.paper_mention_id},
            is_positive=statement.is_claim,
        )

    def submit_attribute(self, statement: AttributeStatement) -> None:
        about = {"mentions": statement.profile_mention_ids} | statement.description
        unique_value = len(self._attribute_correction_numbers)
        correction = self.kb.feedback({"about": about, "has": {"homepage": unique_value}}).feedback
        self._attribute_correction_numbers.append(correction.number if correction else 0)

    def get_result(self) -> StreamResult:
        with self.kb.context.begin_read(self.kb.actor) as snapshot:
            owner_ids = [
                snapshot.get_state(snapshot.get_correction(number)).owner_entity_id
                for number in self._attribute_correction_numbers
            ]
        return StreamResult(
            dict(self.kb.get_assignments()),
            [format_entity_id(id) if id else None for id in owner_ids],
        )


class _EntityCorrection(NamedTuple):
    entity_id: str
    paper_mention_id: str
    is_claim: bool


class EntityIdStreamStrategy(StreamStrategy):
    """The strategy `entity`: feedback is attached to an entity id.

    After a split the larger part keeps the id, and after a merge the retired id redirects.
    `baseline_kb` has no corrections; the caller adds each batch to it before `add_mentions`.
    """

    def __init__(self, baseline_kb: KnowledgeBase) -> None:
        self.baseline_kb = baseline_kb
        self._attribute_entity_ids: list[str] = []
        self._corrections: list[_EntityCorrection] = []
        self._entity_by_mention_id: dict[str, str] = {}

    def add_mentions(self, mentions: Sequence[Mention]) -> None:
        """Reload the baseline's assignments, and replay every correction on them."""
        self._entity_by_mention_id = dict(self.baseline_kb.get_assignments())
        with self.baseline_kb.context.begin_read(self.baseline_kb.actor) as snapshot:

            def follow_redirects(entity_id: str) -> str:
                if number := parse_entity_id(entity_id):
                    current_number = resolve_entity_id(snapshot, number)
                    return format_entity_id(current_number)
                return entity_id

            self._corrections = [
                correction._replace(entity_id=follow_redirects(correction.entity_id))
                for correction in self._corrections
            ]
            self._attribute_entity_ids = list(map(follow_redirects, self._attribute_entity_ids))
        for correction in self._corrections:
            self._apply_correction(correction)

    def _apply_correction(self, correction: _EntityCorrection) -> None:
        """Move a claimed paper into the entity, or a disowned one out of it into a new entity."""
        entity_id, paper_id, is_claim = correction
        if is_claim:
            self._entity_by_mention_id[paper_id] = entity_id
        elif self._entity_by_mention_id[paper_id] == entity_id:
            self._entity_by_mention_id[paper_id] = f"from {paper_id}"

    def submit_correction(self, statement: PaperStatement) -> None:
        entity_id = self._entity_by_mention_id[statement.author_mention_id]
        correction = _EntityCorrection(entity_id, statement.paper_mention_id, statement.is_claim)
        self._corrections.append(correction)
        self._apply_correction(correction)

    def submit_attribute(self, statement: AttributeStatement) -> None:
        mention_id = _find_described_mention_id(self.baseline_kb, statement)
        self._attribute_entity_ids.append(self._entity_by_mention_id[mention_id])

    def get_result(self) -> StreamResult:
        return StreamResult(self._entity_by_mention_id, list(self._attribute_entity_ids))


class PairwiseConstraintStreamStrategy(StreamStrategy):
    """The strategy `pairs`: a correction is a must-link or cannot-link constraint.

    An attribute is attached to the profile's mention that best matches its description.
    `baseline_kb` has no corrections; the caller adds each batch to it.
    """

    def __init__(self, baseline_kb: KnowledgeBase) -> None:
        self.baseline_kb = baseline_kb
        self._constraints: list[PairwiseConstraint] = []
        self._attribute_mention_ids: list[str] = []

    def add_mentions(self, mentions: Sequence[Mention]) -> None:
        """Do nothing: the constraints are only applied in `get_result`."""

    def submit_correction(self, statement: PaperStatement) -> None:
        self._constraints.append(
            (statement.author_mention_id, statement.paper_mention_id, statement.is_claim)
        )

    def submit_attribute(self, statement: AttributeStatement) -> None:
        self._attribute_mention_ids.append(_find_described_mention_id(self.baseline_kb, statement))

    def get_result(self) -> StreamResult:
        clusters = dict(self.baseline_kb.get_assignments())
        with self.baseline_kb.context.begin_read(self.baseline_kb.actor) as snapshot:
            entities = cluster_with_constraints(
                clusters, self._constraints, lambda id: snapshot.get_scorer([id])
            )
        return StreamResult(entities, [entities[id] for id in self._attribute_mention_ids])


def _find_described_mention_id(kb: KnowledgeBase, statement: AttributeStatement) -> str:
    """Return the id of the profile's mention that best matches `statement.description`.

    Among equally good matches, the most typical one wins.
    """
    with kb.context.begin_read(kb.actor) as snapshot:
        matching_ids = find_best_matching_mentions(
            snapshot, build_description(statement.description), statement.profile_mention_ids
        )
        return rank_by_typicality(snapshot.get_mentions(matching_ids))[0]


class FeedbackMentionStreamStrategy(StreamStrategy):
    """The paper's strategy `fm`: online grafting, with a new leaf for each statement.

    The packaging of an attribute's leaf is its description. `trees` pairs each canopy with its
    empty tree.
    """

    def __init__(self, trees: Sequence[tuple[Canopy, Tree]]) -> None:
        self._trees = trees
        self._tree_and_index_by_mention_id = {
            mention.id: (tree, index)
            for canopy, tree in trees
            for index, mention in enumerate(canopy.mentions)
        }
        self._attribute_leaves: list[tuple[Tree, int]] = []

    def add_mentions(self, mentions: Sequence[Mention]) -> None:
        indices_by_tree = defaultdict(list)
        for mention in mentions:
            tree, index = self._tree_and_index_by_mention_id[mention.id]
            indices_by_tree[tree].append(index)
        for tree, indices in indices_by_tree.items():
            tree.add_mentions(np.array(indices))

    def submit_correction(self, statement: PaperStatement) -> None:
        tree, author_index = self._tree_and_index_by_mention_id[statement.author_mention_id]
        _, paper_index = self._tree_and_index_by_mention_id[statement.paper_mention_id]
        author_attributes = tree.rows.select_rows(np.array([author_index])).ids
        paper_attributes = tree.rows.select_rows(np.array([paper_index])).ids
        titles = paper_attributes[tree.rows.kinds[paper_attributes] == TITLE]
        payload = make_attribute_map(titles, 1 if statement.is_claim else -1, is_payload=True)
        tree.insert(_build_packaging(tree, author_attributes), payload)

    def submit_attribute(self, statement: AttributeStatement) -> None:
        tree, _ = self._tree_and_index_by_mention_id[statement.profile_mention_ids[0]]
        canopy = next(canopy for canopy, canopy_tree in self._trees if canopy_tree is tree)
        described = Mention.from_fields("", **statement.description)
        # With the deviation `titles_name_bylines`, a title attribute depends on the mention id.
        ids_with_title = (
            mention.id
            for mention in canopy.mentions
            if mention.id in statement.profile_mention_ids and mention.title == described.title
        )
        attributes = extract_attributes(
            described._replace(id=next(ids_with_title, "")), tree.deviations.titles_name_bylines
        )
        id_by_attribute = tree.rows.id_by_attribute
        known_ids = {id_by_attribute[key] for key in attributes if key in id_by_attribute}
        self._attribute_leaves.append((tree, len(tree.nodes)))
        tree.insert(_build_packaging(tree, np.array(sorted(known_ids), np.int64)))

    def get_result(self) -> StreamResult:
        entity_by_mention_id: dict[str, Hashable] = {}
        entity_by_node: dict[tuple[Tree, int], Hashable] = {}
        for canopy, tree in self._trees:
            roots = tree.entities().tolist()
            for mention, root in zip(canopy.mentions, roots, strict=True):
                entity_by_mention_id[mention.id] = (canopy.name, root)
            for root in set(roots):
                for node in tree.list_subtree_nodes(root).tolist():
                    entity_by_node[tree, node] = (canopy.name, root)
        return StreamResult(
            entity_by_mention_id, [entity_by_node.get(leaf) for leaf in self._attribute_leaves]
        )


def _build_packaging(tree: Tree, attribute_ids: np.ndarray) -> np.ndarray:
    """Return an attribute map of `attribute_ids`, without those of kind `MENTION`."""
    return make_attribute_map(attribute_ids[tree.rows.kinds[attribute_ids] != MENTION])
