"""Loads the settings again for a running daemon, and records how that went."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final

import structlog
from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.core.addresses import parse_address
from streamer.core.errors import StreamerError
from streamer.core.health import Health
from streamer.runtime.source_set import check_sources
from streamer.runtime.tasks import cancel_tasks
from streamer.streams.saved_model import open_saved_models

log = structlog.get_logger()

RESTART_SETTINGS: Final = ("state", "listen")
RESTART_LIMITS: Final = ("payload_bytes", "queue_bytes", "publish_queue")


class Reloader:
    def __init__(
        self,
        settings: Settings,
        load_settings: Callable[[], Settings],
        apply_settings: Callable[[Settings], Awaitable[None]],
    ) -> None:
        """`settings` are running. If `apply_settings` raises, it must have changed nothing."""
        self._settings, self._load_settings = settings, load_settings
        self._apply_settings = apply_settings
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[bool]] = set()
        self._reload_count = 0
        self._error: str | None = None
        """Why the last reload failed."""
        self._deferred_names: list[str] = []
        """The names of the settings that have changed, but apply only after a restart."""

    def start_reload(self) -> asyncio.Task[bool]:
        """Reload after any reload in progress. The task's result is whether it succeeded."""
        self._tasks.add(task := asyncio.create_task(self._reload_settings()))
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel_reloads(self) -> None:
        """Cancel the reloads that are in progress or waiting."""
        await cancel_tasks(*self._tasks)

    def add_status(self, health: Health) -> Health:
        """Return `health` with how the running settings differ from the configured ones."""
        notes = []
        if self._error:
            notes.append(f"The reload failed, so the previous config still applies. {self._error}")
        if self._deferred_names:
            notes.append(f"Restart to apply the change of {', '.join(self._deferred_names)}.")
        return replace(
            health,
            notes=notes + health.notes,
            reloads=self._reload_count,
            reload_ok=self._error is None,
            restart_required=bool(self._deferred_names),
        )

    async def _reload_settings(self) -> bool:
        async with self._lock:
            try:
                check_sources(loaded := open_saved_models(self._load_settings())[0])
                settings, deferred = defer_restart_settings(self._settings, loaded)
                await self._apply_settings(settings)
            except Exception as error:
                is_expected = isinstance(error, StreamerError)
                self._error = str(error) if is_expected else "The log has the traceback."
                log.error("reload failed", reason=self._error, exc_info=not is_expected)
            else:
                self._settings, self._deferred_names, self._error = settings, deferred, None
                if deferred:
                    log.warning("some settings need a restart", settings=deferred)
                log.info("reloaded")
            self._reload_count += 1
            return self._error is None


def defer_restart_settings(running: Settings, loaded: Settings) -> tuple[Settings, list[str]]:
    """Return `loaded` with the `running` value of each setting that needs a restart to change.

    Also return the names of those that differ.
    """
    values = _find_changed_values(running, loaded, RESTART_SETTINGS)
    limits = _find_changed_values(running.limits, loaded.limits, RESTART_LIMITS)
    names, sources = [*values, *(f"limits.{name}" for name in limits)], []
    by_label = {source.label: source for source in running.sources}
    for source in loaded.sources:
        previous = by_label.get(source.label, source)
        # Only an MQTT broker keeps the messages that are sent during a reconnection.
        if previous != source and not parse_address(previous.url).is_mqtt:
            names.append(f"the source {source.label}")
            sources.append(previous)
        else:
            sources.append(source)
    values |= {"limits": replace(loaded.limits, **limits), "sources": tuple(sources)}
    return replace(loaded, **values), names


def _find_changed_values(old: object, new: object, names: tuple[str, ...]) -> dict[str, object]:
    """Return the value in `old` of each of the attributes `names` that differs in `new`."""
    return {name: getattr(old, name) for name in names if getattr(old, name) != getattr(new, name)}
