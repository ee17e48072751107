"""The report of a simulation: the paper's Tables 1a and 1b, and our additional Tables 2 to 5.

`episodes` has the rows of `trials.csv`, and `cells` is the result of `compare_with_baselines`.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd

from kbfeedback.experiments.reporting import published, statistics
from kbfeedback.experiments.reporting.plots import OVERVIEW_FIGURE_NAME, plot_curves
from kbfeedback.experiments.reporting.report_rendering import (
    MISSING_VALUE_TEXT,
    ReportCell,
    ReportDocument,
    ReportTable,
    format_number,
    render_latex,
    render_markdown,
    render_plain_text,
)
from kbfeedback.experiments.simulation.conditions import BASELINES, PAPER_STRATEGIES
from kbfeedback.experiments.simulation.results import RunMetadata
from kbfeedback.experiments.simulation.strategies import KB_STRATEGY_NAMES
from kbfeedback.utilities.csv_output import to_csv
from kbfeedback.utilities.files import write_atomically

SCHEMES = ("detailed", "concise")
EXPERIMENT_LABELS = {
    "keyword": ("a", "Experiment I: keyword feedback"),
    "title": ("b", "Experiment II: title feedback"),
}
"""The letter in the table number, and the title, of each experiment."""
FILENAME_BY_FORMAT = {"latex": "report.tex", "markdown": "report.md", "csv": "table1.csv"}
_DISCLAIMER_BY_DATASET = {
    "rexa-synthetic": " (synthetic data, not Rexa)",
    "rexa-skeleton": " (Rexa's labels on made-up text, not Rexa)",
}


def format_dataset_label(dataset_name: str) -> str:
    """Return `dataset_name`, with a disclaimer if it could be mistaken for the real Rexa data."""
    return dataset_name + _DISCLAIMER_BY_DATASET.get(dataset_name, "")


def format_frame_as_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, without its index and with missing values as empty fields."""
    return to_csv(list(frame.columns), frame.astype(object).fillna("").itertuples(index=False))


def write_report(
    results_directory: Path, run: RunMetadata, episodes: pd.DataFrame
) -> dict[str, str]:
    """Write the tables and plots of `episodes` to `results_directory`, and delete stale plots.

    Return the text of the tables by format: `latex`, `markdown` and `csv` (Table 1 only).
    """
    dataset_label = format_dataset_label(run.dataset)
    image_by_filename = dict(plot_curves(episodes, dataset_label, run.cap))
    cells = statistics.compare_with_baselines(episodes)
    document = ReportDocument(
        title=f"Feedback experiments on {dataset_label}",
        paragraphs=[_describe_wins(cells), _describe_settings(run)],
        tables=list(_build_tables(run, episodes, cells)),
        figure_names=[OVERVIEW_FIGURE_NAME],
    )
    text_by_format = {
        "latex": render_latex(document),
        "markdown": render_markdown(document),
        "csv": format_frame_as_csv(cells.assign(dataset=run.dataset).round({"mean_difference": 6})),
    }
    existing_plots = {path.name for path in results_directory.glob("f1-*-*.p[nd][gf]")}
    for filename in existing_plots - image_by_filename.keys():
        (results_directory / filename).unlink()
    for filename, image in image_by_filename.items():
        write_atomically(results_directory / filename, image)
    for output_format, text in text_by_format.items():
        write_atomically(results_directory / FILENAME_BY_FORMAT[output_format], text)
    return text_by_format


def format_summary(run: RunMetadata, episodes: pd.DataFrame) -> str:
    """Return the text that `simulate` prints: a heading, the overview table and FM's wins."""
    canopies = episodes.canopy.unique()
    scope = canopies[0] if len(canopies) == 1 else f"{len(canopies)} canopies"
    heading = f"{format_dataset_label(run.dataset)}: {scope}, {len(episodes)} episodes"
    overview = render_plain_text(_build_overview_table(run, episodes))
    wins = _describe_wins(statistics.compare_with_baselines(episodes))
    return f"{heading}\n\n{overview}\n\n{wins}"


def _describe_wins(cells: pd.DataFrame) -> str:
    """Return sentences that compare FM's wins in `cells` with those in the paper."""
    paper_cell_count = len(published.TABLE_1_CELLS)
    paper_win_rate = published.FM_WIN_COUNT / paper_cell_count
    paper_wins = f"{published.FM_WIN_COUNT} of {paper_cell_count} ({paper_win_rate:.0%})"
    if cells.empty:
        return f"No cell compares FM with a baseline. In the paper, FM wins {paper_wins}."
    counts = statistics.count_wins_and_losses(cells)
    return (
        f"FM wins {counts.wins} of {len(cells)} cells ({counts.wins / len(cells):.0%}), "
        f"ties {counts.ties} and loses {counts.losses}; in the paper it wins {paper_wins}. "
        f"At p < 0.05 it wins {counts.significant_wins} and loses {counts.significant_losses}."
    )


