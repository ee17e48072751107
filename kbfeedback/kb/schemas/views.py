"""The data of the curator's pages. Each view comes from one snapshot.

A view's `revision` is that snapshot's last log entry. A form sends it back, so that a correction is
refused if its subjects have changed since. `names` holds the display name of each entity id shown.
"""

from collections import defaultdict
from typing import NamedTuple

from kbfeedback.corrections.types import Correction
from kbfeedback.kb.schemas.changes import FeedbackStatus, LogEntry, Move
from kbfeedback.kb.schemas.explanations import ReviewItem
from kbfeedback.kb.schemas.profiles import Attribute, Coauthor, EntitySummary, Profile, TreeNode
from kbfeedback.records.mention import Mention


class HistoryItem(NamedTuple):
    """A log entry, with what is needed to describe it by people and paper titles."""

    entry: LogEntry
    correction: Correction | None
    subject_entities: list[str]
    titles: dict[str, str]
    """By mention id, for the first papers that the correction names."""
    moves: list[Move]
    omitted_move_count: int

    def group_moves(self) -> list[tuple[tuple[str, str], list[Move]]]:
        """Return the moves, grouped by their source and target."""
        moves_by_route = defaultdict(list)
        for move in self.moves:
            moves_by_route[move.source, move.target].append(move)
        return list(moves_by_route.items())

    def describe_cause(self, move: Move) -> str:
        """Return why `move` happened, or `""` if the entry itself says so."""
        correction = self.correction
        if not correction:
            return "the model's choice" if move.source and move.target else ""
        if self.entry.action == "undo" or correction.relation != "about":
            return ""
        if move.mention in correction.claimed_ids + correction.disowned_ids:
            return ""
        return "went along" if correction.mention_ids_by_paper else "by the ORCID"


class HistoryView(NamedTuple):
    """Some log entries."""

    revision: int
    items: list[HistoryItem]
    names: dict[str, str]


class CorrectionNotice(NamedTuple):
    """The entry that last submitted or undid a correction, with the current statuses."""

    item: HistoryItem
    status: FeedbackStatus
    affected: list[FeedbackStatus]
    names: dict[str, str]


class UnmatchedPerson(NamedTuple):
    """A roster entry without a profile."""

    name: str
    staff_id: str
    status: str


class Overview(NamedTuple):
    """The size of the knowledge base, what needs attention, and the recent changes."""

    entity_count: int
    mention_count: int
    review_item_count: int
    stale_canopy_count: int
    unresolved_count: int
    """The corrections, other than roster entries, that do not hold yet."""
    unmatched_people: list[UnmatchedPerson]
    history: HistoryView


class SearchView(NamedTuple):
    """One page of the people that match `query`, and the matching papers."""

    revision: int
    query: str
    subject: EntitySummary | None
    """The person for whom the search is made."""
    selected_mentions: list[Mention]
    people: list[EntitySummary]
    total: int
    papers: list[list[tuple[Mention, str]]]
    """For each paper, its mentions with their entity ids."""


class ProfileView(NamedTuple):
    """A profile, with one page of its mentions."""

    revision: int
    profile: Profile
    page_index: int
    mentions: list[Mention]
    confirmed_ids: set[str]
    entity_by_mention_id: dict[str, str]
    """For the coauthors' bylines."""
    coauthors: list[Coauthor]
    affiliation_groups: list[list[Attribute]]
    paper_counts_by_year: dict[int, int]
    other_entities_by_orcid: dict[str, list[str]]
    namesakes: list[EntitySummary]
    namesake_count: int
    names: dict[str, str]


class SplitView(NamedTuple):
    """The largest group of an entity's mentions, then the groups that may be other people."""

    groups: list[Profile]
    mention_count: int


class TreeView(NamedTuple):
    """An entity's tree. `root` is None if the entity has no mentions."""

    person: EntitySummary
    root: TreeNode | None


class ReviewView(NamedTuple):
    """The next review item, if there is one."""

    revision: int
    item: ReviewItem | None
    remaining_count: int
    stale_canopy_count: int
    has_mentions: bool
    examples: list[list[Mention]]
    """The most typical mentions of each side."""
    correction: Correction | None
    candidates: list[EntitySummary]
    """The people whom `correction` could be about."""


class ConfirmationView(NamedTuple):
    """What a change would do beyond what the user selected."""

    selected_mentions: list[Mention]
    further_moves: list[tuple[Move, Mention]]
    attribute_corrections: list[Correction]
    """Those whose attributes a split must assign to one of its parts."""
    conflicting_entities: list[str]
    """The other entities that have an identifier which is being added."""
    names: dict[str, str]
