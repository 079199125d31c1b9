"""Scores beside a model's own: those of its challengers, and those of each slice of its cases.

The prequential step imports none of it, so it costs nothing unless it is configured.
"""

lazy from engine.comparison.challengers import CHALLENGER
lazy from engine.comparison.kernel import (
    COLUMN_MAP,
    COMPARED_CASE,
    SCOREBOARD,
    SLICE_TABLE,
    compute_aucs,
    gather_values,
    score_cases,
)
lazy from engine.comparison.serialization import decode_tables, encode_tables
lazy from engine.comparison.slices import (
    BIAS_CHANGED,
    DRIFTED,
    HIGH_ERROR_CHANGED,
    SLICE,
)
lazy from engine.network.saturation import SATURATION_THRESHOLD
lazy from engine.network.saturation import WINDOW_SIZE as SATURATION_WINDOW

__all__ = [
    "BIAS_CHANGED",
    "CHALLENGER",
    "COLUMN_MAP",
    "COMPARED_CASE",
    "DRIFTED",
    "HIGH_ERROR_CHANGED",
    "SATURATION_THRESHOLD",
    "SATURATION_WINDOW",
    "SCOREBOARD",
    "SLICE",
    "SLICE_TABLE",
    "compute_aucs",
    "decode_tables",
    "encode_tables",
    "gather_values",
    "score_cases",
]
