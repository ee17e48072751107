"""Folds of whole canopies, so that no canopy is simulated with a model trained or tuned on it."""

import hashlib
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.datasets.catalogue import Dataset
from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.experiments.config import CanopySettings, Config
from kbfeedback.experiments.grafting.attributes import CanopyEncoder
from kbfeedback.experiments.grafting.model import GraftingModel, load_grafting_model
from kbfeedback.experiments.simulation.training import GraftingTrainer, TrainingResult
from kbfeedback.scoring import model_file
from kbfeedback.training import resolver
from kbfeedback.training.loop import split_canopies
from kbfeedback.training.settings import TrainingSettings
from kbfeedback.utilities.parallel import WorkerConfig

ALGORITHM_VERSION = 3
"""Increment this when a code change alters models or episodes, to invalidate the cached ones."""

_MIN_CANOPY_COUNT = 3


def compute_digest(*parts: object) -> str:
    """Return a 12-digit hexadecimal digest of `parts`.

    `parts` must be built-in values: the repr of any other type contains Python names.
    """
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Folds:
    """The folds of one data set under one config, and their cached models.

    The model of a fold is trained on the canopies outside it. It is stored in `model_directory`,
    below `results_directory`, whose name is a digest of everything that affects training.
    """

    def __init__(self, dataset: Dataset, config: Config, results_directory: Path) -> None:
        self.dataset = dataset
        self.config = config
        eligible_names = _list_eligible_canopies(dataset, config.canopies)
        names_by_half = {
            "both": eligible_names,
            "development": eligible_names[::2],
            "test": eligible_names[1::2],
        }
        self.default_canopy_names = names_by_half[config.canopies.half]
        if len(dataset.canopies) < _MIN_CANOPY_COUNT:
            raise InputError(
                f"{dataset.name}: an experiment requires at least three canopies (one each for "
                f"simulation, training and tuning); got {len(dataset.canopies)}"
            )
        if not self.default_canopy_names:
            raise InputError(
                f"{dataset.name}: no canopy matches the `canopies` settings ({config.canopies})"
            )
        self.fold_by_canopy = {
            name: index % config.folds for index, name in enumerate(eligible_names)
        }
        self.cache_key = compute_digest(
            ALGORITHM_VERSION,
            _list_training_fields(dataset),
            self.fold_by_canopy,
            config.training.model_dump(exclude={"batch"}),
            config.deviations.enabled_names,
        )
        self.model_directory = results_directory / "models" / self.cache_key

    @cached_property
    def encoder(self) -> CanopyEncoder:
        """The encoder with the attribute frequencies of the whole data set."""
        return CanopyEncoder(self.dataset.canopies.values(), self.config.deviations)

    def select_canopies(self, requested_names: Iterable[str]) -> list[str]:
        """Return the sorted distinct `requested_names`, or the default canopies if it is empty.

        A name without an exact match is lowercased. Raise `InputError` if it is still in no fold.
        """
        names = [name if name in self.fold_by_canopy else name.lower() for name in requested_names]
        for name in names:
            if name not in self.fold_by_canopy:
                raise make_unknown_value_error("canopy", name, self.fold_by_canopy)
        return sorted(set(names or self.default_canopy_names))

    def get_model_path(self, fold: int) -> Path:
        """Return the path of the grafting model of `fold`, which may not exist yet."""
        return self.model_directory / f"fold-{fold}.json"

    def load_or_train_models(
        self, folds: Iterable[int], workers: WorkerConfig
    ) -> dict[int, GraftingModel]:
        """Return the grafting model of each of `folds`. Train and save the missing ones first."""
        paths = {fold: self.get_model_path(fold) for fold in sorted(set(folds))}
        self.train_models([fold for fold, path in paths.items() if not path.exists()], workers)
        return {fold: load_grafting_model(path) for fold, path in paths.items()}

    def train_models(
        self, folds: Iterable[int], workers: WorkerConfig
    ) -> dict[int, TrainingResult]:
        """Train and save the grafting model of each of `folds`, and return the results by fold."""
        tasks = [(fold, self._create_trainer(fold)) for fold in sorted(set(folds))]
        results = {}
        for (fold, _), result in workers.run_tasks(_train_grafting_model, tasks, "Training"):
            result.model.save(self.get_model_path(fold))
            results[fold] = result
        return dict(sorted(results.items()))

    def tune_thresholds(self, workers: WorkerConfig) -> dict[int, TrainingResult]:
        """Retune the threshold of every fold's model, save it, and return the results by fold."""
        results = {}
        for fold, model in self.load_or_train_models(self.fold_by_canopy.values(), workers).items():
            results[fold] = self._create_trainer(fold).tune_threshold(model)
            results[fold].model.save(self.get_model_path(fold))
        return results

    def load_or_train_batch_models(
        self, folds: Iterable[int], workers: WorkerConfig
    ) -> dict[int, model_file.Model]:
        """Return the batch model of each of `folds`. Train and save the missing ones first.

        A batch model is the kind that `resolve` uses. The strategies `fm+` and `pairs` need one.
        """
        batch_key = compute_digest(self.config.training.model_dump(), model_file.FORMAT_VERSION)
        paths = {
            fold: self.model_directory / f"batch-{batch_key}-{fold}.json"
            for fold in sorted(set(folds))
        }
        tasks = [
            (fold, self._list_canopies_outside(fold))
            for fold, path in paths.items()
            if not path.exists()
        ]
        train_model = partial(_train_batch_model, self.config.training)
        for (fold, _), model in workers.run_tasks(train_model, tasks, "Training for fm+"):
            model.save(paths[fold])
        return {fold: model_file.load_model(path) for fold, path in paths.items()}

    def _list_canopies_outside(self, fold: int) -> list[Canopy]:
        """Return the canopies that are not in `fold`, including those that are in no fold."""
        return [
            canopy
            for canopy in self.dataset.canopies.values()
            if self.fold_by_canopy.get(canopy.name) != fold
        ]

    def _create_trainer(self, fold: int) -> GraftingTrainer:
        settings = self.config.training
        canopy_split = split_canopies(self._list_canopies_outside(fold), settings.development_parts)
        return GraftingTrainer(canopy_split, self.encoder, settings, self.config.deviations)


