"""Orders a stream's records by their times: repeats, late records, clock resets and gaps."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from engine.jit import Floats, Integers, Record, Records, jit_entry_point, jit_kernel
from streamer.streams.history import (
    CONFLICT,
    MATCH,
    add_to_digest,
    clear_filter,
    count_entries_until,
    discard_records_after,
    insert_record,
    is_absent_from_filter,
    is_covered_by_filter,
    match_record,
)
from streamer.streams.native import view_record, view_reference
from streamer.streams.state import ACCEPTED_RECORD, FIELD_STATE, STREAM_STATE
from streamer.streams.ties import is_repeated_tie, observe_coarse_record

GAP_FACTOR: Final = 10
"""An interval is a gap when it is this many times the mean interval."""
MIN_ARRIVAL_GAP_SECONDS: Final = 5.0
"""Arrival times jitter by seconds under load, which says nothing about the feed."""
MAX_CONFLICTS: Final = 3
"""Earlier records that contradict a resend. One more means that the clock was set back."""
MIN_FILTER_MATCHES: Final = 5
"""Consecutive matches in the filter that confirm a resend, in spite of its false positives."""
CHANGE_MEMORY: Final = 8
"""Consecutive times with a new value, after which a field counts as always changing."""

# Where a record falls in its stream's order.
NEXT: Final = 0
AFTER_GAP: Final = 1
AFTER_RESET: Final = 2
REPEAT: Final = 3
LATE: Final = 4


@jit_kernel
def observe_interval(estimator: Record, interval: float) -> bool:
    """Update the mean interval in `estimator`, and return whether `interval` is a gap.

    One gap raises the mean only a little, but a lasting slower rate soon does.
    """
    mean = estimator.mean_interval
    estimator.interval_count = min(estimator.interval_count + 1, 20)
    if mean and interval > GAP_FACTOR * mean:
        estimator.mean_interval = mean + (GAP_FACTOR - 1) * mean / estimator.interval_count
        return bool(estimator.interval_count > 2)
    estimator.mean_interval = mean + (interval - mean) / estimator.interval_count
    return False


@dataclass(slots=True)
class IntervalEstimator:
    """`observe_interval` for Python callers."""

    mean_interval: float = 0.0
    interval_count: int = 0

    def would_be_gap(self, interval: float) -> bool:
        """Return what `observe_interval` would, without learning from `interval`."""
        return IntervalEstimator(self.mean_interval, self.interval_count).observe_interval(interval)

    def observe_interval(self, interval: float) -> bool:
        """Learn from `interval`, and return whether it is a gap."""
        return observe_interval.py_func(self, interval)  # type: ignore[attr-defined,no-any-return]


@jit_kernel
def order_by_arrival(event_time: Record, arrival_time: float) -> int:
    """Order a record of a stream that has no times of its own. None is ever rejected."""
    interval = arrival_time - event_time.latest_arrival
    event_time.latest_arrival = arrival_time
    is_gap = interval > 0 and observe_interval(event_time, interval)
    return AFTER_GAP if is_gap and interval > MIN_ARRIVAL_GAP_SECONDS else NEXT


@jit_entry_point
def observe_arrival(stream_address: int, arrival_time: float) -> None:
    """Apply `order_by_arrival` to the stream at `stream_address`."""
    order_by_arrival(view_record(stream_address, STREAM_STATE).event_time, arrival_time)


@jit_kernel
def order_by_own_time(
    stream: Record, time: float, targets: Records, fields: Integers, row: Floats
) -> int:
    """Order the record `row` at `time`, whose columns have the field indices `fields`.

    Sensors that share a topic stamp their own readings, so a record is late only after a later
    reading of one of its own `targets`.
    """
    state = stream.event_time
    read_time, digest = _summarize_readings(stream, targets, fields, row)
    order = NEXT
    if time < read_time:
        order = _order_earlier_record(stream, time, digest)
    elif time == read_time:
        order = REPEAT if is_repeated_tie(stream, time, digest, targets, row) else NEXT
    elif time != state.latest_time and _was_accepted_before_reset(stream, time, digest):
        order = REPEAT
    elif time < state.latest_time:
        # Unless the stream's other sensors go on, its clock was set back or has been ahead.
        state.conflict_count += 1
        order = (
            AFTER_RESET
            if state.conflict_count > MAX_CONFLICTS or _undoes_jump(state, time)
            else NEXT
        )
    if order < REPEAT:
        order = _accept_record(stream, time, digest, order)
        _record_readings(stream, time, targets, row)
    return order


@jit_kernel
def _summarize_readings(
    stream: Record, targets: Records, fields: Integers, row: Floats
) -> tuple[float, int]:
    """Return when any of the record's targets was last read, and a digest of its readings."""
    states = view_reference(stream.fields, FIELD_STATE)
    read_time, digest, has_reading = -math.inf, 0, False
    for target in targets:
        field = states[target.field]
        field.is_repeat = False
        if not math.isnan(row[target.column]):
            has_reading = True
            if field.last_read_time > read_time:
                read_time = field.last_read_time
            if not field.is_link_quality:
                digest = add_to_digest(digest, target.field, row[target.column])
    if not digest:
        digest = 1
        for column in range(len(row)):
            is_used = has_reading or not states[fields[column]].is_link_quality
            if is_used and not math.isnan(row[column]):
                digest = add_to_digest(digest, fields[column], row[column])
    return read_time if has_reading else stream.event_time.latest_time, digest


