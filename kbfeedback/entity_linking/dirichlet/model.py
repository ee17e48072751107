"""The model of Wolfe et al. under a Dirichlet-process prior, and its sufficient statistics.

An entity has a canonical name and word counts. A page fixes its entity's name. A discovered entity
samples its name from those of the mentions. A mention can only join an entity whose canonical name is
in its n-gram canopy. Entity indices below `corpus.page_count` are the pages.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.typed import Dict

from kbfeedback.entity_linking.corpus import CONTEXT_BAG, Corpus
from kbfeedback.entity_linking.dirichlet.transducer import Transducer
from kbfeedback.entity_linking.names import strip_qualifier
from kbfeedback.entity_linking.settings import DirichletSettings
from kbfeedback.utilities.jit import create_record_dtype, jit_kernel
from kbfeedback.utilities.parent_arrays import NO_NODE

QUALIFIER_PENALTY = 1.0
"""Subtracted from the log probability of a name pair when the qualifier of one name is ignored."""

ENTITY_DTYPE = create_record_dtype(
    [
        ("name_id", "i8"),  # the canonical name
        ("mention_count", "i8"),
        ("next_entity", "i8"),  # in the linked list of entities with this `name_id`
        ("word_count", "f8"),
    ]
)


class DirichletModel(NamedTuple):
    """The data and hyperparameters, which are constant during sampling."""

    corpus: Corpus
    name_log_probabilities: np.ndarray
    """log p(name | neighbour as the canonical name), parallel to `corpus.neighbour_name_ids`."""
    word_priors: np.ndarray
    """The weight of each feature in the Dirichlet prior. It is 0 outside the context bag."""
    smoothing: float
    new_entity_log_weight: float
    """The log of gamma times the base measure, which is uniform over the mentions' names."""
    page_prior: float
    word_weight_by_leaf: np.ndarray
    """The factor that scales a leaf's word counts to its effective length."""
    name_power: float
    name_reuse_weight: float


class GibbsState(NamedTuple):
    """The mutable state of the sampler."""

    entity_by_leaf: np.ndarray
    """`NO_NODE` for a mention that has not been sampled yet."""
    entities: np.ndarray
    """Records of `ENTITY_DTYPE`."""
    first_entity_by_name: np.ndarray
    """The head of each name id's linked list. An extra last element heads the unused entities."""
    word_counts: Any
    """A typed dict from `entity * len(word_priors) + feature` to the weighted count."""
    name_counts: Any
    """A typed dict from `entity * len(first_entity_by_name) + name_id` to the mention count."""


def compute_name_log_probabilities(
    corpus: Corpus, spellings_by_name: list[list[str]], transducer: Transducer
) -> np.ndarray:
    """Return log p(name | neighbour) for each element of `corpus.neighbour_name_ids`.

    For a neighbour with aliases, this is the maximum over its spellings.
    """
    spellings = [spelling for name_spellings in spellings_by_name for spelling in name_spellings]
    spelling_counts = np.array(list(map(len, spellings_by_name)))
    spelling_offsets = np.cumsum(spelling_counts) - spelling_counts

    # Expand each canopy entry to one pair of indices into `spellings` per spelling of the neighbour.
    pair_counts = spelling_counts[corpus.neighbour_name_ids]
    pair_offsets = np.cumsum(pair_counts) - pair_counts
    mention_index_by_entry = np.repeat(spelling_offsets, np.diff(corpus.neighbour_offsets))
    mention_indices = np.repeat(mention_index_by_entry, pair_counts)
    index_shifts = spelling_offsets[corpus.neighbour_name_ids] - pair_offsets
    canonical_indices = np.repeat(index_shifts, pair_counts) + np.arange(pair_counts.sum())
    pairs = np.column_stack([mention_indices, canonical_indices])
    scores = transducer.compute_log_probabilities(spellings, pairs)

    has_qualifier = np.array([strip_qualifier(spelling) != spelling for spelling in spellings])
    has_one_qualifier = has_qualifier[pairs].sum(axis=1) == 1
    unqualified_scores = transducer.compute_log_probabilities(
        list(map(strip_qualifier, spellings)), pairs[has_one_qualifier]
    )
    scores[has_one_qualifier] = np.maximum(
        scores[has_one_qualifier], unqualified_scores - QUALIFIER_PENALTY
    )
    return np.maximum.reduceat(scores, pair_offsets)


def initialise_sampler(
    corpus: Corpus, name_log_probabilities: np.ndarray, settings: DirichletSettings
) -> tuple[DirichletModel, GibbsState]:
    """Return the model, and a state in which each page is an entity and no mention is assigned."""
    is_context_feature = corpus.bag_by_feature == CONTEXT_BAG
    word_frequencies = np.bincount(corpus.feature_ids, minlength=len(is_context_feature))
    word_frequencies[~is_context_feature] = 0
    mention_name_count = corpus.name_count - corpus.page_count
    model = DirichletModel(
        corpus=corpus,
        name_log_probabilities=name_log_probabilities,
        word_priors=settings.smoothing * word_frequencies / max(int(word_frequencies.sum()), 1),
        smoothing=settings.smoothing,
        new_entity_log_weight=math.log(settings.concentration / mention_name_count),
        page_prior=settings.page_prior,
        word_weight_by_leaf=_compute_word_weights(corpus, settings),
        name_power=settings.name_power,
        name_reuse_weight=settings.habit,
    )
    entities = np.zeros(corpus.leaf_count, ENTITY_DTYPE)
    first_entity_by_name = np.full(corpus.name_count + 1, NO_NODE)
    return model, _build_initial_state(model, entities, first_entity_by_name)


