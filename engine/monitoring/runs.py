"""Limits on the length of a run of repeated or absent readings, learned from earlier runs."""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.monitoring.faults import (
    FAULT,
    MISSING,
    RUN_LENGTH,
    describe_fault,
    end_condition,
    mark_onset,
)

MIN_RUN_LIMIT: Final = 16.0
RUN_LIMIT_FACTOR: Final = 2.5
"""A run is a fault when it is this many times as long as the longest normal run."""
PRIOR_RUN_COUNT: Final = 8.0
"""The limit is multiplied by `1 + PRIOR_RUN_COUNT / run_count`: a few runs understate it."""
NEAR_FACTOR: Final = 4.0
"""A run within this multiple of the limit may be a habit that had not shown yet."""
GENERATION_RUN_COUNT: Final = 16_384
SECONDS_PER_DAY: Final = 86_400.0
MIN_GENERATION_SECONDS: Final = 8 * SECONDS_PER_DAY
"""A generation of extremes covers a weekly cycle, however fast the readings come."""
SCHEDULE_TOLERANCE_SECONDS: Final = 7_200.0

RUN_HISTORY: Final = define_record(
    longest="f4",
    previous_longest="f4",  # in the previous generation
    fault_lengths=("f4", 2),  # the last two runs over the limit, newest first
    fault_time="f8",  # the start of the newest of them
    generation_time="f8",
)
MISSING_MONITOR: Final = define_record(
    fault=FAULT, history=RUN_HISTORY, run_length="i8", present_count="i8"
)


@jit_kernel
def compute_run_limit(history: Record, run_count: int) -> float:
    """Return the length above which a run is a fault, after `run_count` runs of any length."""
    longest = max(history.longest, history.previous_longest)
    limit: float = max(MIN_RUN_LIMIT, RUN_LIMIT_FACTOR * longest)
    return limit * (1.0 + PRIOR_RUN_COUNT / (run_count + 1.0))


@jit_kernel
def learn_run(history: Record, length: int, run_count: int, start_time: float) -> None:
    """Add a finished run of `length` readings that began at `start_time` to `history`.

    A run over the limit is learned in full only if it recurs at one time of day. Otherwise it
    raises the limit by a bounded factor at most, so one outage does not hide the next.
    """
    limit = compute_run_limit(history, run_count)
    normal_length = float(length)
    if length > limit and run_count > PRIOR_RUN_COUNT:
        elapsed = start_time - history.fault_time + SCHEDULE_TOLERANCE_SECONDS
        is_scheduled = (
            elapsed >= SECONDS_PER_DAY
            and elapsed % SECONDS_PER_DAY <= 2.0 * SCHEDULE_TOLERANCE_SECONDS
        )
        recurring_length = min(normal_length, history.fault_lengths[0])
        if not is_scheduled:
            recurring_length = min(recurring_length, history.fault_lengths[1], NEAR_FACTOR * limit)
        normal_length = max(recurring_length, limit if length < NEAR_FACTOR * limit else 0.0)
        history.fault_lengths[1] = history.fault_lengths[0]
        history.fault_lengths[0], history.fault_time = length, start_time
    history.longest = max(history.longest, normal_length)


@jit_kernel
def age_run_history(history: Record, run_count: int, time: float) -> None:
    """Start a new generation if one is due at `run_count` and `time`, and drop the oldest."""
    if run_count % GENERATION_RUN_COUNT or is_generation_recent(history.generation_time, time):
        return
    if history.longest <= history.previous_longest:
        history.fault_lengths[1] = 0.0
    history.previous_longest, history.longest = history.longest, 0.0
    history.generation_time = time


@jit_kernel
def is_generation_recent(generation_time: float, time: float) -> bool:
    """Return whether `time` is within MIN_GENERATION_SECONDS of `generation_time`. NaN is not."""
    return abs(time - generation_time) < MIN_GENERATION_SECONDS


@jit_leaf
def update_missing_monitor(monitor: Record, is_present: bool, index: int, time: float) -> int:
    """Take record number `index` at `time`. Return MISSING, its recovery flag, or 0."""
    fault = monitor.fault
    if is_present:
        if monitor.run_length:
            learn_run(monitor.history, monitor.run_length, monitor.present_count, fault.start_time)
            monitor.run_length = 0
        monitor.present_count += 1
        age_run_history(monitor.history, monitor.present_count, time)
        return end_condition(fault, MISSING, False)
    if monitor.run_length == 0:
        mark_onset(fault, index, time)
    monitor.run_length += 1
    history = monitor.history
    if fault.is_active or monitor.run_length <= compute_run_limit(history, monitor.present_count):
        return 0
    longest = max(history.longest, history.previous_longest)
    describe_fault(fault, RUN_LENGTH, longest, monitor.run_length)
    fault.is_active = True
    return MISSING
