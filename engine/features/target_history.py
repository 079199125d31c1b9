"""The history of a numeric target. It is the same for every horizon."""

from typing import Final

from engine.features.cycles import CYCLE, CYCLE_COUNT, update_cycles
from engine.features.differencing import FEATURE_LIMIT, SERIES, update_series
from engine.features.level_history import (
    LEVEL_HISTORY,
    MATURE_LENGTH,
    append_level,
    get_max_lag,
    get_past_change,
    rebase_levels,
)
from engine.features.neighbors import NEIGHBORS, average_neighbors, update_neighbors
from engine.features.scaling import BOUNDS, INITIAL_VALUES, OUTLIER_SCORE_DECAY
from engine.features.seasonal_profiles import PROFILES, transform_profiles
from engine.features.seasonality import find_long_season, find_season
from engine.features.target_outliers import (
    TARGET_OUTLIERS,
    absorb_level_shift,
    is_outlier,
    record_outlier,
    should_withhold,
)
from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel

AVERAGE_RATES: Final = (0.3, 0.1, 0.02)
TREND_RATES: Final = (0.2, 0.01)
SPAN_COUNT: Final = 10
"""The mean magnitude of changes is kept for spans of 1, 2, 4, ... cases."""
SCALE_RATE: Final = 0.005
MAX_SEARCH_INTERVAL: Final = 64
MATURE_SEARCH_INTERVAL: Final = 256
"""Cases between searches for a season. A new model searches at every case."""
MAX_DISTANCE_MULTIPLE: Final = 16.0

HISTORY = define_record(
    neighbors=NEIGHBORS,  # first, so that its arrays are aligned
    levels=LEVEL_HISTORY,
    profiles=PROFILES,
    cycles=(CYCLE, CYCLE_COUNT),
    series=SERIES,
    applied_bounds=BOUNDS,  # those to which the weights were last adjusted
    outliers=TARGET_OUTLIERS,
    period="f8",  # the time between cases
    season="i8",
    long_season="i8",
    season_score="f8",
    search_countdown="i8",
    update_count="i8",  # of the averages below
    span_scales=("f8", SPAN_COUNT),
    distances=("f8", len(AVERAGE_RATES)),  # from the last level to its moving averages
    median_distance="f8",
    median_error="f8",
    swing_scale="f8",
    seasonal_trend="f8",  # the mean change for each case, over whole seasons
    trends=("f8", len(TREND_RATES)),
    neighbor_residual="f8",  # the last change minus that of its neighbors
    # Without a unit:
    volatility="f8",
    skew="f8",
    tail_weight="f8",
    reversal_rate="f8",
)


@jit_kernel
def update_history(
    history: Record, clock: Record, value: float, after_gap: bool, filter_outliers: bool
) -> None:
    """Add `value`, the last case of `clock`, to `history`. See `update_series` for the flags."""
    series, outlier_filter = history.series, history.series.outlier_filter
    history.period = clock.period
    if filter_outliers and outlier_filter.initial_count < INITIAL_VALUES:
        update_series(series, value, after_gap, True)
        if outlier_filter.initial_count == INITIAL_VALUES:
            _add_initial_values(history, clock)
        return
    is_withheld = filter_outliers and should_withhold(series, value)
    if filter_outliers and is_outlier(series, value):
        record_outlier(history, value)
    else:
        filter_outliers, outlier_filter.run_length = False, 0
        outlier_filter.score *= OUTLIER_SCORE_DECAY if outlier_filter.score > 0.1 else 0.0
    update_series(series, value, after_gap, filter_outliers)
    # The series accepts outliers that persist. They are a level shift.
    is_shift = is_withheld and series.level_shift != 0 and not after_gap
    history.outliers.is_withheld = is_withheld and series.rejected_count > 0
    level = series.level if history.outliers.is_withheld else value
    if series.level_count:
        absorb_level_shift(history, level, is_shift)
        add_level(history, level, clock.last_time)


@jit_kernel
def _add_initial_values(history: Record, clock: Record) -> None:
    """Add the values that the outlier filter withheld until it had enough to compare."""
    series = history.series
    series.level_count = series.rejected_count = 0
    is_varied = series.bounds.low < series.bounds.high
    for index in range(INITIAL_VALUES):
        value = series.outlier_filter.initial_values[index]
        if not (is_varied and should_withhold(series, value)):
            update_series(series, value, False, False)
        elif index == INITIAL_VALUES - 1:
            series.rejected_count, history.outliers.is_withheld = 1, True
        if series.level_count:
            time = clock.last_time - (INITIAL_VALUES - 1 - index) * clock.period
            add_level(history, series.level, time)