def _compute_word_weights(corpus: Corpus, settings: DirichletSettings) -> np.ndarray:
    """Return, per leaf, the ratio of its effective context length to its actual one."""
    leaf_by_entry = np.repeat(np.arange(corpus.leaf_count), np.diff(corpus.offsets))
    count_by_entry = np.where(leaf_by_entry < corpus.page_count, corpus.weights, 1.0)
    count_by_entry[corpus.bag_by_feature[corpus.feature_ids] != CONTEXT_BAG] = 0
    context_lengths = np.bincount(leaf_by_entry, count_by_entry, corpus.leaf_count).clip(1)
    word_weights: np.ndarray = np.minimum(settings.context_words / context_lengths, 1)
    word_weights[: corpus.page_count] = settings.page / context_lengths[: corpus.page_count]
    return word_weights


@jit_kernel
def _build_initial_state(
    model: DirichletModel, entities: np.ndarray, first_entity_by_name: np.ndarray
) -> GibbsState:
    """Return a state over the given empty arrays, with an entity for each page and the rest unused."""
    entity_by_leaf = np.full(len(entities), NO_NODE)
    word_counts = Dict.empty(types.int64, types.float64)
    name_counts = Dict.empty(types.int64, types.float64)
    state = GibbsState(entity_by_leaf, entities, first_entity_by_name, word_counts, name_counts)
    unused_name_id = len(first_entity_by_name) - 1
    for entity in range(len(entities)):
        is_page = entity < model.corpus.page_count
        _prepend_to_name_list(state, entity, entity if is_page else unused_name_id)
        if is_page:
            entity_by_leaf[entity] = entity
            update_entity_counts(model, state, entity, 1.0)
    return state


@jit_kernel
def _prepend_to_name_list(state: GibbsState, entity: int, name_id: int) -> None:
    state.entities[entity].name_id = name_id
    state.entities[entity].next_entity = state.first_entity_by_name[name_id]
    state.first_entity_by_name[name_id] = entity


@jit_kernel
def set_canonical_name(state: GibbsState, entity: int, name_id: int) -> None:
    """Move `entity` from the linked list of its current name to that of `name_id`."""
    entities = state.entities
    old_name_id = entities[entity].name_id
    predecessor = state.first_entity_by_name[old_name_id]
    if predecessor == entity:
        state.first_entity_by_name[old_name_id] = entities[entity].next_entity
    else:
        while entities[predecessor].next_entity != entity:
            predecessor = entities[predecessor].next_entity
        entities[predecessor].next_entity = entities[entity].next_entity
    _prepend_to_name_list(state, entity, name_id)


@jit_kernel
def _add_count(counts: Any, key: int, amount: float) -> None:
    """Add `amount` to `counts[key]`, and delete the key if only a rounding error remains."""
    counts[key] = counts.get(key, 0.0) + amount
    if counts[key] < 1e-9:
        counts.pop(key)


@jit_kernel
def update_entity_counts(model: DirichletModel, state: GibbsState, leaf: int, sign: float) -> None:
    """Add (`sign` 1) or subtract (`sign` -1) the words and name of `leaf` in its entity's counts.

    A mention's words count once each, and a page's words count by their weights.
    """
    corpus = model.corpus
    entity = state.entity_by_leaf[leaf]
    is_page = leaf < corpus.page_count
    for index in range(corpus.offsets[leaf], corpus.offsets[leaf + 1]):
        feature = corpus.feature_ids[index]
        if model.word_priors[feature]:
            word_count = corpus.weights[index] if is_page else 1
            amount = sign * model.word_weight_by_leaf[leaf] * word_count
            _add_count(state.word_counts, entity * len(model.word_priors) + feature, amount)
            state.entities[entity].word_count += amount
    if not is_page:
        state.entities[entity].mention_count += sign
        name_key = entity * len(state.first_entity_by_name) + corpus.name_id_by_leaf[leaf]
        _add_count(state.name_counts, name_key, sign)


@jit_kernel
def compute_name_log_likelihood(
    model: DirichletModel,
    state: GibbsState,
    leaf: int,
    entity: int,
    transducer_log_probability: float,
) -> float:
    """Return log p(name of `leaf` | `entity`): a mixture of the transducer and the entity's names."""
    name_key = entity * len(state.first_entity_by_name) + model.corpus.name_id_by_leaf[leaf]
    use_count = state.name_counts.get(name_key, 0.0)
    log_weight = np.logaddexp(
        transducer_log_probability, np.log(model.name_reuse_weight * use_count)
    )
    log_normalizer = math.log1p(model.name_reuse_weight * state.entities[entity].mention_count)
    return float(log_weight - log_normalizer)


@jit_kernel
def compute_context_log_ratio(
    model: DirichletModel, state: GibbsState, leaf: int, entity: int
) -> float:
    """Return the Dirichlet-multinomial log ratio of the words of `leaf`: `entity` over a new entity."""
    corpus = model.corpus
    log_ratio = 0.0
    context_length = 0
    for feature in corpus.feature_ids[corpus.offsets[leaf] : corpus.offsets[leaf + 1]]:
        if model.word_priors[feature]:
            context_length += 1
            key = entity * len(model.word_priors) + feature
            if key in state.word_counts:
                log_ratio += math.log1p(state.word_counts[key] / model.word_priors[feature])
    total_count = model.smoothing + state.entities[entity].word_count
    log_ratio += math.lgamma(total_count) - math.lgamma(total_count + context_length)
    log_ratio -= math.lgamma(model.smoothing)
    log_ratio += math.lgamma(model.smoothing + context_length)
    return float(model.word_weight_by_leaf[leaf]) * log_ratio
