"""Parsing and comparing personal names, in the formats that bibliographies use."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from nicknames import NickNamer

from kbfeedback.text.words import CJK_RANGES, to_ascii, tokenise_text
from kbfeedback.utilities.memory import memoise, new_tuple

_SUFFIXES = {
    **dict.fromkeys(["jr", "jnr", "junior", "ii", "2nd"], "jr"),
    **dict.fromkeys(["sr", "snr"], "sr"),
    **dict.fromkeys(["iii", "3rd"], "iii"),
    **dict.fromkeys(["iv", "4th"], "iv"),
}
_HONORIFICS = frozenset(["dr", "prof", "professor", "mr", "mrs", "ms", "sir", "phd"])
_DEGREES = _HONORIFICS | {"md", "msc", "bsc", "mph", "dphil"}
PARTICLES = frozenset(
    """al bin da das de degli dei del della den der di do dos du el ibn la le ten ter van von y
    zu""".split()
)
_ORGANISATION_WORDS = frozenset(
    """and alliance association collaboration collaborative collaborators committee consortium
    council foundation group initiative institute investigators laboratory network
    organisation organization society study trialists team university
    universidad universidade universita universitat universite""".split()
)
# Written in capitals, these are a family name (Wei LI) more often than initials (Fenwarth DK).
_SHORT_FAMILY_NAMES = frozenset(
    """CAI CAO CHO DAI FAN FU GAO GU GUO HAN HU ITO JIN KIM LEE LI LIM LIN LIU LU LUO PAN QI ROY
    SHI SU SUN TAN WEI WU XIE XU YAN YAO YE YU ZHU""".split()
)
_NON_NAME_WORDS = _ORGANISATION_WORDS | _DEGREES | set(_SUFFIXES)
_CLEAN_NAME = re.compile(r"(?:[A-Z](?:\.|[A-Za-z]*+),? ?)++")
"""A name of only capitalised words, full stops and commas, which needs no cleaning."""
_CJK_CHARACTER = re.compile(f"[{CJK_RANGES}]")
_TOKEN = re.compile(r"[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*")
_NOISE = re.compile(r"['`{}]|\.(?=-)|\([^()]*\)|\"[^\"]*\"")
_SPELT_OUT_ACCENT = re.compile(r"(?<=[aou])(?<!qu)(?!(?<=gu)e[lsz]$)e(?=[^aeiou])|(?<=a)a")
"""The second letter of `ae`, `oe`, `ue` or `aa`, where the pair stands for an accented vowel."""
_GROUP_SUFFIX = re.compile(r"(?<=[\w.])(?:,? et\.? al\.?$|,? on behalf of .*|[,;] for the .*)")
_DIGRAPH_INITIAL = re.compile(r"\b([CKPSTZ])[hsz]\.|\b([YJI])[aou]\.")
"""An initial that transliterates one letter of another alphabet: Yu., Zh., Zs."""
_PINYIN = re.compile(
    r"(?:(?:[csz]h|[b-df-hj-np-tw-z])[iu]?(?:[aeiou]ng?|a[io]|ei|ou|[aeiouv])){1,2}"
)
_VOWEL = re.compile("[AEIOUY]")
_MIN_PHONETIC_NAME_LENGTH = 5


class GivenNames(NamedTuple):
    """The normalised parts of a name other than its family name and suffix."""

    initial: str = ""
    first: str = ""
    """The first name, or `""` if it is only an initial."""
    middle_initials: str = ""
    """The initials of all parts between the first initial and the family name's last part."""
    joined_first_names: str = ""
    """The first two given names as one word, since `Yu Chen` is also written `Yuchen`."""
    additional_names: tuple[str, ...] = ()
    """The given names after the first, with `""` for each that is only initials."""

    def get_first_name_variants(self) -> tuple[str, ...]:
        """Return the `get_given_name_variants` of `first` and of `joined_first_names`."""
        return tuple(
            variant
            for name in (self.first, self.joined_first_names)
            if name
            for variant in get_given_name_variants(name)
        )


