"""90% prediction intervals around any forecast.

The scale of the next error is estimated from recent errors and the hour of the day. Each bound is
a multiple of that scale, which quantile tracking (arXiv 2307.16895) adjusts until 5% of cases fall
beyond it. The multiple also depends on covariates, such as the level of the prediction, so an
interval need not be symmetric.
"""

import math
from typing import Final

from engine.evaluation.hourly_error import HOURS, get_hour
from engine.jit.approximations import approximate_exp, approximate_log
from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel

TAIL_PROBABILITY: Final = 0.05
ERROR_WINDOWS: Final = (4, 16, 64)
"""The effective lengths, in cases, of the averages of recent absolute errors."""
ERROR_EXPONENTS: Final = (0.2, 0.4, 0.2)
"""Their weights in the geometric mean that is the scale. The long-run mean has the remainder."""
LONG_WINDOW: Final = 300
COVERAGE_WINDOW: Final = 1000
COVARIATE_COUNT: Final = len(ERROR_WINDOWS) + 4
TRACKING_RATE: Final = 0.05
HOUR_RATE: Final = 0.02
MAX_LOG_MULTIPLE: Final = 4.0
"""Lets the multiples recover soon after a constant or a volatile period."""
ERROR_FLOOR_FRACTION: Final = 1e-6
"""An error of 0 counts as this fraction of the last nonzero error."""
CONSTANT_THRESHOLD: Final = 1e4
"""Recent errors fall to this multiple of the floor after about 70 consecutive errors of 0."""

INTERVAL_CONTEXT = define_record(
    count="i8", scale="f8", hour="i4", covariates=("f4", COVARIATE_COUNT)
)
"""The inputs of an interval, stored with its forecast for `update_interval`."""

QUANTILE_TRACKER = define_record(
    log_multiple="f8", weights=("f8", COVARIATE_COUNT), unused_probability="f8"
)
INTERVAL = define_record(
    count="i8",
    mean_error="f8",
    error_floor="f8",
    recent_errors=("f8", len(ERROR_WINDOWS)),
    last_error="f8",
    last_actual="f8",
    level="f8",
    level_deviation="f8",
    hourly_log_scales=("f8", HOURS + 1),  # the last is for an unknown time
    lower=QUANTILE_TRACKER,
    upper=QUANTILE_TRACKER,
    coverage_count="i8",
    coverage="f8",
)


@jit_kernel
def predict_interval(
    interval: Record, context: Record, prediction: float, time: float
) -> tuple[float, float]:
    """Return the bounds around `prediction` for the case at `time`, and fill in `context`.

    They are NaN until `interval` has seen an error.
    """
    context.count, context.scale = interval.count, 0.0
    if interval.mean_error == 0.0:
        return (prediction, prediction) if interval.count else (math.nan, math.nan)
    _write_covariates(interval, context, prediction)
    context.hour = HOURS if math.isnan(time) else get_hour(time)
    log_scale = interval.hourly_log_scales[context.hour]
    for index in range(len(ERROR_WINDOWS)):
        log_scale += ERROR_EXPONENTS[index] * context.covariates[index]
    context.scale = interval.mean_error * approximate_exp(log_scale)
    radius = 2.0 * context.scale * (1.0 + 2.0 / interval.count)  # wider after few errors
    return (
        prediction - radius * _compute_multiple(interval.lower, context),
        prediction + radius * _compute_multiple(interval.upper, context),
    )


