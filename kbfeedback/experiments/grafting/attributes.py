"""The attributes of a mention (section 2.1), extracted from the fields that the paper uses.

Those fields are the name, coauthors, title, venue and year. An attribute is a string: a one-letter
prefix for its kind, followed by its value.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.experiments.config import Deviations
from kbfeedback.features.attribute_maps import ATTRIBUTE_DTYPE, FIXED_POINT_SCALE
from kbfeedback.features.attribute_rows import AttributeRows
from kbfeedback.features.attributes import format_attribute
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name
from kbfeedback.text.words import extract_stems, extract_words

KINDS = (
    "coauthor",
    "keyword",
    "venue",
    "first_name",
    "middle_initial",
    "title",
    "year",
    "suffix",
    "paper",  # only if a coauthor's name is in the same canopy
    "byline",  # on such a paper, if the name distinguishes this byline from the others
    "mention",  # every mention has it once, so its weight in a map is the mention count
    "label",  # the true entity, in training only
)
"""These strings are prefixes of feature names in model files, so they must never change."""
COAUTHOR = KINDS.index("coauthor")
KEYWORD = KINDS.index("keyword")
VENUE = KINDS.index("venue")
FIRST_NAME = KINDS.index("first_name")
MIDDLE_INITIAL = KINDS.index("middle_initial")
TITLE = KINDS.index("title")
YEAR = KINDS.index("year")
SUFFIX = KINDS.index("suffix")
PAPER = KINDS.index("paper")
BYLINE = KINDS.index("byline")
MENTION = KINDS.index("mention")
LABEL = KINDS.index("label")
CONTENT_KIND_COUNT = VENUE + 1
"""The first kinds are content kinds: they describe the paper, and are weighted by idf."""

FIRST_NAME_PREFIX_LENGTH = 3
"""The length of the first-name prefix that is also an attribute, so that Dan matches Daniel."""
IDF_SCALE = 8
"""An idf is multiplied by this and rounded up, so that sums of weights are exact integers."""


class EncodedCanopy(NamedTuple):
    """A canopy whose mentions are encoded as rows of attribute ids."""

    name: str
    rows: AttributeRows
    attribute_table: np.ndarray
    """One `ATTRIBUTE_DTYPE` record per attribute id of `rows`."""
    true_labels: np.ndarray
    """The true entity of each mention, as an integer."""


class CanopyEncoder:
    """Encodes canopies, and weights their attributes by frequency in the whole data set.

    The frequencies are known before the first insertion, and use no labels.
    """

    def __init__(self, canopies: Iterable[Canopy], deviations: Deviations) -> None:
        self._titles_name_bylines = deviations.titles_name_bylines
        self._size_by_canopy: dict[str, int] = {}
        self._frequencies_by_canopy: dict[str, Counter[str]] = {}
        for canopy in canopies:
            attributes = chain.from_iterable(map(_extract_content_attributes, canopy.mentions))
            self._size_by_canopy[canopy.name] = len(canopy)
            self._frequencies_by_canopy[canopy.name] = Counter(attributes)
        self._mention_count = sum(self._size_by_canopy.values())
        self._total_frequencies: Counter[str] = Counter()
        for frequencies in self._frequencies_by_canopy.values():
            self._total_frequencies.update(frequencies)

    def __call__(self, canopy: Canopy, *, include_labels: bool = False) -> EncodedCanopy:
        """Encode `canopy`, which is a canopy of the data set or a sample with the same name.

        `include_labels` adds each mention's true entity as a `LABEL` attribute, from which
        training computes the precision of a pair of nodes.
        """
        attribute_lists = []
        for mention in canopy.mentions:
            attributes = list(extract_attributes(mention, self._titles_name_bylines))
            if include_labels:
                attributes.append(format_attribute(LABEL, mention.true_entity_id))
            attribute_lists.append(attributes)
        rows = AttributeRows(attribute_lists)
        attribute_table = self._build_attribute_table(canopy.name, rows)
        return EncodedCanopy(canopy.name, rows, attribute_table, canopy.true_labels)

    def _build_attribute_table(self, canopy_name: str, rows: AttributeRows) -> np.ndarray:
        """Return the kind, idf and rarity of each attribute of `rows`.

        The idf of a content attribute is high if it is rare both in the other canopies and in
        `rows`. The idf field of a year stores the year, and that of any other kind is 1.
        """
        canopy_frequencies = self._frequencies_by_canopy[canopy_name]
        external_frequencies = np.array(
            [
                self._total_frequencies[attribute] - canopy_frequencies[attribute]
                for attribute in rows.attributes
            ]
        ).clip(0)
        external_mention_count = self._mention_count - self._size_by_canopy[canopy_name]
        external_idf = np.log((external_mention_count + 2) / (external_frequencies + 1))
        local_frequencies = np.bincount(rows.ids)
        local_idf = np.log((len(rows) + 10) / local_frequencies) / np.log(len(rows) + 10)

        table = np.empty(len(local_frequencies), ATTRIBUTE_DTYPE)
        table["kind"] = rows.kinds
        table["rarity"] = np.maximum(FIXED_POINT_SCALE // local_frequencies, 1)
        table["idf"] = np.where(
            rows.kinds < CONTENT_KIND_COUNT, np.ceil(IDF_SCALE * external_idf * local_idf), 1
        )
        year_ids = np.flatnonzero(rows.kinds == YEAR)
        table["idf"][year_ids] = [int(rows.attributes[year_id][1:]) for year_id in year_ids]
        return table


def _format_attributes(kind: int, values: Iterable[object]) -> list[str]:
    """Return an attribute of `kind` for each distinct non-empty item of `values`."""
    return [format_attribute(kind, value) for value in dict.fromkeys(values) if value]


def _extract_content_attributes(mention: Mention) -> list[str]:
    """Return the coauthor, keyword and venue attributes of `mention`."""
    coauthors = list(map(parse_name, mention.coauthors))
    coauthor_canopies = (name.canopy for name in coauthors)
    coauthor_full_names = (f"{name.family} {name.first}" for name in coauthors if name.first)
    venue_stems = extract_stems(mention.venue)
    return [
        *_format_attributes(COAUTHOR, chain(coauthor_canopies, coauthor_full_names)),
        *_format_attributes(KEYWORD, extract_stems(mention.title)),
        *_format_attributes(VENUE, [*venue_stems, " ".join(venue_stems)]),
    ]


def extract_attributes(mention: Mention, titles_name_bylines: bool) -> Sequence[str]:
    """Return the attributes of `mention`, of every kind except `LABEL`.

    If `titles_name_bylines` is set, the value of the title attribute is the mention id.
    """
    name = parse_name(mention.name)
    title = " ".join(extract_words(mention.title))
    namesakes = [
        coauthor
        for coauthor in map(parse_name, mention.coauthors)
        if coauthor.canopy == name.canopy
    ]
    paper = ""
    byline = ""
    if title and namesakes:
        paper = f"{title} {mention.year}"
        if name not in namesakes:
            byline = f"{paper} {name.first} {name.middle_initials}"
    return [
        *_extract_content_attributes(mention),
        *_format_attributes(FIRST_NAME, [name.first, name.first[:FIRST_NAME_PREFIX_LENGTH]]),
        *_format_attributes(MIDDLE_INITIAL, name.middle_initials),
        *_format_attributes(TITLE, [mention.id if titles_name_bylines else title]),
        *_format_attributes(YEAR, [mention.year]),
        *_format_attributes(SUFFIX, [name.suffix]),
        *_format_attributes(PAPER, [paper]),
        *_format_attributes(BYLINE, [byline]),
        format_attribute(MENTION, ""),
    ]
