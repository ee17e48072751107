"""Merging duplicate records into one paper, and applying a revised record to an earlier one."""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from kbfeedback.records.byline_matching import match_bylines
from kbfeedback.records.deduplication import group_records
from kbfeedback.records.mention import Mention, get_paper_mentions
from kbfeedback.records.paper import Byline, Paper, get_name_only_byline
from kbfeedback.text.names import has_fuller_first_name, is_compatible_name

_get_bibliographic_fields = attrgetter(
    "title", "venue", "year", "id", "doi", "ids", "abstract", "keywords", "references"
)


class MergedPaper(NamedTuple):
    """A paper merged from several records, and the mapping of their bylines to its authors."""

    paper: Paper
    byline_indices: list[Sequence[int]]
    """For each record, the index in `paper.authors` of each of its bylines."""


def merge_records(records: Sequence[Paper]) -> MergedPaper:
    """Merge `records` of one paper: the most complete is primary, and the others fill its gaps."""
    if len(records) == 1:
        return MergedPaper(records[0], [range(len(records[0].authors))])
    merge_order = sorted(range(len(records)), key=lambda index: _get_merge_sort_key(records[index]))
    primary_record = records[merge_order[0]]
    authors: list[Byline] = []
    byline_indices: list[Sequence[int]] = [()] * len(records)
    for record_index in merge_order:
        record = records[record_index]
        author_indices = match_bylines(authors, record)
        byline_indices[record_index] = author_indices
        for author_index, byline in zip(author_indices, record.authors, strict=True):
            if author_index < len(authors):
                authors[author_index] = _merge_bylines(authors[author_index], byline)
            else:
                authors.append(byline)
    if primary_record.focus_index is not None and all(byline.position for byline in authors):
        authors, byline_indices = _sort_by_position(authors, byline_indices)
    paper = primary_record._replace(authors=tuple(authors), focus_index=None)
    for record_index in merge_order[1:]:
        record = records[record_index]
        if _get_bibliographic_fields(record) != _get_bibliographic_fields(paper):
            paper = _fill_missing_fields(paper, record)
    # A paper is online first and in print later, and is cited by the later year.
    latest_year = max(record.year or 0 for record in records)
    return MergedPaper(paper._replace(year=latest_year or None), byline_indices)


def _get_merge_sort_key(record: Paper) -> tuple[object, ...]:
    """Return a key that sorts full author lists first, then more authors, then more byline text.

    Title and venue break ties, so that the order of the files does not matter.
    """
    byline_text = "".join([byline.name + "".join(byline.affiliations) for byline in record.authors])
    is_single_mention = record.focus_index is not None
    return is_single_mention, -len(record.authors), -len(byline_text), record.title, record.venue


def _sort_by_position(
    authors: list[Byline], byline_indices: list[Sequence[int]]
) -> tuple[list[Byline], list[Sequence[int]]]:
    """Return `authors` sorted by `position`, and `byline_indices` remapped to that order."""
    order = sorted(range(len(authors)), key=lambda index: authors[index].position or 0)
    new_index_by_old = {old_index: new_index for new_index, old_index in enumerate(order)}
    remapped_indices: list[Sequence[int]] = [
        [new_index_by_old[index] for index in indices] for indices in byline_indices
    ]
    return [authors[index] for index in order], remapped_indices


def drop_truncated_name(old: Paper, new: Paper) -> Paper:
    """Return `new` without its last author, if that is only the start of the name in `old`."""
    index = len(new.authors) - 1
    if not 0 < index < len(old.authors):
        return new
    old_name = old.authors[index].name
    new_name = new.authors[index].name
    if old_name.startswith(new_name) and not is_compatible_name(old_name, new_name):
        return new._replace(authors=new.authors[:index])
    return new


def find_unlisted_ids(old: Paper, new: Paper) -> set[str]:
    """Return the ids of the mentions of `old` that match no author of `new`."""
    matched_indices = set(match_bylines(old.authors, new))
    return {
        byline.id
        for index, byline in enumerate(old.authors)
        if byline.id and index not in matched_indices
    }


def apply_revision(old: Paper, new: Paper, *, remove_unlisted: bool = False) -> Paper:
    """Return `old` with the non-empty fields and the bylines of its revision `new` applied.

    A mention of `old` that `new` does not list stays, unless `remove_unlisted` is set.
    """
    author_indices = match_bylines(old.authors, new)
    reserved_ids = set() if remove_unlisted else find_unlisted_ids(old, new)
    bylines = _revise_bylines(old.authors, new.authors, author_indices, reserved_ids)
    paper = _fill_missing_fields(new, old)
    if remove_unlisted:
        return paper._replace(authors=tuple(bylines))

    # An unlisted coauthor that is not a mention stays only if `new` lists no coauthors.
    lists_all_authors = new.focus_index is None or len(new.authors) > 1
    author_by_index = {
        index: byline
        for index, byline in enumerate(old.authors)
        if byline.id or not lists_all_authors
    }
    author_by_index |= dict(zip(author_indices, bylines, strict=True))
    authors = tuple(author_by_index[index] for index in sorted(author_by_index))
    if new.focus_index is None and new.id:  # the positions in `new` count only the listed authors
        authors = tuple(
            byline._replace(position=position) for position, byline in enumerate(authors, 1)
        )
    mention_indices = [index for index, byline in enumerate(authors) if byline.id]
    is_single_mention = old.focus_index is not None and len(mention_indices) == 1
    return paper._replace(
        authors=authors,
        focus_index=mention_indices[0] if is_single_mention else None,
        id=old.id or new.id,
        format=old.format,
    )


