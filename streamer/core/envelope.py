"""The message that a source produces. Every result is a function of the envelopes' order."""

from typing import Final

import msgspec

RETAINED: Final = 1
"""The broker's stored copy of an old message."""
BACKLOG: Final = 2
"""Kept by the broker during an outage, so its arrival time is not meaningful."""
TICK: Final = 4
"""No message: the clock has reached `arrival`. With BACKLOG, older messages may still arrive."""
UNFRAMED: Final = 8
"""A single ZeroMQ frame, whose topic, if it has one, is a prefix of the payload."""
OVERSIZE: Final = 16
"""Its payload was past the limit, and was dropped before the journal."""
QUARANTINED: Final = 32
"""It crashed the pipeline, and its payload was moved out of the journal."""
TRUNCATED: Final = 64
"""The tool that captured it recorded only a part of its payload."""

OWN_OUTPUT: Final = (b'{"streamer":"forecast","stream":"', b'{"streamer":"event","kind":"')
"""The prefixes of every payload that --publish sends. Sources drop such payloads on any topic."""


class Envelope(msgspec.Struct, array_like=True, gc=False, forbid_unknown_fields=True):
    """One message as it arrived. Its sequence number is its position in the journal."""

    source: str
    topic: str
    arrival: float
    """Seconds since the epoch."""
    flags: int
    payload: bytes
