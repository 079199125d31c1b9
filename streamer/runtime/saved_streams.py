"""The streams in a recovered store: list, export, import and reset them."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
lazy from paho.mqtt.client import topic_matches_sub

from engine import Model, collect_metrics, decode_monitors
from streamer.config.horizons import format_horizons
from streamer.config.limits import Limits
from streamer.core.errors import InputError
from streamer.core.rejections import MAX_NAME_SHOWN
from streamer.core.suggestions import suggest_names
from streamer.core.timestamps import format_time
from streamer.history.store import HistoryStore
from streamer.pipeline.state import (
    DEFERRED_KEY,
    JOINED_SERIES_KEY,
    JOINS_KEY,
    PIPELINE_KEY,
    PipelineState,
)
from streamer.runtime.state_format import register_schema
from streamer.storage.checkpoints import STAGING_BYTES
from streamer.storage.database import StoreError
from streamer.storage.export_file import ExportRecord, SchemaRecord, StreamRecord, encode_export
from streamer.storage.store import Store
from streamer.streams.deferred_streams import DeferredStreams
from streamer.streams.join_index import JoinIndex
from streamer.streams.join_table import JoinTable
from streamer.streams.registry import STREAM_PREFIX
from streamer.streams.serialization import SavedStream, load_models, read_stream


def select_streams(
    store: Store, patterns: Sequence[str], include_deferred: bool = False
) -> list[str]:
    """Return the streams in `store` that `patterns` name or match as filters. Empty selects all.

    With `include_deferred`, that covers the new streams that have no models yet.
    """
    keys = store.checkpoints.keys()
    names = [key.removeprefix(STREAM_PREFIX) for key in keys if key.startswith(STREAM_PREFIX)]
    if include_deferred:
        names += _load_deferred_streams(store)
    selected = set() if patterns else set(names)
    for pattern in patterns:
        matches = (
            [pattern] if pattern in names else [n for n in names if topic_matches_sub(pattern, n)]
        )
        if not matches:
            hint = suggest_names(pattern, names) if names else "None is saved."
            raise InputError(f"No saved stream matches {pattern!r}. {hint}")
        selected.update(matches)
    return sorted(selected)


def _load_deferred_streams(store: Store) -> DeferredStreams:
    deferred = DeferredStreams(Limits())
    if data := store.checkpoints.get(DEFERRED_KEY):
        deferred.load_state(data)
    return deferred


def describe_streams(store: Store, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield one row for each target of the streams `names` in `store`."""
    for stream in _read_streams(store, names):
        saved, models = _decode_stream(stream)
        for (target, entry), row in zip(
            saved.targets.items(), collect_metrics(models), strict=True
        ):
            yield {
                "stream": stream.name,
                "target": target,
                "cases": int(row["cases"]),
                "horizons": format_horizons(saved.options.horizons),
                "last_message": format_time(saved.last_arrival),
                "bytes": len(entry.model),
            }


def export_streams(store: Store, names: Sequence[str]) -> Iterator[bytes]:
    """Yield the chunks of an export file with the streams `names` of `store`."""
    return _encode_with_schemas(store, _read_streams(store, names))


def export_quarantined(store: Store, number: int) -> Iterable[bytes]:
    """Return the chunks of quarantine entry `number`: a stream's export, or a message's payload."""
    if (item := store.quarantine.get_item(number)) is None:
        raise InputError(f"Nothing is kept aside under the number {number}.")
    key, data = item
    if key.startswith(STREAM_PREFIX):
        return _encode_with_schemas(store, [StreamRecord(key.removeprefix(STREAM_PREFIX), data)])
    return [data]


def import_streams(store: Store, records: Iterable[ExportRecord], path: str) -> tuple[int, int]:
    """Add `records`, from the file `path`, to `store`: every stream, or none if one is invalid.

    Returns the number of streams imported, and the number of those that replaced another.
    """

    def store_schemas() -> Iterator[StreamRecord]:
        for record in records:
            if isinstance(record, SchemaRecord):
                register_schema(record.data, path)
                store.database.add_blob_schema(record.data)
            else:
                yield record

    return _replace_streams(store, store_schemas(), "an import replaced it")


def reset_streams(store: Store, names: Sequence[str]) -> None:
    """Move the streams `names` of `store` to quarantine."""
    _replace_streams(store, (StreamRecord(name, b"") for name in names), "it was reset")


