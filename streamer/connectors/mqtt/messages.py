"""Received PUBLISH packets, as columns."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Final, Self

MAX_PACKET_ID: Final = 0xFFFF

RETAIN_BIT: Final = 0x01
DUP_BIT: Final = 0x08
OVERSIZE_BIT: Final = 0x10
"""The payload was past the limit, and is empty here."""
OWN_OUTPUT_BIT: Final = 0x20
"""The payload is one that --publish sends."""
QUEUED_BIT: Final = 0x40
"""It has a packet id and is not retained, so the broker may redeliver it."""

_MASK_TABLES = {
    bit: bytes(flags & bit for flags in range(256)) for bit in (DUP_BIT, OWN_OUTPUT_BIT, QUEUED_BIT)
}


@dataclass
class Messages:
    """Each column has one element for each message."""

    flags: bytes = b""
    packet_ids: list[int] = field(default_factory=list)
    """0 at QoS 0."""
    topics: list[str] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.flags)

    def extend(self, other: Self) -> None:
        """Append the messages of `other`."""
        self.flags += other.flags
        self.packet_ids += other.packet_ids
        self.topics += other.topics
        self.payloads += other.payloads

    def get_mask(self, bit: int) -> bytes:
        """Return a byte for each message, which is `bit` if its flags have it, and otherwise 0."""
        return self.flags.translate(_MASK_TABLES[bit])

    def select_queued(self) -> Messages:
        """Return the messages that have QUEUED_BIT."""
        if 0 not in (mask := self.get_mask(QUEUED_BIT)):
            return self
        return Messages(
            bytes(compress(self.flags, mask)),
            list(compress(self.packet_ids, mask)),
            list(compress(self.topics, mask)),
            list(compress(self.payloads, mask)),
        )
