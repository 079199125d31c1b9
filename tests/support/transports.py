"""Senders for a source under test, and a proxy between it and its broker."""

import asyncio
import socket
from contextlib import contextmanager, suppress

import aiomqtt
import zmq

from tests.support.brokers import find_free_port

TIMEOUT_SECONDS = 180
"""The first test to start a daemon may have to wait for the compiler."""


async def wait_until_async(condition):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result


async def publish_messages(broker, messages, qos=1, retain=False, **client_options):
    """Send (topic, payload) pairs. At QoS 1 the broker has them all when this returns."""
    async with aiomqtt.Client(
        broker.host, broker.port, timeout=TIMEOUT_SECONDS, **client_options
    ) as client:
        for topic, payload in messages:
            await client.publish(topic, payload, qos=qos, retain=retain)


def send_messages(broker, messages, **options):
    """`publish_messages`, for a test that has no event loop."""
    asyncio.run(publish_messages(broker, messages, **options))


def build_number_messages(start, stop, topic="n"):
    return [(topic, b"%d" % number) for number in range(start, stop)]


@contextmanager
def bind_zmq_socket(socket_type, **options):
    """A socket bound to a free loopback port, and that port."""
    with zmq.Context() as context, context.socket(socket_type) as sender:
        sender.linger = 0
        for name, value in options.items():
            setattr(sender, name, value)
        yield sender, sender.bind_to_random_port("tcp://127.0.0.1")


class TcpProxy:
    """A TCP proxy to a broker that can drop either direction's bytes without disconnecting."""

    def __init__(self, broker):
        self.broker, self.port = broker, find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.to_broker = self.from_broker = True
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._handle_connection, "127.0.0.1", self.port, family=socket.AF_INET
        )
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.restore_forwarding()

    def restore_forwarding(self):
        """Close the existing connections, and forward both directions of new ones."""
        while self._writers:
            self._writers.pop().close()
        self.to_broker = self.from_broker = True

    async def _handle_connection(self, reader, writer):
        broker_reader, broker_writer = await asyncio.open_connection(
            self.broker.host, self.broker.port
        )
        self._writers += [writer, broker_writer]
        await asyncio.gather(
            self._forward_bytes(reader, broker_writer, "to_broker"),
            self._forward_bytes(broker_reader, writer, "from_broker"),
        )

    async def _forward_bytes(self, reader, writer, direction):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if getattr(self, direction):
                    writer.write(data)
        if getattr(self, direction):
            writer.close()
