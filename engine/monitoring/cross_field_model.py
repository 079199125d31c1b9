"""A linear model of each field of a stream given the others, from one precision matrix."""

import math
from typing import Final

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.monitoring.faults import MAX_MAGNITUDE

MAX_FIELD_COUNT: Final = 16
MEMORY_SAMPLE_COUNT: Final = 16_384
MAX_STANDARD_SCORE: Final = 6.0
MAX_ABSENT_FRACTION: Final = 0.5
RIDGE: Final = 0.01
"""Added to the diagonal of the correlation matrix, so that duplicated fields can be inverted."""

CROSS_FIELD_MODEL: Final = define_record(
    sample_count="i8",
    present_counts=("f8", MAX_FIELD_COUNT),
    absent_fractions=("f8", MAX_FIELD_COUNT),
    means=("f8", MAX_FIELD_COUNT),
    deviations=("f8", MAX_FIELD_COUNT),  # of the latest sample from `means`
    covariance=("f8", (MAX_FIELD_COUNT, MAX_FIELD_COUNT)),  # the lower triangle
    # The reference, which changes only in `fit_reference`. Its units are standard deviations.
    centers=("f8", MAX_FIELD_COUNT),
    scales=("f8", MAX_FIELD_COUNT),  # 0 for a field that was constant or absent
    precision=("f8", (MAX_FIELD_COUNT, MAX_FIELD_COUNT)),
    scores=("f8", MAX_FIELD_COUNT),  # the latest sample, with absent fields imputed
)


@jit_kernel
def compute_standard_score(model: Record, field: int, value: float) -> float:
    """Return `value` in standard deviations from the center of `field`, with outliers clipped."""
    return clip((value - model.centers[field]) / model.scales[field], MAX_STANDARD_SCORE)


@jit_kernel
def standardize_sample(model: Record, values: Floats) -> None:
    """Write the standard scores of `values` to `model.scores`.

    An absent field takes its prediction from the others, so it cannot distort their residuals.
    """
    for field in range(len(values)):
        if model.scales[field] > 0.0 and abs(values[field]) < MAX_MAGNITUDE:
            model.scores[field] = compute_standard_score(model, field, values[field])
    for field in range(len(values)):
        if model.scales[field] > 0.0 and not abs(values[field]) < MAX_MAGNITUDE:
            model.scores[field] -= compute_residual(model, field, len(values))


@jit_kernel
def compute_residual(model: Record, field: int, field_count: int) -> float:
    """Return the standard score of `field` less its prediction from the other fields."""
    total = 0.0
    for other in range(field_count):
        total += model.precision[field, other] * model.scores[other]
    return float(total / model.precision[field, field])


@jit_kernel
def learn_sample(model: Record, values: Floats) -> None:
    """Add `values` to the means and the covariance. Call `standardize_sample` first."""
    model.sample_count += 1
    weight = compute_ewma_weight(model.sample_count, 1 / MEMORY_SAMPLE_COUNT)
    for field in range(len(values)):
        value = values[field]
        is_absent = not abs(value) < MAX_MAGNITUDE
        model.absent_fractions[field] += weight * (is_absent - model.absent_fractions[field])
        if model.scales[field] > 0.0:
            value = model.centers[field] + model.scales[field] * model.scores[field]
        deviation = 0.0
        if abs(value) < MAX_MAGNITUDE:
            model.present_counts[field] += 1.0
            mean_weight = max(weight, 1.0 / model.present_counts[field])
            model.means[field] += mean_weight * (value - model.means[field])
            deviation = value - model.means[field]
        model.deviations[field] = deviation
        for other in range(field + 1):
            product = deviation * model.deviations[other]
            model.covariance[field, other] += weight * (product - model.covariance[field, other])


@jit_kernel
def fit_reference(model: Record) -> None:
    """Replace the reference of `model` by one from all samples so far."""
    matrix, scales = model.precision, model.scales
    for field in range(MAX_FIELD_COUNT):
        model.centers[field], model.scores[field] = model.means[field], 0.0
        scale = math.sqrt(model.covariance[field, field])
        # A field that is mostly imputed would seem to be an exact function of the others.
        is_usable = model.absent_fractions[field] < MAX_ABSENT_FRACTION
        scales[field] = scale if is_usable and scale > 1e-9 * abs(model.means[field]) else 0.0
        for other in range(field):
            product = scales[field] * scales[other]
            correlation = model.covariance[field, other] / product if product > 0.0 else 0.0
            matrix[field, other] = matrix[other, field] = correlation
        matrix[field, field] = 1.0 + RIDGE
    # Gauss-Jordan elimination in place; a positive definite matrix needs no pivoting.
    for pivot in range(MAX_FIELD_COUNT):
        inverse, matrix[pivot, pivot] = 1.0 / matrix[pivot, pivot], 1.0
        for column in range(MAX_FIELD_COUNT):
            matrix[pivot, column] *= inverse
        for row in range(MAX_FIELD_COUNT):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(MAX_FIELD_COUNT):
                    matrix[row, column] -= factor * matrix[pivot, column]
