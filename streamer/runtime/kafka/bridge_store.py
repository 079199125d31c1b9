"""A bridge's transactions: its records, together with what its source needs to detect a resend.

Methods block, and raise BrokerError.
"""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import msgspec

from streamer.connectors.kafka.blob_partition import BlobPartition
from streamer.connectors.kafka.cluster import Cluster
from streamer.connectors.kafka.names import BACKLOG_HEADER
from streamer.connectors.kafka.producing import (
    AbortedError,
    TransactionalProducer,
    route_message,
)
from streamer.core.envelope import BACKLOG, OVERSIZE, RETAINED, UNFRAMED, Envelope
from streamer.core.errors import StreamerError
from streamer.core.framing import split_topic
from streamer.core.message_batch import MessageBatch

_TRANSACTION_SECONDS: Final = 30
"""After a crash, consumers of the topic wait this long, or until the bridge is back."""
_BLOCK_BYTES: Final = 1024
"""The source's log is a ring of blocks, so that a commit rewrites little and keys are few."""
_HEAD_KEY, _VALUE_KEY, _LOG_PREFIX = "head", "value", "log/"


class _Head(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    process_id: str = ""
    commit_count: int = 0
    log_size: int = 0
    ring_blocks: int = 0


class BridgeStore:
    """It implements `SourceStateStore`."""

    def __init__(self, cluster: Cluster, topic: str, source_identity: str) -> None:
        """It writes to `topic` of `cluster`. `source_identity` tells its bridges apart."""
        self.partition_count = 0
        self._cluster, self._topic, self._source_identity = cluster, topic, source_identity
        self._producer: TransactionalProducer | None = None
        self._blobs: dict[str, bytes] = {}
        self._head, self._process_id = _Head(), uuid.uuid4().hex

    def open_store(self) -> None:
        """Create the topics if needed, fence earlier bridges, and read their state."""
        cluster = self._cluster
        text = f"{cluster.fetch_id()} {self._topic} {self._source_identity}"
        self._identity = hashlib.sha256(text.encode()).hexdigest()
        # Each bridge has its own topic, since an open transaction hides all later records.
        self._state_topic = f"{self._topic[:200]}-bridge-{self._identity[:12]}"
        cluster.create_topic(self._topic)
        self.partition_count = cluster.fetch_layouts([self._topic])[self._topic].partition_count
        cluster.create_compacted_topic(self._state_topic, 1)
        self._head = self._fence_and_read()
        self._commit_transaction((), {}, self._head)

    def get_identity(self) -> str:
        """Return a hex digest that is fixed for this source and destination."""
        return self._identity

    def read_value(self) -> bytes | None:
        """Return what `write_value` last stored, or None."""
        return self._blobs.get(_VALUE_KEY)

    def write_value(self, data: bytes) -> None:
        """Replace the stored value with `data`."""
        self._commit_transaction((), {_VALUE_KEY: data}, self._head)

    def read_log(self, min_bytes: int) -> bytes:
        """Return the last `min_bytes` of the log, or as much of it as is retained."""
        head = self._head
        last_block = (head.log_size - 1) // _BLOCK_BYTES
        blocks = range(max(last_block + 1 - head.ring_blocks, 0), last_block + 1)
        keys = [f"{_LOG_PREFIX}{block % head.ring_blocks}" for block in blocks]
        return b"".join(self._blobs.get(key, b"") for key in keys)[-min_bytes:]

    def commit_batches(self, batches: Sequence[MessageBatch]) -> None:
        """Commit the messages and the state logs of `batches`. After a BrokerError, repeat it."""
        if self._producer is None:  # The outcome of the last attempt is unknown.
            stored = self._fence_and_read()
            if stored.process_id != self._process_id:
                raise StreamerError(
                    "Another bridge from this source to this topic has started. To run both, give "
                    "each its own --client-id."
                )
            previous, self._head = self._head, stored
            if stored.commit_count > previous.commit_count:
                return
        head, blocks = self._head, {}
        if log := b"".join(batch.state_log for batch in batches):
            retention = max(batch.state_log_retention for batch in batches)
            ring_blocks = head.ring_blocks or retention // _BLOCK_BYTES + 2
            first_block, offset = divmod(head.log_size, _BLOCK_BYTES)
            data = self._blobs.get(f"{_LOG_PREFIX}{first_block % ring_blocks}", b"")[:offset] + log
            for block, start in enumerate(range(0, len(data), _BLOCK_BYTES), first_block):
                blocks[f"{_LOG_PREFIX}{block % ring_blocks}"] = data[start : start + _BLOCK_BYTES]
            head = _Head(head.process_id, head.commit_count, head.log_size + len(log), ring_blocks)
        self._commit_transaction(_select_messages(batches), blocks, head)

    def _fence_and_read(self) -> _Head:
        self.close()
        clients = self._cluster.clients
        producer = TransactionalProducer(clients, self._state_topic, _TRANSACTION_SECONDS)
        self._partition = BlobPartition(clients, self._state_topic, 0)
        self._blobs = dict(self._partition.read_blobs())
        self._producer, data = producer, self._blobs.get(_HEAD_KEY)
        return msgspec.msgpack.decode(data, type=_Head) if data else _Head()

    def _commit_transaction(
        self, messages: Iterable[Envelope], blobs: dict[str, bytes], head: _Head
    ) -> None:
        producer = self._producer
        assert producer is not None
        head = _Head(self._process_id, head.commit_count + 1, head.log_size, head.ring_blocks)
        blobs = blobs | {_HEAD_KEY: msgspec.msgpack.encode(head)}
        try:
            with producer.begin_transaction():
                for message in messages:
                    self._add_message(producer, message)
                self._partition.write_blobs(producer, blobs.items())
        except StreamerError as error:
            if not isinstance(error, AbortedError):
                self.close()
            raise
        self._partition.confirm_commit()
        self._head = head
        self._blobs |= blobs

    def _add_message(self, producer: TransactionalProducer, message: Envelope) -> None:
        source_topic, payload = message.topic, message.payload
        if message.flags & UNFRAMED:
            source_topic, payload = split_topic(source_topic or "default", payload)
        topic, key, partition = route_message(
            f"{self._topic}/{source_topic}", lambda _: self.partition_count
        )
        producer.add_record(
            topic,
            payload,
            key=key,
            partition=partition,
            timestamp=int(1000 * message.arrival),
            headers=[BACKLOG_HEADER] if message.flags & BACKLOG else None,
        )

    def close(self) -> None:
        if self._producer is not None:
            self._producer.close()
        self._producer = None


def _select_messages(batches: Sequence[MessageBatch]) -> Iterator[Envelope]:
    """A retained message is old, and comes again with each subscription."""
    for batch in batches:
        yield from (e for e in batch.envelopes if not e.flags & (RETAINED | OVERSIZE))
