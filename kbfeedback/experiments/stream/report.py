"""The output files of the stream experiment: its rows, its tables and its plot."""

import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from anyascii import anyascii
lazy import matplotlib
lazy from matplotlib.figure import Figure

from kbfeedback.experiments.config import Config
from kbfeedback.experiments.reporting.report import format_dataset_label
from kbfeedback.experiments.reporting.report_rendering import (
    ReportDocument,
    ReportTable,
    format_number,
    render_latex,
    render_markdown,
)
from kbfeedback.experiments.reporting.statistics import (
    compute_confidence_half_width,
    compute_paired_t_test,
)
from kbfeedback.experiments.simulation.results import find_unused_archive_directory
from kbfeedback.utilities.csv_output import to_csv
from kbfeedback.utilities.files import write_atomically

FORMAT_VERSION = 1
STRATEGY_ORDER = ("entity", "pairs", "fm", "fm+")
RATIO_COLUMNS_BY_METRIC = {
    "Misplaced attributes": ("attributes_misplaced", "attributes_given"),
    "Broken corrections": ("corrections_broken", "corrections_given"),
    "Damage of a false one": ("false_damage", "false_given"),
    "B3": ("b3_mentions", "mentions"),
}
"""The numerator and denominator columns of each metric, which is the ratio of their sums."""

log = logging.getLogger(__name__)


def _sum_rows(rows: pd.DataFrame, *key_columns: str) -> pd.DataFrame:
    """Sum `rows` by `key_columns`, adding the B3 scores weighted by mention count."""
    weighted = rows.assign(
        b3_mentions=rows.b3 * rows.mentions,
        b3_without_feedback_mentions=rows.b3_without_feedback * rows.mentions,
    )
    return weighted.groupby(list(key_columns)).sum(numeric_only=True)


def _list_strategies(rows: pd.DataFrame) -> list[str]:
    return [name for name in STRATEGY_ORDER if name in set(rows.strategy)]


def _get_dataset_label(rows: pd.DataFrame) -> str:
    return format_dataset_label(rows.dataset.iloc[0])


def build_stream_tables(rows: pd.DataFrame) -> Iterator[ReportTable]:
    """Yield the totals of each strategy in `rows`, then the t-tests against `fm+`.

    The tests are omitted unless `rows` has `fm+`, another strategy and at least two canopies.
    """
    yield _build_totals_table(rows)
    strategies = _list_strategies(rows)
    if "fm+" in strategies and len(strategies) > 1 and rows.canopy.nunique() > 1:
        yield _build_t_test_table(rows)


def _build_totals_table(rows: pd.DataFrame) -> ReportTable:
    totals = _sum_rows(rows, "strategy").loc[_list_strategies(rows)]
    header = [
        "Strategy",
        "Misplaced",
        "No profile",
        "Broken",
        "Uncontradicted",
        "Damage",
        "B3",
        "B3 without",
    ]
    body = [
        [
            str(strategy),
            f"{sums['attributes_misplaced']:.0f}",
            f"{sums['attributes_without_profile']:.0f}",
            f"{sums['corrections_broken']:.0f}",
            f"{sums['broken_uncontradicted']:.0f}",
            format_number(sums["false_damage"] / (sums["false_given"] or np.nan), ".1f"),
            f"{sums['b3_mentions'] / sums['mentions']:.3f}",
            f"{sums['b3_without_feedback_mentions'] / sums['mentions']:.3f}",
        ]
        for strategy, sums in totals.to_dict("index").items()
    ]
    counts = totals.iloc[0]  # every strategy receives the same statements
    caption = (
        f"The end of the stream on {_get_dataset_label(rows)}, summed over the trials. "
        f"Misplaced: of {counts.attributes_given:.0f} attributes, those not on their person. "
        "No profile: of those, the ones whose person has none. "
        f"Broken: of {counts.corrections_given:.0f} true corrections, those that no longer hold. "
        "Uncontradicted: the same in a run with no false statement. "
        "Damage: the papers misplaced by each false statement, "
        f"of which there are {counts.false_given:.0f}. "
        "B3: the per-mention F1 of the profiles, with and without feedback."
    )
    return ReportTable("1", caption, header, body)


