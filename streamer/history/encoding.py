"""Arrays of entries as bytes.

A value is stored in single precision, as its offset from the point of its column's range that is
nearest to zero. So a large constant part, as in a time or a meter's total, costs no digits. The
same byte of all entries forms one run, which compresses well.
"""

import math
from compression import zstd
from typing import Final

import numpy as np
from numpy.typing import NDArray

from engine.jit import Floats, jit_entry_point
from streamer.history.entries import SUMMARY_DEPTH
from streamer.history.log import AXIS_COUNT, MAX_FIELDS

type Bytes = NDArray[np.uint8]

_VALUE_BYTES: Final = 4
_SHAPE_BYTES: Final = 2
_MAX_OFFSET: Final = 1e38
_COMPRESSION_LEVEL: Final = -1
_MAX_DECODED_BYTES: Final = 16 << 20


def encode_entries(entries: Floats, precisions: bytes = b"") -> bytes:
    """Encode `entries`. `precisions` has the significant bytes of the first columns, of 4."""
    count, depth, width = entries.shape
    if not count:
        return b""
    transforms, scratch = np.empty((depth * width, 2), "<f8"), np.empty(count, np.float32)
    runs = np.empty((depth * width, _VALUE_BYTES, count), np.uint8)
    matrix, kept = np.ascontiguousarray(entries).reshape(count, -1), np.frombuffer(precisions, "u1")
    _encode_columns(matrix, width, kept, scratch, scratch.view(np.uint32), transforms, runs)
    data = transforms.tobytes() + runs.tobytes()
    return bytes([depth, width]) + zstd.compress(data, _COMPRESSION_LEVEL)


def decode_entries(data: bytes) -> Floats:
    """Return the entries that `encode_entries` turned into `data`. Raises ValueError."""
    depth, width = data[:_SHAPE_BYTES]
    if depth not in (1, SUMMARY_DEPTH) or not AXIS_COUNT <= width <= AXIS_COUNT + MAX_FIELDS:
        raise ValueError(f"entries cannot have depth {depth} and width {width}")
    try:
        data = zstd.ZstdDecompressor().decompress(data[_SHAPE_BYTES:], _MAX_DECODED_BYTES)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None
    transforms = np.frombuffer(data, "<f8", 2 * depth * width).reshape(-1, 2)
    body = np.frombuffer(data, np.uint8, offset=transforms.nbytes)
    runs = body.reshape(depth * width, _VALUE_BYTES, -1)
    matrix, scratch = np.empty((runs.shape[2], len(runs))), np.empty(runs.shape[2], np.float32)
    _decode_columns(runs, transforms, scratch, scratch.view(np.uint32), matrix)
    return matrix.reshape(-1, depth, width)


@jit_entry_point
def _encode_columns(
    matrix: Floats,
    width: int,
    precisions: Bytes,
    offsets: Floats,
    bits: NDArray[np.uint32],
    transforms: Floats,
    runs: Bytes,
) -> None:
    """`bits` is a view of `offsets`. Each row of `transforms` gets a column's base and scale."""
    count, column_count = matrix.shape
    for column in range(column_count):
        transforms[column, 0], transforms[column, 1] = math.inf, -math.inf
    for index in range(count):
        for column in range(column_count):
            value, low, high = matrix[index, column], transforms[column, 0], transforms[column, 1]
            transforms[column, 0] = value if value < low else low
            transforms[column, 1] = value if value > high else high
    for column in range(column_count):
        low, high = transforms[column, 0], transforms[column, 1]
        base, scale = min(max(low, 0.0), high), max((high - low) / _MAX_OFFSET, 1.0)
        base, scale = base if math.isfinite(base) else 0.0, scale if math.isfinite(scale) else 1.0
        transforms[column, 0], transforms[column, 1], factor = base, scale, 1 / scale
        for index in range(count):
            offsets[index] = (matrix[index, column] - base) * factor
        kept = int(precisions[column % width]) if column % width < len(precisions) else _VALUE_BYTES
        dropped = _VALUE_BYTES - min(max(kept, 2), _VALUE_BYTES)
        half = np.uint32((1 << 8 * dropped) >> 1)
        for byte in range(_VALUE_BYTES):
            run, mask = runs[column, byte], np.uint32(0 if byte < dropped else 255)
            for index in range(count):
                run[index] = (bits[index] + half) >> np.uint32(8 * byte) & mask


@jit_entry_point
def _decode_columns(
    runs: Bytes, transforms: Floats, offsets: Floats, bits: NDArray[np.uint32], matrix: Floats
) -> None:
    for column in range(len(runs)):
        run, base, scale = runs[column], transforms[column, 0], transforms[column, 1]
        for index in range(len(bits)):
            low = int(run[0, index]) | int(run[1, index]) << 8
            bits[index] = low | int(run[2, index]) << 16 | int(run[3, index]) << 24
        for index in range(len(bits)):
            matrix[index, column] = base + scale * offsets[index]
