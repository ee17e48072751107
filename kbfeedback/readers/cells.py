"""Parsers for the values in table cells: text, ids, years, lists and lists of authors."""

import ast
import html
import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from kbfeedback.errors import InputError
from kbfeedback.text.names import PARTICLES, is_group_name
from kbfeedback.utilities.memory import memoise

FLOAT_SUFFIXES = (".0", ".00")
"""What `parse_id` strips from an integer. Earlier releases stored ids with these suffixes."""

_PLACEHOLDERS = frozenset(
    ["", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n"]
)
_MAX_PLACEHOLDER_LENGTH = max(map(len, _PLACEHOLDERS))
_AUTHOR_PLACEHOLDER = re.compile(
    r"(?:,\s*|\s+|^)(?:et\.? al\.?|(?:and )?others|\.\.\.|…)$|^\[no author.*", re.I
)
_TRUNCATION_SUFFIXES = (" al", " al.", "others", "...", "…")
_YEAR = re.compile(r"(?<!\d)(1[4-9]\d\d|2[01]\d\d)(?:[01]\d[0-3]\d)?(?!\d)")
_FLOAT_ID = re.compile(r"(0|[1-9][0-9]*)\.00?")
_CONJUNCTION = re.compile(r",?\s+(?:and|AND|&)\s+")
_INITIALS = re.compile(r"(?:[^\W\d]\.[\s-]*)+|[A-Z]{1,3}|[A-Z](?:[ -][A-Z])+")
_PUBMED_AUTHOR_LIST = re.compile(r"(?:[^,]+ [A-Z]{1,3}, )+[^,]+ [A-Z]{1,3}\.?$")
_NAME_SUFFIX = re.compile(r"(?:Jr|Sr|II|III|IV)\.?")
_MARKUP_TAG = re.compile(
    r"</?(?:[a-z]+:)?(?:(?P<inline>i|b|em|sub|sup|inf|scp|sc|italic|bold)|[a-z]+)\b[^<>]*>", re.I
)


def parse_text(value: Any) -> str:
    """Return `value` as text with whitespace collapsed.

    None and NaN give the empty string, the float 7.0 gives `7`, and a list is joined with `; `.
    """
    if isinstance(value, str):
        return " ".join(value.split())
    if value is None:
        return ""
    if isinstance(value, float):
        if value != value:  # NaN
            return ""
        return str(int(value) if value.is_integer() else value)
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        return parse_text(value.tolist())
    if type(value).__name__ in ("NAType", "NaTType"):  # by name, because importing pandas is slow
        return ""
    if isinstance(value, list | tuple):
        return "; ".join(filter(None, map(parse_text, value)))
    if isinstance(value, dict):
        return _parse_object_name(value)
    return str(value)


def _parse_object_name(fields: dict[str, Any]) -> str:
    """Return the name in an author or venue object from a bibliographic API."""
    full_name = fields.get("name") or fields.get("display_name") or fields.get("literal")
    name_parts = [parse_text(fields.get(key)) for key in ("family", "given", "suffix")]
    if not full_name and not any(name_parts):
        raise InputError(f"expected text, not the object {fields!r:.60}")
    return parse_text(full_name) or ", ".join(filter(None, name_parts))


def parse_optional_text(value: Any) -> str:
    """Return `parse_text(value)`, or the empty string for a placeholder such as `N/A`."""
    text = "" if value is None else parse_text(value)
    # The length test avoids lowercasing long cells.
    return "" if len(text) <= _MAX_PLACEHOLDER_LENGTH and text.lower() in _PLACEHOLDERS else text


def parse_id(value: Any) -> str:
    """Return `parse_optional_text(value)`, with `17.0` shortened to `17`. `007` stays `007`."""
    text = parse_optional_text(value)
    if text.endswith(FLOAT_SUFFIXES) and (match := _FLOAT_ID.fullmatch(text)):
        return match[1]
    return text


def strip_markup(value: Any) -> str:
    """Return `parse_optional_text(value)` without the HTML or JATS markup of publishers' metadata."""
    text = html.unescape(parse_text(value))
    text = _MARKUP_TAG.sub(lambda tag: "" if tag["inline"] else " ", text)
    return parse_optional_text(text)


def parse_list(value: Any) -> list[Any] | None:
    """Return the items of a list, tuple, array, or JSON or Python list literal; otherwise None."""
    if isinstance(value, str):
        if "[" in value and re.match(r"""\s*\[\s*["'{\]]""", value):
            for parse_literal in (json.loads, ast.literal_eval):
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    return list(parse_literal(value.strip()))
            raise InputError(f"cannot parse the list {value!r:.60}")
        return None
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, (list, tuple)) else None


def split_values(value: Any, separator: str = ";") -> list[str]:
    """Return the non-blank items of `value`, which is a list or text delimited by `separator`."""
    if value is None:
        return []
    items = parse_list(value)
    if items is None:
        items = parse_text(value).split(separator)
    return list(filter(None, map(parse_optional_text, items)))


