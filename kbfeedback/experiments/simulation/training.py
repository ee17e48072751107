"""Training of the linkage function within online grafting, and threshold tuning (section 5)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.experiments.config import Deviations
from kbfeedback.experiments.grafting.attributes import CanopyEncoder, EncodedCanopy
from kbfeedback.experiments.grafting.features import FEATURE_DIRECTIONS
from kbfeedback.experiments.grafting.linkage import create_linkage_function
from kbfeedback.experiments.grafting.model import GraftingModel
from kbfeedback.experiments.grafting.tree import build_tree
from kbfeedback.experiments.simulation.training_examples import generate_training_examples
from kbfeedback.scoring.boosted_trees import Ensemble
from kbfeedback.scoring.booster import TrainedClassifier, flatten_booster
from kbfeedback.training import augmentation
from kbfeedback.training.loop import (
    CanopySplit,
    ValidationScores,
    get_canopy_names,
    get_hyperparameter_grid,
    run_training_loop,
    select_best_classifier,
)
from kbfeedback.training.settings import TrainingSettings

AUGMENTATION_FRACTIONS = (0.75, 0.5, 0.25, 0.1)
"""Each training canopy is also sampled at these fractions of its size, to imitate small canopies."""

_MIN_EXAMPLES_PER_CANOPY = 4


class TrainingResult(NamedTuple):
    """A trained model and its mean F1 on the development canopies."""

    model: GraftingModel
    f1: float


class GraftingTrainer(NamedTuple):
    """The inputs for training one `GraftingModel`. It is picklable, so a worker can run it."""

    canopy_split: CanopySplit
    encoder: CanopyEncoder
    settings: TrainingSettings
    deviations: Deviations

    def train_model(self) -> TrainingResult:
        """Fit on the training canopies, and select iteration and threshold on the development ones."""
        boosting = self.settings.online
        rng = np.random.default_rng(self.settings.seed)
        canopies = [
            self.encoder(canopy, include_labels=True)
            for canopy in self._iter_augmented_canopies(rng)
        ]
        total_mention_count = sum(len(canopy.rows) for canopy in canopies)
        default_penalty = boosting.first_names_clash[0]

        def generate_examples(ensemble: Ensemble) -> Iterator[np.ndarray]:
            """Yield the examples of each canopy when it is clustered with `ensemble`."""
            for canopy in canopies:
                linkage = create_linkage_function(
                    ensemble, 0.0, default_penalty, canopy.attribute_table, self.deviations
                )
                example_quota = boosting.examples * len(canopy.rows) // total_mention_count
                yield generate_training_examples(
                    canopy,
                    linkage,
                    self.deviations,
                    max_tree_examples=example_quota + _MIN_EXAMPLES_PER_CANOPY,
                    max_rounds=min(self.settings.feedback_rounds, len(canopy.rows)),
                    rng=rng,
                )

        boosters = run_training_loop(
            generate_examples, FEATURE_DIRECTIONS, boosting, self.settings.seed
        )
        classifier, f1 = self._select_classifier(boosters)
        model = GraftingModel(
            classifier,
            trained_on=get_canopy_names(self.canopy_split.training),
            tuned_on=get_canopy_names(self.canopy_split.development),
        )
        return TrainingResult(model, f1)

    def tune_threshold(self, model: GraftingModel) -> TrainingResult:
        """Reselect the threshold and penalty of `model` on the development canopies."""
        classifier, f1 = self._select_classifier([model.classifier.booster])
        return TrainingResult(model._replace(classifier=classifier), f1)

    def _iter_augmented_canopies(self, rng: np.random.Generator) -> Iterator[Canopy]:
        """Yield each training canopy, limited to `max_mentions`, followed by its samples."""
        boosting = self.settings.online
        for full_canopy in self.canopy_split.training:
            canopy = augmentation.downsample_canopy(full_canopy, boosting.max_mentions)
            yield canopy
            for fraction in AUGMENTATION_FRACTIONS:
                sample_size = int(fraction * len(canopy))
                mentions = augmentation.sample_mentions_by_entity(canopy, sample_size, rng)
                if rng.random() < boosting.namesakes:
                    mentions = augmentation.assign_shared_name(mentions, rng)
                if len(mentions) > 1:
                    yield Canopy(canopy.name, mentions)

    def _select_classifier(self, boosters: Sequence[str]) -> tuple[TrainedClassifier, float]:
        """Return the booster, threshold and penalty with the best development F1, and that F1."""
        boosting = self.settings.online
        ensembles = [flatten_booster(booster, FEATURE_DIRECTIONS) for booster in boosters]
        validation_scores = []
        for full_canopy in self.canopy_split.development:
            sample = augmentation.downsample_canopy(full_canopy, boosting.max_mentions)
            canopy = self.encoder(sample)
            tables = [
                self._evaluate_clustering(canopy, ensemble, threshold, penalty)
                for ensemble in ensembles
                for threshold, penalty in get_hyperparameter_grid(boosting)
            ]
            validation_scores.append(
                ValidationScores.from_contingency_tables(
                    tables, len(ensembles), len(canopy.true_labels), boosting
                )
            )
        return select_best_classifier(boosters, validation_scores, boosting)

    def _evaluate_clustering(
        self,
        canopy: EncodedCanopy,
        ensemble: Ensemble,
        threshold: float,
        first_name_conflict_penalty: float,
    ) -> ContingencyTable:
        """Cluster `canopy` in a fixed random order, and compare the result with its true labels."""
        linkage = create_linkage_function(
            ensemble,
            threshold,
            first_name_conflict_penalty,
            canopy.attribute_table,
            self.deviations,
        )
        rng = np.random.default_rng(self.settings.seed)
        tree = build_tree(canopy.rows, linkage, self.deviations, rng)
        return ContingencyTable(tree.entities(), canopy.true_labels)
