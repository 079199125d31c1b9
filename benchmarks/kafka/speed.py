"""A worker's failover time, and its CPU time for each message against the ZeroMQ daemon's."""

import signal
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.kafka.kills import PARTITION_COUNT, produce_in_background
from benchmarks.sets import print_header, print_row
from benchmarks.speed.harness import run_daemon
from benchmarks.speed.live import SETUP_MESSAGES
from benchmarks.speed.messages import Feed
from benchmarks.speed.sides import OURS
from tests.support.daemons import DaemonProcess
from tests.support.kafka import KafkaBroker
from tests.support.kafka_workers import WorkerGroup

WARM_CASES = 100
"""Of each stream, before the kill."""


def _convert_messages(topic: str, messages: list[tuple[bytes, bytes]]) -> list[dict]:
    return [{"topic": topic, "key": key, "value": payload} for key, payload in messages]


def report_failover(kafka: KafkaBroker, directory: Path, stream_count: int) -> None:
    """Kill one of two workers, which has about `stream_count` streams, while each sends at 1 Hz."""
    topic, total = kafka.create_topic(PARTITION_COUNT), 2 * stream_count
    feed = Feed("", stream_count=total)
    records = _convert_messages(topic, feed.build_messages((WARM_CASES + 300) * total))
    warm, live, size = records[: WARM_CASES * total], records[WARM_CASES * total :], total // 10
    with WorkerGroup(kafka, directory, [topic], "--target", feed.target) as group:
        kafka.send_records(warm)
        first = group.start_worker()
        group.wait_for_messages(len(warm))
        group.start_worker()  # The rebalance writes the checkpoints that the failover reads.
        group.wait_until_balanced(PARTITION_COUNT)
        with produce_in_background(kafka, lambda n: live[n * size :][:size], 0.1) as sent:
            time.sleep(5)
            (second,) = set(group.workers) - {first}
            moved_count = len(second.summary()["streams"])
            state_bytes = second.get_metric("streamer_model_memory_bytes")
            group.stop_worker(second, signal.SIGKILL)
            start_time, start_cpu = time.monotonic(), _sum_cpu_seconds(group)
            # Live means that it has handled all that had been sent a second ago.
            while len(warm) + len(sent) - total > first.get_metric("streamer_messages_total"):
                time.sleep(0.5)
            seconds, cpu = time.monotonic() - start_time, _sum_cpu_seconds(group) - start_cpu
        assert len(first.summary()["streams"]) == total
    print(
        f"{moved_count:,} streams ({state_bytes / 1e6:.0f} MB) were live after {seconds:.1f} s, "
        f"in which the successor used {cpu:.1f} CPU seconds."
    )


def _sum_cpu_seconds(group: WorkerGroup) -> float:
    return sum(sum(psutil.Process(w.process.pid).cpu_times()[:2]) for w in group.workers)


def _wait_until_idle(group: WorkerGroup) -> float:
    """Return the CPU seconds of the workers once they are idle. Scraping would add to them."""
    while True:
        before = _sum_cpu_seconds(group)
        time.sleep(0.5)
        if (after := _sum_cpu_seconds(group)) - before < 0.025 * len(group.workers):
            return after


def report_throughput(
    kafka: KafkaBroker, directory: Path, stream_count: int, turns: int, burst: int
) -> None:
    """Send `turns` bursts of `burst` messages to the ZeroMQ daemon, one worker and four in turn."""
    feed = Feed("", stream_count=stream_count)
    setup_count = SETUP_MESSAGES * stream_count
    messages = feed.build_messages(setup_count + turns * burst)
    with ExitStack() as stack:
        daemon, groups = stack.enter_context(run_daemon(OURS, "ZeroMQ", feed.target)), {}
        for worker_count in (1, 4):
            topic, options = kafka.create_topic(PARTITION_COUNT), ("--target", feed.target)
            group = WorkerGroup(kafka, directory, [topic], *options, process_class=DaemonProcess)
            groups[topic] = stack.enter_context(group)
            for _ in range(worker_count):
                group.start_worker()
        for group in groups.values():
            group.wait_until_balanced(PARTITION_COUNT)
        seconds = [0.0, 0.0, 0.0]
        for start, end in pairwise([0, *range(setup_count, len(messages) + 1, burst)]):
            before = daemon.get_cpu_seconds()
            for message in messages[start:end]:
                daemon.send(message)
            used = [daemon.wait_until_idle() - before]
            for topic, group in groups.items():
                records, before = (
                    _convert_messages(topic, messages[start:end]),
                    _sum_cpu_seconds(group),
                )
                kafka.send_records(records)
                after = _wait_until_idle(group)
                while group.get_metric("streamer_messages_total") < end:
                    after = _wait_until_idle(group)
                used.append(after - before)
            seconds = [
                total + part * bool(start) for total, part in zip(seconds, used, strict=True)
            ]
        checkpoints = [int(g.get_metric("streamer_checkpoints_total")) for g in groups.values()]
    print_header("", "messages a CPU second", "µs a message", "against ZeroMQ", "checkpoints")
    names = ("ZeroMQ daemon", "one worker", "four workers")
    for name, used, count in zip(names, seconds, ["", *checkpoints], strict=True):
        rate = turns * burst / used
        print_row(name, f"{rate:,.0f}", f"{1e6 / rate:.1f}", f"{seconds[0] / used:.0%}", str(count))
    print(
        f"CPU for each message grows by {seconds[2] / seconds[1] - 1:.0%} from one worker to four."
    )
