"""An MQTT subscription at QoS 1, whose messages are acknowledged only once they are committed."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, repeat
from pathlib import Path
from typing import cast, override

from paho.mqtt.enums import MQTTProtocolVersion

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import ENVELOPE_BYTES, IngestQueue
from streamer.connectors.mqtt.backlog import POLL_SECONDS, BacklogDetector
from streamer.connectors.mqtt.connection import Connection, ConnectionOptions
from streamer.connectors.mqtt.messages import (
    OVERSIZE_BIT,
    OWN_OUTPUT_BIT,
    QUEUED_BIT,
    RETAIN_BIT,
    Messages,
)
from streamer.connectors.mqtt.negotiation import (
    NEVER_EXPIRES,
    generate_client_id,
    negotiate_version,
)
from streamer.connectors.mqtt.packet_ids import GapCounter
from streamer.connectors.mqtt.packet_parser import compile_packet_parser
from streamer.connectors.mqtt.progress import FILE_PREFIX, Progress
from streamer.connectors.mqtt.session import (
    FINGERPRINT_RETENTION_BYTES,
    RedeliveryFilter,
    Session,
    load_session,
)
from streamer.connectors.mqtt.subscriptions import RESPONSE_TIMEOUT_SECONDS, Subscriptions
from streamer.connectors.mqtt.window import InFlightWindow
from streamer.connectors.polling import AdaptivePollDelay, Backoff, wait_until_readable
from streamer.connectors.security import create_tls_context, load_credentials
from streamer.connectors.source import Source, log
from streamer.core.addresses import parse_address
from streamer.core.envelope import BACKLOG, OVERSIZE, RETAINED, Envelope
from streamer.core.message_batch import MessageBatch, SourceStateStore
from streamer.core.object_ids import has_object_id
from streamer.core.topics import SPARKPLUG_PREFIX, MqttFilters

_STABLE_SECONDS = 5
_MAX_READ_BYTES = 1 << 17
"""Past this, the socket's buffer may be what throttles the broker. It is also the maximum of one
read, so that no commit holds more messages than the retained fingerprints cover."""
_DEFAULT_QUEUE_LIMIT = 1000
"""Mosquitto's `max_queued_messages`."""
_QUEUE_LIMIT_REMEDY = "raise its queue limit, which is max_queued_messages in Mosquitto"
_QOS_0_EFFECT = "so those sent during an outage or overload are lost"
_QOS_0_WARNING = f"messages come at QoS 0, {_QOS_0_EFFECT}; publish at QoS 1 to lose none"
_MAX_QOS_WARNING = f"the broker grants only QoS 0 for messages, {_QOS_0_EFFECT}"
_LIVE_FLAGS = bytes(
    RETAINED * bool(flags & RETAIN_BIT) | OVERSIZE * bool(flags & OVERSIZE_BIT)
    for flags in range(256)
)
"""A translation table from a message's flags to those of its envelope."""
_BACKLOG_FLAGS = bytes(flags | BACKLOG for flags in _LIVE_FLAGS)


