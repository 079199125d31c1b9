"""The cells of a `RecordBatch`, and the compiled scan that extracts them from documents.

msgspec serializes a list of decoded documents as MessagePack in one call, which is the cheapest
way to move Python objects into an array. The scan reads only that output, so it trusts it.
"""

from typing import Final

import numpy as np

from engine.jit import Integers, Records, define_record, jit_entry_point, jit_kernel

# A cell's tag, which says what its 64 bits hold.
NULL: Final = 0
FLOAT: Final = 1
INTEGER: Final = 2
BOOLEAN: Final = 3
OBJECT: Final = 4
"""An index into the batch's objects."""
LOCAL_TIME: Final = 5
"""Microseconds since 1970 in the stream's time zone."""
UTC_TIME: Final = 6
_ARRAY: Final = 7
_MAP: Final = 8

PADDING_BYTES: Final = 8
RECORD_HEADER: Final = define_record(
    shape="i8",  # a hash of the field names and of their nesting
    first_cell="i8",
    cell_count="i8",
    route_index="i8",
    receive_time="f8",
    arrival_time="f8",  # `receive_time`, or NaN for a backlog, whose arrival is uninformative
    # The record's own time, once it has been parsed under the rules `time_format`.
    time_format="i8",
    time="f8",
    repeated_time="f8",  # its second occurrence, in the hour that repeats when summer time ends
)


@jit_kernel
def mix_hash(state: int, value: int) -> int:
    """Return the 64-bit hash `state` with `value` folded in."""
    product = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(product ^ (product >> np.uint64(29)))  # type: ignore[return-value]


@jit_kernel
def _read_unsigned(data: Integers, start: int, size: int) -> int:
    """`data` must have eight bytes from `start`. LLVM turns the loop into one load."""
    value = np.uint64(0)
    for offset in range(8):
        value = value << np.uint64(8) | data[np.uint64(start) + np.uint64(offset)]
    return np.int64(value >> np.uint64(64 - 8 * size))  # type: ignore[return-value]


@jit_kernel
def _hash_bytes(data: Integers, start: int, end: int) -> int:
    state = end - start
    for offset in range(start, end, 8):
        state = mix_hash(state, _read_unsigned(data, offset, min(end - offset, 8)))
    return state


@jit_kernel
def _read_item(data: Integers, start: int) -> tuple[int, int, int]:
    """Return the tag, the bits or the length, and the end of the item or container header."""
    marker: int = np.int64(data[start])  # type: ignore[assignment]
    if marker == 0xCB:
        return FLOAT, _read_unsigned(data, start + 1, 8), start + 9
    if 0xA0 <= marker < 0xC0:
        return OBJECT, 0, start + 1 + marker - 0xA0
    if marker < 0x80 or marker >= 0xE0:
        return INTEGER, marker - (marker >> 7 << 8), start + 1
    if marker < 0xA0:
        return _MAP if marker < 0x90 else _ARRAY, marker & 0x0F, start + 1
    if marker <= 0xC3:
        return NULL if marker == 0xC0 else BOOLEAN, marker & 1, start + 1
    if 0xCC <= marker <= 0xD3:
        size = 1 << (marker & 3)
        value, padding = _read_unsigned(data, start + 1, size), 64 - 8 * size
        if marker >= 0xD0:
            return INTEGER, value << padding >> padding, start + 1 + size
        return INTEGER if value >= 0 else OBJECT, value, start + 1 + size
    if marker >= 0xDC:
        size = 2 << (marker & 1)
        length = _read_unsigned(data, start + 1, size)
        return _MAP if marker >= 0xDE else _ARRAY, length, start + 1 + size
    if marker >= 0xD9:
        size = 1 << (marker - 0xD9)
        return OBJECT, 0, start + 1 + size + _read_unsigned(data, start + 1, size)
    # What remains is a timestamp, as a fixed extension or as one with a one-byte length.
    return (
        OBJECT,
        0,
        start + (3 + data[start + 1] if marker == 0xC7 else 2 + (1 << (marker - 0xD4))),
    )


@jit_entry_point
def scan_documents(
    data: Integers,
    headers: Records,
    tags: Integers,
    bits: Integers,
    object_data: Integers,
    stack: Integers,
) -> tuple[int, int, int]:
    """Write the leaves of the MessagePack array `data` as cells, and a header for each element.

    `data` must end with `PADDING_BYTES` more bytes. `OBJECT` leaves are copied to `object_data` as
    one MessagePack array. Return the numbers of cells and objects, and the size of `object_data`.
    """
    position = _read_item(data, 0)[2]
    cell_count, object_count, object_end = 0, 0, 5
    for header in headers:
        header.first_cell = cell_count
        shape, depth = 0, 0
        # The items that the open container still holds, doubled, plus 1 if it is a map.
        remaining = 2
        while depth or remaining > 1:
            if remaining < 2:
                depth -= 1
                remaining = stack[depth]
                continue
            key = 0
            if remaining & 1:
                end = _read_item(data, position)[2]
                key, position = _hash_bytes(data, position, end), end
            remaining -= 2
            tag, value, end = _read_item(data, position)
            shape = mix_hash(shape, key + (value << 4 | tag if tag >= _ARRAY else 1))
            if tag >= _ARRAY:
                stack[depth], remaining = remaining, 2 * value + (tag == _MAP)
                depth += 1
            else:
                if tag == OBJECT:
                    for offset in range(end - position):
                        object_data[object_end + offset] = data[position + offset]
                    value, object_end = object_count, object_end + end - position
                    object_count += 1
                tags[cell_count], bits[cell_count] = tag, value
                cell_count += 1
            position = end
        header.shape, header.cell_count = shape, cell_count - header.first_cell
    object_data[0] = 0xDD
    for offset in range(4):
        object_data[4 - offset] = object_count >> 8 * offset & 0xFF
    return cell_count, object_count, object_end
