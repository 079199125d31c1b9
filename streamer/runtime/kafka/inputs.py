"""The records of one partition number in all input topics, merged into one order by timestamp.

A record is released only when every other topic has been read past the moment at which it was
written, so the order does not depend on how the fetches interleave.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamer.connectors.kafka.reader import RecordRun
from streamer.core.envelope import Envelope

type TimedEnvelopes = tuple[list[Envelope], NDArray[np.float64]]


@dataclass
class InputBuffer:
    """The records of one topic's partition that are fetched and not yet handled."""

    fetch_offset: int
    end_offset: int | None = None
    """The partition's end at the latest query."""
    settled_offset: int = 0
    """Its end at the query before. The latest query of the other topics came after these."""
    size: int = 0
    envelopes: list[Envelope] = field(default_factory=list)
    offsets: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    times: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))

    @property
    def next_offset(self) -> int:
        """The offset from which a successor would continue."""
        return int(self.offsets[0]) if self.envelopes else self.fetch_offset

    @property
    def is_fetched(self) -> bool:
        """Whether it has received every record through the latest query."""
        return self.end_offset is not None and self.fetch_offset >= self.end_offset

    def add_run(self, run: RecordRun) -> None:
        """Append the records of `run`."""
        self.fetch_offset = max(self.fetch_offset, run.next_offset)
        if run.envelopes:
            self.envelopes += run.envelopes
            self.offsets = np.concatenate([self.offsets, run.offsets])
            self.times = np.concatenate([self.times, run.times])
            self.size += run.size

    def set_end_offset(self, offset: int) -> None:
        """Record the `offset` from a query that covered all the topics."""
        self.settled_offset, self.end_offset = self.end_offset or 0, offset

    def take_records(self, count: int) -> TimedEnvelopes:
        """Remove and return up to `count` records."""
        taken = self.envelopes[:count], self.times[:count]
        self.size -= self.size * len(taken[0]) // max(len(self.envelopes), 1)
        del self.envelopes[:count]
        self.offsets, self.times = self.offsets[count:], self.times[count:]
        return taken


def take_merged_records(buffers: Sequence[InputBuffer], max_count: int) -> TimedEnvelopes:
    """Remove and return up to `max_count` records of `buffers` whose order is certain.

    Each buffer keeps its own order, and the earlier of `buffers` wins a tie.
    """
    if len(buffers) == 1:
        return buffers[0].take_records(max_count)
    # Each buffer's keys end with a barrier: the least key that its next record can have.
    keys = [_compute_keys(buffer, max_count) for buffer in buffers]
    sizes = list(map(len, keys))
    order = np.argsort(np.concatenate(keys), kind="stable")
    barrier_index = int(np.isin(order, np.cumsum(sizes) - 1).argmax())
    owners = np.repeat(np.arange(len(buffers)), sizes)[order[: min(barrier_index, max_count)]]
    envelopes, times = np.empty(len(owners), object), np.empty(len(owners))
    for index, buffer in enumerate(buffers):
        is_own = owners == index
        own_envelopes, times[is_own] = buffer.take_records(int(is_own.sum()))
        envelopes[is_own] = np.fromiter(own_envelopes, object, len(own_envelopes))
    return envelopes.tolist(), times


def _compute_keys(buffer: InputBuffer, max_count: int) -> NDArray[np.float64]:
    count = min(int(buffer.offsets.searchsorted(buffer.settled_offset)), max_count)
    keys = np.maximum.accumulate(buffer.times[: count + 1])
    if len(keys) > count:
        return keys
    if buffer.is_fetched:
        return np.append(keys, math.inf)
    return np.append(keys, keys[-1] if count else -math.inf)
