import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.programs import find_chromium

expect.set_options(timeout=60_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    path = find_chromium()
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path)


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Yield a tab that fails its test on a script error or a non-local request."""
    tab = await browser.new_page(timezone_id="UTC")
    errors, urls = [], []
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("console", lambda line: line.type == "error" and errors.append(line.text))
    tab.on("request", lambda request: urls.append(request.url))
    yield tab
    assert await tab.evaluate("window.injected") is None
    await tab.close()
    assert [text for text in errors if not text.startswith("Failed to load resource")] == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in urls)
