"""Encoding of mention attributes as hashed codes.

A code has 8 bytes, and a bag is the concatenated codes of one mention. A name or a paper is
therefore parsed once and its codes are reused in every bag, and all processes produce the same
codes. An attribute that occurs twice in a bag counts once.
"""

import re
import struct
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
from xxhash import xxh32_intdigest

from kbfeedback.features import attributes as kinds
from kbfeedback.features.attributes import (
    BUCKET_COUNT,
    KIND_PREFIXES,
    TermExtractor,
    find_same_canopy_coauthors,
)
from kbfeedback.records.deduplication import make_title_key
from kbfeedback.records.mention import MAX_COAUTHORS, Mention
from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.names import (
    GivenNames,
    extract_cjk_characters,
    get_given_name_variants,
    parse_name,
)
from kbfeedback.text.words import extract_words
from kbfeedback.utilities.memory import memoise

CODE_DTYPE = np.dtype("<u8")
KIND_SHIFT = 56
BUCKET_SHIFT = 32
"""The highest byte of a code is the kind, and the next 3 bytes are the frequency bucket.

The lower 4 bytes are a second hash or, for a year, the year itself.
"""

_pack_code = struct.Struct("<II").pack
_get_first_code = itemgetter(slice(CODE_DTYPE.itemsize))
_split_codes = re.compile(b"." * CODE_DTYPE.itemsize, re.S).findall
_FRONT_MATTER = re.compile(
    r"(?:guest |an? )?(?:preface|foreword|editorial|introduction|erratum|corrigendum|reply|letter)s?\W*",
    re.I,
)


def encode_attribute(kind: int, value: str) -> bytes:
    """Return the 8-byte code for `value`, an attribute of `kind`."""
    text = (KIND_PREFIXES[kind] + value).encode()
    return _pack_code(
        xxh32_intdigest(text), crc32(text) % BUCKET_COUNT | kind << KIND_SHIFT - BUCKET_SHIFT
    )


def concatenate_codes(bags: Iterable[bytes]) -> np.ndarray:
    """Return the codes of all `bags` as one read-only uint64 array."""
    return np.frombuffer(b"".join(bags), CODE_DTYPE)


def get_code_kinds(codes: np.ndarray) -> np.ndarray:
    """Return the attribute kind of each of `codes`."""
    return np.asarray(codes >> KIND_SHIFT, np.uint8)


def get_code_buckets(codes: np.ndarray) -> np.ndarray:
    """Return the frequency table bucket of each of `codes`."""
    return np.asarray(codes >> BUCKET_SHIFT, np.uint32) % BUCKET_COUNT


def select_codes_by_kind(bag: bytes, selected_kinds: Container[int]) -> set[bytes]:
    """Return the distinct codes in `bag` whose kind is in `selected_kinds`."""
    return {code for code in _split_codes(bag) if code[-1] in selected_kinds}


def get_bag_sizes(bags: Iterable[bytes]) -> np.ndarray:
    """Return the number of codes in each of `bags`, including duplicates."""
    return np.fromiter(map(len, bags), np.int64) // CODE_DTYPE.itemsize


_encode_family_name, _encode_canopy = (
    memoise(partial(encode_attribute, kind)) for kind in (kinds.FAMILY_NAME, kinds.CANOPY)
)
_MENTION_CODE = encode_attribute(kinds.MENTION, "")
_KEYWORDS, _TOPICS, _VENUE_WORDS, _AFFILIATION_WORDS = (
    TermExtractor(kind, encode_attribute)
    for kind in (kinds.KEYWORD, kinds.TOPIC, kinds.VENUE_WORD, kinds.AFFILIATION_WORD)
)

# Names


@memoise
def encode_name(text: str) -> bytes:
    """Return the codes of the author name `text`."""
    name = parse_name(text)
    bag = encode_name_frequency_keys(text) + _encode_given_names(name.given)
    if name.suffix or not text.isascii():
        bag += b"".join(
            [
                encode_attribute(kinds.SUFFIX, value)
                for value in (name.suffix, extract_cjk_characters(text))
                if value
            ]
        )
    return bag


@memoise
def encode_name_frequency_keys(text: str) -> bytes:
    """Return the codes for name frequencies: family name, canopy, initial, given names."""
    family, canopy, given_names, _, _ = parse_name(text)
    return (
        _encode_family_name(family)
        + _encode_canopy(canopy)
        + _encode_given_name_frequency_keys(given_names)
    )


@memoise
def _encode_given_name_frequency_keys(given_names: GivenNames) -> bytes:
    """Return the codes of the initial and of each counted form of `given_names`."""
    initial, first, middle, joined, _ = given_names
    forms = [
        first,
        joined,
        middle and f"{initial}.{middle}",
        first and middle and f"{first}.{middle}",
    ]
    return b"".join(
        [
            encode_attribute(kinds.INITIAL, initial),
            *[encode_attribute(kinds.GIVEN_NAME, value) for value in forms if value],
        ]
    )


