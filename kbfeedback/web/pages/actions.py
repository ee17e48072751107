"""The routes that change the knowledge base.

An action that would do more than its button says, or that comes from a stale page, asks first.
"""

from collections.abc import Container
from typing import Any
from urllib.parse import parse_qsl, urlencode

from flask import Blueprint, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

from kbfeedback.errors import InputError
from kbfeedback.kb.schemas.changes import Change, StaleRevisionError
from kbfeedback.kb.schemas.entity_ids import parse_entity_id
from kbfeedback.kb.service import corrections, history_views
from kbfeedback.readers.columns import find_column_name, normalise_heading
from kbfeedback.text.identifiers import extract_orcid
from kbfeedback.web.request_context import get_actor, get_context, get_integer, get_text, get_texts

MAX_STALE_ENTRIES = 5
_ACTIONS_ON_PAPERS = ("confirm", "split", "disown", "claim", "give")
_PREVIEWED_ACTIONS = ("split", "disown", "claim", "give", "add")

blueprint = Blueprint("actions", __name__)


@blueprint.post("/feedback", endpoint="feedback")
def submit_form() -> ResponseReturnValue:
    """Submit the correction that the form's `action` stands for. `seen` is the page's revision."""
    context, actor, action = get_context(), get_actor(), get_text("action")
    correction, revision = _build_request(action), get_integer("seen") or None
    try:
        if action in _PREVIEWED_ACTIONS and not get_text("asked"):
            preview = corrections.submit_correction(
                context, actor, correction, dry_run=True, expected_revision=revision
            )
            if page := _render_confirmation(action, preview, set(get_texts("paper"))):
                return page
            if action == "disown":
                correction["along"] = []  # the preview showed that the model moves no others
        change = corrections.submit_correction(
            context,
            actor,
            correction,
            expected_revision=revision,
            moving_corrections=_get_moving_corrections() if action == "split" else None,
        )
    except StaleRevisionError as error:
        view = history_views.get_history(context, actor, error.entry_numbers[-MAX_STALE_ENTRIES:])
        return render_template("stale.html", view=view, back=_get_return_url()), 409
    return redirect(_get_return_url(change.feedback.number if change.feedback else None), 303)


@blueprint.post("/undo", endpoint="undo")
def undo_correction() -> ResponseReturnValue:
    """Undo the form's correction `number`. One that is undone already is left as it is."""
    context, actor, number = get_context(), get_actor(), get_integer("number")
    moved_ids = history_views.find_moved_mentions(context, actor, number)
    if moved_ids is not None:
        if not get_text("asked"):
            preview = corrections.undo_correction(context, actor, number, dry_run=True)
            if page := _render_confirmation("undo", preview, moved_ids):
                return page
        corrections.undo_correction(context, actor, number)
    return redirect(_get_return_url(number), 303)


def _build_request(action: str) -> dict[str, Any]:
    """Return the correction that `action` and the form's other fields describe."""
    person, other = f"entity:{get_text('person')}", f"entity:{get_text('other')}"
    papers, kind, values = get_texts("paper"), get_text("kind"), get_texts("value")
    if action in _ACTIONS_ON_PAPERS and not papers:
        raise InputError("tick one paper or more first")
    if (
        action == "add"
        and find_column_name(kind) == "orcid"
        and not all(map(extract_orcid, values))
    ):
        raise InputError(
            "that is no ORCID, or its last digit is wrong; one looks like 0000-0002-1825-0097"
        )
    requests: dict[str, dict[str, Any]] = {
        "confirm": {"about": person, "confirm": papers},
        "split": {"about": person, "split": papers},
        "disown": {
            "about": person,
            "not": {"paper": papers},
            "along": get_texts("along") if get_text("asked") else None,
        },
        "claim": {"about": person, "has": {"paper": papers}},
        "give": {"about": other, "has": {"paper": papers}},
        "merge": {"same": [person, other]},
        "add": {"about": person, "has": {kind: values}},
        "retract": {"about": person, "not": {kind: values}},
        "same": {"same": [get_texts("a"), get_texts("b")]},
        "different": {"different": [get_texts("a"), get_texts("b")]},
    }
    if action not in requests:
        abort(400, "The form is damaged; reload the page.")
    return requests[action] | {"reason": get_text("reason")}


def _get_moving_corrections() -> list[int]:
    """Return each N for which the form's `keep-N` says that the attributes go with the split."""
    choices = ((name.removeprefix("keep-"), choice) for name, choice in request.form.items())
    return [int(number) for number, choice in choices if number.isdecimal() and choice == "goes"]


def _render_confirmation(action: str, preview: Change, expected_ids: Container[str]) -> str | None:
    """Return the page that asks about `preview`, or None if it only moves `expected_ids`."""
    is_own_id = normalise_heading(get_text("kind")) == "ownid"
    view = history_views.get_confirmation_view(
        get_context(),
        get_actor(),
        preview,
        expected_ids,
        entity=get_text("person"),
        selected_ids=get_texts("paper"),
        is_split=action == "split",
        added_identifiers=[
            value for value in get_texts("value") if is_own_id or extract_orcid(value)
        ],
    )
    return (
        render_template("ask.html", view=view, action=action, back=_get_return_url())
        if view
        else None
    )


def _get_return_url(changed_number: int | None = None) -> str:
    """Return the form's `back` if it is a page of this server, with a notice about `changed_number`."""
    path, _, query = get_text("back").partition("?")
    is_profile = path.startswith("/entity/") and parse_entity_id(path.removeprefix("/entity/"))
    if not is_profile and path not in ("/", "/review", "/history"):
        path = "/history"
    parameters = [(name, value) for name, value in parse_qsl(query) if name != "changed"]
    if changed_number:
        parameters.append(("changed", str(changed_number)))
    return f"{path}?{urlencode(parameters)}" if parameters else path
