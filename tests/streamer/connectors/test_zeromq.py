import asyncio
import shutil

import pytest
import zmq
import zmq.auth

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.registry import create_source
from streamer.core.envelope import OVERSIZE, UNFRAMED
from streamer.core.errors import InputError, StreamerError
from tests.support.brokers import find_free_port
from tests.support.source_harness import run_source
from tests.support.transports import bind_zmq_socket, wait_until_async


async def test_the_topic_is_the_first_frame_and_the_payload_the_longest_other():
    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        async with run_source(f"zmq+pull://127.0.0.1:{port}") as harness:
            await harness.wait_until_live()
            for frames in [b"a", b"7", b"21.5"], [b"b\xff", b"22.5", b"8"], [b"c 23"], [b"end"]:
                sender.send_multipart(frames)
            received = await harness.receive_until(b"end")
            assert received == [("a", b"21.5"), ("b\ufffd", b"22.5"), ("", b"c 23"), ("", b"end")]
            assert [envelope.flags for envelope in harness.envelopes] == [0, 0, UNFRAMED, UNFRAMED]
            assert harness.source.delivery_warning is None


async def test_sub_takes_its_topics_and_not_others_that_begin_alike():
    with bind_zmq_socket(zmq.XPUB) as (sender, port):
        async with run_source(f"zmq+sub://127.0.0.1:{port}", topic=("kiln",)) as harness:
            await wait_until_async(lambda: sender.poll(0))
            for frames in [b"kiln2", b"1"], [b"kiln2 2"], [b"oven", b"3"], [b"kiln 4"]:
                sender.send_multipart(frames)
            sender.send_multipart([b"kiln/top", b"end"])
            assert await harness.receive_until(b"end") == [("", b"kiln 4"), ("kiln/top", b"end")]
            assert "PUB/SUB" in harness.source.delivery_warning


async def test_a_frame_past_the_limit_is_rejected_and_the_next_one_read():
    limits = Limits(payload_bytes=100, queue_bytes=100_000)
    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        async with run_source(f"zmq+pull://127.0.0.1:{port}", limits=limits) as harness:
            await harness.wait_until_live()
            for size in (100, 101):
                sender.send_multipart([b"t", b"x" * size])
            sender.send(b"next")
            assert await harness.receive_until(b"next") == [
                ("t", b"x" * 100),
                ("t", b""),
                ("", b"next"),
            ]
            sender.send(b"x" * 20_000_000)  # ZeroMQ itself disconnects on this one.
            await wait_until_async(lambda: len(harness.envelopes) == 4)
            await harness.wait_until_live()
            sender.send(b"end")
            await harness.receive_until(b"end")
            refused = [envelope.flags == OVERSIZE for envelope in harness.envelopes]
            assert refused == [False, True, False, True, False]


async def test_overload_makes_a_sender_wait_and_loses_nothing():
    with bind_zmq_socket(zmq.PUSH, sndhwm=10) as (sender, port):
        limits = Limits(queue_bytes=50_000)
        async with run_source(f"zmq+pull://127.0.0.1:{port}", limits=limits) as harness:
            await harness.wait_until_live()
            harness.commits_enabled.clear()
            sent = 0
            while await asyncio.to_thread(sender.poll, 200, zmq.POLLOUT):
                sender.send(b"%-10000d" % sent)
                sent += 1
                assert sent < 10_000
            assert harness.queue.size < 200_000
            harness.commits_enabled.set()
            await wait_until_async(lambda: len(harness.envelopes) == sent)
            assert [int(envelope.payload) for envelope in harness.envelopes] == list(range(sent))


async def test_a_sender_may_come_late_go_and_come_back():
    port = find_free_port()
    async with run_source(f"zmq+pull://127.0.0.1:{port}") as harness:
        assert (harness.source.error, harness.source.connected) == (None, False)
        for payload in (b"first", b"second"):
            with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
                sender.bind(f"tcp://127.0.0.1:{port}")
                await harness.wait_until_live()
                sender.send(payload)
                await harness.receive_until(payload)
            await wait_until_async(lambda: not harness.source.connected)
        assert [envelope.payload for envelope in harness.envelopes] == [b"first", b"second"]


@pytest.mark.parametrize(("kind", "scheme"), [(zmq.PUB, "zmq+pull"), (zmq.PUSH, "zmq+sub")])
async def test_a_sender_of_the_wrong_type_is_a_failure(kind, scheme):
    with bind_zmq_socket(kind) as (_, port):
        async with run_source(f"{scheme}://127.0.0.1:{port}") as harness:
            await harness.wait_for_error("check the socket's type")


def test_a_port_in_use_is_named():
    with (
        bind_zmq_socket(zmq.PUSH) as (_, port),
        pytest.raises(StreamerError, match=f"{port}.*in use"),
    ):
        create_source(SourceOptions(url=f"zmq+pull://127.0.0.1:{port}", bind=True))


@pytest.fixture
def keys(tmp_path):
    names = ("server", "client", "stranger")
    return {name: zmq.auth.create_certificates(tmp_path, name) for name in names}


async def test_curve_as_client_needs_the_right_server_key(keys):
    secret = zmq.auth.load_certificate(keys["server"][1])[1]
    with bind_zmq_socket(zmq.PUSH, curve_server=True, curve_secretkey=secret) as (sender, port):
        url = f"zmq+pull://127.0.0.1:{port}"
        async with run_source(url, curve_server_file=keys["stranger"][0]) as harness:
            await harness.wait_for_error("handshake failed")
        async with run_source(url, curve_server_file=keys["server"][0]) as harness:
            await harness.wait_until_live()
            sender.send(b"end")
            await harness.receive_until(b"end")


async def test_curve_as_server_admits_only_known_clients(keys, tmp_path):
    (tmp_path / "known").mkdir()
    shutil.copy(keys["client"][0], tmp_path / "known")
    port = find_free_port()
    options = {"curve_secret_file": keys["server"][1], "curve_clients_dir": str(tmp_path / "known")}
    async with run_source(f"zmq+pull://127.0.0.1:{port}", bind=True, **options) as harness:
        for name, answer in (
            ("stranger", zmq.EVENT_HANDSHAKE_FAILED_AUTH),
            ("client", zmq.EVENT_HANDSHAKE_SUCCEEDED),
        ):
            with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
                own = zmq.auth.load_certificate(keys[name][1])
                sender.linger, sender.curve_publickey, sender.curve_secretkey = 0, *own
                sender.curve_serverkey = zmq.auth.load_certificate(keys["server"][0])[0]
                with sender.get_monitor_socket(answer) as events:
                    sender.connect(f"tcp://127.0.0.1:{port}")
                    sender.send(name.encode())
                    await wait_until_async(lambda: events.poll(0))
                    if name == "client":
                        assert await harness.receive_until(b"client") == [("", b"client")]


def test_a_public_key_is_not_taken_for_a_secret_one(keys):
    options = SourceOptions(url="zmq+sub://127.0.0.1:1", curve_secret_file=keys["server"][0])
    with pytest.raises(InputError, match="holds no secret key"):
        create_source(options)
