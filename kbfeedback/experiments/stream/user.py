"""A simulated user who opens random profiles, adds an attribute to each, and corrects a paper.

The user sees the profiles without corrections, so that every strategy gets the same statements.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kbfeedback.experiments.config import StreamSettings
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name


class PaperStatement(NamedTuple):
    """The author of `author_mention_id` claims, or disowns, the paper of `paper_mention_id`."""

    author_mention_id: str
    paper_mention_id: str
    is_claim: bool
    is_true: bool
    """Whether the statement agrees with the ground truth."""


class AttributeStatement(NamedTuple):
    """An attribute, such as a homepage, submitted on a profile for the person in `description`."""

    profile_mention_ids: list[str]
    description: dict[str, Any]
    owner_mention_id: str
    """A mention of that person. This is ground truth: for the metrics, never for a strategy."""


Statement = PaperStatement | AttributeStatement


class StreamUser:
    """Generates random statements, with at most one `PaperStatement` about each paper."""

    def __init__(self, settings: StreamSettings, rng: random.Random) -> None:
        self.settings = settings
        self.rng = rng
        self._corrected_ids: set[str] = set()

    def generate_statements(
        self, mentions: Sequence[Mention], cluster_by_mention_id: Mapping[str, str]
    ) -> Iterator[Statement]:
        """Yield an attribute, and at most one correction, for each profile that the user opens.

        `mentions` are those of one canopy that have arrived so far. The user opens the profile of
        a random mention, on average `settings.looks` times the number of profiles.
        """
        profiles = defaultdict(list)
        for mention in mentions:
            profiles[cluster_by_mention_id[mention.id]].append(mention)
        visit_count = sum(self.rng.random() < self.settings.looks for _ in profiles)
        for visited in self.rng.sample(mentions, visit_count):
            profile = profiles[cluster_by_mention_id[visited.id]]
            description = self._describe_person(
                [mention for mention in profile if mention.true_entity_id == visited.true_entity_id]
            )
            yield AttributeStatement([mention.id for mention in profile], description, visited.id)
            if correction := self._generate_correction(mentions, profile):
                yield correction

    def _generate_correction(
        self, mentions: Sequence[Mention], profile: Sequence[Mention]
    ) -> PaperStatement | None:
        """Return a statement by the majority author of `profile`, or None if it needs none.

        A true statement disowns another author's paper if there is one, else claims a missing one
        from `mentions`. A false statement contradicts an assignment that is correct.
        """
        rng = self.rng
        profile_ids = {mention.id for mention in profile}
        ((author, _),) = Counter(mention.true_entity_id for mention in profile).most_common(1)
        author_mention_id = rng.choice(
            [mention.id for mention in profile if mention.true_entity_id == author]
        )
        correct_ids, incorrect_ids = [], []
        for mention in mentions:
            if mention.id in self._corrected_ids or mention.id == author_mention_id:
                continue
            if (mention.id in profile_ids) == (mention.true_entity_id == author):
                correct_ids.append(mention.id)
            else:
                incorrect_ids.append(mention.id)

        is_true = rng.random() >= self.settings.false_statements
        candidate_ids = incorrect_ids if is_true else correct_ids
        if not incorrect_ids or not candidate_ids:
            return None
        ids_to_disown = [id for id in candidate_ids if id in profile_ids]
        ids_to_claim = [id for id in candidate_ids if id not in profile_ids]
        nonempty_groups = [ids for ids in (ids_to_disown, ids_to_claim) if ids]
        paper_id = rng.choice(nonempty_groups[0] if is_true else rng.choice(nonempty_groups))
        self._corrected_ids.add(paper_id)
        return PaperStatement(
            author_mention_id, paper_id, is_claim=paper_id not in profile_ids, is_true=is_true
        )

    def _describe_person(self, mentions: Sequence[Mention]) -> dict[str, Any]:
        """Sample from `mentions` a name, and one or two of affiliation, coauthor and title.

        The description may be shortened or misspelt, with the probabilities in `settings`.
        """
        rng = self.rng
        values_by_field = {
            "affiliation": [mention.affiliation for mention in mentions if mention.affiliation],
            "coauthors": [name for mention in mentions for name in mention.coauthors],
            "title": [mention.title for mention in mentions if mention.title],
        }
        available_fields = [field for field, values in values_by_field.items() if values]
        field_count = min(rng.randint(1, 2), len(available_fields))
        sampled_fields = rng.sample(available_fields, field_count)
        description = {"name": rng.choice(mentions).name}
        for field in sampled_fields:
            description[field] = rng.choice(values_by_field[field])
        if rng.random() < self.settings.partial_descriptions:
            description = {
                field: _shorten_value(field, text) for field, text in description.items()
            }
        if rng.random() < self.settings.misspelt_descriptions:
            field = rng.choice(list(description))
            description[field] = _transpose_random_letters(description[field], rng)
        return {
            field: [text] if field == "coauthors" else text for field, text in description.items()
        }


def _shorten_value(field: str, value: str) -> str:
    """Return a name as initial and family name, or the first half of the words of other text."""
    if field in ("name", "coauthors"):
        name = parse_name(value)
        return f"{name.initial.upper()}. {name.family.title()}" if name.initial else value
    words = value.split()
    return " ".join(words[: (len(words) + 1) // 2])


def _transpose_random_letters(text: str, rng: random.Random) -> str:
    """Swap two adjacent letters of `text`, if possible, but never the first letter of a word."""
    indices = [i for i in range(1, len(text) - 1) if text[i - 1 : i + 2].isalpha()]
    if not indices:
        return text
    index = rng.choice(indices)
    return text[:index] + text[index + 1] + text[index] + text[index + 2 :]
