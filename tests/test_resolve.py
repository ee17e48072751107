import json
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kbfeedback
from kbfeedback.datasets.scale import generate_single_canopy
from kbfeedback.features.initial_expansion import (
    compute_initial_expansion,
    select_initial_expansions,
)
from kbfeedback.readers.sources import read_source_mentions
from tests.factories import WEI_WANG_ROWS, build_mention_frame, group_ids_by_entity, parse_csv_rows


def test_namesakes_are_separated_by_content():
    assert group_ids_by_entity(kbfeedback.resolve(WEI_WANG_ROWS)) == [["c1", "c2"], ["f1", "f2"]]


def test_blank_fields_do_not_match():
    rows = [
        {"id": index, "name": "Jing Li", "venue": blank, "affiliation": blank}
        for index, blank in enumerate(["", "", "N/A", "N/A"])
    ]
    assert kbfeedback.resolve(rows).entity.nunique() == 4


def test_bylines_of_one_paper_are_separated_but_duplicate_records_are_merged():
    papers = [
        {"authors": "Wen Halvor; Wen Halvor; Ada Crisk", "title": "One"},
        {"authors": "W. Halvor; Ada Crisk", "title": "Two"},
    ]
    first, second, _, third, _ = kbfeedback.resolve(papers).entity
    assert first != second
    assert third in (first, second)
    duplicates = [{"id": id, "authors": "Wen Halvor; Wei Halvor", "title": "One"} for id in "ab"]
    assert group_ids_by_entity(kbfeedback.resolve(duplicates)) == [
        ["a/halvor_w", "b/halvor_w"],
        ["a/halvor_w~2", "b/halvor_w~2"],
    ]


def test_initials_are_expanded_from_coauthors_if_the_format_is_common():
    def make_row(id, name, coauthors, title):
        return {"id": id, "name": name, "coauthors": coauthors, "title": f"Moss growth {title}"}

    first_names = ("Wen", "Wilma", "Wojtek", "Wystan")
    full_rows = [
        make_row(first, f"{first} Halvor", "Ada Crisk", f"x{first}") for first in first_names
    ]
    initial_rows = [
        make_row(first.lower(), "W Halvor", f"{first} Halvor; Ada Crisk", first)
        for first in first_names
    ]
    resolved = kbfeedback.resolve(full_rows + initial_rows)
    assert group_ids_by_entity(resolved) == [[first, first.lower()] for first in first_names]
    assert list(resolved.name[4:]) == ["W Halvor"] * 4
    second_byline = make_row("twin", "Halvor, Wen", "W Halvor; Ada Crisk", "Wen.")
    assert ["Wen", "twin"] in group_ids_by_entity(
        kbfeedback.resolve([*full_rows, *initial_rows, second_byline])
    )
    expansions = list(map(compute_initial_expansion, read_source_mentions(initial_rows)))
    assert len(select_initial_expansions(dict(enumerate(expansions)))) == 4
    assert not select_initial_expansions(dict(enumerate(expansions[:2])))


@pytest.mark.parametrize(("size", "tolerance"), [(2000, 0.1), (20_000, 0.03)])
def test_large_canopy_with_one_venue_is_resolved_accurately(size, tolerance):
    rows = pd.DataFrame(generate_single_canopy(size, seed=3))
    resolved = kbfeedback.resolve(rows)
    assert resolved.entity.nunique() == pytest.approx(size / 10, rel=tolerance)
    assert kbfeedback.evaluate(resolved, rows).f1["b3"] > 1 - tolerance / 1.5


def test_paper_with_3000_authors_yields_3000_entities():
    authors = [f"{chr(65 + n % 26)}. Quon{n % 1300}x" for n in range(3000)]
    resolved = kbfeedback.resolve([{"authors": authors, "title": "A large collaboration"}])
    assert resolved.entity.nunique() == len(resolved) == 3000


def test_result_is_independent_of_row_order_and_label_columns(run_cli, reference_data_directory):
    source = reference_data_directory / "authors" / "pubmed.csv"
    run_cli("resolve", source, "-o", "entities.csv")
    rows = parse_csv_rows(source.read_text())
    random.Random(0).shuffle(rows)
    pd.DataFrame(rows).drop(columns=["canopy", "entity"]).to_csv("shuffled.csv", index=False)
    assert sorted(run_cli("resolve", "shuffled.csv").stdout.splitlines()) == sorted(
        Path("entities.csv").read_text().splitlines()
    )
    assert (
        json.loads(run_cli("evaluate", "entities.csv", source, "--json").stdout)["b3"]["f1"] > 0.9
    )


def test_evaluate_prints_scores_and_rejects_missing_predictions(run_cli):
    Path("predicted.csv").write_text("id,entity\n1,a\n2,a\n3,a\n4,b\n")
    Path("truth.csv").write_text("ID;Entity\n4;y\n3;y\n2;x\n1;x\n")
    assert run_cli("evaluate", "predicted.csv", "truth.csv").stdout.split()[4:] == (
        ["pairwise", "0.3333", "0.5000", "0.4000", "b3", "0.6667", "0.7500", "0.7059"]
    )
    Path("truth.csv").write_text("id,entity\n5,x\n")
    run_cli("evaluate", "predicted.csv", "truth.csv", fails="no predicted entity")


def test_api_trains_and_simulates(run_cli, synthetic_dataset, quick_config_path):
    frame = build_mention_frame(synthetic_dataset.mentions)
    kbfeedback.train(frame, quick_config_path).save("model.json")
    assert kbfeedback.evaluate(kbfeedback.resolve(frame, "model.json"), frame).f1["b3"] > 0.7
    episodes = kbfeedback.simulate(
        config=quick_config_path, canopies=["robinson_h"], trials=2, strategies=["fm"], jobs=1
    )
    assert len(episodes) == 8


def test_help_does_not_import_numerical_libraries():
    code = (
        "import sys; from kbfeedback.cli import main; "
        "main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    output_words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "simulate" in output_words
    assert not {"numba", "pandas", "lightgbm", "numpy"} & set(output_words)
