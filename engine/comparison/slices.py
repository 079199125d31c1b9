"""The champion's scores and faults for each value of a field.

Every test compares a slice with the rest of the cases, so a fault of the whole model names none.
"""

import math
from typing import Final

from engine.comparison.corrected_test import (
    CORRECTED_TEST,
    reset_corrected_test,
    update_corrected_test,
)
from engine.comparison.scores import PAIRED_SCORES, add_paired_errors
from engine.evaluation.error_drift import DRIFT_DETECTOR, update_drift_detector
from engine.evaluation.metrics import compute_error
from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, Records, define_record, jit_kernel, jit_leaf
from engine.monitoring.bias import BIAS_MONITOR, update_bias_monitor
from engine.monitoring.faults import BIAS

MISSING_CODE: Final = 0
"""The slice of the cases that have no value."""

# The bits of a slice's `changes`.
HIGH_ERROR_CHANGED: Final = 1
BIAS_CHANGED: Final = 2
DRIFTED: Final = 4

HIGH_ERROR_FACTOR: Final = 1.5
"""A slice's error is high if it is shown to exceed this multiple of the expected one."""
MAX_ERROR_RATIO: Final = 4.0
CUSUM_THRESHOLD: Final = 30.0
"""The sequential test discounts streaks, so a CUSUM of clipped error ratios finds gross faults."""
NEGLIGIBLE_ERROR_RATIO: Final = 0.01
"""Of the mean change between a slice's consecutive targets."""
BIAS_HORIZON_FACTOR: Final = 4
"""It doubles the bias monitor's thresholds, since a field has one monitor for each value."""
WARM_UP: Final = 10
SHORT_WINDOW, MEDIUM_WINDOW, LONG_WINDOW, REFERENCE_WINDOW = 16, 64, 500, 4096
MAX_CREDIT: Final = 100
"""Each bet uses up one other case, so that a slice is never compared with outdated errors."""
MIN_STALE_CASES: Final = 1000
STALE_INTERVALS: Final = 50
"""A condition ends if no bet is possible for this many of the slice's mean intervals."""

ERROR_LEVELS: Final = define_record(
    count="i8",
    short_error="f8",
    medium_error="f8",
    long_error="f8",
    reference_error="f8",
    signed_error="f8",
    step="f8",  # the mean change between consecutive targets of one slice
)
SLICE: Final = define_record(
    scores=PAIRED_SCORES,
    own=ERROR_LEVELS,
    rest=ERROR_LEVELS,  # of the other slices, since this one's first case
    rest_reference="f8",  # the rest's error, averaged over the same period as `own.reference_error`
    credit="i8",
    untested_count="i8",  # cases of any slice since the last bet
    last_actual="f8",
    expected_error="f8",
    high_error_since="f8",
    drift_count="i8",
    cusum="f8",
    is_cusum_high="?",
    has_high_error="?",
    is_biased="?",
    changes="u1",  # until the caller clears it
    high_error_test=CORRECTED_TEST,
    bias_monitor=BIAS_MONITOR,
    drift=DRIFT_DETECTOR,
)


@jit_kernel
def score_slice(slices: Records, code: int, board: Record, case: Record) -> bool:
    """Add `case` of the `SCOREBOARD` `board` to `slices[code]`. True if any slice has `changes`."""
    own, signed_error = slices[code], case.prediction - case.actual
    error = add_paired_errors(own.scores, case.prediction, case, board.classify)[0]
    step = compute_error(own.last_actual, case.actual, board.classify) if own.own.count else error
    own.last_actual = case.actual
    # A slice's cases overlap less than the stream's.
    share = own.scores.count / (own.scores.count + own.rest.count)
    horizon = math.ceil(board.horizon * share)
    _test_error_level(own, error, case.time, horizon, len(slices))
    _update_levels(own.own, error, signed_error, step)
    rate = compute_ewma_weight(own.own.count, 1 / REFERENCE_WINDOW)
    own.rest_reference += rate * (own.rest.medium_error - own.rest_reference)
    if not board.classify:
        is_negligible = error < NEGLIGIBLE_ERROR_RATIO * own.own.step
        _monitor_bias(own, 0.0 if is_negligible else signed_error, case.time, horizon)
    if update_drift_detector(own.drift, error, case.time, horizon) and _has_risen_alone(own):
        own.drift_count += 1
        own.changes |= DRIFTED
    has_changes = False
    for index in range(len(slices)):
        other = slices[index]
        if index != code and other.own.count:
            _update_levels(other.rest, error, signed_error, step)
            other.credit = min(other.credit + 1, MAX_CREDIT)
        other.untested_count += 1
        if other.untested_count > MIN_STALE_CASES and other.own.count:
            _end_stale_conditions(other)
        has_changes |= other.changes != 0
    return has_changes


