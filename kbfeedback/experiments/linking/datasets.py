"""Labelled linking datasets, derived from OTT-QA, CoarseWSD-20 and GUM."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from kbfeedback.datasets import ottqa
from kbfeedback.datasets.sources import require_dataset_directory
from kbfeedback.entity_linking.records import LinkingRecord

SENSE_TITLES_BY_WORD = {
    "apple": ("Apple Inc.", "Apple"),
    "java": ("java", "Java (programming language)"),
}
"""The page title of each sense in CoarseWSD-20. The island of Java has no page in this dataset."""

# See `load_nickname_dataset`.
NICKNAME_ENTITY_COUNT = 4
MIN_NAMES_PER_ENTITY = 4
MIN_MENTIONS_PER_NAME = 10
MAX_PAGE_MENTIONS = 100

_MAX_CELL_WORDS = 5
_MAX_OTHER_MENTIONS = 40
_MAX_SENSE_COUNT = 10
_CONTEXT_WINDOW_TOKENS = 50
_NAME_PARTICLES = frozenset("al bin da de del der di du la of van von".split())
_PRONOUNS = frozenset(
    "he her herself him himself his i it its me my myself our she their they we you your".split()
)


class LinkingDataset(NamedTuple):
    """Mentions with a `true_entity_id`, and the pages of those entities that have one."""

    mentions: list[LinkingRecord]
    pages: list[LinkingRecord]


class _LinkedCell(NamedTuple):
    row: int
    column: int
    text: str
    page_title: str


def _parse_page_title(link: str) -> str:
    return unquote(link.removeprefix("/wiki/")).replace("_", " ")


@cache
def load_lead_paragraphs() -> dict[str, str]:
    """Return the non-empty lead paragraphs of OTT-QA's Wikipedia pages, by title."""
    return {
        _parse_page_title(link): lead
        for document in ottqa.iter_json_documents(ottqa.LEADS_DIRECTORY)
        for link, lead in document.items()
        if lead
    }


def _load_pages(titles: Collection[str]) -> list[LinkingRecord]:
    """Return a page for each of `titles` that has a lead paragraph. The title is also its id."""
    leads = load_lead_paragraphs()
    return [LinkingRecord(title, title, leads[title]) for title in titles if title in leads]


def load_table_cell_dataset(titles: Collection[str] | None = None) -> LinkingDataset:
    """Return the OTT-QA table cells that link to one of `titles`, or by default to any page.

    Titles with the same lead paragraph are one entity, whose id is the first in sort order.
    """
    leads = load_lead_paragraphs()
    title_by_lead = {
        leads[title]: title for title in sorted(titles or leads, reverse=True) if title in leads
    }
    mentions = []
    for table in ottqa.iter_json_documents(ottqa.TABLES_DIRECTORY):
        cells = _find_linked_cells(table)
        for cell in cells:
            entity_id = title_by_lead.get(leads.get(cell.page_title, ""))
            if entity_id is None and not titles:
                entity_id = cell.page_title
            if entity_id:
                mentions.append(_build_cell_mention(table, cell, cells, entity_id))
    entity_ids = {mention.true_entity_id for mention in mentions}
    return LinkingDataset(mentions, _load_pages(entity_ids & set(title_by_lead.values())))


def _find_linked_cells(table: Mapping[str, Any]) -> list[_LinkedCell]:
    """Return the cells of `table` that have exactly one link, and 1 to `_MAX_CELL_WORDS` words."""
    return [
        _LinkedCell(row, column, text, _parse_page_title(links[0]))
        for row, row_cells in enumerate(table["data"])
        for column, (text, links) in enumerate(row_cells)
        if len(links) == 1 and 1 <= len(text.split()) <= _MAX_CELL_WORDS
    ]


def _build_cell_mention(
    table: Mapping[str, Any], cell: _LinkedCell, linked_cells: list[_LinkedCell], entity_id: str
) -> LinkingRecord:
    """Return the mention in `cell`. Its context is the headings of `table` and the rest of its row."""
    context_parts = [table["title"], table["section_title"], table["intro"]]
    context_parts += [text for text, *_ in table["header"]]
    context_parts += [
        text for column, (text, _) in enumerate(table["data"][cell.row]) if column != cell.column
    ]
    other_names = [
        other.text for other in linked_cells[: _MAX_OTHER_MENTIONS + 1] if other is not cell
    ]
    return LinkingRecord(
        id=f"{table['uid']}/{cell.row}/{cell.column}",
        name=cell.text,
        context=" ".join(context_parts),
        mentions=tuple(other_names[:_MAX_OTHER_MENTIONS]),
        document=table["url"],
        true_entity_id=entity_id,
    )


def derive_alias_dataset(dataset: LinkingDataset) -> LinkingDataset:
    """Return `dataset` without every second document, whose mention names become page aliases."""
    alias_documents = set(sorted({mention.document for mention in dataset.mentions})[::2])
    aliases_by_entity = defaultdict(set)
    mentions = []
    for mention in dataset.mentions:
        if mention.document in alias_documents:
            aliases_by_entity[mention.true_entity_id].add(mention.name)
        else:
            mentions.append(mention)
    pages = [
        page._replace(aliases=tuple(sorted(aliases_by_entity[page.id] - {page.name})))
        for page in dataset.pages
    ]
    return LinkingDataset(mentions, pages)


