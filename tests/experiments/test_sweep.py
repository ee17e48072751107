"""Parameter sweeps and custom strategies."""

from pathlib import Path

import pandas as pd
import pytest

import kbfeedback
from kbfeedback.experiments.config import Deviations, load_config
from kbfeedback.experiments.sweep import load_sweep_points
from tests.conftest import REPOSITORY_ROOT
from tests.factories import compile_latex


def test_sweep_row_matches_simulate_with_same_settings(run_cli, quick_config_path):
    sweep_yaml = "sweep: {simulation.seed: [0, 7]}\nvariants: {ours: , printed: paper.yaml}"
    Path("seeds.yaml").write_text(quick_config_path.read_text() + sweep_yaml)
    stdout = run_cli(
        "sweep", "--config", "seeds.yaml", "--canopy", "robinson_h", "--jobs", 1
    ).stdout
    assert "synthetic data" in stdout
    table = pd.read_csv("results/seeds/sweep.csv", index_col=[1, 2, 3])
    assert len(table) == 2 * 2 * 2
    assert table.fm_rounds["ours", 0, "keyword"] != table.fm_rounds["ours", 7, "keyword"]
    episodes = kbfeedback.simulate(
        config=quick_config_path, canopies=["robinson_h"], jobs=1, seed=7
    )
    means = episodes[episodes.experiment == "keyword"].groupby("strategy").rounds.mean()
    row = table.loc["ours", 7, "keyword"]
    assert [row[f"{name}_rounds"] for name in means.index] == pytest.approx(list(means), abs=1e-4)
    assert row.wins + row.ties + row.losses == 6
    compile_latex("results/seeds/sweep.tex")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("folds: 3", "nothing to sweep"),
        ("sweep: {simulation.sead: [1]}", "did you mean 'seed'"),
        ("sweep: {simulation.seed: 1}", "sweep.simulation.seed"),
        ("sweep: {simulation.seed: []}", "at least 1 item"),
        ("sweep: {simulation.seed: [0, -1]}", "simulation.seed"),
        ("sweep: {simulation.trials: [1]}", "no option can set it"),
        ("sweep: {simulation.strategies: [[fm], [fn]]}", "unknown strategy 'fn'"),
        ("variants: {a: missing.yaml}", "missing.yaml"),
        (f"sweep: {{folds: {[*range(200)]}, simulation.seed: {[*range(200)]}}}", "at most 10,000"),
    ],
)
def test_invalid_sweep_is_rejected_before_results_are_written(run_cli, content, message):
    Path("bad.yaml").write_text(content)
    run_cli("sweep", "--config", "bad.yaml", "--trials", 1, fails=message)
    assert not Path("results").exists()


def test_ablation_config_toggles_each_deviation_separately():
    paper_deviations, default_deviations, *ablations = (
        set(config.deviations.enabled_names)
        for _, config in load_sweep_points(REPOSITORY_ROOT / "configs/ablation.yaml")
    )
    assert not paper_deviations
    assert default_deviations == set(load_config().deviations.enabled_names)
    assert sorted(list(default_deviations ^ ablation) for ablation in ablations) == sorted(
        [name] for name in Deviations.model_fields
    )


def test_registered_strategy_runs_in_worker_processes_and_is_not_cached(run_cli, quick_config_path):
    def simulate_rounds(strategy):
        kbfeedback.register_strategy("mine", strategy)
        grid = {"canopies": ["robinson_h"], "strategies": ["fm", "mine"], "cap": 40}
        rows = kbfeedback.simulate(config=quick_config_path, jobs=2, experiments=["title"], **grid)
        return rows.pivot(index=["scheme", "trial"], columns="strategy", values="rounds")

    assert (simulate_rounds(lambda tree: lambda feedback: None).mine > 40).all()
    rounds = simulate_rounds(lambda tree: lambda feedback: tree.insert(*feedback))
    assert rounds.mine.equals(rounds.fm)
    assert "mine | whole grid" in run_cli("report", "--format", "markdown").stdout
    with pytest.raises(kbfeedback.InputError):
        kbfeedback.register_strategy("fm", print)


def test_strategy_is_loaded_from_entry_point(run_cli, quick_config_path, monkeypatch):
    Path("noop.py").write_text("def create_handler(tree):\n    return lambda feedback: None\n")
    dist_info = Path("noop-1.dist-info")
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: noop\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(
        "[kbfeedback.strategies]\nnoop = noop:create_handler\nmissing = noop:missing\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    command = [
        "simulate",
        "--config",
        quick_config_path,
        "--canopy",
        "robinson_h",
        "--trials",
        1,
        "--jobs",
        1,
    ]
    assert "100.0%" in run_cli(*command, "--strategy", "noop").stdout
    run_cli(*command, "--strategy", "missing", fails="cannot load the strategy")
