"""pandas data frames as raw tables."""

lazy import pandas as pd

from kbfeedback.readers.containers.raw_tables import HeaderScorer, RawTable, has_content


def convert_frame_to_raw_table(frame: pd.DataFrame, score_header: HeaderScorer) -> RawTable | None:
    """Return `frame` as a table, or None if `score_header` rejects its column labels.

    A named index becomes a column. Otherwise an index of strings becomes the column `id`, if there
    is none yet. Missing values become None.
    """
    index_names = [name for name in frame.index.names if name is not None]
    if index_names and set(index_names).isdisjoint(frame.columns):
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string":
        lacks_id_column = score_header([*frame.columns, "id"]) > score_header(list(frame.columns))
        if lacks_id_column:
            frame = frame.reset_index(names="id")
    header = list(frame.columns)
    if not score_header(header):
        return None
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    numbered_rows = ((number, row) for number, row in enumerate(rows, 1) if has_content(row))
    return RawTable("table", header, numbered_rows)
