"""The settings of the linking methods. Field names are the keys of `configs/linking.yaml`."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from kbfeedback.readers.yaml_settings import (
    CONFIG_DIRECTORY,
    Settings,
    merge_and_validate_settings,
    read_yaml,
)


class HierarchicalSettings(Settings):
    """The factor weights (see `hierarchical.forest.FactorWeights`) and the annealing schedule."""

    name: NonNegativeFloat
    mentions: NonNegativeFloat
    foreign_name: NonNegativeFloat
    unlinked_name: PositiveFloat
    page: PositiveFloat
    page_name: PositiveFloat
    shrinkage: NonNegativeFloat
    shift: NonNegativeFloat
    half_size: PositiveFloat
    page_size: NonNegativeFloat
    silence: NonNegativeFloat
    root: NonNegativeFloat
    sub_entity: NonNegativeFloat
    temperature: NonNegativeFloat
    """The softmax temperature in the first sweep."""
    caution: NonNegativeFloat
    """The first sweep multiplies `shift` by `1 + caution`."""
    sweeps: PositiveInt
    steps: PositiveInt
    """The number of proposals per leaf in a sweep."""


class DirichletSettings(Settings):
    """The hyperparameters of the Dirichlet-process model, and the number of Gibbs sweeps."""

    concentration: PositiveFloat
    """Gamma: the prior weight of a new entity."""
    page_prior: PositiveFloat
    """The prior weight of a page that has no mentions yet."""
    smoothing: PositiveFloat
    """Alpha: the total weight of the Dirichlet prior over context words."""
    page: PositiveFloat
    """The effective word count of every page, regardless of its length."""
    context_words: PositiveFloat
    """The maximum effective word count of a mention's context, whose words are not independent."""
    name_power: PositiveFloat
    """The exponent of the name likelihood."""
    habit: PositiveFloat
    """The weight of each earlier use of a spelling in an entity, where the transducer has weight 1."""
    sweeps: PositiveInt


class MethodSettings(Settings):
    """One section for each linking method that has settings."""

    joint: HierarchicalSettings
    linking: HierarchicalSettings
    streaming: HierarchicalSettings
    dirichlet: DirichletSettings


def load_method_settings(path: Path | None = None) -> MethodSettings:
    """Return the default settings, overridden by the YAML file `path` if it is given."""
    paths = [CONFIG_DIRECTORY / "linking.yaml"]
    if path:
        paths.append(path)
    return merge_and_validate_settings(MethodSettings, list(map(read_yaml, paths)), str(paths[-1]))
