"""Applies a `ROW_ENCODER` to one record, whose cells start at index `first` of `cells`."""

import math
from typing import Final

import numpy as np

from engine.jit import Floats, Record, jit_kernel
from streamer.core.cells import NULL
from streamer.streams.native import view_reference
from streamer.streams.readings import (
    CATEGORY,
    NUMBER,
    STATE,
    convert_cell_unit,
    is_unparsed,
    read_cell,
    read_identifier,
)
from streamer.streams.row_encoder import (
    COLUMN,
    ON_NEW_PREDICTED_LABEL,
    ON_NEW_SLICE,
    ON_NUMBER,
    ON_POSSIBLE_TIME,
    ON_READING,
    PREDICTOR,
    PROBABILITY_CELL,
    TRIGGER,
)
from streamer.streams.schema import CLOCK_SET_FACTOR
from streamer.streams.slice_values import OTHER_CODE
from streamer.streams.state import FIELD_STATE

NOT_FOUND: Final = -1


@jit_kernel
def find_unparsed_cell(encoder: Record, cells: Record, first: int) -> int:
    """Return the index within the record of a cell that Python must parse, or `NOT_FOUND`."""
    if cells.parsed_objects.length:
        for cell in view_reference(encoder.parsed_cells, np.int64):
            if is_unparsed(cells, first + cell):
                return int(cell)
    return NOT_FOUND


@jit_kernel
def may_change_schema(encoder: Record, cells: Record, first: int, stream: Record) -> bool:
    """Return False if no value of the record can change the schema of `stream`."""
    for trigger in view_reference(encoder.triggers, TRIGGER):
        kind, number, key = read_cell(cells, first + trigger.cell, encoder.sentinel_keys)
        if trigger.condition == ON_NEW_SLICE:
            key = read_identifier(cells, first + trigger.cell)[0]
            if key and math.isnan(_find_code(encoder, trigger.label_start, trigger.label_end, key)):
                return True
        elif trigger.condition == ON_POSSIBLE_TIME:
            if trigger.field_index >= 0 and kind == NUMBER:
                field = view_reference(stream.fields, FIELD_STATE)[trigger.field_index]
                if abs(number) < CLOCK_SET_FACTOR * field.latest_number or number == 0.0:
                    field.latest_number = abs(number)
                    continue
            if view_reference(cells.tags, np.uint8)[first + trigger.cell] != NULL:
                return True
        elif kind < NUMBER or (trigger.condition == ON_NUMBER and kind == CATEGORY):
            continue
        elif trigger.condition in (ON_NUMBER, ON_READING):
            return True
        elif trigger.condition == ON_NEW_PREDICTED_LABEL and kind == NUMBER and 0 < number < 1:
            continue
        elif math.isnan(_find_code(encoder, trigger.label_start, trigger.label_end, key)):
            return True
    return False


@jit_kernel
def encode_row(encoder: Record, cells: Record, first: int, row: Floats) -> None:
    """Write each column's number or class code to `row`, with NaN for no reading."""
    columns = view_reference(encoder.columns, COLUMN)
    for index in range(len(columns)):
        row[index] = _read_column(encoder, cells, first, columns[index])
    start = len(columns)
    for predictor in view_reference(encoder.predictors, PREDICTOR):
        output = row[start : start + 1 + encoder.class_count]
        output[0] = _read_column(encoder, cells, first, predictor.column)
        if encoder.class_count:
            _encode_probabilities(encoder, predictor, cells, first, output)
        start += len(output)
    for column in view_reference(encoder.slice_columns, COLUMN):
        row[start] = _read_slice_code(encoder, cells, first, column)
        start += 1


@jit_kernel
def _read_slice_code(encoder: Record, cells: Record, first: int, column: Record) -> float:
    key = read_identifier(cells, first + column.cell)[0]
    if not key:
        return math.nan
    index = _find_code(encoder, column.label_start, column.label_end, key)
    return OTHER_CODE + (0.0 if math.isnan(index) else index)


@jit_kernel
def _read_column(encoder: Record, cells: Record, first: int, column: Record) -> float:
    if column.cell < 0:
        return math.nan
    if column.label_start == column.label_end:
        number = _read_number(encoder, cells, first + column.cell)
        return convert_cell_unit(cells, first + column.cell, number, column)
    kind, _, key = read_cell(cells, first + column.cell, encoder.sentinel_keys)
    if kind < NUMBER:
        return math.nan
    return _find_code(encoder, column.label_start, column.label_end, key)


@jit_kernel
def _read_number(encoder: Record, cells: Record, cell: int) -> float:
    kind, number, _ = read_cell(cells, cell, encoder.sentinel_keys)
    # Among numbers, OFF and false are status words.
    return number if kind == NUMBER or (kind == STATE and encoder.states_are_numbers) else math.nan


@jit_kernel
def _find_code(encoder: Record, start: int, end: int, key: int) -> float:
    keys = view_reference(encoder.label_keys, np.int64)
    for index in range(start, end):
        if keys[index] == key:
            return float(index - start)
    return math.nan


@jit_kernel
def _encode_probabilities(
    encoder: Record, predictor: Record, cells: Record, first: int, output: Floats
) -> None:
    """Write each class's probability after `output[0]`, and the most probable class there."""
    probabilities, is_given = output[1:], False
    for code in range(len(probabilities)):
        probabilities[code] = 0.0
    if encoder.negative_code >= 0 and predictor.column.cell >= 0:
        kind, number, _ = read_cell(cells, first + predictor.column.cell, encoder.sentinel_keys)
        if kind in (NUMBER, STATE) and 0 <= number <= 1:
            probabilities[encoder.negative_code] = 1 - number
            probabilities[1 - encoder.negative_code], is_given = number, True
    if not is_given:
        entries = view_reference(encoder.probability_cells, PROBABILITY_CELL)
        for entry in entries[predictor.probability_start : predictor.probability_end]:
            probability = _read_number(encoder, cells, first + entry.cell)
            is_given |= 0 < probability <= 1
            if entry.code >= 0 and 0 <= probability <= 1:
                probabilities[entry.code] = probability
    best = 0
    for code in range(len(probabilities)):
        if not is_given:
            probabilities[code] = math.nan
        elif probabilities[code] > probabilities[best]:
            best = code
    if is_given:
        output[0] = best
