"""Mentions, the units that are clustered. A mention is one byline together with its paper."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from kbfeedback.records.paper import Byline, Paper, get_name_only_byline
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.memory import new_tuple

MAX_COAUTHORS = 200
"""The limit on `Mention.coauthors`. In a very large collaboration, more add no information."""

MENTION_COLUMNS = ("id", "name", "coauthors", "title", "venue", "year", "affiliation")


class Mention(NamedTuple):
    """One occurrence of an author on a paper."""

    id: str
    paper: Paper
    byline_index: int
    """The index of its byline in `paper.authors`."""

    @classmethod
    def from_fields(
        cls,
        id: str,
        name: str,
        coauthors: Iterable[str] = (),
        title: str = "",
        venue: str = "",
        year: int | None = None,
        affiliation: str = "",
        true_canopy: str = "",
        true_entity_id: str = "",
    ) -> Mention:
        """Return a mention on a new paper, as read from a file with one mention per row."""
        affiliations = (affiliation,) if affiliation else ()
        byline = Byline(
            name,
            id,
            None,
            affiliations,
            has_explicit_id=True,
            true_canopy=true_canopy,
            true_entity_id=true_entity_id,
        )
        authors = (byline, *map(get_name_only_byline, coauthors))
        return cls(id, Paper(authors, title, venue, year, focus_index=0), byline_index=0)

    def replace_fields(self, **values: Any) -> Mention:
        """Return a copy with `values`, whose keywords are parameters of `from_fields`.

        The copy's byline is first on its paper, and its coauthors have only names.
        """
        ground_truth: dict[str, Any] = {
            "true_canopy": self.true_canopy,
            "true_entity_id": self.true_entity_id,
        }
        updated = Mention.from_fields(**(self.to_row() | ground_truth | values))
        old_byline = self.byline
        byline = updated.byline._replace(
            email=old_byline.email, orcid=old_byline.orcid, author_id=old_byline.author_id
        )
        paper = self.paper._replace(
            authors=(byline, *updated.paper.authors[1:]),
            title=updated.title,
            venue=updated.venue,
            year=updated.year,
            focus_index=0,
        )
        return Mention(updated.id, paper, byline_index=0)

    def to_row(self) -> dict[str, Any]:
        """Return the value of each of `MENTION_COLUMNS`, by column name."""
        return {column: getattr(self, column) for column in MENTION_COLUMNS}

    @property
    def byline(self) -> Byline:
        """The entry of this mention in the paper's author list."""
        return self.paper.authors[self.byline_index]

    @property
    def name(self) -> str:
        """The author's name as the source writes it."""
        return self.paper.authors[self.byline_index].name

    @property
    def coauthors(self) -> tuple[str, ...]:
        """The names of the paper's other authors.

        A paper's full author list is cut to `MAX_COAUTHORS`: any other among the first two bylines
        in this mention's canopy, and then the first authors.
        """
        authors = self.paper.authors
        index = self.byline_index
        if len(authors) <= MAX_COAUTHORS + 1 or self.paper.focus_index is not None:
            return tuple([byline.name for byline in authors[:index] + authors[index + 1 :]])
        namesake_indices = _group_bylines_by_canopy(self.paper)[parse_name(self.name).canopy][:2]
        candidate_indices = dict.fromkeys([*namesake_indices, *range(MAX_COAUTHORS + 1)])
        names = [authors[other].name for other in candidate_indices if other != index]
        return tuple(names[:MAX_COAUTHORS])

    @property
    def title(self) -> str:
        """The paper's title."""
        return self.paper.title

    @property
    def venue(self) -> str:
        """The paper's journal or conference."""
        return self.paper.venue

    @property
    def year(self) -> int | None:
        """The paper's year of publication, if known."""
        return self.paper.year

    @property
    def affiliation(self) -> str:
        """The byline's affiliations, joined by semicolons."""
        return "; ".join(self.paper.authors[self.byline_index].affiliations)

    @property
    def true_canopy(self) -> str:
        """The canopy that a labelled dataset assigns, or `""`."""
        return self.byline.true_canopy

    @property
    def true_entity_id(self) -> str:
        """The ground-truth entity in a labelled dataset, or `""`."""
        return self.byline.true_entity_id


@lru_cache(maxsize=256)
def _group_bylines_by_canopy(paper: Paper) -> dict[str, list[int]]:
    """Return the indices into `paper.authors` of the bylines in each canopy."""
    indices_by_canopy: dict[str, list[int]] = {}
    for index, byline in enumerate(paper.authors):
        indices_by_canopy.setdefault(parse_name(byline.name).canopy, []).append(index)
    return indices_by_canopy


def get_paper_mentions(paper: Paper) -> list[Mention]:
    """Return a mention for each byline of `paper` that has an id."""
    return [
        new_tuple(Mention, (byline.id, paper, index))
        for index, byline in enumerate(paper.authors)
        if byline.id
    ]


def iter_mentions(papers: Iterable[Paper]) -> Iterator[Mention]:
    """Yield the mentions of all `papers`, in order."""
    return chain.from_iterable(map(get_paper_mentions, papers))


def deduplicate_mentions(mentions: Iterable[Mention]) -> tuple[list[Mention], dict[str, int]]:
    """Return the first mention of each distinct byline, and each mention id's index in that list.

    Two files can give one byline different ids. Papers are compared by object identity.
    """
    unique_mentions: list[Mention] = []
    index_by_byline: dict[tuple[int, int], int] = {}
    index_by_id: dict[str, int] = {}
    for mention in mentions:
        byline_key = id(mention.paper), mention.byline_index
        index = index_by_byline.setdefault(byline_key, len(unique_mentions))
        index_by_id[mention.id] = index
        if index == len(unique_mentions):
            unique_mentions.append(mention)
    return unique_mentions, index_by_id


def get_content_sort_key(mention: Mention) -> tuple[object, ...]:
    """Return a sort key of the fields of `mention`, which makes results independent of row order."""
    return (
        mention.title,
        mention.name,
        mention.coauthors,
        mention.venue,
        mention.year or 0,
        mention.affiliation,
        mention.id,
    )
