"""Scopus: CSV in its older and newer form, and the notes that its BibTeX and RIS share."""

import re
from collections.abc import Sequence

from kbfeedback.readers import cells
from kbfeedback.readers.bylines import (
    AuthorFields,
    assign_emails_by_name,
    assign_shared_affiliations,
    assign_values_by_position,
    find_unique_author,
)
from kbfeedback.readers.containers.format_types import RecordFields, TableDialect
from kbfeedback.text import identifiers
from kbfeedback.text.names import is_group_name

_INITIALS = r"(?:[^\W\d]{1,2}\.[ -]*)+"
_NAME_CONTINUATION = re.compile(rf"(?:{_INITIALS}|Jr\.?|Sr\.?|I{{2,3}}|IV)(?: {_INITIALS})?")
_LEADING_NAME = re.compile(rf"[^,]*(?:, (?:{_INITIALS}|[JS]r\.|I{{2,3}})(?=,|$))*")
_NAME_WITH_ID = re.compile(r"(.*?)\s*\((\d+)\)")
_MAX_CORRESPONDENT_NAME_LENGTH = 59


def split_author_names(author_list: str) -> list[str]:
    """Return the names in `Crisk A.; Quist B.` or in `Crisk A., Suwarnadi, Quist, Jr., B.`"""
    if ";" in author_list:
        return cells.split_values(author_list)
    names: list[str] = []
    for part in cells.split_values(author_list, ","):
        if names and _NAME_CONTINUATION.fullmatch(part):
            names[-1] += f", {part}"
        else:
            names.append(part)
    return names


def extract_eid(url: str) -> str:
    """Return the Scopus document id (`2-s2.0-...`) in `url`, or the empty string."""
    match = re.search(r"eid=(2-s2\.0-\d+)|scopus\.com/pages/publications/(\d+)", url)
    if not match:
        return ""
    eid, document_number = match.groups()
    return eid or f"2-s2.0-{document_number}"


def assign_correspondence_details(authors: Sequence[AuthorFields], correspondence: str) -> None:
    """Assign e-mail addresses and missing affiliations from `correspondence` to `authors`.

    Its form is `A. Crisk; an address; email: ...`, repeated for each corresponding author. An
    e-mail address that occurs more than once is matched by name instead of by position.
    """
    current_author: AuthorFields = {}
    all_emails = identifiers.extract_emails(correspondence)
    for part in cells.split_values(correspondence):
        if emails := identifiers.extract_emails(part):
            email = emails[0]
            if all_emails.count(email) == 1:
                current_author.setdefault("email", email)
            else:
                assign_emails_by_name(authors, [email])
            current_author = {}
        elif not current_author and len(part) <= _MAX_CORRESPONDENT_NAME_LENGTH:
            current_author = find_unique_author(part, authors)
        elif current_author and not current_author.get("affiliations"):
            current_author["affiliations"] = [part]


def _extract_author_affiliations(author_entry: str, paper_affiliations: Sequence[str]) -> list[str]:
    """Return the affiliations in an `author_entry` of the form `Crisk, A., one address, another`.

    Addresses contain commas, so only `paper_affiliations` shows where one ends. If that is empty,
    return everything after the name as one affiliation.
    """
    if not paper_affiliations:
        name_match = _LEADING_NAME.match(author_entry)
        name_end = name_match.end() if name_match else 0
        return [author_entry[name_end:].lstrip(", ")]
    matches = []
    for affiliation in sorted(paper_affiliations, key=len, reverse=True):
        offset = author_entry.find(f", {affiliation}")
        if offset >= 0:
            matches.append((offset, affiliation))
            # Mask the match, so that a shorter affiliation cannot match inside it.
            author_entry = author_entry.replace(affiliation, " " * len(affiliation), 1)
    return [affiliation for _, affiliation in sorted(matches)]


def _strip_non_word_characters(text: str) -> str:
    return re.sub(r"\W", "", text)


