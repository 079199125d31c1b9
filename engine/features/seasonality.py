"""The lengths of a series' seasons, and its values at the same phase of earlier ones."""

import math
from typing import Final

import numpy as np

from engine.features.level_history import MAX_LAG, get_max_lag, get_present_index
from engine.jit.decorators import Floats, Record, jit_kernel, jit_leaf

MIN_SCORE: Final = 0.25
"""A lag's score is the fraction by which its distances are below the mean, times its support."""
SINGLE_MULTIPLE_SUPPORT: Final = 0.6
"""Hundreds of lags have no second multiple in the history, and one of them is low by chance."""
WEEK_PREFERENCE: Final = 0.93


@jit_kernel
def find_season(distances: Floats, lag_count: int) -> tuple[int, float]:
    """Return the lag at whose multiples the first `lag_count` mean `distances` are lowest.

    Return its score too. The lag is 0 if none is below the mean.
    """
    total = 0.0
    for lag in range(1, lag_count + 1):
        total += distances[MAX_LAG - lag]
    mean = total / max(lag_count, 1)
    # A smooth feed resembles its last few cases, which is not a season.
    first_lag = 1
    while first_lag < lag_count and distances[MAX_LAG - first_lag] < mean:
        first_lag += 1
    season, best_score = 0, 0.0
    for lag in range(first_lag + 1, lag_count):
        if distances[MAX_LAG - lag] > (1 - MIN_SCORE / 4) * mean:
            continue
        # Near multiples count more, since a phase can drift and far lags have seen few cases.
        total = weight_sum = 0.0
        weight = 1.0
        for multiple in range(lag, lag_count + 1, lag):
            total += weight * distances[MAX_LAG - multiple]
            weight_sum += weight
            weight *= 0.9
        # Support grows with the multiples, so that a season scores above its double.
        multiples = lag_count // lag
        support = math.sqrt(math.sqrt(multiples)) if multiples > 1 else SINGLE_MULTIPLE_SUPPORT
        score = (1 - total / weight_sum / mean) * support
        if score > best_score:
            season, best_score = lag, score
    return season, best_score


@jit_kernel
def find_long_season(distances: Floats, lag_count: int, season: int) -> int:
    """Return the multiple of `season` with the lowest of the first `lag_count` mean `distances`.

    Seven seasons are preferred, as in the days of a week. Return 0 if there is no multiple.
    """
    long_season, min_distance = 0, math.inf
    for multiple in range(2, lag_count // season + 1 if season else 0):
        distance = distances[MAX_LAG - multiple * season] * (1 + 0.01 * multiple)
        distance *= WEEK_PREFERENCE if multiple == 7 else 1.0
        if distance < min_distance:
            long_season, min_distance = multiple * season, distance
    return long_season


@jit_leaf
def average_seasons(
    levels: Record, season: int, horizon: int, max_count: int, decay: float
) -> tuple[float, float]:
    """Return a mean and the latest of the `levels` at the phase that is `horizon` cases ahead.

    Both are as stored, and NaN before a whole `season`. The mean is over at most `max_count`
    seasons, each with `decay` times the weight of the next. `horizon` may be 0 or -1.
    """
    max_lag = get_max_lag(levels)
    if not 0 < season <= max_lag:
        return math.nan, math.nan
    if horizon > season:
        horizon = (horizon - 1) % season + 1
    values, index = levels.values, get_present_index(levels) + horizon
    total = weight_sum = np.float32(0)
    weight, lag, end = np.float32(1), season, min(max_lag, max_count * season)
    while lag <= end:
        total += weight * values[np.uint64(index - lag)]
        weight_sum += weight
        weight *= np.float32(decay)
        lag += season
    return float(total / weight_sum), values[index - season]
