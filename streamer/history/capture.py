"""The compiled loops that append a batch's rows and outcomes to the log."""

import math
from typing import Final

import numpy as np

from engine.jit import Floats, Integers, Records, define_record, jit_entry_point, jit_kernel
from streamer.history.log import AXIS_COUNT, HEADER_LENGTH, MAX_FIELDS
from streamer.streams.native import ARRAY_REFERENCE, view_record, view_reference
from streamer.streams.row_buffer import ROW, ROW_BUFFER
from streamer.streams.state import STREAM_STATE

DONE, REGISTER_SOURCE, FLUSH_LOG = range(3)

MODEL_COLUMNS: Final = (
    "actual",
    "prediction",
    "lower",
    "upper",
    "error",
    "baseline_error",
    "score",
)
"""The columns of a model's series, after the axes. For classes, an error is 0 or 1."""
MODEL_PRECISIONS: Final = bytes([4, 4, 4, 3, 3, 3, 2, 2, 2])
"""With the axes. A forecast keeps about five digits, and an error or a score nearly three."""
MODEL_WIDTH: Final = AXIS_COUNT + len(MODEL_COLUMNS)
MAX_ENTRY_LENGTH: Final = HEADER_LENGTH + AXIS_COUNT + MAX_FIELDS

SOURCE: Final = define_record(
    address="i8",  # of a STREAM_STATE or a model; 0 in a free slot
    is_registered="?",
    is_class="?",
    series_id="i8",
    # Of a stream.
    row_number="i8",
    width="i8",
    columns=ARRAY_REFERENCE,  # by field index: the column of the series, or -1
)
"""One slot of a hash table with linear probing, whose length is a power of two."""


@jit_entry_point
def find_slot(table: Records, address: int) -> int:
    """Return the index of `address` in `table`, or that of the free slot which it would take."""
    index = ((address >> 4) * 0x9E3779B1 >> 20) & (len(table) - 1)
    while table[index].address != address and table[index].address != 0:
        index = (index + 1) & (len(table) - 1)
    return index


@jit_entry_point
def capture_rows(
    rows_address: int, start: int, table: Records, log: Floats, length: int
) -> tuple[int, int, int]:
    """Append the rows from index `start` of a `ROW_BUFFER` to `log`, which has `length` floats.

    Return a request, the index of its row, and the new length.
    """
    buffer = view_record(rows_address, ROW_BUFFER)
    for index in range(start, buffer.row_count):
        row = view_reference(buffer.rows, ROW)[index]
        source = table[find_slot(table, row.stream)]
        if not source.is_registered:
            # A stream with neither a case nor a monitor is discarded, and must leave nothing.
            if row.is_targetless and not view_record(row.stream, STREAM_STATE).monitors_address:
                continue
            return REGISTER_SOURCE, index, length
        if length + MAX_ENTRY_LENGTH > len(log):
            return FLUSH_LOG, index, length
        values = view_reference(buffer.values, np.float64)[row.start :]
        fields = view_reference(buffer.field_indices, np.int64)[row.start :]
        columns, entry = view_reference(source.columns, np.int64), log[length + HEADER_LENGTH :]
        for column in range(AXIS_COUNT, source.width):
            entry[column] = math.nan
        for cell in range(row.width):
            if fields[cell] >= len(columns):
                return REGISTER_SOURCE, index, length
            if columns[fields[cell]] >= 0:
                entry[columns[fields[cell]]] = values[cell]
        log[length], log[length + 1] = source.series_id, source.width
        entry[0], entry[1] = row.time, source.row_number
        source.row_number += not row.is_targetless
        length += HEADER_LENGTH + source.width
    return DONE, 0, length


@jit_entry_point
def capture_outcomes(
    outcomes: Records,
    scores: Floats,
    row_numbers: Integers,
    start: int,
    table: Records,
    log: Floats,
    length: int,
) -> tuple[int, int, int]:
    """Like `capture_rows`, for the `outcomes` that have an actual value, with anomaly `scores`.

    An outcome with no time is numbered as its row, from `row_numbers` by position. Then it lines up
    with the inputs even if some rows lack its target.
    """
    for index in range(start, len(outcomes)):
        outcome = outcomes[index]
        if outcome.case < 0:
            continue
        source = table[find_slot(table, outcome.model)]
        if not source.is_registered:
            return REGISTER_SOURCE, index, length
        if length + MAX_ENTRY_LENGTH > len(log):
            return FLUSH_LOG, index, length
        log[length], log[length + 1] = source.series_id, MODEL_WIDTH
        entry, actual = log[length + HEADER_LENGTH :], outcome.actual
        row_number = row_numbers[outcome.position] if math.isnan(outcome.time) else -1
        entry[0], entry[1] = outcome.time, outcome.case if row_number < 0 else row_number
        entry[2] = math.nan if outcome.is_between_rows else actual
        entry[3], entry[4], entry[5] = outcome.prediction, outcome.lower, outcome.upper
        # The baseline's error counts only on the cases that the model predicted.
        baseline = math.nan if math.isnan(outcome.prediction) else outcome.baseline
        entry[6] = _compute_error(outcome.prediction, actual, source.is_class)
        entry[7], entry[8] = _compute_error(baseline, actual, source.is_class), scores[index]
        length += HEADER_LENGTH + MODEL_WIDTH
    return DONE, 0, length


@jit_kernel
def _compute_error(prediction: float, actual: float, is_class: bool) -> float:
    error = abs(prediction - actual)
    return 1.0 if is_class and error > 0 else error
