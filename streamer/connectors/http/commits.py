"""Group commits: the requests of one pass of the event loop share a batch, and wait for it."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from streamer.connectors.ingest_queue import ENVELOPE_BYTES, IngestQueue
from streamer.core.envelope import Envelope
from streamer.core.message_batch import MessageBatch


class _PendingBatch(NamedTuple):
    batch: MessageBatch
    committed: asyncio.Event
    start_time: float


class GroupCommitter:
    def __init__(self, source: str, queue: IngestQueue, state_log_retention: int) -> None:
        """The batches of `source` go to `queue`, and keep `state_log_retention` bytes of log."""
        self._source, self._queue, self._retention = source, queue, state_log_retention
        self._pending: deque[_PendingBatch] = deque()
        """Oldest first, which is the order of their commits."""
        self._open_batch: MessageBatch | None = None
        """The newest of them, until it is put on the queue."""

    @property
    def is_full(self) -> bool:
        return self._queue.is_full

    def measure_delay(self) -> float:
        """Return the seconds for which the oldest uncommitted message has waited."""
        return time.monotonic() - self._pending[0].start_time if self._pending else 0.0

    def add_envelopes(self, envelopes: list[Envelope], size: int, state_log: bytes = b"") -> None:
        """Commit `envelopes`, whose payloads have `size` bytes, together with `state_log`."""
        if (batch := self._open_batch) is None:
            batch = self._open_batch = MessageBatch(
                self._source,
                state_log_retention=self._retention,
                acknowledge=self._acknowledge_oldest,
                is_urgent=True,
            )
            self._pending.append(_PendingBatch(batch, asyncio.Event(), time.monotonic()))
            asyncio.get_running_loop().call_soon(self.flush_batch)
        batch.envelopes += envelopes
        batch.size += size + ENVELOPE_BYTES * max(len(envelopes), 1)
        batch.state_log += state_log
        if batch.size >= self._queue.max_batch_bytes:
            self.flush_batch()

    def flush_batch(self) -> None:
        """Put the open batch, if there is one, on the queue."""
        if self._open_batch is not None:
            self._queue.put_batch(self._open_batch)
            self._open_batch = None

    async def wait_for_commit(self) -> None:
        """Return once everything that has been added so far is committed."""
        if self._pending:
            await self._pending[-1].committed.wait()

    def _acknowledge_oldest(self) -> None:
        self._pending.popleft().committed.set()
