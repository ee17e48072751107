"""The commands `resolve` and `evaluate`, which work on files of papers or mentions."""

import json
from pathlib import Path

import click

from kbfeedback.cli import options
from kbfeedback.utilities.files import select_output_format
lazy from kbfeedback.evaluation.table_comparison import read_labels, score_labels
lazy from kbfeedback.pipeline.tables import TableBuilder, open_resolved_table
lazy from kbfeedback.scoring.model_file import load_model
lazy from kbfeedback.utilities.csv_output import iter_csv_chunks
lazy from kbfeedback.utilities.parallel import WorkerConfig
lazy from kbfeedback.writers.tables import build_mentions_table


@click.command(name="resolve")
@options.files
@options.output
@options.table
@options.details
@options.problems
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Merge clusters that are one person with at least this probability. "
    "Higher favours precision, lower favours recall.",
)
@click.option(
    "--ignore-ids", is_flag=True, help="Ignore the sources' author ids. ORCIDs are still used."
)
@options.model
@options.jobs
@options.scheduler
def resolve_files(
    files: tuple[Path, ...],
    output: Path | None,
    table: str,
    details: bool,
    problems: Path | None,
    threshold: float | None,
    ignore_ids: bool,
    model: Path | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Cluster the authors in FILE... into people, and write `id, entity` or another table as CSV.

    A FILE is an export of a bibliographic database or a reference manager, or a table with one
    mention or one paper per row. A duplicate paper counts once.
    """
    options.check_output_path(output, *files, model)
    options.check_output_path(problems, *files, model, output)
    select_output_format(output, "csv")
    select_output_format(problems, "csv")
    loaded_model = load_model(model).replace_threshold(threshold)
    requested_table: str | TableBuilder | None = table
    if table == "mentions":
        requested_table = build_mentions_table if details else None
    with open_resolved_table(
        files,
        loaded_model,
        WorkerConfig(jobs, scheduler),
        requested_table,
        problems,
        include_source_ids=not ignore_ids,
    ) as ((header, rows), summary):
        options.write_output(iter_csv_chunks(header, rows), output)
    click.echo(summary, err=True)


@click.command(name="evaluate")
@click.argument("predicted", type=options.EXISTING_FILE)
@click.argument("truth", type=options.EXISTING_FILE)
@options.as_json
def evaluate_clustering(predicted: Path, truth: Path, as_json: bool) -> None:
    """Print pairwise and B3 precision, recall and F1. Both files need `id` and `entity`."""
    scores = score_labels(read_labels(predicted), read_labels(truth))
    if as_json:
        content = {
            metric: {"precision": score.precision, "recall": score.recall, "f1": score.f1}
            for metric, score in scores.items()
        }
        options.print_text(json.dumps(content))
        return
    options.print_text("metric    precision  recall      f1")
    for metric, score in scores.items():
        options.print_text(
            f"{metric:8}  {score.precision:9.4f}  {score.recall:6.4f}  {score.f1:6.4f}"
        )


COMMANDS = (resolve_files, evaluate_clustering)
