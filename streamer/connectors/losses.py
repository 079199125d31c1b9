"""A source's record of the messages that were likely lost before they reached it."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

log = structlog.get_logger()

_NOTE_SECONDS = 24 * 3600


@dataclass
class Loss:
    reason: str
    time: float
    """When it was noticed, in seconds since the epoch."""
    size: int = 0
    """Messages known or estimated to be missing. 0 while that is unknown."""
    is_counted: bool = False
    """Whether the transport gave `size`, so that it needs no estimate."""


class LossTracker:
    """All evidence from one connection is one loss."""

    def __init__(self, source: str) -> None:
        self.loss_count = self.lost_message_count = self.connection_count = 0
        self.current: Loss | None = None
        """The loss of the current connection."""
        self._source = source
        self._latest: Loss | None = None

    def begin_connection(self) -> None:
        """Count later evidence as another loss."""
        self.connection_count += 1
        self.current = None

    def report_loss(self, reason: str, counted_size: int = 0) -> None:
        """Record a likely loss for `reason`, of `counted_size` more messages if that is known."""
        if self.current is None:
            self._latest = self.current = Loss(reason, time.time())
            self.loss_count += 1
            if not counted_size:
                log.warning("messages were likely lost", source=self._source, reason=reason)
        if counted_size:
            self.current.is_counted, self.current.time = True, time.time()
            self.add_size(self.current, counted_size)

    def add_size(self, loss: Loss, size: int) -> None:
        """Add `size` messages to `loss`. It is logged each time that its size doubles."""
        previous_size, loss.size = loss.size, loss.size + size
        self.lost_message_count += size
        if loss.size.bit_length() > previous_size.bit_length():
            fields = {"source": self._source, "reason": loss.reason, "messages": loss.size}
            log.warning("messages were likely lost", **fields)

    def describe_latest(self) -> str | None:
        """Return a sentence about the latest loss, unless that is over a day old."""
        if (loss := self._latest) is None or time.time() - loss.time > _NOTE_SECONDS:
            return None
        size = f"about {loss.size:,} " if loss.size else ""
        when = f"{datetime.fromtimestamp(loss.time, UTC):%Y-%m-%d %H:%M} UTC"
        return f"{size}messages were likely lost before {when}: {loss.reason}"
