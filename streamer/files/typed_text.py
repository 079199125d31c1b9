"""Parse regular lines of a text table directly to arrays, with Arrow's CSV reader.

Arrow accepts more spellings than `parse_numbers` treats as plain numbers (`007` is a code, not 7),
and splits malformed quotes differently from `csv`. Text that has either is refused here, and is
then read cell by cell.
"""

import codecs
import re
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from streamer.core.records import Column, TimeArray
from streamer.files.arrow_columns import (
    convert_number_array,
    convert_timestamp_array,
    get_timestamp_type,
)
from streamer.files.chunks import BLOCK_ROWS, TableChunk
from streamer.files.columns import is_in_exact_range
from streamer.files.format import FileFormat, TableLayout

_NEWLINE, _QUOTE, _MINUS, _ZERO = b'\n"-0'
_SCAN_BYTES = 1 << 15
"""Masks of this size stay in the CPU cache, and are allocated without page faults."""
_ISO_DATE = re.compile(rb"\d{4}-\d\d-\d\d(?:[T ]\d\d:[-+:.\dZ]+)?$")


def find_block_boundary(data: bytes) -> int:
    """Return the offset in `data` after the last complete group of BLOCK_ROWS lines, or 0."""
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == _NEWLINE)
    line_count = len(line_ends) - len(line_ends) % BLOCK_ROWS
    return int(line_ends[line_count - 1]) + 1 if line_count else 0


def parse_columns(
    data: bytes, layout: TableLayout, file_format: FileFormat, previous: TableChunk
) -> tuple[int, dict[int, Column]] | None:
    """Parse the complete UTF-8 lines in `data` to the column types of `previous`.

    Return the row count, and by column index an array or a list of unconverted text. Return None
    if a line does not fit `layout`, or a cell does not fit its type under `file_format`.
    """
    decimal_mark = next(iter(file_format.decimal_marks.values()), ".")
    unquoted = _remove_quotes(data, layout.delimiter)
    if unquoted is None or unquoted.startswith(codecs.BOM_UTF8):  # Arrow would drop the mark.
        return None
    first_row = unquoted[: unquoted.index(b"\n")].split(layout.delimiter.encode())
    if len(first_row) != len(layout.names):
        return None
    types = _choose_types(first_row, layout, file_format, previous, decimal_mark)
    if all(map(pa.types.is_string, types.values())) or _has_numeric_header(unquoted, layout, types):
        return None
    try:
        table = _read_csv(unquoted, layout, types, decimal_mark)
    except pa.ArrowInvalid:
        return None
    if table.column(0).null_count:  # The row may be empty.
        return None
    nonstandard = _find_nonstandard_columns(unquoted, layout, decimal_mark)
    columns: dict[int, Column] = {}
    for index, chunked_array in zip(types, table.columns, strict=True):
        column = _convert_array(chunked_array.chunk(0), index in nonstandard)
        if column is None:
            return None
        columns[index] = column
    return table.num_rows, columns


def _choose_types(
    first_row: list[bytes],
    layout: TableLayout,
    file_format: FileFormat,
    previous: TableChunk,
    decimal_mark: str,
) -> dict[int, Any]:
    """Return the Arrow type of each column that is read, by index. The first is always read."""
    previous_columns = dict(zip(previous.header, previous.columns, strict=True))
    types = {0: pa.int64()}  # If it has no name, it holds row numbers.
    for index, name in enumerate(layout.names):
        if name is None:
            continue
        column = previous_columns.get(name)
        is_iso_date = file_format.time.is_single_column and _ISO_DATE.match(first_row[index])
        if isinstance(column, TimeArray) and is_iso_date:
            types[index] = get_timestamp_type(column.has_zone)
        elif name in file_format.time.source_columns or not isinstance(column, np.ndarray):
            types[index] = pa.string()
        elif not is_in_exact_range(column):
            types[index] = pa.int64() if column.dtype == np.int64 else pa.string()
        elif name not in file_format.decimal_marks:
            types[index] = pa.int64()
        else:
            is_supported = file_format.decimal_marks[name] == decimal_mark
            types[index] = pa.float64() if is_supported else pa.string()
    return types


