"""Infer a table's time columns, their date order, and the order of the rows."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice, pairwise
from typing import Any

import structlog

from streamer.core.dates import (
    format_iso_datetime,
    is_time_of_day,
    parse_date_candidates,
    parse_time_of_day,
    split_date,
)
from streamer.core.errors import InputError
from streamer.core.field_names import has_time_word
from streamer.core.timestamps import METER_TIME, TIME_NAMES, parse_time
from streamer.files.chunks import Block, Cell
from streamer.files.format import TimeFormat
from streamer.files.inference.zones import infer_header_zone
from streamer.files.options import FileOptions
from streamer.files.times import AmbiguousDateError, parse_serial_days

_SERIAL_DAYS = range(20_000, 80_000)
_SAMPLE_SIZE = 50
_KINDS_BY_PREFERENCE = ("datetime", "date", "time_of_day", "serial", None)
_EXPORTED_TIME_NAMES = ("_time", "last_changed", "last_updated")
_INTERVAL_START = re.compile(r"start|begin|from|\bvon\b", re.IGNORECASE)

log = structlog.get_logger()


def infer_time_format(first: Block, options: FileOptions) -> TimeFormat:
    """Infer the time columns from the `first` block, where `options` does not name them."""
    names = list(first.columns)
    time_names = [name for name in names if name.lower() in TIME_NAMES]
    time_names.sort(key=lambda name: TIME_NAMES.index(name.lower()))
    candidates = [name for name in names if name == options.time] if options.time else time_names
    kinds = {name: _classify_column(first.columns[name]) for name in names}
    if is_renamed := not (candidates or options.time):
        candidates = _find_unnamed_time(first, kinds, options)
    if not candidates:
        return TimeFormat()
    selected = min(candidates, key=lambda name: _KINDS_BY_PREFERENCE.index(kinds[name]))
    kind, index = kinds[selected], names.index(selected)
    nearby = [*time_names, *names[max(index - 1, 0) : index + 2]]
    is_yearly = _are_years(selected, first.columns[selected])
    date_column: str | None = selected
    time_of_day_column, date_order = None, options.dates
    if kind == "time_of_day":
        date_column = next((name for name in nearby if kinds[name] == "date"), None)
        time_of_day_column = selected
    elif kind == "date":
        certain = (name for name in nearby if kinds[name] == "time_of_day")
        possible = (
            name for name in time_names if name != selected and _are_times_of_day(first, name)
        )
        time_of_day_column = next(certain, None) or next(possible, None)
    elif kind == "serial" and "date" in selected.lower():
        date_order = "serial"
    elif kind == "serial" and date_order != "serial":
        log.warning("if these times are spreadsheet days, give --dates serial", column=selected)
    if kind in ("serial", None) and date_order != "serial" and not is_yearly:
        date_column = None
    zones = (infer_header_zone(name) for name in (selected, time_of_day_column) if name)
    zone = next(filter(None, zones), None)
    return TimeFormat(
        selected, date_column, time_of_day_column, date_order, is_yearly, zone, is_renamed
    )


def _find_unnamed_time(
    first: Block, kinds: dict[str, str | None], options: FileOptions
) -> list[str]:
    """Return the only column of times in the `first` block, as a list of at most one."""
    names = [
        name
        for name, cells in first.columns.items()
        if name not in options.reading_names
        and (kinds[name] in ("date", "datetime") or (has_time_word(name) and _are_epochs(cells)))
    ]
    # Dates in no order, such as dates of birth, are not the times of the rows.
    has_time_of_day = "time_of_day" in kinds.values()
    ordered = [
        name
        for name in names
        if _are_ordered(first.columns[name])
        or (has_time_of_day and len(set(first.columns[name])) == 1)
    ]
    exported = [name for name in _EXPORTED_TIME_NAMES if name in names]
    starts = [name for name in ordered if _INTERVAL_START.search(name)]
    selected = exported[:1] or (ordered if len(ordered) == 1 else starts[:1])
    if selected := selected if options.detects_time else []:
        log.info("this column is the time", column=selected[0])
    elif names:
        log.warning("to use these dates as the time, give --time", column=names[0])
    return selected


def _are_epochs(cells: Sequence[Any]) -> bool:
    sample = _sample_cells(cells)
    return bool(sample) and all(parse_time(cell) is not None for cell in sample)


def _are_ordered(cells: Sequence[Any]) -> bool:
    """Whether the times in `cells` vary, and mostly in one direction under some date order."""
    texts = [text for cell in cells if cell and (text := str(cell).strip())]
    for order in ("dmy", "mdy"):
        keys = [_get_sort_key(text, order) for text in texts]
        rises = [a < b for a, b in pairwise(keys) if a != b]
        minority = min(sum(rises), len(rises) - sum(rises))
        if (rises or len(texts) == 1) and minority <= max(len(rises) > 4, 0.2 * len(rises)):
            return True
    return False


def _get_sort_key(text: str, order: str) -> str:
    if not ((parts := split_date(text)) and (time_of_day := parse_time_of_day(parts[1]))):
        return text
    candidates = parse_date_candidates(parts[0])
    day = candidates.get("any") or candidates.get(order)
    return format_iso_datetime(day, time_of_day) if day else ""


def infer_date_order(name: str, ambiguous: AmbiguousDateError, blocks: Iterator[Block]) -> str:
    """Read column `name` of `blocks` until it allows only one order for the `ambiguous` date."""
    # Dates with dots never have the month first.
    orders = {"dmy", "ymd"} if "." in ambiguous.cell.strip()[:3] else {"dmy", "mdy", "ymd"}
    last_two: list[dict[str, date]] = []
    for block in blocks:
        for parts in filter(None, map(split_date, filter(None, block.columns[name]))):
            candidates = parse_date_candidates(parts[0])
            if not orders & candidates.keys() or candidates in last_two[-1:]:
                continue
            orders &= candidates.keys()
            last_two = [*last_two[-1:], candidates]
            if len(orders) > 1 and "ymd" in orders and _are_years_apart(last_two, orders):
                orders.remove("ymd")
            if len(orders) == 1:
                return orders.pop()
    choices = " or ".join(f"--dates {order}" for order in sorted(orders))
    raise InputError(
        f"line {ambiguous.line_number}: {ambiguous.cell!r} in column {name!r} can be read as more "
        f"than one date, and no other row tells which. Give {choices}."
    )


def _sample_cells(cells: Sequence[Any]) -> list[str]:
    return list(
        islice((text for cell in cells if cell and (text := str(cell).strip())), _SAMPLE_SIZE)
    )


def _classify_column(cells: Sequence[Any]) -> str | None:
    """Return the kind, from _KINDS_BY_PREFERENCE, of most of the first `cells`."""
    sample = _sample_cells(cells)
    kinds = []
    for cell in sample:
        if (parts := split_date(cell)) and parse_date_candidates(parts[0]):
            # A spreadsheet may give a date the time 00:00, beside the real times of day.
            kinds.append("datetime" if parts[1].strip("0:. ") else "date")
        elif METER_TIME.fullmatch(cell):
            kinds.append("datetime")
        elif is_time_of_day(cell):
            kinds.append("time_of_day")
        elif (days := parse_serial_days(cell)) is not None and int(days) in _SERIAL_DAYS:
            kinds.append("serial")
    if 2 * len(kinds) <= len(sample):
        return None
    if "time_of_day" in kinds and all(map(is_time_of_day, sample)):
        return "time_of_day"  # Some, such as 10.11.12, are also valid dates.
    return "datetime" if "datetime" in kinds else max(kinds, key=kinds.count)


def _are_years(name: str, cells: Sequence[Any]) -> bool:
    has_year_name = re.search("year|jahr|date", name, re.IGNORECASE)
    return bool(has_year_name) and all(
        re.fullmatch(r"[12]\d{3}", cell) for cell in _sample_cells(cells) or [""]
    )


def _are_times_of_day(block: Block, name: str) -> bool:
    cells = _sample_cells(block.columns[name])
    return (
        bool(cells)
        and all(map(parse_time_of_day, cells))
        and isinstance(block.columns[name][0], str)
    )


def _are_years_apart(pair: list[dict[str, date]], orders: set[str]) -> bool:
    """Whether year-first makes adjacent dates a year apart, and another order does not."""
    gaps = {order: abs((pair[-1][order] - pair[0][order]).days) for order in orders}
    return gaps["ymd"] >= 365 > min(gaps.values())


def is_newest_first(times: Sequence[Cell]) -> bool:
    """Whether nearly all steps of `times` are negative. A clock reset makes only one so."""
    timestamps: list[Any] = [time for time in times if _is_timestamp(time)]
    steps = [b < a for a, b in pairwise(timestamps) if type(a) is type(b) and a != b]
    return sum(steps) >= max(2, 0.9 * len(steps))


def _is_timestamp(time: Cell) -> bool:
    """Whether `time` is a date or an epoch, and not a countdown in a column named time."""
    return time[:4].isdigit() if isinstance(time, str) else time is not None and time > 1e8
