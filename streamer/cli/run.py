"""`streamer run`: the daemon."""

import asyncio
from functools import partial
from typing import Any

import click

from streamer.cli.options import flag_option, repeatable_option, stream_options, value_option
from streamer.cli.source_options import group_option, source_options
from streamer.config.loading import load_daemon_settings
from streamer.config.settings import DEFAULT_STATE
from streamer.runtime.service import serve


@click.command("run")
@click.argument("source", required=False)
@value_option("--state", "DIR", f"Where models and the journal are kept. Default: {DEFAULT_STATE}.")
@value_option("--listen", "HOST:PORT", "Where the page and /metrics are. Default: 127.0.0.1:9742.")
@value_option("--publish", "TOPIC_OR_URL", "Send each forecast and event back out.")
@flag_option("--home-assistant", "With --publish, announce sensors by MQTT discovery.")
@value_option("--home-assistant-prefix", "TOPIC", "The discovery prefix. Default: homeassistant.")
@repeatable_option("--home-assistant-stream", "FILTER", "The streams to announce. Default: all.")
@value_option(
    "--client-id", "ID", "The MQTT client id. Default: one that belongs to the state directory."
)
@group_option
@source_options
@stream_options
def command(config: str | None, **flags: Any) -> None:
    """Learn from a live feed, and export each model's error against no-change.

    SOURCE is mqtt://HOST:PORT (also mqtts, ws and wss), zmq+sub://HOST:PORT,
    zmq+pull://HOST:PORT, or http://HOST:PORT (also https) to take `POST /TOPIC` there. A config
    file can list several. SIGHUP reloads it.

    With kafka://HOST:PORT (also kafkas), each process is one worker of a consumer group.
    """
    load_settings = partial(load_daemon_settings, config, flags)
    asyncio.run(serve(load_settings(), load_settings=load_settings))
