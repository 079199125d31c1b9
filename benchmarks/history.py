"""What the history costs, and how fast a range of it opens. Linux only.

`python -m benchmarks.history ranges|cost|writes [OPTIONS]`.
"""

import asyncio
import json
import os
import random
import re
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import aiohttp
import click
import numpy as np
from playwright.async_api import Page, async_playwright

from benchmarks.speed.messages import START, generate_readings
from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.logs import configure_logs
from streamer.files.chunks import TableChunk
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime.journal_consumer import JournalConsumer
from streamer.runtime.pipelines import open_pipeline
from streamer.runtime.saved_state import open_saved_pipeline
from streamer.runtime.state_format import open_state_directory
from streamer.runtime.warm_up import load_compiled_code
from streamer.web.server import serve_http
from tests.support.plant import HEALTHY
from tests.support.programs import find_chromium

FIELDS = tuple(f"f{index}" for index in range(9))
ONE_TARGET = StreamOptions(target=FIELDS[:1])
SHORT_CASES = 1000
CHUNK_ROWS = 50_000
BATCH_MESSAGES = 2000
CHECKPOINT_SECONDS = 2700
"""Of the feed in `writes`, as a daemon schedules them."""


@click.group()
def main() -> None:
    os.environ.setdefault("STREAMER_LOG_LEVEL", "error")
    configure_logs()
    load_compiled_code()


