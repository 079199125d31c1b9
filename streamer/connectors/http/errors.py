"""The error that ends a request, and its response."""

from http import HTTPStatus
from typing import Final

from aiohttp import web

RETRY_AFTER_SECONDS: Final = 1
_HEADERS: Final = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: {"Accept-Encoding": "gzip"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": str(RETRY_AFTER_SECONDS)},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": str(RETRY_AFTER_SECONDS)},
}


class RefusedRequestError(Exception):
    """The request's messages are not stored. `reason` is logged, so it never quotes the request."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        self.status, self.reason = status, reason

    def build_response(self) -> web.Response:
        """Return the response that tells the client."""
        headers = _HEADERS.get(self.status)
        return web.Response(status=self.status, text=f"{self.reason}\n", headers=headers)
