"""One connection to a broker: paho, driven by the event loop, with manual acknowledgement.

Packet ids are valid only on their connection, so each connection has a separate client.
"""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamer.connectors.mqtt.negotiation import NEVER_EXPIRES, BrokerLimits, build_refusal_error
from streamer.connectors.mqtt.packet_socket import PongCallback
from streamer.connectors.mqtt.paho_internals import BufferedClient
from streamer.connectors.mqtt.progress import Progress
from streamer.connectors.mqtt.session import RECEIVE_MAXIMUM
from streamer.core.addresses import Address


@dataclass(frozen=True)
class ConnectionOptions:
    address: Address
    client_id: str
    persistent: bool
    keepalive: int
    username: str | None
    password: str | None = field(repr=False)
    tls_context: ssl.SSLContext | None


class Connection:
    """Every failure is raised as an OSError."""

    def __init__(
        self,
        options: ConnectionOptions,
        version: MQTTProtocolVersion,
        payload_limit: int,
        progress: Progress,
    ) -> None:
        """Blocks until the socket is open, so call it in a thread.

        `progress` records which acknowledgements are sent, and which the broker has read.
        """
        self.limits = BrokerLimits()
        self._progress = progress
        self._is_confirming = False
        self._requested_keepalive = options.keepalive
        self.session_present: bool | None = None
        """None until the broker has accepted the connection."""
        self.subscription_results: dict[str, ReasonCode] = {}
        """The broker's reason code for each subscription."""
        self.committed_count = 0
        """Messages that are committed and, if they need it, acknowledged."""
        self._pending_subscriptions: dict[int | None, str] = {}
        self._error: OSError | None = None
        self._is_v5 = version == paho.MQTTv5
        self._client = client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            options.client_id,
            clean_session=None if self._is_v5 else not options.persistent,
            protocol=version,
            transport="websockets" if options.address.uses_websockets else "tcp",
            reconnect_on_failure=False,
        )
        client.payload_limit = payload_limit
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        # With this set, paho queues what it has to send until `_flush_output`.
        client.on_socket_register_write = lambda _client, _data, _socket: None
        self._connect_client(options)
        self.socket = client.packet_socket

    def _connect_client(self, options: ConnectionOptions) -> None:
        client, address = self._client, options.address
        client.username_pw_set(options.username, options.password)
        client.ws_set_options(address.websocket_path)
        if options.tls_context:
            client.tls_set_context(options.tls_context)
        session: dict[str, Any] = {}
        if self._is_v5:
            properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = NEVER_EXPIRES if options.persistent else 0
            session = {"clean_start": not options.persistent, "properties": properties}
        try:
            client.connect(address.host, address.port, options.keepalive, **session)
        except UnicodeError:
            raise ConnectionError("the host name is malformed") from None

    @property
    def in_flight_count(self) -> int:
        return self.socket.message_count - self.committed_count

    @property
    def keepalive(self) -> int:
        """Seconds within which to send a packet. paho applies the broker's Server Keep Alive."""
        return min(self._client.keepalive or self._requested_keepalive, self._requested_keepalive)

    def update_subscriptions(self, added: Sequence[str], removed: Sequence[str]) -> None:
        """Subscribe to `added`, then unsubscribe from `removed`: a topic in both loses nothing."""
        qos = self.limits.max_qos
        options = SubscribeOptions(qos, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        for pattern in added:
            request: Any = (pattern, options if self._is_v5 else qos)
            _, packet_id = self._client.subscribe(request)
            self._pending_subscriptions[packet_id] = pattern
        for pattern in removed:
            self._client.unsubscribe(pattern)

    def read_packets(self, max_bytes: int) -> None:
        """Receive and handle about `max_bytes` at most, and run the keepalive."""
        self._flush_output()
        packet_count = self.socket.receive_packets(max_bytes)
        try:
            for _ in range(packet_count):
                self._client.loop_read()
        except Exception as error:  # paho has no single exception type for a parse failure.
            raise ConnectionError("the broker sent a malformed packet") from error
        self._client.loop_misc()
        self._flush_output()

    def send_ping(self, on_pong: PongCallback | None = None) -> None:
        """Send a PINGREQ, and call `on_pong` when it is answered."""
        self.socket.send_ping(on_pong)
        self._flush_output()

    def acknowledge_messages(
        self, message_count: int, packet_ids: Sequence[int], position: int | None
    ) -> None:
        """Count `message_count` messages as committed, and send a PUBACK for `packet_ids`.

        `position` is that of the last message that can be redelivered, if there is one.
        On a broken connection it sends nothing, and the broker redelivers them.
        """
        self.committed_count += message_count
        self.socket.acknowledge_messages(packet_ids)
        if position is not None and not self._error:
            self._confirm_acknowledgements(position)
            self._progress.record_sent(position)
        try:
            self._flush_output()
        except OSError as error:
            self._error = error

    def _confirm_acknowledgements(self, position: int) -> None:
        """A broker answers a ping only after it has read the earlier acknowledgements."""

        def record_confirmation(_message_count: int) -> None:
            self._is_confirming = False
            self._progress.record_confirmed(position)
            if self._progress.sent != position:
                self._confirm_acknowledgements(self._progress.sent)

        if not self._is_confirming:
            self._is_confirming = True
            self.socket.send_ping(record_confirmation)

    def close(self) -> None:
        self._error = ConnectionError("closed")
        self.socket.send(bytes([paho.DISCONNECT, 0]))
        with suppress(OSError):
            self.socket.flush_output()
        self.socket.close()

    def _flush_output(self) -> None:
        if self._error:
            raise self._error
        self._client.loop_write()
        self.socket.flush_output()

    def _on_connect(
        self,
        _client: Any,
        _data: Any,
        flags: paho.ConnectFlags,
        reason_code: ReasonCode,
        properties: Properties | None,
    ) -> None:
        if reason_code.is_failure:
            self._error = build_refusal_error(reason_code)
        else:
            self.session_present = flags.session_present
            self.limits = BrokerLimits.from_properties(properties)

    def _on_subscribe(
        self,
        _client: Any,
        _data: Any,
        packet_id: int,
        reason_codes: list[ReasonCode],
        _properties: Any,
    ) -> None:
        self.subscription_results[self._pending_subscriptions[packet_id]] = reason_codes[0]

    def _on_disconnect(
        self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        self._error = self._error or ConnectionError(f"the connection ended ({reason})")
