"""Reads given partitions from given offsets, as envelopes, without Python for each record."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress, groupby, repeat
from operator import is_none, itemgetter, methodcaller
from typing import Any, Final, NamedTuple

import numpy as np
from confluent_kafka import KafkaError, Message, TopicPartition
from numpy.typing import NDArray

from streamer.config.limits import Limits
from streamer.connectors.ingest_queue import ENVELOPE_BYTES
from streamer.connectors.kafka.clients import ClientFactory
from streamer.connectors.kafka.cluster import PartitionName
from streamer.connectors.kafka.names import BACKLOG_HEADER, format_topic
from streamer.core.envelope import BACKLOG, OVERSIZE, OWN_OUTPUT, Envelope
from streamer.core.topics import TOPIC_CACHE_SIZE

_MAX_BATCH_RECORDS: Final = 1 << 15
_MAX_CLOCK_SKEW_SECONDS: Final = 3600
"""A timestamp further ahead is wrong. Kafka 4 refuses such a record by default."""
_is_own_output = methodcaller("startswith", OWN_OUTPUT)


class RecordRun(NamedTuple):
    """Consecutive records of one partition."""

    partition: PartitionName
    envelopes: list[Envelope]
    offsets: NDArray[np.int64]
    times: NDArray[np.float64]
    """The `arrival` of each envelope."""
    next_offset: int
    """It also passes the records that give no envelope, and transaction markers."""
    size: int = 0


class PartitionReader:
    def __init__(self, clients: ClientFactory, source: str, limits: Limits) -> None:
        """Its envelopes name `source`. `limits` bound each payload, and what is fetched ahead."""
        self.out_of_range: set[PartitionName] = set()
        """The partitions that no longer have their offset. They are not read until reassigned."""
        self._clients, self._source, self._payload_bytes = clients, source, limits.payload_bytes
        self._consumer = clients.create_consumer(
            {
                "auto.offset.reset": "error",
                "queued.max.messages.kbytes": min(max(limits.queue_bytes >> 11, 1024), 1 << 20),
            }
        )
        self._formatters: dict[PartitionName, Any] = {}
        """For each assigned partition, a cached function from a record key to a topic."""

    def assign_partitions(self, offsets: Mapping[PartitionName, int]) -> None:
        """Read exactly the partitions in `offsets`. Those being read continue where they are."""
        with self._clients.translate_errors():
            if removed := self._formatters.keys() - offsets.keys():
                self._consumer.incremental_unassign([TopicPartition(*name) for name in removed])
            if added := offsets.keys() - self._formatters.keys():
                partitions = [TopicPartition(*name, offsets[name]) for name in added]
                self._consumer.incremental_assign(partitions)
        self.out_of_range -= removed
        for name in removed:
            del self._formatters[name]
        for name in added:
            self._formatters[name] = lru_cache(TOPIC_CACHE_SIZE)(partial(format_topic, *name))

    def read_runs(self, timeout_seconds: float) -> tuple[list[RecordRun], dict[PartitionName, str]]:
        """Return what arrives within `timeout_seconds`, and the errors by partition."""
        with self._clients.translate_errors():
            messages = self._consumer.consume(_MAX_BATCH_RECORDS, timeout_seconds)
        events = list(compress(messages, map(Message.error, messages)))
        if events:
            messages = list(compress(messages, map(is_none, map(Message.error, messages))))
        runs = [self._build_run(*group) for group in _group_messages(messages)]
        errors = {}
        for event in events:
            name, error = (event.topic() or "", event.partition() or 0), event.error()
            assert error is not None
            if error.code() == KafkaError._PARTITION_EOF:
                runs.append(RecordRun(name, [], np.zeros(0, int), np.zeros(0), event.offset() or 0))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self.out_of_range.add(name)
            else:
                errors[name] = self._clients.describe_error(error)
        return runs, errors

    def _build_run(self, name: PartitionName, messages: Sequence[Any]) -> RecordRun:
        count, now = len(messages), time.time()
        offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
        milliseconds = map(itemgetter(1), map(Message.timestamp, messages))
        times = np.fromiter(milliseconds, np.float64, count) / 1000
        payloads: list[Any] = list(map(Message.value, messages))
        is_kept = None
        if None in payloads:  # A tombstone deletes a key, and is no reading.
            is_kept = np.array([payload is not None for payload in payloads])
            payloads = [payload or b"" for payload in payloads]
        if any(map(_is_own_output, payloads)):
            is_foreign = ~np.fromiter(map(_is_own_output, payloads), bool, count)
            is_kept = is_foreign if is_kept is None else is_kept & is_foreign
        sizes = np.fromiter(map(len, payloads), np.int64, count)
        is_invalid = (times < 0) | (times > now + _MAX_CLOCK_SKEW_SECONDS)
        times[is_invalid] = now
        flags = BACKLOG * is_invalid
        if any(headers := list(map(Message.headers, messages))):
            flags |= BACKLOG * np.array([BACKLOG_HEADER in (entry or ()) for entry in headers])
        for index in np.flatnonzero(sizes > self._payload_bytes).tolist():
            flags[index], payloads[index] = flags[index] | OVERSIZE, b""
        topics = map(self._formatters[name], map(Message.key, messages))
        envelopes = list(
            map(Envelope, repeat(self._source), topics, times.tolist(), flags.tolist(), payloads)
        )
        next_offset, size = int(offsets[-1]) + 1, int(sizes.sum()) + ENVELOPE_BYTES * count
        if is_kept is not None:
            envelopes = list(compress(envelopes, is_kept))
            offsets, times = offsets[is_kept], times[is_kept]
        return RecordRun(name, envelopes, offsets, times, next_offset, size)

    def close(self) -> None:
        self._consumer.close()


def _group_messages(messages: list[Any]) -> Iterator[tuple[PartitionName, list[Any]]]:
    groups: dict[Any, list[Any]] = {}
    for topic, topic_run in groupby(messages, Message.topic):
        for partition, run in groupby(topic_run, Message.partition):
            groups.setdefault((topic, partition), []).extend(run)
    return iter(groups.items())
