import json
from pathlib import Path

import lightgbm
import numba
import numpy as np
import pytest

import kbfeedback
from kbfeedback.features.feature_matrix import FeatureMatrix
from kbfeedback.scoring.boosted_trees import predict_margin
from kbfeedback.scoring.examples import PRECISION_COLUMN
from kbfeedback.scoring.linkage import create_canopy_linkage
from kbfeedback.scoring.model_file import BUNDLED_MODEL_PATH, load_model
from kbfeedback.scoring.rules import FIRST_NAMES_CLASH_PENALTY
from kbfeedback.training.resolver import collect_canopy_examples
from kbfeedback.training.sampling import encode_with_labels
from tests.conftest import REPOSITORY_ROOT
from tests.factories import build_mention_frame, parse_csv_rows


@numba.njit
def predict_margins(ensemble, rows):
    return [predict_margin(ensemble, row, -np.inf) for row in rows]


def test_flattened_trees_match_lightgbm_predictions(synthetic_dataset, model):
    encoded = encode_with_labels(synthetic_dataset.canopies["lee_l"].mentions)
    matrix = FeatureMatrix.from_bags(encoded.bags)
    linkage = create_canopy_linkage(model.create_scorer(encoded.frequency_table), matrix)
    examples = collect_canopy_examples(matrix, linkage, max_count=2000)
    assert 0 == examples[:, PRECISION_COLUMN].min() < examples[:, PRECISION_COLUMN].max() == 1
    rows = examples[:, :PRECISION_COLUMN].copy()
    on_thresholds = rows.copy()  # values at which rounding to single precision matters
    splits = model.ensemble.splits[:, 1]  # the roots
    on_thresholds[np.arange(len(splits)), splits["feature"]] = splits["threshold"]
    booster = lightgbm.Booster(model_str=model.classifier.booster)
    for inputs in (rows, on_thresholds, np.nextafter(on_thresholds, np.float32(np.inf))):
        expected = booster.predict(inputs, raw_score=True)
        assert predict_margins(model.ensemble, inputs) == expected.tolist()


def test_trained_model_can_be_tuned_and_used_to_resolve(
    run_cli, quick_config_path, reference_data_directory
):
    run_cli("train", "--config", quick_config_path, "-o", "model.json", "--jobs", 1)
    assert json.loads(Path("model.json").read_text())["version"] == 3
    assert (
        "every canopy"
        in run_cli("tune-threshold", "--config", quick_config_path, "--model", "model.json").stdout
    )
    pubmed = reference_data_directory / "authors" / "pubmed.csv"
    run_cli(
        "tune-threshold", "--config", quick_config_path, "--model", "model.json", "--data", pubmed
    )
    assert "agarwal_r" in load_model(Path("model.json")).tuned_on
    assert len(parse_csv_rows(run_cli("resolve", pubmed, "--model", "model.json").stdout)) == 2875


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "newer release"),
        ("{", "", "not a valid"),
        ('"split_feature=', '"split_feature=9999', "unknown feature"),
    ],
)
def test_invalid_model_file_is_rejected(run_cli, old, new, message):
    Path("model.json").write_text(BUNDLED_MODEL_PATH.read_text().replace(old, new))
    Path("one.csv").write_text("name\nAda Crisk\n")
    run_cli("resolve", "one.csv", "--model", "model.json", fails=message)


def test_training_drops_first_name_penalty_only_for_unreliable_names(
    synthetic_dataset, quick_config_path
):
    frame = build_mention_frame(synthetic_dataset.mentions)
    assert (
        kbfeedback.train(frame, quick_config_path).classifier.first_names_clash
        == FIRST_NAMES_CLASH_PENALTY
    )
    rng = np.random.default_rng(0)
    random_names = rng.choice(["bolo", "krini", "mupta", "tesk", "varg"], len(frame))
    frame["name"] = frame.canopy.str[-1].str.upper() + random_names + " " + frame.canopy.str[:-2]
    assert kbfeedback.train(frame, quick_config_path).classifier.first_names_clash == 0
    assert load_model().classifier.first_names_clash == FIRST_NAMES_CLASH_PENALTY


@pytest.mark.parametrize(("version", "expected_f1"), [(2, 0.837), (3, 0.791)])
def test_stored_model_keeps_its_recorded_f1(synthetic_dataset, version, expected_f1):
    frame = build_mention_frame(synthetic_dataset.mentions)
    path = REPOSITORY_ROOT / f"tests/fixtures/model-{version}.json"
    scores = kbfeedback.evaluate(kbfeedback.resolve(frame, path), frame)
    assert scores.f1.b3 == pytest.approx(expected_f1, abs=0.01)
