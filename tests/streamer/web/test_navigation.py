"""The address, the focus and the scroll position, with the daemon up and down."""

import time

import pytest
from playwright.async_api import expect

from streamer.config.settings import Settings
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline
from streamer.web.report import write_report
from tests.support.pages import serve_pipeline
from tests.support.plant import send_records

pytestmark = pytest.mark.asyncio(loop_scope="module")


def add_meters(pipeline, numbers):
    """Add a stream for each of `numbers`. Its messages are in the future, so it is not silent."""
    for number in numbers:
        send_records(pipeline, f"meter/{number:02}", [1, 2, 3], time.time() + 3600)
    return pipeline


def build_meters(numbers):
    return add_meters(Pipeline(Settings()), numbers)


async def wait_for_scroll_position(page, position):
    await page.wait_for_function("position => scrollY === position", arg=position)


async def test_focus_follows_its_stream_when_rows_are_sorted_again(page):
    pipeline = build_meters([5, 6, 7])
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await page.get_by_role("link", name="meter/06").focus()
        add_meters(pipeline, [1, 2])
        await expect(page.locator(".streams a")).to_have_count(5)
        await page.keyboard.press("Enter")
        await expect(page.locator("h1")).to_have_text("meter/06 value")
        await page.go_back()
        await expect(page.get_by_role("link", name="meter/06")).to_be_focused()


async def test_no_other_stream_gets_the_focus_of_a_row_that_leaves_the_page(page):
    pipeline = build_meters([90])
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await page.get_by_role("link", name="meter/90").focus()
        add_meters(pipeline, range(25))
        await expect(page.locator(".streams a")).to_have_count(25)
        await expect(page.locator("a:focus")).to_have_count(0)


@pytest.mark.parametrize("as_report", [False, True])
async def test_search_filter_page_and_scroll_survive_reload_and_back(page, tmp_path, as_report):
    pipeline = build_meters(range(60))
    write_report(pipeline, tmp_path / "report.html")
    await page.set_viewport_size({"width": 1000, "height": 400})
    async with serve_pipeline(pipeline) as url:
        await page.goto((tmp_path / "report.html").as_uri() if as_report else url)
        await page.get_by_role("searchbox").fill("METER val")
        await page.get_by_role("button", name="Undecided").click()
        await page.get_by_role("button", name="Next").click()

        async def check_overview():
            await expect(page.get_by_role("searchbox")).to_have_value("METER val")
            await expect(page.locator("[aria-pressed=true]")).to_contain_text("Undecided")
            await expect(page.locator(".streams a").first).to_have_text("meter/25 value")
            await wait_for_scroll_position(page, 700)

        await page.evaluate("scrollTo(0, 700)")
        await page.reload()
        await check_overview()
        for go_back in (page.go_back, page.get_by_role("link", name="← All streams").click):
            await page.get_by_role("link", name="meter/40").dispatch_event("click")
            await expect(page.locator("h1")).to_have_text("meter/40 value")
            await wait_for_scroll_position(page, 0)
            await go_back()
            await check_overview()
        await page.get_by_role("link", name="Streamer", exact=True).click()
        await expect(page.get_by_role("searchbox")).to_have_value("")


async def test_links_change_the_view_while_the_daemon_is_down(page):
    pipeline = build_meters([1, 2])
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await page.get_by_role("link", name="meter/01").click()
        await expect(page.locator(".js-plotly-plot").first).to_be_visible()
    await expect(page.locator(".status")).to_have_text("Disconnected")
    await page.get_by_role("link", name="All streams").click()
    await expect(page.locator(".stale .streams a")).to_have_count(2)
    await page.get_by_role("link", name="meter/01").click()
    await expect(page.locator(".stale h1")).to_have_text("meter/01 value")
    await page.go_back()
    await page.get_by_role("link", name="meter/02").click()
    await expect(page.locator(".empty")).to_contain_text("meter/02 value")
    await expect(page.locator(".empty")).to_contain_text("as soon as the daemon answers")
    async with serve_pipeline(pipeline, listen=url.removeprefix("http://")):
        await expect(page.locator(".title h1")).to_have_text("meter/02 value")
        await expect(page.locator(".status")).to_have_text("Live")


async def test_a_link_changes_the_view_while_its_request_hangs(page):
    async with serve_pipeline(build_meters([1])) as url:
        await page.goto(url)
        await page.route("**/api/stream?*", lambda route: None)
        await page.get_by_role("link", name="meter/01").click()
        await expect(page.locator(".empty")).to_contain_text("Loading")


async def test_charts_take_the_dark_theme_while_the_daemon_is_down(page):
    pipeline = Pipeline(Settings())
    send_records(pipeline, "tank", [index % 7 for index in range(50)], time.time())
    light_ink, dark_ink = "rgb(26, 32, 43)", "rgb(231, 234, 240)"
    async with serve_pipeline(pipeline) as url:
        await page.goto(f"{url}/#stream=tank")
        await expect(page.locator(f'.js-line[style*="{light_ink}"]')).to_be_attached()
    await expect(page.locator(".status")).to_have_text("Disconnected")
    await page.get_by_role("button", name="Dark").click()
    await expect(page.locator(f'.js-line[style*="{dark_ink}"]')).to_be_attached()
    await expect(page.locator(".plot .actual .line")).to_have_css("stroke", dark_ink)
    await expect(page.locator(f'.js-line[style*="{light_ink}"]')).to_have_count(0)


async def test_the_page_of_an_unknown_stream_shows_the_health_of_the_daemon(page):
    async with serve_pipeline(build_meters([1]), Health(problems=["No broker."])) as url:
        await page.goto(f"{url}/#stream=gone")
        await expect(page.locator("h1")).to_have_text("This stream is not available yet")
        await expect(page.locator(".status")).to_have_text("Not ready")
        await expect(page.get_by_role("status")).to_have_text("No broker.")


@pytest.mark.parametrize("as_report", [False, True])
async def test_a_link_without_a_known_target_opens_the_first_target(page, tmp_path, as_report):
    pipeline = build_meters([1, 2])
    write_report(pipeline, tmp_path / "report.html")
    async with serve_pipeline(pipeline) as url:
        base_url = (tmp_path / "report.html").as_uri() if as_report else f"{url}/"
        for number, query, notice_count in ((1, "", 0), (2, "&target=", 0), (1, "&target=x", 1)):
            await page.goto(f"{base_url}#stream=meter/0{number}{query}")
            await expect(page.locator("h1")).to_have_text(f"meter/0{number} value")
            await expect(page.get_by_text("has no model for")).to_have_count(notice_count)


async def test_an_empty_overview_says_how_to_post_to_an_http_source(page):
    source = "http://127.0.0.1:9743"
    health = Health(ready=True, sources={source: True}, http_responses={source: {204: 0}})
    async with serve_pipeline(Pipeline(Settings()), health) as url:
        await page.goto(url)
        await expect(page.locator(".empty code")).to_have_text(f"curl {source}/kiln -d 21.5")
