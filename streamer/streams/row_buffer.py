"""Ordered rows of readings, between the record loop and the models."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from engine.jit import Floats, Integers, Record, define_record, jit_entry_point, jit_kernel
from streamer.core.cells import mix_hash
from streamer.streams.join_series import JOINED_INPUT, read_joined_inputs
from streamer.streams.native import (
    ARRAY_REFERENCE,
    NativeRecord,
    build_template,
    view_record,
    view_reference,
)
from streamer.streams.state import STREAM_STATE

ROW: Final = define_record(
    stream="i8",  # the address of its STREAM_STATE
    layout="i8",  # a hash of its field indices
    start="i8",  # in `values` and `field_indices`
    width="i8",
    time="f8",
    # The stream's clock as of this row.
    mean_interval="f8",
    has_own_times="?",
    after_gap="?",
    is_targetless="?",  # only the monitors read it
    has_faults="?",  # whether one begins or ends at it, once it is monitored
)
ROW_BUFFER: Final = define_record(
    row_count="i8",
    value_count="i8",
    # What the last failed `has_row_capacity` asked for.
    required_rows="i8",
    required_values="i8",
    rows=ARRAY_REFERENCE,
    values=ARRAY_REFERENCE,  # NaN is no reading
    field_indices=ARRAY_REFERENCE,
    scores=ARRAY_REFERENCE,  # the anomaly score of each value, once it is monitored
)
_TEMPLATE: Final = build_template(ROW_BUFFER)
_MIN_ROWS, _MIN_VALUES = 4096, 1 << 16
_VALUES_PER_ROW, _MAX_VALUES = 8, 1 << 20


class RowBuffer(NativeRecord):
    """A `ROW_BUFFER` record."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(_TEMPLATE)
        self._allocate(_MIN_ROWS, _MIN_VALUES)

    def __len__(self) -> int:
        return int(self.record["row_count"])

    def _allocate(self, row_count: int, value_count: int) -> None:
        self.attach_array("rows", np.empty(row_count, ROW))
        self.attach_array("values", np.empty(value_count))
        self.attach_array("scores", np.empty(value_count))
        self.attach_array("field_indices", np.empty(value_count, np.int64))

    def clear_rows(self) -> None:
        """Remove all rows, and grow to the capacity that was last required."""
        record = self.record
        record["row_count"] = record["value_count"] = 0
        if (value_count := 2 * record["required_values"]) > len(self.arrays["values"]):
            self._allocate(max(_MIN_ROWS, 2 * record["required_rows"]), value_count)

    def reserve_rows(self, row_count: int) -> None:
        """If it is empty, let it take `row_count` rows of a usual width."""
        if row_count > len(self.arrays["rows"]) and not self:
            value_count = min(2 * row_count * _VALUES_PER_ROW, _MAX_VALUES)
            self._allocate(2 * row_count, max(value_count, len(self.arrays["values"])))

    def sort_rows(self) -> NDArray[np.intp]:
        """Return the indices of the rows by stream, and in their order within each."""
        return self.arrays["rows"]["stream"][: len(self)].argsort(kind="stable")

    def get_row(self, index: int) -> tuple[np.void, list[int], NDArray[np.float64]]:
        """Return the `ROW` at `index`, its field indices and its values."""
        row = self.arrays["rows"][index]
        cells = slice(row["start"], row["start"] + row["width"])
        return row, self.arrays["field_indices"][cells].tolist(), self.arrays["values"][cells]

    def add_row(
        self, stream_address: int, fields: Sequence[int], values: Floats, time: float, is_gap: bool
    ) -> bool:
        """Append `values`, which belong to `fields`. Return False if the buffer is too full."""
        indices = np.array(fields, np.int64)
        return _add_row(self.address, stream_address, indices, values, time, is_gap)


@jit_kernel
def has_row_capacity(buffer: Record, row_count: int, width: int) -> bool:
    """Return whether `buffer` can take `row_count` more rows of `width` values."""
    buffer.required_rows, buffer.required_values = row_count, row_count * width
    return bool(
        buffer.row_count + row_count <= buffer.rows.length
        and buffer.value_count + row_count * width <= buffer.values.length
    )


@jit_kernel
def append_row(
    buffer: Record, stream_address: int, fields: Integers, time: float, after_gap: bool
) -> int:
    """Append a row with the field indices `fields`, then the stream's joined inputs.

    Return where the caller writes the values of `fields`.
    """
    stream = view_record(stream_address, STREAM_STATE)
    row = view_reference(buffer.rows, ROW)[buffer.row_count]
    indices = view_reference(buffer.field_indices, np.int64)[buffer.value_count :]
    joined = view_reference(stream.joined_inputs, JOINED_INPUT)
    layout, width = 0, len(fields) + len(joined)
    for column in range(width):
        is_own = column < len(fields)
        indices[column] = fields[column] if is_own else joined[column - len(fields)].field
        layout = mix_hash(layout, indices[column] + 1)
    if len(joined):
        values = view_reference(buffer.values, np.float64)[buffer.value_count + len(fields) :]
        read_joined_inputs(stream, time, values)
    row.stream, row.layout = stream_address, layout
    row.start, row.width, row.time, row.after_gap = buffer.value_count, width, time, after_gap
    row.is_targetless = False
    row.mean_interval = stream.event_time.mean_interval
    row.has_own_times = stream.history_count > 0
    buffer.row_count += 1
    buffer.value_count += width
    return int(row.start)


@jit_kernel
def append_values(
    buffer: Record, stream_address: int, fields: Integers, values: Floats, time: float, is_gap: bool
) -> None:
    """Append a row that holds `values`."""
    start = append_row(buffer, stream_address, fields, time, is_gap)
    destination = view_reference(buffer.values, np.float64)[start:]
    for column in range(len(fields)):
        destination[column] = values[column]


@jit_entry_point
def _add_row(
    address: int, stream_address: int, fields: Integers, values: Floats, time: float, is_gap: bool
) -> bool:
    buffer = view_record(address, ROW_BUFFER)
    joined_count = view_record(stream_address, STREAM_STATE).joined_inputs.length
    if not has_row_capacity(buffer, 1, len(fields) + joined_count):
        return False
    append_values(buffer, stream_address, fields, values, time, is_gap)
    return True
