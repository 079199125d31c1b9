import asyncio
import tracemalloc

import pytest
from aiomqtt import Client, ProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.sampling import collect_messages
from streamer.core.envelope import BACKLOG, OVERSIZE, RETAINED
from streamer.core.errors import StreamerError
from tests.support.brokers import MOSQUITTO, Broker, create_certificates, find_free_port
from tests.support.source_harness import MemorySourceStateStore, run_source
from tests.support.transports import (
    TcpProxy,
    build_number_messages,
    publish_messages,
    wait_until_async,
)

END = ("end", b"end")
SENDERS_PROTOCOL = ProtocolVersion.V5 if MOSQUITTO else ProtocolVersion.V311
with_each_protocol = pytest.mark.parametrize("protocol", ["auto", "3.1.1"])


@pytest.fixture
def state():
    return MemorySourceStateStore()


@with_each_protocol
async def test_messages_arrive_in_order_and_once_though_filters_overlap(broker, protocol):
    filters = ("+/temp", "kitchen/#", "end")
    async with run_source(broker.url, topic=filters, protocol=protocol) as harness:
        await harness.wait_until_live()
        expected = [
            *build_number_messages(0, 50, "kitchen/temp"),
            ("hall/temp", b"1"),
            ("kitchen/a/b", b"2"),
        ]
        await publish_messages(broker, [*expected, ("hall/door", b"3"), END])
        assert await harness.receive_until(b"end") == [*expected, END]
        assert {envelope.flags for envelope in harness.envelopes} == {0}
        assert harness.source.delivery_warning is None


async def test_properties_and_lengths_of_any_size_leave_the_payload_whole(broker):
    async with run_source(broker.url) as harness:
        await harness.wait_until_live()
        sent = [("é" * size + "t", b"x" * size) for size in (0, 1, 127, 128, 20_000)]
        async with Client(broker.host, broker.port, protocol=SENDERS_PROTOCOL) as client:
            for topic, payload in [*sent, END]:
                properties = Properties(PacketTypes.PUBLISH)
                properties.UserProperty = ("note", topic)
                await client.publish(topic, payload, qos=1, properties=properties)
        assert await harness.receive_until(b"end") == [*sent, END]


async def test_a_retained_message_is_flagged_and_qos_0_is_warned_of(broker):
    await publish_messages(broker, [("old", b"1")], retain=True)
    async with run_source(broker.url) as harness, Client(broker.host, broker.port) as client:
        await harness.receive_until(b"1")
        await client.publish(*END, qos=0)
        await harness.receive_until(b"end")
        assert [envelope.flags for envelope in harness.envelopes] == [RETAINED, 0]
        await wait_until_async(lambda: "QoS 0" in (harness.source.delivery_warning or ""))


@with_each_protocol
async def test_a_backlog_is_kept_and_marked_to_its_last_message(broker, state, protocol):
    async with run_source(broker.url, state, protocol=protocol) as harness:
        await harness.wait_until_live()
    await publish_messages(broker, build_number_messages(0, 130))
    async with run_source(broker.url, state, protocol=protocol) as harness:
        await harness.receive_until(b"129")
        await harness.wait_until_live()
        await publish_messages(broker, [END])
        assert await harness.receive_until(b"end") == [*build_number_messages(0, 130), END]
        assert [envelope.flags for envelope in harness.envelopes] == [BACKLOG] * 130 + [0]


@with_each_protocol
@pytest.mark.parametrize("committed", [True, False])
async def test_unacknowledged_messages_count_once_after_a_crash(broker, state, protocol, committed):
    same = [("door", b"ON")] * 5
    async with run_source(broker.url, state, protocol=protocol) as before:
        await before.wait_until_live()
        before.acknowledgements_enabled = False
        await publish_messages(broker, [*same, ("n", b"0")])
        await before.receive_until(b"0")
    if not committed:
        state.log = b""
    async with run_source(broker.url, state, protocol=protocol) as after:
        await wait_until_async(lambda: after.source.connected)
        await publish_messages(broker, [*same, END])
        again = [] if committed else [*same, ("n", b"0")]
        assert await after.receive_until(b"end") == [*again, *same, END]


