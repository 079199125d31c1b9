"""All series of a pipeline, within one budget of bytes.

A series is costly to update, so the log entries of a group of series wait in the store, as
segments, until they are enough to be worth it. Then the group is compacted into its series.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Final

import msgspec
import numpy as np

from engine.jit import Floats
from streamer.history.blobs import BlobBuffer, BlobStore
from streamer.history.catalog import Catalog
from streamer.history.log import GROUP_SIZE, gather_series, partition_log
from streamer.history.series import FAN_OUT, Count, Head, Positions, Series, log_damage

DEFAULT_CAPACITY: Final = 4096
_INDEX: Final = "index"
_MAX_SEGMENTS: Final = 32
_SEGMENT_BYTES_PER_SERIES: Final = 20 << 10
_SEGMENT_BUDGET_DIVISOR: Final = 4
_CAPACITY_STEP: Final = 0.8
_LOW_WATER_FRACTION: Final = 0.6


class _Index(msgspec.Struct):
    capacity: Count
    sizes: list[Count] = []
    """By series id, its stored bytes. A stream's catalog counts with the series of its rows."""
    trimmed_to: list[Count] = []
    """By series id, the capacity at its last trim."""
    segment_sizes: dict[Count, list[Count]] = {}
    """By group."""


class HistoryStore:
    def __init__(
        self, store: BlobStore, get_budget: Callable[[], float], capacity: int = DEFAULT_CAPACITY
    ) -> None:
        """Open the history in `store`. `get_budget` gives the bytes that it may take.

        `capacity` is the most summaries that a level keeps. It is lowered to meet the budget.
        """
        self.blobs, self._get_budget, self._max_capacity = BlobBuffer(store), get_budget, capacity
        self._index, self._is_changed = _Index(capacity), False
        try:
            if data := self.blobs.get_blob(_INDEX):
                index = msgspec.msgpack.decode(data, type=_Index)
                if len(index.sizes) != len(index.trimmed_to):
                    raise ValueError("the lists of the index differ in length")
                self._index = index
        except ValueError as error:
            log_damage(error)
        self._index.capacity = min(self._index.capacity, capacity)

    @property
    def size(self) -> int:
        """The bytes of all stored blobs."""
        return sum(self._index.sizes) + self._count_segment_bytes()

    def create_series(self, stream_key: str, precisions: bytes = b"") -> int:
        """Add an empty series of the stream `stream_key` with `precisions`. Return its id."""
        index, self._is_changed = self._index, True
        series = Series(self.blobs, len(index.sizes), Head(stream_key, precisions))
        index.sizes.append(series.save_head())
        index.trimmed_to.append(0)
        return len(index.sizes) - 1

    def find_catalog(self, stream_key: str) -> Catalog | None:
        """Return the catalog of the stream `stream_key`, if it has a history."""
        try:
            if data := self.blobs.get_blob(f"stream/{stream_key}"):
                catalog = msgspec.msgpack.decode(data, type=Catalog)
                if max(catalog.list_series()) >= len(self._index.sizes):
                    raise ValueError(f"the catalog of {stream_key} names an unknown series")
                return catalog
        except ValueError as error:
            log_damage(error)
        return None

    def save_catalog(self, stream_key: str, catalog: Catalog) -> None:
        """Store `catalog` for the stream `stream_key`, less the events that the budget excludes."""
        catalog.trim_events(self._index.capacity)
        name, data = f"stream/{stream_key}", msgspec.msgpack.encode(catalog)
        self._add_size(catalog.series_id, len(data) - len(self.blobs.get_blob(name)))
        self.blobs.put_head(name, data)

    def _add_size(self, series_id: int, size: int) -> None:
        sizes, self._is_changed = self._index.sizes, True
        sizes[series_id] = max(sizes[series_id] + size, 0)

    def write_log(self, log: Floats) -> Iterator[None]:
        """Store the entries of `log`, and meet the budget. Yield after each group or series.

        The groups of a busy daemon fill at the same time, so one call compacts only a part of them.
        """
        index, budget = self._index, self._get_budget()
        self._raise_capacity(budget)
        group_count = -(-len(index.sizes) // GROUP_SIZE)
        budget_share = budget / _SEGMENT_BUDGET_DIVISOR / max(group_count, 1)
        parts, remaining_bytes = partition_log(log, group_count), 2 * log.nbytes
        for group in sorted(parts, key=self._measure_segments, reverse=True):
            size, self._is_changed = self._measure_segments(group) + parts[group].nbytes, True
            sizes = index.segment_sizes.setdefault(group, [])
            series_count = min(len(index.sizes) - group * GROUP_SIZE, GROUP_SIZE)
            min_bytes = min(_SEGMENT_BYTES_PER_SERIES * series_count, budget_share)
            if (size >= min_bytes or len(sizes) >= _MAX_SEGMENTS) and remaining_bytes > 0:
                remaining_bytes -= size
                self._compact_group(group, parts[group])
            else:
                data = parts[group].astype("<f8", copy=False).tobytes()
                self.blobs.put_blob(f"log/{group}/{len(sizes)}", data)
                sizes.append(len(data))
            yield
        yield from self._enforce_budget(budget)

    def _measure_segments(self, group: int) -> int:
        return sum(self._index.segment_sizes.get(group, ()))

    def read_segments(self, group: int) -> list[Floats]:
        """Return the logs that wait for the compaction of `group`, oldest first."""
        count = len(self._index.segment_sizes.get(group, ()))
        blobs = (self.blobs.get_blob(f"log/{group}/{number}") for number in range(count))
        return [np.frombuffer(data, "<f8", len(data) // 8).astype(float) for data in blobs]

    def _compact_group(self, group: int, *logs: Floats) -> None:
        index, first_id = self._index, group * GROUP_SIZE
        id_count = max(min(GROUP_SIZE, len(index.sizes) - first_id), 0)
        gathered = gather_series([*self.read_segments(group), *logs], first_id, id_count)
        for series_id, entries in gathered.items():
            series = Series(self.blobs, series_id)
            series.append_entries(entries, index.capacity)
            self._trim_series(series_id, series)
        for number in range(len(index.segment_sizes.pop(group, ()))):
            self.blobs.put_blob(f"log/{group}/{number}", b"")
        self._is_changed = True

    def _trim_series(self, series_id: int, series: Series) -> None:
        load_positions = cache(partial(self._load_positions, series.head.stream_key))
        series.trim_chunks(self._index.capacity, load_positions)
        self._add_size(series_id, series.save_head())
        self._index.trimmed_to[series_id] = self._index.capacity

    def _load_positions(self, stream_key: str) -> Positions:
        return (self.find_catalog(stream_key) or Catalog(0)).get_fault_positions()

    def _raise_capacity(self, budget: float) -> None:
        if self.size < _LOW_WATER_FRACTION * budget:
            capacity = max(int(self._index.capacity / _CAPACITY_STEP), FAN_OUT)
            self._index.capacity = min(capacity, self._max_capacity)

    def _enforce_budget(self, budget: float) -> Iterator[None]:
        """Trim the largest series, with an ever lower capacity, until all fit `budget`."""
        index = self._index
        while (excess := self.size - budget) > 0:
            if self._count_segment_bytes() > budget / 2:
                self._compact_group(max(index.segment_sizes, key=self._measure_segments))
                yield
                continue
            sizes = np.where(np.array(index.trimmed_to) > index.capacity, index.sizes, 0)
            if not sizes.any():
                if not index.capacity:
                    return  # Only heads and catalogs are left.
                index.capacity = int(index.capacity * _CAPACITY_STEP)
            for series_id in np.argsort(-sizes)[: np.count_nonzero(sizes)].tolist():
                excess -= index.sizes[series_id]
                self._trim_series(series_id, series := Series(self.blobs, series_id))
                catalog = self.find_catalog(series.head.stream_key)
                if catalog and catalog.series_id == series_id and catalog.events:
                    self.save_catalog(series.head.stream_key, catalog)
                yield
                if (excess := excess + index.sizes[series_id]) <= 0:
                    break

    def _count_segment_bytes(self) -> int:
        return sum(map(sum, self._index.segment_sizes.values()))

    def remove_streams(self, stream_keys: Iterable[str]) -> None:
        """Stage the deletion of the entries and the events of the streams `stream_keys`."""
        for key in stream_keys:
            catalog = self.find_catalog(key)
            for series_id in catalog.list_series() if catalog else ():
                self._compact_group(series_id // GROUP_SIZE)
                Series(self.blobs, series_id).delete_blobs()
                self._index.sizes[series_id] = self._index.trimmed_to[series_id] = 0
            if catalog:
                self.blobs.put_head(f"stream/{key}", b"")
                self.blobs.stage_blobs()

    def remove_all(self) -> None:
        """Stage the deletion of the whole history, if there is one."""
        if series_ids := range(len(self._index.sizes)):
            self.remove_streams(Series(self.blobs, i).head.stream_key for i in series_ids)
            self.blobs.put_head(_INDEX, b"")
            self.blobs.stage_blobs(is_forced=True)
            self._index, self._is_changed = _Index(self._max_capacity), False

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield the key and the data of each blob that a checkpoint must write."""
        if self._is_changed:
            self.blobs.put_head(_INDEX, msgspec.msgpack.encode(self._index))
            self._is_changed = False
        return self.blobs.iterate_changes()
