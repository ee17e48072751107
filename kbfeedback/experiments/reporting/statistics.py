"""Paired t-tests and summaries of simulated episodes.

An `episodes` frame has the columns of `trials.csv`, with one row for each episode.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from kbfeedback.experiments.simulation.conditions import BASELINES, PAPER_STRATEGIES

_GROUP_COLUMNS = ["experiment", "canopy", "scheme"]
_CELL_COLUMNS = [*_GROUP_COLUMNS, "baseline", "t", "p", "mean_difference", "trials"]


def compute_paired_t_test(differences: np.ndarray) -> tuple[float, float]:
    """Return the t statistic and its two-sided p-value. Both are NaN if `differences` are equal."""
    if np.ptp(differences) == 0:
        return np.nan, np.nan
    n = len(differences)
    t = differences.mean() / (differences.std(ddof=1) / np.sqrt(n))
    return float(t), float(2 * special.stdtr(n - 1, -abs(t)))


def compute_confidence_half_width(values: np.ndarray) -> Any:
    """Return the half-width of the 95% confidence interval of the mean along axis 0 of `values`.

    With fewer than 2 samples, return a scalar NaN.
    """
    n = len(values)
    if n < 2:
        return np.nan
    return special.stdtrit(n - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(n)


def find_omitted_canopies(episodes: pd.DataFrame) -> list[tuple[str, str]]:
    """Return each (experiment, canopy) in which the paper's strategies never exceeded one round.

    The paper omits such a canopy from the table of that experiment.
    """
    paper_episodes = episodes[episodes.strategy.isin(PAPER_STRATEGIES)]
    max_rounds = paper_episodes.groupby(["experiment", "canopy"]).rounds.max()
    return list(max_rounds[max_rounds <= 1].index)


def compare_with_baselines(episodes: pd.DataFrame) -> pd.DataFrame:
    """Return a row of `_CELL_COLUMNS`, with a paired t-test, for each cell of the paper's Table 1.

    A difference is the baseline's rounds minus FM's in the same trial, so positive favours FM.
    """
    paired = episodes[episodes.strategy.isin(BASELINES)].merge(
        episodes[episodes.strategy == "fm"], on=[*_GROUP_COLUMNS, "trial"], suffixes=("", "_fm")
    )
    omitted = set(find_omitted_canopies(episodes))
    cells = []
    for cell_key, group in paired.groupby([*_GROUP_COLUMNS, "strategy"]):
        experiment, canopy, *_ = cell_key
        if (experiment, canopy) in omitted:
            continue
        differences = (group.rounds - group.rounds_fm).to_numpy()
        t, p = compute_paired_t_test(differences)
        cells.append((*cell_key, t, p, differences.mean(), len(differences)))
    return pd.DataFrame(cells, columns=_CELL_COLUMNS)


class WinLossCounts(NamedTuple):
    """FM's results against the baselines, counted in cells. Significant means p < 0.05."""

    wins: int
    ties: int
    losses: int
    significant_wins: int
    significant_losses: int


def encode_win_loss_counts(counts: WinLossCounts) -> dict[str, int]:
    """Return the values of `counts` by column of `sweep.csv`."""
    return {
        "wins": counts.wins,
        "ties": counts.ties,
        "losses": counts.losses,
        "significant_wins": counts.significant_wins,
        "significant_losses": counts.significant_losses,
    }


def count_wins_and_losses(cells: pd.DataFrame) -> WinLossCounts:
    """Count the `cells` of `compare_with_baselines` by the sign of their mean difference."""
    is_win = cells.mean_difference > 0
    is_loss = cells.mean_difference < 0
    is_significant = cells.p < 0.05
    return WinLossCounts(
        wins=int(is_win.sum()),
        ties=int((~is_win & ~is_loss).sum()),
        losses=int(is_loss.sum()),
        significant_wins=int((is_win & is_significant).sum()),
        significant_losses=int((is_loss & is_significant).sum()),
    )


def select_shared_trials(episodes: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each experiment and scheme, only the trials that the most strategies ran.

    This makes the strategies' means comparable when some of them ran extra trials.
    """
    condition = [episodes.experiment, episodes.scheme]
    trials = episodes.groupby([*condition, episodes.canopy, episodes.trial])
    strategy_counts = trials.strategy.transform("size")
    return episodes[strategy_counts == strategy_counts.groupby(condition).transform("max")]


def summarise_conditions(episodes: pd.DataFrame) -> pd.DataFrame:
    """Return a row of means over the shared trials for each experiment, scheme and strategy."""
    groups = select_shared_trials(episodes).groupby(["experiment", "scheme", "strategy"])
    summary = groups.agg(
        episodes=("rounds", "size"),
        rounds=("rounds", "mean"),
        edits=("initial_edits", "mean"),
        initial_f1=("initial_f1", "mean"),
        converged=("converged", "mean"),
    )
    return summary.assign(per_edit=summary.rounds / summary.edits.replace(0, np.nan)).reset_index()
