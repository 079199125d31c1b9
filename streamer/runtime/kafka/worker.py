"""The Kafka worker: one member of a consumer group, with a pipeline for each partition."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from typing import Self, override

import structlog
from msgspec.structs import replace

from streamer.config.settings import DEFAULT_STATE, Settings
from streamer.connectors.kafka.clients import BrokerError
from streamer.connectors.kafka.names import check_topic_names
from streamer.connectors.polling import Backoff
from streamer.core.errors import InputError
from streamer.core.health import Health
from streamer.pipeline.results import Output, ResultBatch
from streamer.runtime.base_daemon import BaseDaemon
from streamer.runtime.health import collect_health
from streamer.runtime.kafka.consumption import Consumption
from streamer.runtime.kafka.group import Group
from streamer.runtime.kafka.ownership import OwnedPartitions
from streamer.runtime.pipelines import open_output_files
from streamer.runtime.tasks import cancel_tasks
from streamer.web.server import serve_http

log = structlog.get_logger()


class _SharedOutputs(Output):
    """The worker's outputs, which all partitions write to and none closes or checkpoints."""

    def __init__(self) -> None:
        self.outputs: list[Output] = []

    @override
    def write_results(self, results: ResultBatch) -> None:
        for output in self.outputs:
            output.write_results(results)
            self.failure = output.failure or self.failure

    def replace_outputs(self, outputs: list[Output]) -> None:
        """Write later results to `outputs`, and close the previous ones."""
        for output in self.outputs:
            output.close()
        self.outputs, self.failure = outputs, None


class Worker(BaseDaemon):
    def __init__(
        self, settings: Settings, load_settings: Callable[[], Settings] | None = None
    ) -> None:
        super().__init__(settings, load_settings)
        if len(settings.sources) > 1:
            raise InputError(
                "A Kafka source must be the only one. `streamer bridge` copies others into Kafka."
            )
        check_topic_names(settings.sources[0].topic)
        if settings.state not in (None, DEFAULT_STATE):
            log.warning("--state is not used: a Kafka worker keeps its state in Kafka")
        self._group = Group(settings.sources[0])
        self._outputs = _SharedOutputs()
        self._has_joined = False

    @override
    async def __aenter__(self) -> Self:
        settings, tasks = self._settings, self._tasks
        async with AsyncExitStack() as stack:
            self._owned = OwnedPartitions(self._group, settings, self._outputs, self._served, tasks)
            stack.callback(self._owned.close)
            source = Consumption(
                settings.sources[0].label, self._group, self._owned, settings.limits
            )
            self._source = stack.enter_context(closing(source))
            stack.callback(self._outputs.replace_outputs, [])
            stack.push_async_callback(tasks.cancel_all)
            stack.push_async_callback(self._publishing.stop_publishing)
            await self._replace_outputs(settings)
            server = serve_http(self._served, self.get_health, settings.listen)
            self.url = await stack.enter_async_context(server)
            log.info("serving", url=self.url, metrics=f"{self.url}/metrics")
            self._main_task = tasks.start_task(self._run_worker())
            self._resources = stack.pop_all()
        return self

    async def _run_worker(self) -> None:
        # A member that joined before this would hold partitions that it cannot handle yet.
        await self._load_engine()
        self._startup_phase = None
        await self._prepare_topics()
        self._check_partition_counts(self._settings)
        self._has_joined = True
        self._membership_task = self._tasks.start_task(self._keep_membership())
        self._tasks.start_task(self._source.query_offsets())
        log.info("learning", group=self._group.name, partitions=self._group.partition_count)
        await self._source.consume_records(self._stopped)

    async def _prepare_topics(self) -> None:
        backoff = Backoff()
        while True:
            try:
                return await asyncio.to_thread(self._group.prepare_topics)
            except BrokerError as error:
                self._source.mark_failed(str(error))
            await backoff.wait_before_retry()

    async def _keep_membership(self) -> None:
        """It has its own thread, since its callbacks wait for work in the default executor."""
        executor = ThreadPoolExecutor(1, "membership")
        polling = executor.submit(self._owned.membership.poll_until_stopped)
        executor.shutdown(wait=False)
        await asyncio.wrap_future(polling)

    def _check_partition_counts(self, settings: Settings) -> None:
        counts = {topic: layout.partition_count for topic, layout in self._group.layouts.items()}
        all_options = [settings.defaults, *(options for _, options in settings.topics)]
        if len(set(counts.values())) > 1 and any(o.id or o.join for o in all_options):
            listing = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
            raise InputError(
                f"Topics that --id or --join combines need equal partition counts, but {listing}."
            )

    @override
    async def _apply_settings(self, settings: Settings) -> None:
        if settings.sources != self._settings.sources:
            raise InputError("Restart the worker to change its source.")
        self._check_partition_counts(settings)
        await self._replace_outputs(settings, self._owned.apply_settings)
        self._settings = settings

    async def _replace_outputs(
        self, settings: Settings, apply: Callable[[Settings], Awaitable[None]] | None = None
    ) -> None:
        """Open the outputs of `settings`, and use them unless `apply` raises."""
        with ExitStack() as created:
            publisher = self._publishing.create_publisher(settings, created)
            files = [created.enter_context(closing(f)) for f in open_output_files(settings, {})]
            if apply:
                await apply(settings)
            created.pop_all()
        self._outputs.replace_outputs([*files, *self._list_live_outputs()])
        await self._publishing.replace_publisher(publisher)

    @override
    def _collect_health(self) -> Health:
        owned, partitions = self._owned, self._owned.active.values()
        publisher = self._publishing.publisher
        health = collect_health([self._source], owned, self._served.list_pipelines(), publisher)
        loading = ", ".join(map(str, sorted(owned.loading)))
        is_spare = self._source.connected and not (partitions or loading)
        spare_note = "This worker is a standby: the group has more workers than partitions."
        return replace(
            health,
            problems=health.problems + [f"Loading the partitions {loading}."] * bool(loading),
            notes=health.notes + [spare_note] * is_spare,
            queue_bytes=sum(buffer.size for p in partitions for buffer in p.buffers.values()),
            journal_bytes=sum(partition.replay_bytes for partition in partitions),
            consumer_lags={str(partition.number): partition.lag for partition in partitions},
            checkpoints=owned.checkpoint_count,
        )

    @override
    async def _shut_down(self) -> None:
        """Checkpoint before leaving the group, so that the successors replay nothing."""
        await self._reloader.cancel_reloads()
        if not self._has_joined:
            return await cancel_tasks(self._main_task)
        owned = self._owned
        try:
            await self._main_task
            await owned.release_partitions([*owned.active, *owned.loading], save=not self._failure)
        finally:
            owned.membership.stopping.set()
            await self._membership_task
            await owned.release_partitions([*owned.active, *owned.loading], save=False)
