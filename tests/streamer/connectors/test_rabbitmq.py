"""Where RabbitMQ differs from Mosquitto."""

import asyncio
import secrets
from functools import partial

import pytest

from streamer.core.envelope import BACKLOG
from tests.support.source_harness import MemorySourceStateStore, run_source
from tests.support.transports import (
    TcpProxy,
    build_number_messages,
    publish_messages,
    wait_until_async,
)

END = ("end", b"end")
STEADY = ("door", b"ON")
WINDOW = 10
with_each_protocol = pytest.mark.parametrize("protocol", ["auto", "3.1.1"])


@pytest.fixture
def start_source(rabbitmq, tmp_path):
    """Start a source that continues one session."""
    options = {"state": MemorySourceStateStore(tmp_path), "client_id": secrets.token_hex(8)}
    return partial(run_source, url=rabbitmq.url, **options)


async def send_and_receive(broker, harness, messages):
    expected_count = len(harness.envelopes) + len(messages)
    await publish_messages(broker, messages)
    await wait_until_async(lambda: len(harness.envelopes) >= expected_count)


@with_each_protocol
@pytest.mark.parametrize("is_steady", [False, True])
@pytest.mark.parametrize("committed_count", [0, 4, WINDOW])
async def test_renumbered_redeliveries_count_once(
    rabbitmq, start_source, protocol, is_steady, committed_count
):
    messages = [STEADY] * 30 if is_steady else build_number_messages(0, 30)
    end = 13 + committed_count
    async with start_source(protocol=protocol) as before:
        await before.wait_until_live()
        await send_and_receive(rabbitmq, before, messages[:13])
        before.acknowledgements_enabled = False
        await send_and_receive(rabbitmq, before, messages[13:end])
        before.commits_enabled.clear()
        await publish_messages(rabbitmq, [*messages[end:], END])
    async with start_source(protocol=protocol) as after:
        assert await after.receive_until(b"end") == [*messages[end:], END]


async def test_lost_acknowledgements_count_nothing_twice(rabbitmq, start_source):
    async with TcpProxy(rabbitmq) as proxy, start_source(url=proxy.url) as harness:
        await harness.wait_until_live()
        await send_and_receive(rabbitmq, harness, build_number_messages(0, 3))
        proxy.to_broker = False
        await send_and_receive(rabbitmq, harness, build_number_messages(3, 8))
        proxy.restore_forwarding()
        await publish_messages(rabbitmq, [END])
        assert await harness.receive_until(b"end") == [*build_number_messages(0, 8), END]


@with_each_protocol
async def test_a_backlog_is_marked_to_its_last_message(rabbitmq, start_source, protocol):
    async with start_source(protocol=protocol) as harness:
        await harness.wait_until_live()
    await publish_messages(rabbitmq, build_number_messages(0, 1000))
    async with start_source(protocol=protocol) as harness:
        await harness.receive_until(b"999")
        await harness.wait_until_live()
        await send_and_receive(rabbitmq, harness, [END])
        assert [envelope.flags for envelope in harness.envelopes] == [BACKLOG] * 1000 + [0]


@pytest.mark.parametrize("burst_size", [1, 3 * WINDOW])
async def test_a_backlog_ends_under_live_traffic(rabbitmq, start_source, burst_size):
    async with start_source() as harness:
        await harness.wait_until_live()
    await publish_messages(rabbitmq, [STEADY] * 50)
    async with start_source() as harness, asyncio.timeout(60):
        while not harness.envelopes or harness.envelopes[-1].flags:
            await publish_messages(rabbitmq, [STEADY] * burst_size)
        assert {envelope.flags for envelope in harness.envelopes[:50]} == {BACKLOG}


@pytest.mark.parametrize(
    ("filters", "topics"),
    [
        (("spBv1.0/#", "end"), ["spBv1.0/plant/NDATA/kiln"]),
        (("#",), ["spBv1.0/plant/NDATA/kiln", "a*b"]),
        (("site/+/10.0.0.7/#", "v1.2", "end"), ["site/a/10.0.0.7/load", "v1.2"]),
    ],
)
async def test_topics_keep_their_dots(rabbitmq, start_source, filters, topics):
    messages = [*((topic, b"1") for topic in topics), END]
    async with start_source(topic=filters) as harness:
        await harness.wait_until_live()
        await publish_messages(rabbitmq, messages)
        assert await harness.receive_until(b"end") == messages


async def test_its_session_expiry_and_lack_of_shared_subscriptions_are_reported(
    rabbitmq, start_source
):
    async with start_source(topic=("$share/g/a/#", "end")) as harness:
        await harness.wait_for_error("no shared subscriptions: give --topic $share/g/a/# without")
        assert "session expiry is 86,400 s" in harness.source.delivery_warning
        async with asyncio.timeout(60):
            while not harness.envelopes:  # The other filter goes on, once it is subscribed.
                await publish_messages(rabbitmq, [END])
