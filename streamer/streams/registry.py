"""The streams of a pipeline: in memory, active but in the store, or idle in the store."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Final, Protocol

import msgspec
import structlog

from streamer.config.settings import Settings
from streamer.core.records import MAX_NAME_LENGTH
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import parse_duration
from streamer.streams.footprint import estimate_stream_bytes
from streamer.streams.memory_budget import MemoryBudget
from streamer.streams.model_group import ModelGroup
from streamer.streams.origin import Origin
from streamer.streams.saved_model import SavedModel
from streamer.streams.serialization import dump_stream, read_stream, restore_stream
from streamer.streams.stream import Stream
from streamer.streams.stream_joiner import StreamJoiner

STREAM_PREFIX: Final = "stream/"
"""A stream's blob is stored under this prefix and the stream's key."""
_STAGING_BYTES: Final = 2 << 20
_DISK_BYTES_PER_STORED_BYTE: Final = 2.5
"""The store holds two versions of a stream during a checkpoint, and the journal."""


class CheckpointStore(Protocol):
    """Staged blobs are readable at once, and become durable with the next checkpoint."""

    def get(self, key: str) -> bytes | None: ...
    def stage_blobs(self, blobs: Sequence[tuple[str, bytes]]) -> None: ...
    def quarantine_blob(self, key: str, data: bytes, why: str) -> None: ...
    def discard_uncommitted(self) -> None: ...
    def measure_size(self) -> int: ...


class StreamIndex(msgspec.Struct, forbid_unknown_fields=True):
    """What a checkpoint records about the streams as a whole."""

    active: dict[str, float] = {}
    """The last arrival of each stream that is not idle."""
    windowed: dict[str, None] = {}
    """The streams with `--every`, which the clock must reach even before a message does."""
    next_eviction_time: float = -math.inf
    first_source: str = ""
    """The source whose streams are stored without its name, from when it was the only one."""
    other_sources: list[str] = []
    stored_bytes: int | None = None
    """The estimated size of all streams, idle ones too. None if the store must be measured."""


class StreamRegistry:
    """Opening, finding or resizing a stream may evict any other stream but `pinned_key`."""

    def __init__(
        self,
        settings: Settings,
        saved_models: dict[str, SavedModel],
        store: CheckpointStore | None,
        index: StreamIndex,
        prepare_eviction: Callable[[Sequence[ModelGroup]], Sequence[Any]],
    ) -> None:
        """`prepare_eviction` is called with the groups that are about to leave memory.

        It must process their waiting rows and cases, and return the last figures of each.
        """
        self.groups: dict[str, ModelGroup] = {}
        """The streams in memory, by key."""
        self.pinned_key = ""
        self.notices: deque[str] = deque(maxlen=50)
        self.memory = MemoryBudget(None if store is None else settings.limits.memory_bytes)
        self.joiner = StreamJoiner(settings)
        self._settings = settings
        self._saved_models = saved_models
        self._store = store
        self._index = index
        self._prepare_eviction = prepare_eviction
        self._unloaded = index.active
        self._keys_to_load = deque(index.active)
        self._window_deadlines: dict[str, float] = {}
        """For an evicted stream with `--every`: the time before which no window can close."""
        self._estimated_sizes: dict[str, int] = {}
        self._stored_bytes = index.stored_bytes or 0
        self._idle_seconds = parse_duration(settings.limits.silent_after)
        self._has_several_sources = len(settings.sources) > 1

    def get_key_prefix(self, source: str) -> str:
        """Return what the keys of the streams of `source` start with."""
        index = self._index
        if source != index.first_source and source not in index.other_sources:
            if self._has_several_sources:
                index.other_sources.append(source)
            else:
                index.first_source = source
        return "" if source == index.first_source else f"{source}/"

    @property
    def active_count(self) -> int:
        """The number of streams that are not idle, whether or not they are in memory."""
        return len(self.groups) + len(self._unloaded)

    @property
    def free_disk_bytes(self) -> float:
        """What the streams leave of their share of `disk_bytes`."""
        limit = None if self._store is None else self._settings.limits.disk_bytes
        return max((limit or math.inf) / _DISK_BYTES_PER_STORED_BYTE - self._stored_bytes, 0)

    @property
    def is_disk_full(self) -> bool:
        """Whether the streams have used up `disk_bytes`."""
        return not self.free_disk_bytes

    def has_stream(self, key: str) -> bool:
        """Return whether the stream `key` exists, in memory or in the store."""
        if key in self.groups or key in self._unloaded:
            return True
        return self._store is not None and self._store.get(STREAM_PREFIX + key) is not None

    def check_limits(self, key: str, origin: Origin, spare_count: int = 0) -> None:
        """Raise RejectedInputError if a limit keeps the stream `key` of `origin` from opening.

        The limit on streams may be exceeded by `spare_count`.
        """
        if len(origin.stream_name) > MAX_NAME_LENGTH:
            raise RejectedInputError("name_too_long", origin.key_field)
        other_count = self.active_count - (key in self.groups)
        if key not in self._unloaded and other_count >= self._settings.limits.streams + spare_count:
            raise RejectedInputError("too_many_streams")
        if self.is_disk_full and not self.has_stream(key):
            raise RejectedInputError("disk_limit")

    def open_stream(self, key: str, origin: Origin) -> ModelGroup:
        """Load or create the stream `key`. Raises RejectedInputError past a limit."""
        # A topic of labels is opened for one record. `LabelJoiner` checks any other again.
        self.check_limits(key, origin, int(bool(self._settings.get_topic_options(origin.topic).id)))
        if (group := self.find_stream(key)) is None:
            self.update_size(group := self._add_group(self._create_group(key, origin)))
        return group

    def update_size(self, group: ModelGroup) -> None:
        """Count the size of `group` after a change of its schema, and make room for it."""
        key, size = group.stream.key, estimate_stream_bytes(group.stream.schema)
        growth, self._estimated_sizes[key] = size - self._estimated_sizes.get(key, 0), size
        self._stored_bytes += growth
        self.memory.set_size(key, self.memory.get_size(key) + growth)
        self._make_room(key, 0)

    def discard_if_empty(self, group: ModelGroup) -> bool:
        """Discard `group` if it is empty: topics that give no case must leave nothing behind."""
        if is_discarded := not group.stream.is_restored and group.is_empty:
            self._stored_bytes -= self._estimated_sizes[group.stream.key]
            self._remove_group(group)
            self._deactivate_stream(group.stream.key)
        return is_discarded

    def find_stream(self, key: str) -> ModelGroup | None:
        """Return the stream `key`, loading it from the store if needed."""
        if key in self.groups or self._store is None:
            return self.groups.get(key)
        self._unloaded.pop(key, None)
        self._window_deadlines.pop(key, None)
        self.memory.remove_figures(key)
        if (data := self._store.get(STREAM_PREFIX + key)) is None:
            return None
        self._make_room(key, len(data))
        try:
            group, discarded = self._decode_group(key, data)
        except ValueError as error:
            self._quarantine_blob(key, data, f"its saved state cannot be read ({error})")
            self._store.stage_blobs([(STREAM_PREFIX + key, b"")])
            return None
        if discarded:
            options = ", ".join(sorted({name for names in discarded.values() for name in names}))
            reason = f"a change of {options} ends its {', '.join(discarded)}"
            self._quarantine_blob(key, data, reason)
        size = self._estimated_sizes[key] = estimate_stream_bytes(
            self._add_group(group).stream.schema
        )
        self.memory.set_size(key, max(size, len(data)))
        self._make_room(key, 0)
        return group

    def find_named_stream(self, name: str) -> ModelGroup | None:
        """Return the active stream `name`, or a copy from the store, and change nothing."""
        for key in (name, name.removeprefix(f"{self._index.first_source}/")):
            group = self.groups.get(key)
            if key in self._unloaded and self._store:
                with suppress(ValueError):  # `find_stream` reports it.
                    group = self._decode_group(key, self._store.get(STREAM_PREFIX + key) or b"")[0]
            if group and group.stream.name == name:
                return group
        return None

    def _decode_group(self, key: str, data: bytes) -> tuple[ModelGroup, dict[str, list[str]]]:
        saved = read_stream(data)
        group = self._create_group(key, saved.origin)
        return group, restore_stream(group, saved)

    def _create_group(self, key: str, origin: Origin) -> ModelGroup:
        options, name = self._settings.get_topic_options(origin.topic), origin.stream_name
        if self._has_several_sources:
            first = self._index.first_source
            name = f"{first}/{name}" if first and key == name else key
        saved_model = self._saved_models.get(options.model)
        stream = Stream(key, name, origin, options, self._settings.limits, saved_model)
        self.joiner.assign_roles(stream)
        return ModelGroup(stream)

    def _add_group(self, group: ModelGroup) -> ModelGroup:
        self.groups[group.stream.key] = group
        self.joiner.attach_inputs(group.stream)
        if group.stream.options.every:
            self._index.windowed.setdefault(group.stream.key)
        return group

    def _remove_group(self, group: ModelGroup) -> None:
        del self.groups[group.stream.key], self._estimated_sizes[group.stream.key]
        self.memory.set_size(group.stream.key, 0)
        group.close()

    def load_streams(self, count: int) -> bool:
        """Load up to `count` streams that were active at the checkpoint. True if more remain."""
        keys = self._keys_to_load
        while keys and count:
            if (key := keys.popleft()) not in self._unloaded or key in self.memory.figures:
                continue
            count -= 1
            if (group := self.find_stream(key)) is not None and not _is_routed(group.stream):
                self._evict_groups([group])
                self._deactivate_stream(key)
                self._add_notice(f"The config no longer feeds {key}. Its models stay in the state.")
        return bool(keys)

    def iterate_active_streams(self, is_selected: Callable[[str], bool]) -> Iterator[ModelGroup]:
        """Yield each stream that is not idle and whose key `is_selected`, loading it if needed."""
        keys = filter(is_selected, [*self.groups, *self._unloaded])
        return filter(None, map(self.find_stream, keys))

    def quarantine_stream(self, group: ModelGroup, reason: str) -> None:
        """Preserve a copy of `group` before one of its models is discarded for `reason`."""
        self._quarantine_blob(group.stream.key, dump_stream(group), reason)

    def _quarantine_blob(self, key: str, data: bytes, reason: str) -> None:
        if self._store is None:
            self._add_notice(f"A model of {key} was dropped: {reason}.")
        else:
            self._store.quarantine_blob(STREAM_PREFIX + key, data, reason)
            self._add_notice(f"The saved state of {key} was kept aside: {reason}.")

    def _add_notice(self, notice: str) -> None:
        self.notices.append(notice)
        structlog.get_logger().warning(notice)

    def iterate_windowed_streams(self, now: float) -> Iterator[Stream]:
        """Yield each stream with `--every` that the time `now` may affect, loading it if needed."""
        for key in list(self._index.windowed):
            if now < self._window_deadlines.get(key, -math.inf):
                continue
            if (group := self.find_stream(key)) is None or not group.stream.options.every:
                del self._index.windowed[key]
            else:
                yield group.stream

    def evict_idle_streams(self, now: float) -> None:
        """Deactivate the streams that are idle at `now`, unless that was done recently."""
        period = min(self._idle_seconds / 10, 60)
        if self._store is None or 0 < self._index.next_eviction_time - now <= period:
            return
        self._index.next_eviction_time, cutoff = now + period, now - self._idle_seconds
        self._evict_groups([g for g in self.groups.values() if not g.stream.last_arrival >= cutoff])
        for key in [key for key, time in self._unloaded.items() if not time >= cutoff]:
            self._deactivate_stream(key)

    def _deactivate_stream(self, key: str) -> None:
        for table in (self._unloaded, self._index.windowed, self._window_deadlines):
            table.pop(key, None)
        self.memory.remove_figures(key)

    def _make_room(self, key: str, extra_bytes: int) -> None:
        groups, pinned_keys = self.groups.values(), (key, self.pinned_key)
        self._evict_groups(self.memory.select_victims(groups, pinned_keys, extra_bytes))

    def _evict_groups(self, groups: Sequence[ModelGroup]) -> None:
        """Move `groups` to the store. They stay active."""
        if not groups or self._store is None:
            return
        blobs, size = [], 0
        for group, figures in zip(groups, self._prepare_eviction(groups), strict=True):
            stream = group.stream
            if stream.is_changed:
                blobs.append((STREAM_PREFIX + stream.key, dump_stream(group)))
                size += len(blobs[-1][1])
            self._unloaded[stream.key] = stream.last_arrival
            if stream.options.every:
                self._window_deadlines[stream.key] = _compute_window_deadline(stream)
            if figures is not None:
                self.memory.add_figures(group, figures)
            self._remove_group(group)
            if size >= _STAGING_BYTES or (blobs and group is groups[-1]):
                self._store.stage_blobs(blobs)
                blobs, size = [], 0

    @property
    def unsaved_bytes(self) -> int:
        """The estimated size of the streams that the next checkpoint would store."""
        changed = (key for key, group in self.groups.items() if group.stream.is_changed)
        return sum(map(self.memory.get_size, changed))

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield the key and the blob of each stream in memory that changed since the last call."""
        for group in [group for group in self.groups.values() if group.stream.is_changed]:
            group.stream.is_changed = False
            yield STREAM_PREFIX + group.stream.key, dump_stream(group)

    def build_index(self) -> StreamIndex:
        """Return the index to store with a checkpoint."""
        loaded = {key: group.stream.last_arrival for key, group in self.groups.items()}
        active = self._unloaded | loaded
        return msgspec.structs.replace(self._index, active=active, stored_bytes=self._stored_bytes)


def _is_routed(stream: Stream) -> bool:
    """Return whether messages would still reach `stream` under the current options."""
    options, origin = stream.options, stream.origin
    return not options.ignore and (origin.key is None or origin.key_field == options.key)


def _compute_window_deadline(stream: Stream) -> float:
    """Return a clock time before which `advance_windows` does nothing to `stream`."""
    record = stream.state.record
    window = record["window"]
    if math.isnan(window["lag"]) or not (window["is_open"] or record["held_count"]):
        return math.inf
    if not window["is_open"]:
        return -math.inf
    end_time = (int(window["index"]) + 1) * float(record["window_length"])
    return end_time + float(window["lag"]) - 0.001  # The margin covers rounding.
