"""Test data for entity linking, shared by the tests and `scripts/benchmark_linking.py`."""

import json
from pathlib import Path

from kbfeedback.datasets.synthetic import generate_word
from kbfeedback.entity_linking.records import read_linking_records


def write_json_lines(filename, *rows):
    """Write `rows` to `filename`, and return `filename`."""
    Path(filename).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return filename


def get_reference_paths(data_directory, name):
    """Return the paths of the mentions and the pages of the reference dataset `name`."""
    return [data_directory / "linking" / f"{name}.{kind}.jsonl" for kind in ("mentions", "pages")]


def load_reference_dataset(data_directory, name):
    """Return the mentions and the pages of the reference dataset `name`."""
    return [read_linking_records(path) for path in get_reference_paths(data_directory, name)]


def generate_same_name_corpus(page_count, rng):
    """Return mention rows and page rows that all have one name, with ten mentions per page.

    Each page has its own random vocabulary. A mention's id is its page's id, a hyphen and a number.
    """
    pages = []
    mentions = []
    for page_id in map(str, range(page_count)):
        words = [generate_word(rng) for _ in range(12)]
        page_context = f"A person known for {' '.join(words)}"
        pages.append({"id": page_id, "name": "John Smith", "context": page_context})
        for index in range(10):
            context = f"The person spoke of {' '.join(rng.sample(words, 4))}"
            mentions.append({"id": f"{page_id}-{index}", "name": "John Smith", "context": context})
    return mentions, pages


def compute_same_name_accuracy(links):
    """Return the fraction of correct rows in `links`, a frame for `generate_same_name_corpus`."""
    return (links.page == links.id.str.partition("-")[0]).mean()
