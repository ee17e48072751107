"""Parsing a record with native column names into a `Paper`: the last step for every format.

This runs for every record and byline, so it builds named tuples with the faster `new_tuple`, which
takes all the field values in order.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.bylines import find_author_index
from kbfeedback.readers.columns import map_to_default_columns
from kbfeedback.readers.name_columns import compose_name
from kbfeedback.records.paper import Byline, Paper, get_name_only_byline
from kbfeedback.text import identifiers
from kbfeedback.text.names import is_group_name
from kbfeedback.utilities.memory import memoise, new_tuple

MAX_NAME_LENGTH = 1000
"""The limit on the characters in a name or id."""
MAX_AUTHORS = 20_000

_MAX_POSITION_DIGITS = 5
_EXTERNAL_ID_PATTERNS = (("pmid", r"[1-9]\d*"), ("eid", r"2-s2\.0-\d+"))
_NAME_AND_EMAIL = re.compile(rf"(.*\S) ?[(<\[]({identifiers.EMAIL_PATTERN.pattern})[)>\]]")
_PAPER_ID_COLUMNS = ("paper", "pmid", "eid")
_BYLINE_COLUMNS = frozenset(
    ["name", "last_name", "affiliation", "orcid", "email", "author_id", "entity", "canopy"]
)
"""A row without any of these columns does not describe a byline."""
_EMPTY_BYLINE = Byline("")

_FieldParser = tuple[str, Callable[[Any], Any], Any]
"""A column name, the function that parses its cell, and the default for a missing cell."""


class ParseIssue(NamedTuple):
    """A problem with a record that need not prevent reading it."""

    message: str
    is_serious: bool
    """Whether it counts towards rejecting the whole source."""


def parse_paper(
    row: Mapping[str, Any],
    issues: list[ParseIssue],
    origin: tuple[str, str, int | None] = ("", "", None),
) -> Paper | None:
    """Return the paper that `row` describes, or None if it has no authors.

    Append recoverable problems to `issues`, and raise `InputError` for the others. `origin` is
    `(export name, source name, row number)`. Besides the native columns, `row` may have `ids`
    (external ids by scheme) and `inverted` (see `cells.parse_author_names`).
    """
    record_id = cells.parse_id(row.get("id"))
    authors, focus_index = _parse_authors(row, issues)
    if not authors:
        return None
    if focus_index is not None:
        # The row is one mention, so `id` identifies the mention and not the paper.
        name, _id, *details, _has_explicit_id, canopy, entity_id = authors[focus_index]
        authors[focus_index] = new_tuple(
            Byline, (name, record_id, *details, bool(record_id), canopy, entity_id)
        )
        record_id = _parse_paper_id(row)
    _check_size_limits(record_id, authors)
    external_ids = _parse_external_ids(row)
    title, venue, year, doi, abstract, keywords, references = [
        _parse_or_default(parse, row[column], issues, default) if column in row else default
        for column, parse, default in _PAPER_FIELD_PARSERS
    ]
    export_name, source_name, row_number = origin
    has_truncated_authors = cells.is_truncated_author_list(row.get("authors", row.get("author")))
    return new_tuple(
        Paper,
        (
            tuple(authors),
            title,
            venue,
            year,
            record_id,
            doi,
            external_ids,
            abstract,
            keywords,
            references,
            focus_index,
            export_name,
            source_name,
            row_number,
            has_truncated_authors,
        ),
    )


def _parse_paper_id(row: Mapping[str, Any]) -> str:
    """Return the first non-empty id in `_PAPER_ID_COLUMNS`, or the empty string."""
    for column in _PAPER_ID_COLUMNS:
        if column in row and (paper_id := cells.parse_id(row[column])):
            return paper_id
    return ""


def _check_size_limits(record_id: str, authors: list[Byline]) -> None:
    """Raise `InputError` if there are too many `authors`, or a name or id is too long."""
    if len(authors) > MAX_AUTHORS:
        raise InputError(f"{len(authors):,} authors exceed the limit of {MAX_AUTHORS:,}")
    texts = [record_id, *[author.name for author in authors], *[author.id for author in authors]]
    max_length = max(map(len, texts))
    if max_length > MAX_NAME_LENGTH:
        raise InputError(
            f"a name or id has {max_length:,} characters; the limit is {MAX_NAME_LENGTH:,}"
        )


def _parse_or_default[T](
    parse: Callable[[Any], T], value: Any, issues: list[ParseIssue], default: T
) -> T:
    """Return `parse(value)`, or `default` if `value` is None or invalid (noted in `issues`)."""
    try:
        return default if value is None else parse(value)
    except InputError as error:
        issues.append(ParseIssue(str(error), is_serious=True))
        return default


def _parse_authors(
    row: Mapping[str, Any], issues: list[ParseIssue]
) -> tuple[list[Byline], int | None]:
    """Return the bylines of `row` and, if the row is one mention, that mention's index in them."""
    parse_bylines = partial(_parse_byline_list, issues=issues, inverted=bool(row.get("inverted")))
    row_byline = _parse_byline(row, issues)
    author_column = "authors" if "authors" in row else "author"
    if row_byline.name:
        # The row is one mention. `coauthors` excludes its author, while `authors` may include them.
        focus_index = None
        authors: list[Byline] = _parse_or_default(parse_bylines, row.get("coauthors"), issues, [])
        if not authors:
            authors = _parse_or_default(parse_bylines, row.get(author_column), issues, [])
            focus_index = find_author_index(row_byline.name, [author.name for author in authors])
        authors = [get_name_only_byline(author.name) for author in authors]
        if focus_index is None:
            return [row_byline, *authors], 0
        authors[focus_index] = row_byline._replace(position=row_byline.position or focus_index + 1)
        return authors, focus_index
    if "name" in row or "last_name" in row or author_column not in row:
        raise InputError("the name is missing")
    authors = parse_bylines(row[author_column])
    if author_column == "author" and len(authors) == 1 and not authors[0].id:
        # A single name under `author` also makes the row one mention.
        coauthors: list[Byline] = _parse_or_default(parse_bylines, row.get("coauthors"), issues, [])
        email = row_byline.email or authors[0].email
        return [row_byline._replace(name=authors[0].name, email=email), *coauthors], 0
    return _assign_positions(_inherit_row_details(authors, row_byline)), None


