"""`streamer bridge SOURCE DEST`"""

import asyncio
from pathlib import Path
from typing import Any

import click

from streamer.cli.options import config_option, value_option
from streamer.cli.source_options import subscription_options
from streamer.config.loading import load_settings
from streamer.config.settings import DEFAULT_STATE
from streamer.connectors.kafka.extra import require_kafka_extra
from streamer.core.addresses import KAFKA_SCHEMES
from streamer.core.errors import InputError
from streamer.outputs.destination import parse_destination
from streamer.runtime.service import listen_for_stop_signals
lazy from streamer.runtime.kafka.bridge import Bridge


@click.command("bridge")
@click.argument("source")
@click.argument("destination", metavar="DEST")
@value_option("--client-id", "ID", "The MQTT client id. Default: one for this SOURCE and DEST.")
@value_option("--state", "DIR", f"Where acknowledgements are recorded. Default: {DEFAULT_STATE}.")
@subscription_options
@config_option
def command(destination: str, config: str | None, **flags: Any) -> None:
    """Copy SOURCE, an MQTT or ZeroMQ URL, to Kafka, with each message's topic as its key.

    DEST is kafka://HOST:PORT/TOPIC (also kafkas). The options apply to SOURCE, and those of DEST
    follow a ?, as in kafkas://broker:9093/plant?username=ada&password_file=secret.txt.
    """
    settings = load_settings(config, flags)
    (source,) = settings.sources
    if source.is_kafka or destination.partition("://")[0].lower() not in KAFKA_SCHEMES:
        raise InputError("SOURCE must be MQTT or ZeroMQ, and DEST must be kafka://HOST:PORT/TOPIC.")
    require_kafka_extra()
    parsed = parse_destination(destination, (), "DEST")
    directory = Path(settings.state or DEFAULT_STATE).expanduser()

    async def run_bridge() -> None:
        stopped = listen_for_stop_signals()
        await Bridge(source, parsed, settings.limits, directory).copy_messages(stopped)

    asyncio.run(run_bridge())
