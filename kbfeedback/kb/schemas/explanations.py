"""Why mentions are together or apart, and the review items that carry such explanations."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kbfeedback.kb.schemas.changes import FeedbackStatus

MISSED_MERGE = "missed merge"
WRONG_MERGE = "wrong merge"
RELATED_NAMES = "related names"
CLASHING_IDS = "clashing ids"
MIN_SIGNIFICANT_WEIGHT = 0.15
MAX_SHARED_VALUES = 4
MAX_CONTRASTED_VALUES = 2
MAX_SPLIT_IDS = 30
"""A review item suggests `--split` only for a group of at most this many mentions."""


def _join_values(values: Sequence[str], limit: int) -> str:
    text = "; ".join(values[:limit])
    return f"{text}; and {len(values) - limit} more" if len(values) > limit else text


@dataclass
class FieldComparison:
    """The values of one field in two groups of mentions."""

    kind: str
    weight: float | None
    """How much lower the margin would be without the field. None for an identifier."""
    shared: list[str]
    sides: list[list[str]]
    """The other values of each group, the most frequent first."""

    def __str__(self) -> str:
        weight_text = "decides unless rejected" if self.weight is None else f"{self.weight:+.1f}"
        weight = self.weight or 0
        is_name_conflict = (
            self.kind == "name" and all(self.sides) and weight <= -MIN_SIGNIFICANT_WEIGHT
        )
        if self.shared and not is_name_conflict:
            shared = _join_values(self.shared, MAX_SHARED_VALUES)
            return f"{self.kind}s in common: {shared} ({weight_text})"
        contrast = " / ".join(_join_values(side, MAX_CONTRASTED_VALUES) for side in self.sides)
        if self.kind in ("name", "year") or weight >= MIN_SIGNIFICANT_WEIGHT:
            return f"{self.kind}s: {contrast} ({weight_text})"
        return f"no {self.kind} in common: {contrast} ({weight_text})"


@dataclass
class ScoreExplanation:
    """The evidence for and against two groups of mentions being one person."""

    supporting: list[str] = field(default_factory=list)
    opposing: list[str] = field(default_factory=list)
    margin: float = 0.0
    """The model's margin without its vetoes. It merges from 0 up."""
    fields: list[FieldComparison] = field(default_factory=list)

    def to_lines(self) -> list[str]:
        """Return the margin and the evidence as indented lines of text."""
        return [
            f"  The model's margin is {self.margin:+.1f}; it merges from 0 up.",
            *(f"  + {line}" for line in self.supporting),
            *(f"  - {line}" for line in self.opposing),
        ]


@dataclass
class Explanation:
    """Why the two ids in `mentions` are in the same entity or in different `entities`."""

    mentions: tuple[str, str]
    entities: tuple[str, str]
    together: bool
    feedback: list[FeedbackStatus]
    """The corrections that keep them together or apart."""
    evidence: dict[str, ScoreExplanation]
    """By a heading that names the two groups compared."""
    clustered: bool = False
    """Whether the model, without corrections, has them in one cluster."""

    def __str__(self) -> str:
        first, second = self.entities
        relation = f"together, in {first}" if self.together else f"apart, in {first} and {second}"
        lines = [f"{' and '.join(self.mentions)} are {relation}.", *map(str, self.feedback)]
        if self.clustered != self.together:
            lines.append(f"The model alone has them {'together' if self.clustered else 'apart'}.")
        for heading, explanation in self.evidence.items():
            lines += [f"{heading}:", *explanation.to_lines()]
        return "\n".join(lines)


@dataclass
class ReviewItem:
    """A possible error for a curator to decide on, or a correction that needs attention."""

    kind: str
    """`wrong merge`, `missed merge` or `feedback`."""
    chance: float
    """The probability that this is an error."""
    name: str = ""
    entities: list[str] = field(default_factory=list)
    sides: list[list[str]] = field(default_factory=list)
    """The two groups of mention ids, the larger first, and in each the most typical first."""
    reasons: ScoreExplanation = field(default_factory=ScoreExplanation)
    feedback: FeedbackStatus | None = None
    cause: str = ""
    """`clashing ids` or `related names`, if the margin alone did not raise the item."""
    gain: float = 1.0
    """The priority, by which items are ranked."""
    key: str = ""
    """Identifies the item for as long as its mentions stay the same."""

    def __str__(self) -> str:
        if self.feedback:
            return str(self.feedback)
        larger, smaller = self.sides
        probability = "1% or less" if self.chance < 0.01 else f"{self.chance:.0%}"
        facts = [f"{len(larger)} and {len(smaller)} mentions", f"probability {probability}"]
        if self.cause:
            facts.append(self.cause)
        entities = " and ".join(dict.fromkeys(self.entities))
        heading = f"{self.kind.capitalize()}? {self.name}, {entities} ({'; '.join(facts)})"
        answer = f"  answer with feedback {self._format_options()}"
        return "\n".join([heading, *self.reasons.to_lines(), answer])

    def _format_options(self) -> str:
        """Return the options of `kb feedback` that answer this item."""
        if self.kind != WRONG_MERGE:
            return f"--same or --different {' '.join(self.entities)}"
        larger, smaller = self.sides
        options = f"--same or --different {larger[0]} {smaller[0]}"
        if 1 < len(smaller) <= MAX_SPLIT_IDS:
            options += f", or --split {' '.join(smaller)}"
        return options
