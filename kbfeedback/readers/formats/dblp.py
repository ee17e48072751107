"""DBLP's XML: the dump, a person's page, or one record."""

import re

from kbfeedback.readers.bylines import AuthorFields
from kbfeedback.readers.containers.format_types import RecordFields, XmlFormat
from kbfeedback.readers.containers.xml import Element, find_all_texts, find_text
from kbfeedback.text import identifiers

_NUMBERED_NAME = re.compile(r"(.*) \d{4}")


def _convert_author(element: Element) -> AuthorFields:
    """Return the fields of an `<author>`, with its numbered name or else its `pid` as the id.

    `Wei Wang 0001` identifies one person, whereas a name without a number may cover several.
    """
    name = find_text(element)
    dblp_id = element.get("pid")
    if match := _NUMBERED_NAME.fullmatch(name):
        dblp_id = name
        name = match[1]
    return {
        "name": name,
        "orcid": element.get("orcid"),
        "author_id": f"dblp:{dblp_id}" if dblp_id else None,
    }


def _convert_record(record: Element, _ancestors: list[Element]) -> RecordFields:
    """Return the fields of a publication element such as `<article>`."""
    doi_links = [link for link in find_all_texts(record, "ee") if "doi" in link]
    return {
        "id": record.get("key"),
        "ids": {"dblp": record.get("key")},
        "doi": identifiers.extract_doi(" ".join(doi_links)),
        "title": find_text(record, "title"),
        "venue": find_text(record, "journal") or find_text(record, "booktitle"),
        "year": find_text(record, "year"),
        "authors": list(map(_convert_author, record.findall("author"))),
    }


XML_FORMAT = XmlFormat(
    name="DBLP XML",
    root_tags=("dblp", "dblpperson"),
    record_tags=(
        "article",
        "inproceedings",
        "incollection",
        "book",
        "phdthesis",
        "mastersthesis",
        "data",
    ),
    convert_record=_convert_record,
)
