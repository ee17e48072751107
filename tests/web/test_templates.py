"""Jinja renders a missing attribute as empty text, so a renamed field would go unnoticed."""

import json
from pathlib import Path

import jinja2
from flask import template_rendered

from kbfeedback import KnowledgeBase
from kbfeedback.web.app import create_app
from tests.factories import FIXTURE_DIRECTORY

INPUT_DIRECTORY = Path(__file__).parents[1] / "golden" / "input"
MODEL_PATH = FIXTURE_DIRECTORY / "model-3.json"
URLS = (
    "/",
    "/find?q=Crisk",
    "/find?q=Soil+fungi",
    "/entity/E1?changed=3",
    "/entity/E2",
    "/entity/E5",
    "/entity/E1/groups",
    "/entity/E1/tree",
    "/entity/E99",
    "/review",
    "/history",
    "/history?about=a2",
)


def test_templates_read_only_existing_attributes(tmp_path):
    missing_attributes = set()
    rendered_templates = set()

    class RecordingUndefined(jinja2.Undefined):
        def __init__(self, hint=None, obj=jinja2.utils.missing, name=None, **options):
            super().__init__(hint, obj, name, **options)
            if type(obj).__module__.startswith("kbfeedback"):
                missing_attributes.add(f"{type(obj).__name__}.{name}")

    def record_template(_, template, **__):
        rendered_templates.add(template.name)

    with KnowledgeBase(tmp_path / "a.kb", "tester", MODEL_PATH) as kb:
        kb.add(INPUT_DIRECTORY / "papers.jsonl", people=INPUT_DIRECTORY / "staff.csv")
        kb.feedback({"split": ["a2"], "reason": "Another person"})
        kb.feedback({"same": ["a1", "a2"]})
        for line in (INPUT_DIRECTORY / "feedback.jsonl").read_text().splitlines():
            kb.feedback(json.loads(line))
        app = create_app(kb.context, kb.actor)
        app.jinja_env.undefined = RecordingUndefined
        client = app.test_client()
        form = {"action": "split", "person": "E1", "paper": "a2"}
        with template_rendered.connected_to(record_template, app):
            responses = [client.get(url, follow_redirects=True) for url in URLS]
            responses.append(client.post("/feedback", data=form))
            responses.append(client.post("/feedback", data=form | {"seen": 1}))  # stale revision
    assert [response.request.url for response in responses if response.status_code >= 500] == []
    assert rendered_templates == set(app.jinja_env.list_templates()) - {"base.html", "parts.html"}
    assert missing_attributes == set()
