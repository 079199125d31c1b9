"""Detection of a rise in a classifier's log loss, for each actual class on its own.

The overall log loss of a rare class is dominated by how many positives happen to come. Given the
actual class, that noise is gone, and a few dozen positives show an inverted ranking.
"""

import math
from typing import Final

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.monitoring.faults import FAULT, LOG_LOSS, describe_fault, mark_onset

MIN_PROBABILITY: Final = 1e-6
WARM_UP_LENGTH: Final = 20
"""Cases of a class before its losses are tested."""
REFERENCE_LENGTH: Final = 2048
MIN_DEVIATION: Final = 0.05
MAX_STANDARD_SCORE: Final = 3.0
SLACK: Final = 0.6
THRESHOLD: Final = 14.0
"""For independent losses. It is multiplied by their long-run variance."""
MAX_CORRELATION: Final = 0.95
EXTREME_FACTOR: Final = 1.5
EXTREME_DECAY: Final = 1.0 - 1.0 / 65_536

CLASS_LOSS: Final = define_record(
    count="i8",
    mean="f8",
    variance="f8",
    covariance="f8",  # of consecutive losses
    last_deviation="f8",
    total="f8",
    peak="f8",
    max_normal_total="f8",
    # These are fixed while `total` is above 0, so that a true rise cannot absorb itself.
    reference_mean="f8",
    reference_deviation="f8",
    threshold="f8",
    loss_sum="f8",
    loss_count="i8",
    start_index="i8",
    start_time="f8",
)
LOG_LOSS_DRIFT: Final = define_record(
    fault=FAULT, positive=CLASS_LOSS, negative=CLASS_LOSS, count="i8"
)


@jit_kernel
def update_log_loss_drift(
    monitor: Record, actual_probability: float, is_positive: bool, time: float
) -> bool:
    """Take the probability that was predicted for the actual class. Return True on an event.

    With more than two classes, `is_positive` is whether the actual class is not the most frequent.
    After an event, which `monitor.fault` describes, the new losses count as normal. NaN is ignored.
    """
    if math.isnan(actual_probability):
        return False
    loss = -math.log(min(max(actual_probability, MIN_PROBABILITY), 1.0))
    state = monitor.positive if is_positive else monitor.negative
    if state.total == 0.0:
        _start_test(state, monitor.count, time)
    monitor.count += 1
    if state.count >= WARM_UP_LENGTH:
        score = clip((loss - state.reference_mean) / state.reference_deviation, MAX_STANDARD_SCORE)
        # The reference mean has a standard error of its own.
        state.total = max(state.total + score - SLACK - 1.0 / math.sqrt(state.count), 0.0)
        state.peak = max(state.peak, state.total)
        state.loss_sum += loss
        state.loss_count += 1
    _learn_loss(state, loss)
    if state.total <= state.threshold:
        return False
    mark_onset(monitor.fault, state.start_index, state.start_time)
    describe_fault(monitor.fault, LOG_LOSS, state.reference_mean, state.loss_sum / state.loss_count)
    for state in (monitor.positive, monitor.negative):
        state.count, state.total, state.peak = 0, 0.0, 0.0
    return True


@jit_kernel
def _start_test(state: Record, index: int, time: float) -> None:
    state.max_normal_total = max(EXTREME_DECAY * state.max_normal_total, state.peak)
    state.peak, state.loss_sum, state.loss_count = 0.0, 0.0, 0
    state.start_index, state.start_time = index, time
    state.reference_mean = state.mean
    state.reference_deviation = max(math.sqrt(state.variance), MIN_DEVIATION)
    correlation = state.covariance / state.reference_deviation**2
    correlation = min(max(correlation, 0.0), MAX_CORRELATION)
    state.threshold = max(
        THRESHOLD * (1.0 + correlation) / (1.0 - correlation),
        EXTREME_FACTOR * state.max_normal_total,
    )


@jit_kernel
def _learn_loss(state: Record, loss: float) -> None:
    state.count += 1
    weight = compute_ewma_weight(state.count, 1 / REFERENCE_LENGTH)
    deviation = loss - state.mean
    state.mean += weight * deviation
    state.variance += weight * (deviation * (loss - state.mean) - state.variance)
    deviation = loss - state.mean
    state.covariance += weight * (deviation * state.last_deviation - state.covariance)
    state.last_deviation = deviation
