import random
import re
import time

import pytest
from playwright.async_api import expect

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.errors import InputError
from streamer.core.health import Health
from streamer.files.chunks import TableChunk
from streamer.pipeline.pipeline import Pipeline
from streamer.web.report import write_report
from tests.support.pages import find_card, serve_pipeline
from tests.support.plant import MARKUP, START, build_plant, send_records

pytestmark = pytest.mark.asyncio(loop_scope="module")


def build_live_plant():
    """Return a plant whose last messages are in the future, so no stream becomes silent."""
    return build_plant(start=time.time())


async def test_overview_sorts_by_severity_and_filters(page):
    async with serve_pipeline(build_live_plant()) as url:
        await page.goto(url)
        rows = page.locator(".streams tbody tr")
        await expect(rows).to_have_count(5)
        await expect(rows.first.locator(".badge")).to_contain_text(["Worse", "Saturated"])
        await expect(find_card(page, "Rejected input")).to_contain_text("Truncated JSON")
        await page.get_by_role("button", name="Worse than the best rule").click()
        await expect(rows.filter(has_text="kiln")).to_have_count(0)
        await page.get_by_role("button", name="All streams").click()
        await page.get_by_role("searchbox").fill("KILN te")
        await expect(rows.get_by_role("link")).to_have_text(["kiln temp"])


async def test_a_stream_shows_its_verdict_charts_nodes_and_inputs(page):
    pipeline = build_live_plant()
    async with serve_pipeline(pipeline) as url:
        await page.goto(f"{url}/#stream=pump&target=vibration")
        await expect(page.locator(".notice", has_text="Drifted")).to_be_visible()
        await expect(find_card(page, "History").locator(".interval .band")).to_have_count(1)
        await expect(
            find_card(page, "Error against the baselines").locator(".trace")
        ).to_have_count(4)
        await expect(page.locator(".shapelayer path")).to_have_count(1)
        await expect(page.get_by_role("row", name="load")).to_contain_text("Moved")

        await page.get_by_role("link", name="All streams").click()
        await page.locator(".streams").get_by_role("link", name="press force").click()
        await expect(page.locator(".sentence")).to_contain_text("is worse than no-change")
        await expect(page.locator(".nodes .node")).to_have_count(16)
        assert await page.locator(".nodes .saturated, .nodes .dead").count() >= 8

        await page.goto(f"{url}/#stream=gone&target=x")
        await expect(page.locator("h1")).to_have_text("This stream is not live")


@pytest.mark.parametrize("as_report", [False, True])
async def test_markup_in_topic_field_or_class_is_escaped(page, tmp_path, as_report):
    pipeline = build_live_plant()
    write_report(pipeline, tmp_path / "report.html")
    async with serve_pipeline(pipeline) as url:
        await page.goto((tmp_path / "report.html").as_uri() if as_report else url)
        await page.locator(".streams").get_by_role("link", name=MARKUP).click()
        await expect(page.locator("h1")).to_have_text(f"{MARKUP} {MARKUP}")
        await expect(find_card(page, "Rejected input")).to_contain_text(MARKUP)
        await page.go_back()
        await page.locator(".streams").get_by_role("link", name="door state").click()
        await expect(page.locator(".shares").last).to_contain_text(MARKUP)
        await expect(page.locator(".value-label", has_text=MARKUP[:11])).to_have_count(1)
        await expect(page.locator("main img")).to_have_count(0)


def build_faulty_plant():
    """Return a pipeline with a healthy stream, and others that have faults from record 600."""
    topics = (
        ("quotes", StreamOptions(target=("minutes",), prediction="eta", id="order")),
        ("tank", StreamOptions(target=("level", "flow"), inputs=("inlet", "mode"))),
    )
    pipeline, noise = Pipeline(Settings(topics=topics)), random.Random(1).gauss
    feeds = {"quotes": [], "tank": [], "healthy": [noise(0, 1) for _ in range(700)]}
    for index in range(700):
        is_faulty = index >= 600
        quote = {"eta": noise(60 if is_faulty else 30, 1), MARKUP: 4 if is_faulty else noise(4, 1)}
        feeds["quotes"].append({"order": index} | quote)
        feeds["tank"].append(
            {
                "level": noise(5, 1),
                "flow": None if is_faulty else noise(9, 1),
                "inlet": noise(68 if is_faulty else 20, 1),
                "mode": MARKUP if index == 690 else "ab"[noise(0, 1) > 0],
            }
        )
    for topic, records in feeds.items():
        send_records(pipeline, topic, records, 4e9)  # In the future, so that none is silent.
    return pipeline


