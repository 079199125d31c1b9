"""The HTTP source, beyond what `tests/contracts/test_sources.py` asks of every source."""

import asyncio
import gzip
import random
import ssl
from contextlib import asynccontextmanager

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.http import bodies, listener, source
from streamer.connectors.http.idempotency import KeyWindow, build_entry
from streamer.connectors.registry import create_source
from streamer.core.envelope import OVERSIZE
from streamer.core.errors import InputError, StreamerError
from tests.support.brokers import create_certificates, find_free_port
from tests.support.source_harness import MemorySourceStateStore, run_source
from tests.support.transports import wait_until_async

TOKEN = "hunter2secret"
JSON_LINES = {"Content-Type": "application/x-ndjson; charset=utf-8"}


class Client:
    def __init__(self, url, session, harness):
        self.url, self.session, self.harness = url, session, harness

    @property
    def messages(self):
        return [(envelope.topic, envelope.payload) for envelope in self.harness.envelopes]

    async def post(self, body=b"1", path="t", key=None, headers=None, method="POST", **options):
        headers = (headers or {}) | ({"Idempotency-Key": key} if key else {})
        url = URL(f"{self.url}/{path}", encoded=True)
        async with self.session.request(
            method, url, data=body, headers=headers, **options
        ) as reply:
            await reply.read()
            return reply

    async def get_status(self, *arguments, **options):
        return (await self.post(*arguments, **options)).status

    @asynccontextmanager
    async def open_connection(self, data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(self.url).port)
        writer.write(data)
        try:
            yield reader, writer
        finally:
            writer.close()


@asynccontextmanager
async def start_client(scheme="http", **options):
    url = f"{scheme}://127.0.0.1:{find_free_port()}"
    async with run_source(url, **options) as harness, aiohttp.ClientSession() as session:
        await harness.wait_until_live()
        yield Client(url, session, harness)


def build_head(body_size):
    return b"POST /t HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % body_size


async def generate_chunks(*chunks):
    for chunk in chunks:
        yield chunk


async def test_a_request_and_its_overlapping_retry_are_answered_only_after_one_commit():
    async with start_client() as client:
        client.harness.commits_enabled.clear()
        requests = [asyncio.create_task(client.post(key="k")) for _ in range(3)]
        await wait_until_async(lambda: client.harness.queue.size)
        assert not (await asyncio.wait(requests, timeout=0.2))[0]
        client.harness.commits_enabled.set()
        replies = await asyncio.gather(*requests)
    assert [reply.status for reply in replies] == [204] * 3
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 2
    assert client.messages == [("t", b"1")]


async def test_a_key_belongs_to_its_topic_and_body_and_survives_a_restart():
    state = MemorySourceStateStore()
    async with start_client(state=state) as client:
        for path, key in (("a", "k"), ("b", "k"), ("a", None), ("a", None)):
            assert await client.get_status(path=path, key=key) == 204
    assert len(client.messages) == 4
    async with start_client(state=state) as client:
        assert await client.get_status(path="a", key="k") == 204
        assert await client.get_status(b"2", path="a", key="k") == 422
    assert client.messages == []


@given(st.integers(1, 300), st.integers(0, 1000))
def test_the_window_holds_exactly_the_latest_keys(capacity, key_count):
    entries = [build_entry("t", str(index), b"") for index in range(key_count)]
    window = KeyWindow(capacity)
    window.load_entries(b"".join(entries))
    assert list(filter(window.find_entry, entries)) == entries[-capacity:]


@pytest.mark.parametrize(
    ("body", "options", "payloads"),
    [
        (b'{"a":1}\r\n\n2\n', {"headers": JSON_LINES}, [b'{"a":1}', b"2"]),
        (b"", {"headers": JSON_LINES}, []),
        (b'{"a":\n1}', {}, [b'{"a":\n1}']),
        (b"", {}, [b""]),
        (
            gzip.compress(b"2") + gzip.compress(b"1"),
            {"headers": {"Content-Encoding": "gzip"}},
            [b"21"],
        ),
        (b"21", {"expect100": True}, [b"21"]),
        (b"21", {"chunked": True}, [b"21"]),
    ],
)
async def test_a_body_gives_its_payloads(body, options, payloads):
    async with start_client() as client:
        assert await client.get_status(body, **options) == 204
    assert client.messages == [("t", payload) for payload in payloads]


async def test_the_topic_is_the_decoded_path():
    topics = {"": "default", "a//b/?db=x": "a//b/", "a%20b+c%2Fd": "a b+c/d", "$x": "$x"}
    async with start_client() as client:
        for path in topics:
            await client.post(path=path)
    assert [topic for topic, _ in client.messages] == list(topics.values())


@pytest.mark.parametrize(
    ("status", "request_options"),
    [
        (400, {"path": "t/%ff"}),
        (400, {"path": "t/%00"}),
        (400, {"headers": {"Content-Encoding": "gzip"}}),
        (400, {"body": gzip.compress(b"21")[:-4], "headers": {"Content-Encoding": "gzip"}}),
        (403, {"headers": {"Origin": "https://site.example"}}),
        (403, {"headers": {"Origin": "null"}}),
        (403, {"headers": {"Sec-Fetch-Site": "cross-site"}}),
        (403, {"method": "OPTIONS", "headers": {"Origin": "https://site.example"}}),
        # After DNS rebinding, a page is of the same origin, under a name of its own.
        (403, {"headers": {"Host": "site.example", "Origin": "http://site.example"}}),
        (403, {"headers": {"Host": "localhost.site.example"}}),
        (404, {"path": "other"}),
        (405, {"method": "GET"}),
        (414, {"path": "t/" + "x" * 1024}),
        (415, {"headers": {"Content-Encoding": "br"}}),
    ],
)
async def test_a_refused_request_stores_nothing_and_leaves_its_key_free(status, request_options):
    async with start_client(topic=("t/#",)) as client:
        reply = await client.post(key="k", **request_options)
        assert (reply.status, client.harness.source.response_counts[status]) == (status, 1)
        assert "Access-Control-Allow-Origin" not in reply.headers
        assert await client.get_status(b"2", key="k") == 204
    assert client.messages == [("t", b"2")]


