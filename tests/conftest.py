"""Fixtures and settings for all tests."""

import os
import uuid
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from hypothesis import settings

from kbfeedback import KnowledgeBase
from kbfeedback.cli import main
from kbfeedback.datasets.catalogue import load_dataset
from kbfeedback.experiments.config import load_config
from kbfeedback.training.resolver import train_model
from kbfeedback.utilities.parallel import WorkerConfig
from tests.postgres import find_postgres_bin_directory, start_postgres_server

REPOSITORY_ROOT = Path(__file__).parents[1]
SHARED = REPOSITORY_ROOT.parent / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

QUICK_CONFIG_YAML = """
folds: 2
simulation: {trials: 3}
training:
  feedback_rounds: 3
  online: {iterations: 1, examples: 4000, trees: 15, max_mentions: 80, thresholds: [0, 1], min_examples_in_leaf: 20}
  batch: {iterations: 1, examples: 4000, trees: 15, max_mentions: 80, thresholds: [0, 1], min_examples_in_leaf: 20}
"""


def require_dependency(dependency, description):
    """Return `dependency` if it is true. Otherwise skip the test, or fail it in CI."""
    if dependency:
        return dependency
    if os.environ.get("CI"):
        pytest.fail(f"needs {description}")
    pytest.skip(f"needs {description}")


@pytest.fixture
def reference_data_directory():
    """Return the directory of the reference data."""
    require_dependency(SHARED.is_dir(), "the reference data in ../shared")
    return SHARED / "data"


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Change to an empty directory, and return a function that runs a CLI command in process.

    The command must succeed, unless `fails` is given: then it must exit with a nonzero status and
    write that text to stderr.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, fails=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == (fails is not None), result.output
        assert fails is None or fails in result.stderr, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def quick_config_path(tmp_path_factory):
    """Return the path of a config file for small, fast experiments."""
    path = tmp_path_factory.mktemp("config") / "quick.yaml"
    path.write_text(QUICK_CONFIG_YAML)
    return path


@pytest.fixture(scope="session")
def synthetic_dataset():
    """Return the `rexa-synthetic` data set."""
    return load_dataset("rexa-synthetic")


@pytest.fixture(scope="session")
def model(synthetic_dataset, quick_config_path):
    """Return a small model trained on `synthetic`."""
    training_config = load_config("rexa-synthetic", quick_config_path).training
    return train_model(synthetic_dataset.mentions, training_config, WorkerConfig(1)).model


@pytest.fixture(scope="session")
def postgres_url():
    """Start a PostgreSQL server, and yield its URL without a database name."""
    require_dependency(find_postgres_bin_directory(), "a PostgreSQL server")
    with start_postgres_server() as url:
        yield url


@pytest.fixture
def postgres_database_url(postgres_url):
    """Create an empty PostgreSQL database, and return its URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_url}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Return the location of a knowledge base that does not exist yet, once for each engine."""
    if request.param == "sqlite":
        return str(tmp_path / "authors.kb")
    return request.getfixturevalue("postgres_database_url")


@pytest.fixture
def kb(location):
    """Yield a `KnowledgeBase` at `location`. The first `add` creates the database."""
    with KnowledgeBase(location, who="tester") as knowledge_base:
        yield knowledge_base
