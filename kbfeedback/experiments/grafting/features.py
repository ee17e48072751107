"""The features of a pair of nodes, computed from their attribute maps. All are symmetric.

Parameters named `sums_a`, `sums_b` and `overlap` are arrays with one record per attribute kind.
Those named `kind_sums_a`, `kind_sums_b` and `kind_overlap` are the records of a single kind.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from kbfeedback.experiments.grafting.attributes import (
    CONTENT_KIND_COUNT,
    FIRST_NAME,
    KEYWORD,
    KINDS,
    MENTION,
    MIDDLE_INITIAL,
    TITLE,
    YEAR,
)
from kbfeedback.features.attribute_maps import FIXED_POINT_SCALE
from kbfeedback.features.feature_rows import (
    Decreasing,
    Increasing,
    Unconstrained,
    divide_or_zero,
    get_monotone_constraints,
    write_feature_group,
)
from kbfeedback.utilities.jit import jit_inline


class SizeFeatures(NamedTuple):
    """The sizes of the nodes, in mentions. A node that contains only feedback has size 1."""

    smaller_size: Annotated[Unconstrained, "smaller_size"]
    larger_size: Annotated[Unconstrained, "larger_size"]
    larger_share: Annotated[Unconstrained, "larger_share"]
    """The fraction of the canopy's mentions that the larger node contains."""


class ContentFeatures(NamedTuple):
    """The similarity in one content kind: coauthors, keywords or venues."""

    cosine: Annotated[Increasing, "cosine"]
    coverage: Annotated[Increasing, "covered"]
    """The fraction of a node's mass that is on shared attributes; the larger of the two."""
    shared_rarity: Annotated[Increasing, "rare"]
    """The shared attributes per mention of the smaller node, weighted by rarity."""
    lift: Annotated[Increasing, "lift"]
    """`shared_rarity` divided by the value expected by chance, `larger_share`."""
    min_count: Annotated[Unconstrained, "least"]
    """The smaller of the two nodes' attribute counts."""


class CombinedContentFeatures(NamedTuple):
    """The similarity over all content kinds."""

    cosine: Annotated[Increasing, "cosine"]
    shared_rarity: Annotated[Increasing, "rare"]
    lift: Annotated[Increasing, "lift"]
    unshared_fraction: Annotated[Decreasing, "unshared"]
    """The fraction of the total mass that is on attributes of only one node. It is 0 for
    packaging and its destination."""


class GivenNameFeatures(NamedTuple):
    """The similarity in first names or in middle initials. Both are 0 if a node has none."""

    agreement: Annotated[Increasing, "agrees"]
    conflict: Annotated[Decreasing, "clashes"]


class YearFeatures(NamedTuple):
    """The absolute difference between the nodes' mean years, or 0 if a node has no year."""

    year_gap: Annotated[Decreasing, "year_gap"]


class SignedFeatures(NamedTuple):
    """The agreement in a kind that payloads assert and deny: keywords or titles.

    An attribute is weighted by the fraction of its mentions that the node contains, so an attribute
    that occurs in a single mention has weight 1.
    """

    matched: Annotated[Increasing, "matched"]
    """The weight of the attributes that both nodes exhibit."""
    matched_share: Annotated[Increasing, "matched_share"]
    denied: Annotated[Decreasing, "denied"]
    """The weight of the attributes that one node exhibits and the other denies."""
    denied_share: Annotated[Decreasing, "denied_share"]
    weighted_denied: Annotated[Decreasing, "denials"]
    """`denied`, with each attribute multiplied by the magnitude of its negative weight."""


FEATURE_DIRECTIONS = (
    get_monotone_constraints(SizeFeatures)
    | get_monotone_constraints(ContentFeatures, *KINDS[:CONTENT_KIND_COUNT])
    | get_monotone_constraints(CombinedContentFeatures)
    | get_monotone_constraints(GivenNameFeatures, KINDS[FIRST_NAME], KINDS[MIDDLE_INITIAL])
    | get_monotone_constraints(YearFeatures)
    | get_monotone_constraints(SignedFeatures, KINDS[KEYWORD], KINDS[TITLE])
)
"""The monotone constraint of each feature by name, in the order of `write_features`."""


@jit_inline
def write_features(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, row: np.ndarray
) -> None:
    """Write to `row` the features of two maps, given their sums and their `overlap`."""
    sizes = _compute_size_features(sums_a[MENTION], sums_b[MENTION])
    offset = write_feature_group(row, 0, sizes)
    for kind in range(CONTENT_KIND_COUNT):
        content = _compute_content_features(sums_a[kind], sums_b[kind], overlap[kind], sizes)
        offset = write_feature_group(row, offset, content)
    combined = _compute_combined_content_features(sums_a, sums_b, overlap, sizes)
    offset = write_feature_group(row, offset, combined)
    for kind in (FIRST_NAME, MIDDLE_INITIAL):
        given_name = _compute_given_name_features(sums_a[kind], sums_b[kind], overlap[kind])
        offset = write_feature_group(row, offset, given_name)
    offset = write_feature_group(row, offset, _compute_year_features(sums_a[YEAR], sums_b[YEAR]))
    for kind in (KEYWORD, TITLE):
        signed = _compute_signed_features(sums_a[kind], sums_b[kind], overlap[kind])
        offset = write_feature_group(row, offset, signed)


