"""Tables 1 to 3 of Wick et al. (2013) on other Wikipedia links, and two additional tables."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from pydantic import PositiveInt

from kbfeedback.entity_linking.methods import LINKING_METHODS, Link, Linker
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.entity_linking.settings import MethodSettings
from kbfeedback.errors import make_unknown_value_error
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.experiments.linking import datasets
from kbfeedback.experiments.linking.datasets import LinkingDataset
from kbfeedback.experiments.reporting.report_rendering import (
    ReportCell,
    ReportDocument,
    ReportTable,
    format_number,
    render_latex,
    render_markdown,
)
from kbfeedback.readers.yaml_settings import (
    CONFIG_DIRECTORY,
    Settings,
    merge_and_validate_settings,
    read_yaml,
)
from kbfeedback.utilities.csv_output import to_csv
from kbfeedback.utilities.files import write_atomically
from kbfeedback.utilities.labels import encode_labels
from kbfeedback.utilities.parallel import WorkerConfig

DATA_DISCLAIMER = "This is not the paper's data."

METHODS_TABLE = 1
WITHHELD_PAGES_TABLE = 2
ADDED_MENTIONS_TABLE = 3
ALIASES_TABLE = 4
DISCOVERY_TABLE = 5

METRIC_COLUMNS = ["pairwise_f1", "link_accuracy"]
TRIAL_COLUMNS = ["table", "set", "row", "method", "seed", *METRIC_COLUMNS]

type _TrialRow = tuple[int, str, str, str, int, float, float]
"""The values of `TRIAL_COLUMNS`."""
type _TableRow = list[str | ReportCell]

_ROW_HEADING_AND_CAPTION_BY_TABLE = {
    WITHHELD_PAGES_TABLE: ("Pages withheld", "Pairwise F1 as pages are withheld."),
    ADDED_MENTIONS_TABLE: (
        "Seed + additional mentions",
        "Pairwise F1 on a fixed half of the mentions, as more are added.",
    ),
    ALIASES_TABLE: (
        "Aliases",
        "Pairwise F1 on half of the documents. The other half's anchors are the aliases.",
    ),
    DISCOVERY_TABLE: (
        "Mentions",
        "Pairwise F1 of discovery without pages. String match puts all in one entity.",
    ),
}


class LinkingConfig(Settings):
    """The experiments to run. Field names are the keys of `configs/linking-experiments.yaml`."""

    seeds: PositiveInt
    """The number of seeds for each run."""
    development: tuple[str, ...]
    """The datasets on which the settings were tuned."""
    test: tuple[str, ...]
    """The datasets of Tables 1 to 3."""
    passes: tuple[PositiveInt, ...]
    """The pass counts of the streaming method."""
    withheld: PositiveInt
    """The number of largest entities whose pages Table 2 withholds, one at a time."""
    aliases: tuple[str, ...]
    """The datasets of Table 4."""
    words: tuple[str, ...]
    """The CoarseWSD-20 words of Table 5."""
    entities: dict[str, tuple[str, ...]]
    """The page titles of each OTT-QA dataset."""

    def load_dataset(self, name: str) -> LinkingDataset:
        """Load the dataset `name`: a key of `entities`, `nicknames`, or a word that has pages."""
        if name in self.entities:
            return datasets.load_table_cell_dataset(self.entities[name])
        if name == "nicknames":
            used_titles = {title for titles in self.entities.values() for title in titles}
            return datasets.load_nickname_dataset(excluded_titles=used_titles)
        if name in datasets.SENSE_TITLES_BY_WORD:
            return datasets.load_word_sense_dataset(name)
        valid_names = [*self.entities, "nicknames", *datasets.SENSE_TITLES_BY_WORD]
        raise make_unknown_value_error("dataset", name, valid_names)


def load_linking_config(path: Path | None = None) -> LinkingConfig:
    """Return the default experiments, overridden by the YAML file `path` if it is given."""
    paths = [CONFIG_DIRECTORY / "linking-experiments.yaml"]
    if path:
        paths.append(path)
    return merge_and_validate_settings(LinkingConfig, list(map(read_yaml, paths)), str(paths[-1]))


class LinkingScores(NamedTuple):
    """The two metrics of Wick et al., each between 0 and 1."""

    pairwise_f1: float
    link_accuracy: float


def evaluate_links(
    links: Sequence[Link], mentions: Sequence[LinkingRecord], pages: Sequence[LinkingRecord]
) -> LinkingScores:
    """Score the first `len(mentions)` of `links` against the true entities of `mentions`.

    A mention whose true entity is not among `pages` is correct if it has no link.
    """
    links = links[: len(mentions)]
    true_entity_ids = [mention.true_entity_id for mention in mentions]
    contingency_table = ContingencyTable(
        encode_labels([link.entity_id for link in links]), encode_labels(true_entity_ids)
    )
    page_ids = {page.id for page in pages}
    correct_count = sum(
        link.page_id == (entity_id if entity_id in page_ids else "")
        for link, entity_id in zip(links, true_entity_ids, strict=True)
    )
    return LinkingScores(contingency_table.pairwise.f1, correct_count / len(mentions))


class LinkingRun(NamedTuple):
    """One method on one dataset, for one row of a table. It is repeated for each seed."""

    table_number: int
    dataset_name: str
    row_label: str
    method: str
    dataset: LinkingDataset
    pass_count: int = 1
    scored_mention_count: int | None = None
    """Only this many leading mentions are scored. None means all."""

    @property
    def key(self) -> tuple[int, str, str, str]:
        """The leading values of the run's trial rows, which identify it."""
        return self.table_number, self.dataset_name, self.row_label, self.method


