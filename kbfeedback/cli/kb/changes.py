"""The commands that change a knowledge base."""

from collections.abc import Sequence
from pathlib import Path

import click

from kbfeedback.cli import options
from kbfeedback.cli.kb.common import (
    WritingCommand,
    location_argument,
    open_knowledge_base,
    print_result,
    print_results,
    who_option,
)
from kbfeedback.errors import InputError
lazy from kbfeedback.kb.schemas import json_output
lazy from kbfeedback.readers.containers.files import InputFile
lazy from kbfeedback.readers.containers.json_lines import iter_json_objects
lazy from kbfeedback.scoring.model_file import BUNDLED_MODEL_PATH

_reason_option = click.option("--reason", default="", metavar="TEXT", help="Why, for the log.")
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would move, and change nothing."
)


class _VariadicOptionsCommand(WritingCommand):
    """Lets `--split a b` stand for `--split a --split b`, and likewise `--confirm`."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """Parse `arguments`, with the option repeated before each of its further values."""
        expanded: list[str] = []
        for argument in arguments:
            if expanded[-2:-1] in (["--split"], ["--confirm"]) and not argument.startswith("-"):
                expanded.append(expanded[-2])
            expanded.append(argument)
        return super().parse_args(context, expanded)


def _parse_pairs(option: str, items: Sequence[str]) -> dict[str, list[str]]:
    """Return the values of the `KIND=VALUE` `items` by kind. An error names `option`."""
    values_by_kind: dict[str, list[str]] = {}
    for item in items:
        kind, separator, value = item.partition("=")
        if not separator:
            raise InputError(
                f"{option} takes KIND=VALUE, such as affiliation=Northmere, not {item!r}"
            )
        values_by_kind.setdefault(kind, []).append(value)
    return values_by_kind


@click.command("add", cls=WritingCommand)
@location_argument
@click.argument("files", metavar="FILE...", nargs=-1, type=options.EXISTING_FILE)
@click.option("--people", type=options.EXISTING_FILE, help="A list of known people, such as staff.")
@click.option(
    "--replace", is_flag=True, help="Let a row overwrite its id even if it is another paper."
)
@click.option("--model", type=options.EXISTING_FILE, help="The model of a new knowledge base.")
@options.problems
@options.jobs
@who_option
@options.as_json
def add_sources(
    location: str,
    files: tuple[Path, ...],
    people: Path | None,
    replace: bool,
    model: Path | None,
    problems: Path | None,
    jobs: int | None,
    who: str | None,
    as_json: bool,
) -> None:
    """Add papers, creating the knowledge base if need be. Adding a file again changes nothing."""
    if not files and not people:
        raise click.UsageError("give a FILE of papers, or --people")
    options.check_output_path(problems, *files, people, model)
    kb = open_knowledge_base(location, who, model)
    change = kb.add(*files, people=people, replace=replace, jobs=jobs, problems=problems)
    print_result(change, json_output.encode_change, as_json=as_json)


@click.command("remove", cls=WritingCommand)
@location_argument
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--restore", is_flag=True, help="Bring removed mentions back.")
@_reason_option
@who_option
@options.as_json
def remove_mentions(
    location: str, ids: tuple[str, ...], restore: bool, reason: str, who: str | None, as_json: bool
) -> None:
    """Remove mentions, or all the mentions of an entity."""
    change = open_knowledge_base(location, who).remove(*ids, restore=restore, reason=reason)
    print_result(change, json_output.encode_change, as_json=as_json)


@click.command("feedback", cls=_VariadicOptionsCommand)
@location_argument
@click.option(
    "--about",
    multiple=True,
    metavar="ID|COLUMN=VALUE",
    help="Whom it is about: an entity, a mention, or a description (name=..., affiliation=...).",
)
@click.option("--has", multiple=True, metavar="KIND=VALUE", help="An attribute that they have.")
@click.option(
    "--not", "retracted", multiple=True, metavar="KIND=VALUE", help="One that they do not have."
)
@click.option(
    "--claim", multiple=True, metavar="PAPER", help="A paper of theirs, by title or mention id."
)
@click.option("--disown", multiple=True, metavar="PAPER", help="A paper that is not theirs.")
@click.option("--confirm", multiple=True, metavar="ID...", help="Papers that are this person's.")
@click.option("--split", multiple=True, metavar="ID...", help="Papers that leave together.")
@click.option("--same", nargs=2, metavar="ID ID", help="Two mentions or entities are one person.")
@click.option("--different", nargs=2, metavar="ID ID", help="They are two people.")
@click.option("--file", type=options.EXISTING_FILE, help="Many corrections, as JSON Lines.")
@_reason_option
@_dry_run_option
@who_option
@options.as_json
def submit_feedback(
    location: str,
    about: tuple[str, ...],
    has: tuple[str, ...],
    retracted: tuple[str, ...],
    claim: tuple[str, ...],
    disown: tuple[str, ...],
    confirm: tuple[str, ...],
    split: tuple[str, ...],
    same: tuple[str, str] | None,
    different: tuple[str, str] | None,
    file: Path | None,
    reason: str,
    dry_run: bool,
    who: str | None,
    as_json: bool,
) -> None:
    """Submit a correction, and see what it changed."""
    is_about_id = len(about) == 1 and "=" not in about[0]
    values = {
        "about": about[0] if is_about_id else _parse_pairs("--about", about),
        "has": _parse_pairs("--has", [*has, *(f"paper={paper}" for paper in claim)]),
        "not": _parse_pairs("--not", [*retracted, *(f"paper={paper}" for paper in disown)]),
        "confirm": confirm,
        "split": split,
        "same": same,
        "different": different,
    }
    request = {key: value for key, value in values.items() if value}
    if bool(file) == bool(request):
        raise click.UsageError(
            "give --about with what is wrong, or --confirm, --split, --same, --different or --file"
        )
    kb, defaults = open_knowledge_base(location, who), {"reason": reason}
    if file:
        lines = iter_json_objects(InputFile(file))
        changes = kb.submit_corrections(
            ((row, defaults | dict(line)) for row, line in lines), dry_run
        )
        print_results(
            changes, json_output.encode_change, as_json=as_json, empty_message="No corrections."
        )
    else:
        print_result(
            kb.feedback(request | defaults, dry_run), json_output.encode_change, as_json=as_json
        )


@click.command("undo", cls=WritingCommand)
@location_argument
@click.argument("number", type=click.IntRange(1))
@_reason_option
@_dry_run_option
@who_option
@options.as_json
def undo_correction(
    location: str, number: int, reason: str, dry_run: bool, who: str | None, as_json: bool
) -> None:
    """Undo a correction, and keep the effects of all later ones."""
    print_result(
        open_knowledge_base(location, who).undo(number, reason, dry_run),
        json_output.encode_change,
        as_json=as_json,
    )


@click.command("rebuild", cls=WritingCommand)
@location_argument
@click.option("--model", type=options.EXISTING_FILE, help="Use this model from now on.")
@click.option("--bundled-model", is_flag=True, help="Use the model of this release from now on.")
@options.jobs
@who_option
@options.as_json
def rebuild_clusters(
    location: str,
    model: Path | None,
    bundled_model: bool,
    jobs: int | None,
    who: str | None,
    as_json: bool,
) -> None:
    """Resolve all papers again. Corrections and entity ids are kept."""
    change = open_knowledge_base(location, who).rebuild(
        model or (BUNDLED_MODEL_PATH if bundled_model else None), jobs
    )
    print_result(change, json_output.encode_change, as_json=as_json)


COMMANDS = (add_sources, remove_mentions, submit_feedback, undo_correction, rebuild_clusters)
