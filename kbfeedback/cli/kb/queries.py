"""The commands that read a knowledge base."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import click

from kbfeedback.cli import options
from kbfeedback.cli.kb.common import (
    location_argument,
    open_knowledge_base,
    print_json,
    print_result,
    print_results,
)
from kbfeedback.errors import NotFoundError
from kbfeedback.text.plurals import format_count
from kbfeedback.utilities.files import select_output_format
lazy from kbfeedback.kb.schemas import json_output
lazy from kbfeedback.kb.schemas.profiles import Profile
lazy from kbfeedback.utilities.csv_output import to_csv

PEOPLE_PER_PAGE = 20
MAX_LINES_FOR_ONE_PERSON = 8
MAX_LINES_FOR_SEVERAL_PEOPLE = 4
MAX_SOURCES = 3
UNLIMITED = 10**9


def _truncate_lines(lines: list[str], limit: int) -> list[str]:
    return (
        lines if len(lines) <= limit else [*lines[:limit], f"  ... and {len(lines) - limit} more"]
    )


def _iter_profile_lines(profile: Profile, line_limit: int) -> Iterator[str]:
    """Yield the text of `profile`, with at most `line_limit` papers and values of each kind."""
    yield f"{profile.entity}  {profile.name}  ({format_count(len(profile.mentions), 'mention')})"
    lines_by_kind: dict[str, list[str]] = {}
    for attribute in profile.attributes:
        sources = [f"correction {number}" for number in attribute.feedback] + attribute.mentions
        source_text = ", ".join(sources[:MAX_SOURCES])
        if len(sources) > MAX_SOURCES:
            source_text += f" and {len(sources) - MAX_SOURCES} more"
        lines_by_kind.setdefault(attribute.kind, []).append(
            f"  {attribute.kind}: {attribute.value}  [{source_text}]"
        )
    for lines in lines_by_kind.values():
        yield from _truncate_lines(lines, line_limit)
    paper_lines = []
    for mention in profile.mentions:
        year = f" ({mention.year})" if mention.year else ""
        paper_lines.append(f"  paper {mention.id}: {mention.title}{year}")
    yield from _truncate_lines(paper_lines, line_limit)
    yield from (f"  {status}" for status in profile.feedback)


@click.command("show")
@location_argument
@click.argument("query", metavar="NAME|ID", nargs=-1, required=True)
@click.option("--all", "show_all", is_flag=True, help="Do not shorten long lists.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, UNLIMITED),
    help=f"People on a page.  [default: {PEOPLE_PER_PAGE}; with --json or --all, all]",
)
@click.option("--page", default=1, type=click.IntRange(1, UNLIMITED))
@options.as_json
def show_profiles(
    location: str,
    query: tuple[str, ...],
    show_all: bool,
    limit: int | None,
    page: int,
    as_json: bool,
) -> None:
    """Find people by name, id, ORCID or a title, and give their attributes with where each came from."""
    limit = limit or (UNLIMITED if show_all or as_json else PEOPLE_PER_PAGE)
    text = " ".join(query)
    result = open_knowledge_base(location).search(text, limit, (page - 1) * limit)
    if not result.total:
        raise NotFoundError(f"no entity has the name, id or paper {text!r}")
    if result.total > 1:
        page_count = math.ceil(result.total / limit)
        hint = (
            f" This is page {page} of {page_count}; --page gives another." if page_count > 1 else ""
        )
        click.echo(f"People found: {result.total}.{hint}", err=True)
    if as_json:
        print_json(list(map(json_output.encode_profile, result.people)))
        return
    line_limit = (
        MAX_LINES_FOR_ONE_PERSON if len(result.people) == 1 else MAX_LINES_FOR_SEVERAL_PEOPLE
    )
    if show_all:
        line_limit = UNLIMITED
    texts = ("\n".join(_iter_profile_lines(profile, line_limit)) for profile in result.people)
    options.print_text("\n\n".join(texts))


@click.command("explain")
@location_argument
@click.argument("ids", metavar="ID ID", nargs=2)
@options.as_json
def explain_ids(location: str, ids: tuple[str, str], as_json: bool) -> None:
    """Say why two mentions, or entities, are together or apart."""
    print_result(
        open_knowledge_base(location).explain(*ids), json_output.encode_explanation, as_json=as_json
    )


@click.command("review")
@location_argument
@click.option("-n", "--limit", default=20, type=click.IntRange(1, UNLIMITED), show_default=True)
@options.as_json
def list_review_items(location: str, limit: int, as_json: bool) -> None:
    """List unresolved corrections and the likeliest wrong and missed merges, best first."""
    items = open_knowledge_base(location).review(limit)
    print_results(
        items,
        json_output.encode_review_item,
        as_json=as_json,
        empty_message="The review queue is empty.",
        separator="\n\n",
    )


@click.command("log")
@location_argument
@click.option("-n", "--limit", type=click.IntRange(1, UNLIMITED), help="Only the last so many.")
@click.option(
    "--about", metavar="ID", help="Only what concerns a mention or entity, with its moves."
)
@options.as_json
def list_log_entries(location: str, limit: int | None, about: str | None, as_json: bool) -> None:
    """List every change, with who made it and when."""
    entries = open_knowledge_base(location).log(limit, about=about)
    print_results(
        entries, json_output.encode_log_entry, as_json=as_json, empty_message="The log is empty."
    )


@click.command("export")
@location_argument
@options.output
@options.table
@options.details
@click.option(
    "--format", "format_name", type=click.Choice(["csv", "jsonl"], False), help="[default: csv]"
)
@click.option("--json", "format_name", flag_value="jsonl", help="The same as --format jsonl.")
def export_table(
    location: str, output: Path | None, table: str, details: bool, format_name: str | None
) -> None:
    """Write `id, entity` or another table as CSV, or one entity a line as JSON Lines."""
    options.check_output_path(output, location.removeprefix("sqlite:///"))
    if (format_name or select_output_format(output, "csv", "jsonl")) != "jsonl":
        options.write_output(
            to_csv(*open_knowledge_base(location).get_table(table, details=details)), output
        )
        return
    if table != "mentions" or details:
        raise click.UsageError(
            "--table and --details are for CSV; JSON Lines has one entity a line"
        )
    lines = map(json_output.encode_export_line, open_knowledge_base(location).iter_profiles())
    options.write_output(
        "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), output
    )


COMMANDS = (show_profiles, explain_ids, list_review_items, list_log_entries, export_table)
