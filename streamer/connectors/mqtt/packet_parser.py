"""Split a stream of MQTT packets, with no Python bytecode for each PUBLISH."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from engine.jit import Integers, jit_entry_point, jit_kernel
from streamer.connectors.columns import (
    HEADER_BYTES,
    OWN_OUTPUT_PREFIXES,
    TopicDecoder,
    copy_bytes,
    decode_column,
    finish_column,
    finish_element,
    has_prefix,
)
from streamer.connectors.mqtt.messages import (
    DUP_BIT,
    OVERSIZE_BIT,
    OWN_OUTPUT_BIT,
    QUEUED_BIT,
    RETAIN_BIT,
    Messages,
)

_PUBLISH: Final = 0x30
_QOS_BITS: Final = 0b0110
_MIN_PUBLISH_BYTES: Final = 4
_MAX_BODY_BYTES: Final = 0x0FFFFFFF
_TOPIC_AND_ID_BYTES: Final = 2 + 0xFFFF + 2
# Negative values in place of the end of a packet.
_INCOMPLETE: Final = -1
_NOT_MQTT: Final = -2
_MALFORMED: Final = -3
_ERRORS = {_NOT_MQTT: "the response is not MQTT", _MALFORMED: "the broker sent a malformed packet"}


class PacketParser:
    def __init__(self, payload_limit: int, has_properties: bool) -> None:
        """A payload longer than `payload_limit` bytes is dropped. MQTT 5 `has_properties`."""
        self._payload_limit = min(payload_limit, _MAX_BODY_BYTES)
        self._has_properties = has_properties
        self._topic_decoder = TopicDecoder()
        self._unparsed = b""
        self._skip_bytes = 0
        """The remainder of an oversize packet, which is never held in memory."""

    def parse_packets(self, received: bytes) -> Iterator[Messages | bytes]:
        """Yield what `received` completes: each run of PUBLISH packets, and each other packet.

        Raises ConnectionError at a malformed packet.
        """
        data = self._unparsed + received[self._skip_bytes :]
        self._skip_bytes = max(0, self._skip_bytes - len(received))
        max_count = len(data) // _MIN_PUBLISH_BYTES
        topics, payloads = np.empty((2, len(data) + HEADER_BYTES * (max_count + 1)), np.uint8)
        flags, packet_ids = np.empty(max_count, np.uint8), np.empty(max_count, np.uint16)
        end = 0
        while end != _INCOMPLETE:
            start, end, count, topics_end, payloads_end = _parse_publishes(
                np.frombuffer(data, np.uint8),
                end,
                self._payload_limit,
                self._has_properties,
                OWN_OUTPUT_PREFIXES,
                flags,
                packet_ids,
                topics,
                payloads,
            )
            if end in _ERRORS:
                raise ConnectionError(_ERRORS[end])
            if count:
                yield Messages(
                    flags[:count].tobytes(),
                    packet_ids[:count].tolist(),
                    self._topic_decoder.decode_topics(topics.data[:topics_end]),
                    decode_column(payloads.data[:payloads_end]),
                )
            if end != _INCOMPLETE:
                yield data[start:end]
        self._skip_bytes += max(0, start - len(data))
        self._unparsed = data[start:]


def compile_packet_parser() -> None:
    """Compile the parser, or load it from the cache."""
    list(PacketParser(0, has_properties=False).parse_packets(b""))


@jit_entry_point
def _parse_publishes(
    data: Integers,
    start: int,
    payload_limit: int,
    has_properties: bool,
    own_prefixes: Integers,
    flags: Integers,
    packet_ids: Integers,
    topics: Integers,
    payloads: Integers,
) -> tuple[int, int, int, int, int]:
    """Fill the four columns from the consecutive PUBLISH packets at `start` of `data`.

    Return the start and end of the next packet, the number of messages, and the ends of `topics`
    and `payloads`. After an oversize packet, that start can be past the end of `data`.
    """
    count, topics_end, payloads_end = 0, HEADER_BYTES, HEADER_BYTES
    while True:
        body, end = _read_bounds(data, start + 1)
        if end < 0:
            break
        is_oversize = end - body > payload_limit + 2 * _TOPIC_AND_ID_BYTES
        if len(data) < (body + _TOPIC_AND_ID_BYTES if is_oversize else end):
            end = _INCOMPLETE
            break
        if data[start] & 0xF0 != _PUBLISH:
            end = _NOT_MQTT if is_oversize else end
            break
        topic_length = _read_uint16(data, body) if end - body >= 2 else 0
        topic_end = body + 2 + topic_length
        payload = topic_end + 2 if data[start] & _QOS_BITS else topic_end
        if has_properties and not is_oversize:
            _, payload = _read_bounds(data, payload)
        if not 0 <= payload <= end:
            end = _MALFORMED
            break
        packet_ids[count] = _read_uint16(data, topic_end) if data[start] & _QOS_BITS else 0
        flags[count] = data[start] & (RETAIN_BIT | DUP_BIT)
        if packet_ids[count] and not data[start] & RETAIN_BIT:
            flags[count] |= QUEUED_BIT
        if is_oversize or end - payload > payload_limit:
            flags[count] |= OVERSIZE_BIT
            payload = end
        if has_prefix(data[payload:end], own_prefixes):
            flags[count] |= OWN_OUTPUT_BIT
        topics_end = _append_element(topics, topics_end, data[body + 2 : topic_end])
        payloads_end = _append_element(payloads, payloads_end, data[payload:end])
        count, start = count + 1, end
    finish_column(topics, count)
    finish_column(payloads, count)
    return start, end, count, topics_end, payloads_end


@jit_kernel
def _read_bounds(data: Integers, offset: int) -> tuple[int, int]:
    """Return the start and end of the bytes that the variable-length integer at `offset` counts."""
    length = 0
    for index in range(4):
        if offset + index >= len(data):
            return 0, _INCOMPLETE
        byte = int(np.int64(data[offset + index]))
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return offset + index + 1, offset + index + 1 + length
    return 0, _NOT_MQTT


@jit_kernel
def _read_uint16(data: Integers, offset: int) -> int:
    return int(np.int64(data[offset]) << 8 | np.int64(data[offset + 1]))


@jit_kernel
def _append_element(column: Integers, offset: int, element: Integers) -> int:
    copy_bytes(element, column[offset + HEADER_BYTES :], len(element))
    return finish_element(column, offset, len(element))
