"""A source that runs without a daemon, with an in-memory journal and state store."""

import asyncio
from contextlib import asynccontextmanager, closing

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.registry import create_source
from tests.support.transports import wait_until_async


class MemorySourceStateStore:
    def __init__(self, directory=None):
        self.directory = directory
        self.value, self.log = None, b""

    def get_identity(self):
        return "0123456789abcdef"

    def read_value(self):
        return self.value

    def write_value(self, data):
        self.value = data

    def read_log(self, min_bytes):
        return self.log


class SourceHarness:
    def __init__(self, source, limits, state):
        self.source, self.queue, self.state = source, IngestQueue(limits.queue_bytes), state
        self.envelopes = []
        self.acknowledgements_enabled = True
        self.commits_enabled = asyncio.Event()
        self.commits_enabled.set()

    async def commit_batches(self):
        while batches := await self.queue.take_batches():
            await self.commits_enabled.wait()
            for batch in batches:
                self.envelopes += batch.envelopes
                self.state.log += batch.state_log
                if batch.acknowledge and self.acknowledgements_enabled:
                    batch.acknowledge()
                self.queue.release_bytes(batch.size)

    async def wait_until_live(self):
        await wait_until_async(lambda: self.source.connected and not self.source.has_backlog)

    async def wait_for_error(self, text):
        await wait_until_async(lambda: text in (self.source.error or ""))

    async def receive_until(self, payload):
        """Return every (topic, payload) received, once `payload` is among them."""
        await wait_until_async(lambda: any(e.payload == payload for e in self.envelopes))
        return [(envelope.topic, envelope.payload) for envelope in self.envelopes]


@asynccontextmanager
async def run_source(url, state=None, limits=None, **options):
    limits = limits or Limits()
    with closing(create_source(SourceOptions(url=url, **options), limits)) as source:
        if state:
            source.restore_state(state, state.directory)
        harness = SourceHarness(source, limits, state or MemorySourceStateStore())
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(source.read_messages(harness.queue))]
            tasks.append(group.create_task(harness.commit_batches()))
            yield harness
            for task in tasks:
                task.cancel()