class ParsedName(NamedTuple):
    """A name in lower-case, normalised parts. An organisation or a mononym has no `given`."""

    family: str
    """The last part of the family name, without particles."""
    canopy: str
    """The blocking key that all compatible names share, such as `allen_d`."""
    given: GivenNames = GivenNames()
    suffix: str = ""
    leading_surnames: tuple[str, ...] = ()
    """The parts of the family name before `family`, particles included."""

    @property
    def initial(self) -> str:
        """The first initial, or `""` for an organisation or a mononym."""
        return self.given.initial

    @property
    def first(self) -> str:
        """The first name, or `""` if it is only an initial."""
        return self.given.first

    @property
    def middle_initials(self) -> str:
        """The initials of all parts between the first initial and `family`."""
        return self.given.middle_initials


@memoise
def parse_name(text: str) -> ParsedName:
    """Parse a name in a form such as `Dalia K. Fenwarth`, `Fenwarth, Dalia K.` or `Fenwarth DK`."""
    ascii_text = text
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        if _CJK_CHARACTER.search(text) and len(_TOKEN.findall(text)) < 2:
            # Romanising would conflate names that only sound alike.
            return _make_mononym("".join(filter(str.isalnum, text.casefold())))
        ascii_text = to_ascii(_CJK_CHARACTER.sub("", text))

    # `parts` holds the tokens of each comma-separated part.
    if _CLEAN_NAME.fullmatch(ascii_text):  # fast path for most names
        parts = list(map(str.split, ascii_text.replace(".", " ").split(",")))
    else:
        ascii_text = _DIGRAPH_INITIAL.sub(r"\1\2.", _GROUP_SUFFIX.sub("", ascii_text))
        parts = list(map(_TOKEN.findall, _NOISE.sub("", ascii_text).split(",")))
    parts = list(filter(None, parts))
    if not parts:
        return _make_mononym(text.strip().casefold())

    suffix = ""
    lower_tokens = " ".join(map(" ".join, parts)).lower().split()
    if not _NON_NAME_WORDS.isdisjoint(lower_tokens):
        if not _ORGANISATION_WORDS.isdisjoint(lower_tokens):
            return _make_mononym("-".join(token for token in lower_tokens if token != "the"))
        parts, suffix = _strip_titles_and_suffix(parts)
    given_tokens, family_tokens = _split_given_and_family(parts)
    family, leading_surnames, surname_initials = _parse_family_name("-".join(family_tokens))
    if not given_tokens:
        return ParsedName(family, family, GivenNames(), suffix, leading_surnames)
    given = _parse_given_names(tuple(given_tokens), surname_initials, all_caps=ascii_text.isupper())
    canopy = f"{family}_{given.initial}"
    return new_tuple(ParsedName, (family, canopy, given, suffix, leading_surnames))


def _make_mononym(word: str) -> ParsedName:
    """Return a name that has only `word`, as both its family name and its canopy."""
    return ParsedName(word, word)


@memoise
def _parse_family_name(hyphenated_name: str) -> tuple[str, tuple[str, ...], str]:
    """Return the last part of a family name, the parts before it, and their initials.

    Particles have no initial.
    """
    *leading_parts, last_part = hyphenated_name.lower().split("-")
    initials = "".join([part[0] for part in leading_parts if part not in PARTICLES])
    return _normalise_spelling(last_part), tuple(map(_normalise_spelling, leading_parts)), initials


