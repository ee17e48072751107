"""Compare the CPU time of feedback episodes on the compiled engine and on the plain-Python oracle.

The engine's time includes simulating the user. The oracle only replays that feedback.

    python -m scripts.benchmark_oracle
"""

import time
from itertools import count, product
from pathlib import Path
from typing import get_args

import numpy as np

from kbfeedback.datasets.catalogue import load_dataset
from kbfeedback.experiments.config import Experiment, load_config
from kbfeedback.experiments.grafting.tree import Tree, build_tree
from kbfeedback.experiments.simulated_user import Feedback, SimulatedUser, iter_rounds
from kbfeedback.experiments.simulation.folds import Folds
from kbfeedback.experiments.simulation.strategies import PAPER_STRATEGIES_BY_NAME
from kbfeedback.utilities.parallel import WorkerConfig
from tests.oracle import build_oracle, get_engine_tree_shape

DATASET_NAME = "rexa-synthetic"
CANOPY_NAME = "allen_d"
MAX_ROUNDS = 400
NODES_PER_INSERTION = 2
"""The engine allocates a leaf and its parent for each feedback mention."""


def run_engine_episode(tree: Tree, user: SimulatedUser, strategy: str) -> list[Feedback]:
    """Run an episode of `strategy` on `tree`, and return the feedback that `user` submitted."""
    handle_feedback = PAPER_STRATEGIES_BY_NAME[strategy](tree)
    feedback_log = []
    for _, intent in iter_rounds(tree, user, MAX_ROUNDS):
        if intent:
            feedback = user.build_feedback(intent)
            feedback_log.append(feedback)
            handle_feedback(feedback)
    return feedback_log


def main() -> None:
    dataset = load_dataset(DATASET_NAME)
    folds = Folds(dataset, load_config(DATASET_NAME), Path("results", DATASET_NAME))
    canopy = folds.encoder(dataset.canopies[CANOPY_NAME])
    fold = folds.fold_by_canopy[CANOPY_NAME]
    model = folds.load_or_train_models([fold], WorkerConfig(1))[fold]
    deviations = folds.config.deviations
    linkage = model.create_linkage(canopy, deviations)
    initial_tree = build_tree(canopy.rows, linkage, deviations, np.random.default_rng(0))
    initial_tree.find_pure_subtrees(canopy.true_labels)  # loads the compiled code
    order = np.random.default_rng(0).permutation(len(canopy.rows)).tolist()

    episodes = list(product(PAPER_STRATEGIES_BY_NAME, get_args(Experiment)))
    engine_seconds = 0.0
    oracle_seconds = 0.0
    for strategy, experiment in episodes:
        oracle = build_oracle(canopy.rows, model.classifier.booster, linkage, deviations, order)

        start_time = time.process_time()
        tree = initial_tree.copy()
        user = SimulatedUser(canopy, experiment, "detailed", deviations, np.random.default_rng(1))
        feedback_log = run_engine_episode(tree, user, strategy)
        engine_seconds += time.process_time() - start_time

        start_time = time.process_time()
        leaf_ids = count(len(initial_tree.nodes), NODES_PER_INSERTION)
        for leaf_id, (packaging, payload) in zip(leaf_ids, feedback_log, strict=False):
            oracle.integrate_feedback(strategy, leaf_id, packaging.tolist(), payload.tolist())
        oracle_seconds += time.process_time() - start_time

        if get_engine_tree_shape(tree) != oracle.get_tree_shape():
            raise SystemExit(f"the engine and oracle trees differ for {strategy}, {experiment}")
    print(
        f"{DATASET_NAME}, {CANOPY_NAME}, {len(episodes)} episodes: engine {engine_seconds:.3f} s, "
        f"oracle {oracle_seconds:.1f} s, {oracle_seconds / engine_seconds:.0f} times"
    )


if __name__ == "__main__":
    main()
