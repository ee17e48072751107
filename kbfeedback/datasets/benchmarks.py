"""Readers of the three public benchmarks, each in the format that its labellers published."""

import html
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

lazy from python_calamine import CalamineWorkbook

from kbfeedback.readers import cells
from kbfeedback.readers.bylines import exclude_author
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name

_EMAIL_PATTERN = re.compile(r"(?:Electronic address:|E-?mail:)?\s*\S+@ ?\S+", re.IGNORECASE)


def read_pubmed(directory: Path) -> list[Mention]:
    """Read the PubMed benchmark of Song, Kim and Kim (2015) from a zip of workbooks.

    The metadata is that of Jhawar et al. (2020). Email addresses are removed from affiliations.
    """
    mentions: list[Mention] = []
    with zipfile.ZipFile(directory / "Author_Metadata.zip") as archive:
        for member in archive.namelist():
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(archive.read(member)))
            sheet = workbook.get_sheet_by_index(0, load_merged_cells=False)
            mentions += map(_parse_pubmed_row, sheet.to_python(skip_empty_area=False))
    return mentions


def _parse_pubmed_row(row: Sequence[object]) -> Mention:
    values = list(map(cells.parse_text, row))
    pmid, last_name, first_name, middle_name, initials = values[:5]
    _, title, affiliation, _, coauthors, _, _, journal, date, _, label = values[5:16]
    canopy = f"{last_name}_{initials[0]}".lower()
    return Mention.from_fields(
        id=f"pmid{pmid}",
        name=cells.parse_text(f"{first_name or initials[0]} {middle_name} {last_name}"),
        coauthors=tuple(cells.parse_author_names(coauthors.split("||"))),
        title=title,
        venue=journal,
        year=cells.parse_year(date),
        affiliation=cells.parse_text(_EMAIL_PATTERN.sub("", affiliation)),
        true_canopy=canopy,
        true_entity_id=f"{canopy}-{label}",
    )


def read_han_dblp(directory: Path) -> list[Mention]:
    """Read the DBLP benchmark of Han, Zha and Giles (2005).

    Each name has a file such as `AGupta.txt`, with lines of `entity_n authors<>title<>venue`.
    """
    mentions = []
    for path in sorted(directory.glob("*.txt")):
        short_name = f"{path.stem[0]} {path.stem[1:]}"
        canopy = parse_name(short_name).canopy
        lines = filter(str.strip, path.read_text("latin-1").split("\n"))
        for index, line in enumerate(lines):
            first_field, title, venue = map(cells.parse_text, html.unescape(line).split("<>"))
            label, _, author_list = first_field.partition(" ")
            authors = cells.parse_author_names(author_list.split(";"))
            namesakes = [name for name in authors if parse_name(name).canopy == canopy]
            name = short_name if short_name in namesakes or not namesakes else namesakes[0]
            mentions.append(
                Mention.from_fields(
                    id=f"{canopy}-{index}",
                    name=name,
                    coauthors=exclude_author(name, authors),
                    title=title,
                    venue=venue,
                    true_canopy=canopy,
                    true_entity_id=f"{canopy}-{label.partition('_')[0]}",
                )
            )
    return mentions


def read_arnetminer(directory: Path) -> list[Mention]:
    """Read the ArnetMiner benchmark of Tang et al. (2012).

    Each name has a file that resembles XML, but is too often ill-formed for an XML parser.
    """
    mentions = []
    for path in sorted(directory.glob("*.xml")):
        canopy = "_".join(re.findall(r"\w+", path.stem.lower()))
        header, *papers = map(_parse_elements, path.read_text("utf-8").split("<publication>"))
        name = header["FullName"]
        for index, paper in enumerate(papers):
            authors = cells.parse_author_names(paper["authors"].split(","))
            mentions.append(
                Mention.from_fields(
                    id=f"{canopy}-{index}",
                    name=name,
                    coauthors=exclude_author(name, authors),
                    title=paper["title"],
                    venue=paper["jconf"],
                    year=cells.parse_year(paper["year"]),
                    affiliation=paper["organization"],
                    true_canopy=canopy,
                    true_entity_id=f"{canopy}-{paper['label']}",
                )
            )
    return mentions


def _parse_elements(text: str) -> dict[str, str]:
    """Return the content of each `<tag>...</tag>` in `text`, by tag."""
    elements = re.findall(r"<(\w+)>(.*?)</\1>", text, re.DOTALL)
    return {tag: cells.parse_optional_text(html.unescape(content)) for tag, content in elements}
