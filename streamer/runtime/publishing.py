"""What the daemon sends out under --publish, and the tasks that send it."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing

from streamer.config.settings import Settings
from streamer.outputs.callbacks import CallbackOutput
from streamer.outputs.destination import parse_destination
from streamer.outputs.home_assistant.announcer import Announcer, parse_discovery_options
from streamer.outputs.publisher import Publisher
from streamer.pipeline.results import Output, ResultBatch
from streamer.reporting.snapshot import Snapshot
from streamer.runtime.tasks import TaskSet, cancel_tasks

_FLUSH_SECONDS = 2


class Publishing(Output):
    """It outlives the pipelines that write to it, so a reload drops no queued message."""

    def __init__(self, tasks: TaskSet) -> None:
        self.publisher: Publisher | None = None
        self.announcer: Announcer | None = None
        self._tasks = tasks
        self._announcer_tasks: list[asyncio.Task[None]] = []
        self._running_tasks: list[asyncio.Task[None]] = []
        self._output = CallbackOutput()

    def create_publisher(self, settings: Settings, stack: ExitStack) -> Publisher | None:
        """Return the publisher for `settings`: the current one, or one that `stack` closes."""
        parse_discovery_options(settings)  # So that `update_announcer` cannot fail.
        if not settings.publish:
            return None
        destination = parse_destination(settings.publish, settings.sources)
        if self.publisher and self.publisher.destination == destination:
            return self.publisher
        return stack.enter_context(closing(Publisher(settings.publish, settings)))

    async def replace_publisher(self, publisher: Publisher | None) -> None:
        """Send later results to `publisher`, a result of `create_publisher`, and start it."""
        if publisher is self.publisher:
            return
        previous, previous_tasks = self.publisher, self._running_tasks
        self.publisher, self._running_tasks, self._output = publisher, [], CallbackOutput()
        if publisher:
            self._output = CallbackOutput(publisher.add_forecasts, publisher.add_events)
            self._running_tasks.append(self._tasks.start_task(publisher.publish_forever()))
        if previous:
            with closing(previous):
                try:
                    await previous.flush_queue(_FLUSH_SECONDS)
                finally:
                    await cancel_tasks(*previous_tasks)

    async def update_announcer(
        self, settings: Settings, identity: str, take_snapshot: Callable[[], Snapshot | None]
    ) -> None:
        """Run the `Announcer` that `settings` ask for, of `identity` and `take_snapshot`."""
        options = parse_discovery_options(settings)
        if options != (self.announcer and self.announcer.options):
            await cancel_tasks(*self._announcer_tasks)
            self.announcer = Announcer(options, identity, take_snapshot) if options else None
            if self.announcer:
                self._announcer_tasks = [self._tasks.start_task(self.announcer.announce_forever())]

    def write_results(self, results: ResultBatch) -> None:
        self._output.write_results(results)

    async def stop_publishing(self) -> None:
        """Send what is queued, within a timeout, and disconnect."""
        await cancel_tasks(*self._announcer_tasks)
        await self.replace_publisher(None)
