"""Read Parquet record batches as blocks of flat columns."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamer.core.errors import InputError
from streamer.core.records import Column, TimeArray
from streamer.files.arrow_columns import (
    convert_number_array,
    convert_timestamp_array,
    get_timestamp_type,
)
from streamer.files.chunks import BLOCK_ROWS, TYPED_BLOCK_ROWS, Block, TableChunk, TypedBlock
from streamer.files.format import FileFormat

_PANDAS_INDEX = "__index_level_0__"
_MAX_LIST_ITEMS = 1000
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


@contextmanager
def open_parquet(data: IO[bytes], *, is_seekable: bool) -> Iterator[ParquetReader]:
    """Open `data`. Unless `is_seekable`, copy it first: a Parquet file's index is at its end."""
    with ExitStack() as stack:
        if not is_seekable:
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(data, copy)
            data = copy
        try:
            yield ParquetReader(pq.ParquetFile(data, buffer_size=1 << 20, pre_buffer=False))
        except pa.ArrowException as error:
            raise InputError(f"it is a damaged or unsupported Parquet file: {error}") from None


class ParquetReader:
    """A TableReader for a `pyarrow.parquet.ParquetFile`."""

    def __init__(self, file: Any) -> None:
        self._total_row_count: int = file.metadata.num_rows
        self._consumed_row_count = 0
        # The columns of a list depend on its greatest length in each block.
        self._has_lists = any(column.max_repetition_level for column in file.schema)
        batch_size = BLOCK_ROWS if self._has_lists else TYPED_BLOCK_ROWS
        self._batches = filter(len, file.iter_batches(batch_size, use_threads=False))
        self._batch: Any = None
        """The unconsumed rows of the current record batch."""

    def get_progress(self) -> float:
        """Return the fraction of the rows that has been consumed."""
        return self._consumed_row_count / max(self._total_row_count, 1)

    def read_block(self) -> Block | None:
        if not self._load_batch():
            return None
        # A record batch may end with its row group. Later blocks still start at the same rows.
        batch = self._batch.slice(0, BLOCK_ROWS - self._consumed_row_count % BLOCK_ROWS)
        block = _build_block(_flatten_batch(batch), self._get_row_numbers(batch))
        self._consume_rows(len(batch))
        return block

    def peek_typed_block(self, file_format: FileFormat, previous: TableChunk) -> TypedBlock | None:
        if self._has_lists or self._consumed_row_count % BLOCK_ROWS or not self._load_batch():
            return None
        arrays, row_numbers = _flatten_batch(self._batch), self._get_row_numbers(self._batch)
        previous_columns = dict(zip(previous.header, previous.columns, strict=True))
        time, typed = file_format.time, {}
        for name, array in arrays.items():
            column: Column | None = None
            if name not in time.source_columns:
                column = _convert_numbers(array)
            elif time.is_single_column and isinstance(times := previous_columns[name], TimeArray):
                column = _convert_times(array, times.has_zone)
            if column is not None:
                typed[name] = column
        untyped = {name: array for name, array in arrays.items() if name not in typed}
        read_cells = partial(_build_block, arrays, row_numbers)
        return TypedBlock(typed, _build_block(untyped, row_numbers), read_cells)

    def consume_typed_block(self) -> None:
        self._consume_rows(len(self._batch))

    def _load_batch(self) -> bool:
        """Load the next record batch if no rows remain. Return False at the end of the file."""
        self._batch = self._batch or next(self._batches, None)
        return self._batch is not None

    def _get_row_numbers(self, batch: Any) -> range:
        return range(self._consumed_row_count + 1, self._consumed_row_count + 1 + len(batch))

    def _consume_rows(self, row_count: int) -> None:
        self._batch = self._batch.slice(row_count)
        self._consumed_row_count += row_count


def _convert_numbers(array: Any) -> Column | None:
    if array.type == pa.float64():
        return convert_number_array(array)
    if pa.types.is_integer(array.type) and array.type != pa.uint64():
        return convert_number_array(array.cast(pa.int64()))
    return None


def _convert_times(array: Any, has_zone: bool) -> Column | None:
    if not (pa.types.is_temporal(array.type) or array.type in _TEXT_TYPES):
        return None  # Integers such as 20240131 would be cast as microseconds.
    try:
        return convert_timestamp_array(array.cast(get_timestamp_type(has_zone)))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # Not ISO 8601, or below a microsecond.
        return None


def _build_block(arrays: dict[str, Any], row_numbers: Sequence[int]) -> Block:
    columns = {
        name: (array.cast(pa.string()) if pa.types.is_temporal(array.type) else array).to_pylist()
        for name, array in arrays.items()
    }
    return Block(columns, row_numbers)


def _flatten_batch(batch: Any) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if name != _PANDAS_INDEX:
            arrays.update(_flatten_array(name, array))
        elif pa.types.is_temporal(array.type) and "time" not in batch.schema.names:
            arrays.update(_flatten_array("time", array))
    return arrays


def _flatten_array(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """Yield flat arrays, named as nested JSON fields are. Binary data and maps are dropped."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        yield from _flatten_array(name, array.dictionary_decode())
    elif types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _flatten_array(f"{name}.{field.name}", child)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.list_value_length(array)
        for index in range(min(pc.max(lengths).as_py() or 0, _MAX_LIST_ITEMS)):
            long_enough = pc.if_else(pc.greater(lengths, index), array, pa.scalar(None, kind))
            yield from _flatten_array(f"{name}.{index}", pc.list_element(long_enough, index))
    elif types.is_floating(kind) or types.is_decimal(kind):
        # Converted through text, a decimal rounds as it does in a CSV file.
        numbers = (array.cast(pa.string()) if types.is_decimal(kind) else array).cast(pa.float64())
        is_finite = pc.is_finite(numbers)
        yield name, pc.if_else(is_finite, numbers, None) if is_finite.false_count else numbers
    elif types.is_duration(kind):
        nanoseconds = array.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False)
        yield name, pc.divide(nanoseconds, 1e9)
    elif types.is_timestamp(kind) and kind.tz:
        yield name, array.cast(pa.timestamp(kind.unit, "UTC"))
    elif types.is_temporal(kind) or types.is_integer(kind) or kind in (*_TEXT_TYPES, pa.bool_()):
        yield name, array
