"""What a cell means to a stream: a number, an on/off state, a category, or nothing.

Text is parsed in Python, once for each distinct value. Compiled code then compares 64-bit keys.
"""

import math
import re
import struct
import zlib
from functools import lru_cache
from typing import Any, Final

import numpy as np

from engine.jit import Record, Records, define_record, jit_kernel
from streamer.core.cells import BOOLEAN, FLOAT, INTEGER, OBJECT
from streamer.core.units import UNITS
from streamer.core.values import (
    MAX_CATEGORY_LENGTH,
    MAX_MAGNITUDE,
    format_identifier,
    normalize_text,
    parse_unit,
    parse_value,
)
from streamer.streams.native import ARRAY_REFERENCE, view_reference

# The kinds of reading.
UNPARSED: Final = 0
MISSING: Final = 1
OUT_OF_RANGE: Final = 2
NUMBER: Final = 3
STATE: Final = 4
CATEGORY: Final = 5

PARSED_OBJECT: Final = define_record(
    kind="i8",
    number="f8",
    label_key="i8",
    sentinel_key="i8",
    identifier_key="i8",
    unit_key="i8",  # see `encode_unit`
    unit_scale="f8",
)
CELLS: Final = define_record(
    tags=ARRAY_REFERENCE,
    bits=ARRAY_REFERENCE,
    parsed_objects=ARRAY_REFERENCE,
)
_pack_object = struct.Struct("=qdqqqqd").pack
_FLOAT, _INTEGER = struct.Struct("=d"), struct.Struct("=q")
_MAX_EXACT_INTEGER: Final = 2**53
_OPAQUE_ID = re.compile(r"(?!-?\d+(?:[eE]-?\d+)?\D{0,8}[23]?\Z)[\w:-]{16,256}", re.ASCII)
"""Such as a UUID: too long for a status word, and not a number with a unit."""


def compute_value_key(reading: float | bool | str) -> int:
    """Return the key of a parsed value. It is valid only within this process."""
    if isinstance(reading, str):
        return hash(reading)
    return _INTEGER.unpack(_FLOAT.pack(reading + 0.0))[0]  # type: ignore[no-any-return]


def compute_identifier_key(value: Any) -> int:
    """Return a stable key that is equal for 7, 7.0 and "7". 0 if `value` identifies nothing."""
    text = format_identifier(value)
    if text is None or len(text) > MAX_CATEGORY_LENGTH:
        return 0
    if text[0] in "-0123456789":
        number = parse_value(text)
        if (
            text.removeprefix("-").isdecimal()
            and _MAX_EXACT_INTEGER < abs(integer := int(text)) < 2**63
        ):
            return integer
        if type(number) is float and format_identifier(number) == text:
            return ~compute_value_key(number)
    data = text.encode(errors="replace")
    return int(_combine_checksums(zlib.adler32(data), zlib.crc32(data)))


def _combine_checksums(high: Any, low: Any) -> Any:
    return (high << 32 | low) - 2**63


_TRUE_KEY, _FALSE_KEY = compute_identifier_key(True), compute_identifier_key(False)


def encode_unit(symbol: str) -> tuple[int, float]:
    """Return the key of the base of the unit `symbol`, which is 0 for no unit, and its scale."""
    unit = UNITS.get(symbol)
    return (hash(unit.base) | 1, unit.scale) if unit else (0, 1.0)


def parse_objects(values: list[Any]) -> Records:
    """Return the `PARSED_OBJECT` of each of the cells `values`."""
    distinct = set(values)
    if {*map(type, distinct)} == {str} and all(map(_OPAQUE_ID.fullmatch, distinct)):
        return _parse_opaque_ids(values)
    parsed = {value: _pack_parsed_object(value) for value in distinct}
    return np.frombuffer(b"".join(map(parsed.__getitem__, values)), PARSED_OBJECT)


def _parse_opaque_ids(texts: list[str]) -> Records:
    """Like `_pack_uncached` on each of `texts`, with no Python for each, since ids never repeat."""
    parsed, encoded = np.zeros(len(texts), PARSED_OBJECT), list(map(str.encode, texts))
    parsed["kind"], parsed["number"], parsed["unit_scale"] = CATEGORY, math.nan, 1.0
    parsed["label_key"] = np.fromiter(map(hash, texts), np.int64)
    parsed["sentinel_key"] = np.fromiter(map(hash, map(str.lower, texts)), np.int64)
    checksums = (np.fromiter(map(f, encoded), np.uint64) for f in (zlib.adler32, zlib.crc32))
    parsed["identifier_key"] = _combine_checksums(*checksums).view(np.int64)
    return parsed


