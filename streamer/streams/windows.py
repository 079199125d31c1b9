"""`--every`: tumbling windows, each of which gives one row of what was known at its end."""

import math
from typing import Final

import numpy as np

from engine.jit import Floats, Integers, Record, jit_entry_point, jit_kernel
from streamer.streams.event_time import AFTER_GAP, AFTER_RESET, GAP_FACTOR, NEXT
from streamer.streams.native import view_record, view_reference
from streamer.streams.row_buffer import ROW_BUFFER, append_row, has_row_capacity
from streamer.streams.state import FIELD_STATE, STREAM_STATE

MAX_HELD_WINDOWS: Final = 1000
"""Windows for which a value is carried forward. A longer silence is a gap."""
MAX_LIVE_LAG_SECONDS: Final = 86_400.0
"""Own times this close to their arrival come from a running clock, not from an old file."""
GRACE_SECONDS: Final = 2.0
"""How long the clock waits for a window's last reading, where readings have their own times."""
DELAY_DECAY: Final = 0.01
"""How far the extremes of the delay move toward each new message's."""


@jit_kernel
def has_window_capacity(rows: Record, stream: Record) -> bool:
    """Return whether `rows` can take all the windows of `stream` that one call may close."""
    return has_row_capacity(rows, 2 * MAX_HELD_WINDOWS + 4, stream.fields.length)


@jit_kernel
def add_to_window(
    rows: Record,
    stream_address: int,
    fields: Integers,
    values: Floats,
    time: float,
    arrival_time: float,
    order: int,
) -> bool:
    """Put `values` into the window of `time`, closing earlier windows into `rows`.

    Return False if the record cannot be placed because no time is known.
    """
    stream = view_record(stream_address, STREAM_STATE)
    window, states = stream.window, view_reference(stream.fields, FIELD_STATE)
    if not math.isnan(time):
        time = max(time, stream.event_time.latest_time)
        if not math.isnan(window.deferred_time):
            is_confirmed = time >= window.deferred_time
            if not is_confirmed and time >= window.index * stream.window_length:
                order = NEXT  # The clock only returns from a wrong time stamp.
            _release_deferred_record(rows, stream_address, is_confirmed)
        if _defer_jump(stream, fields, values, time, arrival_time, order):
            return True
        _open_window(rows, stream_address, time, order == AFTER_RESET)
        _update_lag(stream, time, arrival_time, order == AFTER_RESET)
    elif not (stream.history_count or math.isnan(window.lag)):
        # A backlog's reading belongs to no window of the outage, but holds once that is over.
        if window.is_open:
            _close_last_window(rows, stream_address)
        for column in range(len(fields)):
            if states[fields[column]].is_counter:
                values[column] *= 0.0
    elif not window.is_open:
        return False
    window.silent_count = 0
    for column in range(len(fields)):
        _hold_value(stream, fields[column], values[column])
    return True


@jit_entry_point
def advance_windows(rows_address: int, stream_address: int, now: float) -> bool:
    """Close the windows that end before the clock time `now`, or with NaN the last window.

    Return False, having changed nothing, if the row buffer is too full.
    """
    rows, stream = view_record(rows_address, ROW_BUFFER), view_record(stream_address, STREAM_STATE)
    window = stream.window
    if not has_window_capacity(rows, stream):
        return False
    if math.isnan(now):
        if not math.isnan(window.deferred_time):
            window.deferred_fills_gap = False
            _release_deferred_record(rows, stream_address, True)
        _close_last_window(rows, stream_address)
        stream.is_changed = True
    elif not math.isnan(window.lag):
        index = math.floor((now - window.lag) / stream.window_length)
        interval = stream.event_time.mean_interval
        if stream.history_count and interval <= 1.5 * stream.window_length:
            # A stream that fills every window is not unchanged when it is silent, but delayed.
            index = min(index, window.index + _has_fresh_reading(stream))
        if not window.is_open and stream.held_count:
            window.is_open, window.index, stream.is_changed = True, index, True
        _close_windows_before(rows, stream_address, index)
    return True


@jit_kernel
def _open_window(rows: Record, stream_address: int, time: float, after_gap: bool) -> None:
    stream = view_record(stream_address, STREAM_STATE)
    window, index = stream.window, math.floor(time / stream.window_length)
    if window.is_open and (after_gap or abs(index - window.index) > MAX_HELD_WINDOWS):
        _close_last_window(rows, stream_address)
    _close_windows_before(rows, stream_address, index)
    if not window.is_open:
        window.is_open, window.index = True, index


