"""`format = "msgpack"`: MessagePack documents, read by the same rules as JSON."""

from collections.abc import Sequence

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Record
from streamer.parsers.documents import DocumentParser


class MessagePackParser(DocumentParser):
    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        # Other documents may hold binary data or extension types, which need `parse_payload`.
        flat_document = dict[str, int | float | str | bool | None]
        self.decode_document = msgspec.msgpack.Decoder(flat_document).decode

    def parse_payload(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        return self.extract_records(msgspec.msgpack.decode(payload), topic, options, arrival_time)
