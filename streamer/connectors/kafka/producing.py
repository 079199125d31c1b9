"""A producer's queue and transactions. Everything here blocks, and raises BrokerError."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition, murmur2

from streamer.connectors.kafka.clients import TIMEOUT_SECONDS, BrokerError, ClientFactory
from streamer.connectors.kafka.names import parse_topic

_QUEUE_POLL_SECONDS: Final = 0.02
_FENCED_CODES: Final = (
    KafkaError._FENCED,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
)


class AbortedError(BrokerError):
    """The transaction was aborted. The producer can start another."""


class FencedError(BrokerError):
    """A later producer has taken the transactional id, or the transaction timed out."""


def route_message(
    topic: str, get_partition_count: Callable[[str], int]
) -> tuple[str, bytes | None, int]:
    """Return the Kafka topic, the key and the partition for a message on Streamer's `topic`.

    A key goes where the Java client would put it. Records without one stay together, in order.
    """
    kafka_topic, key, partition_key = parse_topic(topic)
    partition_count = get_partition_count(kafka_topic)
    return kafka_topic, key, murmur2(partition_key, partition_count) if partition_key else 0


class TransactionalProducer:
    def __init__(self, clients: ClientFactory, transactional_id: str, timeout_seconds: int) -> None:
        """Fence the earlier producers with `transactional_id`, and end their transactions.

        A transaction may take `timeout_seconds`.
        """
        self._clients, self._timeout_seconds = clients, timeout_seconds
        self._failure: KafkaError | None = None
        self._producer = clients.create_producer(
            {
                "transactional.id": transactional_id,
                "transaction.timeout.ms": 1000 * timeout_seconds,
                "on_delivery": self._record_failure,
            }
        )
        try:
            with clients.translate_errors():
                self._producer.init_transactions(3 * TIMEOUT_SECONDS)
        except BrokerError:
            self.close()
            raise

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the block's records at its end.

        Raises AbortedError if none is committed. After any other BrokerError the outcome is
        unknown, until a new producer has fenced this one.
        """
        self._failure = None
        try:
            self._producer.begin_transaction()
            yield
            self._producer.commit_transaction(self._timeout_seconds)
        except KafkaException as error:
            cause: KafkaError = self._failure or error.args[0]
            reason = self._clients.describe_error(cause)
            try:
                self._producer.abort_transaction(TIMEOUT_SECONDS)
            except KafkaException as abort_error:
                codes = {cause.code(), error.args[0].code(), abort_error.args[0].code()}
                is_fenced = codes.intersection(_FENCED_CODES)
                raise (FencedError if is_fenced else BrokerError)(reason) from None
            raise AbortedError(reason) from None

    def add_record(self, topic: str, value: bytes | None, **fields: Any) -> None:
        """Queue `value` for `topic`. `fields` are the other arguments of `Producer.produce`."""
        while True:
            try:
                return self._producer.produce(topic, value, **fields)
            except BufferError:
                self._producer.poll(_QUEUE_POLL_SECONDS)

    def add_offsets(self, offsets: Sequence[TopicPartition], group_metadata: object) -> None:
        """Commit `offsets` too, unless the generation in `group_metadata` has ended."""
        self._producer.send_offsets_to_transaction(list(offsets), group_metadata, TIMEOUT_SECONDS)

    def close(self) -> None:
        """Disconnect, and discard the records that are not committed."""
        # `Producer.close` would wait to abort the transaction, which the next producer does anyway.
        del self._producer

    def _record_failure(self, error: KafkaError | None, _message: Message) -> None:
        self._failure = self._failure or error
