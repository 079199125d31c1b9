"""The compiled loop from records to ordered rows.

It stops with a request whenever it needs Python: for a new stream or shape, a value that may
change a schema, or text to parse. Every request but `KEY_DETECTED` comes before the record has
changed any state, so the loop resumes at the same record.
"""

import math
from typing import Final

import numpy as np

from engine.jit import Floats, Record, define_record, jit_entry_point, jit_kernel
from streamer.core.cells import (
    FLOAT,
    INTEGER,
    LOCAL_TIME,
    NULL,
    RECORD_HEADER,
    UTC_TIME,
)
from streamer.core.timestamps import MAX_LIKELY_EPOCH, MIN_LIKELY_EPOCH
from streamer.streams import event_time
from streamer.streams.backfill import is_covered, order_first_window, switch_to_arrival_times
from streamer.streams.counters import compute_increment
from streamer.streams.device_alternation import detect_key
from streamer.streams.encoding import NOT_FOUND, encode_row, find_unparsed_cell, may_change_schema
from streamer.streams.join_series import has_full_series, write_samples
from streamer.streams.native import ARRAY_REFERENCE, view_record, view_reference
from streamer.streams.readings import (
    CELLS,
    MISSING,
    OUT_OF_RANGE,
    is_unparsed,
    read_cell,
)
from streamer.streams.row_buffer import ROW, ROW_BUFFER, append_values, has_row_capacity
from streamer.streams.row_encoder import (
    COLUMN,
    ROW_ENCODER,
    TARGET_COLUMN,
    TARGET_FIELD,
)
from streamer.streams.silence import observe_message
from streamer.streams.state import (
    FIELD_STATE,
    STREAM_STATE,
    find_address,
)
from streamer.streams.windows import MAX_LIVE_LAG_SECONDS, add_to_window, has_window_capacity

DONE, OPEN_STREAM, JOIN_LABEL, UPDATE_SCHEMA, PARSE_OBJECTS, PARSE_TIMES = range(6)
GROW_STATE, FLUSH_ROWS, KEY_DETECTED, TRIM_SERIES = range(6, 10)

REASONS: Final = (
    *("missing", "out_of_range", "too_many_classes", "not_a_number", "too_many_fields"),
    *("no_target", "bad_prediction", "bad_time", "no_time", "repeat", "late", "counter_reset"),
    "overlap",
)
_MISSING, _OUT_OF_RANGE, _TOO_MANY_CLASSES, _NOT_A_NUMBER, _TOO_MANY_FIELDS = range(5)
_NO_TARGET, _BAD_PREDICTION, _BAD_TIME, _NO_TIME, _REPEAT, _LATE, _COUNTER_RESET = range(5, 12)
_OVERLAP: Final = 12
REJECTION: Final = define_record(record_index="i8", reason="i8", cell="i8", time="f8")

RECORD_CURSOR: Final = define_record(
    index="i8",
    rejection_count="i8",
    schema_checked_index="i8",  # the record that Python has just shown to the schema
    # Details of the last request.
    stream="i8",
    encoder="i8",
    cell="i8",
    key_cell="i8",
    time="f8",
    receive_time="f8",
    rows_address="i8",
    cells=CELLS,
    headers=ARRAY_REFERENCE,
    stream_addresses=ARRAY_REFERENCE,  # by route index; 0 for a stream that is not open
    rejections=ARRAY_REFERENCE,
    row=ARRAY_REFERENCE,  # the current record's values
)


@jit_entry_point
def process_records(cursor_address: int, end: int, encode_only: bool) -> int:
    """Process the records from `cursor.index` up to `end`. Return `DONE` or a request.

    With `encode_only`, leave the record's values in `cursor.row` and its time in `cursor.time`.
    """
    cursor = view_record(cursor_address, RECORD_CURSOR)
    headers = view_reference(cursor.headers, RECORD_HEADER)
    while cursor.index < end:
        header = headers[cursor.index]
        cursor.receive_time = header.receive_time
        cursor.stream = view_reference(cursor.stream_addresses, np.int64)[header.route_index]
        if not cursor.stream:
            return OPEN_STREAM
        stream = view_record(cursor.stream, STREAM_STATE)
        stream.is_changed, stream.last_receive_time = True, header.receive_time
        is_late = math.isnan(header.arrival_time)
        if stream.joins_labels and not encode_only:
            observe_message(stream.silence, header.receive_time, math.nan, is_late)
            return JOIN_LABEL
        request = _prepare_record(cursor, stream, header)
        if request != DONE:
            return request
        encoder = view_record(cursor.encoder, ROW_ENCODER)
        row = view_reference(cursor.row, np.float64)[: encoder.field_indices.length]
        encode_row(encoder, cursor.cells, header.first_cell, row)
        if encode_only:
            _reject_bad_time(cursor, encoder, header)
            return DONE
        observe_message(stream.silence, header.receive_time, cursor.time, is_late)
        if _join_record(cursor, stream, encoder, header, row):
            pass
        elif is_covered(stream, cursor.time, header):
            _reject(cursor, _OVERLAP, NOT_FOUND)
        elif not (encoder.target_fields.length or stream.window_length):
            # It must not move the clock: other kinds of message may run ahead of the readings.
            _reject_empty_targets(cursor, encoder, header, row)
            _append_targetless_row(cursor, stream, encoder, header, row)
        else:
            if stream.detects_key and detect_key(cursor, stream, encoder, header, row):
                request = KEY_DETECTED
            is_accepted = not _reject_bad_time(cursor, encoder, header) and _order_record(
                cursor, stream, encoder, header, row
            )
            _mark_readings(stream, encoder, row, is_accepted)
        cursor.index += 1
        if request != DONE:
            return request
    return DONE


