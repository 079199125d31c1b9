"""Detection of a field that has stopped changing."""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.monitoring.faults import (
    FAULT,
    RUN_LENGTH,
    STUCK,
    describe_fault,
    end_condition,
    mark_onset,
)
from engine.monitoring.runs import (
    MIN_RUN_LIMIT,
    RUN_HISTORY,
    age_run_history,
    compute_run_limit,
    learn_run,
)

MIN_CHANGE_COUNT: Final = 16
"""A field that has changed fewer times is a constant or a setting, and cannot be stuck."""
MAX_PLAIN_RUN_LENGTH: Final = 2
SUSPECT_FACTOR: Final = 1.5
MAX_STEP_FACTOR: Final = 2.0
"""A step of more than this multiple of the largest earlier one is a jump."""

STUCK_MONITOR: Final = define_record(
    fault=FAULT,
    history=RUN_HISTORY,
    idle_history=RUN_HISTORY,  # runs of `idle_value`
    idle_value="f8",  # the value of the longest run, such as the 0 of a machine that is off
    value="f8",
    value_index="i8",
    value_time="f8",
    run_length="i8",
    change_count="i8",
    step="f4",  # the absolute change that led to `value`
    # Over the earlier values, except those at which the field was frozen.
    largest_step="f4",
    lowest="f8",
    highest="f8",
)


@jit_leaf
def update_stuck_monitor(monitor: Record, value: float, index: int, time: float) -> int:
    """Take the `value` of record `index` at `time`. Return STUCK, its recovery flag, or 0."""
    fault = monitor.fault
    if value != monitor.value or monitor.run_length == 0:
        if monitor.run_length > 1:
            _learn_finished_run(monitor)
        _learn_range(monitor, value)
        monitor.value, monitor.value_index, monitor.value_time = value, index, time
        monitor.run_length = 1
        monitor.change_count += 1
        age_run_history(monitor.history, monitor.change_count, time)
        age_run_history(monitor.idle_history, monitor.change_count, time)
        return end_condition(fault, STUCK, False)
    monitor.run_length += 1
    if fault.is_active or monitor.run_length <= MIN_RUN_LIMIT:
        return 0
    history = _select_history(monitor)
    limit = compute_run_limit(history, monitor.change_count)
    if monitor.change_count <= MIN_CHANGE_COUNT or monitor.run_length <= limit:
        return 0
    mark_onset(fault, monitor.value_index, monitor.value_time)
    describe_fault(fault, RUN_LENGTH, max(_get_longest(history), 1.0), monitor.run_length)
    fault.is_active = True
    return STUCK


@jit_leaf
def is_run_suspect(monitor: Record) -> bool:
    """Return whether the current run is well past the longest normal one, if not yet a fault."""
    if monitor.run_length <= MAX_PLAIN_RUN_LENGTH or monitor.change_count <= MIN_CHANGE_COUNT:
        return False
    longest = _get_longest(_select_history(monitor))
    return bool(monitor.fault.is_active or monitor.run_length > SUSPECT_FACTOR * longest)


def is_at_range_limit(monitor: Record) -> bool:
    """Return whether the field has reached an end of its range without a jump.

    That is how a machine stops, a valve closes or a total pauses. A sensor freezes anywhere.
    """
    is_extreme = not monitor["lowest"] < monitor["value"] < monitor["highest"]
    return bool(is_extreme and monitor["step"] <= MAX_STEP_FACTOR * monitor["largest_step"])


_is_at_range_limit = jit_leaf(is_at_range_limit)


@jit_leaf
def _learn_range(monitor: Record, next_value: float) -> None:
    """Add the value of the finished run to the range. `next_value` begins the next run."""
    if monitor.run_length == 0:
        monitor.lowest = monitor.highest = next_value
    elif monitor.fault.is_active and not _is_at_range_limit(monitor):
        monitor.step = 0.0
    else:
        monitor.lowest = min(monitor.lowest, monitor.value)
        monitor.highest = max(monitor.highest, monitor.value)
        monitor.largest_step = max(monitor.largest_step, monitor.step)
        monitor.step = abs(next_value - monitor.value)


@jit_kernel
def _select_history(monitor: Record) -> Record:
    is_idle = monitor.value == monitor.idle_value
    if is_idle and _get_longest(monitor.idle_history) > _get_longest(monitor.history):
        return monitor.idle_history
    return monitor.history


@jit_kernel
def _get_longest(history: Record) -> float:
    return float(max(history.longest, history.previous_longest))


@jit_kernel
def _learn_finished_run(monitor: Record) -> None:
    idle, other = monitor.idle_history, monitor.history
    run_count = monitor.change_count if monitor.change_count > MIN_CHANGE_COUNT else 0
    if monitor.value != monitor.idle_value and monitor.run_length > _get_longest(idle):
        # Another value becomes the idle value, so the runs of the old one count as ordinary.
        other.longest = max(other.longest, _get_longest(idle))
        monitor.idle_value = monitor.value
    history = idle if monitor.value == monitor.idle_value else other
    learn_run(history, monitor.run_length, run_count, monitor.value_time)
