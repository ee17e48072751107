"""Parity of the compiled engine with the oracle, and the invariants of its tree."""

import numpy as np
import pytest

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.experiments.config import Deviations
from kbfeedback.experiments.grafting.attribute_maps import make_attribute_map
from kbfeedback.experiments.grafting.attributes import (
    COAUTHOR,
    KEYWORD,
    MENTION,
    TITLE,
    CanopyEncoder,
)
from kbfeedback.experiments.grafting.tree import Tree
from kbfeedback.experiments.simulated_user import Feedback, SimulatedUser, iter_rounds
from kbfeedback.experiments.simulation.strategies import PAPER_STRATEGIES_BY_NAME
from kbfeedback.features.attributes import format_attribute
from kbfeedback.records.mention import Mention
from tests.experiments.conftest import DEFAULT_DEVIATIONS, HELD_OUT_CANOPIES, NO_DEVIATIONS
from tests.oracle import AttributeMap, OracleLinkage, build_oracle, get_engine_tree_shape


def create_random_case(dataset, model, seed):
    """Return a sampled canopy, its empty tree with a random threshold, and the generator.

    Of every six seeds, one has the default deviations, one has none, and four have random ones.
    """
    rng = np.random.default_rng(seed)
    random_deviations = Deviations(
        **{name: bool(rng.integers(2)) for name in Deviations.model_fields}
    )
    deviations = {0: DEFAULT_DEVIATIONS, 1: NO_DEVIATIONS}.get(seed % 6, random_deviations)
    full_canopy = dataset.canopies[rng.choice(HELD_OUT_CANOPIES)]
    mentions = [full_canopy.mentions[index] for index in rng.permutation(len(full_canopy))[:22]]
    encoder = CanopyEncoder(dataset.canopies.values(), deviations)
    canopy = encoder(Canopy(full_canopy.name, mentions))
    model = model._replace(classifier=model.classifier._replace(threshold=rng.uniform(-2.5, 0.5)))
    return canopy, Tree(canopy.rows, model.create_linkage(canopy, deviations), deviations), rng


def create_random_feedback(rows, rng):
    """Return feedback that ignores the true labels, so it causes contradictions and grafts."""

    def sample_attribute_ids(attribute_mask):
        mention_indices = rng.integers(len(rows), size=rng.integers(1, 4))
        is_sampled = np.isin(rows.row_indices, mention_indices)
        return np.unique(rows.ids[is_sampled & attribute_mask[rows.ids]])

    payload_ids = sample_attribute_ids(rows.kinds == rng.choice([KEYWORD, TITLE]))
    return Feedback(
        make_attribute_map(sample_attribute_ids(rows.kinds != MENTION)),
        make_attribute_map(payload_ids, rng.choice([-1, 1]), is_payload=True),
    )


