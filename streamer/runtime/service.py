"""The daemon as a standalone process, which SIGINT and SIGTERM stop cleanly, and SIGHUP reloads."""

import asyncio
import os
import signal
from collections.abc import Callable

import structlog

from streamer.config.settings import Settings
from streamer.connectors.kafka.extra import require_kafka_extra
lazy from streamer.runtime.base_daemon import BaseDaemon
lazy from streamer.runtime.daemon import Daemon
lazy from streamer.runtime.kafka.worker import Worker

log = structlog.get_logger()
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def create_daemon(
    settings: Settings, load_settings: Callable[[], Settings] | None = None
) -> BaseDaemon:
    """Return the kind of daemon that the sources in `settings` need. See `BaseDaemon`."""
    if any(source.is_kafka for source in settings.sources):
        require_kafka_extra()
        return Worker(settings, load_settings)
    return Daemon(settings, load_settings)


def listen_for_stop_signals() -> asyncio.Event:
    """Return an event that SIGINT or SIGTERM sets. A second signal exits immediately."""
    signalled = asyncio.Event()

    def handle_signal(number: signal.Signals) -> None:
        if signalled.is_set():
            os._exit(1)
        log.info("stopping", signal=number.name)
        signalled.set()

    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, handle_signal, number)
    return signalled


async def serve(
    settings: Settings,
    on_start: Callable[[BaseDaemon], object] | None = None,
    load_settings: Callable[[], Settings] | None = None,
) -> None:
    """Run a daemon with `settings` until a signal arrives.

    `on_start` is called with the daemon once it is open. With `load_settings`, SIGHUP applies its
    result.
    """
    loop, signalled = asyncio.get_running_loop(), listen_for_stop_signals()
    reload_requested = asyncio.Event()
    if load_settings:
        loop.add_signal_handler(signal.SIGHUP, reload_requested.set)
    daemon = create_daemon(settings, load_settings)  # Its import is slow, so handlers come first.
    signal_task = asyncio.create_task(signalled.wait())
    signal_task.add_done_callback(lambda _: daemon.stop())
    async with daemon:
        if on_start:
            on_start(daemon)
        reload_task = asyncio.create_task(_reload_on_request(daemon, reload_requested))
        try:
            await daemon.wait()
        finally:
            reload_task.cancel()
    log.info("stopped")
    if daemon.is_compiling:
        os._exit(0)  # Python would wait for the compiler's thread.


async def _reload_on_request(daemon: BaseDaemon, requested: asyncio.Event) -> None:
    """Any number of signals during a reload cause one more."""
    while await requested.wait():
        requested.clear()
        log.info("reloading")
        await daemon.reload()
