"""A file's series under their live names, merged into one sequence of records in order of time.

An export lists one series after another, and often one field a row. A temporary SQLite database
sorts the rows, so the file may be larger than memory.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import batched, groupby, pairwise, repeat
from operator import itemgetter
from typing import Any, Final, NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError, StreamerError
from streamer.core.record_batch import RecordBatch
from streamer.core.records import build_time_field, make_portable
from streamer.core.rejections import RejectionKey
from streamer.core.suggestions import suggest_names
from streamer.core.timestamps import MAX_LIKELY_EPOCH, MIN_LIKELY_EPOCH, find_zone, parse_times
from streamer.core.values import format_identifier
from streamer.files.chunks import TableChunk
from streamer.files.series_rows import NumberedRows, SeriesReader, SeriesShape, find_time_name
from streamer.files.stream_naming import Labels, StreamNaming, expand_labels
from streamer.streams.origin import Origin

_BATCH_RECORDS: Final = 4096
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class NamedRecords(NamedTuple):
    batch: RecordBatch
    origins: list[Origin]
    """By each record's route index."""

    @property
    def row_count(self) -> int:
        return len(self.batch)


@dataclass(slots=True, eq=False)
class _Series:
    """How the rows of one `SeriesShape` become records."""

    index: int
    labels: Labels
    origin: Origin
    options: StreamOptions
    cells: dict[str, int]
    """By a field's new name, its index in a row."""
    time_name: str | None
    first_time: float = math.inf
    last_time: float = -math.inf
    last_ambiguous_times: dict[str | None, float] = field(default_factory=dict)
    """By the value of `--key`, the last of the local times that occur twice."""

    @property
    def reads_joins(self) -> bool:
        targets = self.options.target
        return bool(self.options.join) and not (targets and self.cells.keys().isdisjoint(targets))


class SortedRecords:
    """After `add_chunks`, it can be iterated any number of times."""

    def __init__(
        self, database: sqlite3.Connection, file_name: str, settings: Settings, naming: StreamNaming
    ) -> None:
        self.reader = SeriesReader(file_name, settings, naming.label_names)
        self.field_names: dict[str, None] = {}
        """The new names of all fields."""
        self.original_names: dict[str, None] = {}
        self._database, self._settings, self._naming = database, settings, naming
        self._series: dict[SeriesShape, _Series] = {}
        self._missing_label: tuple[str, list[str]] | None = None
        database.execute("CREATE TABLE rows (time, rank, number, series, data)")

    def add_chunks(self, chunks: Iterable[TableChunk | list[Envelope]]) -> None:
        """Read all of `chunks`. Raises InputError if the names do not suit them."""
        for chunk in chunks:
            for shape, rows in self.reader.group_rows(chunk).items():
                if series := self._series.get(shape) or self._add_series(shape):
                    entries = self._convert_rows(series, rows)
                    self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", entries)
                else:
                    key = RejectionKey(shape.topic, None, "no_stream_name")
                    self.reader.rejections[key] += len(rows)
        if self._missing_label and not self._series:
            name, known = self._missing_label
            raise InputError(f"No row has a value for {{{name}}}. {suggest_names(name, known)}")
        self._check_collisions()

    def _add_series(self, shape: SeriesShape) -> _Series | None:
        naming, labels = self._naming, expand_labels(dict(shape.labels))
        try:
            default = Origin("", shape.topic, shape.series)
            origin = naming.build_origin(default, labels, self._settings)
            renamed = [name and naming.rename_field(name, labels) for name in shape.names]
        except KeyError as error:
            self._missing_label = (
                error.args[0],
                list(labels | dict.fromkeys(filter(None, shape.names))),
            )
            return None
        options = self._settings.get_topic_options(origin.topic)
        named, cells = options.get_field_names(), dict[str, int]()
        for index, (old, new) in enumerate(zip(shape.names, renamed, strict=True)):
            self.original_names |= dict.fromkeys(naming.list_original_names(old, labels))
            is_label = old in dict(shape.labels) and old not in naming.renames and old not in named
            if new and not is_label and cells.setdefault(new, index) != index:
                raise InputError(f"--rename gives two fields the name {new!r}.")
        if (time_name := find_time_name(tuple(cells), options.time)) and options.time:
            cells[options.time], time_name = cells.pop(time_name), options.time
        self.field_names |= dict.fromkeys(cells)
        if options.key in cells and origin.series.startswith(f"{options.key}="):
            origin = Origin(origin.source, origin.topic)  # Routing adds the key to the name.
        if options.ignore:
            cells, time_name = {}, None
        series = _Series(len(self._series), labels, origin, options, cells, time_name)
        return self._series.setdefault(shape, series)

    def _convert_rows(self, series: _Series, rows: NumberedRows) -> Iterator[tuple[Any, ...]]:
        """Return the database rows for `rows`. SQLite stores a time of NaN as NULL."""
        numbers, table = zip(*rows, strict=True)
        columns = {name: list(map(itemgetter(i), table)) for name, i in series.cells.items()}
        times = np.full(len(rows), np.nan)
        if name := series.time_name:
            times = _parse_row_times(series, columns)
            columns[name] = _build_time_cells(columns[name], times, bool(series.options.time))
        values = list(zip(*columns.values(), strict=True)) or [()] * len(rows)
        try:
            data = list(map(_encode, values))
        except OverflowError:
            data = list(map(_encode, map(make_portable, values)))
        if self.reader.is_capture:  # Like rows without a time, its messages keep their order.
            times = np.full(len(rows), np.nan)
        # Of the rows of one time, those that are joined come first.
        ranks = np.where(np.isnan(times), 0, series.reads_joins)
        return zip(times.tolist(), ranks.tolist(), numbers, repeat(series.index), data)

    def _check_collisions(self) -> None:
        """Raise InputError if two series would give one field of one stream at the same time."""
        writers: dict[tuple[Origin, str | None, str], list[_Series]] = {}
        for series in self._series.values():
            key_field = series.options.key or ""
            if key_field in series.cells and key_field not in series.labels:
                continue
            for name in series.cells.keys() - {series.time_name, key_field}:
                key = series.origin, series.labels.get(key_field), name
                writers.setdefault(key, []).append(series)
        for (origin, _, name), group in writers.items():
            for first, second in pairwise(sorted(group, key=lambda series: series.first_time)):
                if first.labels != second.labels and second.first_time <= first.last_time:
                    label = next(
                        label
                        for label in first.labels | second.labels
                        if first.labels.get(label) != second.labels.get(label)
                    )
                    raise InputError(
                        f"Several series would be the field {name!r} of {origin.stream_name} at "
                        f"once. They differ in {label}, so put {{{label}}} in --stream, or give "
                        f"--rename '{self._naming.get_original_name(name)}={{{label}}}'."
                    )

    def __iter__(self) -> Iterator[NamedRecords]:
        for part in batched(self._merge_rows(), _BATCH_RECORDS, strict=False):
            series, records = zip(*part, strict=True)
            batch = RecordBatch(list(records))
            examples = dict(zip(batch.headers["shape"].tolist(), records, strict=True))
            batch.shapes = {shape: tuple(record) for shape, record in examples.items()}
            indices = {entry: index for index, entry in enumerate(dict.fromkeys(series))}
            batch.headers["route_index"] = list(map(indices.__getitem__, series))
            yield NamedRecords(batch, [entry.origin for entry in indices])

    def _merge_rows(self) -> Iterator[tuple[_Series, dict[str, Any]]]:
        """Yield the records in order. Other series' fields of one stream and time are added."""
        all_series = list(self._series.values())
        rows = self._database.execute(
            "SELECT time, series, data FROM rows ORDER BY time, rank, number"
        )
        for time, group in groupby(rows, itemgetter(0)):
            merged: list[tuple[_Series, dict[str, Any]]] = []
            latest: dict[tuple[Origin, Any], dict[str, Any]] = {}
            for _, index, data in group:
                series = all_series[index]
                record = dict(zip(series.cells, _decode(data), strict=True))
                key = series.origin, record.get(series.options.key or "")
                if not record:
                    continue
                if time is None:
                    yield series, record
                elif key in latest and _are_complementary(latest[key], record, series):
                    latest[key] |= record
                else:
                    latest[key] = record
                    merged.append((series, record))
            yield from merged


