"""`streamer bridge`: from a source to a Kafka topic. Commit, then acknowledge."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Final

import structlog
from msgspec.structs import replace

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.kafka.clients import BrokerError, ClientFactory
from streamer.connectors.kafka.cluster import Cluster
from streamer.connectors.kafka.names import check_topic_name
from streamer.connectors.polling import Backoff
from streamer.connectors.registry import create_source
from streamer.core.envelope import OVERSIZE, RETAINED
from streamer.core.errors import InputError
from streamer.core.message_batch import MessageBatch
from streamer.outputs.destination import Destination
from streamer.runtime.kafka.bridge_store import BridgeStore
from streamer.runtime.tasks import TaskSet, cancel_tasks

log = structlog.get_logger()

MAX_PAYLOAD_BYTES: Final = 900_000
"""With the longest topic as its key, a record then fits Kafka's default limit."""


class Bridge:
    def __init__(
        self, options: SourceOptions, destination: Destination, limits: Limits, directory: Path
    ) -> None:
        """Copy the source `options` to `destination`, within `limits`.

        `directory` gets the source's record of its acknowledgements, which may be lost.
        """
        check_topic_name(destination.topic)
        payload_bytes = min(limits.payload_bytes, MAX_PAYLOAD_BYTES)
        self._options, self._limits = options, replace(limits, payload_bytes=payload_bytes)
        self._name = f"{destination.address}/{destination.topic}"
        cluster = Cluster(ClientFactory(destination.address, destination.options))
        identity = f"{options.label} {options.client_id or ''}"
        self._store = BridgeStore(cluster, destination.topic, identity)
        self._directory, self._queue = directory, IngestQueue(limits.queue_bytes)
        self._flag_counts = Counter[int]()

    async def copy_messages(self, stopped: asyncio.Event) -> None:
        """Copy until `stopped` is set, and then commit what was received."""
        failures: list[Exception] = []

        def stop_on_failure(error: Exception) -> None:
            failures.append(error)
            stopped.set()

        self._stopped, tasks = stopped, TaskSet(stop_on_failure)
        with closing(create_source(self._options, self._limits)) as source, closing(self._store):
            try:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"Cannot use {self._directory}: {error.strerror}. Give another --state."
                ) from None

            def restore_state() -> None:
                self._store.open_store()
                source.restore_state(self._store, self._directory)

            await self._retry_request(restore_state)
            log.info("bridging", to=self._name, partitions=self._store.partition_count)
            reading = tasks.start_task(source.read_messages(self._queue))
            committing = tasks.start_task(self._commit_queue())
            await stopped.wait()
            await cancel_tasks(reading)
            self._queue.close()
            await committing
        if failures:
            raise failures[0]
        counts = self._flag_counts
        skipped_count = counts[RETAINED] + counts[OVERSIZE]
        log.info("stopped", copied=counts[0], skipped=skipped_count)

    async def _commit_queue(self) -> None:
        while batches := await self._queue.take_batches():
            await self._retry_request(partial(self._store.commit_batches, batches))
            for batch in batches:
                if batch.acknowledge:
                    batch.acknowledge()
                self._queue.release_bytes(batch.size)
                self._count_messages(batch)

    def _count_messages(self, batch: MessageBatch) -> None:
        counts, previous_count = self._flag_counts, self._flag_counts[OVERSIZE]
        counts.update(e.flags & RETAINED or e.flags & OVERSIZE for e in batch.envelopes)
        if counts[OVERSIZE].bit_length() > previous_count.bit_length():
            limit = self._limits.payload_bytes
            log.warning("skipped oversize messages", messages=counts[OVERSIZE], limit_bytes=limit)

    async def _retry_request(self, request: Callable[[], None]) -> None:
        backoff, last_reason = Backoff(), None
        while True:
            try:
                await asyncio.to_thread(request)
                break
            except BrokerError as error:
                if self._stopped.is_set():
                    raise BrokerError(f"Cannot write to {self._name}: {error}.") from None
                if last_reason != (last_reason := str(error)):
                    log.error("Kafka failing: nothing more is acknowledged", reason=last_reason)
            await backoff.wait_before_retry()
        if last_reason:
            log.info("Kafka working again")
