"""Memory, disk space and disk writes under the feeds that cost the most of each. Linux only.

`python -m benchmarks.resources writes|one-off|spectrum|capped [OPTIONS]`.
"""

import argparse
import json
import os
import random
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import paho.mqtt.client as paho
import zmq

from streamer.runtime.memory_limit import compute_model_budget
from tests.support.brokers import MOSQUITTO, Broker
from tests.support.daemons import DaemonProcess, build_limit_variables
from tests.support.feeds import START
from tests.support.transports import bind_zmq_socket

MB = 1e6
QUIET = os.environ | {"STREAMER_LOG_LEVEL": "error"}


class DefaultMosquitto(Broker):
    def _build_mosquitto_command(self) -> list[str]:
        return [str(MOSQUITTO), "-p", str(self.port)]  # Without a config, it binds to loopback.


def read_process_counter(daemon: DaemonProcess, file: str, name: str) -> int:
    """Return the number after `name` in the daemon's `file` under /proc."""
    text = Path(f"/proc/{daemon.process.pid}/{file}").read_text()
    return int(re.findall(rf"^{name}:\s+(\d+)", text, re.MULTILINE)[0])


def measure_memory(daemon: DaemonProcess, name: str = "VmRSS") -> int:
    return 1024 * read_process_counter(daemon, "status", name)


def measure_directory(daemon: DaemonProcess) -> int:
    return sum(file.stat().st_size for file in daemon.state.iterdir())


def build_payload(rng: random.Random, field_count: int, **extra: float) -> bytes:
    readings = {f"sensor_{n}": round(rng.gauss(20, 1), 2) for n in range(field_count)}
    return json.dumps(extra | readings).encode()


def measure_writes(directory: Path, seconds: int, fields: int, protocol: str) -> None:
    """Publish 50 topics at 1 Hz and QoS 1, and print the bytes that the daemon writes."""
    rng, delays = random.Random(0), []
    with (
        DefaultMosquitto(directory) as broker,
        DaemonProcess(directory, broker.url, "--protocol", protocol, env=QUIET) as daemon,
    ):
        daemon.ready()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.connect(broker.host, broker.port)
        client.loop_start()
        start_time, sent = time.monotonic(), 0

        def publish_until(count: int) -> None:
            nonlocal sent
            while sent < count:
                time.sleep(max(0, start_time + sent / 50 - time.monotonic()))
                client.publish(f"plant/line/{sent % 50}", build_payload(rng, fields), qos=1)
                sent += 1

        def count_written_bytes() -> int:
            return read_process_counter(daemon, "io", "write_bytes")

        publish_until(50 * 20)  # Past the initial burst of commits.
        before = count_written_bytes()
        publish_until(50 * (20 + seconds))
        written = count_written_bytes() - before
        checkpoint_count = daemon.get_metric("streamer_checkpoints_total")
        for _ in range(20):
            publish_until(sent + rng.randrange(40, 60))
            publish_time = time.monotonic()
            daemon.wait_for_messages(sent)
            delays.append(time.monotonic() - publish_time)
        client.loop_stop()
    print(
        f"{written / seconds * 86_400 / 1e9:.2f} GB a day, with {checkpoint_count:.0f} checkpoints"
    )
    print(f"longest delay from a publish to the metrics: {max(delays):.2f} s")