def clear_quarantine(store: Store) -> None:
    """Delete the quarantine of `store`, and erase all deleted data from its files."""
    store.quarantine.delete_entries()
    _replace_streams(store, [], "")  # The next start measures the store again.
    try:
        store.database.erase_deleted_data()
    except StoreError as error:
        raise StoreError(
            f"{error} The entries are deleted, but their bytes remain until this command succeeds. "
            "It needs free space for a copy of the store, both beside it and in TMPDIR."
        ) from None


def _replace_streams(store: Store, streams: Iterable[StreamRecord], reason: str) -> tuple[int, int]:
    """Commit `streams` as one checkpoint. Empty data deletes a stream."""
    checkpoints = store.checkpoints
    data = checkpoints.get(PIPELINE_KEY)
    pipeline_state = msgspec.msgpack.decode(data, type=PipelineState) if data else PipelineState()
    last_arrivals = pipeline_state.stream_index.active
    blobs: list[tuple[str, bytes]] = []
    deferred = _load_deferred_streams(store)
    pipeline_state.stream_index.stored_bytes = None
    seen_names: set[str] = set()
    replaced_count = unstaged_bytes = 0
    deleted: dict[str, str | None] = {}
    for stream in streams:
        key = STREAM_PREFIX + stream.name
        last_arrivals.pop(stream.name, None)
        if stream.data:
            arrival = _decode_stream(stream)[0].last_arrival
            last_arrivals[stream.name] = 0.0 if math.isnan(arrival) else arrival
        previous_data = checkpoints.get(key)
        new_stream = deferred.pop_stream(stream.name)
        if not stream.data:
            deleted[stream.name] = (
                new_stream.origin.topic if new_stream else _find_topic(previous_data)
            )
        if previous_data not in (None, stream.data) and stream.name not in seen_names:
            checkpoints.quarantine_committed(key, reason)
            replaced_count += 1
        seen_names.add(stream.name)
        blobs.append((key, stream.data))
        unstaged_bytes += len(stream.data)
        if unstaged_bytes >= STAGING_BYTES:
            checkpoints.stage_blobs(blobs)
            blobs, unstaged_bytes = [], 0
    _remove_references(pipeline_state, deleted)
    (history := HistoryStore(checkpoints, lambda: math.inf)).remove_streams(deleted)
    blobs += history.iterate_changes()
    if deleted and (data := checkpoints.get(JOINS_KEY)):
        joins = JoinIndex(sys.maxsize, math.inf)
        joins.load_state(data)
        joins.remove_streams(deleted)
        blobs.append((JOINS_KEY, joins.dump_state()))
    if deleted and (data := checkpoints.get(JOINED_SERIES_KEY)):
        table = JoinTable()
        table.load_state(data)
        table.remove_series(lambda series: series.stream_key in deleted)
        blobs.append((JOINED_SERIES_KEY, table.dump_state()))
    if deferred.is_changed:
        blobs.append((DEFERRED_KEY, deferred.dump_state()))
    blobs.append((PIPELINE_KEY, msgspec.msgpack.encode(pipeline_state)))
    store.commit_checkpoint(blobs, store.journal.checkpointed_entry, store.read_settings())
    return len(seen_names), replaced_count


def _find_topic(data: bytes | None) -> str | None:
    """Return the topic of the stream in `data`, unless it is missing or damaged."""
    try:
        return read_stream(data or b"").origin.topic
    except ValueError:
        return None


def _remove_references(state: PipelineState, deleted: dict[str, str | None]) -> None:
    """Remove from `state` what names the streams in `deleted`, which maps keys to topics."""
    index = state.stream_index
    names = {*deleted, *(f"{index.first_source}/{key}" for key in deleted)}
    topics = {(topic or key)[:MAX_NAME_SHOWN] for key, topic in deleted.items()}
    index.windowed = {key: None for key in index.windowed if key not in deleted}
    state.events = [event for event in state.events if event.stream not in names]
    state.recent_rejections = [r for r in state.recent_rejections if r["topic"] not in topics]


def _read_streams(store: Store, names: Sequence[str]) -> Iterator[StreamRecord]:
    for name in names:
        yield StreamRecord(name, store.checkpoints.get(STREAM_PREFIX + name) or b"")


def _encode_with_schemas(store: Store, streams: Iterable[StreamRecord]) -> Iterator[bytes]:
    return encode_export(chain(map(SchemaRecord, store.database.list_blob_schemas()), streams))


def _decode_stream(stream: StreamRecord) -> tuple[SavedStream, list[Model]]:
    try:
        saved = read_stream(stream.data)
        if saved.monitors is not None:
            decode_monitors(saved.monitors)
        return saved, list(load_models(saved)[1].values())
    except ValueError as error:
        raise InputError(f"Cannot read the stream {stream.name!r}: {error}.") from None
