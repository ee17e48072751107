"""Web of Science: tab-delimited, Excel and plain text, and the fields that its BibTeX shares."""

import re
from collections.abc import Sequence
from functools import partial

from kbfeedback.readers import cells
from kbfeedback.readers.bylines import (
    AuthorFields,
    assign_emails_by_name,
    assign_shared_affiliations,
    find_unique_author,
)
from kbfeedback.readers.columns import ColumnMatcher
from kbfeedback.readers.containers.format_types import RecordFields, TableDialect, TextFormat
from kbfeedback.readers.containers.tagged import TaggedRecord, iter_tagged_records
from kbfeedback.text import identifiers

HEADING_ALIASES = {
    "tag_ut": "ut",
    "wos": "ut utuniquewosid",
    "authors": "af authorfullnames au",
    "short_names": "au authors",
    "groups": "ca groupauthors",
    "title": "ti",
    "venue": "so",
    "year": "py publicationyear",
    "early_access": "ea earlyaccessdate",
    "doi": "di",
    "pmid": "pm",
    "abstract": "ab",
    "keywords": "de",
    "references": "cr",
    "addresses": "c1 addresses",
    "reprint": "rp reprintaddresses reprintaddress",
    "emails": "em emailaddresses",
    "orcids": "oi orcids",
}
_COLUMN_MATCHER = ColumnMatcher(HEADING_ALIASES)
_ITEM_PER_LINE_TAGS = ("AU", "AF", "CA", "C1", "CR")
_AUTHORS_AND_ADDRESS = re.compile(r"\[([^\]]*)\](.*?)(?=; *\[|$)")
CORRESPONDING_AUTHOR_PATTERN = re.compile(r"([^;]*?)\s*\((?:corresponding|reprint) author\)", re.I)


def assign_orcids_and_emails(authors: Sequence[AuthorFields], row: RecordFields) -> None:
    """Assign the `orcids` and `emails` of `row` to `authors`.

    ORCIDs are listed as `name/ORCID`, under a name that the owner chose. An author who matches two
    different ones gets neither. E-mail addresses have no name, so they are matched by spelling, or
    a sole address goes to the sole corresponding author in `row["reprint"]`.
    """
    for name_and_orcid in cells.split_values(row.get("orcids")):
        name, _, orcid = name_and_orcid.rpartition("/")
        author = find_unique_author(name, authors)
        has_conflict = author.get("orcid", orcid) != orcid
        author["orcid"] = "" if has_conflict else orcid
    emails = identifiers.extract_emails(cells.parse_text(row.get("emails")))
    assign_emails_by_name(authors, emails)
    reprint_addresses = cells.parse_text(row.get("reprint"))
    corresponding_names = set(CORRESPONDING_AUTHOR_PATTERN.findall(reprint_addresses))
    is_unambiguous = len(emails) == 1 and len(corresponding_names) == 1
    if is_unambiguous and not any("email" in author for author in authors):
        find_unique_author(corresponding_names.pop().strip(), authors)["email"] = emails[0]


def _assign_addresses(authors: Sequence[AuthorFields], addresses: str) -> None:
    """Assign `addresses` of the form `[Crisk, Ada; Quist, Benno] An address; [...] Another`."""
    for author_list, address in _AUTHORS_AND_ADDRESS.findall(addresses):
        for name in cells.split_values(author_list):
            matches = [author for author in authors if author["name"] == name]
            if not matches:
                matches = [find_unique_author(name, authors)]
            for author in matches:
                author.setdefault("affiliations", []).append(address.strip(" ;."))
    if not addresses.startswith("["):  # before 2008, addresses were not linked to authors
        affiliations = [address.rstrip(".") for address in cells.split_values(addresses)]
        assign_shared_affiliations(authors, affiliations)


def _convert_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Web of Science record, with group authors after the people."""
    names = cells.split_values(row.get("authors")) or cells.split_values(row.get("short_names"))
    authors: list[AuthorFields] = [{"name": name} for name in names if name != "[Anonymous]"]
    _assign_addresses(authors, cells.parse_text(row.get("addresses")))
    assign_orcids_and_emails(authors, row)
    authors += [{"name": name, "group": True} for name in cells.split_values(row.get("groups"))]
    return row | {
        "id": row.get("tag_ut"),  # the tag `ID` contains keywords
        "ids": {"wos": row.get("wos")},
        "authors": authors,
        "year": cells.parse_text(row.get("year")) or row.get("early_access"),
        # Cleared, so that the authors do not inherit these paper-level lists.
        "affiliation": None,
        "orcid": None,
        "email": None,
    }


def _convert_plain_text_record(record: TaggedRecord) -> RecordFields:
    """Return the fields of a plain text record, by treating its tags as table headings."""
    values_by_tag = {tag: record.get_first_value(tag) for tag, _ in record}
    for tag in _ITEM_PER_LINE_TAGS:
        values_by_tag[tag] = "; ".join(record.get_lines(tag))
    return _convert_row(_COLUMN_MATCHER.map_to_columns(values_by_tag))


TABLE_DIALECT = TableDialect(
    name="Web of Science",
    heading_signatures=("au ti", "af ti", "authors utuniquewosid", "authorfullnames articletitle"),
    heading_aliases=HEADING_ALIASES,
    convert_record=_convert_row,
)
PLAIN_TEXT_FORMAT = TextFormat(
    name="Web of Science plain text",
    start_pattern=r"^PT [A-Z]\s*^[A-Z][A-Z\d] ",
    iter_raw_records=partial(
        iter_tagged_records,
        tag_pattern=r"([A-Z][A-Z\d])(?: |$)",
        start_tag="PT",
        convert_record=_convert_plain_text_record,
    ),
)
