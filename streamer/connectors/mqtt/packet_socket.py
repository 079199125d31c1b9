"""A buffer between paho and its socket, which parses the PUBLISH packets itself.

paho builds locks and property tables for each message, which costs several times as much as
learning from it, and holds a packet of any size in memory. So it gets all packets but PUBLISH.
"""

import io
import socket
import ssl
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from paho.mqtt.client import PINGREQ, PINGRESP, PUBACK

from streamer.connectors.mqtt.messages import Messages
from streamer.connectors.mqtt.packet_parser import PacketParser

type PongCallback = Callable[[int], None]
"""Receives the number of messages that came before the PINGRESP."""

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_READ_BYTES = 1 << 16
_PING, _PONG, _ACKNOWLEDGEMENT = bytes([PINGREQ, 0]), bytes([PINGRESP, 0]), bytes([PUBACK, 2])


class PacketSocket:
    def __init__(self, raw: Any, payload_limit: int, has_properties: bool) -> None:
        """`raw` is paho's plain, TLS or WebSocket socket. Messages have properties in MQTT 5."""
        self._raw = raw
        self._parser = PacketParser(payload_limit, has_properties)
        self._outgoing = bytearray()
        self._messages = Messages()
        self._pong_callbacks: deque[PongCallback | None] = deque()
        self.recv = io.BytesIO().read
        self.fileno, self.setblocking, self.close = raw.fileno, raw.setblocking, raw.close
        self.received_bytes = 0
        """Bytes that the last `receive_packets` read."""
        self._taken_count = 0
        with socket.fromfd(raw.fileno(), socket.AF_INET, socket.SOCK_STREAM) as tcp_socket:
            tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def message_count(self) -> int:
        return self._taken_count + len(self._messages)

    def take_messages(self) -> Messages:
        """Return the messages received since the last call."""
        messages, self._messages = self._messages, Messages()
        self._taken_count += len(messages)
        return messages

    def send(self, data: bytes) -> int:
        """Queue `data`. paho calls this as the socket's method."""
        self._outgoing += data
        if data == _PING:
            self._pong_callbacks.append(None)
        return len(data)

    def acknowledge_messages(self, packet_ids: Iterable[int]) -> None:
        """Queue a PUBACK for each of `packet_ids`."""
        self._outgoing += _ACKNOWLEDGEMENT.join([b"", *map(int.to_bytes, packet_ids, repeat(2))])

    def send_ping(self, on_pong: PongCallback | None = None) -> None:
        """Queue a PINGREQ outside paho's keepalive, which disconnects if one is unanswered."""
        self._outgoing += _PING
        self._pong_callbacks.append(on_pong)

    def flush_output(self) -> None:
        """Send the queued bytes. What the socket does not accept remains queued."""
        try:
            while self._outgoing and (sent_bytes := self._raw.send(self._outgoing)):
                del self._outgoing[:sent_bytes]
        except _WOULD_BLOCK:
            pass

    def receive_packets(self, max_bytes: int) -> int:
        """Read about `max_bytes` at most. Return how many packets `recv` now holds for paho."""
        self.received_bytes, chunks = 0, []
        try:
            while self.received_bytes < max_bytes:
                if not (data := self._raw.recv(_READ_BYTES)):
                    if self.received_bytes:
                        break
                    raise ConnectionError("the broker closed the connection")
                self.received_bytes += len(data)
                chunks.append(data)
        except _WOULD_BLOCK:
            pass
        except OSError:
            if not self.received_bytes:  # A rejection may precede the disconnect.
                raise
        packets = self._split_packets(b"".join(chunks)) if chunks else []
        if self.received_bytes and self.message_count:
            packets.append(_PONG)  # paho must know that the broker is alive.
        self.recv = io.BytesIO(b"".join(packets)).read
        return len(packets)

    def _split_packets(self, received: bytes) -> list[bytes]:
        """Queue the PUBLISH packets that `received` completes, and return the other packets."""
        control_packets, callbacks = [], self._pong_callbacks
        for parsed in self._parser.parse_packets(received):
            if isinstance(parsed, Messages):
                self._messages.extend(parsed)
                continue
            control_packets.append(parsed)
            if parsed[0] == PINGRESP and callbacks and (on_pong := callbacks.popleft()):
                on_pong(self.message_count)
        return control_packets
