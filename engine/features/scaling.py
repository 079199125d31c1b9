"""Min-max scaling whose bounds expand as values arrive, and never contract."""

from typing import Final

from engine.jit.arithmetic import select_kth_smallest
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf

BAND_LOW: Final = 0.1
BAND_HIGH: Final = 0.9
"""Targets are scaled into this band, because a sigmoid cannot reach 0 or 1."""

BOUNDS = define_record(low="f8", high="f8", known="?", expansions="i8")

INITIAL_VALUES: Final = 5
OUTLIER_RANGE_MULTIPLE: Final = 0.5
"""A value more than this multiple of the range outside the bounds is an outlier."""
EXTREME_RANGE_MULTIPLE: Final = 100.0
"""Outliers this far out must be consecutive to be accepted, since a sensor's error code recurs."""
PERSISTENCE_THRESHOLD: Final = 2.5
OUTLIER_SCORE_DECAY: Final = 0.998

OUTLIER_FILTER = define_record(
    initial_values=("f8", INITIAL_VALUES),
    initial_count="i8",
    run_length="i8",  # consecutive outliers
    score="f8",  # a decaying count of outliers
    nearest_outlier="f8",
)


@jit_kernel
def scale_value(bounds: Record, value: float) -> float:
    """Map `value` to 0 at the low end of `bounds` and 1 at the high end. A constant maps to 0.5."""
    span: float = bounds.high - bounds.low
    return (value - bounds.low) / span if span > 0 else 0.5


@jit_kernel
def center_value(bounds: Record, value: float) -> float:
    """Map `value` to -1 at the low end of `bounds` and 1 at the high end."""
    return 2 * scale_value(bounds, value) - 1


@jit_kernel
def scale_to_band(bounds: Record, value: float) -> float:
    """Map `value` from `bounds` to [BAND_LOW, BAND_HIGH]."""
    return BAND_LOW + (BAND_HIGH - BAND_LOW) * scale_value(bounds, value)


@jit_kernel
def unscale_from_band(bounds: Record, scaled: float) -> float:
    """Map `scaled` from [BAND_LOW, BAND_HIGH] to `bounds`."""
    fraction = (scaled - BAND_LOW) / (BAND_HIGH - BAND_LOW)
    return float(fraction * (bounds.high - bounds.low) + bounds.low)


@jit_kernel
def expand_bounds(bounds: Record, value: float) -> None:
    """Expand `bounds` to include `value`."""
    if not bounds.known:
        bounds.low = bounds.high = value
        bounds.known = True
    elif value < bounds.low or value > bounds.high:
        bounds.low = min(bounds.low, value)
        bounds.high = max(bounds.high, value)
        bounds.expansions += 1


@jit_kernel
def is_outside(bounds: Record, value: float, range_multiple: float) -> bool:
    """Return whether `value` is outside `bounds` by more than `range_multiple` of their range."""
    margin = range_multiple * (bounds.high - bounds.low)
    return bool(value < bounds.low - margin or value > bounds.high + margin)


@jit_leaf
def update_bounds_if_inlier(outliers: Record, bounds: Record, value: float) -> bool:
    """Expand `bounds` to `value` and return True, unless the filter `outliers` rejects it.

    Bounds never contract, so one value of 65535 would compress the real signal permanently.
    Outliers expand them only when they persist or recur, and then only to the nearest one.
    """
    if outliers.initial_count < INITIAL_VALUES:
        outliers.initial_values[outliers.initial_count] = value
        outliers.initial_count += 1
        if outliers.initial_count < INITIAL_VALUES:
            return False
        # Any of the initial values may be an outlier, so the extremes are excluded.
        expand_bounds(bounds, select_kth_smallest(outliers.initial_values, 1))
        expand_bounds(bounds, select_kth_smallest(outliers.initial_values, INITIAL_VALUES - 2))

    outliers.score = outliers.score * OUTLIER_SCORE_DECAY if outliers.score > 0.1 else 0.0
    if is_outside(bounds, value, OUTLIER_RANGE_MULTIPLE):
        if _record_outlier(outliers, bounds, value):
            expand_bounds(bounds, outliers.nearest_outlier)
            outliers.score, outliers.run_length = 0.0, 0
        if is_outside(bounds, value, OUTLIER_RANGE_MULTIPLE):
            return False
    outliers.run_length = 0
    expand_bounds(bounds, value)
    return True


@jit_kernel
def _record_outlier(outliers: Record, bounds: Record, value: float) -> bool:
    """Return whether outliers are now persistent enough to be part of the signal."""
    is_nearer = abs(value - bounds.low) < abs(outliers.nearest_outlier - bounds.low)
    if is_nearer or (outliers.score == 0 and outliers.run_length == 0):
        outliers.nearest_outlier = value
    outliers.run_length += 1
    is_extreme = bounds.low != bounds.high and is_outside(bounds, value, EXTREME_RANGE_MULTIPLE)
    outliers.score += not is_extreme
    return bool(max(outliers.run_length, outliers.score) > PERSISTENCE_THRESHOLD)
