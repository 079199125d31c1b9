"""The expected time of the next case, and that time as features."""

import math
from typing import Final

from engine.jit.arithmetic import fill_array, push_front, select_kth_smallest
from engine.jit.decorators import Floats, Record, define_record, jit_kernel

DAY: Final = 86400.0
WEEK: Final = 7 * DAY
CALENDAR_FEATURES: Final = 4
CLOCK_INTERVALS: Final = 5

CLOCK = define_record(
    last_time="f8",
    is_started="?",
    intervals=("f8", CLOCK_INTERVALS),
    interval_count="i8",
    period="f8",
)


@jit_kernel
def update_clock(clock: Record, time: float) -> None:
    """Add a case at `time` to `clock`. The period is a median, so that one gap does not move it."""
    interval = time - clock.last_time
    if clock.is_started and interval >= 0:
        push_front(clock.intervals, interval)
        count = clock.interval_count = min(clock.interval_count + 1, CLOCK_INTERVALS)
        if interval != clock.period:
            clock.period = select_kth_smallest(clock.intervals[:count], (count - 1) // 2)
    clock.last_time, clock.is_started = time, True


@jit_kernel
def predict_time(clock: Record, horizon: int) -> float:
    """Return the expected time of the case `horizon` cases after the last one of `clock`."""
    return float(clock.last_time + horizon * clock.period)


@jit_kernel
def compute_phase(time: float, cycle_length: float) -> float:
    """Return the elapsed fraction of the cycle. `%` on floats is several times slower."""
    return (time - math.floor(time / cycle_length) * cycle_length) / cycle_length


@jit_kernel
def get_time_bin(time: float, cycle_length: float, bin_count: float) -> int:
    """Return which of `bin_count` equal parts of a cycle of `cycle_length` seconds holds `time`."""
    # Bins start slightly early, so that jitter does not move a case that is due on an edge.
    return int(compute_phase(time, cycle_length) * bin_count + 0.25) % int(bin_count)


@jit_kernel
def write_calendar_features(time: float, features: Floats) -> None:
    """Write the sine and cosine of the daily and weekly phase of `time` to `features`."""
    if math.isnan(time):
        fill_array(features[:CALENDAR_FEATURES], 0.0)
        return
    for index, cycle_length in enumerate((DAY, WEEK)):
        angle = 2 * math.pi * compute_phase(time, cycle_length)
        features[2 * index], features[2 * index + 1] = math.sin(angle), math.cos(angle)
