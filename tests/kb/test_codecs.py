"""Round trips through the stored representation."""

import json

import pytest

from kbfeedback.corrections.assignments import Assignment
from kbfeedback.corrections.types import Correction, CorrectionState, Operation, Subject
from kbfeedback.kb.storage import codecs
from kbfeedback.kb.storage.rows import MentionRow
from kbfeedback.records.paper import Byline, Paper
from tests.factories import ADA_CRISK_ROWS

UNSTORED_FIELDS = {"has_truncated_authors"}
BYLINE = Byline("Ada Crisk", "a1", 1, ("Northmere",), "a@b.example", "orcid", "x:1", True, True)
PAPER = Paper(
    (BYLINE, Byline("Otto Venn")),
    "Fens",
    "Mycology",
    0,
    "p1",
    "doi",
    ("pmid:1",),
    "Abstract",
    ("peat",),
    ("pmid:2",),
    0,
    "ris",
    "a.ris",
    3,
)
CORRECTION = Correction(
    "Summary",
    "key",
    "about",
    (Subject(("a1",), 2, True),),
    (("email", "a@b.example"),),
    (("paper", "a2"),),
    {"name": ["Ada Crisk"]},
    True,
    ("a3",),
    {"a2": ("a2",)},
    (("venue", "Mycology"),),
    True,
    4,
    5,
)


@pytest.mark.parametrize(
    ("value", "encode", "decode"),
    [
        (CORRECTION, codecs.encode_correction, codecs.decode_correction),
        (
            Operation("split", "a1", ["a2"], [(1, [["a1", "a2"]])], (7,), "a3"),
            codecs.encode_operation,
            codecs.decode_operation,
        ),
        (
            PAPER,
            lambda paper: codecs.encode_papers([paper]),
            lambda text: codecs.decode_papers(text)[0],
        ),
    ],
)
def test_every_field_survives_a_round_trip(value, encode, decode):
    # A field at its default would pass even if the codec dropped it.
    for field_name, default in value._field_defaults.items():
        if field_name not in UNSTORED_FIELDS:
            assert getattr(value, field_name) != default, field_name
    assert decode(encode(value)) == value


def test_ground_truth_labels_are_not_stored():
    labelled = PAPER._replace(authors=(BYLINE._replace(true_canopy="crisk_a", true_entity_id="1"),))
    assert codecs.decode_papers(codecs.encode_papers([labelled]))[0].authors == (BYLINE,)


def test_correction_stored_without_a_parent_split_is_decoded():
    content = json.loads(codecs.encode_correction(CORRECTION))
    del content["part_of"]
    assert codecs.decode_correction(json.dumps(content)) == CORRECTION._replace(parent_number=0)


def test_every_column_survives_a_round_trip(kb):
    row = MentionRow("a1", "Ada Crisk", 7, 8, 9, "crisk_a", False, 1, 2, 3, "split")
    assignment = Assignment("quist_b", True, 4, 5, 6, "claimed")
    state = CorrectionState("holds", "note", 1, 2, ("mention:a1",))
    kb.add(ADA_CRISK_ROWS)
    with kb.context.begin_write(kb.actor) as writer:
        mentions = writer.storage.mentions
        mentions.replace_all([row])
        assert mentions.get_all_rows() == [row]
        mentions.update_assignments({"a1": assignment})
        assert mentions.load_assignments("id", ["a1"]) == [("a1", assignment)]
        writer.storage.corrections.save_correction(CORRECTION, state)
    with kb.context.begin_read(kb.actor) as snapshot:
        assert snapshot.get_state(snapshot.get_correction(CORRECTION.number)) == state
