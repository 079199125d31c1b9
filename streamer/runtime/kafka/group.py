"""A consumer group's topics and checkpoints. Methods block, and raise BrokerError."""

from collections.abc import Iterator, Mapping
from typing import Final

import msgspec
from confluent_kafka import TopicPartition
from isal.isal_zlib import crc32

from engine import get_state_schema
from streamer.config.source import SourceOptions
from streamer.connectors.kafka.blob_partition import BlobPartition
from streamer.connectors.kafka.clients import ClientFactory
from streamer.connectors.kafka.cluster import Cluster, TopicLayout
from streamer.connectors.kafka.names import check_topic_names, get_checkpoint_topic
from streamer.connectors.kafka.producing import TransactionalProducer
from streamer.core.addresses import parse_address
from streamer.core.errors import InputError
from streamer.runtime.kafka.clock import PartitionClock
from streamer.runtime.state_format import register_schema
from streamer.storage.schema import FORMAT
from streamer.storage.scratch_store import ScratchStore

PROGRESS_KEY: Final = "kafka"
SCHEMA_PREFIX: Final = "schema/"
_TRANSACTION_SECONDS: Final = 300
_MOVE_REMEDY: Final = (
    "To keep the models, run `streamer state export` on this group, and `streamer state import "
    "--from-end` on a new --group."
)


class Progress(msgspec.Struct, forbid_unknown_fields=True):
    """How far the state in a partition's checkpoint has read."""

    format: int = FORMAT
    layouts: dict[str, TopicLayout] = {}
    """Of all the group's topics, including those that lack this partition number."""
    offsets: dict[str, int] = {}
    clock: PartitionClock = msgspec.field(default_factory=PartitionClock)


class Group:
    def __init__(self, options: SourceOptions) -> None:
        """Raise InputError if `options` are invalid. It does not connect yet."""
        self.name, self.topics = options.group, list(dict.fromkeys(options.topic))
        self.checkpoint_topic = get_checkpoint_topic(options.group)
        if self.checkpoint_topic in self.topics:
            raise InputError(f"{self.checkpoint_topic} holds checkpoints, and cannot be an input.")
        self.clients = ClientFactory(parse_address(options.url), options)
        self.cluster = Cluster(self.clients)
        self.layouts: dict[str, TopicLayout] = {}
        self.partition_count = 0

    def prepare_topics(self) -> None:
        """Find the layout of the inputs, and create the checkpoint topic if it does not exist."""
        check_topic_names(self.topics)
        self.cluster.fetch_id()
        self.layouts = self.cluster.fetch_layouts(self.topics)
        widest = max(self.layouts, key=lambda topic: self.layouts[topic].partition_count)
        count = self.layouts[widest].partition_count
        self.cluster.create_compacted_topic(self.checkpoint_topic, count)
        self.fetch_partition_count()
        if count > self.partition_count:
            raise InputError(
                f"The topic {widest} has {count} partitions, but the group {self.name} was created "
                f"for a partition count of {self.partition_count}. {_MOVE_REMEDY}"
            )

    def fetch_partition_count(self) -> int:
        """Update and return `partition_count`. Raises MissingTopicError for a new group."""
        (layout,) = self.cluster.fetch_layouts([self.checkpoint_topic]).values()
        self.partition_count = layout.partition_count
        return self.partition_count

    def verify_layouts(self) -> None:
        """Raise InputError if an input has changed since `prepare_topics`."""
        self.check_layouts(self.layouts, self.cluster.fetch_layouts(self.topics))

    def check_layouts(
        self, previous: Mapping[str, TopicLayout], current: Mapping[str, TopicLayout]
    ) -> None:
        """Raise InputError unless state from the inputs `previous` can continue on `current`."""
        for topic, (topic_id, count) in previous.items():
            if topic not in current:
                raise InputError(
                    f"The group {self.name} reads the topic {topic}. Give all its workers the same "
                    "--topic, or give this one another --group."
                )
            if current[topic].partition_count != count:
                raise InputError(
                    f"The partition count of {topic} changed from {count} to "
                    f"{current[topic].partition_count}, which moves keys away from their models. "
                    + _MOVE_REMEDY
                )
            if current[topic].topic_id != topic_id:
                raise InputError(
                    f"The topic {topic} was deleted and created again, so the offsets of the group "
                    f"{self.name} do not apply to it. {_MOVE_REMEDY}"
                )


