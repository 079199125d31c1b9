"""Convert a column of text to numbers, under the decimal mark and the unit of the column."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import msgspec

from streamer.core.numbers import ParsedNumber, parse_number
from streamer.core.units import UNITS, convert_unit
from streamer.files.chunks import Cell
from streamer.files.format import IncompleteFormatError

_JSON_NUMBERS = msgspec.json.Decoder(list[int | float | None])
_PLAIN_CELL = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]{{0,30}})(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?")
    for mark in ".,"
}


def has_decimal_marks(cells: Sequence[str]) -> bool:
    """Whether any of `cells` contains a point or a comma."""
    text = "".join(cells)
    return "." in text or "," in text


def decode_plain_numbers(cells: Sequence[str], decimal_mark: str) -> list[Cell] | None:
    """Decode `cells` in one call if each is empty or, apart from `decimal_mark`, a JSON number."""
    text = "|".join(cells if all(cells) else [cell or "null" for cell in cells])
    if ("." if decimal_mark == "," else ",") in text:
        return None
    try:
        values: list[Any] = _JSON_NUMBERS.decode(f"[{text.replace(',', '.').replace('|', ',')}]")
    except msgspec.DecodeError:
        return None
    return values if len(values) == len(cells) else None


def parse_formatted_cells(
    cells: Sequence[str], decimal_mark: str
) -> dict[str, ParsedNumber | None]:
    """Parse the distinct `cells` that are neither empty nor plain numbers with `decimal_mark`."""
    formatted = filterfalse(_PLAIN_CELL[decimal_mark].fullmatch, set(cells) - {""})
    return {cell: parse_number(cell) for cell in formatted}


def parse_numbers(
    cells: Sequence[str], decimal_mark: str | None, unit: str | None
) -> Sequence[Cell]:
    """Convert `cells` to numbers. Any other cell remains text, which the pipeline interprets.

    Raise IncompleteFormatError if `decimal_mark` or `unit` is None and a cell requires it.
    """
    if decimal_mark is None and has_decimal_marks(cells) and any(map(_requires_mark, set(cells))):
        raise IncompleteFormatError
    decimal_mark = decimal_mark or "."
    if values := decode_plain_numbers(cells, decimal_mark):
        return values
    if unit is None:
        raise IncompleteFormatError
    converted = {
        cell: _select_value(cell, number, decimal_mark, unit)
        for cell, number in parse_formatted_cells(cells, decimal_mark).items()
    }
    if converted.keys() >= set(cells) - {""}:
        return list(map(converted.get, cells))
    plain_cells = ["" if cell in converted else cell for cell in cells]
    values = decode_plain_numbers(plain_cells, decimal_mark) or []
    return list(map(converted.get, cells, values, strict=False))


def _requires_mark(cell: str) -> bool:
    number = parse_number(cell)
    return number is not None and (len(number.values_by_mark) == 1 or number.is_ambiguous)


def _select_value(cell: str, number: ParsedNumber | None, decimal_mark: str, unit: str) -> Cell:
    text = cell.strip()
    # A leading zero indicates a code such as 007. The pipeline converts it if it needs a number.
    if number is None or (text[0] == "0" and text[1:].isdigit()):
        return text or None
    value = number.values_by_mark.get(decimal_mark, next(iter(number.values_by_mark.values())))
    if not unit and number.unit:
        # The column has several units, or plain numbers too. Each stream converts to its own.
        has_marks = number.unit in UNITS and has_decimal_marks([text])
        return f"{value} {number.unit}" if has_marks else text
    converted = convert_unit(value, number.unit, unit)
    # The column's unit is removed, so the pipeline must not take this cell for a number.
    return f"{text}, not {unit}" if converted is None else converted
