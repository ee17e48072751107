"""Reading YAML settings files, merging them and validating the result."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.readers.containers.files import read_text

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY / "configs"
    if (_PACKAGE_DIRECTORY / "configs").is_dir()
    else _PACKAGE_DIRECTORY.parent / "configs"
)
"""The bundled configs: inside the package in a wheel, and next to it in a checkout."""

_UNKNOWN_KEY_ERROR_TYPE = "extra_forbidden"


class Settings(BaseModel):
    """Base class for immutable settings that reject unknown keys, infinity and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file `path`, or `{}` if the file is empty."""
    try:
        content = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        reason = getattr(error, "problem", error)
        raise InputError(f"{location}: not valid YAML ({reason})") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: expected settings of the form 'key: value'")
    return content or {}


def merge_and_validate_settings[M: BaseModel](
    schema: type[M], layers: list[dict[str, Any]], source: str
) -> M:
    """Merge `layers`, with later ones taking precedence, and return them as a `schema` instance.

    Raise an `InputError` prefixed with `source` for the first unknown key or, if there is none,
    for the first invalid value.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = _merge_recursively(merged, layer)
    try:
        return schema.model_validate(merged)
    except ValidationError as error:
        details = min(error.errors(), key=lambda entry: entry["type"] != _UNKNOWN_KEY_ERROR_TYPE)
    *parent_keys, key = map(str, details["loc"])
    if details["type"] != _UNKNOWN_KEY_ERROR_TYPE:
        message = details["msg"].replace("a valid tuple", "a list, such as [a, b]")
        raise InputError(f"{source}: {'.'.join([*parent_keys, key])}: {message}")
    section_schema: Any = schema
    for parent_key in parent_keys:
        section_schema = section_schema.model_fields[parent_key].annotation
    label = f"key of {'.'.join(parent_keys)}" if parent_keys else "key"
    unknown_key_error = make_unknown_value_error(label, key, section_schema.model_fields)
    raise InputError(f"{source}: {unknown_key_error}")


def _merge_recursively(defaults: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `defaults` updated with `overrides`, merging nested sections key by key."""
    merged = dict(defaults)
    for key, value in overrides.items():
        default = defaults.get(key)
        if not isinstance(default, dict):
            merged[key] = value
        elif isinstance(value, dict | None):
            merged[key] = _merge_recursively(default, value or {})
        else:
            raise InputError(f"{key} takes the keys {', '.join(default)}, not a single value")
    return merged
