"""The import contracts in pyproject.toml hold, and detect each form of import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import REPOSITORY_ROOT


def lint_imports(directory):
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--no-logo"]
    environment = os.environ | {"PYTHONPATH": str(directory)}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_import_contracts_hold():
    result = lint_imports(REPOSITORY_ROOT)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("module_path", "statement", "contract"),
    [
        ("text/words.py", "from kbfeedback import pipeline", "Imports point down"),
        ("text/words.py", "from kbfeedback import KnowledgeBase", "Imports point down"),
        ("text/words.py", "lazy from kbfeedback.records.paper import Paper", "Imports point down"),
        ("web/app.py", "from kbfeedback.kb import snapshot", "call only the services"),
        ("kb/snapshot.py", "import sqlalchemy", "SQL stays in the storage layers"),
    ],
)
def test_forbidden_import_breaks_its_contract(tmp_path, module_path, statement, contract):
    ignore = shutil.ignore_patterns("__pycache__", "*.json", "*.npz")
    package = shutil.copytree(
        REPOSITORY_ROOT / "kbfeedback", tmp_path / "kbfeedback", ignore=ignore
    )
    shutil.copy(REPOSITORY_ROOT / "pyproject.toml", tmp_path)
    with (package / module_path).open("a") as file:
        file.write(f"\n{statement}\n")
    assert f"{contract} BROKEN" in lint_imports(tmp_path).stdout
