"""The functions of the Python API. They take paths or data frames, and return data frames.

Each raises `kbfeedback.InputError` for an invalid argument or invalid input data.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kbfeedback.evaluation.table_comparison import read_labels, score_labels
from kbfeedback.readers.sources import combine_source_records, read_sources
from kbfeedback.readers.tables import Source
from kbfeedback.records.mention import Mention
from kbfeedback.records.merging import collect_mentions
from kbfeedback.scoring.model_file import Model, load_model
from kbfeedback.utilities.files import PathLike, select_output_format
from kbfeedback.utilities.parallel import WorkerConfig
from kbfeedback.writers import tables
lazy from kbfeedback.datasets.catalogue import load_labelled_mentions
lazy from kbfeedback.entity_linking.methods import LINK_COLUMNS, Linker, encode_links
lazy from kbfeedback.entity_linking.records import read_linking_records
lazy from kbfeedback.entity_linking.settings import load_method_settings
lazy from kbfeedback.experiments.config import get_results_directory, load_config
lazy from kbfeedback.experiments.simulation.grid import run_simulation
lazy from kbfeedback.experiments.sweep import load_sweep_points, run_sweep
lazy from kbfeedback.pipeline.tables import open_resolved_table
lazy from kbfeedback.training.resolver import train_model

_LEADING_COLUMNS = "id name coauthors title venue year affiliation canopy entity".split()
_EXTRA_COLUMNS = ("coauthors", "canopy", "abstract", "keywords", "references")
"""The columns that a frame of mentions has in addition to those of `resolve --details`."""


def _to_source_list(source: Source | Sequence[PathLike]) -> Sequence[Any]:
    """Return `source` if it is a list of paths, else `[source]`: a list of rows is one source."""
    if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
        return source
    return [source]


def _is_path(value: object) -> bool:
    """Return whether `value` is a path object, or a string that names an existing path."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.exists(value))  # noqa: PTH110


def _to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _format_extra_cells(mention: Mention) -> tuple[str, ...]:
    """Return the values of `_EXTRA_COLUMNS` for `mention`."""
    paper = mention.paper
    return (
        "; ".join(mention.coauthors),
        mention.true_canopy,
        paper.abstract,
        "; ".join(paper.keywords),
        "; ".join(paper.references),
    )


def _build_full_mentions_table(mentions: Sequence[tables.AssignedMention]) -> tables.OutputTable:
    """Return the table of `resolve --details`, extended with `_EXTRA_COLUMNS`."""
    header, rows = tables.build_mentions_table(mentions)
    extended_rows = (
        (*row, *_format_extra_cells(mention.source_mention))
        for row, mention in zip(rows, mentions, strict=True)
    )
    return tables.OutputTable([*header, *_EXTRA_COLUMNS], extended_rows)


def _to_mentions_frame(table: tables.OutputTable) -> pd.DataFrame:
    """Return `table` as a frame that starts with `_LEADING_COLUMNS`."""
    return table.to_frame()[list(dict.fromkeys([*_LEADING_COLUMNS, *table.header]))]


def read(source: Source | Sequence[PathLike], problems: PathLike | None = None) -> pd.DataFrame:
    """Parse `source` as `resolve` does, without clustering it.

    Args:
        source: A file in any supported format, a list of such files, a data frame, or a list of
            dicts. A table has one mention or one paper in each row.
        problems: A CSV file in which to list the invalid records.

    Returns:
        One row for each mention. The columns are `id`, `name`, `coauthors`, `title`, `venue`,
        `year`, `affiliation`, `canopy` and `entity`, then the other columns of
        `kbfeedback resolve --details`, then `abstract`, `keywords` and `references`. `canopy` and
        `entity` are the labels in `source`, if it has any.
    """
    select_output_format(problems, "csv")
    records = combine_source_records(read_sources(_to_source_list(source), problems))
    collected = collect_mentions(records)
    mentions = [
        tables.AssignedMention(mention, collected.merged_mentions[index], mention.true_entity_id)
        for mention, index in zip(collected.source_mentions, collected.merged_indices, strict=True)
    ]
    return _to_mentions_frame(_build_full_mentions_table(mentions))


