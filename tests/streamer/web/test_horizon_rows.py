import random
import time

import pytest
from playwright.async_api import expect

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.pipeline.pipeline import Pipeline
from tests.support.pages import serve_pipeline
from tests.support.plant import send_records

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_target_has_one_row_which_shows_its_worst_horizon(page):
    """Each value depends on the one before it and on no earlier one, so only horizon 1 can win."""
    pipeline = Pipeline(Settings(topics=(("tank", StreamOptions(horizon=(1, 5))),)))
    generator = random.Random(0)
    noise = [generator.gauss(0, 1) for _ in range(1501)]
    values = [noise[index + 1] - 0.9 * noise[index] for index in range(1500)]
    for topic in ("tank", "single"):
        send_records(pipeline, topic, values, time.time())
    async with serve_pipeline(pipeline) as url:
        await page.goto(url)
        await expect(page.locator(".streams a")).to_have_count(2)
        row = page.get_by_role("row", name="tank")
        await expect(row).to_contain_text("At horizon 5. Better at 1 of 2 horizons.")
        await expect(row.locator(".badge.good")).to_have_count(0)
        assert (await row.get_by_role("link").get_attribute("href")).endswith("&horizon=5")
        await expect(page.get_by_role("row", name="single")).not_to_contain_text("horizon")
