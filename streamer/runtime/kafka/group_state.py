"""`streamer state` for a consumer group. It copies checkpoints to temporary stores, and back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from typing import Final

import msgspec
import structlog

from streamer.config.settings import Settings
from streamer.connectors.kafka.clients import BrokerError
from streamer.connectors.kafka.cluster import MissingTopicError
from streamer.connectors.kafka.sampling import sample_records
from streamer.core.errors import InputError, StreamerError
from streamer.runtime.kafka.group import PROGRESS_KEY, SCHEMA_PREFIX, Group, PartitionCheckpoints
from streamer.runtime.kafka.placement import Placement, place_streams
from streamer.runtime.saved_streams import import_streams, reset_streams, select_streams
from streamer.runtime.state_format import open_state_directory
from streamer.storage.export_file import ExportRecord, SchemaRecord, StreamRecord
from streamer.storage.quarantine import quarantine_blob
from streamer.storage.scratch_store import QUARANTINE_PREFIX, QuarantinedBlob
from streamer.storage.store import Store
from streamer.streams.registry import STREAM_PREFIX
from streamer.streams.serialization import read_stream

_BLOBS_PER_WRITE: Final = 32


class GroupState:
    def __init__(self, settings: Settings) -> None:
        """Connect to the group of the Kafka source in `settings`."""
        self._settings, self._group = settings, Group(settings.sources[0])
        self._partitions: dict[str, set[int]] = {}
        """The numbers of those that hold each stream, from the latest `open_copy`."""

    @contextmanager
    def open_copy(self) -> Iterator[Store]:
        """Yield a store with the streams and the quarantine of all partitions. It fences none."""
        with self._explain_errors(), open_state_directory(None) as store:
            for number in range(self._count_partitions()):
                with closing(self._read_partition(number)) as checkpoints:
                    keys = checkpoints.store.list_keys(STREAM_PREFIX)
                    _copy_blobs(checkpoints, keys, store)
                    _copy_quarantine(checkpoints, store)
                for name in (key.removeprefix(STREAM_PREFIX) for key in keys):
                    (numbers := self._partitions.setdefault(name, set())).add(number)
                    if len(numbers) > 1:
                        structlog.get_logger().warning(
                            "a stream is in several partitions: using the last", stream=name
                        )
            yield store

    def import_streams(
        self, records: Iterable[ExportRecord], path: str, partitioner: str | None, from_end: bool
    ) -> tuple[dict[str, Placement], int]:
        """Add `records`, from the file `path`. See `place_streams` for `partitioner`.

        With `from_end`, a new group starts after the records that its topics have now. Return
        each stream's placement, and the number that replaced another.
        """
        group, settings, replaced_count = self._group, self._settings, 0
        with self._explain_errors(), open_state_directory(None) as source:
            import_streams(source, records, path)  # It validates all before Kafka gets any.
            group.cluster.fetch_id()
            self._require_stopped()
            group.prepare_topics()
            blobs = source.checkpoints
            origins = {
                name: read_stream(blobs.get(STREAM_PREFIX + name) or b"").origin
                for name in select_streams(source, ())
            }
            counts = {topic: layout.partition_count for topic, layout in group.layouts.items()}
            sample = sample_records(group.cluster, group.topics, "", settings.limits)
            placements = place_streams(origins, counts, sample, settings, partitioner)

            def generate_records(number: int) -> Iterator[ExportRecord]:
                yield from map(SchemaRecord, source.database.list_blob_schemas())
                for name, (origin, partition) in placements.items():
                    if partition == number:
                        saved = read_stream(blobs.get(STREAM_PREFIX + name) or b"")
                        saved.origin = origin
                        yield StreamRecord(origin.stream_name, msgspec.msgpack.encode(saved))

            for number in range(group.partition_count):
                with self._edit_partition(number) as (checkpoints, store):
                    if from_end and checkpoints.progress.layouts:
                        raise InputError(
                            f"--from-end needs a new --group, but {group.name} exists."
                        )
                    checkpoints.adopt_layouts(from_end=from_end)
                    replaced_count += import_streams(store, generate_records(number), path)[1]
        return placements, replaced_count

    def reset_streams(self, patterns: Sequence[str]) -> list[str]:
        """Move the streams that `patterns` select to quarantine, and return their names."""
        with self.open_copy() as copy:
            names = select_streams(copy, patterns)
            self._require_stopped()
            for number in sorted({n for name in names for n in self._partitions[name]}):
                with self._edit_partition(number) as (_, store):
                    reset_streams(store, [n for n in names if number in self._partitions[n]])
        return names

    def clear_quarantine(self) -> None:
        """Delete the quarantine of each partition."""
        with self._explain_errors():
            partition_count = self._count_partitions()
            self._require_stopped()
            for number in range(partition_count):
                with closing(self._read_partition(number, fence=True)) as checkpoints:
                    keys = checkpoints.store.list_keys(QUARANTINE_PREFIX)
                    checkpoints.store.stage_blobs([(key, b"") for key in keys])
                    checkpoints.commit_changes()

    def _count_partitions(self) -> int:
        self._group.cluster.fetch_id()
        try:
            return self._group.fetch_partition_count()
        except MissingTopicError:
            raise InputError(f"The group {self._group.name} has no state. Check --group.") from None

    def _require_stopped(self) -> None:
        if self._group.cluster.count_members(self._group.name):
            raise InputError(f"The group {self._group.name} has running workers. Stop them first.")

    def _read_partition(self, number: int, *, fence: bool = False) -> PartitionCheckpoints:
        checkpoints = PartitionCheckpoints(self._group, number)
        if fence:
            checkpoints.fence_writers()
        for _ in checkpoints.read_checkpoint():
            pass
        return checkpoints

    @contextmanager
    def _edit_partition(self, number: int) -> Iterator[tuple[PartitionCheckpoints, Store]]:
        """Yield a partition's checkpoint and a store with its blobs, whose changes it commits."""
        with (
            closing(self._read_partition(number, fence=True)) as checkpoints,
            open_state_directory(None) as store,
        ):
            local, own_prefixes = checkpoints.store, (SCHEMA_PREFIX, QUARANTINE_PREFIX)
            keys = [k for k in local.list_keys() if not k.startswith(own_prefixes)]
            keys = [key for key in keys if key != PROGRESS_KEY]
            _copy_blobs(checkpoints, keys, store)
            yield checkpoints, store
            for key in {*keys, *store.checkpoints.keys()}:
                if (data := store.checkpoints.get(key)) != local.get(key):
                    local.stage_blobs([(key, data or b"")])
            for entry in store.quarantine.list_entries():
                key, data = store.quarantine.get_item(entry.number) or ("", b"")
                local.quarantine_blob(key, data, entry.reason)
            for schema in store.database.list_blob_schemas():
                checkpoints.add_schema(schema)
            checkpoints.commit_changes()

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            group = self._group
            raise StreamerError(
                f"Cannot use the group {group.name} at {group.clients.address}: {error}."
            ) from None


def _copy_blobs(checkpoints: PartitionCheckpoints, keys: Sequence[str], store: Store) -> None:
    for schema in checkpoints.list_schemas():
        store.database.add_blob_schema(schema)
    for batch in batched(keys, _BLOBS_PER_WRITE, strict=False):
        store.checkpoints.stage_blobs([(key, checkpoints.store.get(key) or b"") for key in batch])
    store.commit_checkpoint([], 0, None)


def _copy_quarantine(checkpoints: PartitionCheckpoints, store: Store) -> None:
    with store.database.begin_transaction() as connection:
        for key in checkpoints.store.list_keys(QUARANTINE_PREFIX):
            entry = msgspec.msgpack.decode(checkpoints.store.get(key) or b"", type=QuarantinedBlob)
            quarantine_blob(connection, entry.key, entry.data, entry.reason, entry.time)