@jit_inline
def _compute_size_features(kind_sums_a: Any, kind_sums_b: Any) -> SizeFeatures:
    return SizeFeatures(
        smaller_size=max(min(kind_sums_a.count, kind_sums_b.count), 1.0),
        larger_size=max(kind_sums_a.count, kind_sums_b.count, 1.0),
        larger_share=max(kind_sums_a.rarity, kind_sums_b.rarity) / FIXED_POINT_SCALE,
    )


@jit_inline
def _compute_coverage(kind_sums_a: Any, kind_sums_b: Any, kind_overlap: Any) -> float:
    """Return the fraction of a map's mass that is on shared attributes; the larger of the two."""
    if kind_overlap.dot > 0:
        coverage_a = kind_overlap.mass_a / kind_sums_a.mass
        coverage_b = kind_overlap.mass_b / kind_sums_b.mass
        return float(max(coverage_a, coverage_b))
    return 0.0


@jit_inline
def _compute_content_features(
    kind_sums_a: Any, kind_sums_b: Any, kind_overlap: Any, sizes: SizeFeatures
) -> ContentFeatures:
    """Return the features of two nodes for one attribute kind.

    `kind_sums_a` and `kind_sums_b` are `SUMS_DTYPE` records, and `kind_overlap` an `OVERLAP_DTYPE` one.
    """
    min_count = min(kind_sums_a.count, kind_sums_b.count)
    if kind_overlap.dot == 0:
        return ContentFeatures(0.0, 0.0, 0.0, 0.0, min_count)
    shared_rarity = kind_overlap.rarity_dot / (sizes.smaller_size * FIXED_POINT_SCALE)
    return ContentFeatures(
        cosine=kind_overlap.dot / math.sqrt(kind_sums_a.squared_norm * kind_sums_b.squared_norm),
        coverage=_compute_coverage(kind_sums_a, kind_sums_b, kind_overlap),
        shared_rarity=shared_rarity,
        lift=divide_or_zero(shared_rarity, sizes.larger_share),
        min_count=min_count,
    )


@jit_inline
def _compute_combined_content_features(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, sizes: SizeFeatures
) -> CombinedContentFeatures:
    total_mass = 0.0
    shared_mass = 0.0
    dot = 0.0
    rarity_dot = 0.0
    squared_norm_a = 0.0
    squared_norm_b = 0.0
    for kind in range(CONTENT_KIND_COUNT):
        kind_sums_a = sums_a[kind]
        kind_sums_b = sums_b[kind]
        kind_overlap = overlap[kind]
        total_mass = total_mass + kind_sums_a.mass + kind_sums_b.mass
        shared_mass = shared_mass + kind_overlap.mass_a + kind_overlap.mass_b
        # A kind that one node lacks is no evidence for or against a merge.
        if kind_sums_a.count * kind_sums_b.count > 0:
            dot += kind_overlap.dot
            rarity_dot += kind_overlap.rarity_dot
            squared_norm_a += kind_sums_a.squared_norm
            squared_norm_b += kind_sums_b.squared_norm
    shared_rarity = rarity_dot / (sizes.smaller_size * FIXED_POINT_SCALE)
    return CombinedContentFeatures(
        cosine=divide_or_zero(dot, math.sqrt(squared_norm_a * squared_norm_b)),
        shared_rarity=shared_rarity,
        lift=divide_or_zero(shared_rarity, sizes.larger_share),
        unshared_fraction=divide_or_zero(total_mass - shared_mass, total_mass),
    )


@jit_inline
def _compute_given_name_features(
    kind_sums_a: Any, kind_sums_b: Any, kind_overlap: Any
) -> GivenNameFeatures:
    agreement = _compute_coverage(kind_sums_a, kind_sums_b, kind_overlap)
    both_have_names = kind_sums_a.count * kind_sums_b.count > 0
    return GivenNameFeatures(agreement, 1 - agreement if both_have_names else 0.0)


@jit_inline
def _compute_year_features(kind_sums_a: Any, kind_sums_b: Any) -> YearFeatures:
    # The idf field of a year stores the year, so the mean year is mass / count.
    scaled_gap = abs(kind_sums_a.mass * kind_sums_b.count - kind_sums_b.mass * kind_sums_a.count)
    return YearFeatures(divide_or_zero(scaled_gap, kind_sums_a.count * kind_sums_b.count))


@jit_inline
def _compute_signed_features(
    kind_sums_a: Any, kind_sums_b: Any, kind_overlap: Any
) -> SignedFeatures:
    if kind_overlap.pairs + kind_overlap.denied_a + kind_overlap.denied_b == 0:
        return SignedFeatures(0.0, 0.0, 0.0, 0.0, 0.0)
    weighted_denied = kind_overlap.weighted_denied_a + kind_overlap.weighted_denied_b
    return SignedFeatures(
        matched=min(kind_overlap.rarity_a, kind_overlap.rarity_b) / FIXED_POINT_SCALE,
        matched_share=max(
            divide_or_zero(kind_overlap.rarity_a, kind_sums_a.rarity),
            divide_or_zero(kind_overlap.rarity_b, kind_sums_b.rarity),
        ),
        denied=(kind_overlap.denied_a + kind_overlap.denied_b) / FIXED_POINT_SCALE,
        denied_share=max(
            divide_or_zero(kind_overlap.denied_a, kind_sums_a.rarity),
            divide_or_zero(kind_overlap.denied_b, kind_sums_b.rarity),
        ),
        weighted_denied=weighted_denied / FIXED_POINT_SCALE,
    )
