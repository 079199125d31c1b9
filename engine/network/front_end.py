"""A front end: a convolution, an LSTM or both, whose outputs are inputs of the first dense layer.

Its outputs are that layer's last inputs. Its weights follow the dense layers' in the network's
parameters, so that the optimizer and a rollback treat them alike.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from engine.jit.arithmetic import fill_array
from engine.jit.decorators import Floats, Record, Records, define_record, jit_inline, jit_kernel
from engine.limits import MAX_INPUTS, STAGE_NAMES
from engine.network.conv import (
    INITIAL_VARIANCE,
    KERNEL_LENGTH,
    POOL_COUNT,
    POOL_STATISTICS,
    POSITION_COUNT,
    backward_conv,
    forward_conv,
)
from engine.network.front_end_shape import STAGE_WIDTHS, FrontEndShape
from engine.network.lstm import GATE_COUNT, backward_lstm, forward_lstm, initialize_cell_biases
from engine.network.mlp import (
    ACTIVATION,
    BIAS,
    DELTA,
    GRADIENT,
    LAYER,
    WEIGHTS,
    Network,
    get_incoming_weights,
    get_layer_units,
    get_padded_length,
    initialize_unit,
)
from engine.network.saturation import UNIT, reset_optimizer_row
from engine.network.sequences import WINDOW_LENGTH

CONV, LSTM = range(len(STAGE_NAMES))
STAGE_COUNT: Final = len(STAGE_NAMES)
MAX_CHANNELS: Final = 4 * MAX_INPUTS + 8

FRONT_END_PLAN = define_record(
    stages=(LAYER, STAGE_COUNT),  # An absent stage has width 0.
    unit_counts=("i8", STAGE_COUNT),  # filters and cells
    output_count="i8",
    channel_count="i8",
    columns=("i2", MAX_CHANNELS),  # the index of each channel among the features
)
STAGE_MONITOR = define_record(
    units=(UNIT, STAGE_WIDTHS[-1]),
    slope_sums=("f4", STAGE_WIDTHS[-1]),
    saturation="f8",
    dead_count="i8",
)
FRONT_END = define_record(
    plan=FRONT_END_PLAN,
    is_initialized="?",
    statistics=(POOL_STATISTICS, STAGE_WIDTHS[-1] * POOL_COUNT),
    monitors=(STAGE_MONITOR, STAGE_COUNT),
)


def build_front_end(
    shape: FrontEndShape, columns: Sequence[int], network: Network
) -> tuple[Records, Floats, Network]:
    """Return a front end of `shape` over the features at `columns`, and its signals.

    Also return `network`, which must be untrained, with room for the front end's weights.
    """
    front_end = np.zeros(1, FRONT_END)
    plan, channel_count = front_end[0]["plan"], len(columns)
    plan["unit_counts"], plan["output_count"] = shape, shape.output_count
    plan["channel_count"], plan["columns"][:channel_count] = channel_count, columns
    lstm_fan_in = shape.cell_count + (shape.filter_count or channel_count)
    sizes = (
        (KERNEL_LENGTH * channel_count, shape.filter_count, POSITION_COUNT),
        (lstm_fan_in, GATE_COUNT * shape.cell_count, WINDOW_LENGTH),
    )
    # The first signals take the derivatives by the window, which nothing reads.
    weight_count, signal_count = network.parameters.shape[1], WINDOW_LENGTH * channel_count
    bias_indices: list[int] = []
    for stage, (fan_in, width, step_count) in zip(plan["stages"], sizes, strict=True):
        if width:
            stride = get_padded_length(fan_in)
            first_node = signal_count + step_count * stride
            stage["fan_in"], stage["width"], stage["stride"] = fan_in, width, stride
            stage["first_weight"], stage["first_input"] = weight_count, signal_count
            stage["first_node"] = first_node
            bias_indices += range(signal_count, first_node, stride)
            weight_count += width * stride
            signal_count = first_node + step_count * width
    signals = np.zeros((2, signal_count + (WINDOW_LENGTH + 1) * shape.cell_count), np.float32)
    signals[ACTIVATION, bias_indices] = BIAS
    parameters = np.zeros((len(network.parameters), weight_count), np.float32)
    return front_end, signals, network._replace(parameters=parameters)


@jit_inline
def get_front_end_outputs(buffer: Floats, plan: Record, first_layer: Record) -> Floats:
    """Return the inputs of `first_layer` in `buffer` that the front end of `plan` writes."""
    end = 1 + first_layer.fan_in
    return buffer[end - plan.output_count : end]


@jit_inline
def _get_lstm_sequence(buffer: Floats, conv: Record, window: Floats) -> Floats:
    """Return the units of `conv` in `buffer`, or `window` if there is no convolution."""
    units = buffer[conv.first_node : conv.first_node + POSITION_COUNT * conv.width]
    return units if conv.width else window


@jit_kernel
def initialize_stage_unit(front_end: Record, network: Network, stage_index: int, unit: int) -> None:
    """Draw in `network` the weights of `unit`, a filter or cell of `stage_index` in `front_end`."""
    stage, weights = front_end.plan.stages[stage_index], network.parameters[WEIGHTS]
    for row in range(unit, stage.width, front_end.plan.unit_counts[stage_index]):
        initialize_unit(weights, stage, row, network.training.random)
        reset_optimizer_row(network, stage, row)
    if stage_index == LSTM:
        initialize_cell_biases(weights, stage, unit)
    else:
        for pool in front_end.statistics[unit * POOL_COUNT : (unit + 1) * POOL_COUNT]:
            pool.mean, pool.variance = 0.0, INITIAL_VARIANCE


@jit_kernel
def forward_front_end(front_end: Record, network: Network, signals: Floats, window: Floats) -> None:
    """Run `front_end` on `window`, through `signals`, into the inputs of `network`."""
    plan = front_end.plan
    conv, lstm = plan.stages[CONV], plan.stages[LSTM]
    weights, activations = network.parameters[WEIGHTS], signals[ACTIVATION]
    outputs = get_front_end_outputs(network.signals[ACTIVATION], plan, network.layers[0])
    if conv.width:
        forward_conv(conv, weights, front_end.statistics, activations, window, outputs)
    if lstm.width:
        sequence = _get_lstm_sequence(activations, conv, window)
        forward_lstm(lstm, weights, activations, sequence, outputs[conv.width * POOL_COUNT :])


@jit_kernel
def backward_front_end(front_end: Record, network: Network, signals: Floats) -> None:
    """Continue the `backward_pass` of `network` through `front_end` and its `signals`."""
    plan = front_end.plan
    conv, lstm, layer = plan.stages[CONV], plan.stages[LSTM], network.layers[0]
    weights, gradient = network.parameters[WEIGHTS], network.parameters[GRADIENT]
    activations, deltas = signals[ACTIVATION], signals[DELTA]
    unit_deltas = get_layer_units(network.signals[DELTA], layer)
    output_deltas = get_front_end_outputs(network.signals[DELTA], plan, layer)
    fill_array(output_deltas, 0.0)
    for unit in range(layer.width):
        row = get_front_end_outputs(get_incoming_weights(weights, layer, unit), plan, layer)
        for output in range(len(row)):
            output_deltas[output] += unit_deltas[unit] * row[output]
    sequence_deltas = _get_lstm_sequence(deltas, conv, deltas[: WINDOW_LENGTH * plan.channel_count])
    fill_array(sequence_deltas, 0.0)
    if lstm.width:
        hidden_deltas = output_deltas[conv.width * POOL_COUNT :]
        backward_lstm(lstm, weights, gradient, activations, deltas, hidden_deltas, sequence_deltas)
    if conv.width:
        backward_conv(conv, gradient, front_end.statistics, activations, deltas, output_deltas)
