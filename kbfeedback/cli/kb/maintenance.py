"""The commands that check, back up and restore a knowledge base."""

import click

from kbfeedback.cli import options
from kbfeedback.cli.kb.common import (
    WritingCommand,
    location_argument,
    open_knowledge_base,
    print_json,
    print_result,
)
lazy from kbfeedback.kb.schemas import json_output


class _BackupCommand(WritingCommand):
    outcome_template = "the backup was {}written"


@click.command("verify")
@location_argument
@options.jobs
@options.as_json
def verify_knowledge_base(location: str, jobs: int | None, as_json: bool) -> None:
    """Derive the entities again from the papers and the log, and compare."""
    result = open_knowledge_base(location).verify(jobs)
    print_result(result, json_output.encode_verification, as_json=as_json)
    if not result:
        raise click.ClickException("the knowledge base does not agree with its log")


@click.command("backup", cls=_BackupCommand)
@location_argument
@click.argument("file")
@options.as_json
def create_backup(location: str, file: str, as_json: bool) -> None:
    """Copy a knowledge base to a new SQLite file. This is safe while the knowledge base is in use."""
    open_knowledge_base(location).backup(file)
    if as_json:
        print_json({"backup": file})
    else:
        options.print_text(f"Copied to {file}.")


@click.command("restore", cls=WritingCommand)
@location_argument
@click.argument("file", metavar="BACKUP")
@options.as_json
def restore_backup(location: str, file: str, as_json: bool) -> None:
    """Replace a knowledge base with a backup, also while it is in use. The replaced state is kept in a file."""
    saved_path = open_knowledge_base(location).restore(file)
    if as_json:
        print_json({"restored": file, "replaced": saved_path and str(saved_path)})
    else:
        note = f" The replaced state is in {saved_path}." if saved_path else ""
        options.print_text(f"Restored from {file}.{note}")


COMMANDS = (verify_knowledge_base, create_backup, restore_backup)