def _describe_settings(run: RunMetadata) -> str:
    return (
        f"Seed {run.seed}. "
        f"An episode that is still wrong after {run.cap} rounds counts {run.cap} + d. "
        f"Titles that the data gives to more than one person of a canopy: {run.ambiguous_title_count}. "
        f"Deviations from the paper as printed: {', '.join(run.deviations) or 'none'}."
    )


def _build_tables(
    run: RunMetadata, episodes: pd.DataFrame, cells: pd.DataFrame
) -> Iterator[ReportTable]:
    """Yield, in order, each table for which `episodes` has data."""
    experiments = [name for name in EXPERIMENT_LABELS if (episodes.experiment == name).any()]
    paper_episodes = episodes[episodes.strategy.isin(PAPER_STRATEGIES)]
    if not paper_episodes.empty:
        for experiment in experiments:
            yield _build_t_test_table(run, episodes, cells, experiment)
        for experiment in experiments:
            yield _build_mean_rounds_table(run, paper_episodes, experiment)
        yield _build_overview_table(run, paper_episodes)
    if not cells.empty:
        yield _build_win_loss_table(run, cells)
    if len(paper_episodes) < len(episodes):
        yield _build_extra_strategies_table(run, episodes)


def _build_t_test_table(
    run: RunMetadata, episodes: pd.DataFrame, cells: pd.DataFrame, experiment: str
) -> ReportTable:
    """Return Table 1a or 1b: the paired t of FM against each baseline, by canopy and scheme."""
    letter, title = EXPERIMENT_LABELS[experiment]
    cells = cells[cells.experiment == experiment]
    t_test_by_key = {
        (cell["canopy"], cell["scheme"], cell["baseline"]): (cell["t"], cell["p"])
        for cell in cells.to_dict("records")
    }
    published_rows = published.TABLE_1[experiment] if run.dataset == "rexa" else {}
    columns = list(product(SCHEMES, BASELINES))
    body = []
    for canopy in cells.canopy.unique():
        row = [ReportCell(canopy)]
        published_cells = published_rows.get(canopy, "").split() or [""] * len(columns)
        for (scheme, baseline), published_text in zip(columns, published_cells, strict=True):
            t, p = t_test_by_key.get((canopy, scheme, baseline), (float("nan"), 1.0))
            text = format_number(t) + _format_significance_stars(p)
            row.append(ReportCell(text, is_bold=t > 0, reference_text=published_text))
        body.append(row)

    trial_range = "no"
    if body:
        trial_range = " to ".join(map(str, sorted({cells.trials.min(), cells.trials.max()})))
    caption = (
        f"{title}, on {format_dataset_label(run.dataset)}. Paired t over {trial_range} trials of "
        "the baseline's rounds minus FM's. Bold: FM needs fewer. * p < 0.05, ** p < 0.01. "
        "A dash: the differences are all equal, or were not run."
    )
    if published_rows:
        caption += " The published cell is in brackets."
    omitted_canopies = ", ".join(
        canopy for name, canopy in statistics.find_omitted_canopies(episodes) if name == experiment
    )
    if omitted_canopies:
        caption += f" Omitted, since no episode needed more than one round: {omitted_canopies}."
    header = ["Canopy", *(f"vs. {baseline}" for _, baseline in columns)]
    return ReportTable(f"1{letter}", caption, header, body, column_groups=("Detailed", "Concise"))


def _format_significance_stars(p: float) -> str:
    if p < 0.01:
        return "**"
    return "*" if p < 0.05 else ""


def _build_mean_rounds_table(
    run: RunMetadata, episodes: pd.DataFrame, experiment: str
) -> ReportTable:
    """Return Table 2a or 2b: the mean rounds of the paper's strategies, by canopy and scheme."""
    letter, title = EXPERIMENT_LABELS[experiment]
    groups = episodes[episodes.experiment == experiment].groupby(["canopy", "scheme"])
    body = []
    for (canopy, scheme), group in groups:
        rounds_by_strategy = {
            strategy: rounds.to_numpy() for strategy, rounds in group.groupby("strategy").rounds
        }
        lowest_mean = min(rounds.mean() for rounds in rounds_by_strategy.values())
        row: list[str | ReportCell] = [
            str(canopy),
            str(scheme),
            f"{group.initial_f1.mean():.2f}",
            f"{group.initial_edits.mean():.1f}",
        ]
        for strategy in PAPER_STRATEGIES:
            if strategy not in rounds_by_strategy:
                row.append(MISSING_VALUE_TEXT)
                continue
            rounds = rounds_by_strategy[strategy]
            half_width = statistics.compute_confidence_half_width(rounds)
            text = f"{rounds.mean():.1f} ± {format_number(half_width, '.1f')}"
            row.append(ReportCell(text, is_bold=rounds.mean() == lowest_mean))
        body.append(row)
    caption = (
        f"{title}, on {format_dataset_label(run.dataset)}. The initial partition's pairwise F1 and "
        "the edits that it needs, then mean rounds with 95% confidence intervals. Bold: the fewest."
    )
    header = ["Canopy", "Scheme", "F1", "Edits", *PAPER_STRATEGIES]
    return ReportTable(f"2{letter}", caption, header, body, label_column_count=2)


