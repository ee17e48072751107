"""Request validation, concurrent clients and search, without a browser."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest

from kbfeedback import KnowledgeBase
from kbfeedback.datasets.scale import generate_many_canopies
from kbfeedback.web.app import create_app
from tests.factories import ORCID_A, WEI_WANG_ROWS, start_server_process

ADD_NOTE_FORM = {"action": "add", "person": "E1", "kind": "note", "value": "1"}


def post_form(url, form):
    """POST `form` to `url` without a proxy, and return the final URL and the response body."""
    with build_opener(ProxyHandler({})).open(url, urlencode(form).encode()) as response:
        return response.url, response.read().decode()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost"}, 303),
        ({"Host": "evil.example"}, 400),
        ({"Host": "localhost.evil.example"}, 400),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Referer": "http://localhost.evil.example/"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_cross_origin_and_foreign_host_posts_are_rejected(das, headers, status):
    response = (
        create_app(das.context, das.actor)
        .test_client()
        .post("/feedback", data=ADD_NOTE_FORM, headers=headers)
    )
    assert response.status_code == status
    assert len(das.log()) == (2 if status == 303 else 1)


def test_invalid_requests_return_client_errors(das):
    client = create_app(das.context, das.actor).test_client()
    assert client.get("/entity/E99").status_code == client.get("/entity/p1").status_code == 404
    for form in (
        {},
        ADD_NOTE_FORM | {"person": "E99"},
        ADD_NOTE_FORM | {"action": "split"},
        ADD_NOTE_FORM | {"value": ""},
    ):
        assert client.post("/feedback", data=form).status_code == 400
    assert client.post("/undo", data={"number": "9" * 30}).status_code == 400


def test_concurrent_corrections_and_undos_during_an_import_are_not_lost(kb, tmp_path):
    kb.add(WEI_WANG_ROWS)
    rows = [*generate_many_canopies(10_000), WEI_WANG_ROWS[0] | {"id": "f3"}]
    pd.DataFrame(rows).to_csv(tmp_path / "many.csv", index=False)
    command = [sys.executable, "-m", "kbfeedback", "kb", "add", kb.location, tmp_path / "many.csv"]
    with start_server_process(kb.location) as (_, url), subprocess.Popen(command) as importer:

        def submit_notes(client_index):
            """Add 5 to 100 notes while the import runs, undo every third, and return the rest."""
            kept_notes = []
            for note_count in range(1, 101):
                note = f"{client_index}-{note_count - 1}"
                form = ADD_NOTE_FORM | {"value": note, "back": "/entity/E1"}
                redirect_url, body = post_form(f"{url}/feedback", form)
                assert note in body
                if note_count % 3 == 0:
                    number = redirect_url.rpartition("=")[2]
                    for _ in range(2):  # a repeated undo must succeed too
                        post_form(f"{url}/undo", {"number": number})
                else:
                    kept_notes.append(note)
                if note_count >= 5 and importer.poll() is not None:
                    break
            return kept_notes

        with ThreadPoolExecutor(8) as pool:
            expected = [note for notes in pool.map(submit_notes, range(8)) for note in notes]
    assert importer.returncode == 0
    assert sorted(kb.show("f3")[0].values("note")) == sorted(expected)
    assert kb.verify()


@pytest.mark.parametrize(
    ("name", "queries"),
    [
        ("Joris van der Berg", ["van der berg", "Berg, J.", "joris berg"]),
        ("María García López", ["García López", "garcia lopez", "garc"]),
        ("David E. Goldberg", ["goldberg de", "Goldberg DE", "goldb", "d goldberg"]),
        ("Lei Wang", ["wang lei", "LEI WANG", "Wang L"]),
        ("Yu-Chen Müller", ["mueller", "yuchen muller", "yu chen müller"]),
        (
            "慕岚秋",
            ["慕岚秋", ORCID_A, f"https://orcid.org/{ORCID_A}", "upland FERNS", "doi:10.5555/X"],
        ),
    ],
)
def test_search_matches_name_variants_and_identifiers(kb, name, queries):
    row = {
        "id": "x",
        "name": name,
        "title": "Ferns of upland fens",
        "doi": "10.5555/x",
        "orcid": ORCID_A,
    }
    kb.add(WEI_WANG_ROWS, [row])
    for query in queries:
        assert [profile.name for profile in kb.show(query)] == [name], query


def test_search_reports_a_total_and_is_paginated(run_cli):
    rows = [{"name": "Wei Wang", "author_id": f"scopus:{index}"} for index in range(25)]
    pd.DataFrame(rows).to_csv("a.csv")
    run_cli("serve", "a.kb", fails="kbfeedback kb add a.kb FILE")
    run_cli("kb", "add", "a.kb", "a.csv")
    result = run_cli("kb", "show", "a.kb", "wang", "--page", 2)
    assert "25" in result.stderr and result.stdout.count("(1 mention)") == 5
    with KnowledgeBase("a.kb") as kb:
        page = create_app(kb.context, kb.actor).test_client().get("/?q=wang&page=1").text
    assert "25 people" in page and page.count('class="name"') == 5
