"""Sends messages to Kafka, each to the topic that the first level of its own topic names."""

import asyncio
import time
from collections.abc import Sequence
from typing import Final, override

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamer.config.source import SourceOptions
from streamer.connectors.kafka.clients import TIMEOUT_SECONDS, BrokerError, ClientFactory
from streamer.connectors.kafka.names import parse_topic
from streamer.connectors.kafka.producing import route_message
from streamer.connectors.sink import OutgoingMessage, Sink, SinkOptions
from streamer.core.addresses import Address
from streamer.core.errors import InputError

_POLL_SECONDS: Final = 0.002
_MONITOR_SECONDS: Final = 5
_TOPIC_CREATION_SECONDS: Final = 5
_UNDELIVERED_CODES: Final = (KafkaError._MSG_TIMED_OUT, KafkaError._TIMED_OUT)


class KafkaSink(Sink):
    _producer: Producer | None = None

    def __init__(self, address: Address, options: SourceOptions, sink_options: SinkOptions) -> None:
        super().__init__(address, options, sink_options)
        self._clients = ClientFactory(address, options)
        self._partition_counts: dict[str, int] = {}
        self._unconfirmed_count = 0
        self._failure: str | None = None
        self._create_producer()

    def _create_producer(self) -> Producer:
        timeout_ms = int(1000 * self._sink_options.timeout_seconds)
        config = {"message.timeout.ms": timeout_ms, "on_delivery": self._record_failure}
        self._producer = self._clients.create_producer(config)
        return self._producer

    @override
    async def open_connection(self) -> None:
        producer = self._create_producer() if self._producer is None else self._producer
        self._partition_counts, self._unconfirmed_count, self._failure = {}, 0, None
        timeout_seconds = self._sink_options.timeout_seconds
        try:
            await asyncio.to_thread(self._clients.wait_for_connection, producer, timeout_seconds)
        except BrokerError as error:
            raise ConnectionError(str(error)) from None

    @override
    async def send_messages(self, messages: Sequence[OutgoingMessage]) -> None:
        producer, counts = self._get_producer(), self._partition_counts
        for topic, payload in messages:
            try:
                if (name := parse_topic(topic)[0]) not in counts:
                    counts[name] = await asyncio.to_thread(self._fetch_partition_count, name)
                name, key, partition = route_message(topic, counts.__getitem__)
                while True:
                    try:
                        producer.produce(name, payload, key, partition)
                        break
                    except BufferError:
                        await self._poll_producer()
                self._unconfirmed_count += 1
            except InputError as error:
                self._record_refusal(str(error).rstrip("."))
            except KafkaException as error:
                if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise ConnectionError(self._clients.describe_error(error.args[0])) from None
                self._record_refusal(f"{topic}: {error.args[0].str()}")
        producer.poll(0)

    def _fetch_partition_count(self, topic: str) -> int:
        """A producer's request for a topic creates it, if the broker allows that."""
        producer, deadline = self._get_producer(), time.monotonic() + _TOPIC_CREATION_SECONDS
        while True:
            metadata = producer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
            if metadata.partitions:
                return len(metadata.partitions)
            if time.monotonic() > deadline:
                raise ConnectionError(f"the topic {topic} is unavailable ({metadata.error.str()})")
            time.sleep(0.1)

    @override
    async def flush_messages(self) -> None:
        while len(self._get_producer()):
            await self._poll_producer()
        self.delivered_count += self._unconfirmed_count
        self._unconfirmed_count = 0

    async def _poll_producer(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        self._get_producer().poll(0)
        if self._failure:
            raise ConnectionError(self._failure)

    @override
    async def monitor_connection(self) -> None:
        producer = self._get_producer()
        while True:
            await asyncio.sleep(_MONITOR_SECONDS)
            try:
                for topic in list(self._partition_counts):
                    count = await asyncio.to_thread(self._fetch_partition_count, topic)
                    self._partition_counts[topic] = count
            except KafkaException as error:
                producer.poll(0)
                raise ConnectionError(self._clients.describe_error(error.args[0])) from None

    @override
    async def close_connection(self) -> None:
        self.close()

    @override
    def close(self) -> None:
        # A thread may still be in a request, so the last reference closes the client.
        if self._producer is not None:
            self._producer.purge(blocking=False)
        self._producer = None

    def _get_producer(self) -> Producer:
        if self._producer is None:
            raise ConnectionError("not connected")
        return self._producer

    def _record_failure(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            return
        self._unconfirmed_count -= 1
        if error.code() in _UNDELIVERED_CODES or error.fatal():
            self._failure = self._clients.describe_error(error)
        else:
            self._record_refusal(f"{message.topic()}: {error.str()}")