@lru_cache(maxsize=1 << 16)
def _parse_given_names(
    tokens: tuple[str, ...], surname_initials: str, *, all_caps: bool
) -> GivenNames:
    """Parse the given-name `tokens`, appending `surname_initials` to the middle initials.

    `all_caps` is whether the whole name is in upper case.
    """

    def normalise_token(token: str) -> str:
        if _is_initials(token, all_caps=all_caps):
            return ""
        return _normalise_spelling(token.replace("-", "").lower())

    additional_tokens = [token for token in tokens[1:] if token.lower() not in PARTICLES]
    initials = "".join(
        [_extract_initials(token, all_caps=all_caps) for token in (tokens[0], *additional_tokens)]
    )
    initials += surname_initials
    first = normalise_token(tokens[0])
    joined_first_names = ""
    if first and len(tokens) > 1 and not _is_initials(tokens[1], all_caps=all_caps):
        joined_first_names = _normalise_spelling((tokens[0] + tokens[1]).lower())
    additional_names = tuple(map(normalise_token, additional_tokens))
    return GivenNames(initials[0], first, initials[1:], joined_first_names, additional_names)


def _strip_titles_and_suffix(parts: list[list[str]]) -> tuple[list[list[str]], str]:
    """Return `parts` without honorifics, degrees and the suffix, and the normalised suffix.

    A token that could be the name's initials is kept, as in `Fenwarth JR`.
    """
    suffix = ""
    token_count = sum(map(len, parts))  # of the tokens not removed so far
    kept_parts = []
    for part_index, tokens in enumerate(parts):
        kept_tokens = []
        for token_index, token in enumerate(tokens):
            word = token.lower()
            could_be_initials = token.isupper() and len(token) <= 3 and token.isalpha()
            is_first_token = part_index == token_index == 0
            if (could_be_initials and (token_count <= 2 or is_first_token)) or token_count == 1:
                kept_tokens.append(token)
            elif word in _SUFFIXES and not is_first_token:
                suffix = _SUFFIXES[word]
                token_count -= 1
            elif word in _HONORIFICS or (word in _DEGREES and part_index > 0 and token_count > 2):
                token_count -= 1
            else:
                kept_tokens.append(token)
        if kept_tokens:
            kept_parts.append(kept_tokens)
    return kept_parts, suffix


def _split_given_and_family(parts: list[list[str]]) -> tuple[list[str], list[str]]:
    """Return the given-name tokens and the family-name tokens of the comma-separated `parts`."""
    if len(parts) > 1:
        before_comma, after_comma = parts[:2]
        if max(map(len, before_comma)) == 1 and max(map(len, after_comma)) > 1:
            # `M, Vignesh` is Vignesh M.
            return _split_given_and_family([after_comma + before_comma])
        initials = [token.upper() for token in after_comma if not _VOWEL.search(token.upper())]
        given_tokens = initials if len(initials) == len(after_comma) else after_comma
        return given_tokens, before_comma

    tokens = parts[0]
    while len(tokens) > 2 and tokens[-1].isdigit():  # a catalogue's disambiguation number
        tokens = tokens[:-1]
    all_caps = all(map(str.isupper, tokens))
    family_end = len(tokens)
    while family_end > 1 and _is_initials(tokens[family_end - 1], all_caps=all_caps):
        family_end -= 1
    first_token = tokens[0]
    if family_end < len(tokens) and tokens[-1] not in _SHORT_FAMILY_NAMES and len(first_token) > 1:
        return tokens[family_end:], tokens[:family_end]  # Fenwarth DK
    if (
        not all_caps
        and first_token.isupper()
        and (first_token in _SHORT_FAMILY_NAMES or not _is_initials(first_token))
    ):
        return tokens[1:], tokens[:1]  # FENWARTH Dalia
    return tokens[:-1], tokens[-1:]


def _is_initials(token: str, *, all_caps: bool = False) -> bool:
    """Return whether `token` is initials, such as `D`, `DK` or `D-K`.

    In an `all_caps` name, a token of several letters with a vowel, such as `YU`, is a name.
    """
    if len(token) == 1 or (len(token) == 3 and token[1] == "-"):
        return True
    return len(token) <= 3 and token.isupper() and not (all_caps and _VOWEL.search(token))


def _extract_initials(token: str, *, all_caps: bool) -> str:
    """Return the lower-case initials of `token`: `dk` for both `DK` and `Dalia-Kay`."""
    if _is_initials(token, all_caps=all_caps):
        return token.replace("-", "").lower()
    return "".join(part[0] for part in token.lower().split("-"))


