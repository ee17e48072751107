"""The kinds of attribute that a mention has (section 2.1).

The string form of an attribute is a one-letter prefix for its kind, followed by its folded value.
"""

from collections.abc import Callable

from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name
from kbfeedback.text.words import STOP_WORDS, stem_word, tokenise_text
from kbfeedback.utilities.memory import MemoCache

KINDS = (
    "coauthor",  # family name and initial
    "full_coauthor",  # family name with first name, or with all initials
    "keyword",
    "venue_word",
    "venue",
    "affiliation_word",
    "topic",  # a word of the paper's own keywords
    "address",  # a part of an affiliation, between commas
    "email",
    "family_name",
    "initial",
    "given_name",  # each known form: the first name, the initials, or both
    "name_form",  # the given names exactly as this byline has them
    "first_name",  # in every spelling
    "middle_initial",
    "middle_place",  # the position of a second or third given name that is written out
    "middle_name",  # that name, with its position
    "suffix",  # or the CJK characters beside a romanised name, which are equally distinctive
    "scheme",  # an identifier scheme in which the person has an id
    "year",
    "paper",  # only if a coauthor is in the same canopy
    "byline",  # on such a paper, if the name distinguishes this byline from the others
    "title",  # one per mention, so that it identifies a byline
    "mention",  # every mention has it once, so that its weight is the mention count
    "canopy",
    "label",  # the true entity, in training only
)
(
    COAUTHOR,
    FULL_COAUTHOR,
    KEYWORD,
    VENUE_WORD,
    VENUE,
    AFFILIATION_WORD,
    TOPIC,
    ADDRESS,
    EMAIL,
    FAMILY_NAME,
    INITIAL,
    GIVEN_NAME,
    NAME_FORM,
    FIRST_NAME,
    MIDDLE_INITIAL,
    MIDDLE_POSITION,
    MIDDLE_NAME,
    SUFFIX,
    SCHEME,
    YEAR,
    PAPER,
    BYLINE,
    TITLE,
    MENTION,
    CANOPY,
    LABEL,
) = range(len(KINDS))
MAIN_KIND_COUNT = AFFILIATION_WORD + 1
"""The kinds below this value are present in most files, and generate the candidate pairs."""
CONTENT_KIND_COUNT = EMAIL + 1
"""The kinds below this value (content attributes) describe the paper, and are weighted by idf."""

KIND_PREFIXES = "abcdefruvgwxyhiABjCklmnopq"
"""Indexed by kind. Stored models count attributes under these prefixes, so they must not change."""

BUCKET_COUNT = 1 << 20
"""Attributes are counted by hash, so a model contains no text from its training data."""


def format_attribute(kind: int, value: object) -> str:
    """Return the string form of the attribute of `kind` with `value`."""
    return f"{KIND_PREFIXES[kind]}{value}"


class TermExtractor[T](MemoCache[str, T | None]):
    """A cache that maps a word to `make_attribute(kind, stem)`, or to None if it is uninformative.

    Stop words, single ASCII characters and, except in affiliations, numbers are uninformative.
    """

    def __init__(self, kind: int, make_attribute: Callable[[int, str], T]) -> None:
        def convert_word(word: str) -> T | None:
            if word in STOP_WORDS or (len(word) == 1 and word.isascii()):
                return None
            if word.isdigit() and kind != AFFILIATION_WORD:
                return None
            return make_attribute(kind, stem_word(word))

        super().__init__(convert_word)

    def extract_terms(self, text: str) -> list[T]:
        """Return the attribute of each informative word of `text`, in order."""
        return list(filter(None, map(self.__getitem__, tokenise_text(text))))


extract_keyword_attributes = TermExtractor(KEYWORD, format_attribute).extract_terms
extract_venue_attributes = TermExtractor(VENUE_WORD, format_attribute).extract_terms
extract_affiliation_attributes = TermExtractor(AFFILIATION_WORD, format_attribute).extract_terms


def find_same_canopy_coauthors(mention: Mention) -> list[str]:
    """Return the names of the coauthors of `mention` that are in its canopy."""
    canopy = parse_name(mention.name).canopy
    return [name for name in mention.coauthors if parse_name(name).canopy == canopy]
