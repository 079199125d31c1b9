"""The mean error at each hour of the day, relative to the mean of the whole day."""

import math
from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel

HOURS: Final = 24
DAY: Final = 86_400.0
FORGETTING_RATE: Final = 0.05
"""For each day."""
MAX_HOUR_WEIGHT: Final = 12
"""Further cases add no weight to an hour, since they are still evidence of a single day."""
MIN_FACTOR: Final = 0.1

HOURLY_ERROR_PROFILE: Final = define_record(
    day_end="f8",
    error_sums=("f8", HOURS),  # of the current day
    case_counts=("f4", HOURS),
    excess=("f4", HOURS),  # the hour's mean error over the day's, minus 1
    weights=("f4", HOURS),
    # A regression of each day's excess on the profile's. A chance pattern has a slope of 0.
    variance="f8",
    covariance="f8",
    slope="f8",
)


@jit_kernel
def get_hour(time: float) -> int:
    """Return the UTC hour of `time`."""
    return math.floor(time / (DAY / HOURS)) % HOURS


@jit_kernel
def get_seasonal_factor(profile: Record, time: float) -> float:
    """Return the relative error that `profile` expects at `time`: 1 if NaN or on the first day."""
    if math.isnan(time):
        return 1.0
    return float(max(1.0 + profile.slope * profile.excess[get_hour(time)], MIN_FACTOR))


@jit_kernel
def update_hourly_profile(profile: Record, error: float, time: float) -> None:
    """Add the `error` at `time` to `profile`. It counts from the next day, not against itself."""
    if math.isnan(time):
        return
    if not profile.day_end - 2 * DAY < time < profile.day_end:
        _close_day(profile)
        profile.day_end = time + DAY
    hour = get_hour(time)
    profile.error_sums[hour] += error
    profile.case_counts[hour] += 1


@jit_kernel
def _close_day(profile: Record) -> None:
    day_sum = day_count = 0.0
    for hour in range(HOURS):
        day_sum += profile.error_sums[hour]
        day_count += profile.case_counts[hour]
    for hour in range(HOURS):
        count = profile.case_counts[hour]
        if count > 0 and day_sum > 0.0:
            weight = min(count, MAX_HOUR_WEIGHT)
            excess = profile.error_sums[hour] / count * day_count / day_sum - 1.0
            profile.variance += weight * profile.excess[hour] ** 2
            profile.covariance += weight * profile.excess[hour] * excess
            profile.weights[hour] += weight - FORGETTING_RATE * profile.weights[hour]
            profile.excess[hour] += weight / profile.weights[hour] * (excess - profile.excess[hour])
        profile.error_sums[hour] = profile.case_counts[hour] = 0.0
    slope = (profile.covariance + 0.6) / (profile.variance + 1.0)  # with a prior of 0.6
    profile.slope = min(max(slope, 0.0), 1.0)
    profile.variance *= 1.0 - 2 * FORGETTING_RATE
    profile.covariance *= 1.0 - 2 * FORGETTING_RATE
