"""Tables by column: blocks that are parsed to arrays equal those that are read cell by cell."""

import math
import os
from dataclasses import FrozenInstanceError
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamer.core.errors import InputError
from streamer.core.records import TimeArray
from streamer.core.timestamps import parse_time
from streamer.files.chunks import BLOCK_ROWS, TYPED_BLOCK_ROWS, TableChunk, TypedRows
from streamer.files.format import FileKind
from streamer.files.reader import open_feed

ROW_COUNT = 2 * BLOCK_ROWS + 10
TIMES = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(3 * TYPED_BLOCK_ROWS)]
HEADER = ["time", "temp", "count", "site"]


@pytest.fixture(autouse=True)
def allow_small_typed_files(monkeypatch):
    monkeypatch.setattr("streamer.files.reader.MIN_TYPED_TEXT_BYTES", 1)


def build_rows(row_count=ROW_COUNT):
    return [
        [time.isoformat(), f"{index % 50 / 4 - 3:g}", str(index), "north"]
        for index, time in enumerate(TIMES[:row_count])
    ]


def write_table(tmp_path, rows, delimiter=","):
    path = tmp_path / "kiln.csv"
    path.write_text("".join(delimiter.join(row) + "\n" for row in [HEADER, *rows]))
    return path


def read_chunks(path, live=False):
    with open_feed(path, live=live) as feed:
        return list(feed)


def assert_columns_equal_rows(chunk):
    assert chunk.row_count == len(chunk.rows)
    for column, cells in zip(chunk.columns, zip(*chunk.rows, strict=True), strict=True):
        if isinstance(column, TimeArray):
            assert (column.microseconds / 1e6).tolist() == list(map(parse_time, cells))
        elif isinstance(column, np.ndarray) and column.dtype == np.float64:
            expected = [math.nan if cell is None else float(cell) for cell in cells]
            assert list(map(repr, column.tolist())) == list(map(repr, expected))
            assert all(cell is None or float(cell) == cell for cell in cells)
        else:
            assert list(column) == list(cells)


def read_both_ways(path):
    """Return the chunks, after comparing them with those that are read cell by cell."""
    chunks = read_chunks(path)
    expected = [repr(row) for chunk in read_chunks(path, live=True) for row in chunk.rows]
    assert [repr(row) for chunk in chunks for row in chunk.rows] == expected
    for chunk in chunks:
        assert_columns_equal_rows(chunk)
    return chunks


@pytest.mark.parametrize("form", ["plain", "decimal commas", "quoted", "zoned"])
def test_regular_rows_are_parsed_to_arrays_in_large_blocks(tmp_path, form):
    convert_row = {
        "plain": list,
        "decimal commas": lambda row: [cell.replace(".", ",") for cell in row],
        "quoted": lambda row: [f'"{cell}"' for cell in row],
        "zoned": lambda row: [f"{row[0]}.25+01:30", *row[1:]],
    }[form]
    rows = map(convert_row, build_rows(TYPED_BLOCK_ROWS + 2 * BLOCK_ROWS))
    first, second, *_ = read_both_ways(write_table(tmp_path, rows, ";"))
    assert (first.row_count, type(second)) == (BLOCK_ROWS, TypedRows)
    assert second.row_count >= TYPED_BLOCK_ROWS
    for time, temp, count, site in (first.columns, second.columns):
        assert time.has_zone == (form == "zoned")
        assert (temp.dtype, count.dtype, site[0]) == (np.float64, np.int64, "north")


NUMBERS = ["007", "+5", ".5", "5.", "-0", "-0.0", "0x10", "nan", "1e999", " 5", "", "5 kW"]
OTHER_CELLS = ["9007199254740993", '"a\nb"', 'a"b', "1.234", "0.1234567890123456789"]
OTHER_TIMES = ["", "2024-01-01", "2024-01-01 24:00", "0001-01-01T00:00", "2024-01-01T10:00Z"]


