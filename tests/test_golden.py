"""The keys, columns and values of every machine-readable output, compared with `tests/golden/`.

`UPDATE_GOLDEN=1 pytest tests/test_golden.py` rewrites the expected files.
"""

import json
import os
import re
import shlex
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from kbfeedback.cli import main
from kbfeedback.experiments.grafting import features as grafting_features
from kbfeedback.features import pair_features
from tests.conftest import QUICK_CONFIG_YAML

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
MODEL_PATH = Path(__file__).with_name("fixtures") / "model-3.json"
TIMESTAMP_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
COMMANDS = {
    "resolve.csv": "resolve papers.jsonl --model model.json --jobs 1 --problems problems.csv",
    "resolve-details.csv": "resolve papers.jsonl --model model.json --jobs 1 --details",
    **{
        f"resolve-{table}.csv": f"resolve papers.jsonl --model model.json --jobs 1 --table {table}"
        for table in ("people", "papers", "coauthors")
    },
    "evaluate.json": "evaluate predicted.csv truth.csv --json",
    "link.csv": "link --example --method string-match",
    "kb-add.json": "kb add a.kb papers.jsonl --people staff.csv --model model.json --jobs 1 --json",
    "kb-review.json": "kb review a.kb --json",
    "kb-feedback-dry-run.json": "kb feedback a.kb --split a2 --dry-run --json",
    "kb-feedback-split.json": "kb feedback a.kb --split a2 --reason 'Another person' --json",
    "kb-explain.json": "kb explain a.kb a1 a2 --json",
    "kb-feedback-same.json": "kb feedback a.kb --same a1 a2 --json",
    "kb-feedback-repeated.json": "kb feedback a.kb --same a1 a2 --json",
    "kb-feedback-file.json": "kb feedback a.kb --file feedback.jsonl --json",
    "kb-undo.json": "kb undo a.kb 3 --json",
    "kb-review-feedback.json": "kb review a.kb --json",
    "kb-show.json": "kb show a.kb a1 --json",
    "kb-remove.json": "kb remove a.kb a3 --reason Duplicate --json",
    "kb-remove-restore.json": "kb remove a.kb a3 --restore --json",
    "kb-rebuild.json": "kb rebuild a.kb --jobs 1 --json",
    "kb-log.json": "kb log a.kb --json",
    "kb-log-about.json": "kb log a.kb --about a2 --json",
    "kb-verify.json": "kb verify a.kb --jobs 1 --json",
    "kb-export.jsonl": "kb export a.kb --json",
    "kb-export.csv": "kb export a.kb",
    "kb-export-details.csv": "kb export a.kb --details",
    **{
        f"kb-export-{table}.csv": f"kb export a.kb --table {table}"
        for table in ("people", "papers", "coauthors")
    },
    "kb-backup.json": "kb backup a.kb backup.kb --json",
    "kb-restore.json": "kb restore b.kb backup.kb --json",
}
"""Commands by golden file name. They run in this order, in one copy of `golden/input/`."""
STORED_TABLES = {
    "kb_papers": "*",
    "kb_mentions": "*",
    "kb_counts": "*",
    "kb_feedback": "*",
    "kb_steps": "*",
    "kb_log": "entry, details",
}


def run_command(command):
    runner = CliRunner(env={"KBFEEDBACK_USER": "tester"})
    result = runner.invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def format_json(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def parse_rounded_float(text):
    return round(float(text), 4) + 0.0  # adding 0.0 turns -0.0 into 0.0


def normalize_json(text):
    """Replace timestamps and round floats. The order of keys is preserved."""
    text = TIMESTAMP_PATTERN.sub("TIMESTAMP", text)
    return format_json(json.loads(text, parse_float=parse_rounded_float))


def assert_matches_golden(file_name, actual):
    path = GOLDEN_DIRECTORY / file_name
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(actual, encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8")


def find_json_commands(command, path=()):
    """Yield the full name of each command under `command` that has a `--json` option."""
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from find_json_commands(command.get_command(context, name), (*path, name))
    elif any("--json" in parameter.opts for parameter in command.params):
        yield " ".join(path)


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = shutil.copytree(
        GOLDEN_DIRECTORY / "input", tmp_path_factory.mktemp("golden") / "input"
    )
    shutil.copy(MODEL_PATH, directory / "model.json")
    return directory


@pytest.fixture(scope="module")
def outputs(working_directory):
    """Run `COMMANDS`, and return their stdout by golden file name."""
    with chdir(working_directory):
        return {file_name: run_command(command) for file_name, command in COMMANDS.items()}


@pytest.mark.parametrize("file_name", COMMANDS)
def test_command_output_matches_golden(outputs, file_name):
    output = outputs[file_name]
    if file_name.endswith(".json"):
        output = normalize_json(output)
    assert_matches_golden(file_name, output)


def test_every_json_command_has_a_golden_file():
    json_commands = [command for command in COMMANDS.values() if command.endswith(" --json")]
    names = list(find_json_commands(main))
    assert {"evaluate", "kb export"} <= set(names)
    for name in names:
        assert any(command.startswith(f"{name} ") for command in json_commands), name


@pytest.mark.usefixtures("outputs")
def test_problems_file_matches_golden(working_directory):
    actual = (working_directory / "problems.csv").read_text(encoding="utf-8")
    assert_matches_golden("problems.csv", actual)


@pytest.mark.usefixtures("outputs")
def test_stored_rows_match_golden(working_directory):
    lines = []
    with closing(sqlite3.connect(working_directory / "a.kb")) as connection:
        for table, columns in STORED_TABLES.items():
            cursor = connection.execute(f"SELECT {columns} FROM {table} ORDER BY 1")
            lines.append(f"# {table}: {', '.join(name for name, *_ in cursor.description)}\n")
            lines += ["|".join(map(str, row)) + "\n" for row in cursor]
    assert_matches_golden("stored-rows.txt", "".join(lines))


@pytest.mark.parametrize(
    ("file_name", "directions"),
    [
        ("features.json", pair_features.FEATURES),
        ("grafting-features.json", grafting_features.FEATURE_DIRECTIONS),
    ],
)
def test_feature_names_and_directions_match_golden(file_name, directions):
    assert_matches_golden(file_name, format_json(directions))


def test_experiment_columns_and_keys_match_golden(tmp_path, monkeypatch):
    """The values depend on trained models, so only names and the settings digest are compared."""
    monkeypatch.chdir(tmp_path)
    config = QUICK_CONFIG_YAML + "canopies: {names: [robinson_h]}\nstream: {batches: 2}\n"
    Path("quick.yaml").write_text(config)
    Path("sweep.yaml").write_text(config + "sweep: {simulation.seed: [0]}\n")
    options = "--data rexa-synthetic --results results --trials 2 --jobs 1"
    run_command(f"simulate --config quick.yaml {options}")
    run_command("report --config quick.yaml --data rexa-synthetic --results results")
    run_command(f"sweep --config sweep.yaml {options}")
    run_command(f"stream --config quick.yaml {options}")
    results = Path("results")
    actual = {
        path.name: path.read_text().partition("\n")[0] for path in sorted(results.glob("*.csv"))
    }
    for path in [*sorted(results.glob("*.json")), *sorted(results.glob("models/*/*.json"))]:
        actual[path.relative_to(results).as_posix()] = " ".join(json.loads(path.read_bytes()))
    (journal,) = results.glob("models/*/episodes.jsonl")
    actual[journal.name] = " ".join(json.loads(journal.read_text().splitlines()[-1]))
    actual["settings digest"] = json.loads((results / "run.json").read_bytes())["settings"]
    assert_matches_golden("experiments.json", format_json(actual))