@jit_kernel
def _accept_record(stream: Record, time: float, digest: int, order: int) -> int:
    state = stream.event_time
    if state.coarse_credit > 0 and not state.values_recur:
        observe_coarse_record(stream, time, digest)
    if order == AFTER_RESET:
        clear_filter(stream)
        state.latest_time, state.time_before_jump = time, math.inf
    elif time > state.latest_time:
        if stream.history_count and observe_interval(state, time - state.latest_time):
            order = AFTER_GAP
        state.time_before_jump = state.latest_time if order == AFTER_GAP else math.inf
        state.coarse_credit -= state.coarse_credit > 0 and not state.has_tie
        state.latest_time, state.has_tie = time, False
    if time == state.latest_time:
        state.conflict_count = 0
    state.behind_time, state.is_resending = math.inf, False
    insert_record(stream, time, digest)
    return order


@jit_kernel
def _record_readings(stream: Record, time: float, targets: Records, row: Floats) -> None:
    states = view_reference(stream.fields, FIELD_STATE)
    for target in targets:
        field, value = states[target.field], row[target.column]
        if not math.isnan(value):
            if field.last_read_time != time:
                is_unchanged = value == field.last_value
                field.unchanged_run = (
                    CHANGE_MEMORY if is_unchanged else max(field.unchanged_run - 1, 0)
                )
            field.last_read_time, field.last_value = time, value


@jit_kernel
def _undoes_jump(state: Record, time: float) -> bool:
    """Return whether `time` continues the clock from before a jump that only one record made."""
    return bool(0 < time - state.time_before_jump <= GAP_FACTOR * state.mean_interval)


@jit_kernel
def _was_accepted_before_reset(stream: Record, time: float, digest: int) -> bool:
    """Older records that were never seen pass for a reset, until they run into known ones."""
    state, match = stream.event_time, match_record(stream, time, digest)
    if time > state.latest_time and match == CONFLICT:
        discard_records_after(stream, state.latest_time)
    elif time > state.latest_time and match == MATCH:
        history = view_reference(stream.history, ACCEPTED_RECORD)
        state.latest_time = state.dense_since = history[stream.history_count - 1].time
        state.behind_time, state.is_resending, state.resent_tie_count = time, True, 1
        for field in view_reference(stream.fields, FIELD_STATE):
            field.last_read_time, field.last_value = state.latest_time, math.nan
    return match == MATCH


@jit_kernel
def _order_earlier_record(stream: Record, time: float, digest: int) -> int:
    """A run of earlier records is a resend if it falls on accepted ones, and else a reset."""
    state, history = stream.event_time, view_reference(stream.history, ACCEPTED_RECORD)
    previous_time, state.behind_time, state.resent_tie_count = state.behind_time, time, 0
    if time < previous_time:
        state.conflict_count, state.filter_match_count, state.is_resending = 0, 0, False
    match, is_coarse = match_record(stream, time, digest), state.coarse_credit > 0
    is_thinned = stream.history_count > 0 and history[0].time <= time <= state.dense_since
    if match == MATCH:
        state.conflict_count = 0 if is_thinned else max(state.conflict_count - 1, 0)
        state.is_resending = True
        return REPEAT
    if not is_thinned:
        # A resend may complete the accepted records, but it does not contradict them.
        state.conflict_count += not state.is_resending or (match == CONFLICT and not is_coarse)
    elif match == CONFLICT and not is_coarse:
        state.conflict_count += 2
    elif not is_covered_by_filter(stream, time) and _skips_anchor(stream, previous_time, time):
        state.conflict_count += 1 if state.is_resending else 2
    elif is_absent_from_filter(stream, time, digest):
        state.conflict_count += not state.is_resending
        state.filter_match_count = 0
    else:
        state.filter_match_count += 1
        state.is_resending |= state.filter_match_count >= MIN_FILTER_MATCHES
        return REPEAT
    if state.conflict_count <= MAX_CONFLICTS and not _undoes_jump(state, time):
        return LATE
    if match == CONFLICT:
        discard_records_after(stream, np.nextafter(time, -math.inf))
    for field in view_reference(stream.fields, FIELD_STATE):
        field.last_read_time = math.nan
    return AFTER_RESET


@jit_kernel
def _skips_anchor(stream: Record, previous_time: float, time: float) -> bool:
    """Return whether a run of consecutive records passes an accepted one without repeating it."""
    if not 0 < time - previous_time <= 1.5 * stream.event_time.mean_interval:
        return False
    next_index = count_entries_until(stream, previous_time)
    history = view_reference(stream.history, ACCEPTED_RECORD)
    return bool(next_index < stream.history_count and history[next_index].time < time)
