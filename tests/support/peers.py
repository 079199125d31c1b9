"""For each URL scheme, the peer that the contract tests connect a source or a sink to.

A peer has the `url` and `options` to connect with. A source's peer has `send_messages`, and a
sink's peer has `receive_messages`. They use the transports' libraries, not Streamer's connectors.
"""

import asyncio
import ssl
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import quote

import aiohttp
import aiomqtt
import zmq
import zmq.asyncio

from tests.support.brokers import Broker, create_certificates, find_free_port
from tests.support.transports import TIMEOUT_SECONDS


class MqttPeer:
    def __init__(self, url, options, client):
        self.url, self.options, self._client = url, options, client

    async def send_messages(self, messages):
        for topic, payload in messages:
            await self._client.publish(topic, payload, qos=1)

    async def receive_messages(self, count):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            messages = [await anext(self._client.messages) for _ in range(count)]
        return [(str(message.topic), message.payload) for message in messages]


class ZeroMqPeer:
    def __init__(self, scheme, socket):
        self.url = f"{scheme}://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        self.options, self._socket = {}, socket
        self._needs_subscriber = socket.type == zmq.XPUB

    async def send_messages(self, messages):
        if self._needs_subscriber:
            await self._socket.recv()
            self._needs_subscriber = False
        for topic, payload in messages:
            await self._socket.send_multipart([topic.encode(), payload])

    async def receive_messages(self, count):
        messages = [await self._socket.recv_multipart() for _ in range(count)]
        return [(topic.decode(), payload) for topic, payload in messages]


class HttpPeer:
    """Posts its messages in order, in the background, and retries after 429."""

    def __init__(self, url, options, session):
        self.url, self.options, self._session = url, options, session
        self._messages = asyncio.Queue()

    async def send_messages(self, messages):
        for message in messages:
            self._messages.put_nowait(message)

    async def post_messages(self):
        while True:
            topic, payload = await self._messages.get()
            while await self._post_message(topic, payload) == 429:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def _post_message(self, topic, payload):
        async with self._session.post(f"{self.url}/{quote(topic)}", data=payload) as response:
            return response.status


def create_client_context(options):
    """Return a TLS context with the files of `options`, a result of `create_certificates`."""
    context = ssl.create_default_context(cafile=options["ca_file"])
    context.load_cert_chain(options["cert_file"], options["key_file"])
    return context


@asynccontextmanager
async def start_http_peer(scheme, directory):
    options = create_certificates(directory) if scheme == "https" else {}
    connector = aiohttp.TCPConnector(ssl=create_client_context(options) if options else True)
    async with aiohttp.ClientSession(connector=connector) as session:
        peer = HttpPeer(f"{scheme}://127.0.0.1:{find_free_port()}", options, session)
        task = asyncio.create_task(peer.post_messages())
        try:
            yield peer
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


@asynccontextmanager
async def start_mqtt_peer(scheme, directory, *, subscribe):
    options, tls_context, websockets = {}, None, scheme.startswith("ws")
    if scheme in ("mqtts", "wss"):
        options = create_certificates(directory)
        tls_context = create_client_context(options)
    with Broker(directory, tls=tls_context and directory, websockets=websockets) as broker:
        async with aiomqtt.Client(
            broker.host,
            broker.port,
            tls_context=tls_context,
            transport="websockets" if websockets else "tcp",
            websocket_path="/mqtt",
            timeout=TIMEOUT_SECONDS,
        ) as client:
            if subscribe:
                await client.subscribe("#", qos=1)
            yield MqttPeer(broker.url, options, client)


@asynccontextmanager
async def start_zeromq_peer(scheme, directory, *, socket_type):
    with zmq.asyncio.Context() as context, context.socket(socket_type) as socket:
        socket.linger = 0
        socket.rcvtimeo = socket.sndtimeo = 1000 * TIMEOUT_SECONDS
        if socket_type == zmq.SUB:
            socket.subscribe("")
        yield ZeroMqPeer(scheme, socket)


MQTT_SCHEMES = ("mqtt", "mqtts", "ws", "wss")
SOURCE_PEERS = {
    **dict.fromkeys(MQTT_SCHEMES, partial(start_mqtt_peer, subscribe=False)),
    "zmq+sub": partial(start_zeromq_peer, socket_type=zmq.XPUB),
    "zmq+pull": partial(start_zeromq_peer, socket_type=zmq.PUSH),
    **dict.fromkeys(("http", "https"), start_http_peer),
}
SINK_PEERS = {
    **dict.fromkeys(MQTT_SCHEMES, partial(start_mqtt_peer, subscribe=True)),
    "zmq+pub": partial(start_zeromq_peer, socket_type=zmq.SUB),
    "zmq+push": partial(start_zeromq_peer, socket_type=zmq.PULL),
}
