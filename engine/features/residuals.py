"""Where the gate's forecasts have erred: at this phase of the day, and at the neighbors."""

from typing import Final

import numpy as np

from engine.features.calendar import DAY, get_time_bin
from engine.features.cycles import reads_time_of_day
from engine.features.level_history import MAX_LAG
from engine.features.neighbors import NEIGHBOR_COUNT
from engine.jit.arithmetic import clip
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

TRUNK_BIN_COUNT: Final = 288
HEAD_BIN_COUNT: Final = 48
MAX_RESIDUAL: Final = 3.9
"""In units."""
RESOLUTION: Final = 32
PROFILE_RATE: Final = 0.15
AVERAGE_RATE: Final = 0.1

RESIDUALS = define_record(
    by_case=("i1", MAX_LAG),  # by the origin's case count, and 0 until the forecast is resolved
    last="f8",
    average="f8",
)


@jit_leaf
def get_residual_bin(history: Record, bin_count: int, horizon: int, time: float) -> int:
    """Return which of `bin_count` phases of `history` is `horizon` cases ahead, at `time`."""
    if reads_time_of_day(history.period, time):
        return get_time_bin(time, DAY, bin_count)
    season = max(history.season, 1)
    return int((history.levels.count + horizon) % season * bin_count // season)


@jit_leaf
def update_residual_profile(profile: Floats, index: int, residual: float, period: float) -> None:
    """Add `residual` to bin `index` of `profile`, for cases that are `period` seconds apart."""
    rate = PROFILE_RATE * (min(period * len(profile) / DAY, 1.0) if period > 0 else 1.0)
    index = min(index, len(profile) - 1)
    # The offset keeps the profile of an exact feed from becoming subnormal.
    profile[index] += rate * (clip(residual, MAX_RESIDUAL) + 1e-9 - profile[index])


@jit_leaf
def add_residual(residuals: Record, origin: int, residual: float) -> None:
    """Add to `residuals` the `residual` of the forecast from the case count `origin`."""
    residuals.last = clip(residual, MAX_RESIDUAL)
    residuals.average += AVERAGE_RATE * (residuals.last + 1e-9 - residuals.average)
    residuals.by_case[origin % MAX_LAG] = round(RESOLUTION * residuals.last)


@jit_kernel
def average_neighbor_residuals(residuals: Record, history: Record) -> float:
    """Return the mean of `residuals` over the forecasts from the neighbors of `history`."""
    neighbors, total, weight_sum = history.neighbors, np.float32(0), np.float32(1e-30)
    for index in range(NEIGHBOR_COUNT):
        origin = (history.levels.count - neighbors.lags[index]) % MAX_LAG
        total += neighbors.weights[index] * np.float32(residuals.by_case[origin])
        weight_sum += neighbors.weights[index]
    return float(total / weight_sum / RESOLUTION)
