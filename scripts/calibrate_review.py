"""Fit `COEFFICIENTS` in `kbfeedback/kb/review/calibration.py`.

    python -m scripts.calibrate_review MODEL

The examples come from the development halves of six labelled data sets. MODEL must not have been
trained on the even canopies: `benchmark_resolve --keep MODEL --half development` writes such a model.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from kbfeedback import KnowledgeBase
from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.kb.review.candidates import ReviewCandidate, iter_review_candidates
from kbfeedback.kb.schemas.explanations import MISSED_MERGE, WRONG_MERGE
from kbfeedback.records.mention import Mention
from scripts.benchmark_bibliographies import DEVELOPMENT_HALF, get_half_index
from scripts.benchmark_resolve import BENCHMARK_DATASETS, flatten_canopies, load_canopy_halves

BIBLIOGRAPHY_DATASETS = ("vis", "scopus-india", "scopus-china")

type Example = tuple[ReviewCandidate, bool]
"""A review candidate, and whether it is a real error."""


def is_error(kind: str, sides: Sequence[Sequence[str]], true_labels: Mapping[str, str]) -> bool:
    """Return whether a suspected error of `kind` between two `sides` of mention ids is real.

    Each side counts as the person with the most mentions in it.
    """
    first_person, second_person = (
        Counter(map(true_labels.get, side)).most_common(1)[0][0] for side in sides
    )
    is_same_person = first_person == second_person
    return is_same_person if kind == MISSED_MERGE else not is_same_person


def load_development_mentions(name: str) -> list[Mention]:
    """Return the labelled mentions in the development half of the data set `name`."""
    if name in BENCHMARK_DATASETS:
        return flatten_canopies(load_canopy_halves(name).development)
    return [
        mention
        for mention in load_mentions(name)
        if mention.true_entity_id and get_half_index(get_name_canopy(mention)) == DEVELOPMENT_HALF
    ]


def collect_examples(mentions: Sequence[Mention], model_path: str) -> list[Example]:
    """Import `mentions` into a temporary knowledge base, and label its review candidates."""
    true_labels = {mention.id: mention.true_entity_id for mention in mentions}
    canopy_names = sorted(set(map(get_name_canopy, mentions)))
    examples = []
    with (
        tempfile.TemporaryDirectory() as directory,
        KnowledgeBase(Path(directory, "a.kb"), model=model_path) as kb,
    ):
        kb.add([mention.to_row() for mention in mentions])
        with kb.context.begin_read(kb.actor) as snapshot:
            for _, candidates in iter_review_candidates(snapshot, canopy_names):
                examples += [
                    (candidate, is_error(candidate.kind, candidate.sides, true_labels))
                    for candidate in candidates
                ]
    return examples


def fit_coefficients(examples: Sequence[Example], kind: str) -> tuple[float, ...]:
    """Return the rounded intercept and weights of a logistic regression on `examples` of `kind`."""
    term_rows = []
    targets = []
    for candidate, is_real_error in examples:
        if candidate.kind == kind:
            term_rows.append(candidate.features.to_terms()[1:])  # term 0 is the constant
            targets.append(is_real_error)
    regression = LogisticRegression(max_iter=1000).fit(term_rows, targets)
    return tuple(np.round([*regression.intercept_, *regression.coef_[0]], 2).tolist())


def main() -> None:
    examples = []
    for name in (*BENCHMARK_DATASETS, *BIBLIOGRAPHY_DATASETS):
        examples += collect_examples(load_development_mentions(name), sys.argv[1])
    for kind in (MISSED_MERGE, WRONG_MERGE):
        print(kind, fit_coefficients(examples, kind))


if __name__ == "__main__":
    main()
