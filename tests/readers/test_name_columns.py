"""Papers and staff lists compose names from several columns by one rule."""

from pathlib import Path

import pytest

import kbfeedback
from kbfeedback.readers.roster import read_roster
from tests.factories import parse_csv_rows

NAME_COLUMN_CASES = [
    ({"Name": "Ada", "Surname": "Crisk"}, "Crisk, Ada"),
    ({"Name": "Crisk", "First name": "Ada"}, "Crisk, Ada"),
    ({"Name": "Ada", "Middle name": "May", "Surname": "Crisk"}, "Crisk, Ada May"),
    ({"Name": "Ada May", "Middle name": "May", "Surname": "Crisk"}, "Crisk, Ada May"),
    ({"Name": "Crisk", "First name": "Ada", "Middle name": "M."}, "Crisk, Ada M."),
    ({"Name": "Ada", "First name": "Ada", "Surname": "Crisk"}, "Crisk, Ada"),
    ({"Name": "Maria de Lourdes", "Surname": "de Tholm"}, "de Tholm, Maria de Lourdes"),
    ({"Name": "Garvez Lomo", "First name": "Gabriel"}, "Garvez Lomo, Gabriel"),
    ({"Name": "de Tholm", "First name": "D."}, "de Tholm, D."),
    ({"Name": "Yang", "Surname": "Yang"}, "Yang, Yang"),
    ({"Name": "Xiao-Li", "Surname": "Li"}, "Li, Xiao-Li"),
    ({"Name": "Li", "Surname": "Na"}, "Na, Li"),
    ({"Name": "伟", "Surname": "王"}, "王, 伟"),
    ({"Name": "王伟", "Surname": "王"}, "王伟"),
    ({"Name": "Ada Crisk", "Surname": "CRISK"}, "Ada Crisk"),
    ({"Name": "Ada Crisk", "Surname": "Crisk-Quist"}, "Ada Crisk"),
    ({"Name": "Ada Müller", "Surname": "Mueller"}, "Ada Müller"),
    ({"Name": "Crisk, Ada", "Surname": "Crisk"}, "Crisk, Ada"),
    ({"Name": "Ada Crisk", "Middle name": "May", "Surname": "Crisk"}, "Ada Crisk"),
    ({"Name": "Ada Crisk", "First name": "Ada"}, "Ada Crisk"),
    ({"Name": "A. Crisk", "First name": "Ada"}, "A. Crisk"),
    ({"Name": "Bob Crisk", "First name": "Robert"}, "Bob Crisk"),
    ({"Name": "Ada Crisk", "Surname": "N/A"}, "Ada Crisk"),
    ({"Name": "Ada Crisk", "Surname": ""}, "Ada Crisk"),
    ({"Name": "Ada Crisk", "First": "TRUE", "Last": ""}, "Ada Crisk"),
]


@pytest.mark.parametrize(("row", "expected"), NAME_COLUMN_CASES)
def test_papers_and_rosters_compose_same_name(row, expected):
    for paper in (row, {"authors": [row]}):
        assert list(kbfeedback.read([paper | {"title": "Moss"}])["name"]) == [expected]
    assert [person.names for person in read_roster([row])] == [[expected]]


def test_shared_first_name_in_name_column_does_not_merge_people(run_cli):
    Path("papers.csv").write_text("Name,Surname,Title\nAda,Crisk,Moss\nAda,Quist,Moss growth\n")
    assert (
        len({row["entity"] for row in parse_csv_rows(run_cli("resolve", "papers.csv").stdout)}) == 2
    )


@pytest.mark.parametrize(
    "text", ["Ada Crisk (Ada@university.example)", "Ada Crisk <ada@university.example>"]
)
@pytest.mark.parametrize(
    "build_row",
    [
        lambda text: {"name": text},
        lambda text: {"author": text},
        lambda text: {"authors": f"{text}; Benno Quist"},
        lambda text: {"authors": [{"name": text}, {"name": "Benno Quist"}]},
    ],
)
def test_bracketed_email_address_is_separated_from_name(build_row, text):
    people = kbfeedback.resolve([build_row(text) | {"title": "Moss"}], table="people")
    (person,) = people[people.name == "Ada Crisk"].itertuples()
    assert person.emails == "ada@university.example"
    assert not person.is_group
