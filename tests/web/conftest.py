"""Fixtures for the tests of the web interface."""

import pytest

from kbfeedback import KnowledgeBase
from tests.factories import DAS_CSV, start_server_process


@pytest.fixture
def das(tmp_path):
    """Yield a knowledge base with the mentions of `examples/das.csv`."""
    with KnowledgeBase(tmp_path / "das.kb") as kb:
        kb.add(DAS_CSV)
        yield kb


@pytest.fixture
def site(das):
    """Yield the URL of a server process for `das`."""
    with start_server_process(das.location) as (_, url):
        yield url
