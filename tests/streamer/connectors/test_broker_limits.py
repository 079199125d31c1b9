"""A Mosquitto that allows less than Streamer asks for."""

import asyncio
import subprocess
from contextlib import closing

import pytest
from aiomqtt import Client
from structlog.testing import capture_logs

from streamer.config.loading import load_settings
from streamer.config.source import SourceOptions
from streamer.connectors.registry import create_sink
from streamer.core.addresses import SINK_SCHEMES, parse_address
from streamer.core.errors import StreamerError
from streamer.outputs.publisher import Publisher
from streamer.runtime.feeding import FEED_SINK_OPTIONS, ScheduledBatch, send_batches
from tests.support.brokers import Broker, needs_mosquitto
from tests.support.programs import find_program
from tests.support.source_harness import MemorySourceStateStore, run_source
from tests.support.transports import (
    TcpProxy,
    build_number_messages,
    publish_messages,
    wait_until_async,
)

pytestmark = needs_mosquitto
END = ("end", b"end")


def feed_messages(url, messages, **options):
    address, options = parse_address(url, SINK_SCHEMES), SourceOptions(url=url, **options)
    with closing(create_sink(address, options, FEED_SINK_OPTIONS)) as sink:
        send_batches([ScheduledBatch(0, messages)], sink)
    return sink


