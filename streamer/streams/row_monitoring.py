"""The compiled loop that applies rows to their streams' monitors."""

import math

import numpy as np

from engine import update_monitors, view_slots
from engine.jit import Floats, Integers, Record, jit_entry_point, jit_kernel
from streamer.streams.monitors import UNMONITORED_ROWS
from streamer.streams.native import view_record, view_reference
from streamer.streams.row_buffer import ROW, ROW_BUFFER
from streamer.streams.state import FIELD_STATE, STREAM_STATE, UNASSIGNED

DONE, ASSIGN_MONITORS, COLLECT_FAULTS = range(3)


@jit_entry_point
def monitor_rows(rows_address: int, order: Integers, start: int) -> tuple[int, int]:
    """Monitor the rows of a `ROW_BUFFER` in `order`, from position `start`, and write their scores.

    Return a request, and its position in `order`. `COLLECT_FAULTS` comes after its row.
    """
    buffer = view_record(rows_address, ROW_BUFFER)
    for position in range(start, len(order)):
        row = view_reference(buffer.rows, ROW)[order[position]]
        stream = view_record(row.stream, STREAM_STATE)
        values = view_reference(buffer.values, np.float64)[row.start : row.start + row.width]
        fields = view_reference(buffer.field_indices, np.int64)[row.start :]
        scores = view_reference(buffer.scores, np.float64)[row.start :]
        if _needs_monitors(stream, fields, values):
            return ASSIGN_MONITORS, position
        row.has_faults = _monitor_row(stream, row.time, fields, values, scores)
        if row.has_faults:
            return COLLECT_FAULTS, position
    return DONE, 0


@jit_kernel
def _needs_monitors(stream: Record, fields: Integers, values: Floats) -> bool:
    states, is_unassigned = view_reference(stream.fields, FIELD_STATE), False
    for column in range(len(values)):
        if states[fields[column]].monitor_slot == UNASSIGNED:
            is_unassigned |= not math.isnan(values[column])
    return bool(is_unassigned and stream.unmonitored_count >= UNMONITORED_ROWS)


@jit_kernel
def _monitor_row(
    stream: Record, time: float, fields: Integers, values: Floats, scores: Floats
) -> bool:
    """Return whether a fault begins or ends at the row."""
    stream.unmonitored_count += stream.unmonitored_count < UNMONITORED_ROWS
    if not stream.monitors_address:
        for column in range(len(values)):
            scores[column] = 0.0
        return False
    states, slots = view_reference(stream.fields, FIELD_STATE), view_slots(stream.monitors_address)
    for column in range(len(values)):
        slot = states[fields[column]].monitor_slot
        if slot >= 0:
            slots[slot].value = values[column]
    has_faults = update_monitors(stream.monitors_address, time)
    for column in range(len(values)):
        slot = states[fields[column]].monitor_slot
        scores[column] = slots[slot].score if slot >= 0 else 0.0
    return has_faults
