"""Daemon benchmarks: maximum throughput, steady load and startup time."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.sets import print_header, print_row
from benchmarks.speed.harness import RunningDaemon, run_daemon
from benchmarks.speed.messages import FEEDS, Feed
from benchmarks.speed.sides import OURS, PEER, Side

STEADY_RATE = 1000
SETUP_MESSAGES = 10
"""For each stream. By then it has its models and its monitors."""


class ThroughputResult(NamedTuple):
    """One side's measurements on one feed. `rate` is in messages per CPU second."""

    rate: float
    setup_seconds: float
    """CPU time for the first SETUP_MESSAGES of every stream."""
    megabytes: float
    scrape_seconds: float


def measure_throughput(
    sides: list[Side], transport: str, feed: Feed, turns: int, burst: int
) -> list[ThroughputResult]:
    """Send `turns` bursts of `burst` messages of `feed` over `transport` to each of `sides`.

    The sides alternate, so that background load affects them equally. The CPU time includes
    checkpoints, and each stream's first messages.
    """
    setup_count = SETUP_MESSAGES * feed.stream_count
    messages = feed.build_messages(setup_count + turns * burst)
    edges = [0, *range(setup_count, len(messages) + 1, burst)]
    with ExitStack() as stack:
        daemons = [stack.enter_context(run_daemon(side, transport, feed.target)) for side in sides]
        used = [[daemon.get_cpu_seconds()] for daemon in daemons]
        for start, end in pairwise(edges):
            for daemon, samples in zip(daemons, used, strict=True):
                for message in messages[start:end]:
                    daemon.send(message)
                samples.append(daemon.wait_until_idle())
        results = []
        for daemon, (ready, after_setup, *_, done) in zip(daemons, used, strict=True):
            start_time = time.perf_counter()
            if (handled := daemon.get_message_count()) != len(messages):
                raise RuntimeError(f"{handled:,.0f} of {len(messages):,} messages were handled")
            scrape = time.perf_counter() - start_time
            rate = len(messages) / (done - ready)
            results.append(
                ThroughputResult(rate, after_setup - ready, daemon.get_memory_megabytes(), scrape)
            )
        return results


def report_throughput(
    sides: list[Side], transport: str, feeds: list[Feed], turns: int, burst: int
) -> None:
    """Print the throughput of `sides`, ours first, on each of `feeds` over `transport`.

    Each side receives `turns` bursts of `burst` messages, adjusted for the feed's size.
    """
    names = [side.name for side in sides]
    ratios = (f"over the {name}" for name in names[1:])
    figures = (f"{figure}, {' / '.join(names)}" for figure in ("setup", "MB", "scrape"))
    print_header(transport, *names, *ratios, *figures)
    for feed in feeds:
        is_wide = feed.all_targets or feed.field_count > 9
        size = burst // 4 if is_wide else max(burst, 10 * feed.stream_count)
        results = measure_throughput(sides, transport, feed, turns, size)
        print_row(
            feed.name,
            *(f"{result.rate:,.0f}" for result in results),
            *(f"{results[0].rate / other.rate:.2f}" for other in results[1:]),
            " / ".join(f"{result.setup_seconds:.1f}" for result in results) + " s",
            " / ".join(f"{result.megabytes:,.0f}" for result in results),
            " / ".join(f"{result.scrape_seconds * 1000:,.0f}" for result in results) + " ms",
        )


def send_at_fixed_rate(daemon: RunningDaemon, messages: list[tuple[bytes, bytes]]) -> list[float]:
    """Send `messages` to `daemon` at STEADY_RATE per second, and return the send times."""
    start_time, sent = time.perf_counter(), []
    for count, message in enumerate(messages):
        time.sleep(max(start_time + count / STEADY_RATE - time.perf_counter(), 0))
        sent.append(time.perf_counter())
        daemon.send(message)
    return sent


def measure_latencies(daemon: RunningDaemon, messages: list[tuple[bytes, bytes]]) -> np.ndarray:
    """Return the seconds from sending each of `messages` until `daemon` exports it."""
    initial_count, counts, times = daemon.get_message_count(), [0.0], [0.0]
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send_at_fixed_rate, daemon, messages)
        while counts[-1] < len(messages):
            counts.append(daemon.get_message_count() - initial_count)
            times.append(time.perf_counter())
            time.sleep(0.002)
    return np.array(times)[np.searchsorted(counts, np.arange(len(messages)) + 1)] - sending.result()


def report_steady_load(transport: str, seconds: int) -> None:
    """Print CPU use and latency at STEADY_RATE over `transport`, for `seconds` per phase."""
    feed, count = FEEDS[0], seconds * STEADY_RATE
    messages = feed.build_messages(3 * count)
    print_header(transport, "CPU at 1,000 a second", "CPU when idle", "median delay", "99th")
    for side in (OURS, PEER):
        with run_daemon(side, transport, feed.target) as daemon:
            send_at_fixed_rate(daemon, messages[:1000])
            before = daemon.get_cpu_seconds()
            send_at_fixed_rate(daemon, messages[1000 : 1000 + count])
            busy = daemon.get_cpu_seconds() - before
            daemon.wait_until_idle()
            latencies = np.percentile(
                measure_latencies(daemon, messages[1000 + count :][:count]), [50, 99]
            )
            before = daemon.get_cpu_seconds()
            time.sleep(seconds)
            idle = daemon.get_cpu_seconds() - before
        fractions = (f"{used / seconds:.1%}" for used in (busy, idle))
        print_row(side.name, *fractions, *(f"{latency * 1000:.0f} ms" for latency in latencies))


def report_startup() -> None:
    """Print the seconds until each daemon is ready."""
    print_header("start", "seconds until ready")
    with TemporaryDirectory() as cache, patch.dict(os.environ, STREAMER_CACHE=cache):
        for name, side in (("ours, the first", OURS), ("ours, later", OURS), ("peer", PEER)):
            with run_daemon(side, "ZeroMQ", None) as daemon:
                print_row(name, f"{daemon.startup_seconds:.1f}")
