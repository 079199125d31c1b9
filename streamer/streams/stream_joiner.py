"""`--join` and `--future-inputs`: connects streams to the series that they write and read."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.field_names import is_sequence_name
from streamer.core.records import Names
from streamer.core.timestamps import parse_duration
from streamer.streams.join_rules import find_future_fields, is_joined_by, list_joining_options
from streamer.streams.join_series import (
    AFTER_CASES,
    AFTER_DURATION,
    AFTER_ROWS,
    AT_ORIGIN,
    JOIN_OUTPUT,
    JOINED_INPUT,
    MAX_SUPPLIERS,
)
from streamer.streams.join_table import MAX_SERIES, JoinSeries, JoinTable
from streamer.streams.origin import Origin
from streamer.streams.schema import is_time_name
from streamer.streams.stream import Stream

type _FutureInput = tuple[str, int | str, int, float, list[JoinSeries]]
"""A name, the only horizon that reads it, a mode, an offset, and the series to read."""


class _Selection(NamedTuple):
    """The series that one value of `--join` selects. Each field has an element for each."""

    series: list[JoinSeries]
    stream_keys: NDArray[np.object_]
    input_names: NDArray[np.object_]
    addresses: NDArray[np.int64]


class StreamJoiner:
    def __init__(self, settings: Settings) -> None:
        self.table = JoinTable()
        self.joining_options = list_joining_options(settings)
        self.is_collecting = False
        """Whether records only fill `table` with their future inputs, for `preload_series`."""
        self.refused_name: str | None = None
        """A field that was not joined because `table` is full."""
        self._settings = settings
        self._preloaded: dict[str, dict[str, JoinSeries]] = {}
        """By stream name and field."""
        self._table_readers: set[str] = set()
        """The keys of the streams that are attached to a preloaded series."""
        self._selections: dict[Names, _Selection] = {}
        """By the value of `--join`. It is cleared when `table` gains a series."""
        self._suppliers: dict[tuple[Names, str], list[JoinSeries]] = {}
        """By the value of `--join` and a future input. It is cleared with `_selections`."""
        self._preloaded_suppliers: dict[tuple[Names, str], list[JoinSeries]] = {}

    def load_state(self, data: bytes) -> None:
        """Restore the table from `data`, less the series that the settings no longer join."""
        self.table.load_state(data)
        self.table.remove_series(lambda series: not self.is_source(series.origin))
        for series in self.table.series.values():
            series.record["is_future"] = series.field in self.find_future_fields(series.origin)

    def preload_series(self, collected: Iterable[JoinSeries], streams: Iterable[Stream]) -> None:
        """Read future inputs from `collected`, the whole columns of the coming table.

        `streams` are those in memory.
        """
        for series in collected:
            series.record["last_index"] = -1
            self._preloaded.setdefault(series.origin.stream_name, {})[series.field] = series
        self._preloaded_suppliers.clear()
        for stream in streams:
            stream.clear_encoders()
            self.attach_inputs(stream)

    def is_source(self, origin: Origin) -> bool:
        """Return whether the settings join the stream of `origin` to any stream."""
        return any(is_joined_by(options, origin) for options in self.joining_options)

    def find_future_fields(self, origin: Origin) -> frozenset[str]:
        """Return the fields of the stream of `origin` that are future inputs, if it has them."""
        own = self._settings.get_topic_options(origin.topic)
        return frozenset(
            field
            for options in self.joining_options
            if options is own or is_joined_by(options, origin)
            for name in options.future_inputs
            for field in find_future_fields(name, origin, own.target)
        )

    def assign_roles(self, stream: Stream) -> None:
        """Tell the new `stream` which of its fields others read, before its state is restored."""
        if self.joining_options and not stream.options.id:
            stream.schema.is_join_source = self.is_source(stream.origin)
            stream.schema.future_fields = self.find_future_fields(stream.origin)
            stream.state.record["has_named_targets"] = bool(stream.options.target)
            stream.state.record["only_writes_samples"] = self.is_collecting

    def attach_outputs(self, stream: Stream, columns: Names) -> bool:
        """Give a series to each of `columns` of `stream` that needs one. True if any is new."""
        schema, state, series_count = stream.schema, stream.state, len(self.table.series)
        if stream.key in self._table_readers:
            state.record["has_read_later_rows"] = True
        if not (schema.is_join_source or schema.future_fields):
            return False
        preloaded = self._preloaded.get(stream.origin.stream_name, {})
        for name in columns:
            series = self._get_series(stream, name) if self._should_join(stream, name) else None
            if series or name in preloaded:
                if len(state.arrays.get("join_outputs", ())) < len(state.field_names):
                    state.arrays.setdefault("join_outputs", np.zeros(0, JOIN_OUTPUT))
                    state.resize_array("join_outputs", len(state.field_names))
                addresses = (s.address if s else 0 for s in (series, preloaded.get(name)))
                state.arrays["join_outputs"][state.field_indices[name]] = tuple(addresses)
        return len(self.table.series) > series_count and not self.is_collecting

    def _should_join(self, stream: Stream, name: str) -> bool:
        schema = stream.schema
        # A class code means nothing to another stream, except that of on and off.
        if (field := schema.fields.get(name)) is None or field.kind not in ("number", "switch"):
            return False
        if name in schema.future_fields:
            return schema.is_join_source or self.is_collecting
        is_clock = field.is_clock or is_sequence_name(name) or is_time_name(name)
        return schema.is_join_source and not (is_clock or self.is_collecting)

    def _get_series(self, stream: Stream, field: str) -> JoinSeries | None:
        if (series := self.table.series.get((stream.key, field))) is None:
            series = JoinSeries(stream.key, field, stream.origin)
            if len(self.table.series) >= MAX_SERIES and not self.is_collecting:
                self.refused_name = series.input_name
                return None
            series.record["is_future"] = field in stream.schema.future_fields
            self.table.series[stream.key, field] = series
            self._selections.clear()
            self._suppliers.clear()
        return series

    def trim_series(self, stream: Stream) -> Iterator[tuple[str, int]]:
        """Make room in the full series of `stream`. Yield each field that lost future samples."""
        for name in stream.state.field_names:
            series = self.table.series.get((stream.key, name))
            if series is None or series.record["count"] < series.capacity:
                continue
            if self.is_collecting:
                series.replace_samples(series.samples, 2 * series.capacity)
            elif lost_count := self.table.trim_series(series):
                yield name, lost_count

    def attach_inputs(self, stream: Stream) -> bool:
        """Give `stream` a column for each series that it reads. Return whether they changed."""
        options, state = stream.options, stream.state
        if self.is_collecting or not (options.join or options.future_inputs):
            return False
        selection, future = self._select_series(options), list(self._list_future_inputs(stream))
        is_other = selection.stream_keys != stream.key
        names = selection.input_names[is_other].tolist()
        horizons, ordinary_count = dict.fromkeys(names), len(names)
        names += [name for name, *_ in future]
        entries = np.zeros(len(names), JOINED_INPUT)
        entries["mode"] = AT_ORIGIN
        entries["series"][:ordinary_count, 0] = selection.addresses[is_other]
        for index, (name, horizon, mode, offset, suppliers) in enumerate(future, ordinary_count):
            horizons[name] = horizon
            entries[index] = 0, mode, offset, 0, _list_addresses(suppliers)
        state.add_fields(names)
        entries["field"] = list(map(state.field_indices.__getitem__, names))
        max_age = parse_duration(options.join_max_age) if options.join_max_age else math.nan
        entries["max_age"] = max_age
        state.attach_array("joined_inputs", entries)
        previous_count, stream.schema.joined_inputs = len(stream.schema.joined_inputs), horizons
        return len(horizons) != previous_count

    def _select_series(self, options: StreamOptions) -> _Selection:
        if options.join not in self._selections:
            selected = [s for s in self.table.series.values() if is_joined_by(options, s.origin)]
            self._selections[options.join] = _Selection(
                selected,
                np.array([series.stream_key for series in selected], object),
                np.array([series.input_name for series in selected], object),
                np.array([series.address for series in selected], np.int64),
            )
        return self._selections[options.join]

    def _list_future_inputs(self, stream: Stream) -> Iterator[_FutureInput]:
        for name in stream.options.future_inputs:
            own_column = self._preloaded.get(stream.origin.stream_name, {}).get(name)
            suppliers = [own_column] if own_column else self._find_preloaded(stream, name)
            if suppliers:
                self._table_readers.add(stream.key)
            if not (suppliers := suppliers or self.find_suppliers(stream, name)):
                continue
            for horizon in stream.options.horizons:
                if isinstance(horizon, str):
                    mode, offset = AFTER_DURATION, parse_duration(horizon)
                else:
                    counts_rows = own_column and not stream.options.every
                    mode, offset = AFTER_ROWS if counts_rows else AFTER_CASES, horizon
                yield f"{name}[+{horizon}]", horizon, mode, offset, suppliers

    def _find_preloaded(self, stream: Stream, name: str) -> list[JoinSeries]:
        if (key := (stream.options.join, name)) not in self._preloaded_suppliers:
            self._preloaded_suppliers[key] = [
                series
                for fields in self._preloaded.values()
                for series in fields.values()
                if _is_supplier(series, name) and is_joined_by(stream.options, series.origin)
            ]
        return self._preloaded_suppliers[key]

    def find_suppliers(self, stream: Stream, name: str) -> list[JoinSeries]:
        """Return the series from which `stream` takes its future input `name` on a live feed."""
        if (key := (stream.options.join, name)) not in self._suppliers:
            selected = self._select_series(stream.options).series
            self._suppliers[key] = [series for series in selected if _is_supplier(series, name)]
        return self._suppliers[key]


def _is_supplier(series: JoinSeries, name: str) -> bool:
    is_future = bool(series.record["is_future"])
    return is_future and series.field in find_future_fields(name, series.origin, ())


def _list_addresses(suppliers: list[JoinSeries]) -> list[int]:
    return ([series.address for series in suppliers] + [0] * MAX_SUPPLIERS)[:MAX_SUPPLIERS]