def train_stream(pipeline: Pipeline, name: str, case_count: int) -> None:
    """Give the stream `name` nine fields at 1 Hz, with a spike in each 50,000 cases."""
    table = np.column_stack([START + np.arange(case_count), generate_readings(case_count, 9)])
    table[CHUNK_ROWS // 2 :: CHUNK_ROWS, 1] += 30
    for start in range(0, case_count, CHUNK_ROWS):
        columns = table[start : start + CHUNK_ROWS].T.tolist()
        pipeline.process_chunk(name, TableChunk(("time", *FIELDS), columns))


async def measure_median(job: Callable[[], Awaitable[object]], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        await job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


async def measure_range(
    session: aiohttp.ClientSession, page: Page, url: str, query: str, repeats: int
) -> tuple[float, float]:
    """Return the seconds to fetch the data of the page `query`, and to draw it in a browser."""

    async def fetch_data() -> None:
        for path in "stream", "history":
            fields = "".join(f"&field={name}" for name in FIELDS[1:7])
            await (await session.get(f"{url}/api/{path}?{query}{fields}")).read()

    async def open_page() -> None:
        await page.evaluate(
            """async (query) => {
                const waitForFrame = () => new Promise(requestAnimationFrame);
                const waitFor = async (selector) => {
                    while (!document.querySelector(selector)) await waitForFrame();
                };
                location.hash = "overview";
                await waitFor(".streams");
                location.hash = query;
                await waitFor(".plot[aria-busy=false]");
                await waitForFrame();
            }""",
            query,
        )

    return await measure_median(fetch_data, 4 * repeats), await measure_median(open_page, repeats)


async def compare_ranges(pipeline: Pipeline, case_count: int, repeats: int) -> None:
    event = CHUNK_ROWS // 2
    ranges = {"all": (0, case_count), "an old event": (event - 100, event + 100)}
    for count in (count for count in (1000, 10_000, 50_000, 800_000) if count < case_count):
        ranges[f"the last {count:,}"] = case_count - count, case_count
    ranges["a tenth in the middle"] = case_count // 2, case_count // 2 + case_count // 10
    async with (
        serve_http(pipeline, lambda: HEALTHY, "127.0.0.1:0") as url,
        aiohttp.ClientSession() as session,
        async_playwright() as playwright,
    ):
        page = await (await playwright.chromium.launch(executable_path=find_chromium())).new_page()
        await page.goto(f"{url}/#stream=short")
        await page.wait_for_selector(".js-line", state="attached")
        print(f"{'range':26}{'API ms':>8}{'ratio':>7}{'page ms':>9}{'ratio':>7}")
        for name, (first, last) in ranges.items():
            # The short stream is measured again each time, so that a busy spell slows both.
            queries = (
                f"stream=short&from={START}&to={START + SHORT_CASES}",
                f"stream=long&from={START + first}&to={START + last}",
            )
            short, long = [await measure_range(session, page, url, q, repeats) for q in queries]
            cells = (f"{1000 * b:8.1f}{b / a:7.2f}" for a, b in zip(short, long, strict=True))
            print(f"{name:26}{' '.join(cells)}", flush=True)


@main.command("ranges")
@click.option("--cases", default=1_000_000)
@click.option("--repeats", default=5)
def measure_ranges(cases: int, repeats: int) -> None:
    """After a restart, compare ranges of a stream of --cases with the whole of one of 1,000."""
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(defaults=ONE_TARGET, state=directory)
        with open_saved_pipeline(settings) as pipeline:
            train_stream(pipeline, "short", SHORT_CASES)
            train_stream(pipeline, "long", cases)
        with open_saved_pipeline(settings) as pipeline:
            pipeline.load_streams()
            assert pipeline.history
            print(f"history: {pipeline.history.store.size / 1e6:.1f} MB")
            asyncio.run(compare_ranges(pipeline, cases, repeats))


def generate_batches(
    stream_count: int, rounds: range, build_record: Callable[[], dict[str, Any]]
) -> Iterator[list[Envelope]]:
    """Yield messages for each stream in turn, with `rounds` as their seconds of arrival."""
    payloads = [json.dumps(build_record()).encode() for _ in range(10_007)]
    numbers = range(rounds.start * stream_count, rounds.stop * stream_count)
    for start in range(0, len(numbers), BATCH_MESSAGES):
        yield [
            Envelope("", f"t/{n % stream_count}", START + n / stream_count, 0, payloads[n % 10_007])
            for n in numbers[start : start + BATCH_MESSAGES]
        ]


def create_record_builder(field_count: int) -> Callable[[], dict[str, Any]]:
    noise = random.Random(0).gauss
    return lambda: {name: round(noise(20, 1), 2) for name in FIELDS[:field_count]}


@main.command("cost")
@click.option("--streams", default=100)
@click.option("--messages", default=600_000)
@click.option("--checkpoint", default=200_000, help="Messages between checkpoints.")
def measure_cost(streams: int, messages: int, checkpoint: int) -> None:
    """Print the CPU time of the history for a message of nine fields, its writes included."""
    with open_state_directory(None) as store:
        pipeline = open_pipeline(Settings(defaults=ONE_TARGET), store.checkpoints)
        seconds, build_record = [0.0], create_record_builder(9)
        history = pipeline.history
        assert history

        def time_calls(function: Callable[..., Any]) -> Callable[..., Any]:
            def call_function(*arguments: Any) -> Any:
                start = time.thread_time()
                result = function(*arguments)
                seconds[0] += time.thread_time() - start
                return result

            return call_function

        @time_calls
        def save_history() -> None:
            store.commit_checkpoint(list(history.iterate_changes()), 0, None)

        for batch in generate_batches(streams, range(12), build_record):
            pipeline.process_envelopes(batch)
        save_history()
        for name in "add_rows", "add_outcomes":
            setattr(history, name, time_calls(getattr(history, name)))
        seconds[0], count, start = 0.0, 0, time.thread_time()
        for batch in generate_batches(streams, range(12, 12 + messages // streams), build_record):
            pipeline.process_envelopes(batch)
            count += len(batch)
            if count % checkpoint < len(batch):
                save_history()
        share = seconds[0] / (time.thread_time() - start)
        print(f"{1e6 * seconds[0] / count:.2f} µs a message, {share:.0%} of the pipeline's time")


def read_counter(file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", Path("/proc/self", file).read_text(), re.M)[0])


@main.command("writes")
@click.option("--fields", default=3)
@click.option("--checkpoints", default=4)
def measure_writes(fields: int, checkpoints: int) -> None:
    """Print what 50 topics at 1 Hz write beside their journal, with and without the history."""
    for is_kept in False, True:
        with open_state_directory(None) as store:
            limits = Limits() if is_kept else Limits(history_bytes=0)
            consumer = JournalConsumer(Settings(limits=limits), store)
            before, build_record = read_counter("io", "write_bytes"), create_record_builder(fields)
            for start in range(0, checkpoints * CHECKPOINT_SECONDS, CHECKPOINT_SECONDS):
                rounds = range(start, start + CHECKPOINT_SECONDS)
                for batch in generate_batches(50, rounds, build_record):
                    consumer.pipeline.process_envelopes(batch)
                for write in consumer.generate_checkpoint_writes():
                    write()
            written = read_counter("io", "write_bytes") - before
            daily = written / (checkpoints * CHECKPOINT_SECONDS) * 86_400
            print(f"history {'on' if is_kept else 'off'}: {daily / 1e9:.2f} GB a day", end=", ")
            print(f"peak memory {read_counter('status', 'VmHWM') / 1e3:.0f} MB")


if __name__ == "__main__":
    main()
