"""What the daemon with a state directory and the Kafka worker have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

import structlog
from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.core.health import Health
from streamer.outputs.callbacks import CallbackOutput, call_for_each
from streamer.pipeline.events import Event
from streamer.pipeline.results import Output
from streamer.reporting.pipeline_set import PipelineSet
from streamer.reporting.summary import render_summary
from streamer.runtime.publishing import Publishing
from streamer.runtime.reloading import Reloader
from streamer.runtime.source_set import check_sources
from streamer.runtime.tasks import TaskSet
from streamer.runtime.warm_up import load_compiled_code
from streamer.streams.saved_model import open_saved_models

log = structlog.get_logger()

_SLOW_START_SECONDS = 3
_COMPILING = "loading the engine, which the first start has to compile for a minute or two"


class BaseDaemon(ABC):
    """An async context manager that opens the state, the sources and the HTTP server.

    `ready()` waits for the rest of the startup. On exit it commits what was received and saves
    the models. It installs no signal handlers.
    """

    url = ""
    """Where its page and metrics are served."""
    on_forecast: Callable[[dict[str, Any]], object] | None = None
    on_event: Callable[[Event], object] | None = None
    _resources: AsyncExitStack

    def __init__(
        self, settings: Settings, load_settings: Callable[[], Settings] | None = None
    ) -> None:
        """`load_settings` gives the settings for `reload`, which otherwise reuses `settings`."""
        check_sources(settings)
        self._settings = open_saved_models(settings)[0]
        self._tasks = TaskSet(self._stop_on_failure)
        self._publishing = Publishing(self._tasks)
        load_settings = load_settings or (lambda: settings)
        self._reloader = Reloader(self._settings, load_settings, self._apply_settings)
        self._served = PipelineSet()
        self._startup_phase: str | None = _COMPILING
        self._failure: BaseException | None = None
        self._stopped = asyncio.Event()

    @property
    def is_compiling(self) -> bool:
        """Whether a thread is in the compiler, which cannot be interrupted."""
        return self._startup_phase == _COMPILING

    @abstractmethod
    async def __aenter__(self) -> Self:
        """Open everything, and keep what closes it in `_resources`."""

    async def __aexit__(self, *error: object) -> None:
        async with self._resources:
            self.stop()
            await self._shut_down()
        if self._failure and error[1] is not self._failure:
            raise self._failure

    async def ready(self) -> None:
        """Return once /readyz would answer 200. Raises if the daemon fails first."""
        while not self.get_health().ready and not self._stopped.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), 0.01)

    async def wait(self) -> None:
        """Return when `stop` is called, or raise what made the daemon fail."""
        await self._stopped.wait()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Make `wait` return."""
        self._stopped.set()

    def reload(self) -> asyncio.Task[bool]:
        """Load the settings again, and apply them. The task's result is whether that succeeded.

        If it failed, the previous settings still apply, and `get_health` has the reason.
        """
        return self._reloader.start_reload()

    def summary(self) -> dict[str, Any]:
        """Return what /api/streams would answer."""
        return render_summary(self._served.take_snapshot())

    def get_health(self) -> Health:
        """Return the state of the sources, the store and the publisher."""
        health = self._reloader.add_status(self._collect_health())
        problems = [f"Starting: {self._startup_phase}."] if self._startup_phase else []
        problems += health.problems
        return replace(health, ready=not (problems or self._stopped.is_set()), problems=problems)

    @abstractmethod
    def _collect_health(self) -> Health:
        """Return the health, without the status of the startup and of reloads."""

    @abstractmethod
    async def _apply_settings(self, settings: Settings) -> None:
        """Continue under `settings`, or raise and change nothing."""

    @abstractmethod
    async def _shut_down(self) -> None:
        """Save the state, before `_resources` is closed."""

    def _list_live_outputs(self) -> list[Output]:
        callbacks = call_for_each(self.on_forecast), call_for_each(self.on_event)
        return [self._publishing, CallbackOutput(*callbacks)]

    def _stop_on_failure(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._stopped.set()

    async def _load_engine(self) -> None:
        notice = asyncio.get_running_loop().call_later(_SLOW_START_SECONDS, log.info, _COMPILING)
        try:
            await asyncio.to_thread(load_compiled_code, self._settings)
        finally:
            notice.cancel()