def _pack_parsed_object(value: Any) -> bytes:
    """Return the `PARSED_OBJECT` of the cell `value`."""
    is_short_text = type(value) is str and len(value) <= MAX_CATEGORY_LENGTH
    return (_pack_cached if is_short_text else _pack_uncached)(value)


def _pack_uncached(value: Any) -> bytes:
    reading = parse_value(value)
    key = compute_value_key(reading)
    if isinstance(reading, float):
        kind = MISSING if math.isnan(reading) else OUT_OF_RANGE if math.isinf(reading) else NUMBER
        unit = encode_unit(parse_unit(value))
        return _pack_object(kind, reading, key, key, compute_identifier_key(value), *unit)
    kind, number = (CATEGORY, math.nan) if isinstance(reading, str) else (STATE, reading)
    sentinel_key = compute_value_key(normalize_text(value))
    return _pack_object(kind, number, key, sentinel_key, compute_identifier_key(value), 0, 1.0)


_pack_cached = lru_cache(maxsize=1024)(_pack_uncached)


@jit_kernel
def _get_number_key(number: float) -> int:
    return np.float64(number + 0.0).view(np.int64)  # type: ignore[return-value]


@jit_kernel
def is_unparsed(cells: Record, cell: int) -> bool:
    """Return whether Python must parse the cell at index `cell` before it can be read."""
    if view_reference(cells.tags, np.uint8)[cell] != OBJECT:
        return False
    index = view_reference(cells.bits, np.int64)[cell]
    return bool(view_reference(cells.parsed_objects, PARSED_OBJECT)[index].kind == UNPARSED)


@jit_kernel
def read_cell(cells: Record, cell: int, sentinels: Record) -> tuple[int, float, int]:
    """Return the kind, the number and the label key of the cell at index `cell`.

    `sentinels` refers to the keys of the values that mean "no reading".
    """
    tag, bits = (
        view_reference(cells.tags, np.uint8)[cell],
        view_reference(cells.bits, np.int64)[cell],
    )
    if tag == OBJECT:
        parsed = view_reference(cells.parsed_objects, PARSED_OBJECT)[bits]
        kind, number, key = parsed.kind, parsed.number, parsed.label_key
        sentinel_key = parsed.sentinel_key
    elif tag == BOOLEAN:
        return STATE, float(bits), _get_number_key(float(bits))
    else:
        number = np.int64(bits).view(np.float64) if tag == FLOAT else float(bits)
        if math.isnan(number) or (tag != FLOAT and tag != INTEGER):
            return MISSING, math.nan, 0
        kind = NUMBER if abs(number) < MAX_MAGNITUDE else OUT_OF_RANGE
        key = sentinel_key = _get_number_key(number)
    for sentinel in view_reference(sentinels, np.int64):
        if sentinel == sentinel_key:
            return MISSING, math.nan, 0
    return kind, number, key


@jit_kernel
def convert_cell_unit(cells: Record, cell: int, number: float, column: Record) -> float:
    """Return `number`, read from `cell`, in the unit of `column`, as `convert_unit` does."""
    if view_reference(cells.tags, np.uint8)[cell] != OBJECT:
        return number
    index = view_reference(cells.bits, np.int64)[cell]
    parsed = view_reference(cells.parsed_objects, PARSED_OBJECT)[index]
    if parsed.unit_key == 0:
        return number
    if column.unit_key != 0 and parsed.unit_key != column.unit_key:
        return math.nan
    if parsed.unit_scale == column.unit_scale:
        return number
    return number * parsed.unit_scale / column.unit_scale if column.unit_key else math.nan


@jit_kernel
def read_identifier(cells: Record, cell: int) -> tuple[int, bool]:
    """Return the `compute_identifier_key` of a cell, and whether it is a fractional number."""
    tag, bits = (
        view_reference(cells.tags, np.uint8)[cell],
        view_reference(cells.bits, np.int64)[cell],
    )
    if tag == OBJECT:
        return view_reference(cells.parsed_objects, PARSED_OBJECT)[bits].identifier_key, False
    if tag == BOOLEAN:
        return _TRUE_KEY if bits else _FALSE_KEY, False
    if tag == INTEGER:
        return bits if abs(bits) > _MAX_EXACT_INTEGER else ~_get_number_key(float(bits)), False
    number = np.int64(bits).view(np.float64)
    if tag != FLOAT or not math.isfinite(number):
        return 0, False
    return ~_get_number_key(number), number != np.floor(number)
