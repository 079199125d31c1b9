import re
from urllib.parse import parse_qsl

import msgspec
import pytest
from playwright.async_api import expect

from streamer.runtime.pipelines import open_pipeline
from streamer.runtime.saved_state import open_saved_pipeline
from streamer.web import report_history
from streamer.web.report import write_report
from tests.support.feeds import build_settings
from tests.support.history import INTERVAL, build_kiln_chunk, get_case_time, read_tables
from tests.support.pages import find_card, serve_pipeline

pytestmark = pytest.mark.asyncio(loop_scope="module")

CASE_COUNT = 45_000  # 31 days
STUCK_CASES = range(3060, 3120)  # From 2026-01-03 03:00 UTC.
SPIKE_CASE = 9000


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    """Yield a pipeline that was restarted a month after the kiln's input was stuck."""
    state = str(tmp_path_factory.mktemp("state"))
    settings = msgspec.structs.replace(build_settings(target=["temp"]), state=state)
    with open_saved_pipeline(settings) as pipeline:
        pipeline.process_chunk("kiln", build_kiln_chunk(range(CASE_COUNT), STUCK_CASES, SPIKE_CASE))
        pipeline.process_chunk(
            "untimed", build_kiln_chunk(range(4000), STUCK_CASES, is_timed=False)
        )
    with open_saved_pipeline(settings) as pipeline:
        pipeline.load_streams()
        yield pipeline


@pytest.fixture(scope="module")
def report_url(restarted, tmp_path_factory):
    """Return the URL of a report that is too small for every case."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_history, "MAX_VALUES", 200_000)
        write_report(restarted, path)
    return path.as_uri()


def read_parameters(page):
    return dict(parse_qsl(page.url.partition("#")[2]))


def read_range(page):
    return tuple(float(read_parameters(page)[name]) for name in ("from", "to"))


async def find_plot_area(page):
    """Return a function from a fraction of the plot's width to the coordinates of a point."""
    await page.locator(".panel").first.scroll_into_view_if_needed()
    box = await page.locator(".panel svg svg .grid.faint").first.evaluate(
        """(grid) => {
            const area = grid.ownerSVGElement;
            const { left, top } = area.ownerSVGElement.getBoundingClientRect();
            return { x: left + area.x.baseVal.value, y: top, width: area.width.baseVal.value };
        }"""
    )
    return lambda fraction: (box["x"] + fraction * box["width"], box["y"] + 40)


async def drag_mouse(page, first, last):
    get_point = await find_plot_area(page)
    await page.mouse.move(*get_point(first))
    await page.mouse.down()
    await page.mouse.move(*get_point(last), steps=2)
    await page.mouse.up()


@pytest.mark.parametrize("as_report", [False, True])
async def test_an_old_event_opens_on_every_reading_around_it(
    page, restarted, report_url, as_report
):
    old = read_tables(restarted, "kiln", get_case_time(20_000), get_case_time(20_100))["model"]
    assert min(old["count"]) > 1
    async with serve_pipeline(restarted) as url:
        await page.goto(f"{report_url if as_report else url}#stream=kiln&last=all")
        history = find_card(page, "History")
        await expect(history.locator(".caption")).to_contain_text("45,000 cases, as means")
        await expect(history.locator(".value-label", has_text="1,200")).to_be_visible()

        await drag_mouse(page, 0.02, 0.12)
        await expect(history.locator(".caption")).to_contain_text("2026-01-01 ")
        await history.get_by_role("link", name="flow is stuck, 2026-01-03 03:").click()
        await expect(page.locator(".selected-event")).to_contain_text(
            "Began at 2026-01-03 03:00:00"
        )
        await expect(history.locator(".caption")).to_contain_text(
            re.compile(r"UTC\. 20\d cases\.$")
        )
        await expect(history.locator("h3")).to_contain_text(
            ["flowinputAt fault", "temp", "gas", "Error"]
        )
        await page.mouse.move(*(await find_plot_area(page))(0.55))
        await expect(history.locator(".legend").first).to_have_text("7.5")
        await expect(page.locator(".cursor-label")).to_have_text(
            re.compile(r"2026-01-03 03:\d\d:00$")
        )

        await page.go_back()
        await page.go_back()
        await expect(page.get_by_role("button", name="All", exact=True)).to_have_attribute(
            "aria-pressed", "true"
        )


async def test_the_overview_has_a_timeline_that_leads_to_an_event(page, restarted):
    async with serve_pipeline(restarted) as url:
        await page.goto(url)
        await find_card(page, "Recent events").get_by_role("link", name="flow is stuck").click()
        await expect(page.locator(".at-fault h3")).to_contain_text("flow")
        await expect(page.locator(".at-fault")).to_be_in_viewport()
        await page.goto(f"{url}#stream=untimed")
        await find_card(page, "Events").get_by_role("link", name="flow is stuck").click()
        await expect(page.locator(".selected-event")).to_contain_text(re.compile(r"case 3,0[67]\d"))
        await expect(page.locator(".history .caption")).to_contain_text("Cases 2,9")


