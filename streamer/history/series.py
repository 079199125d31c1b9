"""One series: immutable chunks at several levels of detail, and the entries that follow them.

Level 0 holds the recorded entries. An entry of each higher level summarizes `FAN_OUT` of the level
below. Each level keeps a number of its latest entries, so the highest one covers the whole series.
"""

import math
from collections.abc import Callable
from typing import Annotated, Final

import msgspec
import numpy as np
import structlog

from engine.jit import Floats
from streamer.history.blobs import BlobBuffer
from streamer.history.encoding import decode_entries, encode_entries
from streamer.history.entries import SUMMARY_DEPTH, join_entries, summarize_runs
from streamer.history.log import AXIS_COUNT, NUMBER, TIME

FAN_OUT: Final = 16
EVENT_MARGIN: Final = 128
"""This many entries before and after an event outlast the others of level 0."""
# What level 0 keeps, as multiples of the capacity of a level of summaries.
RECENT_SHARE, EVENT_SHARE = 4, 3
_MIN_CHUNK_ENTRIES: Final = (256, 96)
"""At level 0, and above. Fewer entries stay in the head."""
_MAX_CHUNK_ENTRIES: Final = 2048
_MAX_LEVELS: Final = 12

type Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
type Positions = tuple[Floats, Floats]
"""Where events are: times, and the numbers of those that have no time."""


class Chunk(msgspec.Struct, array_like=True, gc=False):
    level: Annotated[int, msgspec.Meta(ge=0, lt=_MAX_LEVELS)]
    start: Count
    """The index of its first entry within its level."""
    count: Count
    size: Count
    lows: tuple[float, float]
    highs: tuple[float, float]
    """With `lows`, its bounds on each axis."""
    is_near_event: bool = False

    def get_step(self, axis: int) -> float:
        """Return the mean distance between its entries on `axis`."""
        return (self.highs[axis] - self.lows[axis]) / max(self.count - 1, 1)


class _Tail(msgspec.Struct, array_like=True):
    start: Count = 0
    data: bytes = b""


class Head(msgspec.Struct):
    """What is rewritten at each change of a series."""

    stream_key: str = ""
    precisions: bytes = b""
    """As `encode_entries` takes them."""
    count: Count = 0
    timed_count: Count = 0
    chunks: list[Chunk] = []
    tails: Annotated[list[_Tail], msgspec.Meta(max_length=_MAX_LEVELS)] = []
    """By level, the entries that are in no chunk and in no summary yet."""


_decode_head = msgspec.msgpack.Decoder(Head).decode