@jit_kernel
def _prepare_record(cursor: Record, stream: Record, header: Record) -> int:
    """Set `cursor.encoder` and `cursor.time`, or return what Python must do first."""
    cursor.encoder = find_address(stream.encoders, header.shape, header.cell_count)
    if not cursor.encoder:
        return UPDATE_SCHEMA
    encoder, cells, first = (
        view_record(cursor.encoder, ROW_ENCODER),
        cursor.cells,
        header.first_cell,
    )
    cursor.cell = find_unparsed_cell(encoder, cells, first)
    if cursor.cell != NOT_FOUND:
        return PARSE_OBJECTS
    is_checked = cursor.schema_checked_index == cursor.index
    if not is_checked and may_change_schema(encoder, cells, first, stream):
        return UPDATE_SCHEMA
    cursor.time, cursor.cell = math.nan, encoder.time_cell
    if encoder.time_cell >= 0:
        if not _read_time(cursor, stream.event_time, encoder, header):
            return PARSE_TIMES
        if math.isnan(cursor.time) and is_unparsed(cells, first + encoder.time_cell):
            return PARSE_OBJECTS
    if stream.needs_growth:
        return GROW_STATE
    if stream.join_outputs.length and has_full_series(stream):
        return TRIM_SERIES
    rows = view_record(cursor.rows_address, ROW_BUFFER)
    if stream.window_length:
        return DONE if has_window_capacity(rows, stream) else FLUSH_ROWS
    width = encoder.field_indices.length + stream.joined_inputs.length
    return DONE if has_row_capacity(rows, 1, width) else FLUSH_ROWS


@jit_kernel
def _join_record(
    cursor: Record, stream: Record, encoder: Record, header: Record, row: Floats
) -> bool:
    """Write the fields that other streams join. Return whether the record has no other use."""
    is_released = header.arrival_time < header.receive_time
    stream.join_deadline = header.arrival_time if is_released else math.nan
    if not stream.join_outputs.length or _reject_bad_time(cursor, encoder, header):
        return bool(stream.join_outputs.length or stream.only_writes_samples)
    fields = view_reference(encoder.field_indices, np.int64)
    is_ahead = write_samples(stream, fields, row, cursor.time, header)
    has_named_target = stream.has_named_targets and encoder.target_fields.length > 0
    return bool(stream.only_writes_samples or (is_ahead and not has_named_target))


@jit_kernel
def _read_time(cursor: Record, state: Record, encoder: Record, header: Record) -> bool:
    """Set `cursor.time` to the record's own time. Return False if Python must parse it."""
    if header.time_format == encoder.time_format:
        # Of two occurrences of a local time, the one nearer to the expected time is meant.
        expected = state.latest_time + state.mean_interval
        is_repeated = abs(header.repeated_time - expected) < abs(header.time - expected)
        cursor.time = header.repeated_time if is_repeated else header.time
        return True
    if encoder.time_of_day_cell >= 0:
        return False
    cell = header.first_cell + encoder.time_cell
    tag = view_reference(cursor.cells.tags, np.uint8)[cell]
    bits = view_reference(cursor.cells.bits, np.int64)[cell]
    time = np.int64(bits).view(np.float64) if tag == FLOAT else float(bits)
    if tag == UTC_TIME or (tag == LOCAL_TIME and encoder.time_zone_is_utc):
        time /= 1e6
    elif tag != FLOAT and tag != INTEGER:
        return bool(tag == NULL)
    if MIN_LIKELY_EPOCH <= time < MAX_LIKELY_EPOCH:
        cursor.time = time
    return not math.isnan(cursor.time)


