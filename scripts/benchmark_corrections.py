"""Simulate a curator who submits true corrections until the knowledge base is correct.

Reports the corrections per edit, and how often removing another person's papers from an entity
also moves a paper of its owner.

    python -m scripts.benchmark_corrections MODEL [--development]

MODEL must not have been trained on the odd canopies: `benchmark_resolve --keep MODEL` writes such a
model. With --development the even canopies are used, and MODEL must not have been trained on those.
"""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from kbfeedback import KnowledgeBase
from kbfeedback.blocking.canopies import Canopy
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.utilities.labels import encode_labels
from scripts.benchmark_resolve import BENCHMARK_DATASETS, flatten_canopies, load_canopy_halves


class Strategy(StrEnum):
    """How the curator removes another person's mentions from an entity. Values are report labels."""

    SPLIT = "splitting off a stranger's papers"
    DISOWN_ALL = "disowning them all"
    DISOWN_ONE = "disowning one at a time"


class SimulatedCorrection(NamedTuple):
    request: dict[str, Any]
    """The argument of `KnowledgeBase.feedback`."""
    owner_mention_ids: list[str]
    """The mentions that should stay in the entity. Empty for a merge."""


@dataclass
class CurationCounts:
    edits: int = 0
    """Splits plus merges from the initial partition to the true one."""
    corrections: int = 0
    removals: int = 0
    """Corrections that split off or disown mentions."""
    collateral_moves: int = 0
    """Removals that also moved a mention of the owner."""
    duplicate_moves: int = 0
    """Collateral moves in which each such mention has the title of another person's mention."""


def choose_correction(
    assignments: Mapping[str, str],
    true_labels: Mapping[str, str],
    rng: random.Random,
    strategy: Strategy,
    disowned_ids: set[str],
) -> SimulatedCorrection | None:
    """Return a true correction for a random wrong entity, or None if all entities are correct.

    The owner of an entity is the person with the most mentions in it. If the entity has mentions
    of other people, one is chosen, added to `disowned_ids` and removed by `strategy`, or by a split
    if it was chosen before. Otherwise the entity is merged with another that has the same owner.
    """
    ids_by_entity: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for mention_id, entity_id in assignments.items():
        ids_by_entity[entity_id][true_labels[mention_id]].append(mention_id)
    owners = {
        entity_id: max(ids_by_person, key=lambda person: len(ids_by_person[person]))
        for entity_id, ids_by_person in ids_by_entity.items()
    }
    entity_counts = Counter(owners.values())
    wrong_entity_ids = [
        entity_id
        for entity_id, ids_by_person in ids_by_entity.items()
        if len(ids_by_person) > 1 or entity_counts[owners[entity_id]] > 1
    ]
    if not wrong_entity_ids:
        return None

    entity_id = rng.choice(wrong_entity_ids)
    owner = owners[entity_id]
    ids_by_person = ids_by_entity[entity_id]
    if len(ids_by_person) == 1:
        merge_candidates = [
            other for other in owners if other != entity_id and owners[other] == owner
        ]
        return SimulatedCorrection({"same": [entity_id, rng.choice(merge_candidates)]}, [])

    wrong_ids = []
    for person, mention_ids in ids_by_person.items():
        if person != owner:
            wrong_ids += mention_ids
    mention_id = rng.choice(wrong_ids)
    same_person_ids = ids_by_person[true_labels[mention_id]]
    request: dict[str, Any] = {"about": entity_id}
    if strategy is Strategy.SPLIT or mention_id in disowned_ids:
        request["split"] = same_person_ids
    elif strategy is Strategy.DISOWN_ALL:
        request["not"] = {"paper": same_person_ids}
    else:
        request["not"] = {"paper": mention_id}
    disowned_ids.add(mention_id)
    return SimulatedCorrection(request, ids_by_person[owner])


def simulate_curation(
    kb: KnowledgeBase, canopies: Sequence[Canopy], strategy: Strategy
) -> CurationCounts:
    """Submit corrections to `kb` until each of `canopies` matches its true labels."""
    counts = CurationCounts()
    rng = random.Random(0)
    initial_assignments = dict(kb.get_assignments())
    for canopy in canopies:
        true_labels = {mention.id: mention.true_entity_id for mention in canopy.mentions}
        titles = {mention.id: mention.title.casefold() for mention in canopy.mentions}
        assignments = {mention_id: initial_assignments[mention_id] for mention_id in true_labels}
        counts.edits += ContingencyTable(
            encode_labels(list(assignments.values())), encode_labels(list(true_labels.values()))
        ).edit_count
        disowned_ids: set[str] = set()
        while correction := choose_correction(
            assignments, true_labels, rng, strategy, disowned_ids
        ):
            request, owner_ids = correction
            targets = {move.mention: move.target for move in kb.feedback(request).moves}
            assignments |= {
                mention_id: target
                for mention_id, target in targets.items()
                if mention_id in assignments
            }
            counts.corrections += 1
            if owner_ids:
                counts.removals += 1
            moved_owner_titles = {
                titles[mention_id] for mention_id in owner_ids if mention_id in targets
            }
            if not moved_owner_titles:
                continue
            counts.collateral_moves += 1
            owner = true_labels[owner_ids[0]]
            other_titles = {
                titles[mention_id]
                for mention_id in disowned_ids | targets.keys()
                if true_labels[mention_id] != owner
            }
            if moved_owner_titles <= other_titles:
                counts.duplicate_moves += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--development", action="store_true")
    options = parser.parse_args()
    for name in BENCHMARK_DATASETS:
        halves = load_canopy_halves(name)
        canopies = halves.development if options.development else halves.test
        for strategy in Strategy:
            with (
                tempfile.TemporaryDirectory() as directory,
                KnowledgeBase(Path(directory, "a.kb"), model=options.model) as kb,
            ):
                kb.add([mention.to_row() for mention in flatten_canopies(canopies)])
                counts = simulate_curation(kb, canopies, strategy)
                print(
                    f"{name}, {strategy}: {counts.edits} edits, "
                    f"{counts.corrections / counts.edits:.2f} corrections for each; "
                    f"{counts.collateral_moves} of {counts.removals} took an owner's paper along "
                    f"({counts.duplicate_moves} only a second row of a stranger's paper); "
                    f"a rebuild then moves {len(kb.rebuild().moves)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
