import numpy as np
import pandas as pd
import pytest

from kbfeedback.experiments.reporting import published
from kbfeedback.experiments.reporting.plots import compute_mean_curve
from kbfeedback.experiments.reporting.report import write_report
from kbfeedback.experiments.simulation.results import RunMetadata


def test_table_1_marks_wins_significance_undefined_t_and_omitted_canopies(tmp_path):
    rounds_by_canopy = {
        "hard": {
            "fm": [5, 5, 5, 5],
            "pack": [9, 10, 9, 10],
            "assign": [4, 3, 4, 3],
            "assign-m": [7] * 4,
        },
        "easy": {"fm": [0, 1, 1, 0], "pack": [1, 1, 1, 0]},
    }
    episodes = pd.DataFrame(
        {"canopy": canopy, "strategy": strategy, "trial": trial, "rounds": count}
        for canopy, rounds_by_strategy in rounds_by_canopy.items()
        for strategy, counts in rounds_by_strategy.items()
        for trial, count in enumerate(counts)
    ).assign(
        experiment="title",
        scheme="detailed",
        converged=True,
        initial_edits=1,
        initial_f1=0.5,
        f1_curve="0.5",
    )
    run = RunMetadata(
        dataset="toy", settings="", seed=0, cap=400, ambiguous_title_count=0, mentions={}, models={}
    )
    latex = write_report(tmp_path, run, episodes)["latex"]
    assert r"hard & $-$5.20{*} & -- & \textbf{15.59{*}{*}} & -- & -- & -- \\" in latex
    assert "more than one round: easy." in latex
    assert r"FM wins 2 of 3 cells (67\%), ties 0 and loses 1" in latex


def test_f1_curve_reaches_1_only_for_converged_episodes():
    episodes = pd.DataFrame(
        {"trial": [0, 1], "f1_curve": "0.2 0.4 0.6 0.8", "rounds": 4, "converged": [True, False]}
    )
    mean, half_width = compute_mean_curve(episodes, np.array([0, 3, 4, 50]))
    assert mean == pytest.approx([0.2, 0.8, 0.9, 0.9])
    assert half_width == pytest.approx([0, 0, 1.2706, 1.2706], abs=1e-4)


def test_published_t_statistics_match_the_paper(reference_data_directory):
    paper = pd.read_csv(
        reference_data_directory.parent / "papers" / "kobren-2019-table1.csv", dtype=str
    )
    assert sorted(published.TABLE_1_CELLS) == sorted(
        t + "*" * int(star_count) for t, star_count in zip(paper.t, paper.stars, strict=True)
    )
    assert (published.FM_WIN_COUNT, len(published.TABLE_1_CELLS)) == (54, 78)
