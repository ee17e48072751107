"""Composing a full name from the columns `name`, `first_name`, `middle_name` and `last_name`."""

from collections.abc import Mapping
from typing import Any

from kbfeedback.readers import cells
from kbfeedback.text.names import PARTICLES, is_group_name, is_nickname_for, parse_name
from kbfeedback.text.words import tokenise_text

PLACEHOLDER_LIKE_NAMES = ("Na", "Nan", "Null")
"""Real names that `cells.parse_optional_text` would treat as missing values."""
_BOOLEAN_WORDS = ("true", "false", "yes", "no")


def compose_name(row: Mapping[str, Any]) -> str:
    """Return the full name in `row`: its `name`, or `Family, Given, Suffix` from separate columns.

    `name` counts as the full name, unless it is only the given or family name that goes with
    `last_name` or `first_name`.
    """
    name = cells.parse_text(row.get("name"))
    if "last_name" not in row and "first_name" not in row:
        return name
    given = cells.parse_text(row.get("first_name"))
    family = cells.parse_text(row.get("last_name"))
    if _parse_name_part(name):
        given = _parse_name_part(given)
        family = _parse_name_part(family)
        if given and family:
            if name.casefold() not in (given.casefold(), family.casefold()):
                return name
        elif family and not _includes_family_name(name, family):
            given = name
        elif given and not _includes_given_name(name, given):
            family = name
        else:
            return name
    elif "last_name" not in row or not (given or family):
        return name
    middle = cells.parse_optional_text(row.get("middle_name"))
    if middle and not given.endswith(f" {middle}"):
        given = f"{given} {middle}".strip()
    suffix = cells.parse_optional_text(row.get("suffix"))
    return ", ".join(filter(None, [family, given, suffix]))


def _parse_name_part(text: str) -> str:
    """Return `text`, or the empty string if it is a placeholder, a boolean or a number.

    A column called `first` or `last` may be a flag for the first or last author.
    """
    if not any(map(str.isalpha, text)) or text.lower() in _BOOLEAN_WORDS:
        return ""
    if cells.parse_optional_text(text) or text in PLACEHOLDER_LIKE_NAMES:
        return text
    return ""


def _tokenise_without_particles(text: str) -> set[str]:
    return set(tokenise_text(text)) - PARTICLES


def _has_several_parts(name: str) -> bool:
    """Return whether `name` has at least two words or initials other than particles."""
    return sum(token.lower() not in PARTICLES for token in name.replace(".", " ").split()) > 1


def _is_full_name(name: str, part: str) -> bool:
    """Return whether `name` is an inverted name, a group's name, or an extension of `part`."""
    if not parse_name(name).family.isascii():  # CJK names have no spaces
        return part in name and part != name
    if "," in name or is_group_name(name):
        return True
    shared_words = _tokenise_without_particles(name) & _tokenise_without_particles(part)
    return _has_several_parts(name) and any(len(word) > 1 for word in shared_words)


def _includes_family_name(name: str, family: str) -> bool:
    """Return whether `name` already contains `family`, possibly in another spelling."""
    if _is_full_name(name, family):
        return True
    return _has_several_parts(name) and parse_name(name).family == parse_name(f"{family}, X").family


def _includes_given_name(name: str, given: str) -> bool:
    """Return whether `name` already contains `given`, possibly as an initial or a nickname."""
    if _is_full_name(name, given):
        return True
    if not _has_several_parts(name):
        return False
    parsed_name = parse_name(name)
    parsed_given = parse_name(f"Family, {given}")
    if not (parsed_name.first and parsed_given.first):
        return parsed_name.initial == parsed_given.initial
    return (
        parsed_name.first == parsed_given.first
        or is_nickname_for(parsed_name.first, parsed_given.first)
        or is_nickname_for(parsed_given.first, parsed_name.first)
    )
