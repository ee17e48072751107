"""The user on whose behalf a service is called."""

from typing import NamedTuple


class Actor(NamedTuple):
    """The caller of a service. The log records `name` with each change."""

    name: str