@pytest.mark.parametrize(
    ("column_index", "cell"),
    [(index, cell) for index in (1, 2) for cell in NUMBERS + OTHER_CELLS]
    + [(0, cell) for cell in [*OTHER_TIMES, "Total", "\N{BYTE ORDER MARK}2024-01-01"]]
    + [(3, cell) for cell in (" south", "1.5", '"a,b"')],
)
def test_an_irregular_cell_has_the_same_value_in_a_large_block(tmp_path, column_index, cell):
    rows = build_rows()
    rows[BLOCK_ROWS][column_index] = cell
    read_both_ways(write_table(tmp_path, rows))


@pytest.mark.parametrize("row", [[""], ["", "", "", ""], HEADER, ["# paused"]])
def test_a_line_without_data_is_skipped_in_a_large_block(tmp_path, row):
    rows = build_rows()
    rows.insert(BLOCK_ROWS + 5, row)
    chunks = read_both_ways(write_table(tmp_path, rows))
    assert sum(chunk.row_count for chunk in chunks) == ROW_COUNT


def test_an_error_after_a_large_block_names_its_line(tmp_path):
    rows = build_rows(len(TIMES))
    rows[-1].append("extra")
    with pytest.raises(InputError, match=f"line {len(TIMES) + 1} has 5 cells"):
        read_chunks(write_table(tmp_path, rows))


@pytest.mark.parametrize(
    "times",
    [
        pa.array(TIMES[:ROW_COUNT], pa.timestamp("ns", "Europe/Berlin")),
        pa.array([time.isoformat() for time in TIMES[:ROW_COUNT]]),
        pa.array([int(f"{time:%Y%m%d}") for time in TIMES[:ROW_COUNT]]),
        pa.array([*TIMES[: ROW_COUNT - 1], None]),
    ],
    ids=["zoned", "text", "integer dates", "null"],
)
def test_parquet_columns_equal_its_rows(tmp_path, times):
    def repeat_pair(*pair):
        return pair * (ROW_COUNT // 2)

    columns = {
        "time": times,
        "temp": repeat_pair(1.5, math.inf),
        "count": repeat_pair(1, None),
        "serial": repeat_pair(2**60 + 1, None),
    }
    pq.write_table(pa.table(columns), tmp_path / "kiln.parquet")
    _, second = read_both_ways(tmp_path / "kiln.parquet")
    assert [type(column) for column in second.columns[1:]] == [np.ndarray, np.ndarray, list]


def test_only_the_time_column_becomes_a_time_array():
    dates = ["2024-01-01", "2024-01-02"]
    time, other = TableChunk(("time", "due"), [dates, dates], "time").columns
    assert (time.microseconds[0], other) == (1_704_067_200_000_000, dates)


def test_a_pipe_yields_each_block_before_the_next_is_written():
    read_end, write_end = os.pipe()
    with open(write_end, "w") as pipe, open(read_end), open_feed(f"/dev/fd/{read_end}") as feed:
        chunks = iter(feed)
        pipe.write("a,b\n")
        for _ in range(3):
            pipe.write("1,2\n" * BLOCK_ROWS)
            pipe.flush()
            assert next(chunks).row_count == BLOCK_ROWS


def test_the_inferred_format_is_explicit_and_frozen(tmp_path):
    (path := tmp_path / "kiln.csv").write_text("Kiln\nDate;Time;temp\n31/01/2024;10:00;1,5 °C\n")
    with open_feed(path) as feed:
        list(feed)
    file_format, time = feed.file_format, feed.file_format.time
    assert (file_format.kind, file_format.layout.skipped_line_count) == (FileKind.TEXT_TABLE, 2)
    assert (time.date_column, time.time_of_day_column, time.date_order) == ("Date", "Time", "dmy")
    assert (file_format.decimal_marks["temp"], file_format.units["temp"]) == (",", "°C")
    with pytest.raises(FrozenInstanceError):
        file_format.layout = None
