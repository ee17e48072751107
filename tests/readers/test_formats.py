"""Detection and parsing of each database's export format."""

import gzip
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kbfeedback
from kbfeedback.readers.sources import read_source_mentions, read_sources
from kbfeedback.text.names import parse_name
from tests.factories import parse_csv_rows, read_without_provenance
from tests.readers.samples import (
    DOI,
    EMAIL,
    FIRST_AFFILIATION,
    ORCID,
    SAMPLES_BY_FORMAT,
    SECOND_AFFILIATION,
    TITLE,
    VENUE,
)


@pytest.mark.parametrize("format_name", SAMPLES_BY_FORMAT)
def test_format_is_detected_by_content_and_fields_are_assigned_per_author(run_cli, format_name):
    text, populated_columns = SAMPLES_BY_FORMAT[format_name]
    Path("export").write_bytes(gzip.compress(text.encode()))
    result = run_cli("resolve", "export", "--details")
    assert f"export: {format_name.partition(',')[0]}; 1 paper, 2 bylines; fields: " in result.stderr
    assert "invalid record" not in result.stderr
    rows = parse_csv_rows(result.stdout)
    assert [(parse_name(row["name"]).canopy, row["position"]) for row in rows] == [
        ("crisk_a", "1"),
        ("quist_b", "2"),
    ]
    assert {(row["title"], row["venue"], row["year"]) for row in rows} == {(TITLE, VENUE, "2020")}
    expected = {
        "doi": [DOI, DOI],
        "affiliation": [FIRST_AFFILIATION, SECOND_AFFILIATION],
        "email": [EMAIL, ""],
        "orcid": [ORCID, ""],
    }
    for column, values in expected.items():
        expected_values = values if column in populated_columns else ["", ""]
        assert [row[column].rstrip(".") for row in rows] == expected_values
    expected_id_count = 2 if "author_id" in populated_columns else 0
    assert len({row["author_id"] for row in rows} - {""}) == expected_id_count


def test_same_paper_in_every_format_is_deduplicated(run_cli):
    paths = [Path(f"export-{index}") for index in range(len(SAMPLES_BY_FORMAT))]
    for path, (text, _) in zip(paths, SAMPLES_BY_FORMAT.values(), strict=True):
        path.write_text(text)
    run_cli("kb", "add", "batch.kb", *paths)
    for path in paths * 2:
        run_cli("kb", "add", "incremental.kb", path)
    for command in (
        ["resolve", *paths],
        ["kb", "export", "batch.kb"],
        ["kb", "export", "incremental.kb"],
    ):
        crisk, quist = parse_csv_rows(run_cli(*command, "--table", "people").stdout)
        assert (crisk["papers"], crisk["orcid"], crisk["emails"]) == ("1", ORCID, EMAIL)
        (paper,) = parse_csv_rows(run_cli(*command, "--table", "papers").stdout)
        assert paper["entities"] == f"{crisk['entity']}; {quist['entity']}"
    assert len(parse_csv_rows(run_cli("resolve", *paths).stdout)) == 2 * len(paths)


UNSUPPORTED_EXPORTS = {
    "springer.csv": "no separator",
    "acm.enw": "unknown format",  # EndNote tagged
    "endnote.xml": "supported: PubMed XML",
    "citesource.ris": "unknown format",  # RIS without TY lines
}
"""The exports that have no reader, each with a part of the message that refuses it."""
PUBLISH_OR_PERISH_EXPORT = "publish-or-perish.csv"


def test_real_exports_have_expected_record_and_byline_counts(reference_data_directory):
    """docs/formats.md explains each count that differs from the index."""
    extra_bylines = {"pubmed.csv": 16, "wos-iot-4.txt": 1, "wos.xlsx": 1, "dspace.csv": 14}
    extra_bylines |= {"scopus-denmark.csv": 1, "scopus-indonesia.csv": 5, "wos-iot-5.txt": -2}
    for row in pd.read_csv(
        reference_data_directory / "exports" / "index.tsv", sep="\t"
    ).itertuples():
        path = reference_data_directory / "exports" / row.file
        if row.file in UNSUPPORTED_EXPORTS:
            with pytest.raises(kbfeedback.InputError, match=UNSUPPORTED_EXPORTS[row.file]):
                kbfeedback.read(path)
            continue
        records = read_sources([path])[0].records
        if row.file != PUBLISH_OR_PERISH_EXPORT:
            byline_count = sum(len(record.authors) for record in records)
            assert byline_count == row.bylines + extra_bylines.get(row.file, 0), path
        assert all(record.title for record in records)
        assert len(records) > 0.89 * row.records


