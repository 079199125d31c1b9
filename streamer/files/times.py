"""Convert a table's times, which may span two columns, to ISO 8601."""

import re
from collections.abc import Sequence
from itertools import repeat
from operator import add, itemgetter
from typing import Any

from streamer.core.dates import (
    convert_serial_date,
    format_iso_datetime,
    parse_date_candidates,
    parse_time_of_day,
    split_date,
)
from streamer.core.errors import InputError
from streamer.core.numbers import parse_number
from streamer.files.chunks import Block, Cell
from streamer.files.format import IncompleteFormatError, TimeFormat

_ISO_LINES = re.compile(
    r"(?:\d{4}-\d\d-\d\d(?:[T ][01]\d:[-+:.\dZ]++|[T ]2[0-3]:[-+:.\dZ]++)?\n)*+"
)
_INTERVAL = re.compile(r"((?:.* )?(\d\d?):(\d\d))-(\d\d?):(\d\d)")


class AmbiguousDateError(IncompleteFormatError):
    """The date in `cell`, on line `line_number`, requires a date order."""

    def __init__(self, cell: str, line_number: int) -> None:
        self.cell = cell
        self.line_number = line_number


def parse_serial_days(cell: str) -> float | None:
    """Return `cell` as a spreadsheet's count of days, or None if it is not one."""
    number = parse_number(cell)
    days = min(number.values_by_mark.values()) if number and not number.unit else None
    return days if days is not None and 0 <= days < 1e6 else None


def convert_times(block: Block, time: TimeFormat) -> Sequence[Cell]:
    """Convert the source columns of `time` in `block`. An invalid cell is left unchanged.

    `time.zone` is not applied: that needs the rows in order of time.
    """
    cells = block.columns[time.date_column or ""]
    if set(map(type, cells)) != {str}:
        cells = [str(cell or "") for cell in cells]
    cells = _remove_interval_ends(cells)
    if time.is_yearly:
        return [f"{cell.strip()}-01-01" if cell else None for cell in cells]
    if time.date_order == "serial":
        pairs = zip(map(parse_serial_days, cells), cells, strict=True)
        return [convert_serial_date(days) if days else cell or None for days, cell in pairs]
    if not time.time_of_day_column and _ISO_LINES.fullmatch("\n".join(cells) + "\n"):
        return cells
    name = time.time_of_day_column
    times_of_day = _remove_interval_ends(block.columns[name]) if name else None
    if converted := _convert_regular_times(cells, times_of_day, time.date_order):
        return converted
    time_cells = times_of_day or repeat(None)
    return list(map(_convert_time, cells, time_cells, block.line_numbers, repeat(time)))


def _convert_regular_times(
    cells: Sequence[str], times_of_day: Sequence[Any] | None, date_order: str | None
) -> list[Cell] | None:
    """Give the results of `_convert_time`, but parse each distinct date and time of day once.

    Return None unless each cell starts with a valid date that has no space, and has a valid time
    of day before 24:00.
    """
    dates, _, remainders = zip(*map(str.partition, cells, repeat(" ")), strict=True)
    prefixes = {}
    for text in set(dates):
        is_date = split_date(f"{text} 00:00") == (text, "00:00")
        candidates = parse_date_candidates(text) if is_date else {}
        if not (day := candidates.get("any") or candidates.get(date_order or "")):
            return None
        prefixes[text] = f"{day}T"
    if times_of_day and not all(times_of_day):
        return None
    parsed: list[Any] = list(map(parse_time_of_day, times_of_day or remainders))
    if not all(parsed) or any(map(itemgetter(0), parsed)):
        return None
    return list(map(add, map(prefixes.get, dates), map(itemgetter(1), parsed), strict=True))


def _remove_interval_ends(cells: Sequence[Any]) -> Sequence[Any]:
    """Shorten `00:00-00:30` to its start if all `cells` are so. One alone could be an offset."""
    starts = []
    for cell in cells:
        if not (parts := _INTERVAL.fullmatch(str(cell))):
            return cells
        start_hour, start_minute, end_hour, end_minute = map(int, parts.groups()[1:])
        if not 0 < (60 * (end_hour - start_hour) + end_minute - start_minute) % 1440 <= 60:
            return cells
        starts.append(parts[1])
    return starts


def _convert_time(
    cell: str, time_of_day_cell: str | None, line_number: int, time: TimeFormat
) -> str | None:
    parts = split_date(cell)
    candidates = parse_date_candidates(parts[0]) if parts else {}
    time_of_day = parts and parse_time_of_day(time_of_day_cell or parts[1])
    if not (candidates and time_of_day):
        return f"{cell} {time_of_day_cell or ''}".strip() or None
    day = candidates.get("any")
    if day is None:
        if time.date_order is None:
            raise AmbiguousDateError(cell, line_number)
        day = candidates.get(time.date_order)
    if day is None:
        raise InputError(
            f"line {line_number}: {cell!r} in column {time.date_column!r} is not a date in the "
            f"order {time.date_order}. Correct it, or give the right order with --dates."
        )
    return format_iso_datetime(day, time_of_day)
