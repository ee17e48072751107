"""PubMed: its XML, and the MEDLINE format."""

from functools import partial

from kbfeedback.readers.bylines import AuthorFields, extract_emails_from_affiliations
from kbfeedback.readers.containers.format_types import RecordFields, TextFormat, XmlFormat
from kbfeedback.readers.containers.tagged import TaggedRecord, iter_tagged_records
from kbfeedback.readers.containers.xml import Element, find_all_texts, find_text


def _parse_medline_authors(record: TaggedRecord) -> list[AuthorFields]:
    """Return the authors of a MEDLINE record.

    An address or ORCID belongs to the preceding person, who may be an investigator or an editor.
    """
    authors: list[AuthorFields] = []
    details_before_names: AuthorFields = {}
    current_person = details_before_names
    previous_tag = ""
    for tag, lines in record:
        value = " ".join(lines)
        # `AU` directly after `FAU` is the same author's short name. `CN` is a group.
        if tag in ("FAU", "CN") or (tag == "AU" and previous_tag != "FAU"):
            current_person = {"name": value, "group": tag == "CN"}
            authors.append(current_person)
        elif tag in ("FIR", "IR", "FED", "ED"):  # an investigator or editor, who is discarded
            current_person = {}
        elif tag == "AD":
            current_person.setdefault("affiliations", []).append(value)
        elif tag == "AUID" and value.upper().startswith("ORCID"):
            current_person["orcid"] = value
        previous_tag = tag
    if authors and details_before_names:  # until 2013, the first author's address came first
        authors[0] = details_before_names | authors[0]
    extract_emails_from_affiliations(authors)
    return authors


def _convert_medline_record(record: TaggedRecord) -> RecordFields:
    """Return the fields of a MEDLINE record, with MeSH headings if it has no keywords."""
    pmid = record.get_first_value("PMID")
    article_ids = record.get_values("LID", "AID")
    keywords = record.get_values("OT")
    if not keywords:
        keywords = [heading.replace("*", "") for heading in record.get_values("MH")]
    return {
        "id": pmid,
        "pmid": pmid,
        "doi": next((article_id for article_id in article_ids if article_id.endswith("[doi]")), ""),
        "title": record.get_first_value("TI", "BTI", "TT"),
        "venue": record.get_first_value("JT", "TA", "BTI"),
        "year": record.get_first_value("DP"),
        "abstract": record.get_first_value("AB"),
        "keywords": keywords,
        "authors": _parse_medline_authors(record),
    }


def _convert_xml_author(element: Element) -> AuthorFields:
    """Return the fields of an `<Author>`, which is a group if it has no name parts."""
    given = find_text(element, "ForeName") or find_text(element, "Initials")
    name_parts = [find_text(element, "LastName"), given, find_text(element, "Suffix")]
    person_name = ", ".join(filter(None, name_parts))
    return {
        "name": person_name or find_text(element, "CollectiveName"),
        "group": not person_name,
        "affiliations": find_all_texts(element, ".//Affiliation"),
        "orcid": find_text(element, "Identifier[@Source='ORCID']"),
    }


def _parse_xml_authors(record: Element) -> list[AuthorFields]:
    """Return the valid authors in the first `<AuthorList>` that is not a list of editors."""
    for author_list in record.iter("AuthorList"):
        if author_list.get("Type") != "editors":
            return [
                _convert_xml_author(author)
                for author in author_list
                if author.get("ValidYN") != "N"
            ]
    return []


def _get_reference_id(reference: Element) -> str:
    """Return the DOI of a `<Reference>`, or else `pmid:ID`, or else the empty string."""
    if doi := find_text(reference, ".//ArticleId[@IdType='doi']"):
        return doi
    pmid = find_text(reference, ".//ArticleId[@IdType='pubmed']")
    return f"pmid:{pmid}" if pmid else ""


def _convert_xml_article(record: Element, _ancestors: list[Element]) -> RecordFields:
    """Return the fields of a `<PubmedArticle>` or `<PubmedBookArticle>`."""
    authors = _parse_xml_authors(record)
    extract_emails_from_affiliations(authors)
    pmid = find_text(record, "*/PMID")
    return {
        "id": pmid,
        "pmid": pmid,
        "doi": find_text(record, "*/ArticleIdList/ArticleId[@IdType='doi']")
        or find_text(record, ".//ELocationID[@EIdType='doi']"),
        "title": find_text(record, ".//ArticleTitle")
        or find_text(record, ".//VernacularTitle")
        or find_text(record, ".//BookTitle"),
        "venue": find_text(record, ".//Journal/Title") or find_text(record, ".//BookTitle"),
        "year": find_text(record, ".//PubDate/Year") or find_text(record, ".//MedlineDate"),
        "abstract": " ".join(find_all_texts(record, ".//Abstract/AbstractText")),
        "keywords": find_all_texts(record, ".//Keyword")
        or find_all_texts(record, ".//DescriptorName"),
        "references": list(map(_get_reference_id, record.iter("Reference"))),
        "authors": authors,
    }


MEDLINE_FORMAT = TextFormat(
    name="MEDLINE",
    start_pattern=r"^PMID- ",
    iter_raw_records=partial(
        iter_tagged_records,
        tag_pattern=r"(?=.{4}-)([A-Z]{2,4}) *- ?",
        start_tag="PMID",
        convert_record=_convert_medline_record,
    ),
)
XML_FORMAT = XmlFormat(
    name="PubMed XML",
    root_tags=("PubmedArticleSet",),
    record_tags=("PubmedArticle", "PubmedBookArticle"),
    convert_record=_convert_xml_article,
)
