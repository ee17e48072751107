"""A paper and its bylines. A missing value is the empty string, an empty tuple, or None."""

from typing import NamedTuple

from kbfeedback.utilities.memory import memoise


class Byline(NamedTuple):
    """One author of one paper."""

    name: str
    id: str = ""
    """The mention id. It is empty for an author whom a mention's row lists only as a coauthor."""
    position: int | None = None
    """The 1-based position in the author list."""
    affiliations: tuple[str, ...] = ()
    email: str = ""
    orcid: str = ""
    author_id: str = ""
    """The source's id for the person, with its scheme: `scopus:7004666224`."""
    is_group: bool = False
    has_explicit_id: bool = False
    """Whether the source gave `id`. If not, it was generated from the paper and the name."""
    true_canopy: str = ""
    true_entity_id: str = ""
    """The ground truth. Only training, simulation and evaluation read it and `true_canopy`."""

    def get_attribute_values(self) -> list[tuple[str, str]]:
        """Return `(kind, value)` for each non-empty name, identifier and affiliation."""
        value_by_kind = {
            "name": self.name,
            "orcid": self.orcid,
            "author_id": self.author_id,
            "email": self.email,
        }
        attributes = [(kind, value) for kind, value in value_by_kind.items() if value]
        return attributes + [("affiliation", affiliation) for affiliation in self.affiliations]


class Paper(NamedTuple):
    """One file's record of a paper, or several records merged."""

    authors: tuple[Byline, ...]
    title: str = ""
    venue: str = ""
    year: int | None = None
    id: str = ""
    """The id in the source file. Another file may use the same id for another paper."""
    doi: str = ""
    ids: tuple[str, ...] = ()
    """The ids in bibliographic databases, each with its scheme: `pmid:17933415`."""
    abstract: str = ""
    keywords: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """The cited papers, as DOIs or as ids in the form of `ids`."""
    focus_index: int | None = None
    """For a row that describes one mention, the index of that mention in `authors`."""
    format: str = ""
    """The export format of the source, or `""` for this package's own columns."""
    source: str = ""
    row: int | None = None
    has_truncated_authors: bool = False
    """Whether the source's author list ends in `et al.` or the like. It is not stored."""

    def __hash__(self) -> int:
        """Hash only a few fields, so that the time does not depend on the number of authors."""
        return hash((self.title, self.year, self.row, len(self.authors), self.authors[0].name))

    @property
    def source_location(self) -> str:
        """The source and row of this record, for messages."""
        return f"{self.source}, row {self.row}"

    def replace_byline(self, index: int, byline: Byline) -> Paper:
        """Return a copy with `byline` at `index` in `authors`."""
        return self._replace(authors=(*self.authors[:index], byline, *self.authors[index + 1 :]))


get_name_only_byline = memoise(Byline)
"""Return a byline that has a name and no other field. It is cached, so rows share instances."""
