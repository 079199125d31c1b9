"""Applies the key detector to one record, for each of its targets and candidate fields."""

import math

from engine.jit import Floats, Record, jit_kernel
from streamer.streams.encoding import NOT_FOUND
from streamer.streams.key_detection import (
    OBSERVATION_PERIOD,
    is_interleaved,
    observe_key,
    reset_interleavings,
)
from streamer.streams.native import view_reference
from streamer.streams.readings import read_identifier
from streamer.streams.row_encoder import KEY_CANDIDATE
from streamer.streams.state import FIELD_STATE, INTERLEAVING, KEY_READING


@jit_kernel
def detect_key(
    cursor: Record, stream: Record, encoder: Record, header: Record, row: Floats
) -> bool:
    """Return whether devices alternate, by the field at `cursor.key_cell`."""
    interleavings = view_reference(stream.interleavings, INTERLEAVING)
    column = NOT_FOUND
    for candidate in view_reference(encoder.key_candidates, KEY_CANDIDATE):
        if math.isnan(row[candidate.column]):
            continue
        statistics = interleavings[candidate.interleaving]
        target = view_reference(stream.fields, FIELD_STATE)[statistics.target]
        if column != candidate.column:
            column = candidate.column
            if target.watched_count >= OBSERVATION_PERIOD:
                reset_interleavings(interleavings, statistics.target)
                target.watched_count = 0
            target.watched_count += 1
        capacity = stream.key_readings.length // len(interleavings)
        table = view_reference(stream.key_readings, KEY_READING)[
            candidate.interleaving * capacity :
        ]
        key, is_fraction = read_identifier(cursor.cells, header.first_cell + candidate.cell)
        if observe_key(statistics, table, key, row[column]):
            stream.needs_growth |= statistics.key_count == capacity
            has_name = candidate.has_identity_name
            if not is_fraction and is_interleaved(statistics, has_name, target.watched_count):
                cursor.key_cell = candidate.cell
                return True
    return False
