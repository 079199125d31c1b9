"""Records that share a time: copies from a radio or a gateway, or readings under a coarse clock.

A repeat is judged by its targets alone, because gateways add their own fields to each copy.
"""

import math
from typing import Final

from engine.jit import Floats, Record, Records, jit_kernel
from streamer.streams.history import MATCH, count_entries_until, match_record
from streamer.streams.native import view_reference
from streamer.streams.state import ACCEPTED_RECORD, FIELD_STATE

COARSE_CREDIT: Final = 64
"""Each change of a target within one time outweighs this many times that have only one record."""
MAX_COARSE_CREDIT: Final = 1024
MIN_DISTINCT_RECORDS: Final = 32
MIN_DISTINCT_TIMES: Final = 8
"""Either count shows that readings do not recur by chance, so that an equal one is a copy."""
RECURRENCE_WINDOW: Final = 64


@jit_kernel
def is_repeated_tie(
    stream: Record, time: float, digest: int, targets: Records, row: Floats
) -> bool:
    """Return whether the record, at the last `time` of its `targets`, brings no new reading.

    Otherwise set `is_repeat` on each target whose own reading it only repeats.
    """
    state, fields = stream.event_time, view_reference(stream.fields, FIELD_STATE)
    state.has_tie = True
    if state.coarse_credit > 0 and _is_resent(stream, time, digest):
        return True
    has_primary = False
    for target in targets:
        has_primary |= not (math.isnan(row[target.column]) or fields[target.field].is_link_quality)
    reading_count = new_count = 0
    for target in targets:
        field, value = fields[target.field], row[target.column]
        if math.isnan(value) or (has_primary and field.is_link_quality):
            continue
        reading_count += 1
        if field.last_read_time != time:
            new_count += 1
        elif value != field.last_value and not math.isnan(field.last_value):
            new_count += 1
            field.varies_within_time = True
            state.coarse_credit = min(state.coarse_credit + COARSE_CREDIT, MAX_COARSE_CREDIT)
    if not reading_count:
        return match_record(stream, time, digest) == MATCH
    if not (new_count or state.coarse_credit > 0):
        return True
    repeat_count = 0
    for target in targets:
        field = fields[target.field]
        # A field that changes with every time, but never within one, has one reading for each.
        has_one_reading = not field.varies_within_time and field.unchanged_run == 0
        is_equal = field.last_read_time == time and field.last_value == row[target.column]
        field.is_repeat = is_equal and (has_one_reading or state.coarse_credit <= 0)
        repeat_count += field.is_repeat
    return not new_count and repeat_count > 0


@jit_kernel
def observe_coarse_record(stream: Record, time: float, digest: int) -> None:
    """Before a record under a coarse clock is remembered, learn whether its readings recur."""
    state = stream.event_time
    # Resends come in runs, so a lone match was chance.
    state.values_recur |= state.match_run == 1 and state.distinct_times < MIN_DISTINCT_TIMES
    state.match_run = 0
    state.distinct_records += 1
    state.distinct_times += time > state.latest_time
    history = view_reference(stream.history, ACCEPTED_RECORD)[: stream.history_count]
    for entry in history[max(len(history) - RECURRENCE_WINDOW, 0) :]:
        if entry.digest == digest:
            state.values_recur |= entry.time != time
            state.distinct_records = 0


@jit_kernel
def _is_resent(stream: Record, time: float, digest: int) -> bool:
    state, history = stream.event_time, view_reference(stream.history, ACCEPTED_RECORD)
    end = start = count_entries_until(stream, time)
    is_distinctive = not state.values_recur and (
        state.distinct_times >= MIN_DISTINCT_TIMES or state.distinct_records >= MIN_DISTINCT_RECORDS
    )
    if not (is_distinctive or state.is_resending):
        return False
    is_known = False
    while start and history[start - 1].time == time:
        start -= 1
        is_known |= history[start].digest == digest
    if is_distinctive:
        state.match_run += is_known
        return is_known
    # A resend that began at an earlier time goes on through the records of this one, in order.
    index = start + max(state.resent_tie_count, 0)
    state.resent_tie_count += 1
    return bool(start <= index < end and history[index].digest == digest)
