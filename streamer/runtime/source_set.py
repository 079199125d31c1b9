"""The daemon's sources and its clock, each with the task that fills the ingest queue."""

import asyncio
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.registry import create_source
from streamer.connectors.source import Source
from streamer.core.errors import InputError
from streamer.core.message_batch import MessageBatch
from streamer.runtime.clock import emit_ticks
from streamer.runtime.tasks import TaskSet, cancel_tasks
from streamer.storage.store import Store


class SourceSet:
    def __init__(self, queue: IngestQueue, tasks: TaskSet) -> None:
        self.sources: list[Source] = []
        """It is updated in place."""
        self._queue, self._tasks = queue, tasks
        self._by_options: dict[SourceOptions, Source] = {}
        self._readers: dict[Source, asyncio.Task[None]] = {}
        self._clock_tasks: list[asyncio.Task[None]] = []

    def create_missing(self, settings: Settings, stack: ExitStack) -> dict[SourceOptions, Source]:
        """Create those sources of `settings` that are not in the set. `stack` closes them."""
        return {
            options: stack.enter_context(closing(create_source(options, settings.limits)))
            for options in settings.sources
            if options not in self._by_options
        }

    def add_sources(self, sources: dict[SourceOptions, Source]) -> None:
        """Add a result of `create_missing`. The sources are closed with the set from now on."""
        self._by_options |= sources
        self.sources[:] = self._by_options.values()

    def change_topics(self, created: dict[SourceOptions, Source]) -> None:
        """Remove from `created` each source whose filters a running one can take over."""
        running = {replace(options, topic=()): options for options in self._by_options}
        for options in list(created):
            previous = running.get(replace(options, topic=()))
            if previous and self._by_options[previous].change_topics(options.topic):
                self._by_options[options] = self._by_options.pop(previous)
                created.pop(options).close()

    async def remove_others(self, settings: Settings) -> None:
        """Close the sources that `settings` lacks, once what they have read is acknowledged."""
        removed = [options for options in self._by_options if options not in settings.sources]
        if removed:
            await cancel_tasks(*(self._readers.pop(self._by_options[key]) for key in removed))
            committed = asyncio.Event()
            self._queue.put_batch(MessageBatch("", acknowledge=committed.set, is_urgent=True))
            await committed.wait()
            for options in removed:
                self._by_options.pop(options).close()
            self.sources[:] = self._by_options.values()

    def restore_states(self, store: Store, directory: str | None) -> None:
        """Give each source that is not reading yet its state in `store` and `directory`."""
        for source in self.sources:
            if directory is not None and source not in self._readers:
                source.restore_state(store.get_source_state(source.name), Path(directory))

    def start_reading(self, settings: Settings) -> None:
        """Start each source that is not reading yet, and a clock for `settings`."""
        for source in self.sources:
            if source not in self._readers:
                self._readers[source] = self._tasks.start_task(source.read_messages(self._queue))
        for task in self._clock_tasks:
            task.cancel()
        ticks = emit_ticks(settings, self.sources, self._queue)
        self._clock_tasks = [self._tasks.start_task(ticks)]

    async def stop_reading(self) -> None:
        """Put nothing more on the queue. Its batches can still be acknowledged."""
        await cancel_tasks(*self._readers.values(), *self._clock_tasks)

    def close(self) -> None:
        for source in self.sources:
            source.close()


def check_sources(settings: Settings) -> None:
    """Raise InputError unless `settings` has sources, each with its own name."""
    if not settings.sources:
        raise InputError("Give a SOURCE, such as mqtt://localhost:1883, or list some in --config.")
    (name, count), *_ = Counter(source.label for source in settings.sources).most_common()
    if count > 1:
        raise InputError(f"Two sources are called {name}. Give each a unique name.")
