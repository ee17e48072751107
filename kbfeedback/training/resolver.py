"""Training the model of `resolve` and the knowledge base, on the pairs that clustering scores."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kbfeedback.clustering.best_first import cluster_mentions
from kbfeedback.errors import InputError
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.features.attribute_weights import (
    AttributeWeights,
    FrequencyTablePair,
    compute_attribute_weights,
)
from kbfeedback.features.attributes import LABEL
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.features.pair_features import FEATURES
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.boosted_trees import Ensemble
from kbfeedback.scoring.booster import flatten_booster
from kbfeedback.scoring.examples import create_example_reservoir
from kbfeedback.scoring.linkage import Linkage, create_linkage
from kbfeedback.scoring.model_file import Model, load_model
from kbfeedback.training import sampling
from kbfeedback.training.loop import (
    ValidationScores,
    get_hyperparameter_grid,
    run_training_loop,
    select_best_classifier,
)
from kbfeedback.training.sampling import CanopySample
from kbfeedback.training.settings import BoostingSettings, TrainingSettings
from kbfeedback.utilities.labels import encode_labels
from kbfeedback.utilities.parallel import WorkerConfig


class TrainingResult(NamedTuple):
    """A trained or tuned model, with its mean F1 on the development canopies."""

    model: Model
    f1: float


class LabelledCollection(NamedTuple):
    """The training samples of one labelled collection."""

    frequency_table: FrequencyTable
    original_samples: list[CanopySample]
    augmented_samples: list[CanopySample]

    @classmethod
    def from_mentions(
        cls, mentions: Sequence[Mention], settings: TrainingSettings
    ) -> LabelledCollection:
        """Encode and augment `mentions`, or raise an InputError if too few have labels."""
        encoded = sampling.encode_with_labels(mentions)
        originals = list(sampling.iter_canopy_samples(encoded, settings.batch))
        if len(originals) < 2:
            raise InputError(
                "training requires at least 2 canopies with 2 labelled mentions each; "
                f"got {len(originals)}"
            )
        rng = np.random.default_rng(settings.seed)
        augmented = list(sampling.iter_augmented_canopies(encoded, settings.batch, rng))
        return cls(encoded.frequency_table, originals, augmented)


class TrainingCanopy(NamedTuple):
    """A canopy from which training examples are collected."""

    name: str
    feature_matrix: FeatureMatrix
    weights: AttributeWeights
    pair_share: float
    """Its relative share of the examples of each iteration."""


class _FoldResult(NamedTuple):
    boosters: list[str]
    validation_scores: list[ValidationScores]


def build_training_canopies(
    collection: LabelledCollection, background: FrequencyTable, share: float = 1.0
) -> list[TrainingCanopy]:
    """Return a canopy for each sample of `collection`. Their `pair_share` values sum to `share`.

    The original and the augmented samples get half each. `background` must not include the counts
    of `collection`, just as it does not include those of a user's collection.
    """
    canopies = []
    for samples in (collection.original_samples, collection.augmented_samples):
        labelled_total = sum(sample.labelled_count for sample in samples)
        for sample in samples:
            weights = _compute_sample_weights(sample, background)
            pair_share = share / 2 * sample.labelled_count / labelled_total
            canopies.append(TrainingCanopy(sample.name, sample.feature_matrix, weights, pair_share))
    return canopies


def _compute_sample_weights(sample: CanopySample, background: FrequencyTable) -> AttributeWeights:
    """Return the attribute weights of `sample`, from `background` and its own collection's counts."""
    frequencies = FrequencyTablePair.from_tables(background, sample.frequency_table)
    return compute_attribute_weights(sample.feature_matrix, frequencies)


def fit_boosters(canopies: Sequence[TrainingCanopy], settings: TrainingSettings) -> list[str]:
    """Run the training loop on `canopies`, and return the booster of each iteration."""
    examples_per_share = settings.batch.examples / sum(canopy.pair_share for canopy in canopies)
    min_penalty = min(settings.batch.first_names_clash)

    def collect_examples(ensemble: Ensemble) -> Iterator[np.ndarray]:
        for canopy in canopies:
            linkage = create_linkage(ensemble, 0.0, min_penalty, canopy.weights)
            max_count = int(examples_per_share * canopy.pair_share) + 2
            yield collect_canopy_examples(canopy.feature_matrix, linkage, max_count)

    return run_training_loop(collect_examples, FEATURES, settings.batch, settings.seed)


