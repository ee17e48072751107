"""The results of changes, the log entries, and the result of a verification."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kbfeedback.corrections.types import Correction, CorrectionState, Status
from kbfeedback.errors import ConflictError
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.text.plurals import format_count

MAX_SHOWN_LINES = 20

STATUS_PHRASES: dict[str, str] = {
    "holds": "holds",
    "unclear": "is unclear",
    "waiting": "is waiting",
    "no owner": "has no owner",
    "no effect": "has no effect",
    "overruled": "is overruled",
    "undone": "is undone",
}
"""Each status as the predicate of a sentence about a correction."""


def _format_items(items: Sequence[object], prefix: str = "") -> list[str]:
    """Return an indented line for each of the first `items`, and one that counts the rest."""
    lines = [f"  {prefix}{item}" for item in items[:MAX_SHOWN_LINES]]
    if len(items) > MAX_SHOWN_LINES:
        lines.append(f"  and {len(items) - MAX_SHOWN_LINES} more; --json lists all")
    return lines


@dataclass
class Move:
    """A mention's change of entity. `source` is empty for an addition, `target` for a removal."""

    mention: str
    title: str
    source: str
    target: str

    def __str__(self) -> str:
        if not self.target:
            movement = f"was removed from {self.source}"
        elif not self.source:
            movement = f"was added to {self.target}"
        else:
            movement = f"moved from {self.source} to {self.target}"
        return f"{self.mention} {movement}  {self.title}".rstrip()


@dataclass
class FeedbackStatus:
    """The status of the correction `number`, which `says` summarises and `entity` owns."""

    number: int
    says: str
    status: Status
    note: str
    entity: str | None

    @classmethod
    def from_state(cls, correction: Correction, state: CorrectionState) -> FeedbackStatus:
        """Return the status of `correction` in `state`."""
        entity = format_entity_id(state.owner_entity_id) if state.owner_entity_id else None
        return cls(correction.number, correction.summary, state.status, state.note, entity)

    def __str__(self) -> str:
        text = f"Correction {self.number} ({self.says}) {STATUS_PHRASES[self.status]}"
        if self.entity and self.status == "holds":
            text += f" on {self.entity}"
        return f"{text}; {self.note}." if self.note else f"{text}."


@dataclass
class Change:
    """The result of an import, a removal, a rebuild, a correction or an undo."""

    summary: str = ""
    feedback: FeedbackStatus | None = None
    """The correction that was submitted or undone."""
    moves: list[Move] = field(default_factory=list)
    """The mentions that were stored before and are now in another entity."""
    affected: list[FeedbackStatus] = field(default_factory=list)
    """The other corrections whose status changed, for instance by being overruled."""
    repeated: bool = False
    """Whether the correction had been submitted before, so that nothing was stored."""
    dry_run: bool = False

    def __str__(self) -> str:
        lines = ["Nothing was changed. This is what would happen:"] if self.dry_run else []
        heading = str(self.feedback or self.summary)
        lines.append(f"Submitted before. {heading}" if self.repeated else heading)
        return "\n".join(
            [*lines, *_format_items(self.moves), *_format_items(self.affected, "Now: ")]
        )


@dataclass
class LogEntry:
    """One change in the log. `status` is the current status of its correction `feedback`."""

    entry: int
    time: str
    who: str
    action: str
    feedback: int | None
    summary: str
    status: str | None
    reason: str = ""
    moves: list[Move] = field(default_factory=list)
    """The moves of the mention or entity that the query was about."""

    def __str__(self) -> str:
        action = f"{self.action} {self.feedback}" if self.feedback else self.action
        status = f" [{self.status}]" if self.action == "feedback" else ""
        lines = [f"{self.time}  {self.who}  {action}: {self.summary}{status}"]
        if self.reason:
            lines.append(f"  Reason: {self.reason}")
        return "\n".join(lines + _format_items(self.moves))


@dataclass
class VerificationResult:
    """The numbers of `mentions` and `corrections` checked. It is true if there are no `differences`."""

    mentions: int
    corrections: int
    inherited: int
    """The number of mentions whose clusters date from format 1. Those clusters are not checked."""
    differences: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        if self.differences:
            count = format_count(len(self.differences), "difference")
            return "\n".join(
                [
                    f"Found {count} from what the papers and the log give.",
                    *_format_items(self.differences),
                ]
            )
        text = (
            "The entities follow from the papers and the log: "
            f"{format_count(self.mentions, 'mention')}, {format_count(self.corrections, 'correction')}."
        )
        if self.inherited:
            count = format_count(self.inherited, "mention")
            text += f" The clusters of {count} are an earlier release's, until `kb rebuild`."
        return text


class StaleRevisionError(ConflictError):
    """A correction's subjects have changed, in the log entries `entry_numbers`, since the user looked."""

    def __init__(self, entry_numbers: list[int]) -> None:
        super().__init__(f"the people named have changed since, in log entry {entry_numbers[-1]}")
        self.entry_numbers = entry_numbers
