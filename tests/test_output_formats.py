"""An output path with the extension of another format is rejected."""

from pathlib import Path

import pytest

import kbfeedback
from kbfeedback.scoring.model_file import load_model
from tests.conftest import REPOSITORY_ROOT

EXAMPLE_CSV = REPOSITORY_ROOT / "examples" / "das.csv"


@pytest.mark.parametrize(
    ("arguments", "supported_formats"),
    [
        (("resolve", EXAMPLE_CSV, "-o"), "CSV (.csv)"),
        (("resolve", EXAMPLE_CSV, "--problems"), "CSV (.csv)"),
        (("kb", "add", "k.kb", EXAMPLE_CSV, "--problems"), "CSV (.csv)"),
        (("kb", "export", "k.kb", "-o"), "CSV (.csv) or JSON Lines (.jsonl)"),
        (("kb", "backup", "k.kb"), "SQLite (.kb)"),
        (("link", "--example", "-o"), "CSV (.csv)"),
        (("report", "-o"), "LaTeX (.tex) or Markdown (.md) or CSV (.csv)"),
        (("train", "-o"), "JSON (.json)"),
    ],
)
def test_unsupported_extension_is_rejected_before_any_file_is_created(
    run_cli, arguments, supported_formats
):
    for name in ("x.xlsx", "x.XLS", "x.tsv", "x.parquet", "x.csv.gz", "x.bib", "x.pdf"):
        run_cli(*arguments, name, fails=f"this output is {supported_formats}")
    assert not list(Path().iterdir())


def test_supported_and_unknown_extensions_are_accepted(run_cli):
    run_cli("kb", "add", "k.kb", EXAMPLE_CSV)
    for name in ("x", "x.txt", "x.CSV", "x.2024"):
        run_cli("kb", "export", "k.kb", "-o", name)
        assert Path(name).read_text().startswith("id,entity")
    for arguments in (["x.JSONL"], ["x.ndjson"], ["x.json", "--format", "jsonl"]):
        run_cli("kb", "export", "k.kb", "-o", *arguments)
        assert Path(arguments[0]).read_text().startswith('{"entity"')
    run_cli("kb", "export", "k.kb", "-o", "y.json", fails="cannot write a .json file")
    run_cli("resolve", EXAMPLE_CSV, "-o", "y.jsonl", fails="cannot write a .jsonl file")


def test_python_api_rejects_unsupported_extensions(tmp_path):
    path = tmp_path / "x.xlsx"
    for function in (kbfeedback.read, kbfeedback.resolve):
        with pytest.raises(kbfeedback.InputError, match="this output is CSV"):
            function(EXAMPLE_CSV, problems=path)
    with pytest.raises(kbfeedback.InputError, match="this output is JSON"):
        load_model(None).save(path)
