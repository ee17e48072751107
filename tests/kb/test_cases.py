"""Scenarios of imports, corrections and undo, on SQLite and on PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kbfeedback import InputError, KnowledgeBase
from kbfeedback.datasets.scale import generate_many_canopies
from kbfeedback.scoring.model_file import load_model
from tests.factories import (
    ORCID_A,
    ORCID_B,
    WEI_WANG_ROWS,
    get_entity_id,
    group_ids_by_entity,
    make_paper_rows,
)

COMPILER_PAPER_TITLE = WEI_WANG_ROWS[2]["title"]


def make_ids(prefix, count):
    return [f"{prefix}{index}" for index in range(count)]


def get_entity_ids(kb, *queries):
    return [get_entity_id(kb, query) for query in queries]


def get_homepages(kb, query):
    return kb.show(query)[0].values("homepage")


@pytest.mark.parametrize("about", ["f1", "E1", {"name": "Wei Wang", "affiliation": "Northmere"}])
@pytest.mark.parametrize("merged_ids", [["f1", "c1"], ["E1", "E2"]])
def test_disowning_a_paper_also_moves_similar_papers(kb, merged_ids, about):
    kb.add(WEI_WANG_ROWS)
    kb.feedback({"same": merged_ids})
    assert len(group_ids_by_entity(kb.export())) == 1
    change = kb.feedback({"about": about, "not": {"title": COMPILER_PAPER_TITLE.upper()}})
    assert group_ids_by_entity(kb.export()) == [["c1", "c2"], ["f1", "f2"]]
    assert [(other.number, other.status) for other in change.affected] == [(1, "overruled")]
    assert (get_entity_id(kb, "f1"), get_entity_id(kb, "c1")) == ("E1", "E2")
    kb.add([WEI_WANG_ROWS[2] | {"id": "c3", "title": "Compilers for sparse code"}])
    assert group_ids_by_entity(kb.export()) == [["c1", "c2", "c3"], ["f1", "f2"]]


def test_disowning_a_typical_paper_moves_only_that_one(kb):
    kb.add(make_paper_rows("Ada Crisk", "Benno Quist; Ysolde Prack", " ".join(make_ids("a", 12))))
    for mention_id in ("a3", "a0"):
        change = kb.feedback({"about": "E1", "not": {"paper": mention_id}})
        assert [move.mention for move in change.moves] == [mention_id]
    assert kb.rebuild().moves == []


def test_bylines_of_one_paper_are_merged_only_by_a_correction(kb):
    kb.add([{"id": "p", "authors": "Wen Halvor; Wen Halvor; Ada Crisk", "title": "One"}])
    kb.add([{"id": "q", "authors": "W. Halvor; Ada Crisk", "title": "Two"}])
    mention_ids = ["p/halvor_w", "p/halvor_w~2"]
    assert "two bylines of one paper" in str(kb.explain(*mention_ids))
    kb.feedback({"about": mention_ids[0], "has": {"keyword": "moss"}})
    kb.rebuild()
    assert not kb.explain(*mention_ids).together
    kb.feedback({"same": mention_ids})
    kb.rebuild()
    assert kb.explain(*mention_ids).together


def test_asserted_name_is_searchable(kb):
    kb.add(make_paper_rows("Mirel Dovask", "Ada Crisk", "d1 d2"))
    kb.feedback({"about": "d1", "has": {"name": "Mirel Antrobe"}})
    for query in ("Antrobe", "M. Antrobe", "Mirel Dovask"):
        assert [profile.entity for profile in kb.show(query)] == ["E1"]
    assert kb.show("Marta Antrobe") == []
    kb.undo(1)
    assert kb.show("Antrobe") == []


def test_merge_across_names_survives_import_and_rebuild(kb):
    kb.add(make_paper_rows("Mirel Dovask", "Ada Crisk", "d1 d2", year=2017))
    kb.add(make_paper_rows("Mirel Antrobe", "Benno Quist", "a1 a2", "Tide tables", year=2022))
    kb.feedback({"same": ["d1", "a1"]})
    kb.add(make_paper_rows("Mirel Dovask", "Ada Crisk", "d3", year=2019))
    kb.rebuild()
    assert group_ids_by_entity(kb.export()) == [["a1", "a2", "d1", "d2", "d3"]]
    assert get_entity_id(kb, "Mirel Antrobe") == get_entity_id(kb, "dovask")
    kb.undo(1)
    assert get_entity_ids(kb, "d1", "d3", "a1", "a2") == ["E1", "E1", "E2", "E2"]


def test_merge_survives_imports_and_a_new_model(kb, model, tmp_path):
    kb.add(
        [
            {"id": "k1", "name": "Jing Li", "title": "Tides"},
            {"id": "k2", "name": "Jing Li", "title": "Moss"},
        ]
    )
    assert get_entity_id(kb, "k1") != get_entity_id(kb, "k2")
    kb.feedback({"same": ["k1", "k2"]})
    kb.add(make_paper_rows("Jing Li", "Ada Crisk", "k3 k4 k5"))
    model.save(tmp_path / "model.json")
    assert model.fingerprint in kb.rebuild(tmp_path / "model.json").summary
    assert model.fingerprint in kb.rebuild().summary
    assert get_entity_id(kb, "k1") == get_entity_id(kb, "k2")


def test_retraction_and_removal_survive_reimport(kb):
    rows = [
        {
            "authors": "Wei Wang; Technical Editor",
            "title": "Soil fungi",
            "affiliation": "Caldwick College",
        }
    ]
    kb.add(rows)
    change = kb.feedback(
        {"about": {"name": "Wei Wang"}, "not": {"affiliation": "caldwick college"}}
    )
    assert change.feedback.status == "holds"
    kb.remove(get_entity_id(kb, "Technical Editor"))
    expected = kb.get_assignments(), kb.log()
    assert "0 new" in kb.add(rows).summary
    assert (kb.get_assignments(), kb.log()) == expected
    assert kb.show("Technical Editor") == []
    assert kb.show("Wei Wang")[0].values("affiliation") == []


def test_entity_ids_are_stable_across_removal_merge_and_undo(kb):
    kb.add(make_paper_rows("Jun Li", "Benno Quist", "m5 m6"))
    kb.add(make_paper_rows("Jun Li", "Benno Quist", "m1"))
    kb.remove("m5")
    assert kb.get_assignments() == [("m1", "E1"), ("m6", "E1")]
    kb.add(make_paper_rows("Jun Li", "Ysolde Prack", "n1 n2 n3", "Tide tables"))
    kb.feedback({"same": ["E1", "E2"]})
    assert get_entity_id(kb, "E1") == get_entity_id(kb, "m1") == "E2"
    kb.add(make_paper_rows("Jun Li", "Benno Quist", "m7 m8"))
    kb.undo(1)
    assert get_entity_ids(kb, "m1", "m8", "n1", "E1") == ["E1", "E1", "E2", "E1"]
    kb.remove("m5", restore=True)
    assert get_entity_id(kb, "m5") == "E1"


def test_review_queue_terminates_without_repeating_a_pair(kb, run_cli):
    kb.add(WEI_WANG_ROWS)
    kb.feedback({"about": {"name": "Nobody Known"}, "has": {"orcid": "1"}})
    assert kb.review()[0].feedback.status == "no owner"
    kb.undo(1)
    reviewed_pairs = []
    while queue := kb.review():
        first_id, second_id = (side[0] for side in queue[0].sides)
        assert {first_id, second_id} not in reviewed_pairs
        reviewed_pairs.append({first_id, second_id})
        is_same_person = first_id[0] == second_id[0]
        kb.feedback({"same" if is_same_person else "different": [first_id, second_id]})
    assert len(reviewed_pairs) == 3
    assert "queue is empty" in run_cli("kb", "review", kb.location).stdout


def test_waiting_corrections_apply_when_their_papers_are_imported(kb):
    kb.add(WEI_WANG_ROWS[:1])
    early_corrections = [
        {"about": "f1", "has": {"title": COMPILER_PAPER_TITLE}},
        {"different": ["f1", "f2"]},
        {
            "about": {"name": "Ada Crisk", "coauthors": "B. Quist"},
            "has": {"homepage": "https://example.org"},
        },
    ]
    statuses = [kb.feedback(correction).feedback.status for correction in early_corrections]
    assert statuses == [
        "waiting",
        "waiting",
        "no owner",
    ]
    change = kb.add(
        WEI_WANG_ROWS[1:3],
        make_paper_rows("Ada Crisk", "Benno Quist", "a1"),
        make_paper_rows("Ada Crisk", "Otto Venn", "a2", "Tides"),
    )
    assert [feedback.status for feedback in change.affected] == ["holds"] * 3
    assert get_entity_id(kb, "f1") == get_entity_id(kb, "c1") != get_entity_id(kb, "f2")
    assert kb.show("a1")[0].values("homepage") == ["https://example.org"]


def test_attributes_follow_their_subjects_when_a_merge_is_undone(kb):
    kb.add(WEI_WANG_ROWS, [WEI_WANG_ROWS[0] | {"id": "f3", "title": "Soil fungi in winter"}])
    kb.feedback({"same": ["f1", "c1"]})
    kb.feedback({"about": get_entity_id(kb, "c1"), "has": {"ORCID": "0000-0001"}})
    kb.feedback(
        {
            "about": {"name": "W. Wang", "affiliation": "Caldwick"},
            "has": {"keyword": "type systems"},
        }
    )
    kb.undo(1)
    fungi, compilers = kb.show("Wang")
    assert (fungi.values("orcid"), compilers.values("orcid")) == (["0000-0001"], [])
    assert "type systems" in set(compilers.values("keyword")) - set(fungi.values("keyword"))


def test_newer_correction_overrules_older_until_undone(kb):
    kb.add(WEI_WANG_ROWS)
    fungi = get_entity_id(kb, "f1")
    kb.feedback({"about": fungi, "not": {"paper": "c1"}, "has": {"homepage": "a"}})
    change = kb.feedback({"about": fungi, "has": {"paper": "c1"}})
    assert get_entity_id(kb, "c1") == get_entity_id(kb, "f1") == get_entity_id(kb, "f2")
    assert "Correction 1" in str(change) and "overruled" in str(change)
    assert kb.undo(2).affected[0].status == "holds"
    assert group_ids_by_entity(kb.export()) == [["c1", "c2"], ["f1", "f2"]]
    assert kb.feedback({"about": "f1", "not": {"venue": "Nowhere"}}).feedback.status == "no effect"


def test_changed_row_is_updated_but_reused_id_is_rejected(kb):
    kb.add(WEI_WANG_ROWS)
    assert "1 changed" in kb.add([WEI_WANG_ROWS[0] | {"name": "Wei Wangg", "year": 2001}]).summary
    assert kb.show("Wangg")[0].mentions[0].year == 2001
    expected = kb.get_assignments()
    with pytest.raises(InputError, match="'f2' already stands for Wei Wang"):
        kb.add(make_paper_rows("Ada Crisk", "Benno Quist", "new f2"))
    with pytest.raises(InputError, match="already stands for"):
        kb.add(make_paper_rows("Wei Wang", "Otto Venn", "c1"))
    assert kb.get_assignments() == expected
    kb.add(make_paper_rows("Ada Crisk", "Benno Quist", "f2"), replace=True)
    assert kb.show("f2")[0].name == "Ada Crisk"


def test_two_instances_see_each_others_commits(kb):
    kb.add(WEI_WANG_ROWS[:1])
    kb.add(WEI_WANG_ROWS[2:3])
    with KnowledgeBase(kb.location) as other:
        other.feedback({"different": ["f1", "f2"]})
        other.add(WEI_WANG_ROWS[3:])
    kb.add(WEI_WANG_ROWS[1:2])
    assert group_ids_by_entity(kb.export()) == [["c1", "c2"], ["f1"], ["f2"]]


def test_reimport_removes_replaced_mentions(kb):
    for authors in (
        "W. Wng",
        "W. Wng; Ysolde Prack",
        "W. Wang; Ysolde Prack",
        "Wei Wang; Ysolde Prack",
    ):
        kb.add([{"key": "k", "author": authors, "title": "Soil fungi"}])
    assert [mention_id for mention_id, _ in kb.get_assignments()] == ["k/prack_y", "k/wang_w"]


@pytest.mark.parametrize(
    "row",
    [
        {"name": "Wei Wang"},
        {"name": "Wen Wang", "title": "Soil fungi of meadows: a review"},
        {"name": "Wei Wang", "title": "Soil fungi of upland fens", "coauthors": "B. Quist"},
    ],
)
def test_similar_or_sparser_row_with_a_reused_id_is_rejected(kb, row):
    kb.add(WEI_WANG_ROWS)
    with pytest.raises(InputError, match="already stands for"):
        kb.add([row | {"id": "f1"}])


def test_corrections_survive_removal_of_their_subject_mentions(kb):
    kb.add(WEI_WANG_ROWS)
    kb.feedback({"about": "f1", "has": {"homepage": "here"}})
    kb.feedback({"same": ["f1", "c1"]})
    kb.remove("f1", "c1")
    kb.rebuild()
    (profile,) = kb.show("Wang")
    assert profile.values("homepage") == ["here"]


def test_duplicate_of_a_disowned_paper_is_disowned(kb):
    kb.add(make_paper_rows("Ada Crisk", "Benno Quist", "a b c"))
    kb.feedback({"about": "E1", "not": {"paper": "a"}})
    kb.add([make_paper_rows("A. Crisk", "Benno Quist", "a")[0] | {"id": "copy"}])
    kb.rebuild()
    assert group_ids_by_entity(kb.export()) == [["a", "copy"], ["b", "c"]]


def test_restored_entity_keeps_its_id(kb):
    kb.add(WEI_WANG_ROWS)
    expected = kb.get_assignments()
    kb.remove("E1")
    kb.remove("E1", restore=True)
    assert kb.get_assignments() == expected


def test_undoing_an_older_merge_keeps_the_newer(kb):
    topics = {"Ada Crisk": "Moss growth", "Benno Quist": "Tide tables", "Otto Venn": "Sparse code"}
    for index, (coauthor, topic) in enumerate(topics.items()):
        rows = make_paper_rows("Jun Li", coauthor, f"a{index} b{index}")
        kb.add([row | {"title": f"{topic} {row['id']}"} for row in rows])
    expected = kb.get_assignments()
    kb.feedback({"same": ["E1", "E2"]})
    kb.feedback({"same": ["E1", "E3"]})
    kb.undo(1)
    assert get_entity_ids(kb, "a0", "a1", "a2") == ["E1", "E2", "E1"]
    kb.undo(2)
    assert kb.get_assignments() == expected


def test_different_on_separate_entities_moves_nothing_and_survives_undo_of_the_split(kb):
    kb.add(make_paper_rows("Ada Crisk", "Benno Quist", "a b c d"))
    kb.feedback({"split": ["c", "d"]})
    assert kb.feedback({"different": ["a", "c"]}).moves == kb.undo(2).moves == []
    kb.feedback({"different": ["a", "d"]})
    assert kb.undo(1).moves == []


@pytest.fixture
def conflated_entity(kb):
    """Add one entity, E1, with 12 mentions of one person and 52 of another. Return both id lists."""
    minority_ids = make_ids("f", 12)
    majority_ids = make_ids("m", 52)
    kb.add(make_paper_rows("Tavin Orrel", "Ada Crisk", " ".join(minority_ids + majority_ids)))
    assert len(group_ids_by_entity(kb.export())) == 1
    return minority_ids, majority_ids


@pytest.mark.parametrize("is_one_correction", [True, False])
@pytest.mark.parametrize("about", ["E1", "f0"])
def test_subject_keeps_its_entity_id_after_disowning_most_mentions(
    kb, conflated_entity, about, is_one_correction
):
    minority_ids, majority_ids = conflated_entity
    kb.feedback({"about": about, "has": {"homepage": "here"}})
    if is_one_correction:
        kb.feedback({"about": about, "not": {"paper": majority_ids}})
    else:
        for mention_id in majority_ids:
            kb.feedback({"about": about, "not": {"paper": mention_id}})
    (profile,) = kb.show("E1")
    assert sorted(mention.id for mention in profile.mentions) == sorted(minority_ids)
    assert profile.values("homepage") == ["here"]
    assert {correction.status for correction in profile.feedback} == {"holds"}


def test_attribute_follows_its_packaging_after_a_split_or_is_queued_for_review(
    kb, conflated_entity, run_cli
):
    minority_ids, majority_ids = conflated_entity
    for about, value in (("E1", "unclear"), ("f3", "few"), ("m3", "many")):
        kb.feedback({"about": about, "has": {"homepage": value}})
    run_cli("kb", "feedback", kb.location, "--split", *majority_ids)
    assert get_homepages(kb, "E1") == ["few", "unclear"]
    assert get_homepages(kb, "m0") == ["many"]
    assert (kb.review()[0].feedback.number, kb.review()[0].feedback.status) == (1, "unclear")
    kb.feedback({"about": "m0", "has": {"homepage": "unclear"}})
    assert get_homepages(kb, minority_ids[0]) == ["few"]
    assert get_homepages(kb, "m0") == ["many", "unclear"]
    assert not any(item.feedback for item in kb.review())


def test_claim_moves_only_one_mention_from_a_large_entity(kb):
    kb.add(make_paper_rows("Jun Li", "Ada Crisk", " ".join(make_ids("n", 464))))
    kb.add(
        [
            WEI_WANG_ROWS[2]
            | {"id": mention_id, "name": "Jun Li", "title": f"Compilers {mention_id}"}
            for mention_id in ("c1", "c2")
        ]
    )
    kb.feedback({"about": get_entity_id(kb, "c1"), "has": {"paper": "n7"}})
    kb.add(make_paper_rows("Jun Li", "Ada Crisk", "later"))
    assert kb.export().entity.value_counts().to_dict() == {"E1": 464, "E2": 3}


def test_repeated_correction_is_deduplicated_and_one_retraction_overrules_all(kb):
    kb.add(WEI_WANG_ROWS)
    changes = [
        kb.feedback({"about": about, "has": {"homepage": "here"}}) for about in ("E1", "E1", "f2")
    ]
    assert [(change.feedback.number, change.repeated) for change in changes] == [
        (1, False),
        (1, True),
        (2, False),
    ]
    kb.feedback({"about": "f1", "not": {"homepage": "here"}})
    assert kb.show("E1")[0].values("homepage") == []
    assert [entry.status for entry in kb.log()[1:]] == ["overruled", "overruled", "holds"]
    for correction in ({"same": ["E1", "E2"]}, {"split": ["c1"]}, {"confirm": ["f1"]}):
        assert [kb.feedback(correction).repeated for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("kind", "column", "retracted", "kept"),
    [
        ("venue", "venue", "Cancer", "Cancer Investigation"),
        ("venue", "venue", "Physical Review B", "Physical Review A"),
        ("coauthor", "coauthors", "Yang Liu", "Yi Liu"),
    ],
)
def test_retraction_removes_only_the_named_value(kb, kind, column, retracted, kept):
    rows = make_paper_rows("Tavin Orrel", "Ada Crisk", "a b")
    kb.add([row | {column: value} for row, value in zip(rows, (retracted, kept), strict=True)])
    kb.feedback({"about": "E1", "not": {kind: retracted.upper()}})
    assert kb.show("E1")[0].values(kind) == [kept]


def test_confirmation_prevents_a_move_that_a_dry_run_predicted(kb, run_cli):
    kb.add([row | {"name": "Tavin Orrel"} for row in WEI_WANG_ROWS])
    disown = ["kb", "feedback", kb.location, "--about", "E1", "--disown", "c1"]
    assert "c2 moved" in run_cli(*disown, "--dry-run").stdout
    assert len(kb.log()) == len(group_ids_by_entity(kb.export())) == 1
    confirm = ["kb", "feedback", kb.location, "--about", "E1", "--confirm", "f1", "c2"]
    run_cli(*confirm, "--reason", "her CV")
    assert "c2 moved" not in run_cli(*disown).stdout
    assert "Reason: her CV" in run_cli("kb", "log", kb.location, "--about", "c2").stdout


def test_filtered_log_includes_moves_caused_by_imports(kb):
    kb.add(WEI_WANG_ROWS)
    kb.add([WEI_WANG_ROWS[0] | {"orcid": ORCID_A}, WEI_WANG_ROWS[2] | {"orcid": ORCID_A}])
    kb.feedback({"about": "f1", "not": {"paper": "c2"}})
    kb.remove("c2")

    def list_c2_moves(about):
        return [
            (entry.action, move.source, move.target)
            for entry in kb.log(about=about)
            for move in entry.moves
            if move.mention == "c2"
        ]

    assert list_c2_moves("c2") == [
        ("add", "", "E2"),
        ("add", "E2", "E1"),
        ("feedback", "E1", "E3"),
        ("remove", "E3", ""),
    ]
    assert list_c2_moves("E1") == list_c2_moves("c2")[1:3]


def test_asserted_orcid_merges_matching_and_separates_conflicting_mentions(kb):
    kb.add(WEI_WANG_ROWS, make_paper_rows("Wei Antrobe", "Otto Venn", "a1", "Tides", orcid=ORCID_A))
    kb.feedback({"about": "f1", "has": {"orcid": f"https://orcid.org/{ORCID_A}"}})
    kb.add([WEI_WANG_ROWS[0] | {"id": "f3", "title": "Soil fungi again", "orcid": ORCID_B}])
    kb.add(make_paper_rows("Wei Wang", "Ines Marlowe", "far", "Glass", orcid=ORCID_A))
    kb.rebuild()
    assert group_ids_by_entity(kb.export()) == [["a1", "f1", "f2", "far"], ["c1", "c2"], ["f3"]]
    with pytest.raises(InputError, match="check digit"):
        kb.feedback({"about": "c1", "has": {"orcid": ORCID_A[:-1] + "8"}})
    kb.feedback({"different": ["c1", "f1"]})
    assert kb.feedback({"about": "c1", "has": {"orcid": ORCID_A}}).moves == []


def test_review_includes_conflicting_ids_and_transposed_names(kb):
    kb.add(
        make_paper_rows("Otto Venn", "Ada Crisk", "v1 v2", orcid=ORCID_A),
        make_paper_rows("Ines Marlowe", "", "i1", "Tides", orcid=ORCID_A),
    )
    kb.add(
        make_paper_rows("Wei Wang", "", "w1", "Glass blowing"),
        make_paper_rows("Wang Wei", "", "w2", "Glass blowing"),
    )
    id_prefixes_by_cause = {
        item.cause: sorted(side[0][0] for side in item.sides)
        for item in kb.review(None)
        if item.cause
    }
    assert id_prefixes_by_cause == {"clashing ids": ["i", "v"], "related names": ["w", "w"]}


def test_transposed_name_in_a_later_import_is_linked(kb):
    kb.add(
        make_paper_rows("Tavin Orrel", "Ada Crisk; Benno Quist", "a b"),
        list(generate_many_canopies(300)),
    )
    kb.add(make_paper_rows("Orrel Tavin", "Ada Crisk; Benno Quist", "c"))
    assert get_entity_id(kb, "c") == get_entity_id(kb, "a")
    assert kb.verify()


def test_roster_entries_match_existing_and_later_mentions(kb, run_cli):
    kb.add(WEI_WANG_ROWS)
    staff = f"""Staff list
