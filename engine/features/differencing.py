"""One column's history in units of its mean absolute change, with outliers excluded."""

from typing import Final

from engine.features.scaling import (
    BOUNDS,
    INITIAL_VALUES,
    OUTLIER_FILTER,
    expand_bounds,
    update_bounds_if_inlier,
)
from engine.jit.arithmetic import clip, compute_ewma_weight, push_front, select_kth_smallest
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf

FEATURE_LIMIT: Final = 8.0
"""Features are clipped to this multiple of their scale."""
FEATURE_GAIN: Final = 0.5
SCALE_RATE: Final = 0.005
FAST_RATE: Final = 0.05
MAX_SCALE_MULTIPLE: Final = 10.0
"""One value contributes at most this multiple of a scale to that scale."""
INITIAL_STEPS: Final = 5
MIN_CHANGE_FRACTION: Final = 0.2
"""On a feed that rarely changes, `unit` stays at this fraction of `mean_step`."""

SCALE = define_record(count="i8", mean="f8")
DEVIATION = define_record(distance="f8", scale=SCALE)

SERIES = define_record(
    bounds=BOUNDS,
    outlier_filter=OUTLIER_FILTER,
    rejected_count="i8",  # consecutive values rejected as outliers
    reversion_score="i8",  # rejected runs of length 1 minus longer ones, clipped
    level_count="i8",
    level="f8",  # the last accepted value
    change="f8",
    level_shift="f8",  # replaces `change` for a difference that must not be learned as one step
    initial_steps=("f8", INITIAL_STEPS),
    step_count="i8",
    mean_step="f8",  # the mean magnitude of nonzero changes
    recent_step="f8",
    change_fraction="f8",  # of changes that are nonzero
    unit="f8",
)


@jit_leaf
def update_series(series: Record, value: float, after_gap: bool, filter_outliers: bool) -> None:
    """Add `value` to `series`, unless `filter_outliers` is set and it is an outlier.

    If `after_gap`, the difference from the last value is a level shift and not a change.
    """
    series.change = series.level_shift = 0.0
    if not filter_outliers:
        expand_bounds(series.bounds, value)
    elif not update_bounds_if_inlier(series.outlier_filter, series.bounds, value):
        series.rejected_count += series.outlier_filter.initial_count >= INITIAL_VALUES
        return
    if series.rejected_count:
        vote = 1 if series.rejected_count == 1 else -1
        series.reversion_score = min(max(series.reversion_score + vote, -3), 3)
    if series.level_count == 0 or after_gap or series.rejected_count > 1:
        series.level_shift = value - series.level
    else:
        series.change = value - series.level
        _update_unit(series, abs(series.change))
    series.rejected_count = 0
    series.level_count += 1
    series.level = value


@jit_leaf
def _update_unit(series: Record, step: float) -> None:
    rate = compute_ewma_weight(series.level_count, SCALE_RATE)
    series.change_fraction += rate * ((step > 0) - series.change_fraction)
    if step > 0:
        count = series.step_count = series.step_count + 1
        if count <= INITIAL_STEPS:
            push_front(series.initial_steps, step)
            series.mean_step = select_kth_smallest(series.initial_steps[:count], (count - 1) // 2)
            series.recent_step = series.mean_step
        else:
            step = min(step, MAX_SCALE_MULTIPLE * series.mean_step)
            series.recent_step += FAST_RATE * (step - series.recent_step)
            is_rescaled = not 0.05 * series.mean_step < series.recent_step < 5 * series.mean_step
            rate = compute_ewma_weight(count, FAST_RATE if is_rescaled else SCALE_RATE)
            series.mean_step += rate * (step - series.mean_step)
    series.unit = series.mean_step * max(series.change_fraction, MIN_CHANGE_FRACTION)


@jit_kernel
def normalize_feature(value: float, unit: float) -> float:
    """Return `value` as a clipped multiple of `unit`, or 0 unless `unit` is positive."""
    return FEATURE_GAIN * clip(value / unit, FEATURE_LIMIT) if unit > 0 else 0.0


@jit_kernel
def get_scale(scale: Record, unit: float) -> float:
    """Return the mean magnitude in `scale`, but at least half of `unit`."""
    return float(max(scale.mean, 0.5 * unit))


@jit_leaf
def update_scale(scale: Record, value: float, unit: float) -> None:
    """Add to `scale` the magnitude of `value`, a sum of changes of a series with this `unit`."""
    scale.count += 1
    # Such a sum stays far above the unit only when the feed has changed scale.
    mean = min(scale.mean, 1000 * unit)
    magnitude = min(abs(value), 3 * MAX_SCALE_MULTIPLE * get_scale(scale, unit))
    scale.mean = mean + compute_ewma_weight(scale.count, SCALE_RATE) * (magnitude - mean)


@jit_leaf
def update_deviation(deviation: Record, series: Record, rate: float) -> None:
    """Update `deviation`: the distance of `series` from its moving average with weight `rate`.

    A level shift moves the average too.
    """
    decay = 1 - compute_ewma_weight(series.level_count, rate)
    limit = 2 * FEATURE_LIMIT * get_scale(deviation.scale, series.unit)
    deviation.distance = clip(decay * (deviation.distance + series.change), limit)
    update_scale(deviation.scale, deviation.distance, series.unit)


@jit_kernel
def normalize_deviation(deviation: Record, series: Record) -> float:
    """Return the `deviation` of `series` as a feature."""
    return normalize_feature(deviation.distance, get_scale(deviation.scale, series.unit))
