"""Momentum and Adam, with weight decay and an exponential moving average (EMA) of the weights."""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import compute_ewma_weight, copy_array, fill_array
from engine.jit.decorators import Floats, Record, jit_kernel, jit_leaf, jit_vectorized
from engine.network.mlp import (
    EMA_WEIGHTS,
    GRADIENT,
    VARIANCE,
    VELOCITY,
    WEIGHTS,
    Network,
    get_averaged_index,
    get_moment_indices,
)

VARIANCE_DECAY: Final = 0.999
BOOST_STEPS: Final = 1000
EPSILON: Final = 1e-9
FLUSH_THRESHOLD: Final = np.float32(1e-30)


@jit_kernel
def flush_to_zero(value: np.float32) -> np.float32:
    """Replace a nearly subnormal `value` by 0, since subnormal arithmetic is slow."""
    return value if abs(value) > FLUSH_THRESHOLD else np.float32(0)


@jit_kernel
def _compute_momentum_steps(training: Record, gradient: Floats, velocity: Floats) -> None:
    """Replace each gradient with its step."""
    rate = np.float32(training.rate / training.gathered)
    momentum, limit = np.float32(training.momentum), np.float32(training.step_clip)
    for index in range(len(gradient)):
        step = min(max(momentum * velocity[index] - rate * gradient[index], -limit), limit)
        gradient[index] = velocity[index] = flush_to_zero(step)


@jit_kernel
def _compute_correction(decay: float, count: float) -> float:
    """Return `1 - decay**count`, without the slow power once it is below the rounding error."""
    return 1.0 if count * (1 - abs(decay)) > 40 else float(1 - decay**count)


@jit_leaf
def compute_boosted_rate(training: Record) -> float:
    """Return the learning rate of `training`, which is higher in its first steps."""
    return float(training.rate * (1 + training.boost / (1 + training.moment_steps / BOOST_STEPS)))


@jit_kernel
def _compute_adam_steps(
    training: Record, gradient: Floats, velocity: Floats, variance: Floats
) -> None:
    """Replace each gradient with its step (Kingma and Ba, 2015)."""
    count = float(training.moment_steps)
    bias_correction = math.sqrt(_compute_correction(VARIANCE_DECAY, count))
    bias_correction /= _compute_correction(training.momentum, count)
    rate = np.float32(compute_boosted_rate(training) * bias_correction)
    limit = np.float32(training.step_clip)
    case_weight, epsilon = np.float32(1 / training.gathered), np.float32(EPSILON)
    velocity_rate, variance_rate = np.float32(1 - training.momentum), np.float32(1 - VARIANCE_DECAY)
    for index in range(len(gradient)):
        mean = gradient[index] * case_weight
        first = flush_to_zero(velocity[index] + velocity_rate * (mean - velocity[index]))
        second = flush_to_zero(variance[index] + variance_rate * (mean * mean - variance[index]))
        velocity[index], variance[index] = first, second
        gradient[index] = min(max(-rate * first / (np.sqrt(second) + epsilon), -limit), limit)


@jit_vectorized
def _apply_steps(
    weights: Floats, ema: Floats, steps: Floats, decay: float, ema_rate: float
) -> float:
    """Apply and clear `steps`, update `ema`, and return the norm of `steps` over `weights`'."""
    shrink, rate = np.float32(decay), np.float32(ema_rate)
    step_squares = weight_squares = np.float32(0)
    for index in range(len(weights)):
        # Decay stays out of the gradient, where Adam would rescale it.
        weight = flush_to_zero(weights[index] + (steps[index] - shrink * weights[index]))
        weights[index] = weight
        ema[index] = flush_to_zero(ema[index] + rate * (weight - ema[index]))
        step_squares += steps[index] * steps[index]
        weight_squares += weight * weight
        steps[index] = 0
    return math.sqrt(step_squares / weight_squares) if weight_squares > 0 else 0.0


@jit_kernel
def apply_gradient(network: Network) -> None:
    """Take one step with the mean gradient of the cases that `network` has accumulated.

    The steps of any weights outside its layers are left for `apply_layer_steps`.
    """
    training, parameters = network.training, network.parameters
    if training.gathered == 0:
        return
    training.steps += 1
    training.moment_steps += 1
    if training.adam:
        _compute_adam_steps(
            training, parameters[GRADIENT], parameters[VELOCITY], parameters[VARIANCE]
        )
    else:
        _compute_momentum_steps(training, parameters[GRADIENT], parameters[VELOCITY])
    for layer in network.layers:
        apply_layer_steps(network, layer, training.gathered)
    training.gathered = 0


@jit_leaf
def apply_layer_steps(network: Network, layer: Record, case_count: int) -> None:
    """Apply to `layer` of `network` its steps, with the weight decay of `case_count` cases."""
    training, parameters = network.training, network.parameters
    decay = min(training.decay * case_count, 1.0)
    # The EMA starts with a high rate, so that the random initial weights do not dominate it.
    ema_rate = min(max(8.0 / training.steps, training.shadow_rate), 1.0)
    weights, ema, steps = parameters[WEIGHTS], parameters[EMA_WEIGHTS], parameters[GRADIENT]
    start, end = layer.first_weight, layer.first_weight + layer.width * layer.stride
    ratio = _apply_steps(weights[start:end], ema[start:end], steps[start:end], decay, ema_rate)
    layer.update_ratio += compute_ewma_weight(training.steps, 0.01) * (ratio - layer.update_ratio)


@jit_kernel
def restore_weights(network: Network, buffer_index: int) -> None:
    """Reset `network` to the weights at `buffer_index`, and clear the obsolete moments."""
    parameters = network.parameters
    copy_array(parameters[WEIGHTS], parameters[buffer_index])
    copy_array(parameters[get_averaged_index(network)], parameters[buffer_index])
    for cleared in get_moment_indices(network):
        fill_array(parameters[cleared], 0.0)
    network.training.gathered = network.training.moment_steps = 0
