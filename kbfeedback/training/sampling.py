"""Training samples: the canopies of a labelled collection, and of augmented subsets of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.features import attributes as kinds
from kbfeedback.features.bags import encode_attribute
from kbfeedback.features.encoding import EncodedCollection
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.records.mention import Mention
from kbfeedback.training import augmentation
from kbfeedback.training.settings import BoostingSettings

FIELD_DROPOUT_PROBABILITIES = (
    ((kinds.AFFILIATION_WORD, kinds.ADDRESS, kinds.EMAIL), 0.4),
    ((kinds.VENUE_WORD, kinds.VENUE), 0.3),
    ((kinds.YEAR,), 0.3),
    ((kinds.TOPIC,), 0.5),
    ((kinds.EMAIL,), 0.5),
    ((kinds.COAUTHOR, kinds.FULL_COAUTHOR), 0.05),
)
"""The attribute kinds of each input field, and the probability that an augmented sample lacks it."""
MAX_SUBSAMPLE_MENTIONS = 40_000
SINGLE_NAME_FILE_COUNT = 250
"""The number of simulated single-canopy files per collection."""
SINGLE_NAME_FILE_SIZE_RANGES = ((2, 8), (8, 50), (50, 300))
SINGLE_NAME_FILE_SIZE_PROBABILITIES = (0.7, 0.24, 0.06)
MAX_RENAMED_CANOPIES = 12
"""The number of canopies per collection that are also sampled under an unknown name."""
MIN_RENAMED_CANOPY_SIZE = 40
MIN_RENAMED_CANOPY_ENTITIES = MIN_RENAMED_CANOPY_SIZE // 3

_SimulatedFile = tuple[str, list[Mention]]
"""The name of the source canopy, or "" if there are several, and the mentions."""


class CanopySample(NamedTuple):
    """The encoded mentions of one canopy. A labelled mention has a `LABEL` attribute."""

    name: str
    feature_matrix: FeatureMatrix
    frequency_table: FrequencyTable
    """The counts of the collection that contains the canopy."""
    labelled_count: int


def encode_with_labels(mentions: Sequence[Mention]) -> EncodedCollection:
    """Encode `mentions`, adding a `LABEL` attribute to each that has a true entity id."""
    label_bags = [
        encode_attribute(kinds.LABEL, mention.true_entity_id) if mention.true_entity_id else b""
        for mention in mentions
    ]
    return EncodedCollection(mentions, label_bags)


def iter_canopy_samples(
    encoded: EncodedCollection, settings: BoostingSettings
) -> Iterator[CanopySample]:
    """Yield each canopy, downsampled to `settings.max_mentions`, that has 2 or more labelled mentions."""
    is_labelled = np.array([bool(mention.true_entity_id) for mention in encoded.mentions])
    for name, indices in encoded.indices_by_canopy.items():
        if len(indices) > settings.max_mentions:
            indices = np.random.default_rng(0).permutation(indices)[: settings.max_mentions]
        labelled_count = int(is_labelled[indices].sum())
        if labelled_count > 1:
            matrix = FeatureMatrix.from_bags(encoded.bags[indices])
            yield CanopySample(name, matrix, encoded.frequency_table, labelled_count)


def iter_augmented_canopies(
    encoded: EncodedCollection, settings: BoostingSettings, rng: np.random.Generator
) -> Iterator[CanopySample]:
    """Yield the canopies of files that are simulated from `encoded`, with random fields dropped.

    A sample keeps the name of its source canopy, so that the two are held out together.
    """
    for source_name, mentions in _iter_simulated_files(encoded, settings, rng):
        for sample in iter_canopy_samples(encode_with_labels(mentions), settings):
            dropped_kinds: list[int] = []
            for field_kinds, probability in FIELD_DROPOUT_PROBABILITIES:
                if rng.random() < probability:
                    dropped_kinds += field_kinds
            yield sample._replace(
                name=source_name or sample.name,
                feature_matrix=sample.feature_matrix.drop_kinds(dropped_kinds),
            )


def _iter_simulated_files(
    encoded: EncodedCollection, settings: BoostingSettings, rng: np.random.Generator
) -> Iterator[_SimulatedFile]:
    """Yield subsamples of `encoded`, files of a single canopy, and canopies with an unknown name."""
    yield from _iter_paper_subsamples(encoded.mentions, rng)
    canopies = _build_labelled_canopies(encoded)
    has_chosen_names_only = encoded.frequency_table.mentioned_share < 0.5
    size_weights = np.sqrt([len(canopy) for canopy in canopies])
    probabilities = size_weights / size_weights.sum()
    for index in rng.choice(len(canopies), SINGLE_NAME_FILE_COUNT, p=probabilities):
        canopy = canopies[index]
        mentions = augmentation.sample_mentions_by_entity(canopy, _draw_file_size(rng), rng)
        if rng.random() < 0.25:
            mentions = list(map(augmentation.abbreviate_names, mentions))
        elif has_chosen_names_only and rng.random() < settings.namesakes:
            mentions = augmentation.assign_shared_name(mentions, rng)
        yield canopy.name, _vary_file_layout(mentions, rng)
    yield from _iter_renamed_canopies(canopies, rng)


def _iter_paper_subsamples(
    mentions: Sequence[Mention], rng: np.random.Generator
) -> Iterator[_SimulatedFile]:
    """Yield the `mentions` of two disjoint random sets of papers, the first with initials only."""
    paper_keys = dict.fromkeys(id(mention.paper) for mention in mentions)
    draws = {paper_key: rng.random() for paper_key in paper_keys}
    share = min(0.5, MAX_SUBSAMPLE_MENTIONS / len(mentions))
    first_subsample = [mention for mention in mentions if draws[id(mention.paper)] < share]
    yield "", list(map(augmentation.abbreviate_names, first_subsample))
    yield "", [mention for mention in mentions if draws[id(mention.paper)] > 1 - share * 0.8]


def _build_labelled_canopies(encoded: EncodedCollection) -> list[Canopy]:
    """Return the labelled mentions of each canopy of `encoded` that has at least 2."""
    canopies = []
    for name, indices in encoded.indices_by_canopy.items():
        mentions = [encoded.mentions[index] for index in indices]
        labelled = [mention for mention in mentions if mention.true_entity_id]
        if len(labelled) > 1:
            canopies.append(Canopy(name, labelled))
    return canopies


def _draw_file_size(rng: np.random.Generator) -> int:
    """Return a random mention count for a single-canopy file."""
    index = rng.choice(len(SINGLE_NAME_FILE_SIZE_RANGES), p=SINGLE_NAME_FILE_SIZE_PROBABILITIES)
    return int(rng.uniform(*SINGLE_NAME_FILE_SIZE_RANGES[index]))


def _iter_renamed_canopies(
    canopies: Sequence[Canopy], rng: np.random.Generator
) -> Iterator[_SimulatedFile]:
    """Yield the `canopies` with the most entities, each under a name that has no background count.

    No frequency table covers every common name, so the trees must also learn to recognise one from
    the canopy itself.
    """
    eligible = [
        canopy
        for canopy in canopies
        if len(canopy) >= MIN_RENAMED_CANOPY_SIZE
        and canopy.true_labels.max() + 1 >= MIN_RENAMED_CANOPY_ENTITIES
    ]
    eligible.sort(key=lambda canopy: -canopy.true_labels.max())
    for canopy in eligible[:MAX_RENAMED_CANOPIES]:
        name = f"{rng.choice(['Q.', 'Qvist'])} Unheardof"
        renamed = [mention.replace_fields(name=name) for mention in canopy.mentions]
        yield canopy.name, _vary_file_layout(renamed, rng)


def _vary_file_layout(mentions: list[Mention], rng: np.random.Generator) -> list[Mention]:
    """Return `mentions`, at random with one constant column and with their coauthors as mentions."""
    if rng.random() < 0.15:
        column = str(rng.choice(["affiliation", "venue", "year"]))
        mentions = [
            mention.replace_fields(**{column: getattr(mentions[0], column)}) for mention in mentions
        ]
    if rng.random() < 0.5:  # as in a file with one paper per row
        return mentions + [
            Mention.from_fields(f"{mention.id}/{name}", name)
            for mention in mentions
            for name in mention.coauthors[:10]
        ]
    return mentions
