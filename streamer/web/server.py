"""The daemon's HTTP server. It changes nothing: each route answers GET and HEAD only."""

import asyncio
import base64
import hashlib
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from isal import isal_zlib
from yarl import URL

from streamer.core.addresses import is_local_host
from streamer.core.errors import InputError, StreamerError
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.exposition import CONTENT_TYPE
from streamer.reporting.history_view import HistoryView
from streamer.reporting.metrics import render_metrics
from streamer.reporting.pipeline_set import PipelineSet
from streamer.reporting.summary import render_summary
from streamer.reporting.views import find_page, render_overview, render_page
from streamer.streams.model_group import ModelGroup
from streamer.streams.target_model import TargetModel
from streamer.web.document import MEDIA_TYPES, build_import_map, list_assets, render_application

JSON = "application/json"
GZIP_WINDOW_BITS = 31


@asynccontextmanager
async def serve_http(
    pipeline: Pipeline | PipelineSet, health: Callable[[], Health], listen: str
) -> AsyncIterator[str]:
    """Serve on `HOST:PORT` and give the page's address. Port 0 takes any free port."""
    host, port = parse_listen(listen)
    app = web.Application(middlewares=[_reject_foreign_hosts] if _is_loopback(host) else [])
    pipelines = pipeline if isinstance(pipeline, PipelineSet) else PipelineSet(pipeline)
    app.add_routes(Routes(pipelines, health).list_routes())
    app.on_response_prepare.append(_add_common_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise StreamerError(
                f"Cannot listen on {listen}: {error.strerror}. Give --listen another address."
            ) from error
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


def parse_listen(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise InputError(f"--listen needs HOST:PORT, such as 127.0.0.1:9742, not {listen!r}.")
    return host.strip("[]"), int(port)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@web.middleware
async def _reject_foreign_hosts(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Otherwise any web site could point its own name at loopback and read the feed's values."""
    if not is_local_host(request.host):
        raise web.HTTPForbidden(
            text="On loopback, Streamer answers only to localhost or an IP address. "
            "Have your proxy send `Host: localhost`.\n"
        )
    return await handler(request)


class Routes:
    def __init__(self, pipelines: PipelineSet, health: Callable[[], Health]) -> None:
        self._pipelines = pipelines
        self._get_health = health
        self._assets = list_assets()
        # One answer is rendered at a time, so that many readers cannot starve the feed.
        self._rendering = asyncio.Lock()

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.handle_page),
            web.get("/static/{name}", self.handle_asset),
            web.get("/metrics", self.handle_metrics),
            web.get("/api/streams", self.handle_streams),
            web.get("/api/events", self.handle_events),
            web.get("/api/overview", self.handle_overview),
            web.get("/api/stream", self.handle_stream),
            web.get("/api/history", self.handle_history),
            web.get("/healthz", self.handle_alive),
            web.get("/readyz", self.handle_ready),
        ]

    async def handle_page(self, request: web.Request) -> web.Response:
        digest = base64.b64encode(
            hashlib.sha256(build_import_map(_get_asset_url).encode()).digest()
        ).decode()
        policy = (
            f"default-src 'self'; script-src 'self' 'sha256-{digest}'; base-uri 'none'; "
            "style-src 'self' 'unsafe-inline'; img-src 'self' data:"
        )
        return web.Response(
            text=render_application("Streamer", _get_asset_url),
            content_type="text/html",
            headers={"Content-Security-Policy": policy},
        )

    async def handle_asset(self, request: web.Request) -> web.FileResponse:
        if path := self._assets.get(request.match_info["name"]):
            return web.FileResponse(path, headers={"Content-Type": MEDIA_TYPES[path.suffix]})
        raise web.HTTPNotFound

    async def handle_metrics(self, request: web.Request) -> web.Response:
        async with self._rendering:
            text = render_metrics(
                self._pipelines.take_snapshot(include_notices=False, scrape_time=time.time()),
                self._get_health(),
            )
            return await _build_response(request, CONTENT_TYPE, text)

    async def handle_streams(self, request: web.Request) -> web.Response:
        async with self._rendering:
            snapshot = self._pipelines.take_snapshot()
            return await _build_json_response(request, lambda: render_summary(snapshot))

    async def handle_events(self, request: web.Request) -> web.Response:
        events = self._pipelines.list_events()
        return await _build_json_response(request, lambda: {"events": events})

    async def handle_overview(self, request: web.Request) -> web.Response:
        async with self._rendering:
            health = self._get_health()
            snapshot, now = self._pipelines.take_snapshot(), time.time()
            return await _build_json_response(
                request, lambda: render_overview(snapshot, now) | {"health": health}
            )

    async def handle_stream(self, request: web.Request) -> web.Response:
        view = render_page(*self._find_page(request), time.time()) | {"health": self._get_health()}
        body = msgspec.json.encode(view)  # It refers to lists that the pipeline changes.
        return await _build_response(request, JSON, [body])

    async def handle_history(self, request: web.Request) -> web.Response:
        start, end = _parse_bound(request, "from", -math.inf), _parse_bound(request, "to", math.inf)
        async with self._rendering:
            pipeline, group, target_model = self._find_page(request)
            history = HistoryView(pipeline, group.stream, target_model)
            tables = history.read_range(start, end, request.query.getall("field", []))
            return await _build_json_response(request, lambda: tables)

    def _find_page(self, request: web.Request) -> tuple[Pipeline, ModelGroup, TargetModel | None]:
        query = request.query
        pipeline = self._pipelines.find_pipeline(stream := query.get("stream", ""))
        if page := find_page(pipeline, stream, query.get("target"), query.get("horizon")):
            return pipeline, *page
        raise web.HTTPNotFound(text="No live stream has this ?stream=, &target= and &horizon=.\n")

    async def handle_alive(self, request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def handle_ready(self, request: web.Request) -> web.Response:
        health = self._get_health()
        lines = ["ready" if health.ready else "not ready", *health.problems]
        return web.Response(status=200 if health.ready else 503, text="\n".join(lines) + "\n")


def _parse_bound(request: web.Request, name: str, default: float) -> float:
    with suppress(ValueError):
        if not math.isnan(bound := float(request.query.get(name, default))):
            return bound
    raise web.HTTPBadRequest(text=f"&{name}= must be a Unix time in seconds, or a case number.\n")


def _get_asset_url(path: Path) -> str:
    # Relative, so that the page also works under a proxy's path prefix.
    return f"./static/{path.name}"


async def _add_common_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-cache"


async def _build_json_response(request: web.Request, render: Callable[[], object]) -> web.Response:
    def encode_parts() -> Iterable[bytes]:
        yield msgspec.json.encode(render())

    return await _build_response(request, JSON, encode_parts())


async def _build_response(
    request: web.Request, content_type: str, parts: Iterable[bytes]
) -> web.Response:
    """Render `parts`, and compress them if the client accepts it, off the event loop."""
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
        parts = _compress_parts(parts)
    return web.Response(body=await asyncio.to_thread(b"".join, parts), headers=headers)


def _compress_parts(parts: Iterable[bytes]) -> Iterable[bytes]:
    compressor = isal_zlib.compressobj(level=1, wbits=GZIP_WINDOW_BITS)
    yield from map(compressor.compress, parts)
    yield compressor.flush()
