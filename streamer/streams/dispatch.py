"""The compiled loop from rows to cases: one for each target that a row has a reading of."""

import math
from typing import Final

import numpy as np

from engine import (
    CASE_BUFFER,
    GAP,
    allocate_row,
    append_case,
    has_capacity,
)
from engine.jit import Floats, Integers, Record, jit_entry_point, jit_kernel, view_array
from streamer.streams.event_time import GAP_FACTOR, MIN_ARRIVAL_GAP_SECONDS
from streamer.streams.native import view_record, view_reference
from streamer.streams.row_buffer import ROW, ROW_BUFFER
from streamer.streams.state import FIELD_STATE, STREAM_STATE, find_address

DONE, BIND_MODELS, INSPECT_ROW, RESERVE_CASES, REPORT_FAULTS = range(5)

# In place of a `ColumnBinding.address`:
NOT_A_TARGET: Final = 0
UNBOUND: Final = -1


@jit_entry_point
def dispatch_rows(
    rows_address: int,
    cases_address: int,
    scores: Floats,
    row_numbers: Integers,
    start: int,
    inspected_index: int,
) -> tuple[int, int, int]:
    """Append the cases of the monitored rows from `start`, with their `scores` and `row_numbers`.

    Return a request, its row's index, and the position of that row's first case. Only
    `REPORT_FAULTS` comes after its row has been processed.
    """
    buffer, cases = view_record(rows_address, ROW_BUFFER), view_record(cases_address, CASE_BUFFER)
    for index in range(start, buffer.row_count):
        row, position = view_reference(buffer.rows, ROW)[index], cases.case_count
        stream = view_record(row.stream, STREAM_STATE)
        values = view_reference(buffer.values, np.float64)[row.start : row.start + row.width]
        fields = view_reference(buffer.field_indices, np.int64)[row.start :]
        if row.is_targetless:
            if row.has_faults:
                return REPORT_FAULTS, index, position
            continue
        address = find_address(stream.bindings, row.layout, row.width)
        if not address:
            return BIND_MODELS, index, position
        bindings = view_array(address, row.width, np.int64)
        for column in range(row.width):
            if bindings[column] == UNBOUND and not math.isnan(values[column]):
                return BIND_MODELS, index, position
        if stream.inspects_rows and index != inspected_index:
            return INSPECT_ROW, index, position
        if not has_capacity(cases, row.width, row.width) or position + row.width > len(scores):
            return RESERVE_CASES, index, position
        row_scores = view_reference(buffer.scores, np.float64)[row.start :]
        _append_cases(cases, scores, stream, row, fields, values, row_scores, bindings)
        for case in range(position, cases.case_count):
            row_numbers[case] = stream.row_count - 1
        if row.has_faults:
            return REPORT_FAULTS, index, position
    return DONE, 0, 0


@jit_kernel
def _append_cases(
    cases: Record,
    scores: Floats,
    stream: Record,
    row: Record,
    fields: Integers,
    values: Floats,
    row_scores: Floats,
    bindings: Integers,
) -> None:
    """Targets come and go independently of their stream, so each has gaps of its own."""
    states, row_number = view_reference(stream.fields, FIELD_STATE), stream.row_count + 1
    row_address = allocate_row(cases, row.width)
    copy = view_array(row_address, row.width, np.float64)
    for column in range(row.width):
        copy[column] = values[column]
    for flags in (GAP, 0):
        for column in range(row.width):
            if bindings[column] == NOT_A_TARGET or math.isnan(values[column]):
                continue
            state = states[fields[column]]
            if state.present_row != row_number and (not flags or _follows_gap(stream, state, row)):
                state.present_row, state.is_absent = row_number, False
                scores[cases.case_count] = row_scores[column]
                append_case(cases, bindings[column], row.stream, row_address, flags, row.time)
    for state in states:
        if state.has_model and state.present_row != row_number:
            state.missed_count += 1
            if not state.is_absent:
                state.is_absent, state.absent_since = True, stream.last_row_time
    if not stream.row_count:
        stream.first_row_time = row.time
    stream.last_row_time, stream.row_count = row.time, row_number


@jit_kernel
def _follows_gap(stream: Record, state: Record, row: Record) -> bool:
    if row.after_gap or not state.is_absent:
        return bool(row.after_gap)
    interval, absence = (
        estimate_case_interval(stream, state, row.mean_interval),
        row.time - state.absent_since,
    )
    is_long_enough = row.has_own_times or absence > MIN_ARRIVAL_GAP_SECONDS
    return bool(absence > GAP_FACTOR * interval and is_long_enough)


@jit_kernel
def estimate_case_interval(stream: Record, state: Record, row_interval: float) -> float:
    """Return the mean seconds between the cases of the target `state` of `stream`, or NaN."""
    if stream.window_length:
        return float(stream.window_length)
    row_count = stream.row_count - state.first_row
    interval = row_interval * (max(row_count, 1) / max(row_count - state.missed_count, 1))
    return float(interval) if interval else math.nan
