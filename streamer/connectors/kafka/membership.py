"""A worker's membership of its consumer group, which says what partition numbers it owns.

The group subscribes to the checkpoint topic, not to the inputs. Equal partition numbers of all
input topics then go to one worker, even under the cooperative assignor.
"""

from collections.abc import Callable
from contextlib import closing
from threading import Event
from typing import Final

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from streamer.connectors.kafka.clients import ClientFactory

_POLL_SECONDS: Final = 0.1
_CONFIG: Final = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,  # The least that a broker accepts by default.
    "heartbeat.interval.ms": 1000,
    "enable.partition.eof": False,
}


class Membership:
    def __init__(
        self,
        clients: ClientFactory,
        topic: str,
        on_assign: Callable[[list[int]], object],
        on_revoke: Callable[[list[int], bool], object],
    ) -> None:
        """The callbacks get partition numbers of `topic`, in the thread of `poll_until_stopped`.

        The group waits for `on_revoke`. Its flag says that another worker may own them already.
        """
        self.group_metadata: object = None
        """This member's generation, which a transaction presents with its offsets."""
        self.has_joined = False
        self.error: str | None = None
        """Why it is not a member, if a failure is the reason."""
        self.stopping = Event()
        self._clients, self._topic = clients, topic
        self._on_assign, self._on_revoke = on_assign, on_revoke

    def poll_until_stopped(self) -> None:
        """Join the group, and leave it once `stopping` is set. Raises BrokerError."""
        clients = self._clients
        with clients.translate_errors(), closing(clients.create_consumer(_CONFIG)) as consumer:
            consumer.subscribe(
                [self._topic],
                on_assign=self._handle_assignment,
                on_revoke=lambda _, revoked: self._handle_revocation(consumer, revoked, False),
                on_lost=lambda _, revoked: self._handle_revocation(consumer, revoked, True),
            )
            while not self.stopping.is_set():
                message = consumer.poll(_POLL_SECONDS)
                error: KafkaError | None = None if message is None else message.error()
                if error is not None and not self.has_joined:
                    self.error = clients.describe_error(error)
                self.group_metadata = consumer.consumer_group_metadata()

    def _handle_assignment(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            partition.offset = OFFSET_END
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self.group_metadata = consumer.consumer_group_metadata()
        self._on_assign([partition.partition for partition in partitions])
        self.has_joined, self.error = True, None

    def _handle_revocation(
        self, consumer: Consumer, partitions: list[TopicPartition], is_lost: bool
    ) -> None:
        if self.stopping.is_set():
            return
        if is_lost:
            self.has_joined, self.error = False, "its session in the consumer group expired"
        self.group_metadata = consumer.consumer_group_metadata()
        self._on_revoke([partition.partition for partition in partitions], is_lost)