async def test_only_the_token_admits_a_request_under_any_host_name(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    statuses = {
        f"Bearer {TOKEN}": 204,
        f"token {TOKEN}": 204,
        aiohttp.encode_basic_auth("any", TOKEN): 204,
        **dict.fromkeys(("", TOKEN, f"Bearer {TOKEN}x", "Bearer é", "Basic x"), 401),
    }
    async with start_client(token_file=str(tmp_path / "token")) as client:
        for authorization, status in statuses.items():
            headers = {"Authorization": authorization, "Host": "streamer.example"}
            assert await client.get_status(headers=headers) == status
        headers = {"Authorization": f"Bearer {TOKEN}", "Origin": "https://site.example"}
        assert await client.get_status(headers=headers) == 403
    assert len(client.messages) == 3


async def test_https_with_an_authority_requires_a_client_certificate(tmp_path):
    options = create_certificates(tmp_path)
    context = ssl.create_default_context(cafile=options["ca_file"])
    async with start_client("https", **options) as client:
        with pytest.raises(aiohttp.ClientError):
            await client.post(ssl=context)
    async with start_client("https", **options | {"ca_file": None}) as client:
        assert await client.get_status(ssl=context) == 204


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "http://0.0.0.0:9743"}, "needs a token"),  # Refused before it is bound.
        ({"url": "http://127.0.0.1:9743", "token": ""}, "one or more ASCII"),
        ({"url": "http://127.0.0.1:9743", "token": f"{TOKEN} x"}, "without spaces"),
        ({"url": f"http://a:{TOKEN}@127.0.0.1:9743"}, "no user or password"),
        ({"url": "https://127.0.0.1:9743"}, "needs --cert-file"),
        ({"url": "http://127.0.0.1:9743", "cert_file": "a.pem"}, "use https://"),
    ],
)
def test_unsafe_options_fail_at_the_start(options, message):
    with pytest.raises(InputError, match=message) as error:
        create_source(SourceOptions(**options))
    assert TOKEN not in str(error.value)


async def test_a_port_that_is_in_use_fails_at_the_start():
    async with start_client() as client:
        with pytest.raises(StreamerError, match="a port of its own"):
            create_source(SourceOptions(url=client.url))


async def test_a_large_body_is_413_however_it_is_sent(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_LINES", 3)
    async with start_client(limits=Limits(payload_bytes=100)) as client:
        for body, options in (
            (b"x" * 101, {"expect100": True}),
            (random.Random(0).randbytes(500_000), {}),
            (generate_chunks(b"x" * 60, b"x" * 60), {}),
            (gzip.compress(b"x" * 10_000), {"headers": {"Content-Encoding": "gzip"}}),
            (b"1\n2\n3\n4", {"headers": JSON_LINES}),
        ):
            assert await client.get_status(body, **options) == 413
        assert await client.get_status(b"1\n2\n3\n", headers=JSON_LINES) == 204
    assert [envelope.flags for envelope in client.harness.envelopes] == [OVERSIZE] * 5 + [0] * 3


@pytest.mark.parametrize(("status", "queue_bytes"), [(429, 100), (503, 10_000)])
async def test_a_full_queue_or_a_stalled_store_asks_for_a_retry(monkeypatch, status, queue_bytes):
    monkeypatch.setattr(source, "MAX_COMMIT_DELAY_SECONDS", 0)
    async with start_client(limits=Limits(queue_bytes=queue_bytes)) as client:
        client.harness.commits_enabled.clear()
        first = asyncio.create_task(client.post(b"1"))
        await wait_until_async(lambda: client.harness.queue.size)
        reply = await client.post(b"2", key="k")
        assert (reply.status, reply.headers["Retry-After"]) == (status, "1")
        client.harness.commits_enabled.set()
        await first
        assert await client.get_status(b"2", key="k") == 204
    assert client.messages == [("t", b"1"), ("t", b"2")]


async def test_partly_sent_bodies_are_bounded_in_size_and_time_and_never_stored(monkeypatch):
    monkeypatch.setattr(bodies, "BODY_TIMEOUT_SECONDS", 1)
    part = build_head(100) + b"1" * 60
    async with start_client(limits=Limits(payload_bytes=100, queue_bytes=100)) as client:
        async with client.open_connection(part) as first, client.open_connection(part) as second:
            lines = [await reader.readline() for reader, _ in (first, second)]
        assert sorted(line.split()[1] for line in lines) == [b"408", b"429"]
        async with client.open_connection(part):
            await asyncio.sleep(0.05)
        assert await client.get_status(b"2") == 204
    assert client.messages == [("t", b"2")]


async def test_a_connection_past_the_limit_is_closed_while_the_others_go_on(monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 1)
    async with start_client() as client:
        assert await client.get_status() == 204
        async with client.open_connection() as (reader, _):
            assert await reader.read() == b""
        assert await client.get_status() == 204


async def test_pipelined_requests_keep_their_order():
    requests = b"".join(build_head(1) + b"%d" % number for number in range(5))
    async with start_client() as client, client.open_connection(requests) as (reader, _):
        for _ in range(5):
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")
    assert [payload for _, payload in client.messages] == [b"0", b"1", b"2", b"3", b"4"]
