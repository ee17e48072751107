"""Resumable execution of the grid of section 6: canopies by conditions by trials."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from kbfeedback.datasets.catalogue import Dataset, load_dataset
from kbfeedback.errors import InputError
from kbfeedback.experiments.config import Config
from kbfeedback.experiments.kb_strategies import KB_STRATEGY_CLASSES
from kbfeedback.experiments.simulation.conditions import Condition
from kbfeedback.experiments.simulation.folds import Folds, compute_digest
from kbfeedback.experiments.simulation.results import (
    KEY_COLUMNS,
    RunMetadata,
    load_or_archive_results,
    write_results,
)
from kbfeedback.experiments.simulation.strategies import (
    KB_STRATEGY_NAMES,
    PAPER_STRATEGIES_BY_NAME,
    find_strategy,
)
from kbfeedback.experiments.simulation.trials import Trial, run_trial
from kbfeedback.utilities.parallel import WorkerConfig

log = logging.getLogger(__name__)

SAVE_INTERVAL_SECONDS = 5.0

_EpisodeKey = tuple[Any, ...]
"""The values of `KEY_COLUMNS` that identify an episode."""


class SimulationGrid:
    """The episodes that `config` specifies for `canopy_names`, or for the default canopies.

    The constructor validates the config and writes nothing. Call `prepare_run`, exhaust
    `run_pending_trials`, and then call `get_episodes`.
    """

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        results_directory: Path,
        canopy_names: Sequence[str] = (),
    ) -> None:
        settings = config.simulation
        self._tree_strategies = {
            name: find_strategy(name)
            for name in settings.strategies
            if name not in KB_STRATEGY_NAMES
        }
        self.dataset = dataset
        self.config = config
        self.folds = Folds(dataset, config, results_directory)
        self.canopy_names = self.folds.select_canopies(canopy_names)
        combinations = product(settings.experiments, settings.schemes, settings.strategies)
        self.conditions = sorted({Condition(*combination) for combination in combinations})

    def prepare_run(self, workers: WorkerConfig) -> RunMetadata:
        """Train the missing models, load the completed episodes, and return the run's metadata."""
        settings = self.config.simulation
        folds = self.folds
        self._models_by_fold = folds.load_or_train_models(
            (folds.fold_by_canopy[name] for name in self.canopy_names), workers
        )
        run = RunMetadata(
            dataset=self.dataset.name,
            settings=compute_digest(
                self.dataset.name, folds.cache_key, settings.seed, settings.cap
            ),
            seed=settings.seed,
            cap=settings.cap,
            deviations=self.config.deviations.enabled_names,
            ambiguous_title_count=self.dataset.count_ambiguous_titles(),
            mentions={name: len(self.dataset.canopies[name]) for name in folds.fold_by_canopy},
            models={fold: model.fingerprint for fold, model in self._models_by_fold.items()},
        )
        self.journal = _EpisodeJournal(folds.model_directory / "episodes.jsonl", run)
        keys = self._list_episode_keys()
        completed_count = sum(key in self.journal.rows for key in keys)
        if completed_count:
            log.info("%d of %d episodes were run before.", completed_count, len(keys))
        return run

    def run_pending_trials(self, workers: WorkerConfig) -> Iterator[None]:
        """Run the episodes that the journal lacks. Yield after each trial, so callers can save."""
        trials = list(self._iter_pending_trials(workers))
        costs = [len(trial.conditions) * int(len(trial.canopy.rows) ** 1.5) for trial in trials]
        description = f"Simulating {self.dataset.name}"
        for trial, episodes in workers.run_tasks(run_trial, trials, description, costs):
            self.journal.add_episodes(episodes, self.folds.fold_by_canopy[trial.canopy.name])
            yield

    def get_episodes(self) -> pd.DataFrame:
        """Return one row per episode of the grid. All of them must be complete."""
        return pd.DataFrame([self.journal.rows[key] for key in self._list_episode_keys()])

    def _list_episode_keys(self) -> list[_EpisodeKey]:
        trial_indices = range(self.config.simulation.trials)
        return [
            (name, *condition, trial_index)
            for name, condition, trial_index in product(
                self.canopy_names, self.conditions, trial_indices
            )
        ]

    def _iter_pending_trials(self, workers: WorkerConfig) -> Iterator[Trial]:
        """Yield each incomplete trial with its pending conditions, largest canopy first."""
        settings = self.config.simulation
        canopies = self.dataset.canopies
        kb_strategy_names = set(settings.strategies).intersection(KB_STRATEGY_NAMES)
        batch_models = {}
        if kb_strategy_names:
            batch_models = self.folds.load_or_train_batch_models(self._models_by_fold, workers)
        for name in sorted(self.canopy_names, key=lambda name: -len(canopies[name])):
            fold = self.folds.fold_by_canopy[name]
            model = self._models_by_fold[fold]
            strategies = dict(self._tree_strategies)
            for strategy_name in kb_strategy_names:
                strategy_class = KB_STRATEGY_CLASSES[strategy_name]
                strategies[strategy_name] = partial(
                    strategy_class, canopies[name], batch_models[fold]
                )
            encoded_canopy = self.folds.encoder(canopies[name])
            for trial_index in range(settings.trials):
                pending_conditions = [
                    condition
                    for condition in self.conditions
                    if (name, *condition, trial_index) not in self.journal.rows
                ]
                if pending_conditions:
                    yield Trial(
                        encoded_canopy,
                        model,
                        self.config,
                        trial_index,
                        pending_conditions,
                        strategies,
                    )


