"""Nearest-neighbor forecasting: what followed the past cases that most resemble the present one.

Two cases differ by their changes and by their swings. A swing is a fast moving average minus a slow
one, which shows a cycle that noise hides in single changes. Each lag has two moving averages of
that distance. The fast one finds neighbors, the slow one finds seasons, and a forecast uses both.
One pass updates them and selects the neighbors, which then serve every horizon.
"""

from typing import Final

import numpy as np

from engine.features.level_history import MATURE_LENGTH, MAX_LAG, get_max_lag, get_present_index
from engine.jit.arithmetic import clip, select_min
from engine.jit.decorators import (
    Integers,
    Record,
    define_record,
    jit_hot_loop,
    jit_kernel,
    jit_leaf,
    jit_vectorized,
)
from engine.jit.pointers import allocate_scratch

NEIGHBOR_COUNT: Final = 17
"""Each neighbor is the nearest of the lags with one remainder by this number. It is a prime, so
that the multiples of a season have different remainders."""
KEY_COUNT: Final = 16 * NEIGHBOR_COUNT
NO_KEY: Final = 0x7F000000
SWING_RESOLUTION: Final = 1024
"""A swing is stored as an integer, which is this number at the swings' mean magnitude."""

RECENT_RATE: Final = np.float32(0.35)
MEAN_WINDOW: Final = 200
MATURE_MEAN_INTERVAL: Final = 7
"""A mature history updates its means once in this many cases, from the recent distances."""
_MATURE_MEAN_RATE: Final = np.float32(MATURE_MEAN_INTERVAL / MEAN_WINDOW)
INITIAL_DISTANCE: Final = 1.4
"""That of unrelated cases. A new lag starts at it, with the weight of `INITIAL_WEIGHT` cases."""
INITIAL_WEIGHT: Final = 3
MIN_DISTANCE: Final = np.float32(0.03)
MAX_DISTANCE: Final = np.float32(8)
LEVEL_WEIGHT: Final = np.float32(0.1)
MEAN_WEIGHT: Final = np.float32(0.6)
_MIN_STEP, _MAX_STEP = RECENT_RATE * MIN_DISTANCE, RECENT_RATE * MAX_DISTANCE
_RECENT_DECAY, _STEP_GAIN = 1 - RECENT_RATE, 1 / RECENT_RATE

# A table keeps divisions out of the vectorized loop.
_MEAN_RATES: Final = np.float32(1) / np.arange(MEAN_WINDOW + KEY_COUNT, dtype=np.float32).clip(
    1, MEAN_WINDOW
)
"""By a lag's number of cases."""
_DISTANCE_MASK: Final = np.uint32(2**32 - MAX_LAG)

NEIGHBORS = define_record(
    # Lag L is at index MAX_LAG - L.
    recent_distances=("f4", MAX_LAG),
    lags=("i2", NEIGHBOR_COUNT),
    weights=("f4", NEIGHBOR_COUNT),
    min_distance="f8",
    padding=("u1", 144),  # Exactly 4 KiB after the first array, the next would alias in the CPU.
    mean_distances=("f4", MAX_LAG),
)


@jit_kernel
def update_neighbors(
    neighbors: Record, levels: Record, unit: float, swing: float, swing_weight: float
) -> None:
    """Compare the latest case of `levels` with the earlier ones, and select the `neighbors`.

    `unit` is the scale of changes. `swing` is that of the case, as a multiple of its scale, and
    `swing_weight` is its share of the distance.
    """
    # A key is the bits of a distance, whose lowest ones are replaced by its index.
    lag_count, keys = get_max_lag(levels), allocate_scratch(KEY_COUNT, np.uint32)
    if 0 < levels.count - 1 <= MAX_LAG:
        neighbors.recent_distances[MAX_LAG - lag_count] = INITIAL_DISTANCE
        neighbors.mean_distances[MAX_LAG - lag_count] = INITIAL_DISTANCE
    for index in range(KEY_COUNT):
        keys[index] = NO_KEY
    levels.swings[get_present_index(levels)] = int(SWING_RESOLUTION * clip(swing, 8.0))
    gain = levels.unit / unit
    gains = (
        np.float32(RECENT_RATE * (1 - swing_weight) * gain),
        np.float32(RECENT_RATE * swing_weight / SWING_RESOLUTION),
        np.float32(LEVEL_WEIGHT * gain),
    )
    for start in range(MAX_LAG - lag_count, MAX_LAG, KEY_COUNT):
        # A constant argument gives each call a loop of its own.
        if levels.count < MATURE_LENGTH:
            _update_distances(neighbors, levels, keys, start, gains, True)
        else:
            _update_distances(neighbors, levels, keys, start, gains, False)
    if levels.count >= MATURE_LENGTH and levels.count % MATURE_MEAN_INTERVAL == 0:
        for index in range(MAX_LAG):
            mean = neighbors.mean_distances[index]
            step = _MATURE_MEAN_RATE * (neighbors.recent_distances[index] - mean)
            neighbors.mean_distances[index] = mean + step
    for index in range(KEY_COUNT):  # A key holds the start of its run, and now gets its offset.
        keys[index] += np.uint32(index)
    length = KEY_COUNT
    while length > NEIGHBOR_COUNT:
        length //= 2
        _keep_smaller_keys(keys[:length], keys[length:])
    _weight_neighbors(neighbors, keys)


