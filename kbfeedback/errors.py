"""The exceptions that users are meant to see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """An invalid file, option or argument. The message says where it is and what to do."""


class NotFoundError(InputError):
    """The knowledge base, entity, mention or correction that the caller named does not exist."""


class ConflictError(InputError):
    """The request contradicts the stored state, for instance by reusing an id."""


class PermissionDeniedError(InputError):
    """The caller may not make this change."""


class DatabaseError(RuntimeError):
    """The database is unreachable, corrupt or out of space. The request itself may be valid."""


def make_unknown_value_error(label: str, value: str, valid_values: Iterable[str]) -> InputError:
    """Return the error for a `value` that is not among `valid_values`. `label` names its kind."""
    names = list(valid_values)
    close_matches = difflib.get_close_matches(value, names, n=1)
    hint = f" (did you mean {close_matches[0]!r}?)" if close_matches else ""
    return InputError(f"unknown {label} {value!r}{hint}; valid ones: {', '.join(names)}")


def check_non_negative(**value_by_name: int | None) -> None:
    """Raise `InputError` for the first argument that is negative. None is accepted."""
    for name, value in value_by_name.items():
        if value is not None and value < 0:
            raise InputError(f"`{name}` must be 0 or more; got {value}")


def make_missing_extra_error(feature: str, extra: str) -> InputError:
    """Return the error for a `feature` whose optional dependency group `extra` is not installed."""
    return InputError(f"{feature} needs an extra; in a checkout, run: pip install '.[{extra}]'")
