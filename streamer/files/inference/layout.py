"""Infer the delimiter and the header of a text table from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamer.core.dates import is_time_of_day, parse_time_of_day, split_date
from streamer.core.errors import InputError
from streamer.core.numbers import parse_number
from streamer.core.timestamps import TIME_NAMES
from streamer.files.format import TableLayout
from streamer.files.options import FileOptions

SAMPLE_LINES = 100
INFLUX_ANNOTATIONS = ("#group", "#datatype", "#default")
INFLUX_HEADER = ["", "result", "table"]
_DELIMITERS = "\t;|, "
"""In order of preference: commas and spaces also occur inside cells."""
_MISSING_VALUE = re.compile(r"|-+|\?|#.*[!?A]|nan|n/?a|null|none|unavailable|unknown|-?inf", re.I)
_UNIT = re.compile(
    r"[\[(].*|.*[%°µ³²].*|-|.{0,3}/.{0,2}|k?Wh?|[hk]Pa|ppm|.?m|k?g|[ACFKVs]|[Dd]eg ?[CF]|TS"
)


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def infer_layout(lines: Sequence[str], options: FileOptions) -> TableLayout:
    """Infer the layout from the first `lines` of a table, where `options` does not give it."""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])
    start = options.header_line - 1 if options.header_line else int(bool(declared))
    delimiter = options.delimiter or (declared[1] if declared else _infer_delimiter(lines[start:]))
    rows = _parse_rows(lines, delimiter, start)
    if not rows:
        raise InputError("it holds no rows." if start == 0 else f"no rows follow line {start}.")
    header, data = (rows[0], rows[1:]) if options.header_line else _find_header(rows)
    if options.columns:
        skipped_line_count = header.last_line if header else start
        return TableLayout(
            delimiter, skipped_line_count, options.columns, tuple(header.cells) if header else ()
        )
    if header is None:
        if _get_modal_width(rows) > 1:
            raise InputError(
                f"line {rows[0].last_line} holds values, and no header is above it. Name the "
                "columns with --columns A,B, or point to the header with --header-line."
            )
        return TableLayout(delimiter, start, ("value",), ())
    skipped_line_count = max(row.last_line for row in rows[: len(rows) - len(data)])
    return TableLayout(
        delimiter, skipped_line_count, _build_names(header.cells, data), tuple(header.cells)
    )


def complete_layout(layout: TableLayout, first_row: Sequence[str]) -> TableLayout:
    """Return `layout` with `starts_with_text` set from a block's non-empty `first_row`."""
    if layout.starts_with_text is not None or not first_row:
        return layout
    starts_with_letter = first_row[0].strip()[:1].isalpha()
    return replace(layout, starts_with_text=starts_with_letter and len(layout.names) > 1)


