"""JSON as devices write it with `printf`, which is often not quite valid."""

import math
import re
from typing import Any

import msgspec

from streamer.core.rejections import RejectedInputError
from streamer.parsers.flattening import is_object_list

_decode_lines = msgspec.json.Decoder().decode_lines
_STRING_OR_NUMBER = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|([-+]?(?:nan|infinity|inf|ovf|none|undefined)\b)'
    r"|([-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)(\.[\d.]*+)?|(,)\s*+(?=[}\]])",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in range(32) if chr(code) not in "\r\n"}
_INFINITE_WORD = re.compile(r"[-+]?(?:inf|infinity|ovf)", re.IGNORECASE)
_VALID_INTEGER = re.compile(r"-?(?:0|[1-9]\d*)")


def decode_json(payload: bytes) -> Any:
    """Decode `payload`, repairing malformed numbers. Objects on separate lines become a list."""
    try:
        return msgspec.json.decode(payload)
    except msgspec.DecodeError, UnicodeError:
        text = payload.decode(errors="replace")
        lines = _decode_lines(_STRING_OR_NUMBER.sub(_repair_token, text))
    if len(lines) > 1 and not is_object_list(lines):
        raise RejectedInputError("unparsable")
    return lines if len(lines) > 1 else lines[0]


def _repair_token(token: re.Match[str]) -> str:
    """NaN and 1.2.3 become null; 07, +7 and 7. become 7.0; control characters are escaped.

    JSON has no infinite number, so 1e400, Infinity and Arduino's ovf become the text "inf".
    """
    if token[4]:  # A trailing comma.
        return ""
    if token[3] or (token[1] and not _INFINITE_WORD.fullmatch(token[1])):
        return "null"
    if token[1] or (token[2] and math.isinf(float(token[2]))):
        return '"inf"'
    if token[2] and not _VALID_INTEGER.fullmatch(token[2]):
        return repr(float(token[2]))
    return token[0].translate(_CONTROL_ESCAPES)
