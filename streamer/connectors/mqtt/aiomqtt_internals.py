"""The only use of aiomqtt's private interface, which discards reason codes and properties."""

import asyncio
from typing import Any, override

import aiomqtt
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamer.connectors.mqtt.negotiation import BrokerLimits


class PublishingClient(aiomqtt.Client):
    """A client that keeps the limits in the CONNACK, and the reason code of each PUBACK."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, max_inflight_messages=0, **options)  # The caller limits it.
        self.limits = BrokerLimits()
        self.connack_reason: ReasonCode | None = None
        self._results: dict[int, asyncio.Future[ReasonCode]] = {}

    def start_publish(self, topic: str, payload: bytes, retain: bool) -> asyncio.Future[ReasonCode]:
        """Queue `payload` on `topic`, at QoS 1 if the broker has it. Return its future result."""
        packet_id = self._client.publish(topic, payload, self.limits.max_qos, retain).mid
        result = self._results[packet_id] = self._loop.create_future()
        return result

    async def wait_for_result(self, result: asyncio.Future[ReasonCode]) -> ReasonCode:
        """Return the value of `result`. Raise ConnectionError on a disconnect or a timeout."""
        if not result.done():
            futures: list[asyncio.Future[Any]] = [result, self._disconnected]
            await asyncio.wait(futures, timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED)
        if result.done():
            return result.result()
        if self._disconnected.done():
            raise ConnectionError("the connection ended")
        raise ConnectionError("the broker did not acknowledge a message")

    def close_socket(self) -> None:
        """Release the socket, which aiomqtt leaves open if no CONNACK or DISCONNECT completes."""
        self._client._sock_close()
        for future in (self._connected, self._disconnected):
            if future.done() and not future.cancelled():
                future.exception()  # asyncio logs an exception that was never retrieved.

    @override
    def _on_connect(
        self,
        client: Any,
        userdata: Any,
        flags: Any,
        reason_code: ReasonCode,
        properties: Properties | None = None,
    ) -> None:
        self.connack_reason, self.limits = reason_code, BrokerLimits.from_properties(properties)
        super()._on_connect(client, userdata, flags, reason_code, properties)

    @override
    def _on_disconnect(self, *arguments: Any, **options: Any) -> None:
        if not self._connected.done():  # aiomqtt would wait for its timeout.
            self._connected.set_exception(aiomqtt.MqttError("the broker closed the connection"))
        super()._on_disconnect(*arguments, **options)

    @override
    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Any
    ) -> None:
        self._results.pop(mid).set_result(reason_code)
