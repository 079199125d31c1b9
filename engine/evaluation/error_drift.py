"""Detection of a rise in the model's error: one test for a sudden rise, and one for a gradual one.

Both take the error relative to its mean for the hour of the day, and both estimate their own noise
level, so there is no threshold in the target's units.
"""

import math
from typing import Final

from engine.evaluation.hourly_error import (
    HOURLY_ERROR_PROFILE,
    get_seasonal_factor,
    update_hourly_profile,
)
from engine.jit.decorators import Record, define_record, jit_kernel

SAMPLE_SIZE: Final = 256
"""Earlier errors among which a new one is ranked. A power of two."""
SAMPLING_INTERVAL: Final = 4
"""Once the sample is full, one error in this many enters it."""
WARM_UP: Final = 100
RANK_TOLERANCE: Final = 1.1
"""An error outranks another only by this factor, so that near-ties are not evidence."""
MAX_AUTOCORRELATION: Final = 0.7
CUSUM_SLACK: Final = 1.4
"""Subtracted from each surprisal, whose mean is at most 1 without drift."""
CUSUM_THRESHOLD: Final = 20.0
MAX_THRESHOLD_MARGIN: Final = 1.6
"""The threshold scales with the long-run variance, and by up to this for its underestimation."""
BATCH_SIZE: Final = 32
"""Surprisals in each sum of the batch means estimate of the long-run variance."""
BLOCK_SIZE: Final = 128
"""Errors in each step of the gradual test."""
MIN_GRADUAL_RISE: Final = 0.25
"""A rise of less than this fraction is never drift, however long it lasts."""

SUDDEN_TEST: Final = define_record(
    sample=("f8", SAMPLE_SIZE),  # in ascending order
    cusum="f8",
    threshold="f8",
    batch_sum="f8",
    batch_mean="f8",
    long_run_variance="f8",
    batch_count="i8",
)
AUTOCORRELATION: Final = define_record(
    last_error="f8", count="i8", mean_step="f8", mean_deviation="f8", mean="f8"
)
GRADUAL_TEST: Final = define_record(
    block_sum="f8", last_level="f8", mean_level="f8", min_level="f8", noise="f8", cusum="f8"
)
DRIFT_DETECTOR: Final = define_record(
    hourly_profile=HOURLY_ERROR_PROFILE,
    autocorrelation=AUTOCORRELATION,
    sudden=SUDDEN_TEST,
    gradual=GRADUAL_TEST,
    count="i8",  # since the last event
    mean_error="f8",
    pooled_error="f8",
    pooled_count="i8",
)


@jit_kernel
def update_drift_detector(drift: Record, error: float, time: float, horizon: int) -> bool:
    """Add to `drift` the absolute `error` at `time` of a forecast at this `horizon`.

    Return True on an event, after which the new level is the reference.
    """
    # One outlier must count neither as a persistent rise nor as typical of its hour.
    clipped = min(error, 20.0 * drift.mean_error) if drift.mean_error > 0.0 else error
    if error > 0.0:
        drift.mean_error += (clipped - drift.mean_error) / min(drift.count + 1, 200)
    update_hourly_profile(drift.hourly_profile, clipped, time)
    # Overlapping forecasts have correlated errors, so several are pooled into one.
    drift.pooled_error += clipped / get_seasonal_factor(drift.hourly_profile, time)
    drift.pooled_count += 1
    if 4 * drift.pooled_count < horizon:
        return False
    pooled = drift.pooled_error
    drift.pooled_error, drift.pooled_count = 0.0, 0

    whitened = _whiten_error(drift.autocorrelation, pooled)
    drifted = _update_sudden_test(drift.sudden, whitened, drift.count)
    drifted |= _update_gradual_test(drift.gradual, pooled, drift.count)
    drift.count += 1
    if drifted:
        restart_drift_detector(drift)
    return drifted


@jit_kernel
def restart_drift_detector(drift: Record) -> None:
    """Make the coming errors the reference of `drift`."""
    drift.count = 0
    drift.sudden.cusum = drift.sudden.batch_sum = 0.0
    drift.gradual.cusum = drift.gradual.block_sum = 0.0