@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="Publish or Perish has no reader, and some of its author lists are read as one name",
)
def test_publish_or_perish_export_has_expected_byline_count(reference_data_directory):
    index = pd.read_csv(
        reference_data_directory / "exports" / "index.tsv", sep="\t", index_col="file"
    )
    records = read_sources([reference_data_directory / "exports" / PUBLISH_OR_PERISH_EXPORT])[
        0
    ].records
    assert sum(len(record.authors) for record in records) == index.bylines[PUBLISH_OR_PERISH_EXPORT]


def test_bibtex_handles_macros_comments_crossrefs_and_duplicates(run_cli):
    Path("refs.bib").write_text(
        r"""@string{ac = "Crisk, Ada"} @string{bq = {Quist, Benno}}
        @inproceedings{key, author = ac # " and " # bq, % who, and when = 1
          % year = {1999},
          title = {Fitting \texttt{lme4} in \href{u}{C\# text}}, title = {Again}, crossref = {Book}}
        @proceedings{book, title = {Fen Days}, year = 2020}
        @article{key, author = {family=Halmodi, given=Zsolt}, title = "A 5% share", date = {2021-01}}
        @article{broken, author = {Venn, Otto"""
    )
    mentions = kbfeedback.read("refs.bib")[["id", "name", "title", "venue", "year"]]
    assert mentions.to_numpy().tolist() == [
        ["key/crisk_a", "Crisk, Ada", "Fitting lme4 in C# text", "Fen Days", 2020],
        ["key/quist_b", "Quist, Benno", "Fitting lme4 in C# text", "Fen Days", 2020],
        ["key~2/halmodi_z", "Halmodi, Zsolt", "A 5% share", "", 2021],
    ]


@pytest.mark.parametrize(
    "authors",
    [
        '["J\\u00fcrgen Orrel", "Ada Crisk"]',
        "[{'name': 'Jürgen Orrel'}, {'name': 'Ada Crisk'}]",
        np.array(["Jürgen Orrel", "Ada Crisk"]),
    ],
    ids=["json", "pandas", "numpy"],
)
def test_list_literal_or_array_is_parsed_as_list(authors):
    expected = read_without_provenance([{"authors": ["Jürgen Orrel", "Ada Crisk"]}])
    pd.testing.assert_frame_equal(
        read_without_provenance([{"authors": authors, "year": pd.NA, "title": pd.NA}]), expected
    )


def test_escaped_line_break_in_workbook_cell_separates_authors(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["authors"])
    workbook.active.append(["Ada Crisk_x000D_\nBenno Quist"])
    workbook.save(tmp_path / "a.xlsx")
    assert list(read_without_provenance(tmp_path / "a.xlsx").name) == ["Ada Crisk", "Benno Quist"]


def test_unbalanced_quotes_in_tab_separated_cell_are_text(tmp_path):
    titles = ['"Moss" and ferns', '"Moss and ferns', 'On a 5"']
    path = tmp_path / "a.tsv"
    path.write_text("title\tname\n" + "".join(f"{title}\tAda Crisk\n" for title in titles))
    assert list(read_without_provenance(path).title) == titles


def test_data_frame_string_index_supplies_ids():
    frame = pd.DataFrame({"name": "Ada Crisk"}, index=["m1", "m2"])
    assert list(read_without_provenance(frame).id) == ["m1", "m2"]
    assert list(read_without_provenance(frame.rename_axis("id")).id) == ["m1", "m2"]


def test_abbreviated_particle_is_not_parsed_as_initial():
    mentions = read_without_provenance([{"name": "Ada Crisk", "coauthors": "v. Tholm, Walter"}])
    assert mentions.coauthors[0] == "v. Tholm, Walter"


def test_mononym_before_conjunction_is_separate_author():
    assert len(read_without_provenance([{"authors": "Suwarnadi and Ada Crisk"}])) == 2


def test_dialect_is_detected_in_data_frame():
    text, _ = SAMPLES_BY_FORMAT["Scopus CSV"]
    mentions = read_without_provenance(pd.read_csv(io.StringIO(text)))
    assert list(mentions.author_id) == ["scopus:11", "scopus:12"]


