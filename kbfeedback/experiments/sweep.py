"""Parameter sweeps: the simulation under several configs, compared in one table."""

import json
import logging
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
from pydantic import Field

from kbfeedback.datasets.catalogue import load_dataset
from kbfeedback.errors import InputError
from kbfeedback.experiments.config import (
    SWEEP_KEYS,
    Config,
    build_options_layer,
    merge_config_layers,
)
from kbfeedback.experiments.reporting import statistics
from kbfeedback.experiments.reporting.report import format_dataset_label, format_frame_as_csv
from kbfeedback.experiments.reporting.report_rendering import (
    ReportDocument,
    ReportTable,
    format_number,
    render_latex,
    render_markdown,
)
from kbfeedback.experiments.simulation.grid import SimulationGrid, lock_results_directory
from kbfeedback.readers.yaml_settings import (
    CONFIG_DIRECTORY,
    Settings,
    merge_and_validate_settings,
    read_yaml,
)
from kbfeedback.utilities.files import write_atomically
from kbfeedback.utilities.parallel import WorkerConfig

log = logging.getLogger(__name__)

MAX_SWEEP_POINTS = 10_000

_ConfigLayer = dict[str, Any]


class SweepSettings(Settings):
    """The keys of a config file that define a sweep."""

    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]]
    """The values of each swept setting, by dotted name."""
    variants: dict[str, dict[str, Any] | str | None]
    """By variant name: the settings that it overrides, or the config file that contains them."""


class SweepPoint(NamedTuple):
    """One combination of data set, variant and swept values."""

    labels: dict[str, str]
    """The variant name and the value of each swept setting, by column of the sweep table."""
    config: Config


def load_sweep_points(path: Path, data: Sequence[str] = (), **simulation: Any) -> list[SweepPoint]:
    """Return every combination of `data` with the variants and swept values in the file `path`.

    `simulation` overrides keys under `simulation:`. Raise InputError if two of a variant, `sweep:`
    and these arguments set the same key, or if there are more than `MAX_SWEEP_POINTS` points.
    """
    file_layer = read_yaml(path)
    sweep_layer = {key: file_layer.pop(key, None) or {} for key in SWEEP_KEYS}
    settings = merge_and_validate_settings(SweepSettings, [sweep_layer], str(path))
    if not (settings.sweep or settings.variants):
        raise InputError(f"{path}: nothing to sweep; add `sweep:` or `variants:`")

    options_layer = build_options_layer(**simulation)
    option_keys = set(_iter_dotted_keys(options_layer))
    if data:
        option_keys.add("data")
    if conflicts := settings.sweep.keys() & option_keys:
        raise InputError(f"{path} sweeps {min(conflicts)}, so no option can set it")
    layer_by_variant = {
        name: _load_variant_layer(variant, path) for name, variant in settings.variants.items()
    }
    for variant, layer in layer_by_variant.items():
        if conflicts := set(_iter_dotted_keys(layer)) & (option_keys | settings.sweep.keys()):
            raise InputError(
                f"{path}: the variant {variant!r} sets {min(conflicts)}, "
                "which `sweep:` or an option also sets"
            )

    # An empty name stands for the file's own data set, or for the absence of variants.
    dataset_names = list(dict.fromkeys(data)) or [""]
    layer_by_variant = layer_by_variant or {"": {}}
    point_count = prod(map(len, [dataset_names, layer_by_variant, *settings.sweep.values()]))
    if point_count > MAX_SWEEP_POINTS:
        raise InputError(
            f"{path}: a sweep allows at most {MAX_SWEEP_POINTS:,} combinations; got {point_count:,}"
        )
    points = []
    for dataset_name, variant, *values in product(
        dataset_names, layer_by_variant, *settings.sweep.values()
    ):
        value_by_key = dict(zip(settings.sweep, values, strict=True))
        layers = [
            file_layer,
            layer_by_variant[variant],
            *(_expand_dotted_key(key, value) for key, value in value_by_key.items()),
            options_layer,
            build_options_layer(dataset_name),
        ]
        labels = {"variant": variant} if settings.variants else {}
        labels |= {
            key: _format_label(value) for key, value in value_by_key.items() if key != "data"
        }
        points.append(SweepPoint(labels, merge_config_layers(layers, str(path))))
    return points


def _iter_dotted_keys(layer: _ConfigLayer) -> Iterator[str]:
    """Yield the dotted name, such as `simulation.seed`, of each leaf value of `layer`."""
    for key, value in layer.items():
        if isinstance(value, dict):
            yield from (f"{key}.{subkey}" for subkey in _iter_dotted_keys(value))
        else:
            yield key


def _expand_dotted_key(dotted_key: str, value: Any) -> _ConfigLayer:
    """Return `{"a": {"b": value}}` for the key `a.b`."""
    key, separator, subkey = dotted_key.partition(".")
    return {key: _expand_dotted_key(subkey, value) if separator else value}