def _revise_bylines(
    old_bylines: Sequence[Byline],
    new_bylines: Sequence[Byline],
    old_indices: Sequence[int],
    reserved_ids: set[str],
) -> list[Byline]:
    """Return `new_bylines`, each completed from its match in `old_bylines`, with distinct ids.

    `old_indices` is the result of `match_bylines`. A generated id stays with its author, even if
    the author order or the parse of the name has changed. Other ids avoid `reserved_ids`.
    """
    bylines = list(new_bylines)
    retained_ids: dict[int, str] = {}
    for index, old_index in enumerate(old_indices):
        if old_index >= len(old_bylines):
            continue
        old_byline = old_bylines[old_index]
        byline = _merge_bylines(bylines[index], old_byline, is_revision=True)
        bylines[index] = byline
        has_explicit_id = old_byline.has_explicit_id or byline.has_explicit_id
        if (
            old_byline.id
            and not has_explicit_id
            and is_compatible_name(old_byline.name, byline.name)
        ):
            retained_ids[index] = old_byline.id
    used_ids = reserved_ids.union(retained_ids.values())
    for index, byline in enumerate(bylines):
        if index in retained_ids:
            bylines[index] = byline._replace(id=retained_ids[index])
        elif byline.id:
            bylines[index] = byline._replace(id=_allocate_id(byline.id, used_ids))
    return bylines


def _allocate_id(preferred_id: str, used_ids: set[str]) -> str:
    """Add to `used_ids`, and return, `preferred_id` or its first unused variant `~2`, `~3`, ..."""
    id = preferred_id
    suffix_number = 1
    while id in used_ids:
        suffix_number += 1
        id = f"{preferred_id.partition('~')[0]}~{suffix_number}"
    used_ids.add(id)
    return id


def _fill_missing_fields(paper: Paper, other: Paper) -> Paper:
    """Return `paper` with its empty fields taken from `other`, and the ids and references of both."""
    return paper._replace(
        title=paper.title or other.title,
        venue=paper.venue or other.venue,
        year=paper.year or other.year,
        id=paper.id or other.id,
        doi=paper.doi or other.doi,
        ids=_concatenate_unique(paper.ids, other.ids),
        abstract=paper.abstract or other.abstract,
        keywords=paper.keywords or other.keywords,
        references=_concatenate_unique(paper.references, other.references),
    )


def _concatenate_unique[T](first: Iterable[T], second: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _merge_bylines(byline: Byline, other: Byline, *, is_revision: bool = False) -> Byline:
    """Return `byline` completed with the values that only `other` has, such as a full first name.

    If `is_revision`, `byline` revises `other`, but a coauthor without an id never renames a mention.
    Otherwise, rows that repeat a mention without a position accumulate their affiliations.
    """
    if other is get_name_only_byline(byline.name) and not is_revision:  # `other` adds nothing
        return byline
    use_other_name = has_fuller_first_name(other.name, byline.name)
    if is_revision:
        if other.id and not byline.id:
            use_other_name = True
        elif use_other_name:
            use_other_name = is_compatible_name(byline.name, other.name)
    if is_revision or byline.position:
        affiliations = byline.affiliations or other.affiliations
    else:
        affiliations = _concatenate_unique(byline.affiliations, other.affiliations)
    id_source = byline if byline.id else other
    return Byline(
        other.name if use_other_name else byline.name,
        id_source.id,
        byline.position or other.position,
        affiliations,
        byline.email or other.email,
        byline.orcid or other.orcid,
        byline.author_id or other.author_id,
        byline.is_group or other.is_group,
        id_source.has_explicit_id,
    )


class MentionCollection(NamedTuple):
    """The mentions of some records, before and after duplicate papers are merged."""

    paper_count: int
    merged_mentions: list[Mention]
    """One for each byline of a merged paper that some record has as a mention."""
    source_mentions: list[Mention]
    """Each mention as its record has it, in input order."""
    merged_indices: list[int]
    """For each of `source_mentions`, its index in `merged_mentions`."""
    record_mention_counts: list[int]
    """For each record, its number of `source_mentions`."""


def collect_mentions(records: Sequence[Paper]) -> MentionCollection:
    """Merge the duplicates among `records`, and map each record's mentions to the merged ones."""
    mentions_by_record = list(map(get_paper_mentions, records))
    merged_mentions: list[Mention] = []
    merged_indices_by_record: list[Iterable[int]] = [()] * len(records)
    groups = group_records(records)
    for group in groups:
        offset = len(merged_mentions)
        if len(group) == 1:
            paper_mentions = mentions_by_record[group[0]]
            merged_indices_by_record[group[0]] = range(offset, offset + len(paper_mentions))
        else:
            paper, byline_indices = merge_records([records[index] for index in group])
            paper_mentions = get_paper_mentions(paper)
            merged_index_by_author = {
                mention.byline_index: index for index, mention in enumerate(paper_mentions, offset)
            }
            for record_index, author_indices in zip(group, byline_indices, strict=True):
                merged_indices_by_record[record_index] = [
                    merged_index_by_author[author_indices[mention.byline_index]]
                    for mention in mentions_by_record[record_index]
                ]
        merged_mentions += paper_mentions
    return MentionCollection(
        paper_count=len(groups),
        merged_mentions=merged_mentions,
        source_mentions=list(chain.from_iterable(mentions_by_record)),
        merged_indices=list(chain.from_iterable(merged_indices_by_record)),
        record_mention_counts=list(map(len, mentions_by_record)),
    )