class Series:
    """A damaged blob is logged and read as empty: history is not worth refusing a state for."""

    def __init__(self, blobs: BlobBuffer, series_id: int, head: Head | None = None) -> None:
        """Load the series `series_id` from `blobs`, or with a `head` create it."""
        self._blobs, self._id = blobs, series_id
        data = b"" if head else blobs.get_blob(f"{series_id}")
        try:
            self.head = _decode_head(data) if data else head or Head()
        except ValueError as error:
            log_damage(error)
            self.head = Head()
        self._saved_size = len(data) + sum(chunk.size for chunk in self.head.chunks)

    def save_head(self) -> int:
        """Store the head. Return the change in the series' stored bytes."""
        self._blobs.put_head(f"{self._id}", data := msgspec.msgpack.encode(self.head))
        return len(data) + sum(chunk.size for chunk in self.head.chunks) - self._saved_size

    def delete_blobs(self) -> None:
        """Delete the chunks and the head."""
        self._clear_entries()
        self._blobs.put_head(f"{self._id}", b"")

    def read_chunk(self, chunk: Chunk) -> Floats:
        """Return the entries of `chunk`."""
        return _decode_or_skip(self._blobs.get_blob(self._get_name(chunk)), chunk.level)

    def read_tail(self, level: int) -> tuple[int, Floats]:
        """Return the start and the entries of the tail of `level`."""
        tail = self.head.tails[level] if level < len(self.head.tails) else _Tail()
        return tail.start, _decode_or_skip(tail.data, level)

    def append_entries(self, entries: Floats, capacity: int) -> None:
        """Append the recorded `entries`. `capacity` is that of `trim_chunks`, and sizes chunks."""
        head = self.head
        head.count += len(entries)
        head.timed_count += int(np.isfinite(entries[:, 0, TIME]).sum())
        max_count = max(min(capacity // 2, _MAX_CHUNK_ENTRIES) // FAN_OUT, 1) * FAN_OUT
        for level in range(_MAX_LEVELS):
            if level == len(head.tails):
                head.tails.append(_Tail())
            tail = head.tails[level]
            if tail.data:
                entries = join_entries([self.read_tail(level)[1], entries])
            is_full = len(entries) >= min(_MIN_CHUNK_ENTRIES[level > 0], max_count)
            count = len(entries) // FAN_OUT * FAN_OUT if is_full else 0
            tail.data = encode_entries(entries[count:], head.precisions)
            if not count:
                return
            summaries = summarize_runs(entries[:count], FAN_OUT)
            bounds = summarize_runs(summaries, max_count // FAN_OUT)
            for start, summary in zip(range(0, count, max_count), bounds, strict=True):
                part = entries[start : min(start + max_count, count)]
                head.chunks.append(self._write_chunk(level, tail.start + start, part, summary))
            tail.start, entries = tail.start + count, summaries

    def trim_chunks(self, capacity: int, load_positions: Callable[[], Positions]) -> None:
        """Keep `capacity` summaries at each level, and the shares of level 0.

        `load_positions` gives the events of the series' stream.
        """
        if capacity < FAN_OUT:
            self._clear_entries()
            return
        kept: list[Chunk] = []
        free_counts = [RECENT_SHARE * capacity, *[capacity] * _MAX_LEVELS]
        free_event_count = EVENT_SHARE * capacity
        for chunk in reversed(self.head.chunks):
            parts, free_count = [chunk], free_counts[chunk.level]
            if not chunk.is_near_event:
                free_counts[chunk.level] = free_count - chunk.count
                if chunk.count <= free_count:
                    kept.append(chunk)
                    continue
                # Only a chunk from before a fall of the capacity is worth cutting to size.
                kept_count = max(free_count, 0) if chunk.count > capacity else 0
                parts = self._cut_chunk(chunk, kept_count, load_positions)
            for part in reversed(parts):
                free_event_count -= part.count * part.is_near_event
                if part.is_near_event and free_event_count < 0:
                    self._delete_chunk(part)
                else:
                    kept.append(part)
        self.head.chunks = kept[::-1]

    def _cut_chunk(
        self, chunk: Chunk, kept_count: int, load_positions: Callable[[], Positions]
    ) -> list[Chunk]:
        """Replace `chunk` by its runs that are near an event, and its last `kept_count` entries."""
        end = chunk.count - kept_count // FAN_OUT * FAN_OUT
        events = [] if chunk.level else _select_near_events(chunk, load_positions())
        entries = self.read_chunk(chunk) if events or end < chunk.count else None
        self._delete_chunk(chunk)
        if entries is None or len(entries) != chunk.count:
            return []
        parts = []
        for start, stop in _find_event_runs(chunk, entries[:end], events):
            parts.append(self._write_chunk(0, chunk.start + start, entries[start:stop]))
            parts[-1].is_near_event = True
        if end < chunk.count:
            parts.append(self._write_chunk(chunk.level, chunk.start + end, entries[end:]))
        return parts

    def _write_chunk(
        self, level: int, start: int, entries: Floats, summary: Floats | None = None
    ) -> Chunk:
        summary = summarize_runs(entries, len(entries))[0] if summary is None else summary
        data = encode_entries(entries, self.head.precisions)
        lows, _, highs = summary[:, :AXIS_COUNT].tolist()
        chunk = Chunk(level, start, len(entries), len(data), tuple(lows), tuple(highs))
        self._blobs.put_blob(self._get_name(chunk), data)
        return chunk

    def _delete_chunk(self, chunk: Chunk) -> None:
        self._blobs.put_blob(self._get_name(chunk), b"")

    def _clear_entries(self) -> None:
        for chunk in self.head.chunks:
            self._delete_chunk(chunk)
        self.head = Head(self.head.stream_key, self.head.precisions)

    def _get_name(self, chunk: Chunk) -> str:
        return f"{self._id}/{chunk.level}/{chunk.start}"


def _select_near_events(chunk: Chunk, positions: Positions) -> list[tuple[int, float]]:
    """Return the axis and the position of the events that are about `EVENT_MARGIN` from `chunk`."""
    near = []
    for axis, events in zip((TIME, NUMBER), positions, strict=True):
        margin = EVENT_MARGIN * chunk.get_step(axis)
        is_near = (events >= chunk.lows[axis] - margin) & (events <= chunk.highs[axis] + margin)
        near += [(axis, position) for position in events[is_near].tolist()]
    return near


def _find_event_runs(
    chunk: Chunk, entries: Floats, events: list[tuple[int, float]]
) -> list[list[int]]:
    """Return the start and the end of each run of `entries` of `chunk` that is near `events`.

    Both are multiples of `FAN_OUT`, so that a run replaces its summaries exactly.
    """
    is_kept = np.zeros(len(entries) // FAN_OUT, bool)
    for axis, position in events:
        distance = position - min(max(position, chunk.lows[axis]), chunk.highs[axis])
        index = (entries[:, 0, axis] < position).sum() + distance / (chunk.get_step(axis) or 1)
        is_kept |= abs(FAN_OUT * (np.arange(len(is_kept)) + 0.5) - index) <= EVENT_MARGIN
    edges = FAN_OUT * np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()


def _decode_or_skip(data: bytes, level: int) -> Floats:
    depth = SUMMARY_DEPTH if level else 1
    try:
        if data and (entries := decode_entries(data)).shape[1] == depth:
            return entries
    except ValueError as error:
        log_damage(error)
    return np.full((0, depth, AXIS_COUNT), math.nan)


def log_damage(error: ValueError) -> None:
    """Log that a blob of the history was skipped because of `error`."""
    structlog.get_logger().warning("skipped a damaged part of the history", reason=str(error))
