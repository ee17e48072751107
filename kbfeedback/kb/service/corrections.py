"""The services that submit and undo corrections. With `dry_run`, each only reports its effect."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from kbfeedback.corrections.parse import validate_reason
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import Change
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.writing.corrections import withdraw_correction
from kbfeedback.kb.writing.submissions import submit_request
from kbfeedback.readers.tables import prefix_input_errors

type CorrectionRequest = Mapping[str, Any]
"""A correction before parsing: the object on one line of a feedback file."""


def submit_correction(
    context: ServiceContext,
    actor: Actor,
    request: CorrectionRequest,
    *,
    dry_run: bool = False,
    expected_revision: int | None = None,
    moving_corrections: Collection[int] | None = None,
) -> Change:
    """Store and apply `request`.

    Raise StaleRevisionError if its subjects have changed after the log entry `expected_revision`.
    In a split, the attributes of `moving_corrections` go with the leaving mentions, and others stay.
    """
    with context.begin_write(actor, dry_run=dry_run) as writer:
        return submit_request(writer, request, expected_revision, moving_corrections)


def submit_corrections(
    context: ServiceContext,
    actor: Actor,
    requests: Iterable[tuple[str, CorrectionRequest]],
    *,
    dry_run: bool = False,
) -> list[Change]:
    """Store and apply all `requests`, or none. Each comes with the location that an error names."""
    requests = list(requests)  # read the file before taking the write lock
    changes = []
    with context.begin_write(actor, dry_run=dry_run) as writer:
        for location, request in requests:
            with prefix_input_errors(location):
                changes.append(submit_request(writer, request))
    return changes


def undo_correction(
    context: ServiceContext, actor: Actor, number: int, *, reason: str = "", dry_run: bool = False
) -> Change:
    """Undo the correction `number`, and keep the effects of all later ones."""
    with context.begin_write(actor, dry_run=dry_run) as writer:
        return withdraw_correction(writer, number, validate_reason(reason))
