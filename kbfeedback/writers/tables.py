"""The output tables of `resolve` and a knowledge base: mentions, people, papers and coauthors."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

lazy import pandas as pd

from kbfeedback.errors import make_unknown_value_error
from kbfeedback.records.mention import Mention
from kbfeedback.records.mention_ids import get_paper_label, make_unique_id
from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.names import select_fullest_names
from kbfeedback.text.plurals import format_count

log = logging.getLogger(__name__)

TABLE_NAMES = ("mentions", "people", "papers", "coauthors")
MAX_AUTHORS_FOR_EDGES = 200
"""A paper with more authors yields no coauthor edges: one with 3,000 would yield 4.5 million."""
DETAIL_COLUMNS = (
    "name",
    "title",
    "paper",
    "position",
    "doi",
    "year",
    "orcid",
    "source",
    "row",
    "venue",
    "affiliation",
    "email",
    "author_id",
    "is_group",
)
ASSIGNMENT_COLUMNS = ("id", "entity")
PEOPLE_COLUMNS = (
    "entity",
    "name",
    "papers",
    "first_year",
    "last_year",
    "other_names",
    "orcid",
    "author_ids",
    "emails",
    "affiliations",
    "is_group",
    "own_id",
)
PAPER_COLUMNS = ("paper", "doi", "title", "venue", "year", "authors", "entities", "ids")
COAUTHOR_COLUMNS = ("Source", "Target", "Weight", "Type", "source_name", "target_name")
"""Gephi recognises the first four columns by these names."""
_INTEGER_COLUMNS = ("year", "position", "row", "first_year", "last_year")


class AssignedMention(NamedTuple):
    """A mention and the entity to which it is assigned."""

    source_mention: Mention
    """The mention as it was read from its record."""
    merged_mention: Mention
    """The same byline, on the paper that was merged from all duplicate records."""
    entity_id: str


class DatedByline(NamedTuple):
    """The fields of a mention that the people table needs."""

    byline: Byline
    year: int | None


class PersonSummary(NamedTuple):
    """The display name and attribute values of an entity."""

    name: str
    values_by_kind: Mapping[str, Sequence[str]]
    """By attribute kind, the distinct values in order of descending frequency."""


class OutputTable(NamedTuple):
    """Column names and rows. `rows` may be an iterator that can be consumed only once."""

    header: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a DataFrame, with nullable integers for years and positions."""
        frame = pd.DataFrame(list(self.rows), columns=list(self.header))
        return frame.astype({column: "Int64" for column in _INTEGER_COLUMNS if column in frame})


def validate_table_name(name: str) -> None:
    """Raise an InputError unless `name` is in `TABLE_NAMES`."""
    if name not in TABLE_NAMES:
        raise make_unknown_value_error("table", name, TABLE_NAMES)


def build_output_table(
    name: str,
    assignments: Sequence[AssignedMention],
    load_summaries: Callable[[], Mapping[str, PersonSummary]],
) -> OutputTable:
    """Return the table `name`, one of `TABLE_NAMES`, for `assignments`.

    `load_summaries` returns a summary by entity id, and is called only if the table needs it. The
    summaries cannot be derived from the mentions, because corrections may have changed them.
    """
    validate_table_name(name)
    if name == "mentions":
        return build_mentions_table(assignments)
    if name == "papers":
        return build_papers_table(assignments)
    if name == "coauthors":
        mentions = (assignment.merged_mention for assignment in assignments)
        log_papers_above_author_limit(count_papers_above_author_limit(mentions))
        names = {entity_id: summary.name for entity_id, summary in load_summaries().items()}
        return build_coauthors_table(assignments, names)
    return build_people_table(_group_bylines_by_entity(assignments), load_summaries())


def _group_bylines_by_entity(
    assignments: Iterable[AssignedMention],
) -> dict[str, list[DatedByline]]:
    """Return, by entity id, one byline for each distinct paper of the entity."""
    bylines_by_paper: dict[str, dict[int, DatedByline]] = defaultdict(dict)
    for _, mention, entity_id in assignments:
        bylines_by_paper[entity_id][id(mention.paper)] = DatedByline(mention.byline, mention.year)
    return {entity_id: list(bylines.values()) for entity_id, bylines in bylines_by_paper.items()}


def _assign_paper_labels(assignments: Iterable[AssignedMention]) -> dict[int, str]:
    """Return a unique label for each merged paper, keyed by the `id()` of the paper object."""
    papers = {id(mention.paper): mention.paper for _, mention, _ in assignments}
    label_counts: dict[str, int] = {}
    return {
        key: make_unique_id(get_paper_label(paper), label_counts) for key, paper in papers.items()
    }


def iter_detail_rows(assignments: Sequence[AssignedMention]) -> Iterator[tuple[Any, ...]]:
    """Yield the values of `DETAIL_COLUMNS` for each of `assignments`, as its own record has them."""
    paper_labels = _assign_paper_labels(assignments)
    for source_mention, merged_mention, _ in assignments:
        byline, paper = source_mention.byline, source_mention.paper
        yield (
            byline.name,
            paper.title,
            paper_labels[id(merged_mention.paper)],
            byline.position,
            paper.doi,
            paper.year,
            byline.orcid,
            paper.source,
            paper.row,
            paper.venue,
            source_mention.affiliation,
            byline.email,
            byline.author_id,
            byline.is_group,
        )


