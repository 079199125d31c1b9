"""The types that sources and storage share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from streamer.core.envelope import Envelope


@dataclass
class MessageBatch:
    """Messages that one source read together."""

    source: str
    envelopes: list[Envelope] = field(default_factory=list)
    size: int = 0
    """Bytes that the batch counts for in the ingest queue."""
    state_log: bytes = b""
    """Opaque bytes, appended to the source's state log in the transaction of `envelopes`."""
    state_log_retention: int = 0
    """How many bytes at the end of the state log must survive a checkpoint."""
    acknowledge: Callable[[], None] | None = None
    """Called after the batch is committed."""
    is_urgent: bool = False
    """Commit without delay: the sender is, or soon will be, waiting for these messages'
    acknowledgements, or a backlog is being drained."""


class SourceStateStore(Protocol):
    """One source's persistent state. Only that source interprets the bytes."""

    def get_identity(self) -> str:
        """Return a hex digest that is fixed for this state directory and source name."""

    def read_value(self) -> bytes | None:
        """Return what `write_value` last stored, or None."""

    def write_value(self, data: bytes) -> None:
        """Replace the stored value with `data`, durably."""

    def read_log(self, min_bytes: int) -> bytes:
        """Return the latest `MessageBatch.state_log` chunks that cover `min_bytes`, joined."""
