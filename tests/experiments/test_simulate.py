"""The `simulate`, `train` and `report` commands, end to end."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from kbfeedback.experiments.grafting.model import load_grafting_model
from tests.conftest import REPOSITORY_ROOT
from tests.factories import build_mention_frame, compile_latex, parse_csv_rows, wait_until

RESULTS_DIRECTORY = Path("results/rexa-synthetic")
TRIALS_PATH = RESULTS_DIRECTORY / "trials.csv"
COMMAND = [sys.executable, "-m", "kbfeedback"]


@pytest.fixture
def simulate(run_cli, quick_config_path):
    """A function that runs `simulate` with the quick config and one job."""
    return partial(run_cli, "simulate", "--config", quick_config_path, "--jobs", 1)


def test_report_statistics_match_the_simulated_trials(run_cli, simulate):
    assert "synthetic" in simulate("--canopy", "allen_d", "--trials", 6).stdout
    rows = pd.read_csv(TRIALS_PATH)
    assert len(rows) == 6 * 2 * 2 * 4
    assert set(rows.dataset) == {"rexa-synthetic"}
    assert (rows.groupby("trial").initial_edits.nunique() == 1).all()
    assert "synthetic data" in run_cli("report").stdout
    assert (
        len(list(RESULTS_DIRECTORY.glob("*.png")))
        == len(list(RESULTS_DIRECTORY.glob("*.pdf")))
        == 1 + 4
    )

    rounds = rows.set_index(["experiment", "scheme", "strategy", "trial"]).rounds.sort_index()
    cells = parse_csv_rows(run_cli("report", "--format", "csv").stdout)
    assert len(cells) == 12
    assert any(cell["t"] for cell in cells)
    for cell in cells:
        baseline = rounds[cell["experiment"], cell["scheme"], cell["baseline"]]
        fm = rounds[cell["experiment"], cell["scheme"], "fm"]
        assert float(cell["mean_difference"]) == pytest.approx((baseline - fm).mean(), abs=1e-6)
        if (baseline - fm).nunique() == 1:
            assert cell["t"] == cell["p"] == ""
        else:
            assert (float(cell["t"]), float(cell["p"])) == pytest.approx(
                tuple(stats.ttest_rel(baseline, fm))
            )


def test_simulated_canopy_is_held_out_from_its_model(run_cli, simulate, quick_config_path):
    run_cli("train", "--config", quick_config_path, "--jobs", 1)
    assert "threshold" in run_cli("tune-threshold", "--config", quick_config_path).stdout
    simulate("--trials", 1, "--strategy", "fm", "--experiment", "title", "--scheme", "detailed")
    models = {
        model.fingerprint: model
        for model in map(load_grafting_model, RESULTS_DIRECTORY.rglob("fold-*.json"))
    }
    rows = parse_csv_rows(TRIALS_PATH.read_text())
    assert len(rows) == 8
    for row in rows:
        model = models[row["model"]]
        assert row["canopy"] not in model.trained_on + model.tuned_on
        assert model.tuned_on
        assert not set(model.trained_on) & set(model.tuned_on)


def test_rerun_keeps_compatible_rows_and_archives_incompatible_ones(run_cli, simulate):
    simulate("--canopy", "robinson_h")
    simulate("--canopy", "mcguire_j")
    original_trials = TRIALS_PATH.read_text()
    assert {row["canopy"] for row in parse_csv_rows(original_trials)} == {"robinson_h", "mcguire_j"}
    assert "moved to" in simulate("--canopy", "robinson_h", "--seed", 1).stderr
    assert {row["canopy"] for row in parse_csv_rows(TRIALS_PATH.read_text())} == {"robinson_h"}
    assert (RESULTS_DIRECTORY / "earlier-1" / "trials.csv").read_text() == original_trials
    with TRIALS_PATH.open("a") as file:
        file.write(original_trials.splitlines()[1] + "\n")
    run_cli("report", fails="other data, models or settings")


def test_killed_run_resumes_to_identical_bytes_with_another_job_count(simulate, quick_config_path):
    grid_options = ["--canopy", "allen_d", "--trials", "30"]
    command = [*COMMAND, "simulate", "--config", quick_config_path, "--jobs", "2", *grid_options]
    with subprocess.Popen(command, env=os.environ | {"PYTHONHASHSEED": "7"}) as process:
        wait_until(lambda: TRIALS_PATH.exists() or process.poll() is not None, timeout_seconds=900)
        assert TRIALS_PATH.exists()
        process.send_signal(signal.SIGKILL)
    assert 0 < len(parse_csv_rows(TRIALS_PATH.read_text())) < 480
    assert "episodes were run before" in simulate(*grid_options).stderr
    simulate(*grid_options, "--results", "uninterrupted")
    assert TRIALS_PATH.read_bytes() == Path("uninterrupted/trials.csv").read_bytes()


def test_capped_episode_adds_misassigned_mentions_to_rounds(run_cli, quick_config_path):
    Path("capped.yaml").write_text(
        quick_config_path.read_text().replace("trials: 3", "trials: 1, cap: 2")
    )
    run_cli("simulate", "--config", "capped.yaml", "--canopy", "lee_l", "--jobs", 1)
    rows = pd.read_csv(TRIALS_PATH)
    assert not rows.converged.any()
    assert rows.rounds.between(10, 2 + 216).all()
    assert "100.0%" in run_cli("report", "--format", "markdown").stdout


def test_report_has_a_separate_table_for_kb_strategies(run_cli, simulate):
    simulate("--canopy", "allen_d")
    report_before = run_cli("report", "--format", "markdown").stdout
    simulate("--canopy", "allen_d", "--strategy", "fm+", "--strategy", "pairs", "--trials", 1)
    report_after = run_cli("report", "--format", "markdown").stdout
    assert report_after.partition("**Table 5")[0] == report_before.partition("![")[0]
    assert "fm+ | whole grid" in report_after
    rows = pd.read_csv(TRIALS_PATH)
    kb_rows = rows[rows.strategy.isin(["fm+", "pairs"])]
    assert kb_rows.initial_edits.nunique() == 1
    assert (kb_rows.converged == (kb_rows.experiment == "title")).all()  # keywords move no paper


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("simulation: {trails: 3}", "did you mean 'trials'?); valid ones: trials, seed"),
        ("fold: 3", "valid ones: data, synthetic_seed"),
        ("simulation: {trials: many}", "simulation.trials"),
        ("simulation: {strategies: [fn]}", "valid ones: fm, pack"),
        ("canopies: {names: [alen_d]}", "valid ones: allen_d, blum_a"),
        ("data: pubmd", "did you mean 'pubmed'"),
        ("deviations: {title_rule: false}", "did you mean 'title_rules'"),
        ("sweep: {folds: [2, 3]}", "kbfeedback sweep --config"),
        ("a: [", "not valid YAML"),
        ("- a", "key: value"),
    ],
)
def test_invalid_config_error_names_the_cause(run_cli, content, message):
    Path("bad.yaml").write_text(content)
    run_cli("simulate", "--config", "bad.yaml", fails=message)
    assert not Path("results").exists()


def test_invalid_input_error_names_the_cause(run_cli):
    run_cli("simulate", "--canopy", "allen", fails="valid ones: allen_d, blum_a")
    run_cli("report", fails="run kbfeedback simulate first")
    Path("plain.csv").write_text("name\nAda Crisk\n")
    run_cli("simulate", "--data", "plain.csv", fails="has no entity")


def test_committed_results_are_reproducible(run_cli):
    shutil.copytree(
        REPOSITORY_ROOT / RESULTS_DIRECTORY,
        RESULTS_DIRECTORY,
        ignore=shutil.ignore_patterns("models"),
    )
    result = run_cli("simulate", "--canopy", "allen_d", "--trials", 2, "--jobs", 1)
    if "moved to" in result.stderr:
        actual_run = json.loads((RESULTS_DIRECTORY / "run.json").read_text())
        committed_run = json.loads((REPOSITORY_ROOT / RESULTS_DIRECTORY / "run.json").read_text())
        assert actual_run["settings"] == committed_run["settings"]
        pytest.skip("LightGBM fits another model on this machine")
    assert TRIALS_PATH.read_bytes() == (REPOSITORY_ROOT / TRIALS_PATH).read_bytes()
    assert (
        run_cli("report").stdout == (REPOSITORY_ROOT / RESULTS_DIRECTORY / "report.tex").read_text()
    )


def test_paper_config_disables_all_deviations(run_cli):
    paper_config = REPOSITORY_ROOT / "configs" / "paper.yaml"
    run_cli(
        "simulate", "--config", paper_config, "--canopy", "mcguire_j", "--trials", 1, "--jobs", 1
    )
    assert "as printed: none." in run_cli("report").stdout


def test_format_1_results_are_reported_and_archived(run_cli, simulate):
    shutil.copytree(REPOSITORY_ROOT / "tests" / "fixtures" / "results-1", RESULTS_DIRECTORY)
    stored_trials = TRIALS_PATH.read_text()
    assert "titles_in_keyword_packaging" in run_cli("report", "--format", "markdown").stdout
    simulate("--canopy", "mcguire_j")
    assert (RESULTS_DIRECTORY / "earlier-1" / "trials.csv").read_text() == stored_trials


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY_ROOT.glob("results/*/report.tex")), ids=lambda path: path.parent.name
)
def test_committed_latex_compiles(run_cli, path):
    compile_latex(path)


def test_reports_escape_special_characters(run_cli, simulate, synthetic_dataset):
    special_name = "=50%_&#$^~{\\input x}|é慕"
    rows = build_mention_frame(synthetic_dataset.mentions)
    rows = rows.assign(coauthors=rows.coauthors.map(";".join))
    rows = rows.replace({"canopy": {"robinson_h": special_name}})
    rows.to_csv("my_100%.csv", index=False)
    simulate("--data", "my_100%.csv", "--canopy", special_name)
    cells = parse_csv_rows(run_cli("report", "--data", "my_100%.csv", "--format", "csv").stdout)
    assert cells[0]["canopy"] == f"'{special_name}"
    run_cli("report", "--data", "my_100%.csv", "-o", "out.tex")
    assert "nan" not in Path("out.tex").read_text()
    compile_latex("out.tex")


@pytest.mark.parametrize("name", ["pubmed", "rexa-skeleton"])
def test_episodes_converge_on_real_data(run_cli, reference_data_directory, name):
    canopy = {"pubmed": "brown_j", "rexa-skeleton": "robinson_h"}[name]
    data_path = reference_data_directory / "authors" / f"{name}.csv"
    options = f"--canopy {canopy} --trials 3 --strategy fm --strategy fm+ --scheme detailed"
    run_cli("simulate", "--data", data_path, *options.split())
    rows = pd.read_csv(f"results/{name}/trials.csv")
    assert rows[(rows.strategy == "fm") | (rows.experiment == "title")].converged.all()
    assert rows.initial_edits.sum() > 0
