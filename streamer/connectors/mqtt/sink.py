"""Send to an MQTT broker at QoS 1, with as many messages in flight as it allows."""

import asyncio
import socket
from collections import deque
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import override

import aiomqtt
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamer.config.source import SourceOptions
from streamer.connectors.mqtt.aiomqtt_internals import PublishingClient
from streamer.connectors.mqtt.negotiation import (
    build_refusal_error,
    generate_client_id,
    negotiate_version,
)
from streamer.connectors.security import create_tls_context, load_credentials
from streamer.connectors.sink import OutgoingMessage, Sink, SinkOptions
from streamer.core.addresses import Address
from streamer.core.errors import InputError

_NO_DELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
_QOS_0_WARNING = "the broker's Maximum QoS is 0, so it confirms no message"


class MqttSink(Sink):
    _retains = False
    _will: aiomqtt.Will | None = None

    def __init__(self, address: Address, options: SourceOptions, sink_options: SinkOptions) -> None:
        super().__init__(address, options, sink_options)
        self._username, self._password = load_credentials(options, address)
        self._tls_context = create_tls_context(options, address)
        # `options` may be those of a source, which the same id would disconnect.
        self._client_id = generate_client_id(options.client_id)
        self._connection = AsyncExitStack()
        self._in_flight: deque[tuple[str, asyncio.Future[ReasonCode]]] = deque()

    @override
    async def open_connection(self) -> None:
        timeout_seconds = self._sink_options.timeout_seconds
        self._client = await negotiate_version(
            self._options.protocol, self._connect_client, timeout_seconds
        )
        self._client.timeout = timeout_seconds
        self.delivery_warning = None if self._client.limits.max_qos else _QOS_0_WARNING

    async def _connect_client(
        self, version: MQTTProtocolVersion, timeout_seconds: float
    ) -> PublishingClient:
        await self.close_connection()
        address = self.address
        client = PublishingClient(
            address.host,
            address.port,
            identifier=self._client_id,
            username=self._username,
            password=self._password,
            protocol=aiomqtt.ProtocolVersion(version),
            will=self._will,
            keepalive=self._options.keepalive,
            tls_context=self._tls_context,
            transport="websockets" if address.uses_websockets else "tcp",
            websocket_path=address.websocket_path,
            timeout=timeout_seconds,
            socket_options=[] if address.uses_websockets else [_NO_DELAY],
        )
        self._connection.callback(client.close_socket)
        try:
            await self._connection.enter_async_context(client)
        except aiomqtt.MqttError as error:
            if client.connack_reason is not None:
                raise build_refusal_error(client.connack_reason) from None
            raise ConnectionError(str(error)) from None
        return client

    @override
    async def send_messages(self, messages: Sequence[OutgoingMessage]) -> None:
        limits = self._client.limits
        max_in_flight = min(self._sink_options.max_in_flight, limits.receive_maximum)
        # The topic's length, the packet id and, in MQTT 5, the length of the properties.
        header_bytes = 2 + 2 * limits.max_qos + 1
        for topic, payload in messages:
            if not topic or "+" in topic or "#" in topic:
                raise InputError(f"MQTT cannot publish to {topic!r}. Give another --topic.")
            await self._wait_for_acknowledgements(max_in_flight - 1)
            if reason := limits.check_packet_size(
                header_bytes + len(topic.encode()) + len(payload)
            ):
                self._record_broker_refusal(topic, reason)
            else:
                result = self._client.start_publish(topic, payload, self._retains)
                self._in_flight.append((topic, result))

    @override
    async def flush_messages(self) -> None:
        await self._wait_for_acknowledgements(0)

    async def _wait_for_acknowledgements(self, max_remaining: int) -> None:
        in_flight = self._in_flight
        while len(in_flight) > max_remaining or (in_flight and in_flight[0][1].done()):
            topic, result = in_flight.popleft()
            if (reason_code := await self._client.wait_for_result(result)).is_failure:
                self._record_broker_refusal(topic, str(reason_code))
            else:
                self.delivered_count += 1

    def _record_broker_refusal(self, topic: str, reason: str) -> None:
        self._record_refusal(f"the broker refused a message on {topic} ({reason})")

    @override
    async def monitor_connection(self) -> None:
        try:
            async for _ in self._client.messages:  # It has no subscription, so this only raises.
                pass
        except aiomqtt.MqttError as error:
            raise ConnectionError(str(error)) from None

    @override
    async def close_connection(self) -> None:
        self._in_flight.clear()
        with suppress(aiomqtt.MqttError):
            await self._connection.aclose()

    @override
    def close(self) -> None:
        """Only a connection holds resources."""
