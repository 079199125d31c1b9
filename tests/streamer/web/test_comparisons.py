"""The leaderboard, the slices and a challenger's node map."""

import time

import pytest
from playwright.async_api import expect

from streamer.web.report import write_report
from tests.support.comparisons import open_compared_pipeline
from tests.support.pages import find_card, serve_pipeline
from tests.support.plant import MARKUP

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.parametrize("as_report", [False, True])
async def test_a_stream_shows_its_leaderboard_slices_and_challengers_nodes(
    page, tmp_path, as_report
):
    with open_compared_pipeline(start=time.time()) as pipeline:
        write_report(pipeline, tmp_path / "report.html")
    async with serve_pipeline(pipeline) as url:
        await page.set_viewport_size({"width": 375, "height": 800})
        await page.goto((tmp_path / "report.html").as_uri() if as_report else url)
        if not as_report:  # A report of one stream opens at that stream.
            await expect(page.locator(".streams")).to_contain_text("Challenger wins")
            await page.locator(".streams").get_by_role("link", name="orders minutes").click()
        rows = find_card(page, "Leaderboard").locator("tbody tr")
        await expect(rows).to_contain_text(["good", "eta", MARKUP, "Layered", "nothing", "today"])
        verdicts = ["Better", "Champion", "Worse", "Worse", "Undecided"]
        await expect(rows.locator(".badge")).to_have_text(verdicts)
        worst = find_card(page, "Slices by region").locator("tbody tr").first
        await expect(worst).to_contain_text(f"{MARKUP}High slice error")
        network = find_card(page, "The network of tests.support.challengers:Layered")
        await expect(network.locator(".nodes .node")).to_have_count(6)
        await expect(find_card(page, "Events")).to_contain_text(f"The error for region={MARKUP} is")
        await expect(page.locator("main img")).to_have_count(0)
        assert await page.evaluate("document.documentElement.scrollWidth") == 375
