"""BibTeX and biblatex, including the exports of Scopus and Web of Science."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

lazy import bibtexparser
lazy from bibtexparser import model
lazy from bibtexparser.middlewares.names import split_multiple_persons_names

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.bylines import AuthorFields, assign_shared_affiliations
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.format_types import RawRecord, RecordFields, TextFormat
from kbfeedback.readers.formats import scopus, wos
from kbfeedback.text import identifiers
from kbfeedback.text.latex import convert_latex_to_text, unescape_latex

_COMMENT = re.compile(r"(?m)^[ \t]*%.*|(?<=[}\"\w],)[ \t]*%.*")
_NAME_PART = re.compile(r"(\w[\w-]*)\s*=\s*((?:\{[^{}]*\}|[^,])*)")
_INHERITED_FIELDS = ("year", "date", "journal", "booktitle")
"""The fields that an entry inherits from its `crossref` target."""

_Entry = dict[str, str]
"""The values of an entry by lowercase field name, with strings expanded and LaTeX unconverted."""


def _iter_raw_records(file: InputFile) -> Iterator[RawRecord]:
    """Yield each entry of `file`, except `crossref` targets that have no author."""
    entries = _parse_entries(file.read_text())
    # Reversed, so that the first entry with a key wins.
    entries_by_key = {
        key.lower(): entry for _, key, entry in reversed(entries) if key and isinstance(entry, dict)
    }
    parent_keys = {entry.get("crossref", "").lower() for entry in entries_by_key.values()}
    for line_number, key, entry in entries:
        if isinstance(entry, InputError) or "author" in entry or key.lower() not in parent_keys:
            yield RawRecord(
                line_number, "line", partial(_convert_entry, key, entry, entries_by_key)
            )


def _parse_entries(text: str) -> list[tuple[int, str, _Entry | InputError]]:
    """Return `(line number, citation key, fields or parse error)` for each entry in `text`."""
    logging.getLogger("bibtexparser").setLevel(logging.ERROR)  # the read report lists the errors
    macros: dict[str, str] = {}
    entries: list[tuple[int, str, _Entry | InputError]] = []
    text = _COMMENT.sub(_replace_comment, text)
    for block in bibtexparser.parse_string(text, parse_stack=[]).blocks:
        line_number = block.start_line + 1
        while getattr(block, "ignore_error_block", None):  # a duplicate key or field
            block = block.ignore_error_block
        if isinstance(block, model.String):
            macros[block.key.lower()] = _expand_value(block.value, macros)
        elif isinstance(block, model.Entry):
            # Reversed, so that the first of duplicate fields wins.
            entry = {
                field.key.lower(): _expand_value(field.value, macros)
                for field in reversed(block.fields)
            }
            entries.append((line_number, block.key, entry))
        elif isinstance(block, model.ParsingFailedBlock):
            reason = getattr(block.error, "abort_reason", block.error)
            entries.append((line_number, "", InputError(f"cannot parse this entry ({reason})")))
    return entries


def _replace_comment(match: re.Match[str]) -> str:
    """Return the empty string for a `%` comment, or the text if the `%` is inside a value.

    It is taken to be inside a value if the rest of the line closes the value's brace.
    """
    text = match[0]
    closes_value = text.count("}") > text.count("{") and text.strip("% \t\r") != "}"
    return text if closes_value else ""


def _expand_value(raw_value: str, macros: Mapping[str, str]) -> str:
    """Return `raw_value` with its outer braces or quotes removed, `macros` expanded and `#` applied."""
    return "".join(
        operand[1:-1] if operand.startswith(("{", '"')) else macros.get(operand.lower(), operand)
        for operand in _split_concatenation(raw_value)
    )


def _split_concatenation(raw_value: str) -> list[str]:
    """Split `raw_value` at each `#` outside braces and quotes."""
    if "#" not in raw_value:
        return [raw_value.strip()]
    operands = []
    brace_depth = 0
    is_quoted = False
    start = 0
    for match in re.finditer(r'\\.|[{}"#]', raw_value):
        token = match[0]
        if token == "{":
            brace_depth += 1
        elif token == "}":
            brace_depth -= 1
        elif token == '"' and not brace_depth:
            is_quoted = not is_quoted
        elif token == "#" and not brace_depth and not is_quoted:
            operands.append(raw_value[start : match.start()].strip())
            start = match.end()
    operands.append(raw_value[start:].strip())
    return operands


def _convert_author(name: str) -> AuthorFields:
    """Return the fields for one BibTeX `name`, which is a group's if it is wholly in braces.

    biblatex's `family=Crisk, given=Ada` and BibTeX's `Crisk, Jr, Ada` become `Family, Given, Suffix`.
    """
    if re.fullmatch(r"\{[^{}\\]*\s[^{}]*\}", name):
        return {"name": convert_latex_to_text(name), "group": True}
    named_parts = dict(_NAME_PART.findall(name))
    if "family" in named_parts:
        family = f"{named_parts.get('prefix', '')} {named_parts['family']}".strip()
        name = ", ".join(
            filter(None, [family, named_parts.get("given"), named_parts.get("suffix")])
        )
    elif name.count(",") == 2:
        family, suffix, given = name.split(",")
        name = f"{family},{given},{suffix}"
    return {"name": convert_latex_to_text(name)}


def _get_first_value(entry: _Entry, *field_names: str) -> str:
    """Return the first non-empty value among `field_names`, with whitespace collapsed."""
    return next((cells.parse_text(entry[name]) for name in field_names if entry.get(name)), "")


def _convert_entry(
    key: str, entry: _Entry | InputError, entries_by_key: Mapping[str, _Entry]
) -> RecordFields:
    """Return the fields of `entry`, completed from its `crossref` target; raise it if an error."""
    if isinstance(entry, InputError):
        raise entry
    parent = entries_by_key.get(entry.get("crossref", "").lower(), {})
    inherited = {name: parent[name] for name in _INHERITED_FIELDS if name in parent}
    entry = {"booktitle": parent.get("title", "")} | inherited | entry
    get_value = partial(_get_first_value, entry)

    authors = list(map(_convert_author, split_multiple_persons_names(get_value("author"))))
    scopus_eid = scopus.extract_eid(get_value("url"))
    wos_id = get_value("unique-id")
    paper_affiliation = ""
    if wos_id:
        _assign_wos_details(authors, entry)
    elif scopus_eid:
        _assign_scopus_details(authors, entry)
    else:
        paper_affiliation = convert_latex_to_text(get_value("affiliation", "school", "institution"))
    references = unescape_latex(get_value("cited-references", "references"))
    return {
        "id": key,
        "doi": unescape_latex(get_value("doi")),
        "pmid": get_value("pmid", "pubmed_id"),
        "eid": scopus_eid,
        "ids": {"wos": unescape_latex(wos_id).replace("ISI:", "WOS:")},
        "title": convert_latex_to_text(get_value("title")),
        "venue": convert_latex_to_text(get_value("journal", "journaltitle", "booktitle")),
        "year": convert_latex_to_text(get_value("year", "date", "earlyaccessdate")),
        "abstract": unescape_latex(get_value("abstract")),
        "keywords": unescape_latex(get_value("author_keywords", "keywords")),
        "references": identifiers.extract_dois(references),
        "affiliation": paper_affiliation,
        "authors": authors,
    }


def _assign_scopus_details(authors: Sequence[AuthorFields], entry: _Entry) -> None:
    """Assign the affiliations and e-mail addresses in a Scopus `entry` to `authors`."""
    affiliations = convert_latex_to_text(_get_first_value(entry, "affiliation", "affiliations"))
    assign_shared_affiliations(authors, cells.split_values(affiliations))
    correspondence = _get_first_value(entry, "correspondence_address1", "correspondence_address")
    scopus.assign_correspondence_details(authors, correspondence)


def _assign_wos_details(authors: Sequence[AuthorFields], entry: _Entry) -> None:
    """Assign the affiliations, ORCIDs and e-mail addresses in a Web of Science `entry`."""
    _assign_wos_addresses(authors, unescape_latex(entry.get("affiliation", "")))
    orcids = unescape_latex(_get_first_value(entry, "orcid-numbers"))
    row = {
        "orcids": re.sub(r"(?<=-\d{3}[\dX]) ", ";", orcids),  # tables separate them with `;`
        "emails": unescape_latex(_get_first_value(entry, "author-email")),
        "reprint": unescape_latex(_get_first_value(entry, "affiliation")),
    }
    wos.assign_orcids_and_emails(authors, row)


def _assign_wos_addresses(authors: Sequence[AuthorFields], addresses: str) -> None:
    """Assign `addresses`, whose lines have the form `Crisk, Ada; Quist, Benno, an address.`

    If no line names an author, treat the lines as affiliations of the whole paper.
    """
    unattributed_addresses = []
    for line in map(cells.parse_text, re.split(r"(?<=\.)[ \t]*[\r\n]", addresses)):
        if wos.CORRESPONDING_AUTHOR_PATTERN.match(line):
            continue
        *names, name_and_address = line.split("; ")
        candidates = [
            author["name"]
            for author in authors
            if name_and_address.startswith(author["name"] + ",")
        ]
        final_name = max(candidates, key=len, default="")
        if not final_name:
            unattributed_addresses.append(line.rstrip("."))
            continue
        names.append(final_name)
        address = name_and_address.removeprefix(f"{final_name},").strip(" .")
        for author in authors:
            if author["name"] in names:
                author.setdefault("affiliations", []).append(address)
    if not any("affiliations" in author for author in authors):
        assign_shared_affiliations(authors, unattributed_addresses)


BIBTEX_FORMAT = TextFormat(
    name="BibTeX", start_pattern=r"^\s*@[a-zA-Z]+\s*[{(]", iter_raw_records=_iter_raw_records
)