def _list_eligible_canopies(dataset: Dataset, settings: CanopySettings) -> list[str]:
    """Return the names of the canopies that `settings` selects by name or size, in both halves."""
    if not settings.names:
        return [
            name
            for name, canopy in dataset.canopies.items()
            if settings.min_mentions <= len(canopy) <= settings.max_mentions
        ]
    for name in settings.names:
        if name not in dataset.canopies:
            raise make_unknown_value_error("canopy", name, dataset.canopies)
    return [name for name in dataset.canopies if name in settings.names]


def _list_training_fields(dataset: Dataset) -> list[tuple[object, ...]]:
    """Return, for each mention of `dataset`, the values that a grafting model depends on."""
    return [
        (
            canopy_name,
            mention.id,
            mention.name,
            mention.coauthors,
            mention.title,
            mention.venue,
            mention.year,
            mention.true_entity_id,
        )
        for canopy_name, canopy in dataset.canopies.items()
        for mention in canopy.mentions
    ]


def _train_grafting_model(task: tuple[int, GraftingTrainer]) -> TrainingResult:
    """Run a worker task, which is a fold and its trainer."""
    _, trainer = task
    return trainer.train_model()


def _train_batch_model(
    settings: TrainingSettings, task: tuple[int, list[Canopy]]
) -> model_file.Model:
    """Run a worker task, which is a fold and the canopies to train on."""
    _, canopies = task
    mentions = [mention for canopy in canopies for mention in canopy.mentions]
    return resolver.train_model(mentions, settings, WorkerConfig(1)).model
