"""How the page shows rejections, and targets that get no usable readings."""

import math
import time

import pytest
from playwright.async_api import expect

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.files.chunks import TableChunk
from streamer.pipeline.pipeline import Pipeline
from streamer.web.report import write_report
from tests.support.pages import find_card, serve_pipeline
from tests.support.plant import START, send_records

pytestmark = pytest.mark.asyncio(loop_scope="module")
WAVE = [round(math.sin(index / 3), 3) for index in range(600)]


def send_payloads(pipeline, topic, payloads, arrival_time):
    pipeline.process_envelopes([Envelope("plant", topic, arrival_time, 0, p) for p in payloads])


@pytest.mark.parametrize(
    ("readings", "failures", "badges"),
    [
        (WAVE, ["ERR"] * 300, ["Was better", "Missing"]),
        # Too few readings for a monitor.
        (WAVE[:5], ["ERR"] * 300, ["Was undecided", "No readings"]),
        # The sensor's clock stops, so each record is rejected before the monitors.
        (
            [{"ts": START + index, "x": x} for index, x in enumerate(WAVE)],
            [{"ts": START + 599, "x": WAVE[-1]}] * 300,
            ["Was better", "No readings"],
        ),
    ],
)
async def test_a_sensor_without_usable_readings_is_not_green(page, readings, failures, badges):
    pipeline = Pipeline(Settings())
    send_records(pipeline, "kiln", readings + failures, time.time() - len(readings) - 300)
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        row = page.locator(".streams tbody tr")
        await expect(row.locator(".badge")).to_have_text(badges)
        await expect(row).to_contain_text("5 min ago")
        await expect(page.locator(".streams .good, .tile.good")).to_have_count(0)
        await row.get_by_role("link").click()
        await expect(page.locator(".title .badge")).to_have_text(badges[0])
        await expect(page.locator(".next-forecast")).to_contain_text("Last forecast")
        send_records(pipeline, "kiln", [0.5 if "ERR" in failures else {"x": 0.5}], time.time())
        await expect(page.locator(".title .badge")).not_to_contain_text("Was")


async def test_every_topic_of_a_rejection_is_listed_with_its_count_and_time(page):
    pipeline = Pipeline(Settings())
    for number in range(7):
        send_payloads(pipeline, f"t/{number}", [b"{'a': 1}"] * 2, time.time() - 600 + 60 * number)
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        card = find_card(page, "Rejected input")
        await card.get_by_text("4 more").click()
        send_payloads(pipeline, "t/3", [b"{'a': 1}"], time.time() - 180)
        await expect(card.locator(".location").first).to_have_text("t/33×3 min ago")  # noqa: RUF001
        await expect(card.locator(".location:visible")).to_have_count(7)
        await expect(card.locator(".location").last).to_contain_text("10 min ago")


async def test_a_report_gives_the_own_time_of_a_rejected_row(page, tmp_path):
    pipeline = Pipeline(Settings())
    columns = [[START + 60 * index for index in range(4)], [1, 2, "ERR", 3]]
    pipeline.process_chunk("tank", TableChunk(("ts", "x"), columns))
    write_report(pipeline, tmp_path / "report.html")
    await page.goto((tmp_path / "report.html").as_uri())
    await expect(page.locator(".location")).to_contain_text("2026-01-01 00:02:00")


async def test_a_rejection_shows_only_on_the_page_of_its_stream_and_target(page):
    pipeline = Pipeline(Settings(defaults=StreamOptions(key="id")))
    records = [{"id": device, "temp": x, "flow": x} for x in WAVE[:5] for device in "ab"]
    send_records(pipeline, "t", [*records, {"id": "a", "temp": "ERR", "flow": 1}], time.time())
    send_payloads(pipeline, "t", [b'{"id":'], time.time())
    async with serve_pipeline(pipeline) as url:
        for device, target, labels in (
            ("a", "flow", ["Truncated JSON"]),
            ("a", "temp", ["Truncated JSON", "Not a number"]),
            ("b", "temp", ["Truncated JSON"]),
        ):
            await page.goto(f"{url}/#stream=t[id={device}]&target={target}")
            await expect(page.locator("h1")).to_have_text(f"t[id={device}] {target}")
            card = find_card(page, "Rejected input")
            await expect(card.locator("li strong")).to_have_text(labels)


async def test_the_advice_fits_the_cause(page):
    pipeline = Pipeline(Settings())
    send_payloads(pipeline, "broken", [b'{"temp" 21}'], time.time())
    send_payloads(pipeline, "text", [b'{"temp":"1,200"}'], time.time())
    send_payloads(pipeline, "comma", [b'{"temp":"21,5"}', b'{"temp":1e400}'], time.time())
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await expect(page.locator(".streams a")).to_have_text(["comma temp"])
        card = find_card(page, "Rejected input")
        await expect(card.locator("li")).to_contain_text(
            ["Out of range", "decimal mark is ambiguous", "is not valid JSON"]
        )
        for wrong_advice in ("MessagePack", "spelling"):
            await expect(card).not_to_contain_text(wrong_advice)
