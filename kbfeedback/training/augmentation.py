"""Data augmentation: modified copies of labelled canopies that simulate other kinds of input file."""

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name


def downsample_canopy(canopy: Canopy, max_size: int) -> Canopy:
    """Return a deterministic random sample of at most `max_size` mentions of `canopy`."""
    if len(canopy) <= max_size:
        return canopy
    indices = np.random.default_rng(max_size).permutation(len(canopy))[:max_size]
    return Canopy(canopy.name, [canopy.mentions[index] for index in indices])


def sample_mentions_by_entity(
    canopy: Canopy, max_size: int, rng: np.random.Generator
) -> list[Mention]:
    """Sample at most `max_size` mentions of `canopy`, one random entity after another.

    A small sample therefore still has several mentions of an entity. Their number is limited to
    `max_size` divided by a random integer from 1 to 4.
    """
    entity_ranks = rng.permutation(canopy.true_labels.max() + 1)[canopy.true_labels]
    order = np.argsort(entity_ranks + rng.random(len(canopy)))
    sorted_ranks = entity_ranks[order]
    positions_in_entity = np.arange(len(order)) - np.searchsorted(sorted_ranks, sorted_ranks)
    max_per_entity = max(max_size // rng.integers(1, 5), 1)
    indices = order[positions_in_entity < max_per_entity][:max_size]
    return [canopy.mentions[index] for index in indices]


def abbreviate_names(mention: Mention) -> Mention:
    """Return `mention` with the given names of its author and coauthors reduced to initials."""

    def abbreviate_name(text: str) -> str:
        name = parse_name(text)
        return " ".join([*name.initial, *name.middle_initials, name.family])

    return mention.replace_fields(
        name=abbreviate_name(mention.name), coauthors=tuple(map(abbreviate_name, mention.coauthors))
    )


def assign_shared_name(mentions: list[Mention], rng: np.random.Generator) -> list[Mention]:
    """Return `mentions` renamed to one of their full names, or unchanged if none has a first name.

    Without such examples, the trees overestimate the evidence of an equal first name.
    """
    names = [parse_name(mention.name) for mention in mentions]
    full_names = [name for name in names if name.first]
    if not full_names:
        return mentions
    chosen = full_names[rng.integers(len(full_names))]
    shared_name = f"{chosen.first} {chosen.family}".title()
    return [mention.replace_fields(name=shared_name) for mention in mentions]
