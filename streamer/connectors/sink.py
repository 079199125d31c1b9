"""The interface of a sink, which `feed` and `--publish` send through."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from streamer.config.source import SourceOptions
from streamer.core.addresses import Address
from streamer.core.errors import StreamerError

type OutgoingMessage = tuple[str, bytes]
"""A topic and a payload."""


class BindError(StreamerError):
    """A sink cannot bind its address."""


@dataclass(frozen=True, kw_only=True)
class SinkOptions:
    wait_for_receiver: bool
    """Where no broker stores messages, wait for an absent or slow receiver instead of dropping."""
    max_in_flight: int
    """Unacknowledged messages, where the transport has acknowledgements."""
    max_queued: int
    """Messages buffered for a receiver, where it has none."""
    timeout_seconds: float
    """For a connection or an acknowledgement."""


class Sink(ABC):
    """Sends messages in order. Its coroutines raise ConnectionError if the connection fails.

    After a failure, call `close_connection`; `open_connection` can then be called again.
    """

    def __init__(self, address: Address, options: SourceOptions, sink_options: SinkOptions) -> None:
        """Raise StreamerError here if `options` cannot work for `address`."""
        self.address = address
        self._options = options
        self._sink_options = sink_options
        self.delivered_count = 0
        """Messages that were acknowledged or, without acknowledgements, accepted for sending."""
        self.refused_count = 0
        """Messages that the receiver would not accept. The connection remains usable."""
        self.last_refusal: str | None = None
        """The topic and the reason of the latest refused message."""
        self.delivery_warning: str | None = None
        """Why the connected receiver guarantees less than the transport allows."""

    def _record_refusal(self, reason: str) -> None:
        self.refused_count += 1
        self.last_refusal = reason

    @abstractmethod
    async def open_connection(self) -> None:
        """Return when messages can be sent."""

    @abstractmethod
    async def send_messages(self, messages: Sequence[OutgoingMessage]) -> None:
        """Return when all of `messages` are in flight."""

    @abstractmethod
    async def flush_messages(self) -> None:
        """Return when `delivered_count` or `refused_count` includes every message sent."""

    @abstractmethod
    async def monitor_connection(self) -> None:
        """Never return, but raise ConnectionError when the connection is lost."""

    @abstractmethod
    async def close_connection(self) -> None:
        """Disconnect if connected, and discard unacknowledged messages. Does not raise."""

    @abstractmethod
    def close(self) -> None:
        """Release all resources. With `wait_for_receiver`, flushed messages are sent first."""
