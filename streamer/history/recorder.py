"""Receives a pipeline's rows, outcomes and events, and keeps them until the store takes them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Final

import numpy as np

from engine import get_owners
from engine.jit import Floats, Integers, Record, Records
from streamer.config.horizons import convert_horizon
from streamer.history.capture import (
    DONE,
    FLUSH_LOG,
    MAX_ENTRY_LENGTH,
    MODEL_PRECISIONS,
    capture_outcomes,
    capture_rows,
)
from streamer.history.catalog import Catalog, StoredEvent
from streamer.history.log import AXIS_COUNT, GROUP_SIZE, MAX_FIELDS, gather_series
from streamer.history.query import SeriesReader
from streamer.history.series import Series
from streamer.history.sources import SourceTable
from streamer.history.store import HistoryStore
from streamer.streams.model_group import get_model_group
from streamer.streams.row_buffer import RowBuffer
from streamer.streams.stream import Stream
from streamer.streams.target_model import TargetModel

_MIN_LOG_LENGTH, _MAX_LOG_LENGTH = 64 << 10, 2 << 20
_LOG_LENGTH_PER_SOURCE: Final = 256 << 10
"""A short log is quick to search, and a long one is flushed less often."""
_MEMORY_BYTES_PER_VALUE: Final = 256
"""A flush needs about four times the memory of the log, so it stays within an eighth."""
_MAX_WAITING_EVENTS: Final = 10_000
_NO_ENTRIES: Final = np.zeros((0, 1, AXIS_COUNT))


class HistoryRecorder:
    def __init__(self, store: HistoryStore, memory_bytes: int | None = None) -> None:
        """Record into `store`. A small `memory_bytes` shortens the log."""
        self.store = store
        self._sources = SourceTable()
        length = max((memory_bytes or math.inf) / _MEMORY_BYTES_PER_VALUE, _MIN_LOG_LENGTH)
        self._buffer = np.empty(int(min(length, _MAX_LOG_LENGTH)))
        self._log, self._length = self._buffer[:_LOG_LENGTH_PER_SOURCE], 0
        self._events: dict[str, list[StoredEvent]] = {}
        self._event_count = 0

    def add_rows(self, rows: RowBuffer) -> None:
        """Record `rows`, before they are dispatched."""
        self._run_capture(
            lambda *arguments: capture_rows(rows.address, *arguments),
            lambda index: self._register_stream(
                get_model_group(int(rows.arrays["rows"]["stream"][index])).stream
            ),
        )

    def add_outcomes(self, outcomes: Records, scores: Floats, row_numbers: Integers) -> None:
        """Record `outcomes` with their anomaly `scores`. `row_numbers` is by their position."""
        self._run_capture(
            lambda *arguments: capture_outcomes(outcomes, scores, row_numbers, *arguments),
            lambda index: self._register_model(*get_owners(outcomes[index : index + 1])),
        )

    def _run_capture(
        self, capture: Callable[..., tuple[int, int, int]], register: Callable[[int], object]
    ) -> None:
        index = 0
        while True:
            slots = self._sources.get_slots()
            request, index, self._length = capture(index, slots, self._log, self._length)
            if request == DONE:
                return
            if request == FLUSH_LOG:
                self._flush_log()
            else:
                register(index)
                self.store.blobs.stage_blobs()

    def add_readings(self, stream: Stream, readings: Mapping[str, float], time: float) -> None:
        """Record `readings` by field name as a row of `stream` at `time`. It serves `--id`."""
        state, source = stream.state, self._sources.get_source(stream.state.address)
        state.add_fields(tuple(readings))
        if source is None or len(columns := self._get_columns(stream)) < len(state.field_names):
            source, columns = self._register_stream(stream), self._get_columns(stream)
        if self._length + MAX_ENTRY_LENGTH > len(self._log):
            self._flush_log()
        _, _, _, series_id, row_number, width, _ = source.item()
        values = [time, row_number, *[math.nan] * (width - AXIS_COUNT)]
        for name, value in readings.items():
            if (column := columns[state.field_indices[name]]) >= 0:
                values[column] = value
        entry, source["row_number"] = [series_id, width, *values], row_number + 1
        self._log[self._length : self._length + len(entry)] = entry
        self._length += len(entry)

    def _get_columns(self, stream: Stream) -> list[int]:
        return self._sources.get_columns(stream.state.address)

    def add_event(self, stream: Stream, event: StoredEvent) -> None:
        """Record `event` of `stream`."""
        self._events.setdefault(stream.key, []).append(event)
        self._event_count += 1
        if self._event_count >= _MAX_WAITING_EVENTS:
            self._flush_log()

    def _open_catalog(self, key: str) -> Catalog:
        return self.store.find_catalog(key) or Catalog(self.store.create_series(key))

    def _register_stream(self, stream: Stream) -> Record:
        state, catalog = stream.state, self._open_catalog(stream.key)
        names = list(dict.fromkeys([*catalog.fields, *state.field_names]))[:MAX_FIELDS]
        if names != catalog.fields or not names:
            catalog.fields = names
            self.store.save_catalog(stream.key, catalog)
        columns = {name: column for column, name in enumerate(names, AXIS_COUNT)}
        is_new = self._sources.get_source(state.address) is None
        indices = [columns.get(name, -1) for name in state.field_names]
        source = self._add_source(stream, state.address, catalog.series_id, indices)
        source["width"] = AXIS_COUNT + len(names)
        if is_new:
            source["row_number"] = _count_rows(stream)
        return source

    def _register_model(self, target_model: TargetModel) -> None:
        key, model = target_model.stream.key, target_model.model
        catalog, horizon = self._open_catalog(key), get_horizon_name(target_model)
        series_ids = catalog.model_series.setdefault(target_model.target, {})
        if horizon not in series_ids:
            series_ids[horizon] = self.store.create_series(key, MODEL_PRECISIONS)
            self.store.save_catalog(key, catalog)
        source = self._add_source(model, model.address, series_ids[horizon], [])
        source["is_class"] = target_model.labels is not None

    def _add_source(
        self, owner: object, address: int, series_id: int, columns: list[int]
    ) -> Record:
        source = self._sources.add_source(owner, address, columns)
        source["series_id"] = series_id
        self._log = self._buffer[: max(len(self._log), len(self._sources) * _LOG_LENGTH_PER_SOURCE)]
        return source

    def _flush_log(self) -> None:
        for _ in self._write_log():
            self.store.blobs.stage_blobs()

    def _write_log(self) -> Iterator[None]:
        """The events go first, since they decide which entries stay."""
        events, self._events, self._event_count = self._events, {}, 0
        for key, stream_events in events.items():
            catalog = self._open_catalog(key)
            catalog.events += stream_events
            self.store.save_catalog(key, catalog)
            yield
        log, self._length = self._log[: self._length], 0
        if len(log):
            yield from self.store.write_log(log)

    @property
    def unsaved_bytes(self) -> int:
        """The estimated size of what the next checkpoint would store."""
        return 4 * self._length + self.store.blobs.unsaved_bytes

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield the key and the data of each blob that a checkpoint must write."""
        for _ in self._write_log():
            pass
        return self.store.iterate_changes()

    def find_catalog(self, stream: Stream) -> Catalog | None:
        """Return the catalog of `stream`, with the events that have not been stored yet."""
        if catalog := self.store.find_catalog(stream.key):
            catalog.events += self._events.get(stream.key, ())
        return catalog

    def open_series(self, series_id: int) -> SeriesReader:
        """Return a reader of `series_id` as it is now. It is valid until more is recorded."""
        return SeriesReader(Series(self.store.blobs, series_id), self._gather_latest(series_id))

    def open_reduced_series(self, series_id: int, catalog: Catalog, capacity: int) -> SeriesReader:
        """Like `open_series`, for a copy trimmed to `capacity` around the events of `catalog`."""
        series = Series(self.store.blobs.create_overlay(), series_id)
        series.append_entries(self._gather_latest(series_id), capacity)
        series.trim_chunks(capacity, cache(catalog.get_fault_positions))
        return SeriesReader(series, _NO_ENTRIES)

    def _gather_latest(self, series_id: int) -> Floats:
        logs = [*self.store.read_segments(series_id // GROUP_SIZE), self._log[: self._length]]
        return gather_series(logs, series_id, 1).get(series_id, _NO_ENTRIES)


def get_horizon_name(target_model: TargetModel) -> str:
    """Return the key of `target_model` among the series of its target."""
    return repr(convert_horizon(target_model.horizon))


def _count_rows(stream: Stream) -> int:
    """Under `--id`, rows bypass the stream's counter, and each is a case or a pending one."""
    if not stream.options.id:
        return int(stream.state.record["row_count"])
    models = get_model_group(stream.state.address).targets.values()
    return len(stream.pending_predictions) + sum(entry.model.case_count for entry in models)
