"""The options that several commands share, and the writing of their output."""

import re
import sys
from pathlib import Path

import click

from kbfeedback.errors import InputError
from kbfeedback.utilities.files import FileContent, encode_content, write_atomically

_SQLITE_HEADER = b"SQLite format 3\0"

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

output = click.option(
    "-o", "--output", type=NEW_FILE, help="Write to this file instead of standard output."
)
files = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=EXISTING_FILE)
table = click.option(
    "--table",
    type=click.Choice(["mentions", "people", "papers", "coauthors"], case_sensitive=False),
    default="mentions",
    show_default=True,
    help="The table to write.",
)
details = click.option(
    "--details", is_flag=True, help="Add each mention's name, paper, file and row, among others."
)
problems = click.option(
    "--problems", type=NEW_FILE, help="Write the invalid records to this CSV file."
)
model = click.option("--model", type=EXISTING_FILE, help="A model file written by `train -o`.")
jobs = click.option(
    "--jobs", type=click.IntRange(1), help="The number of processes.  [default: all cores]"
)
scheduler = click.option("--scheduler", metavar="URL", help="Run on this Dask scheduler's workers.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def check_output_path(output: Path | None, *inputs: Path | str | None) -> None:
    """Raise InputError if writing `output` would overwrite one of `inputs` or a SQLite database."""
    if not output or not output.is_file():
        return
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: this is also an input; choose another output file")
    with output.open("rb") as file:
        if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
            raise InputError(f"{output}: this is a database; choose another output file")


def print_text(text: str) -> None:
    """Print `text` with control characters replaced, so that data cannot control the terminal."""
    write_output(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text) + "\n")


def write_output(content: FileContent, output: Path | None = None) -> None:
    """Write `content` to the file `output`, or to standard output if that is None or `-`.

    Text is encoded as UTF-8, regardless of the system's code page.
    """
    if output and str(output) != "-":
        write_atomically(output, content)
        return
    stream = sys.stdout.buffer
    for chunk in encode_content(content):
        remaining = memoryview(chunk)
        while remaining:  # an unbuffered stream may write only some of the bytes
            remaining = remaining[stream.write(remaining) :]
    stream.flush()
