"""CSL-JSON, and Crossref's works, which extend it."""

from collections.abc import Mapping
from typing import Any

from kbfeedback.readers import cells
from kbfeedback.readers.bylines import AuthorFields
from kbfeedback.readers.containers.format_types import JsonObjectFormat, RecordFields

_DATE_KEYS = ("issued", "published", "published-print", "published-online")


def _parse_first_text(value: Any) -> str:
    """Return `value`, or its first item if it is a list, without markup."""
    return cells.strip_markup(value[:1] if isinstance(value, list) else value)


def _get_year_value(date: Any) -> Any:
    """Return the year in the `date-parts` of a CSL `date`, or else the date's unparsed text."""
    if not isinstance(date, Mapping):
        return date
    date_range = date.get("date-parts") or [[]]  # `[[year, month, day], ...]`
    start_date = date_range[0] or [None]
    year = start_date[0]
    return year or date.get("raw", date.get("literal"))


def _convert_author(author: Mapping[str, Any]) -> AuthorFields:
    """Return the fields of a CSL name object, which is a group if it has no name parts."""

    def join_values(*keys: str) -> str:
        return " ".join(filter(None, (cells.parse_text(author.get(key)) for key in keys)))

    family = join_values("dropping-particle", "non-dropping-particle", "family")
    person_name = ", ".join(filter(None, [family, join_values("given"), join_values("suffix")]))
    affiliations = author.get("affiliation") or ()
    return {
        "name": person_name or join_values("literal", "name"),
        "group": not person_name,
        "affiliations": [
            _parse_first_text(affiliation.get("name")) for affiliation in affiliations
        ],
        "orcid": author.get("ORCID"),
    }


def _convert_item(item: Mapping[str, Any]) -> RecordFields:
    """Return the fields of a CSL item or Crossref work."""
    years = (_get_year_value(item.get(key)) for key in _DATE_KEYS)
    return {
        "id": item.get("citation-key") or item.get("id") or item.get("DOI"),
        "doi": item.get("DOI"),
        "pmid": item.get("PMID"),
        "title": _parse_first_text(item.get("title")),
        "venue": _parse_first_text(item.get("container-title") or item.get("event-title")),
        "year": next(filter(None, years), None),
        "abstract": cells.strip_markup(item.get("abstract")),
        "keywords": item.get("keyword") or item.get("subject"),
        "references": [reference.get("DOI") for reference in item.get("reference") or ()],
        "authors": list(map(_convert_author, item.get("author") or ())),
    }


def _is_csl_item(item: Mapping[str, Any]) -> bool:
    """Return whether `item` has CSL name objects or, if it has no authors, a CSL date."""
    authors = item.get("author")
    if isinstance(authors, list) and authors and "authors" not in item:
        return isinstance(authors[0], Mapping) and bool(authors[0].keys() & {"family", "literal"})
    return not authors and isinstance(item.get("issued"), Mapping)


def _is_crossref_work(item: Mapping[str, Any]) -> bool:
    return "DOI" in item and (isinstance(item.get("title"), list) or "indexed" in item)


CROSSREF_FORMAT = JsonObjectFormat("Crossref", _is_crossref_work, _convert_item)
CSL_FORMAT = JsonObjectFormat("CSL-JSON", _is_csl_item, _convert_item)
