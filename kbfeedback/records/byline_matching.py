"""Matching the bylines of two records of the same paper."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import count

from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.name_variants import count_shared_name_words
from kbfeedback.text.names import is_compatible_name, parse_name
from kbfeedback.text.words import extract_words


def match_bylines(authors: Sequence[Byline], record: Paper) -> list[int]:
    """Return, for each byline of `record`, the index of the same person in `authors`.

    The matching is one to one, and tries the most reliable keys first. Unmatched bylines get
    consecutive indices from `len(authors)`.
    """
    matches: dict[int, int] = {}  # from an index in `record.authors` to one in `authors`
    matched_author_indices: set[int] = set()

    def match_by_key(get_key: Callable[[Byline], Hashable], *, check_conflicts: bool) -> None:
        """Match the remaining bylines that have equal keys. A false key matches nothing."""
        author_indices_by_key = defaultdict(list)
        for author_index, author in enumerate(authors):
            if author_index not in matched_author_indices and (key := get_key(author)):
                author_indices_by_key[key].append(author_index)
        if not author_indices_by_key:
            return
        for byline_index, byline in enumerate(record.authors):
            if byline_index in matches:
                continue
            candidates = author_indices_by_key.get(get_key(byline))
            if not candidates:
                continue
            if byline.id and record.focus_index is not None and len(candidates) > 1:
                # Among equal names, a row's mention prefers one that is not another row's mention.
                candidates = sorted(candidates, key=lambda index: bool(authors[index].id))
            for author_index in candidates:
                if author_index in matched_author_indices:
                    continue
                if not check_conflicts or _could_be_same_person(authors[author_index], byline):
                    matches[byline_index] = author_index
                    matched_author_indices.add(author_index)
                    break

    match_by_key(lambda byline: byline.id if byline.has_explicit_id else "", check_conflicts=False)
    match_by_key(lambda byline: byline.orcid, check_conflicts=False)
    match_by_key(lambda byline: parse_name(byline.name), check_conflicts=True)
    if len(matches) == len(record.authors):
        return [matches[index] for index in range(len(matches))]
    match_by_key(lambda byline: parse_name(byline.name).canopy, check_conflicts=True)
    match_by_key(lambda byline: frozenset(extract_words(byline.name)), check_conflicts=False)
    if record.focus_index is None and len(authors) == len(record.authors):
        # A database may have swapped the given and family names.
        for index, (author, byline) in enumerate(zip(authors, record.authors, strict=True)):
            is_unmatched = index not in matches and index not in matched_author_indices
            if is_unmatched and count_shared_name_words(author.name, byline.name):
                matches[index] = index
                matched_author_indices.add(index)
        # Two databases can split one name differently, but they agree on its position.
        if len(matches) >= len(authors) // 2:
            match_by_key(lambda byline: byline.position, check_conflicts=False)
    new_indices = count(len(authors))
    return [
        matches[index] if index in matches else next(new_indices)
        for index in range(len(record.authors))
    ]


def _could_be_same_person(byline: Byline, other: Byline) -> bool:
    """Return whether two bylines have compatible names and no conflicting ORCIDs."""
    if byline.orcid and other.orcid and byline.orcid != other.orcid:
        return False
    return is_compatible_name(byline.name, other.name)
