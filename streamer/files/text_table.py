"""Read CSV, TSV and other delimited text according to a TableLayout."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any, TextIO, cast

import structlog

from streamer.core.errors import InputError
from streamer.core.numbers import parse_number
from streamer.files.chunks import BLOCK_ROWS, TYPED_BLOCK_ROWS, Block, TableChunk, TypedBlock
from streamer.files.format import FileFormat, TableLayout
from streamer.files.inference.layout import INFLUX_ANNOTATIONS, INFLUX_HEADER, complete_layout
lazy from streamer.files.typed_text import find_block_boundary, parse_columns

_SUMMARY_LABEL = re.compile(
    r"((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean|min(imum)?|max(imum)?):? *", re.I
)
_MAX_TYPED_BLOCK_CHARACTERS = 16 << 20

log = structlog.get_logger()


class TextTableReader:
    """A TableReader for `text`, from which the lines `head` have already been read."""

    def __init__(self, head: Sequence[str], text: TextIO, layout: TableLayout) -> None:
        self._layout = layout
        self._text = text
        self._buffer = io.StringIO("".join(head[layout.skipped_line_count :]))
        """Lines that were read from `text` and are not yet consumed."""
        self._line_number = layout.skipped_line_count + 1
        self._row_filter = _RowFilter(layout)
        line_length = sum(map(len, head)) // len(head) + 1
        self._typed_block_characters = min(
            line_length * (TYPED_BLOCK_ROWS + BLOCK_ROWS), _MAX_TYPED_BLOCK_CHARACTERS
        )
        self._peeked = b""
        """Lines before those of `_buffer`, which `peek_typed_block` has parsed."""
        self._peeked_line_count = 0
        self._untyped_until = 0
        """The line number after the last text that could not be parsed to arrays."""

    def read_block(self) -> Block | None:
        self._restore_peeked_lines()
        while True:
            reader = _create_csv_reader(chain(self._buffer, self._text), self._layout)
            first_line = self._line_number
            rows: list[list[str]] = []
            try:
                rows.extend(islice(reader, BLOCK_ROWS))
            except csv.Error as error:
                raise InputError(
                    f"line {_compute_line_numbers(first_line, rows)[-1]}: a quote does not close "
                    f"where its cell ends ({error}). A quote inside a quoted cell must be doubled."
                ) from None
            if not rows:
                return None
            self._line_number += reader.line_num
            line_numbers: Sequence[int] = range(first_line, self._line_number)
            if len(line_numbers) != len(rows):
                line_numbers = _compute_line_numbers(first_line, rows)[:-1]
            self._layout = self._row_filter.layout = complete_layout(self._layout, rows[0])
            rows, line_numbers = self._row_filter.filter_rows(rows, line_numbers)
            if rows:
                return _transpose_rows(rows, line_numbers, self._layout)

    def peek_typed_block(self, file_format: FileFormat, previous: TableChunk) -> TypedBlock | None:
        layout = self._layout
        # `csv` merges a run of spaces, and Arrow takes only a one-byte delimiter.
        if layout.delimiter == " " or not layout.delimiter.isascii():
            return None
        if layout.starts_with_text is None:
            return None
        if self._line_number < self._untyped_until or not (data := self._peek_lines()):
            return None
        parsed = parse_columns(data, layout, file_format, previous)
        row_count, columns = parsed or (data.count(b"\n"), {})
        self._peeked_line_count = row_count
        self._untyped_until = self._line_number + row_count
        if not columns or (isinstance(columns[0], list) and not _are_data_rows(columns[0], layout)):
            return None
        line_numbers = range(self._line_number, self._line_number + row_count)
        named = {name: columns[i] for i, name in enumerate(layout.names) if name is not None}
        untyped = {name: cells for name, cells in named.items() if isinstance(cells, list)}
        return TypedBlock(
            {name: column for name, column in named.items() if name not in untyped},
            Block(cast(dict[str, Sequence[Any]], untyped), line_numbers),
            partial(_split_cells, data, line_numbers, layout),
        )

    def consume_typed_block(self) -> None:
        self._line_number += self._peeked_line_count
        self._peeked = b""

    def _peek_lines(self) -> bytes:
        """Read whole blocks of lines, so that later blocks start where they would otherwise."""
        self._restore_peeked_lines()
        text = self._buffer.read() + self._text.read(self._typed_block_characters)
        last_line = self._text.readline()
        data = (text + last_line).encode()
        is_at_end = not last_line and data.endswith(b"\n")
        boundary = len(data) if is_at_end else find_block_boundary(data)
        self._peeked = data[:boundary]
        self._buffer = io.StringIO(data[boundary:].decode())
        if not boundary:
            self._untyped_until = self._line_number + data.count(b"\n")
        return self._peeked

    def _restore_peeked_lines(self) -> None:
        if self._peeked:
            self._buffer = io.StringIO(self._peeked.decode() + self._buffer.read())
            self._peeked = b""


def _create_csv_reader(lines: Iterable[str], layout: TableLayout) -> Any:
    return csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)


def _split_cells(data: bytes, line_numbers: Sequence[int], layout: TableLayout) -> Block:
    rows = _create_csv_reader(io.StringIO(data.decode()), layout)
    return _transpose_rows(rows, line_numbers, layout)


def _transpose_rows(
    rows: Iterable[list[str]], line_numbers: Sequence[int], layout: TableLayout
) -> Block:
    columns = zip(layout.names, zip(*rows, strict=True), strict=True)
    return Block({name: cells for name, cells in columns if name is not None}, line_numbers)


def _compute_line_numbers(first_line: int, rows: list[list[str]]) -> list[int]:
    """Return the first line of each row and the line after them: a quoted cell may span lines."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first_line))


