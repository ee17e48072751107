"""Adding a roster of known people. Each row is a correction, and a changed row replaces its earlier one."""

from collections import Counter
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from itertools import product

from kbfeedback.corrections.parse import make_roster_correction
from kbfeedback.corrections.status import make_value_key
from kbfeedback.corrections.types import OWN_ID, Correction
from kbfeedback.errors import ConflictError
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.writing.corrections import store_correction, withdraw_correction
from kbfeedback.kb.writing.writer import Writer
from kbfeedback.readers.cells import FLOAT_SUFFIXES
from kbfeedback.readers.roster import RosterEntry
from kbfeedback.text.name_variants import MIN_WORD_SIMILARITY, count_shared_name_words
from kbfeedback.text.names import is_compatible_name, is_nickname_for, is_pinyin
from kbfeedback.text.words import tokenise_text
from kbfeedback.utilities.parallel import create_progress_bar

_LABEL_BY_STATUS = {"holds": "found", "waiting": "without papers yet"}


def write_roster(writer: Writer, roster: Sequence[RosterEntry]) -> str:
    """Store a correction for each entry of `roster`, and return a sentence that counts the results."""
    _check_ids(writer.snapshot, roster)
    counts = Counter(dict.fromkeys(_LABEL_BY_STATUS.values(), 0))
    undone = writer.storage.corrections.find_by_status(["undone"])
    undone_keys = {correction.content_key for correction in undone}
    with create_progress_bar("Finding people", len(roster)) as progress_bar:
        for person in roster:
            stored = _find_stored_entries(writer.snapshot, person.id)
            correction = _make_correction(person, stored, undone_keys)
            for earlier in stored:
                if earlier.content_key != correction.content_key:
                    withdraw_correction(writer, earlier.number, "the list has changed")
            if correction.content_key in undone_keys and not stored:
                counts["undone before"] += 1
            elif result := store_correction(writer, correction).feedback:
                counts[_LABEL_BY_STATUS.get(result.status, "for review")] += 1
            progress_bar.update()
    return f"Known people: {', '.join(f'{count} {label}' for label, count in counts.items())}."


def _check_ids(snapshot: Snapshot, roster: Sequence[RosterEntry]) -> None:
    """Raise ConflictError if an entry of `roster` has the id of a different stored person."""
    for person in roster:
        for stored in _find_stored_entries(snapshot, person.id):
            if not _is_same_person(stored, person):
                raise ConflictError(
                    f"{person.source_location}: the id {person.id!r} already belongs to "
                    f"{stored.description['name'][0]!r}, but this row names {person.names[0]!r}. "
                    "Give the row an unused id; if it is the same person, put the earlier name in "
                    f"the column 'other names'; to reassign the id, undo correction {stored.number}"
                )


def _list_id_forms(staff_id: str) -> list[str]:
    """Return `staff_id`, and the forms under which an earlier release may have stored it."""
    if not staff_id.isdecimal():
        return [staff_id]
    return [staff_id, *(staff_id + suffix for suffix in FLOAT_SUFFIXES)]


def _find_stored_entries(snapshot: Snapshot, staff_id: str) -> list[Correction]:
    """Return the active roster entries with `staff_id`."""
    for form in _list_id_forms(staff_id):
        corrections = snapshot.get_dependent_corrections([make_value_key("has", OWN_ID, form)])
        if entries := [correction for correction in corrections if correction.is_roster_entry]:
            return entries
    return []


def _make_correction(
    person: RosterEntry, stored: Sequence[Correction], undone_keys: Collection[str]
) -> Correction:
    """Return the correction for `person`, with the stored form of their id, which others may name."""
    candidates = [
        make_roster_correction(person._replace(id=id)) for id in _list_id_forms(person.id)
    ]
    stored_ids = {correction.asserted[0] for correction in stored}
    for candidate in candidates:
        if candidate.asserted[0] in stored_ids if stored else candidate.content_key in undone_keys:
            return candidate
    return candidates[0]


def _is_same_person(stored: Correction, person: RosterEntry) -> bool:
    """Return whether the entries share an ORCID, an e-mail address or a name."""
    description = stored.description
    return (
        person.orcid in description.get("orcid", ())
        or person.email in description.get("email", ())
        or any(_is_same_name(a, b) for a, b in product(description["name"], person.names))
    )


def _is_same_name(a: str, b: str) -> bool:
    """Return whether `a` and `b` differ only in order, completeness, a nickname or spelling."""
    if is_compatible_name(a, b) or count_shared_name_words(a, b):
        return True
    words_a, words_b = set(tokenise_text(a)), set(tokenise_text(b))
    fewer, more = sorted((words_a - words_b, words_b - words_a), key=len)
    return bool(words_a & words_b) and all(
        any(_is_spelling_variant(word, other) for other in more) for word in fewer
    )


def _is_spelling_variant(a: str, b: str) -> bool:
    """Return whether the words `a` and `b` differ by a transposition, a nickname or a misspelling."""
    if is_pinyin(a) and is_pinyin(b):  # Zhang and Zhuang are different names
        return False
    is_transposition = a[0] == b[0] and sorted(a) == sorted(b)
    is_nickname = is_nickname_for(a, b) or is_nickname_for(b, a)
    return (
        is_transposition
        or is_nickname
        or SequenceMatcher(None, a, b).ratio() >= MIN_WORD_SIMILARITY
    )