@jit_kernel
def _order_record(
    cursor: Record, stream: Record, encoder: Record, header: Record, row: Floats
) -> bool:
    """Append `row`, or add it to the open window. Return False if the whole record is rejected."""
    time, order = cursor.time, event_time.NEXT
    fields = view_reference(encoder.field_indices, np.int64)
    targets = view_reference(encoder.target_fields, TARGET_FIELD)
    is_live = not math.isnan(header.receive_time)
    is_first_message = stream.follows_file and is_live
    if is_first_message and math.isnan(time):
        switch_to_arrival_times(stream)
    if not math.isnan(time):
        order = event_time.order_by_own_time(stream, time, targets, fields, row)
        if order >= event_time.REPEAT:
            _reject(cursor, _REPEAT if order == event_time.REPEAT else _LATE, encoder.time_cell)
            return False
    elif not stream.history_count:
        time = header.arrival_time
        order = event_time.order_by_arrival(stream.event_time, time)
    elif abs(header.arrival_time - stream.event_time.latest_time) < MAX_LIVE_LAG_SECONDS:
        time = header.arrival_time
    stream.follows_file = not is_live and stream.history_count > 0
    if is_first_message and stream.window_length:
        order = order_first_window(stream, time)
    _reject_empty_targets(cursor, encoder, header, row)
    if not (math.isnan(cursor.time) or stream.window_length):
        for target in targets:
            if view_reference(stream.fields, FIELD_STATE)[target.field].is_repeat:
                row[target.column] = math.nan
                _reject(
                    cursor, _REPEAT, view_reference(encoder.columns, COLUMN)[target.column].cell
                )
    for counter in view_reference(encoder.counter_columns, TARGET_COLUMN):
        column, cell = counter.column, counter.cell
        if not math.isnan(row[column]):
            state = view_reference(stream.fields, FIELD_STATE)[fields[column]]
            row[column] = compute_increment(state, row[column])
            if row[column] < 0:
                row[column] = math.nan
                _reject(cursor, _COUNTER_RESET, cell)
    rows = view_record(cursor.rows_address, ROW_BUFFER)
    if not stream.window_length:
        append_values(rows, cursor.stream, fields, row, time, order != event_time.NEXT)
    elif not add_to_window(rows, cursor.stream, fields, row, time, header.arrival_time, order):
        _reject(cursor, _NO_TIME, NOT_FOUND)
        return False
    return True


@jit_kernel
def _mark_readings(stream: Record, encoder: Record, row: Floats, is_accepted: bool) -> None:
    for target in view_reference(encoder.target_fields, TARGET_FIELD):
        field = view_reference(stream.fields, FIELD_STATE)[target.field]
        field.seen_receive_time = stream.last_receive_time
        if is_accepted and not math.isnan(row[target.column]):
            field.reading_receive_time = stream.last_receive_time


@jit_kernel
def _append_targetless_row(
    cursor: Record, stream: Record, encoder: Record, header: Record, row: Floats
) -> None:
    """Show the monitors a record without targets, unless it may have been sent before."""
    time = cursor.time
    if math.isnan(time):
        time = stream.event_time.latest_time if stream.history_count else header.arrival_time
    if not time < stream.event_time.latest_time:
        rows = view_record(cursor.rows_address, ROW_BUFFER)
        fields = view_reference(encoder.field_indices, np.int64)
        append_values(rows, cursor.stream, fields, row, time, False)
        view_reference(rows.rows, ROW)[rows.row_count - 1].is_targetless = True


@jit_kernel
def _reject_bad_time(cursor: Record, encoder: Record, header: Record) -> bool:
    if encoder.time_cell < 0 or not math.isnan(cursor.time):
        return False
    cell = header.first_cell + encoder.time_cell
    if read_cell(cursor.cells, cell, encoder.no_sentinel_keys)[0] == MISSING:
        return False
    _reject(cursor, _BAD_TIME, encoder.time_cell)
    return True


@jit_kernel
def _reject_empty_targets(cursor: Record, encoder: Record, header: Record, row: Floats) -> None:
    """Count each target of which the record gives no reading."""
    initial_count = cursor.rejection_count
    for target in view_reference(encoder.target_columns, TARGET_COLUMN):
        if target.column < 0 or math.isnan(row[target.column]):
            kind = read_cell(cursor.cells, header.first_cell + target.cell, encoder.sentinel_keys)[
                0
            ]
            reason = _TOO_MANY_CLASSES if target.has_max_classes else _NOT_A_NUMBER
            reason = (
                _MISSING if kind == MISSING else _OUT_OF_RANGE if kind == OUT_OF_RANGE else reason
            )
            _reject(cursor, reason, target.cell)
    if encoder.has_too_many_fields:
        _reject(cursor, _TOO_MANY_FIELDS, NOT_FOUND)
    if cursor.rejection_count > initial_count:
        return
    if not encoder.target_fields.length:
        if not view_record(cursor.stream, STREAM_STATE).join_outputs.length:
            _reject(cursor, _NO_TARGET, NOT_FOUND)
    elif encoder.prediction_column >= 0 and math.isnan(row[encoder.prediction_column]):
        _reject(cursor, _BAD_PREDICTION, NOT_FOUND)


@jit_kernel
def _reject(cursor: Record, reason: int, cell: int) -> None:
    rejection = view_reference(cursor.rejections, REJECTION)[cursor.rejection_count]
    rejection.record_index, rejection.reason, rejection.cell = cursor.index, reason, cell
    rejection.time = cursor.time if math.isnan(cursor.receive_time) else cursor.receive_time
    cursor.rejection_count += 1
