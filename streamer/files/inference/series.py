"""Infer which columns of a table identify its series, and which only number its rows."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from streamer.config.stream import StreamOptions
from streamer.core.field_names import is_total_name, normalize_name
from streamer.core.timestamps import TIME_NAMES, parse_time
from streamer.files.chunks import TableChunk

_EXPORTED_IDENTITIES = ("entity_id", "statistic_id", "_measurement", "_field", "__name__")
_INFLUX_METADATA = frozenset({"result", "table", "_start", "_stop"})
_IDENTITY_NAME = re.compile(
    r"(?:.*[._])?(?:id|name|tags?|series|metric|field|measurement|variable|parameter|sensor|device"
    r"|entity|host|instance|job|station|site|location|room|meter|channel|symbol|ticker|topic|key)"
)
_VALUE_NAMES = frozenset({"value", "val", "state", "reading"})
_MIN_NUMBERED_ROWS = 3
_MIN_OFFSET_NUMBERED_ROWS = 10
"""If the numbers do not start at 0 or 1."""


class ColumnRoles(NamedTuple):
    series: tuple[str, ...]
    """The columns whose values name each row's series."""
    unused: frozenset[str]
    """Row numbers and an exporter's metadata."""


def infer_column_roles(
    first: TableChunk, options: StreamOptions, detects_row_numbers: bool
) -> ColumnRoles:
    """Infer the roles from the `first` rows of a table. A column that `options` names has none."""
    named = options.get_field_names()
    columns: dict[str, Sequence[Any]] = dict(
        zip(first.header, zip(*first.rows, strict=True), strict=True)
    )
    is_numbered = detects_row_numbers and _starts_with_row_numbers(columns, options)
    unused = set(first.header[:1] if is_numbered else ())
    series = [name for name in columns if name in _EXPORTED_IDENTITIES]
    if "table" in columns and not columns.keys().isdisjoint(("_measurement", "_field", "_value")):
        unused |= _INFLUX_METADATA
        if "_value" in columns:  # Every other column is a tag.
            series = [name for name in columns if name not in ("_value", "_time", "time")]
        else:
            others = (name for name in columns if name not in ("_time", "time"))
            series = [name for name in others if _is_tag(columns[name], columns["table"])]
    elif not (series or options.key or options.id):
        series = find_identities(columns, named, options.time)
    return ColumnRoles(
        tuple(name for name in series if name not in named | unused), frozenset(unused - named)
    )


def _is_tag(cells: Sequence[Any], table_numbers: Sequence[Any]) -> bool:
    """Whether `cells` are text that is constant within each of InfluxDB's tables."""
    is_constant = len(set(zip(table_numbers, cells, strict=True))) == len(set(table_numbers))
    return is_constant and all(type(cell) is str for cell in cells)


def _starts_with_row_numbers(columns: dict[str, Sequence[Any]], options: StreamOptions) -> bool:
    """Whether the first of `columns` counts up or down by 1, and another holds readings."""
    (name, cells), *others = columns.items()
    if options.target or name.lower() in TIME_NAMES or is_total_name(name):
        return False
    if set(map(type, cells)) != {int}:
        return False
    if len(cells) < (_MIN_NUMBERED_ROWS if min(cells) in (0, 1) else _MIN_OFFSET_NUMBERED_ROWS):
        return False
    return {b - a for a, b in pairwise(cells)} in ({1}, {-1}) and any(
        other.lower() not in TIME_NAMES and not {int, float}.isdisjoint(map(type, values))
        for other, values in others
    )


def find_identities(
    columns: dict[str, Sequence[Any]], named: set[str], time_name: str | None
) -> list[str]:
    """Return those of `columns` that identify series, unless one of them is in `named`.

    Without them, the times in the column `time_name` repeat or restart, or one column of values
    mixes several quantities.
    """
    time_name = time_name or next((name for name in columns if name.lower() in TIME_NAMES), None)
    if time_name not in columns:
        return []
    candidates = [
        name
        for name, cells in columns.items()
        if _IDENTITY_NAME.fullmatch(normalize_name(name))
        and {float, list, dict}.isdisjoint(map(type, cells))
        and 1 < len(set(cells)) <= len(cells) / 2
    ]
    if not candidates or not named.isdisjoint(candidates):
        return []
    times = [parse_time(cell, any_number=True) or math.nan for cell in columns[time_name]]
    selected: list[str] = []
    disorder = _count_disorder(times, [])
    if not disorder and not _VALUE_NAMES.isdisjoint(map(normalize_name, columns)):
        return [name for name in candidates if type(columns[name][0]) is str]
    for name in sorted(candidates, key=lambda name: _count_disorder(times, [columns[name]])):
        remaining = _count_disorder(times, [columns[other] for other in (*selected, name)])
        if remaining < disorder:
            selected.append(name)
            disorder = remaining
    is_explained = 10 * disorder <= _count_disorder(times, [])
    return [name for name in columns if name in selected] if is_explained else []


def _count_disorder(times: list[float], identities: list[Sequence[Any]]) -> int:
    """Return how many `times` do not exceed the previous one with the same `identities`."""
    groups = defaultdict(list)
    for time, *identity in zip(times, *identities, strict=True):
        groups[tuple(identity)].append(time)
    return sum(b <= a for group in groups.values() for a, b in pairwise(group))