async def test_mouse_keyboard_and_buttons_change_the_range_in_the_url(page, report_url):
    start, length = get_case_time(44_000), 400 * INTERVAL
    await page.goto(f"{report_url}#stream=kiln&from={start}&to={start + length}")

    async def check_range(action, shift, factor):
        """Wait until `action` has moved the range by `shift` lengths, and scaled it by `factor`."""
        nonlocal start, length
        ends = start + shift * length, start + (shift + factor) * length
        await action
        await page.wait_for_url(lambda _: read_range(page) == pytest.approx(ends, abs=length / 100))
        start, end = read_range(page)
        length = end - start

    await check_range(drag_mouse(page, 0.25, 0.75), 0.25, 0.5)
    await check_range(page.keyboard.press("ArrowLeft"), -0.25, 1)
    await check_range(page.keyboard.press("+"), 0.25, 0.5)
    await check_range(page.mouse.wheel(0, 250), -0.75, 2)
    await page.keyboard.down("Shift")
    await check_range(drag_mouse(page, 0.5, 0.1), 0.4, 1)
    await page.keyboard.up("Shift")
    await check_range(page.get_by_role("button", name="Zoom out").click(), -0.5, 2)
    caption = await page.locator(".history .caption").text_content()
    await page.reload()
    await expect(page.locator(".history .caption")).to_have_text(caption)
    await page.get_by_role("button", name="1 h").click()
    await expect(page.locator(".history .caption")).to_contain_text("61 cases.")
    assert read_parameters(page) == {"stream": "kiln", "last": "1h"}


async def test_a_phone_pinches_swipes_and_shows_local_time(browser, report_url):
    viewport, start, length = {"width": 360, "height": 700}, get_case_time(44_640), 120 * INTERVAL
    page = await browser.new_page(viewport=viewport, has_touch=True, timezone_id="Asia/Kolkata")
    await page.goto(f"{report_url}#stream=kiln&from={start}&to={start + length}")
    await expect(page.locator(".history .caption")).to_contain_text("2026-02-01 05:30 to 07:30")
    await expect(page.locator(".position-axis").first).to_contain_text("06:00")
    get_point, session = await find_plot_area(page), await page.context.new_cdp_session(page)

    async def touch_plot(*positions):
        kinds = ["touchStart", *["touchMove"] * (len(positions) - 1), "touchEnd"]
        for kind, fractions in zip(kinds, [*positions, []], strict=True):
            points = [dict(zip("xy", get_point(f), strict=True)) for f in fractions]
            await session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    await touch_plot([0.3, 0.7], [0.1, 0.9])
    await expect(page.locator(".history .caption")).to_contain_text(
        re.compile(r"0(5:59|6:00) to 0(6:59|7:00)")
    )
    await touch_plot([0.2], [0.7])
    await expect(page.locator(".history .caption")).to_contain_text(
        re.compile(r"05:(29|30) to 06:(29|30)")
    )
    assert await page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    await page.close()


@pytest.mark.parametrize("as_report", [False, True])
async def test_several_horizons_have_a_fan_a_menu_and_their_errors(page, tmp_path, as_report):
    pipeline = open_pipeline(build_settings(target=["temp"], horizon=["5m", "10m", "1h"]))
    pipeline.keep_history()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(600)))
    write_report(pipeline, tmp_path / "report.html")
    async with serve_pipeline(pipeline) as url:
        await page.goto(f"{(tmp_path / 'report.html').as_uri() if as_report else url}#overview")
        await page.locator(".streams").get_by_role("link").click()  # The only row.
        await page.get_by_role("combobox", name="Horizon").select_option("5m")
        await expect(page.locator(".next-forecast")).to_contain_text(
            re.compile(r"5m ahead\d.*90%: .*10:04")
        )
        await expect(page.locator(".forecast .dots")).to_have_attribute(
            "d", re.compile(r"^(M[^M]+){4}$")
        )
        await expect(page.locator(".forecast .band")).to_be_visible()
        await expect(find_card(page, "Error by horizon").locator(".xtick")).to_have_text(
            ["5m", "10m", "1h"]
        )
        await page.get_by_role("button", name="1 h").click()
        await page.get_by_role("combobox", name="Horizon").select_option("1h")
        await expect(page.locator(".next-forecast")).to_contain_text(re.compile(r"1h ahead.*10:59"))
        assert read_parameters(page) == {
            "stream": "kiln",
            "target": "temp",
            "last": "1h",
            "horizon": "1h",
        }


async def test_the_latest_range_follows_the_feed(page):
    pipeline = open_pipeline(build_settings(target=["temp"]))
    pipeline.keep_history()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(50)))
    async with serve_pipeline(pipeline) as url:
        await page.goto(f"{url}#stream=kiln&from=nonsense&event=1e999")
        await expect(page.locator(".history .caption")).to_contain_text("50 cases.")
        pipeline.process_chunk("kiln", build_kiln_chunk(range(50, 90)))
        await expect(page.locator(".history .caption")).to_contain_text("90 cases.")
