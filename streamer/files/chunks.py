"""The pieces in which a table is read, so that memory does not depend on its size."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import msgspec

from streamer.files.format import FileFormat
lazy from streamer.core.records import Column
lazy from streamer.files.columns import build_column, build_time_column

type Cell = float | int | str | bool | None
type ColumnsByName = dict[str, Column]

BLOCK_ROWS = 1024
"""The number of rows that inference examines at a time."""
TYPED_BLOCK_ROWS = 8 * BLOCK_ROWS


class TableChunk:
    """Consecutive converted rows of a table, available by column and by row."""

    def __init__(
        self, header: tuple[str, ...], cells: Sequence[Sequence[Cell]], time_name: str | None = None
    ) -> None:
        """`cells` has one sequence for each name in `header`. `time_name` is the time column."""
        self.header = header
        self.row_count = len(cells[0]) if cells else 0
        self._cells = cells
        self._time_name = time_name

    @cached_property
    def columns(self) -> list[Column]:
        """One column for each name in `header`."""
        return [
            build_time_column(cells) if name == self._time_name else build_column(cells)
            for name, cells in zip(self.header, self._cells, strict=True)
        ]

    @cached_property
    def rows(self) -> Sequence[Sequence[Cell]]:
        """Python values: times are ISO 8601 text or epoch numbers, and None is an empty cell."""
        return list(zip(*self._get_cells(), strict=True))

    def rename_time_column(self, name: str) -> TableChunk:
        """Return a copy in which the time column, `name`, is called `time`."""
        renamed = copy(self)
        renamed.header = tuple("time" if other == name else other for other in self.header)
        renamed._time_name = "time"
        return renamed

    def _get_cells(self) -> Sequence[Sequence[Cell]]:
        return self._cells


class TypedRows(TableChunk):
    """Rows that were parsed directly to arrays. `read_cells` is called only to build `rows`."""

    def __init__(
        self,
        columns: ColumnsByName,
        row_count: int,
        read_cells: Callable[[], Sequence[Sequence[Cell]]],
    ) -> None:
        super().__init__(tuple(columns), ())
        self.columns = list(columns.values())
        self.row_count = row_count
        self._read_cells = read_cells

    def _get_cells(self) -> Sequence[Sequence[Cell]]:
        return self._read_cells()


class Block(msgspec.Struct, array_like=True):
    """Rows as Python values, by column."""

    columns: dict[str, Sequence[Any]]
    line_numbers: Sequence[int]
    """The line of each row in the file, for error messages."""

    def split_rows(self, row_count: int) -> Iterator[Block]:
        """Yield the same rows in blocks of at most `row_count`."""
        for start in range(0, len(self.line_numbers), row_count):
            rows = slice(start, start + row_count)
            columns = {name: cells[rows] for name, cells in self.columns.items()}
            yield Block(columns, self.line_numbers[rows])


class TypedBlock(NamedTuple):
    """Several blocks of rows, of which some columns were parsed directly to arrays."""

    arrays: ColumnsByName
    untyped: Block
    """The other columns, not yet converted."""
    read_cells: Callable[[], Block]
    """Return all the columns, not yet converted."""


class TableReader(Protocol):
    def read_block(self) -> Block | None:
        """Consume the next BLOCK_ROWS rows. Return None at the end of the file."""

    def peek_typed_block(self, file_format: FileFormat, previous: TableChunk) -> TypedBlock | None:
        """Parse the next blocks to the column types of `previous`, without consuming them.

        Return None if the values could differ from those of `read_block` under `file_format`.
        """

    def consume_typed_block(self) -> None:
        """Consume the rows that `peek_typed_block` has just returned."""
