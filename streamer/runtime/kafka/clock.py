"""A partition's clock. Its ticks follow from the records' timestamps, so a successor repeats them.

Each tick comes just before the first record whose timestamp has reached it. While a live partition
is silent, the same ticks are taken early, which changes nothing unless a record then comes late.
"""

import math
from typing import Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.core.envelope import TICK, Envelope
from streamer.streams.windows import GRACE_SECONDS, MAX_LIVE_LAG_SECONDS

_SILENCE_PER_STEP: Final = 60
"""In a long silence, the step between ticks grows to this fraction of the silence."""


class PartitionClock(msgspec.Struct, forbid_unknown_fields=True):
    latest_time: float = -math.inf
    """The greatest timestamp so far."""
    last_tick: float = -math.inf
    handled_at: float = -math.inf
    """The wall-clock time at which the latest record was handled."""

    def is_late(self, time: float) -> bool:
        """Return whether the next record, at `time`, belongs before a tick that was taken early."""
        return max(time, self.latest_time) < self.last_tick

    def insert_ticks(
        self, envelopes: list[Envelope], times: NDArray[np.float64], period: int, now: float
    ) -> list[Envelope]:
        """Return `envelopes`, whose timestamps are `times`, with a tick every `period` seconds.

        `now` is the wall-clock time, which only `take_idle_ticks` depends on.
        """
        if self.latest_time == -math.inf:
            self.latest_time = float(times[0])
        running = np.maximum(np.maximum.accumulate(times), self.latest_time)
        merged, start = [], 0
        while start < len(envelopes):
            merged += self._take_ticks(float(running[start]), period)
            self.latest_time = float(running[start])
            end = int(running.searchsorted(self._compute_next_tick(period)))
            # While the step is longer than the period, each record can shorten it.
            end = start + 1 if self.last_tick > self.latest_time else end
            merged += envelopes[start:end]
            self.latest_time, start = float(running[end - 1]), end
        self.handled_at = now
        return merged

    def take_idle_ticks(self, period: int, now: float) -> list[Envelope]:
        """Return the ticks that are due if no record had come by the wall-clock time `now`.

        Old records, as in a backfill, say nothing about when the next are due, and give none.
        """
        if not abs(self.handled_at - self.latest_time) < MAX_LIVE_LAG_SECONDS:
            return []
        return self._take_ticks(self.latest_time + now - self.handled_at - GRACE_SECONDS, period)

    def _take_ticks(self, end_time: float, period: int) -> list[Envelope]:
        ticks = []
        while (time := self._compute_next_tick(period)) <= end_time:
            ticks.append(Envelope("", "", time, TICK, b""))
            self.last_tick = time
        return ticks

    def _compute_next_tick(self, period: int) -> float:
        silence = max(self.last_tick - self.latest_time, 0)
        step_count = max(silence // (_SILENCE_PER_STEP * period), 1)
        return (max(self.last_tick, self.latest_time) // period + step_count) * period
