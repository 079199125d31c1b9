"""Adam without momentum, whose second moments are factored as in Adafactor (Shazeer and Stern).

One case's gradient of a layer is the outer product of its deltas and its inputs. Normalizing each
of the two by its own root mean square keeps the step an outer product. So a step costs one
multiply-add for each weight, and needs no state for each weight.
"""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import add_outer_product, clip_single, compute_ewma_weight, dot_product
from engine.jit.decorators import Floats, Record, jit_kernel, jit_leaf
from engine.network.mlp import (
    ACTIVATION,
    DELTA,
    DELTA_POWER,
    INPUT_POWER,
    WEIGHTS,
    Network,
    get_layer_inputs,
    get_layer_units,
)
from engine.network.optimizers import VARIANCE_DECAY, compute_boosted_rate, flush_to_zero

MAX_FACTOR: Final = np.float32(6)
"""The limit of a normalized input or delta."""
MIN_POWER: Final = np.float32(1e-12)
DECAY_INTERVAL: Final = 8
"""Steps between the passes that apply the weight decay and measure the update ratio."""


@jit_kernel
def apply_factored_step(network: Network) -> None:
    """Take one step with the deltas that `propagate_errors` left in `network`, and change those."""
    training, signals = network.training, network.signals
    training.steps += 1
    training.moment_steps += 1
    power_rate = np.float32(compute_ewma_weight(training.moment_steps, 1 - VARIANCE_DECAY))
    rate = compute_boosted_rate(training)
    deltas = signals[DELTA]
    for layer in network.layers:
        # The layer below has taken its step, so its deltas are free to be overwritten.
        inputs, unit_deltas = get_layer_inputs(deltas, layer), get_layer_units(deltas, layer)
        powers = get_layer_units(signals[DELTA_POWER], layer)
        _normalize_values(unit_deltas, powers, power_rate, unit_deltas)
        powers = get_layer_inputs(signals[INPUT_POWER], layer)
        _normalize_values(get_layer_inputs(signals[ACTIVATION], layer), powers, power_rate, inputs)
        weights = network.parameters[WEIGHTS, layer.first_weight :][: layer.width * layer.stride]
        add_outer_product(weights, unit_deltas, inputs, -rate)
        if training.steps % DECAY_INTERVAL == 1:
            square_sum = 0.0
            for delta in unit_deltas:
                square_sum += delta * delta
            step_norm = rate * math.sqrt(square_sum * dot_product(inputs, inputs))
            _decay_layer(training, layer, weights, step_norm)


@jit_leaf
def _normalize_values(values: Floats, powers: Floats, rate: np.float32, results: Floats) -> None:
    """Add `values` to their mean squares `powers` at `rate`, and divide them by the roots."""
    for index in range(len(values)):
        value = values[index]
        power = powers[index] = powers[index] + rate * (value * value + MIN_POWER - powers[index])
        results[index] = clip_single(value / np.sqrt(power), MAX_FACTOR)


@jit_kernel
def _decay_layer(training: Record, layer: Record, weights: Floats, step_norm: float) -> None:
    shrink = np.float32(min(training.decay * DECAY_INTERVAL, 1.0))
    for index in range(len(weights)):
        weights[index] = flush_to_zero(weights[index] - shrink * weights[index])
    norm = math.sqrt(dot_product(weights, weights))
    rate = compute_ewma_weight(1 + training.steps // DECAY_INTERVAL, 0.05)
    layer.update_ratio += rate * ((step_norm / norm if norm > 0 else 0.0) - layer.update_ratio)
