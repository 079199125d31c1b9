"""A position in a `RecordBatch`, and the parsing that the compiled record loop asks for."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from engine.jit import get_address
from engine.limits import MAX_CLASSES
from streamer.config.stream import MAX_CHALLENGERS, MAX_SLICE_FIELDS
from streamer.core.cells import OBJECT
from streamer.core.record_batch import RecordBatch
from streamer.core.timestamps import parse_times
from streamer.streams import record_loop
from streamer.streams.model_group import ModelGroup, get_model_group
from streamer.streams.native import NativeRecord, build_template
from streamer.streams.readings import PARSED_OBJECT, parse_objects
from streamer.streams.record_loop import RECORD_CURSOR, REJECTION, process_records
from streamer.streams.row_buffer import RowBuffer
from streamer.streams.stream import DeferredRecord, Stream

_TEMPLATE: Final = build_template(RECORD_CURSOR, schema_checked_index=-1)
_MAX_EXTRA_COLUMNS: Final = 1 + (1 + MAX_CHALLENGERS) * (1 + MAX_CLASSES) + MAX_SLICE_FIELDS
"""Those that need no cell of their own: a late target, the predictions and the slices."""


class RecordCursor(NativeRecord):
    """A `RECORD_CURSOR` record over `batch`."""

    __slots__ = ("_parsed_objects", "batch")

    def __init__(
        self, batch: RecordBatch, stream_addresses: NDArray[np.int64], rows: RowBuffer
    ) -> None:
        """`stream_addresses` is indexed by each record's route index. Rows go to `rows`."""
        cell_count = len(batch.tags)
        super().__init__(
            _TEMPLATE,
            headers=batch.headers,
            stream_addresses=stream_addresses,
            # At most: an empty target and a counter reset for each cell, and two for the record.
            rejections=np.empty(2 * (cell_count + len(batch)), REJECTION),
            row=np.empty(cell_count + _MAX_EXTRA_COLUMNS),
        )
        self.batch = batch
        self._parsed_objects = np.zeros(batch.object_count, PARSED_OBJECT)
        arrays = batch.tags, batch.bits, self._parsed_objects
        self.record["cells"] = tuple((get_address(array), len(array)) for array in arrays)
        self.record["rows_address"] = rows.address

    @property
    def record_index(self) -> int:
        """The index of the next record to process."""
        return int(self.record["index"])

    @property
    def model_group(self) -> ModelGroup:
        """The group of the stream that the last request concerns."""
        return get_model_group(self.record["stream"])

    def skip_record(self) -> None:
        """Move past the current record."""
        self.record["index"] += 1

    def process_records(self, end: int, encode_only: bool = False) -> int:
        """Run the compiled loop up to `end`. Return `DONE`, or a request that needs other state."""
        while True:
            request = process_records(self.address, end, encode_only)
            if request == record_loop.PARSE_OBJECTS:
                self._parse_objects()
            elif request == record_loop.PARSE_TIMES:
                self._parse_times()
            elif request == record_loop.GROW_STATE:
                self.model_group.stream.state.grow_arrays()
            else:
                return request

    def _find_remaining_records(self) -> NDArray[np.intp]:
        """Return the indices of the records from the current one on that have its shape."""
        shapes = self.batch.headers["shape"][self.record_index :]
        counts = self.batch.headers["cell_count"][self.record_index :]
        return np.flatnonzero((shapes == shapes[0]) & (counts == counts[0])) + self.record_index

    def _parse_objects(self) -> None:
        batch = self.batch
        cells = batch.headers["first_cell"][self._find_remaining_records()] + self.record["cell"]
        indices = batch.bits[cells[batch.tags[cells] == OBJECT]]
        values = list(map(batch.objects.__getitem__, indices.tolist()))
        self._parsed_objects[indices] = parse_objects(values)

    def _parse_times(self) -> None:
        batch, headers, stream = self.batch, self.batch.headers, self.model_group.stream
        shape = int(headers["shape"][self.record_index])
        encoder = stream.get_encoder(shape, batch.shapes[shape]).native.record
        # Streams that read one shape differently must not make each other's records be reparsed.
        headers["time_format"][self.record_index] = 0
        indices = self._find_remaining_records()
        indices = indices[headers["time_format"][indices] == 0]
        values = batch.get_column(indices, encoder["time_cell"])
        if encoder["time_of_day_cell"] >= 0:
            clock_values = batch.get_column(indices, encoder["time_of_day_cell"])
            values = list(map("{} {}".format, values, clock_values, strict=True))
        times = parse_times(values, stream.schema.zone, bool(encoder["time_is_named"]))
        headers["time"][indices], headers["repeated_time"][indices] = times
        headers["time_format"][indices] = encoder["time_format"]


def open_stream_cursor(
    stream: Stream, records: Sequence[DeferredRecord], rows: RowBuffer
) -> RecordCursor:
    """Return a cursor over `records`, all of `stream`, whose rows go to `rows`."""
    batch = RecordBatch.from_records([(names, values, "") for names, values, _ in records])
    batch.headers["arrival_time"] = [time for _, _, time in records]
    batch.headers["receive_time"] = stream.last_arrival
    return RecordCursor(batch, np.array([stream.state.address]), rows)