def load_nickname_dataset(excluded_titles: Collection[str]) -> LinkingDataset:
    """Return a dataset like the paper's: a few large entities with nicknames, and complete pages.

    `_select_nickname_entities` selects the entities, except `excluded_titles`. Half of the documents
    supply the pages' aliases and their `MAX_PAGE_MENTIONS` most frequent other mentions. The other
    half supplies the mentions.
    """
    leads = load_lead_paragraphs()
    candidates = [
        mention
        for mention in load_table_cell_dataset().mentions
        if mention.true_entity_id in leads and mention.true_entity_id not in excluded_titles
    ]
    entity_ids = _select_nickname_entities(candidates)
    mentions = [mention for mention in candidates if mention.true_entity_id in entity_ids]
    dataset = derive_alias_dataset(LinkingDataset(mentions, _load_pages(sorted(entity_ids))))

    test_documents = {mention.document for mention in dataset.mentions}
    other_name_counts = defaultdict[str, Counter[str]](Counter)
    for mention in mentions:
        if mention.document not in test_documents:
            other_name_counts[mention.true_entity_id].update(mention.mentions)
    pages = []
    for page in dataset.pages:
        most_common = other_name_counts[page.id].most_common(MAX_PAGE_MENTIONS)
        pages.append(page._replace(mentions=tuple(name for name, _ in most_common)))
    return LinkingDataset(dataset.mentions, pages)


def _select_nickname_entities(mentions: Sequence[LinkingRecord]) -> set[str]:
    """Return the `NICKNAME_ENTITY_COUNT` most mentioned entities with a namesake, and the namesakes.

    Two entities are namesakes if each has `MIN_NAMES_PER_ENTITY` or more names, and they share a
    name under which each has `MIN_MENTIONS_PER_NAME` or more mentions.
    """
    mention_counts = Counter((mention.true_entity_id, mention.name) for mention in mentions)
    name_counts = Counter(entity_id for entity_id, _ in mention_counts)
    entities_by_name = defaultdict(set)
    for (entity_id, name), count in mention_counts.items():
        if count >= MIN_MENTIONS_PER_NAME and name_counts[entity_id] >= MIN_NAMES_PER_ENTITY:
            entities_by_name[name].add(entity_id)
    namesakes_by_entity = defaultdict[str, set[str]](set)
    for entity_ids in entities_by_name.values():
        if len(entity_ids) > 1:
            for entity_id in entity_ids:
                namesakes_by_entity[entity_id] |= entity_ids  # includes the entity itself
    entity_sizes = Counter(
        mention.true_entity_id
        for mention in mentions
        if mention.true_entity_id in namesakes_by_entity
    )
    return {
        namesake
        for entity_id, _ in entity_sizes.most_common(NICKNAME_ENTITY_COUNT)
        for namesake in namesakes_by_entity[entity_id]
    }


def load_word_sense_dataset(word: str) -> LinkingDataset:
    """Return the sentences with `word` in CoarseWSD-20 (Loureiro et al., 2021), an entity per sense.

    Only the words in `SENSE_TITLES_BY_WORD` have pages, which come from OTT-QA.
    """
    titles = SENSE_TITLES_BY_WORD.get(word)
    entity_ids = titles or [f"{word} {sense}" for sense in range(_MAX_SENSE_COUNT)]
    directory = require_dataset_directory("coarsewsd") / word
    mentions: list[LinkingRecord] = []
    for split in ("train", "test"):
        lines = (directory / f"{split}.data.txt").read_text("utf-8").strip().split("\n")
        senses = (directory / f"{split}.gold.txt").read_text("utf-8").strip().split("\n")
        for line, sense in zip(lines, senses, strict=True):
            mentions.append(
                LinkingRecord(
                    id=f"{word}-{len(mentions)}",
                    name=word,
                    context=line.partition("\t")[2],
                    true_entity_id=entity_ids[int(sense)],
                )
            )
    return LinkingDataset(mentions, _load_pages(titles) if titles else [])


def load_gum_person_mentions(parity: int) -> list[LinkingRecord]:
    """Return the linked proper names of people in GUM (Lin and Zeldes, 2021).

    `parity` selects the documents with an even (0) or an odd (1) index.
    """
    paths = sorted((require_dataset_directory("gum") / "conll").iterdir())[parity::2]
    return [
        mention
        for path in paths
        for mention in _iter_person_mentions(path.stem, path.read_text("utf-8"))
    ]


def _iter_person_mentions(document_id: str, conll_text: str) -> Iterator[LinkingRecord]:
    """Yield each span of `conll_text` that is a person's proper name and has a Wikipedia title."""
    rows = [line.split("\t") for line in conll_text.split("\n") if line.count("\t") == 2]
    tokens = [token for _, token, _ in rows]
    for first, last, label in _iter_spans([annotation for _, _, annotation in rows]):
        entity_type, _, *links = label.split("-", 2)
        name_tokens = tokens[first : last + 1]
        if entity_type == "person" and links and _is_proper_name(name_tokens):
            context_start = max(first - _CONTEXT_WINDOW_TOKENS, 0)
            yield LinkingRecord(
                id=f"{document_id}/{first}-{last}",
                name=" ".join(name_tokens),
                context=" ".join(tokens[context_start : last + _CONTEXT_WINDOW_TOKENS]),
                document=document_id,
                true_entity_id=_parse_page_title(links[0]),
            )


def _iter_spans(annotations: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield (first token, last token, label) for each `(label` ... `label)` pair in `annotations`."""
    open_starts_by_label = defaultdict(list)
    for index, annotation in enumerate(annotations):
        for opens, label, closes in re.findall(r"(\(?)([^()]+)(\)?)", annotation.strip()):
            if opens:
                open_starts_by_label[label].append(index)
            if closes and open_starts_by_label[label]:
                yield open_starts_by_label[label].pop(), index, label


def _is_proper_name(tokens: Sequence[str]) -> bool:
    is_capitalized = all(token[0].isupper() or token in _NAME_PARTICLES for token in tokens)
    return is_capitalized and " ".join(tokens).lower() not in _PRONOUNS