def _build_overview_table(run: RunMetadata, episodes: pd.DataFrame) -> ReportTable:
    """Return Table 3: the means over all canopies, by experiment, scheme and strategy."""
    header = [
        "Experiment",
        "Scheme",
        "Strategy",
        "Initial F1",
        "Edits",
        "Rounds",
        "Per edit",
        "Hit the cap",
    ]
    body = [
        [
            summary["experiment"],
            summary["scheme"],
            summary["strategy"],
            f"{summary['initial_f1']:.3f}",
            f"{summary['edits']:.1f}",
            f"{summary['rounds']:.1f}",
            format_number(summary["per_edit"]),
            f"{1 - summary['converged']:.1%}",
        ]
        for summary in statistics.summarise_conditions(episodes).to_dict("records")
    ]
    dataset_label = format_dataset_label(run.dataset)
    caption = f"Means over the trials of {dataset_label} that all these strategies ran."
    return ReportTable("3", caption, header, body, label_column_count=3)


def _build_win_loss_table(run: RunMetadata, cells: pd.DataFrame) -> ReportTable:
    """Return Table 4: FM's wins, ties and losses, by experiment and baseline."""
    header = ["Experiment", "Baseline", "Wins", "Ties", "Losses", "Wins*", "Losses*"]
    body = [
        [str(experiment), str(baseline), *map(str, statistics.count_wins_and_losses(group))]
        for (experiment, baseline), group in cells.groupby(["experiment", "baseline"])
    ]
    caption = (
        f"FM against each baseline on {format_dataset_label(run.dataset)}, counted in the cells of "
        "Table 1. A win: FM's mean rounds are fewer. * Only cells with p < 0.05."
    )
    return ReportTable("4", caption, header, body, label_column_count=2)


def _build_extra_strategies_table(run: RunMetadata, episodes: pd.DataFrame) -> ReportTable:
    """Return Table 5: each strategy that is not in the paper, against the paper's best one."""
    is_paper_strategy = episodes.strategy.isin(PAPER_STRATEGIES)
    body = []
    for strategy, strategy_episodes in episodes[~is_paper_strategy].groupby("strategy"):
        groups = {
            f"{experiment} {scheme}": group
            for (experiment, scheme), group in strategy_episodes.groupby(["experiment", "scheme"])
        }
        groups["whole grid"] = strategy_episodes
        for condition, group in groups.items():
            mean_rounds = group.rounds.mean()
            mean_edits = group.initial_edits.mean()
            body.append(
                [
                    str(strategy),
                    condition,
                    f"{mean_rounds:.1f}",
                    format_number(mean_rounds / mean_edits) if mean_edits else MISSING_VALUE_TEXT,
                    f"{1 - group.converged.mean():.1%}",
                    *_compare_with_best_strategy(group, episodes[is_paper_strategy]),
                ]
            )
    header = ["Strategy", "Condition", "Rounds", "Per edit", "Hit the cap", "Paper's best", "Ratio"]
    caption = (
        f"Strategies beyond the paper, on {format_dataset_label(run.dataset)}: mean rounds, and "
        "their ratio to those of the paper's best strategy in the same trials."
    )
    if episodes.strategy.isin(KB_STRATEGY_NAMES).any():
        caption += (
            " fm+ and pairs have another model and start than those, so compare their rounds per "
            "edit."
        )
    return ReportTable("5", caption, header, body, label_column_count=2)


def _compare_with_best_strategy(
    episodes: pd.DataFrame, paper_episodes: pd.DataFrame
) -> tuple[str, str]:
    """Return the cells "Paper's best" and "Ratio" for `episodes`, which are of one strategy.

    Only strategies of `paper_episodes` that ran all the same trials, with a nonzero mean, count.
    """
    same_trials = paper_episodes.merge(episodes[["canopy", "experiment", "scheme", "trial"]])
    rounds = same_trials.groupby("strategy").rounds.agg(["mean", "size"])
    means = rounds[rounds["size"] == len(episodes)]["mean"].replace(0, float("nan")).dropna()
    if means.empty:
        return MISSING_VALUE_TEXT, MISSING_VALUE_TEXT
    ratio = episodes.rounds.mean() / means.min()
    return f"{means.idxmin()}, {means.min():.1f}", format_number(ratio)
