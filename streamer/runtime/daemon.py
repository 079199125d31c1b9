"""The daemon: sources -> queue -> journal -> pipeline -> HTTP and --publish, on one event loop."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, closing
from functools import partial
from typing import NamedTuple, Self

import structlog
from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.polling import Backoff
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.snapshot import Snapshot
from streamer.runtime.base_daemon import BaseDaemon
from streamer.runtime.entry_queue import EntryQueue
from streamer.runtime.health import collect_health
from streamer.runtime.journal_consumer import JournalConsumer, PipelineCrashError
from streamer.runtime.journal_writer import RetryingWriter, write_journal
from streamer.runtime.loss_estimation import LossEstimator
from streamer.runtime.source_set import SourceSet
from streamer.runtime.state_format import open_state_directory
from streamer.storage.database import DiskFullError
from streamer.storage.journal import Journal
from streamer.web.server import serve_http

log = structlog.get_logger()

_DRAIN_SECONDS = 5
"""How long a shutdown continues to apply journal entries. The next start replays the rest."""
_LAST_ENTRY_SECONDS = 15
"""How much longer it waits for the current entry, which evictions can make slow."""
_REPLAYING = "loading the state"


class _SettingsChange(NamedTuple):
    settings: Settings
    applied: asyncio.Future[None]


class Daemon(BaseDaemon):
    """It keeps its journal and its checkpoints in a state directory."""

    def __init__(
        self, settings: Settings, load_settings: Callable[[], Settings] | None = None
    ) -> None:
        super().__init__(settings, load_settings)
        self._ingest_queue = IngestQueue(settings.limits.queue_bytes)
        self._committed_entries = EntryQueue[_SettingsChange | None]()
        self._source_set = SourceSet(self._ingest_queue, self._tasks)
        self._loss_estimator = LossEstimator(self._source_set.sources)
        self._journal: Journal | None = None
        self._last_dequeued_entry = 0
        """Entries through this one have left `_committed_entries`, and replay from the store."""
        self._checkpoint_count = 0
        self._drain_deadline = float("inf")

    @property
    def pipeline(self) -> Pipeline:
        return self._consumer.pipeline

    async def __aenter__(self) -> Self:
        settings = self._settings
        async with AsyncExitStack() as stack:
            created = stack.enter_context(ExitStack())
            self._source_set.add_sources(self._source_set.create_missing(settings, created))
            publisher = self._publishing.create_publisher(settings, created)
            self._writer = stack.enter_context(closing(RetryingWriter()))
            store_resources = stack.enter_context(ExitStack())
            self._server = await stack.enter_async_context(AsyncExitStack())
            self._pipeline_resources = stack.enter_context(ExitStack())
            await self._wait_for_disk_space(partial(self._open_store, store_resources))
            await self._start_pipeline()
            await self._start_server()
            log.info("serving", url=self.url, metrics=f"{self.url}/metrics")
            created.pop_all()
            stack.enter_context(closing(self._source_set))
            stack.push_async_callback(self._tasks.cancel_all)
            stack.push_async_callback(self._publishing.stop_publishing)
            await self._publishing.replace_publisher(publisher)
            await self._update_announcer()
            self._start_tasks()
            self._resources = stack.pop_all()
        return self

    def _collect_health(self) -> Health:
        sources, pipelines = self._source_set.sources, self._served.list_pipelines()
        health = collect_health(sources, self._writer, pipelines, self._publishing.publisher)
        if (announcer := self._publishing.announcer) and announcer.error:
            health.notes.append(announcer.error)
        return replace(
            health,
            queue_bytes=self._ingest_queue.size,
            journal_bytes=self._journal.size if self._journal else 0,
            checkpoints=self._checkpoint_count,
        )

    def _open_store(self, resources: ExitStack) -> None:
        with ExitStack() as stack:
            store = stack.enter_context(open_state_directory(self._settings.state))
            self._source_set.restore_states(store, self._settings.state)
            resources.enter_context(stack.pop_all())
        self._store, self._journal = store, store.journal
        self._last_dequeued_entry = store.journal.last_entry

    async def _wait_for_disk_space[Result](self, operation: Callable[[], Result]) -> Result:
        """Call `operation` until it raises no DiskFullError, with the reason served over HTTP."""
        backoff = Backoff()
        while True:
            try:
                result = operation()
            except DiskFullError as error:
                if self._stopped.is_set():
                    raise
                self._writer.record_failure(operation, error)
                await self._start_server()
                await backoff.wait_before_retry()
            else:
                self._writer.record_success(operation)
                return result

    async def _start_pipeline(self) -> None:
        """Open a pipeline at the last checkpoint, and serve it over HTTP."""
        self._pipeline_resources.close()
        create_consumer = partial(JournalConsumer, self._settings, self._store)
        self._use_consumer(await self._wait_for_disk_space(create_consumer))

    def _use_consumer(self, consumer: JournalConsumer) -> None:
        self._consumer = consumer
        self._pipeline_resources.callback(self.pipeline.close)
        self._served.replace_pipeline(self.pipeline)

    async def _start_server(self) -> None:
        if not self.url:
            server = serve_http(self._served, self.get_health, self._settings.listen)
            self.url = await self._server.enter_async_context(server)

    def _start_tasks(self) -> None:
        queue, journal, start_task = self._ingest_queue, self._store.journal, self._tasks.start_task
        self._source_set.start_reading(self._settings)
        on_commit = self._committed_entries.put_entry
        self._journal_task = start_task(write_journal(queue, journal, self._writer, on_commit))
        self._pipeline_task = start_task(self._run_pipeline())

    async def _run_pipeline(self) -> None:
        await self._load_engine()
        backoff = Backoff()
        while True:
            self._startup_phase = _REPLAYING
            try:
                has_output_files = self._settings.predictions or self._settings.events
                if has_output_files and not self._consumer.has_previous_settings:
                    await self._write_checkpoint()  # A new or rotated file has no saved position.
                await _run_steps(self._consumer.replay_journal(self._last_dequeued_entry))
                if not self._consumer.has_previous_settings:
                    if await self._consume_entries():
                        continue
                    return
                await self._write_checkpoint()
            except PipelineCrashError:
                log.exception("the pipeline crashed: starting again from the last checkpoint")
            except DiskFullError as error:  # An eviction failed in the middle of a batch.
                self._startup_phase = _REPLAYING
                self._writer.record_failure(self, error)
                await backoff.wait_before_retry()
            await self._start_pipeline()

    async def _consume_entries(self) -> bool:
        """Return True after a reload has replaced the pipeline, and False at a shutdown."""
        await _run_steps(self._consumer.load_streams())
        self._writer.record_success(self)
        # Outputs are attached after the replay, whose results are stale or were sent before.
        for output in self._list_live_outputs():
            self.pipeline.add_output(output)
        self._startup_phase = None
        log.info("learning", state=self._settings.state)
        while time.monotonic() < self._drain_deadline and (
            item := await self._committed_entries.take_next(self._consumer.is_batch_complete)
        ):
            if isinstance(item, _SettingsChange):
                if await self._replace_pipeline(item):
                    return True
                continue
            self._last_dequeued_entry = item.entries[-1].number
            try:
                self._loss_estimator.update_estimates(self.pipeline)
                for _ in self._consumer.apply_entries(item.entries):
                    await asyncio.sleep(0)
                    if time.monotonic() > self._drain_deadline + _LAST_ENTRY_SECONDS:
                        return False  # No checkpoint can hold a part of a batch.
                self._loss_estimator.update_estimates(self.pipeline)
            finally:
                self._ingest_queue.release_bytes(item.queued_bytes)
            if self._consumer.is_checkpoint_due():
                await self._write_checkpoint()
        await self._write_checkpoint()
        return False

    async def _apply_settings(self, settings: Settings) -> None:
        """Whatever can fail is created first, while the running objects are untouched."""
        with ExitStack() as created:
            sources = self._source_set.create_missing(settings, created)
            publisher = self._publishing.create_publisher(settings, created)
            change = _SettingsChange(settings, asyncio.get_running_loop().create_future())
            self._committed_entries.put_command(change)
            await change.applied
            await self._wait_for_disk_space(partial(self._source_set.change_topics, sources))
            await self._source_set.remove_others(settings)
            self._source_set.add_sources(sources)
            created.pop_all()
        await self._publishing.replace_publisher(publisher)
        restore_states = partial(self._source_set.restore_states, self._store, settings.state)
        await self._wait_for_disk_space(restore_states)
        self._source_set.start_reading(settings)
        await self._update_announcer()

    async def _update_announcer(self) -> None:
        def take_snapshot() -> Snapshot | None:
            is_loaded = self._startup_phase is None
            return self._served.take_snapshot(include_notices=False) if is_loaded else None

        identity = self._store.get_source_state("Home Assistant").get_identity()
        await self._publishing.update_announcer(self._settings, identity, take_snapshot)

    async def _replace_pipeline(self, change: _SettingsChange) -> bool:
        """Return whether it was replaced. The sources go on filling the journal meanwhile.

        After the checkpoint, every entry in the journal belongs to the stored settings, which the
        new consumer replaces. So a crash at any point replays no entry under other settings.
        """
        await self._write_checkpoint()
        if change.applied.cancelled() or self._stopped.is_set():
            return False
        try:
            consumer = JournalConsumer(change.settings, self._store)
        except Exception as error:
            change.applied.set_exception(error)
            return False
        self._settings = change.settings
        self._pipeline_resources.close()
        self._startup_phase = _REPLAYING
        self._use_consumer(consumer)
        gc.collect()  # Models are in reference cycles, and would be in memory twice.
        change.applied.set_result(None)
        return True

    async def _write_checkpoint(self) -> None:
        for write in self._consumer.generate_checkpoint_writes():
            await self._writer.run_write(write)
        self._checkpoint_count += 1

    async def _shut_down(self) -> None:
        """Stop each stage before the next, so that every message read is committed."""
        self._writer.retry_enabled = False
        await self._reloader.cancel_reloads()
        await self._source_set.stop_reading()
        self._ingest_queue.close()
        await self._journal_task
        self._source_set.close()
        if self._startup_phase is None:
            self._drain_deadline = time.monotonic() + _DRAIN_SECONDS
            self._committed_entries.put_command(None)
            await self._pipeline_task


async def _run_steps(steps: Iterator[None]) -> None:
    for _ in steps:
        await asyncio.sleep(0)
