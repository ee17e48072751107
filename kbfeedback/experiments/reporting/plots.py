"""Plots of pairwise F1 against feedback rounds: the mean over trials, with a 95% interval."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from anyascii import anyascii
lazy import matplotlib
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kbfeedback.experiments.reporting.statistics import (
    compute_confidence_half_width,
    select_shared_trials,
)
from kbfeedback.experiments.simulation.results import CHECKPOINT_ROUNDS

Panels = Sequence[tuple[str, pd.DataFrame]]
"""The title and the episodes of each panel of a figure."""
LineStyle = tuple[str, str]
"""A colour and a matplotlib dash pattern."""

OVERVIEW_FIGURE_NAME = "f1"
MAX_PANELS = 8
MAX_PANEL_COLUMNS = 4
_STYLE_BY_STRATEGY: dict[str, LineStyle] = {
    "fm": ("#0072B2", "-"),
    "pack": ("#E69F00", "--"),
    "assign": ("#009E73", "-."),
    "assign-m": ("#CC79A7", ":"),
    "fm+": ("#000000", "-"),
}
_FALLBACK_COLOURS = ("#D55E00", "#56B4E9", "#7F7F7F", "#8C564B", "#BCBD22", "#4B0082")
_METADATA_BY_FORMAT = {"png": {"Software": None}, "pdf": {"CreationDate": None}}
"""Omits the metadata that would differ between runs."""


def plot_curves(
    episodes: pd.DataFrame, dataset_label: str, max_rounds: int
) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and content of each F1 figure of `episodes`, as PNG and as PDF.

    The overview has a panel for each combination of experiment and scheme. Each combination also
    has a figure, with a panel for each of the `MAX_PANELS` canopies that need the most edits.
    """
    hardest_canopies = episodes.groupby("canopy").initial_edits.mean().nlargest(MAX_PANELS).index
    conditions = [
        (f"{experiment}-{scheme}", group)
        for (experiment, scheme), group in episodes.groupby(["experiment", "scheme"])
    ]
    overview_panels = [(condition, select_shared_trials(group)) for condition, group in conditions]
    figures: list[tuple[str, str, Panels]] = [
        (OVERVIEW_FIGURE_NAME, "mean over canopies", overview_panels)
    ]
    for condition, group in conditions:
        by_canopy = group[group.canopy.isin(hardest_canopies)].groupby("canopy")
        canopy_panels = [(str(canopy), canopy_episodes) for canopy, canopy_episodes in by_canopy]
        figures.append((f"f1-{condition}", condition, canopy_panels))

    styles = _assign_line_styles(set(episodes.strategy))
    for figure_name, subtitle, panels in figures:
        if not panels:
            continue
        for image_format, metadata in _METADATA_BY_FORMAT.items():
            image = io.BytesIO()
            # Publishers reject Type 3 fonts, and a `$` in a name must not start math text.
            with matplotlib.rc_context({"pdf.fonttype": 42, "text.parse_math": False}):
                figure = _draw_figure(f"{dataset_label}: {subtitle}", panels, styles, max_rounds)
                figure.savefig(image, format=image_format, dpi=110, metadata=metadata)
            yield f"{figure_name}.{image_format}", image.getvalue()


def _assign_line_styles(strategies: set[str]) -> dict[str, LineStyle]:
    """Return the fixed styles, plus a solid line in a fallback colour for other `strategies`."""
    styles = dict(_STYLE_BY_STRATEGY)
    for index, strategy in enumerate(sorted(strategies - styles.keys())):
        styles[strategy] = (_FALLBACK_COLOURS[index % len(_FALLBACK_COLOURS)], "-")
    return styles


def _draw_figure(
    title: str, panels: Panels, styles: Mapping[str, LineStyle], max_rounds: int
) -> Figure:
    """Draw `panels` in a grid, each with the mean F1 curve of every strategy in its episodes."""
    column_count = min(len(panels), MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(panels) / MAX_PANEL_COLUMNS)
    size = (max(3.0 * column_count, 6.5), 2.5 * row_count + 1.0)
    figure = Figure(figsize=size, layout="constrained")
    line_by_label = {}
    for index, (panel_title, episodes) in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        last_round = max(min(episodes.rounds.max(), max_rounds), 1)
        rounds = np.arange(last_round + 1)
        for strategy, group in episodes.groupby("strategy"):
            colour, dashes = styles[str(strategy)]
            mean, half_width = compute_mean_curve(group, rounds)
            (line,) = axes.plot(rounds, mean, dashes, color=colour, clip_on=False)
            line_by_label[anyascii(str(strategy))] = line
            axes.fill_between(
                rounds, mean - half_width, mean + half_width, color=colour, alpha=0.2, lw=0
            )
        y_label = "pairwise F1" if index % column_count == 0 else ""
        _configure_axes(axes, panel_title, last_round, y_label)
    figure.suptitle(f"{anyascii(title)}, with 95% intervals", fontsize=10, wrap=True)
    figure.legend(
        line_by_label.values(), line_by_label, loc="outside lower center", ncols=5, frameon=False
    )
    return figure


def _configure_axes(axes: Axes, title: str, last_round: int, y_label: str) -> None:
    """Set the scales, ticks and labels of one panel.

    Rounds use a square-root scale, so that short episodes are visible next to those at the cap.
    """
    axes.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    ticks = np.unique(np.round(last_round * np.linspace(0, 1, 5) ** 2)).astype(int)
    axes.set(
        xlim=(0, last_round), xticks=ticks, xlabel="rounds (square-root scale)", ylabel=y_label
    )
    axes.set_ylim(max(axes.get_ylim()[0], 0), 1)
    axes.set_title(anyascii(title), fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def compute_mean_curve(episodes: pd.DataFrame, rounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean F1 after each of `rounds`, and the half-width of its 95% interval.

    Each episode's F1 is interpolated between its checkpoints. The interval is over the trials,
    after averaging the episodes of each trial.
    """
    curves = []
    for f1_text, round_count, converged in episodes[["f1_curve", "rounds", "converged"]].to_numpy():
        f1_by_round = dict(zip(CHECKPOINT_ROUNDS, map(float, f1_text.split()), strict=False))
        if converged:
            f1_by_round[round_count] = 1.0
        curves.append(np.interp(rounds, list(f1_by_round), list(f1_by_round.values())))
    trial_curves = pd.DataFrame(curves).groupby(episodes.trial.to_numpy()).mean().to_numpy()
    return trial_curves.mean(axis=0), compute_confidence_half_width(trial_curves)
