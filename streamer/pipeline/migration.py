"""Converts the pipeline's checkpoint blobs from format 1 to the current format."""

from typing import Any

import msgspec

from streamer.pipeline.events import Event
from streamer.pipeline.state import PIPELINE_KEY, PipelineState
from streamer.streams.format_1 import migrate_stream
from streamer.streams.registry import STREAM_PREFIX, StreamIndex


class _StreamIndex(msgspec.Struct, forbid_unknown_fields=True):
    awake: dict[str, float]
    ticking: dict[str, None]
    next_sweep: float
    first_source: str
    other_sources: list[str]


class _PipelineState(msgspec.Struct, forbid_unknown_fields=True):
    roster: _StreamIndex
    messages: dict[str, int]
    rejected: dict[str, int]
    recent_rejections: list[dict[str, Any]]
    events: list[Event]
    aliases: msgspec.Raw
    predictions: dict[str, int]


def migrate_blob(key: str, data: bytes) -> bytes:
    """Return the format 1 blob `data`, stored under `key`, in the current format.

    Raises ValueError if `data` cannot be decoded.
    """
    try:
        if key.startswith(STREAM_PREFIX):
            return migrate_stream(data)
        return _migrate_pipeline_state(data) if key == PIPELINE_KEY else data
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _migrate_pipeline_state(data: bytes) -> bytes:
    old = msgspec.msgpack.decode(data, type=_PipelineState)
    state = PipelineState(
        stream_index=StreamIndex(*msgspec.structs.astuple(old.roster)),
        message_counts=old.messages,
        rejection_counts=old.rejected,
        recent_rejections=old.recent_rejections,
        events=old.events,
        parser_states={"sparkplug": bytes(old.aliases)},
        output_positions=old.predictions,
    )
    return msgspec.msgpack.encode(state)
