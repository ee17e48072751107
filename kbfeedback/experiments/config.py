"""The validated settings of training and of the feedback experiments.

`configs/default.yaml` lists every key with its default.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from kbfeedback.datasets.catalogue import DATASET_NAMES, get_dataset_name
from kbfeedback.errors import InputError
from kbfeedback.readers.yaml_settings import (
    CONFIG_DIRECTORY,
    Settings,
    merge_and_validate_settings,
    read_yaml,
)
from kbfeedback.training.settings import TrainingSettings

Experiment = Literal["keyword", "title"]
"""The attribute kind that the simulated user's payloads contain."""
Scheme = Literal["detailed", "concise"]
"""Whether a payload describes a pure subtree (`detailed`) or a single mention (`concise`)."""

SWEEP_KEYS = ("sweep", "variants")
"""The top-level keys that only a sweep config may have."""


class CanopySettings(Settings):
    """The canopies to simulate: those in `names`, or else those within the size limits."""

    names: tuple[str, ...] | None
    min_mentions: int = Field(ge=1)
    max_mentions: int = Field(ge=1)
    half: Literal["both", "development", "test"]


class SimulationSettings(Settings):
    """The grid of episodes that `simulate` runs. `cap` is the maximum rounds per episode."""

    trials: int = Field(ge=1, le=10_000)
    seed: int = Field(ge=0)
    cap: int = Field(ge=1, le=100_000)
    experiments: tuple[Experiment, ...] = Field(min_length=1)
    schemes: tuple[Scheme, ...] = Field(min_length=1)
    strategies: tuple[str, ...] = Field(min_length=1)


class StreamSettings(Settings):
    """The settings of `stream`, in which papers arrive in batches and the user makes errors."""

    trials: int = Field(ge=1, le=10_000)
    seed: int = Field(ge=0)
    batches: int = Field(ge=2, le=1000)
    looks: float = Field(gt=0, le=1)
    false_statements: float = Field(ge=0, le=1)
    partial_descriptions: float = Field(ge=0, le=1)
    misspelt_descriptions: float = Field(ge=0, le=1)
    strategies: tuple[Literal["entity", "pairs", "fm", "fm+"], ...] = Field(min_length=1)


class Deviations(Settings):
    """The switches for departures from the paper as printed. `docs/paper.md` explains each."""

    unscored_broken_nodes: bool
    grafts_after_split: bool
    raw_margins: bool
    titles_name_bylines: bool
    title_rules: bool
    keyword_term: bool
    name_rules: bool
    titles_in_keyword_packaging: bool
    user_picks_wrong_entities: bool

    @property
    def enabled_names(self) -> list[str]:
        """The names of the enabled deviations, in declaration order."""
        return [name for name, is_enabled in self if is_enabled]


class Config(Settings):
    """A complete config, with all layers merged."""

    data: str | None
    synthetic_seed: int = Field(ge=0)
    canopies: CanopySettings
    folds: int = Field(ge=2)
    simulation: SimulationSettings
    stream: StreamSettings
    deviations: Deviations
    training: TrainingSettings


def load_config(
    data: str | None = None, path: Path | None = None, **simulation_options: Any
) -> Config:
    """Return the config for the data set `data`.

    In increasing precedence, the layers are the defaults, the data set's config, the YAML file at
    `path`, and the arguments. `simulation_options` are keys of `SimulationSettings`.
    """
    file_layer = read_yaml(path) if path else {}
    if file_layer.keys() & SWEEP_KEYS:
        raise InputError(f"{path} is a sweep config; run: kbfeedback sweep --config {path}")
    options_layer = build_options_layer(data, **simulation_options)
    return merge_config_layers([file_layer, options_layer], str(path or "options"))


def build_options_layer(data: str | None = None, **simulation_options: Any) -> dict[str, Any]:
    """Return `data` and `simulation_options` as a config layer, without the unset values."""
    simulation = {
        key: value for key, value in simulation_options.items() if value not in (None, ())
    }
    layer: dict[str, Any] = {"simulation": simulation}
    if data:
        layer["data"] = data
    return layer


def merge_config_layers(layers: list[dict[str, Any]], source: str) -> Config:
    """Merge and validate the defaults, the data set's config and `layers`. Later layers win.

    The data set is the last one that `layers` name. Error messages refer to `layers` as `source`.
    """
    data = next((layer["data"] for layer in reversed(layers) if layer.get("data")), None)
    # Validation rejects a `data` of any other type.
    dataset_name = get_dataset_name(data if isinstance(data, str) else None)
    default_layers = [read_yaml(CONFIG_DIRECTORY / "default.yaml")]
    dataset_config_path = CONFIG_DIRECTORY / f"{dataset_name}.yaml"
    if dataset_name in DATASET_NAMES and dataset_config_path.exists():
        default_layers.append(read_yaml(dataset_config_path))
    return merge_and_validate_settings(
        Config, [*default_layers, *layers, {"data": data or dataset_name}], source
    )


def get_results_directory(requested_directory: Path | None, config: Config) -> Path:
    """Return `requested_directory`, or by default `results/<data set name>`."""
    return requested_directory or Path("results", get_dataset_name(config.data))
