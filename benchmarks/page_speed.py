"""Response times of the page and a scrape with many streams: `python -m benchmarks.page_speed`."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial

import click
from playwright.async_api import async_playwright

from streamer.config.settings import Settings
from streamer.pipeline.pipeline import Pipeline
from streamer.web.server import serve_http
from tests.support.plant import HEALTHY, send_records
from tests.support.programs import fetch_text, find_chromium

REPEATS = 5


async def report_duration(name: str, job: Callable[[], Awaitable[object]]) -> None:
    """Print the median duration of `job` under the label `name`."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        await job()
        seconds.append(time.perf_counter() - start)
    print(f"{name:24} {1000 * statistics.median(seconds):6.0f} ms")


async def measure_responses(stream_count: int) -> None:
    """Serve `stream_count` streams, and print the response times."""
    pipeline = Pipeline(Settings())
    for number in range(stream_count):
        send_records(
            pipeline, f"meter/{number}", [case * number % 7 for case in range(20)], time.time()
        )
    async with (
        serve_http(pipeline, lambda: HEALTHY, "127.0.0.1:0") as url,
        async_playwright() as playwright,
    ):
        for path in "/metrics", "/api/streams":
            await report_duration(path, partial(asyncio.to_thread, fetch_text, url + path))
        page = await (await playwright.chromium.launch(executable_path=find_chromium())).new_page()

        async def open_overview() -> None:
            await page.goto(url)
            await page.wait_for_selector(".streams")

        await report_duration("opening the overview", open_overview)


@click.command()
@click.option("--streams", default=10_000)
def main(streams: int) -> None:
    """Print the response times with --streams streams."""
    asyncio.run(measure_responses(streams))


if __name__ == "__main__":
    main()
