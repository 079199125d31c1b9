"""Helpers for the tests that open the page in a browser."""

from streamer.web.server import serve_http
from tests.support.plant import HEALTHY


def serve_pipeline(pipeline, health=HEALTHY, listen="127.0.0.1:0"):
    return serve_http(pipeline, lambda: health, listen)


def find_card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))