@pytest.mark.parametrize("as_report", [False, True])
async def test_conditions_and_their_events_are_shown_with_or_without_a_model(
    page, tmp_path, as_report
):
    pipeline = build_faulty_plant()
    write_report(pipeline, tmp_path / "report.html")
    async with serve_pipeline(pipeline) as url:
        await page.goto((tmp_path / "report.html").as_uri() if as_report else url)
        rows = page.locator(".streams tbody tr")
        await expect(rows.get_by_role("link")).to_have_text(
            ["tank flow", "quotes", "tank level", "healthy value"]
        )
        await expect(rows.locator(".badge.warn")).to_have_text(
            ["Missing", "Input drift", "Stuck", "Prediction drift", "Input drift"]
        )
        conditions, events = find_card(page, "Conditions that hold"), find_card(page, "Events")
        await expect(conditions.locator("li")).to_contain_text(
            ["tank · flow", f"quotes · {MARKUP}", "quotes · eta", "tank · inlet"]
        )

        await rows.get_by_role("link", name="quotes").click()
        await expect(page.locator(".title")).to_contain_text("No model yet")
        await expect(page.locator(".tile")).to_contain_text("Pending predictions700")
        await expect(conditions.locator("li").first).to_contain_text(
            f"Stuck {MARKUP}since 2096-10-02 07:16:40"
        )
        await expect(events).to_contain_text(f"{MARKUP} is stuck")
        await expect(events).to_contain_text("One value for 17 readings, expected at most 1.")
        await expect(events).to_contain_text(f"Related: a stuck value in {MARKUP}.")

        await page.go_back()
        await events.get_by_role("link", name="tank ·").first.click()
        await expect(page.locator("h1")).to_contain_text("tank ")
        drift = events.locator("li", has_text="The input inlet has drifted")
        await expect(drift).to_contain_text(re.compile(r"expected 20[.,].* observed [3-6]\d"))
        await expect(drift).to_contain_text("Began at 2096-10-02 07:16:")
        await expect(events).to_contain_text(f"Observed “{MARKUP}”, after 2 known values.")
        await expect(page.locator("main img")).to_have_count(0)


@pytest.mark.parametrize(("untimed_count", "caption"), [(3, "UTC. 98 cases."), (70, "Cases 0 to")])
async def test_chart_has_dates_if_most_cases_have_times(page, tmp_path, untimed_count, caption):
    pipeline = Pipeline(Settings(defaults=StreamOptions(target=("x",))))
    times = [None if 20 <= i < 20 + untimed_count else START + 60 * i for i in range(101)]
    pipeline.process_chunk("tank", TableChunk(("ts", "x"), [times, [i % 9 for i in range(101)]]))
    write_report(pipeline, tmp_path / "report.html")
    await page.goto((tmp_path / "report.html").as_uri())
    await expect(find_card(page, "History").locator(".caption")).to_contain_text(caption)


async def test_page_shows_empty_live_disconnected_and_reconnected_states(page):
    pipeline = Pipeline(Settings(defaults=StreamOptions(target=("level",))))
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await expect(page.locator("h1")).to_have_text("Waiting for the first message")
        send_records(pipeline, "tank", [{"lvl": 1}], time.time())
        await expect(page.locator(".empty")).to_contain_text("no_target")
        send_records(pipeline, "tank", [{"level": 1}], time.time())
        await expect(page.locator("h1")).to_have_text("No stream needs attention")
    await expect(page.locator(".status")).to_have_text("Disconnected")
    async with serve_pipeline(
        pipeline, Health(problems=["No broker."]), url.removeprefix("http://")
    ):
        await expect(page.locator(".status")).to_have_text("Not ready")
        await expect(page.get_by_role("status")).to_have_text("No broker.")


async def test_unready_daemon_shows_reason(page):
    async with serve_pipeline(Pipeline(Settings()), Health(problems=["Starting."])) as url:
        await page.goto(url)
        await expect(page.locator("h1")).to_have_text("Not ready yet")
        await expect(page.get_by_role("status")).to_have_text("Starting.")


async def test_many_streams_are_paginated_with_silent_stream_first(page):
    pipeline = Pipeline(Settings())
    for number in range(60):
        values = [1, 3, 2] * (20 if number == 41 else 1)  # A silence timeout takes 50 messages.
        send_records(
            pipeline, f"meter/{number:02}", values, time.time() + 3600 * (-1) ** (number == 41)
        )
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        links = page.locator(".streams a")
        await expect(links).to_have_count(25)
        await expect(links.first).to_have_text("meter/41 value")
        for _ in range(2):
            await page.get_by_role("button", name="Next").click()
        await expect(links).to_have_count(10)
        await expect(page.get_by_role("button", name="Next")).to_be_disabled()


async def test_single_stream_report_opens_stream_and_fits_narrow_dark_viewport(page, tmp_path):
    pipeline = Pipeline(Settings())
    pipeline.process_chunk(
        "long-name" * 12, TableChunk(("x",), [[case % 9 for case in range(600)]])
    )
    write_report(pipeline, tmp_path / "report.html")
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.emulate_media(color_scheme="dark")
    await page.goto((tmp_path / "report.html").as_uri())
    await expect(page.locator(".sentence")).to_contain_text("It beats no-change.")
    await expect(page.locator(".interval .band")).to_have_count(1)
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    await page.get_by_role("button", name="Light").click()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


async def test_a_report_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(InputError, match="missing"):
        write_report(Pipeline(Settings()), tmp_path / "missing/report.html")
