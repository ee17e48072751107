"""The ids and comment lines of staff lists."""

from pathlib import Path

import pytest

from kbfeedback import KnowledgeBase
from kbfeedback.readers import cells
from kbfeedback.readers.roster import read_roster
from tests.factories import ORCID_A

HEADER = "id,name,affiliation,orcid,email,other names\n"


def add_staff(run_cli, rows, fails=None):
    Path("staff.csv").write_text(HEADER + rows)
    return run_cli("kb", "add", "a.kb", "--people", "staff.csv", fails=fails)


def list_roster_entries():
    """Return "name (id)" for each active roster entry in `a.kb`."""
    with KnowledgeBase("a.kb") as kb:
        return [
            entry.summary.removesuffix(" is a known person")
            for entry in kb.log()
            if entry.action == "feedback" and entry.status != "undone"
        ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ada Crisk", "Bo Quist"),
        ("Ada Crisk", "Ada Quist"),
        ("Ada Crisk", "Bo Crisk"),
        ("Ada Crisk", "Alma Crisk"),
        ("Ada May Crisk", "Ada May Quist"),
        ("Wei Zhang", "Wei Zhuang"),
        ("王伟", "王芳"),
    ],
)
def test_id_reused_for_another_person_is_rejected(run_cli, first, second):
    add_staff(run_cli, f"1,{first}\n")
    expected = f"staff.csv, row 3: the id '1' already belongs to {first!r}, but this row names"
    add_staff(run_cli, f"2,Tavin Orrel\n1,{second}\n", fails=f"{expected} {second!r}")
    assert list_roster_entries() == [f"{first} (1)"]
    run_cli("kb", "undo", "a.kb", 1)
    add_staff(run_cli, f"1,{second}\n")


@pytest.mark.parametrize(
    "row",
    [
        "Robert Crisk,Caldwick",
        "Robert Krisk",
        "Robetr Crisk",
        "R. Crisk",
        "Bob Crisk",
        "Crisk Robert",
        "Robert Crisk-Quist",
        f"Robert Quist,,{ORCID_A}",
        "Robert Quist,,,RC@example.org",
        "Robert Quist,,,,Robert Crisk",
    ],
)
def test_a_changed_row_of_the_same_person_replaces_it(run_cli, row):
    add_staff(run_cli, f"1,Robert Crisk,Northmere,{ORCID_A},rc@example.org\n")
    add_staff(run_cli, f"1,{row}\n")
    assert list_roster_entries() == [f"{row.partition(',')[0]} (1)"]


def test_an_id_formatted_as_a_float_is_an_integer(run_cli):
    add_staff(run_cli, "17,Ada Crisk\n007,Bo Quist\n")
    add_staff(run_cli, "17.0,Ada Crisk\n007,Bo Quist\n7.0,Tavin Orrel\n")
    assert list_roster_entries() == ["Ada Crisk (17)", "Bo Quist (007)", "Tavin Orrel (7)"]


@pytest.mark.parametrize("staff_id", ["17", "17.0"])
def test_an_id_stored_as_a_float_is_recognized(run_cli, monkeypatch, staff_id):
    with monkeypatch.context() as patch:
        patch.setattr(cells, "parse_id", cells.parse_optional_text)  # as release d25ace8 reads ids
        add_staff(run_cli, "17.0,Ada Crisk\n")
    add_staff(run_cli, f"{staff_id},Ada Crisk\n")
    add_staff(run_cli, f"{staff_id},Bo Quist\n", fails="already belongs")
    assert list_roster_entries() == ["Ada Crisk (17.0)"]
    run_cli("kb", "undo", "a.kb", 1)
    assert "1 undone before" in add_staff(run_cli, f"{staff_id},Ada Crisk\n").stdout


@pytest.mark.parametrize(
    "content",
    [
        "name\n# Physics\nAda Crisk\n# left: Bo Quist, Tavin Orrel\n",
        "# columns: staff, name, email, orcid\nid,name\n1,Ada Crisk\n#2,Bo Quist\n",
        "#,name\n1,Ada Crisk\n # end\n",
        "email,name\n#N/A,Ada Crisk\n",
    ],
)
def test_comment_lines_are_skipped(tmp_path, content):
    (tmp_path / "staff.csv").write_text(content)
    assert [entry.names for entry in read_roster(tmp_path / "staff.csv")] == [["Ada Crisk"]]


def test_rejected_staff_list_adds_no_papers(run_cli):
    add_staff(run_cli, "1,Ada Crisk\n")
    Path("other.csv").write_text("id,name\n1,Bo Quist\n")
    Path("papers.csv").write_text("id,name,title\np1,Bo Quist,Moss\n")
    run_cli("kb", "add", "a.kb", "papers.csv", "--people", "other.csv", fails="already belongs")
    assert "p1" not in run_cli("kb", "export", "a.kb").stdout
