"""One trial: a tree built in a random order, and one episode per condition on a copy of it."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from kbfeedback.errors import InputError
from kbfeedback.experiments.config import Config
from kbfeedback.experiments.grafting.attributes import EncodedCanopy
from kbfeedback.experiments.grafting.model import GraftingModel
from kbfeedback.experiments.grafting.tree import Tree, build_tree
from kbfeedback.experiments.simulated_user import Clustering, SimulatedUser, iter_rounds
from kbfeedback.experiments.simulation.conditions import Condition
from kbfeedback.experiments.simulation.results import CHECKPOINT_ROUNDS
from kbfeedback.experiments.simulation.strategies import Strategy


class Trial(NamedTuple):
    """A worker task: the `conditions` to run on one canopy with one insertion order."""

    canopy: EncodedCanopy
    model: GraftingModel
    config: Config
    trial_index: int
    conditions: list[Condition]
    strategies_by_name: dict[str, Strategy]

    def create_rng(self, *keys: str) -> np.random.Generator:
        """Return a generator seeded by the config's seed, the trial index, the canopy and `keys`.

        It depends on neither the strategy nor the process.
        """
        checksums = (zlib.crc32(key.encode()) for key in (self.canopy.name, *keys))
        return np.random.default_rng([self.config.simulation.seed, self.trial_index, *checksums])


def run_trial(trial: Trial) -> list[dict[str, Any]]:
    """Run one episode per condition of `trial`, and return their rows for `trials.csv`."""
    deviations = trial.config.deviations
    linkage = trial.model.create_linkage(trial.canopy, deviations)
    initial_tree = build_tree(trial.canopy.rows, linkage, deviations, trial.create_rng())
    rows = []
    for condition in trial.conditions:
        key_columns = {
            "canopy": trial.canopy.name,
            "experiment": condition.experiment,
            "scheme": condition.scheme,
            "strategy": condition.strategy,
            "trial": trial.trial_index,
        }
        rows.append(key_columns | run_episode(trial, initial_tree.copy(), condition))
    return rows


def run_episode(trial: Trial, tree: Tree, condition: Condition) -> dict[str, Any]:
    """Simulate feedback under `condition`, which modifies `tree`, and return the result columns.

    If the episode does not converge, `rounds` is the cap plus the number of misassigned mentions.
    """
    experiment, scheme, strategy_name = condition
    rng = trial.create_rng(experiment, scheme)
    user = SimulatedUser(trial.canopy, experiment, scheme, tree.deviations, rng)
    handler = trial.strategies_by_name[strategy_name](tree)
    if not callable(handler):
        raise InputError(
            f"the strategy {strategy_name!r} must return a function that takes feedback; "
            f"got {type(handler).__name__}"
        )
    clustering = handler if isinstance(handler, Clustering) else tree
    tables = []
    for table, intent in iter_rounds(clustering, user, trial.config.simulation.cap):
        tables.append(table)
        if intent:
            handler(user.build_feedback(intent))
    round_count = len(tables) - 1
    converged = tables[-1].edit_count == 0
    f1_curve = [
        tables[checkpoint].pairwise.f1
        for checkpoint in CHECKPOINT_ROUNDS
        if checkpoint <= round_count
    ]
    return {
        "rounds": round_count if converged else round_count + tables[-1].misassigned_count,
        "converged": converged,
        "initial_edits": tables[0].edit_count,
        "initial_f1": round(f1_curve[0], 4),
        "f1_curve": " ".join(f"{f1:.3g}" for f1 in f1_curve),
    }
