"""What waits for the pipeline: committed journal entries, and the commands between them."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, cast

from streamer.storage.journal import JournalEntry


class EntryRun:
    """Consecutive entries, which are applied together."""

    def __init__(self) -> None:
        self.entries: list[JournalEntry] = []
        self.envelope_count = self.stored_bytes = self.queued_bytes = 0

    def add_entry(self, entry: JournalEntry, queued_bytes: int = 0) -> None:
        """Append `entry`, which counts for `queued_bytes` in the ingest queue."""
        self.entries.append(entry)
        self.envelope_count += len(entry.envelopes)
        self.stored_bytes += entry.size
        self.queued_bytes += queued_bytes


class _QueuedEntry(NamedTuple):
    entry: JournalEntry
    queued_bytes: int


class EntryQueue[Command]:
    def __init__(self) -> None:
        self._items: deque[_QueuedEntry | Command] = deque()
        self._not_empty = asyncio.Event()

    def put_entry(self, entry: JournalEntry, queued_bytes: int) -> None:
        """Append `entry`, which counts for `queued_bytes` in the ingest queue."""
        self._items.append(_QueuedEntry(entry, queued_bytes))
        self._not_empty.set()

    def put_command(self, command: Command) -> None:
        """Append `command`, which is taken after all earlier entries."""
        self._items.append(command)
        self._not_empty.set()

    async def take_next(self, is_complete: Callable[[EntryRun], bool]) -> EntryRun | Command:
        """Return the next command, or else the waiting entries until their run `is_complete`."""
        items, run = self._items, EntryRun()
        while not items:
            self._not_empty.clear()
            await self._not_empty.wait()
        while items and isinstance(items[0], _QueuedEntry) and not is_complete(run):
            run.add_entry(*items[0])
            items.popleft()
        return run if run.entries else cast("Command", items.popleft())
