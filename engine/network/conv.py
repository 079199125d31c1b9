"""A convolution over time with ReLU filters, and max pooling over nested spans of recent steps."""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import add_outer_product, copy_array, multiply_matrix_vector
from engine.jit.decorators import Floats, Record, Records, define_record, jit_kernel, jit_leaf
from engine.network.sequences import WINDOW_LENGTH, get_step_inputs, get_step_units

KERNEL_LENGTH: Final = 8
POSITION_COUNT: Final = WINDOW_LENGTH - KERNEL_LENGTH + 1
POOL_LENGTHS: Final = (1, 4, 12, POSITION_COUNT)
"""Each output is a filter's maximum over this many of the newest positions."""
POOL_COUNT: Final = len(POOL_LENGTHS)
OUTPUT_DEVIATION: Final = 0.15
"""Of a normalized output. Larger or uncentered outputs drown the dense layer's other inputs."""
MIN_VARIANCE: Final = 0.1
INITIAL_VARIANCE: Final = 4.0
STATISTICS_RATE: Final = 0.01

POOL_STATISTICS = define_record(mean="f4", variance="f4")


@jit_kernel
def forward_conv(
    stage: Record,
    weights: Floats,
    statistics: Records,
    activations: Floats,
    window: Floats,
    outputs: Floats,
) -> None:
    """Convolve `window` with the `weights` of `stage`, into `activations`.

    `outputs` receives the pooled values, by filter and then by pool, normalized by `statistics`.
    """
    channel_count = stage.fan_in // KERNEL_LENGTH
    for position in range(POSITION_COUNT):
        inputs = get_step_inputs(activations, stage, position)
        units = get_step_units(activations, stage, position)
        start = position * channel_count
        copy_array(inputs[1:], window[start : start + stage.fan_in])
        multiply_matrix_vector(weights[stage.first_weight :], inputs, units)
        for unit in range(len(units)):
            units[unit] = max(units[unit], np.float32(0))
    for output in range(stage.width * POOL_COUNT):
        maximum, pool = activations[_find_maximum(stage, activations, output)], statistics[output]
        outputs[output] = (maximum - pool.mean) * _compute_gain(pool)


@jit_kernel
def backward_conv(
    stage: Record,
    gradient: Floats,
    statistics: Records,
    activations: Floats,
    deltas: Floats,
    output_deltas: Floats,
) -> None:
    """Add to `gradient` that of the last pass of `stage`, whose signals are in `activations`.

    `output_deltas` are the loss's derivatives by the pooled values, and `deltas` holds those by
    the units that a later stage has read. `statistics` count as constants, and are then updated,
    so that a forecast never changes them.
    """
    for output in range(stage.width * POOL_COUNT):
        node, pool = _find_maximum(stage, activations, output), statistics[output]
        deltas[node] += _compute_gain(pool) * output_deltas[output]
        distance = activations[node] - pool.mean
        # The offsets keep the statistics of a silent filter from becoming subnormal.
        pool.mean += STATISTICS_RATE * (distance + 1e-9)
        pool.variance += STATISTICS_RATE * (distance * distance + 1e-9 - pool.variance)
    for node in range(stage.first_node, stage.first_node + POSITION_COUNT * stage.width):
        deltas[node] *= activations[node] > 0
    for position in range(POSITION_COUNT):
        inputs = get_step_inputs(activations, stage, position)
        unit_deltas = get_step_units(deltas, stage, position)
        add_outer_product(gradient[stage.first_weight :], unit_deltas, inputs, 1.0)


@jit_leaf
def _compute_gain(pool: Record) -> float:
    return OUTPUT_DEVIATION / math.sqrt(pool.variance + MIN_VARIANCE)


@jit_kernel
def _find_maximum(stage: Record, activations: Floats, output: int) -> int:
    """Return the index in `activations` of the value that the pooled `output` takes."""
    best = newest = stage.first_node + (POSITION_COUNT - 1) * stage.width + output // POOL_COUNT
    for age in range(1, POOL_LENGTHS[output % POOL_COUNT]):
        if activations[newest - age * stage.width] > activations[best]:
            best = newest - age * stage.width
    return int(best)
