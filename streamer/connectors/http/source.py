"""`POST /TOPIC`, answered once the message is in the journal."""

import asyncio
import time
from collections import Counter
from functools import lru_cache, partial
from http import HTTPStatus
from itertools import repeat
from pathlib import Path
from typing import Final, override
from urllib.parse import unquote

from aiohttp import web

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.http.access import check_access, load_token
from streamer.connectors.http.bodies import BodyReader, split_payloads
from streamer.connectors.http.commits import GroupCommitter
from streamer.connectors.http.errors import RefusedRequestError
from streamer.connectors.http.idempotency import ENTRY_BYTES, KeyWindow, build_entry
from streamer.connectors.http.listener import BACKLOG, LimitedServer, open_socket
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.security import create_tls_context
from streamer.connectors.source import Source, log
from streamer.core.addresses import parse_address
from streamer.core.envelope import OVERSIZE, OWN_OUTPUT, Envelope
from streamer.core.errors import InputError
from streamer.core.message_batch import SourceStateStore
from streamer.core.records import MAX_NAME_LENGTH
from streamer.core.topics import TOPIC_CACHE_SIZE, MqttFilters

MAX_COMMIT_DELAY_SECONDS = 5
"""While an earlier message has waited this long for the store, new requests are refused."""
_HANDSHAKE_TIMEOUT_SECONDS: Final = 10
_REPLAY_HEADERS: Final = {"Idempotent-Replayed": "true"}


