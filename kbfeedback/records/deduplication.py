"""Deciding whether two records describe the same paper. Ambiguous records count as different."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import chain, islice

from kbfeedback.records.paper import Paper
from kbfeedback.text.identifiers import share_scheme
from kbfeedback.text.names import is_compatible_name, parse_name
from kbfeedback.text.words import (
    STOP_WORDS,
    extract_stems,
    extract_words,
    tokenise_text,
    tokenise_with_pattern,
)

MIN_DISTINCTIVE_TITLE_WORDS = 4
"""A shorter title, such as Preface or Reply to Crisk, can belong to many papers."""
MIN_TITLE_SIMILARITY = 0.93
"""The minimum `SequenceMatcher.ratio` of two title keys that differ only by a misspelling."""
_MAX_COMPARED_RECORDS = 8
"""How many records of a group are compared. With one mention per row, it can have thousands."""
_TITLE_TOKEN = re.compile(r"[a-z0-9]+|(?<=[a-z])[+#]+")


def _tokenise_title(title: str) -> list[str]:
    """Return the tokens of `title`, including any `+` or `#` that distinguishes C++ or C# from C."""
    if "+" in title or "#" in title or not title.isascii():
        return tokenise_with_pattern(title, _TITLE_TOKEN)
    return tokenise_text(title)  # the same result, but faster


def make_title_key(title: str) -> str:
    """Return `title` without case, accents, spaces and punctuation. All letters and digits stay."""
    return "".join(_tokenise_title(title))


@lru_cache(maxsize=1 << 12)
def is_distinctive_title(title: str) -> bool:
    """Return whether `title` has enough words to identify a paper."""
    return len(_tokenise_title(title)) >= MIN_DISTINCTIVE_TITLE_WORDS


def get_database_ids(paper: Paper) -> tuple[str, ...]:
    """Return the DOI and the other database ids of `paper`, each as `scheme:value`."""
    return (f"doi:{paper.doi}", *paper.ids) if paper.doi else paper.ids


@lru_cache(maxsize=8)
def get_deduplication_keys(paper: Paper) -> tuple[str, ...]:
    """Return the blocking keys of `paper`. Two records of one paper share at least one.

    They are its database ids and, given a year and a distinctive title, a key of the title, the
    year and the alphabetically first author canopy.
    """
    database_ids = get_database_ids(paper)
    if not paper.year:
        return database_ids
    title_tokens = _tokenise_title(paper.title)
    if len(title_tokens) < MIN_DISTINCTIVE_TITLE_WORDS:
        return database_ids
    first_canopy = min(_get_sorted_canopies(paper), default="")
    return (*database_ids, f"title:{''.join(title_tokens)} {paper.year} {first_canopy}")


def is_same_paper(record: Paper, other: Paper, *, strict: bool = True) -> bool:
    """Return whether two records match by a database id, or else by title, year, authors and venue.

    If `strict` is false, a short title and a missing year can match too. Merging is always strict.
    """
    ids = get_database_ids(record)
    other_ids = get_database_ids(other)
    if not set(ids).isdisjoint(other_ids):
        return (
            not (record.title and other.title)
            or is_same_paper_given_shared_id(record, other)
            or _could_be_translation(record, other)
        )
    if ids and share_scheme(ids, other_ids):
        return False
    # Each test for equality is a fast path for the comparison that follows it.
    return (
        record.year == other.year
        and (
            record.title == other.title
            or make_title_key(record.title) == make_title_key(other.title)
        )
        and (not strict or (record.year is not None and is_distinctive_title(record.title)))
        and _have_same_authors(record, other)
        and (record.venue == other.venue or is_compatible_venue(record.venue, other.venue))
    )


def is_same_paper_given_shared_id(old: Paper, new: Paper) -> bool:
    """Return whether two records with the same id describe one paper, possibly with corrections.

    The id is not enough: files reuse row numbers as ids, and a book or a supplement has one DOI for
    all its contents.
    """
    old_canopies = _get_sorted_canopies(old)
    new_canopies = _get_sorted_canopies(new)
    shared_count = len(set(old_canopies) & set(new_canopies))
    min_author_count = min(len(old_canopies), len(new_canopies))
    has_different_authors = min_author_count > 1 and 2 * shared_count <= min_author_count
    old_key = make_title_key(old.title)
    new_key = make_title_key(new.title)
    if old_key == new_key:
        if old.title:
            return shared_count > 0 or not has_different_authors or is_distinctive_title(old.title)
        return shared_count > 0 and not has_different_authors
    if not shared_count or has_different_authors or (old.doi and new.doi not in ("", old.doi)):
        return False
    if not new.title:  # a row that corrects some fields and omits the rest
        return len(old.authors) > 1 and old.focus_index is None
    if _differ_in_designator(old.title, new.title) or _have_conflicting_names(old, new):
        return False
    if old.year and new.year and abs(old.year - new.year) > 1:
        return False
    old_stems = set(extract_stems(old.title))
    new_stems = set(extract_stems(new.title))
    if old_stems <= new_stems or new_stems <= old_stems:  # a subtitle was added or removed
        return True
    return SequenceMatcher(None, old_key, new_key).ratio() >= MIN_TITLE_SIMILARITY


