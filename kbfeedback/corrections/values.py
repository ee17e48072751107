"""Displayed attribute values of mentions, and their normalisation for comparison."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from kbfeedback.corrections.types import OWN_ID
from kbfeedback.features.attributes import extract_keyword_attributes
from kbfeedback.records.deduplication import make_title_key
from kbfeedback.records.mention import Mention
from kbfeedback.text.identifiers import extract_orcid
from kbfeedback.text.names import parse_name
from kbfeedback.text.words import extract_words

DISPLAYED_KINDS = ("name", "affiliation", "coauthor", "venue", "keyword")
UNIQUE_ID_KINDS = ("orcid", OWN_ID)
"""Kinds for which a person has at most one value, and a value belongs to one person."""


def iter_attribute_values(mention: Mention) -> Iterator[tuple[str, str]]:
    """Yield `(kind, value)` for the byline, coauthors, venue and title keywords of `mention`."""
    yield from mention.byline.get_attribute_values()
    for coauthor in mention.coauthors:
        yield "coauthor", coauthor
    if mention.venue:
        yield "venue", mention.venue
    for word in extract_words(mention.title):
        if normalise_value("keyword", word):
            yield "keyword", word


@lru_cache(maxsize=1 << 16)
def normalise_value(kind: str, value: str) -> str:
    """Return a key that is equal for all spellings of `value`, an attribute of `kind`."""
    if kind == "coauthor":
        name = parse_name(value)
        return " ".join(
            [
                name.canopy,
                name.first,
                name.middle_initials,
                *name.given.additional_names,
                name.suffix,
            ]
        )
    if kind == "keyword":
        return " ".join(extract_keyword_attributes(value))
    if kind in ("affiliation", "venue"):
        return make_title_key(value) or value
    return (kind == "orcid" and extract_orcid(value)) or value.casefold()


def rank_by_typicality(mentions: Sequence[Mention], unlike: Iterable[Mention] = ()) -> list[str]:
    """Return the ids of `mentions`, most typical first.

    A mention scores for each value that it shares with the others, and is penalised for values that
    also occur in `unlike`.
    """
    values = {mention.id: _get_normalised_values(mention) for mention in mentions}
    value_counts = Counter(value for mention_values in values.values() for value in mention_values)
    unlike_values = {value for mention in unlike for value in _get_normalised_values(mention)}

    def score_typicality(mention_id: str) -> float:
        return sum(
            (value_counts[value] - 1 - (value in unlike_values) / 2)
            * (1 if value[0] == "keyword" else 3)
            for value in values[mention_id]
        )

    return sorted(values, key=lambda mention_id: (-score_typicality(mention_id), mention_id))


@lru_cache(maxsize=1 << 13)
def _get_normalised_values(mention: Mention) -> frozenset[tuple[str, str]]:
    """Return the `(kind, normalised value)` pairs of `mention`, excluding its name."""
    return frozenset(
        (kind, normalise_value(kind, value))
        for kind, value in iter_attribute_values(mention)
        if kind != "name"
    )