@jit_hot_loop
def _update_distances(
    neighbors: Record,
    levels: Record,
    keys: Integers,
    start: int,
    gains: tuple[np.float32, np.float32, np.float32],
    updates_means: bool,
) -> None:
    """Update `KEY_COUNT` lags from index `start`. The first two `gains` include `RECENT_RATE`."""
    present = get_present_index(levels)
    level, swing = levels.values[present], np.float32(levels.swings[present])
    change, first = level - levels.values[present - 1], present - MAX_LAG + start
    values, previous_values = levels.values[first:], levels.values[first - 1 :]
    recent = neighbors.recent_distances[start : start + KEY_COUNT]
    mean, swings = neighbors.mean_distances[start:], levels.swings[first:]
    change_gain, swing_gain, level_gain = gains
    rates = _MEAN_RATES[min(levels.count - (MAX_LAG - start) + INITIAL_WEIGHT, MEAN_WINDOW) :]
    for index in range(len(recent)):
        value, new_mean = values[index], mean[index]
        step = _MIN_STEP + swing_gain * abs(np.float32(swings[index]) - swing)
        step = select_min(
            step + change_gain * abs(value - previous_values[index] - change), _MAX_STEP
        )
        new_recent = recent[index] = step + _RECENT_DECAY * recent[index]
        if updates_means:
            new_mean = mean[index] = new_mean + rates[index] * (step * _STEP_GAIN - new_mean)
        rest = MEAN_WEIGHT * new_mean + select_min(level_gain * abs(value - level), MAX_DISTANCE)
        bits = np.float32(new_recent + rest).view(np.uint32)
        key = np.uint32(bits & _DISTANCE_MASK | np.uint32(start))
        keys[index] = min(keys[index], key)


@jit_leaf
def _keep_smaller_keys(keys: Integers, others: Integers) -> None:
    for index in range(len(keys)):
        keys[index] = min(keys[index], others[index])


@jit_vectorized
def _weight_neighbors(neighbors: Record, keys: Integers) -> None:
    """Weight each selected lag by the inverse eighth power of its distance."""
    min_key = np.uint32(NO_KEY)
    for index in range(NEIGHBOR_COUNT):
        key = keys[index]
        min_key = min(min_key, key)
        weight = np.float32(1) / np.uint32(key & _DISTANCE_MASK).view(np.float32)
        weight = weight * weight if key < NO_KEY else np.float32(0)
        weight *= weight
        neighbors.weights[index] = weight * weight
        neighbors.lags[index] = MAX_LAG - (key & MAX_LAG - 1)
    neighbors.min_distance = min(np.uint32(min_key & _DISTANCE_MASK).view(np.float32), MAX_DISTANCE)


@jit_kernel
def average_neighbors(neighbors: Record, levels: Record, horizon: int) -> tuple[float, float]:
    """Return the mean change of `neighbors` over `horizon` cases, and their mean level.

    The level is relative to the latest of `levels`. A `horizon` of -1 looks one case back.
    """
    values, present = levels.values, get_present_index(levels)
    total = change = level = np.float32(0)
    for index in range(NEIGHBOR_COUNT):
        lag = neighbors.lags[index]
        if lag >= horizon:
            weight, start = neighbors.weights[index], values[np.uint64(present - lag)]
            total += weight
            change += weight * (values[np.uint64(present - lag + horizon)] - start)
            level += weight * (start - values[np.uint64(present)])
    factor = levels.unit / total if total > 0 else 0.0
    return float(change * factor), float(level * factor)
