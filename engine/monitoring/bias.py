"""Detection of a model whose errors have moved to one side.

The tests are two-sided CUSUMs of the error's sign or clipped size, less its long-run mean, so
skewed errors are no bias. Each threshold follows the largest sum that ended without an event,
which allows for autocorrelated errors.
"""

import math
from typing import Final

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.monitoring.faults import (
    BIAS,
    FAULT,
    MAX_MAGNITUDE,
    MEAN_ERROR,
    describe_fault,
    end_condition,
    mark_onset,
)

WARM_UP_LENGTH: Final = 200
WARM_UP_HORIZON_COUNT: Final = 10
REFERENCE_LENGTH: Final = 4096
# Two tests of the signs and two of the sizes, each for a moderate and for a strong bias.
SLACKS: Final = (0.2, 0.65, 0.4, 1.8)
MIN_THRESHOLDS: Final = (21.0, 7.0, 24.0, 16.0)
"""For independent errors. Errors that tend to cancel lower them, with their long-run variance."""
FIRST_SIZE_TEST: Final = 2
STRONG_SIZE_TEST: Final = 3
LIMITS: Final = (1.0, 1.0, 4.0, 3.0)
"""The largest size that each test takes, in mean absolute errors."""
ESCALATION_DELAY: Final = 16
DEAD_ZONE: Final = 0.1
MAX_ERROR_MULTIPLE: Final = 32.0
"""This and DEAD_ZONE are in mean absolute errors."""
STEP_WEIGHT: Final = 0.5
MIN_VARIANCE: Final = 0.5
BLOCK_LENGTH: Final = 32
EXTREME_FACTOR: Final = 1.1
EXTREME_DECAY: Final = 1.0 - 1.0 / 65_536
MATURE_MARGIN: Final = 0.6
MATURE_EXTREME_MARGIN: Final = 0.3
"""Both are phased in over MATURE_LENGTH cases, for few events in the long run."""
MATURE_LENGTH: Final = 10_000
RECOVERY_SLACK: Final = 0.2
RECOVERY_THRESHOLD: Final = 16.0
RECOVERY_GROWTH: Final = 1.1
"""Applied to the thresholds at a recovery, so that a run that recurs is learned."""
CORRELATION_GROWTH: Final = 1.0
NEW_NORMAL_LENGTH: Final = 8192

CUSUM: Final = define_record(
    total="f8", peak="f8", error_sum="f8", start_index="i8", start_time="f8"
)
BIAS_TEST: Final = define_record(
    upper=CUSUM,
    lower=CUSUM,
    mean="f8",
    deviation="f8",  # of the latest case from `mean`
    block_sum="f8",
    long_run_variance="f8",
    max_normal_total="f8",
)
BIAS_MONITOR: Final = define_record(
    fault=FAULT,
    tests=(BIAS_TEST, len(SLACKS)),
    count="i8",
    reference_count="i8",
    mean_error="f8",
    mean_absolute_error="f8",
    last_error="f8",
    mean_step="f8",  # between recent consecutive errors
    fault_test="i8",
    fault_direction="f8",
    fault_length="i8",
    recovery_total="f8",
)


@jit_kernel
def update_bias_monitor(monitor: Record, error: float, time: float, horizon: int) -> int:
    """Take one signed `error` at `time`. Return BIAS, its recovery flag, or 0.

    `horizon` is in cases, and lengthens the warm-up and raises the thresholds.
    A non-finite `error` is ignored.
    """
    if not abs(error) < MAX_MAGNITUDE:
        return 0
    monitor.count += 1
    _set_deviations(monitor, error)
    was_active = monitor.fault.is_active
    if not was_active:
        _learn_reference(monitor, error)
    warm_up_length = WARM_UP_LENGTH + WARM_UP_HORIZON_COUNT * horizon
    is_warm = monitor.reference_count > warm_up_length
    for index in range(len(SLACKS)):
        test = monitor.tests[index]
        test.max_normal_total *= EXTREME_DECAY
        for cusum, direction in ((test.upper, 1.0), (test.lower, -1.0)):
            # The opposite side keeps counting, so that a reversal is raised right after recovery.
            is_same_side = was_active and direction == monitor.fault_direction
            may_escalate = index == STRONG_SIZE_TEST and monitor.fault_test != index
            if is_same_side and not may_escalate:
                continue
            if (cusum.total == 0.0 and not was_active) or not is_warm:
                test.max_normal_total = max(test.max_normal_total, cusum.peak)
            if cusum.total == 0.0:
                cusum.peak = cusum.error_sum = 0.0
                cusum.start_index, cusum.start_time = monitor.count - 1, time
            cusum.total = max(cusum.total + direction * test.deviation - SLACKS[index], 0.0)
            cusum.peak = max(cusum.peak, cusum.total)
            cusum.error_sum += error
            if not is_warm or cusum.total <= MIN_VARIANCE * MIN_THRESHOLDS[index]:
                continue
            # A mild condition must not hide a gross bias that begins well after it.
            is_later = monitor.count - cusum.start_index < monitor.fault_length - ESCALATION_DELAY
            if was_active and not (is_same_side and is_later):
                continue
            if cusum.total > _compute_threshold(monitor, index, warm_up_length, horizon):
                _start_condition(monitor, cusum, index, direction)
                return BIAS
    return _update_condition(monitor) if was_active else 0


