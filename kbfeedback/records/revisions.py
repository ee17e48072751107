"""Deciding whether a record revises the earlier record with its id, or only reuses that id.

A revision overwrites stored values, so the rule is stricter than that for duplicate papers.
"""

import re
from collections.abc import Callable, Container, Sequence
from difflib import SequenceMatcher
from itertools import count

from kbfeedback.records.deduplication import (
    get_database_ids,
    is_compatible_venue,
    is_distinctive_title,
    is_same_paper,
    is_same_paper_given_shared_id,
    make_title_key,
)
from kbfeedback.records.mention_ids import assign_mention_ids, replace_byline_ids
from kbfeedback.records.paper import Paper
from kbfeedback.text.identifiers import share_scheme
from kbfeedback.text.name_variants import is_clearly_different_name
from kbfeedback.text.words import tokenise_text

MAX_TYPO_EDITS = 2
"""Characters inserted plus characters deleted, so one substitution or transposition counts 2."""

MAX_YEAR_DIFFERENCE = 1
"""A paper can be online in one year and in print in the next."""

_FILLER_WORDS = frozenset(["an", "of", "the"])
_RETRACTION_LABEL = re.compile(r"^(?:retracted(?: article)?|withdrawn): *", re.IGNORECASE)
_SUBTITLE_START = re.compile(r"[:(\[–—]|[.?!]\s|\s-")
_KEY_SUFFIX = re.compile(r"~\d+$")


def is_revision(old: Paper, new: Paper) -> bool:
    """Return whether `new` may overwrite `old`, given that a file uses the same id for both."""
    old_ids = get_database_ids(old)
    new_ids = get_database_ids(new)
    if not set(old_ids).isdisjoint(new_ids):
        return is_same_paper(old, new)
    if share_scheme(old_ids, new_ids):
        return False
    if not (
        is_same_paper_given_shared_id(old, new) and _are_titles_equivalent(old.title, new.title)
    ):
        return False
    if is_distinctive_title(old.title) or is_distinctive_title(new.title):
        # A user's id follows a paper from preprint to journal. An export's key shows no such intent.
        return not has_export_key(new) or (
            is_compatible_venue(old.venue, new.venue)
            and _is_within_years(old, new, MAX_YEAR_DIFFERENCE)
        )
    # A title such as "Editorial" identifies no paper, so no other field may conflict.
    return (
        _is_within_years(old, new, max_difference=0)
        and is_compatible_venue(old.venue, new.venue)
        and _could_share_author(old, new)
    )


def _could_share_author(old: Paper, new: Paper) -> bool:
    return any(
        not is_clearly_different_name(old_byline.name, new_byline.name)
        for old_byline in old.authors
        for new_byline in new.authors
    )


def _is_within_years(old: Paper, new: Paper, max_difference: int) -> bool:
    """Return whether either year is missing, or they differ by at most `max_difference`."""
    return not (old.year and new.year) or abs(old.year - new.year) <= max_difference


def _are_titles_equivalent(old_title: str, new_title: str) -> bool:
    """Return whether the titles are equal, apart from a blank, a subtitle or a typing error.

    Articles, word order and a retraction's label are ignored too.
    """
    old_title = _RETRACTION_LABEL.sub("", old_title)
    new_title = _RETRACTION_LABEL.sub("", new_title)
    old_key = make_title_key(old_title)
    new_key = make_title_key(new_title)
    if old_key == new_key or not (old_key and new_key):
        return True
    if _get_content_words(old_title) == _get_content_words(new_title):
        return True
    if old_key in _get_main_title_keys(new_title) or new_key in _get_main_title_keys(old_title):
        return True
    blocks = SequenceMatcher(None, old_key, new_key, autojunk=False).get_matching_blocks()
    edit_count = len(old_key) + len(new_key) - 2 * sum(block.size for block in blocks)
    same_digits = re.findall(r"\d", old_key) == re.findall(r"\d", new_key)
    return edit_count <= MAX_TYPO_EDITS and same_digits


def _get_content_words(title: str) -> list[str]:
    """Return the tokens of `title`, sorted, without `_FILLER_WORDS`."""
    return sorted(word for word in tokenise_text(title) if word not in _FILLER_WORDS)


def _get_main_title_keys(title: str) -> set[str]:
    """Return the key of each prefix of `title` that a subtitle could follow."""
    return {make_title_key(title[: match.start()]) for match in _SUBTITLE_START.finditer(title)}


def has_export_key(record: Paper) -> bool:
    """Return whether `record.id` is a key such as `Wang2020`, which is unique only in its export."""
    return bool(record.format and record.id) and not any(
        byline.has_explicit_id for byline in record.authors
    )


def assign_export_key(
    record: Paper,
    get_records: Callable[[str], Sequence[Paper]],
    used_keys: Container[str],
    *,
    overwrite: bool = False,
) -> Paper:
    """Return `record` under a key that denotes no other paper: `Wang2020`, `Wang2020~2`, ...

    `get_records` returns the earlier records under a key, and `used_keys` holds the keys of the
    preceding records of the same file. A record that revises an earlier one takes its key. With
    `overwrite`, any other record keeps its own key even if that denotes another paper.
    """

    def is_revised(key: str) -> bool:
        """Return whether `key` is unused in this file, and `record` revises a record under it."""
        return key not in used_keys and any(is_revision(old, record) for old in get_records(key))

    if is_revised(record.id):
        return record
    stem = _KEY_SUFFIX.sub("", record.id)
    for number in count(1):
        key = stem if number == 1 else f"{stem}~{number}"
        if is_revised(key):
            return _replace_key(record, key)
        if key not in used_keys and not get_records(key):
            break
    if record.id not in used_keys and (overwrite or not get_records(record.id)):
        return record
    return _replace_key(record, key)


def _replace_key(record: Paper, key: str) -> Paper:
    """Return `record` with the id `key`, and with mention ids derived from `key`."""
    without_ids = replace_byline_ids(record, dict.fromkeys(range(len(record.authors)), ""))
    return assign_mention_ids([without_ids._replace(id=key)])[0]
