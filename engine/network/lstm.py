"""An LSTM that starts each window from a zero state, and its backpropagation through time.

The stage's units are four blocks of gates: input, forget, output and candidate. Its inputs are the
bias, the previous hidden state and the step's values. The cell states follow the units.
"""

from typing import Final

import numpy as np

from engine.jit.arithmetic import (
    add_outer_product,
    add_scaled,
    copy_array,
    fill_array,
    multiply_matrix_vector,
)
from engine.jit.decorators import Floats, Record, jit_inline, jit_kernel, jit_leaf
from engine.network.mlp import BIAS, get_incoming_weights
from engine.network.sequences import WINDOW_LENGTH, get_step_inputs, get_step_units

GATE_COUNT: Final = 4
MIN_FORGET_BIAS: Final = 0.5
MAX_FORGET_BIAS: Final = 4.0
_ONE: Final = np.float32(1)
_HALF: Final = np.float32(0.5)
_TANH_LIMIT: Final = np.float32(4.9)


@jit_leaf
def _compute_tanh(value: np.float32) -> np.float32:
    """Lambert's continued fraction, cut at seven terms: within 0.0002, and it vectorizes."""
    x = min(max(value, -_TANH_LIMIT), _TANH_LIMIT)
    square = x * x
    top = ((square + np.float32(378)) * square + np.float32(17325)) * square
    bottom = ((np.float32(28) * square + np.float32(3150)) * square + np.float32(62370)) * square
    return x * (top + np.float32(135135)) / (bottom + np.float32(135135))


@jit_inline
def get_cells(buffer: Floats, stage: Record, step: int) -> Floats:
    """Return the cell states of `stage` before `step` in `buffer`. Those of step 0 stay 0."""
    size = stage.width // GATE_COUNT
    start = stage.first_node + WINDOW_LENGTH * stage.width + step * size
    return buffer[start : start + size]


@jit_kernel
def initialize_cell_biases(weights: Floats, stage: Record, cell: int) -> None:
    """Set the biases of `cell` of `stage` in `weights`, so that cells forget at different rates.

    Their memories then span 3 to 50 steps, and a slower cell admits less of each step.
    """
    size = stage.width // GATE_COUNT
    bias = MIN_FORGET_BIAS + (MAX_FORGET_BIAS - MIN_FORGET_BIAS) * cell / size
    get_incoming_weights(weights, stage, cell)[0] = -0.5 * bias / BIAS
    get_incoming_weights(weights, stage, size + cell)[0] = bias / BIAS


@jit_kernel
def forward_lstm(
    stage: Record, weights: Floats, activations: Floats, sequence: Floats, outputs: Floats
) -> None:
    """Run `stage` with `weights` over the steps of `sequence`, into `activations`.

    `outputs` receives the last hidden state.
    """
    size = stage.width // GATE_COUNT
    value_count = stage.fan_in - size
    fill_array(outputs, 0.0)
    for step in range(len(sequence) // value_count):
        inputs = get_step_inputs(activations, stage, step)
        gates = get_step_units(activations, stage, step)
        copy_array(inputs[1:], outputs)
        copy_array(inputs[1 + size :], sequence[step * value_count : (step + 1) * value_count])
        multiply_matrix_vector(weights[stage.first_weight :], inputs, gates)
        forget_gates, candidates = gates[size:], gates[3 * size :]
        for gate in range(3 * size):
            gates[gate] = _HALF + _HALF * _compute_tanh(_HALF * gates[gate])
        previous = get_cells(activations, stage, step)
        cells, output_gates = get_cells(activations, stage, step + 1), gates[2 * size :]
        for unit in range(size):
            candidates[unit] = _compute_tanh(candidates[unit])
        for unit in range(size):
            cells[unit] = forget_gates[unit] * previous[unit] + gates[unit] * candidates[unit]
        for unit in range(size):
            outputs[unit] = output_gates[unit] * _compute_tanh(cells[unit])


@jit_kernel
def backward_lstm(
    stage: Record,
    weights: Floats,
    gradient: Floats,
    activations: Floats,
    deltas: Floats,
    hidden_deltas: Floats,
    sequence_deltas: Floats,
) -> None:
    """Add to `gradient` that of the last pass of `stage` with `weights` and `activations`.

    `hidden_deltas` are the loss's derivatives by the outputs. They and `deltas` are overwritten.
    `sequence_deltas` receives those by the sequence.
    """
    size = stage.width // GATE_COUNT
    value_count = stage.fan_in - size
    input_deltas, gate_deltas = get_step_inputs(deltas, stage, 0), get_step_units(deltas, stage, 0)
    cell_deltas = get_cells(deltas, stage, 0)
    fill_array(cell_deltas, 0.0)
    for step in range(len(sequence_deltas) // value_count - 1, -1, -1):
        gates = get_step_units(activations, stage, step)
        previous = get_cells(activations, stage, step)
        cells = get_cells(activations, stage, step + 1)
        for unit in range(size):
            write, forget, read = gates[unit], gates[size + unit], gates[2 * size + unit]
            candidate, squashed = gates[3 * size + unit], _compute_tanh(cells[unit])
            delta = cell_deltas[unit] + hidden_deltas[unit] * read * (_ONE - squashed * squashed)
            gate_deltas[unit] = delta * candidate * write * (_ONE - write)
            gate_deltas[size + unit] = delta * previous[unit] * forget * (_ONE - forget)
            gate_deltas[2 * size + unit] = hidden_deltas[unit] * squashed * read * (_ONE - read)
            gate_deltas[3 * size + unit] = delta * write * (_ONE - candidate * candidate)
            cell_deltas[unit] = delta * forget
        inputs = get_step_inputs(activations, stage, step)
        add_outer_product(gradient[stage.first_weight :], gate_deltas, inputs, 1.0)
        fill_array(input_deltas, 0.0)
        for gate in range(stage.width):
            add_scaled(input_deltas, get_incoming_weights(weights, stage, gate), gate_deltas[gate])
        copy_array(hidden_deltas, input_deltas[1 : 1 + size])
        copy_array(sequence_deltas[step * value_count :], input_deltas[1 + size : 1 + stage.fan_in])


@jit_kernel
def compute_cell_slope(activations: Floats, stage: Record, step: int, cell: int) -> float:
    """Return the derivative of the output of `cell` by its state, in `stage` at `step`.

    `activations` holds the last forward pass.
    """
    squashed = _compute_tanh(get_cells(activations, stage, step + 1)[cell])
    read = get_step_units(activations, stage, step)[2 * stage.width // GATE_COUNT + cell]
    return float(read * (_ONE - squashed * squashed))
