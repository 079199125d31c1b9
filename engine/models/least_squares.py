"""Recursive least squares, reweighted so that it minimizes absolute error."""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import (
    add_scaled,
    compute_ewma_weight,
    dot_product,
)
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf
from engine.jit.pointers import allocate_scratch
from engine.jit.simd import VECTOR_WIDTH, broadcast_scalar, load_vector, multiply_add, store_vector
from engine.models.symmetric_matrix import (
    get_column,
    multiply_symmetric,
    pack_matrix,
    subtract_outer_square,
)
from engine.network.mlp import get_padded_length

MAX_FEATURES: Final = 64
"""The cost is quadratic, so further features reach only the network."""
PRIOR_VARIANCE: Final = 0.2
FORGETTING_RATE: Final = 1.5e-3
FORGETTING_INTERVAL: Final = 16
PROCESS_NOISE: Final = 1e-6
"""Added to the variances, which keeps the covariance positive definite in single precision."""
RECENT_REGRET_RATE: Final = 0.02
MEAN_REGRET_RATE: Final = 0.001
REGIME_THRESHOLD: Final = 0.1
"""Recent regret this far above the mean indicates that the regime has changed."""

LINEAR_MODEL = define_record(
    weights=("f4", MAX_FEATURES),
    update_count="i8",
    mean_error="f8",
    recent_regret="f8",  # against a prediction of 0, from -1 to 1
    mean_regret="f8",
)


def build_prior_covariance(feature_count: int) -> Floats:
    """Return the covariance of an untrained model of `feature_count` features, packed."""
    size = min(get_padded_length(feature_count - 1), MAX_FEATURES)
    return pack_matrix(np.eye(size, dtype=np.float32) * np.float32(PRIOR_VARIANCE))


@jit_leaf
def predict_linear(linear: Record, inputs: Floats) -> float:
    """Return the prediction of `linear` for `inputs`, which are padded to whole vectors."""
    return dot_product(inputs, linear.weights)


@jit_kernel
def train_linear(
    linear: Record, covariance: Floats, inputs: Floats, target: float, overlap: float
) -> float:
    """Update `linear` and `covariance` with `inputs` and their `target`. Return the error before.

    `overlap` discounts cases whose horizons overlap, and whose errors are
    therefore correlated.
    """
    size, error = len(covariance), target - predict_linear(linear, inputs)
    gain, scale = allocate_scratch(MAX_FEATURES, np.float32)[:size], linear.mean_error
    linear.update_count += 1
    rate = compute_ewma_weight(linear.update_count + 2, 0.01)
    scale = linear.mean_error = max(scale + rate * (min(abs(error), 5 * scale) - scale), 0.01)
    regret = (abs(error) - abs(target)) / (abs(error) + abs(target) + 0.3)
    linear.recent_regret += RECENT_REGRET_RATE / overlap * (regret - linear.recent_regret)
    rate = compute_ewma_weight(linear.update_count, MEAN_REGRET_RATE)
    linear.mean_regret += rate * (regret - linear.mean_regret)

    multiply_symmetric(covariance, inputs, gain)
    variance = dot_product(gain, inputs)
    if not variance >= 0:
        shrink_covariance_to_prior(covariance, 1.0)
        return error
    deviation = math.sqrt(max(abs(error), 0.7 * scale) * scale * overlap + variance)
    # Scaling the gain first keeps the covariance exactly symmetric.
    factor = np.float32(1 / deviation)
    for row in range(size):
        gain[row] *= factor
    add_scaled(linear.weights[:size], gain, error / deviation)
    subtract_outer_square(covariance, gain)
    if linear.update_count % FORGETTING_INTERVAL == 0:
        _inflate_covariance(covariance, gain, FORGETTING_RATE * FORGETTING_INTERVAL / overlap)
        excess = linear.recent_regret - linear.mean_regret - REGIME_THRESHOLD
        if excess > 0:
            shrink_covariance_to_prior(covariance, min(excess, 1.0))
    return error


@jit_kernel
def _inflate_covariance(covariance: Floats, factors: Floats, fraction: float) -> None:
    """Inflate only variances below the prior, which prevents windup on a constant input."""
    size = len(covariance)
    for row in range(size):
        factors[row] = (
            1 + fraction / 2 if covariance[row, row % VECTOR_WIDTH] < PRIOR_VARIANCE else 1.0
        )
    for row in range(size):
        values, factor = covariance[row], factors[row]
        for offset in range(0, len(values), VECTOR_WIDTH):
            others = load_vector(factors, get_column(covariance, row, offset))
            scales = multiply_add(broadcast_scalar(0), others, broadcast_scalar(factor))
            # The addend keeps an element that decays from becoming subnormal.
            block = multiply_add(broadcast_scalar(1e-25), load_vector(values, offset), scales)
            store_vector(values, offset, block)
        if factor > 1:
            values[row % VECTOR_WIDTH] += PROCESS_NOISE


@jit_kernel
def shrink_covariance_to_prior(covariance: Floats, fraction: float) -> None:
    """Move `covariance` by `fraction` of the way to that of an untrained model."""
    decay = np.float32(1 - fraction)
    for row in range(len(covariance)):
        values = covariance[row]
        for column in range(len(values)):
            values[column] = values[column] * decay if decay > 0 else np.float32(0)
        values[row % VECTOR_WIDTH] += fraction * PRIOR_VARIANCE
