"""What the pretrained gate knows of one horizon: its base forecasts, and their past errors."""

from typing import Final

import numpy as np

from engine.features.base_forecasts import (
    BASE_COUNT,
    RECENT_STATISTIC_COUNT,
    STATISTIC_COUNT,
    approximate_log2,
)
from engine.jit.arithmetic import compute_ewma_weight, select_min
from engine.jit.decorators import Floats, Record, define_record, jit_leaf, jit_vectorized

SLOW_INPUT_COUNT: Final = BASE_COUNT + 8
RECENT_STATISTICS: Final = BASE_COUNT + SLOW_INPUT_COUNT
"""The offset of the inputs that are the same for all horizons."""
GATE_INPUT_COUNT: Final = RECENT_STATISTICS + RECENT_STATISTIC_COUNT
SHARED_WIDTH: Final = 48
HEAD_WIDTH: Final = 40
WEIGHT_SHAPES: Final = (
    (STATISTIC_COUNT, SHARED_WIDTH),
    (SHARED_WIDTH, HEAD_WIDTH),
    (GATE_INPUT_COUNT, HEAD_WIDTH),
    (HEAD_WIDTH, BASE_COUNT),
)
"""The input and unit counts of each of the gate's matrices."""
ERROR_RATE: Final = 0.01
SHRINKAGE: Final = 0.3
"""An output x gives the weight x * |x| / (|x| + SHRINKAGE), so that noise near 0 has no effect."""
TOLERATED_ERROR: Final = 0.5
"""A base forecast whose error input is above this is attenuated."""
MAX_OVERLAP: Final = 120
MAX_ERROR: Final = np.float32(16)

BASE_ERRORS = define_record(
    count="i8",
    no_change="f8",
    means=("f4", BASE_COUNT),
)
"""Mean absolute errors, in the horizon's unit."""


@jit_vectorized
def update_base_errors(errors: Record, forecasts: Floats, change: float, overlap: int) -> None:
    """Add to `errors` those of the base `forecasts` of a `change`, of which `overlap` overlap."""
    errors.count += 1
    # Later forecasts weigh more than in a plain mean, since the base forecasts improve at first.
    rate = np.float32(
        compute_ewma_weight(
            (errors.count + 1) // 2, ERROR_RATE / (1 + min(overlap, MAX_OVERLAP) / 24)
        )
    )
    actual, floor = np.float32(change), np.float32(0.01)
    errors.no_change += rate * (min(abs(actual), MAX_ERROR) + floor - errors.no_change)
    for index in range(BASE_COUNT):
        error = select_min(abs(actual - forecasts[index]), MAX_ERROR) + floor
        errors.means[index] += rate * (error - errors.means[index])


@jit_leaf
def write_forecast_inputs(forecasts: Floats, inputs: Floats) -> None:
    """Write the gate's first `BASE_COUNT` `inputs` from the base `forecasts`."""
    for index in range(BASE_COUNT):
        forecast = forecasts[index]
        inputs[index] = forecast / (np.float32(1.5) + np.float32(0.4) * abs(forecast))


@jit_vectorized
def write_slow_inputs(errors: Record, horizon: int, unit_ratio: float, inputs: Floats) -> None:
    """Write the next `SLOW_INPUT_COUNT` `inputs` from the base forecasts' `errors` at `horizon`.

    `unit_ratio` is the unit of `horizon` cases over that of one case.
    """
    evidence = errors.count / (errors.count + 4.0 + min(horizon, MAX_OVERLAP))
    reference, gain = np.float32(errors.no_change + 1e-6), np.float32(4 * evidence)
    for index in range(BASE_COUNT):
        error = errors.means[index]
        inputs[index] = gain * (error - reference) / (error + reference)
    rest = inputs[BASE_COUNT:]
    rest[0] = 1.0
    rest[1] = 0.5 * approximate_log2(min(horizon, 512)) - 1.5
    rest[2] = 2.0 / horizon
    rest[3] = min(horizon / 24, 2.0)
    rest[4] = 2 * evidence - 1
    rest[5] = evidence * approximate_log2(errors.no_change + 0.05)
    rest[6] = 0.5 * approximate_log2(min(unit_ratio, 1e3))
    rest[7] = min(horizon / 512, 2.0)
