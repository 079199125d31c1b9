"""Which values of a target stay out of its history, and which changes move that history.

The filter of `engine.features.scaling` protects the bounds. The history admits more, because the
pulses of a cycle look like outliers until they have repeated. Extreme pulses never enter it, but
are predicted once they have kept a schedule.
"""

import math
from typing import Final

from engine.features.scaling import EXTREME_RANGE_MULTIPLE, OUTLIER_RANGE_MULTIPLE, is_outside
from engine.jit.arithmetic import clip
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.limits import LARGEST

WARM_UP_LENGTH: Final = 800
"""After `count` cases, a value is an outlier only beyond `WARM_UP_LENGTH / count` ranges, since
the first cases of a cycle do not show its range. The history then admits all but extreme ones."""
MAX_RANGE_MULTIPLE: Final = 10.0
CONSTANT_WARM_UP_LENGTH: Final = 100
"""A feed that has been constant for fewer cases has no outliers."""
MIN_SHIFT: Final = 5.0
MAX_STEP: Final = 1e5
"""Both are in units. A change above `MAX_STEP` is a level shift."""

TARGET_OUTLIERS = define_record(
    is_withheld="?",  # whether the history repeats its level in place of the last value
    level="f8",  # the last that the history admitted
    last_shift="f8",  # the last level shift, until a change undoes it
    # Of the last outlier:
    value="f8",
    count="i8",  # the history's case count with it
    interval="i8",  # cases since the one before it
    is_scheduled="?",  # whether that one had the same interval and a similar size
)


@jit_leaf
def is_outlier(series: Record, value: float) -> bool:
    """Return whether `value` is too far outside the bounds of `series` to be trusted."""
    bounds, count = series.bounds, max(series.level_count, 1)
    if not is_outside(bounds, value, OUTLIER_RANGE_MULTIPLE):
        return False
    if bounds.low == bounds.high:
        return bool(not 1 < count < CONSTANT_WARM_UP_LENGTH)
    return is_outside(bounds, value, min(WARM_UP_LENGTH / count - 1, MAX_RANGE_MULTIPLE))


@jit_leaf
def should_withhold(series: Record, value: float) -> bool:
    """Return whether `value`, as the next case of `series`, must stay out of its history."""
    if not is_outlier(series, value):
        return False
    is_new = series.level_count < WARM_UP_LENGTH
    return not is_new or is_outside(series.bounds, value, EXTREME_RANGE_MULTIPLE)


@jit_kernel
def record_outlier(history: Record, value: float) -> None:
    """Note in `history` that its next case has the outlier `value`."""
    outliers, count = history.outliers, history.levels.count + 1
    interval = count - outliers.count
    is_similar = abs(value - outliers.value) < 0.5 * abs(value - history.series.level)
    outliers.is_scheduled = is_similar and 1 < interval == outliers.interval
    outliers.value, outliers.count, outliers.interval = value, count, max(interval, 0)


@jit_leaf
def get_scheduled_outlier(history: Record, horizon: int) -> float:
    """Return the outlier that `history` will withhold in `horizon` cases, or NaN."""
    outliers, elapsed = history.outliers, history.levels.count - history.outliers.count
    if not (outliers.is_scheduled and 0 <= elapsed < outliers.interval):
        return math.nan
    is_due = (elapsed + horizon) % outliers.interval == 0
    return (
        outliers.value if is_due and should_withhold(history.series, outliers.value) else math.nan
    )


@jit_leaf
def absorb_level_shift(history: Record, level: float, is_shift: bool) -> None:
    """Move all of `history` to `level` if `is_shift`, or if that change undoes the last shift."""
    outliers, unit = history.outliers, history.series.unit
    step, last_shift = level - outliers.level, outliers.last_shift
    is_return = abs(step + last_shift) < 0.25 * abs(last_shift) - MIN_SHIFT * unit
    if is_shift or is_return or abs(step) > MAX_STEP * unit > 0:
        history.levels.origin = clip(history.levels.origin + step, LARGEST)
        outliers.last_shift = 0.0 if is_return else step
