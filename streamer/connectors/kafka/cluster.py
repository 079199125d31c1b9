"""Administrative requests. Each method blocks, and raises BrokerError if its request fails."""

import time
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from typing import Any, Final, NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from streamer.connectors.kafka.clients import TIMEOUT_SECONDS, BrokerError, ClientFactory
from streamer.core.errors import InputError

type PartitionName = tuple[str, int]
"""A topic and a partition number."""

_COMPACTED_TOPIC_CONFIG: Final = {
    "cleanup.policy": "compact",
    # The active segment is never compacted, and a restore reads all that is left.
    "segment.bytes": str(32 << 20),
    "segment.ms": str(3600 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
    "max.message.bytes": str(2 << 20),
}


class MissingTopicError(BrokerError):
    """The topic does not exist, or the broker that answered does not know of it yet."""


class TopicLayout(NamedTuple):
    topic_id: str
    """It differs for a topic that was deleted and created again."""
    partition_count: int


class Cluster:
    def __init__(self, clients: ClientFactory) -> None:
        self.clients = clients
        self._admin = clients.create_client(AdminClient, {})

    def fetch_id(self) -> str:
        """Return the cluster's id. Unlike other requests, it fails as soon as no broker is up."""
        return self.clients.wait_for_connection(self._admin, TIMEOUT_SECONDS)

    def fetch_layouts(self, topics: Iterable[str]) -> dict[str, TopicLayout]:
        """Return the layout of each of `topics`. Raises MissingTopicError if one is absent."""
        names = list(topics)
        futures = self._admin.describe_topics(
            TopicCollection(names), request_timeout=TIMEOUT_SECONDS
        )
        layouts = {}
        for name in names:
            description = self._get_result(futures[name], KafkaError.UNKNOWN_TOPIC_OR_PART)
            if description is None:
                raise MissingTopicError(f"the topic {name} does not exist")
            layouts[name] = TopicLayout(str(description.topic_id), len(description.partitions))
        return layouts

    def fetch_offsets(
        self, partitions: Collection[PartitionName], *, earliest: bool = False
    ) -> dict[PartitionName, int]:
        """Return the end of the committed records in `partitions`, or with `earliest` the start."""
        if not partitions:
            return {}
        spec = OffsetSpec.earliest() if earliest else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        futures = self._admin.list_offsets(
            {TopicPartition(*name): spec for name in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=TIMEOUT_SECONDS,
        )
        return {(p.topic, p.partition): self._get_result(f).offset for p, f in futures.items()}

    def create_topic(
        self, topic: str, partition_count: int = -1, config: dict[str, str] | None = None
    ) -> None:
        """Create `topic` with `config` unless it exists. The default count is the broker's."""
        if self._has_topic(topic):  # This needs no permission to create topics.
            return
        request = NewTopic(topic, partition_count, -1, config=config or {})
        futures = self._admin.create_topics([request], request_timeout=TIMEOUT_SECONDS)
        self._get_result(futures[topic], KafkaError.TOPIC_ALREADY_EXISTS)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self._has_topic(topic) and time.monotonic() < deadline:
            time.sleep(0.05)  # The brokers learn of it after the controller has answered.

    def _has_topic(self, topic: str) -> bool:
        try:
            return bool(self.fetch_layouts([topic]))
        except MissingTopicError:
            return False

    def create_compacted_topic(self, topic: str, partition_count: int) -> None:
        """Create `topic` unless it exists. Raises InputError if retention can delete from it."""
        self.create_topic(topic, partition_count, _COMPACTED_TOPIC_CONFIG)
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        (future,) = self._admin.describe_configs(
            [resource], request_timeout=TIMEOUT_SECONDS
        ).values()
        config = self._get_result(future, KafkaError.UNKNOWN_TOPIC_OR_PART)
        if config is None:
            raise MissingTopicError(f"the topic {topic} does not exist yet")
        if (policy := config["cleanup.policy"].value) != "compact":
            raise InputError(
                f"The topic {topic} has cleanup.policy={policy}, so retention would delete the "
                "state in it. Set cleanup.policy=compact."
            )

    def count_members(self, group: str) -> int:
        """Return the number of consumers in `group`."""
        futures = self._admin.describe_consumer_groups([group], request_timeout=TIMEOUT_SECONDS)
        description = self._get_result(futures[group], KafkaError.GROUP_ID_NOT_FOUND)
        return len(description.members) if description else 0

    def _get_result(self, future: Future[Any], ignored_code: int | None = None) -> Any:
        """Return the result of `future`, or None if it fails with `ignored_code`."""
        with self.clients.translate_errors():
            try:
                return future.result()
            except KafkaException as error:
                if error.args[0].code() != ignored_code:
                    raise
                return None
            finally:
                self._admin.poll(0)  # Connection errors are delivered only by a poll.