def _build_t_test_table(rows: pd.DataFrame) -> ReportTable:
    """Compare each other strategy with `fm+` on each metric, paired by canopy."""
    sums = _sum_rows(rows, "strategy", "canopy")
    baselines = [name for name in _list_strategies(rows) if name != "fm+"]
    body = []
    for metric, (numerator, _) in RATIO_COLUMNS_BY_METRIC.items():
        cells = [metric]
        for baseline in baselines:
            differences = sums[numerator][baseline] - sums[numerator]["fm+"]
            t, p = compute_paired_t_test(differences.to_numpy())
            cells.append(f"{format_number(t)} ({format_number(p, '.3f')})")
        body.append(cells)
    caption = (
        f"Paired t, and p, over the {rows.canopy.nunique()} canopies of "
        f"{_get_dataset_label(rows)}: each strategy's total minus that of fm+."
    )
    return ReportTable("2", caption, ["Measure", *baselines], body)


def _plot_metrics(rows: pd.DataFrame, image_format: str) -> bytes:
    """Return a `png` or `pdf` with a panel per metric: each strategy's mean over the trials."""
    sums = _sum_rows(rows, "strategy", "trial")
    strategies = _list_strategies(rows)
    image = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42, "text.parse_math": False}):
        figure = Figure(figsize=(11, 2.9), layout="constrained")
        panels = figure.subplots(1, len(RATIO_COLUMNS_BY_METRIC))
        for axes, metric in zip(panels, RATIO_COLUMNS_BY_METRIC, strict=True):
            numerator, denominator = RATIO_COLUMNS_BY_METRIC[metric]
            ratios = sums[numerator] / sums[denominator].clip(lower=1)
            ratios_by_trial = np.array([ratios[strategy] for strategy in strategies]).T
            axes.errorbar(
                strategies,
                ratios_by_trial.mean(axis=0),
                compute_confidence_half_width(ratios_by_trial),
                fmt="o",
                capsize=3,
            )
            axes.set(title=metric, xlim=(-0.5, len(strategies) - 0.5))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.25)
        figure.suptitle(
            f"{anyascii(_get_dataset_label(rows))}: per statement (B3 per mention); "
            "means over trials, with 95% intervals",
            fontsize=10,
        )
        figure.savefig(
            image,
            format=image_format,
            dpi=110,
            metadata={"Software" if image_format == "png" else "CreationDate": None},
        )
    return image.getvalue()


def write_stream_report(results_directory: Path, rows: pd.DataFrame, config: Config) -> None:
    """Write `stream.csv`, `.json`, `.md`, `.tex`, `.png` and `.pdf` to `results_directory`.

    Existing files with different rows are moved to an archive subdirectory first.
    """
    settings = config.stream.model_dump(exclude={"strategies"})
    settings_text = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in settings.items())
    canopies_text = ", ".join(config.canopies.names or [config.canopies.half])
    document = ReportDocument(
        title=f"Feedback on a stream of {_get_dataset_label(rows)}",
        paragraphs=[f"Settings: {settings_text}; canopies: {canopies_text}."],
        tables=list(build_stream_tables(rows)),
        figure_names=["stream"],
        figure_alt_text="The measures by strategy",
    )
    csv_text = to_csv(list(rows.columns), rows.itertuples(index=False))
    content_by_extension: dict[str, str | bytes] = {
        "csv": csv_text,
        "json": json.dumps({"version": FORMAT_VERSION} | settings, indent=1) + "\n",
        "md": render_markdown(document),
        "tex": render_latex(document),
        "png": _plot_metrics(rows, "png"),
        "pdf": _plot_metrics(rows, "pdf"),
    }
    csv_path = results_directory / "stream.csv"
    if csv_path.exists() and csv_path.read_bytes() != csv_text.encode():
        _archive_stream_files(results_directory)
    for extension, content in content_by_extension.items():
        write_atomically(results_directory / f"stream.{extension}", content)


def _archive_stream_files(results_directory: Path) -> None:
    archive_directory = find_unused_archive_directory(results_directory)
    archive_directory.mkdir()
    for path in sorted(results_directory.glob("stream.*")):
        path.rename(archive_directory / path.name)
    log.warning(
        "The previous stream results in %s differ; moved them to %s.",
        results_directory,
        archive_directory,
    )
