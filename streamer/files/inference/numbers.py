"""Infer the decimal mark and the unit of each column of a text table."""

from collections.abc import Sequence
from dataclasses import replace

from streamer.core.errors import InputError
from streamer.core.numbers import parse_number
from streamer.files.chunks import Block
from streamer.files.format import FileFormat
from streamer.files.numbers import (
    decode_plain_numbers,
    has_decimal_marks,
    parse_formatted_cells,
)
from streamer.files.spool import Lookahead


def infer_number_formats(
    file_format: FileFormat, delimiter: str, block: Block, lookahead: Lookahead
) -> FileFormat:
    """Return `file_format` with the decimal marks and units that `block` requires.

    A mark that `block` leaves ambiguous is resolved from `delimiter` and the rows in `lookahead`.
    """
    marks, units = dict(file_format.decimal_marks), dict(file_format.units)
    time_columns = file_format.time.source_columns

    def resolve_mark(name: str, row_index: int) -> str:
        """Return the mark of a column that so far has only cells like 1.234, from other cells."""
        cells = block.columns[name]
        has_point = "." in cells[row_index]
        # With a thousands separator, some cells would be small integers.
        is_point_likely = delimiter == "," or (
            delimiter != ";" and not any(cell.strip().isdigit() for cell in cells)
        )
        for later in lookahead.peek_blocks(block):
            others = (_find_marks(later.columns[n]) for n in later.columns.keys() - time_columns)
            found = _find_marks(later.columns[name]) or set(marks.values()).union(*others)
            if found == {","} and delimiter == "," and has_point:
                break  # A quoted "1,2" elsewhere may be a list, so it does not override a point.
            if len(found) == 1:
                return found.pop()
            if is_point_likely and has_point:
                return "."
        raise InputError(
            f"line {block.line_numbers[row_index]}: {cells[row_index].strip()!r} in column "
            f"{name!r} may have a decimal mark or a thousands separator, and no other cell tells "
            'which. Give the decimal mark with --decimal "." or --decimal ",".'
        )

    for name, cells in block.columns.items():
        if name in time_columns:
            continue
        if name not in marks and has_decimal_marks(cells):
            if found := _find_marks(cells):
                marks[name] = found.pop()
            elif ambiguous := [c for c in set(cells) if (n := parse_number(c)) and n.is_ambiguous]:
                marks[name] = resolve_mark(name, min(map(cells.index, ambiguous)))
        mark = marks.get(name, ".")
        if name not in units and not decode_plain_numbers(cells, mark):
            units[name] = _infer_unit(cells, mark)
    return replace(file_format, decimal_marks=frozendict(marks), units=frozendict(units))


def _find_marks(cells: Sequence[str]) -> set[str]:
    """Return the decimal mark of the first cell that allows only one, as a set of at most one."""
    for cell in dict.fromkeys(cells) if has_decimal_marks(cells) else ():
        if (number := parse_number(cell)) and len(number.values_by_mark) == 1:
            return set(number.values_by_mark)
    return set()


def _infer_unit(cells: Sequence[str], decimal_mark: str) -> str:
    """Return the unit of most `cells`, if no cell is a plain number or has another unit."""
    formatted = parse_formatted_cells(cells, decimal_mark)
    units = [n.unit for cell in dict.fromkeys(cells) if (n := formatted.get(cell)) and n.unit]
    if not units or len(formatted) != len(set(cells) - {""}):
        return ""
    return units[0] if len(set(units)) == 1 and 2 * len(units) >= len(formatted) else ""
