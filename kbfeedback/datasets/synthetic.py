"""`rexa-synthetic`: generated papers with Rexa's entity sizes and roughly its attribute shares.

The files have Rexa's layout, so that they go through the same reader. The order of the random
draws defines the data set: changing it changes every result.
"""

import random
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from kbfeedback.datasets import vocabulary
from kbfeedback.datasets.rexa import get_entity_sizes


class AttributeShares(NamedTuple):
    """The fractions of a canopy's mentions with a full first name, a middle initial and a year."""

    first_name: float
    middle_initial: float
    year: float
    shared_coauthor: float
    """The fraction of one person's pairs of mentions that have a coauthor in common."""


SHARES_BY_CANOPY = {
    "allen_d": AttributeShares(0.36, 0.32, 0.43, 0.256),
    "blum_a": AttributeShares(0.56, 0.06, 0.48, 0.031),
    # No shares are published for jones_s; these are within the range of the other canopies.
    "jones_s": AttributeShares(0.45, 0.40, 0.45, 0.08),
    "lee_l": AttributeShares(0.62, 0.41, 0.38, 0.129),
    "mcguire_j": AttributeShares(0.37, 0.32, 0.58, 0.409),
    "moore_a": AttributeShares(0.61, 0.56, 0.37, 0.051),
    "robinson_h": AttributeShares(0.36, 0.32, 0.29, 0.211),
    "young_s": AttributeShares(0.21, 0.68, 0.50, 0.082),
}
SINGLE_AUTHOR_PROBABILITY = 0.25
CANOPY_COAUTHOR_PROBABILITY = 0.3
"""Applies to multi-author papers: one more coauthor, from a pool that the whole canopy shares."""
OFF_TOPIC_PROBABILITY = 0.15
VENUE_PROBABILITY = 0.5
PREFIX_PROBABILITY = 0.6


def generate_mention_files(seed: int) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield the path and content of each mention file of the data set for `seed`."""
    rng = random.Random(seed)
    for canopy, shares in SHARES_BY_CANOPY.items():
        family_name, initial = canopy.split("_")
        canopy_coauthors = [_generate_tagged_name(rng) for _ in range(60)]
        for author_index, paper_count in enumerate(get_entity_sizes(canopy)):
            author = _SyntheticAuthor(
                rng, initial, family_name.title(), paper_count, shares, canopy_coauthors
            )
            directory = PurePosixPath("rexa", canopy, f"{family_name}-{author_index}")
            for paper_index in range(paper_count):
                yield directory / f"{paper_index}.txt", author.generate_mention_text().encode()


def generate_word(rng: random.Random) -> str:
    """Return a capitalised, pronounceable nonsense word: two syllables and an ending."""
    parts = (vocabulary.ONSETS, vocabulary.VOWELS) * 2 + (vocabulary.ENDINGS,)
    return "".join(map(rng.choice, parts)).title()


def _generate_tagged_name(rng: random.Random) -> str:
    initial = rng.choice(vocabulary.ONSETS)[0].upper()
    return _format_tagged_name(initial, "", generate_word(rng))


def _format_tagged_name(first: str, middle: str, last: str) -> str:
    """Return a name in Rexa's markup, such as `<n><f>D</f><m>M</m><l>Allen</l></n>`."""
    middle_element = f"<m>{middle}</m>" if middle else ""
    return f"<n><f>{first}</f>{middle_element}<l>{last}</l></n>"


def generate_title(rng: random.Random, terms: list[str], project_name: str) -> str:
    """Return a title from a random template, with two of `terms` and possibly `project_name`."""
    term, second_term = rng.sample(terms, 2)
    adjective = _add_random_prefix(rng, rng.choice(vocabulary.TITLE_ADJECTIVES))
    term = _add_random_prefix(rng, term)
    title = rng.choice(vocabulary.TITLE_TEMPLATES).format(
        adjective=adjective,
        noun=rng.choice(vocabulary.TITLE_NOUNS),
        term=term,
        terms=_pluralise_term(second_term),
        project=project_name,
    )
    return title[0].upper() + title[1:]


def _add_random_prefix(rng: random.Random, word: str) -> str:
    """Prefix `word` with probability `PREFIX_PROBABILITY`.

    This imitates the long tail of real titles, most of which have a word that no other has.
    """
    return rng.choice(vocabulary.PREFIXES) + word if rng.random() < PREFIX_PROBABILITY else word


def _pluralise_term(term: str) -> str:
    """Return the plural of `term`, or `term` itself if its ending has no simple plural."""
    if term.endswith(("s", "x", "h", "ing", "ic")):
        return term
    return f"{term[:-1]}ies" if term[-1] == "y" and term[-2] not in "aeo" else f"{term}s"


class _SyntheticAuthor:
    """One true entity, with a fixed name, topics, active years, coauthor groups and projects."""

    def __init__(
        self,
        rng: random.Random,
        initial: str,
        family_name: str,
        paper_count: int,
        shares: AttributeShares,
        canopy_coauthors: list[str],
    ) -> None:
        self.rng = rng
        self.family_name = family_name
        self.shares = shares
        self.canopy_coauthors = canopy_coauthors
        self.first_name = rng.choice(vocabulary.FIRST_NAMES_BY_INITIAL[initial].split())
        self.middle_initial = rng.choice("ABCDEGHJKLMPRSTW")
        self.topics = rng.sample(list(vocabulary.TERMS_BY_TOPIC), 2 if paper_count > 20 else 1)
        self.first_year = rng.randint(1975, 1998)
        self.active_year_count = min(4 + paper_count // 4, 20)
        # Two papers share a coauthor if neither has a single author and both use the same group.
        group_count = max(1, round((1 - SINGLE_AUTHOR_PROBABILITY) ** 2 / shares.shared_coauthor))
        self.coauthor_groups = [
            [_generate_tagged_name(rng) for _ in range(4)] for _ in range(group_count)
        ]
        self.project_names = [generate_word(rng) for _ in range(1 + paper_count // 2)]

    def generate_mention_text(self) -> str:
        """Return the content of the mention file of a new random paper by this author."""
        rng, shares = self.rng, self.shares
        first_name = self.first_name if rng.random() < shares.first_name else self.first_name[0]
        middle_initial = self.middle_initial if rng.random() < shares.middle_initial else ""
        name = _format_tagged_name(first_name, middle_initial, self.family_name)
        authors = [name]
        if rng.random() > SINGLE_AUTHOR_PROBABILITY:
            group_leader, *group_members = rng.choice(self.coauthor_groups)
            authors += [group_leader, *rng.sample(group_members, rng.randint(0, 2))]
            if rng.random() < CANOPY_COAUTHOR_PROBABILITY:
                authors.append(rng.choice(self.canopy_coauthors))
        rng.shuffle(authors)
        is_off_topic = rng.random() < OFF_TOPIC_PROBABILITY
        topic = rng.choice(list(vocabulary.TERMS_BY_TOPIC) if is_off_topic else self.topics)
        terms = vocabulary.TERMS_BY_TOPIC[topic].split()
        title = generate_title(rng, terms, rng.choice(self.project_names))
        lines = [f"author-in-focus: {name}", f"authorlist: {'%%'.join(authors)}", f"title: {title}"]
        if rng.random() < VENUE_PROBABILITY:
            venues = vocabulary.VENUE_TEMPLATES + vocabulary.GENERAL_VENUES
            lines.append(f"venue: {rng.choice(venues).format(topic)}")
        if rng.random() < shares.year:
            year = min(self.first_year + rng.randint(0, self.active_year_count), 2006)
            lines.append(f"year: {year}")
        return "\n".join(lines) + "\n"