def _normalise_spelling(word: str) -> str:
    """Return the lower-case `word` without spelt-out accents, so that `mueller` equals `muller`."""
    # The substring tests are faster than the regular expression, which most words do not need.
    if len(word) > 3 and ("ae" in word or "oe" in word or "ue" in word or "aa" in word):
        return _SPELT_OUT_ACCENT.sub("", word)
    return word


def is_group_name(text: str) -> bool:
    """Return whether `text` names an organisation. `A. Crisk on behalf of the X Group` does not."""
    if _ORGANISATION_WORDS.isdisjoint(tokenise_text(text)):  # fast path for personal names
        return False
    name = _GROUP_SUFFIX.sub("", to_ascii(text))
    return not _ORGANISATION_WORDS.isdisjoint(_TOKEN.findall(name.lower()))


@cache
def _load_nicknames() -> NickNamer:
    """Return the table of English nicknames, loading it on the first call."""
    return NickNamer()


def is_pinyin(word: str) -> bool:
    """Return whether the lower-case `word` has the form of one or two pinyin syllables."""
    return bool(_PINYIN.fullmatch(word))


def extract_cjk_characters(text: str) -> str:
    """Return the Chinese, Japanese or Korean characters that accompany a Latin name in `text`."""
    if text.isascii() or not parse_name(text).initial:
        return ""
    return "".join(_CJK_CHARACTER.findall(text))


def _compute_phonetic_key(name: str) -> str:
    """Return a key that Aleksei and Alexey, or Mohamed and Muhammad, share, or `""` for no key.

    The key is `~` and the consonants after the first letter. Pinyin and short names have none,
    since their vowels distinguish people. A final `a` often does too, and is kept.
    """
    if len(name) < _MIN_PHONETIC_NAME_LENGTH or is_pinyin(name):
        return ""
    for spelling, sound in (("x", "ks"), ("ph", "f"), ("c", "k"), ("w", "v"), ("z", "s")):
        name = name.replace(spelling, sound)
    consonants = re.sub(r"a(?!$)|[eiouyjh]|(.)(?=\1)", "", name[1:])
    return f"~{consonants}" if len(consonants) > 1 else ""


@memoise
def get_given_name_variants(given: str) -> tuple[str, ...]:
    """Return the lower-case name `given`, the names that it is short for, and their phonetic keys.

    Only names with the same initial count: `dan` yields `daniel`, but `bill` not `william`.
    """
    full_names = sorted(
        name for name in _load_nicknames().canonicals_of(given) if name[0] == given[0]
    )
    names = [given, *full_names]
    return (*names, *filter(None, map(_compute_phonetic_key, names)))


def is_nickname_for(nickname: str, full_name: str) -> bool:
    """Return whether `nickname` is a known short form of the lower-case given name `full_name`."""
    return full_name in _load_nicknames().canonicals_of(nickname)


def is_compatible_name(name: str, other_name: str) -> bool:
    """Return whether two names share a canopy and have no conflicting first name or suffix."""
    if name == other_name:
        return True
    parsed = parse_name(name)
    other = parse_name(other_name)
    if parsed.canopy != other.canopy:
        return False
    if parsed.suffix and other.suffix and parsed.suffix != other.suffix:
        return False
    if not (parsed.first and other.first):
        return True
    variants = set(parsed.given.get_first_name_variants())
    return not variants.isdisjoint(other.given.get_first_name_variants())


def has_fuller_first_name(name: str, other: str) -> bool:
    """Return whether `name` has a first name that is written out, and `other` has none."""
    return bool(parse_name(name).first) and not parse_name(other).first


def select_fullest_names(names: Sequence[str]) -> Sequence[str]:
    """Return the `names` whose first name is written out, or all if there are none, in order."""
    return [name for name in names if parse_name(name).first] or names
