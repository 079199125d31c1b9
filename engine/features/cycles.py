"""Three cycles of a target, each of which gives its expected level at any horizon.

| cycle | with timestamps, once they span the cycle | otherwise |
|---|---|---|
| 0 | the hours of the day, unless the data has a clear season | the season found in the data |
| 1 | the day, or the year if cases are far apart | that season, with a longer memory |
| 2 | the week | the best multiple of that season |

A cycle that has no value yet for a case repeats the cycle before it.
"""

import math
from typing import Final

from engine.features.calendar import DAY
from engine.features.level_history import get_present_index
from engine.features.seasonal_profiles import (
    CYCLE_LENGTHS,
    DAILY,
    HOURLY,
    WEEKLY,
    YEARLY,
    read_profile,
    update_profile,
)
from engine.features.seasonality import MIN_SCORE, average_seasons
from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf

CYCLE_COUNT: Final = 3
SEASON_COUNTS: Final = (5, 14, 6)
SEASON_DECAYS: Final = (0.75, 0.92, 0.8)
FAST_RATE: Final = 0.25
SLOW_RATE: Final = 0.03
ERROR_RATE: Final = 0.01
MAX_PROFILE_STEP: Final = 4.0
"""As a multiple of the cycle's mean error."""
MIN_SPREAD: Final = 0.15
MAX_HOURLY_PERIOD: Final = DAY / 64

CYCLE = define_record(
    is_timed="?",  # whether it reads a profile, and not the history
    is_known="?",  # whether it had a value for the last case
    profile="i8",
    season="i8",
    count="i8",  # of cases for which it had a value
    # The level of the last case minus the cycle's mean, and minus its latest value.
    residual="f8",
    latest_residual="f8",
    residual_change="f8",
    # A residual's expected magnitude is proportional to `spread`, which is `1 + spread_slope` times
    # the cycle's distance from its average. So seasons may be additive or multiplicative.
    spread="f8",
    spread_slope="f8",
    mean_height="f8",  # of the cycle above the lowest level
    height_variance="f8",  # this and the next are relative to their means
    error_covariance="f8",
    # Moving averages of the residual divided by `spread`:
    fast_residual="f8",
    slow_residual="f8",
    # Mean magnitudes:
    change_error="f8",
    recent_change_error="f8",
    latest_change_error="f8",
    level_error="f8",
    latest_error="f8",
    offset_error="f8",
)


@jit_leaf
def read_cycle(history: Record, index: int, horizon: int, time: float) -> tuple[float, float]:
    """Return the mean and the latest level of cycle `index` of `history`, or NaNs.

    They are those of a case at `time`, `horizon` cases ahead, minus the last case's level.
    """
    cycle, levels = history.cycles[index], history.levels
    if cycle.is_timed:
        mean, latest = read_profile(history.profiles, cycle.profile, time, history.period)
    else:
        count, decay = SEASON_COUNTS[index], SEASON_DECAYS[index]
        mean, latest = average_seasons(levels, cycle.season, horizon, count, decay)
    present = levels.values[get_present_index(levels)]
    return (mean - present) * levels.unit, (latest - present) * levels.unit


@jit_leaf
def get_spread(cycle: Record, height: float) -> float:
    """Return the relative size of the residuals of `cycle` where it is at `height`."""
    excess = height / cycle.mean_height - 1
    return float(min(max(1 + cycle.spread_slope * excess, MIN_SPREAD), 1 / MIN_SPREAD))


@jit_leaf
def reads_time_of_day(period: float, time: float) -> bool:
    """Return whether a case at `time` has a time of day, on a feed with this `period`."""
    return not math.isnan(time) and 0 < period < DAY / 3


@jit_leaf
def _select_profile(index: int, period: float) -> int:
    """Return the profile for cycle `index` and cases that are `period` apart, or -1."""
    if index == 0:
        return HOURLY if 0 < period < MAX_HOURLY_PERIOD else -1
    profile = WEEKLY if index == 2 else DAILY if period < DAY / 3 else YEARLY
    return profile if 0 < period < CYCLE_LENGTHS[profile] / 3 else -1


