"""The commands that train models and run the feedback experiments."""

from pathlib import Path
from typing import Any

import click

from kbfeedback.cli import options
from kbfeedback.errors import InputError
from kbfeedback.text.plurals import format_count
from kbfeedback.utilities.files import select_output_format
lazy from kbfeedback.datasets import ottqa, sources
lazy from kbfeedback.datasets.catalogue import (
    get_dataset_name,
    load_dataset,
    load_labelled_mentions,
)
lazy from kbfeedback.experiments.config import get_results_directory, load_config
lazy from kbfeedback.experiments.reporting.report import format_summary, write_report
lazy from kbfeedback.experiments.reporting.report_rendering import ReportTable, render_plain_text
lazy from kbfeedback.experiments.simulation import training
lazy from kbfeedback.experiments.simulation.folds import Folds
lazy from kbfeedback.experiments.simulation.grid import run_simulation
lazy from kbfeedback.experiments.simulation.results import read_results
lazy from kbfeedback.experiments.stream.experiment import run_stream_experiment
lazy from kbfeedback.experiments.stream.report import build_stream_tables
lazy from kbfeedback.experiments.sweep import build_sweep_tables, load_sweep_points, run_sweep
lazy from kbfeedback.scoring.model_file import load_model
lazy from kbfeedback.training import resolver
lazy from kbfeedback.utilities.parallel import WorkerConfig

_DIRECTORY = click.Path(file_okay=False, path_type=Path)

_data_option = click.option(
    "--data",
    metavar="D",
    help="A data set's name, a mention file, or a Rexa directory or archive.  "
    "[default: rexa if fetched, else rexa-synthetic]",
)
_config_option = click.option(
    "--config", "config_path", type=options.EXISTING_FILE, help="Settings, as YAML."
)
_results_option = click.option(
    "--results",
    type=_DIRECTORY,
    help="The data set's results directory.  [default: results/<data set>]",
)
_canopy_option = click.option(
    "--canopy", "canopies", multiple=True, help="Only this canopy; may be repeated."
)
_labels_option = click.option(
    "--labels",
    "label_field",
    type=click.Choice(["entity", "orcid", "author_id"], case_sensitive=False),
    default="entity",
    show_default=True,
    help="The author field that contains the label. Some authors may be unlabelled.",
)
_trials_option = click.option("--trials", type=click.IntRange(1), help="Paired trials per canopy.")


def _print_training_result(
    dataset_name: str, model_path: Path, result: resolver.TrainingResult | training.TrainingResult
) -> None:
    model = result.model
    options.print_text(
        f"{model_path}: trained on {format_count(len(model.trained_on), 'canopy', 'canopies')} "
        f"and tuned on {len(model.tuned_on)} of {dataset_name}; "
        f"threshold {model.classifier.threshold:g}, development F1 {result.f1:.3f}"
    )


def _print_table(table: ReportTable) -> None:
    options.print_text(f"{table.caption}\n\n{render_plain_text(table)}\n")


@click.command(name="train")
@_data_option
@_config_option
@_results_option
@click.option("-o", "--output", type=options.NEW_FILE, help="Write one model, trained on all of D.")
@_labels_option
@options.jobs
def train_models(
    data: str | None,
    config_path: Path | None,
    results: Path | None,
    output: Path | None,
    label_field: str,
    jobs: int | None,
) -> None:
    """Train the linkage function: one model with -o, else one per fold of the experiment."""
    config = load_config(data, config_path)
    options.check_output_path(output, config.data, config_path)
    select_output_format(output, "json")
    workers = WorkerConfig(jobs)
    if output:
        mentions = load_labelled_mentions(config.data, label_field, config.synthetic_seed)
        result = resolver.train_model(mentions, config.training, workers)
        result.model.save(output)
        _print_training_result(get_dataset_name(config.data), output, result)
        return
    if label_field != "entity":
        raise click.UsageError(f"--labels {label_field} requires -o, which trains one model")
    dataset = load_dataset(config.data, config.synthetic_seed)
    folds = Folds(dataset, config, get_results_directory(results, config))
    for fold, fold_result in folds.train_models(folds.fold_by_canopy.values(), workers).items():
        _print_training_result(dataset.name, folds.get_model_path(fold), fold_result)


@click.command(name="tune-threshold")
@_data_option
@_config_option
@_results_option
@options.model
@_labels_option
@options.jobs
def tune_threshold(
    data: str | None,
    config_path: Path | None,
    results: Path | None,
    model: Path | None,
    label_field: str,
    jobs: int | None,
) -> None:
    """Search for the best threshold on development canopies, and store it in the model.

    With --model these are the canopies of D that the model was not trained on. Without it, each
    fold's model is tuned on that fold's development canopies.
    """
    config = load_config(data, config_path)
    if model:
        loaded_model = load_model(model)
        dataset_name = get_dataset_name(config.data)
        mentions = load_labelled_mentions(config.data, label_field, config.synthetic_seed)
        if result := resolver.tune_model_threshold(loaded_model, mentions, config.training):
            result.model.save(model)
            _print_training_result(dataset_name, model, result)
        else:
            options.print_text(
                f"{model} was trained on every canopy of {dataset_name}, so it keeps the threshold "
                f"that training cross-validated: {loaded_model.classifier.threshold:g}."
            )
        return
    dataset = load_dataset(config.data, config.synthetic_seed)
    folds = Folds(dataset, config, get_results_directory(results, config))
    for fold, fold_result in folds.tune_thresholds(WorkerConfig(jobs)).items():
        _print_training_result(dataset.name, folds.get_model_path(fold), fold_result)


