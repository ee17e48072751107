"""`remove` followed by `restore` is an identity on entities, ids and statuses."""

import random
from contextlib import suppress

import pytest

from kbfeedback import InputError, KnowledgeBase
from tests.factories import AMBIGUOUS_ROWS_BY_ID, DAS_CSV, ORCID_A, ORCID_B


def get_verified_state(kb):
    """Verify `kb`, and return entity ids by mention id and active corrections' states by number."""
    result = kb.verify()
    assert result, str(result)
    with kb.context.begin_read(kb.actor) as snapshot:
        # The dependency keys are an index, which may differ between equivalent states.
        states = {
            correction.number: snapshot.get_state(correction)._replace(dependency_keys=())
            for correction in snapshot.storage.corrections.find_active()
        }
    return dict(kb.get_assignments()), states


def make_random_correction(rng, assignments, mention_ids, names):
    """Return a correction of a random kind. It may be invalid or name absent mentions."""
    first_id, second_id, third_id = rng.sample(mention_ids, 3)
    subject = rng.choice([first_id, assignments.get(first_id, first_id)])
    entity_id = assignments.get(first_id)
    member_ids = [mention_id for mention_id in assignments if assignments[mention_id] == entity_id]
    if not member_ids:  # `first_id` is removed or not yet imported
        member_ids = [second_id]
    return rng.choice(
        [
            {"about": subject, "has": {"homepage": rng.choice("xy")}},
            {"about": subject, "not": {"homepage": rng.choice("xy")}},
            {"about": subject, "has": {"orcid": rng.choice([ORCID_A, ORCID_B])}},
            {"about": subject, "has": {"paper": second_id}},
            {"about": subject, "not": {"paper": rng.choice(member_ids)}},
            {"about": {"name": names[first_id]}, "has": {rng.choice(["paper", "tag"]): second_id}},
            {"about": [first_id, second_id, third_id], "has": {"tag": first_id}},
            {"split": rng.sample(member_ids, min(len(member_ids), rng.randint(1, 2)))},
            {"confirm": [first_id, second_id]},
            {"same": [subject, rng.choice([second_id, assignments.get(second_id, second_id)])]},
            {"different": [subject, rng.choice(member_ids)]},
        ]
    )


def check_round_trips(kb, rng, names, step_count, pending_rows=()):
    """Interleave `step_count` random changes with round trips of `remove` and `restore`.

    `names` maps mention ids to author names. `pending_rows` are imported at random steps.
    """
    mention_ids = sorted(names)
    removed_ids = []
    pending_rows = list(pending_rows)
    for _ in range(step_count):
        for _ in range(2):
            with suppress(InputError):
                kb.feedback(
                    make_random_correction(rng, dict(kb.get_assignments()), mention_ids, names)
                )
        assignments, states = get_verified_state(kb)
        action = rng.choice(["add", "undo", "remove", "restore"])
        if action == "add" and pending_rows:
            kb.add([pending_rows.pop()])
        elif action == "undo" and states:
            kb.undo(rng.choice(sorted(states)))
        elif action == "remove":
            removed_ids.append(
                rng.choice([mention_id for mention_id in mention_ids if mention_id in assignments])
            )
            kb.remove(removed_ids[-1])
        elif action == "restore" and removed_ids:
            kb.remove(removed_ids.pop(rng.randrange(len(removed_ids))), restore=True)

        expected = get_verified_state(kb)
        assignments, _ = expected
        active_ids = [mention_id for mention_id in mention_ids if mention_id in assignments]
        targets = rng.sample(active_ids, rng.randint(1, 3))
        if rng.random() < 0.3:
            targets = [
                mention_id
                for mention_id in assignments
                if assignments[mention_id] == assignments[targets[0]]
            ]
        kb.remove(*targets)
        get_verified_state(kb)  # verifies the intermediate state
        kb.remove(*targets, restore=True)
        assert get_verified_state(kb) == expected


@pytest.mark.parametrize("seed", range(6))
def test_remove_then_restore_is_an_identity_in_random_states(tmp_path, seed):
    rng = random.Random(seed)
    rows = list(AMBIGUOUS_ROWS_BY_ID.values())
    rng.shuffle(rows)
    names = {row["id"]: row["name"] for row in rows}
    with KnowledgeBase(tmp_path / "a.kb") as kb:
        kb.add(rows[:15])
        check_round_trips(kb, rng, names, step_count=8, pending_rows=rows[15:])


@pytest.mark.parametrize("target", ["p4", "p1 p4 p5", "E1", "E2"])
def test_round_trip_after_a_split(run_cli, target):
    run_cli("kb", "add", "a.kb", DAS_CSV)
    run_cli("kb", "feedback", "a.kb", "--about", "E1", "--has", "homepage=https://example.org")
    run_cli("kb", "feedback", "a.kb", "--split", "p4")
    with KnowledgeBase("a.kb") as kb:
        expected = get_verified_state(kb)
        for options in ([], ["--restore"]):
            run_cli("kb", "remove", "a.kb", *target.split(), *options)
            run_cli("kb", "verify", "a.kb")
        assert get_verified_state(kb) == expected


def test_round_trip_keeps_ids_when_the_removal_changes_clusters(kb):
    kb.add([AMBIGUOUS_ROWS_BY_ID[f"m{number}"] for number in (1, 13, 15, 17, 3, 4, 5, 6, 7, 8)])
    expected = get_verified_state(kb)
    assignments, _ = expected
    for mention_id in assignments:
        kb.remove(mention_id)
        kb.remove(mention_id, restore=True)
        assert get_verified_state(kb) == expected


@pytest.mark.parametrize("interleaved", [False, True])
def test_an_overruled_claim_stays_overruled(kb, interleaved):
    kb.add(DAS_CSV)
    kb.feedback({"about": "p1", "has": {"paper": "p5"}})
    kb.feedback({"about": "p1", "not": {"paper": "p4"}, "along": ["p5"]})
    expected_assignments, states = get_verified_state(kb)
    assert states[1].status == "overruled"
    kb.remove("p5")
    if interleaved:
        kb.add([{"id": "q", "name": "Ada Crisk", "title": "Moss"}])
        kb.remove("q")
    kb.remove("p5", restore=True)
    assert get_verified_state(kb) == (expected_assignments, states)


def test_correction_on_a_removed_mention_applies_on_restore(kb):
    kb.add(DAS_CSV)
    kb.remove("p4")
    assert kb.feedback({"different": ["p1", "p4"]}).feedback.status == "waiting"
    kb.remove("p4", restore=True)
    assignments, states = get_verified_state(kb)
    assert assignments["p1"] != assignments["p4"]
    assert states[1].status == "holds"
