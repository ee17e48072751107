"""The `kb` commands, on a stored knowledge base."""

import click

from kbfeedback.cli.kb import changes, maintenance, queries

KB_GROUP = click.Group(
    "kb",
    [*changes.COMMANDS, *queries.COMMANDS, *maintenance.COMMANDS],
    help="Keep a knowledge base of authors. KB is an SQLite file or a PostgreSQL URL.",
)
