"""Plain-text payloads: a bare value, key-value pairs or line protocol."""

import re

from streamer.core.records import BARE_NAMES, Record, build_record
from streamer.core.rejections import RejectedInputError
from streamer.core.values import PLAIN_NUMBER
from streamer.parsers.line_protocol import parse_line_protocol

_LATIN_1_DEGREE = re.compile(rb"(?<=[\d ])\xb0")
_CATEGORY = re.compile(r"|(?=.*\w)[^\x00-\x1f]{1,256}")
_PAIR = r"([\w.-]++)=([^\s=,;&]++)"
PAIRS = re.compile(rf"(?:{_PAIR}(?:[ \t,;&]++|$))++")
"""`temp=21.5 hum=40`, which line protocol would read as a measurement named temp=21.5."""


def strip_padding(payload: bytes) -> bytes:
    """Return `payload` without a C string's terminator, a byte order mark or outer whitespace."""
    # A whole buffer may be sent, with stale bytes after the string. A zero before index 2 is
    # more likely part of UTF-16 or of a binary number.
    if (end := payload.find(b"\0")) >= 2:
        payload = payload[:end]
    return payload.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0 \t\r\n").lstrip()


def parse_text(payload: bytes) -> list[Record]:
    """Return the records in `payload`, which is not JSON."""
    # Firmware often writes the degree sign in Latin-1.
    text = _LATIN_1_DEGREE.sub("°".encode(), payload).decode()
    if PLAIN_NUMBER.fullmatch(text):
        return [(BARE_NAMES, (float(text),), "")]
    if PAIRS.fullmatch(text):
        return [build_record(dict(re.findall(_PAIR, text)))]
    if "=" in text and "\0" not in text:
        return parse_line_protocol(text)
    if not _CATEGORY.fullmatch(text):
        raise RejectedInputError("unparsable")
    return [(BARE_NAMES, (text,), "")]
