"""A stream's memory of the records that it has accepted, by which a resend is recognized.

The latest records are all kept, as a time and a digest. Older ones are thinned to anchors whose
spacing grows with their age, and the last few thousand also leave bits in a Bloom filter.
"""

import math
from typing import Final

import numpy as np

from engine.jit import Record, jit_kernel
from streamer.core.cells import mix_hash
from streamer.streams.native import view_reference
from streamer.streams.state import ACCEPTED_RECORD, FILTER_WORDS, MAX_HISTORY

DENSE_COUNT: Final = 128
MAX_ANCHORS: Final = 128
ANCHOR_SPACING: Final = 1 / 12
"""Of an anchor's age."""
FILTER_CAPACITY: Final = 4096
"""Records in each of the filter's two generations."""

LANE_COUNT: Final = 4
"""A digest has a 16-bit lane for each of this many groups of fields, so that a copy to which a
gateway has added a field of its own still matches in the other lanes."""
_LANE_MASK: Final = 0xFFFF
UNKNOWN_DIGEST: Final = 0
"""Of a record that was accepted under format 1. It matches any record with its time."""

NO_ENTRY, MATCH, CONFLICT = range(3)


@jit_kernel
def add_to_digest(digest: int, field_index: int, value: float) -> int:
    """Return `digest` with the reading `value` of the field at `field_index` added."""
    shift = 16 * (field_index % LANE_COUNT)
    value_hash = mix_hash(mix_hash(0, field_index + 1), np.float64(value + 0.0).view(np.int64))  # type: ignore[arg-type]
    lane = ((digest >> shift) + (mix_hash(value_hash, 0) >> 40)) & _LANE_MASK
    return digest & ~(_LANE_MASK << shift) | max(lane, 1) << shift


@jit_kernel
def count_entries_until(stream: Record, time: float) -> int:
    """Return the number of history entries of `stream` at or before `time`."""
    history = view_reference(stream.history, ACCEPTED_RECORD)
    low, high = 0, stream.history_count
    if high and history[high - 1].time <= time:
        return int(high)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if history[middle].time <= time else (low, middle)
    return low


@jit_kernel
def match_record(stream: Record, time: float, digest: int) -> int:
    """Return `MATCH` if `digest` was accepted at `time`, `CONFLICT` if only others were."""
    history = view_reference(stream.history, ACCEPTED_RECORD)[: stream.history_count]
    index, result = count_entries_until(stream, time) - 1, NO_ENTRY
    while index >= 0 and history[index].time == time:
        accepted, result = history[index].digest, CONFLICT
        if accepted in (digest, UNKNOWN_DIGEST):
            return MATCH
        before, after = history[max(index - 1, 0)], history[min(index + 1, len(history) - 1)]
        for shift in range(0, 64, 16):
            lane = accepted >> shift & _LANE_MASK
            # Only a lane that changes from record to record is evidence.
            if lane and lane == digest >> shift & _LANE_MASK:
                differs_before = before.digest >> shift & _LANE_MASK != lane
                differs_after = after.digest >> shift & _LANE_MASK != lane
                if (differs_before or index == 0) and (differs_after or index == len(history) - 1):
                    return MATCH
        index -= 1
    return result


@jit_kernel
def insert_record(stream: Record, time: float, digest: int) -> None:
    """Remember that a record with `digest` was accepted at `time`."""
    history = view_reference(stream.history, ACCEPTED_RECORD)
    index = count_entries_until(stream, time)
    for later in range(stream.history_count, index, -1):
        history[later] = history[later - 1]
    history[index].time, history[index].digest = time, digest
    stream.history_count += 1
    if time < stream.event_time.filter_until:
        stream.event_time.filter_since = max(stream.event_time.filter_since, time)
    if stream.history_count >= MAX_HISTORY:
        _thin_history(stream)
    stream.needs_growth |= stream.history_count == len(history)


@jit_kernel
def discard_records_after(stream: Record, time: float) -> None:
    """Forget the records after `time`, which belong to a clock that has been set back."""
    stream.history_count = count_entries_until(stream, time)
    stream.event_time.dense_since = min(stream.event_time.dense_since, time)


@jit_kernel
def clear_filter(stream: Record) -> None:
    """Stop relying on the filter for any time, until more records enter it."""
    state = stream.event_time
    state.filter_count, state.filter_since, state.filter_until = 0, math.inf, -math.inf


@jit_kernel
def is_covered_by_filter(stream: Record, time: float) -> bool:
    """Return whether every record that was accepted at `time` is in the filter."""
    state = stream.event_time
    has_filter = stream.filter.length >= 2 * FILTER_WORDS
    return bool(has_filter and state.filter_since < time < state.filter_until)


@jit_kernel
def is_absent_from_filter(stream: Record, time: float, digest: int) -> bool:
    """Return True if the filter proves that no record with `digest` was accepted at `time`."""
    if not is_covered_by_filter(stream, time):
        return False
    words = view_reference(stream.filter, np.int64)
    first, second = _locate_bits(time, digest)
    for start in (0, FILTER_WORDS):
        first_bit = words[start + (first >> 6)] >> (first & 63)
        if first_bit & words[start + (second >> 6)] >> (second & 63) & 1:
            return False
    return True


@jit_kernel
def _locate_bits(time: float, digest: int) -> tuple[int, int]:
    while digest and not digest & _LANE_MASK:
        digest >>= 16
    key = mix_hash(mix_hash(np.float64(time).view(np.int64), 0), digest & _LANE_MASK)  # type: ignore[arg-type]
    return key >> 8 & 64 * FILTER_WORDS - 1, key >> 32 & 64 * FILTER_WORDS - 1


@jit_kernel
def _add_to_filter(stream: Record, entry: Record) -> None:
    state, words = stream.event_time, view_reference(stream.filter, np.int64)
    if len(words) < 2 * FILTER_WORDS or entry.digest == UNKNOWN_DIGEST:
        clear_filter(stream)
        return
    if not 0 < state.filter_count < FILTER_CAPACITY:
        for index in range(FILTER_WORDS):
            words[FILTER_WORDS + index], words[index] = words[index], 0
        state.filter_since = state.generation_since if state.filter_count else entry.time
        state.generation_since, state.filter_count = entry.time, 0
    for bit in _locate_bits(entry.time, entry.digest):
        words[bit >> 6] |= 1 << (bit & 63)
    state.filter_count += 1
    state.filter_until = entry.time


@jit_kernel
def _thin_history(stream: Record) -> None:
    state, history = stream.event_time, view_reference(stream.history, ACCEPTED_RECORD)
    dense_end = count_entries_until(stream, state.latest_time)
    dense_start, last = max(dense_end - DENSE_COUNT, 0), stream.history_count - 1
    for entry in history[:dense_start]:
        if entry.time >= state.dense_since:
            _add_to_filter(stream, entry)
    state.dense_since = history[max(dense_start - 1, 0)].time
    # Newest first, so that the limit on anchors costs only the oldest ones.
    kept, anchor_count = last, 0
    for index in range(last - 1, -1, -1):
        spacing = ANCHOR_SPACING * abs(state.latest_time - history[index].time)
        gap_before = history[index].time - history[max(index - 1, 0)].time
        is_spaced = max(history[kept].time - history[index].time, gap_before) > spacing
        is_anchor = is_spaced and anchor_count < MAX_ANCHORS
        if dense_start <= index < dense_end or is_anchor or index == 0:
            anchor_count += not dense_start <= index < dense_end
            kept -= 1
            history[kept] = history[index]
    stream.history_count -= kept
    for index in range(stream.history_count):
        history[index] = history[kept + index]
