"""What every route reads from its request and its application."""

from typing import cast

from flask import current_app, request

from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.service.context import ServiceContext

MAX_INTEGER = 10**9


def get_context() -> ServiceContext:
    """Return the knowledge base that the application serves."""
    return cast(ServiceContext, current_app.config["SERVICE_CONTEXT"])


def get_actor() -> Actor:
    """Return the user of the request. There are no accounts, so it is whoever started the server."""
    return cast(Actor, current_app.config["ACTOR"])


def get_integer(name: str) -> int:
    """Return the parameter `name`, clamped to 0 to `MAX_INTEGER`. A missing or invalid one is 0."""
    return min(max(request.values.get(name, 0, type=int), 0), MAX_INTEGER)


def get_text(name: str) -> str:
    """Return the parameter `name`, stripped and without NUL characters, or `""`."""
    return request.values.get(name, "").replace("\0", "").strip()


def get_texts(name: str) -> list[str]:
    """Return the distinct values of the parameter `name` that are not empty and have no NUL."""
    values = dict.fromkeys(request.values.getlist(name))
    return [value for value in values if value and "\0" not in value]