def _inherit_row_details(authors: list[Byline], row_byline: Byline) -> list[Byline]:
    """Return a paper's `authors` with missing details taken from the row's own columns.

    Affiliations go to all authors if none has any. An ORCID or e-mail goes only to a sole author.
    """
    if row_byline.affiliations and not any(author.affiliations for author in authors):
        authors = [author._replace(affiliations=row_byline.affiliations) for author in authors]
    if len(authors) == 1 and (row_byline.orcid or row_byline.email):
        (author,) = authors
        orcid = author.orcid or row_byline.orcid
        email = author.email or row_byline.email
        return [author._replace(orcid=orcid, email=email)]
    return authors


def _assign_positions(authors: list[Byline]) -> list[Byline]:
    """Return `authors` with `position` numbered from 1."""
    return [
        new_tuple(Byline, (name, mention_id, position, *other_fields))
        for position, (name, mention_id, _position, *other_fields) in enumerate(authors, 1)
    ]


def _parse_external_ids(row: Mapping[str, Any]) -> tuple[str, ...]:
    """Return `scheme:value` for a well-formed `pmid` or `eid` and for each item of `row["ids"]`."""
    external_ids = []
    for scheme, pattern in _EXTERNAL_ID_PATTERNS:
        if scheme in row:
            value = cells.parse_text(row[scheme])
            if re.fullmatch(pattern, value):
                external_ids.append(f"{scheme}:{value}")
    for scheme, cell in row.get("ids", {}).items():
        if value := cells.parse_optional_text(cell):
            external_ids.append(f"{scheme}:{value}")
    return tuple(external_ids)


def _parse_doi(value: Any) -> str:
    return identifiers.extract_doi(cells.parse_text(value))


def _parse_keywords(value: Any) -> tuple[str, ...]:
    """Split `value` at semicolons or, if that gives a single item, at commas."""
    keywords = cells.split_values(value)
    if len(keywords) == 1:
        keywords = cells.split_values(keywords[0], ",")
    return tuple(keywords)


def _parse_references(value: Any) -> tuple[str, ...]:
    """Return the distinct DOIs in the reference list `value`, and its items that are bare ids."""
    reference_ids: list[str] = []
    for reference in cells.split_values(value, "; "):
        if dois := identifiers.extract_dois(reference):
            reference_ids += dois
        elif " " not in reference:
            reference_ids.append(reference)
    return tuple(dict.fromkeys(reference_ids))


_PAPER_FIELD_PARSERS: tuple[_FieldParser, ...] = (
    ("title", cells.parse_optional_text, ""),
    ("venue", cells.parse_optional_text, ""),
    ("year", cells.parse_year, None),
    ("doi", _parse_doi, ""),
    ("abstract", cells.parse_optional_text, ""),
    ("keywords", _parse_keywords, ()),
    ("references", _parse_references, ()),
)
"""In the order in which `parse_paper` unpacks the results."""


