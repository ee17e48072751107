"""What the `kb` commands share: options, opening the knowledge base, and printing results."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from kbfeedback.cli import options
lazy from kbfeedback.kb.knowledge_base import KnowledgeBase

_KB_KEY = "kbfeedback.kb"
"""The key of the command's KnowledgeBase in `click.Context.meta`."""

location_argument = click.argument("location", metavar="KB")
who_option = click.option(
    "--who", help="The name to log.  [default: $KBFEEDBACK_USER, or your login]"
)


class WritingCommand(click.Command):
    """Reports, after Ctrl-C, SIGTERM or SIGHUP, whether the change was committed."""

    outcome_template = "the change was {}committed"

    def invoke(self, context: click.Context) -> Any:
        """Run the command in `context`."""
        try:
            return super().invoke(context)
        except KeyboardInterrupt, SystemExit:
            kb = context.meta.get(_KB_KEY)
            outcome = self.outcome_template.format("" if kb and kb.commit_count else "not ")
            with suppress(OSError):  # after SIGHUP the terminal may be closed
                click.echo(f"\nInterrupted: {outcome}.", err=True)
            raise


def open_knowledge_base(
    location: str, who: str | None = None, model: Path | None = None
) -> KnowledgeBase:
    """Return the knowledge base at `location`, which is closed when the command ends."""
    context = click.get_current_context()
    kb = context.meta[_KB_KEY] = context.with_resource(KnowledgeBase(location, who, model))
    return kb


def print_json(content: object) -> None:
    """Print `content` as one line of JSON."""
    options.write_output(json.dumps(content, ensure_ascii=False) + "\n")


def print_result[T](result: T, encode: Callable[[T], object], *, as_json: bool) -> None:
    """Print `result` as text, or if `as_json`, as the JSON that `encode` makes of it."""
    if as_json:
        print_json(encode(result))
    else:
        options.print_text(str(result))


def print_results[T](
    results: Sequence[T],
    encode: Callable[[T], object],
    *,
    as_json: bool,
    empty_message: str,
    separator: str = "\n",
) -> None:
    """Print `results` as a JSON list, or as texts joined by `separator`, or `empty_message`."""
    if as_json:
        print_json(list(map(encode, results)))
    else:
        options.print_text(separator.join(map(str, results)) or empty_message)
