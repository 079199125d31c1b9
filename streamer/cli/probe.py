"""`streamer probe SOURCE`"""

import asyncio
from typing import Any

import click

from streamer.cli.options import config_option
from streamer.cli.source_options import source_options
from streamer.config.loading import load_settings
from streamer.connectors.sampling import collect_messages
from streamer.core.errors import InputError, StreamerError
from streamer.core.formatting import format_count
from streamer.probe.config_text import format_config
from streamer.probe.hints import find_hints
from streamer.probe.overview import format_overview
from streamer.probe.survey import decode_topics


@click.command("probe")
@click.argument("source", required=False)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=10,
    metavar="N",
    help="How long to listen. Default: 10.",
)
@config_option
@source_options
def command(seconds: float, config: str | None, **flags: Any) -> None:
    """Listen to SOURCE, show its topics and fields, and print a config to start from.

    All of the output is valid TOML, so it can be saved as it is:

    \b
        streamer probe mqtt://localhost | tee streamer.toml
        streamer run --config streamer.toml
    """
    settings = load_settings(config, flags)
    if len(settings.sources) != 1:
        raise InputError("Give one source to listen to, such as mqtt://localhost:1883.")
    (source,) = settings.sources
    click.echo(f"Listening to {source.label} for {seconds:g} s ...", err=True)
    envelopes = asyncio.run(collect_messages(source, seconds, settings.limits))
    if not envelopes:
        raise StreamerError(
            f"No message came from {source.label} in {seconds:g} s. "
            "Listen longer with --seconds, or check the address and --topic."
        )
    findings = [(topic, find_hints(topic)) for topic in decode_topics(envelopes, settings.limits)]
    messages = format_count(len(envelopes), "message")
    click.echo(f"# Received {messages} on {format_count(len(findings), 'topic')}.")
    for line in ["", *format_overview(findings)]:
        click.echo(f"# {line}".rstrip())
    click.echo("\n".join(["", *format_config(source, findings)]))
