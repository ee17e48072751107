"""The three models, compared with direct reference implementations of their formulas."""

import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
from numpy.linalg import norm
from scipy import sparse

from kbfeedback.entity_linking.corpus import (
    CONTEXT_BAG,
    MENTIONS_BAG,
    NAME_BAG,
    WEIGHT_SCALE,
    build_corpus,
)
from kbfeedback.entity_linking.dirichlet import gibbs
from kbfeedback.entity_linking.dirichlet.model import initialise_sampler
from kbfeedback.entity_linking.dirichlet.transducer import (
    ACTION_COUNT,
    ALPHABET,
    INSERT,
    Transducer,
)
from kbfeedback.entity_linking.hierarchical.forest import SATURATION_WEIGHT, move_node
from kbfeedback.entity_linking.hierarchical.mcmc import (
    CanopyIndex,
    score_current_attachment,
    score_proposed_attachment,
)
from kbfeedback.entity_linking.hierarchical.model import KNOWN_TOKEN_WEIGHT, score_forest
from kbfeedback.entity_linking.hierarchical.sweeps import initialise_forest, run_mcmc_sweep
from kbfeedback.entity_linking.records import EXAMPLE_DIRECTORY, LinkingRecord, read_linking_records
from kbfeedback.entity_linking.settings import DirichletSettings, load_method_settings
from kbfeedback.utilities.parent_arrays import NO_NODE, find_roots


class ReferenceScorer:
    """Scores a forest from dense vectors, with no incremental state. A subtree is a set of leaves."""

    def __init__(self, corpus, settings):
        self.corpus = corpus
        self.settings = settings
        matrix = sparse.csr_array((corpus.weights, corpus.feature_ids, corpus.offsets))
        self.leaf_vectors = matrix.toarray().astype(float)
        page_scale = np.where(corpus.bag_by_feature == NAME_BAG, settings.page_name, settings.page)
        pages = slice(corpus.page_count)
        self.leaf_vectors[pages] = np.round(self.leaf_vectors[pages] * page_scale)

    def score_forest(self, parents):
        leaves_by_node = defaultdict(set)
        for leaf in range(self.corpus.leaf_count):
            node = leaf
            while node != NO_NODE:
                leaves_by_node[node].add(leaf)
                node = parents[node]

        roots = find_roots(parents)
        total = 0
        for node, subtree in leaves_by_node.items():
            if parents[node] == NO_NODE:
                total -= self.settings.root
                continue
            siblings = leaves_by_node[parents[node]] - subtree
            assert siblings, "an internal node must have at least two children"
            if len(subtree) > 1:
                total -= self.settings.sub_entity
            total += self.score_names(subtree, leaves_by_node[roots[node]] - subtree)
            total += self.score_contexts(subtree, siblings)
        return total

    def has_page(self, leaves):
        return min(leaves) < self.corpus.page_count

    def sum_bag(self, leaves, bag, *, saturate=False):
        vector = self.leaf_vectors[list(leaves)].sum(axis=0)[self.corpus.bag_by_feature == bag]
        if saturate:
            return vector / np.sqrt(1 + vector / SATURATION_WEIGHT / WEIGHT_SCALE)
        return vector

    def score_names(self, subtree, remainder):
        # The reference side is the one with the page, or else the one with the larger norm.
        sides = sorted(
            (subtree, remainder),
            key=lambda leaves: (self.has_page(leaves), norm(self.sum_bag(leaves, NAME_BAG))),
        )
        vectors = [self.sum_bag(leaves, NAME_BAG) for leaves in sides]
        other, reference = (vector / norm(vector) for vector in vectors)
        coverage = max(other**2 @ np.minimum(reference / KNOWN_TOKEN_WEIGHT, 1), 1e-3)
        score = self.settings.name * math.log(max(other @ reference, 1e-3))
        score -= self.settings.foreign_name * (1 / coverage - 1)
        return score if self.has_page(subtree | remainder) else score * self.settings.unlinked_name

    def score_contexts(self, subtree, siblings):
        settings = self.settings
        sides = subtree, siblings
        sizes = [len(side) + (settings.page_size if self.has_page(side) else 0) for side in sides]
        reliability = math.prod(size / (size + settings.half_size) for size in sizes)
        shift = settings.shift * reliability**0.5
        saturate = min(map(len, sides)) == 1
        score = 0
        dot_products = []
        for bag, bag_weight in ((CONTEXT_BAG, 1), (MENTIONS_BAG, settings.mentions)):
            vectors = [self.sum_bag(side, bag, saturate=saturate) for side in sides]
            smaller, larger = sorted(vectors, key=norm)
            if smaller.any():
                dot_products.append(smaller @ larger)
                padded_norm = norm(larger) + settings.shrinkage * WEIGHT_SCALE
                score += bag_weight * (smaller @ larger / norm(smaller) / padded_norm - shift)
        if dot_products and not any(dot_products):
            has_single_mention = any(len(side) == 1 and not self.has_page(side) for side in sides)
            score -= settings.root * (settings.silence if has_single_mention else 1)
        return score


