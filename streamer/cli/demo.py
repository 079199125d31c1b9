"""`streamer demo`: the whole daemon on a built-in feed."""

import asyncio

import click
import zmq.asyncio

from streamer.cli.options import value_option
from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.demo.feed import generate_rounds
from streamer.demo.plant import TOPICS
from streamer.runtime.service import serve
lazy from streamer.runtime.base_daemon import BaseDaemon

ROUNDS_PER_SECOND = 20

GUIDE = """
Open {url}
Prometheus can scrape {url}/metrics

  plant/kiln     within seconds, the model beats no-change
  plant/press    after 15 s a hidden layer saturates; by 40 s its nodes have recovered
  plant/pump     sends some malformed messages; after 35 s a bearing wears, and the error drifts
  plant/boiler   after 20 s a level sensor is stuck; after 45 s an input changes to Fahrenheit
  plant/valve    a classifier
  market/power   a random walk, on which nothing can beat no-change

The feed starts when the log says "learning". Ctrl-C stops the demo, which saves nothing.
"""


@click.command("demo")
@value_option("--listen", "HOST:PORT", "Address of the page and /metrics. Default: 127.0.0.1:9742.")
def command(listen: str | None) -> None:
    """Run the daemon on a simulated plant, sent over ZeroMQ. It needs no broker or settings."""
    asyncio.run(_run_demo(load_settings(None, {"listen": listen}).listen))


async def _run_demo(listen: str) -> None:
    with zmq.asyncio.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.linger = 0
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        source = SourceOptions(url=f"zmq+pull://127.0.0.1:{port}", name="demo")
        started: asyncio.Future[BaseDaemon] = asyncio.Future()
        feed_task = asyncio.create_task(_send_feed(started, socket))
        try:
            settings = Settings(sources=(source,), topics=TOPICS, listen=listen)
            await serve(settings, on_start=started.set_result)
        finally:
            feed_task.cancel()


async def _send_feed(started: asyncio.Future[BaseDaemon], socket: zmq.asyncio.Socket) -> None:
    daemon = await started
    click.echo(GUIDE.format(url=daemon.url))
    await daemon.ready()
    for messages in generate_rounds():
        for message in messages:
            await socket.send_multipart(message)
        await asyncio.sleep(1 / ROUNDS_PER_SECOND)
