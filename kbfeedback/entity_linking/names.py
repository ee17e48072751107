"""Normalisation and comparison of the names of mentions and pages."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.text.words import STOP_WORDS, tokenise_with_pattern

MIN_SPELLING_SIMILARITY = 0.8
"""Two words with at least this `SequenceMatcher` ratio may be spellings of the same word."""

_NGRAM_LENGTH = 4
_TOKEN = re.compile("[a-z0-9]+[+#]*")
_IGNORED_PUNCTUATION = re.compile(r"['’]s\b|['’]|(?<=\b\w)\.(?=\w\b)")
"""Matches possessive endings, apostrophes, and the dots inside an acronym."""
_HONORIFICS = re.compile(
    r"^(?:(?:the|mrs?|ms|miss|madame|dr|prof|professor|sir|dame|president|chancellor|senator"
    r"|governor|prime minister)\.? +)+(?=\S)",
    re.IGNORECASE,
)
_NUMERAL = re.compile(r"\d+|[ivx]{2,}")


@lru_cache(maxsize=1 << 18)
def make_name_key(name: str) -> str:
    """Return the lower-case tokens of `name` joined by spaces, for equality comparison.

    Single letters (`Henry V`) and the symbols of `C++` are kept, and `I.B.M.` equals `IBM`.
    """
    tokens = tokenise_with_pattern(_IGNORED_PUNCTUATION.sub("", name), _TOKEN)
    return " ".join(tokens) or name.casefold()


def tokenise_name(name: str) -> list[str]:
    """Return the tokens of `make_name_key(name)`."""
    return make_name_key(name).split()


def extract_name_ngrams(name: str) -> list[str]:
    """Return the character 4-grams of the space-padded key of `name`. There is at least one."""
    padded_key = f" {make_name_key(name)} "
    ngram_count = max(len(padded_key) - _NGRAM_LENGTH + 1, 1)
    return [padded_key[start : start + _NGRAM_LENGTH] for start in range(ngram_count)]


def strip_qualifier(name: str) -> str:
    """Return `name` up to its first comma or parenthesis: `Java (island)` becomes `Java`."""
    return name.partition(" (")[0].partition(",")[0] or name


def normalise_mention_names(
    mentions: Sequence[LinkingRecord], pages: Sequence[LinkingRecord]
) -> list[LinkingRecord]:
    """Return `mentions` with inverted names reordered and honorifics removed.

    `Crisk, Ada` becomes `Ada Crisk` only if a record has that name, since it could be a location.
    `Dr. Crisk` becomes `Crisk` only if the remaining tokens occur in page names and no page has the
    whole name, since a page may be called `Dr Pepper`.
    """
    page_keys = _collect_name_keys(pages)
    all_keys = page_keys | _collect_name_keys(mentions)
    page_tokens = {token for key in page_keys for token in key.split()}

    def normalise_mention(mention: LinkingRecord) -> LinkingRecord:
        family_name, comma, given_name = mention.name.partition(",")
        reordered_name = f"{given_name} {family_name}"
        if comma and make_name_key(reordered_name) in all_keys:
            return mention._replace(name=reordered_name)
        if make_name_key(mention.name) in page_keys:
            return mention
        stripped_name = _HONORIFICS.sub("", mention.name)
        if page_tokens.issuperset(tokenise_name(stripped_name)):
            return mention._replace(name=stripped_name)
        return mention

    return list(map(normalise_mention, mentions))


def _collect_name_keys(records: Sequence[LinkingRecord]) -> set[str]:
    return {make_name_key(name) for record in records for name in (record.name, *record.aliases)}


@lru_cache(maxsize=1 << 16)
def has_name_conflict(first_name: str, second_name: str) -> bool:
    """Return whether each name has a word that the other lacks, as `Pierre Curie` and `Marie Curie` do.

    A word also matches its abbreviation, a misspelling, and a compound that contains it. A numeral
    matches only itself.
    """
    return _has_unmatched_word(first_name, second_name) and _has_unmatched_word(
        second_name, first_name
    )


def _has_unmatched_word(name: str, other_name: str) -> bool:
    """Return whether a word of `name`, except stop words and the qualifier, is not in `other_name`."""
    other_words = tokenise_name(other_name)
    other_initials = "".join(word[0] for word in other_words)
    other_compound = "".join(other_words)

    def has_match(word: str) -> bool:
        return (
            any(_are_word_variants(word, other_word) for other_word in other_words)
            or word in other_initials
            or (len(word) > 3 and word in other_compound and not _NUMERAL.fullmatch(word))
        )

    words = tokenise_name(strip_qualifier(name))
    return not all(has_match(word) for word in words if word not in STOP_WORDS)


def _are_word_variants(first: str, second: str) -> bool:
    """Return whether one word equals the other, or is a prefix, contraction or misspelling of it."""
    if first == second:
        return True
    if _NUMERAL.fullmatch(first) or _NUMERAL.fullmatch(second):
        return False
    is_contraction = first == second[0] + second[-1] or second == first[0] + first[-1]
    is_prefix = (first + second).isalnum() and (
        first.startswith(second) or second.startswith(first)
    )
    return (
        is_prefix
        or is_contraction
        or SequenceMatcher(None, first, second).ratio() >= MIN_SPELLING_SIMILARITY
    )
