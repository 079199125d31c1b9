"""Receive all queued messages from a ZeroMQ socket, with no Python bytecode for each message.

pyzmq reports where a message ends only at ten times the cost of receiving it, so a compiled loop
calls libzmq directly.
"""

import errno
from collections.abc import Iterator
from itertools import repeat
from typing import Final, NamedTuple

import numpy as np
import zmq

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
from streamer.connectors.ingest_queue import ENVELOPE_BYTES, MAX_BATCH_BYTES
from streamer.connectors.zeromq.libzmq import (
    get_socket_address,
    zmq_errno,
    zmq_getsockopt,
    zmq_recv,
)
from streamer.core.envelope import OVERSIZE, UNFRAMED, Envelope

MAX_TOPIC_BYTES: Final = 0xFFFF
_MAX_PAYLOAD_BYTES: Final = 10**9
"""SQLite's limit for a row."""
_DONTWAIT: Final = int(zmq.DONTWAIT)
_RCVMORE: Final = int(zmq.RCVMORE)
_EINTR: Final = errno.EINTR


class ReceivedMessages(NamedTuple):
    """Columns with one element for each message, except the messages of `--publish`."""

    topics: list[str]
    flags: bytes
    payloads: list[bytes]
    received_count: int
    """Including the messages that were dropped."""
    size: int
    """Bytes that they count for in the ingest queue."""

    def build_envelopes(self, source: str, arrival: float) -> Iterator[Envelope]:
        """Return an iterator of the messages, as envelopes from `source` at `arrival`."""
        return map(
            Envelope, repeat(source), self.topics, repeat(arrival), self.flags, self.payloads
        )


class FrameReader:
    def __init__(self, payload_limit: int) -> None:
        """A payload longer than `payload_limit` bytes is dropped, and flagged OVERSIZE."""
        self._payload_limit = min(payload_limit, _MAX_PAYLOAD_BYTES)
        # A full batch, and one more message. ENVELOPE_BYTES covers the headers of the others.
        size = MAX_BATCH_BYTES + MAX_TOPIC_BYTES + 2 * HEADER_BYTES
        self._topics = np.empty(size, np.uint8)
        self._payloads = np.empty(size + 2 * self._payload_limit, np.uint8)
        self._flags = np.empty(MAX_BATCH_BYTES // ENVELOPE_BYTES + 1, np.uint8)
        self._scratch = np.empty(2, np.uintp)
        self._topic_decoder = TopicDecoder()
        self._receive_columns(0, 0)  # Compile now: later the engine holds the compiler's lock.

    def read_messages(self, socket: zmq.Socket[bytes], max_bytes: int) -> ReceivedMessages:
        """Receive until `socket` is empty or the messages count for `max_bytes`."""
        return self._receive_columns(get_socket_address(socket), min(max_bytes, MAX_BATCH_BYTES))

    def _receive_columns(self, socket: int, max_bytes: int) -> ReceivedMessages:
        received_count, size, topics_end, payloads_end = _receive_messages(
            socket,
            max_bytes,
            self._payload_limit,
            OWN_OUTPUT_PREFIXES,
            self._topics,
            self._payloads,
            self._flags,
            self._scratch,
        )
        topics = self._topic_decoder.decode_topics(self._topics.data[:topics_end])
        return ReceivedMessages(
            topics,
            self._flags[: len(topics)].tobytes(),
            decode_column(self._payloads.data[:payloads_end]),
            received_count,
            size,
        )


@jit_entry_point
def _receive_messages(
    socket: int,
    max_bytes: int,
    payload_limit: int,
    excluded_prefixes: Integers,
    topics: Integers,
    payloads: Integers,
    flags: Integers,
    scratch: Integers,
) -> tuple[int, int, int, int]:
    """Fill `topics`, `payloads` and `flags`, omitting payloads with one of `excluded_prefixes`.

    Return the number and size of all messages received, and the ends of `topics` and `payloads`.
    """
    received_count = count = size = 0
    topics_end = payloads_end = HEADER_BYTES
    while size < max_bytes:
        payload = payloads[payloads_end + HEADER_BYTES :]
        length = _receive_frame(socket, payload, max(payload_limit, MAX_TOPIC_BYTES))
        if length < 0:
            break
        flags[count], topic_length = UNFRAMED, 0
        if _has_more_frames(socket, scratch):
            flags[count], topic_length = 0, min(length, MAX_TOPIC_BYTES)
            copy_bytes(payload, topics[topics_end + HEADER_BYTES :], topic_length)
            length = _receive_longest_frame(socket, payload, payload_limit, scratch)
        received_count += 1
        size += topic_length + length + ENVELOPE_BYTES
        if length > payload_limit:
            flags[count], length = OVERSIZE, 0
        if not has_prefix(payload[:length], excluded_prefixes):
            topics_end = finish_element(topics, topics_end, topic_length)
            payloads_end = finish_element(payloads, payloads_end, length)
            count += 1
    finish_column(topics, count)
    finish_column(payloads, count)
    return received_count, size, topics_end, payloads_end


@jit_kernel
def _receive_longest_frame(socket: int, buffer: Integers, limit: int, scratch: Integers) -> int:
    """Senders put sequence numbers and similar frames both before and after the payload."""
    max_length = max(_receive_frame(socket, buffer, limit), 0)
    while _has_more_frames(socket, scratch):
        candidate = buffer[min(max_length, limit) :]
        length = _receive_frame(socket, candidate, limit)
        if length < 0:
            break
        if length >= max_length:
            max_length = length
            copy_bytes(candidate, buffer, min(length, limit))
    return max_length


@jit_kernel
def _receive_frame(socket: int, buffer: Integers, max_bytes: int) -> int:
    """Store up to `max_bytes` of the next frame. Return its full length, or -1 if there is none."""
    while True:
        length = zmq_recv(socket, np.intp(buffer.ctypes.data), max_bytes, _DONTWAIT)
        if length >= 0 or zmq_errno() != _EINTR:
            return int(length)


@jit_kernel
def _has_more_frames(socket: int, scratch: Integers) -> bool:
    scratch[0], scratch[1] = 0, 4  # The option's value, and the size of a C int.
    zmq_getsockopt(socket, _RCVMORE, np.intp(scratch.ctypes.data), np.intp(scratch[1:].ctypes.data))
    return bool(scratch[0])