def run_experiments(
    config: LinkingConfig, settings: MethodSettings, output_directory: Path, workers: WorkerConfig
) -> str:
    """Write `trials.csv`, `report.tex` and `report.md` to `output_directory`, and return the Markdown."""
    runs = list(_iter_runs(config))
    run_trials = partial(_run_trials, settings=settings, seed_count=config.seeds)
    rows_by_key = {
        run.key: rows for run, rows in workers.run_tasks(run_trials, runs, "Linking experiments")
    }
    ordered_rows = [row for run in runs for row in rows_by_key[run.key]]
    trials = pd.DataFrame(ordered_rows, columns=TRIAL_COLUMNS).round(5)
    document = ReportDocument(
        "Joint linking and discovery",
        [_describe_error_reduction(trials)],
        list(_iter_report_tables(config, trials)),
    )
    markdown = render_markdown(document)
    trials_csv = to_csv(TRIAL_COLUMNS, trials.itertuples(index=False))
    write_atomically(output_directory / "trials.csv", trials_csv)
    write_atomically(output_directory / "report.tex", render_latex(document))
    write_atomically(output_directory / "report.md", markdown)
    return markdown


def _iter_runs(config: LinkingConfig) -> Iterator[LinkingRun]:
    """Yield the runs of all tables, in the order of `trials.csv`."""
    for name in config.test:
        dataset = config.load_dataset(name)
        yield from _iter_method_runs(config, name, dataset)
        yield from _iter_withheld_page_runs(config, name, dataset)
        yield from _iter_added_mention_runs(name, dataset)
    for name in config.aliases:
        yield from _iter_alias_runs(config, name, config.load_dataset(name))
    for word in config.words:
        dataset = datasets.load_word_sense_dataset(word)._replace(pages=[])
        for method in ("joint", "string-match"):
            yield LinkingRun(DISCOVERY_TABLE, word, str(len(dataset.mentions)), method, dataset)


def _iter_method_runs(
    config: LinkingConfig, name: str, dataset: LinkingDataset
) -> Iterator[LinkingRun]:
    """Yield the runs of Table 1: every method on the whole `dataset`."""
    yield LinkingRun(METHODS_TABLE, name, "string-match", "string-match", dataset)
    for pass_count in config.passes:
        row_label = f"streaming-{pass_count}"
        yield LinkingRun(METHODS_TABLE, name, row_label, "streaming", dataset, pass_count)
    for method in ("linking", "dirichlet", "joint"):
        yield LinkingRun(METHODS_TABLE, name, method, method, dataset)


def _iter_withheld_page_runs(
    config: LinkingConfig, name: str, dataset: LinkingDataset
) -> Iterator[LinkingRun]:
    """Yield the runs of Table 2: every method with no page, one page or all pages withheld."""
    pages_by_row = {"none": dataset.pages}
    entity_sizes = Counter(mention.true_entity_id for mention in dataset.mentions)
    for entity_id, _ in entity_sizes.most_common(config.withheld):
        pages_by_row[f"only {entity_id}"] = [page for page in dataset.pages if page.id != entity_id]
    pages_by_row["all"] = []
    for (row_label, pages), method in product(pages_by_row.items(), LINKING_METHODS):
        variant = dataset._replace(pages=pages)
        yield LinkingRun(WITHHELD_PAGES_TABLE, name, row_label, method, variant, max(config.passes))


def _iter_added_mention_runs(name: str, dataset: LinkingDataset) -> Iterator[LinkingRun]:
    """Yield the runs of Table 3: `joint` on half of the mentions, plus 0 to 3 thirds of the rest."""
    mentions = random.Random(0).sample(dataset.mentions, len(dataset.mentions))
    scored_count = len(mentions) // 2
    for thirds in range(4):
        added_count = scored_count * thirds // 3
        yield LinkingRun(
            ADDED_MENTIONS_TABLE,
            name,
            f"{scored_count} + {added_count}",
            "joint",
            dataset._replace(mentions=mentions[: scored_count + added_count]),
            scored_mention_count=scored_count,
        )