def _load_variant_layer(variant: _ConfigLayer | str | None, sweep_path: Path) -> _ConfigLayer:
    """Return the settings of `variant`, which is either inline or the name of a config file.

    The file is looked up next to `sweep_path`, and then among the package's configs.
    """
    if not isinstance(variant, str):
        return variant or {}
    for directory in (sweep_path.parent, CONFIG_DIRECTORY):
        if (directory / variant).is_file():
            return read_yaml(directory / variant)
    raise InputError(
        f"{sweep_path}: variant file {variant} not found in {sweep_path.parent.resolve()}"
    )


def _format_label(value: Any) -> str:
    """Return a swept `value` as JSON without quotes."""
    return value if isinstance(value, str) else json.dumps(value).replace('"', "")


def run_sweep(
    points: Sequence[SweepPoint],
    results_directory: Path,
    canopies: Sequence[str],
    workers: WorkerConfig,
) -> pd.DataFrame:
    """Simulate each of `points`, and return a table with a row for each point and experiment.

    Write the table to `results_directory` as `sweep.csv`, `sweep.md` and `sweep.tex`, and the
    episodes as `sweep-trials.csv`. If `canopies` is not empty, simulate only those.
    """
    grids = _create_grids(points, results_directory, canopies)
    rows, episode_frames = [], []
    with lock_results_directory(results_directory):
        for number, (point, grid) in enumerate(zip(points, grids, strict=True), 1):
            labels = {"dataset": grid.dataset.name} | point.labels
            log.info("%d of %d: %s", number, len(points), ", ".join(labels.values()))
            grid.prepare_run(workers)
            for _ in grid.run_pending_trials(workers):
                pass
            episodes = pd.DataFrame(labels | dict(grid.get_episodes()))
            episode_frames.append(episodes)
            rows += [labels | summary for summary in _summarise_experiments(episodes)]
        table = pd.DataFrame(rows)
        document = ReportDocument(
            f"The sweep {results_directory.name}", [], list(build_sweep_tables(table))
        )
        text_by_filename = {
            "sweep-trials.csv": format_frame_as_csv(pd.concat(episode_frames)),
            "sweep.csv": format_frame_as_csv(table.round(4)),
            "sweep.md": render_markdown(document),
            "sweep.tex": render_latex(document),
        }
        for filename, text in text_by_filename.items():
            write_atomically(results_directory / filename, text)
    return table


def _create_grids(
    points: Sequence[SweepPoint], results_directory: Path, canopies: Sequence[str]
) -> list[SimulationGrid]:
    """Return a grid for each of `points`, restricted to those `canopies` that its data set has.

    Raise InputError if a canopy is in no data set, or if a data set has none of `canopies`.
    """
    load_cached_dataset = cache(load_dataset)
    datasets = [
        load_cached_dataset(point.config.data, point.config.synthetic_seed) for point in points
    ]
    unknown_names = [
        name for name in canopies if not any(name in dataset.canopies for dataset in datasets)
    ]
    grids = []
    for point, dataset in zip(points, datasets, strict=True):
        # The grid validates the names, so it must also receive the unknown ones.
        names = [name for name in canopies if name in dataset.canopies] + unknown_names
        grids.append(SimulationGrid(dataset, point.config, results_directory, names or canopies))
    return grids


def _summarise_experiments(episodes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the metric columns of the sweep table for each experiment in `episodes`."""
    for experiment, group in episodes.groupby("experiment"):
        summary = {
            "experiment": experiment,
            "trials": group.trial.nunique(),
            "initial_f1": group.initial_f1.mean(),
        }
        for metric in ("converged", "rounds"):
            for strategy, mean in group.groupby("strategy")[metric].mean().items():
                summary[f"{strategy}_{metric}"] = mean
        counts = statistics.count_wins_and_losses(statistics.compare_with_baselines(group))
        yield summary | statistics.encode_win_loss_counts(counts)


def build_sweep_tables(table: pd.DataFrame) -> Iterator[ReportTable]:
    """Split `table`, the result of `run_sweep`, into a report table per data set and experiment."""
    columns = list(table.columns)
    label_columns = columns[1 : columns.index("experiment")]  # the first one is "dataset"
    strategies = [name.removesuffix("_rounds") for name in columns if name.endswith("_rounds")]
    strategies.sort(key=lambda name: name != "fm")
    header = [*label_columns, "F1", *strategies, "Wins", "Ties", "Losses"]
    groups = table.groupby(["dataset", "experiment"], sort=False)
    for number, ((dataset_name, experiment), group) in enumerate(groups, 1):
        body = []
        for row in group.to_dict("records"):
            cells = [row[column] for column in label_columns]
            cells.append(format_number(row["initial_f1"]))
            for strategy in strategies:
                rounds = format_number(row[f"{strategy}_rounds"], ".1f")
                converged = format_number(row[f"{strategy}_converged"], ".0%")
                cells.append(f"{rounds} ({converged})")
            cells += [str(row[column]) for column in ("wins", "ties", "losses")]
            body.append(cells)
        caption = (
            f"{str(experiment).title()} feedback on {format_dataset_label(str(dataset_name))}. "
            f"Trials: {', '.join(map(str, group.trials.unique()))}. "
            "The initial pairwise F1; mean rounds, with the share of episodes that converge; "
            "and FM's record in the cells of the paper's Table 1."
        )
        yield ReportTable(str(number), caption, header, body, label_column_count=len(label_columns))
