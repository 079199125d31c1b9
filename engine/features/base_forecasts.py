"""Simple forecasts of a target's change over any horizon, and the statistics that rank them."""

import math
from typing import Final

import numpy as np

from engine.features.cycles import CYCLE_COUNT, get_spread, read_cycle
from engine.features.level_history import MATURE_LENGTH, MAX_LAG, get_past_change
from engine.features.neighbors import average_neighbors
from engine.features.scaling import center_value
from engine.features.seasonal_profiles import CYCLE_LENGTHS
from engine.features.target_history import AVERAGE_RATES, SPAN_COUNT
from engine.jit.arithmetic import clip, fill_array
from engine.jit.decorators import Floats, Record, jit_kernel, jit_leaf

# The offsets of the base forecasts.
LAST_CHANGE: Final = 0
SEASONAL_TREND: Final = 1
AVERAGES: Final = 2
MEDIAN: Final = 5
TRENDS: Final = 6
NEIGHBOR_CHANGE: Final = 8
NEIGHBOR_LEVEL: Final = 9
NEIGHBOR_RESIDUAL: Final = 10
CYCLES: Final = 11
CYCLE_FORECAST_COUNT: Final = 7
(
    MEAN_CHANGE,
    SCALED_CHANGE,
    FAST_OFFSET_LEVEL,
    SLOW_OFFSET_LEVEL,
    LATEST_CHANGE,
    LATEST_LEVEL,
    RESIDUAL_CHANGE,
) = range(CYCLE_FORECAST_COUNT)
BASE_COUNT: Final = CYCLES + CYCLE_COUNT * CYCLE_FORECAST_COUNT
MAX_FORECAST: Final = 1e6
MAX_TREND_SPAN: Final = 64
LONGEST_SPAN: Final = 2 ** (SPAN_COUNT - 1)

STATISTIC_COUNT: Final = 56
RECENT_STATISTIC_COUNT: Final = 8
STATISTICS_INTERVAL: Final = 4
MATURE_STATISTICS_INTERVAL: Final = 16
DENSE_STATISTICS_LENGTH: Final = 256
"""The statistics change slowly, so after this many cases they are renewed only at intervals."""
CYCLE_STATISTIC_COUNT: Final = 12


@jit_leaf
def approximate_log2(value: float) -> float:
    """Return the base-2 logarithm of a positive `value`, linear between the powers of 2."""
    return float(np.float32(value).view(np.int32) * 2.0**-23 - 127)


@jit_leaf
def _compress_ratio(ratio: float) -> float:
    return 0.5 * approximate_log2(min(ratio, 1e3) + 0.03)


@jit_leaf
def _compress_value(value: float) -> float:
    value = clip(value, MAX_FORECAST)
    return value / (1 + 0.3 * abs(value))


@jit_leaf
def get_horizon_unit(history: Record, horizon: int) -> float:
    """Return the scale of the changes of `history` over `horizon` cases."""
    if horizon == 1:
        return float(history.series.unit)
    position = min(approximate_log2(horizon), SPAN_COUNT - 1.001)
    index, scales = int(position), history.span_scales
    scale = scales[index] + (position - index) * (scales[index + 1] - scales[index])
    if horizon > LONGEST_SPAN:
        value_range = history.series.bounds.high - history.series.bounds.low
        scale = max(scale, min(scale * math.sqrt(horizon / LONGEST_SPAN), 0.2 * value_range))
    # The change over a whole season is small, but the forecasts of it are not.
    return float(max(scale, scales[max(index - 1, 0)], history.series.unit))


@jit_kernel
def write_base_forecasts(
    history: Record, horizon: int, time: float, unit: float, forecasts: Floats
) -> None:
    """Write `BASE_COUNT` `forecasts` of the change of `history` until `time`, in this `unit`.

    The case at `time` is `horizon` cases ahead.
    """
    levels, gain = history.levels, 1 / unit
    forecasts[LAST_CHANGE] = gain * get_past_change(levels, 0, 1)
    forecasts[SEASONAL_TREND] = gain * history.seasonal_trend * min(horizon, MAX_TREND_SPAN)
    for index in range(len(AVERAGE_RATES)):
        forecasts[AVERAGES + index] = gain * history.distances[index]
    forecasts[MEDIAN] = gain * history.median_distance
    forecasts[TRENDS] = gain * history.trends[0] * min(math.sqrt(horizon), 8.0)
    forecasts[TRENDS + 1] = gain * history.trends[1] * min(horizon, MAX_TREND_SPAN)
    change, level = average_neighbors(history.neighbors, levels, horizon)
    forecasts[NEIGHBOR_CHANGE], forecasts[NEIGHBOR_LEVEL] = gain * change, gain * (change + level)
    forecasts[NEIGHBOR_RESIDUAL] = gain * history.neighbor_residual
    height = history.outliers.level - history.series.bounds.low
    for index in range(CYCLE_COUNT):
        cycle, start = history.cycles[index], CYCLES + index * CYCLE_FORECAST_COUNT
        mean, latest = read_cycle(history, index, horizon, time)
        if math.isnan(mean) or not cycle.is_known:
            for offset in range(start, start + CYCLE_FORECAST_COUNT):
                forecasts[offset] = forecasts[offset - CYCLE_FORECAST_COUNT] if index else 0.0
            continue
        spread = get_spread(cycle, abs(height + mean) + 0.5 * history.series.unit)
        growth = min(spread / cycle.spread, 3.0)
        forecasts[start + MEAN_CHANGE] = gain * (mean + cycle.residual)
        forecasts[start + SCALED_CHANGE] = gain * (mean + growth * cycle.residual)
        forecasts[start + FAST_OFFSET_LEVEL] = gain * (mean + spread * cycle.fast_residual)
        forecasts[start + SLOW_OFFSET_LEVEL] = gain * (mean + spread * cycle.slow_residual)
        forecasts[start + LATEST_CHANGE] = gain * (latest + growth * cycle.latest_residual)
        forecasts[start + LATEST_LEVEL] = gain * latest
        forecasts[start + RESIDUAL_CHANGE] = gain * cycle.residual_change
    for index in range(BASE_COUNT):
        forecast = forecasts[index]
        forecasts[index] = forecast if abs(forecast) <= np.float32(MAX_FORECAST) else np.float32(0)


