"""What every registered source must do. A new scheme needs a peer in `tests.support.peers`."""

import asyncio
import subprocess
import sys
import time

import pytest

from streamer.config.limits import Limits
from streamer.connectors.registry import SOURCES
from streamer.core.addresses import SOURCE_SCHEMES
from streamer.core.envelope import OVERSIZE, OWN_OUTPUT
from tests.support.peers import SOURCE_PEERS
from tests.support.source_harness import MemorySourceStateStore, run_source
from tests.support.transports import build_number_messages, wait_until_async

END = ("end", b"end")


@pytest.fixture(params=SOURCES)
async def peer(request, tmp_path):
    async with SOURCE_PEERS[request.param](request.param, tmp_path) as started_peer:
        yield started_peer


async def exchange_messages(peer, messages, **options):
    """Return the envelopes that a source makes of `messages`."""
    async with run_source(peer.url, **peer.options, **options) as harness:
        await harness.wait_until_live()
        await peer.send_messages([*messages, END])
        await harness.receive_until(b"end")
    return harness.envelopes[:-1]


def test_the_config_accepts_exactly_the_registered_schemes():
    assert tuple(SOURCES) == SOURCE_SCHEMES


@pytest.mark.parametrize("command", ["run", "feed", "probe", "state"])
def test_help_imports_no_transport_and_no_compiler(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamer", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    packages = {line.split()[-1].split(".")[0] for line in result.stderr.splitlines()}
    assert "click" in packages
    assert not packages & {"numba", "llvmlite", "zmq", "aiomqtt", "paho"}


async def test_messages_arrive_once_in_order_and_unchanged(peer):
    messages = [*build_number_messages(0, 20), ("é/b", bytes(range(256))), ("long", b"x" * 10_000)]
    start_time = time.time()
    envelopes = await exchange_messages(peer, messages, name="feed", state=MemorySourceStateStore())
    assert [(envelope.topic, envelope.payload) for envelope in envelopes] == messages
    assert {(envelope.source, envelope.flags) for envelope in envelopes} == {("feed", 0)}
    assert all(start_time <= envelope.arrival <= time.time() for envelope in envelopes)


async def test_an_oversize_payload_becomes_a_flagged_stub(peer):
    messages = [("t", b"x" * 100), ("t", b"x" * 101)]
    envelopes = await exchange_messages(peer, messages, limits=Limits(payload_bytes=100))
    assert [(e.flags, e.payload) for e in envelopes] == [(0, b"x" * 100), (OVERSIZE, b"")]


async def test_published_output_is_dropped(peer):
    similar = [("t", prefix[:-1]) for prefix in OWN_OUTPUT]
    published = [("t", prefix + suffix) for prefix in OWN_OUTPUT for suffix in (b"", b'a"}')]
    envelopes = await exchange_messages(peer, [*published, *similar])
    assert [(envelope.topic, envelope.payload) for envelope in envelopes] == similar


async def test_only_topics_that_match_a_filter_arrive(peer):
    topics = ["site/a/temp", "site/a/door", "other"]
    messages = [(topic, b"end" if topic == "other" else b"1") for topic in topics]
    async with run_source(peer.url, topic=("site/+/temp",), **peer.options) as harness:
        await harness.wait_until_live()
        await peer.send_messages([*messages, ("site/b/temp", b"end")])
        assert await harness.receive_until(b"end") == [messages[0], ("site/b/temp", b"end")]


async def test_a_full_queue_pauses_the_source_and_loses_nothing(peer):
    messages = [("t", b"%-1000d" % number) for number in range(10)]
    async with run_source(peer.url, limits=Limits(queue_bytes=1000), **peer.options) as harness:
        await harness.wait_until_live()
        harness.commits_enabled.clear()
        await peer.send_messages(messages[:1])
        await wait_until_async(lambda: harness.queue.is_full)
        size = harness.queue.size
        await peer.send_messages([*messages[1:], END])
        await asyncio.sleep(0.1)
        assert harness.queue.size == size
        harness.commits_enabled.set()
        assert await harness.receive_until(b"end") == [*messages, END]


async def test_the_connection_state_is_reported_and_close_is_idempotent(peer):
    async with run_source(peer.url, **peer.options) as harness:
        await harness.wait_until_live()
        assert (harness.source.name, harness.source.error) == (peer.url, None)
    harness.source.close()
    assert not harness.source.connected
    assert not harness.source.failed.is_set()
