"""Reused keys, renumbered rows and incomplete author lists lose no stored data."""

from pathlib import Path

import pandas as pd
import pytest

from kbfeedback import InputError
from tests.factories import DAS_CSV, parse_csv_rows

TITLE = "Soil fungi of upland fens"
AUTHORS = ["Ada Crisk", "Benno Quist", "Tavin Orrel"]
MENTION_IDS = ["p1/crisk_a", "p1/orrel_t", "p1/quist_b"]


def format_bibtex_entry(key="Wang2020", author="Wei Wang and Ada Crisk", title=TITLE, **fields):
    fields = {"author": author, "title": title, "year": 2020} | fields
    body = ", ".join(f"{name}={{{value}}}" for name, value in fields.items())
    return f"@article{{{key}, {body}}}\n"


SHARED_ENTRIES = "".join(
    format_bibtex_entry(f"Venn{year}", "Otto Venn and Kesia Lunt", title, year=year)
    for year, title in [(2018, "Moss growth on granite walls"), (2019, "Lichens of the far north")]
)


def get_titles(run_cli):
    """Return the paper title of each mention in `k.kb`, by mention id."""
    rows = parse_csv_rows(run_cli("kb", "export", "k.kb", "--details").stdout)
    return {row["id"]: row["title"] for row in rows}


def get_mention_ids(kb):
    return [mention_id for mention_id, _ in kb.get_assignments()]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            {"doi": "10.5555/a"},
            {"doi": "10.5555/b", "title": "Compilers", "author": "Wei Wang and Benno Quist"},
        ),
        ({"doi": "10.5555/a"}, {"doi": "10.5555/b"}),
        ({}, {"title": "Register allocation in small compilers"}),
        ({"journal": "Port Review"}, {"journal": "Moss Letters"}),
        ({"year": 2015}, {"year": 2021}),
        ({}, {"title": f"Correction to: {TITLE}"}),
        ({}, {"title": f"{TITLE} in Norway"}),
        (
            {"title": "Effects of nitrogen on the growth of wheat in northern China"},
            {"title": "Effects of nitrogen on the growth of maize in northern China"},
        ),
        ({"title": "Editorial", "journal": "Fens"}, {"title": "Editorial", "journal": "Liver"}),
    ],
)
def test_reused_export_key_stores_both_papers(run_cli, first, second):
    Path("a.bib").write_text(SHARED_ENTRIES + format_bibtex_entry(**first))
    Path("b.bib").write_text(SHARED_ENTRIES + format_bibtex_entry(**second))
    run_cli("kb", "add", "k.kb", "a.bib")
    run_cli("kb", "add", "k.kb", "b.bib")
    titles = get_titles(run_cli)
    assert titles["Wang2020/wang_w"] == first.get("title", TITLE)
    assert titles["Wang2020~2/wang_w"] == second.get("title", TITLE)
    assert len(titles) == 8

    for name in ("b.bib", "a.bib"):
        assert ": 0 new, 6 known." in run_cli("kb", "add", "k.kb", name).stdout
    run_cli("kb", "add", "together.kb", "a.bib", "b.bib")
    for command in (["kb", "export", "together.kb"], ["resolve", "a.bib", "b.bib"]):
        assert {row["id"] for row in parse_csv_rows(run_cli(*command).stdout)} == titles.keys()


def test_reordered_duplicate_keys_keep_their_mention_ids(run_cli):
    entries = [
        format_bibtex_entry(),
        format_bibtex_entry(title="Register allocation in small compilers"),
    ]
    Path("a.bib").write_text("".join(entries))
    run_cli("kb", "add", "k.kb", "a.bib")
    expected = get_titles(run_cli)
    for content in ("".join(reversed(entries)), entries[1]):
        Path("a.bib").write_text(content)
        assert ": 0 new" in run_cli("kb", "add", "k.kb", "a.bib").stdout
        assert get_titles(run_cli) == expected


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ({}, "Soil funghi of upland fens"),
        ({}, f"{TITLE}: a review"),
        ({}, f"RETRACTED: {TITLE}"),
        ({}, "The soil fungi of the upland fens"),
        ({"doi": "10.5555/a"}, "Pilze im Hochmoor"),
    ],
)
def test_revised_entry_updates_its_paper(run_cli, fields, title):
    for entry in (format_bibtex_entry(**fields), format_bibtex_entry(title=title, **fields)):
        Path("a.bib").write_text(entry)
        run_cli("kb", "add", "k.kb", "a.bib")
    assert get_titles(run_cli) == {"Wang2020/crisk_a": title, "Wang2020/wang_w": title}


