"""Inference in the hierarchical model within one process."""

import numpy as np

from kbfeedback.entity_linking.corpus import Corpus
from kbfeedback.entity_linking.hierarchical.forest import FactorWeights, Forest, build_forest
from kbfeedback.entity_linking.hierarchical.mcmc import (
    CanopyIndex,
    attach_leaves_to_roots,
    run_mcmc_steps,
    run_streaming_pass,
)
from kbfeedback.entity_linking.settings import HierarchicalSettings
from kbfeedback.utilities.parallel import create_progress_bar
from kbfeedback.utilities.parent_arrays import NO_NODE, find_roots

FLATTEN_INTERVAL_SWEEPS = 6
"""The interval at which sub-entities are dissolved. A mention scores so high in its sub-entity that it
would otherwise never move to another entity."""
COOLING_FRACTION = 0.8
"""The fraction of the sweeps over which the temperature falls to `MIN_TEMPERATURE`."""
MIN_TEMPERATURE = 1e-6
INITIAL_STREAMING_PASSES = 2


def initialise_forest(
    corpus: Corpus,
    settings: HierarchicalSettings,
    leaves: np.ndarray,
    parents: np.ndarray | None = None,
) -> Forest:
    """Return `build_forest` with the weights in `settings`. Without `parents`, every leaf is a root."""
    weights = FactorWeights(
        name=float(settings.name),
        mentions=float(settings.mentions),
        foreign_name=float(settings.foreign_name),
        unlinked_name=float(settings.unlinked_name),
        page=float(settings.page),
        page_name=float(settings.page_name),
        shrinkage=float(settings.shrinkage),
        shift=float(settings.shift),
        half_size=float(settings.half_size),
        page_size=float(settings.page_size),
        silence=float(settings.silence),
        root=float(settings.root),
        sub_entity=float(settings.sub_entity),
    )
    if parents is None:
        parents = np.full(2 * len(leaves) + 1, NO_NODE)
    return build_forest(corpus, leaves, parents, weights)


def run_mcmc_sweep(
    forest: Forest,
    canopies: CanopyIndex,
    active_leaves: np.ndarray,
    settings: HierarchicalSettings,
    sweep_index: int,
    seed: int,
    *,
    discover: bool = True,
) -> None:
    """Run sweep `sweep_index` of the annealing schedule on `active_leaves`, in random order.

    Early sweeps have a high temperature, and a high shift that delays merges of large entities.
    """
    cooling_factor = max(1 - sweep_index / (COOLING_FRACTION * settings.sweeps), 0)
    shift = settings.shift * (1 + settings.caution * cooling_factor)
    temperature = settings.temperature * cooling_factor + MIN_TEMPERATURE
    rng = np.random.default_rng([seed, sweep_index])
    shuffled_leaves = rng.permutation(active_leaves)
    if sweep_index == 0:
        # Link the clear matches first. Otherwise entities form independently of the pages, which
        # then attach to them at random.
        forest_without_root_cost = forest._replace(weights=forest.weights._replace(root=0.0))
        for _ in range(INITIAL_STREAMING_PASSES):
            run_streaming_pass(forest_without_root_cost, canopies, shuffled_leaves)
    if (settings.sweeps - sweep_index) % FLATTEN_INTERVAL_SWEEPS == 1:
        attach_leaves_to_roots(forest, shuffled_leaves)
    run_mcmc_steps(
        forest._replace(weights=forest.weights._replace(shift=shift)),
        canopies,
        shuffled_leaves,
        settings.steps,
        temperature,
        seed=int(rng.integers(2**31)),
        discover=discover,
    )


def infer_labels_by_mcmc(
    corpus: Corpus, settings: HierarchicalSettings, seed: int, *, discover: bool
) -> np.ndarray:
    """Run all sweeps, and return an entity label per leaf. `discover` allows entities without a page."""
    leaves = np.arange(corpus.leaf_count)
    forest = initialise_forest(corpus, settings, leaves)
    canopies = CanopyIndex.from_corpus(corpus, leaves)
    with create_progress_bar("Linking", settings.sweeps) as progress_bar:
        for sweep_index in range(settings.sweeps):
            run_mcmc_sweep(forest, canopies, leaves, settings, sweep_index, seed, discover=discover)
            progress_bar.update()
    return find_roots(forest.nodes["parent"])[: len(leaves)]


def infer_labels_by_streaming(
    corpus: Corpus, settings: HierarchicalSettings, seed: int, pass_count: int
) -> np.ndarray:
    """Run `pass_count` streaming passes in one random order, and return an entity label per leaf."""
    leaves = np.arange(corpus.leaf_count)
    forest = initialise_forest(corpus, settings, leaves)
    canopies = CanopyIndex.from_corpus(corpus, leaves)
    shuffled_mentions = np.random.default_rng(seed).permutation(leaves[corpus.page_count :])
    for _ in range(pass_count):
        run_streaming_pass(forest, canopies, shuffled_mentions)
    return find_roots(forest.nodes["parent"])[: len(leaves)]