def _parse_rows(lines: Sequence[str], delimiter: str, start: int = 0) -> list[_Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    return [
        _Row(cells, start + reader.line_num)
        for cells in reader
        if "".join(cells).strip() and cells[0] not in INFLUX_ANNOTATIONS
    ]


def _get_modal_width(rows: Sequence[_Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _infer_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the most `lines` into the same number of cells."""
    scores: dict[str, int] = {}
    for delimiter in _DELIMITERS:
        rows = _parse_rows(lines, delimiter)
        width = _get_modal_width(rows) if rows else 0
        matching_count = sum(len(row.cells) == width for row in rows)
        if width > 1 and not (delimiter == " " and (scores or matching_count < len(rows) - 3)):
            scores[delimiter] = matching_count
    best = max(scores, key=scores.__getitem__, default=";")
    return ";" if best in ", " and _is_one_column(lines, best) else best


def _is_one_column(lines: Sequence[str], delimiter: str) -> bool:
    """Whether one name is above unsplit values such as 12,5, and not above row numbers."""
    header, *rest = (line.strip() for line in lines if line.strip())
    first_cells = [line.partition(delimiter)[0] for line in rest]
    is_row_number = first_cells in (list(map(str, range(n, n + len(rest)))) for n in (0, 1))
    value_count = sum(map(_is_value, rest))
    return delimiter not in header and not is_row_number and value_count > 0.8 * len(rest)


def _is_value(cell: str) -> bool:
    date = split_date(cell)
    return bool(parse_number(cell) or (date and parse_time_of_day(date[1])) or is_time_of_day(cell))


def _find_header(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """Return the header, if any, and the data rows. Titles, groups and units are neither."""
    if rows[0].cells[:3] == INFLUX_HEADER:
        return rows[0], rows[1:]
    width = _get_modal_width(rows)
    indices = _find_value_columns(rows, width)
    if not indices:
        first = next(i for i, row in enumerate(rows) if len(row.cells) == width)
        return rows[first], rows[first + 1 :]
    present_cells = [
        _drop_missing(row.cells[index] for index in indices if index < len(row.cells))
        for row in rows
    ]
    value_counts = [sum(map(_is_value, cells)) for cells in present_cells]
    text_counts = [
        len(cells) - count for cells, count in zip(present_cells, value_counts, strict=True)
    ]
    # A header may be one cell short, as R writes it.
    wide_rows = [i for i, row in enumerate(rows) if len(row.cells) >= indices[-1]]
    time_row_index = next(
        (i for i in wide_rows if _has_time_name(rows[i]) and not value_counts[i]), -1
    )
    start = next(
        (i for i in wide_rows if i > time_row_index and value_counts[i] and not text_counts[i]),
        len(rows),
    )
    candidates = [i for i in wide_rows if i < start and (text_counts[i] or i == time_row_index)]
    if not candidates:
        return None, rows

    def rank_candidate(i: int) -> tuple[int, ...]:
        """A tie goes to the last row, but in a single column, text below the name is data."""
        follows_blank_line = i > 0 and rows[i].last_line > rows[i - 1].last_line + 1
        return *_score_header(rows[i], width), follows_blank_line, i if width > 1 else -i

    best = max(candidates, key=rank_candidate)
    first = best + 1
    while first < start and width > 1 and not value_counts[first]:
        first += 1
    return rows[best], rows[first:]


def _drop_missing(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if not _MISSING_VALUE.fullmatch(cell)]


def _find_value_columns(rows: list[_Row], width: int) -> list[int]:
    """Return the indices of the columns that hold mostly numbers or times, below any title."""
    lower_rows = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width]
    columns = map(_drop_missing, zip(*lower_rows, strict=True))
    return [
        index
        for index, cells in enumerate(columns)
        if cells and 2 * sum(map(_is_value, cells)) >= len(cells)
    ]


def _has_time_name(row: _Row) -> bool:
    return any(cell.strip().lower() in TIME_NAMES for cell in row.cells)


def _score_header(row: _Row, width: int) -> tuple[int, ...]:
    """A header has many distinct text cells, often a time name, and few units."""
    cells = _drop_missing(row.cells)
    texts = {cell for cell in cells if not _is_value(cell)}
    units = sum(bool(_UNIT.fullmatch(text)) for text in texts)
    return min(len(texts), width) + _has_time_name(row), -units


def _build_names(header: list[str], data: list[_Row]) -> tuple[str | None, ...]:
    width = _get_modal_width(data) if data else len(header)
    columns = list(zip(*(row.cells for row in data if len(row.cells) == width), strict=True))
    header_names = [" ".join(cell.split()) for cell in header]
    header_names[0] = header_names[0].removeprefix("# ")
    if len(header_names) == width - 1 and _are_row_numbers(columns[0]) and any(columns[-1]):
        header_names.insert(0, "")  # R omits the name of this column.
    names: list[str | None] = []
    for index, name in enumerate(header_names):
        cells = columns[index] if index < len(columns) else ()
        if not name and index == 0 and cells and split_date(cells[0]):
            name = "time"
        elif not name and (not "".join(cells).strip() or (index == 0 and _are_row_numbers(cells))):
            names.append(None)
            continue
        name = name or f"column_{index + 1}"
        names.append(f"{name}_{index + 1}" if name in names else name)
    return tuple(names)


def _are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether a column holds increasing row numbers."""
    if not all(cell.strip().isdecimal() for cell in cells):
        return False
    numbers = list(map(int, cells))
    return numbers == sorted(set(numbers))
