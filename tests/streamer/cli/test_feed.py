import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

import aiomqtt
import pytest
import zmq

from streamer.runtime.feeding import limit_rate
from tests.support.brokers import Broker, find_free_port
from tests.support.programs import run_process

FEED = [sys.executable, "-m", "streamer", "feed"]
TIMEOUT_SECONDS = 120


def write_table(directory, rows, padding=""):
    path = directory / "kiln.csv"
    path.write_text("n;temp;note\n" + "".join(f"{n};{n},5;{padding}\n" for n in range(rows)))
    return path


@contextmanager
def open_receiver(kind):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.rcvtimeo, socket.rcvhwm = 0, TIMEOUT_SECONDS * 1000, 10
        if kind == zmq.SUB:
            socket.subscribe("")
        yield socket


@pytest.mark.parametrize(("scheme", "kind"), [("zmq+pub", zmq.SUB), ("zmq+push", zmq.PULL)])
def test_a_late_and_slow_zeromq_receiver_gets_every_row(tmp_path, scheme, kind):
    rows, address = 20_000, f"127.0.0.1:{find_free_port()}"
    command = [*FEED, write_table(tmp_path, rows, "x" * 500), f"{scheme}://{address}"]
    with run_process(command, stderr=subprocess.PIPE) as feed, open_receiver(kind) as socket:
        assert b"waiting for a receiver" in feed.stderr.readline()
        socket.connect(f"tcp://{address}")
        assert socket.poll(TIMEOUT_SECONDS * 1000)
        with pytest.raises(subprocess.TimeoutExpired):
            feed.wait(0.3)  # More than the buffers hold, so it must wait for us.
        messages = [socket.recv_multipart() for _ in range(rows)]
        assert feed.wait(TIMEOUT_SECONDS) == 0
    assert {topic for topic, _ in messages} == {b"kiln"}
    assert [json.loads(payload)["temp"] for _, payload in messages] == [
        n + 0.5 for n in range(rows)
    ]


def test_a_live_pipe_flows_to_a_receiver_that_binds():
    with open_receiver(zmq.PULL) as socket:
        address = f"zmq+push://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        command = [*FEED, "-", address, "--connect", "--topic", ""]
        with run_process(command, stdin=subprocess.PIPE, bufsize=0) as feed:
            for line in (b'{"v":1}', b'{"v":2}'):
                feed.stdin.write(line + b"\n")
                assert socket.recv_multipart() == [line]
            feed.stdin.close()
            assert feed.wait(TIMEOUT_SECONDS) == 0


async def feed_and_receive(broker, count, *arguments):
    async with aiomqtt.Client(broker.host, broker.port) as client, asyncio.timeout(TIMEOUT_SECONDS):
        await client.subscribe("#", qos=1)
        feed = await asyncio.create_subprocess_exec(*FEED, *map(str, arguments), broker.url)
        messages = [await anext(client.messages) for _ in range(count)]
        assert await feed.wait() == 0
    return [(str(message.topic), message.payload, message.qos) for message in messages]


async def test_rows_reach_mqtt_in_order_at_qos_1(tmp_path, broker):
    messages = await feed_and_receive(broker, 300, write_table(tmp_path, 300), "--topic", "a/b")
    assert messages == [
        ("a/b", f'{{"n":{n},"temp":{n}.5,"note":null}}'.encode(), 1) for n in range(300)
    ]


async def test_a_capture_keeps_its_topics_and_leaves_out_retained_copies(tmp_path, broker):
    lines = [("a", 1, "old"), ("a", 0, "1"), ("b", 0, "ON")]
    records = [{"tst": 1, "topic": t, "retain": r, "payload": p} for t, r, p in lines]
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert await feed_and_receive(broker, 2, tmp_path / "c.jsonl") == [
        ("a", b"1", 1),
        ("b", b"ON", 1),
    ]


def test_a_rejection_is_reported_without_the_password(tmp_path):
    with Broker(tmp_path, login=("ana", "right")) as broker:
        url = broker.url.replace("//", "//ana:wrong@")
        result = subprocess.run(
            [*FEED, write_table(tmp_path, 1), url], capture_output=True, text=True
        )
    assert result.returncode == 1
    assert f"Cannot send to {broker.url}" in result.stderr
    assert "wrong" not in result.stderr


def test_the_rate_holds_and_a_stall_is_not_compensated(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("streamer.runtime.feeding.time.monotonic", lambda: now[0])
    sent_at = []
    for batch in limit_rate([[("t", b"")] * 3] * 2, rate=2):
        now[0] += batch.delay_seconds + (60 if len(sent_at) == 2 else 0)
        sent_at += [now[0]] * len(batch.messages)
    assert sent_at == pytest.approx([0, 0.5, 61, 61, 61.4, 61.9])
