"""A fully connected network of any shape: its state, and the forward and backward passes."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from engine.jit.arithmetic import (
    RANDOM,
    add_outer_product,
    add_scaled,
    clip,
    copy_array,
    fill_array,
    multiply_matrix_vector,
    sample_uniform,
)
from engine.jit.decorators import (
    Floats,
    Record,
    Records,
    define_record,
    jit_inline,
    jit_kernel,
    jit_leaf,
)
from engine.jit.simd import VECTOR_WIDTH

BIAS: Final = 0.5
"""The constant activation that bias weights multiply. It leads every layer's input."""

LINEAR: Final = 0
SIGMOID: Final = 1
RELU: Final = 2

# The buffers of `Network.parameters`: each has a number for every weight.
WEIGHTS: Final = 0
GRADIENT: Final = 1
VELOCITY: Final = 2
VARIANCE: Final = 3
EMA_WEIGHTS: Final = 4
BUFFER_COUNT: Final = 6
LAST_GOOD: Final = -1
"""The last buffer. A network with the factored optimizer has only this one and `WEIGHTS`."""

# The buffers of `Network.signals`: each has a number for every input and unit.
ACTIVATION: Final = 0
DELTA: Final = 1
SLOPE_SUM: Final = 2
ACTIVATION_SUM: Final = 3
# Only with the factored optimizer:
INPUT_POWER: Final = 4
DELTA_POWER: Final = 5

TRAINING = define_record(
    adam="?",
    rate="f8",
    boost="f8",  # Adam's initial extra learning rate, as a multiple of `rate`
    momentum="f8",
    decay="f8",
    delta_clip="f8",
    step_clip="f8",
    slope_floor="f8",
    shadow_rate="f8",
    batch="i8",
    gathered="i8",  # cases in the gradient since the last step
    steps="i8",
    moment_steps="i8",  # steps since the moments were cleared
    random=RANDOM,
)

LAYER = define_record(
    fan_in="i8",
    width="i8",
    activation="i8",
    stride="i8",  # the length of one unit's row of weights
    first_weight="i8",
    first_input="i8",  # where, in the signals, the bias and the layer's inputs start
    first_node="i8",
    update_ratio="f8",
)


class Network(NamedTuple):
    training: Record
    layers: Records
    parameters: Floats
    signals: Floats


def get_padded_length(input_count: int) -> int:
    """Return the length of a row that holds the bias and `input_count` inputs."""
    return (input_count + VECTOR_WIDTH) // VECTOR_WIDTH * VECTOR_WIDTH


def build_network(
    shape: Sequence[int], hidden: int, output: int, factored: bool = False
) -> Network:
    """Return a network with zero weights, and the activation functions `hidden` and `output`.

    `shape` holds the layer widths, from the inputs to the outputs. If `factored`, it has the
    buffers of the factored optimizer.
    """
    layers = np.zeros(len(shape) - 1, LAYER)
    weights = inputs = 0
    for index, (fan_in, width) in enumerate(pairwise(shape)):
        stride = get_padded_length(fan_in)
        activation = output if index == len(layers) - 1 else hidden
        layers[index] = fan_in, width, activation, stride, weights, inputs, inputs + stride + 1, 0
        weights += width * stride
        inputs += stride
    buffer_count, signal_count = (2, DELTA_POWER + 1) if factored else (BUFFER_COUNT, INPUT_POWER)
    signals = np.zeros((signal_count, inputs + get_padded_length(shape[-1])), np.float32)
    signals[ACTIVATION, layers["first_input"]] = BIAS
    parameters = np.zeros((buffer_count, weights), np.float32)
    return Network(np.zeros(1, TRAINING)[0], layers, parameters, signals)


def get_weight_matrices(parameters: Floats, layer: Record) -> Floats:
    """Return a view of `layer` in `parameters` as [..., unit, input], where input 0 is the bias."""
    start, width, stride = layer["first_weight"], layer["width"], layer["stride"]
    rows = parameters[..., start : start + width * stride]
    return rows.reshape(*parameters.shape[:-1], width, stride)[..., : layer["fan_in"] + 1]


def copy_parameters(source: Floats, target: Floats) -> None:
    """Copy the buffers `source` to `target`. Between different optimizers, copy only weights."""
    if len(source) == len(target):
        target[...] = source
    else:
        target[[WEIGHTS, min(EMA_WEIGHTS, len(target) - 1), LAST_GOOD]] = source[WEIGHTS]


@jit_leaf
def is_factored(network: Network) -> bool:
    """Return whether `network` has the buffers of the factored optimizer."""
    return len(network.parameters) < BUFFER_COUNT


@jit_leaf
def get_averaged_index(network: Network) -> int:
    """Return `EMA_WEIGHTS`, or `WEIGHTS` if `network` keeps no average."""
    return WEIGHTS if is_factored(network) else EMA_WEIGHTS


@jit_leaf
def get_moment_indices(network: Network) -> range:
    """Return the indices of the buffers in which `network` keeps the gradient and its moments."""
    return range(GRADIENT, GRADIENT if is_factored(network) else EMA_WEIGHTS)


