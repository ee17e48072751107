"""Assigning affiliations, e-mail addresses and ids to authors, where an export lists them apart.

The `assign_*` and `extract_*` functions modify the `AuthorFields` dicts that they are given.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from kbfeedback.text import identifiers
from kbfeedback.text.names import is_compatible_name, parse_name
from kbfeedback.text.words import tokenise_with_pattern

AuthorFields = dict[str, Any]
"""One author, with the keys of an author object in the native JSON Lines format."""

_LETTERS = re.compile("[a-z]+")
_LABELLED_EMAIL = re.compile(
    rf"(?:(?:electronic address|e-?mail):?\s*)?{identifiers.EMAIL_PATTERN.pattern}[.;,]?", re.I
)


def find_author_index(name: str, author_names: Sequence[str]) -> int | None:
    """Return the index of the author most similar to `name`, or None if none is in its canopy."""
    target = parse_name(name)
    similarities = [
        (candidate.canopy == target.canopy, candidate == target, candidate.first == target.first)
        for candidate in map(parse_name, author_names)
    ]
    if not similarities:
        return None
    best_similarity = max(similarities)
    is_same_canopy, _, _ = best_similarity
    return similarities.index(best_similarity) if is_same_canopy else None


def exclude_author(name: str, author_names: Sequence[str]) -> tuple[str, ...]:
    """Return the coauthors of `name`: `author_names` without its best match, if there is one."""
    excluded_index = find_author_index(name, author_names)
    return tuple(other for index, other in enumerate(author_names) if index != excluded_index)


def find_unique_author(name: str, authors: Sequence[AuthorFields]) -> AuthorFields:
    """Return the only one of `authors` that matches `name`, trying stricter comparisons first.

    The last comparison swaps the family and given names. If no author or several match, return a
    new empty dict, so that callers can assign to the result without checking it.
    """
    swapped_name = ", ".join(name.split(",")[1::-1])
    for is_match in (
        lambda candidate: candidate == name,
        lambda candidate: parse_name(candidate) == parse_name(name),
        lambda candidate: is_compatible_name(candidate, name),
        lambda candidate: parse_name(candidate) == parse_name(swapped_name),
    ):
        if matches := [author for author in authors if is_match(author["name"])]:
            return matches[0] if len(matches) == 1 else {}
    return {}


def assign_values_by_position(
    authors: Sequence[AuthorFields], key: str, values: Sequence[Any]
) -> bool:
    """Set `authors[i][key]` to `values[i]` if the lengths are equal, and return whether they are."""
    if len(values) != len(authors):
        return False
    for author, value in zip(authors, values, strict=True):
        author[key] = value
    return True


def assign_shared_affiliations(
    authors: Sequence[AuthorFields], affiliations: Iterable[str]
) -> None:
    """Assign a paper's `affiliations` to all `authors` if there is one author or one affiliation."""
    distinct_affiliations = list(dict.fromkeys(affiliations))
    if len(authors) == 1 or len(distinct_affiliations) == 1:
        for author in authors:
            author["affiliations"] = distinct_affiliations


def assign_emails_by_name(authors: Sequence[AuthorFields], emails: Iterable[str]) -> None:
    """Assign each of `emails` to the only author whose name it matches, unless they have one."""
    for email in emails:
        local_part = "".join(tokenise_with_pattern(email.partition("@")[0], _LETTERS))
        matches = [author for author in authors if _is_email_for_name(local_part, author["name"])]
        if len(matches) == 1:
            matches[0].setdefault("email", email)


def _is_email_for_name(local_part: str, name: str) -> bool:
    """Return whether `local_part`, the letters before the `@`, is derived from `name`.

    For Ada Crisk, `acrisk`, `adacrisk`, `criska` and `crisk` match. So does a first name alone, if
    it has at least 4 letters.
    """
    parsed_name = parse_name(name)
    words = tokenise_with_pattern(name, _LETTERS)
    family = next((word for word in words if parse_name(word).family == parsed_name.family), "")
    if len(family) > 1 and local_part.endswith(family):
        given_part = local_part.removesuffix(family)
    elif len(family) > 1 and local_part.startswith(family):
        given_part = local_part.removeprefix(family)
    else:
        return len(local_part) > 3 and local_part == parsed_name.first
    if not given_part:
        return True
    if given_part[0] != parsed_name.initial:
        return False
    return (
        len(given_part) <= 3
        or not parsed_name.first
        or given_part[:3] == parsed_name.first[:3]
        or given_part[1] in parsed_name.middle_initials
    )


def extract_emails_from_affiliations(authors: Sequence[AuthorFields]) -> None:
    """Move the e-mail addresses in the affiliations of `authors` to their `email` fields.

    An author's only address is theirs if no other author has it. Other addresses are matched by
    name, because some papers repeat one under every author.
    """
    emails_per_author = [
        identifiers.extract_emails(" ".join(author.get("affiliations", ()))) for author in authors
    ]
    author_counts = Counter(email for emails in emails_per_author for email in set(emails))
    for author, emails in zip(authors, emails_per_author, strict=True):
        if emails:
            author["affiliations"] = [
                _LABELLED_EMAIL.sub("", affiliation) for affiliation in author["affiliations"]
            ]
            if len(emails) == 1 and author_counts[emails[0]] == 1:
                author["email"] = emails[0]
    assigned = {author.get("email") for author in authors}
    assign_emails_by_name(authors, [email for email in author_counts if email not in assigned])
