"""The results directory of a data set: episodes in `trials.csv`, and metadata in `run.json`."""

import json
import logging
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kbfeedback.errors import InputError
from kbfeedback.experiments.config import Deviations
from kbfeedback.utilities.csv_output import to_csv, unescape_formula
from kbfeedback.utilities.files import write_atomically

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
KEY_COLUMNS = ["canopy", "experiment", "scheme", "strategy", "trial"]
COLUMN_TYPES = {
    "dataset": str,
    **dict.fromkeys(KEY_COLUMNS[:-1], str),
    "trial": int,
    "rounds": int,
    "converged": bool,
    "initial_edits": int,
    "initial_f1": float,
    "settings": str,
    "model": str,
    "f1_curve": str,
}
CHECKPOINT_ROUNDS = (
    *(0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 80, 100, 130, 160, 200, 250, 300, 400),
    *(step * scale for scale in (100, 1000, 10_000) for step in (5, 7, 10, 15, 20, 30)),
)
"""The rounds after which `f1_curve` records the pairwise F1, up to the end of the episode."""

_FIRST_DATA_ROW = 2
"""Row numbers in error messages start at 1, and count the header."""


def _declare_key(key: str) -> Any:
    """Return the metadata that stores a field of `RunMetadata` under `key` in `run.json`."""
    return Field(validation_alias=key, serialization_alias=key)


class RunMetadata(BaseModel):
    """The content of `run.json`: the data, settings and models that produced `trials.csv`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    version: Annotated[int, _declare_key("version")] = FORMAT_VERSION
    dataset: Annotated[str, _declare_key("dataset")]
    settings: Annotated[str, _declare_key("settings")]
    """A digest of the data, the folds, the training settings, the deviations, the seed and the cap."""
    seed: Annotated[int, _declare_key("seed")]
    cap: Annotated[int, _declare_key("cap")]
    deviations: Annotated[list[str], _declare_key("deviations")] = list(Deviations.model_fields)
    """The enabled deviations. Format 1 does not store them, and had all of them enabled."""
    ambiguous_title_count: Annotated[int, _declare_key("look_alikes")]
    """The result of `Dataset.count_ambiguous_titles`."""
    mentions: Annotated[dict[str, int], _declare_key("mentions")]
    """The mention count of each canopy that is in a fold."""
    models: Annotated[dict[int, str], _declare_key("models")]
    """The model fingerprint of each fold."""

    def is_compatible_with(self, other: RunMetadata) -> bool:
        """Return whether both runs have the same settings, and the same model in each shared fold."""
        shared_folds = self.models.keys() & other.models.keys()
        return self.settings == other.settings and all(
            self.models[fold] == other.models[fold] for fold in shared_folds
        )


def read_results(directory: Path) -> tuple[RunMetadata, pd.DataFrame]:
    """Return the metadata and the episodes stored in `directory`.

    Raise `InputError` if they are missing, corrupt, in a newer format, or inconsistent.
    """
    trials_path = directory / "trials.csv"
    if not trials_path.exists():
        raise InputError(f"{trials_path}: no trials yet; run kbfeedback simulate first")
    try:
        content = json.loads((directory / "run.json").read_bytes())
        if content["version"] > FORMAT_VERSION:
            raise InputError(
                f"{directory}: results format {content['version']} requires a newer release; "
                f"this one reads up to format {FORMAT_VERSION}"
            )
        run = RunMetadata.model_validate(content)
        rows = pd.read_csv(
            trials_path, usecols=list(COLUMN_TYPES), dtype=COLUMN_TYPES, keep_default_na=False
        )
    except InputError:
        raise
    except (ValueError, ValidationError, LookupError, TypeError) as error:
        raise InputError(
            f"{directory}: trials.csv or run.json is corrupt ({error!s:.200})"
        ) from None
    for column in ("dataset", "canopy"):
        rows[column] = rows[column].map(unescape_formula)
    is_invalid = (
        (rows.settings != run.settings)
        | (rows.dataset != run.dataset)
        | ~rows.model.isin(list(run.models.values()))
        | rows.duplicated(KEY_COLUMNS)
    )
    if is_invalid.any():
        raise InputError(
            f"{trials_path}, row {is_invalid.argmax() + _FIRST_DATA_ROW}: duplicates an episode, "
            "or comes from other data, models or settings than those in run.json"
        )
    return run, rows


def write_results(directory: Path, run: RunMetadata, rows: pd.DataFrame) -> None:
    """Write `run` to `run.json` and the sorted `rows` to `trials.csv`, each atomically."""
    columns = list(COLUMN_TYPES)
    sorted_rows = rows.sort_values(KEY_COLUMNS)[columns]
    write_atomically(directory / "run.json", run.model_dump_json(indent=1) + "\n")
    write_atomically(directory / "trials.csv", to_csv(columns, sorted_rows.itertuples(index=False)))


def find_unused_archive_directory(directory: Path) -> Path:
    """Return the first path `earlier-N` in `directory` that does not exist."""
    candidates = (directory / f"earlier-{number}" for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def load_or_archive_results(directory: Path, run: RunMetadata) -> pd.DataFrame:
    """Return the episodes in `directory` that `run` can extend, which may be none.

    If the stored run is compatible, add its models to `run.models`. Otherwise move the stored
    results to an archive directory.
    """
    trials_path = directory / "trials.csv"
    if trials_path.exists():
        stored_run, rows = read_results(directory)
        if run.is_compatible_with(stored_run):
            run.models = dict(sorted((stored_run.models | run.models).items()))
            return rows
        archive_directory = find_unused_archive_directory(directory)
        write_results(archive_directory, stored_run, rows)
        trials_path.unlink()
        log.warning(
            "The rows in %s came from other data, models or settings; moved to %s.",
            directory,
            archive_directory,
        )
    return pd.DataFrame(columns=list(COLUMN_TYPES)).astype(COLUMN_TYPES)
