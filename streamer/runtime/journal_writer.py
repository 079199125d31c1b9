"""From the ingest queue to the journal: commit, then acknowledge, then hand over."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog

from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.polling import Backoff
from streamer.core.message_batch import MessageBatch
from streamer.storage.database import StoreError
from streamer.storage.journal import Journal, JournalEntry

log = structlog.get_logger()

COMMIT_INTERVAL_SECONDS = 0.6
"""The longest that a message waits for others to share its commit."""
_COMMIT_BURST = 20
"""After a quiet period, this many commits do not wait."""
_LARGE_COMMIT_BYTES = 64 << 10
_LARGE_COMMIT_DELAY_SECONDS = 0.1
"""With _LARGE_COMMIT_BYTES to commit, the first message waits no longer than this."""
_EAGER_COMMIT_BYTES = 512 << 10
"""With this much to commit, the fixed cost of a commit is negligible."""


class RetryingWriter:
    """Runs store writes in a thread, and retries a failed write until it succeeds."""

    def __init__(self) -> None:
        self.failure_count = 0
        self.errors: dict[object, str] = {}
        """The last error of each write that is being retried."""
        self.retry_enabled = True
        """If False, propagate StoreError without retrying. Set to False during shutdown."""
        self._executor = ThreadPoolExecutor(1, "store")

    async def run_write[Result](self, write: Callable[[], Result]) -> Result:
        """Call `write` until it raises no StoreError, and return its result."""
        backoff = Backoff()
        while True:
            try:
                result = await asyncio.get_running_loop().run_in_executor(self._executor, write)
            except StoreError as error:
                self.record_failure(write, error)
                await backoff.wait_before_retry()
            else:
                self.record_success(write)
                return result

    def record_failure(self, operation: object, error: StoreError) -> None:
        """Report that `operation` failed with `error`, or raise it if retries are disabled."""
        self.failure_count += 1
        if not self.retry_enabled:
            raise error
        if not self.errors:
            log.error("store failing: nothing more is acknowledged", reason=str(error))
        self.errors[operation] = str(error)

    def record_success(self, operation: object) -> None:
        """Clear the error of `operation`, if it has one."""
        if self.errors.pop(operation, None) and not self.errors:
            log.info("store working again")

    def close(self) -> None:
        self._executor.shutdown()


class CommitThrottle:
    """A token bucket for small commits, each of which writes several pages and syncs the disk."""

    def __init__(self) -> None:
        self._full_at = -math.inf
        """When the bucket will be full again."""

    def take_token(self, now: float) -> None:
        """Count a commit at the time `now`. One that could not wait leaves no debt."""
        full_at = max(self._full_at, now) + COMMIT_INTERVAL_SECONDS
        self._full_at = min(full_at, now + _COMMIT_BURST * COMMIT_INTERVAL_SECONDS)

    def get_next_commit_time(self) -> float:
        """Return the time from which a token is available."""
        return self._full_at - (_COMMIT_BURST - 1) * COMMIT_INTERVAL_SECONDS


async def collect_batches(queue: IngestQueue, deadline: float) -> list[MessageBatch]:
    """Return the batches of `queue` for one commit, which is empty once it is closed and drained.

    Wait for more until the event loop's time `deadline`, unless that would slow a sender.
    """
    batches = await queue.take_batches()
    large_deadline = asyncio.get_running_loop().time() + _LARGE_COMMIT_DELAY_SECONDS
    with suppress(TimeoutError):
        while not (queue.is_full or any(batch.is_urgent for batch in batches)):
            if (size := sum(batch.size for batch in batches)) >= _EAGER_COMMIT_BYTES:
                break
            if size >= _LARGE_COMMIT_BYTES:
                deadline = min(deadline, large_deadline)
            async with asyncio.timeout_at(deadline):
                if not (more := await queue.take_batches()):
                    break
            batches += more
    return batches


async def write_journal(
    queue: IngestQueue,
    journal: Journal,
    writer: RetryingWriter,
    on_commit: Callable[[JournalEntry, int], None],
) -> None:
    """Commit the batches of `queue` to `journal` through `writer`, until it is closed and empty.

    `on_commit` receives each entry and the bytes that it counts for in `queue`.
    """
    loop, throttle = asyncio.get_running_loop(), CommitThrottle()
    while batches := await collect_batches(queue, throttle.get_next_commit_time()):
        throttle.take_token(loop.time())
        entry = await writer.run_write(partial(journal.append_batches, batches))
        for batch in batches:
            if batch.acknowledge:
                batch.acknowledge()
        on_commit(entry, sum(batch.size for batch in batches))
