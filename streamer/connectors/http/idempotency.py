"""The latest idempotency keys. They are committed with their messages, as the state log."""

from array import array
from hashlib import blake2b
from typing import Final

from isal.isal_zlib import crc32

_DIGEST_BYTES: Final = 12
ENTRY_BYTES: Final = _DIGEST_BYTES + 4
"""An entry is a digest of the topic and the key, then a checksum of the body. It is stored."""
_KEYS_PER_BUCKET: Final = 64


def build_entry(topic: str, key: str, body: bytes) -> bytes:
    """Return the entry of a request to `topic` with the idempotency `key` and `body`."""
    name = f"{topic}\0{key}".encode(errors="surrogateescape")
    return blake2b(name, digest_size=_DIGEST_BYTES).digest() + crc32(body).to_bytes(4)


class KeyWindow:
    """Exactly the latest `capacity` entries, without a Python object for each."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._bucket_count = capacity // _KEYS_PER_BUCKET + 1
        self._buckets: dict[int, bytearray] = {}
        """The entries of each bucket end to end, oldest first."""
        self._bucket_indices = array("I")
        """A ring buffer with the bucket of each entry."""
        self._oldest_index = 0

    def load_entries(self, log: bytes) -> None:
        """Add the entries that are joined in `log`, oldest first."""
        for start in range(0, len(log), ENTRY_BYTES):
            self.add_entry(log[start : start + ENTRY_BYTES])

    def find_entry(self, entry: bytes) -> bytes | None:
        """Return the entry that has the topic and the key of `entry`, or None."""
        bucket = self._buckets.get(self._get_bucket_index(entry), b"")
        start = bucket.rfind(entry[:_DIGEST_BYTES])
        return None if start < 0 else bytes(bucket[start : start + ENTRY_BYTES])

    def add_entry(self, entry: bytes) -> None:
        """Add `entry`, and drop the oldest one if the window is full."""
        bucket_index, ring = self._get_bucket_index(entry), self._bucket_indices
        self._buckets.setdefault(bucket_index, bytearray()).extend(entry)
        if len(ring) < self._capacity:
            ring.append(bucket_index)
        else:
            del self._buckets[ring[self._oldest_index]][:ENTRY_BYTES]
            ring[self._oldest_index] = bucket_index
            self._oldest_index = (self._oldest_index + 1) % self._capacity

    def _get_bucket_index(self, entry: bytes) -> int:
        return int.from_bytes(entry[:4]) % self._bucket_count