@jit_kernel
def add_level(history: Record, level: float, time: float) -> None:
    """Add the accepted `level` at `time` to all of `history` except its series."""
    series, levels, neighbors = history.series, history.levels, history.neighbors
    unit, history.outliers.level = series.unit, level
    factor, shift = rebase_levels(levels, level, unit)
    if factor != 1 or shift != 0:
        transform_profiles(history.profiles, factor, shift)
    append_level(levels, level)
    change = get_past_change(levels, 0, 1)
    if unit > 0:
        _update_averages(history, change, unit)
    else:
        unit = 1.0
    swing = history.distances[0] - history.distances[-1]
    swing = swing / history.swing_scale if history.swing_scale > 0 else 0.0
    # The noisier the feed, the less its changes grow with their span.
    swing_weight = 0.5 * unit / max(history.span_scales[2], unit)
    update_neighbors(neighbors, levels, unit, swing, swing_weight)
    history.neighbor_residual = change + average_neighbors(neighbors, levels, -1)[0]
    if history.search_countdown == 0:
        distances, lag_count = neighbors.mean_distances, get_max_lag(levels)
        history.season, history.season_score = find_season(distances, lag_count)
        history.long_season = find_long_season(distances, lag_count, history.season)
        interval = min(1 + levels.count // 32, MAX_SEARCH_INTERVAL)
        history.search_countdown = (
            interval if levels.count < MATURE_LENGTH else MATURE_SEARCH_INTERVAL
        )
    history.search_countdown -= 1
    update_cycles(history, time, level - series.bounds.low, change)


@jit_kernel
def _update_averages(history: Record, change: float, unit: float) -> None:
    levels, scales = history.levels, history.span_scales
    count = history.update_count = history.update_count + 1
    floor = 1e-9 * unit  # keeps the averages of a constant feed from becoming subnormal
    for index in range(SPAN_COUNT):
        span = 1 << index
        if levels.count <= span:
            scales[index] = scales[max(index - 1, 0)]
            continue
        limit = 30 * max(scales[max(index - 1, 0)], unit)
        magnitude = min(abs(get_past_change(levels, 0, span)), limit) + floor
        rate = compute_ewma_weight(min(levels.count - span + span // 2, count), SCALE_RATE)
        scales[index] = min(scales[index] + rate * (magnitude - scales[index]), limit)
    rate = compute_ewma_weight(count + 1, SCALE_RATE)
    limit = MAX_DISTANCE_MULTIPLE * max(history.swing_scale, unit)
    for index in range(len(AVERAGE_RATES)):
        decay = 1 - max(rate, AVERAGE_RATES[index])
        history.distances[index] = clip(decay * (history.distances[index] - change), limit) + floor
    for index in range(len(TREND_RATES)):
        step = clip(change, 2 * FEATURE_LIMIT * unit) + floor - history.trends[index]
        history.trends[index] += max(rate, TREND_RATES[index]) * step
    span = history.season if 0 < history.season < levels.count else 1
    trend = clip(get_past_change(levels, 0, span) / span, FEATURE_LIMIT * unit) + floor
    history.seasonal_trend += 0.1 * (trend - history.seasonal_trend)
    swing = abs(history.distances[0] - history.distances[-1]) + 0.01 * unit
    history.swing_scale = min(
        history.swing_scale + rate * (swing - history.swing_scale), 1e3 * unit
    )
    distance = clip(history.median_distance - change, 2 * limit)
    history.median_error += 2 * rate * (abs(distance) + floor - history.median_error)
    step = clip(distance, 0.3 * history.median_error)
    history.median_distance = distance - min(4 * rate, 0.7) * step + floor

    size = min(abs(change) / unit, FEATURE_LIMIT) + 1e-9
    history.volatility += 0.2 * (size - history.volatility)
    history.tail_weight += rate * (abs(size - 1) + 1e-9 - history.tail_weight)
    history.skew += rate * ((history.distances[1] > 2 * floor) - 0.5 - history.skew)
    is_reversal = (change > 0) != (get_past_change(levels, 1, 1) > 0)
    history.reversal_rate += 4 * min(rate, 0.1) * (is_reversal - 0.5 - history.reversal_rate)
