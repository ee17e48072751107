"""Paper and mention ids that a spreadsheet has formatted as floats."""

from pathlib import Path

import pytest

from kbfeedback.readers import cells
from tests.factories import parse_csv_rows

TEMPLATES = [
    ("id,name,title\n{},Ada Crisk,Moss\n", "{}"),
    ("id,authors,title\n{},Ada Crisk,Moss\n", "{}/crisk_a"),
    ("paper id,mention id,name,title\n{0},{0},Ada Crisk,Moss\n", "{}"),
    ("paper,name,title\n{},Ada Crisk,Moss\n", "{}/crisk_a"),
]
"""Format strings for a CSV file and for the id of its only mention. Both take the id in the file."""


def import_paper(run_cli, csv_template, raw_id):
    """Import `csv_template` formatted with `raw_id`, and return all stored mention ids."""
    Path("papers.csv").write_text(csv_template.format(raw_id))
    run_cli("kb", "add", "a.kb", "papers.csv")
    return [row["id"] for row in parse_csv_rows(run_cli("kb", "export", "a.kb").stdout)]


@pytest.mark.parametrize(("csv_template", "id_template"), TEMPLATES)
@pytest.mark.parametrize(
    ("raw_id", "expected"), [("17.0", "17"), ("007", "007"), ("17.10", "17.10")]
)
def test_an_integer_formatted_as_a_float_is_an_integer(
    run_cli, csv_template, id_template, raw_id, expected
):
    for spelling in (raw_id, expected):
        assert import_paper(run_cli, csv_template, spelling) == [id_template.format(expected)]


@pytest.mark.parametrize(("csv_template", "id_template"), TEMPLATES)
def test_an_id_stored_as_a_float_is_recognized(run_cli, monkeypatch, csv_template, id_template):
    with monkeypatch.context() as patch:
        patch.setattr(cells, "parse_id", cells.parse_optional_text)  # as release d25ace8 reads ids
        import_paper(run_cli, csv_template, "17.0")
    for spelling in ("17.0", "17"):
        assert import_paper(run_cli, csv_template, spelling) == [id_template.format("17.0")]
    assert len(run_cli("kb", "log", "a.kb").stdout.splitlines()) == 1
