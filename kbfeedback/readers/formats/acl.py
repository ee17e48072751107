"""The ACL Anthology's XML: a collection of volumes of papers."""

from kbfeedback.readers.bylines import AuthorFields
from kbfeedback.readers.containers.format_types import RecordFields, XmlFormat
from kbfeedback.readers.containers.xml import Element, find_all_texts, find_text


def _convert_author(element: Element) -> AuthorFields:
    """Return the fields of an `<author>`, ignoring `id`: for some names it covers several people."""
    return {
        "last_name": find_text(element, "last"),
        "first_name": find_text(element, "first"),
        "affiliations": find_all_texts(element, "affiliation"),
        "orcid": element.get("orcid"),
    }


def _convert_paper(paper: Element, ancestors: list[Element]) -> RecordFields:
    """Return the fields of a `<paper>`, with the venue and default year of its volume."""
    collection = ancestors[0]
    volume = ancestors[-1]
    paper_id = f"{collection.get('id')}-{volume.get('id')}.{paper.get('id')}"
    return {
        "id": paper_id,
        "ids": {"acl": paper_id},
        "doi": find_text(paper, "doi"),
        "title": find_text(paper, "title"),
        "venue": find_text(volume, "meta/booktitle") or find_text(volume, "meta/venue"),
        "year": find_text(paper, "year") or find_text(volume, "meta/year"),
        "abstract": find_text(paper, "abstract"),
        "authors": list(map(_convert_author, paper.findall("author"))),
    }


XML_FORMAT = XmlFormat(
    name="ACL Anthology XML",
    root_tags=("collection",),
    record_tags=("paper",),
    convert_record=_convert_paper,
)
