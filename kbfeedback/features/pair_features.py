"""The features of a pair of entities, for both training and inference. All are symmetric.

The two entities are the sides `a` and `b`. `sums_a` and `sums_b` (`SUMS_DTYPE`) and `overlap`
(`OVERLAP_DTYPE`) are arrays indexed by attribute kind. A function that handles one kind takes
their records for that kind, as `totals_a`, `totals_b` and `shared`.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from kbfeedback.features.attribute_maps import FIXED_POINT_SCALE
from kbfeedback.features.attributes import (
    CONTENT_KIND_COUNT,
    FAMILY_NAME,
    FIRST_NAME,
    GIVEN_NAME,
    KINDS,
    MAIN_KIND_COUNT,
    MENTION,
    MIDDLE_INITIAL,
    NAME_FORM,
    YEAR,
)
from kbfeedback.features.feature_rows import (
    Decreasing,
    Increasing,
    Unconstrained,
    divide_or_zero,
    get_monotone_constraints,
    write_feature_group,
)
from kbfeedback.utilities.jit import jit_inline

IDF_SCALE = 8
"""Weights are integers: an idf or a surprisal is multiplied by this and rounded up."""
YEAR_VARIANCE_SMOOTHING = 4.0
"""Added to the year variance of the two entities, which is zero for single mentions."""


class SizeFeatures(NamedTuple):
    """The sizes of the two sides, as mention counts and as shares of the canopy."""

    smaller_size: Annotated[Unconstrained, "smaller_size"]
    larger_size: Annotated[Unconstrained, "larger_size"]
    smaller_share: Annotated[Unconstrained, "smaller_share"]
    larger_share: Annotated[Unconstrained, "larger_share"]


class ContentFeatures(NamedTuple):
    """The similarity in one attribute kind that describes papers, such as coauthors."""

    cosine: Annotated[Increasing, "cosine"]
    shared_mass: Annotated[Increasing, "shared"]
    """The sum of the idf of the attributes in the multiset intersection."""
    max_shared_idf: Annotated[Increasing, "best"]
    coverage: Annotated[Increasing, "covered"]
    """The share of a side's mass on attributes that the other has too; the larger of the two."""
    shared_rarity: Annotated[Increasing, "rare"]
    """Shared attributes per mention of the smaller side, weighted by their rarity in the canopy."""
    lift: Annotated[Increasing, "lift"]
    """`shared_rarity`, divided by what the larger side's share of the canopy would give by chance."""
    min_attribute_count: Annotated[Unconstrained, "least"]
    """The number of attributes of the side that has fewer."""
    closeness: Annotated[Increasing, "closeness"]
    """The similarity of mentions across the sides, relative to that within them: a person who
    always has the same coauthors is expected to have them again."""
    cohesion: Annotated[Unconstrained, "cohesion"]
    """The similarity of the mentions within each side."""


class OptionalContentFeatures(NamedTuple):
    """A subset of `ContentFeatures`, for a kind that only some files have, such as e-mail addresses."""

    cosine: Annotated[Increasing, "cosine"]
    max_shared_idf: Annotated[Increasing, "best"]
    min_attribute_count: Annotated[Unconstrained, "least"]


class CombinedContentFeatures(NamedTuple):
    """The similarity over all main kinds that both sides have. A missing kind is not evidence."""

    cosine: Annotated[Increasing, "cosine"]
    mean_cosine: Annotated[Increasing, "mean_cosine"]
    shared_rarity: Annotated[Increasing, "rare"]
    lift: Annotated[Increasing, "lift"]


class GivenNameFeatures(NamedTuple):
    """The similarity in one kind of given name attribute, such as middle initials."""

    agreement: Annotated[Increasing, "agrees"]
    """As `ContentFeatures.coverage`."""
    disagreement: Annotated[Decreasing, "clashes"]
    """`1 - agreement`, or 0 if a side has no attribute of this kind."""
    shared_rarity: Annotated[Increasing, "rare"]


