"""Why a parser rejected a payload, as a key of `streamer.core.rejections.CAUSE_REMEDIES`."""

import re

from streamer.parsers.text import strip_padding

_COMPRESSED_PREFIXES = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x78\x01", b"\x78\x9c", b"\x78\xda")
"""Those of gzip, Zstandard and zlib."""
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_EXPLICIT_FORMAT_CAUSES = {
    "msgpack": "invalid_msgpack",
    "csv": "wrong_column_count",
    "sparkplug": "invalid_sparkplug",
}


def diagnose_rejection(reason: str, topic: str, payload: bytes, format_name: str) -> str | None:
    """Return the likely cause for which the parser `format_name` gave `reason` for `payload`."""
    if reason != "unparsable":
        return "no_record" if reason == "no_target" else None
    if payload.startswith(_COMPRESSED_PREFIXES):
        return "compressed"
    if format_name != "auto":
        return _EXPLICIT_FORMAT_CAUSES.get(format_name)
    text = strip_padding(payload)
    if text.startswith((b"{", b"[", b'"')):
        return "truncated_json" if _is_truncated(text) else "invalid_json"
    if topic.startswith("spBv1.0/"):
        return "undeclared_sparkplug"
    if _CONTROL_BYTE.search(payload) or "\ufffd" in text.decode(errors="replace"):
        return "binary"
    return "invalid_line_protocol" if b"=" in text else "plain_text"


def _is_truncated(text: bytes) -> bool:
    """Return whether the JSON `text` ends inside an object or an array."""
    structure = _JSON_STRING.sub(b"", text)
    return sum(map(structure.count, b"{[")) > sum(map(structure.count, b"}]"))
