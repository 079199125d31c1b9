"""Runs one side's daemon in a subprocess, connected to a sender."""

import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import psutil
import zmq

from benchmarks.speed.sides import PEER, Side
from tests.support.brokers import Broker, find_free_port
from tests.support.programs import fetch_text, wait_until

Send = Callable[[tuple[bytes, bytes]], object]
TRANSPORTS = ("ZeroMQ", "MQTT")
STARTUP_TIMEOUT_SECONDS = 300
"""Includes compiling the engine."""
SEND_TIMEOUT_SECONDS = 120
_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
"""MQTT 3.1.1, a clean session, no keepalive and no client id."""


@dataclass
class RunningDaemon:
    """A running daemon: its process, its HTTP URL, and a function that sends it a message."""

    process: psutil.Process
    url: str
    send: Send
    startup_seconds: float

    def get_cpu_seconds(self) -> float:
        """Return the user and system CPU seconds of all its threads."""
        return float(sum(self.process.cpu_times()[:2]))

    def get_memory_megabytes(self) -> float:
        """Return its resident memory in megabytes."""
        return float(self.process.memory_info().rss / 1e6)

    def get_message_count(self) -> float:
        """Return the number of messages that it has handled, from /metrics."""
        match = re.search(
            r"^streamer_messages_total\S* (\S+)", fetch_text(f"{self.url}/metrics"), re.M
        )
        return float(match[1]) if match else 0.0

    def wait_until_idle(self) -> float:
        """Wait until it is idle, and return its CPU seconds. Polling /metrics would add to them."""
        while True:
            before = self.get_cpu_seconds()
            time.sleep(0.5)
            if (cpu := self.get_cpu_seconds()) - before < 0.015:
                return cpu


@contextmanager
def open_zeromq_sender(_: str) -> Iterator[tuple[str, Send]]:
    """Yield the URL of a PUSH socket on loopback, and the function that sends on it."""
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.linger, socket.sndtimeo = 0, 1000 * SEND_TIMEOUT_SECONDS
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        yield f"zmq+pull://127.0.0.1:{port}", socket.send_multipart


def _encode_remaining_length(length: int) -> bytes:
    rest, low = divmod(length, 0x80)
    return bytes([low | 0x80]) + _encode_remaining_length(rest) if rest else bytes([low])


@contextmanager
def _open_mqtt_sender(directory: str) -> Iterator[tuple[str, Send]]:
    """Start a broker and encode packets directly: a Python client is slower than the daemon."""
    with (
        Broker(directory) as broker,
        socket.create_connection((broker.host, broker.port)) as connection,
    ):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(_CONNECT)
        packet_ids = cycle(range(1, 0x10000))

        def send_message(message: tuple[bytes, bytes]) -> None:
            topic, payload = message
            body = len(topic).to_bytes(2) + topic + next(packet_ids).to_bytes(2) + payload
            connection.sendall(b"\x32" + _encode_remaining_length(len(body)) + body)

        def discard_acks() -> None:
            while connection.recv(1 << 20):
                time.sleep(0.01)

        ack_reader = Thread(target=discard_acks)
        ack_reader.start()
        yield broker.url, send_message
        connection.shutdown(socket.SHUT_RDWR)
        ack_reader.join()


@contextmanager
def run_daemon(side: Side, transport: str, target: str | None) -> Iterator[RunningDaemon]:
    """Run the daemon of `side` on `transport`, predicting `target` (None for every field).

    Streamer runs with its defaults, including the journal.
    """
    with ExitStack() as stack:
        directory, port = stack.enter_context(TemporaryDirectory()), find_free_port()
        source, send = stack.enter_context(
            (_open_mqtt_sender if transport == "MQTT" else open_zeromq_sender)(directory)
        )
        if side != PEER:
            command = ["-m", "streamer", "run", source, "--listen", f"127.0.0.1:{port}"]
            command += ["--state", f"{directory}/state", *(["--target", target] if target else [])]
        else:
            peer = str(Path(__file__).with_name("peer.py"))
            command = [peer, source, str(port), *([target] if target else [])]
        start_time, url = time.perf_counter(), f"http://127.0.0.1:{port}"
        process = side.start_python(*command, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.kill)
        wait_until(lambda: fetch_text(f"{url}/readyz"), STARTUP_TIMEOUT_SECONDS)
        yield RunningDaemon(
            psutil.Process(process.pid), url, send, time.perf_counter() - start_time
        )
