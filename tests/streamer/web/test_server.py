import aiohttp
import pytest

from streamer.core.errors import InputError, StreamerError
from streamer.core.health import Health
from streamer.reporting.summary import summarize_pipeline
from streamer.web.server import parse_listen, serve_http
from tests.support.plant import HEALTHY, MARKUP, build_plant


@pytest.fixture(scope="module")
def pipeline():
    return build_plant()


@pytest.fixture
async def client(pipeline):
    async with (
        serve_http(pipeline, lambda: HEALTHY, "127.0.0.1:0") as url,
        aiohttp.ClientSession(url) as session,
    ):
        yield session


async def test_streams_endpoint_equals_summary(client, pipeline):
    assert await (await client.get("/api/streams")).json() == summarize_pipeline(pipeline)


async def test_events_name_the_inputs_that_moved(client):
    events = (await (await client.get("/api/events")).json())["events"]
    (drift,) = (e for e in events if (e["kind"], e["stream"]) == ("drift", "pump"))
    assert drift["detail"] == {"inputs": ["load"]}
    assert 1300 <= drift["case"] < 1400


@pytest.mark.parametrize(("accepted", "used"), [("gzip, br", "gzip"), ("identity", None)])
async def test_metrics_are_compressed_only_on_request(client, accepted, used):
    response = await client.get("/metrics", headers={"Accept-Encoding": accepted})
    assert response.headers.get("Content-Encoding") == used
    assert response.content_type == "text/plain"
    assert 'streamer_cases_total{stream="kiln",target="temp"} 1500.0\n' in await response.text()


async def test_a_stream_is_found_by_its_exact_name(client):
    response = await client.get("/api/stream", params={"stream": MARKUP, "target": MARKUP})
    assert (await response.json())["cases"] == 1500
    for query in {"stream": "kil", "target": "temp"}, {"stream": "kiln", "target": "te"}, {}:
        assert (await client.get("/api/stream", params=query)).status == 404


async def test_a_stream_without_a_target_gives_its_first_model(client):
    response = await client.get("/api/stream", params={"stream": "kiln"})
    assert (await response.json())["target"] == "temp"


async def test_server_is_read_only_and_serves_only_static_assets(client):
    for path in "/", "/metrics", "/api/streams":
        assert (await client.post(path)).status == 405
    assert (await client.get("/static/main.js")).content_type == "text/javascript"
    assert (await client.get("/static/..%2Fserver.py")).status == 404


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9742", 200),
        ("[::1]:9742", 200),
        ("host.docker.internal:9742", 200),
        ("site.example:9742", 403),
        ("localhost.site.example", 403),
    ],
)
async def test_loopback_server_accepts_only_local_host_headers(client, host, status):
    assert (await client.get("/api/streams", headers={"Host": host})).status == status


async def test_unready_daemon_is_healthy_and_reports_reason(pipeline):
    health = Health(problems=["plant: connection refused."])
    async with (
        serve_http(pipeline, lambda: health, "127.0.0.1:0") as url,
        aiohttp.ClientSession(url) as client,
    ):
        assert (await client.get("/healthz")).status == 200
        response = await client.get("/readyz")
        assert response.status == 503
        assert await response.text() == "not ready\nplant: connection refused.\n"
        health = HEALTHY
        assert (await client.get("/readyz")).status == 200


async def test_port_in_use_error_names_address(pipeline):
    async with serve_http(pipeline, lambda: HEALTHY, "127.0.0.1:0") as url:
        used_address = url.removeprefix("http://")
        with pytest.raises(StreamerError, match=f"Cannot listen on {used_address}.*in use"):
            async with serve_http(pipeline, lambda: HEALTHY, used_address):
                pass


@pytest.mark.parametrize("listen", ["9742", ":9742", "localhost", "host:http", "host:70000"])
def test_an_address_needs_a_host_and_a_port(listen):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_listen(listen)


def test_ipv6_brackets_are_stripped():
    assert parse_listen("[::1]:9742") == ("::1", 9742)
