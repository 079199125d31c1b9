"""The gate: a pretrained network that weights the base forecasts, and so forecasts from the start.

Its first layer reads the target's statistics, and runs once for all horizons. Its second also reads
one horizon's base forecasts and their errors. Its weights never change.
"""

import base64
from typing import Final

import numpy as np

from engine.features.base_forecasts import (
    BASE_COUNT,
    DENSE_STATISTICS_LENGTH,
    RECENT_STATISTIC_COUNT,
    STATISTIC_COUNT,
    are_statistics_due,
    write_recent_statistics,
    write_statistics,
)
from engine.jit.arithmetic import add_scaled, copy_array, dot_product, multiply_matrix_vector
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf
from engine.jit.pointers import allocate_scratch
from engine.models.gate_inputs import (
    HEAD_WIDTH,
    RECENT_STATISTICS,
    SHARED_WIDTH,
    SHRINKAGE,
    SLOW_INPUT_COUNT,
    TOLERATED_ERROR,
    WEIGHT_SHAPES,
    write_forecast_inputs,
    write_slow_inputs,
)
from engine.models.gate_weights import ENCODED_WEIGHTS

_SHARED_WEIGHTS, _EMBEDDING_WEIGHTS, _HEAD_WEIGHTS, _OUTPUT_WEIGHTS = np.split(
    np.frombuffer(base64.b64decode(ENCODED_WEIGHTS), "<f2").astype(np.float32),
    np.cumsum([rows * columns for rows, columns in WEIGHT_SHAPES[:-1]]),
)
_SLOW_COLUMNS = np.s_[BASE_COUNT:RECENT_STATISTICS]
_SLOW_WEIGHTS = _HEAD_WEIGHTS.reshape(HEAD_WIDTH, -1)[:, _SLOW_COLUMNS].ravel()
_FAST_WEIGHTS = np.delete(_HEAD_WEIGHTS.reshape(HEAD_WIDTH, -1), _SLOW_COLUMNS, 1).ravel()
_FAST_INPUT_COUNT: Final = BASE_COUNT + RECENT_STATISTIC_COUNT

GATE: Final = define_record(
    embedding=("f4", HEAD_WIDTH),  # the shared layer's input to the second one
    recent_statistics=("f4", RECENT_STATISTIC_COUNT),
    embedding_count="i8",
    is_embedded="?",
    is_current="?",  # whether `recent_statistics` are those of the history's last case
)
HORIZON_GATE: Final = define_record(
    offsets=("f4", HEAD_WIDTH),  # the embedding plus the effect of the slow inputs
    divisors=("f4", BASE_COUNT),  # attenuate the forecasts whose errors are large
    embedding_count="i8",  # of the gate, when these two were derived
)
"""The part of the second layer that changes slowly. It is renewed with the embedding."""


@jit_leaf
def _rectify(value: np.float32) -> np.float32:
    return value if value > 0 else np.float32(0)


@jit_kernel
def _embed_history(gate: Record, history: Record) -> None:
    statistics = allocate_scratch(STATISTIC_COUNT, np.float32)
    units = allocate_scratch(SHARED_WIDTH, np.float32)
    write_statistics(history, statistics)
    multiply_matrix_vector(_SHARED_WEIGHTS, statistics, units)
    for unit in range(SHARED_WIDTH):
        units[unit] = _rectify(units[unit])
    multiply_matrix_vector(_EMBEDDING_WEIGHTS, units, gate.embedding)
    gate.is_embedded = True
    gate.embedding_count += 1


@jit_kernel
def _embed_errors(gate: Record, regressor: Record, horizon: int, unit_ratio: float) -> None:
    inputs, horizon_gate = allocate_scratch(SLOW_INPUT_COUNT, np.float32), regressor.gate
    write_slow_inputs(regressor.base_errors, horizon, unit_ratio, inputs)
    multiply_matrix_vector(_SLOW_WEIGHTS, inputs, horizon_gate.offsets)
    add_scaled(horizon_gate.offsets, gate.embedding, 1.0)
    for index in range(BASE_COUNT):
        excess = _rectify(inputs[index] - np.float32(TOLERATED_ERROR))
        horizon_gate.divisors[index] = np.float32(1) + excess * excess
    horizon_gate.embedding_count = gate.embedding_count


@jit_leaf
def advance_gate(gate: Record, history: Record) -> None:
    """Tell `gate` that `history` has a new case."""
    gate.is_current = False
    gate.is_embedded &= not are_statistics_due(history)


@jit_kernel
def run_gate(
    gate: Record, history: Record, regressor: Record, forecasts: Floats, horizon: int, unit: float
) -> float:
    """Return the sum of the base `forecasts` of `history`, under the weights that `gate` gives.

    They are for `horizon` cases, in this `unit`, and `regressor` holds their past errors.
    """
    if not gate.is_embedded:
        _embed_history(gate, history)
    if not gate.is_current:
        write_recent_statistics(history, gate.recent_statistics)
        gate.is_current = True
    is_new = regressor.base_errors.count < DENSE_STATISTICS_LENGTH
    if is_new or regressor.gate.embedding_count != gate.embedding_count:
        _embed_errors(gate, regressor, horizon, unit / history.series.unit)
    inputs = allocate_scratch(_FAST_INPUT_COUNT, np.float32)
    units = allocate_scratch(HEAD_WIDTH, np.float32)
    outputs = allocate_scratch(BASE_COUNT, np.float32)
    write_forecast_inputs(forecasts, inputs)
    copy_array(inputs[BASE_COUNT:], gate.recent_statistics)
    multiply_matrix_vector(_FAST_WEIGHTS, inputs, units)
    for index in range(HEAD_WIDTH):
        units[index] = _rectify(units[index] + regressor.gate.offsets[index])
    multiply_matrix_vector(_OUTPUT_WEIGHTS, units, outputs)
    for index in range(BASE_COUNT):
        output = outputs[index]
        divisor = (abs(output) + np.float32(SHRINKAGE)) * regressor.gate.divisors[index]
        outputs[index] = output * abs(output) / divisor
    return dot_product(outputs, forecasts)
