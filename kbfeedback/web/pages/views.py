"""The routes that show pages."""

from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from kbfeedback.kb.service import history_views, profile_views, review
from kbfeedback.web.pages.dendrogram import compute_layout
from kbfeedback.web.request_context import get_actor, get_context, get_integer, get_text, get_texts

PEOPLE_PER_PAGE = 20
PAPERS_PER_PAGE = 100
ENTRIES_PER_PAGE = 40
SHORT_REFRESH_SECONDS = 0.2
"""The time that the home page, or the review page after an answer, may spend looking for errors."""
LONG_REFRESH_SECONDS = 2.0

blueprint = Blueprint("pages", __name__)


def _render_page(template: str, **values: Any) -> str:
    """Render `template`, with a notice about the correction in the parameter `changed`."""
    notice = None
    if request.method == "GET" and (number := get_integer("changed")):
        notice = history_views.get_correction_notice(get_context(), get_actor(), number)
    return render_template(template, notice=notice, **values)


@blueprint.get("/", endpoint="home")
def show_home() -> ResponseReturnValue:
    """Show the overview, or with the parameter `q` the search results."""
    if get_text("q"):
        return show_search()
    view = history_views.get_overview(
        get_context(), get_actor(), timeout_seconds=SHORT_REFRESH_SECONDS
    )
    return _render_page(
        "home.html", view=view, page_index=get_integer("page"), page_size=PEOPLE_PER_PAGE
    )


@blueprint.route("/find", methods=["GET", "POST"], endpoint="find")
def show_search() -> ResponseReturnValue:
    """Show the matches of `q`. `for` is a profile to merge or claim for, or that gives `paper` away."""
    page_index = get_integer("page")
    view = profile_views.get_search_view(
        get_context(),
        get_actor(),
        get_text("q"),
        subject_entity=get_text("for"),
        selected_ids=get_texts("paper"),
        page_index=page_index,
        page_size=PEOPLE_PER_PAGE,
    )
    return _render_page(
        "search.html",
        view=view,
        header_query="" if view.subject else view.query,
        page_index=page_index,
        page_size=PEOPLE_PER_PAGE,
    )


@blueprint.get("/entity/<id>", endpoint="entity")
def show_profile(id: str) -> ResponseReturnValue:
    """Show the profile `id`. A retired id redirects."""
    view = profile_views.get_profile_view(
        get_context(), get_actor(), id, page_index=get_integer("page"), page_size=PAPERS_PER_PAGE
    )
    if view.profile.entity != id:
        return redirect(
            url_for(".entity", id=view.profile.entity, changed=get_integer("changed") or None)
        )
    return _render_page("profile.html", view=view, page_size=PAPERS_PER_PAGE)


@blueprint.get("/entity/<id>/groups", endpoint="groups")
def show_groups(id: str) -> ResponseReturnValue:
    """Return the fragment of the profile `id` that needs the model, and is therefore loaded later."""
    return render_template(
        "groups.html", view=profile_views.get_split_view(get_context(), get_actor(), id)
    )


@blueprint.get("/entity/<id>/tree", endpoint="tree")
def show_tree(id: str) -> ResponseReturnValue:
    """Show the dendrogram of the profile `id`."""
    view = profile_views.get_tree_view(get_context(), get_actor(), id)
    layout = compute_layout(view.root) if view.root else None
    return _render_page("tree.html", person=view.person, layout=layout)


@blueprint.get("/review", endpoint="review")
def show_review() -> ResponseReturnValue:
    """Show the next review item. `skipped` holds item keys, so another tab's answers shift nothing."""
    skipped_keys = get_text("skipped").split()
    view = review.get_review_view(
        get_context(),
        get_actor(),
        set(skipped_keys),
        include_unlikely=bool(get_text("all")),
        timeout_seconds=SHORT_REFRESH_SECONDS if request.args else LONG_REFRESH_SECONDS,
    )
    return _render_page("review.html", view=view, skipped=skipped_keys)


@blueprint.get("/history", endpoint="history")
def show_history() -> ResponseReturnValue:
    """Show the log entries that match `about`, below the entry number `before`."""
    query = get_text("about")
    view = history_views.search_history(
        get_context(), get_actor(), query, limit=ENTRIES_PER_PAGE, before=get_integer("before")
    )
    return _render_page(
        "history.html", view=view, about=query, has_more=len(view.items) == ENTRIES_PER_PAGE
    )
