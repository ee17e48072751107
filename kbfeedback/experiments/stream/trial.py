"""One stream of the canopies of one fold, and the metrics of the feedback at its end."""

import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from enum import StrEnum, auto
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.experiments.config import Config
from kbfeedback.experiments.grafting.attributes import EncodedCanopy
from kbfeedback.experiments.grafting.model import GraftingModel
from kbfeedback.experiments.grafting.tree import Tree
from kbfeedback.experiments.stream import strategies
from kbfeedback.experiments.stream.strategies import EntityByMentionId, StreamResult, StreamStrategy
from kbfeedback.experiments.stream.user import (
    AttributeStatement,
    PaperStatement,
    Statement,
    StreamUser,
)
from kbfeedback.kb.knowledge_base import KnowledgeBase
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.model_file import Model
from kbfeedback.utilities.labels import encode_labels


class FeedbackFilter(StrEnum):
    """The statements that one run of a strategy receives. Each strategy runs once per filter."""

    ALL = auto()
    TRUE_ONLY = auto()
    """The reference for the damage of false statements."""
    NONE = auto()
    """Measures the strategy's clustering algorithm alone."""


class StreamTrial(NamedTuple):
    """The inputs of one trial: the canopies of a fold, and models trained outside that fold."""

    canopies: list[Canopy]
    batch_model: Model
    grafting_model: GraftingModel | None
    """None unless the strategy `fm` runs."""
    encoded_canopies: list[EncodedCanopy]
    """Parallel to `canopies` if the strategy `fm` runs, else empty."""
    config: Config
    trial_index: int


def split_into_batches(
    mentions: Sequence[Mention], batch_count: int, rng: random.Random
) -> Iterator[list[Mention]]:
    """Sort `mentions` by year, and split them into at most `batch_count` batches of equal size.

    Ties are shuffled. A mention without a year is sorted under that of a random other mention.
    """
    years = [mention.year for mention in mentions if mention.year] or [0]
    ordered = sorted(
        mentions, key=lambda mention: (mention.year or rng.choice(years), rng.random())
    )
    boundaries = [len(ordered) * index // batch_count for index in range(batch_count + 1)]
    return (ordered[start:stop] for start, stop in pairwise(boundaries) if stop > start)


def run_stream_trial(trial: StreamTrial) -> list[dict[str, Any]]:
    """Run every strategy on one stream, and return a row of metrics per canopy and strategy."""
    strategy_names = trial.config.stream.strategies
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())

        def create_kb(filename: str) -> KnowledgeBase:
            kb = KnowledgeBase(Path(directory, filename), "simulated user", trial.batch_model)
            return stack.enter_context(kb)

        baseline_kb = create_kb("baseline")
        runs: dict[tuple[str, FeedbackFilter], StreamStrategy] = {
            (name, feedback_filter): _create_strategy(
                trial, name, feedback_filter, baseline_kb, create_kb
            )
            for name in strategy_names
            for feedback_filter in FeedbackFilter
        }
        statements = _stream_batches(trial, baseline_kb, runs)
        results: dict[str, dict[FeedbackFilter, StreamResult]] = defaultdict(dict)
        for (name, feedback_filter), strategy in runs.items():
            results[name][feedback_filter] = strategy.get_result()
    return [
        {"canopy": canopy.name, "strategy": name, "trial": trial.trial_index}
        | _compute_metrics(canopy, statements, results[name])
        for canopy in trial.canopies
        for name in strategy_names
    ]


def _create_strategy(
    trial: StreamTrial,
    name: str,
    feedback_filter: FeedbackFilter,
    baseline_kb: KnowledgeBase,
    create_kb: Callable[[str], KnowledgeBase],
) -> StreamStrategy:
    """Create the strategy `name` for one run. `create_kb` takes a file name."""
    if name == "fm" and trial.grafting_model:
        deviations = trial.config.deviations
        trees = (
            Tree(canopy.rows, trial.grafting_model.create_linkage(canopy, deviations), deviations)
            for canopy in trial.encoded_canopies
        )
        return strategies.FeedbackMentionStreamStrategy(
            list(zip(trial.canopies, trees, strict=True))
        )
    if name == "fm+" and feedback_filter is not FeedbackFilter.NONE:
        return strategies.FeedbackPlusStreamStrategy(create_kb(feedback_filter))
    if name == "entity":
        return strategies.EntityIdStreamStrategy(baseline_kb)
    # Without feedback, `fm+` and `pairs` both equal the baseline, so `fm+` needs no second copy.
    return strategies.PairwiseConstraintStreamStrategy(baseline_kb)


