"""Deduplicating and revising papers, and the output tables that count each paper once."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kbfeedback
from kbfeedback.scoring.model_file import BUNDLED_MODEL_PATH
from tests.conftest import REPOSITORY_ROOT
from tests.factories import parse_csv_rows

FEN_PAPER = {
    "title": "Soil fungi of upland fens",
    "venue": "Journal of Mycology",
    "year": 2020,
    "authors": ["Ada Crisk", "Benno Quist", "Tavin Orrel"],
}
DOI = {"doi": "10.5555/a"}


@pytest.mark.parametrize(
    ("first", "second", "expected_paper_count"),
    [
        ({}, {"title": "SOIL FUNGI OF UP-LAND FENS.", "venue": "J Mycol"}, 1),
        (DOI, {"authors": ["Crisk A", "Quist B", "Orrel T", "The Fen Consortium"]}, 1),
        (DOI, {"doi": "https://doi.org/10.5555/A", "year": 2021, "authors": "Crisk A; et al."}, 1),
        ({"pmid": 7}, {"pmid": 7, "title": "Pilze im Hochmoor"}, 1),
        (DOI, {"doi": "10.5555/b"}, 2),
        (DOI, DOI | {"title": "Compilers for small machines", "authors": ["Otto Venn"]}, 2),
        ({}, {"year": 2021}, 2),
        ({}, {"venue": "Fen Workshop"}, 2),
        ({}, {"authors": ["Anna Crisk", "Benno Quist", "Tavin Orrel"]}, 2),
        ({"title": "Preface"}, {"title": "Preface"}, 2),
        ({"title": "Soil fungi, part 1"}, {"title": "Soil fungi, part 2"}, 2),
    ],
)
def test_deduplication_is_independent_of_record_order(
    tmp_path, first, second, expected_paper_count
):
    records = [FEN_PAPER | first | {"id": "a"}, FEN_PAPER | second | {"id": "b"}]
    for step in (1, -1):
        assert len(kbfeedback.resolve(records[::step], table="papers")) == expected_paper_count
        with kbfeedback.KnowledgeBase(tmp_path / f"{step}.kb") as kb:
            for record in records[::step]:
                kb.add([record])
            assert len(kb.export("papers")) == expected_paper_count


@pytest.mark.parametrize("is_single_import", [True, False])
def test_titles_that_differ_in_one_letter_are_two_papers(kb, is_single_import):
    row_b, row_c, other_row = (
        {
            "name": "Ada Crisk",
            "coauthors": "Benno Quist",
            "title": title,
            "venue": "Liver",
            "year": 2020,
        }
        for title in ("Treatment of hepatitis B", "Treatment of hepatitis C", "Hepatitis treatment")
    )
    batches = (
        [[row_b, row_c, other_row]]
        if is_single_import
        else [[row_c, other_row], [row_b], [row_b, row_c]]
    )
    for rows in batches:
        kb.add(rows)
    assert kb.export().entity.value_counts().tolist() == [3]
    change = kb.feedback({"about": "E1", "not": {"title": row_b["title"]}})
    assert [move.title for move in change.moves] == [row_b["title"]]


def test_revising_one_byline_preserves_the_other_bylines(kb):
    kb.add([FEN_PAPER | {"id": "p"}])
    before = kb.get_assignments()
    row = {
        "id": "p/crisk_a",
        "name": "Ada Crisk",
        "title": FEN_PAPER["title"],
        "affiliation": "Northmere",
    }
    for extra_fields in ({}, {"coauthors": "Benno Quist"}):
        kb.add([row | extra_fields])
        assert kb.get_assignments() == before
        assert kb.export(details=True).affiliation.tolist() == ["Northmere", "", ""]


def test_record_from_another_database_updates_the_paper_and_keeps_its_ids(kb):
    first = FEN_PAPER | DOI | {"id": "p"}
    second = FEN_PAPER | DOI | {"id": "q", "year": 2021, "authors": "Crisk A; Quist B; Orrel T"}
    kb.add([first])
    before = kb.get_assignments()
    assert "0 new, 3 changed" in kb.add([second]).summary
    assert "0 new, 3 known" in kb.add([first]).summary
    assert kb.get_assignments() == before
    assert kb.export("papers")[["year", "authors"]].to_numpy().tolist() == [
        [2021, "; ".join(FEN_PAPER["authors"])]
    ]


def test_database_size_is_bounded_for_large_collaborations(run_cli):
    authors = [f"A. Quon{index}x" for index in range(3000)]
    with kbfeedback.KnowledgeBase("a.kb") as kb:
        kb.add([{"id": index, "title": f"Run {index}", "authors": authors} for index in range(3)])
        assert kb.export("coauthors").empty
    assert Path("a.kb").stat().st_size < 3_000_000 + BUNDLED_MODEL_PATH.stat().st_size


def test_output_tables_count_each_paper_once(run_cli):
    later_paper = FEN_PAPER | {
        "title": "Soil fungi of lowland fens",
        "year": 2022,
        "authors": "A. Crisk; Benno Quist",
    }
    pd.DataFrame([FEN_PAPER | {"id": "p"}, later_paper | {"id": "q"}]).to_csv("a.csv", index=False)
    pd.DataFrame([FEN_PAPER | {"id": "copy"}]).to_csv("b.csv", index=False)
    run_cli("kb", "add", "a.kb", "a.csv", "b.csv")
    for command in (["resolve", "a.csv", "b.csv"], ["kb", "export", "a.kb"]):
        people = parse_csv_rows(run_cli(*command, "--table", "people").stdout)
        assert [list(row.values())[1:6] for row in people] == [
            ["Ada Crisk", "2", "2020", "2022", "A. Crisk"],
            ["Benno Quist", "2", "2020", "2022", ""],
            ["Tavin Orrel", "1", "2020", "2020", ""],
        ]
        edges = parse_csv_rows(run_cli(*command, "--table", "coauthors").stdout)
        assert sorted(row["Weight"] for row in edges) == ["1", "1", "2"]
        assert {row[end] for row in edges for end in ("Source", "Target")} == {
            row["entity"] for row in people
        }
    rows = parse_csv_rows(run_cli("resolve", "a.csv", "b.csv", "--details").stdout)
    assert [(row["paper"], row["source"], row["row"]) for row in rows[2:6]] == [
        ("p", "a.csv", "2"),
        ("q", "a.csv", "3"),
        ("q", "a.csv", "3"),
        ("p", "b.csv", "2"),
    ]
    run_cli("kb", "feedback", "a.kb", "--about", "p/orrel_t", "--has", "email=t@example.org")
    assert "t@example.org" in run_cli("kb", "export", "a.kb", "--table", "people").stdout
    run_cli("resolve", "a.csv", "-o", "a.kb", fails="is a database")
    pd.DataFrame([FEN_PAPER | {"id": "q", "title": "Compilers"}]).to_csv("c.csv", index=False)
    run_cli("resolve", "a.csv", "c.csv", fails="stands for another paper in a.csv, row 3")


def test_reimport_into_format_1_adds_nothing(run_cli):
    shutil.copy(REPOSITORY_ROOT / "tests" / "fixtures" / "papers-1.kb", "old.kb")
    before = run_cli("kb", "export", "old.kb").stdout
    assert len(parse_csv_rows(before)) == 7
    assert (
        ": 0 new"
        in run_cli(
            "kb", "add", "old.kb", REPOSITORY_ROOT / "tests" / "fixtures" / "papers.csv"
        ).stdout
    )
    assert run_cli("kb", "export", "old.kb").stdout == before
    assert len(parse_csv_rows(run_cli("kb", "export", "old.kb", "--table", "papers").stdout)) == 3


def test_redirected_output_is_utf_8_and_a_truncated_write_fails(run_cli):
    Path("a.csv").write_text("name\n" + "".join(f"慕 Crisk{index}\n" for index in range(3000)))
    run_cli("kb", "add", "a.kb", "a.csv")
    env = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "cp1252"}

    def run_redirected(*arguments, max_file_size=resource.RLIM_INFINITY):
        """Run the CLI with stdout redirected to the file `out`, and return its exit code."""
        with Path("out").open("wb") as output_file:
            return subprocess.run(
                [sys.executable, "-m", "kbfeedback", *arguments],
                stdout=output_file,
                stderr=subprocess.PIPE,
                env=env,
                preexec_fn=lambda: resource.setrlimit(
                    resource.RLIMIT_FSIZE, (max_file_size, max_file_size)
                ),
            ).returncode

    assert run_redirected("kb", "show", "a.kb", "E1") == 0
    assert "慕" in Path("out").read_text()
    assert run_redirected("resolve", "a.csv", max_file_size=20_000) == 1


@pytest.mark.parametrize(
    "changed_fields",
    [
        {"title": "Soil bacteria of upland fens"},
        {"title": "Nitrogen uptake by rice roots"},
        {"title": "Soil fungi of upland fens: a review", "year": 2026},
    ],
)
def test_different_paper_with_the_same_id_is_rejected(kb, changed_fields):
    kb.add([FEN_PAPER | {"id": "Crisk2020"}])
    with pytest.raises(kbfeedback.InputError, match="already stands for"):
        kb.add([FEN_PAPER | {"id": "Crisk2020"} | changed_fields])
    assert (
        "3 changed"
        in kb.add([FEN_PAPER | {"id": "Crisk2020", "title": "Soil funghi of upland fens"}]).summary
    )


def test_reordered_authors_keep_their_ids_and_swapped_names_add_no_authors(kb):
    kb.add([FEN_PAPER | DOI | {"id": "p", "authors": "Wei Halvor; Wen Halvor"}])
    kb.add([FEN_PAPER | DOI | {"id": "p", "authors": "Wen Halvor; Wei Halvor"}])
    kb.add([FEN_PAPER | DOI | {"id": "q", "authors": "Wen, H.; Wei, H."}])
    kb.add([{"id": "p/halvor_w", "name": "Wei Halvor", "affiliation": "Northmere"}])
    assert kb.export(details=True)[["id", "name", "affiliation"]].to_numpy().tolist() == [
        ["p/halvor_w", "Wei Halvor", "Northmere"],
        ["p/halvor_w~2", "Wen Halvor", ""],
    ]
