"""The interface of a payload format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Record


class Parser(ABC):
    """Parses the payloads of one format, for any number of topics."""

    decode_document: Callable[[bytes], Any] | None = None
    """A library function that decodes most payloads to JSON-like documents, if there is one.

    It lets a batch be decoded without Python code for each message. `parse_payload` still gets
    each payload on which it raises, and each document that is not exactly one record.
    """

    series_are_topics = False
    """Whether a record's series names another topic, to which the record belongs."""
    needs_ignored_topics = False
    """Whether it must parse the messages of ignored topics too, to keep its state right."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    @abstractmethod
    def parse_payload(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        """Return the records in `payload`, which came on `topic` at `arrival_time`.

        Raises RejectedInputError or ValueError if the payload is unusable.
        """

    def get_stream_topic(self, topic: str) -> str:
        """Return the topic that names the stream of the messages on `topic`."""
        return topic

    def dump_state(self) -> bytes:
        """Return what the parser must remember across a restart, if anything."""
        return b""

    def load_state(self, state: bytes) -> None:  # noqa: B027  (most parsers have no state)
        """Restore `state`, a result of `dump_state`. Raises ValueError if it is damaged."""