@jit_kernel
def _whiten_error(state: Record, error: float) -> float:
    """Return the part of `error` that the previous error does not predict."""
    # Independent errors differ from each other by about 1.4 times their mean deviation.
    deviation = state.mean_deviation
    correlation = 1.0 - (state.mean_step / (1.3 * deviation)) ** 2 if deviation > 0.0 else 0.0
    predicted = min(max(correlation, 0.0), MAX_AUTOCORRELATION) * state.last_error
    state.count += 1
    rate = 1.0 / min(state.count, 1000)
    state.mean += rate * (error - state.mean)
    state.mean_step += rate * (abs(error - state.last_error) - state.mean_step)
    state.mean_deviation += rate * (abs(error - state.mean) - deviation)
    state.last_error = error
    return float(abs(error - predicted))


@jit_kernel
def _update_sudden_test(test: Record, error: float, count: int) -> bool:
    """A CUSUM of the surprisal of each error's rank, which is free of units and heavy tails."""
    length = min(count, SAMPLE_SIZE)
    rank = _count_below(test, length, error / RANK_TOLERANCE)
    surprisal = -math.log(1.0 - rank / (length + 1.0))
    if count < SAMPLE_SIZE:
        _replace_sorted(test, error, count, count + 1)
    elif count % SAMPLING_INTERVAL == 0:
        evicted = (count // SAMPLING_INTERVAL * 40_503 >> 8) % SAMPLE_SIZE  # a uniform hash
        _replace_sorted(test, error, evicted, SAMPLE_SIZE)

    _update_long_run_variance(test, surprisal, count)
    if test.cusum == 0.0:
        # Fixed while the sum is positive, or a true rise would raise its own threshold.
        variance = max(test.long_run_variance + 2.0 / (test.batch_count + 1), 1.0)
        test.threshold = CUSUM_THRESHOLD * variance * min(variance, MAX_THRESHOLD_MARGIN)
    if count >= WARM_UP:
        test.cusum = max(test.cusum + surprisal - CUSUM_SLACK, 0.0)
    return bool(test.cusum > test.threshold)


@jit_kernel
def _update_long_run_variance(test: Record, surprisal: float, count: int) -> None:
    """The estimate is below 1 if the surprisals are independent."""
    test.batch_sum += surprisal
    if count % BATCH_SIZE != BATCH_SIZE - 1:
        return
    test.batch_count += 1
    rate = max(3.0 / (test.batch_count + 2), 1 / 512)  # Early ranks came from a small sample.
    if test.batch_count > 1:
        limit = 10.0 * max(test.long_run_variance, 1.0)
        variance = min((test.batch_sum - test.batch_mean) ** 2 / BATCH_SIZE, limit)
        test.long_run_variance += rate * (variance - test.long_run_variance)
    test.batch_mean += rate * (test.batch_sum - test.batch_mean)
    test.batch_sum = 0.0


@jit_kernel
def _count_below(test: Record, length: int, value: float) -> int:
    """A binary search whose comparisons, which are unpredictable, need no branch."""
    count, step = 0, SAMPLE_SIZE
    while step:
        if count + step <= length:
            count += step * (test.sample[count + step - 1] < value)
        step >>= 1
    return count


@jit_kernel
def _replace_sorted(test: Record, value: float, index: int, length: int) -> None:
    """Replace the sample's element at `index` with `value`, keeping the order."""
    while index > 0 and test.sample[index - 1] > value:
        test.sample[index] = test.sample[index - 1]
        index -= 1
    while index + 1 < length and test.sample[index + 1] < value:
        test.sample[index] = test.sample[index + 1]
        index += 1
    test.sample[index] = value


@jit_kernel
def _update_gradual_test(test: Record, error: float, count: int) -> bool:
    """A CUSUM of block sums over the lowest mean so far, which a gradual rise cannot raise."""
    test.block_sum += error
    if count % BLOCK_SIZE != BLOCK_SIZE - 1:
        return False
    level, block_count = test.block_sum, count // BLOCK_SIZE + 1
    test.block_sum = 0.0
    if block_count > 4:
        noise = max(test.noise, 0.05 * test.min_level) * (1.0 + 4.0 / block_count)
        if noise > 0.0:
            rise = (level - test.min_level * (1.0 + MIN_GRADUAL_RISE)) / noise - 1.0
            test.cusum = max(test.cusum + min(rise, 3.0), 0.0)
    if block_count > 1:
        test.noise += (abs(level - test.last_level) - test.noise) / min(block_count - 1, 64)
    test.last_level = level
    test.mean_level += (level - test.mean_level) / min(block_count, 32)
    test.min_level = test.mean_level if block_count <= 16 else min(test.min_level, test.mean_level)
    return bool(test.cusum > 10.0)
