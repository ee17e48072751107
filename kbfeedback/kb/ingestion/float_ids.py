"""Matching an id that is read as `17` with a stored one that was read as `17.0`."""

from collections.abc import Callable, Collection, Sequence

from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.readers.cells import FLOAT_SUFFIXES
from kbfeedback.records.paper import Paper


def apply_stored_ids(storage: Repositories, records: Sequence[Paper]) -> list[Paper]:
    """Return `records` with `17.0` for each paper or mention id `17` that is stored in that form."""
    paper_ids = _map_float_ids({record.id for record in records}, storage.papers.find_existing_ids)
    mention_ids = _map_float_ids(
        {byline.id for record in records for byline in record.authors},
        storage.mentions.find_existing_ids,
    )

    def convert_record(record: Paper) -> Paper:
        paper_id = paper_ids.get(record.id, record.id)
        authors = []
        for byline in record.authors:
            id = mention_ids.get(byline.id, byline.id)
            if not byline.has_explicit_id and id.startswith(f"{record.id}/"):
                id = paper_id + id.removeprefix(record.id)
            authors.append(byline if id == byline.id else byline._replace(id=id))
        return record._replace(id=paper_id, authors=tuple(authors))

    return list(map(convert_record, records) if paper_ids or mention_ids else records)


def _map_float_ids(
    ids: Collection[str], find_stored: Callable[[Collection[str]], set[str]]
) -> dict[str, str]:
    """Return the stored form of each integer in `ids` that is stored only with a float suffix."""
    id_by_form = {id + suffix: id for id in ids if id.isdecimal() for suffix in FLOAT_SUFFIXES}
    form_by_id = {id_by_form[form]: form for form in sorted(find_stored(id_by_form))}
    stored_as_integer = find_stored(form_by_id)
    return {id: form for id, form in form_by_id.items() if id not in stored_as_integer}
