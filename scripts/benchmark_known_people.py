"""Measure how well a roster is matched to entities, against a join on family name and initials.

    python -m scripts.benchmark_known_people [--development]

The roster is built from a bibliography's labels: 1,000 people, each with the name and affiliation
of one of their mentions. That mention is not imported, so many people have no mention in the
knowledge base. A match is correct if the person has the most mentions in the entity, and is ignored
if the entity has no labelled mention. The join takes the largest entity with the same key.
"""

import logging
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kbfeedback import KnowledgeBase
from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name
from scripts.benchmark_bibliographies import DEVELOPMENT_HALF, TEST_HALF, get_half_index

DATASET_NAMES = ("vis", "wos-iot", "scopus-china", "scopus-denmark", "scopus-india")
ROSTER_SIZE = 1000


def make_join_key(name: str) -> tuple[str, str]:
    parsed = parse_name(name)
    return parsed.canopy, parsed.middle_initials


def sample_roster(mentions: Sequence[Mention], half_index: int) -> dict[str, Mention]:
    """Return a random mention of up to `ROSTER_SIZE` people in the given half, by true entity id."""
    mentions_by_person = defaultdict(list)
    for mention in mentions:
        if mention.true_entity_id and get_half_index(parse_name(mention.name).canopy) == half_index:
            mentions_by_person[mention.true_entity_id].append(mention)
    rng = random.Random(0)
    people = rng.sample(sorted(mentions_by_person), min(ROSTER_SIZE, len(mentions_by_person)))
    return {person: rng.choice(mentions_by_person[person]) for person in people}


def find_entity_owners(
    mentions: Sequence[Mention], assignments: Mapping[str, str]
) -> dict[str, str]:
    """Return the most frequent true entity id in each entity that has a labelled mention."""
    label_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for mention in mentions:
        if mention.true_entity_id:
            label_counts[assignments[mention.id]][mention.true_entity_id] += 1
    return {entity_id: counts.most_common(1)[0][0] for entity_id, counts in label_counts.items()}


def match_by_join(
    roster: Mapping[str, Mention], mentions: Sequence[Mention], assignments: Mapping[str, str]
) -> dict[str, str]:
    """Return, for each person in `roster`, the entity with the most `mentions` of their join key."""
    entity_counts_by_key: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for mention in mentions:
        entity_counts_by_key[make_join_key(mention.name)][assignments[mention.id]] += 1
    matches = {}
    for person, mention in roster.items():
        if entity_counts := entity_counts_by_key.get(make_join_key(mention.name)):
            matches[person] = entity_counts.most_common(1)[0][0]
    return matches


def format_precision_and_recall(
    matches: Mapping[str, str], owners: Mapping[str, str], matchable_people: Collection[str]
) -> str:
    """Score `matches` (entity ids by person) against `owners` (people by entity id)."""
    scored = {person: entity_id for person, entity_id in matches.items() if entity_id in owners}
    correct_count = sum(owners[entity_id] == person for person, entity_id in scored.items())
    return f"{correct_count / len(scored):.3f} / {correct_count / len(matchable_people):.3f}"


def benchmark_dataset(name: str, half_index: int, directory: str) -> None:
    """Print the table row of the data set `name`, using a knowledge base in `directory`."""
    mentions = load_mentions(name)
    roster = sample_roster(mentions, half_index)
    held_out_ids = {mention.id for mention in roster.values()}
    imported_mentions = [mention for mention in mentions if mention.id not in held_out_ids]
    roster_rows = [
        {"id": person, "name": mention.name, "affiliation": mention.byline.affiliations[:1]}
        for person, mention in roster.items()
    ]
    with KnowledgeBase(Path(directory, f"{name}.kb")) as kb:
        kb.add([mention.to_row() for mention in imported_mentions])
        kb.add(people=roster_rows)
        assignments = dict(kb.get_assignments())
        people_table = kb.export("people")
        review_count = sum(entry.status == "no owner" for entry in kb.log())
    kb_matches = {}
    for entity_id, roster_ids in zip(people_table.entity, people_table.own_id, strict=True):
        for person in filter(None, roster_ids.split("; ")):
            kb_matches[person] = entity_id
    join_matches = match_by_join(roster, imported_mentions, assignments)

    owners = find_entity_owners(imported_mentions, assignments)
    matchable_people = roster.keys() & set(owners.values())
    kb_scores = format_precision_and_recall(kb_matches, owners, matchable_people)
    join_scores = format_precision_and_recall(join_matches, owners, matchable_people)
    print(
        f"| {name} | {len(matchable_people)} | {kb_scores} | {review_count} | {join_scores} |",
        flush=True,
    )


def main() -> None:
    logging.disable(logging.WARNING)
    half_index = DEVELOPMENT_HALF if "--development" in sys.argv else TEST_HALF
    print("| | With a profile | Ours, precision / recall | For review | The join |")
    with tempfile.TemporaryDirectory() as directory:
        for name in DATASET_NAMES:
            benchmark_dataset(name, half_index, directory)


if __name__ == "__main__":
    main()
