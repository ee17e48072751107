"""The names of the experimental conditions of section 6."""

from typing import NamedTuple

from kbfeedback.experiments.config import Experiment, Scheme

BASELINES = ("assign", "assign-m", "pack")
PAPER_STRATEGIES = ("fm", *BASELINES)


class Condition(NamedTuple):
    """One cell of the grid, which is run once per canopy and trial."""

    experiment: Experiment
    scheme: Scheme
    strategy: str
