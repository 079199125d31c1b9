"""Do memory and the journal stay flat? `python -m benchmarks.soak [--messages 10000000]`.

A ZeroMQ PUSH socket floods `streamer run`, so its queue is full throughout. 20 topics are in use
at a time, and each is replaced by a new one after 1,000 messages. One message in 100 is a status
word on a topic that never comes again. Streams count as silent after 5 seconds.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import zmq

from tests.support.daemons import DaemonProcess, build_limit_variables
from tests.support.transports import bind_zmq_socket

CONCURRENT_TOPICS = 20
MESSAGES_PER_TOPIC = 1000
MESSAGES_PER_STATUS = 100
PARTS, SAMPLES_PER_PART = 10, 20
GAUGES = {
    "memory MB": ("process_resident_memory_bytes", 1e6),
    "journal MB": ("streamer_journal_bytes", 1e6),
    "models": ("streamer_models", 1),
}
TOLERANCE = 1.15


def generate_messages(start: int, stop: int) -> Iterator[bytes]:
    for n in range(start, stop):
        if n % MESSAGES_PER_STATUS == MESSAGES_PER_STATUS - 1:
            yield b"status/%d online" % n
        else:
            round_index, topic_index = divmod(n - n // MESSAGES_PER_STATUS, CONCURRENT_TOPICS)
            generation = (
                round_index + topic_index * MESSAGES_PER_TOPIC // CONCURRENT_TOPICS
            ) // MESSAGES_PER_TOPIC
            yield b'plant/%d/%d {"heat":%d.5}' % (
                topic_index,
                generation,
                round_index * round_index % 101,
            )


def run_soak(directory: Path, messages: int) -> Iterator[dict[str, float]]:
    """The peak of each gauge in each tenth of the run."""
    step = messages // (PARTS * SAMPLES_PER_PART)
    env = os.environ | build_limit_variables(silent_after="5s") | {"STREAMER_LOG_LEVEL": "error"}
    with (
        bind_zmq_socket(zmq.PUSH, sndtimeo=600_000) as (sender, port),
        DaemonProcess(directory, f"zmq+pull://127.0.0.1:{port}", env=env) as daemon,
    ):
        daemon.ready()
        sent = 0
        for _ in range(PARTS):
            peaks = dict.fromkeys([*GAUGES, "log file MB"], 0.0)
            for _ in range(SAMPLES_PER_PART):
                for message in generate_messages(sent, sent := sent + step):
                    sender.send(message)
                text = daemon.fetch_page("/metrics")
                now = {
                    name: daemon.get_metric(metric_name, text) / unit
                    for name, (metric_name, unit) in GAUGES.items()
                }
                now["log file MB"] = (daemon.state / "state.db-wal").stat().st_size / 1e6
                peaks = {name: max(peak, now[name]) for name, peak in peaks.items()}
            yield {"sent": sent, **peaks}
        daemon.wait_for_messages(sent, seconds=600)
        assert daemon.get_metric("streamer_messages_total") == sent


def is_flat(parts: list[dict[str, float]], gauge: str) -> bool:
    peaks = [part[gauge] for part in parts]
    return max(peaks[PARTS // 2 :]) <= TOLERANCE * max(peaks[: PARTS // 2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000)
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for row in run_soak(Path(temporary_directory), parser.parse_args().messages):
            print("  ".join(f"{name} {peak:<10,.0f}" for name, peak in row.items()), flush=True)
            rows.append(row)
        print(f"store MB {Path(temporary_directory, 'state/state.db').stat().st_size / 1e6:,.0f}")
    flat = is_flat(rows, "memory MB") and is_flat(rows, "journal MB")
    print("flat" if flat else f"not flat: the second half peaks over {TOLERANCE} times the first")
    sys.exit(not flat)
