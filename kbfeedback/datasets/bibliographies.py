"""Readers of whole bibliographies in which some or all authors are labelled.

ORCIDs and author ids are removed from the mentions, because they would leak the labels.
"""

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from kbfeedback.readers import cells
from kbfeedback.readers.formats import acl
from kbfeedback.readers.papers import parse_paper
from kbfeedback.readers.sources import read_sources
from kbfeedback.records.mention import Mention, iter_mentions
from kbfeedback.records.mention_ids import assign_mention_ids
from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.words import extract_words


def label_mentions(get_label: Callable[[Byline], str], papers: list[Paper]) -> list[Mention]:
    """Return the mentions of `papers`, labelled by `get_label` and without ORCID or author id."""

    def relabel_byline(byline: Byline) -> Byline:
        return byline._replace(true_entity_id=get_label(byline), orcid="", author_id="")

    papers = [paper._replace(authors=tuple(map(relabel_byline, paper.authors))) for paper in papers]
    return list(iter_mentions(assign_mention_ids(papers)))


def _read_export_files(directory: Path) -> list[Paper]:
    sources = read_sources(sorted(directory.iterdir()))
    return [paper for source in sources for paper in source.records]


def read_scopus(directory: Path) -> list[Mention]:
    """Read the Scopus exports in `directory`, labelled by Scopus author id.

    These ids come from Scopus's own algorithm, and are sometimes wrong.
    """
    return label_mentions(lambda byline: byline.author_id, _read_export_files(directory))


def read_wos(directory: Path) -> list[Mention]:
    """Read the Web of Science exports in `directory`, labelled by ORCID."""
    return label_mentions(lambda byline: byline.orcid, _read_export_files(directory))


def read_acl(directory: Path, *, curated: bool = False) -> list[Mention]:
    """Read the ACL Anthology in `directory`, labelled by the authors' ORCIDs.

    If `curated`, the labels are instead the ids that its editors assigned to ambiguous names.
    """
    people = yaml.safe_load((directory / "yaml" / "name_variants.yaml").read_bytes())
    catch_all_ids = {
        person.get("id")
        for person in people
        if person.get("comment", "").startswith("May refer to")
    }
    papers = []
    for path in sorted(directory.glob("xml/*.xml")):
        root = ElementTree.parse(path).getroot()
        for volume in root.iter("volume"):
            for paper_element in volume.iter("paper"):
                fields = acl.XML_FORMAT.convert_record(paper_element, [root, volume])
                author_ids = [element.get("id") for element in paper_element.findall("author")]
                for author, author_id in zip(fields["authors"], author_ids, strict=True):
                    author["entity"] = None if author_id in catch_all_ids else author_id
                fields["venue"] = volume.findtext("meta/venue")
                if paper := parse_paper(fields, []):
                    papers.append(paper)
    return label_mentions(lambda byline: byline.true_entity_id if curated else byline.orcid, papers)


def read_vis(directory: Path) -> list[Mention]:
    """Read the IEEE VIS papers in `directory`: IEEE's bylines, labelled by curated author name."""
    curated_names_by_doi = defaultdict(list)
    for row in _iter_csv_rows(directory, "Deduped*"):
        curated_names_by_doi[row["Paper DOI"].lower()].append(row["Author Names"])
    references_by_doi = {
        row["DOI"].lower(): row["citedPapers"].split(";")
        for row in _iter_csv_rows(directory, "citations*")
    }
    article_by_doi = {
        article["doi"].lower(): article
        for path in sorted(directory.glob("*/*/*.json"))
        for article in json.loads(path.read_bytes())["articles"]
        if article.get("doi", "").lower() in curated_names_by_doi
    }
    papers = []
    for doi, article in article_by_doi.items():
        fields = _convert_ieee_article(
            article, curated_names_by_doi[doi], references_by_doi.get(doi)
        )
        if paper := parse_paper(fields, []):
            papers.append(paper)
    return label_mentions(lambda byline: byline.true_entity_id, papers)


def _iter_csv_rows(directory: Path, stem_pattern: str) -> Iterator[dict[str, str]]:
    """Yield the rows of the CSV files in `directory/results` whose stem matches `stem_pattern`."""
    for path in sorted(directory.glob(f"results/{stem_pattern}.csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from csv.DictReader(file)


def _convert_ieee_article(
    article: dict[str, Any], curated_names: list[str], references: list[str] | None
) -> dict[str, Any]:
    """Return the input of `parse_paper` for an `article` in IEEE's JSON format.

    An author is labelled with the name at the same position of `curated_names`, provided that both
    lists have the same length and the two names share a word.
    """
    authors = [
        {"name": author["full_name"], "affiliation": author.get("affiliation")}
        for author in sorted(article["authors"]["authors"], key=itemgetter("author_order"))
    ]
    if len(curated_names) == len(authors):
        for author, curated_name in zip(authors, curated_names, strict=True):
            if set(extract_words(curated_name)) & set(extract_words(author["name"])):
                author["entity"] = curated_name
    return {
        "id": article["doi"].lower(),
        "doi": article["doi"],
        "title": cells.strip_markup(article["title"]),
        "venue": article["publication_title"],
        "year": article["publication_year"],
        "abstract": article.get("abstract"),
        "keywords": article.get("index_terms", {}).get("author_terms", {}).get("terms"),
        "references": references,
        "authors": authors,
    }
