"""The effect of author identifiers and name frequency on resolution."""

import json
from pathlib import Path

import pandas as pd
import pytest

import kbfeedback
from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.text.identifiers import extract_orcid
from tests.factories import (
    ORCID_A,
    ORCID_B,
    build_mention_frame,
    group_ids_by_entity,
    parse_csv_rows,
)

TITLES = ("Soil fungi of upland fens", "A verified compiler", "Tides of the north", "Moss growth")


def make_rows(*overrides, **common_fields):
    """Return one row per dict in `overrides`, with the ids a, b, c and d."""
    return [
        {"id": id, "name": "Wei Wang", "title": title} | common_fields | fields
        for id, title, fields in zip("abcd", TITLES, overrides, strict=False)
    ]


SIMILAR = {
    "coauthors": "Ysolde Prack; Benno Quist",
    "affiliation": "Northmere",
    "venue": "Mycology",
}


@pytest.mark.parametrize(
    ("mentions", "expected"),
    [
        (make_rows({}, {}), "a b"),
        (make_rows({"name": "Kesia Lunt"}, {"name": "Kesia Lunt"}), "ab"),
        (make_rows({}, {}, **SIMILAR), "ab"),
        (make_rows({}, {}, title="Preface", year=2020), "a b"),
        (make_rows({"orcid": ORCID_A}, {"orcid": f"https://orcid.org/{ORCID_A}"}), "ab"),
        (make_rows({"orcid": ORCID_A}, {"orcid": ORCID_B}, **SIMILAR), "a b"),
        (make_rows({"name": "Mirel Dovask"}, {"name": "Mirel Antrobe"}, orcid=ORCID_A), "ab"),
        (make_rows({"name": "Bob Orrel"}, {"name": "Robert Orrel"}, orcid=ORCID_A), "ab"),
        (make_rows({}, {}, author_id="scopus:1"), "ab"),
        (make_rows({"author_id": "scopus:1"}, {"author_id": "scopus:2"}, **SIMILAR), "a b"),
        (make_rows({"author_id": "scopus:1"}, {"author_id": "dblp:2"}, **SIMILAR), "ab"),
        (make_rows({"author_id": "scopus:1"}, {"author_id": "scopus:2"}, orcid=ORCID_A), "ab"),
        (make_rows({"orcid": ORCID_A}, {"orcid": ORCID_B}, author_id="scopus:1"), "a b"),
        (make_rows({}, {}, {"name": "Otto Venn"}, orcid=ORCID_A), "ab c"),
        (make_rows({}, {"name": "Wei Zhang"}, orcid=ORCID_A), "a b"),
        (make_rows({}, {}, author_id="-1"), "a b"),
        (make_rows({"author_id": "7"}, {"author_id": "7.0"}), "ab"),
        (
            make_rows(
                {"orcid": ORCID_A}, {"author_id": 2}, {"author_id": 2, "orcid": ORCID_B}, **SIMILAR
            ),
            "a bc",
        ),
        (make_rows({}, {}, orcid=ORCID_A[:-1] + "8"), "a b"),
    ],
)
def test_resolve_and_knowledge_base_agree_on_expected_partition(kb, mentions, expected):
    expected = [list(ids) for ids in expected.split()]
    assert group_ids_by_entity(kbfeedback.resolve(mentions)) == expected
    for mention in mentions:
        kb.add([mention])
    assert group_ids_by_entity(kb.export()) == expected
    kb.rebuild()
    assert group_ids_by_entity(kb.export()) == expected


def test_mention_without_identifier_does_not_link_two_orcids():
    resolved = kbfeedback.resolve(make_rows({"orcid": ORCID_A}, {"orcid": ORCID_B}, {}, **SIMILAR))
    assert resolved.entity[0] != resolved.entity[1] and resolved.entity.nunique() == 2


