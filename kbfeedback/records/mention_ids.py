"""Generating ids for mentions whose source gives none.

Stored corrections refer to these ids, so the way that they are generated must not change.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from kbfeedback.records.mention import Mention, get_content_sort_key
from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.names import parse_name
from kbfeedback.text.words import extract_words
from kbfeedback.utilities.memory import new_tuple

_REPEAT_SUFFIX = re.compile(r"~\d+")
_NON_ALPHANUMERIC = re.compile(r"[\W_]")
_extract_words_cached = lru_cache(maxsize=256)(extract_words)


def assign_mention_ids(records: Sequence[Paper]) -> list[Paper]:
    """Return `records` with an id on every byline that is a mention.

    A missing id becomes `<record id>/<canopy>`, or a content digest if the record has no id.
    Repeated ids get the suffixes `~2`, `~3`, ...
    """
    ids_by_record = list(map(_generate_missing_ids, records))
    digest_ids: list[tuple[int, int, str]] = []  # record index, byline index, id
    id_counts_by_paper: dict[tuple[str, str], dict[str, int]] = {}
    for record_index, (record, ids) in enumerate(zip(records, ids_by_record, strict=True)):
        if not record.id:
            digest_ids += [(record_index, byline_index, id) for byline_index, id in ids.items()]
            continue
        if record.focus_index is not None:
            # The rows of one paper's mentions are numbered together, as its author list would be.
            id_counts = id_counts_by_paper.setdefault((record.source, record.id), {})
        elif len(set(ids.values())) < len(ids):
            id_counts = {}
        else:
            continue
        ids_by_record[record_index] = {
            byline_index: make_unique_id(id, id_counts) for byline_index, id in ids.items()
        }

    # Equal digests are numbered in content order, so that the order of the rows does not matter.
    digest_counts = Counter([id for _, _, id in digest_ids])
    collisions = [
        (record_index, Mention(id, records[record_index], byline_index))
        for record_index, byline_index, id in digest_ids
        if digest_counts[id] > 1
    ]
    collisions.sort(key=lambda collision: get_content_sort_key(collision[1]))
    id_counts = {}
    for record_index, mention in collisions:
        ids_by_record[record_index][mention.byline_index] = make_unique_id(mention.id, id_counts)
    return list(map(replace_byline_ids, records, ids_by_record, strict=True))


def _generate_missing_ids(record: Paper) -> dict[int, str]:
    """Return an id for each mention of `record` that has none, by byline index. Ids may repeat."""
    bylines = enumerate(record.authors)
    if record.focus_index is not None:
        bylines = enumerate([record.authors[record.focus_index]], record.focus_index)
    if record.id:
        return {
            index: f"{record.id}/{parse_name(byline.name).canopy}"
            for index, byline in bylines
            if not byline.id
        }
    return {
        index: compute_digest_id(Mention("", record, index))
        for index, byline in bylines
        if not byline.id
    }


def get_unsuffixed_ids(record: Paper) -> list[str]:
    """Return the id of `record` and its given and generated mention ids, without any `~2` suffix.

    Two records whose ids can collide have one of these in common.
    """
    given_ids = [byline.id for byline in record.authors]
    ids = [record.id, *given_ids, *_generate_missing_ids(record).values()]
    return [_REPEAT_SUFFIX.sub("", id) if "~" in id else id for id in ids if id]


def replace_byline_ids(record: Paper, ids: dict[int, str]) -> Paper:
    """Return `record` with the mention ids in `ids`, which is keyed by byline index."""
    if not ids:
        return record
    authors = list(record.authors)
    for index, id in ids.items():  # `new_tuple` is faster than `_replace`
        name, _, *other_fields = authors[index]
        authors[index] = new_tuple(Byline, (name, id, *other_fields))
    return new_tuple(Paper, (tuple(authors), *record[1:]))


def compute_digest_id(mention: Mention) -> str:
    """Return an id that is a hash of the normalised name, title, year and venue of `mention`.

    Coauthors and affiliation replace a missing title. Different mentions can have the same digest,
    so it never proves that two are the same.
    """
    paper = mention.paper
    name_words = _NON_ALPHANUMERIC.sub(" ", mention.name.casefold()).split()
    paper_terms = _extract_words_cached(paper.title)
    if not paper_terms:
        paper_terms = [*sorted(mention.coauthors), mention.affiliation]
    venue_words = _extract_words_cached(paper.venue)
    content = "\n".join([*name_words, *paper_terms, str(paper.year), *venue_words])
    return "m" + hashlib.blake2b(content.encode(), digest_size=8).hexdigest()


def get_paper_label(paper: Paper) -> str:
    """Return the label of `paper` in output tables: its id, or else its DOI, or else a digest."""
    if paper.id or paper.doi:
        return paper.id or paper.doi
    content = repr((paper.title, paper.year, sorted([byline.name for byline in paper.authors])))
    return "p" + hashlib.blake2b(content.encode(), digest_size=8).hexdigest()


def make_unique_id(id: str, id_counts: dict[str, int]) -> str:
    """Count `id` in `id_counts`, and return it, with `~2`, `~3`, ... from its second occurrence."""
    count = id_counts.get(id, 0) + 1
    id_counts[id] = count
    return id if count == 1 else f"{id}~{count}"