@jit_kernel
def _set_deviations(monitor: Record, error: float) -> None:
    mean_size = monitor.mean_absolute_error
    # On a mostly zero target, the sign of a negligible error wanders with the prediction.
    is_negligible = abs(error) <= DEAD_ZONE * mean_size
    sign = 0.0 if is_negligible else math.copysign(1.0, error)
    # Errors that have only become noisier must not pass for a bias.
    step = min(abs(error - monitor.last_error), MAX_ERROR_MULTIPLE * mean_size)
    monitor.last_error = error
    monitor.mean_step += (step - monitor.mean_step) / BLOCK_LENGTH
    scale = max(mean_size, STEP_WEIGHT * monitor.mean_step)
    size = error / scale if scale > 0.0 else sign
    for index in range(len(SLACKS)):
        value = clip(size, LIMITS[index]) if index >= FIRST_SIZE_TEST else sign
        monitor.tests[index].deviation = value - monitor.tests[index].mean


@jit_kernel
def _learn_reference(monitor: Record, error: float) -> None:
    monitor.reference_count += 1
    weight = compute_ewma_weight(monitor.reference_count, 1 / REFERENCE_LENGTH)
    if monitor.reference_count > BLOCK_LENGTH and monitor.mean_absolute_error > 0.0:
        # One wild error must not set the scale, nor the mean that a report gives as expected.
        error = clip(error, MAX_ERROR_MULTIPLE * monitor.mean_absolute_error)
    monitor.mean_error += weight * (error - monitor.mean_error)
    monitor.mean_absolute_error += weight * (abs(error) - monitor.mean_absolute_error)
    for index in range(len(SLACKS)):
        test = monitor.tests[index]
        test.mean += weight * test.deviation
        test.block_sum += test.deviation
        if monitor.reference_count % BLOCK_LENGTH == 0:
            variance = test.block_sum**2 / BLOCK_LENGTH
            test.long_run_variance += BLOCK_LENGTH * weight * (variance - test.long_run_variance)
            test.block_sum = 0.0


@jit_kernel
def _compute_threshold(monitor: Record, index: int, warm_up_length: int, horizon: int) -> float:
    test, uncertainty = monitor.tests[index], 0.5 * warm_up_length / monitor.reference_count
    # Signs that are mostly alike have a small variance but a long tail, which is no cancellation.
    independent_variance = 1.0 if index >= FIRST_SIZE_TEST else max(1.0 - test.mean**2, 0.01)
    ratio = test.long_run_variance / independent_variance
    variance = min(max(ratio + uncertainty, MIN_VARIANCE), 1.0)
    # Forecasts that overlap err together.
    variance *= math.sqrt(horizon)
    extreme_margin = MATURE_EXTREME_MARGIN * min(horizon, 2)
    maturity = min(float(monitor.count) / MATURE_LENGTH, 1.0) ** 3
    threshold: float = max(
        MIN_THRESHOLDS[index] * variance * (1.0 + MATURE_MARGIN * maturity),
        (EXTREME_FACTOR + uncertainty + extreme_margin * maturity) * test.max_normal_total,
    )
    return threshold


@jit_kernel
def _start_condition(monitor: Record, cusum: Record, test_index: int, direction: float) -> None:
    mean_error = cusum.error_sum / (monitor.count - cusum.start_index)
    mark_onset(monitor.fault, cusum.start_index, cusum.start_time)
    describe_fault(monitor.fault, MEAN_ERROR, monitor.mean_error, mean_error)
    monitor.fault.is_active, monitor.fault_test = True, test_index
    monitor.fault_direction, monitor.fault_length, monitor.recovery_total = direction, 0, 0.0
    _clear_sums(monitor)


@jit_kernel
def _clear_sums(monitor: Record) -> None:
    for index in range(len(SLACKS)):
        test = monitor.tests[index]
        test.upper.total = test.upper.peak = test.lower.total = test.lower.peak = 0.0


@jit_kernel
def _update_condition(monitor: Record) -> int:
    """Recovery is a CUSUM too, of cases that are back within RECOVERY_SLACK of the reference."""
    monitor.fault_length += 1
    test = monitor.tests[monitor.fault_test % len(SLACKS)]
    increment = RECOVERY_SLACK - monitor.fault_direction * test.deviation
    monitor.recovery_total = max(monitor.recovery_total + increment, 0.0)
    threshold = RECOVERY_THRESHOLD * math.sqrt(max(test.long_run_variance, MIN_VARIANCE))
    if monitor.recovery_total > threshold:
        strong = monitor.tests[STRONG_SIZE_TEST]
        cusum = strong.upper if monitor.fault_direction > 0.0 else strong.lower
        cusum.total = cusum.peak = 0.0
        # The more autocorrelated the signs, the more likely that this was an ordinary run.
        correlation = min(monitor.tests[0].long_run_variance / BLOCK_LENGTH, 1.0)
        for index in range(len(SLACKS)):
            growth = 0.0 if index == STRONG_SIZE_TEST else CORRELATION_GROWTH * correlation
            monitor.tests[index].max_normal_total *= RECOVERY_GROWTH + growth
        return end_condition(monitor.fault, BIAS, False)
    if monitor.fault_length < NEW_NORMAL_LENGTH:
        return 0
    monitor.reference_count = 0
    _clear_sums(monitor)
    return end_condition(monitor.fault, BIAS, True)