class YearFeatures(NamedTuple):
    """The distance between the two sides' publication years."""

    year_gap: Annotated[Decreasing, "year_gap"]
    """The absolute difference of the means."""
    normalised_squared_gap: Annotated[Decreasing, "year_surprise"]
    """The square of `year_gap`, divided by the smoothed sum of the variances."""


class FamilyNameFeatures(NamedTuple):
    """The only name frequency feature that models of formats 1 and 2 use."""

    family_name_idf: Annotated[Unconstrained, "family_name_idf"]


class NameFrequencyFeatures(NamedTuple):
    """The rarity of the name parts that both sides have. A surprisal is -log(share of people)."""

    given_surprisal: Annotated[Increasing, "given_surprisal"]
    """Among the people with the same initial."""
    name_surprisal: Annotated[Increasing, "name_surprisal"]
    uniqueness: Annotated[Increasing, "uniqueness"]
    """The surprisal of the collection containing another person with this name."""
    sides_with_first_name: Annotated[Unconstrained, "spelt_out"]
    sides_with_middle_initial: Annotated[Unconstrained, "with_middle"]


class CanopyFeatures(NamedTuple):
    """The features that are the same for every pair of a canopy."""

    family_surprisal: Annotated[Increasing, "family_surprisal"]
    canopy_surprisal: Annotated[Increasing, "canopy_surprisal"]
    other_family_name_count: Annotated[Decreasing, "family_here"]
    """The number of names with this family name in the collection's other canopies."""
    canopy_name_count: Annotated[Decreasing, "canopy_names"]
    canopy_size: Annotated[Unconstrained, "canopy_size"]
    log_collection_size: Annotated[Unconstrained, "collection"]
    """The logarithm of the number of distinct names in the collection."""
    coauthors_are_mentions: Annotated[Unconstrained, "mentioned"]
    """1 if most authors of the collection's papers are mentions, and 0 if only chosen names are."""


FEATURES = (
    get_monotone_constraints(SizeFeatures)
    | get_monotone_constraints(ContentFeatures, *KINDS[:MAIN_KIND_COUNT])
    | get_monotone_constraints(OptionalContentFeatures, *KINDS[MAIN_KIND_COUNT:CONTENT_KIND_COUNT])
    | get_monotone_constraints(CombinedContentFeatures)
    | get_monotone_constraints(
        GivenNameFeatures, KINDS[FIRST_NAME], KINDS[MIDDLE_INITIAL], KINDS[NAME_FORM]
    )
    | get_monotone_constraints(YearFeatures)
    | get_monotone_constraints(FamilyNameFeatures)
    | get_monotone_constraints(NameFrequencyFeatures)
    | get_monotone_constraints(CanopyFeatures)
)
"""The monotone constraint by stored feature name, in the order of `write_features`.

A model looks up its features by name, so a new feature can be inserted at any position.
"""


@jit_inline
def write_features(
    sums_a: np.ndarray,
    sums_b: np.ndarray,
    overlap: np.ndarray,
    canopy_features: CanopyFeatures,
    row: np.ndarray,
) -> None:
    """Fill `row` with the values of `FEATURES` for two attribute maps."""
    sizes = _compute_size_features(sums_a[MENTION], sums_b[MENTION])
    offset = write_feature_group(row, 0, sizes)
    for kind in range(MAIN_KIND_COUNT):
        content = _compute_content_features(sums_a[kind], sums_b[kind], overlap[kind], sizes)
        offset = write_feature_group(row, offset, content)
    for kind in range(MAIN_KIND_COUNT, CONTENT_KIND_COUNT):
        optional = _compute_optional_content_features(sums_a[kind], sums_b[kind], overlap[kind])
        offset = write_feature_group(row, offset, optional)
    combined = _compute_combined_content_features(sums_a, sums_b, overlap, sizes)
    offset = write_feature_group(row, offset, combined)
    for kind in (FIRST_NAME, MIDDLE_INITIAL, NAME_FORM):
        given_name = _compute_given_name_features(sums_a[kind], sums_b[kind], overlap[kind], sizes)
        offset = write_feature_group(row, offset, given_name)
    years = _compute_year_features(sums_a[YEAR], sums_b[YEAR])
    offset = write_feature_group(row, offset, years)
    family_name = _compute_family_name_features(sums_a[FAMILY_NAME], sums_b[FAMILY_NAME])
    offset = write_feature_group(row, offset, family_name)
    name_frequency = _compute_name_frequency_features(sums_a, sums_b, overlap, canopy_features)
    offset = write_feature_group(row, offset, name_frequency)
    write_feature_group(row, offset, canopy_features)


