"""The `link` and `link-experiments` commands, and `kbfeedback.link`."""

import random
from collections import Counter
from pathlib import Path

import pytest

import kbfeedback
from kbfeedback.entity_linking.methods import LINKING_METHODS, Linker
from kbfeedback.entity_linking.records import EXAMPLE_DIRECTORY, LinkingRecord
from kbfeedback.entity_linking.settings import load_method_settings
from kbfeedback.experiments.linking import datasets
from kbfeedback.experiments.linking.tables import evaluate_links, load_linking_config
from tests.entity_linking.factories import (
    compute_same_name_accuracy,
    generate_same_name_corpus,
    load_reference_dataset,
    write_json_lines,
)
from tests.factories import parse_csv_rows

CONTEXT_METHODS = ["joint", "linking", "streaming", "dirichlet"]
PHYSICIST_CONTEXT = "A physicist who studied radium in Paris"


def test_example_links_two_entities_and_discovers_one(run_cli):
    rows = parse_csv_rows(run_cli("link", "--example").stdout)
    assert [row["page"] for row in rows] == ["planet"] * 3 + ["element"] * 3 + [""] * 3
    assert len({row["entity"] for row in rows}) == 3
    frame = kbfeedback.link(EXAMPLE_DIRECTORY / "mentions.jsonl", EXAMPLE_DIRECTORY / "pages.jsonl")
    assert frame.to_dict("records") == rows


@pytest.mark.parametrize("method", LINKING_METHODS)
def test_missing_contexts_and_empty_files_are_accepted(run_cli, method):
    write_json_lines(
        "mentions.jsonl",
        {"id": 1, "name": "Ada Crisk"},
        {"id": 2, "name": "ada crisk", "context": ""},
        {"id": 3, "name": "?"},
    )
    write_json_lines(
        "pages.jsonl",
        {"id": "p", "name": "A. Crisk", "aliases": ["Ada Crisk"]},
        {"id": "unused", "name": "Benno Quist"},
    )
    write_json_lines("empty.jsonl")

    def get_linked_pages(pages_filename):
        result = run_cli("link", "mentions.jsonl", "--pages", pages_filename, "--method", method)
        return [row["page"] for row in parse_csv_rows(result.stdout)]

    assert get_linked_pages("pages.jsonl") == ["p", "p", ""]
    assert get_linked_pages("empty.jsonl") == [""] * 3
    assert run_cli("link", "empty.jsonl", "--method", method).stdout == "id,entity,page\n"


@pytest.mark.parametrize("method", CONTEXT_METHODS)
def test_title_words_count_as_page_context(method):
    pages = [
        {"id": sport, "name": f"Caldwick {sport} club", "context": "A club, founded long ago."}
        for sport in ("rowing", "fencing")
    ]
    mentions = [
        {"id": sport, "name": "Caldwick", "context": f"The {sport} final was won"}
        for sport in ("rowing", "fencing")
    ]
    assert list(kbfeedback.link(mentions, pages, method).page) == ["rowing", "fencing"]


@pytest.mark.parametrize("page_context", ["", "A king who ruled for long."])
def test_exact_name_links_without_shared_context_words(page_context):
    pages = [
        {"id": name, "name": name, "context": page_context}
        for name in ("Ada Crisk", "Osric I", "Osric V")
    ]
    mentions = [
        {"id": name, "name": name, "context": f"It was about {word}."}
        for name, word in (("Ada Crisk", "golf"), ("Crisk, Ada", "moss"), ("Osric V", "tides"))
    ]
    assert list(kbfeedback.link(mentions, pages).page) == ["Ada Crisk", "Ada Crisk", "Osric V"]


def test_warning_is_logged_if_no_mention_has_a_context(run_cli):
    write_json_lines("m.jsonl", {"id": 1, "name": "A"})
    assert "No mention has a context" in run_cli("link", "m.jsonl").stderr
    write_json_lines("m.jsonl", {"id": 1, "name": "A", "Text": "b"})
    assert "context" not in run_cli("link", "m.jsonl").stderr


def test_invalid_record_is_reported_with_its_line(run_cli):
    write_json_lines("m.jsonl", {"id": 1, "name": "A"}, {"id": 1, "name": "B"})
    run_cli("link", "m.jsonl", fails="m.jsonl, line 2: the id '1'")
    write_json_lines("m.jsonl", {"id": 1})
    run_cli("link", "m.jsonl", fails="line 1: the name is missing")


@pytest.mark.parametrize(
    ("method", "min_f1"),
    [("joint", 0.85), ("dirichlet", 0.7), ("streaming", 0.75), ("linking", 0.8)],
)
def test_method_reaches_minimum_f1_regardless_of_input_order(
    reference_data_directory, method, min_f1
):
    mentions, pages = load_reference_dataset(reference_data_directory, "city")
    settings = load_method_settings()
    links = Linker(mentions, pages).link_mentions(method, settings)
    assert evaluate_links(links, mentions, pages).pairwise_f1 > min_f1
    assert Linker(mentions[::-1], pages[::-1]).link_mentions(method, settings) == links[::-1]