class PartitionCheckpoints:
    """One partition's checkpoint in Kafka, and its local copy in `store`."""

    def __init__(self, group: Group, number: int) -> None:
        self.number = number
        self.store = ScratchStore()
        self.progress = Progress()
        self._group = group
        self._location = f"{group.checkpoint_topic}, partition {number}"
        self._blobs = BlobPartition(group.clients, group.checkpoint_topic, number)
        self._producer: TransactionalProducer | None = None

    def fence_writers(self) -> None:
        """Become the only writer. Call it before `read_checkpoint`, which then gets the latest."""
        transactional_id = f"{self._group.checkpoint_topic}-{self.number}"
        self._producer = TransactionalProducer(
            self._group.clients, transactional_id, _TRANSACTION_SECONDS
        )

    def read_checkpoint(self) -> Iterator[None]:
        """Fill `store` and `progress`, yielding after each blob."""
        store = self.store
        for blob in self._blobs.read_blobs():
            store.stage_blobs([blob])
            yield
        store.changed_keys.clear()
        if data := store.get(PROGRESS_KEY):
            try:
                self.progress = msgspec.msgpack.decode(data, type=Progress)
            except msgspec.DecodeError as error:
                raise InputError(f"Cannot read the state in {self._location}: {error}.") from None
        if self.progress.format > FORMAT:
            raise InputError(
                f"{self._location} has format {self.progress.format}; this Streamer reads formats "
                f"up to {FORMAT}."
            )
        for schema in self.list_schemas():
            register_schema(schema, self._location)

    def adopt_layouts(self, *, from_end: bool = False) -> None:
        """Check the group's inputs against `progress`, and start new ones at their earliest offset.

        With `from_end`, they start after their last record.
        """
        group, progress = self._group, self.progress
        group.check_layouts(progress.layouts, group.layouts)
        added = [
            (topic, self.number)
            for topic, layout in group.layouts.items()
            if topic not in progress.layouts and self.number < layout.partition_count
        ]
        offsets = group.cluster.fetch_offsets(added, earliest=not from_end)
        progress.offsets |= {topic: offset for (topic, _), offset in offsets.items()}
        progress.layouts = group.layouts

    def list_schemas(self) -> list[bytes]:
        """Return the schemas that the models in `store` refer to."""
        return [self.store.get(key) or b"" for key in self.store.list_keys(SCHEMA_PREFIX)]

    def add_schema(self, schema: bytes) -> None:
        """Store `schema`, unless it is stored."""
        if self.store.get(key := f"{SCHEMA_PREFIX}{crc32(schema):08x}-{len(schema)}") is None:
            self.store.stage_blobs([(key, schema)])

    def commit_changes(self, group_metadata: object = None) -> None:
        """Write `progress` and the changes in `store` in one transaction.

        With a member's `group_metadata`, commit the offsets for the group too. Tools read those,
        while a worker trusts only `progress`. After an AbortedError it can be called again.
        """
        assert self._producer is not None
        self.add_schema(get_state_schema())
        self.store.stage_blobs([(PROGRESS_KEY, msgspec.msgpack.encode(self.progress))])
        offsets = [TopicPartition(t, self.number, n) for t, n in self.progress.offsets.items()]
        with self._producer.begin_transaction():
            self._blobs.write_blobs(self._producer, self.store.iterate_changes())
            if group_metadata is not None and offsets:
                self._producer.add_offsets(offsets, group_metadata)
        self._blobs.confirm_commit()
        self.store.changed_keys.clear()

    def close(self) -> None:
        if self._producer is not None:
            self._producer.close()
        self._producer = None
        self.store.close()
