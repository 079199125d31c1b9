"""An MQTT sink for state: its messages are retained, it has a last will, and it can subscribe."""

from collections.abc import Callable, Sequence

import aiomqtt

from streamer.config.source import SourceOptions
from streamer.connectors.mqtt.sink import MqttSink
from streamer.connectors.sink import OutgoingMessage, SinkOptions
from streamer.core.addresses import Address


class RetainingMqttSink(MqttSink):
    def __init__(
        self,
        address: Address,
        options: SourceOptions,
        sink_options: SinkOptions,
        will: OutgoingMessage,
    ) -> None:
        """The broker publishes and retains `will` if the connection breaks."""
        super().__init__(address, options, sink_options)
        self._retains, self._will = True, aiomqtt.Will(*will, retain=True)

    async def receive_messages(
        self, filters: Sequence[str], on_message: Callable[[str, bytes, bool], None]
    ) -> None:
        """Call `on_message` with the topic, payload and retain flag of each message on `filters`.

        Like `monitor_connection`, it ends only by raising ConnectionError.
        """
        client = self._client
        try:
            for pattern in filters:
                if client.limits.has_wildcard_subscriptions or "+" not in pattern:
                    await client.subscribe(pattern)
            async for message in client.messages:
                on_message(message.topic.value, message.payload, message.retain)
        except aiomqtt.MqttError as error:
            raise ConnectionError(str(error)) from None
