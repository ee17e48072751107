"""RIS, as reference managers and databases write it."""

from functools import partial

from kbfeedback.readers.bylines import AuthorFields, assign_shared_affiliations
from kbfeedback.readers.containers.format_types import RecordFields, TextFormat
from kbfeedback.readers.containers.tagged import TaggedRecord, iter_tagged_records
from kbfeedback.readers.formats import scopus
from kbfeedback.text import identifiers


def _convert_record(record: TaggedRecord) -> RecordFields:
    """Return the fields of a RIS record, including the notes that Scopus writes under `N1`."""
    # EndNote ends a group's name with a comma.
    authors: list[AuthorFields] = [
        {"name": name.rstrip(","), "group": name.endswith(",")}
        for name in record.get_lines("AU", "A1")
    ]
    assign_shared_affiliations(authors, record.get_lines("AD"))
    notes = {}
    for note in record.get_values("N1"):
        label, _, text = note.partition(": ")
        notes[label] = text
    scopus.assign_correspondence_details(authors, notes.get("Correspondence Address", ""))
    links = " ".join(record.get_values("UR", "L3"))
    doi = record.get_first_value("DO", "DI") or identifiers.extract_doi(links.partition("&")[0])
    wos_id = next((value for value in record.get_values("AN") if value.startswith("WOS:")), "")
    return {
        "id": record.get_first_value("ID"),
        "doi": doi,
        "eid": scopus.extract_eid(links),
        "ids": {"wos": wos_id},
        "title": record.get_first_value("TI", "T1", "CT", "BT"),
        "venue": record.get_first_value("T2", "JF", "JO", "C3", "BT", "JA", "J2", "J1"),
        "year": record.get_first_value("PY", "Y1", "DA"),
        "abstract": record.get_first_value("AB", "N2"),
        "keywords": record.get_lines("KW"),
        "references": identifiers.extract_dois(notes.get("References", "")),
        "authors": authors,
    }


RIS_FORMAT = TextFormat(
    name="RIS",
    start_pattern=r"^TY\s{1,2}[-–]\s",
    iter_raw_records=partial(
        iter_tagged_records,
        tag_pattern=r"([A-Z][A-Z\d])\s{1,2}[-–](?:\s|$)",
        start_tag="TY",
        convert_record=_convert_record,
    ),
)