@memoise
def _encode_given_names(given_names: GivenNames) -> bytes:
    """Return the codes that test `given_names` for compatibility with other names."""
    codes = [
        encode_attribute(kinds.NAME_FORM, f"{given_names.first} {given_names.middle_initials}")
    ]
    codes += [
        encode_attribute(kinds.MIDDLE_INITIAL, initial) for initial in given_names.middle_initials
    ]
    codes += [
        encode_attribute(kinds.FIRST_NAME, form) for form in given_names.get_first_name_variants()
    ]
    for position, word in enumerate(given_names.additional_names[:2]):
        if word:
            codes.append(encode_attribute(kinds.MIDDLE_POSITION, str(position)))
            codes.append(
                encode_attribute(
                    kinds.MIDDLE_NAME, f"{position} {get_given_name_variants(word)[-1]}"
                )
            )
    return b"".join(codes)


@memoise
def _encode_coauthor(text: str) -> bytes:
    """Return the codes of the coauthor name `text`. The first code is its canopy."""
    family, canopy, given_names, _, _ = parse_name(text)
    bag = encode_attribute(kinds.COAUTHOR, canopy)
    if given_names.first:
        bag += encode_attribute(kinds.FULL_COAUTHOR, f"{family}_{given_names.first}")
    if given_names.middle_initials:
        bag += encode_attribute(kinds.FULL_COAUTHOR, f"{canopy}.{given_names.middle_initials}")
    return bag


# Papers


@lru_cache(maxsize=1 << 14)
def _encode_venue(text: str) -> bytes:
    stems = kinds.extract_venue_attributes(text)
    return (
        b"".join(
            [*_VENUE_WORDS.extract_terms(text), encode_attribute(kinds.VENUE, " ".join(stems))]
        )
        if stems
        else b""
    )


@memoise
def _encode_year(year: int) -> bytes:
    return _pack_code(year, kinds.YEAR << KIND_SHIFT - BUCKET_SHIFT)


def _encode_paper(paper: Paper) -> bytes:
    """Return the codes that all bylines of `paper` share, except a generic title (a preface)."""
    codes = [] if _FRONT_MATTER.fullmatch(paper.title) else _KEYWORDS.extract_terms(paper.title)
    codes += _MENTION_CODE, _encode_venue(paper.venue)
    if paper.keywords:
        codes += _TOPICS.extract_terms(" ".join(paper.keywords))
    if paper.year is not None:
        codes.append(_encode_year(paper.year))
    return b"".join(codes)


@lru_cache(maxsize=1 << 14)
def _encode_affiliation(text: str) -> bytes:
    return b"".join(map(_encode_address_part, text.replace(";", ",").split(",")))


@lru_cache(maxsize=1 << 16)
def _encode_address_part(part: str) -> bytes:
    """Return the codes of the words and the whole text of `part`, one segment of an affiliation."""
    if not (words := extract_words(part)):
        return b""
    terms = filter(None, map(_AFFILIATION_WORDS.__getitem__, words))
    return b"".join([*terms, encode_attribute(kinds.ADDRESS, " ".join(words))])


def _encode_byline(byline: Byline) -> bytes:
    """Return the codes of the affiliations and the email address of `byline`."""
    email = encode_attribute(kinds.EMAIL, byline.email) if byline.email else b""
    return b"".join(map(_encode_affiliation, byline.affiliations)) + email


def get_paper_key(mention: Mention) -> str:
    """Return the normalised title and the year, which all mentions of one paper share."""
    return f"{make_title_key(mention.title)} {mention.year}"


def _encode_namesake_constraints(mention: Mention) -> bytes:
    """Return the codes that separate `mention` from its coauthors in the same canopy, if any."""
    if not (mention.title and (namesakes := find_same_canopy_coauthors(mention))):
        return b""
    paper_key, name = get_paper_key(mention), parse_name(mention.name)
    if name in map(parse_name, namesakes):
        return encode_attribute(kinds.PAPER, paper_key)
    return encode_attribute(kinds.PAPER, paper_key) + encode_attribute(
        kinds.BYLINE, f"{paper_key} {name.first} {name.middle_initials}"
    )


class MentionBags(NamedTuple):
    """The bag of each mention, in input order."""

    bags: list[bytes]
    namesake_indices: list[int]
    """The indices of the mentions that may have a coauthor in the same canopy."""


def build_bags(mentions: Sequence[Mention]) -> MentionBags:
    """Encode each of `mentions` as a bag. Blank fields produce no codes.

    Consecutive mentions of one paper reuse its codes, so input grouped by paper is faster.
    """
    bags, namesake_indices = result = MentionBags([], [])
    previous_paper = None
    for mention in mentions:
        _, paper, byline_index = mention
        if paper is not previous_paper:
            previous_paper, paper_codes = paper, _encode_paper(paper)
            coauthor_codes = [_encode_coauthor(byline.name) for byline in paper.authors]
            has_distinct_canopies = len(set(map(_get_first_code, coauthor_codes))) == len(
                coauthor_codes
            )
        mention_byline = paper.authors[byline_index]
        if len(coauthor_codes) <= MAX_COAUTHORS + 1:
            bag = coauthor_codes.copy()
            bag[byline_index] = paper_codes
        else:
            bag = [paper_codes, *map(_encode_coauthor, mention.coauthors[:MAX_COAUTHORS])]
        bag.append(encode_name(mention_byline.name))
        if mention_byline.affiliations or mention_byline.email:
            bag.append(_encode_byline(mention_byline))
        if not has_distinct_canopies:
            namesake_indices.append(len(bags))
            bag.append(_encode_namesake_constraints(mention))
        bags.append(b"".join(bag))
    return result