def _stream_batches(
    trial: StreamTrial,
    baseline_kb: KnowledgeBase,
    runs: Mapping[tuple[str, FeedbackFilter], StreamStrategy],
) -> list[Statement]:
    """Add each batch to `baseline_kb` and to `runs`, and return the statements submitted.

    The user submits statements after every batch but the last.
    """
    settings = trial.config.stream
    rng = random.Random(f"{settings.seed} {trial.trial_index} {trial.canopies[0].name}")
    user = StreamUser(settings, rng)
    mentions = [mention for canopy in trial.canopies for mention in canopy.mentions]
    arrived_ids: set[str] = set()
    statements = []
    for batch in split_into_batches(mentions, settings.batches, rng):
        arrived_ids.update(mention.id for mention in batch)
        baseline_kb.add_mentions(batch)
        for strategy in runs.values():
            strategy.add_mentions(batch)
        if len(arrived_ids) == len(mentions):
            break
        clusters = dict(baseline_kb.get_assignments())
        for canopy in trial.canopies:
            arrived = [mention for mention in canopy.mentions if mention.id in arrived_ids]
            for statement in user.generate_statements(arrived, clusters):
                statements.append(statement)
                for (_, feedback_filter), strategy in runs.items():
                    _submit_statement(strategy, statement, feedback_filter)
    return statements


def _submit_statement(
    strategy: StreamStrategy, statement: Statement, feedback_filter: FeedbackFilter
) -> None:
    """Submit `statement` to `strategy`, unless `feedback_filter` excludes it."""
    if feedback_filter is FeedbackFilter.NONE:
        return
    if isinstance(statement, AttributeStatement):
        strategy.submit_attribute(statement)
    elif statement.is_true or feedback_filter is FeedbackFilter.ALL:
        strategy.submit_correction(statement)


def _compute_metrics(
    canopy: Canopy, statements: Sequence[Statement], results: Mapping[FeedbackFilter, StreamResult]
) -> dict[str, Any]:
    """Return the metric columns of `stream.csv` for `canopy`, from the `results` of one strategy.

    `statements` are those of the whole trial, in submission order.
    """
    truth = {mention.id: mention.true_entity_id for mention in canopy.mentions}
    corrections = [
        statement
        for statement in statements
        if isinstance(statement, PaperStatement) and statement.author_mention_id in truth
    ]
    true_corrections = [correction for correction in corrections if correction.is_true]

    def count_broken_corrections(feedback_filter: FeedbackFilter) -> int:
        entities = results[feedback_filter].entity_by_mention_id
        return sum(
            (entities[author_id] == entities[paper_id]) != is_claim
            for author_id, paper_id, is_claim, _ in true_corrections
        )

    def compare_with_truth(feedback_filter: FeedbackFilter) -> ContingencyTable:
        entities = results[feedback_filter].entity_by_mention_id
        labels = encode_labels([str(entities[id]) for id in truth])
        return ContingencyTable(labels, canopy.true_labels)

    table = compare_with_truth(FeedbackFilter.ALL)
    true_only_table = compare_with_truth(FeedbackFilter.TRUE_ONLY)
    return {
        "mentions": len(truth),
        **_compute_attribute_metrics(truth, statements, results[FeedbackFilter.ALL]),
        "corrections_given": len(true_corrections),
        "corrections_broken": count_broken_corrections(FeedbackFilter.ALL),
        "broken_uncontradicted": count_broken_corrections(FeedbackFilter.TRUE_ONLY),
        "false_given": len(corrections) - len(true_corrections),
        "false_damage": table.misassigned_count - true_only_table.misassigned_count,
        "b3": round(table.b3.f1, 4),
        "b3_without_feedback": round(compare_with_truth(FeedbackFilter.NONE).b3.f1, 4),
    }


def _compute_attribute_metrics(
    truth: Mapping[str, str], statements: Sequence[Statement], result: StreamResult
) -> dict[str, int]:
    """Count the attributes of one canopy, whose mention ids `truth` maps to their true authors.

    An attribute is misplaced unless its owner is a majority author of the entity that has it, and
    is without a profile if its owner is a majority author of no entity.
    """
    majority_authors = _find_majority_authors(truth, result.entity_by_mention_id)
    attributes = (
        statement for statement in statements if isinstance(statement, AttributeStatement)
    )
    owners_and_entities = [
        (truth[attribute.owner_mention_id], entity)
        for attribute, entity in zip(attributes, result.attribute_entities, strict=True)
        if attribute.owner_mention_id in truth
    ]
    authors_with_profile = set[str]().union(*majority_authors.values())
    return {
        "attributes_given": len(owners_and_entities),
        "attributes_misplaced": sum(
            owner not in majority_authors.get(entity, ()) for owner, entity in owners_and_entities
        ),
        "attributes_without_profile": sum(
            owner not in authors_with_profile for owner, _ in owners_and_entities
        ),
    }


def _find_majority_authors(
    truth: Mapping[str, str], entity_by_mention_id: EntityByMentionId
) -> dict[Hashable, set[str]]:
    """Return, for each entity, the true authors with the most mentions in it (several if tied)."""
    author_counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for id, author in truth.items():
        author_counts[entity_by_mention_id[id]][author] += 1
    majority_authors = {}
    for entity, counts in author_counts.items():
        max_count = max(counts.values())
        majority_authors[entity] = {author for author in counts if counts[author] == max_count}
    return majority_authors