@click.command(name="simulate")
@_data_option
@_config_option
@_results_option
@_canopy_option
@_trials_option
@click.option("--seed", type=click.IntRange(0), help="The random seed of the trials.")
@click.option(
    "--experiment",
    "experiments",
    multiple=True,
    type=click.Choice(["keyword", "title"], case_sensitive=False),
    help="Only this experiment; may be repeated.",
)
@click.option(
    "--scheme",
    "schemes",
    multiple=True,
    type=click.Choice(["detailed", "concise"], case_sensitive=False),
    help="Only this feedback scheme; may be repeated.",
)
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    metavar="NAME",
    help="fm, pack, assign, assign-m, fm+, pairs, or one that an installed package adds.",
)
@options.jobs
@options.scheduler
def simulate_feedback(
    data: str | None,
    config_path: Path | None,
    results: Path | None,
    canopies: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    **overrides: Any,
) -> None:
    """Count the rounds of simulated feedback that each strategy needs to reach the ground truth."""
    config = load_config(data, config_path, **overrides)
    results_directory = get_results_directory(results, config)
    run, episodes = run_simulation(
        config, results_directory, canopies, WorkerConfig(jobs, scheduler)
    )
    options.print_text(format_summary(run, episodes))
    click.echo(
        f"The trials are in {results_directory / 'trials.csv'}; "
        "`kbfeedback report` renders them as tables.",
        err=True,
    )


@click.command(name="sweep")
@click.option(
    "--config", "config_path", type=options.EXISTING_FILE, required=True, help="The sweep, as YAML."
)
@click.option("--data", metavar="D", multiple=True, help="As for simulate; may be repeated.")
@click.option(
    "--results",
    type=_DIRECTORY,
    help="The sweep's results directory.  [default: results/<the config's name>]",
)
@_canopy_option
@_trials_option
@options.jobs
@options.scheduler
def sweep_settings(
    config_path: Path,
    data: tuple[str, ...],
    results: Path | None,
    canopies: tuple[str, ...],
    trials: int | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Simulate every combination of the settings that a config lists, and tabulate the results."""
    points = load_sweep_points(config_path, data, trials=trials)
    results_directory = results or Path("results", config_path.stem)
    rows = run_sweep(points, results_directory, canopies, WorkerConfig(jobs, scheduler))
    for table in build_sweep_tables(rows):
        _print_table(table)
    click.echo(
        f"The table is in {results_directory}, as sweep.csv, sweep.md and sweep.tex.", err=True
    )


@click.command(name="report")
@_data_option
@_config_option
@_results_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["latex", "markdown", "csv"], case_sensitive=False),
    help="The output format.  [default: by the extension of -o, else latex]",
)
@options.output
def report_results(
    data: str | None,
    config_path: Path | None,
    results: Path | None,
    output_format: str | None,
    output: Path | None,
) -> None:
    """Print the paper's tables, and regenerate the tables and plots in the results directory."""
    config = load_config(data, config_path)
    results_directory = get_results_directory(results, config)
    result_paths = (results_directory / "trials.csv", results_directory / "run.json")
    options.check_output_path(output, config.data, config_path, *result_paths)
    output_format = output_format or select_output_format(output, "latex", "markdown", "csv")
    run, episodes = read_results(results_directory)
    if data and run.dataset != get_dataset_name(data):
        raise InputError(
            f"{results_directory}: contains results of {run.dataset}, "
            f"not of {get_dataset_name(data)}"
        )
    text_by_format = write_report(results_directory, run, episodes)
    options.write_output(text_by_format[output_format], output)
    click.echo(f"Tables and plots of {run.dataset} are in {results_directory}.", err=True)


@click.command(name="stream")
@_data_option
@_config_option
@_results_option
@_trials_option
@options.jobs
def simulate_stream(
    data: str | None,
    config_path: Path | None,
    results: Path | None,
    trials: int | None,
    jobs: int | None,
) -> None:
    """Measure how well each strategy retains a fallible user's feedback as papers arrive."""
    config = load_config(data, config_path)
    if trials:
        stream_settings = config.stream.model_copy(update={"trials": trials})
        config = config.model_copy(update={"stream": stream_settings})
    results_directory = get_results_directory(results, config)
    rows = run_stream_experiment(config, results_directory, WorkerConfig(jobs))
    for table in build_stream_tables(rows):
        _print_table(table)
    click.echo(
        f"The rows are in {results_directory / 'stream.csv'}, with tables and plots beside them.",
        err=True,
    )


@click.command(name="fetch")
@click.argument("name")
@click.option("--from", "origin", metavar="PATH", help="A local copy, or the URL of a mirror.")
def fetch_dataset(name: str, origin: str | None) -> None:
    """Download a data set from its pinned source, and verify it."""
    name = name.lower()
    directory = (
        ottqa.fetch_ottqa(origin) if name == "ottqa" else sources.fetch_dataset(name, origin)
    )
    options.print_text(f"{name} is verified, in {directory}")


COMMANDS = (
    train_models,
    tune_threshold,
    simulate_feedback,
    sweep_settings,
    report_results,
    simulate_stream,
    fetch_dataset,
)
