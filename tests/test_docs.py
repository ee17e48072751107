"""The examples, links and source paths in the docs work, and the reference is complete."""

import dataclasses
import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import kbfeedback
from kbfeedback.kb.schemas import changes, explanations, profiles
from kbfeedback.records.mention import MENTION_COLUMNS
from tests.conftest import REPOSITORY_ROOT

PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "rexa_data" / "README.md",
    *sorted((REPOSITORY_ROOT / "docs").glob("*.md")),
]
REFERENCE_PATH = REPOSITORY_ROOT / "docs" / "reference.md"
CODE_BLOCK_PATTERN = re.compile(r"```(\w*)\n(.*?)```", re.S)
SOURCE_PATH_PATTERN = re.compile(r"`([\w./-]+\.py|(?:kbfeedback|tests|scripts|configs)/[\w./-]*)`")
NON_SOURCE_PATHS = {"kbfeedback/compiled"}
"""Paths that match `SOURCE_PATH_PATTERN`, but are not in the repository."""
RETURN_TYPES = [
    changes.Change,
    changes.FeedbackStatus,
    changes.LogEntry,
    changes.Move,
    changes.VerificationResult,
    explanations.Explanation,
    explanations.FieldComparison,
    explanations.ReviewItem,
    explanations.ScoreExplanation,
    profiles.Attribute,
    profiles.Profile,
    profiles.SearchResult,
]
FIELD_NAMES_BY_TYPE = {
    "Mention": MENTION_COLUMNS,
    **{cls.__name__: [field.name for field in dataclasses.fields(cls)] for cls in RETURN_TYPES},
}
NON_OUTPUT_GOLDEN_FILES = {"experiments.json", "features.json", "grafting-features.json"}
"""These list the names in stored files, and are not the `--json` output of a command."""
GOLDEN_OUTPUT_PATHS = [
    path
    for path in sorted((REPOSITORY_ROOT / "tests" / "golden").glob("*.json*"))
    if path.name not in NON_OUTPUT_GOLDEN_FILES
]
KEYS_OF_MAPPINGS = {"attributes", "evidence"}
"""An object under one of these keys has data as its keys, such as attribute kinds."""

parametrize_pages = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(REPOSITORY_ROOT).as_posix()
)


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))


def read_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_source_path(path):
    """Return whether `path` exists in the repository, or is a suffix of a source file's path."""
    return (REPOSITORY_ROOT / path).exists() or any(
        any((REPOSITORY_ROOT / directory).rglob(path))
        for directory in ("kbfeedback", "scripts", "tests")
    )


def iter_json_keys(value, parent_key=None):
    """Yield the keys in `value` at any depth, except those that are data."""
    if isinstance(value, list):
        for item in value:
            yield from iter_json_keys(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if parent_key not in KEYS_OF_MAPPINGS:
                yield key
            yield from iter_json_keys(item, key)


def format_signature(function):
    """Return the call signature of `function` as the reference spells it, without annotations."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(parameters)}".replace("'", '"')


def check_console_block(run_cli, block):
    """Run each `$ kbfeedback` command in `block`, and assert that it prints the lines below it."""
    for command, expected in re.findall(r"^\$ kbfeedback (.*)\n((?:[^$].*\n)*)", block, re.M):
        actual = run_cli(*shlex.split(command)).stdout
        assert set(expected.splitlines()) <= set(actual.splitlines())


def check_corrections_block(run_cli, block):
    """Submit the JSON lines of `block` to `authors.kb`, and assert that 4 corrections hold."""
    Path("feedback.jsonl").write_text(block)
    output = run_cli("kb", "feedback", "authors.kb", "--file", "feedback.jsonl").stdout
    assert output.count("holds") == 4


@parametrize_pages
def test_examples_run(run_cli, page):
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
    for language, block in CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8")):
        if language == "console":
            check_console_block(run_cli, block)
        elif language == "jsonl":
            check_corrections_block(run_cli, block)
        elif language == "json":
            json.loads(block)
        elif language == "python":
            exec(block, {})


@parametrize_pages
def test_relative_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in read_anchors(target), link


@parametrize_pages
def test_source_paths_exist(page):
    paths = set(SOURCE_PATH_PATTERN.findall(read_prose(page))) - NON_SOURCE_PATHS
    assert sorted(path for path in paths if not is_source_path(path)) == []


@pytest.mark.parametrize("type_name", FIELD_NAMES_BY_TYPE)
def test_reference_lists_fields_of_return_type(type_name):
    _, _, remainder = read_prose(REFERENCE_PATH).partition(f"\n### {type_name}\n")
    section, _, _ = remainder.partition("\n#")
    first_cells = re.findall(r"^\| (.*?) \|", section, re.M)
    documented_names = re.findall(r"`(\w+)`", " ".join(first_cells))
    assert sorted(documented_names) == sorted(FIELD_NAMES_BY_TYPE[type_name])


@pytest.mark.parametrize("path", GOLDEN_OUTPUT_PATHS, ids=lambda path: path.name)
def test_reference_lists_keys_of_golden_output(path):
    text = path.read_text(encoding="utf-8")
    documents = text.splitlines() if path.suffix == ".jsonl" else [text]
    keys = set(iter_json_keys([json.loads(document) for document in documents]))
    _, _, output_sections = read_prose(REFERENCE_PATH).partition("\n## Return types\n")
    assert keys - set(re.findall(r"`(\w+)`", output_sections)) == set()


@pytest.mark.parametrize("name", kbfeedback.__all__)
def test_reference_lists_public_name(name):
    value = getattr(kbfeedback, name)
    is_exception = isinstance(value, type) and issubclass(value, Exception)
    expected = name if is_exception else format_signature(value)
    assert f"`{expected}`" in read_prose(REFERENCE_PATH)


def test_reference_has_current_method_signatures():
    signatures = re.findall(r"^\| `((\w+)\(.*?\))` \|", read_prose(REFERENCE_PATH), re.M)
    assert signatures
    for signature, name in signatures:
        assert signature == format_signature(getattr(kbfeedback.KnowledgeBase, name))