def iter_feedback(tree, canopy, rng, seed):
    """Yield up to 12 rounds of the simulated user's feedback, and then 12 of random feedback."""
    experiment = ("title", "keyword")[seed % 2]
    scheme = ("detailed", "concise")[seed // 2 % 2]
    user = SimulatedUser(canopy, experiment, scheme, tree.deviations, rng)
    for _, intent in iter_rounds(tree, user, 12):
        if intent:
            yield user.build_feedback(intent)
    for _ in range(12):
        yield create_random_feedback(canopy.rows, rng)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("strategy", PAPER_STRATEGIES_BY_NAME)
def test_engine_trees_and_scores_equal_the_oracle(
    synthetic_dataset, grafting_model, strategy, seed
):
    canopy, tree, rng = create_random_case(synthetic_dataset, grafting_model, seed)
    order = rng.permutation(len(canopy.rows))
    tree.add_mentions(order)
    booster = grafting_model.classifier.booster
    oracle = build_oracle(canopy.rows, booster, tree.linkage, tree.deviations, order.tolist())
    assert get_engine_tree_shape(tree) == oracle.get_tree_shape()

    handle_feedback = PAPER_STRATEGIES_BY_NAME[strategy](tree)
    for feedback in iter_feedback(tree, canopy, rng, seed):
        oracle.integrate_feedback(
            strategy, len(tree.nodes), feedback.packaging.tolist(), feedback.payload.tolist()
        )
        handle_feedback(feedback)
        assert get_engine_tree_shape(tree) == oracle.get_tree_shape()


def check_invariants(tree, oracle_linkage, leaf_count):
    """Assert that `tree` is one binary tree with current scores and maximal entities."""
    nodes = tree.nodes
    is_in_tree = (nodes["left"] >= 0) | nodes["is_inserted"]
    (root,) = np.flatnonzero(is_in_tree & (nodes["parent"] < 0))
    preorder = tree.list_subtree_nodes(root).tolist()
    assert len(set(preorder)) == len(preorder) == 2 * leaf_count - 1

    maps = {}
    maps_with_payload = {}
    for index in reversed(preorder):
        node = nodes[index]
        maps[index] = AttributeMap(tree.entries[node["start"] : node["payload_start"]].tolist())
        if node["left"] >= 0:
            left, right = children = [node["left"], node["right"]]
            assert (nodes["parent"][children] == index).all()
            if nodes["is_intact"][children].all() or not tree.deviations.unscored_broken_nodes:
                assert node["score"] == oracle_linkage(maps[left], maps[right])
            else:
                assert node["score"] == -np.inf
            maps[index] += maps_with_payload[left] + maps_with_payload[right]
        payload = AttributeMap(tree.entries[node["payload_start"] : node["stop"]].tolist())
        maps_with_payload[index] = maps[index] + payload

    threshold = tree.linkage.threshold
    for mention, entity in enumerate(tree.entities()):
        if nodes[mention]["is_inserted"]:
            entity_nodes = tree.list_subtree_nodes(entity)
            assert mention in entity_nodes
            assert (nodes["score"][entity_nodes] >= threshold).all()
            if entity != root:
                parent_subtree = tree.list_subtree_nodes(nodes[entity]["parent"])
                assert (nodes["score"][parent_subtree] < threshold).any()


@pytest.mark.parametrize("seed", range(11, 14))
@pytest.mark.parametrize("strategy", PAPER_STRATEGIES_BY_NAME)
def test_invariants_hold_after_every_operation(synthetic_dataset, grafting_model, strategy, seed):
    canopy, tree, rng = create_random_case(synthetic_dataset, grafting_model, seed)
    booster = grafting_model.classifier.booster
    oracle_linkage = OracleLinkage(booster, canopy.attribute_table, tree.deviations)
    for leaf_count, mention in enumerate(rng.permutation(len(canopy.rows)), 1):
        tree.add_mentions([mention])
        check_invariants(tree, oracle_linkage, leaf_count)
    handle_feedback = PAPER_STRATEGIES_BY_NAME[strategy](tree)
    for feedback in iter_feedback(tree, canopy, rng, seed):
        handle_feedback(feedback)
        if not strategy.startswith("assign"):
            leaf_count += 1
        check_invariants(tree, oracle_linkage, leaf_count)


def test_payload_follows_its_packaging_after_a_split(synthetic_dataset, grafting_model):
    """The example of the paper's Figure 1, in which the payload is a homepage."""
    papers = [
        ("a", "Ines Marlowe", "Reasoning over knowledge bases", 2017),
        ("b", "Ines Marlowe", "Paths in knowledge bases", 2018),
        ("c", "Otto Venn", "Genetic reinforcement learning", 1991),
        ("d", "Otto Venn", "Genetic search for controllers", 1992),
    ]
    mentions = [
        Mention.from_fields(mention_id, "Rajarshi Das", (coauthor,), title, "", year)
        for mention_id, coauthor, title, year in papers
    ]
    das_canopy = Canopy("das_r", mentions)
    encoder = CanopyEncoder([das_canopy, *synthetic_dataset.canopies.values()], DEFAULT_DEVIATIONS)
    canopy = encoder(das_canopy)

    def get_attribute_id(kind, value):
        return canopy.rows.id_by_attribute[format_attribute(kind, value)]

    # The homepage is a new attribute that no mention has, with the weights of a title.
    homepage_id = len(canopy.attribute_table)
    title_record = canopy.attribute_table[get_attribute_id(TITLE, "a")]
    canopy = canopy._replace(attribute_table=np.append(canopy.attribute_table, title_record))
    linkage = grafting_model.create_linkage(canopy, DEFAULT_DEVIATIONS)._replace(threshold=1e-9)
    tree = Tree(canopy.rows, linkage, DEFAULT_DEVIATIONS).add_mentions(range(4))

    def get_entity_by_mention_id():
        return dict(
            zip((mention.id for mention in das_canopy.mentions), tree.entities(), strict=True)
        )

    def get_exhibited_attributes(entity):
        nodes = tree.nodes[tree.list_subtree_nodes(entity)]
        entries = np.concatenate([tree.entries[node["start"] : node["stop"]] for node in nodes])
        weights = AttributeMap(entries.tolist()).weights
        return {attribute for attribute, weight in weights.items() if weight > 0}

    handle_feedback = PAPER_STRATEGIES_BY_NAME["fm"](tree)
    packaging = make_attribute_map([get_attribute_id(COAUTHOR, "marlowe_i")])
    handle_feedback(Feedback(packaging, make_attribute_map([homepage_id], 1, is_payload=True)))
    assert len(set(get_entity_by_mention_id().values())) == 1

    denial = make_attribute_map([get_attribute_id(TITLE, "c")], -1, is_payload=True)
    handle_feedback(Feedback(packaging, denial))
    entities = get_entity_by_mention_id()
    assert entities["a"] == entities["b"] != entities["c"] == entities["d"]
    assert homepage_id in get_exhibited_attributes(entities["a"])
    assert homepage_id not in get_exhibited_attributes(entities["c"])
