"""A worker's input: it fetches the owned partitions, and runs their steps."""

import asyncio
import time
from typing import Final

import structlog

from streamer.config.limits import Limits
from streamer.connectors.kafka.clients import BrokerError
from streamer.connectors.kafka.cluster import PartitionName
from streamer.connectors.kafka.reader import PartitionReader
from streamer.connectors.source import SourceStatus
from streamer.core.errors import InputError
from streamer.runtime.journal_consumer import PipelineCrashError
from streamer.runtime.kafka.group import Group
from streamer.runtime.kafka.inputs import InputBuffer
from streamer.runtime.kafka.ownership import OwnedPartitions

log = structlog.get_logger()

_FETCH_SECONDS: Final = 0.1
"""How long records accumulate, so that many share the fixed cost of a partition's step."""
_QUERY_SECONDS, _MERGING_QUERY_SECONDS = 1, 0.25
"""Between queries of the end offsets. With several topics, a record waits for two queries."""


class Consumption(SourceStatus):
    def __init__(self, name: str, group: Group, owned: OwnedPartitions, limits: Limits) -> None:
        """Read `owned` of `group` as the source `name`, with the queue and payload `limits`."""
        super().__init__(name)
        self._group, self._owned, self._queue_bytes = group, owned, limits.queue_bytes
        self._reader = PartitionReader(group.clients, name, limits)
        self._fetched: dict[PartitionName, InputBuffer] = {}
        """The buffers that the reader is assigned for."""
        self._fetch_errors: dict[PartitionName, str] = {}

    async def consume_records(self, stopped: asyncio.Event) -> None:
        """Handle the records of the owned partitions, and checkpoint them, until `stopped`."""
        owned, has_more = self._owned, False
        while not stopped.is_set():
            if not has_more:
                await self._fetch_records()
            async with owned.lock:
                has_more = False
                for partition in list(owned.active.values()):
                    try:
                        has_more |= partition.run_step()
                    except PipelineCrashError:
                        log.exception("the pipeline crashed: starting again from the checkpoint")
                        await owned.reload_partition(partition.number)
                    await asyncio.sleep(0)
                await owned.write_due_checkpoints()

    async def _fetch_records(self) -> None:
        """It needs no lock: it only appends to buffers, and a reloaded partition has new ones."""
        buffers = {n: b for p in self._owned.active.values() for n, b in p.buffers.items()}
        max_size = self._queue_bytes / max(len(buffers), 1)
        # A topic that is ahead of the others stops being fetched until its buffer has drained.
        selected = {
            name: buffer
            for name, buffer in buffers.items()
            if buffer.size < (max_size if name in self._fetched else max_size / 2)
        }
        kept = {name for name, buffer in selected.items() if self._fetched.get(name) is buffer}
        if not len(kept) == len(selected) == len(self._fetched):
            for names in (kept, selected):
                offsets = {name: selected[name].fetch_offset for name in names}
                await asyncio.to_thread(self._reader.assign_partitions, offsets)
            self._fetched = selected
        runs, errors = await asyncio.to_thread(self._reader.read_runs, _FETCH_SECONDS)
        for run in runs:
            selected[run.partition].add_run(run)
            self._fetch_errors.pop(run.partition, None)
        self._fetch_errors = {
            n: e for n, e in (self._fetch_errors | errors).items() if n in selected
        }
        for name in list(self._reader.out_of_range):
            await self._skip_deleted_records(name)

    async def _skip_deleted_records(self, name: PartitionName) -> None:
        group, buffer = self._group, self._fetched[name]
        try:
            await asyncio.to_thread(group.verify_layouts)
            starts = await asyncio.to_thread(group.cluster.fetch_offsets, [name], earliest=True)
        except BrokerError:
            return  # The next fetch tries again, and `query_offsets` reports the failure.
        location = f"{name[0]}, partition {name[1]}"
        if (lost_count := starts[name] - buffer.fetch_offset) <= 0:
            raise InputError(
                f"{location}, no longer reaches offset {buffer.fetch_offset}, through which the "
                "group has learned: Kafka has truncated it. To keep the models, run `streamer "
                "state export` on this group, and `streamer state import --from-end` on a new one."
            )
        self.losses.begin_connection()
        self.losses.report_loss(f"retention deleted unread records of {location}", lost_count)
        buffer.fetch_offset = starts[name]
        del self._fetched[name]

    async def query_offsets(self) -> None:
        """Keep the end offsets and the connection's status current, until cancelled.

        Raises InputError if the partitions of a topic change.
        """
        group = self._group
        while True:
            partitions, start_time = list(self._owned.active.values()), time.time()
            names = [name for partition in partitions for name in partition.buffers]
            try:
                ends = await asyncio.to_thread(group.cluster.fetch_offsets, names)
                await asyncio.to_thread(group.verify_layouts)
            except BrokerError as error:
                self.mark_failed(str(error))
            else:
                for partition in partitions:
                    partition.set_end_offsets(ends, start_time)
                self._update_status()
            await asyncio.sleep(
                _QUERY_SECONDS if len(group.topics) == 1 else _MERGING_QUERY_SECONDS
            )

    def _update_status(self) -> None:
        membership = self._owned.membership
        if reason := membership.error or min(self._fetch_errors.values(), default=None):
            self.mark_failed(reason)
        elif membership.has_joined:
            self._mark_connected()
        else:
            self.error = "joining the consumer group"

    def close(self) -> None:
        self._reader.close()
