"""The native column names, and the matching of a source's headings to them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from kbfeedback.errors import InputError

# The normalised headings of each native column, by priority: if a file has two, the earlier wins.
HEADING_ALIASES = {
    "id": "id mentionid signatureid recordid paperid publicationid key pmid eid",
    "paper": "paperid publicationid paper",
    "doi": "doi doilink",
    "pmid": "pmid pubmedid",
    "eid": "eid",
    "name": "name authorname fullname authorfullname byline displayname",
    "first_name": "firstname givenname givennames forename given first",
    "middle_name": "middlename middlenames middleinitial",
    "suffix": "suffix namesuffix",
    "last_name": "lastname familyname surname family last",
    "authors": "authorfullnames authors authorlist authornames creators",
    "author": "author creator",
    "coauthors": "coauthors coauthor coauthornames otherauthors",
    "position": "authorposition position",
    "title": "title papertitle articletitle documenttitle",
    "venue": "venue journal sourcetitle publicationtitle journaltitle journalname journalbook "
    "booktitle conference containertitle publication",
    "year": "year publicationyear pubyear yearpublished date publicationdate published issued",
    "abstract": "abstract abstractnote",
    "keywords": "keywords authorkeywords keyword",
    "references": "references citedreferences",
    "affiliation": "affiliation affiliations institution organisation organization",
    "orcid": "orcid orcidid orcids",
    "email": "email emailaddress emails",
    "author_id": "authorid",
    "group": "isgroup",
    "context": "context text sentence",
    "aliases": "aliases",
    "mentions": "mentions",
    "document": "document",
    "canopy": "canopy",
    "entity": "entity entityid",
}
NAME_COLUMNS = ("name", "authors", "author", "last_name")
"""A table of papers or mentions needs at least one of these columns."""


@lru_cache(maxsize=1 << 12)
def normalise_heading(heading: str) -> str:
    """Return `heading` case-folded, without spaces, punctuation or a trailing `[note]`."""
    return re.sub(r"\[.*\]$|[\W_]", "", heading.casefold())


class ColumnMatcher:
    """Maps headings to column names.

    `preferred_aliases` has the form of `HEADING_ALIASES`, takes priority, and may add columns.
    """

    def __init__(self, preferred_aliases: Mapping[str, str] | None = None) -> None:
        preferred_aliases = preferred_aliases or {}
        self._column_ranks_by_alias: dict[str, dict[str, int]] = {}
        for column in HEADING_ALIASES | dict(preferred_aliases):
            aliases = preferred_aliases.get(column, "").split()
            aliases += HEADING_ALIASES.get(column, "").split()
            for rank, alias in enumerate(aliases):
                self._column_ranks_by_alias.setdefault(alias, {}).setdefault(column, rank)

    def match_heading(self, heading: object) -> dict[str, int]:
        """Return each column that `heading` is an alias of, with the alias's rank (0 is best)."""
        return self._column_ranks_by_alias.get(normalise_heading(str(heading)), {})

    def find_column_indices(self, header: Sequence[object]) -> dict[str, int]:
        """Return the index in `header` of each column's best-ranked heading.

        Raise `InputError` if a heading repeats a column's best alias so far.
        """
        best_ranks: dict[str, int] = {}
        column_indices: dict[str, int] = {}
        for index, heading in enumerate(header):
            for column, rank in self.match_heading(heading).items():
                best_rank = best_ranks.get(column)
                if rank == best_rank:
                    raise InputError(f"two columns are called {heading!r}")
                if best_rank is None or rank < best_rank:
                    best_ranks[column] = rank
                    column_indices[column] = index
        return column_indices

    def map_to_columns(self, item: Mapping[Any, Any]) -> dict[str, Any]:
        """Return the values of `item` keyed by column name, dropping unrecognised keys."""
        values = list(item.values())
        column_indices = _find_column_indices_cached(self, tuple(item))
        return {column: values[index] for column, index in column_indices.items()}


_find_column_indices_cached = lru_cache(maxsize=1 << 10)(ColumnMatcher.find_column_indices)
DEFAULT_COLUMN_MATCHER = ColumnMatcher()
map_to_default_columns = DEFAULT_COLUMN_MATCHER.map_to_columns


def find_column_name(heading: object) -> str | None:
    """Return the first native column that `heading` is an alias of, or None."""
    return next(iter(DEFAULT_COLUMN_MATCHER.match_heading(heading)), None)