class ReferencePosterior:
    """The unnormalised Dirichlet-process posterior, for a corpus whose only page is leaf 0."""

    def __init__(self, model, settings):
        self.model = model
        self.corpus = model.corpus
        self.settings = settings

    def compute_partition_weight(self, labels):
        """Return the weight of `labels`, one per leaf, where the page has label 0."""
        total = 1
        for label in set(labels):
            mentions = [leaf for leaf in range(1, len(labels)) if labels[leaf] == label]
            has_page = label == 0
            total *= self.compute_prior(len(mentions), has_page=has_page)
            total *= self.compute_name_likelihood(mentions, has_page=has_page)
            total *= self.compute_context_likelihood(mentions, has_page=has_page)
        return total

    def compute_prior(self, mention_count, *, has_page):
        if has_page:
            return math.prod(size + self.settings.page_prior for size in range(mention_count))
        base_measure = 1 / (self.corpus.name_count - 1)
        return self.settings.concentration * base_measure * math.factorial(mention_count - 1)

    def compute_name_likelihood(self, mentions, *, has_page):
        """Return the likelihood of the names of `mentions`, summed over the canonical names."""
        reuse_weight = self.settings.habit
        name_ids = [self.corpus.name_id_by_leaf[leaf] for leaf in mentions]
        canonical_ids = [0] if has_page else range(1, self.corpus.name_count)
        total = 0
        for canonical_id in canonical_ids:
            likelihood = 1
            for index, name_id in enumerate(name_ids):
                weight = self.get_transducer_probability(name_id, canonical_id)
                weight += reuse_weight * name_ids[:index].count(name_id)
                likelihood *= weight / (1 + reuse_weight * index)
            total += likelihood
        return total

    def get_transducer_probability(self, name_id, canonical_id):
        """Return p(`name_id` | `canonical_id`), or 0 if the latter is outside the canopy."""
        canopy = slice(*self.corpus.neighbour_offsets[name_id : name_id + 2])
        is_canonical = self.corpus.neighbour_name_ids[canopy] == canonical_id
        return np.exp(self.model.name_log_probabilities[canopy][is_canonical]).sum()

    def compute_context_likelihood(self, mentions, *, has_page):
        counts = Counter()
        if has_page:
            page_weights = self.get_context_weights(0)
            for word, weight in page_weights.items():
                counts[word] = self.settings.page * weight / sum(page_weights.values())
        likelihood = 1
        for leaf in mentions:
            for word in self.get_context_weights(leaf):
                smoothed_count = counts[word] + self.model.word_priors[word]
                likelihood *= smoothed_count / (counts.total() + self.settings.smoothing)
                counts[word] += 1
        return likelihood

    def get_context_weights(self, leaf):
        row = slice(*self.corpus.offsets[leaf : leaf + 2])
        entries = zip(self.corpus.feature_ids[row], self.corpus.weights[row], strict=True)
        return {word: weight for word, weight in entries if self.model.word_priors[word]}


def canonicalize_labels(labels):
    """Replace each label by the index of its first occurrence, so that equal partitions are equal."""
    return tuple(map(list(labels).index, labels))


@pytest.fixture
def corpus():
    """The example, with two longer names, and another mention in every second document."""
    mentions = read_linking_records(EXAMPLE_DIRECTORY / "mentions.jsonl")
    mentions = [
        mention._replace(mentions=("Venus",) if index % 2 else ())
        for index, mention in enumerate(mentions)
    ]
    mentions[0] = mentions[0]._replace(name="planet Mercury")
    mentions[6] = mentions[6]._replace(name="Freddie Mercury")
    corpus, _ = build_corpus(mentions, read_linking_records(EXAMPLE_DIRECTORY / "pages.jsonl"))
    return corpus


