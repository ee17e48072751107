"""The package as users install it: outside the checkout, with the latest dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from kbfeedback.datasets.scale import generate_many_canopies
from tests.conftest import REPOSITORY_ROOT, require_dependency
from tests.factories import DAS_CSV

UV_COMMAND = [sys.executable, "-m", "uv", "--quiet"]
INSTALL_COMMAND = [*UV_COMMAND, "pip", "install", "--python", "env", "--resolution", "highest"]
PROGRAM = "env/bin/kbfeedback"
EXTRAS_SCRIPT = """
import distributed, psycopg, waitress, kbfeedback
from kbfeedback.web.app import create_app
loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
    frame = kbfeedback.resolve(["many.xlsx", "one.bib"], scheduler=cluster.scheduler_address)
    print(list(frame.id))
kb = kbfeedback.KnowledgeBase("a.kb")
assert create_app(kb.context, kb.actor).test_client().get("/entity/E1").status_code == 200
"""


def run_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def list_files(directory):
    return {path for path in directory.rglob("*") if path.suffix != ".pyc" and path.is_file()}


def commit_working_tree(repository):
    """Return the git URL of a new repository with the working tree, uncommitted changes included."""
    run_command("git", "init", "--quiet", repository)
    git = ["git", "--git-dir", f"{repository}/.git", "--work-tree", REPOSITORY_ROOT]
    run_command(*git, "add", "--all")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    run_command(*git, *identity, "commit", "--quiet", "--message", "Working tree")
    return f"git+{Path(repository).resolve().as_uri()}"


def test_wheel_and_git_url_install_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    run_command(*UV_COMMAND, "build", "--wheel", "--out-dir", "dist", REPOSITORY_ROOT)
    (wheel,) = Path("dist").glob("*.whl")
    run_command(*UV_COMMAND, "venv", "--python", sys.executable, "env")
    run_command(*INSTALL_COMMAND, wheel)
    (package,) = Path("env").glob("lib/*/site-packages/kbfeedback")
    installed_files = list_files(package)
    run_command("chmod", "-R", "a-w", package)  # root can still write, hence the assertion below

    assert "allen_d" in run_command(PROGRAM, "simulate", "--canopy", "allen_d", "--trials", "2")
    assert "tabular" in run_command(PROGRAM, "report")
    assert "p5,das_r-1" in run_command(PROGRAM, "resolve", DAS_CSV)
    assert "5 new" in run_command(PROGRAM, "kb", "add", "a.kb", DAS_CSV)
    correction = ["--about", "E1", "--disown", "p4"]
    assert "holds" in run_command(PROGRAM, "kb", "feedback", "a.kb", *correction)
    assert "m1,planet" in run_command(PROGRAM, "link", "--example", "--jobs", "2")
    without_extra = subprocess.run([PROGRAM, "serve", "a.kb"], capture_output=True, text=True)
    assert "'.[web]'" in without_extra.stderr
    assert list_files(package) == installed_files

    run_command("chmod", "-R", "u+w", package)
    requirement = f"kbfeedback[dask,postgres,web] @ {commit_working_tree('clone')}"
    run_command(*INSTALL_COMMAND, "--reinstall-package", "kbfeedback", requirement)
    assert list_files(package) == installed_files
    assert "p5,das_r-1" in run_command(PROGRAM, "resolve", DAS_CSV)
    pd.DataFrame(generate_many_canopies(100)).to_excel("many.xlsx", index=False)
    Path("one.bib").write_text(r"@article{k, author={Zo{\"e} Crisk}, title={Moss}, year=2020}")
    assert "k/crisk_z" in run_command("env/bin/python", "-c", EXTRAS_SCRIPT)


def test_make_install_rejects_older_python(tmp_path):
    require_dependency(shutil.which("make"), "make")
    for name in ("Makefile", "pyproject.toml", "uv.lock"):
        shutil.copy(REPOSITORY_ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 14, 0)")
    result = subprocess.run(
        ["make", "install", f"PYTHON={sys.executable}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    assert "needs Python 3.15 or later" in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)]
)
def test_missing_reference_data_fails_only_in_ci(request, monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr("tests.conftest.SHARED", tmp_path / "missing")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="shared") as raised:
        request.getfixturevalue("reference_data_directory")
    assert raised.type is outcome
