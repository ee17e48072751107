"""The simulated user's feedback, and the strategies' response to it."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbfeedback.experiments.grafting.attributes import KEYWORD, TITLE, CanopyEncoder
from kbfeedback.experiments.grafting.tree import build_tree
from kbfeedback.experiments.kb_strategies import FeedbackPlusStrategy
from kbfeedback.experiments.pairwise_constraints import resolve_constraint_conflicts
from kbfeedback.experiments.simulated_user import SimulatedUser, iter_rounds
from kbfeedback.experiments.simulation.strategies import create_fm_handler
from kbfeedback.experiments.simulation.training_examples import score_feedback_pairs
from tests.experiments.conftest import DEFAULT_DEVIATIONS, HELD_OUT_CANOPIES


def start_episode(dataset, model, canopy_name, experiment, scheme="detailed", **overrides):
    """Return the encoded canopy, its tree and a user. `overrides` are deviations."""
    deviations = DEFAULT_DEVIATIONS.model_copy(update=overrides)
    rng = np.random.default_rng(0)
    canopy = CanopyEncoder(dataset.canopies.values(), deviations)(dataset.canopies[canopy_name])
    tree = build_tree(canopy.rows, model.create_linkage(canopy, deviations), deviations, rng)
    return canopy, tree, SimulatedUser(canopy, experiment, scheme, deviations, rng)


@pytest.mark.parametrize(
    ("experiment", "is_enabled", "expect_titles"),
    [("keyword", False, False), ("keyword", True, True), ("title", False, True)],
)
def test_keyword_packaging_excludes_titles_by_default(
    synthetic_dataset, grafting_model, experiment, is_enabled, expect_titles
):
    assert not DEFAULT_DEVIATIONS.titles_in_keyword_packaging
    canopy, tree, user = start_episode(
        synthetic_dataset,
        grafting_model,
        "young_s",
        experiment,
        titles_in_keyword_packaging=is_enabled,
    )
    intents = [intent for _, intent in iter_rounds(tree, user, 20) if intent]
    packagings = [user.build_feedback(intent).packaging for intent in intents]
    has_titles = {TITLE in canopy.rows.kinds[packaging["attribute"]] for packaging in packagings}
    assert has_titles == {expect_titles}


def test_sampling_from_all_entities_yields_rounds_without_feedback(
    synthetic_dataset, grafting_model
):
    for picks_wrong in (True, False):
        _, tree, user = start_episode(
            synthetic_dataset,
            grafting_model,
            "young_s",
            "title",
            user_picks_wrong_entities=picks_wrong,
        )
        *rounds, _ = iter_rounds(tree, user, 60)
        has_feedback = [intent is not None for _, intent in rounds]
        assert any(has_feedback)
        assert all(has_feedback) == picks_wrong


@pytest.mark.parametrize("experiment", ["keyword", "title"])
def test_model_without_rules_classifies_both_feedback_examples(
    synthetic_dataset, grafting_model, experiment
):
    """Section 5: feedback merges with its destination, and their sum attracts or repels the target."""
    destination_merged = []
    target_merged = []
    target_separated = []
    for name in HELD_OUT_CANOPIES:
        canopy, tree, user = start_episode(
            synthetic_dataset,
            grafting_model,
            name,
            experiment,
            title_rules=False,
            keyword_term=False,
        )
        threshold = tree.linkage.threshold
        for _, intent in iter_rounds(tree, user, 100):
            if not intent:
                continue
            destination_score, target_score = score_feedback_pairs(
                canopy, tree.linkage, user.build_feedback(intent), intent
            )
            destination_merged.append(destination_score >= threshold)
            if intent.is_positive:
                target_merged.append(target_score >= threshold)
            else:
                target_separated.append(target_score < threshold)
    assert min(map(len, (target_merged, target_separated))) > 20
    assert min(map(np.mean, (destination_merged, target_merged, target_separated))) > 0.9


def check_intents_are_satisfied(entities, intents):
    """Assert that `entities` satisfies the latest of `intents`, and every negative one.

    An earlier positive one may be violated: a claim can take a paper that another profile claimed.
    """
    negative_intents = [intent for intent in intents if not intent.is_positive]
    for intent in negative_intents + intents[-1:]:
        destination_entity = entities[intent.destination_mask.argmax()]
        target_entity = entities[intent.target_mask.argmax()]
        assert (destination_entity == target_entity) == intent.is_positive


@pytest.mark.parametrize(
    ("experiment", "scheme", "strategy"),
    [*product(["keyword", "title"], ["detailed", "concise"], ["fm"]), ("title", "detailed", "fm+")],
)
def test_feedback_is_true_and_reports_a_clustering_error(
    synthetic_dataset, grafting_model, model, experiment, scheme, strategy
):
    canopy, tree, user = start_episode(
        synthetic_dataset, grafting_model, "lee_l", experiment, scheme
    )
    rows = canopy.rows
    true_labels = canopy.true_labels
    if strategy == "fm":
        handle_feedback = create_fm_handler(tree)
        clustering = tree
    else:
        handle_feedback = FeedbackPlusStrategy(synthetic_dataset.canopies["lee_l"], model, tree)
        clustering = handle_feedback
    payload_kind = TITLE if experiment == "title" else KEYWORD
    intents = []
    for _, intent in iter_rounds(clustering, user, 400):
        entities = clustering.entities()
        if strategy == "fm+":
            check_intents_are_satisfied(entities, intents)
        if not intent:
            break
        (destination_label,) = set(true_labels[intent.destination_mask])
        (target_label,) = set(true_labels[intent.target_mask])
        (destination_entity,) = set(entities[intent.destination_mask])
        (target_entity,) = set(entities[intent.target_mask])
        assert (destination_label == target_label) == intent.is_positive
        assert (destination_entity != target_entity) == intent.is_positive
        assert scheme == "detailed" or intent.target_mask.sum() == 1

        feedback = user.build_feedback(intent)
        target_attributes = rows.ids[intent.target_mask[rows.row_indices]]
        assert set(feedback.payload["attribute"]) == {
            attribute for attribute in target_attributes if rows.kinds[attribute] == payload_kind
        }
        assert set(feedback.payload["weight"]) == {1 if intent.is_positive else -1}
        handle_feedback(feedback)
        intents.append(intent)
    assert {intent.is_positive for intent in intents} == {True, False}
    label_pairs = set(zip(entities, true_labels, strict=True))
    assert len(label_pairs) == len(set(true_labels)) == len(set(entities))


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(0, 5), st.booleans()).filter(
            lambda constraint: constraint[0] != constraint[1]
        ),
        min_size=1,
    )
)
def test_newest_pairwise_constraint_wins(constraints):
    must_link_sets, cannot_link_pairs = resolve_constraint_conflicts(constraints)
    *newest_pair, is_must_link = constraints[-1]
    assert must_link_sets.connected(*newest_pair) == is_must_link
    assert not any(must_link_sets.connected(*pair) for pair in cannot_link_pairs)
    for first, second, is_must_link in constraints:
        if not is_must_link:
            assert must_link_sets.connected(first, second) or (first, second) in cannot_link_pairs
