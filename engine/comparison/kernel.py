"""The compiled loops that score a batch's cases for challengers and slices.

A case's values are a code for each slice field, then for each challenger its prediction and,
if the target is a class, a probability for each class.
"""

import math
from typing import Final

import numpy as np

from engine.comparison.challengers import CHALLENGER, score_challenger
from engine.comparison.slices import MISSING_CODE, SLICE, score_slice
from engine.jit.decorators import (
    Floats,
    Record,
    Records,
    define_record,
    jit_entry_point,
    jit_kernel,
)
from engine.jit.pointers import view_array
from engine.limits import MAX_HORIZON
from engine.monitoring.auc import compute_auc

SLICE_TABLE: Final = define_record(address="i8", length="i8", latest_code="f8")
"""The `SLICE` of each code of one field."""
OVERLAP: Final = define_record(window_end="f8", count="f8", previous_count="f8")
"""The scored cases in consecutive windows as long as the horizon, if that is a duration."""
SCOREBOARD: Final = define_record(
    classify="?",
    duration="f8",  # of the horizon, or 0 if that is in cases
    horizon="i8",  # how many consecutive forecasts are pending at once, at least 1
    overlap=OVERLAP,
    challengers_address="i8",
    challenger_count="i8",
    slice_tables_address="i8",
    slice_table_count="i8",
)
COLUMN_MAP: Final = define_record(
    scoreboards_address="i8",  # the address of each horizon's `SCOREBOARD`
    class_count="i8",
    columns_address="i8",  # for each value, its column in a row, or -1
    column_count="i8",
)
COMPARED_CASE: Final = define_record(
    column_map_address="i8",
    row_address="i8",
    horizon_index="i8",
    is_between_rows="?",  # its actual value is that of the previous row
    time="f8",
    actual="f8",
    prediction="f8",  # the champion's, or NaN if the case is not scored
    baseline="f8",
)


@jit_entry_point
def gather_values(cases: Records, values: Floats) -> None:
    """Copy the values of each `COMPARED_CASE` in `cases` from its row to that row of `values`."""
    for index in range(len(cases)):
        column_map = view_array(cases[index].column_map_address, 1, COLUMN_MAP)[0]
        columns = view_array(column_map.columns_address, column_map.column_count, np.int64)
        for position in range(len(columns)):
            column = columns[position]
            row = view_array(cases[index].row_address, column + 1, np.float64)
            values[index, position] = row[column] if column >= 0 else math.nan


@jit_entry_point
def score_cases(cases: Records, values: Floats, start: int) -> int:
    """Score `cases` from index `start`, each with its row of `values`.

    Return the index of the first case after which a verdict or a slice changed, or `len(cases)`.
    """
    for index in range(start, len(cases)):
        case, row, has_changes = cases[index], values[index], False
        column_map = view_array(case.column_map_address, 1, COLUMN_MAP)[0]
        addresses = view_array(column_map.scoreboards_address, case.horizon_index + 1, np.int64)
        board = view_array(addresses[case.horizon_index], 1, SCOREBOARD)[0]
        tables = view_array(board.slice_tables_address, board.slice_table_count, SLICE_TABLE)
        for field in range(len(tables)):
            if case.is_between_rows:
                row[field] = tables[field].latest_code
            tables[field].latest_code = row[field]
        if math.isnan(case.prediction):
            continue
        if board.duration:
            _estimate_overlap(board, case.time)
        for table in tables:
            code = int(table.latest_code) if 0 <= table.latest_code < table.length else MISSING_CODE
            slices = view_array(table.address, table.length, SLICE)
            has_changes |= score_slice(slices, code, board, case)
        offset, width = len(tables), 1 + column_map.class_count
        for challenger in view_array(board.challengers_address, board.challenger_count, CHALLENGER):
            has_changes |= score_challenger(challenger, board, case, row[offset : offset + width])
            offset += width
        if has_changes:
            return index
    return len(cases)


@jit_kernel
def _estimate_overlap(board: Record, time: float) -> None:
    overlap = board.overlap
    if not overlap.window_end - board.duration <= time < overlap.window_end:
        overlap.window_end = time + board.duration
        overlap.previous_count, overlap.count = overlap.count, 0.0
    overlap.count += 1.0
    count = max(overlap.count, overlap.previous_count)
    board.horizon = int(count) if 1 <= count <= MAX_HORIZON else MAX_HORIZON


@jit_entry_point
def compute_aucs(challengers: Records, aucs: Floats) -> None:
    """Write the AUC of each of `challengers` to `aucs`."""
    for index in range(len(challengers)):
        aucs[index] = compute_auc(challengers[index].auc)
