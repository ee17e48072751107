"""Fitting boosted trees with LightGBM."""

from collections.abc import Mapping

import numpy as np
lazy import lightgbm

from kbfeedback.scoring.boosted_trees import MIN_DEPTH
from kbfeedback.scoring.examples import PRECISION_COLUMN, WEIGHT_COLUMN
lazy from kbfeedback.training.settings import BoostingSettings


def fit_booster(
    examples: np.ndarray, constraints: Mapping[str, int], settings: BoostingSettings, seed: int
) -> str:
    """Regress the precision of `examples` on their features, and return LightGBM's model text.

    `examples` has the rows of an `ExampleReservoir`. `constraints` has the monotone constraint by
    feature name, in column order.
    """
    parameters = {
        "objective": "cross_entropy",
        "learning_rate": settings.learning_rate,
        "max_depth": max(MIN_DEPTH, (settings.leaves - 1).bit_length()),
        "num_leaves": settings.leaves,
        "min_data_in_leaf": settings.min_examples_in_leaf,
        "lambda_l2": settings.l2,
        "feature_fraction": settings.feature_fraction,
        "monotone_constraints": list(constraints.values()),
        "max_bin": 63,
        "use_missing": False,
        "seed": seed,
        "num_threads": 1,  # threaded fits differ between machines
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    dataset = lightgbm.Dataset(
        examples[:, :PRECISION_COLUMN].copy(),
        label=examples[:, PRECISION_COLUMN].copy(),
        weight=examples[:, WEIGHT_COLUMN].copy(),
        feature_name=list(constraints),
    )
    return lightgbm.train(parameters, dataset, settings.trees).model_to_string()