def test_placeholder_id_is_ignored_and_repeated_pmid_is_paper_id():
    rows = [
        {"PMID": pmid, "name": name} for pmid in ("NA", 7) for name in ("Ada Crisk", "Benno Quist")
    ]
    mentions = read_without_provenance(rows)
    assert list(mentions.id[2:]) == ["7/crisk_a", "7/quist_b"]
    assert mentions.id.is_unique and mentions.paper.nunique() == 3


def test_invalid_records_are_skipped_until_rejection_threshold(run_cli):
    valid_rows = "".join(f"Ada Crisk,Moss {index},2019\n" for index in range(30))
    invalid_rows = (
        'Ada Crisk,"Open,2019\nCrisk, Ada,Ferns,2019\n,Nobody,2019\nAda Crisk,Dated,3/4/19\n'
    )
    Path("a.csv").write_text(f"name,title,year\n{invalid_rows}{valid_rows}")
    result = run_cli("resolve", "a.csv", "--problems", "problems.csv")
    assert len(parse_csv_rows(result.stdout)) == 31
    assert "4 invalid records, of which 3 left out" in result.stderr
    assert "row 2: check" in result.stderr
    problems = [
        (row["row"], row["left_out"]) for row in parse_csv_rows(Path("problems.csv").read_text())
    ]
    assert problems == [("2", "True"), ("3", "True"), ("4", "True"), ("5", "False")]
    Path("a.csv").write_text("name,title,year\n" + "Ada Crisk,Dated,3/4/19\n" * 10 + valid_rows)
    run_cli("resolve", "a.csv", fails="row 2: cannot tell the year from '3/4/19'")


@pytest.mark.parametrize("source", [["Ada Crisk"], {"name": "Ada Crisk"}, None, [None]], ids=str)
def test_unsupported_source_type_raises_input_error(source):
    with pytest.raises(kbfeedback.InputError, match="expected a"):
        kbfeedback.resolve(source)


SYNTAX_FRAGMENTS = [
    *"{}[]()\"',;|#%\\=<>/\t\n -",
    "",
    "null",
    "7",
    "[]",
    "{}",
    " and ",
    "  - ",
    "\\href",
]


@pytest.mark.parametrize("format_name", SAMPLES_BY_FORMAT)
@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(SYNTAX_FRAGMENTS)),
        max_size=4,
    )
)
def test_fuzzed_export_gives_valid_mentions_or_input_error(tmp_path_factory, format_name, edits):
    text, _ = SAMPLES_BY_FORMAT[format_name]
    for relative_offset, length, replacement in edits:
        offset = int(relative_offset * len(text))
        text = text[:offset] + replacement + text[offset + length :]
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_text(text)
    with suppress(kbfeedback.InputError):
        mentions = read_source_mentions(path)
        assert all(mention.name for mention in mentions)
        assert len({mention.id for mention in mentions}) == len(mentions)


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("@a{k,author={Ada Crisk}} @a{,author={B Quist},journal={Gut}}", "venue", ["", "Gut"]),
        ("@a{k,author={{Barnes, Noble, and Co} and Ada Andía}}", "is_group", [True, False]),
        (
            "AU\tTI\tEM\nWu, C.; Hung, S.\tT\tchihchungwu@example.org",
            "email",
            ["chihchungwu@example.org", ""],
        ),
        (
            "AU\tTI\tC1\nWu, C.\tT\t[Wu, C.] Inst [IIB], Madrid",
            "affiliation",
            ["Inst [IIB], Madrid"],
        ),
        (
            "TY  - JOUR\nAU  - Wu, C\nAU  - Li, A\nAD  - Here\nThere\nER  - ",
            "affiliation",
            ["", ""],
        ),
        ('name\ttitle\tyear\nWu C\t"Moss\tferns"\t２０２０', "year", [2020]),
        (SAMPLES_BY_FORMAT["Scopus CSV"][0] * 3 + "Exported today", "position", [1, 2]),
        ("TY\xa0 – JOUR\nAU\xa0 – Wu, C", "name", ["Wu, C"]),
        ("PMID- 1\nAD  - Here\nAU  - Wu C\nAU  - Li A", "affiliation", ["Here", ""]),
        (
            'PMID,Authors,Journal/Book\n1,"Lang FU; Study of A, B and C.",J',
            "name",
            ["Lang, F U", "Study of A, B and C"],
        ),
    ],
)
def test_ambiguous_fields_are_not_assigned_to_wrong_author(run_cli, text, column, expected):
    Path("export").write_text(text)
    assert list(read_without_provenance("export")[column]) == expected
