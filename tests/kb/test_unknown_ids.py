"""A correction applies in full, waits in full, or is rejected."""

import json
from pathlib import Path

import pytest

from tests.factories import DAS_CSV


@pytest.fixture
def submit_correction(run_cli):
    """Create `a.kb`, and return a function that submits one correction to it through the CLI."""
    run_cli("kb", "add", "a.kb", DAS_CSV)

    def submit_as_file(correction, fails=None):
        Path("feedback.jsonl").write_text(json.dumps(correction))
        return run_cli("kb", "feedback", "a.kb", "--file", "feedback.jsonl", fails=fails)

    return submit_as_file


def dump_export_and_log(run_cli):
    return [run_cli("kb", command, "a.kb").stdout for command in ("export", "log")]


@pytest.mark.parametrize(
    "correction",
    [
        {"split": ["p4", "p55"]},
        {"split": ["p55", "p4"]},
        {"about": "E1", "split": ["p55"]},
        {"confirm": ["p4", "p55"]},
        {"about": "p1", "confirm": "p55"},
        {"about": "p1", "not": {"paper": "p4"}, "along": ["p5", "p55"]},
        {"about": "p1", "not": {"paper": ["p4", "p55"]}},
        {"about": "p1", "has": {"paper": "p55"}, "not": {"paper": "p4"}},
        {"about": "p1", "has": {"paper": "p55", "homepage": "x"}},
        {"about": {"mentions": ["p1", "p55"]}, "has": {"homepage": "x"}},
        {"about": {"entity": "E1", "mentions": ["p1", "p55"]}, "has": {"homepage": "x"}},
        {"different": [["p1", "p2"], ["p4", "p55"]]},
        {"same": [["p1", "p55"], "p9"]},
    ],
)
def test_partly_applicable_correction_is_rejected(run_cli, submit_correction, correction):
    expected = dump_export_and_log(run_cli)
    submit_correction(correction, fails="'p55'")
    assert dump_export_and_log(run_cli) == expected


def test_split_with_a_removed_mention_is_rejected(run_cli, submit_correction):
    run_cli("kb", "remove", "a.kb", "p5")
    run_cli("kb", "feedback", "a.kb", "--split", "p4", "p5", fails="no mention 'p5'")


@pytest.mark.parametrize(
    "correction",
    [
        {"about": "p1", "has": {"paper": ["p6", "p7"]}},
        {"about": "p1", "not": {"paper": "p6"}, "along": ["p7"]},
        {"about": "p6", "has": {"homepage": "x", "paper": "p4"}},
        {"same": ["p1", "p6"]},
    ],
)
def test_a_wholly_inapplicable_correction_waits(run_cli, submit_correction, correction):
    assert "waiting" in submit_correction(correction).stdout
    Path("later.csv").write_text("id,name,title\np6,Rajarshi Das,Moss\np7,Rajarshi Das,Ferns\n")
    assert "holds" in run_cli("kb", "add", "a.kb", "later.csv").stdout
    run_cli("kb", "verify", "a.kb")