@jit_kernel
def update_cycles(history: Record, time: float, height: float, change: float) -> None:
    """Compare each cycle of `history` with its last case, at `time`, and then add that case.

    `height` is the case's level above the lowest one, and `change` its change.
    """
    levels, period = history.levels, history.period
    for index in range(CYCLE_COUNT):
        cycle = history.cycles[index]
        profile = -1 if math.isnan(time) else _select_profile(index, period)
        was_known, was_timed, old_season = cycle.is_known, cycle.is_timed, cycle.season
        cycle.season = history.long_season if index == CYCLE_COUNT - 1 else history.season
        cycle.is_timed = profile >= 0 and (index > 0 or history.season_score < MIN_SCORE)
        cycle.profile = max(profile, 0)
        mean, latest = read_cycle(history, index, 0, time)
        if cycle.is_timed and not was_timed and math.isnan(mean):
            cycle.is_timed = False
            mean, latest = read_cycle(history, index, 0, time)
        cycle.is_known = not math.isnan(mean) and history.series.unit > 0
        if cycle.is_known:
            is_same = cycle.is_timed == was_timed and (was_timed or cycle.season == old_season)
            if not (is_same and was_known):
                old_mean, old_latest = read_cycle(history, index, -1, time - period)
                is_read = not (cycle.is_timed or math.isnan(old_mean))
                cycle.residual = -old_mean - change if is_read else -mean
                cycle.latest_residual = -old_latest - change if is_read else -latest
            if not is_same:
                cycle.count = min(cycle.count, 4)  # The errors so far are of another cycle.
            _update_residuals(cycle, -mean, -latest, height, history.series.unit)
        if profile >= 0:
            level = levels.values[get_present_index(levels)]
            is_settled = cycle.is_timed and cycle.count > 8 and levels.unit > 0
            error = max(cycle.level_error, history.series.unit) / levels.unit
            limit = MAX_PROFILE_STEP * error if is_settled else math.inf
            update_profile(history.profiles, profile, time, period, level, limit)


@jit_kernel
def _update_residuals(
    cycle: Record, residual: float, latest_residual: float, height: float, unit: float
) -> None:
    cycle.count += 1
    change, rate = residual - cycle.residual, compute_ewma_weight(cycle.count, ERROR_RATE)
    # The floor keeps the averages of an exact cycle from becoming subnormal.
    floor, limit = 1e-3 * unit, 20 * unit
    change_error = min(abs(change), limit) + floor
    latest_change_error = min(abs(latest_residual - cycle.latest_residual), limit) + floor
    cycle.change_error += rate * (change_error - cycle.change_error)
    cycle.recent_change_error += max(rate, 0.1) * (change_error - cycle.recent_change_error)
    cycle.latest_change_error += rate * (latest_change_error - cycle.latest_change_error)
    cycle.residual, cycle.latest_residual, cycle.residual_change = residual, latest_residual, change
    limit = min(20 * max(cycle.level_error, unit), 1e4 * unit)
    residual, latest_residual = clip(residual, limit), clip(latest_residual, limit)
    cycle.level_error += rate * (abs(residual) + floor - cycle.level_error)
    cycle.latest_error += rate * (abs(latest_residual) + floor - cycle.latest_error)

    height = abs(height - cycle.residual) + 0.5 * unit
    cycle.mean_height += rate * (height - cycle.mean_height)
    spread = cycle.spread = get_spread(cycle, height)
    offset_error = abs(residual - spread * cycle.slow_residual) + floor
    cycle.offset_error += rate * (offset_error - cycle.offset_error)
    excess = min(height / cycle.mean_height - 1, 4.0)
    error_excess = min(offset_error / cycle.offset_error - 1, 4.0)
    cycle.height_variance += rate * (excess * excess + 1e-6 - cycle.height_variance)
    cycle.error_covariance += rate * (excess * error_excess + 1e-6 - cycle.error_covariance)
    # The prior is a season that is half multiplicative.
    prior_weight = 0.003 + 2 / cycle.count
    slope = (1.2 * cycle.error_covariance + 0.5 * prior_weight) / (
        cycle.height_variance + prior_weight
    )
    cycle.spread_slope = min(max(slope, 0.0), 1.0)
    # Where the spread is small, a residual says little of the others.
    weight, relative = min(spread, 2.0), residual / spread + 1e-9 * unit
    cycle.fast_residual += min(weight * max(rate, FAST_RATE), 1.0) * (
        relative - cycle.fast_residual
    )
    cycle.slow_residual += min(weight * max(rate, SLOW_RATE), 1.0) * (
        relative - cycle.slow_residual
    )