@pytest.mark.parametrize("index", [3, 4])
def test_inserted_row_with_renumbered_ids_is_rejected(kb, index):
    frame = pd.read_csv(DAS_CSV)
    kb.add(frame)
    kb.feedback({"split": ["p4"]})
    expected = kb.export(details=True)
    rows = frame.to_dict("records")
    rows.insert(index, rows[index] | {"title": "Swarm methods for tuning power grids"})
    with pytest.raises(InputError, match=f"'p{index + 1}' already stands for"):
        kb.add([row | {"id": f"p{number}"} for number, row in enumerate(rows, 1)])
    assert kb.export(details=True).equals(expected)


CONFERENCE_ROW = {"name": "Ada Crisk", "title": TITLE, "venue": "Fen Workshop", "year": 2019}
UNTITLED_ROW = {"name": "Ada Crisk", "affiliation": "Port Institute"}
JOURNAL_ROW = CONFERENCE_ROW | {"venue": "Journal of Mycology", "year": 2020}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([CONFERENCE_ROW], [JOURNAL_ROW, CONFERENCE_ROW]),
        ([CONFERENCE_ROW, JOURNAL_ROW], [JOURNAL_ROW]),
        ([UNTITLED_ROW], [UNTITLED_ROW | {"affiliation": "Third College"}, UNTITLED_ROW]),
        ([CONFERENCE_ROW], [CONFERENCE_ROW | {"name": "Benno Quist"}]),
        ([CONFERENCE_ROW | {"doi": "10.5555/a"}], [CONFERENCE_ROW | {"doi": "10.5555/b"}]),
    ],
)
def test_similar_row_under_a_reused_id_is_rejected(kb, before, after):
    kb.add([row | {"id": number} for number, row in enumerate(before, 1)])
    with pytest.raises(InputError, match="'1' already stands for"):
        kb.add([row | {"id": number} for number, row in enumerate(after, 1)])


def test_preprint_row_is_updated_to_its_published_version(kb):
    kb.add([CONFERENCE_ROW | {"id": 1}])
    assert "1 changed" in kb.add([JOURNAL_ROW | {"id": 1}]).summary


def import_paper(kb, authors, **options):
    """Import the paper p1 with `authors`, and return the summary of the change."""
    return kb.add([{"id": "p1", "title": TITLE, "authors": authors}], **options).summary


@pytest.mark.parametrize(
    "shorter_authors",
    [
        AUTHORS[:2],
        AUTHORS[::2],
        "Ada Crisk et al.",
        "Ada Crisk; Benno Qu",
        "Ada Crisk; Benno Quist; Tavin Or",
    ],
)
def test_shorter_author_list_removes_no_mentions(kb, shorter_authors):
    import_paper(kb, AUTHORS)
    expected = kb.export(details=True)
    assert "kept (--replace removes them)" in import_paper(kb, shorter_authors)
    assert kb.export(details=True).equals(expected)
    assert kb.verify()


@pytest.mark.parametrize(
    "authors",
    [
        "Ada Crisk; Otto Venn; Benno Quist; et al.",
        ["Ada Crisk", "Otto Venn", "Benno Quist", "others"],
        [{"name": name} for name in ("Ada Crisk", "Otto Venn", "Benno Quist", "others")],
    ],
)
def test_author_list_marked_as_truncated_removes_no_mentions(kb, authors):
    import_paper(kb, AUTHORS)
    import_paper(kb, authors)
    assert get_mention_ids(kb) == [*MENTION_IDS, "p1/venn_o"]


