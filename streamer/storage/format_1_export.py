"""Reads a format 1 export file one stream at a time.

The file is one MessagePack map: `type`, `format`, and `streams`, which maps each name to a checksum
and a blob. msgspec decodes only whole documents, so the few headers that it uses are read here.
"""

from collections.abc import Iterator
from typing import BinaryIO, Final

import msgspec

_PREFIX: Final = b"\x83" + b"".join(map(msgspec.msgpack.encode, ("type", "streamer streams")))
_MAX_ITEM_BYTES: Final = 1 << 30
# For each kind: the first bytes that hold the number themselves, and the width that follows others.
_HEADERS: Final = {
    "integer": (range(0x80), {0xCC: 1, 0xCD: 2, 0xCE: 4}),
    "map": (range(0x80, 0x90), {0xDE: 2, 0xDF: 4}),
    "array": (range(0x90, 0xA0), {}),
    "string": (range(0xA0, 0xC0), {0xD9: 1, 0xDA: 2, 0xDB: 4}),
    "binary": (range(0), {0xC4: 1, 0xC5: 2, 0xC6: 4}),
}


class Format1ExportReader:
    """Its methods raise ValueError if the file does not have the expected structure."""

    def __init__(self, file: BinaryIO, consumed: bytes) -> None:
        """Read the header of `file`, whose first bytes, `consumed`, were read already."""
        self._file = file
        if consumed + file.read(len(_PREFIX) - len(consumed)) != _PREFIX:
            raise ValueError("unknown signature")
        self._expect_key(b"format")
        self.format = self._read_header("integer")
        self._expect_key(b"streams")

    def read_streams(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield the name, the stored checksum and the blob of each stream."""
        for _ in range(self._read_header("map")):
            name = self._read_item("string").decode()
            if self._read_header("array") != 2:
                raise ValueError("a stream is not a checksum and a blob")
            yield name, self._read_header("integer"), self._read_item("binary")
        if self._file.read(1):
            raise ValueError("data follows the last stream")

    def _expect_key(self, key: bytes) -> None:
        if self._read_item("string") != key:
            raise ValueError(f"the key {key!r} is missing")

    def _read_item(self, kind: str) -> bytes:
        return self._read_exactly(self._read_header(kind))

    def _read_header(self, kind: str) -> int:
        """Return the value of an integer, or the length of another `kind` of item."""
        inline, widths = _HEADERS[kind]
        (first_byte,) = self._read_exactly(1)
        if first_byte in inline:
            return first_byte - inline.start
        if first_byte not in widths:
            raise ValueError(f"expected a {kind}, not the type byte {first_byte:#x}")
        return int.from_bytes(self._read_exactly(widths[first_byte]))

    def _read_exactly(self, size: int) -> bytes:
        if size > _MAX_ITEM_BYTES or len(data := self._file.read(size)) < size:
            raise ValueError("the file is truncated")
        return data
