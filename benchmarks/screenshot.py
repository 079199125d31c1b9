"""Take a screenshot of the demo's pump after its drift: `python -m benchmarks.screenshot`.

It writes docs/images/page.png, and takes about a minute.
"""

import json
import sys
from pathlib import Path
from subprocess import DEVNULL

from playwright.sync_api import sync_playwright

from streamer.demo.plant import PUMP_WEAR_CASE
from tests.support.brokers import find_free_port
from tests.support.programs import fetch_text, find_chromium, run_process, wait_until

OUTPUT_PATH = Path(__file__).parents[1] / "docs/images/page.png"
PUMP = "stream=plant/pump&target=vibration"


def main() -> None:
    """Run the demo until the pump drifts, and write its page to OUTPUT_PATH."""
    listen = f"127.0.0.1:{find_free_port()}"
    demo = [sys.executable, "-m", "streamer", "demo", "--listen", listen]

    def get_case_count() -> int:
        return json.loads(fetch_text(f"http://{listen}/api/stream?{PUMP}"))["cases"]

    with run_process(demo, stdout=DEVNULL), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 1200, "height": 1200}, device_scale_factor=1.5)
        wait_until(lambda: get_case_count() > PUMP_WEAR_CASE + 200, seconds=600)
        page.goto(f"http://{listen}/#{PUMP}&last=all")
        page.wait_for_selector(".mark.fault")
        box = page.locator(".panel").nth(1).bounding_box()  # The input that moved.
        assert box
        height = box["y"] + box["height"] + 6
        page.screenshot(path=OUTPUT_PATH, clip={"x": 0, "y": 0, "width": 1200, "height": height})


if __name__ == "__main__":
    main()