async def test_a_half_open_connection_is_noticed_and_costs_nothing(broker, state):
    async with TcpProxy(broker) as proxy, run_source(proxy.url, state, keepalive=1) as harness:
        await harness.wait_until_live()
        proxy.to_broker = False  # These arrive, but their acknowledgements are lost.
        await publish_messages(broker, build_number_messages(0, 5))
        await harness.receive_until(b"4")
        proxy.from_broker = False
        await publish_messages(broker, build_number_messages(5, 10))
        await harness.wait_for_error("Keep alive timeout")
        assert not harness.source.connected
        proxy.restore_forwarding()
        await harness.wait_until_live()
        await publish_messages(broker, [END])
        assert await harness.receive_until(b"end") == [*build_number_messages(0, 10), END]


async def test_filters_that_left_the_config_are_unsubscribed(broker, state):
    async with run_source(broker.url, state, topic=("old", "end")) as harness:
        await harness.wait_until_live()
    state.log = b""
    async with run_source(broker.url, state, topic=("end",)) as harness:
        await harness.wait_until_live()
        await publish_messages(broker, [("old", b"1"), END])
        assert await harness.receive_until(b"end") == [END]
        assert len(state.log) == 8  # The fingerprint of one message, not two.


async def test_a_full_queue_stops_the_reading_but_not_the_keepalive(broker):
    limits = Limits(queue_bytes=1000)
    async with run_source(broker.url, limits=limits, keepalive=1) as harness:
        await harness.wait_until_live()
        harness.commits_enabled.clear()
        messages = [("big", b"%d" % n + b" " * 100_000) for n in range(10)]
        await publish_messages(broker, messages)
        await wait_until_async(lambda: harness.queue.is_full)
        await asyncio.sleep(2.5)  # Long enough for either end to time out an idle peer.
        assert harness.queue.size < 250_000
        harness.commits_enabled.set()
        await publish_messages(broker, [END])
        assert await harness.receive_until(b"end") == [*messages, END]
        assert not harness.source.failed.is_set()


@with_each_protocol
async def test_a_huge_message_is_rejected_without_being_held(broker, state, protocol):
    limits = Limits(payload_bytes=1000)
    async with run_source(broker.url, state, limits, protocol=protocol) as harness:
        await harness.wait_until_live()
    sizes = (1000, 1001, 20_000_000)
    await publish_messages(broker, [*((f"t/{size}", b"x" * size) for size in sizes), END])
    tracemalloc.start()
    try:
        async with run_source(broker.url, state, limits, protocol=protocol) as harness:
            received = await harness.receive_until(b"end")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert received == [("t/1000", b"x" * 1000), ("t/1001", b""), ("t/20000000", b""), END]
    assert [bool(e.flags & OVERSIZE) for e in harness.envelopes] == [False, True, True, False]


async def test_a_password_comes_from_a_file_or_the_url(tmp_path):
    (tmp_path / "secret").write_text("p@ss/word\n")
    with Broker(tmp_path, login=("ada", "p@ss/word")) as broker:
        options = {"username": "ada", "password_file": str(tmp_path / "secret")}
        async with run_source(broker.url, **options) as harness:
            await harness.wait_until_live()
        async with run_source(broker.url.replace("//", "//ada:p%40ss%2Fword@")) as harness:
            await harness.wait_until_live()
            assert harness.source.name == broker.url


@pytest.fixture
def certificates(tmp_path):
    return create_certificates(tmp_path)


async def test_tls_checks_the_authority_and_the_host_name(tmp_path, certificates):
    with Broker(tmp_path, tls=tmp_path) as broker:
        async with run_source(broker.url) as harness:
            await harness.wait_for_error("certificate verify failed")
        other_name = broker.url.replace("127.0.0.1", "localhost")
        async with run_source(other_name, **certificates) as harness:
            await harness.wait_for_error("Hostname mismatch")


async def test_collect_messages_returns_the_messages_and_fails_at_once_without_a_broker(broker):
    await publish_messages(broker, [("old", b"1")], retain=True)
    envelopes = await collect_messages(SourceOptions(url=broker.url), 100, Limits(queue_bytes=1))
    assert [(envelope.topic, envelope.payload) for envelope in envelopes] == [("old", b"1")]
    with pytest.raises(StreamerError, match="Connection refused"):
        await collect_messages(
            SourceOptions(url=f"mqtt://127.0.0.1:{find_free_port()}"), 1000, Limits()
        )