def collect_canopy_examples(matrix: FeatureMatrix, linkage: Linkage, max_count: int) -> np.ndarray:
    """Cluster the canopy in `matrix`, and return at most `max_count` of the scored pairs as examples."""
    examples = create_example_reservoir(max_count, len(FEATURES))
    cluster_mentions(matrix, linkage._replace(examples=examples))
    return examples.sampled_rows


def train_model(
    mentions: Sequence[Mention], settings: TrainingSettings, workers: WorkerConfig
) -> TrainingResult:
    """Fit a model on all canopies, selecting the iteration and threshold by cross-validation.

    Some `mentions` may be unlabelled. The background frequencies are those of the bundled model.
    """
    collection = LabelledCollection.from_mentions(mentions, settings)
    background = load_model().background_frequencies
    canopies = build_training_canopies(collection, background)
    by_size = sorted(
        collection.original_samples, key=lambda sample: (-sample.labelled_count, sample.name)
    )
    fold_count = min(settings.development_parts, len(by_size))
    folds = [by_size[fold::fold_count] for fold in range(fold_count)]

    # The first task holds out nothing, and so fits the final boosters. Tasks finish in any order.
    tasks = [[], *folds]
    run_fold = partial(_fit_and_validate, canopies, background, settings)
    results = {id(task): result for task, result in workers.run_tasks(run_fold, tasks, "Training")}
    final_result, *fold_results = [results[id(task)] for task in tasks]
    canopy_scores = [scores for result in fold_results for scores in result.validation_scores]
    classifier, f1 = select_best_classifier(final_result.boosters, canopy_scores, settings.batch)
    names = tuple(sample.name for sample in collection.original_samples)
    return TrainingResult(Model(background, classifier, trained_on=names, tuned_on=names), f1)


def tune_model_threshold(
    model: Model, mentions: Sequence[Mention], settings: TrainingSettings
) -> TrainingResult | None:
    """Select the threshold of `model` again, on the canopies of `mentions` it was not trained on.

    Return None if there are no such canopies.
    """
    trained_on = set(model.trained_on)
    samples = sampling.iter_canopy_samples(sampling.encode_with_labels(mentions), settings.batch)
    held_out = [sample for sample in samples if sample.name not in trained_on]
    if not held_out:
        return None
    boosters = [model.classifier.booster]
    scores = _validate_boosters(boosters, held_out, model.background_frequencies, settings.batch)
    classifier, f1 = select_best_classifier(boosters, scores, settings.batch)
    tuned_on = tuple(sample.name for sample in held_out)
    return TrainingResult(dataclasses.replace(model, classifier=classifier, tuned_on=tuned_on), f1)


def _fit_and_validate(
    canopies: Sequence[TrainingCanopy],
    background: FrequencyTable,
    settings: TrainingSettings,
    held_out: list[CanopySample],
) -> _FoldResult:
    """Fit boosters on the `canopies` whose names are not in `held_out`, and score them on it."""
    held_out_names = {sample.name for sample in held_out}
    training_canopies = [canopy for canopy in canopies if canopy.name not in held_out_names]
    boosters = fit_boosters(training_canopies, settings)
    return _FoldResult(boosters, _validate_boosters(boosters, held_out, background, settings.batch))


def _validate_boosters(
    boosters: Sequence[str],
    samples: Sequence[CanopySample],
    background: FrequencyTable,
    settings: BoostingSettings,
) -> list[ValidationScores]:
    """Cluster each of `samples` with every booster and grid item, and return its scores."""
    ensembles = [flatten_booster(booster, FEATURES) for booster in boosters]
    grid = get_hyperparameter_grid(settings)
    scores = []
    for sample in samples:
        matrix = sample.feature_matrix
        weights = _compute_sample_weights(sample, background)
        is_label = matrix.kinds[matrix.ids] == LABEL
        labelled_rows = matrix.row_indices[is_label]
        true_labels = encode_labels(matrix.ids[is_label])
        tables = []
        for ensemble in ensembles:
            for threshold, penalty in grid:
                linkage = create_linkage(ensemble, threshold, penalty, weights)
                inferred_labels = cluster_mentions(matrix, linkage)[labelled_rows]
                tables.append(ContingencyTable(inferred_labels, true_labels))
        scores.append(
            ValidationScores.from_contingency_tables(
                tables, len(ensembles), len(true_labels), settings
            )
        )
    return scores
