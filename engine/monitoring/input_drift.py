"""Detection of a change in an input's level or spread.

Moving averages of three lengths track the input's value, and three its absolute change. Each
difference between them is compared with its own root mean square, so an input that always wanders
or cycles must exceed its normal variation to be flagged.
"""

import math
from typing import Final

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel

BLOCK_SIZE: Final = 4
SHORT_WINDOW: Final = 4
MEDIUM_WINDOW: Final = 48
LONG_WINDOW: Final = 1024
"""The effective lengths of the averages, in blocks."""
THRESHOLD: Final = 5.0
"""A difference of this multiple of its root mean square is drift."""
DRIFT_HOLD_BLOCKS: Final = 128
"""How long drift stays flagged, since the model's error may rise only later."""
JUMP_HOLD_BLOCKS: Final = 12
"""The same for one extreme block, which may be a spike: the delay of the sudden error test."""

MEAN_SQUARE = define_record(value="f8")
TREND = define_record(
    block_sum="f8",
    short_mean="f8",
    medium_mean="f8",
    long_mean="f8",
    jump_square=MEAN_SQUARE,
    short_square=MEAN_SQUARE,
    long_square=MEAN_SQUARE,
)
INPUT_DRIFT = define_record(
    level=TREND, spread=TREND, last_value="f8", count="i8", hold_blocks="i8"
)


@jit_kernel
def update_input_drift(detector: Record, value: float) -> None:
    """Add `value`, which must not be NaN, to `detector`."""
    detector.level.block_sum += value
    if detector.count:
        detector.spread.block_sum += abs(value - detector.last_value)
    detector.last_value = value
    detector.count += 1
    if detector.count % BLOCK_SIZE == 0:
        count = detector.count // BLOCK_SIZE
        hold_blocks = max(_close_block(detector.level, count), _close_block(detector.spread, count))
        detector.hold_blocks = max(detector.hold_blocks - 1, hold_blocks)


@jit_kernel
def has_drifted(detector: Record) -> bool:
    """Return whether `detector` saw drift in about the last 500 values, or a jump in 50."""
    return bool(detector.hold_blocks > 0)


@jit_kernel
def _close_block(trend: Record, count: int) -> int:
    """Process block number `count`. Return the number of blocks for which to flag the input."""
    jump, trend.block_sum = trend.block_sum - trend.medium_mean, 0.0
    # A spike is clipped, so that only a persistent change separates the averages.
    if count > MEDIUM_WINDOW and trend.jump_square.value > 0.0:
        value = trend.medium_mean + clip(jump, 3.0 * math.sqrt(trend.jump_square.value))
    else:
        value = trend.medium_mean + jump
    trend.short_mean += compute_ewma_weight(count, 1 / SHORT_WINDOW) * (value - trend.short_mean)
    trend.medium_mean += compute_ewma_weight(count, 1 / MEDIUM_WINDOW) * (value - trend.medium_mean)
    trend.long_mean += compute_ewma_weight(count, 1 / LONG_WINDOW) * (value - trend.long_mean)

    short, long = trend.short_mean - trend.medium_mean, trend.medium_mean - trend.long_mean
    jumped = _test_difference(trend.jump_square, jump, count - 1, MEDIUM_WINDOW)
    drifted = _test_difference(trend.short_square, short, count - SHORT_WINDOW, MEDIUM_WINDOW)
    drifted |= _test_difference(trend.long_square, long, count - MEDIUM_WINDOW, LONG_WINDOW // 2)
    return DRIFT_HOLD_BLOCKS if drifted else JUMP_HOLD_BLOCKS if jumped else 0


@jit_kernel
def _test_difference(mean_square: Record, difference: float, count: int, warm_up: int) -> bool:
    """Return whether `difference` exceeds the threshold, and add it to `mean_square`."""
    if count <= 0:
        return False
    square = difference * difference
    exceeds = count > warm_up and square > THRESHOLD**2 * mean_square.value
    if exceeds and mean_square.value > 0.0:
        square = min(square, 200.0 * mean_square.value)
    rate = compute_ewma_weight(count, 1 / (16 * warm_up))
    mean_square.value += rate * (square - mean_square.value)
    return bool(exceeds)
