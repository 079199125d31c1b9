"""Dispatches a payload to the parser of its format."""

from collections.abc import Sequence

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Record
from streamer.core.rejections import RejectedInputError
from streamer.parsers.registry import PARSERS


class Decoder:
    """One parser for each format, behind the payload limit and one error type."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.parsers = {name: parser_class(limits) for name, parser_class in PARSERS.items()}

    def decode(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        """Return the records in `payload`. Raises only RejectedInputError, if it is unusable."""
        if len(payload) > self.limits.payload_bytes:
            raise RejectedInputError("payload_too_large")
        try:
            return self.parsers[options.format].parse_payload(topic, payload, options, arrival_time)
        except RecursionError:
            raise RejectedInputError("too_deep") from None
        except ValueError, OverflowError, msgspec.DecodeError:
            raise RejectedInputError("unparsable") from None