class PushedDaemon:
    """A daemon that pulls from `sender`."""

    def __init__(self, daemon: DaemonProcess, sender: zmq.Socket[bytes]) -> None:
        self.daemon, self._sender, self.sent = daemon, sender, 0

    def push_messages(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Send `messages`, and wait until they are handled."""
        for topic, payload in messages:
            self._sender.send_multipart([topic.encode(), payload])
            self.sent += 1
        self.daemon.wait_for_messages(self.sent, seconds=1800)


@contextmanager
def start_pushed_daemon(directory: Path, **limits: int) -> Iterator[PushedDaemon]:
    directory.mkdir(exist_ok=True)
    env = QUIET | build_limit_variables(**limits)
    with (
        bind_zmq_socket(zmq.PUSH, sndtimeo=600_000) as (sender, port),
        DaemonProcess(directory, f"zmq+pull://127.0.0.1:{port}", env=env) as daemon,
    ):
        yield PushedDaemon(daemon.ready(), sender)


def measure_growth(directory: Path, stages: Iterable[Iterable[tuple[str, bytes]]]) -> None:
    """Print what the daemon has added to its memory and its directory after each of `stages`."""
    with start_pushed_daemon(directory) as pushed:
        daemon = pushed.daemon
        memory, disk = measure_memory(daemon), measure_directory(daemon)
        for messages in stages:
            pushed.push_messages(messages)
            print(
                f"{pushed.sent:>9,} messages: memory +{(measure_memory(daemon) - memory) / MB:.0f}"
                f" MB, disk +{(measure_directory(daemon) - disk) / MB:.0f} MB,"
                f" {daemon.get_metric('streamer_models'):.0f} models",
                flush=True,
            )
        assert daemon.stop() == 0
        print(f"after a stop: disk +{(measure_directory(daemon) - disk) / MB:.0f} MB")


def measure_one_off_topics(directory: Path, topics: int) -> None:
    rng = random.Random(0)

    def generate_messages(count: int) -> Iterator[tuple[str, bytes]]:
        for _ in range(count):
            yield f"rpc/response/{uuid.UUID(int=rng.getrandbits(128))}", build_payload(rng, 3)

    counts = [3000, topics // 10 - 3000, *[topics // 10] * 9]
    measure_growth(directory, map(generate_messages, counts))


def measure_spectra(directory: Path) -> None:
    rng = random.Random(0)
    spectra = ({"spectrum": [round(rng.random(), 2) for _ in range(900)]} for _ in range(80))
    messages = [(f"vibration/{n % 8}", json.dumps(s).encode()) for n, s in enumerate(spectra)]
    measure_growth(directory, [messages])


def measure_capped_run(directory: Path, streams: int, rounds: int, cap: int, kills: int) -> None:
    """Compare a daemon with the budget of a container of `cap` bytes with one that has none."""

    def build_round(number: int) -> list[tuple[str, bytes]]:
        rng = random.Random(number)
        return [
            (f"plant/{n}", build_payload(rng, 1, time=START + 60 * number)) for n in range(streams)
        ]

    with start_pushed_daemon(directory / "free", memory_bytes=1 << 40) as pushed:
        for number in range(rounds):
            pushed.push_messages(build_round(number))
        expected = pushed.daemon.summary()["streams"]
        print(f"without a cap: peak {measure_memory(pushed.daemon, 'VmHWM') / MB:.0f} MB")
    rng, peaks = random.Random(0), []
    with start_pushed_daemon(
        directory / "capped", memory_bytes=compute_model_budget(cap)
    ) as pushed:
        daemon = pushed.daemon
        for number in range(rounds):
            pushed.push_messages(build_round(number))
            while len(peaks) < kills * (number + 1) // rounds:
                # Alternately after a round, and at a random moment of the recovery.
                peaks.append(measure_memory(daemon, "VmHWM"))
                daemon.kill()
                daemon.start()
                time.sleep(rng.uniform(1, 5))
                if len(peaks) % 2 == 0:
                    daemon.ready()
            daemon.ready()
        actual = daemon.summary()["streams"]
        peaks.append(measure_memory(daemon, "VmHWM"))
        print(f"capped, {kills} kills: peak {max(peaks) / MB:.0f} MB of {cap / MB:.0f} MB")
        print(f"{len(actual):,} models, equal results: {actual == expected}")
        print(f"disk {measure_directory(daemon) / MB:.0f} MB")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for name, function, defaults in (
        ("writes", measure_writes, {"seconds": 3600, "fields": 3, "protocol": "auto"}),
        ("one-off", measure_one_off_topics, {"topics": 1_000_000}),
        ("spectrum", measure_spectra, {}),
        (
            "capped",
            measure_capped_run,
            {"streams": 10_000, "rounds": 10, "cap": 512_000_000, "kills": 10},
        ),
    ):
        command = commands.add_parser(name)
        command.set_defaults(function=function)
        for option, default in defaults.items():
            command.add_argument(f"--{option}", type=type(default), default=default)
    return parser.parse_args()


if __name__ == "__main__":
    arguments = vars(parse_arguments())
    with tempfile.TemporaryDirectory() as temporary_directory:
        arguments.pop("function")(Path(temporary_directory), **arguments)
