"""Files that release d25ace8 wrote must produce the same results as in that release.

`tests/fixtures/write_release_fixtures.py` wrote the files and the `*.expected.json` snapshots.
"""

import json
import shutil

import pytest

import kbfeedback
from tests.factories import FIXTURE_DIRECTORY
from tests.fixtures import snapshots

RELEASE_DIRECTORY = FIXTURE_DIRECTORY / "release-d25ace8"
MODEL_PATH = RELEASE_DIRECTORY / "model-3.json"


def load_snapshot(name):
    return json.loads((RELEASE_DIRECTORY / f"{name}.expected.json").read_text())


EXPECTED_KB = load_snapshot("knowledge-base-3")


@pytest.fixture
def released_kb(tmp_path):
    with snapshots.open_copy(RELEASE_DIRECTORY / "knowledge-base-3.kb", tmp_path) as kb:
        yield kb


def test_knowledge_base_fixture_has_every_status():
    expected = {"holds", "unclear", "waiting", "no owner", "no effect", "overruled", "undone"}
    assert set(EXPECTED_KB["statuses"].values()) == expected


def test_knowledge_base_reports_as_released(released_kb):
    for section, actual in snapshots.describe_knowledge_base(released_kb).items():
        assert actual == EXPECTED_KB[section], section
    assert released_kb.verify()


def test_format_4_reports_as_the_format_3_that_it_was_migrated_from(tmp_path):
    with snapshots.open_copy(FIXTURE_DIRECTORY / "knowledge-base-4.kb", tmp_path) as kb:
        for section, actual in snapshots.describe_knowledge_base(kb).items():
            assert actual == EXPECTED_KB[section], section
        assert kb.verify()


@pytest.mark.parametrize("number", EXPECTED_KB["after_undo"])
def test_correction_is_undone_as_released(released_kb, number):
    released_kb.undo(int(number))
    assert snapshots.describe_state(released_kb) == EXPECTED_KB["after_undo"][number]
    assert released_kb.verify()


def test_knowledge_base_is_restored_and_rebuilt_as_released(released_kb):
    released_kb.remove("e2", restore=True)
    released_kb.rebuild()
    assert snapshots.describe_state(released_kb) == EXPECTED_KB["after_restore_and_rebuild"]
    assert released_kb.verify()


def test_model_gives_the_released_partitions():
    actual = snapshots.describe_model(MODEL_PATH, RELEASE_DIRECTORY / "mentions.csv")
    assert actual == load_snapshot("model-3")


def test_results_are_reported_as_released(run_cli):
    shutil.copytree(RELEASE_DIRECTORY / "results-2", "results")
    assert "mcguire" in run_cli("report", "--data", "rexa-synthetic", "--results", "results").stdout
    assert snapshots.describe_results("results") == load_snapshot("results-2")


def test_interrupted_linking_store_resumes_as_released(tmp_path):
    expected = load_snapshot("linking-store-2")
    store_path = str(shutil.copy(RELEASE_DIRECTORY / "linking-store-2.db", tmp_path))
    assert snapshots.describe_linking_store(store_path) == expected["before"] != expected["after"]
    inputs = RELEASE_DIRECTORY / "mentions.jsonl", RELEASE_DIRECTORY / "pages.jsonl"
    assert snapshots.to_records(kbfeedback.link(*inputs, store=store_path)) == expected["links"]
    assert snapshots.describe_linking_store(store_path) == expected["after"]
