"""Send on a ZeroMQ PUB or PUSH socket. The topic, unless it is empty, is the first frame."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from typing import override

import structlog
import zmq

from streamer.config.source import SourceOptions
from streamer.connectors.polling import wait_until_readable
from streamer.connectors.sink import BindError, OutgoingMessage, Sink, SinkOptions
from streamer.connectors.zeromq.curve import configure_curve
from streamer.connectors.zeromq.events import wait_for_event
from streamer.core.addresses import Address
from streamer.core.errors import StreamerError

_RECEIVER_POLL_SECONDS = 1
_SUBSCRIPTION_SETTLE_SECONDS = 0.25
"""How long to wait for a subscriber's further subscriptions after each one."""
_RETRY_SECONDS = 0.1
_LINGER_MS = 1000
_LAST_FRAME, _MORE_FRAMES = int(zmq.NOBLOCK), int(zmq.SNDMORE | zmq.NOBLOCK)

log = structlog.get_logger()


class ZeroMqSink(Sink):
    """The socket is open from construction to `close`, and ZeroMQ reconnects it."""

    def __init__(self, address: Address, options: SourceOptions, sink_options: SinkOptions) -> None:
        super().__init__(address, options, sink_options)
        self._subscriptions: set[bytes] = set()
        with ExitStack() as resources:
            context = zmq.Context()
            resources.callback(context.term)
            self._socket = self._create_socket(context)
            resources.callback(self._socket.close)
            if authenticator := configure_curve(self._socket, options):
                resources.callback(authenticator.stop)
            try:
                attach = self._socket.bind if options.bind else self._socket.connect
                attach(f"tcp://{address.host_and_port}")
            except zmq.ZMQError as error:
                error_class = BindError if options.bind else StreamerError
                raise error_class(f"Cannot open {address}: {error.strerror}.") from None
            self._resources = resources.pop_all()

    def _create_socket(self, context: zmq.Context[zmq.Socket[bytes]]) -> zmq.Socket[bytes]:
        waits = self._sink_options.wait_for_receiver
        if self.address.scheme == "zmq+push":
            socket = context.socket(zmq.PUSH)
            socket.immediate = waits
        elif waits:  # Unlike PUB, XPUB reports subscriptions, and can wait for a slow subscriber.
            socket = context.socket(zmq.XPUB)
            socket.xpub_nodrop = True
        else:
            socket = context.socket(zmq.PUB)
        socket.linger = 0 if waits else _LINGER_MS
        socket.ipv6 = ":" in self.address.host
        socket.sndhwm = self._sink_options.max_queued
        return socket

    @override
    async def open_connection(self) -> None:
        """ZeroMQ connects in the background."""

    @override
    async def send_messages(self, messages: Sequence[OutgoingMessage]) -> None:
        if self._sink_options.wait_for_receiver and not await self._poll_receiver():
            log.info("waiting for a receiver", address=str(self.address))
            while not await self._poll_receiver():
                pass
        send = self._socket.send
        for topic, payload in messages:
            first_frame, flags = (topic.encode(), _MORE_FRAMES) if topic else (payload, _LAST_FRAME)
            while True:
                try:
                    send(first_frame, flags)
                    break
                except zmq.Again:  # The receiver is absent or slow.
                    await wait_until_readable(self._socket.fileno(), _RETRY_SECONDS)
            if topic:
                send(payload)  # After a first frame is accepted, the rest never blocks.
            self.delivered_count += 1

    async def _poll_receiver(self) -> bool:
        if self._socket.type == zmq.PUSH:
            return await wait_for_event(self._socket, zmq.POLLOUT, _RECEIVER_POLL_SECONDS)
        timeout_seconds: float = 0 if self._subscriptions else _RECEIVER_POLL_SECONDS
        while await wait_for_event(self._socket, zmq.POLLIN, timeout_seconds):
            notification = self._socket.recv()
            if notification[:1] == b"\x01":
                self._subscriptions.add(notification[1:])
            else:
                self._subscriptions.discard(notification[1:])
            timeout_seconds = _SUBSCRIPTION_SETTLE_SECONDS
        return bool(self._subscriptions)

    @override
    async def flush_messages(self) -> None:
        if self._sink_options.wait_for_receiver:
            self._socket.linger = -1  # `close` then blocks until the send queue is empty.

    @override
    async def monitor_connection(self) -> None:
        await asyncio.Event().wait()

    @override
    async def close_connection(self) -> None:
        """The socket stays open, so that `close` can send its queue."""

    @override
    def close(self) -> None:
        self._resources.close()