@pytest.fixture
def restricted_broker(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite open/#\ntopic readwrite +/+/open/#\n")
    with Broker(tmp_path, config=[f"acl_file {tmp_path / 'acl'}"]) as broker:
        yield broker


def test_a_refused_publish_fails_the_feed(restricted_broker):
    messages = build_number_messages(0, 3, "open/a") + build_number_messages(0, 50, "shut")
    with pytest.raises(StreamerError, match=r"on shut \(Not authorized\).* 3 and refused 50"):
        feed_messages(restricted_broker.url, messages)


async def test_a_refused_forecast_is_dropped_and_the_others_go_on(restricted_broker):
    publisher = Publisher("out", load_settings(None, {"source": restricted_broker.url}, {}))
    publisher.add_forecasts({"stream": name, "target": "t"} for name in ("shut", "open", "open"))
    task = asyncio.create_task(publisher.publish_forever())
    await wait_until_async(lambda: publisher.published_count)
    task.cancel()
    await asyncio.wait([task])
    assert (publisher.published_count, publisher.dropped_count, publisher.connected) == (2, 1, True)
    assert "out/forecast/shut/t (Not authorized)" in publisher.error


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_sink_has_a_client_id(tmp_path, protocol):
    with Broker(tmp_path, config=["allow_zero_length_clientid false"]) as broker:
        assert feed_messages(broker.url, [END], protocol=protocol).delivered_count == 1


async def test_a_sink_keeps_to_the_receive_maximum(tmp_path):
    with Broker(tmp_path, config=["max_inflight_messages 3"]) as broker:
        async with TcpProxy(broker) as proxy, run_source(broker.url) as harness:
            await harness.wait_until_live()
            address = parse_address(proxy.url)
            sink = create_sink(address, SourceOptions(url=proxy.url), FEED_SINK_OPTIONS)
            await sink.open_connection()
            proxy.from_broker = False
            sending = asyncio.create_task(sink.send_messages(build_number_messages(0, 9)))
            await harness.receive_until(b"2")
            await publish_messages(broker, [END])
            assert await harness.receive_until(b"end") == [*build_number_messages(0, 3), END]
            proxy.restore_forwarding()
            with pytest.raises(ConnectionError, match="ended"):
                await sending
            await sink.close_connection()


def test_a_message_past_the_maximum_packet_size_is_not_sent(tmp_path):
    largest, too_large = ("t", b"x" * 191), ("t", b"x" * 192)
    with (
        Broker(tmp_path, config=["max_packet_size 200"]) as broker,
        pytest.raises(StreamerError, match=r"201 bytes exceed .* accepted 2 and refused 1"),
    ):
        feed_messages(broker.url, [largest, too_large, END])


async def test_a_filter_past_the_maximum_packet_size_is_not_sent(tmp_path):
    with Broker(tmp_path, config=["max_packet_size 200"]) as broker:
        async with run_source(broker.url, topic=("x" * 200,)) as harness:
            await harness.wait_for_error("exceed its Maximum Packet Size of 200")


async def test_a_maximum_qos_of_0_is_obeyed_and_reported(tmp_path):
    with Broker(tmp_path, config=["max_qos 0"]) as broker:
        async with run_source(broker.url) as harness:
            await harness.wait_until_live()
            sink = await asyncio.to_thread(feed_messages, broker.url, [END])
            assert await harness.receive_until(b"end") == [END]
    assert "Maximum QoS is 0" in sink.delivery_warning
    assert "grants only QoS 0" in harness.source.delivery_warning
    assert "publish at QoS 1" not in harness.source.delivery_warning


async def test_the_server_keep_alive_replaces_a_longer_one(tmp_path):
    with Broker(tmp_path, config=["max_keepalive 10"]) as broker:
        async with run_source(broker.url, keepalive=600) as harness:
            await harness.wait_until_live()
            assert harness.source._connection.keepalive == 10


async def test_a_refusal_of_the_default_filter_names_the_option(tmp_path):
    with Broker(tmp_path, allowed_filter="plant/#") as broker:
        async with run_source(broker.url) as harness:
            await harness.wait_for_error("refused the subscription to #")
            assert "--topic" in harness.source.error


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("other_filter", ["a/b", "$share/h/a/b", "$share/g/a/b"])
async def test_a_shared_filter_and_one_that_overlaps_count_once(broker, protocol, other_filter):
    filters = ("$share/g/a/#", other_filter)
    messages = [("a/b", b"1"), ("a/c", b"2"), ("a/end", b"end")]
    async with run_source(broker.url, topic=filters, protocol=protocol) as harness:
        await harness.wait_until_live()
        await publish_messages(broker, messages)
        assert await harness.receive_until(b"end") == messages
    assert (harness.source.delivery_warning is None) == other_filter.startswith("$share/g/")


async def test_sparkplug_at_qos_0_gets_no_warning(broker):
    async with run_source(broker.url) as harness, Client(broker.host, broker.port) as client:
        await harness.wait_until_live()
        await client.publish("spBv1.0/plant/NDATA/kiln", b"1", qos=0)
        await harness.receive_until(b"1")
        assert harness.source.delivery_warning is None


async def test_a_ca_without_key_usage_is_accepted_and_still_verified(tmp_path):
    def run_openssl(arguments):
        command = [find_program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in ("ca", "other"):
        run_openssl(
            f"req -x509 {new_key} -extensions v3_ca -subj /CN=ca -keyout {name}.key -out {name}.pem"
        )
    for name in ("server", "client"):
        run_openssl(f"req {new_key} -subj /CN=localhost -keyout {name}.key -out {name}.csr")
        run_openssl(
            f"x509 -req -in {name}.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out {name}.pem"
        )
    files = {"cert_file": f"{tmp_path}/client.pem", "key_file": f"{tmp_path}/client.key"}
    with Broker(tmp_path, tls=tmp_path) as broker:
        url = broker.url.replace("127.0.0.1", "localhost")
        async with run_source(url, ca_file=f"{tmp_path}/ca.pem", **files) as harness:
            await harness.wait_until_live()
        async with run_source(broker.url, ca_file=f"{tmp_path}/ca.pem", **files) as harness:
            await harness.wait_for_error("IP address mismatch")
        async with run_source(url, ca_file=f"{tmp_path}/other.pem", **files) as harness:
            await harness.wait_for_error("certificate verify failed")


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("sent_count", [999, 1200])
async def test_what_a_default_mosquitto_drops_is_reported(tmp_path, protocol, sent_count):
    state, is_lossy = MemorySourceStateStore(), sent_count > 1000
    with Broker(tmp_path, config=[]) as broker, capture_logs() as entries:
        async with run_source(broker.url, state, protocol=protocol) as harness:
            await harness.wait_until_live()
        await asyncio.to_thread(feed_messages, broker.url, build_number_messages(0, sent_count))
        async with run_source(broker.url, state, protocol=protocol) as harness:
            await harness.wait_until_live()
            losses = harness.source.losses
            assert (losses.loss_count, losses.lost_message_count) == (is_lossy, 0)
            await publish_messages(broker, [END])
            await harness.receive_until(b"end")
    assert (losses.loss_count, losses.lost_message_count) == (is_lossy, 200 * is_lossy)
    assert ("about 200 messages" in (harness.source.delivery_warning or "")) == is_lossy
    events = {entry["event"] for entry in entries}
    assert ("messages were likely lost" in events) == is_lossy
    assert ("caught up with the broker" in events) != is_lossy
