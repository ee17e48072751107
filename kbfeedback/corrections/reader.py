"""The interface through which corrections read a knowledge base."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.corrections.types import Correction, CorrectionState
from kbfeedback.records.mention import Mention
lazy from kbfeedback.corrections.canopy_scorer import CanopyScorer
lazy from kbfeedback.scoring.model_file import Model


class KnowledgeBaseReader(Protocol):
    """Access to the mentions, assignments and corrections of a knowledge base."""

    assignment_index: AssignmentIndex

    @property
    def model(self) -> Model:
        """The model that scores this knowledge base."""

    def get_mentions(self, mention_ids: Sequence[str], /) -> list[Mention]:
        """Return the mentions with `mention_ids`."""

    def get_canopy_mentions(self, canopy: str, /) -> Sequence[Mention]:
        """Return the active mentions of `canopy`."""

    def get_mentions_with_orcid(self, orcid: str) -> list[Mention]:
        """Return the mentions whose byline has `orcid`."""

    def get_scorer(self, mention_ids: Collection[str], /) -> CanopyScorer:
        """Return a scorer for the canopies of `mention_ids`."""

    def make_scorer_with_mention(self, mention: Mention) -> CanopyScorer:
        """Return a scorer for the canopy of the unstored `mention`, with `mention` included."""

    def get_dependent_corrections(self, keys: Iterable[str]) -> list[Correction]:
        """Return the active corrections with a dependency key in `keys`, oldest first."""

    def get_entity_corrections(self, entity_ids: Iterable[int], /) -> list[Correction]:
        """Return the corrections owned by `entity_ids`."""

    def get_state(self, correction: Correction) -> CorrectionState:
        """Return the most recently evaluated state of `correction`."""

    def allocate_entity_id(self) -> int:
        """Reserve and return an unused entity id."""
