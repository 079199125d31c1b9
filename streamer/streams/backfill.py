"""Where a stream passes from a file to a live feed, or back: their overlap and their clocks."""

import math
from typing import Final

from engine.jit import Record, jit_kernel
from streamer.streams.event_time import AFTER_RESET, NEXT
from streamer.streams.history import clear_filter
from streamer.streams.native import view_reference
from streamer.streams.state import FIELD_STATE, StreamState

_EXPORT_DELAY_SECONDS: Final = 1.0
"""An exporter may have stamped a message this much later than it arrived here."""


@jit_kernel
def is_covered(stream: Record, own_time: float, header: Record) -> bool:
    """Return whether a backfill, or the feed before it, has covered the record with `header`."""
    if math.isnan(header.receive_time):
        return bool(own_time <= stream.covered_until)
    if not math.isnan(own_time):  # A clock that restarts in an earlier year is not an overlap.
        return bool(own_time <= stream.covered_until and not own_time < stream.first_row_time)
    if math.isnan(header.arrival_time):  # The broker queued it, perhaps before the export ended.
        return bool(stream.follows_file and stream.covered_until > -math.inf)
    return bool(header.arrival_time <= stream.arrivals_covered_until)


@jit_kernel
def switch_to_arrival_times(stream: Record) -> None:
    """Order `stream` by arrival from now on: its file had times, but its messages have none."""
    state = stream.event_time
    state.latest_arrival = state.latest_time if stream.history_count else stream.last_row_time
    state.latest_time = state.dense_since = -math.inf
    stream.history_count = 0
    clear_filter(stream)
    for field in view_reference(stream.fields, FIELD_STATE):
        field.last_read_time = math.nan


@jit_kernel
def order_first_window(stream: Record, time: float) -> int:
    """Order the first message after a file. No value is carried through unobserved windows."""
    distance = time / stream.window_length - stream.window.index
    return NEXT if 0 <= distance < 2 or math.isnan(time) else AFTER_RESET


def begin_backfill(state: StreamState) -> None:
    """Make the stream of `state` reject the rows of a file up to its own latest record."""
    record = state.record
    times = [record["covered_until"], record["last_row_time"], record["event_time"]["latest_time"]]
    if not state.has_own_times:
        times.append(record["last_receive_time"] + _EXPORT_DELAY_SECONDS)
    record["covered_until"] = max(time for time in times if not math.isnan(time))
    record["is_changed"] = True


def end_backfill(state: StreamState, now: float) -> None:
    """Make the stream of `state` reject the messages that a file has covered by the time `now`."""
    record = state.record
    if record["follows_file"]:
        record["covered_until"] = max(record["covered_until"], record["event_time"]["latest_time"])
        # An export under a wrong time zone must not block the messages of the next hours.
        record["arrivals_covered_until"] = min(record["covered_until"], now)
        record["is_changed"] = True