def _iter_alias_runs(
    config: LinkingConfig, name: str, dataset: LinkingDataset
) -> Iterator[LinkingRun]:
    """Yield the runs of Table 4: every method on half of the documents, without and with aliases."""
    mentions, pages_with_aliases = datasets.derive_alias_dataset(dataset)
    pages_by_row = {
        "without": [page._replace(aliases=()) for page in pages_with_aliases],
        "with": pages_with_aliases,
    }
    for (row_label, pages), method in product(pages_by_row.items(), LINKING_METHODS):
        variant = LinkingDataset(mentions, pages)
        yield LinkingRun(ALIASES_TABLE, name, row_label, method, variant, max(config.passes))


def _run_trials(run: LinkingRun, settings: MethodSettings, seed_count: int) -> list[_TrialRow]:
    """Execute `run` with each seed below `seed_count`, and return a row for each."""
    mentions, pages = run.dataset
    linker = Linker(mentions, pages)
    rows = []
    for seed in range(seed_count):
        links = linker.link_mentions(run.method, settings, seed, run.pass_count)
        scores = evaluate_links(links, mentions[: run.scored_mention_count], pages)
        rows.append((*run.key, seed, scores.pairwise_f1, scores.link_accuracy))
    return rows


def _describe_error_reduction(trials: pd.DataFrame) -> str:
    """Return a paragraph on the relative error reduction of `joint` over the best linking baseline."""
    clauses = []
    method_trials = trials[trials.table == METHODS_TABLE]
    for name, dataset_trials in method_trials.groupby("set", sort=False):
        means = dataset_trials.groupby("row")[METRIC_COLUMNS].mean()
        best_baseline = means[means.index.str.match("streaming|linking")].max()
        f1_reduction, accuracy_reduction = 1 - (1 - means.loc["joint"]) / (1 - best_baseline)
        clauses.append(
            f"{f1_reduction:z.0%} in pairwise F1 and "
            f"{accuracy_reduction:z.0%} in linking accuracy on {name}"
        )
    return (
        "Against the best method that only links, joint cuts the error by "
        f"{', and by '.join(clauses)}. The paper reports 75% on its own data."
    )


def _iter_report_tables(config: LinkingConfig, trials: pd.DataFrame) -> Iterator[ReportTable]:
    """Yield Table 1, and each other table that has rows in `trials`."""
    note = f"Percent; mean and standard deviation over {config.seeds} seeds. {DATA_DISCLAIMER}"
    yield _build_methods_table(config, trials[trials.table == METHODS_TABLE], note)
    for table_number in _ROW_HEADING_AND_CAPTION_BY_TABLE:
        table_trials = trials[trials.table == table_number]
        if not table_trials.empty:
            yield _build_f1_table(table_number, table_trials, note)


def _build_methods_table(config: LinkingConfig, trials: pd.DataFrame, note: str) -> ReportTable:
    """Return Table 1, with a row per method and both metrics per dataset. `note` ends the caption."""
    rows = []
    for row_label, row_trials in trials.groupby("row", sort=False):
        row: _TableRow = [str(row_label)]
        for name, metric in product(config.test, METRIC_COLUMNS):
            row.append(_format_mean_and_deviation(row_trials[row_trials.set == name][metric]))
        rows.append(row)
    return ReportTable(
        str(METHODS_TABLE),
        f"Linking and discovery, with settings tuned on {', '.join(config.development)}. {note}",
        ["Method", *["PW F1", "Link acc."] * len(config.test)],
        rows,
        column_groups=config.test,
    )


def _build_f1_table(table_number: int, trials: pd.DataFrame, note: str) -> ReportTable:
    """Return one of Tables 2 to 5, with a column of pairwise F1 per method. `note` ends the caption."""
    methods = [method for method in LINKING_METHODS if method in set(trials.method)]
    rows = []
    for labels, row_trials in trials.groupby(["set", "row"], sort=False):
        row: _TableRow = [*map(str, labels)]
        for method in methods:
            f1_scores = row_trials[row_trials.method == method].pairwise_f1
            row.append(_format_mean_and_deviation(f1_scores))
        rows.append(row)
    if table_number == DISCOVERY_TABLE:
        means = [trials[trials.method == method].pairwise_f1.mean() for method in methods]
        rows.append(["mean", "", *(f"{100 * mean:.1f}" for mean in means)])
    row_heading, caption = _ROW_HEADING_AND_CAPTION_BY_TABLE[table_number]
    header = ["Set", row_heading, *methods]
    return ReportTable(str(table_number), f"{caption} {note}", header, rows, label_column_count=2)


def _format_mean_and_deviation(fractions: pd.Series[float]) -> ReportCell:
    """Return the mean and standard deviation of `fractions`, in percent."""
    deviation = format_number(100 * fractions.std(), ".1f")
    return ReportCell(f"{100 * fractions.mean():.1f} ± {deviation}")
