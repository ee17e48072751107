"""Scoring one table of `id, entity` against another."""

from kbfeedback.errors import InputError
from kbfeedback.evaluation.metrics import ContingencyTable, PrecisionRecall
from kbfeedback.readers import cells
from kbfeedback.readers.columns import NAME_COLUMNS
from kbfeedback.readers.sources import read_source_mentions
from kbfeedback.readers.tables import Source, iter_table_rows
from kbfeedback.text.plurals import format_count
from kbfeedback.utilities.labels import encode_labels


def read_labels(source: Source) -> dict[str, str]:
    """Return the entity label by mention id, for each labelled mention of `source`.

    If `source` has author names, but no ids or no `entity` column, it is parsed as `resolve` would
    parse it, so that its mentions get the same ids.
    """
    rows = list(iter_table_rows(source, ["entity"]))
    has_names = any(column in row for _, row in rows[:1] for column in NAME_COLUMNS)
    has_labels = any("entity" in row for _, row in rows)
    if has_names and not (has_labels and any(cells.parse_text(row.get("id")) for _, row in rows)):
        return {
            mention.id: mention.true_entity_id
            for mention in read_source_mentions(source)
            if mention.true_entity_id
        }
    labels: dict[str, str] = {}
    for location, row in rows:
        mention_id = cells.parse_id(row.get("id"))
        entity = cells.parse_text(row.get("entity"))
        if not mention_id:
            raise InputError(f"{location}: `id` is missing")
        if entity and labels.setdefault(mention_id, entity) != entity:
            raise InputError(
                f"{location}: id {mention_id!r} has two entities, "
                f"{labels[mention_id]!r} and {entity!r}"
            )
    return labels


def score_labels(predicted: dict[str, str], truth: dict[str, str]) -> dict[str, PrecisionRecall]:
    """Return the `pairwise` and `b3` scores of `predicted`, over the mentions that `truth` labels.

    Both arguments map mention ids to entity labels.
    """
    if not truth:
        raise InputError("`truth` has no mention with an entity")
    missing_ids = [mention_id for mention_id in truth if mention_id not in predicted]
    if missing_ids:
        raise InputError(
            f"no predicted entity for {len(missing_ids)} of {format_count(len(truth), 'mention')} "
            f"in `truth`, such as {missing_ids[0]!r}"
        )
    predicted_labels = encode_labels([predicted[mention_id] for mention_id in truth])
    table = ContingencyTable(predicted_labels, encode_labels(list(truth.values())))
    return {"pairwise": table.pairwise, "b3": table.b3}
