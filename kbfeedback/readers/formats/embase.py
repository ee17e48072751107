"""Embase CSV, with one field per column or one field per row."""

import re
from collections.abc import Iterator
from functools import partial

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.bylines import AuthorFields, assign_shared_affiliations, find_unique_author
from kbfeedback.readers.columns import ColumnMatcher
from kbfeedback.readers.containers.delimited_text import iter_delimited_rows
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.format_types import (
    RawRecord,
    RecordFields,
    TableDialect,
    TextFormat,
)
from kbfeedback.readers.formats.scopus import split_author_names
from kbfeedback.text import identifiers

HEADING_ALIASES = {
    "citation": "source",
    "addresses": "authoraddresses",
    "correspondence": "correspondenceaddress",
    "pmid": "medlinepmid",
    "embase": "pui embaseaccessionid",
}
_COLUMN_MATCHER = ColumnMatcher(HEADING_ALIASES)
_CITATION = re.compile(r"(.*?)\s*(?:\((\d{4})\)|\.? Date of Publication:.*?(\d{4})|$)")
"""Captures the venue, a year in parentheses, and the year of publication. It matches any line."""
_PARENTHESISED_AUTHORS = re.compile(r"(?:^|(?<=\.)[ ,;]+)\(([^()]*)\) ")


def _assign_addresses(authors: list[AuthorFields], addresses: str) -> None:
    """Assign the affiliations and e-mail addresses in the text `addresses` to `authors`.

    Its form is `(Crisk A.; Quist B., q@example.org) An address. (Venn O.) Another.`
    """
    unattributed_address, *parts = _PARENTHESISED_AUTHORS.split(addresses)
    assign_shared_affiliations(authors, filter(None, [unattributed_address]))
    for author_list, address in zip(parts[::2], parts[1::2], strict=True):
        for name_and_email in cells.split_values(author_list):
            author = find_unique_author(name_and_email.partition(",")[0], authors)
            author.setdefault("affiliations", []).append(address)
            author.setdefault("email", name_and_email)  # `parse_paper` extracts the address


def _convert_row(row: RecordFields) -> RecordFields:
    """Return the fields of an Embase record, with the citation as fallback for venue and year."""
    names = split_author_names(cells.parse_text(row.get("authors")))
    authors: list[AuthorFields] = [{"name": name} for name in names]
    _assign_addresses(authors, cells.parse_text(row.get("addresses")))
    correspondence = cells.parse_text(row.get("correspondence"))
    if emails := identifiers.extract_emails(correspondence):
        find_unique_author(correspondence.partition(",")[0], authors)["email"] = emails[0]
    citation = _CITATION.match(cells.parse_text(row.get("citation")))
    assert citation
    venue, issue_year, publication_year = citation.groups()
    return row | {
        "authors": authors,
        "venue": row.get("venue") or venue,
        "year": row.get("year") or issue_year or publication_year,
        "ids": {"embase": row.get("embase")},
    }


def _iter_field_per_row_records(file: InputFile) -> Iterator[RawRecord]:
    """Yield the records of a CSV whose rows are a heading and its values; `TITLE` starts a record."""
    records: list[tuple[int, dict[str, str]]] = []
    values_by_heading: dict[str, str] = {}  # rows before the first `TITLE` are discarded
    for row_number, row in enumerate(iter_delimited_rows([file.read_text()], ","), 1):
        if isinstance(row, InputError) or not row:
            continue
        heading, *values = row
        if heading == "TITLE":
            values_by_heading = {}
            records.append((row_number, values_by_heading))
        values_by_heading[heading] = "; ".join(filter(None, values))
    return (
        RawRecord(row_number, "row", partial(_convert_field_per_row_record, record))
        for row_number, record in records
    )


def _convert_field_per_row_record(values_by_heading: dict[str, str]) -> RecordFields:
    return _convert_row(_COLUMN_MATCHER.map_to_columns(values_by_heading))


TABLE_DIALECT = TableDialect(
    name="Embase",
    heading_signatures=(
        "authornames originaltitle",
        "authornames authoraddresses",
        "authornames source title",
    ),
    heading_aliases=HEADING_ALIASES,
    convert_record=_convert_row,
)
FIELD_PER_ROW_FORMAT = TextFormat(
    name="Embase CSV",
    start_pattern=r'^"?TITLE"?,.*\s+(?:.*\s+)?^"?AUTHOR NAMES"?,',
    iter_raw_records=_iter_field_per_row_records,
)
