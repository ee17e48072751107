"""The training loop: cluster, collect the pairs that were scored, fit a booster, and repeat.

Best-first merging and the paper's online grafting both train this way, each with its own features.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.errors import InputError
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.scoring.boosted_trees import Ensemble
from kbfeedback.scoring.booster import TrainedClassifier, build_cosine_ensemble, flatten_booster
from kbfeedback.scoring.examples import PRECISION_COLUMN
from kbfeedback.training.fitting import fit_booster
from kbfeedback.training.settings import BoostingSettings

Canopies = Sequence[Canopy]

MIN_F1_IMPROVEMENT = 0.005
"""The F1 by which another `first_names_clash` penalty must exceed the first to replace it."""


class CanopySplit(NamedTuple):
    """Disjoint sets of canopies for fitting and for selecting hyperparameters."""

    training: Canopies
    development: Canopies


def get_canopy_names(canopies: Canopies) -> tuple[str, ...]:
    """Return the names of `canopies`, sorted."""
    return tuple(sorted(canopy.name for canopy in canopies))


def split_canopies(canopies: Canopies, part_count: int) -> CanopySplit:
    """Hold out one in `part_count` canopies in size order, so both sets get large and small ones."""
    if len(canopies) < 2:
        raise InputError(
            f"training requires labelled mentions in at least 2 other canopies; got {len(canopies)}"
        )
    by_size = sorted(canopies, key=lambda canopy: (-len(canopy), canopy.name))
    development = by_size[1::part_count]
    return CanopySplit([canopy for canopy in by_size if canopy not in development], development)


def run_training_loop(
    collect_examples: Callable[[Ensemble], Iterable[np.ndarray]],
    constraints: Mapping[str, int],
    settings: BoostingSettings,
    seed: int,
) -> list[str]:
    """Return one booster per iteration, each fitted to the examples of all iterations so far.

    `collect_examples` clusters with the previous iteration's ensemble, and yields arrays of
    example rows. `constraints` has the monotone constraint by feature name, in column order.
    """
    ensemble = build_cosine_ensemble(constraints)
    boosters = []
    example_batches: list[np.ndarray] = []
    for _ in range(settings.iterations):
        example_batches += collect_examples(ensemble)
        examples = np.concatenate(example_batches)
        if len(examples) == 0 or np.ptp(examples[:, PRECISION_COLUMN]) == 0:
            raise InputError(
                "not enough training data: the training canopies must contain both pairs of "
                "mentions of one person and pairs of different people"
            )
        booster = fit_booster(examples, constraints, settings, seed)
        boosters.append(booster)
        ensemble = flatten_booster(booster, constraints)
    return boosters


class ValidationScores(NamedTuple):
    """The scores on one development canopy."""

    f1: np.ndarray
    """Indexed by booster and by item of `get_hyperparameter_grid`."""
    weight: float
    """The canopy's weight in the mean over canopies."""

    @classmethod
    def from_contingency_tables(
        cls,
        tables: Sequence[ContingencyTable],
        booster_count: int,
        mention_count: int,
        settings: BoostingSettings,
    ) -> ValidationScores:
        """Score `tables`, ordered by booster and then by grid item, with `settings.metric`."""
        if settings.metric == "b3":
            f1 = [table.b3.f1 for table in tables]
            weight = mention_count**0.5
        else:
            f1 = [table.pairwise.f1 for table in tables]
            weight = 1.0
        return cls(np.reshape(f1, (booster_count, -1)), weight)


def get_hyperparameter_grid(settings: BoostingSettings) -> list[tuple[float, float]]:
    """Return each `(threshold, first_names_clash)` combination to evaluate."""
    return list(product(settings.thresholds, settings.first_names_clash))


def select_best_classifier(
    boosters: Sequence[str], canopy_scores: Sequence[ValidationScores], settings: BoostingSettings
) -> tuple[TrainedClassifier, float]:
    """Return the booster, threshold and penalty with the best weighted mean F1, and that F1."""
    grid = get_hyperparameter_grid(settings)
    mean_f1 = np.average(
        [scores.f1 for scores in canopy_scores],
        axis=0,
        weights=[scores.weight for scores in canopy_scores],
    )
    default_penalty = settings.first_names_clash[0]
    adjusted_f1 = mean_f1 - [
        0.0 if penalty == default_penalty else MIN_F1_IMPROVEMENT for _, penalty in grid
    ]

    def get_ranking_key(indices: tuple[int, ...]) -> tuple[float, int, float, int]:
        """Break ties by the later iteration, then by the threshold nearer to even odds."""
        booster_index, grid_index = indices
        threshold, _ = grid[grid_index]
        return adjusted_f1[booster_index, grid_index], booster_index, -abs(threshold), grid_index

    booster_index, grid_index = max(np.ndindex(mean_f1.shape), key=get_ranking_key)
    classifier = TrainedClassifier(boosters[booster_index], *grid[grid_index])
    return classifier, float(mean_f1[booster_index, grid_index])
