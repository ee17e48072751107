"""Stateful property tests over imports, removals, every kind of correction, undo and rebuild.

Comments refer by number to the seven laws in `docs/knowledge-base.md`.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

import psycopg
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import kbfeedback
from kbfeedback import InputError, KnowledgeBase
from kbfeedback.scoring.model_file import BUNDLED_MODEL_PATH
from tests.factories import (
    AMBIGUOUS_NAMES,
    AMBIGUOUS_ROWS_BY_ID,
    ORCID_A,
    ORCID_B,
    TEAM_FIELDS,
    group_ids_by_entity,
)

MENTION_IDS = st.sampled_from(sorted(AMBIGUOUS_ROWS_BY_ID))
MENTION_ID_PAIRS = st.lists(MENTION_IDS, min_size=2, max_size=2, unique=True)
MENTION_ID_LISTS = st.lists(MENTION_IDS, min_size=1, max_size=3, unique=True)
HOMEPAGES = st.sampled_from(["a", "a b"])


class PairRelation(NamedTuple):
    """Whether two mentions belong to the same entity."""

    first_id: str
    second_id: str
    is_same: bool

    @property
    def mention_ids(self):
        return {self.first_id, self.second_id}

    def is_satisfied_by(self, assignments):
        return (assignments[self.first_id] == assignments[self.second_id]) == self.is_same


class ObservedState(NamedTuple):
    """The part of a knowledge base that a dry run must not change and that undo must restore."""

    assignments: dict
    attributes: list
    active_statuses: dict


def group_members_by_entity(assignments):
    """Invert `assignments` into sets of mention ids by entity id."""
    members = defaultdict(set)
    for mention_id, entity_id in assignments.items():
        members[entity_id].add(mention_id)
    return members


class KnowledgeBaseMachine(RuleBasedStateMachine):
    """Apply random operations to a new knowledge base at `location`, and check the laws."""

    def __init__(self, location, model_paths):
        super().__init__()
        self.kb = KnowledgeBase(location)
        self.model_paths = model_paths
        self.removed_ids = set()
        self.issued_entity_ids = set()
        self.active_corrections = {}
        """By number: the `PairRelation` that the correction asserts, or None if it asserts none."""
        self.pinned_relations = []
        """Relations that corrections established, and that no later correction could change."""
        self.rows = dict(itertools.islice(AMBIGUOUS_ROWS_BY_ID.items(), 10))
        self.kb.add(list(self.rows.values()))
        self.uncorrected_assignments = self.get_assignments()
        """The expected assignments once all corrections are undone, or None if unknown."""

    def teardown(self):
        self.kb.close()

    def get_assignments(self):
        return dict(self.kb.get_assignments())

    def get_statuses(self):
        return {entry.feedback: entry.status for entry in self.kb.log() if entry.feedback}

    def get_active_statuses(self):
        return {
            number: status for number, status in self.get_statuses().items() if status != "undone"
        }

    def get_state(self):
        attributes = [
            (profile.entity, [vars(attribute) for attribute in profile.attributes])
            for profile in self.kb.iter_profiles()
        ]
        return ObservedState(self.get_assignments(), attributes, self.get_active_statuses())

    def get_homepages(self, entity_id):
        return set(self.kb.show(entity_id)[0].values("homepage"))

    def list_asserted_relations(self):
        return [relation for relation in self.active_corrections.values() if relation]

    # Papers

    def change_papers(self, operation):
        """Call `operation`, and assert that it preserves the pinned relations (law 5)."""
        had_pending_corrections = set(self.get_statuses().values()) & {"waiting", "no owner"}
        operation()
        assignments = self.get_assignments()
        self.uncorrected_assignments = None if self.active_corrections else assignments
        if had_pending_corrections:  # they may have applied now, and moved mentions
            self.pinned_relations = []
        self.pinned_relations = [
            relation
            for relation in self.pinned_relations
            if relation.mention_ids <= assignments.keys()
        ]
        for relation in self.pinned_relations:
            assert relation.is_satisfied_by(assignments)

    @rule(mention_ids=MENTION_ID_LISTS)
    def add_rows(self, mention_ids):
        rows = [
            self.rows.setdefault(mention_id, AMBIGUOUS_ROWS_BY_ID[mention_id])
            for mention_id in mention_ids
        ]
        self.change_papers(lambda: self.kb.add(rows))

    @rule(
        mention_id=MENTION_IDS,
        team=st.sampled_from(TEAM_FIELDS),
        name=st.sampled_from(AMBIGUOUS_NAMES),
    )
    def replace_row(self, mention_id, team, name):
        original_row = AMBIGUOUS_ROWS_BY_ID[mention_id]
        self.rows[mention_id] = original_row | team | {"title": original_row["title"], "name": name}
        self.pinned_relations = [
            relation for relation in self.pinned_relations if mention_id not in relation.mention_ids
        ]
        if any(mention_id in relation.mention_ids for relation in self.list_asserted_relations()):
            self.pinned_relations = []
        self.change_papers(lambda: self.kb.add([self.rows[mention_id]], replace=True))

    @rule(mention_id=MENTION_IDS)
    def remove_or_restore_mention(self, mention_id):
        if mention_id in self.rows:
            is_removed = mention_id in self.removed_ids
            self.change_papers(lambda: self.kb.remove(mention_id, restore=is_removed))
            self.removed_ids ^= {mention_id}

    @rule(model_index=st.integers(0, 1))
    def rebuild_with_model(self, model_index):
        model_path = self.model_paths[model_index]
        self.change_papers(lambda: self.kb.rebuild(model_path))
        if not self.active_corrections:  # law 6
            rows = [row for row in self.rows.values() if row["id"] not in self.removed_ids]
            expected = group_ids_by_entity(kbfeedback.resolve(rows, model_path))
            assert group_ids_by_entity(self.kb.export()) == expected

    # Corrections

    def submit_correction(self, correction, relation=None, named_ids=()):
        """Dry-run, submit, undo and resubmit `correction`, checking the laws at each step.

        `relation` is the `PairRelation` that it asserts. If `named_ids` is given, only mentions in
        the entities of those mentions may move. Return the assignments before, the assignments
        after and the change, or None if `correction` is rejected.
        """
        initial_state = self.get_state()
        try:
            preview = self.kb.feedback(correction, dry_run=True)
        except InputError:
            return None
        assert self.get_state() == initial_state
        change = self.kb.feedback(correction)
        assert (change.moves, change.feedback) == (preview.moves, preview.feedback)
        if not change.repeated:  # law 2
            self.kb.undo(change.feedback.number)
            assert self.get_state() == initial_state
            change = self.kb.feedback(correction)
            self.active_corrections[change.feedback.number] = relation
            if change.moves:
                self.pinned_relations = []

        before = initial_state.assignments
        after = self.get_assignments()
        moved_ids = {move.mention for move in change.moves}
        assert moved_ids == {
            mention_id for mention_id in before if before[mention_id] != after[mention_id]
        }
        if named_ids:  # law 3
            named_entity_ids = {before.get(mention_id) for mention_id in named_ids}
            assert {before[mention_id] for mention_id in moved_ids} <= named_entity_ids
        if relation and change.feedback.status == "holds":
            assert self.kb.feedback(correction).repeated  # law 7
        return before, after, change

    @rule(pair=MENTION_ID_PAIRS, is_same=st.booleans(), as_paper=st.booleans())
    def relate_mentions(self, pair, is_same, as_paper):
        first_id, second_id = pair
        if as_paper:
            correction = {
                "about": {"id": first_id},
                "has" if is_same else "not": {"paper": second_id},
            }
        else:
            correction = {"same" if is_same else "different": pair}
        relation = PairRelation(first_id, second_id, is_same)
        before, after, change = self.submit_correction(correction, relation, named_ids=pair)
        are_both_active = set(pair) <= before.keys()
        assert change.feedback.status == ("holds" if are_both_active else "waiting")
        if as_paper and first_id in before:
            assert after[first_id] == before[first_id]
        if are_both_active and not change.repeated:
            self.pinned_relations.append(
                PairRelation(first_id, second_id, after[first_id] == after[second_id])
            )

    @rule(pair=MENTION_ID_PAIRS, is_same=st.booleans())
    def relate_entities(self, pair, is_same):
        assignments = self.get_assignments()
        if not set(pair) <= assignments.keys():
            return
        entity_ids = [assignments[mention_id] for mention_id in pair]
        result = self.submit_correction(
            {"same" if is_same else "different": entity_ids}, named_ids=pair
        )
        if result is None:
            assert entity_ids[0] == entity_ids[1] and not is_same
            return
        before, after, change = result
        assert change.feedback.status == "holds"
        new_entity_ids = {
            after[mention_id] for mention_id in before if before[mention_id] in entity_ids
        }
        assert len(new_entity_ids) == (1 if is_same else 2)

    @rule(
        subject_id=MENTION_IDS,
        mention_ids=MENTION_ID_LISTS,
        verb=st.sampled_from(["has", "not", "confirm", "split"]),
    )
    def correct_papers(self, subject_id, mention_ids, verb):
        assignments = self.get_assignments()
        if not {subject_id, *mention_ids} <= assignments.keys():
            return
        entity_id = assignments[subject_id]
        old_members = group_members_by_entity(assignments)[entity_id]
        argument = {"paper": mention_ids} if verb in ("has", "not") else mention_ids
        result = self.submit_correction(
            {"about": entity_id, verb: argument}, named_ids=[subject_id, *mention_ids]
        )
        if result is None:
            assert old_members <= set(mention_ids) or verb == "split"
            return
        _, after, change = result
        new_members = group_members_by_entity(after)[entity_id]
        is_positive = verb in ("has", "confirm")
        assert (change.feedback.status, change.feedback.entity) == ("holds", entity_id)
        assert all((mention_id in new_members) == is_positive for mention_id in mention_ids)
        claimed_ids = {relation.second_id for relation in self.list_asserted_relations()}
        assert new_members - old_members <= claimed_ids.union(mention_ids)  # law 3
        if is_positive:
            assert old_members <= new_members
        if verb == "split":
            assert len({after[mention_id] for mention_id in mention_ids}) == 1
            assert {move.mention for move in change.moves} <= set(mention_ids)

    @rule(
        mention_id=MENTION_IDS,
        homepage=HOMEPAGES,
        is_assertion=st.booleans(),
        subject_kind=st.sampled_from(["mention", "entity", "description"]),
    )
    def assert_or_retract_homepage(self, mention_id, homepage, is_assertion, subject_kind):
        entity_id = self.get_assignments().get(mention_id)
        subjects_by_kind = {
            "mention": mention_id,
            "entity": entity_id or mention_id,
            "description": {
                key: AMBIGUOUS_ROWS_BY_ID[mention_id][key] for key in ("name", "title")
            },
        }
        old_homepages = self.get_homepages(entity_id) if entity_id else set()
        verb = "has" if is_assertion else "not"
        _, _, change = self.submit_correction(
            {"about": subjects_by_kind[subject_kind], verb: {"homepage": homepage}}
        )
        assert not change.moves
        if entity_id and change.feedback.entity == entity_id:  # law 7
            expected = old_homepages | {homepage} if is_assertion else old_homepages - {homepage}
            assert self.get_homepages(entity_id) == expected

    @rule(mention_id=MENTION_IDS)
    def tag_mention(self, mention_id):
        self.submit_correction({"about": mention_id, "has": {"tag": mention_id}})

    @rule(mention_id=MENTION_IDS, orcid=st.sampled_from([ORCID_A, ORCID_B]))
    def assert_orcid(self, mention_id, orcid):
        self.submit_correction({"about": mention_id, "has": {"orcid": orcid}})

    @rule(mention_id=MENTION_IDS)
    def add_roster_entry(self, mention_id):
        expected = self.get_assignments()
        row = AMBIGUOUS_ROWS_BY_ID[mention_id]
        self.kb.add(people=[{key: row[key] for key in ("id", "name", "affiliation")}])
        for number in self.get_active_statuses():
            self.active_corrections.setdefault(number, None)
        assert self.get_assignments() == expected

    @precondition(lambda self: self.active_corrections)
    @rule(data=st.data(), undo_all=st.booleans())
    def undo_corrections(self, data, undo_all):
        numbers = data.draw(st.permutations(sorted(self.active_corrections)))
        if not undo_all or len(numbers) <= 4:
            numbers = numbers[:1]
        for number in numbers:
            self.kb.undo(number)
            del self.active_corrections[number]
        self.pinned_relations = []

    @rule()
    def reopen_knowledge_base(self):
        self.kb.close()
        self.kb = KnowledgeBase(self.kb.location)

    # Invariants

    @invariant()
    def check_laws(self):
        result = self.kb.verify()
        assert result, str(result)  # law 1
        assignments = self.get_assignments()
        assert assignments.keys() == self.rows.keys() - self.removed_ids
        if not self.active_corrections and self.uncorrected_assignments:  # law 2
            assert assignments == self.uncorrected_assignments
        self.check_statuses(assignments)
        self.check_tags(assignments)
        self.check_retired_entity_ids(assignments)

    def check_statuses(self, assignments):
        """Assert that a relation's status matches `assignments`, and that the latest holds (law 7)."""
        statuses = self.get_statuses()
        for number, relation in self.active_corrections.items():
            if relation and relation.mention_ids <= assignments.keys():
                is_satisfied = relation.is_satisfied_by(assignments)
                assert statuses[number] == ("holds" if is_satisfied else "overruled")
                assert is_satisfied or number < max(self.active_corrections)

    def check_tags(self, assignments):
        """Assert that each tag, a mention id, is on the entity of that mention (law 4)."""
        for profile in self.kb.iter_profiles():
            for mention_id in profile.values("tag"):
                assert assignments.get(mention_id, profile.entity) == profile.entity

    def check_retired_entity_ids(self, assignments):
        """Assert that every entity id that is no longer in use still resolves to one profile."""
        self.issued_entity_ids.update(assignments.values())
        members = group_members_by_entity(assignments)
        for entity_id in self.issued_entity_ids - set(assignments.values()):
            (profile,) = self.kb.show(entity_id)
            assert {mention.id for mention in profile.mentions} == members[profile.entity]


@pytest.mark.parametrize(("engine", "example_count"), [("sqlite", 25), ("postgresql", 8)])
def test_laws_hold_under_random_operations(request, tmp_path, model, engine, example_count):
    model.save(tmp_path / "other.json")
    model_paths = [BUNDLED_MODEL_PATH, tmp_path / "other.json"]
    file_numbers = itertools.count()
    url = request.getfixturevalue("postgres_database_url") if engine == "postgresql" else None

    def create_machine():
        if url is None:
            return KnowledgeBaseMachine(tmp_path / f"{next(file_numbers)}.kb", model_paths)
        with psycopg.connect(url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return KnowledgeBaseMachine(url, model_paths)

    run_state_machine_as_test(
        create_machine, settings=settings(max_examples=example_count, stateful_step_count=25)
    )
