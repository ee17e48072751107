"""Table containers, generated ids and error messages for invalid input."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import kbfeedback
from tests.factories import parse_csv_rows, read_without_provenance

REFERENCE_CSV = """id,name,coauthors,title,venue,year
007,Tavin Orrel,Ysolde Prack; Ada Crisk,"Soil fungi, a survey",Mycology,2019
008,NA,,Null results,,
009,T. Orrel,Ysolde Prack,Fungi of the soil,Mycology,2020
"""
ROWS = [list(row.values()) for row in parse_csv_rows(REFERENCE_CSV)]
HEADER = list(parse_csv_rows(REFERENCE_CSV)[0])


def format_delimited(separator):
    return pd.DataFrame(ROWS, columns=HEADER).to_csv(sep=separator, index=False)


FILE_VARIANTS = {
    "semicolons": format_delimited(";"),
    "tabs": format_delimited("\t"),
    "excel": "\ufeffsep=;\r\n" + format_delimited(";").replace("\n", "\r\n"),
    "old mac": REFERENCE_CSV.replace("\n", "\r"),
    "title and empty rows": "Authors\n\n" + REFERENCE_CSV.replace("\n", "\n,,,\n\n"),
    "heading aliases": REFERENCE_CSV.replace(
        ",".join(HEADER), "ID, Author Name ,Co-Authors,Article Title,JOURNAL,Publication_Year"
    ),
    "dates": REFERENCE_CSV.replace("2019", "2019.0").replace("2020", "31/12/2020"),
    "placeholders": REFERENCE_CSV.replace(",,Null results,,", ",N/A,Null results,null,n.d."),
    "repeated rows": REFERENCE_CSV + REFERENCE_CSV,
    "json lines": "".join(json.dumps(row) + "\n\n" for row in parse_csv_rows(REFERENCE_CSV)),
}


@pytest.fixture
def expected_frame(run_cli):
    Path("reference.csv").write_text(REFERENCE_CSV)
    return read_without_provenance("reference.csv")


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_reads_same_as_reference_csv(expected_frame, variant):
    Path("saved.txt").write_bytes(FILE_VARIANTS[variant].encode())
    pd.testing.assert_frame_equal(read_without_provenance("saved.txt"), expected_frame)
    assert list(expected_frame.id) == ["007", "008", "009"]
    assert expected_frame.name[1] == "NA"


def test_workbook_and_data_frame_read_same_as_reference_csv(expected_frame):
    workbook = openpyxl.Workbook()
    for row in (["Our authors"], [], HEADER):
        workbook.active.append(row)
    for *cells, year in ROWS:
        workbook.active.append([*cells, float(year) if year else ""])
    workbook.create_sheet("Notes").append(["nothing"])
    workbook.save("workbook.xlsx")
    pd.testing.assert_frame_equal(read_without_provenance("workbook.xlsx"), expected_frame)
    pd.testing.assert_frame_equal(read_without_provenance(expected_frame), expected_frame)


def test_bibtex_latex_and_string_macros_are_converted(run_cli):
    Path("refs.bib").write_text(
        r"""@string{myc = "Mycology"}
        @Article{key, AUTHOR = {A. {Torvado de Brisa} AND Kerz\H{o}, Sandrel and
        {Moss and Fern Consortium} and others}, title = {{DNA} \& 5% of soil}, journal = myc, year = 2019}"""
    )
    mentions = kbfeedback.read("refs.bib")
    assert list(mentions.name) == [
        "A. Torvado de Brisa",
        "Kerző, Sandrel",
        "Moss and Fern Consortium",
    ]
    assert mentions.iloc[0][["title", "venue", "year"]].tolist() == [
        "DNA & 5% of soil",
        "Mycology",
        2019,
    ]


def test_generated_ids_are_unique_and_independent_of_record_order():
    papers = [
        {"authors": "Wen Halvor; Wen Halvor; Ada Crisk", "title": "One"},
        {"authors": ["W. Halvor"], "title": "Two"},
    ]
    ids = list(kbfeedback.read(papers).id)
    assert len(set(ids)) == 4
    assert (
        list(kbfeedback.read([{"name": "New Person"}, *reversed(papers)]).id)[1:]
        == ids[3:] + ids[:3]
    )


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.csv", b"", "the file is empty"),
        ("a.enw", b"%0 Journal Article\n%A Crisk, Ada", "a.enw: unknown format"),
        ("a.pdf", b"%PDF-1.7\n\xff", "a.pdf: unknown format"),
        (
            "a.xml",
            b"<records><record/></records>",
            "unknown format: XML with root element <records>",
        ),
        ("a.xml", b"<dblp><article>", "not well-formed"),
        ("a.xml", b'<!DOCTYPE dblp [<!ENTITY a SYSTEM "a.xml">]><dblp>&a;</dblp>', "entities"),
        ("a.csv.gz", b"\x1f\x8b\x08", "cannot unpack"),
        ("a.csv", b"Item Title,Item DOI,Authors\nMoss,,Ada CriskBenno Quist", "no separator"),
        ("a.csv", b"who,title\nA,B", "no header row"),
        ("a.csv", b"name,title\nAda Crisk,A\n,B", "a.csv, row 3: the name is missing"),
        ("a.csv", b"name,title\nCrisk, Ada,A", "a.csv, row 2: 3 cells"),
        ("a.csv", b'name,title\nAda Crisk,"A\nBenno Quist,B', "a.csv, row 2: check the quotes"),
        ("a.csv", b"name,year\nAda Crisk,3/4/19", "a.csv, row 2: cannot tell the year"),
        ("a.csv", b"id,name\n1,Ada Crisk\n1,Benno Quist", "a.csv, row 3: the id '1'"),
        ("a.csv", b"name,Name\nA,B", "two columns"),
        ("a.csv", b"name\nKerz\xf6", "a.csv, line 2: the encoding is not UTF-8"),
        ("a.csv", b"name\n" + b"x" * 2000, "has 2,000 characters; the limit is 1,000"),
        ("a.jsonl", b'{"name": "A"}\n{"name": ', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", b'{"name": "\\ud800"}', "a.jsonl, line 1"),
        ("a.xlsx", b"name", "not a readable XLSX"),
        ("a.bib", b"\n@article{a, author = {A}\n@article{b, author={B}}", "a.bib, line 2"),
    ],
)
def test_invalid_input_reports_error_and_preserves_output_file(
    run_cli, file_name, content, message
):
    Path(file_name).write_bytes(content)
    Path("out.csv").write_text("before")
    run_cli("resolve", file_name, "-o", "out.csv", fails=message)
    assert Path("out.csv").read_text() == "before"


def test_formula_like_ids_are_escaped_and_round_trip(run_cli):
    Path("a.jsonl").write_text(
        "".join(
            json.dumps({"id": mention_id, "name": "A Crisk"}) + "\n"
            for mention_id in ("=1+1", "'=2", "-3")
        )
    )
    run_cli("resolve", "a.jsonl", "--details", "-o", "out.csv")
    assert [row["id"] for row in parse_csv_rows(Path("out.csv").read_text())] == [
        "'=1+1",
        "''=2",
        "'-3",
    ]
    assert list(kbfeedback.read("out.csv").id) == ["=1+1", "'=2", "-3"]
    run_cli("resolve", "a.jsonl", "-o", "a.jsonl", fails="also an input")


def test_inverted_name_format_is_detected_per_source():
    rows = [{"author": "Zabarte Olmedín, Irune Maria"}, {"author": "Crisk, Ada; Quist, Benno"}]
    assert len(kbfeedback.read(rows)) == 3
    assert len(kbfeedback.read([{"authors": "Ada Crisk, Benno Quist"}])) == 2
