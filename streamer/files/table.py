"""Convert a table's blocks to chunks: times in ISO 8601, numbers parsed, oldest row first."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import chain
from typing import Any

from streamer.files.chunks import (
    BLOCK_ROWS,
    Block,
    Cell,
    TableChunk,
    TableReader,
    TypedBlock,
    TypedRows,
)
from streamer.files.format import FileFormat, IncompleteFormatError
from streamer.files.inference.table import complete_format, infer_table_format
from streamer.files.inference.times import is_newest_first
from streamer.files.numbers import parse_numbers
from streamer.files.options import FileOptions
from streamer.files.spool import Lookahead, reverse_blocks
from streamer.files.times import convert_times
from streamer.files.zones import ZoneConverter
lazy from streamer.files.columns import build_column, build_time_column

type CellsByName = dict[str, Sequence[Cell]]


class Table:
    """The chunks of `reader`, which can be iterated once.

    `file_format` is completed from `options` and the rows. With `use_typed_blocks`, regular rows
    after the first block are parsed directly to arrays, several blocks at a time.
    """

    def __init__(
        self,
        reader: TableReader,
        file_format: FileFormat,
        options: FileOptions,
        *,
        use_typed_blocks: bool,
    ) -> None:
        self.file_format = file_format
        self._reader = reader
        self._options = options
        self._use_typed_blocks = use_typed_blocks
        self._lookahead = Lookahead(reader.read_block)

    def __iter__(self) -> Iterator[TableChunk]:
        for rows in self._read_all_rows():
            time = self.file_format.time
            yield rows.rename_time_column(time.name) if time.name and time.is_renamed else rows

    def _read_all_rows(self) -> Iterator[TableChunk]:
        with closing(self._lookahead):
            if not (block := self._lookahead.read_block()):
                return
            self.file_format = infer_table_format(self.file_format, block, self._options)
            block = self._convert_block(block)
            time_name = self.file_format.time.name
            if time_name and is_newest_first(block.columns[time_name]):
                blocks = chain([block], iter(self._read_block, None))
                yield from map(self._build_rows, reverse_blocks(blocks))
                return
            rows: TableChunk | None = self._build_rows(block)
            while rows is not None:
                yield rows
                rows = self._read_typed_rows(rows) or self._read_rows()

    def _convert_block(self, block: Block) -> Block:
        try:
            return convert_block(block, self.file_format)
        except IncompleteFormatError:
            self.file_format = complete_format(self.file_format, block, self._lookahead)
            return convert_block(block, self.file_format)

    def _read_block(self) -> Block | None:
        block = self._lookahead.read_block()
        return self._convert_block(block) if block else None

    def _build_rows(self, block: Block) -> TableChunk:
        columns = self._apply_zone(block.columns)
        return TableChunk(tuple(columns), list(columns.values()), self.file_format.time.name)

    @cached_property
    def _zone_converter(self) -> ZoneConverter | None:
        time = self.file_format.time
        return ZoneConverter(time.zone) if time.zone and time.date_column else None

    def _apply_zone(self, columns: CellsByName) -> CellsByName:
        if not (self._zone_converter and (name := self.file_format.time.name)):
            return columns
        return columns | {name: self._zone_converter.add_offsets(columns[name])}

    def _read_rows(self) -> TableChunk | None:
        block = self._read_block()
        return self._build_rows(block) if block else None

    def _read_typed_rows(self, previous: TableChunk) -> TableChunk | None:
        if not self._use_typed_blocks or self._lookahead.has_buffered_blocks:
            return None
        file_format = self.file_format
        if not (typed := self._reader.peek_typed_block(file_format, previous)):
            return None
        try:
            converted = _convert_in_blocks(typed.untyped, file_format)
        except IncompleteFormatError:
            return None
        self._reader.consume_typed_block()
        converted = self._apply_zone(converted)
        columns = dict.fromkeys(previous.header, ()) | typed.arrays
        for name, cells in converted.items():
            is_time = name == file_format.time.name
            columns[name] = build_time_column(cells) if is_time else build_column(cells)
        row_count = len(typed.untyped.line_numbers)
        read_cells = partial(_read_cells, typed, file_format, previous.header, converted)
        return TypedRows(columns, row_count, read_cells)


def convert_block(block: Block, file_format: FileFormat) -> Block:
    """Convert the cells of `block` as `file_format` specifies, or raise IncompleteFormatError."""
    time = file_format.time
    time_columns = time.source_columns
    columns: dict[str, Sequence[Any]] = {}
    for name, cells in block.columns.items():
        if name in time_columns:
            if name == time.name:
                columns[name] = convert_times(block, time)
        elif file_format.layout:
            decimal_mark, unit = file_format.decimal_marks.get(name), file_format.units.get(name)
            columns[name] = parse_numbers(cells, decimal_mark, unit)
        else:
            columns[name] = cells
    return Block(columns, block.line_numbers)


def _convert_in_blocks(block: Block, file_format: FileFormat) -> CellsByName:
    """Convert BLOCK_ROWS rows at a time: a cell's spelling may depend on the rest of its block."""
    columns: dict[str, list[Cell]] = {}
    for part in block.split_rows(BLOCK_ROWS):
        for name, cells in convert_block(part, file_format).columns.items():
            columns.setdefault(name, []).extend(cells)
    return dict(columns)


def _read_cells(
    typed: TypedBlock, file_format: FileFormat, header: tuple[str, ...], converted: CellsByName
) -> list[Sequence[Cell]]:
    """Return the cells of `typed` for each name in `header`, reusing those already `converted`."""
    block = typed.read_cells()
    remaining = Block({name: block.columns[name] for name in typed.arrays}, block.line_numbers)
    columns = converted | _convert_in_blocks(remaining, file_format)
    return [columns[name] for name in header]