def run_simulation(
    config: Config, results_directory: Path, canopy_names: Sequence[str], workers: WorkerConfig
) -> tuple[RunMetadata, pd.DataFrame]:
    """Run the grid, merge its episodes into `trials.csv`, and return the metadata and episodes.

    An empty `canopy_names` selects the default canopies. Partial results are saved periodically
    and on an exception.
    """
    dataset = load_dataset(config.data, config.synthetic_seed)
    grid = SimulationGrid(dataset, config, results_directory, canopy_names)
    with lock_results_directory(results_directory):
        run = grid.prepare_run(workers)
        stored_rows = load_or_archive_results(results_directory, run)
        # The code of a strategy that is not the paper's may have changed, so its rows are replaced.
        rerun_strategies = set(config.simulation.strategies) - PAPER_STRATEGIES_BY_NAME.keys()
        is_stale = stored_rows.strategy.isin(rerun_strategies)
        is_stale &= stored_rows.canopy.isin(grid.canopy_names)
        retained_rows = stored_rows[~is_stale]

        def save_results() -> None:
            if grid.journal.rows:
                rows = pd.concat([retained_rows, pd.DataFrame(grid.journal.rows.values())])
                unique_rows = rows.drop_duplicates(KEY_COLUMNS, keep="last")
                write_results(results_directory, run, unique_rows)

        last_save_time = 0.0
        try:
            for _ in grid.run_pending_trials(workers):
                if time.monotonic() - last_save_time > SAVE_INTERVAL_SECONDS:
                    save_results()
                    last_save_time = time.monotonic()
        finally:
            save_results()
    return run, grid.get_episodes()


@contextmanager
def lock_results_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its lock. Raise `InputError` if it is already locked."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(directory / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise InputError(f"{directory}: another simulation is writing to this directory") from None


class _EpisodeJournal:
    """An append-only log of the episodes completed on this machine, which a resumed run skips.

    `trials.csv` cannot serve as the log: a fresh clone contains it, and must recompute its rows.
    Only the paper's strategies are persisted, since the code or model of another may have changed.
    """

    def __init__(self, path: Path, run: RunMetadata) -> None:
        """Load the rows of the file at `path` whose settings and model match `run`."""
        self._path = path
        self._run = run
        self.rows: dict[_EpisodeKey, dict[str, Any]] = {}
        if not path.exists():
            return
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # a line that was truncated when a run was killed
                row = json.loads(line)
                if row["settings"] == run.settings and row["model"] in run.models.values():
                    self._index_row(row)

    def add_episodes(self, episodes: list[dict[str, Any]], fold: int) -> None:
        """Record `episodes`, which were run with the model of `fold`."""
        provenance = {
            "dataset": self._run.dataset,
            "settings": self._run.settings,
            "model": self._run.models[fold],
        }
        with self._path.open("a", encoding="utf-8") as file:
            for episode in episodes:
                row = provenance | episode
                if episode["strategy"] in PAPER_STRATEGIES_BY_NAME:
                    # The leading newline terminates a truncated previous line.
                    file.write("\n" + json.dumps(row))
                self._index_row(row)

    def _index_row(self, row: dict[str, Any]) -> None:
        self.rows[tuple(row[column] for column in KEY_COLUMNS)] = row