def _has_affiliation(name: str, stripped_entries: Sequence[str]) -> bool:
    """Return whether an entry continues after `name`. Assume so if `name` ends in initials.

    `stripped_entries` are the "Authors with affiliations" items, without non-word characters.
    """
    if name.endswith("."):
        return True
    stripped_name = _strip_non_word_characters(name)
    return any(
        entry.startswith(stripped_name) and entry != stripped_name for entry in stripped_entries
    )


def _parse_names_and_ids(row: RecordFields) -> tuple[list[str], list[str]]:
    """Return the author names and Scopus author ids of `row`. The counts may differ in older files."""
    author_ids = cells.split_values(row.get("author_ids"))
    short_names = cells.strip_author_placeholder(cells.parse_text(row.get("short_names")))
    if full_names := cells.split_values(row.get("full_names")):
        names = []
        author_ids = []
        for full_name in full_names:
            match = _NAME_WITH_ID.fullmatch(full_name)
            names.append(match[1] if match else full_name)
            author_ids.append(match[2] if match else "")
        return names, author_ids
    if len(author_ids) == 1 and short_names and short_names.count(",") < 2:
        return [short_names], author_ids
    return split_author_names(short_names), author_ids


def _build_authors(
    names: Sequence[str], author_ids: Sequence[str], author_entries: Sequence[str]
) -> list[AuthorFields]:
    """Return an author for each of `names` that is a person or group, with their `author_id`.

    `author_entries` are the items of the column "Authors with affiliations".
    """
    authors: list[AuthorFields] = [{"name": name} for name in names]
    authors_with_ids = authors
    if len(names) > len(author_ids) > 0:
        # Older files also list groups, which have no id or address, and titles such as `PhD`.
        stripped_entries = list(map(_strip_non_word_characters, author_entries))
        authors_with_ids = [
            author for author in authors if _has_affiliation(author["name"], stripped_entries)
        ]
        authors = [
            author
            for author in authors
            if author in authors_with_ids
            or _strip_non_word_characters(author["name"]) in stripped_entries
            or is_group_name(author["name"])
        ]
    prefixed_ids = [
        f"scopus:{author_id}" if author_id.isdecimal() else "" for author_id in author_ids
    ]
    assign_values_by_position(authors_with_ids, "author_id", prefixed_ids)
    return authors


def _assign_affiliations(
    authors: Sequence[AuthorFields],
    author_entries: Sequence[str],
    paper_affiliations: Sequence[str],
) -> None:
    """Assign the affiliations in `author_entries` by position, or by name if the counts differ."""
    if len(author_entries) == len(authors):
        for author, entry in zip(authors, author_entries, strict=True):
            author["affiliations"] = _extract_author_affiliations(entry, paper_affiliations)
    elif author_entries:
        for entry in author_entries:
            name = next(iter(split_author_names(entry)), "")
            author = find_unique_author(name, authors)
            author["affiliations"] = _extract_author_affiliations(entry, paper_affiliations)
    else:
        assign_shared_affiliations(authors, paper_affiliations)


def _convert_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Scopus CSV row."""
    names, author_ids = _parse_names_and_ids(row)
    author_entries = cells.split_values(row.get("with_affiliations"))
    authors = _build_authors(names, author_ids, author_entries)
    _assign_affiliations(authors, author_entries, cells.split_values(row.get("affiliation")))
    assign_correspondence_details(authors, cells.parse_text(row.get("correspondence")))
    abstract = cells.parse_text(row.get("abstract")).removeprefix("[No abstract available]")
    return row | {"authors": authors, "affiliation": None, "abstract": abstract}


TABLE_DIALECT = TableDialect(
    name="Scopus",
    heading_signatures=(
        "authors authorsid",
        "authors authorswithaffiliations",
        "authors eid sourcetitle",
        "authorfullnames eid",
    ),
    heading_aliases={
        "short_names": "authors",
        "full_names": "authorfullnames",
        "author_ids": "authorsid authorids",
        "with_affiliations": "authorswithaffiliations",
        "correspondence": "correspondenceaddress",
    },
    convert_record=_convert_row,
)