class MqttSource(Source):
    def __init__(self, options: SourceOptions, limits: Limits) -> None:
        super().__init__(options, limits)
        self._address = parse_address(options.url)
        self._credentials = load_credentials(options, self._address)
        self._tls_context = create_tls_context(options, self._address)
        self._filters = MqttFilters(options.topic)
        self._session: Session | None = None
        self._session_store: SourceStateStore | None = None
        self._redelivery_filter = RedeliveryFilter()
        self._connection: Connection | None = None
        self._subscriptions: Subscriptions | None = None
        self._backlog: BacklogDetector | None = None
        self._window = InFlightWindow(0)
        self._gap_counter = GapCounter()
        self._warns_of_qos_0 = True
        self._unmatched_count = 0
        self._max_in_flight = 1
        """The largest number of unacknowledged messages seen so far."""
        compile_packet_parser()  # Later the engine holds the compiler's lock.

    @property
    @override
    def has_backlog(self) -> bool:
        return self._backlog is not None

    @override
    def restore_state(self, store: SourceStateStore, directory: Path | None = None) -> None:
        """Use the persistent session in `store`. Without one, the broker queues no messages."""
        self._session_store = store
        self._session = load_session(store, self._options.client_id, self._filters.subscriptions)
        log.info("using a persistent session", source=self.name, client_id=self._session.client_id)
        progress = Progress(directory and directory / f"{FILE_PREFIX}{store.get_identity()[:15]}")
        self._redelivery_filter = RedeliveryFilter(self._session.fingerprints, progress)

    @override
    def change_topics(self, topics: tuple[str, ...]) -> bool:
        """A reconnection would lose the QoS 0 messages of the filters that stay."""
        if not (self.connected and (connection := self._connection)):
            return False
        previous, filters = self._filters.subscriptions, MqttFilters(topics)
        if store := self._session_store:
            self._session = load_session(store, self._options.client_id, filters.subscriptions)
        self._filters, self.connected = filters, False  # Until the broker has answered.
        self._subscriptions = self._subscribe_filters(connection, previous)
        with suppress(OSError):  # The reading task reconnects.
            connection.send_ping()  # It sends the requests, which that task may not do for a while.
        return True

    @override
    async def read_messages(self, queue: IngestQueue) -> None:
        backoff = Backoff()
        while True:
            start_time = time.monotonic()
            try:
                connection = await negotiate_version(
                    self._options.protocol, self._open_connection, RESPONSE_TIMEOUT_SECONDS
                )
                await self._poll_connection(connection, queue)
            except OSError as error:
                if self.connected and time.monotonic() - start_time > _STABLE_SECONDS:
                    backoff.reset_delay()
                reason, subscriptions = error.strerror or str(error), self._subscriptions
                self.mark_failed(
                    subscriptions.explain_disconnect(reason) if subscriptions else reason
                )
            self.close()
            await backoff.wait_before_retry()

    @override
    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._subscriptions = self._backlog = None
        self.connected = False

    async def _open_connection(
        self, version: MQTTProtocolVersion, timeout_seconds: float
    ) -> Connection:
        self.close()
        session, progress = self._session, self._redelivery_filter.progress
        options = ConnectionOptions(
            self._address,
            session.client_id if session else generate_client_id(),
            session is not None,
            self._options.keepalive,
            *self._credentials,
            self._tls_context,
        )
        self._connection = connection = await asyncio.to_thread(
            Connection, options, version, self._limits.payload_bytes, progress
        )
        start_time = time.monotonic()
        await _wait_for_connack(connection, timeout_seconds)
        self._window = InFlightWindow(time.monotonic() - start_time)
        return connection

    async def _poll_connection(self, connection: Connection, queue: IngestQueue) -> None:
        self._subscriptions = self._begin_session(connection)
        delay, redeliveries = AdaptivePollDelay(), self._redelivery_filter
        while True:
            if queue.is_full:
                await self._apply_backpressure(connection, queue)
            now = time.monotonic()
            connection.read_packets(min(queue.max_batch_bytes, _MAX_READ_BYTES))
            if messages := redeliveries.release_messages(connection.socket.take_messages(), now):
                queue.put_batch(self._build_batch(connection, messages))
            if self._backlog and not redeliveries.is_holding and self._backlog.has_ended(now):
                self._end_backlog()
            if not self.connected:
                self._check_subscriptions(self._subscriptions)
            if messages:
                await delay.wait_before_read(self._is_congested(connection))
            elif connection.socket.received_bytes:
                await asyncio.sleep(0)
            else:
                timeout_seconds = POLL_SECONDS if self._backlog else connection.keepalive / 8
                await wait_until_readable(connection.socket.fileno(), timeout_seconds)

    def _begin_session(self, connection: Connection) -> Subscriptions:
        self.losses.begin_connection()
        self._redelivery_filter.begin_connection()
        self._gap_counter = GapCounter()
        session, expiry_seconds = self._session, connection.limits.session_expiry_seconds
        if connection.session_present:
            self._backlog = BacklogDetector(connection)
        elif self._redelivery_filter.reset_session() and session:
            self.losses.report_loss("the broker kept no session")
        if session and expiry_seconds < NEVER_EXPIRES:
            self._add_delivery_warning(
                f"the broker's session expiry is {expiry_seconds:,} s, "
                "so a longer outage loses its messages"
            )
        previous_filters = session.filters if session and connection.session_present else ()
        return self._subscribe_filters(connection, previous_filters)

    def _subscribe_filters(self, connection: Connection, previous: Sequence[str]) -> Subscriptions:
        for pattern in self._filters.unshared_filters:
            self._add_delivery_warning(
                f"{pattern} overlaps a filter outside its group, so it is subscribed to unshared"
            )
        connection.subscription_results.clear()
        return Subscriptions(connection, self._filters.subscriptions, previous)

    def _check_subscriptions(self, subscriptions: Subscriptions) -> None:
        if subscriptions.is_limited_to_qos_0:
            self._warns_of_qos_0 = False
            self._add_delivery_warning(_MAX_QOS_WARNING)
        if error := subscriptions.check_results():
            self.mark_failed(error)
        elif subscriptions.is_answered:
            self._mark_connected()

    async def _apply_backpressure(self, connection: Connection, queue: IngestQueue) -> None:
        """Stop reading until `queue` has capacity, and keep the connection alive with pings."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(connection.keepalive / 4):
                    return await queue.wait_for_capacity()
            connection.send_ping()

    def _is_congested(self, connection: Connection) -> bool:
        """Whether the broker may be blocked by this client."""
        window_full = connection.in_flight_count == self._max_in_flight
        self._max_in_flight = max(self._max_in_flight, connection.in_flight_count)
        return (
            window_full or self.has_backlog or connection.socket.received_bytes >= _MAX_READ_BYTES
        )

    def _end_backlog(self) -> None:
        self._backlog = None
        if self._redelivery_filter.received_count == _DEFAULT_QUEUE_LIMIT:
            self.losses.report_loss(
                f"the broker kept exactly {_DEFAULT_QUEUE_LIMIT:,}; {_QUEUE_LIMIT_REMEDY}"
            )
        if not self.losses.current:
            log.info("caught up with the broker", source=self.name)

    def _build_batch(self, connection: Connection, messages: Messages) -> MessageBatch:
        redeliveries = self._redelivery_filter
        if duplicates := redeliveries.record_messages(messages):
            log.info("skipped redelivered messages", source=self.name, messages=len(duplicates))
        position = redeliveries.position if QUEUED_BIT in messages.get_mask(QUEUED_BIT) else None
        batch = MessageBatch(self.name, self._build_envelopes(messages, duplicates))
        packet_ids = list(filter(None, messages.packet_ids))
        if missing_count := self._gap_counter.count_missing(packet_ids):
            self.losses.report_loss(
                f"the broker dropped them; {_QUEUE_LIMIT_REMEDY}", missing_count
            )
        size = sum(map(len, messages.topics)) + sum(map(len, messages.payloads))
        batch.size = size + ENVELOPE_BYTES * len(messages)
        batch.state_log = redeliveries.take_unsaved()
        batch.state_log_retention = FINGERPRINT_RETENTION_BYTES
        batch.acknowledge = partial(
            self._acknowledge_batch, connection, len(messages), packet_ids, position
        )
        is_blocked = self._window.record_received(len(packet_ids), time.monotonic())
        batch.is_urgent = is_blocked or self.has_backlog
        return batch

    def _build_envelopes(self, messages: Messages, duplicates: list[int]) -> list[Envelope]:
        """Omit the indexes in `duplicates`, our own output, and topics that match no filter."""
        topics = list(map(self._filters.resolve_topic, messages.topics))
        flags = messages.flags.translate(_BACKLOG_FLAGS if self._backlog else _LIVE_FLAGS)
        columns = cast(list[str], topics), repeat(time.time()), flags, messages.payloads
        envelopes = list(map(Envelope, repeat(self.name), *columns, strict=False))
        packet_ids, own_output_mask = messages.packet_ids, messages.get_mask(OWN_OUTPUT_BIT)
        if duplicates or OWN_OUTPUT_BIT in own_output_mask or not all(topics):
            is_selected = [not bit for bit in own_output_mask]
            for index in duplicates:
                is_selected[index] = False
            for index, topic in enumerate(topics):
                if topic is None and is_selected[index]:
                    is_selected[index] = False
                    self._count_unmatched(messages.topics[index])
            envelopes = list(compress(envelopes, is_selected))
            packet_ids = list(compress(packet_ids, is_selected))
        if self._warns_of_qos_0 and not all(packet_ids):
            self._check_qos(envelopes, packet_ids)
        return envelopes

    def _check_qos(self, envelopes: list[Envelope], packet_ids: list[int]) -> None:
        """Warn once of QoS 0, except for Sparkplug, whose specification requires it."""
        if not all(
            packet_id or envelope.flags & RETAINED or envelope.topic.startswith(SPARKPLUG_PREFIX)
            for envelope, packet_id in zip(envelopes, packet_ids, strict=True)
        ):
            self._warns_of_qos_0 = False
            self._add_delivery_warning(_QOS_0_WARNING)

    def _count_unmatched(self, topic: str) -> None:
        """Merged and former subscriptions bring such messages. Logged as their count doubles."""
        if has_object_id(topic):
            return
        self._unmatched_count = count = self._unmatched_count + 1
        if count.bit_count() == 1:
            fields = {"source": self.name, "messages": count, "topic": topic[:200]}
            log.info("skipped messages that match no --topic", **fields)

    def _acknowledge_batch(
        self,
        connection: Connection,
        message_count: int,
        packet_ids: list[int],
        position: int | None,
    ) -> None:
        if connection is self._connection:
            connection.acknowledge_messages(message_count, packet_ids, position)
            self._window.record_acknowledged(len(packet_ids), time.monotonic())


async def _wait_for_connack(connection: Connection, timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    connection.read_packets(1)
    while connection.session_present is None:
        if (remaining_seconds := deadline - time.monotonic()) <= 0:
            raise ConnectionError("the broker did not answer")
        await wait_until_readable(connection.socket.fileno(), remaining_seconds)
        connection.read_packets(1)
