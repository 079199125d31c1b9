"""The partitions that a worker owns: it loads them, checkpoints them and releases them."""

import asyncio
import gc
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from threading import Event
from typing import Final

import structlog

from streamer.config.settings import Settings
from streamer.connectors.kafka.clients import BrokerError
from streamer.connectors.kafka.membership import Membership
from streamer.connectors.kafka.producing import AbortedError
from streamer.connectors.polling import Backoff
from streamer.pipeline.challenger_calls import ChallengerPool
from streamer.pipeline.results import Output
from streamer.reporting.pipeline_set import PipelineSet
from streamer.runtime.kafka.crashes import CrashIsolator
from streamer.runtime.kafka.group import Group, PartitionCheckpoints
from streamer.runtime.kafka.partition import Partition
from streamer.runtime.kafka.schedule import CheckpointSchedule
from streamer.runtime.memory_limit import compute_model_budget, read_memory_limit
from streamer.runtime.tasks import TaskSet

log = structlog.get_logger()

_CHECK_SECONDS: Final = 0.5
_RETRY_SECONDS: Final = 2
_YIELD_SECONDS: Final = 0.02
_MAX_CONCURRENT_LOADS: Final = 4


class OwnedPartitions:
    def __init__(
        self, group: Group, settings: Settings, output: Output, served: PipelineSet, tasks: TaskSet
    ) -> None:
        """Pipelines have `settings`, write to `output`, and appear in `served`."""
        self._challengers = ChallengerPool(settings)
        self.active: dict[int, Partition] = {}
        self.loading: dict[int, Event] = {}
        """For each partition that is being loaded, the event that cancels that."""
        self.lock = asyncio.Lock()
        """Held to change `active`, or the state of a partition in it."""
        self.errors: dict[int, str] = {}
        """By partition, why its load or its last checkpoint failed."""
        self.checkpoint_count = self.failure_count = 0
        self.membership = Membership(
            group.clients, group.checkpoint_topic, self._handle_assignment, self._handle_revocation
        )
        self._group, self._settings, self._output = group, settings, output
        self._served, self._tasks, self._loop = served, tasks, asyncio.get_running_loop()
        self._isolators = defaultdict[int, CrashIsolator](CrashIsolator)
        self._load_slots = asyncio.Semaphore(_MAX_CONCURRENT_LOADS)
        self._fencing_locks = defaultdict[int, asyncio.Lock](asyncio.Lock)
        self._schedule, self._next_check_time = CheckpointSchedule(time.monotonic()), 0.0

    def close(self) -> None:
        """End the processes of the Python challengers, which all partitions share."""
        self._challengers.close()

    def _handle_assignment(self, numbers: list[int]) -> None:
        async def start_loading() -> None:
            for number in numbers:
                self._schedule.assignment_time = time.monotonic()
                self._start_loading(number)

        asyncio.run_coroutine_threadsafe(start_loading(), self._loop).result()

    def _handle_revocation(self, numbers: list[int], is_lost: bool) -> None:
        release = self.release_partitions(numbers, save=not is_lost)
        asyncio.run_coroutine_threadsafe(release, self._loop).result()

    def _start_loading(self, number: int) -> None:
        cancelled = self.loading[number] = Event()
        self._tasks.start_task(self._load_partition(number, cancelled))

    async def _load_partition(self, number: int, cancelled: Event) -> None:
        backoff, start_time = Backoff(), time.monotonic()
        while True:
            try:
                # A cancelled load must not fence a later one.
                async with self._fencing_locks[number], self._load_slots:
                    checkpoints = await asyncio.to_thread(self._read_checkpoint, number, cancelled)
                break
            except BrokerError as error:
                if not cancelled.is_set():
                    self._record_failure(number, "load", error)
                await backoff.wait_before_retry()
        if checkpoints is None:
            return
        with ExitStack() as on_failure:
            on_failure.enter_context(closing(checkpoints))
            async with self.lock:
                if cancelled.is_set():
                    return
                partition = Partition(checkpoints, self._group.topics, self._isolators[number])
                pipeline = partition.create_pipeline(self._settings, self._challengers)
                partition.use_pipeline(pipeline, self._output)
                await self._load_streams(partition)
                self.active[number] = partition
                self._served.partitions[number] = partition.pipeline
                self.loading.pop(number, None)
                self.errors.pop(number, None)
                on_failure.pop_all()
        seconds = round(time.monotonic() - start_time, 2)
        log.info("partition loaded", partition=number, seconds=seconds)

    def _read_checkpoint(self, number: int, cancelled: Event) -> PartitionCheckpoints | None:
        if cancelled.is_set():
            return None
        with ExitStack() as on_failure:
            checkpoints = on_failure.enter_context(
                closing(PartitionCheckpoints(self._group, number))
            )
            checkpoints.fence_writers()
            if any(cancelled.is_set() for _ in checkpoints.read_checkpoint()):
                return None
            saved_layouts = checkpoints.progress.layouts
            checkpoints.adopt_layouts()
            if checkpoints.progress.layouts != saved_layouts:
                checkpoints.commit_changes(self.membership.group_metadata)
            on_failure.pop_all()
        return checkpoints

    async def _load_streams(self, partition: Partition) -> None:
        self._share_memory([partition, *self.active.values()])
        while partition.pipeline.load_streams():  # noqa: ASYNC110  (each call does work)
            await asyncio.sleep(0)

    def _share_memory(self, partitions: Iterable[Partition]) -> None:
        budget = self._settings.limits.memory_bytes or compute_model_budget(read_memory_limit())
        for partition in partitions:
            partition.pipeline.set_memory_limit(budget // len(self.active | self.loading))

    async def release_partitions(self, numbers: Sequence[int], *, save: bool) -> None:
        """Stop handling the partitions `numbers`. With `save`, checkpoint them first."""
        async with self.lock:
            try:
                if save:
                    await self.write_checkpoints(
                        [p for n, p in self.active.items() if n in numbers]
                    )
            finally:
                for number in numbers:
                    if cancelled := self.loading.pop(number, None):
                        cancelled.set()
                    await self._drop_partition(number)
                    self.errors.pop(number, None)
                self._share_memory(self.active.values())
        if numbers:
            log.info("partitions released" if save else "partitions lost", partitions=numbers)
            gc.collect()  # Models are in reference cycles.

    async def reload_partition(self, number: int) -> None:
        """Discard the partition `number`, and load its checkpoint again. Needs `lock`."""
        await self._drop_partition(number)
        self._start_loading(number)

    async def _drop_partition(self, number: int) -> None:
        if partition := self.active.pop(number, None):
            del self._served.partitions[number]
            await asyncio.to_thread(partition.checkpoints.close)

    async def apply_settings(self, settings: Settings) -> None:
        """Give each partition a new pipeline with `settings`, or raise and change nothing."""
        async with self.lock:
            await self.write_checkpoints(list(self.active.values()))
            partitions = list(self.active.values())
            for partition in partitions:  # In case that the checkpoint failed.
                await _run_steps(partition.stage_changes())
            challengers = ChallengerPool(settings)
            pipelines = [p.create_pipeline(settings, challengers) for p in partitions]
            self.close()
            self._settings, self._challengers = settings, challengers
            for partition, pipeline in zip(partitions, pipelines, strict=True):
                partition.use_pipeline(pipeline, self._output)
                self._served.partitions[partition.number] = pipeline
                gc.collect()
                await self._load_streams(partition)

    async def write_due_checkpoints(self) -> None:
        """Checkpoint the partitions if a successor would have too much to replay. Needs `lock`."""
        if (now := time.monotonic()) < self._next_check_time:
            return
        self._next_check_time, partitions = now + _CHECK_SECONDS, list(self.active.values())
        if self._schedule.is_due(partitions, now):
            await self.write_checkpoints(partitions)
            self._schedule.record_checkpoint(now, time.monotonic())
        else:
            await self.write_checkpoints([p for p in partitions if p.is_checkpoint_urgent])

    async def write_checkpoints(self, partitions: Sequence[Partition]) -> None:
        """Commit those of `partitions` that have changed. Needs `lock`.

        Raises InputError if the topics have changed, since the state may then mix streams.
        """
        if not (partitions := [partition for partition in partitions if partition.has_changes]):
            return
        try:
            await asyncio.to_thread(self._group.verify_layouts)
        except BrokerError as error:
            for partition in partitions:
                self._schedule_retry(partition, error)
            return
        async with asyncio.TaskGroup() as commits:
            for partition in partitions:
                await _run_steps(partition.stage_changes())
                commits.create_task(self._commit_checkpoint(partition))

    async def _commit_checkpoint(self, partition: Partition) -> None:
        commit, metadata = partition.checkpoints.commit_changes, self.membership.group_metadata
        try:
            await asyncio.to_thread(commit, metadata)
        except AbortedError as error:
            self._schedule_retry(partition, error)
        except BrokerError as error:
            self._record_failure(partition.number, "checkpoint", error)
            await self.reload_partition(partition.number)
        else:
            partition.confirm_checkpoint()
            self.errors.pop(partition.number, None)
            self.checkpoint_count += 1

    def _schedule_retry(self, partition: Partition, error: BrokerError) -> None:
        self._record_failure(partition.number, "checkpoint", error)
        partition.is_checkpoint_urgent = True
        self._next_check_time = time.monotonic() + _RETRY_SECONDS

    def _record_failure(self, number: int, action: str, error: BrokerError) -> None:
        self.failure_count += 1
        if self.errors.get(number) != (text := f"Cannot {action} partition {number}: {error}."):
            log.warning(f"cannot {action} a partition", partition=number, reason=str(error))
        self.errors[number] = text


async def _run_steps(steps: Iterator[None]) -> None:
    deadline = 0.0
    for _ in steps:
        if time.monotonic() > deadline:
            await asyncio.sleep(0)
            deadline = time.monotonic() + _YIELD_SECONDS
