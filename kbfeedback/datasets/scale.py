"""Generators of any number of synthetic labelled rows, for measuring speed and memory."""

import math
import random
from collections.abc import Iterator

from kbfeedback.datasets import vocabulary
from kbfeedback.datasets.synthetic import generate_title, generate_word

PAPERS_PER_PERSON = 10

MentionRow = dict[str, str | int]


def _generate_person_rows(
    rng: random.Random, name: str, entity_id: str, paper_count: int, venue: str = ""
) -> Iterator[MentionRow]:
    """Yield `paper_count` rows of one person, with one topic and a pool of coauthors.

    If `venue` is given, every row has that venue and no affiliation.
    """
    coauthors = [f"{generate_word(rng)} {generate_word(rng)}" for _ in range(3 + paper_count // 10)]
    topic = rng.choice(list(vocabulary.TERMS_BY_TOPIC))
    project_name = generate_word(rng)
    affiliation = "" if venue else f"{generate_word(rng)} Institute of {topic}"
    for paper_index in range(paper_count):
        yield {
            "id": f"{entity_id}-{paper_index}",
            "name": name,
            "coauthors": "; ".join(rng.sample(coauthors, 2)),
            "title": generate_title(rng, vocabulary.TERMS_BY_TOPIC[topic].split(), project_name),
            "venue": venue or rng.choice(vocabulary.VENUE_TEMPLATES).format(topic),
            "year": rng.randint(2000, 2020),
            "affiliation": affiliation,
            "entity": entity_id,
        }


def generate_single_canopy(mention_count: int, seed: int = 0) -> Iterator[MentionRow]:
    """Yield rows of people who share the name Y. Quon and one venue, but not their coauthors.

    `mention_count` is rounded down to a multiple of `PAPERS_PER_PERSON`.
    """
    rng = random.Random(seed)
    for person_index in range(mention_count // PAPERS_PER_PERSON):
        yield from _generate_person_rows(
            rng, "Y. Quon", f"quon{person_index}", PAPERS_PER_PERSON, "Journal of Everything"
        )


def generate_many_canopies(mention_count: int, seed: int = 0) -> Iterator[MentionRow]:
    """Yield rows in which each family name and first initial is shared by one to nine people.

    `mention_count` is rounded up to a multiple of `PAPERS_PER_PERSON`.
    """
    rng = random.Random(seed)
    total_person_count = math.ceil(mention_count / PAPERS_PER_PERSON)
    person_count = 0
    while person_count < total_person_count:
        family_name = generate_word(rng)
        first_names = rng.choice(list(vocabulary.FIRST_NAMES_BY_INITIAL.values())).split()
        for _ in range(min(rng.randint(1, 9), total_person_count - person_count)):
            person_count += 1
            name = f"{rng.choice(first_names)} {family_name}"
            yield from _generate_person_rows(
                rng, name, f"p{seed}.{person_count}", PAPERS_PER_PERSON
            )


def generate_prolific_author(name: str, paper_count: int, seed: int = 0) -> Iterator[MentionRow]:
    """Yield `paper_count` rows that all belong to one person called `name`."""
    return _generate_person_rows(random.Random(seed), name, "prolific", paper_count)
