"""Attribute maps with signed weights, and the sums from which the features are computed.

A map is an array of `ENTRY_DTYPE`. Every sum adds integers, so it is exact in any order: a score
depends on the two maps alone, not on the order of the merges that produced them.
"""

from typing import Any

import numpy as np

from kbfeedback.utilities.jit import create_record_dtype, jit_inline

ENTRY_DTYPE = create_record_dtype([("attribute", "u4"), ("weight", "i4")])
"""An attribute id and its weight in one map. A negative weight denies the attribute."""

ATTRIBUTE_DTYPE = create_record_dtype([("kind", "i4"), ("idf", "f4"), ("rarity", "f4")])
"""A row of a canopy's attribute table, which is indexed by attribute id.

`rarity` is `FIXED_POINT_SCALE` divided by the number of the canopy's mentions that have the
attribute. The `idf` of a year is the year itself, so that the sums give its mean and variance.
"""

FIXED_POINT_SCALE = 1 << 20
"""Fractions are multiplied by this and rounded to integers, so that their sums are exact."""

SUMS_DTYPE = create_record_dtype(
    [
        ("count", "f8"),  # weight
        ("mass", "f8"),  # weight * idf
        ("squared_norm", "f8"),  # (weight * idf) ** 2
        ("squared_idf", "f8"),  # weight * idf ** 2
        ("rarity", "f8"),  # weight * rarity
    ]
)
"""Sums over the positive entries of one map, for one attribute kind."""

OVERLAP_DTYPE = create_record_dtype(
    [
        ("pairs", "f8"),  # weight_a * weight_b
        ("dot", "f8"),  # weight_a * weight_b * idf ** 2
        ("shared_mass", "f8"),  # min(weight_a, weight_b) * idf
        ("max_idf", "f8"),  # a maximum, not a sum
        ("rarity", "f8"),  # weight_a * weight_b * rarity
        ("mass_a", "f8"),  # weight_a * idf
        ("mass_b", "f8"),  # weight_b * idf
        ("conflicts", "f8"),  # the number of attributes whose weights have opposite signs
    ]
)
"""Sums over the attributes that are positive in both of two maps, for one attribute kind."""


def create_attribute_map(attribute_ids: np.ndarray, weight: int = 1) -> np.ndarray:
    """Return an array of `ENTRY_DTYPE` that gives each of `attribute_ids` the same `weight`."""
    entries = np.empty(len(attribute_ids), ENTRY_DTYPE)
    entries["attribute"] = attribute_ids
    entries["weight"] = weight
    return entries


@jit_inline
def accumulate_entry(sums: np.ndarray, attribute: Any, entry: Any, sign: float) -> None:
    """Add `entry` to `sums` if `sign` is 1, or subtract it if `sign` is -1.

    `sums` is indexed by kind, and `attribute` is the entry's row of the attribute table.
    A negative weight counts as 0.
    """
    totals = sums[attribute.kind]
    weight = float(max(entry.weight, 0))
    mass = weight * attribute.idf
    totals.count += sign * weight
    totals.mass += sign * mass
    totals.squared_norm += sign * mass * mass
    totals.squared_idf += sign * mass * attribute.idf
    totals.rarity += sign * weight * attribute.rarity


@jit_inline
def accumulate_overlap(overlap: np.ndarray, attribute: Any, entry_a: Any, entry_b: Any) -> None:
    """Add the entries that two maps have for `attribute` to `overlap`, which is indexed by kind."""
    totals = overlap[attribute.kind]
    weight_a = float(max(entry_a.weight, 0))
    weight_b = float(max(entry_b.weight, 0))
    if weight_a * weight_b > 0:
        totals.pairs += weight_a * weight_b
        totals.dot += weight_a * weight_b * attribute.idf * attribute.idf
        totals.shared_mass += min(weight_a, weight_b) * attribute.idf
        totals.max_idf = max(totals.max_idf, attribute.idf)
        totals.rarity += weight_a * weight_b * attribute.rarity
        totals.mass_a += weight_a * attribute.idf
        totals.mass_b += weight_b * attribute.idf
    elif entry_a.weight * np.int64(entry_b.weight) < 0:
        totals.conflicts += 1


@jit_inline
def reset_totals(totals: np.ndarray) -> None:
    """Zero an array of float64 records, such as `SUMS_DTYPE` or `OVERLAP_DTYPE`."""
    totals.view(np.float64)[:] = 0
