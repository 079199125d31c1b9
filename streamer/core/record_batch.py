"""Records in columnar form: what parsers and file readers give to the compiled stream loop."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.core.cells import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    LOCAL_TIME,
    OBJECT,
    PADDING_BYTES,
    RECORD_HEADER,
    UTC_TIME,
    scan_documents,
)
from streamer.core.records import Column, Names, Record, TimeArray, Values, make_portable

_EPOCHS: Final = {LOCAL_TIME: datetime(1970, 1, 1), UTC_TIME: datetime(1970, 1, 1, tzinfo=UTC)}
_encode_msgpack = msgspec.msgpack.Encoder().encode


class RecordBatch:
    """Records of any shapes, in order, with their cells end to end in flat arrays.

    A shape is a list of field names. `headers` has one `RECORD_HEADER` for each record. A cell
    is a tag and 64 bits: a number, a boolean, a time, or an index into `objects`.
    """

    def __init__(self, documents: list[Any]) -> None:
        """Take the leaves of each of `documents` as one record. The caller fills `shapes`.

        Raises OverflowError for an integer beyond 64 bits, and RecursionError.
        """
        data = np.frombuffer(_encode_msgpack(documents) + bytes(PADDING_BYTES), np.uint8)
        self.shapes: dict[int, Names] = {}
        self.headers = np.zeros(len(documents), RECORD_HEADER)
        # Each leaf takes at least one byte. Pages that the scan does not reach are never mapped.
        tags, self._object_data = np.empty((2, len(data) + 5), np.uint8)
        bits, stack = np.empty((2, len(data)), np.int64)
        cell_count, object_count, size = scan_documents(
            data, self.headers, tags, bits, self._object_data, stack
        )
        self.tags, self.bits = tags[:cell_count], bits[:cell_count]
        self.object_count, self._object_data = object_count, self._object_data[:size]

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> RecordBatch:
        """Build a batch of `records`, ignoring their series."""
        batch = cls(
            [dict(zip(names, make_portable(row), strict=True)) for names, row, _ in records]
        )
        all_names = (names for names, _, _ in records)
        batch.shapes = dict(zip(batch.headers["shape"].tolist(), all_names, strict=True))
        return batch

    @classmethod
    def from_columns(cls, names: Names, columns: Sequence[Column]) -> RecordBatch:
        """Build a batch from the `columns` of a table, whose header is `names`."""
        sequences = {
            index: column
            for index, column in enumerate(columns)
            if not isinstance(column, np.ndarray | TimeArray)
        }
        try:
            batch = cls(list(sequences.values()))
        except OverflowError:
            batch = cls(list(map(make_portable, sequences.values())))
        first = columns[0]
        row_count = len(first.microseconds if isinstance(first, TimeArray) else first)
        tags = np.empty((row_count, len(names)), np.uint8)
        bits = np.empty((row_count, len(names)), np.int64)
        tags[:, list(sequences)] = batch.tags.reshape(len(sequences), row_count).T
        bits[:, list(sequences)] = batch.bits.reshape(len(sequences), row_count).T
        for index, column in enumerate(columns):
            if isinstance(column, TimeArray):
                tags[:, index] = UTC_TIME if column.has_zone else LOCAL_TIME
                bits[:, index] = column.microseconds
            elif isinstance(column, np.ndarray):
                tags[:, index] = FLOAT if column.dtype.kind == "f" else INTEGER
                bits[:, index] = column.view(np.int64)
        batch.tags, batch.bits = tags.reshape(-1), bits.reshape(-1)
        # Scanned as a document, so that a table has the same shape as its rows in JSON.
        shape = int(cls([dict.fromkeys(names)]).headers["shape"][0])
        batch.headers, batch.shapes = np.zeros(row_count, RECORD_HEADER), {shape: names}
        batch.headers["shape"], batch.headers["cell_count"] = shape, len(names)
        batch.headers["first_cell"] = np.arange(0, tags.size, len(names))
        return batch

    def __len__(self) -> int:
        return len(self.headers)

    @cached_property
    def objects(self) -> list[Any]:
        """The value of each `OBJECT` cell: text, a datetime or an integer past 63 bits."""
        return msgspec.msgpack.decode(self._object_data.data)  # type: ignore[no-any-return]

    def get_record(self, index: int) -> tuple[Names, Values]:
        """Return the field names and the values of the record at `index`."""
        shape, start, count = self.headers[index].item()[:3]
        cells = slice(start, start + count)
        return self.shapes[shape], self._convert_cells(self.tags[cells], self.bits[cells])

    def find_records(self, shape: int) -> NDArray[np.intp]:
        """Return the indices of the records of `shape`."""
        return np.flatnonzero(self.headers["shape"] == shape)

    def get_column(self, record_indices: NDArray[np.intp], field_index: int) -> list[Any]:
        """Return the value at `field_index` of each record in `record_indices`."""
        cells = self.headers["first_cell"][record_indices] + field_index
        tags, bits = self.tags[cells], self.bits[cells]
        if tags.min() == tags.max():
            if tags[0] == OBJECT:
                return list(map(self.objects.__getitem__, bits.tolist()))
            if tags[0] in (FLOAT, INTEGER):
                return (bits.view(np.float64) if tags[0] == FLOAT else bits).tolist()  # type: ignore[no-any-return]
        return self._convert_cells(tags, bits)

    def _convert_cells(self, tags: NDArray[np.uint8], bits: NDArray[np.int64]) -> list[Any]:
        values: list[Any] = bits.view(np.float64).tolist()
        for index, (tag, integer) in enumerate(zip(tags.tolist(), bits.tolist(), strict=True)):
            if tag == INTEGER:
                values[index] = integer
            elif tag == OBJECT:
                values[index] = self.objects[integer]
            elif tag in _EPOCHS:
                values[index] = (_EPOCHS[tag] + timedelta(microseconds=integer)).isoformat()
            elif tag != FLOAT:
                values[index] = bool(integer) if tag == BOOLEAN else None
        return values
