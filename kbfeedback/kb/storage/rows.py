"""The values that the repositories take and return."""

from typing import NamedTuple

OUTSIDE = 0
"""The entity id of a move's source or target when the mention is added or removed."""


class Counters(NamedTuple):
    """The running totals of a knowledge base."""

    import_count: int = 0
    """The number of changes to the papers or the model: imports, removals and rebuilds."""
    last_entity_id: int = 0
    mention_count: int = 0
    """The number of active mentions."""


class MentionRow(NamedTuple):
    """A stored mention. The fields from `canopy` on are those of an `Assignment`."""

    id: str
    name: str
    paper_number: int
    byline_index: int
    """The index in the authors of the merged paper."""
    entry_number: int
    """The log entry that added the mention."""
    canopy: str
    active: bool = True
    cluster_id: int = 0
    entity_id: int = 0
    pinned_cluster_id: int = 0
    last_action: str = ""


class BylineRow(NamedTuple):
    """The columns of a mention that locate its byline."""

    id: str
    name: str
    paper_number: int
    byline_index: int
    canopy: str
    entity_id: int


type NewMention = tuple[str, str, int, int, str, int]
"""Id, name, paper number, byline index, canopy and cluster id. Imports build millions of these."""

type NameKey = tuple[str, bool, str]
"""A blocking key, whether the name is looked up under it, and the name."""

type AuthorIdKey = tuple[str, str]
"""The digest of an ORCID or author id, and a canopy in which it occurs."""


class CanopyLink(NamedTuple):
    """Two mentions of different canopies whose clusters may be one person."""

    canopy: str
    other_canopy: str
    mention_id: str
    other_mention_id: str
    margin: float


class MoveRow(NamedTuple):
    """A change of one mention's entity, in the log entry `entry_number`."""

    entry_number: int
    mention_id: str
    source_entity_id: int
    target_entity_id: int


class PreviousOwners(NamedTuple):
    """The entities of a correction's subjects before a log entry changed its state."""

    correction_number: int
    owner_entity_id: int
    other_entity_id: int


class Reclustering(NamedTuple):
    """How a removal changed the cluster of a remaining mention."""

    old_cluster_id: int
    new_cluster_id: int
    pinned_cluster_id: int


class LogDetails(NamedTuple):
    """What a log entry records so that an undo or a restore can invert it."""

    affected_numbers: list[int]
    """The other corrections whose status changed."""
    previous_owners: list[PreviousOwners]
    reclustered: dict[str, Reclustering]
    """By mention id. Only a removal has any."""


class ReviewContent(NamedTuple):
    """The stored part of a review item. `sides` holds its two groups of mention ids."""

    kind: str
    probability: float
    cause: str
    sides: list[list[str]]


class ReviewRow(NamedTuple):
    """A stored review item. `content` is an encoded `ReviewContent`."""

    canopy: str
    priority: float
    content: str
