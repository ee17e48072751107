"""The entity linking commands: `link` and `link-experiments`."""

from pathlib import Path

import click

from kbfeedback.cli import options
from kbfeedback.text.plurals import format_count
from kbfeedback.utilities.files import select_output_format
lazy from kbfeedback.entity_linking.methods import LINK_COLUMNS, Link, Linker, encode_links
lazy from kbfeedback.entity_linking.records import EXAMPLE_DIRECTORY, read_linking_records
lazy from kbfeedback.entity_linking.settings import load_method_settings
lazy from kbfeedback.experiments.linking.tables import load_linking_config, run_experiments
lazy from kbfeedback.utilities.csv_output import to_csv
lazy from kbfeedback.utilities.parallel import WorkerConfig

_config_option = click.option(
    "--config", type=options.EXISTING_FILE, help="YAML file that overrides configs/linking.yaml."
)


@click.command(name="link")
@click.argument("mentions", type=options.EXISTING_FILE, required=False)
@click.option("--pages", type=options.EXISTING_FILE, help="File of the known entities.")
@click.option(
    "--example", is_flag=True, help="Run on the small example that ships with the package."
)
@options.output
@click.option(
    "--method",
    default="joint",
    show_default=True,
    # Repeats LINKING_METHODS, because importing that would load numba for every command.
    type=click.Choice(
        ["joint", "linking", "streaming", "string-match", "dirichlet"], case_sensitive=False
    ),
)
@click.option(
    "--passes",
    default=1,
    show_default=True,
    type=click.IntRange(1, 1000),
    help="Number of passes of --method streaming.",
)
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@click.option(
    "--store", metavar="URL", help="Keep the trees in this SQLite file or PostgreSQL database."
)
@click.option(
    "--jobs",
    default=1,
    show_default=True,
    type=click.IntRange(1),
    help="Number of worker processes of --method joint.",
)
@options.scheduler
@_config_option
def link_mentions(
    mentions: Path | None,
    pages: Path | None,
    example: bool,
    output: Path | None,
    method: str,
    passes: int,
    seed: int,
    store: str | None,
    jobs: int,
    scheduler: str | None,
    config: Path | None,
) -> None:
    """Link each mention to a page, or group it into a new entity. Writes `id, entity, page`.

    Both files are JSON Lines with id, name and context, and optionally aliases and mentions.
    """
    if example == bool(mentions):
        raise click.UsageError("specify exactly one of MENTIONS and --example")
    if example:
        mentions = EXAMPLE_DIRECTORY / "mentions.jsonl"
        pages = pages or EXAMPLE_DIRECTORY / "pages.jsonl"
    options.check_output_path(output, mentions, pages, store, config)
    select_output_format(output, "csv")  # rejects any other file extension before the run
    linker = Linker(read_linking_records(mentions), read_linking_records(pages))
    links = linker.link_mentions(
        method, load_method_settings(config), seed, passes, store, WorkerConfig(jobs, scheduler)
    )
    options.write_output(to_csv(LINK_COLUMNS, encode_links(links)), output)
    click.echo(_format_link_summary(links), err=True)


def _format_link_summary(links: list[Link]) -> str:
    linked_count = sum(1 for link in links if link.page_id)
    new_entity_count = len({link.entity_id for link in links if not link.page_id})
    return (
        f"{format_count(len(links), 'mention')}: {linked_count} linked, "
        f"the rest in {format_count(new_entity_count, 'new entity', 'new entities')}."
    )


@click.command(name="link-experiments")
@click.option(
    "--experiments",
    type=options.EXISTING_FILE,
    help="YAML file that overrides configs/linking-experiments.yaml.",
)
@_config_option
@click.option(
    "--results",
    default="results/linking",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
)
@options.jobs
def run_linking_experiments(
    experiments: Path | None, config: Path | None, results: Path, jobs: int | None
) -> None:
    """Rerun Tables 1 to 3 of Wick et al. on the fetched ottqa and coarsewsd."""
    report = run_experiments(
        load_linking_config(experiments), load_method_settings(config), results, WorkerConfig(jobs)
    )
    options.write_output(report)


COMMANDS = (link_mentions, run_linking_experiments)
