"""Gibbs sampling in the model of Wolfe et al.

To sample in proportion to a set of weights, the kernels add Gumbel noise to the log weights and take
the argmax.
"""

import math

import numpy as np
from numba import types
from numba.typed import Dict

from kbfeedback.entity_linking.corpus import Corpus
from kbfeedback.entity_linking.dirichlet.model import (
    DirichletModel,
    GibbsState,
    compute_context_log_ratio,
    compute_name_log_likelihood,
    initialise_sampler,
    set_canonical_name,
    update_entity_counts,
)
from kbfeedback.entity_linking.settings import DirichletSettings
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.parallel import create_progress_bar
from kbfeedback.utilities.parent_arrays import NO_NODE


def infer_labels_by_gibbs(
    corpus: Corpus, name_log_probabilities: np.ndarray, settings: DirichletSettings, seed: int
) -> np.ndarray:
    """Return an entity label per leaf. The last quarter of the sweeps anneals to a mode."""
    model, state = initialise_sampler(corpus, name_log_probabilities, settings)
    rng = np.random.default_rng(seed)
    with create_progress_bar("Linking", settings.sweeps) as progress_bar:
        for sweep_index in range(settings.sweeps):
            temperature = min(4 * (1 - (sweep_index + 1) / settings.sweeps), 1.0)
            mention_leaves = rng.permutation(np.arange(corpus.page_count, corpus.leaf_count))
            run_gibbs_sweep(model, state, mention_leaves, temperature, int(rng.integers(2**31)))
            progress_bar.update()
    return state.entity_by_leaf


@jit_kernel
def run_gibbs_sweep(
    model: DirichletModel,
    state: GibbsState,
    mention_leaves: np.ndarray,
    temperature: float,
    seed: int,
) -> None:
    """Resample the entity of each of `mention_leaves`, then the name of each discovered entity."""
    np.random.seed(seed)
    unused_name_id = len(state.first_entity_by_name) - 1
    for leaf in mention_leaves:
        old_entity = state.entity_by_leaf[leaf]
        if old_entity != NO_NODE:
            update_entity_counts(model, state, leaf, -1.0)
            is_discovered = old_entity >= model.corpus.page_count
            if is_discovered and state.entities[old_entity].mention_count == 0:
                set_canonical_name(state, old_entity, unused_name_id)
        entity, name_id = _sample_entity(model, state, leaf, temperature)
        if entity == NO_NODE:
            entity = state.first_entity_by_name[unused_name_id]
            set_canonical_name(state, entity, name_id)
        state.entity_by_leaf[leaf] = entity
        update_entity_counts(model, state, leaf, 1.0)
    _resample_canonical_names(model, state, temperature)


@jit_kernel
def _sample_entity(
    model: DirichletModel, state: GibbsState, leaf: int, temperature: float
) -> tuple[int, int]:
    """Return a sampled entity for `leaf`, or `NO_NODE` for a new one, and its canonical name id."""
    corpus = model.corpus
    entities = state.entities
    best_log_weight = -np.inf
    best_entity = NO_NODE
    best_name_id = NO_NODE
    name_id = corpus.name_id_by_leaf[leaf]
    for index in range(corpus.neighbour_offsets[name_id], corpus.neighbour_offsets[name_id + 1]):
        canonical_id = corpus.neighbour_name_ids[index]
        log_probability = model.name_log_probabilities[index]
        # The candidates are the entities with this name and, unless it is a page's, a new entity.
        entity = state.first_entity_by_name[canonical_id]
        while entity != NO_NODE or canonical_id >= corpus.page_count:
            log_weight = temperature * np.random.gumbel(0, 1)
            if entity == NO_NODE:
                log_weight += model.new_entity_log_weight + model.name_power * log_probability
            else:
                page_prior = model.page_prior if entity < corpus.page_count else 0.0
                log_prior = math.log(entities[entity].mention_count + page_prior)
                log_weight += log_prior + compute_context_log_ratio(model, state, leaf, entity)
                log_weight += model.name_power * compute_name_log_likelihood(
                    model, state, leaf, entity, log_probability
                )
            if log_weight > best_log_weight:
                best_log_weight = log_weight
                best_entity = entity
                best_name_id = canonical_id
            if entity == NO_NODE:
                break
            entity = entities[entity].next_entity
    return best_entity, best_name_id


@jit_kernel
def _resample_canonical_names(model: DirichletModel, state: GibbsState, temperature: float) -> None:
    """Sample each discovered entity's name from those in the canopies of all of its mentions."""
    corpus = model.corpus
    offsets = corpus.neighbour_offsets
    # Both dicts are keyed by `entity * key_stride + canonical_id`.
    key_stride = len(state.first_entity_by_name)
    log_likelihoods = Dict.empty(types.int64, types.float64)
    covered_mention_counts = Dict.empty(types.int64, types.int64)
    for name_key, use_count in state.name_counts.items():
        entity, name_id = divmod(name_key, key_stride)
        if entity < corpus.page_count:
            continue
        for index in range(offsets[name_id], offsets[name_id + 1]):
            canonical_id = corpus.neighbour_name_ids[index]
            if canonical_id < corpus.page_count:
                continue
            # The sum of `compute_name_log_likelihood` over `use_count` mentions, without the terms
            # that are equal for all canonical names.
            log_probability = model.name_log_probabilities[index]
            pseudocount = math.exp(log_probability) / model.name_reuse_weight
            log_likelihood = (
                log_probability
                + math.lgamma(pseudocount + use_count)
                - math.lgamma(pseudocount + 1)
            )
            key = entity * key_stride + canonical_id
            log_likelihoods[key] = log_likelihoods.get(key, 0.0) + model.name_power * log_likelihood
            covered_mention_counts[key] = covered_mention_counts.get(key, 0) + round(use_count)

    best_log_weights = np.full(len(state.entities), -np.inf)
    for key, log_likelihood in log_likelihoods.items():
        entity, canonical_id = divmod(key, key_stride)
        log_weight = log_likelihood + temperature * np.random.gumbel(0, 1)
        covers_all_mentions = covered_mention_counts[key] == state.entities[entity].mention_count
        if covers_all_mentions and log_weight > best_log_weights[entity]:
            best_log_weights[entity] = log_weight
            set_canonical_name(state, entity, canonical_id)