@jit_inline
def _compute_size_features(totals_a: Any, totals_b: Any) -> SizeFeatures:
    """Return the sizes from the `MENTION` totals, whose `rarity` is the share of the canopy."""
    return SizeFeatures(
        smaller_size=max(min(totals_a.count, totals_b.count), 1.0),
        larger_size=max(totals_a.count, totals_b.count, 1.0),
        smaller_share=min(totals_a.rarity, totals_b.rarity) / FIXED_POINT_SCALE,
        larger_share=max(totals_a.rarity, totals_b.rarity) / FIXED_POINT_SCALE,
    )


@jit_inline
def _normalise_rarity(rarity: float, sizes: SizeFeatures) -> float:
    """Convert the fixed-point sum `rarity` to a value per mention of the smaller side."""
    return rarity * (1 / (sizes.smaller_size * FIXED_POINT_SCALE))


@jit_inline
def _compute_cosine(totals_a: Any, totals_b: Any, shared: Any) -> float:
    """Return the cosine similarity of the two sides' idf-weighted vectors of one kind."""
    if shared.dot > 0:
        return float(shared.dot / math.sqrt(totals_a.squared_norm * totals_b.squared_norm))
    return 0.0


@jit_inline
def _compute_coverage(totals_a: Any, totals_b: Any, shared: Any) -> float:
    """Return the larger of the two sides' shares of mass on shared attributes of one kind."""
    if shared.dot > 0:
        return float(max(shared.mass_a / totals_a.mass, shared.mass_b / totals_b.mass))
    return 0.0


@jit_inline
def _compute_content_features(
    totals_a: Any, totals_b: Any, shared: Any, sizes: SizeFeatures
) -> ContentFeatures:
    """Return the similarity features of one main kind."""
    smaller, larger = sizes.smaller_size, sizes.larger_size
    # The ordered pairs of distinct mentions within a side, and the sum of their dot products.
    pairs_within = smaller * (smaller - 1) + larger * (larger - 1)
    dot_within = (
        totals_a.squared_norm - totals_a.squared_idf + totals_b.squared_norm - totals_b.squared_idf
    )
    shared_rarity = _normalise_rarity(shared.rarity, sizes)
    return ContentFeatures(
        cosine=_compute_cosine(totals_a, totals_b, shared),
        shared_mass=shared.shared_mass,
        max_shared_idf=shared.max_idf,
        coverage=_compute_coverage(totals_a, totals_b, shared),
        shared_rarity=shared_rarity,
        lift=divide_or_zero(shared_rarity, sizes.larger_share),
        min_attribute_count=min(totals_a.count, totals_b.count),
        closeness=divide_or_zero(shared.dot * pairs_within, dot_within * smaller * larger),
        cohesion=divide_or_zero(
            dot_within * (smaller + larger),
            pairs_within * (totals_a.squared_idf + totals_b.squared_idf),
        ),
    )


@jit_inline
def _compute_optional_content_features(
    totals_a: Any, totals_b: Any, shared: Any
) -> OptionalContentFeatures:
    """Return the similarity features of one content kind that is not a main kind."""
    return OptionalContentFeatures(
        cosine=_compute_cosine(totals_a, totals_b, shared),
        max_shared_idf=shared.max_idf,
        min_attribute_count=min(totals_a.count, totals_b.count),
    )


