"""Distances of a target's latest readings from its earlier windows and from its daily profile."""

from typing import Final

import numpy as np

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_hot_loop, jit_kernel
from engine.monitoring.runs import SECONDS_PER_DAY

HISTORY_LENGTH: Final = 472
MIN_LAG: Final = 8
"""A window that overlaps the latest one is always near it, so shorter lags are not searched."""
POOL_LENGTH: Final = 6
"""Readings that are averaged into one value of the long history."""
SHORT_RATE: Final = 0.4
LONG_RATE: Final = 0.25
PROFILE_LENGTH: Final = 48
PROFILE_RATE: Final = 0.2
PROFILE_DISTANCE_RATE: Final = 0.125
MIN_PROFILE_DAYS: Final = 3.0
"""The distance from the profile is scored once its envelope has seen two full days."""
MAX_PROFILE_STEP: Final = 8.0
"""In multiples of the recent distance from the profile."""
LOCAL_MEAN_RATE: Final = 0.125
LOCAL_CHANGE_RATE: Final = 0.0625
MEAN_CHANGE_RATE: Final = 0.0005
MEAN_CHANGE_WEIGHT: Final = 0.25
MAX_TIME: Final = 1e15
MAX_OFFSET: Final = 1e30
"""Keeps single-precision distances finite."""

WINDOW_SEARCH: Final = define_record(
    history=("f4", HISTORY_LENGTH),  # a ring that is written backward, so that lags ascend
    distances=("f4", HISTORY_LENGTH),  # by lag: the moving average of the absolute difference
    count="i8",
)
TARGET_MONITOR: Final = define_record(
    short_search=WINDOW_SEARCH,
    long_search=WINDOW_SEARCH,
    profile=("f4", PROFILE_LENGTH),
    profile_counts=("f4", PROFILE_LENGTH),
    origin="f8",  # subtracted from every value, to keep single precision for the variation
    time="f8",
    profile_days="f8",
    last_offset="f8",
    local_mean="f8",
    local_change="f8",
    mean_change="f8",
    local_deviation="f8",
    pool_sum="f8",
    short_distance="f8",
    long_distance="f8",
    profile_distance="f8",
)


@jit_kernel
def update_patterns(
    monitor: Record, value: float, time: float, is_first: bool, is_in_episode: bool
) -> None:
    """Take one `value` at `time`, and update the distances and the local deviation.

    `is_first` drops the history. The daily profile does not learn while `is_in_episode`.
    """
    if is_first:
        monitor.origin = value
        monitor.short_search.count = monitor.long_search.count = 0
        monitor.pool_sum = monitor.long_distance = 0.0
        reset_profile(monitor)
    offset = min(max(value - monitor.origin, -MAX_OFFSET), MAX_OFFSET)
    monitor.short_distance = _find_nearest_distance(monitor.short_search, offset, SHORT_RATE)
    monitor.pool_sum += offset
    if monitor.short_search.count % POOL_LENGTH == 0:
        mean, monitor.pool_sum = monitor.pool_sum / POOL_LENGTH, 0.0
        monitor.long_distance = _find_nearest_distance(monitor.long_search, mean, LONG_RATE)
    _update_local_deviation(monitor, offset)
    if abs(time) < MAX_TIME:
        _update_profile(monitor, offset, time, is_in_episode)


@jit_kernel
def _update_local_deviation(monitor: Record, offset: float) -> None:
    """A jump that is ordinary in a busy hour stands out against the changes of a calm one."""
    count = monitor.short_search.count
    change = abs(offset - monitor.last_offset) if count > 1 else 0.0
    monitor.last_offset = offset
    monitor.mean_change += compute_ewma_weight(count, MEAN_CHANGE_RATE) * (
        change - monitor.mean_change
    )
    scale = monitor.local_change + MEAN_CHANGE_WEIGHT * monitor.mean_change
    monitor.local_deviation = (
        (offset - monitor.local_mean) / scale if count > 1 and scale > 0.0 else 0.0
    )
    monitor.local_mean += compute_ewma_weight(count, LOCAL_MEAN_RATE) * (
        offset - monitor.local_mean
    )
    monitor.local_change += compute_ewma_weight(count, LOCAL_CHANGE_RATE) * (
        change - monitor.local_change
    )


@jit_kernel
def reset_profile(monitor: Record) -> None:
    """Drop the daily profile of `monitor`."""
    monitor.profile_distance = monitor.profile_days = 0.0
    for slot in range(PROFILE_LENGTH):
        monitor.profile_counts[slot] = 0.0


@jit_kernel
def _update_profile(monitor: Record, offset: float, time: float, is_in_episode: bool) -> None:
    slot_seconds = SECONDS_PER_DAY / PROFILE_LENGTH
    elapsed = min(max(time - monitor.time, 0.0), SECONDS_PER_DAY) if monitor.time else 0.0
    monitor.time = time
    monitor.profile_days += elapsed / SECONDS_PER_DAY
    slot = int(time / slot_seconds) % PROFILE_LENGTH
    residual, previous_distance = offset - monitor.profile[slot], monitor.profile_distance
    if monitor.profile_counts[slot] and monitor.profile_days > 1.0:
        monitor.profile_distance += PROFILE_DISTANCE_RATE * (
            abs(residual) - monitor.profile_distance
        )
    if monitor.profile_days >= MIN_PROFILE_DAYS and monitor.profile_counts[slot]:
        if is_in_episode:
            return
        # A spike comes before its episode, and must not return as a deviation the next day.
        residual = clip(residual, MAX_PROFILE_STEP * previous_distance)
    monitor.profile_counts[slot] += 1.0
    min_weight = PROFILE_RATE * min(elapsed / slot_seconds, 1.0)
    monitor.profile[slot] += max(1.0 / monitor.profile_counts[slot], min_weight) * residual


@jit_kernel
def _find_nearest_distance(search: Record, value: float, rate: float) -> float:
    """Add `value` to `search`, and return the distance to the nearest earlier window."""
    history, distances = search.history, search.distances
    position = -search.count % HISTORY_LENGTH
    history[position] = value
    lag_count = min(max(search.count, 0), HISTORY_LENGTH - 1) + 1
    if search.count < HISTORY_LENGTH:
        # A new lag starts from its neighbor's distance; from 0 it would be the nearest.
        distances[lag_count - 1] = distances[lag_count - 2] if lag_count > 2 else 0.0
    search.count += 1
    split = min(HISTORY_LENGTH - position, lag_count)
    _update_distances(distances[:split], history[position:], value, rate)
    _update_distances(distances[split:lag_count], history, value, rate)
    return _find_minimum(distances[MIN_LAG:lag_count]) if lag_count > MIN_LAG else 0.0


@jit_hot_loop
def _update_distances(distances: Floats, history: Floats, value: float, rate: float) -> None:
    single_value, single_rate = np.float32(value), np.float32(rate)
    for lag in range(len(distances)):
        # The floor keeps the distance of an exact repeat from decaying into slow subnormals.
        difference = abs(single_value - history[lag]) + np.float32(1e-30)
        distances[lag] += single_rate * (difference - distances[lag])


@jit_kernel
def _find_minimum(distances: Floats) -> float:
    # Nonnegative floats sort like their bits, and only an integer minimum is vectorized.
    minimum = np.int32(0x7F7FFFFF)
    for lag in range(len(distances)):
        minimum = min(minimum, np.float32(distances[lag]).view(np.int32))
    return float(np.int32(minimum).view(np.float32))