@jit_kernel
def _update_lag(stream: Record, time: float, arrival_time: float, after_reset: bool) -> None:
    """Let the clock wait as long as the oldest reading of a gateway's upload has taken."""
    window, delay = stream.window, arrival_time - time
    if not abs(delay) < MAX_LIVE_LAG_SECONDS:
        window.lag = math.nan
        return
    if after_reset or math.isnan(window.max_delay):
        window.min_delay = window.max_delay = delay
    decay = DELAY_DECAY if arrival_time != window.last_arrival else 0.0
    window.max_delay = max(delay, window.max_delay + decay * (delay - window.max_delay))
    window.min_delay = min(delay, window.min_delay + decay * (delay - window.min_delay))
    window.last_arrival, spread = arrival_time, window.max_delay - window.min_delay
    window.lag = window.max_delay + spread + GRACE_SECONDS if stream.history_count else 0.0


@jit_kernel
def _defer_jump(
    stream: Record, fields: Integers, values: Floats, time: float, arrival_time: float, order: int
) -> bool:
    """Set aside a record that would fill many windows, unless its arrival confirms its time."""
    window = stream.window
    jump = time - (window.index + 1) * stream.window_length
    if not (window.is_open and stream.history_count and jump > GAP_FACTOR * stream.window_length):
        return False
    earliness = window.min_delay - (arrival_time - time)
    if earliness < jump / 2 or (math.isnan(earliness) and order != AFTER_GAP):
        return False
    window.deferred_time, window.deferred_fills_gap = time, math.isnan(earliness)
    for column in range(len(fields)):
        view_reference(stream.fields, FIELD_STATE)[fields[column]].deferred_value = (
            math.inf if math.isnan(values[column]) else values[column]  # NaN is an absent field.
        )
    return True


@jit_kernel
def _release_deferred_record(rows: Record, stream_address: int, is_confirmed: bool) -> None:
    """Put the deferred record into the window of its time or, if that was wrong, the open one."""
    stream = view_record(stream_address, STREAM_STATE)
    window, states = stream.window, view_reference(stream.fields, FIELD_STATE)
    if is_confirmed:
        _open_window(rows, stream_address, window.deferred_time, not window.deferred_fills_gap)
        if not window.deferred_fills_gap:
            window.max_delay = math.nan  # The clock was set forward.
    window.deferred_time = math.nan
    for index in range(len(states)):
        value, states[index].deferred_value = states[index].deferred_value, math.nan
        if not math.isnan(value):
            _hold_value(stream, index, math.nan if math.isinf(value) else value)


@jit_kernel
def _hold_value(stream: Record, field_index: int, value: float) -> None:
    state = view_reference(stream.fields, FIELD_STATE)[field_index]
    stream.window.silent_count = 0
    if not math.isnan(value):
        earlier = state.held_value if state.is_counter and state.is_held else 0.0
        if not state.is_held:
            view_reference(stream.held_fields, np.int64)[stream.held_count] = field_index
            stream.held_count += 1
        state.held_value = earlier + value
        state.is_held, state.is_fresh, state.is_lapsed = True, True, False
    elif state.is_fresh or state.is_counter:
        state.is_lapsed = True
    elif state.is_held:
        state.is_held = False
        _remove_released_fields(stream)


@jit_kernel
def _remove_released_fields(stream: Record) -> None:
    states = view_reference(stream.fields, FIELD_STATE)
    held, count = view_reference(stream.held_fields, np.int64), 0
    for field_index in held[: stream.held_count]:
        held[count] = field_index
        count += states[field_index].is_held
    stream.held_count = count


@jit_kernel
def _close_windows_before(rows: Record, stream_address: int, index: int) -> None:
    stream = view_record(stream_address, STREAM_STATE)
    window, states = stream.window, view_reference(stream.fields, FIELD_STATE)
    while window.is_open and window.index < index:
        window.index += 1
        stream.is_changed = True
        if stream.held_count:
            held = view_reference(stream.held_fields, np.int64)[: stream.held_count]
            end_time = window.index * stream.window_length
            start = append_row(rows, stream_address, held, end_time, window.after_gap)
            values = view_reference(rows.values, np.float64)[start:]
            for column in range(len(held)):
                values[column] = states[held[column]].held_value
            window.after_gap = False
        for state in states:
            state.is_held &= not state.is_lapsed
            state.is_fresh = state.is_lapsed = False
            if state.is_counter:
                state.held_value = 0.0
        _remove_released_fields(stream)
        window.silent_count += 1
        if not 0 < window.silent_count <= MAX_HELD_WINDOWS:
            _discard_window(stream)


@jit_kernel
def _close_last_window(rows: Record, stream_address: int) -> None:
    """Close the open window if anything was read in it, and carry nothing forward."""
    stream = view_record(stream_address, STREAM_STATE)
    if _has_fresh_reading(stream):
        _close_windows_before(rows, stream_address, stream.window.index + 1)
    _discard_window(stream)


@jit_kernel
def _has_fresh_reading(stream: Record) -> bool:
    has_reading = False
    for state in view_reference(stream.fields, FIELD_STATE):
        has_reading |= state.is_fresh
    return has_reading


@jit_kernel
def _discard_window(stream: Record) -> None:
    stream.window.is_open, stream.window.after_gap, stream.held_count = False, True, 0
    for state in view_reference(stream.fields, FIELD_STATE):
        state.is_held = False
