"""Table dialects that need little more than heading aliases."""

import re

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.bylines import (
    AuthorFields,
    assign_shared_affiliations,
    assign_values_by_position,
    extract_emails_from_affiliations,
)
from kbfeedback.readers.containers.format_types import RecordFields, TableDialect
from kbfeedback.text.names import parse_name

_TRAILING_INITIALS = re.compile(r" [^\Wa-z\d]{1,4}(?: \w{2,3})?$")


def _split_authors(row: RecordFields) -> list[AuthorFields]:
    """Return an author for each semicolon-separated name in `row["authors"]`."""
    return [{"name": name} for name in cells.split_values(row.get("authors"))]


def _convert_dimensions_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Dimensions row.

    Its addresses have the form `Crisk, Ada (One address; Another (in brackets)); Quist, Benno ()`.
    """
    authors = _split_authors(row)
    remaining_text = cells.parse_text(row.get("addresses"))
    for author, next_author in zip(authors, [*authors[1:], None], strict=False):
        if not remaining_text.startswith(author["name"]):
            continue
        remaining_text = remaining_text.removeprefix(author["name"])
        end = remaining_text.find(f"; {next_author['name']}") if next_author else -1
        if end < 0:
            end = len(remaining_text)
        parenthesised_addresses = remaining_text[:end].strip()
        author["affiliations"] = cells.split_values(parenthesised_addresses[1:-1])
        remaining_text = remaining_text[end:].removeprefix("; ")
    extract_emails_from_affiliations(authors)
    return row | {"authors": authors, "ids": {"dimensions": row.get("paper")}}


def _convert_ieee_row(row: RecordFields) -> RecordFields:
    """Return the fields of an IEEE Xplore row, which normally has one address per author."""
    authors = _split_authors(row)
    addresses = cells.parse_text(row.get("addresses")).split(";")
    if not assign_values_by_position(authors, "affiliations", addresses):
        assign_shared_affiliations(authors, map(str.strip, addresses))
    return row | {"authors": authors}


def _convert_lens_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Lens row, whose references are Lens ids."""
    return row | {
        "id": cells.parse_optional_text(row.get("id")) or row.get("lens"),
        "ids": {"lens": row.get("lens")},
        "authors": _split_authors(row),
        "title": cells.strip_markup(row.get("title")),
        "abstract": cells.strip_markup(row.get("abstract")),
        "references": [f"lens:{lens_id}" for lens_id in cells.split_values(row.get("references"))],
    }


def _convert_zotero_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Zotero row: names are always inverted, and references are ignored."""
    return row | {"inverted": True, "references": None}


def _convert_dspace_row(row: RecordFields) -> RecordFields:
    """Return the fields of a DSpace row.

    Values are separated by `||`, and one under authority control is `name::key::confidence`.
    """

    def split_column(column: str) -> list[str]:
        return cells.split_values(row.get(column), "||")

    def get_first_value(column: str) -> str:
        return next(iter(split_column(column)), "")

    names = split_column("authors") or split_column("creators")
    return {
        "title": get_first_value("title"),
        "venue": get_first_value("venue"),
        "year": get_first_value("year"),
        "abstract": get_first_value("abstract"),
        # An item that is yet to be added has the id `+`.
        "id": cells.parse_text(row.get("id")).strip("+"),
        "doi": " ".join(split_column("doi") + split_column("uri")),
        "keywords": split_column("keywords"),
        "authors": [name.partition("::")[0] for name in names],
    }


def _convert_pubmed_row(row: RecordFields) -> RecordFields:
    """Return the fields of a PubMed CSV row.

    Commas separate people, a group follows a semicolon, and a full stop ends the author list.
    """
    authors: list[AuthorFields] = []
    for part in cells.split_values(cells.parse_text(row.get("authors")).removesuffix(".")):
        names = cells.split_values(part, ",")
        person_count = sum(bool(_TRAILING_INITIALS.search(name)) for name in names)
        if 2 * person_count >= len(names) and " and " not in part:
            authors += [{"name": _disambiguate_trailing_initials(name)} for name in names]
        else:
            authors.append({"name": part, "group": " " in part})
    return row | {"authors": authors}


def _disambiguate_trailing_initials(name: str) -> str:
    """Return `name`, inverted if `parse_name` would take its initials for the family name.

    In PubMed, `Lang FU` is `Lang, F U`, although elsewhere it could be Lang Fu.
    """
    family, _, initials = name.rpartition(" ")
    is_misparsed = initials.isupper() and parse_name(name).family == initials.lower()
    return f"{family}, {' '.join(initials)}" if is_misparsed and family else name


def _convert_springer_row(row: RecordFields) -> RecordFields:
    """Return the fields of a Springer row, or raise for names like `Ada CriskBenno Quist`."""
    author_list = cells.parse_text(row.get("authors"))
    if re.search("[,;]", author_list):
        return row | {"authors": re.split("[,;]", author_list)}
    if re.search(r"\s\S*[^\W\dA-Z][A-Z]\S*\s", author_list):
        raise InputError(
            "Springer's CSV concatenates the authors' names with no separator; "
            "export RIS or BibTeX instead"
        )
    return row | {"authors": [author_list]}


TABLE_DIALECTS = (
    TableDialect(
        name="PubMed",
        heading_signatures=("pmid authors journalbook",),
        convert_record=_convert_pubmed_row,
    ),
    TableDialect(
        name="Dimensions",
        heading_signatures=("publicationid authors pubyear", "publicationid authorsrawaffiliation"),
        heading_aliases={
            "addresses": "authorsrawaffiliation authorsaffiliations",
            "venue": "sourcetitle sourcetitleanthologytitle anthologytitle",
        },
        convert_record=_convert_dimensions_row,
    ),
    TableDialect(
        name="IEEE Xplore",
        heading_signatures=("documenttitle authoraffiliations",),
        heading_aliases={"addresses": "authoraffiliations"},
        convert_record=_convert_ieee_row,
    ),
    TableDialect(
        name="Lens",
        heading_signatures=("lensid authors",),
        heading_aliases={"lens": "lensid"},
        convert_record=_convert_lens_row,
    ),
    TableDialect(
        name="Zotero",
        heading_signatures=("key itemtype author",),
        heading_aliases={"keywords": "manualtags"},
        convert_record=_convert_zotero_row,
    ),
    TableDialect(
        name="DSpace",
        heading_signatures=("dccontributorauthor", "dccreator"),
        heading_aliases={
            "authors": "dccontributorauthor dccreator",
            "creators": "dccreator",
            "title": "dctitle",
            "venue": "dcrelationjournal dcrelationispartof dcsource",
            "year": "dcdateissued dcdate",
            "abstract": "dcdescriptionabstract",
            "keywords": "dcsubject",
            "doi": "dcidentifierdoi",
            "uri": "dcidentifieruri",
        },
        convert_record=_convert_dspace_row,
        duplicate_column_separator="||",
    ),
    TableDialect(
        name="Springer",
        heading_signatures=("itemtitle itemdoi",),
        heading_aliases={"title": "itemtitle", "doi": "itemdoi"},
        convert_record=_convert_springer_row,
    ),
)
