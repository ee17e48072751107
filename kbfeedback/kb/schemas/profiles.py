"""Entities as users read them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kbfeedback.kb.schemas.changes import FeedbackStatus
from kbfeedback.records.mention import Mention


@dataclass
class Attribute:
    """A value of a person, with the ids of the `mentions` and the corrections that give it."""

    kind: str
    value: str
    mentions: list[str] = field(default_factory=list)
    feedback: list[int] = field(default_factory=list)


@dataclass
class Profile:
    """An entity with its mentions, newest first, its attributes and its corrections."""

    entity: str
    name: str
    mentions: list[Mention]
    attributes: list[Attribute]
    feedback: list[FeedbackStatus]

    def values(self, kind: str) -> list[str]:
        """Return the values of the attributes of `kind`, such as `"coauthor"`."""
        return [attribute.value for attribute in self.attributes if attribute.kind == kind]

    def group_values_by_kind(self) -> dict[str, list[str]]:
        """Return the values of all attributes, by kind."""
        values_by_kind: dict[str, list[str]] = {}
        for attribute in self.attributes:
            values_by_kind.setdefault(attribute.kind, []).append(attribute.value)
        return values_by_kind


@dataclass
class SearchResult:
    """One page of the `total` people that a search found."""

    total: int
    people: list[Profile]


class EntitySummary(NamedTuple):
    """Enough to recognise a person by. `sample` is built from only some of their mentions."""

    entity: str
    name: str
    mention_count: int
    sample: Profile


class Coauthor(NamedTuple):
    """A person's coauthor. `entity` is empty if the knowledge base has only their name."""

    name: str
    entity: str
    paper_count: int


@dataclass
class TreeNode:
    """A mention, a correction, or the merge of two `children`."""

    mention: Mention | None = None
    feedback: FeedbackStatus | None = None
    children: list[TreeNode] = field(default_factory=list)
    mention_count: int = 0