class HttpSource(Source):
    def __init__(self, options: SourceOptions, limits: Limits) -> None:
        super().__init__(options, limits)
        address = parse_address(options.url)
        if address.username or address.password:
            raise InputError(
                f"{address} takes no user or password. Give --token-file or set STREAMER_TOKEN."
            )
        self._filters = MqttFilters(options.topic) if options.topic else None
        self._resolve_topic = lru_cache(TOPIC_CACHE_SIZE)(self._parse_topic)
        self._token = load_token(options)
        self._tls_context = create_tls_context(options, address)
        self._bodies = BodyReader(limits)
        self._keys = KeyWindow(options.idempotency_keys)
        self._state_log_retention = options.idempotency_keys * ENTRY_BYTES
        self._refusal_counts: Counter[str] = Counter()
        self._server: LimitedServer | None = None
        self._socket = open_socket(address, has_token=self._token is not None)
        self.response_counts.update(dict.fromkeys((204, 401, 403, 413, 429), 0))

    @override
    def restore_state(self, store: SourceStateStore, directory: Path | None = None) -> None:
        self._keys.load_entries(store.read_log(self._state_log_retention))

    @override
    async def read_messages(self, queue: IngestQueue) -> None:
        self._committer = GroupCommitter(self.name, queue, self._state_log_retention)
        self._server = LimitedServer(self._handle_request)
        listener = await asyncio.get_running_loop().create_server(
            self._server,
            sock=self._socket,
            backlog=BACKLOG,
            ssl=self._tls_context,
            ssl_handshake_timeout=_HANDSHAKE_TIMEOUT_SECONDS if self._tls_context else None,
        )
        self._mark_connected()
        try:
            await asyncio.Future()
        finally:
            # The connections stay open, so that the requests in the queue get their responses.
            self.connected = False
            listener.close()
            self._committer.flush_batch()

    @override
    def close(self) -> None:
        self.connected = False
        self._socket.close()
        if self._server:
            self._server.close_connections()

    async def _handle_request(self, request: web.BaseRequest) -> web.Response:
        try:
            response = await self._store_messages(request)
        except RefusedRequestError as error:
            response = error.build_response()
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                response.force_close()
            count = self._refusal_counts[error.reason] = self._refusal_counts[error.reason] + 1
            if count.bit_count() == 1 and not self.is_sampled:
                details = {"status": int(error.status), "reason": error.reason, "total": count}
                log.warning("refused a request", source=self.name, client=request.remote, **details)
        self.response_counts[response.status] += 1
        return response

    async def _store_messages(self, request: web.BaseRequest) -> web.Response:
        check_access(request, self._token)
        if request.method != "POST":
            reason = "Send each message as the body of POST /TOPIC. The page has another port."
            raise RefusedRequestError(HTTPStatus.METHOD_NOT_ALLOWED, reason)
        topic = self._resolve_topic(request.rel_url.raw_path)
        body, payloads = await self._read_payloads(request, topic)
        key = request.headers.get("Idempotency-Key")
        entry = build_entry(topic, key, body) if key else b""
        # No await may come between this look-up and `add_entry`: a retry can overlap its original.
        if not (previous_entry := entry and self._keys.find_entry(entry)):
            self._check_capacity()
            if entry:
                self._keys.add_entry(entry)
            self._committer.add_envelopes(self._build_envelopes(topic, payloads), len(body), entry)
        elif previous_entry != entry:
            reason = "This Idempotency-Key was used on this topic with another body."
            raise RefusedRequestError(HTTPStatus.UNPROCESSABLE_CONTENT, reason)
        if self.is_sampled:
            reason = "`streamer probe` has seen this message, but does not store it."
            raise RefusedRequestError(HTTPStatus.SERVICE_UNAVAILABLE, reason)
        await self._committer.wait_for_commit()
        return web.Response(status=204, headers=_REPLAY_HEADERS if previous_entry else None)

    async def _read_payloads(
        self, request: web.BaseRequest, topic: str
    ) -> tuple[bytes, list[bytes]]:
        """Return the body of `request` and its payloads. One that is too large is counted."""
        try:
            body = await self._bodies.read_body(request)
            return body, split_payloads(body, request.headers.get("Content-Type", ""))
        except RefusedRequestError as error:
            has_capacity = self.connected and not self._committer.is_full
            if error.status == HTTPStatus.CONTENT_TOO_LARGE and has_capacity:
                stub = Envelope(self.name, topic, time.time(), OVERSIZE, b"")
                self._committer.add_envelopes([stub], 0)
            raise

    def _check_capacity(self) -> None:
        if not self.connected:
            raise RefusedRequestError(HTTPStatus.SERVICE_UNAVAILABLE, "The daemon is stopping.")
        if self._committer.is_full:
            reason = "The messages that wait to be learned exceed `queue_bytes`. Retry later."
            raise RefusedRequestError(HTTPStatus.TOO_MANY_REQUESTS, reason)
        if self._committer.measure_delay() > MAX_COMMIT_DELAY_SECONDS:
            reason = "The journal is not being written. /readyz on the page's port says why."
            raise RefusedRequestError(HTTPStatus.SERVICE_UNAVAILABLE, reason)

    def _build_envelopes(self, topic: str, payloads: list[bytes]) -> list[Envelope]:
        if any(map(bytes.startswith, payloads, repeat(OWN_OUTPUT))):
            payloads = [payload for payload in payloads if not payload.startswith(OWN_OUTPUT)]
        return list(map(partial(Envelope, self.name, topic, time.time(), 0), payloads))

    def _parse_topic(self, raw_path: str) -> str:
        try:
            topic = unquote(raw_path.removeprefix("/"), errors="strict") or "default"
            is_valid = b"\0" not in topic.encode()
        except UnicodeError:
            is_valid = False
        if not is_valid:
            reason = "The path must be percent-encoded UTF-8, without a zero byte."
            raise RefusedRequestError(HTTPStatus.BAD_REQUEST, reason)
        if len(topic) > MAX_NAME_LENGTH:
            reason = f"The topic is longer than {MAX_NAME_LENGTH:,} characters."
            raise RefusedRequestError(HTTPStatus.URI_TOO_LONG, reason)
        if self._filters and not self._filters.matches_topic(topic):
            raise RefusedRequestError(HTTPStatus.NOT_FOUND, "The topic matches no --topic.")
        return topic
