"""Comparing names across canopies: reordered, abbreviated, concatenated or misspelt."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from kbfeedback.text.names import (
    PARTICLES,
    ParsedName,
    get_given_name_variants,
    is_compatible_name,
    is_nickname_for,
    is_pinyin,
    parse_name,
)
from kbfeedback.utilities.memory import memoise, new_tuple

WEAK_NAME_SIMILARITY = 1
"""Names with this `score_name_similarity` are candidates only with a shared coauthor or e-mail."""
MIN_FUZZY_FAMILY_NAME_LENGTH = 5
"""The minimum length of a family name in which a misspelling is tolerated."""
MIN_WORD_SIMILARITY = 0.8
"""The minimum `SequenceMatcher.ratio` of two words that differ only by a misspelling."""
MISSPELLING_KEY_SUFFIX = "~"
"""Ends a blocking key that consists of a first name and a prefix of the family name."""
MAX_BLOCKING_KEY_WORDS = 6
"""Only this many words of a name yield blocking keys."""

_LATIN_LETTER = re.compile("[a-z]")
_SHORT_SYLLABLE = re.compile(".[aeiou].?")


class NameTokens(NamedTuple):
    """The words and initials of a name, with no distinction between given and family names."""

    words: tuple[str, ...]
    initials: tuple[str, ...]


@memoise
def get_name_tokenisations(text: str) -> tuple[NameTokens, ...]:
    """Return each plausible tokenisation of the name `text`, the literal one first.

    For example, `Al-Tarzouni` is also Altarzouni, and `Wei MA` is also Wei Ma.
    """
    family, _, given, _, leading_surnames = parse_name(text)
    initial, first, middle_initials, joined_first_names, additional_names = given
    has_more_parts = middle_initials or additional_names or leading_surnames
    if len(first) > 1 and len(family) > 1 and not has_more_parts:  # fast path for most names
        return (new_tuple(NameTokens, ((first, family), ())),)

    given_names = [name for name in (first, *additional_names) if name]
    surnames = [name for name in leading_surnames if name not in PARTICLES]
    all_initials = initial + middle_initials
    bare_initials = list(all_initials)  # those whose word is not written out
    for word in given_names + surnames:
        if word[0] in bare_initials:
            bare_initials.remove(word[0])
    if first and not any(additional_names) and "-" in text:  # the C of Yu-Chen is written out
        bare_initials = [
            letter for letter in bare_initials if not re.search(f"-{letter}[a-z]", text.lower())
        ]
    tokens = [*given_names, *surnames, family]
    words = tuple([token for token in tokens if len(token) > 1])
    initials = (*bare_initials, *[token for token in tokens if len(token) == 1])

    tokenisations = [NameTokens(words, initials)]
    joined_family = "".join(leading_surnames) + family
    if not initial:  # bibliographic indexes repeat a mononym, in full or as an initial
        tokenisations.append(NameTokens((joined_family, joined_family), ()))
    if leading_surnames:
        tokenisations.append(NameTokens((*given_names, joined_family), initials))
    if joined_first_names:
        joined_words = (joined_first_names, *given_names[2:], *surnames, family)
        tokenisations.append(NameTokens(joined_words, initials))
    if (
        not first
        and _SHORT_SYLLABLE.fullmatch(all_initials)
        and re.search(rf"\b{all_initials.upper()}$", text)
    ):  # the trailing capitals may be a family name
        tokenisations.append(NameTokens((all_initials, family), ()))
    return tuple(tokenisations)


def get_name_blocking_keys(text: str) -> dict[str, bool]:
    """Return the blocking keys of the name `text`, each mapped to whether it is a lookup key.

    Similar names share a key: a pair of words, or a word and the initial of another part. A name is
    indexed under all its keys, and its lookup keys find the names that are at least as complete.
    """
    keys: dict[str, bool] = {}
    for all_words, initials in get_name_tokenisations(text):
        words = sorted(all_words[:MAX_BLOCKING_KEY_WORDS])
        for initial in initials:
            for word in words:
                keys.setdefault(f"{word} {initial}", False)
        for word, other_word in combinations(words, 2):
            keys.setdefault(f"{word} {other_word[0]}", False)
            keys.setdefault(f"{other_word} {word[0]}", False)
            keys[f"{word} {other_word}"] = True
        if len(words) == 1 and initials:
            keys[f"{words[0]} {initials[0]}"] = True
    name = parse_name(text)
    if name.given.first and len(name.family) >= MIN_FUZZY_FAMILY_NAME_LENGTH:
        keys[f"{name.given.first} {name.family[:3]}{MISSPELLING_KEY_SUFFIX}"] = True
    return keys


def score_name_similarity(name: str, other_name: str) -> int:
    """Return 0 for unrelated names, and otherwise `WEAK_NAME_SIMILARITY` or more.

    The score is the number of shared words, plus 1 if either name is a mononym. Names that match
    only as a misspelling score `WEAK_NAME_SIMILARITY`.
    """
    shared_word_count = count_shared_name_words(name, other_name)
    if not shared_word_count:
        return WEAK_NAME_SIMILARITY if is_misspelt_name(name, other_name) else 0
    has_mononym = not (parse_name(name).initial and parse_name(other_name).initial)
    return shared_word_count + 1 if has_mononym else shared_word_count


def is_misspelt_name(name: str, other_name: str) -> bool:
    """Return whether two names have the same first name, and long, nearly equal family names."""
    parsed = parse_name(name)
    other = parse_name(other_name)
    return (
        bool(parsed.first)
        and parsed.first == other.first
        and min(len(parsed.family), len(other.family)) >= MIN_FUZZY_FAMILY_NAME_LENGTH
        and _is_similar_spelling(parsed.family, other.family)
    )


@lru_cache(maxsize=1 << 16)
def count_shared_name_words(name: str, other_name: str) -> int:
    """Return how many full words two names share, in any order, under their best tokenisations.

    Return 0 unless each token of one name occurs in the other, in full or as an initial.
    """
    return max(
        max(
            _count_contained_words(tokens, other_tokens),
            _count_contained_words(other_tokens, tokens),
        )
        for tokens in get_name_tokenisations(name)
        for other_tokens in get_name_tokenisations(other_name)
    )


def _count_contained_words(shorter: NameTokens, longer: NameTokens) -> int:
    """Return how many words of `shorter` occur in full in `longer`.

    Return 0 if `shorter` has only one token, or if any of its tokens has no match in `longer`.
    """
    unused_words = list(longer.words)
    unused_initials = list(longer.initials)
    unmatched_words = []
    for word in shorter.words:
        if word in unused_words:
            unused_words.remove(word)
        else:
            unmatched_words.append(word)
    for token in (*unmatched_words, *shorter.initials):
        expansion = next((word for word in unused_words if word[0] == token), None)
        if token[0] in unused_initials:
            unused_initials.remove(token[0])
        elif expansion:
            unused_words.remove(expansion)
        else:
            return 0
    if unmatched_words and unused_words:  # Chris North is not Stephen C. North
        return 0
    if len(shorter.words) + len(shorter.initials) <= 1:
        return 0
    return len(shorter.words) - len(unmatched_words)


def is_clearly_different_name(name: str, other_name: str) -> bool:
    """Return whether two names differ beyond a new family name, a nickname or another script."""
    if is_compatible_name(name, other_name) or count_shared_name_words(name, other_name):
        return False
    parsed = parse_name(name)
    other = parse_name(other_name)
    if not (_LATIN_LETTER.match(parsed.family) and _LATIN_LETTER.match(other.family)):
        return False
    if parsed.canopy != other.canopy and _share_first_name(parsed, other):
        # The family name may have changed, except that a Chinese one is kept for life.
        is_chinese = all(map(is_pinyin, (parsed.first, parsed.family, other.family)))
        return is_chinese and not _is_similar_spelling(parsed.family, other.family)

    tokens = get_name_tokenisations(name)[0]
    other_tokens = get_name_tokenisations(other_name)[0]
    shared_words = set(tokens.words) & set(other_tokens.words)
    if not shared_words:
        return not (
            _is_similar_spelling(parsed.family, other.family) and parsed.initial == other.initial
        )
    unshared = [*(set(tokens.words) - shared_words), *tokens.initials]
    other_unshared = [*(set(other_tokens.words) - shared_words), *other_tokens.initials]
    if len(shared_words) > 1 or not unshared or not other_unshared:
        return False
    return not any(
        _is_token_variant(token, other_token)
        for token in unshared
        for other_token in other_unshared
    )


def _share_first_name(name: ParsedName, other: ParsedName) -> bool:
    """Return whether both first names are written out, and have a variant in common."""
    if not (name.first and other.first):
        return False
    variants = set(get_given_name_variants(name.first))
    return not variants.isdisjoint(get_given_name_variants(other.first))


def _is_token_variant(token: str, other_token: str) -> bool:
    """Return whether either token is a prefix, a nickname or a misspelling of the other."""
    return (
        token.startswith(other_token)
        or other_token.startswith(token)
        or is_nickname_for(token, other_token)
        or is_nickname_for(other_token, token)
        or _is_similar_spelling(token, other_token)
    )


def _is_similar_spelling(word: str, other_word: str) -> bool:
    """Return whether two words are close enough to be a misspelling or another transliteration."""
    return SequenceMatcher(None, word, other_word).ratio() >= MIN_WORD_SIMILARITY
