"""How long a restart takes, and whether a checkpoint stalls a scrape.

`python -m benchmarks.restart [--streams 10000] [--rounds 100]`. Each round sends one message to
each stream. A start is timed from the launch of the process to a 200 from /readyz.
"""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import zmq

from tests.support.daemons import DaemonProcess
from tests.support.transports import bind_zmq_socket

REPEATS = 3
ROUNDS_PER_BATCH = 3


def time_start(daemon: DaemonProcess) -> float:
    start_time = time.perf_counter()
    daemon.start().ready()
    return time.perf_counter() - start_time


def time_restart(daemon: DaemonProcess) -> float:
    """The median of a few, each after a clean stop."""
    seconds = []
    for _ in range(REPEATS):
        assert daemon.stop() == 0
        seconds.append(time_start(daemon))
    return statistics.median(seconds)


def time_scrape(daemon: DaemonProcess) -> tuple[float, str]:
    start_time = time.perf_counter()
    text = daemon.fetch_page("/metrics")
    return time.perf_counter() - start_time, text


def time_slowest_scrape(daemon: DaemonProcess, stop_requested: Event) -> float:
    slowest = 0.0
    while not stop_requested.wait(0.25):
        slowest = max(slowest, time_scrape(daemon)[0])
    return slowest


def run_benchmark(directory: Path, streams: int, rounds: int) -> None:
    env = os.environ | {"STREAMER_LOG_LEVEL": "error"}
    with (
        bind_zmq_socket(zmq.PUSH, sndtimeo=600_000) as (sender, port),
        DaemonProcess(directory, f"zmq+pull://127.0.0.1:{port}", env=env) as daemon,
        ThreadPoolExecutor(1) as scraper,
    ):
        sent = 0

        def send_rounds(count: int) -> None:
            nonlocal sent
            for n in range(sent, sent := sent + count * streams):
                sender.send(b"plant/%d %d.5" % (n % streams, (n // streams) ** 2 % 101))
            daemon.wait_for_messages(sent, seconds=600)

        def print_result(name: str, seconds: float) -> None:
            assert daemon.get_metric("streamer_cases_total") == sent
            print(f"{name:36} {seconds:6.2f} s, {seconds / empty:.1f} times empty", flush=True)

        empty = time_restart(daemon.ready())
        print_result("restart, empty", empty)
        send_rounds(rounds)
        print_result("restart after a clean stop", time_restart(daemon))
        idle = statistics.median(time_scrape(daemon)[0] for _ in range(5))

        stop_requested, batches = Event(), []
        slowest = scraper.submit(time_slowest_scrape, daemon, stop_requested)
        try:
            while (checkpoints := daemon.get_metric("streamer_checkpoints_total")) < 2:
                batches.append(checkpoints)
                send_rounds(ROUNDS_PER_BATCH)
        finally:
            stop_requested.set()
        print(f"{'scrape, idle':36} {idle:6.2f} s")
        print(f"{'slowest scrape across 2 checkpoints':36} {slowest.result():6.2f} s", flush=True)

        # The worst moment for a crash is just before the next checkpoint is due.
        send_rounds(int(0.8 * ROUNDS_PER_BATCH * batches.count(1)))
        journal = daemon.get_metric("streamer_journal_bytes") / 1e6
        daemon.kill()
        print_result(f"restart after a kill, {journal:.0f} MB to redo", time_start(daemon))
        memory = daemon.get_metric("process_resident_memory_bytes") / 1e6
        size = (daemon.state / "state.db").stat().st_size / 1e6
        print(f"memory {memory:,.0f} MB, store {size:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=100)
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmark(Path(temporary_directory), **vars(parser.parse_args()))