def resolve(
    source: Source | Sequence[PathLike],
    model: Model | PathLike | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    table: str = "mentions",
    problems: PathLike | None = None,
    threshold: float | None = None,
    ignore_ids: bool = False,
) -> pd.DataFrame:
    """Cluster the author mentions in `source` into entities, one for each person.

    Args:
        source: A file in any supported format, a list of such files, a data frame, or a list of
            dicts. A paper that occurs more than once counts once.
        model: A result of `train`, or the path of a saved model. None selects the bundled model.
        jobs: The number of local processes. None means one for each core.
        scheduler: The address of a Dask scheduler, whose workers replace the local processes.
        table: The table to return: `mentions`, `people`, `papers` or `coauthors`.
        problems: A CSV file in which to list the invalid records and rejected identifiers.
        threshold: Merge two clusters if they are one person with at least this probability, which
            is strictly between 0 and 1. Higher favours precision, and lower favours recall. None
            keeps the model's threshold.
        ignore_ids: Whether to ignore the sources' author ids. ORCIDs are still used.

    Returns:
        For `mentions`, the frame of `read` without `canopy`, and with the inferred entity id in
        `entity`. For another `table`, the columns that `kbfeedback resolve --table` writes.
    """
    tables.validate_table_name(table)
    select_output_format(problems, "csv")
    if not isinstance(model, Model):
        model = load_model(_to_optional_path(model))
    model = model.replace_threshold(threshold)
    with open_resolved_table(
        _to_source_list(source),
        model,
        WorkerConfig(jobs, scheduler),
        _build_full_mentions_table if table == "mentions" else table,
        problems,
        include_source_ids=not ignore_ids,
    ) as (output_table, _):
        if table == "mentions":
            return _to_mentions_frame(output_table).drop(columns="canopy")
        return output_table.to_frame()


def evaluate(predicted: Source, truth: Source) -> pd.DataFrame:
    """Score a clustering against the true one, over the mentions that `truth` labels.

    Args:
        predicted: A file, data frame or list of dicts with the columns `id` and `entity`, such as
            the result of `resolve`. It must cover every mention that `truth` labels.
        truth: The true entities, in the same form. Mentions with names but without ids get the ids
            that `resolve` assigns to them.

    Returns:
        A frame with the rows `pairwise` and `b3`, and the columns `precision`, `recall` and `f1`.
    """
    scores = score_labels(read_labels(predicted), read_labels(truth))
    rows = [(score.precision, score.recall, score.f1) for score in scores.values()]
    return pd.DataFrame(rows, index=list(scores), columns=["precision", "recall", "f1"])


def train(
    data: Source, config: PathLike | None = None, jobs: int | None = 1, labels: str = "entity"
) -> Model:
    """Train a model for `resolve` on labelled mentions.

    Args:
        data: The name of a data set, a file, a data frame, or a list of dicts. Some mentions may
            be unlabelled.
        config: A YAML file that overrides the default settings.
        jobs: The number of local processes. None means one for each core.
        labels: The author field that contains the label: `entity`, `orcid` or `author_id`.

    Returns:
        The model. Pass it to `resolve`, or store it with its method `save(path)`.
    """
    name_or_path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    loaded_config = load_config(name_or_path, _to_optional_path(config))
    mentions = load_labelled_mentions(data, labels, loaded_config.synthetic_seed)
    return train_model(mentions, loaded_config.training, WorkerConfig(jobs)).model


