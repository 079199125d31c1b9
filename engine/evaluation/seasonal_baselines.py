"""Baselines that repeat a cycle: a day, a week, or a period of up to MAX_PERIOD cases."""

import math
from typing import Final

from engine.evaluation.cycle_profile import define_profile, read_bin, read_smoothed, update_profile
from engine.evaluation.trace import get_past_actual
from engine.features.calendar import DAY, WEEK
from engine.jit.arithmetic import compute_ewma_weight, fill_array
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

DAILY_BINS: Final = 288
WEEKLY_BINS: Final = 336
SMOOTHING_RADIUS: Final = 6
MAX_PERIOD: Final = 100
"""Less than the length of the trace, from which the past values are read."""
MAX_AVERAGED_PERIOD: Final = 60
"""A longer period is only repeated, not averaged."""
DENSE_SEARCH_LENGTH: Final = 512
"""The period is searched for at each of this many first cases, and then at one case in 16."""
SEARCH_WINDOW: Final = 128
SWITCH_RATIO: Final = 0.92
MULTIPLE_SWITCH_RATIO: Final = 0.75
"""A lag replaces the period when its error is below this fraction of the period's."""

SEASONAL_RULE_COUNT: Final = 9
(
    LAST_PERIOD,
    PERIOD_BIN,
    DAILY_BIN,
    WEEKLY_BIN,
    DAILY_INTERPOLATED,
    WEEKLY_INTERPOLATED,
    DAILY_SMOOTHED,
    DAILY_CHANGE,
    WEEKLY_CHANGE,
) = range(SEASONAL_RULE_COUNT)

SEASONAL_BASELINES: Final = define_record(
    # The profiles hold (value - origin) / unit, which float32 can represent in any units.
    origin="f8",
    unit="f8",
    count="i8",
    period="i8",
    daily=define_profile(DAILY_BINS),
    weekly=define_profile(WEEKLY_BINS),
    periodic=define_profile(MAX_AVERAGED_PERIOD),
    lag_errors=("f4", MAX_PERIOD + 1),
)


@jit_leaf
def _get_position(time: float, cycle_length: float, bin_count: int) -> float:
    # Bins start slightly early, so that jitter does not move a case that is due on an edge.
    cycles = time * (1.0 / cycle_length) + 0.1 / bin_count
    return (cycles - math.floor(cycles)) * bin_count


@jit_kernel
def predict_seasonal(
    evaluator: Record, observations: Record, time: float, predictions: Floats
) -> None:
    """Write to `predictions` those of `observations` for `evaluator`'s next forecast, at `time`.

    A rule that has no value yet gives NaN.
    """
    seasonal = observations.rules.seasonal
    classify, horizon, period = evaluator.classify, evaluator.lead, seasonal.period
    fill_array(predictions, math.nan)
    if 0 < period <= MAX_AVERAGED_PERIOD:
        phase = float((seasonal.count + horizon - 1) % period)
        predictions[PERIOD_BIN] = read_bin(seasonal.periodic, phase, classify)
    if math.isfinite(time):
        daily, day_position = seasonal.daily, _get_position(time, DAY, DAILY_BINS)
        weekly, week_position = seasonal.weekly, _get_position(time, WEEK, WEEKLY_BINS)
        predictions[DAILY_BIN] = read_bin(daily, day_position, classify)
        predictions[WEEKLY_BIN] = read_bin(weekly, week_position, classify)
        if not classify:
            predictions[DAILY_INTERPOLATED] = read_smoothed(daily, day_position, 1)
            predictions[WEEKLY_INTERPOLATED] = read_smoothed(weekly, week_position, 1)
            predictions[DAILY_SMOOTHED] = read_smoothed(daily, day_position, SMOOTHING_RADIUS)
            last = (observations.baselines.last_value - seasonal.origin) / seasonal.unit
            daily_excess = last - read_bin(daily, daily.open_position, False)
            weekly_excess = last - read_bin(weekly, weekly.open_position, False)
            predictions[DAILY_CHANGE] = predictions[DAILY_BIN] + daily_excess
            predictions[WEEKLY_CHANGE] = predictions[WEEKLY_BIN] + weekly_excess
    for rule in range(SEASONAL_RULE_COUNT):
        predictions[rule] = seasonal.origin + seasonal.unit * predictions[rule]
    if 0 < period <= min(MAX_PERIOD, evaluator.case_count):
        lag = -horizon % period
        predictions[LAST_PERIOD] = get_past_actual(observations.trace, evaluator.case_count, lag)


