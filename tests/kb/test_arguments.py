"""What the Python API accepts as arguments, and how it counts its input."""

import pytest

from kbfeedback import InputError, KnowledgeBase, NotFoundError

ROWS = [
    {"id": f"p{number}", "name": "Ada Crisk", "title": f"Moss {number}", "author_id": "scopus:7"}
    for number in range(30)
]


@pytest.fixture
def kb(tmp_path):
    with KnowledgeBase(tmp_path / "a.kb") as kb:
        yield kb


def test_import_summary_counts_mentions_that_several_sources_repeat(kb):
    assert kb.add(ROWS[:3], ROWS[:2]).summary.endswith("3 new, 2 known.")
    assert kb.add(ROWS[:4], ROWS[:4]).summary.endswith("1 new, 7 known.")


def test_search_finds_source_author_id(kb):
    kb.add([*ROWS, {"id": "q", "name": "Alma Crisk", "author_id": "scopus:8"}])
    assert [profile.name for profile in kb.show("scopus:8")] == ["Alma Crisk"]
    assert kb.show("scopus:9") == []


def test_removal_summary_abbreviates_long_id_list(kb):
    kb.add(ROWS)
    summary = kb.remove("E1").summary
    assert summary.endswith(" more.")
    assert summary.count("p") < len(ROWS)


@pytest.mark.parametrize("key", ["split", "confirm"])
def test_unknown_mention_raises_not_found_error(kb, key):
    kb.add(ROWS)
    with pytest.raises(NotFoundError, match="'p99'"):
        kb.feedback({key: ["p99"]})


@pytest.mark.parametrize(
    "call",
    [
        lambda kb: kb.search("Crisk", limit=-1),
        lambda kb: kb.search("Crisk", offset=-1),
        lambda kb: kb.review(limit=-1),
        lambda kb: kb.review(offset=-1),
        lambda kb: kb.log(limit=-1),
    ],
)
def test_negative_limit_or_offset_raises_input_error(kb, call):
    kb.add(ROWS)
    with pytest.raises(InputError, match="must be 0 or more; got -1"):
        call(kb)
