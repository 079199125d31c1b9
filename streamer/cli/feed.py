"""`streamer feed FILE DEST`"""

from contextlib import closing
from itertools import chain, islice
from typing import Any

import click

from streamer.cli.options import file_options, login_options, take_file_options, value_option
from streamer.cli.progress import track_progress
from streamer.cli.source_options import kafka_options
from streamer.config.loading import load_settings
from streamer.connectors.registry import create_sink
from streamer.connectors.sink import BindError
from streamer.core.addresses import SINK_SCHEMES, parse_address
from streamer.core.errors import InputError
from streamer.core.formatting import format_count
from streamer.files.reader import open_feed
from streamer.runtime.feeding import (
    FEED_SINK_OPTIONS,
    build_keyed_messages,
    build_messages,
    limit_rate,
    send_batches,
)


@click.command("feed")
@click.argument("file")
@click.argument("destination", metavar="DEST")
@value_option(
    "--topic", "TOPIC", "Default: the file's name without its ending, or a capture's own topics."
)
@click.option(
    "--rate",
    type=click.FloatRange(0),
    metavar="N",
    help="Messages a second. Default, or 0: as fast as they are taken.",
)
@click.option(
    "--bind/--connect",
    default=True,
    help="Bind the ZeroMQ socket, which is the default, or connect to a receiver that binds.",
)
@value_option(
    "--time", "FIELD", "The column whose dates are sent as ISO 8601, if not named like a time."
)
@value_option("--columns", "A,B", "Names for a table without a header.")
@value_option("--key", "FIELD", "For Kafka, the field that gives each record its key.")
@file_options
@login_options
@kafka_options
def command(
    file: str, destination: str, topic: str | None, rate: float | None, **flags: Any
) -> None:
    """Publish the rows of FILE as JSON, one message each. FILE may be - for standard input.

    DEST is mqtt://HOST:PORT (also mqtts, ws, wss), zmq+pub://HOST:PORT, zmq+push://HOST:PORT
    or kafka://HOST:PORT (also kafkas). Over ZeroMQ it waits for a receiver, so that no row is lost.
    """
    address = parse_address(destination, SINK_SCHEMES)
    if (key := flags["key"]) is not None and not address.is_kafka:
        raise InputError("--key gives a Kafka record its key, but DEST is not a Kafka URL.")
    file_flags = take_file_options(flags)
    settings = load_settings(None, flags | {"source": destination})
    (options,) = settings.sources
    with (
        open_feed(file, file_flags.apply_stream_options(settings.defaults), live=True) as feed,
        closing(track_progress(feed)) as chunks,
    ):
        # Read one chunk first, so that an invalid file fails before the wait for a receiver.
        prefetched = chain(list(islice(chunks, 1)), chunks)
        messages = (
            build_keyed_messages(chunk, feed.name, topic, key)
            if address.is_kafka
            else build_messages(chunk, feed.name, topic)
            for chunk in prefetched
        )
        try:
            sink = create_sink(address, options, FEED_SINK_OPTIONS)
        except BindError as error:
            raise BindError(f"{error} If the receiver binds, give --connect.") from None
        with closing(sink):
            send_batches(limit_rate(messages, rate), sink)
    if sink.delivery_warning:
        click.echo(f"Warning: {sink.delivery_warning}.", err=True)
    click.echo(f"Sent {format_count(sink.delivered_count, 'message')} to {address}.")
