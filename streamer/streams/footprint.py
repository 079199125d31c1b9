"""The bytes that a stream takes in memory or in the store, estimated from its schema.

The schema is known before the models are allocated, and follows from the journal's order alone.
"""

from functools import lru_cache
from typing import Final

from engine import reads_trunk
from engine.limits import MAX_CANDIDATES, MAX_INPUTS, MAX_SCORED_PER_DURATION
from streamer.config.stream import StreamOptions
from streamer.streams.comparison.stream_comparisons import estimate_board_bytes
from streamer.streams.schema import Schema
from streamer.streams.schema_cache import cache_by_schema
from streamer.streams.target_model import build_model

# What is kept beside the models' arrays: Python objects, recent times, bindings and monitors.
_STREAM_BYTES: Final = 14_000
_FIELD_BYTES: Final = 3000
_TARGET_BYTES: Final = 12_000
_HEAD_BYTES: Final = 3000
_CANDIDATE_BYTES: Final = 100


@cache_by_schema
def estimate_stream_bytes(schema: Schema) -> int:
    """Return the size of a stream with `schema`, once each of its targets has a model."""
    readings = {name: field for name, field in schema.fields.items() if field.is_reading}
    input_count = sum(
        max(len(field.labels) - (field.kind == "switch"), 1)
        for name, field in readings.items()
        if schema.is_input(name)
    )
    trunk_horizons = None, schema.options.horizons[0]
    input_count += sum(horizon in trunk_horizons for horizon in schema.joined_inputs.values())
    size = _STREAM_BYTES + _FIELD_BYTES * (len(schema.fields) + len(schema.joined_inputs))
    board_bytes = estimate_board_bytes(schema)
    for name, field in readings.items():
        if schema.is_target(name):
            count = min(input_count - schema.is_input(name), MAX_CANDIDATES)
            if count > MAX_INPUTS:  # Rounded up, so that few sizes have to be measured.
                count += -count % MAX_INPUTS
            size += _TARGET_BYTES + _CANDIDATE_BYTES * count + board_bytes
            size += _measure_model(schema.options, count, len(field.labels))
    return size


@lru_cache(maxsize=1024)
def _measure_model(options: StreamOptions, input_count: int, class_count: int) -> int:
    model = build_model(options, classify=class_count > 0)
    members = (model, *model.auxiliary_models, *model.heads)
    for member in members:
        forecast_count = MAX_SCORED_PER_DURATION if member.config.duration else 0
        own_count = len(options.future_inputs) if reads_trunk(member.config) else input_count
        own_count = own_count if member is model else min(own_count, MAX_INPUTS)
        member.grow(own_count, class_count, forecast_count)
    size: int = sum(array.nbytes for member in members for array in member.arrays.values())
    return size + _HEAD_BYTES * len(model.heads)
