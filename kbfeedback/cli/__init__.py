"""The command-line entry point. Commands import their dependencies lazily, to start quickly."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from functools import partial
from typing import Any

import click

from kbfeedback.cli import experiments, kb, link, resolve, serve
from kbfeedback.errors import DatabaseError, InputError


class _ErrorReportingGroup(click.Group):
    """Converts input, database and OS errors into a one-line message and a nonzero exit status."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (InputError, DatabaseError) as error:
            raise click.ClickException(str(error)) from None
        except UnicodeEncodeError as error:
            excerpt = error.object[max(error.start - 10, 0) : error.end + 10]
            raise click.ClickException(
                f"{excerpt!a} is not valid text; use a UTF-8 locale"
            ) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{prefix}{error.strerror or error}") from None


class _StderrHandler(logging.Handler):
    """Prints each message to the current `sys.stderr`, even if that is replaced after startup."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _exit_on_signal(number: int, _frame: object) -> None:
    """Raise SystemExit with the shell's exit status for the signal `number`."""
    if number != signal.SIGTERM:  # a closing terminal and its shell each send SIGHUP
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def _install_signal_handlers(context: click.Context) -> None:
    """Raise SystemExit on SIGTERM and SIGHUP, so that temporary files are removed.

    An inherited SIG_IGN, as from nohup, is kept.
    """
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            previous_handler = signal.signal(number, _exit_on_signal)
            context.call_on_close(partial(signal.signal, number, previous_handler))


def _configure_garbage_collector(context: click.Context) -> None:
    """Collect less often until `context` closes, and skip the final collection at exit.

    Imports and rows allocate millions of objects, but almost no cyclic garbage.
    """
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _configure_logging() -> None:
    """Send this package's log messages of level INFO and above to standard error only."""
    log = logging.getLogger("kbfeedback")
    log.handlers = [_StderrHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)


@click.group(cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kbfeedback")
def main() -> None:
    """Disambiguate authors, and keep users' corrections as mentions."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads only slow down startup
    context = click.get_current_context()
    _configure_garbage_collector(context)
    if threading.current_thread() is threading.main_thread():
        _install_signal_handlers(context)
    _configure_logging()


for command in (
    *experiments.COMMANDS,
    *resolve.COMMANDS,
    kb.KB_GROUP,
    *link.COMMANDS,
    serve.serve_pages,
):
    main.add_command(command)
