import random
from pathlib import Path

import pandas as pd

from kbfeedback.experiments.config import load_config
from kbfeedback.experiments.stream.trial import split_into_batches
from kbfeedback.experiments.stream.user import PaperStatement, StreamUser
from tests.conftest import QUICK_CONFIG_YAML

STREAM_CSV = Path("results/rexa-synthetic/stream.csv")
STREAM_CONFIG_YAML = """
canopies: {names: [allen_d, blum_a, robinson_h]}
stream: {batches: 4, looks: 0.5, false_statements: 0.2}
"""


def test_stream_submits_same_statements_to_every_strategy_and_is_reproducible(run_cli):
    Path("quick.yaml").write_text(QUICK_CONFIG_YAML + STREAM_CONFIG_YAML)
    command = ["stream", "--config", "quick.yaml", "--trials", 2, "--jobs", 1]
    assert "synthetic" in run_cli(*command).stdout
    rows = pd.read_csv(STREAM_CSV)
    first_csv = STREAM_CSV.read_bytes()
    assert len(rows) == 3 * 4 * 2

    statement_counts = rows.groupby(["canopy", "trial"])[
        ["attributes_given", "corrections_given", "false_given"]
    ]
    assert (statement_counts.nunique() == 1).all(axis=None)
    assert statement_counts.first().sum().min() > 0
    same_model_rows = rows[rows.strategy != "fm"]
    assert (same_model_rows.groupby(["canopy", "trial"]).b3_without_feedback.nunique() == 1).all()
    fm_plus_totals = rows[rows.strategy == "fm+"].sum()
    assert fm_plus_totals.broken_uncontradicted == 0
    assert fm_plus_totals.attributes_misplaced < fm_plus_totals.attributes_given / 2
    for suffix in (".md", ".tex", ".png", ".pdf"):
        assert STREAM_CSV.with_suffix(suffix).stat().st_size

    archive_directory = STREAM_CSV.parent / "earlier-1"
    run_cli(*command)
    assert STREAM_CSV.read_bytes() == first_csv
    assert not archive_directory.exists()
    run_cli("stream", "--config", "quick.yaml", "--trials", 1, "--jobs", 1)
    assert (archive_directory / STREAM_CSV.name).read_bytes() == first_csv


def test_batches_are_sorted_by_year_and_false_statement_rate_matches_setting(synthetic_dataset):
    mentions = synthetic_dataset.canopies["lee_l"].mentions
    rng = random.Random(0)
    batches = split_into_batches(mentions, 5, rng)
    years = [mention.year for batch in batches for mention in batch if mention.year]
    assert years == sorted(mention.year for mention in mentions if mention.year)

    settings = load_config().stream.model_copy(update={"false_statements": 0.25, "looks": 1})
    clusters = {mention.id: str(index % 20) for index, mention in enumerate(mentions)}
    truth = {mention.id: mention.true_entity_id for mention in mentions}
    corrections = [
        statement
        for _ in range(20)
        for statement in StreamUser(settings, rng).generate_statements(mentions, clusters)
        if isinstance(statement, PaperStatement)
    ]
    for correction in corrections:
        is_same_author = truth[correction.author_mention_id] == truth[correction.paper_mention_id]
        assert correction.is_true == (is_same_author == correction.is_claim)
    false_count = sum(not correction.is_true for correction in corrections)
    assert 0.18 < false_count / len(corrections) < 0.32
