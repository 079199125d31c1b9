"""Keyed blobs of any size in one partition of a compacted topic.

A blob is a run of records, each a chunk with the key `KEY#INDEX`. It is always written whole and
in one transaction, so compaction can leave parts only of versions that a later one replaces.
"""

import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Final

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition
from isal.isal_zlib import crc32

from streamer.connectors.kafka.clients import TIMEOUT_SECONDS, BrokerError, ClientFactory
from streamer.connectors.kafka.producing import TransactionalProducer
from streamer.core.errors import InputError

CHUNK_BYTES: Final = 512 << 10
_CHUNK_HEADER = struct.Struct("<II")
"""The blob's number of chunks, and its CRC-32."""
_READ_RECORDS: Final = 64
_READ_SECONDS: Final = 0.02
_READER_CONFIG: Final = {"max.partition.fetch.bytes": 8 << 20, "queued.max.messages.kbytes": 16384}


class BlobPartition:
    def __init__(self, clients: ClientFactory, topic: str, partition: int) -> None:
        self._clients, self._topic, self._partition = clients, topic, partition
        self._chunk_counts: dict[str, int] = {}
        """Of the blobs that have several. A shorter version must delete the surplus chunks."""
        self._new_chunk_counts: dict[str, int] = {}

    def read_blobs(self) -> Iterator[tuple[str, bytes]]:
        """Yield each committed version of each blob with its key, oldest first. Empty deletes it.

        Raises BrokerError, or InputError if the latest version of a blob is damaged.
        """
        run_key, chunks = "", list[bytes]()
        damaged_keys: set[str] = set()
        for message in self._read_messages():
            key, _, index = (message.key() or b"").decode(errors="replace").rpartition("#")
            if (value := message.value()) is None:
                if index == "0":
                    damaged_keys.discard(key)
                    self._chunk_counts.pop(key, None)
                    yield key, b""
                continue
            if not index.isdecimal() or len(value) < _CHUNK_HEADER.size:
                raise InputError(
                    f"Streamer did not write the record at offset {message.offset()} of "
                    f"{self._topic}, partition {self._partition}."
                )
            if key != run_key or int(index) != len(chunks):
                run_key, chunks = key, []
            count, checksum = _CHUNK_HEADER.unpack_from(value)
            chunks.append(value[_CHUNK_HEADER.size :])
            if len(chunks) == count and crc32(data := b"".join(chunks)) == checksum:
                damaged_keys.discard(key)
                self._set_chunk_count(key, count)
                yield key, data
            else:
                damaged_keys.add(key)
        if damaged_keys:
            raise InputError(
                f"The saved state {min(damaged_keys)!r} in {self._topic}, partition "
                f"{self._partition}, is damaged."
            )

    def _read_messages(self) -> Iterator[Message]:
        clients = self._clients
        with clients.translate_errors(), closing(clients.create_consumer(_READER_CONFIG)) as reader:
            reader.assign([TopicPartition(self._topic, self._partition, OFFSET_BEGINNING)])
            last_read_time = time.monotonic()
            while time.monotonic() - last_read_time < 3 * TIMEOUT_SECONDS:
                for message in reader.consume(_READ_RECORDS, _READ_SECONDS):
                    if (error := message.error()) is None:
                        yield message
                    elif error.code() == KafkaError._PARTITION_EOF:
                        return
                    else:
                        raise BrokerError(clients.describe_error(error))
                    last_read_time = time.monotonic()
        raise BrokerError(clients.last_error or f"reading {self._topic} timed out")

    def write_blobs(
        self, producer: TransactionalProducer, blobs: Iterable[tuple[str, bytes]]
    ) -> None:
        """Add `blobs` to the open transaction of `producer`. Empty data deletes its key.

        Call `read_blobs` before the first write, and `confirm_commit` after each commit.
        """
        self._new_chunk_counts = {}
        for key, data in blobs:
            starts = range(0, len(data), CHUNK_BYTES)
            header = _CHUNK_HEADER.pack(len(starts), crc32(data))
            for index in range(max(len(starts), self._chunk_counts.get(key, 1))):
                chunk = data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]
                producer.add_record(
                    self._topic,
                    header + chunk if chunk else None,
                    key=f"{key}#{index}".encode(),
                    partition=self._partition,
                )
            self._new_chunk_counts[key] = len(starts)

    def confirm_commit(self) -> None:
        """Record that the transaction of the last `write_blobs` was committed."""
        for key, count in self._new_chunk_counts.items():
            self._set_chunk_count(key, count)

    def _set_chunk_count(self, key: str, count: int) -> None:
        if count > 1:
            self._chunk_counts[key] = count
        else:
            self._chunk_counts.pop(key, None)
