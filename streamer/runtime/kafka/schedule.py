"""When a worker checkpoints its partitions: soon enough to bound a failover, but not constantly."""

from collections.abc import Sequence
from typing import Final

from streamer.runtime.checkpoint_schedule import Backlog, is_checkpoint_due
from streamer.runtime.kafka.partition import Partition

_MIN_AGE_SECONDS, _MAX_AGE_SECONDS = 5, 3600
_IDLE_BYTES_PER_SECOND: Final = 100_000
"""The write rate for which age alone calls for a checkpoint, between those bounds. Retention must
keep the records since then, and `streamer state` and Kafka's tools see nothing later."""
_COST_FACTOR: Final = 2
"""Against a state directory: a failover must replay less, and a byte costs more to save."""
_PAUSE_FACTOR: Final = 3
"""The least time between checkpoints, as a multiple of the last one's. Kafka may be slow."""
_CATCH_UP_SECONDS: Final = 15
"""After an assignment, a large checkpoint waits this long, since it would delay the failover."""


class CheckpointSchedule:
    """Its methods take the monotonic time `now`."""

    def __init__(self, now: float) -> None:
        self.assignment_time = self._checkpoint_time = self._earliest_time = now
        self._checkpoint_bytes = 0

    def is_due(self, partitions: Sequence[Partition], now: float) -> bool:
        """Return whether to checkpoint all of `partitions`."""
        backlog = Backlog(
            age_seconds=now - self._checkpoint_time,
            replay_seconds=_COST_FACTOR * sum(p.replay_seconds for p in partitions),
            journal_bytes=sum(p.replay_bytes for p in partitions),
        )
        # Measuring the changed streams is slow, and the last result is a lower bound.
        if now < self._earliest_time or not self._is_worthwhile(backlog, now):
            return False
        self._checkpoint_bytes = sum(p.pipeline.unsaved_bytes for p in partitions)
        return self._is_worthwhile(backlog, now)

    def _is_worthwhile(self, backlog: Backlog, now: float) -> bool:
        max_age = self._checkpoint_bytes / _IDLE_BYTES_PER_SECOND
        if max_age > _CATCH_UP_SECONDS > now - self.assignment_time:
            return False
        is_old = backlog.age_seconds >= min(max(max_age, _MIN_AGE_SECONDS), _MAX_AGE_SECONDS)
        return is_old or is_checkpoint_due(backlog, _COST_FACTOR * self._checkpoint_bytes, None)

    def record_checkpoint(self, start_time: float, now: float) -> None:
        """Record a checkpoint of all partitions, which began at `start_time`."""
        self._checkpoint_time, self._checkpoint_bytes = now, 0
        self._earliest_time = now + _PAUSE_FACTOR * (now - start_time)