@jit_inline
def get_incoming_weights(buffer: Floats, layer: Record, unit: int) -> Floats:
    """Return the row of `buffer` for `unit` in `layer`."""
    start = layer.first_weight + unit * layer.stride
    return buffer[start : start + layer.stride]


@jit_inline
def get_layer_inputs(buffer: Floats, layer: Record) -> Floats:
    """Return the bias and the padded inputs of `layer` in `buffer`."""
    return buffer[layer.first_input : layer.first_input + layer.stride]


@jit_inline
def get_layer_units(buffer: Floats, layer: Record) -> Floats:
    """Return the units of `layer` in `buffer`."""
    return buffer[layer.first_node : layer.first_node + layer.width]


@jit_kernel
def initialize_unit(weights: Floats, layer: Record, unit: int, random: Record) -> None:
    """Draw the `weights` of `unit` in `layer` from `random`, as Glorot does. The bias is 0."""
    limit = math.sqrt(6.0 / (layer.fan_in + layer.width))
    row = get_incoming_weights(weights, layer, unit)
    row[0] = 0.0
    for index in range(1, layer.fan_in + 1):
        row[index] = limit * (2.0 * sample_uniform(random) - 1.0)


@jit_kernel
def initialize_weights(network: Network, layer_count: int) -> None:
    """Randomize the first `layer_count` layers of `network`. The others stay zero."""
    weights = network.parameters[WEIGHTS]
    for layer in network.layers[:layer_count]:
        for unit in range(layer.width):
            initialize_unit(weights, layer, unit, network.training.random)
    copy_array(network.parameters[get_averaged_index(network)], weights)
    copy_array(network.parameters[LAST_GOOD], weights)


@jit_leaf
def apply_activation(activation: int, net_input: float) -> float:
    """Apply the function `activation` to `net_input`."""
    if activation == RELU:
        return max(net_input, 0.0)
    if activation == SIGMOID:
        return 1.0 / (1.0 + math.exp(-clip(net_input, 40.0)))
    return net_input


@jit_leaf
def compute_activation_derivative(activation: int, value: float) -> float:
    """Return the derivative of the function `activation` where its result is `value`."""
    if activation == RELU:
        return 1.0 if value > 0 else 0.0
    if activation == SIGMOID:
        return value * (1.0 - value)
    return 1.0


@jit_inline
def get_outputs(network: Network) -> Floats:
    """Return the outputs of the last forward pass of `network`."""
    return get_layer_units(network.signals[ACTIVATION], network.layers[-1])


@jit_kernel
def forward_pass(network: Network, buffer_index: int, features: Floats) -> float:
    """Run `network` on `features` with the weights at `buffer_index`. Return the first output."""
    weights, activations = network.parameters[buffer_index], network.signals[ACTIVATION]
    copy_array(activations[1:], features)
    for layer in network.layers:
        inputs, units = get_layer_inputs(activations, layer), get_layer_units(activations, layer)
        multiply_matrix_vector(weights[layer.first_weight :], inputs, units)
        activation = layer.activation
        for unit in range(len(units)):
            units[unit] = apply_activation(activation, units[unit])
    return float(activations[network.layers[-1].first_node])


@jit_kernel
def backward_pass(network: Network, errors: Floats) -> None:
    """Add to `network` the last forward pass's gradient, from the output derivatives `errors`."""
    propagate_errors(network, errors)
    activations, deltas = network.signals[ACTIVATION], network.signals[DELTA]
    for layer in network.layers:
        gradient = network.parameters[GRADIENT, layer.first_weight :]
        inputs = get_layer_inputs(activations, layer)
        add_outer_product(gradient, get_layer_units(deltas, layer), inputs, 1.0)
    network.training.gathered += 1


@jit_kernel
def propagate_errors(network: Network, errors: Floats) -> None:
    """Compute each unit's delta in the last forward pass of `network`, from its output `errors`."""
    training, weights = network.training, network.parameters[WEIGHTS]
    activations, deltas = network.signals[ACTIVATION], network.signals[DELTA]
    last = len(network.layers) - 1
    copy_array(get_layer_units(deltas, network.layers[last]), errors)
    for index in range(last, -1, -1):
        layer = network.layers[index]
        unit_deltas, values = get_layer_units(deltas, layer), get_layer_units(activations, layer)
        activation, floor = layer.activation, training.slope_floor
        limit = training.delta_clip if index == last else math.inf
        for unit in range(len(unit_deltas)):
            unit_deltas[unit] = clip(
                unit_deltas[unit]
                * max(compute_activation_derivative(activation, values[unit]), floor),
                limit,
            )
        if index > 0:
            input_deltas = get_layer_inputs(deltas, layer)
            fill_array(input_deltas, 0.0)
            for unit in range(len(unit_deltas)):
                add_scaled(
                    input_deltas, get_incoming_weights(weights, layer, unit), unit_deltas[unit]
                )