Staff ID;Last name;First name;Institution;ORCID;Other names
s1;Wang;Wei;Northmere University;;
s2;Wang;Wei;;;
s3;Antrobe;Mirel;;;Mirel Dovask
s4;Venn;Otto;;{ORCID_A};
"""
    Path("staff.csv").write_text(staff)
    for _ in range(2):
        output = run_cli("kb", "add", kb.location, "--people", "staff.csv").stdout
        assert "1 found, 2 without papers yet, 1 for review" in output
    assert len(kb.export()) == 4 and len(kb.log()) == 5
    assert [item.feedback.number for item in kb.review() if item.feedback] == [2]
    kb.add(
        make_paper_rows("M. Dovask", "", "d"),
        make_paper_rows("Otto Fenn", "", "v", "Tides", orcid=ORCID_A),
    )
    kb.feedback({"about": "c1", "has": {"own id": "s2"}})
    assert not any(item.feedback for item in kb.review())
    entity_by_staff_id = kb.export("people").set_index("own_id").entity
    actual = [entity_by_staff_id[staff_id] for staff_id in ("s1", "s2", "s3", "s4")]
    assert actual == get_entity_ids(kb, "f1", "c1", "d", "v")

    Path("staff.csv").write_text(staff.replace("Northmere", "Caldwick"))
    run_cli("kb", "add", kb.location, "--people", "staff.csv")
    assert kb.show("f1")[0].values("own_id") == []
    Path("staff.csv").write_text(staff.replace("s4", "s1"))
    run_cli("kb", "add", kb.location, "--people", "staff.csv", fails="staff.csv, row 6")


def test_verify_detects_state_inconsistent_with_the_log(run_cli):
    with KnowledgeBase("a.kb") as kb:
        kb.add(WEI_WANG_ROWS)
        kb.feedback({"same": ["f1", "c1"]})
    assert "follow from" in run_cli("kb", "verify", "a.kb").stdout
    statements = [
        "UPDATE kb_mentions SET entity = 2",
        "UPDATE kb_mentions SET cluster = 1",
        "UPDATE kb_feedback SET status = 'waiting'",
    ]
    for index, statement in enumerate(statements):
        path = f"{index}.kb"
        run_cli("kb", "backup", "a.kb", path)
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)
        run_cli("kb", "verify", path, fails="does not agree")


def test_roster_entries_can_be_retracted_and_undone(kb):
    kb.add([row | {"name": "Tavin Orrel"} for row in WEI_WANG_ROWS])
    staff = [
        {"id": "s1", "name": "Tavin Orrel"},
        {"id": "s2", "name": "Orrel Tavin", "affiliation": "Northmere"},
    ]
    kb.add(people=staff)
    assert "feedback 1 gives this person another own_id" in str(kb.review()[0])
    assert kb.feedback({"about": "E1", "not": {"own_id": "s2"}}).feedback.status == "holds"
    kb.feedback({"about": "E1", "not": {"paper": ["c1", "c2"]}})
    assert kb.show("E1")[0].values("own_id") == ["s1"]
    kb.undo(1)
    assert "1 undone before" in kb.add(people=staff).summary


def test_rebuild_does_not_merge_entities_with_asserted_attributes(kb, tmp_path):
    kb.add(WEI_WANG_ROWS[1:])
    kb.feedback({"about": get_entity_id(kb, "f2"), "has": {"homepage": "here"}})
    load_model().replace_threshold(0.001).save(tmp_path / "low-threshold.json")
    kb.add(make_paper_rows("Wei Wang", "Ines Marlowe", "t1 t2 t3", "Tides"))
    kb.feedback({"about": "c1", "has": {"homepage": "there"}})
    kb.rebuild(tmp_path / "low-threshold.json")
    assert get_homepages(kb, "f2") == ["here"]
    assert get_homepages(kb, "c1") == ["there"]


def test_explain_shows_conflicting_names_despite_a_shared_name(kb):
    names = {"a1": "Tolm, Marc", "a2": "Tolm, M.", "b1": "Tolm, Mare", "b2": "Tolm, M."}
    kb.add(
        [
            {"id": mention_id, "name": name, "author_id": mention_id[0]}
            for mention_id, name in names.items()
        ]
    )
    explanation = kb.explain(*get_entity_ids(kb, "a1", "b1"))
    assert "- names: Tolm, Marc / Tolm, Mare" in str(explanation)
