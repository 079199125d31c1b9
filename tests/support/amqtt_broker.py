"""Runs amqtt with the config in the first argument, patched where it departs from MQTT 3.1.1.

Unpatched, it never resends an unacknowledged message, queues nothing for a disconnected anonymous
client, flags what it does queue as retained, ignores the publisher's QoS, and leaves an
MQTT 5 client waiting instead of refusing it.
"""

import asyncio
import json
import sys

from amqtt.broker import Broker
from amqtt.mqtt.connect import ConnectPayload
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import OutgoingApplicationMessage

read_payload = ConnectPayload.from_stream
original_handle_puback = BrokerProtocolHandler.handle_puback


async def read_payload_unless_newer(reader, fixed_header, header):
    if header.proto_level > 4:
        header.will_flag = header.username_flag = header.password_flag = False
        return ConnectPayload("refused")
    return await read_payload(reader, fixed_header, header)


async def send_message(handler, message):
    """The message stays in its session until it is acknowledged."""
    sent_before, message.publish_packet = message.publish_packet, True
    await handler._send_packet(message.build_publish_packet(dup=bool(sent_before)))


async def remove_acknowledged(handler, puback):
    if puback.packet_id in handler._puback_waiters:  # A retained message, sent amqtt's own way.
        await original_handle_puback(handler, puback)
    else:
        handler.session.inflight_out.pop(puback.packet_id, None)


async def resend_queued_messages(handler):
    sent, queued = set(), handler.session.inflight_out
    while unsent := [message for message in queued.values() if message not in sent]:
        for message in unsent:
            sent.add(message)
            await send_message(handler, message)
    handler.caught_up = True


class Message(OutgoingApplicationMessage):
    __hash__, __eq__ = object.__hash__, object.__eq__


class PersistentSessionBroker(Broker):
    async def _session_monitor(self):
        """It would end each anonymous session a second after its client left."""

    async def _handle_message_delivery(self, session, handler, delivery):
        if (message := delivery.result()) is None:
            return True
        if message.publish_packet.retain_flag:
            await self.retain_message(session, message.topic, message.data, message.qos)
        for pattern, subscriptions in list(self._subscriptions.items()):
            if self._matches(message.topic, pattern):
                for receiver, qos in list(subscriptions):
                    await self._deliver_message(receiver, message, min(qos, message.qos))
        return True

    async def _deliver_message(self, session, message, qos):
        packet_id = session.next_packet_id if qos else None
        copy = Message(packet_id, message.topic, qos, message.data, False)
        if qos:
            session.inflight_out[copy.packet_id] = copy
        handler = self._get_handler(session)
        if session.transitions.is_connected() and getattr(handler, "caught_up", False):
            await send_message(handler, copy)


async def main():
    ConnectPayload.from_stream = read_payload_unless_newer
    BrokerProtocolHandler.handle_puback = remove_acknowledged
    BrokerProtocolHandler._retry_deliveries = resend_queued_messages
    await PersistentSessionBroker(json.loads(sys.argv[1])).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