@pytest.mark.parametrize("seed", range(3))
def test_incremental_score_equals_reference_score(corpus, seed):
    settings = load_method_settings().joint.model_copy(
        update={"temperature": 1.0, "steps": 1, "sweeps": 200}
    )
    leaves = np.arange(corpus.leaf_count)
    forest = initialise_forest(corpus, settings, leaves)
    canopies = CanopyIndex.from_corpus(corpus, leaves)
    reference_scorer = ReferenceScorer(corpus, settings)
    visited_states = set()
    for sweep_index in range(150):
        run_mcmc_sweep(forest, canopies, leaves, settings, sweep_index, seed)
        parents = forest.nodes["parent"].copy()
        assert score_forest(forest) == pytest.approx(reference_scorer.score_forest(parents))
        assert len(set(find_roots(parents)[:2])) == 2, "two pages must not share a tree"
        visited_states.add(tuple(parents))
    assert len(visited_states) > 100
    rebuilt_forest = initialise_forest(corpus, settings, leaves, parents)
    assert score_forest(rebuilt_forest) == pytest.approx(score_forest(forest))


def test_move_score_is_exact_if_no_other_edge_changes(corpus):
    # Names are compared with the whole entity, so with name weights a move changes all of its edges.
    settings = load_method_settings().joint.model_copy(update={"name": 0, "foreign_name": 0})
    forest = initialise_forest(corpus, settings, np.arange(corpus.leaf_count))
    move_node(forest, 2, 0, as_sibling=True)
    move_node(forest, 3, 4, as_sibling=True)
    first_root, second_root = forest.nodes["parent"][[2, 3]]
    for node, target in ((first_root, second_root), (5, 6)):
        score_before = score_forest(forest)
        move_score = score_proposed_attachment(forest, node, target, as_sibling=True)
        move_node(forest, node, target, as_sibling=True)
        assert score_forest(forest) - score_before == pytest.approx(move_score)
        assert score_current_attachment(forest, node) == pytest.approx(move_score)


def test_gibbs_frequencies_match_the_enumerated_posterior():
    mentions = [
        LinkingRecord("a", "Ada Crisk", "moss fern"),
        LinkingRecord("b", "Crisk", "moss tide"),
        LinkingRecord("c", "Crisk", "tide"),
    ]
    corpus, _ = build_corpus(mentions, [LinkingRecord("p", "Ada Crisk", "moss fern")])
    name_probabilities = np.random.default_rng(0).uniform(0.1, 1, len(corpus.neighbour_name_ids))
    settings = DirichletSettings(
        concentration=1.5,
        page_prior=0.7,
        smoothing=2,
        page=4,
        context_words=9,
        name_power=1,
        habit=0.6,
        sweeps=1,
    )
    model, state = initialise_sampler(corpus, np.log(name_probabilities), settings)
    posterior = ReferencePosterior(model, settings)
    partitions = {canonicalize_labels((0, *labels)) for labels in product(range(4), repeat=3)}
    weights = {labels: posterior.compute_partition_weight(labels) for labels in partitions}

    sweep_count = 20_000
    sample_counts = Counter()
    for seed in range(sweep_count):
        gibbs.run_gibbs_sweep(model, state, np.arange(1, 4), 1.0, seed)
        sample_counts[canonicalize_labels(state.entity_by_leaf)] += 1
    assert len(partitions) == len(sample_counts) == 15
    for labels, weight in weights.items():
        expected_frequency = weight / sum(weights.values())
        assert sample_counts[labels] / sweep_count == pytest.approx(expected_frequency, abs=0.012)


def test_transducer_probabilities_sum_to_one_on_a_two_letter_alphabet():
    weights = np.random.default_rng(0).normal(0, 0.3, Transducer.load().weights.shape)
    weights -= np.eye(ACTION_COUNT)[INSERT]  # makes outputs of over 12 letters negligible
    letter_probabilities = np.zeros((len(ALPHABET), len(ALPHABET)))
    letter_probabilities[:, [ALPHABET.index("a"), ALPHABET.index("b")]] = 0.3, 0.7
    outputs = ["".join(letters) for length in range(13) for letters in product("ab", repeat=length)]
    pairs = np.array([(index + 1, 0) for index in range(len(outputs))])
    transducer = Transducer(weights, letter_probabilities)
    log_probabilities = transducer.compute_log_probabilities(["aba", *outputs], pairs)
    assert np.exp(log_probabilities).sum() == pytest.approx(1, abs=1e-4)


def test_bundled_transducer_ranks_name_variants_above_a_different_name():
    names = [
        "Dalia Kesia Fenwarth",
        "Dalia Fenwarth",
        "Dalia K. Fenwarth",
        "Mrs. Fenwarth",
        "Fenwarth",
        "Dalia Kesia Fenbury",
    ]
    pairs = np.array([(index, 0) for index in range(1, len(names))])
    *variant_scores, different_name_score = Transducer.load().compute_log_probabilities(
        names, pairs
    )
    assert min(variant_scores) > different_name_score
