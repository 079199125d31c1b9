"""Reads the bodies of requests in bounded memory and time, and splits them into payloads."""

import asyncio
import gzip
import io
import zlib
from http import HTTPStatus
from typing import Final

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from streamer.config.limits import Limits
from streamer.connectors.http.errors import RefusedRequestError

BODY_TIMEOUT_SECONDS = 30
MAX_LINES: Final = 50_000
_LINE_MEDIA_TYPES: Final = ("application/x-ndjson", "application/ndjson", "application/jsonl")


class BodyReader:
    def __init__(self, limits: Limits) -> None:
        self._max_size = limits.payload_bytes
        self._capacity = max(limits.queue_bytes, limits.payload_bytes)
        self._buffered_size = 0
        """The bytes of all bodies that are partly read."""

    async def read_body(self, request: web.BaseRequest) -> bytes:
        """Return the decompressed body of `request`. Raises RefusedRequestError."""
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise RefusedRequestError(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Encoding must be gzip or absent."
            )
        self._check_size(request.content_length or 0)
        try:
            if request.content.is_eof():
                body = request.content.read_nowait()
            else:
                async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                    body = await self._receive_chunks(request)
            if encoding == "gzip":
                self._check_size(len(body))
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(self._max_size + 1)
        except TimeoutError:
            reason = f"The body did not arrive within {BODY_TIMEOUT_SECONDS} s."
            raise RefusedRequestError(HTTPStatus.REQUEST_TIMEOUT, reason) from None
        except web.RequestPayloadError, HttpProcessingError, OSError, EOFError, zlib.error:
            reason = "The body is incomplete, or is not valid in its encoding."
            raise RefusedRequestError(HTTPStatus.BAD_REQUEST, reason) from None
        self._check_size(len(body))
        return body

    async def _receive_chunks(self, request: web.BaseRequest) -> bytes:
        is_waiting = request.headers.get("Expect", "").lower() == "100-continue"
        if is_waiting and request.version == HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        try:
            while chunk := await request.content.readany():
                body += chunk
                self._buffered_size += len(chunk)
                self._check_size(len(body))
                if self._buffered_size > self._capacity:
                    raise RefusedRequestError(
                        HTTPStatus.TOO_MANY_REQUESTS,
                        "The bodies that are being received exceed `queue_bytes`. Retry later.",
                    )
        finally:
            self._buffered_size -= len(body)
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_size:
            raise RefusedRequestError(
                HTTPStatus.CONTENT_TOO_LARGE,
                f"The body exceeds {self._max_size:,} bytes. Send smaller batches, or raise "
                "`payload_bytes` under `[limits]`.",
            )


def split_payloads(body: bytes, content_type: str) -> list[bytes]:
    """Return the non-empty lines of `body` if `content_type` is JSON Lines, or else all of it."""
    if content_type.partition(";")[0].strip().lower() not in _LINE_MEDIA_TYPES:
        return [body]
    lines = body.rstrip().split(b"\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        reason = f"The body has more than {MAX_LINES:,} lines. Send smaller batches."
        raise RefusedRequestError(HTTPStatus.CONTENT_TOO_LARGE, reason)
    return list(filter(None, map(bytes.strip, lines)))
