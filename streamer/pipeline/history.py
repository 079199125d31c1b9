"""Gives a pipeline its history, and passes its events there."""

import math
from collections.abc import Callable, Iterable
from typing import Final

import msgspec

from streamer.config.limits import Limits
from streamer.core.event_kinds import INFORMATIONAL_KINDS
from streamer.history.blobs import MemoryBlobStore
from streamer.history.catalog import StoredEvent
from streamer.history.recorder import HistoryRecorder
from streamer.history.store import HistoryStore
from streamer.pipeline.events import Event
from streamer.streams.registry import CheckpointStore, StreamIndex
from streamer.streams.stream import Stream

_MEMORY_BYTES: Final = 128 << 20
_MEMORY_CAPACITY: Final = 1 << 16
"""High, since the only reader is a report, which is reduced to its own limit."""


def open_stored_history(
    limits: Limits, store: CheckpointStore, index: StreamIndex, get_free_bytes: Callable[[], float]
) -> HistoryRecorder | None:
    """Return the history in `store`, or delete it and return None if `limits` switch it off.

    `get_free_bytes` gives what the streams leave of their share of `disk_bytes`. If `index`
    lacks their size, it is measured here, without the history.
    """
    history = HistoryStore(store, lambda: min(limits.history_bytes, get_free_bytes()))
    if index.stored_bytes is None:
        index.stored_bytes = max(store.measure_size() - history.size, 0)
    if limits.history_bytes:
        return HistoryRecorder(history, limits.memory_bytes)
    history.remove_all()
    return None


def create_memory_history(limits: Limits) -> HistoryRecorder | None:
    """Return a history that needs no store, or None if `limits` switch it off."""
    if not (budget := min(limits.history_bytes, _MEMORY_BYTES)):
        return None
    return HistoryRecorder(HistoryStore(MemoryBlobStore(), lambda: budget, _MEMORY_CAPACITY))


def record_events(
    history: HistoryRecorder | None, stream: Stream, events: Iterable[Event], row_number: int
) -> None:
    """Add `events` of `stream` to `history`. They came at `row_number`."""
    if history is None:
        return
    record, lacks_rows = stream.state.record, stream.options.id is not None
    interval = float(record["window_length"] or record["event_time"]["mean_interval"])
    for event in events:
        times = [] if event.time is None else [event.time, event.detail.get("start_time")]
        stored = StoredEvent(
            event=msgspec.Raw(msgspec.msgpack.encode(event)),
            number=event.case if lacks_rows and event.case is not None else max(row_number, 0),
            interval=interval if math.isfinite(interval) else 0.0,
            times=[time for time in dict.fromkeys(times) if time is not None],
            is_fault=event.kind not in INFORMATIONAL_KINDS,
        )
        history.add_event(stream, stored)