@jit_kernel
def update_seasonal(
    evaluator: Record, observations: Record, actual: float, time: float, max_error: float
) -> None:
    """Add to `observations` the `actual` value at `time`, the last case of `evaluator`.

    The search for the period counts no error as more than `max_error`.
    """
    seasonal = observations.rules.seasonal
    classify, value = evaluator.classify, (actual - seasonal.origin) / seasonal.unit
    if math.isfinite(time):
        position = _get_position(time, DAY, DAILY_BINS)
        update_profile(seasonal.daily, position, DAILY_BINS, value, classify)
        position = _get_position(time, WEEK, WEEKLY_BINS)
        update_profile(seasonal.weekly, position, WEEKLY_BINS, value, classify)
    # A hash picks the cases, since a fixed stride would alias with the period.
    if seasonal.count < DENSE_SEARCH_LENGTH or (seasonal.count * 40_503) & 0xF000 == 0:
        _update_period(seasonal, _update_lag_errors(evaluator, observations, actual, max_error))
    if 0 < seasonal.period <= MAX_AVERAGED_PERIOD:
        phase = float(seasonal.count % seasonal.period)
        update_profile(seasonal.periodic, phase, seasonal.period, value, classify)
    seasonal.count += 1


@jit_kernel
def _update_lag_errors(
    evaluator: Record, observations: Record, actual: float, max_error: float
) -> float:
    """Return the mean over the lags. A lag that precedes the trace is charged the others' mean."""
    seasonal = observations.rules.seasonal
    errors, case_count = seasonal.lag_errors, evaluator.case_count
    rate, lag_count = compute_ewma_weight(seasonal.count + 1, 1 / SEARCH_WINDOW), case_count - 1
    per_unit = 1.0 / seasonal.unit
    limit = 1.0 if evaluator.classify else min(max_error * per_unit, 1e30)
    case_total = total = 0.0
    for lag in range(1, MAX_PERIOD + 1):
        if lag <= lag_count:
            past = get_past_actual(observations.trace, case_count, lag)
            error = min(abs(actual - past) * per_unit, limit)
            case_total += error
        else:
            error = case_total / max(lag_count, 1)
        errors[lag] += rate * (error + 1e-30 - errors[lag])  # Subnormals are slow.
        total += errors[lag]
    return total / MAX_PERIOD


@jit_kernel
def _update_period(seasonal: Record, mean_error: float) -> None:
    errors, period = seasonal.lag_errors, min(seasonal.period, MAX_PERIOD)
    # A smooth feed resembles its last few cases, which is not a cycle.
    first = 1
    while first < MAX_PERIOD and errors[first] < mean_error:
        first += 1
    best, best_error = first, errors[first]
    for lag in range(first + 1, MAX_PERIOD + 1):
        if errors[lag] < best_error:
            best, best_error = lag, errors[lag]
    for multiple in range(min(best // 2, 16), 1, -1):
        divisor = best // multiple
        is_cycle = divisor * multiple == best and divisor > first
        if is_cycle and MULTIPLE_SWITCH_RATIO * errors[divisor] < best_error:
            best = divisor
            break
    if best == period:
        return
    if period > first and period % best:
        ratio = SWITCH_RATIO if best % period else MULTIPLE_SWITCH_RATIO
        if not errors[best] < ratio * errors[period]:
            return
    seasonal.period, profile = best, seasonal.periodic
    fill_array(profile.bins, 0.0)
    profile.cycle_count = profile.scale = profile.open_count = profile.open_sum = 0.0
