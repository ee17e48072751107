"""Features as named fields, and the flat row from which boosted trees read them.

A feature group is a named tuple of floats. A field is declared as `Annotated[Increasing, "cosine"]`:
its monotone constraint, and its name in model files, which must never change.
"""

from typing import Annotated, Any, get_type_hints

import numpy as np

from kbfeedback.utilities.jit import jit_inline

Increasing = Annotated[float, 1]
Decreasing = Annotated[float, -1]
Unconstrained = Annotated[float, 0]


def get_monotone_constraints(group: type, *kinds: str) -> dict[str, int]:
    """Return the constraint (1, -1 or 0) of each field of `group`, by stored feature name.

    If `kinds` are given, the fields are repeated for each, with the prefix `{kind}_`.
    """
    metadata = [hint.__metadata__ for hint in get_type_hints(group, include_extras=True).values()]
    prefixes = [f"{kind}_" for kind in kinds] if kinds else [""]
    return {prefix + name: constraint for prefix in prefixes for constraint, name in metadata}


@jit_inline
def write_feature_group(row: np.ndarray, offset: int, group: Any) -> int:
    """Write the fields of `group` to `row` at `offset`, and return the offset after them."""
    for field in range(len(group)):
        row[offset + field] = group[field]
    return offset + len(group)


@jit_inline
def divide_or_zero(numerator: float, denominator: float) -> float:
    """Return the quotient, or 0 unless `denominator` is positive."""
    return numerator / denominator if denominator > 0 else 0.0
