"""The data types for a correction, its operations and its state."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

PAPER = "paper"
OWN_ID = "own_id"

Status = Literal["holds", "unclear", "waiting", "no owner", "no effect", "overruled", "undone"]
UNRESOLVED_STATUSES: tuple[Status, ...] = ("unclear", "waiting", "no owner", "no effect")

Statement = tuple[str, str]
"""An attribute kind and a value."""


class Subject(NamedTuple):
    """The packaging that identifies one person in a correction."""

    mention_ids: tuple[str, ...] = ()
    entity_id: int = 0
    """The entity of the mentions when the correction was bound, or 0 if it is not known yet."""
    is_whole_entity: bool = False
    """Whether the user referred to an entity rather than to these specific mentions."""


class Correction(NamedTuple):
    """A feedback mention. Its content is immutable, but `bind` adds later mentions."""

    summary: str
    content_key: str
    """A digest that is equal for corrections with equivalent content."""
    relation: Literal["about", "split", "same", "different"]
    subjects: tuple[Subject, ...]
    asserted: tuple[Statement, ...] = ()
    retracted: tuple[Statement, ...] = ()
    description: dict[str, Any] = {}  # noqa: RUF012
    """The packaging as a list of values per kind, if the user described the person."""
    is_roster_entry: bool = False
    """Whether the subject is a known person, who is matched again when their canopy changes."""
    along_mention_ids: tuple[str, ...] | None = None
    """The mentions that move with the disowned ones. If None, the model selects them."""
    mention_ids_by_paper: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The mention ids of each resolved paper reference in the payload."""
    matched_retractions: tuple[Statement, ...] = ()
    """The retracted values that the subject had when the correction was submitted."""
    is_bound: bool = False
    """Whether all subjects have been resolved to mentions."""
    parent_number: int = 0
    """The number of the split that this correction is part of and is undone with, or 0."""
    number: int = 0

    def iter_attribute_statements(self) -> Iterator[tuple[str, str, bool]]:
        """Yield `(kind, value, is_asserted)` for each statement that is not about a paper."""
        for asserted, statements in ((True, self.asserted), (False, self.retracted)):
            yield from ((kind, value, asserted) for kind, value in statements if kind != PAPER)

    def _get_paper_mention_ids(self, statements: tuple[Statement, ...]) -> list[str]:
        """Return the distinct mention ids of the resolved paper references in `statements`."""
        references = (value for kind, value in statements if kind == PAPER)
        return list(
            dict.fromkeys(
                mention_id
                for value in references
                for mention_id in self.mention_ids_by_paper.get(value, ())
            )
        )

    @property
    def claimed_ids(self) -> list[str]:
        """The mention ids of the asserted papers."""
        return self._get_paper_mention_ids(self.asserted)

    @property
    def disowned_ids(self) -> list[str]:
        """The mention ids of the retracted papers."""
        return self._get_paper_mention_ids(self.retracted)

    @property
    def missing_papers(self) -> list[str]:
        """The paper references in the payload that have not been resolved to a mention."""
        payload = self.asserted + self.retracted
        return [
            value
            for kind, value in payload
            if kind == PAPER and value not in self.mention_ids_by_paper
        ]


Action = Literal["merged", "claimed", "disowned", "split", "released"]


class Operation(NamedTuple):
    """A replayable change to entity assignments.

    `mention_ids` move to the entity of `subject_mention_id` ("claimed"), move there with their
    whole entities ("merged"), or leave it together ("disowned", "split"). "released" cancels all
    earlier operations on a mention whose id has been reused for another paper.
    """

    action: Action
    subject_mention_id: str
    mention_ids: list[str]
    clusters: list[tuple[int, list[list[str]]]]
    """The affected clusters before the operation, as (cluster id, mention ids grouped by entity).
    """
    candidate_entity_ids: tuple[int, ...] = ()
    """Ids for the entity of the leaving mentions. The first unused id is selected."""
    destination_mention_id: str = ""
    """If set, the leaving mentions join this mention's entity instead, unless it is the subject's.
    """

    def get_affected_ids(self) -> set[int]:
        """Return the cluster and entity ids used. Operations with disjoint ids are independent."""
        return {cluster for cluster, _ in self.clusters}.union(self.candidate_entity_ids)


class CorrectionState(NamedTuple):
    """The state of a correction, derived from the current entities."""

    status: Status = "waiting"
    note: str = ""
    owner_entity_id: int = 0
    other_entity_id: int = 0
    """The entity of the second subject, or 0."""
    dependency_keys: tuple[str, ...] = ()
    """The keys that trigger re-evaluation, and by which other corrections look this one up."""
