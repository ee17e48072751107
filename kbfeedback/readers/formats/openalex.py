"""OpenAlex: works as JSON, and its CSV export."""

from collections.abc import Mapping
from typing import Any

from kbfeedback.readers import cells
from kbfeedback.readers.bylines import (
    AuthorFields,
    assign_shared_affiliations,
    assign_values_by_position,
    extract_emails_from_affiliations,
)
from kbfeedback.readers.containers.format_types import JsonObjectFormat, RecordFields, TableDialect

_UNRESOLVED_AUTHOR_ID = "A9999999999"
"""The id that OpenAlex gives to every author whom it has not disambiguated."""


def _get_last_url_segment(url: Any) -> str:
    return cells.parse_optional_text(url).rstrip("/").rpartition("/")[2]


def _parse_openalex_id(url: Any) -> str:
    """Return `openalex:ID` for an author's or work's `url`, or the empty string if it has no id."""
    openalex_id = _get_last_url_segment(url)
    if not openalex_id or openalex_id == _UNRESOLVED_AUTHOR_ID:
        return ""
    return f"openalex:{openalex_id}"


def _build_id_fields(work_url: Any, pubmed_url: Any) -> RecordFields:
    """Return the `id`, `ids` and `pmid` fields of a work."""
    work_id = _get_last_url_segment(work_url)
    return {"id": work_id, "ids": {"openalex": work_id}, "pmid": _get_last_url_segment(pubmed_url)}


def _convert_authorship(authorship: Mapping[str, Any]) -> AuthorFields:
    """Return an author's fields, preferring the paper's raw values to OpenAlex's resolved ones."""
    author = authorship.get("author") or {}
    institutions = authorship.get("institutions") or ()
    institution_names = [institution.get("display_name") or "" for institution in institutions]
    return {
        "name": authorship.get("raw_author_name") or author.get("display_name") or "",
        "affiliations": authorship.get("raw_affiliation_strings") or institution_names,
        "orcid": authorship.get("raw_orcid") or author.get("orcid"),
        "author_id": _parse_openalex_id(author.get("id")),
    }


def _reconstruct_abstract(inverted_index: Mapping[str, list[int]]) -> str:
    """Return the text whose words have the positions in `inverted_index`."""
    positioned_words = sorted(
        (position, word) for word, positions in inverted_index.items() for position in positions
    )
    return " ".join(word for _, word in positioned_words)


def _convert_work(work: Mapping[str, Any]) -> RecordFields:
    """Return the fields of a work object from the API or the snapshot."""
    authors = list(map(_convert_authorship, work["authorships"] or ()))
    extract_emails_from_affiliations(authors)
    location = work.get("primary_location") or {}
    source = location.get("source") or work.get("host_venue") or {}
    abstract = _reconstruct_abstract(work.get("abstract_inverted_index") or {})
    external_ids = work.get("ids") or {}
    keywords = work.get("keywords") or ()
    return _build_id_fields(work.get("id"), external_ids.get("pmid")) | {
        "doi": work.get("doi"),
        "title": cells.strip_markup(work.get("title") or work.get("display_name")),
        "venue": source.get("display_name") or location.get("raw_source_name"),
        "year": work.get("publication_year") or work.get("publication_date"),
        "abstract": cells.strip_markup(abstract or work.get("abstract")),
        "keywords": [keyword.get("display_name") or keyword.get("keyword") for keyword in keywords],
        "references": list(map(_parse_openalex_id, work.get("referenced_works") or ())),
        "authors": authors,
    }


def _convert_row(row: RecordFields) -> RecordFields:
    """Return the fields of a CSV row, whose per-author values are separated by `|`.

    An author with two institutions misaligns that column, so it cannot be assigned by position.
    """

    def split_column(column: str) -> list[str]:
        """Split the cell in `column`, keeping blank items so that positions stay aligned."""
        return list(map(cells.parse_optional_text, cells.parse_text(row.get(column)).split("|")))

    authors: list[AuthorFields] = [{"name": name} for name in split_column("authors")]
    author_ids = list(map(_parse_openalex_id, split_column("author_ids")))
    assign_values_by_position(authors, "author_id", author_ids)
    assign_values_by_position(authors, "orcid", split_column("orcids"))
    institutions = split_column("institutions")
    if not assign_values_by_position(authors, "affiliations", institutions):
        assign_shared_affiliations(authors, institutions)
    return _build_id_fields(row.get("id"), row.get("pmid")) | {
        "doi": row.get("doi"),
        "venue": row.get("venue"),
        "year": row.get("year"),
        "title": cells.strip_markup(row.get("title")),
        "abstract": cells.strip_markup(row.get("abstract")),
        "keywords": split_column("keywords"),
        "references": list(map(_parse_openalex_id, split_column("references"))),
        "authors": authors,
    }


WORKS_FORMAT = JsonObjectFormat("OpenAlex", lambda item: "authorships" in item, _convert_work)
TABLE_DIALECT = TableDialect(
    name="OpenAlex",
    heading_signatures=("authorshipsauthordisplayname", "authorshipsrawauthorname"),
    heading_aliases={
        "authors": "authorshipsrawauthorname authorshipsauthordisplayname",
        "author_ids": "authorshipsauthorid",
        "orcids": "authorshipsauthororcid",
        "institutions": "authorshipsinstitutionsdisplayname authorshipsrawaffiliationstrings",
        "title": "title displayname",
        "venue": "primarylocationsourcedisplayname",
        "pmid": "idspmid",
        "keywords": "keywordsdisplayname",
        "references": "referencedworks",
    },
    convert_record=_convert_row,
)
