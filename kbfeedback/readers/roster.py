"""Reading a roster: a list of known people, such as an institution's staff."""

import logging
import unicodedata
from operator import attrgetter
from typing import Any, NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.columns import ColumnMatcher
from kbfeedback.readers.name_columns import PLACEHOLDER_LIKE_NAMES, compose_name
from kbfeedback.readers.tables import Source, iter_table_rows, prefix_input_errors
from kbfeedback.text.identifiers import extract_emails, extract_orcid

log = logging.getLogger(__name__)

_COLUMN_MATCHER = ColumnMatcher(
    {
        "id": "ownid staffid employeeid personid researcherid authorid localid userid staffnumber "
        "employeenumber personnelnumber staffno employeeno personnelno personnelid",
        "name": "name fullname staffname employeename person",
        "aliases": "othernames othername alsoknownas namevariants alternativenames formername "
        "formernames previousname previousnames alias",
        "affiliation": "affiliation affiliations institution institutions university employer",
        "email": "email emailaddress mail workemail",
    }
)
_REPORTED_FIELDS = ("id", "names", "affiliations", "orcid", "email")


class RosterEntry(NamedTuple):
    """One person of a roster. A missing value is an empty string or list."""

    id: str
    """The institution's id for the person, such as a staff id."""
    names: list[str]
    """The primary name, then the aliases."""
    affiliations: list[str]
    orcid: str
    email: str
    source_location: str = ""
    """The file and row, for error messages."""


def read_roster(source: Source) -> list[RosterEntry]:
    """Return one entry for each row of `source`, and log which fields are populated.

    Raise `InputError` for an invalid row, or if different rows share an id (ignoring case).
    """
    entries = []
    first_occurrence_by_id: dict[str, tuple[str, RosterEntry]] = {}
    rows = iter_table_rows(source, ["name", "last_name"], _COLUMN_MATCHER, skip_comments=True)
    for location, row in rows:
        with prefix_input_errors(location):
            entry = _parse_entry({column: _normalise_cell(cell) for column, cell in row.items()})
            entries.append(entry._replace(source_location=location))
            first_location, first_entry = first_occurrence_by_id.setdefault(
                entry.id.casefold(), (location, entry)
            )
            if entry.id and first_entry != entry:
                raise InputError(f"the id {entry.id!r} is also in {first_location}")
    _log_summary(entries)
    return entries


def _log_summary(entries: list[RosterEntry]) -> None:
    fields = [field for field in _REPORTED_FIELDS if any(map(attrgetter(field), entries))]
    hint = "" if "id" in fields else " Nobody has a staff id; put those in a column called id."
    log.info("Known people: %d; fields: %s.%s", len(entries), ", ".join(fields), hint)


def _normalise_cell(cell: Any) -> Any:
    """Return a text `cell` in NFC and without markup.

    Leave e-mail addresses, which may be in angle brackets, and names such as `Na` unchanged.
    """
    if not isinstance(cell, str) or "@" in cell or cell in PLACEHOLDER_LIKE_NAMES:
        return cell
    return unicodedata.normalize("NFC", cells.strip_markup(cell))


def _parse_entry(row: dict[str, Any]) -> RosterEntry:
    """Return the entry for `row`, or raise `InputError` for a blank name or an invalid ORCID."""
    # A staff list's `name` is often a display name, so separate columns take precedence.
    if all(cells.parse_text(row.get(column)) for column in ("first_name", "last_name")):
        row = row | {"name": ""}
    name = cells.parse_optional_text(compose_name(row))
    if not name:
        raise InputError("the name is blank")
    orcid_text = cells.parse_optional_text(row.get("orcid"))
    orcid = extract_orcid(orcid_text)
    if orcid_text and not orcid:
        raise InputError(f"{orcid_text!r:.60} is not an ORCID, or has a wrong check digit")
    return RosterEntry(
        id=cells.parse_id(row.get("id")),
        names=list(dict.fromkeys([name, *cells.split_values(row.get("aliases"))])),
        affiliations=cells.split_values(row.get("affiliation")),
        orcid=orcid,
        email=next(iter(extract_emails(cells.parse_text(row.get("email")))), ""),
    )
