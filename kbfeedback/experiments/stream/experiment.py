"""The stream experiment on one data set, with each canopy held out from its models' training."""

from pathlib import Path

import pandas as pd

from kbfeedback.datasets.catalogue import Dataset, get_dataset_name, load_labelled_mentions
from kbfeedback.experiments.config import Config
from kbfeedback.experiments.simulation.folds import Folds
from kbfeedback.experiments.simulation.grid import lock_results_directory
from kbfeedback.experiments.stream.report import write_stream_report
from kbfeedback.experiments.stream.trial import StreamTrial, run_stream_trial
from kbfeedback.utilities.parallel import WorkerConfig


def run_stream_experiment(
    config: Config, results_directory: Path, workers: WorkerConfig
) -> pd.DataFrame:
    """Run all trials, and return one row of metrics for each canopy, strategy and trial.

    The rows replace `stream.csv` in `results_directory`, and its tables and plots are rewritten.
    """
    dataset = _load_stream_dataset(config)
    folds = Folds(dataset, config, results_directory)
    with lock_results_directory(results_directory):
        trials = _create_trials(dataset, folds, config, workers)
        results = workers.run_tasks(run_stream_trial, trials, f"Streaming {dataset.name}")
        rows = pd.DataFrame(row for _, trial_rows in results for row in trial_rows)
        rows.insert(0, "dataset", dataset.name)
        rows = rows.sort_values(["canopy", "strategy", "trial"], ignore_index=True)
        write_stream_report(results_directory, rows, config)
    return rows


def _load_stream_dataset(config: Config) -> Dataset:
    """Load the labelled mentions of the canopies with at least `canopies.min_mentions` of them."""
    name = get_dataset_name(config.data)
    mentions = load_labelled_mentions(config.data or name, "entity", config.synthetic_seed)
    labelled = Dataset(name, [mention for mention in mentions if mention.true_entity_id])
    large_canopies = (
        canopy
        for canopy in labelled.canopies.values()
        if len(canopy) >= config.canopies.min_mentions
    )
    return Dataset(name, [mention for canopy in large_canopies for mention in canopy.mentions])


def _create_trials(
    dataset: Dataset, folds: Folds, config: Config, workers: WorkerConfig
) -> list[StreamTrial]:
    """Return `stream.trials` trials for each fold, after training any missing model."""
    fold_indices = sorted({folds.fold_by_canopy[name] for name in folds.default_canopy_names})
    grafting_models = {}
    if "fm" in config.stream.strategies:
        grafting_models = folds.load_or_train_models(fold_indices, workers)
    trials = []
    for fold, batch_model in folds.load_or_train_batch_models(fold_indices, workers).items():
        canopies = [
            dataset.canopies[name]
            for name in folds.default_canopy_names
            if folds.fold_by_canopy[name] == fold
        ]
        grafting_model = grafting_models.get(fold)
        encoded_canopies = list(map(folds.encoder, canopies)) if grafting_models else []
        trials += [
            StreamTrial(canopies, batch_model, grafting_model, encoded_canopies, config, index)
            for index in range(config.stream.trials)
        ]
    return trials
