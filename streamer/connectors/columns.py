"""Columns of topics and payloads, which compiled code writes as MessagePack arrays.

msgspec turns such an array into a list of bytes faster than slicing can.
"""

from typing import Final

import msgspec
import numpy as np

from engine.jit import Integers, jit_kernel
from streamer.connectors.ingest_queue import ENVELOPE_BYTES
from streamer.core.envelope import OWN_OUTPUT

HEADER_BYTES: Final = 5
"""Of a MessagePack array32 or bin32: the type, and a big-endian length."""
OWN_OUTPUT_PREFIXES = np.array(OWN_OUTPUT).view(np.uint8).reshape(len(OWN_OUTPUT), -1)
"""One row for each prefix, padded with zeros."""
_ARRAY32: Final = 0xDD
_BIN32: Final = 0xC6
_MAX_TOPIC_CACHE_BYTES: Final = 16 << 20

decode_column = msgspec.msgpack.Decoder(list[bytes]).decode


class TopicDecoder(dict[bytes, str]):
    """A cache in which equal topics share one str, so each is decoded and hashed once."""

    _size = 0

    def decode_topics(self, column: memoryview) -> list[str]:
        """Return the elements of `column` as text. Invalid UTF-8 is replaced."""
        return list(map(self.__getitem__, decode_column(column)))

    def __missing__(self, encoded: bytes) -> str:
        if self._size > _MAX_TOPIC_CACHE_BYTES:
            self.clear()
            self._size = 0
        self._size += 2 * len(encoded) + ENVELOPE_BYTES
        topic = self[encoded] = encoded.decode("utf-8", "replace")
        return topic


@jit_kernel
def finish_element(column: Integers, offset: int, length: int) -> int:
    """Write the header of an element of `length` bytes at `offset`. Return the element's end."""
    _write_header(column[offset:], _BIN32, length)
    return offset + HEADER_BYTES + length


@jit_kernel
def finish_column(column: Integers, count: int) -> None:
    """Write the header of `column`, which has `count` elements."""
    _write_header(column, _ARRAY32, count)


@jit_kernel
def has_prefix(data: Integers, prefixes: Integers) -> bool:
    """Return whether `data` starts with a row of `prefixes`, which are padded with zeros."""
    for prefix in prefixes:
        index = 0
        while index < min(len(prefix), len(data)) and prefix[index] == data[index] != 0:
            index += 1
        if index == len(prefix) or prefix[index] == 0:
            return True
    return False


@jit_kernel
def copy_bytes(source: Integers, destination: Integers, count: int) -> None:
    """Copy `count` bytes forward, so `source` may overlap the end of `destination`."""
    for index in range(count):
        destination[index] = source[index]


@jit_kernel
def _write_header(buffer: Integers, type_byte: int, length: int) -> None:
    buffer[0] = type_byte
    for index in range(4):
        buffer[4 - index] = (length >> 8 * index) & 0xFF