def test_alternating_old_and_new_author_lists_end_complete(kb):
    for authors in (AUTHORS[:2], AUTHORS, AUTHORS[:2], AUTHORS):
        import_paper(kb, authors)
    assert get_mention_ids(kb) == MENTION_IDS


@pytest.mark.parametrize(
    ("authors", "options"), [(AUTHORS[:2], {"replace": True}), ([*AUTHORS[:2], "Otto Venn"], {})]
)
def test_author_removed_by_an_import_is_restored_when_listed_again(kb, authors, options):
    import_paper(kb, AUTHORS)
    kb.feedback({"about": "p1/orrel_t", "has": {"homepage": "https://example.org/orrel"}})
    expected = kb.get_assignments()
    assert "removed: p1/orrel_t" in import_paper(kb, authors, **options)
    assert "p1/orrel_t" not in get_mention_ids(kb)
    assert "restored: p1/orrel_t" in import_paper(kb, AUTHORS)
    assert kb.get_assignments() == expected
    assert kb.show("p1/orrel_t")[0].values("homepage") == ["https://example.org/orrel"]
    assert len(kb.export("papers")) == 1
    assert kb.verify()


def test_author_removed_by_a_curator_stays_removed(kb):
    import_paper(kb, AUTHORS)
    kb.remove("p1/orrel_t")
    import_paper(kb, AUTHORS[:2], replace=True)
    import_paper(kb, AUTHORS)
    assert get_mention_ids(kb) == ["p1/crisk_a", "p1/quist_b"]


def test_truncated_download_changes_no_stored_paper(run_cli):
    records = [
        f"TY  - JOUR\nID  - r{number}\nAU  - Crisk, Ada\nAU  - Quist, Benno\nTI  - {title}\nER  - \n"
        for number, title in enumerate(["Moss on granite", "Lichens of the north", TITLE])
    ]
    content = "".join(records)
    Path("a.ris").write_text(content)
    run_cli("kb", "add", "k.kb", "a.ris")
    expected = get_titles(run_cli)
    for length in range(len(content) - len(records[-1]) + 7, len(content) - 5, 6):
        Path("a.ris").write_text(content[:length])
        assert "ends within this record" in run_cli("kb", "add", "k.kb", "a.ris").stderr
        assert get_titles(run_cli) == expected


def test_truncated_medline_record_is_skipped(run_cli):
    content = "".join(
        f"PMID- {number}\nTI  - {title}\nFAU - Prack, Ysolde\nAD  - Caldwick\nSO  - Moss Lett.\n\n"
        for number, title in enumerate(["Moss on granite", "Lichens of the north", TITLE], 1)
    )
    Path("a.txt").write_text(content)
    run_cli("kb", "add", "k.kb", "a.txt")
    expected = run_cli("kb", "export", "k.kb", "--details").stdout
    for suffix in ("olde", "wick"):
        Path("a.txt").write_text(content.rpartition(suffix)[0])
        assert "ends within this record" in run_cli("kb", "add", "k.kb", "a.txt").stderr
        assert run_cli("kb", "export", "k.kb", "--details").stdout == expected


def test_exports_without_keys_do_not_overwrite_each_other(run_cli):
    for name, address in (("a.ris", "Caldwick University"), ("b.ris", "Port Institute")):
        Path(name).write_text(
            f"TY  - JOUR\nAU  - Crisk, Ada\nTI  - {TITLE}\nPY  - 2020\nAD  - {address}\nER  - \n"
        )
        run_cli("kb", "add", "k.kb", name)
    for name in ("a.ris", "b.ris"):
        assert ": 0 new, 1 known." in run_cli("kb", "add", "k.kb", name).stdout
    Path("a.ris").write_text(Path("a.ris").read_text().replace("Caldwick", "Northmere"))
    run_cli("kb", "add", "k.kb", "a.ris")
    assert "Northmere University" in run_cli("kb", "export", "k.kb", "--table", "people").stdout
