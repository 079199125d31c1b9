"""The daemon inside another asyncio program."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from streamer.config.loading import load_daemon_settings
from streamer.core.errors import InputError
from streamer.pipeline.events import Event
from streamer.runtime.base_daemon import BaseDaemon
from streamer.runtime.service import create_daemon


def attach(
    source: str | None = None,
    *,
    config: str | Path | None = None,
    on_forecast: Callable[[dict[str, Any]], object] | None = None,
    on_event: Callable[[Event], object] | None = None,
    **options: Any,
) -> BaseDaemon:
    """Return `streamer run` as an async context manager.

    `source` is its URL, `config` the path of a config file, and `options` are that file's keys.
    The option `challenger` also takes factories in place of their names.
    `on_forecast` and `on_event` are called with each forecast and each event.
    """
    paths = {key: str(value) for key, value in options.items() if isinstance(value, Path)}
    if challengers := options.get("challenger"):
        factories = challengers if isinstance(challengers, list | tuple) else [challengers]
        options["challenger"] = list(map(_get_factory_name, factories))
    load_settings = partial(load_daemon_settings, config, options | paths | {"source": source})
    daemon = create_daemon(load_settings(), load_settings)
    daemon.on_forecast, daemon.on_event = on_forecast, on_event
    return daemon


def _get_factory_name(factory: Any) -> str:
    if isinstance(factory, str):
        return factory
    module, name = getattr(factory, "__module__", ""), getattr(factory, "__qualname__", "<")
    if module == "__main__" or "<" in name:
        raise InputError(
            f"The challenger {factory!r} runs in another process, which must import it. Give a "
            "function or class at the top level of a module other than __main__."
        )
    return f"{module}:{name}"
