"""Count edits from the true partition on whole bibliographies, for the model and three name rules.

Author identifiers are hidden. A hash splits the family names into two halves. "By family" scores
each mention with the model trained on the other half. "By set" scores each data set with a model
trained on the other data sets. In both, the model's background frequencies of names and attributes
exclude the data set that it scores.

    python -m scripts.benchmark_bibliographies
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from kbfeedback.datasets.bibliographies import read_acl
from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.datasets.sources import require_dataset_directory
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.pipeline.resolve import resolve_in_memory
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.booster import TrainedClassifier
from kbfeedback.text.names import parse_name
from kbfeedback.training.resolver import LabelledCollection
from kbfeedback.utilities.labels import encode_labels
from kbfeedback.utilities.parallel import WorkerConfig
from scripts.labelled import (
    BIBLIOGRAPHY_WEIGHTS,
    DATASET_WEIGHTS,
    TRAINING_SETTINGS,
    CollectionsByName,
    build_model,
    merge_frequency_tables_excluding,
    train_classifier,
)

# Not a `type` statement: workers cannot unpickle an alias that is defined in `__main__`.
HeldOut = int | str
"""The data that a classifier was not trained on: the index of a half, or the name of a data set."""

DEVELOPMENT_HALF = 0
TEST_HALF = 1
NAME_RULES: dict[str, Callable[[str], str]] = {
    "Equal names": str.casefold,
    "Equal family and first names": lambda name: (
        f"{parse_name(name).canopy} {parse_name(name).first}"
    ),
    "Equal family names and initials": lambda name: parse_name(name).canopy,
}
"""Baselines, each a function from an author name to an entity label."""


def get_half_index(canopy: str) -> int:
    """Return `DEVELOPMENT_HALF` or `TEST_HALF`, from a hash of the family name in `canopy`."""
    return zlib.crc32(canopy.rpartition("_")[0].encode()) % 2


def count_edits(
    labels: Sequence[str] | np.ndarray, true_labels: np.ndarray, mask: np.ndarray | bool = True
) -> int:
    """Return the splits plus merges from `labels` to `true_labels`.

    Only mentions that have a true label and are selected by `mask` count.
    """
    is_scored = (true_labels != "") & mask
    return ContingencyTable(
        encode_labels(np.asarray(labels)[is_scored]), encode_labels(true_labels[is_scored])
    ).edit_count


def combine_half_labels(
    labels_by_half: Sequence[np.ndarray], half_indices: np.ndarray
) -> list[str]:
    """Return each mention's label from the model that was not trained on its half.

    `labels_by_half[i]` labels all mentions with the model that held out half `i`, and
    `half_indices` is the half of each mention. An entity spans both halves only where both models
    agree that it does.
    """
    labels = np.where(half_indices == 0, "0" + labels_by_half[0], "1" + labels_by_half[1])
    label_pairs = zip(*labels_by_half, strict=True)
    first_label_by_pair: dict[tuple[str, ...], str] = {}
    merged_labels = {}
    for label, pair in zip(labels, label_pairs, strict=True):
        first_label = first_label_by_pair.setdefault(pair, label)
        if first_label != label:
            merged_labels[max(first_label, label)] = min(first_label, label)
    return [merged_labels.get(label, label) for label in labels]


def train_without(collections: CollectionsByName, held_out: HeldOut) -> TrainedClassifier:
    """Train a classifier on `collections` without the half or data set `held_out`."""
    if held_out in collections:
        return train_classifier(
            {name: collection for name, collection in collections.items() if name != held_out}
        )
    return train_classifier(collections, lambda canopy: get_half_index(canopy) != held_out)


def evaluate_dataset(
    name: str,
    mentions: Sequence[Mention],
    collections: CollectionsByName,
    classifiers: Mapping[HeldOut, TrainedClassifier],
) -> dict[str, dict[str, int]]:
    """Return the edit count of each method, for each ground truth of the data set `name`."""
    background = merge_frequency_tables_excluding(collections, name)

    def predict_labels(held_out: HeldOut) -> np.ndarray:
        model = build_model(classifiers[held_out], background)
        resolution = resolve_in_memory(mentions, model, WorkerConfig())
        return np.array(resolution.entity_labels[0].load_entity_ids(), object)

    half_indices = np.array(
        [get_half_index(parse_name(mention.name).canopy) for mention in mentions]
    )
    is_test = half_indices == TEST_HALF
    labels_by_half = [predict_labels(DEVELOPMENT_HALF), predict_labels(TEST_HALF)]
    family_labels = combine_half_labels(labels_by_half, half_indices)
    dataset_labels = predict_labels(name)
    labels_by_rule = {
        rule: [get_label(mention.name) for mention in mentions]
        for rule, get_label in NAME_RULES.items()
    }

    ground_truths = {name: mentions}
    if name == "acl":
        ground_truths["acl curated"] = read_acl(require_dataset_directory(name), curated=True)
    columns = {}
    for heading, labelled_mentions in ground_truths.items():
        true_labels = np.array([mention.true_entity_id for mention in labelled_mentions], object)
        columns[heading] = {
            "Ours, by family": count_edits(family_labels, true_labels),
            "Ours, by set": count_edits(dataset_labels, true_labels),
            **{rule: count_edits(labels, true_labels) for rule, labels in labels_by_rule.items()},
            "Test half: ours, by family": count_edits(family_labels, true_labels, is_test),
            "Test half: the best rule": min(
                count_edits(labels, true_labels, is_test) for labels in labels_by_rule.values()
            ),
        }
    return columns


def main() -> None:
    mentions_by_dataset = {name: load_mentions(name) for name in DATASET_WEIGHTS}
    collections = {
        name: LabelledCollection.from_mentions(mentions, TRAINING_SETTINGS)
        for name, mentions in mentions_by_dataset.items()
    }
    tasks: list[HeldOut] = [DEVELOPMENT_HALF, TEST_HALF, *BIBLIOGRAPHY_WEIGHTS]
    classifiers = dict(
        WorkerConfig().run_tasks(partial(train_without, collections), tasks, "Training")
    )
    columns: dict[str, dict[str, int]] = {}
    for name in BIBLIOGRAPHY_WEIGHTS:
        columns |= evaluate_dataset(name, mentions_by_dataset[name], collections, classifiers)
    print("| |", " | ".join(columns), "|")
    for method in columns["vis"]:
        print("|", method, "|", " | ".join(str(column[method]) for column in columns.values()), "|")


if __name__ == "__main__":
    main()