def test_corrections_override_identifiers(kb):
    kb.add(make_rows({}, {}, {}, {"orcid": ORCID_B}, orcid=ORCID_A))
    kb.feedback({"about": "a", "not": {"paper": "b"}})
    kb.feedback({"same": ["a", "d"]})
    kb.rebuild()
    assert group_ids_by_entity(kb.export()) == [["a", "c", "d"], ["b"]]


def test_disowning_a_paper_keeps_other_mentions_with_the_orcid_together(kb):
    kb.add(make_rows({"orcid": ORCID_A}, {"orcid": ORCID_A}, {"orcid": ORCID_A}, {}, **SIMILAR))
    kb.feedback({"about": "E1", "not": {"paper": "b"}})
    assert group_ids_by_entity(kb.export()) == [["a", "c", "d"], ["b"]]


def test_identifier_on_two_bylines_of_a_paper_is_rejected_and_reported(run_cli):
    authors = [{"name": "Wen Halvor", "orcid": ORCID_A}, {"name": "W. Halvor", "orcid": ORCID_A}]
    Path("a.jsonl").write_text(json.dumps({"title": "Moss", "authors": authors}))
    result = run_cli("resolve", "a.jsonl", "--problems", "problems.csv")
    assert len({row["entity"] for row in parse_csv_rows(result.stdout)}) == 2
    assert "another author of the paper" in result.stderr
    assert len(parse_csv_rows(Path("problems.csv").read_text())) == 2


def test_ignore_ids_and_threshold_options_change_entity_count(run_cli):
    def count_entities(mentions, *options):
        pd.DataFrame(mentions).to_csv("a.csv", index=False)
        return len(
            {row["entity"] for row in parse_csv_rows(run_cli("resolve", "a.csv", *options).stdout)}
        )

    assert count_entities(make_rows({}, {}, author_id="scopus:1"), "--ignore-ids") == 2
    assert count_entities(make_rows({}, {}, orcid=ORCID_A), "--ignore-ids") == 1
    assert count_entities(make_rows({}, {}), "--threshold", 0.001) == 1
    assert count_entities(make_rows({}, {}, **SIMILAR), "--threshold", 0.99999) == 2
    run_cli("resolve", "a.csv", "--threshold", 1, fails="--threshold")


def make_orcid(number):
    """Return the ORCID that consists of `number` and its valid check digit."""
    candidates = (extract_orcid(f"{number:015d}{check_digit}") for check_digit in "0123456789X")
    return next(filter(None, candidates))


def test_train_accepts_partial_orcids_as_labels(run_cli, synthetic_dataset, quick_config_path):
    frame = build_mention_frame(synthetic_dataset.mentions)
    entity_numbers, _ = frame.entity.factorize()
    orcids = list(map(make_orcid, entity_numbers))
    frame.assign(orcid=pd.Series(orcids)[::2]).drop(columns="entity").to_csv("a.csv", index=False)
    arguments = [
        "train",
        "--data",
        "a.csv",
        "--config",
        quick_config_path,
        "-o",
        "model.json",
        "--jobs",
        1,
    ]
    run_cli(*arguments, fails="no author has an entity")
    run_cli(*arguments, "--labels", "orcid")
    assert kbfeedback.evaluate(kbfeedback.resolve(frame, "model.json"), frame).f1.b3 > 0.7


@pytest.mark.parametrize(
    ("name", "origin", "mention_count", "labelled_count"),
    [("vis", "raw/vis", 17_345, 17_125), ("scopus-china", "exports", 3887, 3887)],
)
def test_fetch_from_local_copy_loads_labelled_mentions(
    run_cli, reference_data_directory, name, origin, mention_count, labelled_count
):
    run_cli("fetch", name, "--from", reference_data_directory / origin)
    mentions = load_mentions(name)
    assert len(mentions) == mention_count
    assert sum(bool(mention.true_entity_id) for mention in mentions) == labelled_count
    assert not any(mention.byline.author_id for mention in mentions)