def _parse_byline_list(value: Any, issues: list[ParseIssue], *, inverted: bool) -> list[Byline]:
    """Return the named bylines in `value`, which is text or a list of names or author objects."""
    items = cells.parse_list(value)
    if items is None:
        items = cells.parse_author_names(value, inverted=inverted)
    bylines = [
        _parse_name_byline(item) if isinstance(item, str) else _parse_author_object(item, issues)
        for item in items
    ]
    return [byline for byline in bylines if byline.name]


def _parse_author_object(item: Any, issues: list[ParseIssue]) -> Byline:
    """Return the byline for a mapping of author fields. Treat any other `item` as a name."""
    if not isinstance(item, Mapping):
        return _parse_name_byline(cells.parse_text(item))
    fields = map_to_default_columns(item) | {"group": item.get("group")}
    mention_id = cells.parse_id(fields.get("id"))
    byline = _parse_byline(fields, issues)
    name = cells.strip_author_placeholder(byline.name or cells.parse_text(item.get("literal")))
    if not name and "name" not in fields and "last_name" not in fields:
        raise InputError(f"expected an author with a name, not {item!r:.60}")
    return byline._replace(name=name, id=mention_id, has_explicit_id=bool(mention_id))


@memoise
def _parse_name_byline(text: str) -> Byline:
    """Return the byline for the name in `text`, which may end in a bracketed e-mail address."""
    name = cells.strip_author_placeholder(cells.parse_text(text))
    if "@" in name and len(name) <= MAX_NAME_LENGTH and (match := _NAME_AND_EMAIL.fullmatch(name)):
        return Byline(match[1], email=match[2].lower(), is_group=is_group_name(match[1]))
    return Byline(name, is_group=True) if is_group_name(name) else get_name_only_byline(name)


def _parse_position(value: Any) -> int | None:
    text = cells.parse_text(value)
    return int(text) if text.isdecimal() and len(text) <= _MAX_POSITION_DIGITS else None


def _parse_affiliations(value: Any) -> tuple[str, ...]:
    """Return the distinct non-blank affiliations in a list, or `value` as a single affiliation."""
    items = cells.parse_list(value)
    if items is None:
        items = [value]
    affiliations = filter(None, map(cells.parse_optional_text, items))
    return tuple(dict.fromkeys(affiliations))


def _parse_email(value: Any) -> str:
    """Return the first e-mail address in `value`, or the empty string."""
    return next(iter(identifiers.extract_emails(cells.parse_text(value))), "")


def _parse_orcid(value: Any) -> str:
    return identifiers.extract_orcid(cells.parse_optional_text(value))


def _parse_author_id(value: Any) -> str:
    """Return the id as `scheme:value`, with the default scheme `author`, or the empty string.

    A numeric column with missing values has its ids written as `7.0`, and the gaps often as 0 or -1.
    """
    text = cells.parse_optional_text(value)
    if not text or re.fullmatch(r"(?:0*|-1)(?:\.0)?", text):
        return ""
    if ":" in text:
        return text
    return "author:" + re.sub(r"^(\d+)\.0$", r"\1", text)


def _parse_boolean(value: Any) -> bool:
    return cells.parse_text(value).lower() in ("true", "yes", "1")


_BYLINE_FIELD_PARSERS: tuple[_FieldParser, ...] = (
    ("position", _parse_position, None),
    ("affiliation", _parse_affiliations, ()),
    ("email", _parse_email, ""),
    ("orcid", _parse_orcid, ""),
    ("author_id", _parse_author_id, ""),
    ("group", _parse_boolean, False),
    ("canopy", cells.parse_text, ""),
    ("entity", cells.parse_text, ""),
)
"""In the order in which `_parse_byline` unpacks the results."""


def _parse_byline(row: Mapping[str, Any], issues: list[ParseIssue]) -> Byline:
    """Return the byline in the columns of `row`, without an id and possibly without a name."""
    if _BYLINE_COLUMNS.isdisjoint(row):
        return _EMPTY_BYLINE
    name = compose_name(row)
    position, affiliations, email, orcid, author_id, is_group, canopy, entity_id = [
        default if (value := row.get(column)) is None else parse(value)
        for column, parse, default in _BYLINE_FIELD_PARSERS
    ]
    if "orcid" in row and not orcid and (orcid_text := cells.parse_optional_text(row["orcid"])):
        issues.append(ParseIssue(f"{orcid_text!r:.60} is no valid ORCID", is_serious=False))
    name_byline = _parse_name_byline(name)
    is_group = is_group or name_byline.is_group
    if name_byline.email:
        name, email = name_byline.name, email or name_byline.email
    mention_id = ""
    has_explicit_id = False
    return new_tuple(
        Byline,
        (
            name,
            mention_id,
            position,
            affiliations,
            email,
            orcid,
            author_id,
            is_group,
            has_explicit_id,
            canopy,
            entity_id,
        ),
    )
