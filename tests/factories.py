"""Invented test data, and helpers that several test modules share."""

import csv
import io
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import kbfeedback
from tests.conftest import require_dependency

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
DAS_CSV = Path(__file__).parents[1] / "examples" / "das.csv"
"""Five mentions, p1 to p5, with the name Rajarshi Das."""

ORCID_A = "0000-0002-1825-0097"
ORCID_B = "0000-0001-5109-3700"

ADA_CRISK_ROWS = [{"id": "p1", "name": "Ada Crisk", "title": "Upland mosses"}]
"""One mention, whose id also occurs in `DAS_CSV`."""

_MYCOLOGIST = {"coauthors": "Ysolde Prack", "affiliation": "Northmere University"}
_COMPILER_WRITER = {"coauthors": "Benno Quist", "affiliation": "Caldwick University"}
WEI_WANG_ROWS = [
    {"id": "f1", "title": "Soil fungi of upland meadows", **_MYCOLOGIST, "name": "Wei Wang"},
    {"id": "f2", "title": "Fungal networks in forest soil", **_MYCOLOGIST, "name": "Wei Wang"},
    {
        "id": "c1",
        "title": "Register allocation in compilers",
        **_COMPILER_WRITER,
        "name": "Wei Wang",
    },
    {"id": "c2", "title": "A verified compiler back end", **_COMPILER_WRITER, "name": "Wei Wang"},
]
"""Two people with one name: f1 and f2 resolve to E1, c1 and c2 to E2."""

AMBIGUOUS_NAMES = [
    "Wei Wang",
    "Wei Wang",
    "W. Wang",
    "Wen Wang",
    "Wei Wang",
    "Mirel Dovask",
    "Dovask Mirel",
]
TEAM_FIELDS = [
    {"coauthors": "Ysolde Prack", "affiliation": "Northmere University", "title": "Soil fungi"},
    {"coauthors": "Benno Quist", "affiliation": "Caldwick College", "title": "Sparse compilers"},
    {"coauthors": "Benno Quist; Ysolde Prack", "affiliation": "", "title": "Compilers for fungi"},
]


def _make_ambiguous_row(index):
    team = TEAM_FIELDS[index % len(TEAM_FIELDS)]
    return {
        "id": f"m{index}",
        "name": AMBIGUOUS_NAMES[index % len(AMBIGUOUS_NAMES)],
        "orcid": {4: ORCID_A, 8: ORCID_B, 16: ORCID_A}.get(index),
        **team,
        "title": f"{team['title']} volume{index}",
    }


AMBIGUOUS_ROWS_BY_ID = {f"m{index}": _make_ambiguous_row(index) for index in range(18)}
"""Mentions m0 to m17, with overlapping names, coauthors and ORCIDs, for randomised tests."""


class KnowledgeBaseState(NamedTuple):
    """The observable content of a knowledge base, for comparisons."""

    assignments: list
    log: list
    profiles: list


def group_ids_by_entity(frame):
    """Return the partition in the `id` and `entity` columns of `frame`, as sorted lists of ids."""
    return sorted(sorted(ids) for _, ids in frame.groupby("entity").id)


def get_entity_id(kb, query):
    """Return the id of the only entity that `kb.show(query)` matches."""
    (profile,) = kb.show(query)
    return profile.entity


def read_verified_state(location):
    """Verify the knowledge base at `location`, and return its assignments, log and profiles."""
    with kbfeedback.KnowledgeBase(location) as kb:
        assert kb.verify()
        return KnowledgeBaseState(kb.get_assignments(), kb.log(), list(kb.iter_profiles()))


def list_working_directory():
    """Return the sorted names of the entries in the working directory."""
    return sorted(path.name for path in Path().iterdir())


def make_paper_rows(name, coauthor, ids, topic="Moss growth", **extra_fields):
    """Return one row for each of the space-separated `ids`, with distinct titles on `topic`."""
    return [
        {
            "id": row_id,
            "name": name,
            "coauthors": coauthor,
            "title": f"{topic} part{row_id}",
            **extra_fields,
        }
        for row_id in ids.split()
    ]


def parse_csv_rows(text):
    """Return the rows of the CSV `text` as dicts keyed by its header."""
    return list(csv.DictReader(io.StringIO(text)))


def build_mention_frame(mentions):
    """Return one row for each of `mentions`, with its true `canopy` and `entity` as columns."""
    return pd.DataFrame(
        mention.to_row() | {"canopy": mention.true_canopy, "entity": mention.true_entity_id}
        for mention in mentions
    )


def read_without_provenance(source):
    """Return `kbfeedback.read(source)` without the `source` and `row` columns."""
    return kbfeedback.read(source).drop(columns=["source", "row"])


@contextmanager
def start_server_process(location, *python_options):
    """Run `kbfeedback serve` on a free port, yield the process and its URL, and kill it on exit."""
    command = [
        sys.executable,
        *python_options,
        "-m",
        "kbfeedback",
        "serve",
        location,
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url_matches = (re.search(r"http://\S+\d", line) for line in server.stderr)
            yield server, next(filter(None, url_matches))[0]
        finally:
            server.kill()


def wait_until(condition, timeout_seconds=120, interval_seconds=0.01):
    """Poll `condition` and return its first true result, or fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(interval_seconds)
    return result


def compile_latex(path):
    require_dependency(shutil.which("pdflatex"), "pdflatex")
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", path],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-2000:]