@jit_kernel
def update_interval(
    interval: Record, context: Record, actual: float, prediction: float, lower: float, upper: float
) -> None:
    """Update `interval` with `actual`, for a `prediction` with `lower`, `upper` and `context`."""
    if not math.isnan(lower):
        interval.coverage_count += 1
        rate = compute_ewma_weight(interval.coverage_count, 1 / COVERAGE_WINDOW)
        interval.coverage += rate * ((lower <= actual <= upper) - interval.coverage)
    # A long run of exact predictions says nothing of later errors, and would close the interval.
    is_constant = interval.recent_errors[1] < CONSTANT_THRESHOLD * interval.error_floor
    if context.scale > 0.0 and not (is_constant and actual == prediction):
        # Delayed feedback would overshoot at the full rate.
        delay = 1.0 + (interval.count - context.count) / 8.0
        rate = (0.3 + 1.0 / math.sqrt(1.0 + interval.count / LONG_WINDOW)) / delay
        _track_quantile(interval.lower, interval.upper, context, actual < lower, rate)
        _track_quantile(interval.upper, interval.lower, context, actual > upper, rate)
        excess = min(abs(actual - prediction) / context.scale, 4.0) - 1.0
        log_scale = interval.hourly_log_scales[context.hour] + HOUR_RATE * rate * excess
        interval.hourly_log_scales[context.hour] = clip(log_scale, 2.0)
    _update_averages(interval, actual, actual - prediction)


@jit_kernel
def _write_covariates(interval: Record, context: Record, prediction: float) -> None:
    covariates, mean_error, offset = context.covariates, interval.mean_error, len(ERROR_WINDOWS)
    for index in range(offset):
        covariates[index] = approximate_log(
            0.1 + min(interval.recent_errors[index] / mean_error, 100.0)
        )
    covariates[offset] = _apply_softsign(prediction - interval.last_actual, mean_error)
    covariates[offset + 1] = abs(covariates[offset]) - 0.5
    covariates[offset + 2] = _apply_softsign(prediction - interval.level, interval.level_deviation)
    covariates[offset + 3] = _apply_softsign(interval.last_error, interval.recent_errors[1])


@jit_kernel
def _apply_softsign(value: float, scale: float) -> float:
    return 1.5 * value / (abs(value) + scale) if scale > 0.0 else 0.0


@jit_kernel
def _compute_multiple(tracker: Record, context: Record) -> float:
    log_multiple = tracker.log_multiple
    for index in range(COVARIATE_COUNT):
        log_multiple += tracker.weights[index] * context.covariates[index]
    return approximate_exp(clip(log_multiple, MAX_LOG_MULTIPLE))


@jit_kernel
def _track_quantile(
    tracker: Record, opposite: Record, context: Record, missed: bool, rate: float
) -> None:
    # A bound cannot cross the prediction, so under bias the opposite one takes its unused misses.
    unused = TAIL_PROBABILITY - missed - tracker.unused_probability
    tracker.unused_probability += rate * unused / LONG_WINDOW
    transferred = max(1.25 * opposite.unused_probability - 0.25 * TAIL_PROBABILITY, 0.0)
    gradient = rate * (missed - TAIL_PROBABILITY - transferred)
    tracker.log_multiple = clip(tracker.log_multiple + TRACKING_RATE * gradient, MAX_LOG_MULTIPLE)
    norm = 1.0
    for index in range(COVARIATE_COUNT):
        norm += 0.25 * context.covariates[index] ** 2
    step, weights = TRACKING_RATE * gradient / norm, tracker.weights
    for index in range(COVARIATE_COUNT):
        weights[index] = clip(weights[index] + step * context.covariates[index], 1.0)


@jit_kernel
def _update_averages(interval: Record, actual: float, error: float) -> None:
    interval.count += 1
    # One spike widens the next intervals only slightly. A persistent rise lifts the limit quickly.
    scale = max(interval.mean_error, interval.recent_errors[0])
    magnitude = min(abs(error), 20.0 * scale) if scale > 0.0 else abs(error)
    if magnitude > 0.0:
        interval.error_floor = ERROR_FLOOR_FRACTION * magnitude
    magnitude = max(magnitude, interval.error_floor)  # An average of 0 could never grow.
    for index in range(len(ERROR_WINDOWS)):
        rate = compute_ewma_weight(interval.count, 1 / ERROR_WINDOWS[index])
        interval.recent_errors[index] += rate * (magnitude - interval.recent_errors[index])
    rate = compute_ewma_weight(interval.count, 1 / LONG_WINDOW)
    interval.mean_error += rate * (magnitude - interval.mean_error)
    interval.level += rate * (actual - interval.level)
    interval.level_deviation += rate * (abs(actual - interval.level) - interval.level_deviation)
    interval.last_error, interval.last_actual = error, actual
