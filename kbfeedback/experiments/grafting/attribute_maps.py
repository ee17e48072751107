"""Signed attribute maps (sections 2.2 and 3), and the sums that the features are computed from.

An attribute map is an array of `ENTRY_DTYPE`. A map *exhibits* an attribute whose weight is
positive, and *denies* one whose weight is negative. Every sum adds integers, so it is exact in any
order: a score depends only on the two maps, not on the history of the tree.
"""

from typing import Any

import numpy as np

from kbfeedback.utilities.jit import create_record_dtype, jit_inline

ENTRY_DTYPE = create_record_dtype([("attribute", "u4"), ("weight", "i4"), ("payload_weight", "i4")])
"""An attribute id and its weight.

`payload_weight` is the part of `weight` that came from payloads. Only the deviation `keyword_term` reads it.
"""

SUMS_DTYPE = create_record_dtype(
    [
        # Sums over the exhibited attributes.
        ("count", "f8"),  # weight
        ("mass", "f8"),  # weight * idf
        ("squared_norm", "f8"),  # (weight * idf) ** 2
        ("rarity", "f8"),  # weight * rarity
        # A sum over all attributes.
        ("packaging_rarity", "f8"),  # (weight - payload_weight) * rarity
    ]
)
"""The sums of one map for one attribute kind."""

OVERLAP_DTYPE = create_record_dtype(
    [
        # Sums over the attributes that both maps exhibit.
        ("pairs", "f8"),  # weight_a * weight_b
        ("dot", "f8"),  # weight_a * weight_b * idf ** 2
        ("rarity_dot", "f8"),  # weight_a * weight_b * rarity
        ("mass_a", "f8"),  # weight_a * idf
        ("mass_b", "f8"),
        ("rarity_a", "f8"),  # weight_a * rarity
        ("rarity_b", "f8"),
        # Sums over the attributes that map a exhibits and map b denies.
        ("denied_a", "f8"),  # weight_a * rarity
        ("denied_b", "f8"),
        ("weighted_denied_a", "f8"),  # weight_a * -weight_b * rarity
        ("weighted_denied_b", "f8"),
        # A sum over the attributes that both maps contain.
        ("payload_a", "f8"),  # min(payload_weight_a, 1) * (weight_b - payload_weight_b) * rarity
        ("payload_b", "f8"),
    ]
)
"""The overlap of maps a and b for one attribute kind. Each `_b` field mirrors its `_a` field."""


def make_attribute_map(
    attribute_ids: np.ndarray, weight: int = 1, *, is_payload: bool = False
) -> np.ndarray:
    """Return a map that assigns `weight` to each of `attribute_ids`. Set `is_payload` for a payload."""
    entries = np.empty(len(attribute_ids), ENTRY_DTYPE)
    entries["attribute"] = attribute_ids
    entries["weight"] = weight
    entries["payload_weight"] = weight if is_payload else 0
    return entries


def sum_attribute_maps(*maps: np.ndarray) -> np.ndarray:
    """Return the sum of `maps`, with one entry per attribute, sorted by attribute id."""
    entries = np.concatenate(maps)
    attribute_ids, output_indices = np.unique(entries["attribute"], return_inverse=True)
    total = make_attribute_map(attribute_ids)
    for field in ("weight", "payload_weight"):
        total[field] = np.bincount(output_indices, entries[field])
    return total


@jit_inline
def accumulate_entry(sums: np.ndarray, attribute: Any, entry: Any, sign: float) -> None:
    """Add `entry` to the per-kind `sums` of a map if `sign` is 1, or subtract it if `sign` is -1.

    `attribute` is the entry's row of the attribute table.
    """
    kind_sums = sums[attribute.kind]
    exhibited_weight = float(max(entry.weight, 0))
    mass = exhibited_weight * attribute.idf
    kind_sums.count += sign * exhibited_weight
    kind_sums.mass += sign * mass
    kind_sums.squared_norm += sign * mass * mass
    kind_sums.rarity += sign * exhibited_weight * attribute.rarity
    kind_sums.packaging_rarity += (
        sign * float(entry.weight - entry.payload_weight) * attribute.rarity
    )


@jit_inline
def accumulate_overlap(overlap: np.ndarray, attribute: Any, entry_a: Any, entry_b: Any) -> None:
    """Add to the per-kind `overlap` one attribute that two maps contain as `entry_a` and `entry_b`.

    `attribute` is its row of the attribute table.
    """
    kind_overlap = overlap[attribute.kind]
    weight_a = float(entry_a.weight)
    weight_b = float(entry_b.weight)
    if weight_a > 0 and weight_b > 0:
        kind_overlap.pairs += weight_a * weight_b
        kind_overlap.dot += weight_a * weight_b * attribute.idf * attribute.idf
        kind_overlap.rarity_dot += weight_a * weight_b * attribute.rarity
        kind_overlap.mass_a += weight_a * attribute.idf
        kind_overlap.mass_b += weight_b * attribute.idf
        kind_overlap.rarity_a += weight_a * attribute.rarity
        kind_overlap.rarity_b += weight_b * attribute.rarity
    elif weight_a > 0 > weight_b:
        kind_overlap.denied_a += weight_a * attribute.rarity
        kind_overlap.weighted_denied_a -= weight_a * weight_b * attribute.rarity
    elif weight_b > 0 > weight_a:
        kind_overlap.denied_b += weight_b * attribute.rarity
        kind_overlap.weighted_denied_b -= weight_a * weight_b * attribute.rarity
    if entry_a.payload_weight != 0 or entry_b.payload_weight != 0:
        packaging_a = entry_a.weight - entry_a.payload_weight
        packaging_b = entry_b.weight - entry_b.payload_weight
        kind_overlap.payload_a += (
            float(min(entry_a.payload_weight, 1)) * packaging_b * attribute.rarity
        )
        kind_overlap.payload_b += (
            float(min(entry_b.payload_weight, 1)) * packaging_a * attribute.rarity
        )
