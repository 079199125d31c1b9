"""`format = "auto"`: detects JSON, line protocol, key-value pairs or a bare value."""

from collections.abc import Sequence

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Record
from streamer.parsers.documents import DocumentParser
from streamer.parsers.lenient_json import decode_json
from streamer.parsers.text import parse_text, strip_padding


class AutoParser(DocumentParser):
    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.decode_document = msgspec.json.Decoder().decode

    def parse_payload(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        payload = strip_padding(payload)
        if payload.startswith((b"{", b"[", b'"')):
            return self.extract_records(decode_json(payload), topic, options, arrival_time)
        return parse_text(payload)