def test_fetched_datasets_match_the_reference_and_produce_five_tables(
    run_cli, reference_data_directory
):
    for name in ("ottqa", "coarsewsd", "gum"):
        run_cli("fetch", name, "--from", reference_data_directory / "raw" / name)
    for name in ("city", "apple"):
        dataset = load_linking_config().load_dataset(name)
        expected_mentions, expected_pages = load_reference_dataset(reference_data_directory, name)
        assert {page.id for page in dataset.pages} == {page.id for page in expected_pages}
        expected_sizes = Counter(mention.true_entity_id for mention in expected_mentions)
        assert Counter(mention.true_entity_id for mention in dataset.mentions) == expected_sizes
    assert len(datasets.load_gum_person_mentions(0) + datasets.load_gum_person_mentions(1)) == 922
    Path("small.yaml").write_text(
        "{seeds: 1, test: [city], passes: [1], withheld: 1, aliases: [city], words: [chair]}"
    )
    report = run_cli("link-experiments", "--experiments", "small.yaml", "--jobs", 1).stdout
    assert report.count("not the paper's data") == 5


@pytest.mark.parametrize("method", CONTEXT_METHODS)
def test_context_selects_among_100_pages_with_one_name(method):
    mentions, pages = generate_same_name_corpus(100, random.Random(0))
    assert compute_same_name_accuracy(kbfeedback.link(mentions, pages, method)) >= 0.98


def test_context_selects_among_60_pages_with_one_alias():
    mentions, pages = generate_same_name_corpus(60, random.Random(0))
    pages = [page | {"name": f"Writer {page['id']}", "aliases": [page["name"]]} for page in pages]
    assert compute_same_name_accuracy(kbfeedback.link(mentions, pages)) >= 0.98


@pytest.mark.parametrize(
    ("name", "context", "titles", "expected_page_id"),
    [
        ("C++", "", ["C#", "C++"], "C++"),
        ("C++", "", ["C#"], ""),
        ("神戸", "", ["京都", "神戸"], "神戸"),
        ("Pierre Curie", PHYSICIST_CONTEXT, ["Marie Curie"], ""),
        ("M. Curie", PHYSICIST_CONTEXT, ["Marie Curie"], "Marie Curie"),
        ("Madame Curie", "A physicist who studied radium", ["Marie Curie"], "Marie Curie"),
        ("Dr. Marie Curie", "", ["Marie Curie"], "Marie Curie"),
        ("Henry VII", PHYSICIST_CONTEXT, ["Henry VIII"], ""),
        ("John Smith", "Nothing of note", ["John Smith", "John Smith"], ""),
    ],
)
def test_only_compatible_and_unambiguous_names_are_linked(name, context, titles, expected_page_id):
    page_context = "" if name == "C++" else PHYSICIST_CONTEXT
    pages = []
    for index, title in enumerate(titles):
        page_id = f"{title} (duplicate)" if title in titles[:index] else title
        pages.append({"id": page_id, "name": title, "context": page_context})
    links = kbfeedback.link([{"id": 1, "name": name, "context": context}], pages)
    assert links.page[0] == expected_page_id


def test_word_shared_by_all_namesake_pages_does_not_support_a_link():
    pages = [
        {"id": state, "name": "Springfield", "context": f"A city in {state}"}
        for state in ("Maine", "Ohio", "Utah")
    ]
    mentions = [
        {"id": index, "name": "Springfield", "context": context}
        for index, context in enumerate(["", "A nice city", "Born in Maine", "Born in Utah"])
    ]
    assert list(kbfeedback.link(mentions, pages).page) == ["", "", "Maine", "Utah"]


def test_mentions_are_not_linked_to_a_page_on_another_topic(run_cli, reference_data_directory):
    run_cli("fetch", "coarsewsd", "--from", reference_data_directory / "raw" / "coarsewsd")
    mentions = datasets.load_word_sense_dataset("crane").mentions
    page = LinkingRecord(
        "town", "Crane, Texas", "Crane is a city and the seat of its county in Texas."
    )
    links = Linker(mentions, [page]).link_mentions("joint", load_method_settings())
    assert sum(link.page_id == "town" for link in links) < 0.1 * len(links)


def test_senses_are_discovered_and_linked_to_a_page_with_another_title(
    run_cli, reference_data_directory
):
    run_cli("fetch", "coarsewsd", "--from", reference_data_directory / "raw" / "coarsewsd")
    mentions = datasets.load_word_sense_dataset("arm").mentions
    page_context = (
        "A family of instruction sets for computer processors, "
        "used in chips for mobile devices and embedded systems."
    )
    for pages in ([], [LinkingRecord("arm 0", "ARM architecture", page_context)]):
        links = Linker(mentions, pages).link_mentions("joint", load_method_settings())
        scores = evaluate_links(links, mentions, pages)
        assert scores.pairwise_f1 > 0.9
        assert scores.link_accuracy > 0.9
