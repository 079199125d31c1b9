"""The interface of a source: a name, a connection state, and a task that fills the queue."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path

import structlog

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.losses import LossTracker
from streamer.core.message_batch import SourceStateStore

log = structlog.get_logger()


class SourceStatus:
    """The state of a source's connection, and what it may have lost."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.connected = False
        self.error: str | None = "not connected yet"
        """Why it is not listening."""
        self.failed = asyncio.Event()
        """Set at the first failure."""
        self.losses = LossTracker(self.name)
        self.is_sampled = False
        """Whether its messages are only sampled, so that no response may report them as stored."""
        self.response_counts: Counter[int] = Counter()
        """By HTTP status, if the source is a server."""
        self._delivery_warnings: list[str] = []

    @property
    def delivery_warning(self) -> str | None:
        """How messages can be lost, and whether some likely were."""
        warnings = [self.losses.describe_latest(), *self._delivery_warnings]
        return "; ".join(filter(None, warnings)) or None

    def _mark_connected(self) -> None:
        if not self.connected:
            log.info("source connected", source=self.name)
        self.connected, self.error = True, None

    def mark_failed(self, error: str) -> None:
        """Record the failure `error`. Consecutive equal errors are logged once."""
        if error != self.error:
            log.error("source down", source=self.name, reason=error)
        self.connected, self.error = False, error
        self.failed.set()

    def _add_delivery_warning(self, warning: str) -> None:
        if warning not in self._delivery_warnings:
            log.warning("delivery is not guaranteed", source=self.name, reason=warning)
            self._delivery_warnings.append(warning)


class Source(SourceStatus, ABC):
    def __init__(self, options: SourceOptions, limits: Limits) -> None:
        """Raise StreamerError here if `options` cannot work, so that the daemon does not start."""
        super().__init__(options.label)
        self._options = options
        self._limits = limits

    @property
    def has_backlog(self) -> bool:
        """Whether it is receiving messages that were queued for it during an outage."""
        return False

    def restore_state(self, store: SourceStateStore, directory: Path | None = None) -> None:
        """Continue from the state in `store`. Called before `read_messages`, if state is kept.

        State that changes between commits can go in a file in `directory`, the state directory.
        """

    def change_topics(self, topics: tuple[str, ...]) -> bool:
        """Receive the valid filters `topics` from now on, if that needs no reconnection.

        Return whether it did. If not, nothing has changed.
        """
        return False

    @abstractmethod
    async def read_messages(self, queue: IngestQueue) -> None:
        """Put batches on `queue` until cancelled. Reconnect as needed; pause while it is full."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect. Until then, batches can still be acknowledged. It may be called twice."""
