"""The bounded queue between the sources and the journal."""

import asyncio
from collections import deque

from streamer.core.message_batch import MessageBatch

MAX_BATCH_BYTES = 1 << 20
"""The approximate maximum of one read from a source, and of one journal commit."""
ENVELOPE_BYTES = 160
"""Memory overhead of a message beside its payload."""


class IngestQueue:
    """A batch counts against `capacity` from `put_batch` until `release_bytes`.

    Sources stop reading while the queue is full.
    """

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self.max_batch_bytes = min(MAX_BATCH_BYTES, capacity)
        self._capacity = capacity
        self._batches: deque[MessageBatch] = deque()
        self._closed = False
        self._not_empty = asyncio.Event()
        self._not_full = asyncio.Event()
        self._not_full.set()

    @property
    def is_full(self) -> bool:
        return not self._not_full.is_set()

    async def wait_for_capacity(self) -> None:
        """Return when the queue is not full. All waiters wake, so no source starves the others."""
        await self._not_full.wait()

    def put_batch(self, batch: MessageBatch) -> None:
        """Append `batch`, even if the queue is full."""
        self._batches.append(batch)
        self._not_empty.set()
        self.size += batch.size
        if self.size >= self._capacity:
            self._not_full.clear()

    async def take_batches(self) -> list[MessageBatch]:
        """Return the oldest batches, enough for one commit. Empty once closed and drained."""
        while not self._batches and not self._closed:
            self._not_empty.clear()
            await self._not_empty.wait()
        batches, size = [], 0
        while self._batches and size < self.max_batch_bytes:
            batches.append(self._batches.popleft())
            size += batches[-1].size
        return batches

    def release_bytes(self, size: int) -> None:
        """Free `size` bytes of capacity, after their messages were handled."""
        self.size -= size
        if self.size < self._capacity:
            self._not_full.set()

    def close(self) -> None:
        self._closed = True
        self._not_empty.set()
