"""What every registered sink must do. A new scheme needs a peer in `tests.support.peers`."""

import asyncio
from contextlib import closing

import pytest

from streamer.config.source import SourceOptions
from streamer.connectors.registry import SINKS, create_sink
from streamer.connectors.sink import SinkOptions
from streamer.core.addresses import KAFKA_SCHEMES, SINK_SCHEMES, parse_address
from tests.support.kafka import KafkaPeer
from tests.support.peers import SINK_PEERS
from tests.support.transports import TIMEOUT_SECONDS, build_number_messages


@pytest.fixture(params=SINKS)
async def peer(request, tmp_path):
    if request.param in KAFKA_SCHEMES:
        yield KafkaPeer(request.getfixturevalue("kafka"), is_secure=request.param == "kafkas")
        return
    async with SINK_PEERS[request.param](request.param, tmp_path) as started_peer:
        yield started_peer


def open_sink(peer, wait_for_receiver=True):
    sink_options = SinkOptions(
        wait_for_receiver=wait_for_receiver,
        max_in_flight=5,
        max_queued=5,
        timeout_seconds=TIMEOUT_SECONDS,
    )
    options = SourceOptions(url=peer.url, **peer.options)
    return closing(create_sink(parse_address(peer.url, SINKS), options, sink_options))


def add_prefix(peer, messages):
    return [(getattr(peer, "topic_prefix", "") + topic, payload) for topic, payload in messages]


async def send_in_one_connection(sink, messages):
    await sink.open_connection()
    try:
        await sink.send_messages(messages)
        await sink.flush_messages()
    finally:
        await sink.close_connection()


def test_the_command_line_accepts_exactly_the_registered_schemes():
    assert tuple(SINKS) == SINK_SCHEMES


async def test_more_messages_than_the_buffers_hold_arrive_in_order_and_unchanged(peer):
    messages = [*build_number_messages(0, 60), ("é/b", bytes(range(256))), ("long", b"x" * 10_000)]
    receiving = asyncio.create_task(peer.receive_messages(len(messages)))
    with open_sink(peer) as sink:
        await send_in_one_connection(sink, add_prefix(peer, messages))
        assert await receiving == messages
        assert sink.delivered_count == len(messages)


async def test_a_closed_connection_can_be_opened_again(peer):
    messages = build_number_messages(0, 2)
    receiving = asyncio.create_task(peer.receive_messages(2))
    with open_sink(peer) as sink:
        await sink.close_connection()
        for message in messages:
            await send_in_one_connection(sink, add_prefix(peer, [message]))
        assert await receiving == messages


async def test_a_sink_that_does_not_wait_delivers_and_reports_no_failure(peer):
    receiving = asyncio.create_task(peer.receive_messages(1))
    with open_sink(peer, wait_for_receiver=False) as sink:
        await sink.open_connection()
        monitoring = asyncio.create_task(sink.monitor_connection())
        while not receiving.done():  # PUB drops messages until the subscription arrives.
            await sink.send_messages(add_prefix(peer, [("t", b"1")]))
            await sink.flush_messages()
            await asyncio.wait([receiving], timeout=0.05)
        assert (await receiving, monitoring.done()) == ([("t", b"1")], False)
        monitoring.cancel()
        await sink.close_connection()