def build_mentions_table(assignments: Sequence[AssignedMention]) -> OutputTable:
    """Return one row of `ASSIGNMENT_COLUMNS` and `DETAIL_COLUMNS` for each of `assignments`."""
    rows = (
        (assignment.source_mention.id, assignment.entity_id, *details)
        for assignment, details in zip(assignments, iter_detail_rows(assignments), strict=True)
    )
    return OutputTable((*ASSIGNMENT_COLUMNS, *DETAIL_COLUMNS), rows)


def summarise_person(bylines: Sequence[DatedByline]) -> PersonSummary:
    """Return the display name and the ranked attribute values of the entity with `bylines`."""
    # Plain dicts, because constructing a Counter per person and kind is slow.
    counts_by_kind: dict[str, dict[str, int]] = defaultdict(dict)
    for byline, _ in bylines:
        for kind, value in byline.get_attribute_values():
            counts_by_kind[kind][value] = counts_by_kind[kind].get(value, 0) + 1
    values_by_kind = {kind: rank_by_count(counts) for kind, counts in counts_by_kind.items()}
    return PersonSummary(choose_display_name(values_by_kind["name"]), values_by_kind)


def rank_by_count(counts: Mapping[str, int]) -> list[str]:
    """Return the keys of `counts` by descending count, with ties in alphabetical order."""
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def choose_display_name(ranked_names: Sequence[str]) -> str:
    """Return the first of the most complete names in `ranked_names`, or "" if there are none."""
    return next(iter(select_fullest_names(ranked_names)), "")


def build_people_table(
    bylines_by_entity: Mapping[str, Sequence[DatedByline]], summaries: Mapping[str, PersonSummary]
) -> OutputTable:
    """Return one row of `PEOPLE_COLUMNS` per entity, sorted by `get_people_sort_key`.

    Both arguments are keyed by entity id. An entity has one byline for each of its papers.
    """
    rows: list[tuple[Any, ...]] = []
    for entity_id, bylines in bylines_by_entity.items():
        name, values = summaries[entity_id]
        years = [year for _, year in bylines if year]
        other_names = [other for other in values.get("name", ()) if other != name]
        rows.append(
            (
                entity_id,
                name,
                len(bylines),
                min(years, default=None),
                max(years, default=None),
                "; ".join(other_names),
                "; ".join(values.get("orcid", ())),
                "; ".join(values.get("author_id", ())),
                "; ".join(values.get("email", ())),
                "; ".join(values.get("affiliation", ())),
                all(byline.is_group for byline, _ in bylines),
                "; ".join(values.get("own_id", ())),
            )
        )
    return OutputTable(PEOPLE_COLUMNS, sorted(rows, key=get_people_sort_key))


def get_people_sort_key(row: Sequence[Any]) -> tuple[int, str, str]:
    """Return a key that sorts people rows by descending paper count, then by name and entity id."""
    entity_id, name, paper_count, *_ = row
    return -paper_count, name, entity_id


def _group_entities_by_paper(
    assignments: Iterable[AssignedMention],
) -> Iterable[tuple[Paper, dict[int, str]]]:
    """Return each merged paper with the entity id by byline index, for its assigned bylines."""
    papers: dict[int, tuple[Paper, dict[int, str]]] = {}
    for _, (_, paper, byline_index), entity_id in assignments:
        _, entity_by_byline = papers.setdefault(id(paper), (paper, {}))
        entity_by_byline.setdefault(byline_index, entity_id)
    return papers.values()


def build_papers_table(assignments: Sequence[AssignedMention]) -> OutputTable:
    """Return one row of `PAPER_COLUMNS` per merged paper, in order of first occurrence."""
    paper_labels = _assign_paper_labels(assignments)
    rows = (
        (
            paper_labels[id(paper)],
            paper.doi,
            paper.title,
            paper.venue,
            paper.year,
            "; ".join(byline.name.replace(";", ",") for byline in paper.authors),
            "; ".join(entity_by_byline.get(index, "") for index in range(len(paper.authors))),
            "; ".join(paper.ids),
        )
        for paper, entity_by_byline in _group_entities_by_paper(assignments)
    )
    return OutputTable(PAPER_COLUMNS, rows)


def count_papers_above_author_limit(mentions: Iterable[Mention]) -> int:
    """Return the number of papers with more than `MAX_AUTHORS_FOR_EDGES` bylines in `mentions`."""
    distinct_bylines = {(id(mention.paper), mention.byline_index) for mention in mentions}
    byline_counts = Counter(paper_key for paper_key, _ in distinct_bylines)
    return sum(count > MAX_AUTHORS_FOR_EDGES for count in byline_counts.values())


def log_papers_above_author_limit(paper_count: int) -> None:
    """Warn that `paper_count` papers are excluded from the coauthors table, unless it is 0."""
    if paper_count:
        log.warning(
            "No coauthor edges for %s with over %d authors.",
            format_count(paper_count, "paper"),
            MAX_AUTHORS_FOR_EDGES,
        )


def build_coauthors_table(
    assignments: Sequence[AssignedMention], name_by_entity: Mapping[str, str]
) -> OutputTable:
    """Return one row of `COAUTHOR_COLUMNS` per pair of entities, weighted by their shared papers."""
    author_lists = (
        sorted(set(entity_by_byline.values()))
        for _, entity_by_byline in _group_entities_by_paper(assignments)
        if len(entity_by_byline) <= MAX_AUTHORS_FOR_EDGES
    )
    paper_counts = Counter(pair for authors in author_lists for pair in combinations(authors, 2))
    rows = (
        (source, target, paper_count, "Undirected", name_by_entity[source], name_by_entity[target])
        for (source, target), paper_count in sorted(paper_counts.items())
    )
    return OutputTable(COAUTHOR_COLUMNS, rows)