@jit_leaf
def _update_levels(levels: Record, error: float, signed_error: float, step: float) -> None:
    levels.count += 1
    count = levels.count
    medium_rate = compute_ewma_weight(count, 1 / MEDIUM_WINDOW)
    long_rate = compute_ewma_weight(count, 1 / LONG_WINDOW)
    reference_rate = compute_ewma_weight(count, 1 / REFERENCE_WINDOW)
    levels.short_error += compute_ewma_weight(count, 1 / SHORT_WINDOW) * (
        error - levels.short_error
    )
    levels.medium_error += medium_rate * (error - levels.medium_error)
    levels.long_error += long_rate * (error - levels.long_error)
    levels.reference_error += reference_rate * (error - levels.reference_error)
    levels.signed_error += medium_rate * (signed_error - levels.signed_error)
    levels.step += long_rate * (step - levels.step)


@jit_kernel
def _test_error_level(own: Record, error: float, time: float, horizon: int, count: int) -> None:
    """A slice whose target varies more than the rest's is expected to have a larger error."""
    rest, step = own.rest, own.own.step
    if own.credit == 0 or min(own.own.count, rest.count) < WARM_UP:
        return
    own.credit, own.untested_count = own.credit - 1, 0
    variability = max(step / rest.step, 1.0) if rest.step > 0.0 else 1.0
    own.expected_error = max(rest.long_error * variability, NEGLIGIBLE_ERROR_RATIO * step)
    limit = HIGH_ERROR_FACTOR * max(own.expected_error, rest.short_error * variability)
    update_corrected_test(own.high_error_test, error, limit, horizon, count)
    ratio = min(error / limit, MAX_ERROR_RATIO) if error else 0.0
    own.cusum = min(max(own.cusum + (ratio - 1.0) / horizon, 0.0), CUSUM_THRESHOLD)
    own.is_cusum_high = own.cusum == CUSUM_THRESHOLD or (own.is_cusum_high and own.cusum > 0.0)
    if (own.is_cusum_high or own.high_error_test.is_negative) != own.has_high_error:
        own.has_high_error = not own.has_high_error
        own.changes |= HIGH_ERROR_CHANGED
        own.high_error_since = time


@jit_kernel
def _monitor_bias(own: Record, signed_error: float, time: float, horizon: int) -> None:
    flags = update_bias_monitor(own.bias_monitor, signed_error, time, BIAS_HORIZON_FACTOR * horizon)
    fault = own.bias_monitor.fault
    if flags == BIAS:
        shift = fault.observed - fault.expected
        is_alone = (fault.observed - own.rest.signed_error) * shift > 0.5 * shift * shift
        # Noise that has grown everywhere passes for a shift, but one that is small beside it.
        is_alone &= _compute_rest_rise(own) < 0.5 or abs(shift) > 0.9 * own.own.short_error
        is_biased = own.is_biased or (is_alone and own.credit > 0 and own.rest.count >= WARM_UP)
    else:
        is_biased = own.is_biased and fault.is_active
    if is_biased != own.is_biased:
        own.is_biased = is_biased
        own.changes |= BIAS_CHANGED


@jit_kernel
def _has_risen_alone(own: Record) -> bool:
    """Return whether the error of `own` has risen over three times as much as the rest's."""
    levels, rest = own.own, own.rest
    if own.credit == 0 or rest.count < WARM_UP:
        return False
    return bool(levels.short_error > levels.reference_error * (1.0 + 3.0 * _compute_rest_rise(own)))


@jit_leaf
def _compute_rest_rise(own: Record) -> float:
    ratio = own.rest.medium_error / own.rest_reference if own.rest_reference else 1.0
    return float(max(ratio - 1.0, 0.0))


@jit_kernel
def _end_stale_conditions(own: Record) -> None:
    """Either the slice or all the others have stopped coming."""
    smaller_count = max(min(own.own.count, own.rest.count), 1)
    interval = (own.own.count + own.rest.count - own.untested_count) / smaller_count
    if own.untested_count > STALE_INTERVALS * interval:
        own.changes |= HIGH_ERROR_CHANGED * own.has_high_error | BIAS_CHANGED * own.is_biased
        if own.has_high_error:
            reset_corrected_test(own.high_error_test)
        own.cusum, own.is_cusum_high, own.has_high_error, own.is_biased = 0.0, False, False, False