@jit_inline
def _compute_combined_content_features(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, sizes: SizeFeatures
) -> CombinedContentFeatures:
    """Return the similarity features over the main kinds that both sides have."""
    dot = squared_norm_a = squared_norm_b = cosine_sum = kind_count = rarity = 0.0
    for kind in range(MAIN_KIND_COUNT):
        totals_a, totals_b, shared = sums_a[kind], sums_b[kind], overlap[kind]
        if totals_a.count * totals_b.count > 0:
            dot += shared.dot
            squared_norm_a += totals_a.squared_norm
            squared_norm_b += totals_b.squared_norm
            cosine_sum += _compute_cosine(totals_a, totals_b, shared)
            kind_count += 1
            rarity += shared.rarity
    shared_rarity = _normalise_rarity(rarity, sizes)
    return CombinedContentFeatures(
        cosine=divide_or_zero(dot, math.sqrt(squared_norm_a * squared_norm_b)),
        mean_cosine=divide_or_zero(cosine_sum, kind_count),
        shared_rarity=shared_rarity,
        lift=divide_or_zero(shared_rarity, sizes.larger_share),
    )


@jit_inline
def _compute_given_name_features(
    totals_a: Any, totals_b: Any, shared: Any, sizes: SizeFeatures
) -> GivenNameFeatures:
    """Return the agreement features of one given name kind."""
    agreement = _compute_coverage(totals_a, totals_b, shared)
    return GivenNameFeatures(
        agreement=agreement,
        disagreement=1 - agreement if totals_a.count * totals_b.count > 0 else 0.0,
        shared_rarity=_normalise_rarity(shared.rarity, sizes),
    )


@jit_inline
def _compute_year_features(totals_a: Any, totals_b: Any) -> YearFeatures:
    """Return the year distances from the `YEAR` totals, or zeros if a side has no year."""
    if totals_a.count * totals_b.count == 0:
        return YearFeatures(0.0, 0.0)
    mean_a = totals_a.mass / totals_a.count
    mean_b = totals_b.mass / totals_b.count
    variance_a = totals_a.squared_idf / totals_a.count - mean_a * mean_a
    variance_b = totals_b.squared_idf / totals_b.count - mean_b * mean_b
    gap = abs(mean_a - mean_b)
    return YearFeatures(
        year_gap=gap,
        normalised_squared_gap=gap * gap / (variance_a + variance_b + YEAR_VARIANCE_SMOOTHING),
    )


@jit_inline
def _compute_family_name_features(totals_a: Any, totals_b: Any) -> FamilyNameFeatures:
    """Return the mean idf of both sides' family names, from the `FAMILY_NAME` totals."""
    return FamilyNameFeatures(
        divide_or_zero(totals_a.mass + totals_b.mass, totals_a.count + totals_b.count)
    )


@jit_inline
def _compute_name_frequency_features(
    sums_a: np.ndarray, sums_b: np.ndarray, overlap: np.ndarray, canopy_features: CanopyFeatures
) -> NameFrequencyFeatures:
    """Return the surprisals of the canopy's name combined with the rarest shared given name."""
    given_surprisal = overlap[GIVEN_NAME].max_idf / IDF_SCALE
    name_surprisal = canopy_features.canopy_surprisal + given_surprisal
    return NameFrequencyFeatures(
        given_surprisal=given_surprisal,
        name_surprisal=name_surprisal,
        uniqueness=name_surprisal - canopy_features.log_collection_size,
        sides_with_first_name=_count_sides_with_kind(sums_a, sums_b, FIRST_NAME),
        sides_with_middle_initial=_count_sides_with_kind(sums_a, sums_b, MIDDLE_INITIAL),
    )


@jit_inline
def _count_sides_with_kind(sums_a: np.ndarray, sums_b: np.ndarray, kind: int) -> float:
    """Return how many of the two sides have an attribute of `kind`."""
    return float(int(sums_a[kind].count > 0) + int(sums_b[kind].count > 0))