def _has_numeric_header(data: bytes, layout: TableLayout, types: dict[int, Any]) -> bool:
    """Whether `data` may repeat the header. A header with words fails to parse in any case."""
    typed_cells = (
        cell
        for index, cell in enumerate(layout.header_cells)
        if index in types and not pa.types.is_string(types[index])
    )
    if not layout.header_cells or any(cell[:1].isalpha() for cell in typed_cells):
        return False
    return f"{layout.delimiter.join(layout.header_cells)}\n".encode() in data


def _remove_quotes(data: bytes, delimiter: str) -> bytes | None:
    """Return `data` without quotes, or None unless each pair encloses exactly one simple cell."""
    if _QUOTE not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    is_quote = codes == _QUOTE
    is_separator = (codes == ord(delimiter)) | (codes == _NEWLINE)
    quotes = np.flatnonzero(is_quote)
    opening, closing = quotes[::2], quotes[1::2]
    if len(quotes) % 2 or not is_separator[opening - 1].all():  # Index -1 is a newline.
        return None
    separators = np.flatnonzero(is_separator)
    if not np.array_equal(separators[separators.searchsorted(opening)], closing + 1):
        return None
    return data.replace(b'"', b"")


def _read_csv(data: bytes, layout: TableLayout, types: dict[int, Any], decimal_mark: str) -> Any:
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(len(layout.names)))),
            use_threads=False,
            block_size=len(data) + 1,  # Each column is then one contiguous array.
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, quote_char=False, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(index): arrow_type for index, arrow_type in types.items()},
            include_columns=list(map(str, types)),
            null_values=[""],
            decimal_point=decimal_mark,
            check_utf8=False,
        ),
    )


def _find_nonstandard_columns(data: bytes, layout: TableLayout, decimal_mark: str) -> set[int]:
    """Return the indices of the columns with a cell such as `+1`, `.5`, `5.`, `007` or `-0`."""
    codes, delimiter = np.frombuffer(data, np.uint8), ord(layout.delimiter)
    offsets, start = [], 0
    while start < len(data):
        end = data.find(_NEWLINE, start + _SCAN_BYTES) + 1 or len(data)
        flags = _flag_nonstandard_bytes(data[start:end], delimiter, ord(decimal_mark))
        if flags.any():
            offsets.append(start + np.flatnonzero(flags))
        start = end
    if not offsets:
        return set()
    separators = np.flatnonzero((codes == delimiter) | (codes == _NEWLINE))
    column_indices = separators.searchsorted(np.concatenate(offsets)) % len(layout.names)
    return set(np.flatnonzero(np.bincount(column_indices)).tolist())


def _flag_nonstandard_bytes(lines: bytes, delimiter: int, decimal_mark: int) -> NDArray[np.bool_]:
    """Return, for each byte of `lines`, whether it makes its cell a nonstandard number."""
    codes = np.frombuffer(b"\n%b\n" % lines, np.uint8)
    before, current, after = slice(None, -2), slice(1, -1), slice(2, None)
    is_separator = (codes == delimiter) | (codes == _NEWLINE)
    is_digit = codes - _ZERO < 10
    is_mark = (codes == decimal_mark) & ~is_separator
    is_sign = codes == _MINUS
    is_sign[1:] &= is_separator[:-1]
    is_integer_zero = (codes[current] == _ZERO) & ~is_mark[after]
    flags: NDArray[np.bool_] = is_separator[before] & (
        ~(is_digit | is_sign | is_separator)[current] | is_integer_zero & ~is_separator[after]
    )
    flags |= is_sign[before] & (~is_digit[current] | is_integer_zero)
    flags |= is_mark[current] & ~is_digit[after]
    return flags


def _convert_array(array: Any, is_nonstandard: bool) -> Column | None:
    if pa.types.is_string(array.type):
        cells: Sequence[str] = array.to_pylist()
        return list(map(str.lstrip, cells, repeat(" "))) if is_nonstandard else cells
    if pa.types.is_timestamp(array.type):
        return convert_timestamp_array(array)
    values: Any = None if is_nonstandard else convert_number_array(array)
    # A large float may have been written as an integer, which must not be rounded.
    if values is not None and values.dtype == np.float64 and not is_in_exact_range(values):
        return None
    return values  # type: ignore[no-any-return]
