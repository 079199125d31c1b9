"""A ZeroMQ SUB or PULL socket, drained in batches."""

import asyncio
import time
from contextlib import suppress
from functools import lru_cache
from itertools import compress, repeat
from typing import override

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils.monitor import parse_monitor_message

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import ENVELOPE_BYTES, IngestQueue
from streamer.connectors.polling import (
    MAX_BATCH_DELAY_SECONDS,
    AdaptivePollDelay,
    wait_until_readable,
)
from streamer.connectors.source import Source, log
from streamer.connectors.zeromq.curve import configure_curve
from streamer.connectors.zeromq.events import wait_for_event
from streamer.connectors.zeromq.frames import MAX_TOPIC_BYTES, FrameReader
from streamer.core.addresses import parse_address
from streamer.core.envelope import OVERSIZE, UNFRAMED, Envelope
from streamer.core.errors import StreamerError
from streamer.core.framing import decode_topic_prefix, find_topic_prefixes
from streamer.core.message_batch import MessageBatch
from streamer.core.topics import TOPIC_CACHE_SIZE, ZeroMqFilters

_HIGH_WATER_MARK = 1000
_KEEPALIVE_PROBES = 3
_IDLE_SECONDS = 1
_RECONNECT_SECONDS = 1
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_HANDSHAKE_ERROR = "the handshake failed: check the socket's type and any CURVE keys"
_PUB_SUB_WARNING = (
    "PUB/SUB silently drops what is sent during an outage or overload; "
    "PUSH/PULL makes the sender wait"
)


class ZeroMqSource(Source):
    """It is listening as soon as it is open: ZeroMQ lets either peer start first."""

    def __init__(self, options: SourceOptions, limits: Limits) -> None:
        super().__init__(options, limits)
        address = parse_address(options.url)
        self._endpoint = f"tcp://{address.host_and_port}"
        self._reader = FrameReader(limits.payload_bytes)
        self._filters = ZeroMqFilters(options.topic or ["*"])
        self._is_selected = lru_cache(TOPIC_CACHE_SIZE)(self._match_message)
        self._batch = MessageBatch(self.name)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.SUB if address.scheme == "zmq+sub" else zmq.PULL)
        self._authenticator: ThreadAuthenticator | None = None
        try:
            self._configure_socket(ipv6=":" in address.host)
            self._monitor = self._socket.get_monitor_socket()
            self._attach_socket()
        except BaseException:
            self.close()
            raise

    def _configure_socket(self, ipv6: bool) -> None:
        socket, options, limits = self._socket, self._options, self._limits
        socket.ipv6 = ipv6
        socket.rcvhwm = _HIGH_WATER_MARK
        # Past this size ZeroMQ disconnects, and loses the following messages too. So frames
        # between the payload limit and this size are received, and then rejected.
        socket.maxmsgsize = max(limits.queue_bytes, limits.payload_bytes + MAX_TOPIC_BYTES)
        # Not ZeroMQ's heartbeats, which time out while a full queue pauses the reading.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = min(options.keepalive, 0x7FFF)
        socket.tcp_keepalive_intvl = max(1, options.keepalive // _KEEPALIVE_PROBES)
        socket.tcp_keepalive_cnt = _KEEPALIVE_PROBES
        if socket.type == zmq.SUB:
            for prefix in self._filters.prefixes:
                socket.subscribe(prefix)
            self._add_delivery_warning(_PUB_SUB_WARNING)
        self._authenticator = configure_curve(socket, options)

    def _attach_socket(self) -> None:
        try:
            (self._socket.bind if self._options.bind else self._socket.connect)(self._endpoint)
        except zmq.ZMQError as error:
            raise StreamerError(f"Cannot open {self.name}: {error.strerror}.") from None
        self.error = None
        if self._options.bind:
            self._mark_connected()

    @override
    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        self._context.destroy(linger=0)
        self.connected = False

    @override
    async def read_messages(self, queue: IngestQueue) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._monitor_peers(queue))
                await self._poll_socket(queue)
        finally:
            self._drain_socket(queue.max_batch_bytes)  # No sender resends what ZeroMQ received.
            self._flush_batch(queue)

    async def _poll_socket(self, queue: IngestQueue) -> None:
        delay, flush_time = AdaptivePollDelay(), 0.0
        while True:
            await queue.wait_for_capacity()
            count = self._drain_socket(queue.max_batch_bytes)
            is_full = self._batch.size >= queue.max_batch_bytes
            if not count or is_full or time.monotonic() >= flush_time:
                self._flush_batch(queue)
                flush_time = time.monotonic() + MAX_BATCH_DELAY_SECONDS
            if count:
                await delay.wait_before_read(count >= _HIGH_WATER_MARK // 2 or queue.is_full)
            else:
                await wait_until_readable(self._socket.fileno(), _IDLE_SECONDS)
                flush_time = 0.0

    def _flush_batch(self, queue: IngestQueue) -> None:
        if self._batch.envelopes:
            queue.put_batch(self._batch)
        self._batch = MessageBatch(self.name)

    def _drain_socket(self, max_batch_bytes: int) -> int:
        """Receive until the batch is full or the socket is empty. Return the message count."""
        messages = self._reader.read_messages(self._socket, max_batch_bytes - self._batch.size)
        envelopes = messages.build_envelopes(self.name, time.time())
        if self._options.topic:
            has_unframed = UNFRAMED in messages.flags
            prefixes = find_topic_prefixes(messages.payloads) if has_unframed else repeat(None)
            selectors = map(
                self._is_selected, messages.flags, messages.topics, prefixes, strict=False
            )
            envelopes = compress(envelopes, selectors)
        self._batch.envelopes += envelopes
        self._batch.size += messages.size
        return messages.received_count

    def _match_message(self, flags: int, topic: str, payload_prefix: bytes | None) -> bool:
        if flags & UNFRAMED:
            topic = decode_topic_prefix(payload_prefix) or "default"
        return bool(flags & OVERSIZE) or self._filters.matches_topic(topic)

    async def _monitor_peers(self, queue: IngestQueue) -> None:
        while True:
            if not await wait_for_event(self._monitor, zmq.POLLIN, _IDLE_SECONDS):
                continue
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            if self._options.bind:
                continue
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._mark_connected()
            elif event & _HANDSHAKE_FAILED:
                self.mark_failed(_HANDSHAKE_ERROR)
            elif event == zmq.EVENT_DISCONNECTED:
                if not self.connected:  # A socket of the wrong type raises no other event.
                    self.mark_failed(_HANDSHAKE_ERROR)
                await self._reconnect_socket(queue)

    async def _reconnect_socket(self, queue: IngestQueue) -> None:
        """ZeroMQ reconnects by itself, except after a rejected key or a frame past `maxmsgsize`."""
        was_connected, self.connected = self.connected, False
        if was_connected:
            log.warning("the sender went away", source=self.name)
        if await wait_for_event(self._monitor, zmq.POLLIN, _RECONNECT_SECONDS):
            return
        if was_connected:
            stub = Envelope(self.name, "", time.time(), OVERSIZE, b"")
            queue.put_batch(MessageBatch(self.name, [stub], ENVELOPE_BYTES))
        with suppress(zmq.ZMQError):
            self._socket.disconnect(self._endpoint)
        self._socket.connect(self._endpoint)