def _are_complementary(first: dict[str, Any], second: dict[str, Any], series: _Series) -> bool:
    return first.keys() & second.keys() <= {series.time_name, series.options.key}


def _parse_row_times(series: _Series, columns: dict[str, list[Any]]) -> NDArray[np.float64]:
    """Return the time of each row in `columns`, or NaN, and extend the period of `series`."""
    options = series.options
    cells, keys = columns[series.time_name or ""], columns.get(options.key or "")
    times, repeats = np.array(parse_times(cells, find_zone(options.timezone), bool(options.time)))
    # When summer time ends, a local time that is not after the previous one is the repeat.
    for index in np.flatnonzero(times < repeats).tolist():
        key = format_identifier(keys[index]) if keys else None
        previous = series.last_ambiguous_times.get(key, -math.inf)
        if times[index] <= previous < repeats[index]:
            times[index] = repeats[index]
        series.last_ambiguous_times[key] = times[index]
    series.first_time = np.fmin.reduce(times, initial=series.first_time)
    series.last_time = np.fmax.reduce(times, initial=series.last_time)
    return cast(NDArray[np.float64], times)


def _build_time_cells(cells: list[Any], times: NDArray[np.float64], any_number: bool) -> list[Any]:
    """Return `times` as the pipeline reads them, with the one of `cells` in place of NaN."""
    values: list[Any] = times.tolist()
    is_epoch = (times >= MIN_LIKELY_EPOCH) & (times < MAX_LIKELY_EPOCH)
    for index in np.flatnonzero(np.isnan(times) if any_number else ~is_epoch).tolist():
        time = values[index]
        values[index] = cells[index] if math.isnan(time) else build_time_field(time)["time"]
    return values


@contextmanager
def open_sorted_records(
    file_name: str, settings: Settings, naming: StreamNaming
) -> Iterator[SortedRecords]:
    """Yield an empty `SortedRecords` for the file `file_name`, and delete its database after."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield SortedRecords(database, file_name, settings, naming)
    except sqlite3.OperationalError as error:
        raise StreamerError(
            f"Cannot sort {file_name}: {error}. It needs free space in TMPDIR."
        ) from None
