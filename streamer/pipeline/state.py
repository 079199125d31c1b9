"""What a checkpoint stores of a pipeline, beside its streams."""

from typing import Any, Final

import msgspec

from streamer.core.errors import InputError
from streamer.parsers import Decoder
from streamer.pipeline.events import Event
from streamer.streams.deferred_streams import DeferredStreams
from streamer.streams.join_index import JoinIndex
from streamer.streams.registry import CheckpointStore, StreamIndex

PIPELINE_KEY: Final = "pipeline"
JOINS_KEY: Final = "joins"
JOINED_SERIES_KEY: Final = "joined_series"
DEFERRED_KEY: Final = "deferred"


class _RecentRejection(msgspec.Struct, forbid_unknown_fields=True):
    topic: str
    field: str | None
    reason: str
    count: int
    cause: str | None = None
    stream: str | None = None
    time: float | None = None


class PipelineState(msgspec.Struct, forbid_unknown_fields=True):
    stream_index: StreamIndex = msgspec.field(default_factory=StreamIndex)
    message_counts: dict[str, int] = {}
    rejection_counts: dict[str, int] = {}
    recent_rejections: list[dict[str, Any]] = []
    events: list[Event] = []
    event_counts: dict[str, int] = {}
    parser_states: dict[str, bytes] = {}
    output_positions: dict[str, int] = {}

    def __post_init__(self) -> None:
        msgspec.convert(self.recent_rejections, list[_RecentRejection])


def load_state(
    store: CheckpointStore | None, deferred: DeferredStreams, joins: JoinIndex, decoder: Decoder
) -> PipelineState:
    """Return the state at the checkpoint of `store`, and restore the other arguments from it."""
    if store is None:
        return PipelineState()
    store.discard_uncommitted()
    try:
        if data := store.get(DEFERRED_KEY):
            deferred.load_state(data)
        if data := store.get(JOINS_KEY):
            joins.load_state(data)
        data = store.get(PIPELINE_KEY)
        saved = msgspec.msgpack.decode(data, type=PipelineState) if data else PipelineState()
        for name, state in saved.parser_states.items():
            decoder.parsers[name].load_state(state)
    except (msgspec.DecodeError, KeyError) as error:
        raise InputError(f"The saved state is damaged: {error}.") from None
    return saved