@jit_kernel
def write_statistics(history: Record, statistics: Floats) -> None:
    """Write `STATISTIC_COUNT` `statistics` of `history` that depend on no unit and no horizon."""
    series, levels, scales = history.series, history.levels, history.span_scales
    gain = 1 / series.unit
    statistics[0] = 1.0
    statistics[1] = 0.5 * approximate_log2(min(levels.count, 2 * MAX_LAG)) - 4
    statistics[2] = 2 * series.change_fraction - 2
    statistics[3] = center_value(series.bounds, series.level)
    statistics[4] = _compress_ratio(gain * (series.bounds.high - series.bounds.low)) - 2
    statistics[5] = 4 * (history.tail_weight - 0.7)
    statistics[6] = 8 * history.skew
    statistics[7] = 4 * history.reversal_rate
    statistics[8] = _compress_ratio(gain * history.median_error)
    statistics[9] = 2 * _compress_ratio(history.season_score + 0.2)
    for index in range(SPAN_COUNT):
        ratio = scales[index] / scales[index - 1] if index else gain * scales[0]
        statistics[10 + index] = 4 * _compress_ratio(ratio)
    for index in range(CYCLE_COUNT):
        _write_cycle_statistics(history, index, statistics[20 + index * CYCLE_STATISTIC_COUNT :])


@jit_leaf
def are_statistics_due(history: Record) -> bool:
    """Return whether the last case of `history` makes its `write_statistics` obsolete."""
    count = history.levels.count
    if count >= MATURE_LENGTH:
        return bool(count % MATURE_STATISTICS_INTERVAL == 0)
    return bool(count < DENSE_STATISTICS_LENGTH or count % STATISTICS_INTERVAL == 0)


@jit_kernel
def write_recent_statistics(history: Record, statistics: Floats) -> None:
    """Write `RECENT_STATISTIC_COUNT` `statistics` of `history` that change with each case."""
    gain = 1 / history.series.unit
    statistics[0] = _compress_ratio(history.volatility)
    statistics[1] = _compress_ratio(history.neighbors.min_distance)
    statistics[2] = clip(center_value(history.series.bounds, history.outliers.level), 3.0)
    for lag in range(2):
        statistics[3 + lag] = 0.5 * _compress_value(gain * get_past_change(history.levels, lag, 1))
    for index in range(CYCLE_COUNT):
        cycle = history.cycles[index]
        error = _compress_ratio(gain * cycle.recent_change_error)
        statistics[5 + index] = error if cycle.is_known else 0.0


@jit_leaf
def _write_cycle_statistics(history: Record, index: int, statistics: Floats) -> None:
    cycle, gain = history.cycles[index], 1 / history.series.unit
    if not cycle.is_known:
        fill_array(statistics[:CYCLE_STATISTIC_COUNT], 0.0)
        return
    length = CYCLE_LENGTHS[cycle.profile] / history.period if cycle.is_timed else cycle.season
    statistics[0] = 0.5 + cycle.spread_slope
    statistics[1] = cycle.is_timed
    statistics[2] = _compress_ratio(min(length / 48, 30.0))
    statistics[3] = _compress_ratio(min(history.levels.count / length, 12.0))
    statistics[4] = 2 * _compress_ratio(gain * cycle.change_error)
    statistics[5] = _compress_ratio(gain * cycle.recent_change_error)
    statistics[6] = 2 * _compress_ratio(gain * cycle.latest_change_error)
    statistics[7] = _compress_ratio(gain * cycle.level_error)
    statistics[8] = _compress_ratio(gain * cycle.latest_error)
    statistics[9] = _compress_ratio(gain * cycle.offset_error)
    lag = min(max(int(min(length, MAX_LAG) + 0.5), 1), max(history.levels.count - 1, 1))
    statistics[10] = 2 * _compress_ratio(history.neighbors.mean_distances[MAX_LAG - lag])
    statistics[11] = _compress_ratio(history.neighbors.recent_distances[MAX_LAG - lag])