def parse_year(value: Any) -> int | None:
    """Return the year in `2019`, `2019.0` or a date, or None for words such as `in press`.

    Raise `InputError` if `value` has a non-zero digit but no four-digit year.
    """
    return _parse_year_text(value if isinstance(value, str) else parse_text(value))


@memoise
def _parse_year_text(text: str) -> int | None:
    text = unicodedata.normalize("NFKC", parse_text(text))
    match = _YEAR.search(text)
    if not match:  # try again without a thousands separator, as in `2,019`
        match = _YEAR.match(re.sub(r"(?<=^\d)[,.' ]", "", text))
    if match:
        return int(match[1])
    if re.search("[1-9]", text):
        raise InputError(f"cannot tell the year from {text!r:.40}; write it with four digits")
    return None


def parse_author_names(value: Any, *, inverted: bool = False) -> list[str]:
    """Return the names in `value`, a list or delimited text, as written and without `et al.`

    `inverted` means that the source writes `Family, Given; Family, Given`, so that a single comma
    is inside a name. Raise `InputError` if the boundaries between the names are ambiguous.
    """
    if value is None:
        return []
    items = parse_list(value)
    if items is not None:
        names = list(map(parse_text, items))
    else:
        if isinstance(value, str):
            value = ";".join(value.strip().splitlines())
        text = parse_optional_text(value)
        if ";" in text or "|" in text:
            names = _split_at_semicolons(text.replace("|", ";"))
        else:
            names = _split_at_conjunctions_and_commas(text, inverted=inverted)
    return list(filter(None, map(strip_author_placeholder, names)))


def is_truncated_author_list(value: Any) -> bool:
    """Return whether `value`, a text or a list of authors, ends in `et al.` or the like."""
    if isinstance(value, list | tuple):
        value = value[-1] if value else ""
    if isinstance(value, dict):
        value = value.get("name")
    return isinstance(value, str) and value.rstrip(" ;,]'\"").lower().endswith(_TRUNCATION_SUFFIXES)


def strip_author_placeholder(name: str) -> str:
    """Return `name` without a trailing `et al.` or the like, and `[No author ...` as empty."""
    # These string tests spare most names the slower regular expression.
    may_have_placeholder = name.lower().endswith(_TRUNCATION_SUFFIXES) or name.startswith("[")
    return _AUTHOR_PLACEHOLDER.sub("", name) if may_have_placeholder else name


def _split_at_semicolons(text: str) -> list[str]:
    """Return the names in a semicolon-separated author list."""
    names: list[str] = []
    for part in text.split(";"):
        part = part.strip().removeprefix("and ")
        # PubMed separates people with commas, and puts a group after a semicolon.
        if "," in part and _PUBMED_AUTHOR_LIST.match(part):
            names += part.split(", ")
        else:
            names.append(part)
    return names


def _split_at_conjunctions_and_commas(text: str, *, inverted: bool) -> list[str]:
    """Return the names in an author list such as `A. Crisk, B. Quist and Y. Prack`."""
    text = _AUTHOR_PLACEHOLDER.sub("", text)
    parts = _CONJUNCTION.split(text)
    has_single_word_part = any(" " not in part for part in parts)
    if (has_single_word_part and is_group_name(parts[-1])) or ("," not in text and " of " in text):
        parts = [text]  # one group, such as `Moss and Fern Consortium`
    if len(parts) > 1 and all(part.count(",") == 1 for part in parts):
        inverted = True  # `Crisk, Ada and Quist, Benno`
    return [name for part in parts for name in _split_at_commas(part, inverted=inverted)]


def _split_at_commas(text: str, *, inverted: bool) -> list[str]:
    """Return the names in `text`, deciding whether its commas separate names or halves of names.

    They separate names in `A. Crisk, B. Quist`, and halves in `Crisk, Ada, Quist, Benno`.
    """
    parts: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if parts and _NAME_SUFFIX.fullmatch(part):
            parts[-1] += f", {part}"
        else:
            parts.append(part)
    if len(parts) <= 1:
        return [text] if parts else []

    is_full_name = [" " in part.split(",")[0] and not _INITIALS.fullmatch(part) for part in parts]
    has_initials = [any(map(_INITIALS.fullmatch, part.split())) for part in parts]
    first_words = parts[0].split()
    starts_with_particle = first_words[0].lower() in PARTICLES or parts[0][0].islower()
    if starts_with_particle and not _INITIALS.fullmatch(first_words[-1]):
        has_initials[0] = False  # in `v. Tholm`, `v.` is a particle

    is_one_inverted_name = (
        len(parts) == 2
        and not has_initials[0]
        and (inverted or starts_with_particle or _INITIALS.fullmatch(parts[1].split()[-1]))
    )
    if all(is_full_name) and not is_one_inverted_name:
        return parts
    if len(parts) % 2 == 0 and not any(has_initials[::2]):
        return [f"{family}, {given}" for family, given in zip(parts[::2], parts[1::2], strict=True)]
    if sum(is_full_name) > len(parts) / 2 and not any(map(_INITIALS.fullmatch, parts)):
        return parts
    raise InputError(f"cannot tell where the names in {text!r:.80} end; separate them with ';'")
