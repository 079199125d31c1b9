"""The target's mean and latest level at each time of the day, of the week and of the year."""

import math
from typing import Final

from engine.features.calendar import DAY, WEEK, compute_phase
from engine.features.level_history import transform_values
from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf

PROFILE_COUNT: Final = 4
HOURLY, DAILY, WEEKLY, YEARLY = range(PROFILE_COUNT)
CYCLE_LENGTHS: Final = (DAY, DAY, WEEK, 365.2425 * DAY)
BIN_COUNTS: Final = (24, 288, 336, 24)
"""An hour of a day, for feeds that are noisy or sparse; five minutes of a day; half an hour of a
week; and half a month of a year."""
FIRST_BINS: Final = (0, 24, 312, 648)
TOTAL_BINS: Final = sum(BIN_COUNTS)
MEAN_RATES: Final = (0.07, 0.08, 0.1, 0.15)
"""The weight in a bin's mean of one cycle, regardless of its case count."""
LATEST_RATE: Final = 0.6
MAX_AGE: Final = 4
"""A bin is empty again after this many cycles of the feed without a case in it."""

OPEN_BIN = define_record(index="i8", count="f8", mean="f8")
PROFILES = define_record(
    # Levels are stored as in the `LEVEL_HISTORY`.
    means=("f4", TOTAL_BINS),
    latest=("f4", TOTAL_BINS),
    counts=("u1", TOTAL_BINS),
    last_cycles=("u2", TOTAL_BINS),  # the `cycle_counts` at each bin's last case
    cycle_counts=("u2", PROFILE_COUNT),
    # The cases of the present bin and of the one before, which enter the profile later. So a
    # lookup of the present time sees only earlier cycles.
    open_bins=(OPEN_BIN, (PROFILE_COUNT, 2)),
)


@jit_leaf
def has_dense_bins(profile: int, period: float) -> bool:
    """Return whether cases that are `period` seconds apart share the bins of `profile`."""
    return period * BIN_COUNTS[profile] < 0.75 * CYCLE_LENGTHS[profile]


@jit_leaf
def _get_position(profile: int, time: float, is_dense: bool) -> float:
    """Sparse bins start early, so that jitter does not move a case that is due on an edge."""
    position = compute_phase(time, CYCLE_LENGTHS[profile]) * BIN_COUNTS[profile]
    position = position if is_dense else position + 0.25
    return position if 0 <= position < BIN_COUNTS[profile] else 0.0


@jit_leaf
def _is_filled(profiles: Record, profile: int, index: int) -> bool:
    age = (int(profiles.cycle_counts[profile]) - int(profiles.last_cycles[index])) & 0xFFFF
    return bool(profiles.counts[index] > 0 and age <= MAX_AGE)


@jit_leaf
def read_profile(profiles: Record, profile: int, time: float, period: float) -> tuple[float, float]:
    """Return the mean and the latest level of `profile` at `time`, or NaNs if its bin is empty.

    `period` is the time between cases. Dense bins are interpolated.
    """
    is_dense, first = has_dense_bins(profile, period), FIRST_BINS[profile]
    position = _get_position(profile, time, is_dense)
    index = first + int(position)
    if not _is_filled(profiles, profile, index):
        return math.nan, math.nan
    mean, latest = float(profiles.means[index]), float(profiles.latest[index])
    if is_dense:
        center = 0.5 - 0.5 * period * (BIN_COUNTS[profile] / CYCLE_LENGTHS[profile])
        distance = position - int(position) - center
        other = int(position) + (1 if distance > 0 else -1)
        other += BIN_COUNTS[profile] * ((other < 0) - (other == BIN_COUNTS[profile])) + first
        if _is_filled(profiles, profile, other):
            mean += abs(distance) * (profiles.means[other] - mean)
            latest += abs(distance) * (profiles.latest[other] - latest)
    return mean, latest


@jit_leaf
def update_profile(
    profiles: Record, profile: int, time: float, period: float, level: float, limit: float
) -> None:
    """Add a case at `time` with the stored `level` to `profile`. Cases are `period` apart.

    One cycle counts as at most `limit` from a bin's mean.
    """
    is_dense = has_dense_bins(profile, period)
    index = FIRST_BINS[profile] + int(_get_position(profile, time, is_dense))
    present, previous = profiles.open_bins[profile, 0], profiles.open_bins[profile, 1]
    if index != present.index:
        _close_bin(profiles, profile, previous, limit)
        previous.index, previous.count, previous.mean = present.index, present.count, present.mean
        profiles.cycle_counts[profile] += index < present.index
        present.index, present.count = index, 0.0
    present.count += 1
    present.mean += (level - present.mean) / present.count
    if not is_dense:
        _close_bin(profiles, profile, previous, limit)
        _close_bin(profiles, profile, present, limit)


@jit_leaf
def _close_bin(profiles: Record, profile: int, open_bin: Record, limit: float) -> None:
    if open_bin.count > 0:
        index = open_bin.index
        count = min(profiles.counts[index] + 1, 255) if _is_filled(profiles, profile, index) else 1
        profiles.counts[index], profiles.last_cycles[index] = count, profiles.cycle_counts[profile]
        mean, latest = profiles.means[index], profiles.latest[index]
        if count == 1:
            mean = latest = open_bin.mean
        difference = open_bin.mean - mean
        step = clip(difference, limit) if count > 2 else difference
        profiles.means[index] = mean + compute_ewma_weight(count, MEAN_RATES[profile]) * step
        profiles.latest[index] = latest + LATEST_RATE * (
            mean + clip(difference, 4 * limit) - latest
        )
        open_bin.count = 0.0


@jit_kernel
def transform_profiles(profiles: Record, factor: float, shift: float) -> None:
    """Apply to `profiles` the `factor` and `shift` of `rebase_levels`."""
    transform_values(profiles.means, factor, shift)
    transform_values(profiles.latest, factor, shift)
    for profile in range(PROFILE_COUNT):
        for open_bin in profiles.open_bins[profile]:
            open_bin.mean = open_bin.mean * factor + shift if open_bin.count else 0.0