def _are_data_rows(first_cells: Sequence[str], layout: TableLayout) -> bool:
    """Whether the first cell of each row rules out an empty row, a comment and a summary row."""
    if layout.starts_with_text:
        return all(first_cells)
    return min(first_cells) >= "+" and max(first_cells) < ":"  # A sign or a digit comes first.


class _RowFilter:
    """Drops empty rows, comments, summary rows and repeated headers, and pads short rows."""

    def __init__(self, layout: TableLayout) -> None:
        self.layout = layout
        self._header = list(layout.header_cells)
        self._width = len(layout.names)
        self._block_header: list[str] | None = None
        """The header of the current InfluxDB table, if it differs from the first."""
        self._logged_events: set[str] = set()

    def filter_rows(
        self, rows: list[list[str]], line_numbers: Sequence[int]
    ) -> tuple[list[list[str]], Sequence[int]]:
        """Return the data rows among `rows`, and their `line_numbers`."""
        if (
            set(map(len, rows)) == {self._width}
            and self._header[:3] != INFLUX_HEADER
            and self._header not in rows
            and _are_data_rows([row[0] for row in rows], self.layout)
        ):
            return rows, line_numbers
        pairs = [pair for pair in zip(rows, line_numbers, strict=True) if self._fit_row(*pair)]
        return [row for row, _ in pairs], [line_number for _, line_number in pairs]

    def _fit_row(self, row: list[str], line_number: int) -> bool:
        """Pad or trim `row` in place to the table's width. Return False if it is not data."""
        if not "".join(row).strip() or row[0] in INFLUX_ANNOTATIONS:
            return False
        if row[:3] == INFLUX_HEADER == self._header[:3]:
            self._block_header = None if row == self._header else row.copy()
            return False
        if row == self._header:
            return False
        if self._block_header:
            row[:] = self._align_cells(row, self._block_header)
        starts_with_text = self.layout.starts_with_text
        is_single_text_cell = len(row) == 1 < self._width and not parse_number(row[0])
        if is_single_text_cell or (row[0].startswith("# ") and not starts_with_text):
            self._warn_once("skipped a line that is not a row of the table", line_number)
            return False
        if not starts_with_text and _SUMMARY_LABEL.fullmatch(row[0]):
            self._warn_once("skipped a row of totals", line_number)
            return False
        if "".join(row[self._width :]).strip():
            raise InputError(
                f"line {line_number} has {len(row)} cells, but the table has {self._width} "
                f"columns. Put quotes around any cell that holds {self.layout.delimiter!r}. If "
                "the table has another layout, give --delimiter or --header-line."
            )
        if any(self.layout.names[len(row) :]):
            self._warn_once("a row is short, so its last cells count as empty", line_number)
        row[:] = row[: self._width] + [""] * (self._width - len(row))
        return True

    def _align_cells(self, row: list[str], header: list[str]) -> list[str]:
        """Reorder `row`, of an InfluxDB table with its own `header`, to the first table's columns.

        Tags that the first table lacks are appended to the measurement, to keep series apart.
        """
        cells = dict(zip(header, row, strict=False))
        tags = [f"{name}={cell}" for name, cell in cells.items() if name not in self._header]
        if tags and not {"_measurement", "_value"} <= set(header).intersection(self._header):
            raise InputError("its tables have different columns. Export each table on its own.")
        cells["_measurement"] = ",".join([cells.get("_measurement", ""), *tags])
        return [cells.get(name, "") for name in self._header]

    def _warn_once(self, event: str, line_number: int) -> None:
        if event not in self._logged_events:
            self._logged_events.add(event)
            log.warning(event, first_at_line=line_number)