def simulate(
    data: PathLike | None = None,
    config: PathLike | None = None,
    results: PathLike | None = None,
    canopies: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: object,
) -> pd.DataFrame:
    """Count the rounds of simulated feedback that each strategy needs to reach the true entities.

    Args:
        data: The name of a data set, a fully labelled mention file, or a Rexa directory or
            archive. None selects the config's, else `rexa` if fetched, else `rexa-synthetic`.
        config: A YAML file that overrides the default settings.
        results: The directory for `trials.csv` and the trained models, both of which later runs
            reuse. The default is `results/<data set>`.
        canopies: The names of the canopies to simulate. By default, the config selects them.
        jobs: The number of local processes. None means one for each core.
        scheduler: The address of a Dask scheduler, whose workers replace the local processes.
        **settings: Overrides of the keys under `simulation:` in a config: `trials`, `seed`, `cap`
            (the maximum number of rounds), `experiments`, `schemes` and `strategies`.

    Returns:
        One row for each episode, identified by `canopy`, `experiment`, `scheme`, `strategy` and
        `trial`, with `rounds`, `converged`, `initial_edits`, `initial_f1` and `f1_curve`.
    """
    name_or_path = None if data is None else os.fspath(data)
    loaded_config = load_config(name_or_path, _to_optional_path(config), **settings)
    results_directory = get_results_directory(_to_optional_path(results), loaded_config)
    workers = WorkerConfig(jobs, scheduler)
    _, episodes = run_simulation(loaded_config, results_directory, canopies, workers)
    return episodes


def sweep(
    config: PathLike,
    data: PathLike | Sequence[PathLike] = (),
    results: PathLike | None = None,
    canopies: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: object,
) -> pd.DataFrame:
    """Run `simulate` for every combination of the settings that `config` lists.

    Args:
        config: A YAML file with the key `sweep:`, `variants:`, or both.
        data: One data set or several, each as for `simulate`. By default, the config selects it.
        results: The directory for `sweep.csv`, `sweep.md`, `sweep.tex`, `sweep-trials.csv` and the
            trained models. The default is `results/<name of config without its extension>`.
        canopies: The names of the canopies to simulate. Each data set runs those that it has. By
            default, the config selects them.
        jobs: The number of local processes. None means one for each core.
        scheduler: The address of a Dask scheduler, whose workers replace the local processes.
        **settings: As for `simulate`. They must not override a key that `config` varies.

    Returns:
        One row for each combination and experiment. The columns are `dataset`, `variant` if there
        are variants, the swept settings, `experiment`, `trials`, `initial_f1`, the means
        `<strategy>_converged` and `<strategy>_rounds`, and the results of `fm` against the paper's
        baselines: `wins`, `ties`, `losses`, `significant_wins` and `significant_losses`.
    """
    datasets = [data] if isinstance(data, str | os.PathLike) else data
    points = load_sweep_points(Path(config), [os.fspath(name) for name in datasets], **settings)
    results_directory = Path(results or Path("results", Path(config).stem))
    return run_sweep(points, results_directory, canopies, WorkerConfig(jobs, scheduler))


def link(
    mentions: Source,
    pages: Source | None = None,
    method: str = "joint",
    passes: int = 1,
    seed: int = 0,
    store: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    config: PathLike | None = None,
) -> pd.DataFrame:
    """Link each mention to the page of a known entity, or cluster it into a new entity.

    Args:
        mentions: A file, data frame or list of dicts with the fields `id`, `name` and `context`,
            and optionally `aliases` and `mentions`.
        pages: The known entities, in the same form. None means that there are none.
        method: `joint`, `linking`, `streaming`, `string-match` or `dirichlet`.
        passes: The number of passes of the method `streaming`.
        seed: The random seed.
        store: A SQLite file or PostgreSQL URL in which the method `joint` stores its trees.
        jobs: The number of workers of the method `joint`.
        scheduler: The address of a Dask scheduler for the method `joint`. It requires a `store`
            that all workers can reach.
        config: A YAML file that overrides the default settings of the methods.

    Returns:
        One row for each mention, with `id`, `entity` and `page`. `page` is empty for a new entity.
    """
    linker = Linker(read_linking_records(mentions), read_linking_records(pages))
    settings = load_method_settings(_to_optional_path(config))
    workers = WorkerConfig(jobs, scheduler)
    links = linker.link_mentions(method, settings, seed, passes, store, workers)
    return pd.DataFrame(encode_links(links), columns=list(LINK_COLUMNS))