def _differ_in_designator(title: str, other_title: str) -> bool:
    """Return whether each title has a number or a word of 1 or 2 letters that the other lacks.

    Examples are part 1 and part 2, or hepatitis B and hepatitis C.
    """

    def has_designator(tokens: set[str]) -> bool:
        return any(len(token) <= 2 or token.isdigit() for token in tokens)

    tokens = set(_tokenise_title(title)) - STOP_WORDS
    other_tokens = set(_tokenise_title(other_title)) - STOP_WORDS
    return has_designator(tokens - other_tokens) and has_designator(other_tokens - tokens)


def _could_be_translation(record: Paper, other: Paper) -> bool:
    """Return whether two records that share a database id are one paper despite their titles.

    They need the same author canopies, and either several authors or a shared id besides the DOI.
    """
    if _get_sorted_canopies(record) != _get_sorted_canopies(other):
        return False
    return len(record.authors) > 1 or not set(record.ids).isdisjoint(other.ids)


def _have_same_authors(record: Paper, other: Paper) -> bool:
    """Return whether two records list compatible personal names, in any order."""
    if _get_sorted_names(record) == _get_sorted_names(other):
        return True
    if _get_sorted_canopies(record) != _get_sorted_canopies(other):
        return False
    return all(
        _has_compatible_name(name, namesakes) for name, namesakes in _iter_namesakes(record, other)
    )


def _have_conflicting_names(record: Paper, other: Paper) -> bool:
    """Return whether an author of `record` has namesakes in `other`, none of them compatible."""
    return any(
        namesakes and not _has_compatible_name(name, namesakes)
        for name, namesakes in _iter_namesakes(record, other)
    )


def _has_compatible_name(name: str, candidates: Iterable[str]) -> bool:
    return any(is_compatible_name(name, candidate) for candidate in candidates)


def _get_sorted_names(paper: Paper) -> list[str]:
    """Return the authors' names, sorted, without groups."""
    return sorted([byline.name for byline in paper.authors if not byline.is_group])


def _get_sorted_canopies(paper: Paper) -> list[str]:
    """Return the authors' canopies, sorted, without groups, which only some databases list."""
    return sorted(
        [parse_name(byline.name).canopy for byline in paper.authors if not byline.is_group]
    )


def _iter_namesakes(record: Paper, other: Paper) -> Iterator[tuple[str, list[str]]]:
    """Yield each personal name of `record`, with the names in `other` that have its canopy."""
    names_by_canopy = defaultdict(list)
    for byline in other.authors:
        names_by_canopy[parse_name(byline.name).canopy].append(byline.name)
    for byline in record.authors:
        if not byline.is_group:
            yield byline.name, names_by_canopy[parse_name(byline.name).canopy]


def is_compatible_venue(venue: str, other_venue: str) -> bool:
    """Return whether either venue is empty or abbreviates the other, as `J Mycol` does."""
    shorter_words, longer_words = sorted(
        (extract_words(venue), extract_words(other_venue)), key=lambda words: len("".join(words))
    )
    remaining_words = iter(longer_words)  # consumed, so that the prefixes must match in order
    return all(any(word.startswith(prefix) for word in remaining_words) for prefix in shorter_words)


def group_records(records: Sequence[Paper]) -> list[list[int]]:
    """Return, for each distinct paper, the indices of its `records`. Both levels are sorted.

    Records with conflicting database ids do not match each other.
    """
    # Most records have no duplicate, which ids and titles show faster than deduplication keys.
    signatures = [(*get_database_ids(record), make_title_key(record.title)) for record in records]
    counts = Counter(chain.from_iterable(signatures))
    is_unique = [max(map(counts.__getitem__, signature)) == 1 for signature in signatures]
    groups = [[index] for index, unique in enumerate(is_unique) if unique]
    possible_duplicates = [index for index, unique in enumerate(is_unique) if not unique]
    group_indices_by_key: dict[str, dict[int, None]] = defaultdict(dict)  # of ordered sets

    def get_group_indices(key: str) -> Iterable[int]:
        return group_indices_by_key.get(key, ())

    def iter_group_records(group_index: int) -> Iterator[Paper]:
        return (records[index] for index in groups[group_index])

    # Records with the most ids go first, so that the rest find them in any order of the files.
    possible_duplicates.sort(key=lambda index: -len(get_database_ids(records[index])))
    for record_index in possible_duplicates:
        record = records[record_index]
        group_index = find_group(record, get_group_indices, iter_group_records)
        if group_index is None:
            group_index = len(groups)
            groups.append([])
        groups[group_index].append(record_index)
        for key in get_deduplication_keys(record):
            group_indices_by_key[key][group_index] = None
    return sorted([group if len(group) == 1 else sorted(group) for group in groups])


def find_group[G](
    record: Paper,
    get_groups: Callable[[str], Iterable[G]],
    get_records: Callable[[G], Iterable[Paper]],
) -> G | None:
    """Return the first group that has a duplicate of `record`, or None.

    `get_groups` returns the groups under a deduplication key, and `get_records` a group's records.
    """
    candidates = dict.fromkeys(
        group for key in get_deduplication_keys(record) for group in get_groups(key)
    )
    return next(
        (group for group in candidates if is_duplicate_in_group(record, get_records(group))), None
    )


def is_duplicate_in_group(record: Paper, group: Iterable[Paper]) -> bool:
    """Return whether `record` is the same paper as one of the first records of `group`.

    If it has database ids, only the records that have some are compared, provided there are any.
    """
    candidates = list(islice(group, _MAX_COMPARED_RECORDS))
    if get_database_ids(record):
        candidates_with_ids = [other for other in candidates if get_database_ids(other)]
        if candidates_with_ids:
            candidates = candidates_with_ids
    return any(is_same_paper(other, record) for other in candidates)
