"""Do workers and bridges that are killed again and again lose or double anything?"""

import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched, chain, count
from pathlib import Path
from threading import Event

from confluent_kafka import Producer

from benchmarks.crashes import generate_rounds, publish_in_background
from tests.support.brokers import Broker
from tests.support.kafka import KafkaBroker
from tests.support.kafka_workers import BridgeProcess, WorkerGroup, build_records, replay_records
from tests.support.programs import wait_until

PARTITION_COUNT, KEY_COUNT, WINDOWED_KEY_COUNT = 12, 60, 10
PAUSE_SECONDS = 30


@contextmanager
def produce_in_background(
    kafka: KafkaBroker, build_batch: Callable[[int], list[dict]], interval_seconds: float
) -> Iterator[list[dict]]:
    """Send `build_batch(n)` every `interval_seconds`, and give the list of what was sent."""
    sent, stopped = [], Event()

    def send_batches() -> None:
        config = {"partitioner": "murmur2", "enable.idempotence": True}
        with Producer(kafka.client_config | config) as producer:
            for number in count():
                if stopped.wait(interval_seconds):
                    break
                for record in (batch := build_batch(number)):
                    producer.produce(**record)
                sent.extend(batch)
                producer.poll(0)

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send_batches)
        try:
            yield sent
        finally:
            stopped.set()
            sending.result()


def check_workers(kafka: KafkaBroker, directory: Path, kill_count: int, seed: int) -> None:
    """Kill three workers `kill_count` times, pause one, add one and remove one. Then compare."""
    topic, generator = kafka.create_topic(PARTITION_COUNT), random.Random(seed)
    windowed = {f"k{key}" for key in range(WINDOWED_KEY_COUNT)}
    config = directory / "streamer.toml"
    config.write_text("".join(f'[topics."{topic}/{key}"]\nevery = "5s"\n' for key in windowed))
    with WorkerGroup(kafka, directory, [topic], "--config", config) as group:
        with produce_in_background(
            kafka, lambda case: build_records(topic, KEY_COUNT, [case]), 0.1
        ) as sent:
            workers = [group.start_worker() for _ in range(3)]
            group.wait_until_balanced(PARTITION_COUNT)
            actions = ["kill"] * kill_count
            for quarter, action in ((3, "remove"), (2, "pause"), (1, "add")):
                actions.insert(quarter * kill_count // 4, action)
            for action in actions:
                time.sleep(generator.uniform(1, 14))
                worker = generator.choice(group.workers)
                if action == "pause":
                    group.wait_until_balanced(PARTITION_COUNT)
                    worker.process.send_signal(signal.SIGSTOP)
                    time.sleep(PAUSE_SECONDS)
                    worker.process.send_signal(signal.SIGCONT)
                elif action != "add":
                    group.stop_worker(
                        worker, signal.SIGKILL if action == "kill" else signal.SIGTERM
                    )
                if action in ("kill", "add"):
                    workers.append(group.start_worker())
        group.wait_until_balanced(PARTITION_COUNT)
        group.wait_for_messages(len(sent))
        actual = group.list_streams()
    expected = replay_records([r for r in sent if r["key"] in windowed], every="5s")
    expected += replay_records([r for r in sent if r["key"] not in windowed])
    expected.sort(key=lambda entry: entry["stream"])
    equal_count = sum(entry in actual for entry in expected)
    logs = "".join(worker.log_text for worker in workers)
    checkpoints = kafka.read_records(f"{group.name}-checkpoints")
    print(
        f"{kill_count} kills, a pause of {PAUSE_SECONDS} s, a worker added and one removed: "
        f"{len(sent):,} records, {logs.count('partition loaded')} loads of a partition, "
        f"{sum(record.key() == b'kafka#0' for record in checkpoints)} checkpoints in the topic, "
        f"{logs.count('Traceback')} tracebacks. "
        f"{equal_count} of {len(expected)} models equal a replay in every figure."
    )
    if actual != expected:
        sys.exit(1)


def check_bridge(kafka: KafkaBroker, directory: Path, kill_count: int, seed: int) -> None:
    """Kill a bridge from Mosquitto `kill_count` times, and compare each topic's messages.

    Half of the kills come at random, and half between a commit and its acknowledgements.
    """
    topic, generator = kafka.create_topic(PARTITION_COUNT), random.Random(seed)
    with (
        Broker(directory) as broker,
        BridgeProcess(directory, broker.url, f"{kafka.url}/{topic}") as bridge,
    ):
        rounds = (list(chain(*batch)) for batch in batched(generate_rounds(seed), 20, strict=True))
        with publish_in_background(broker, rounds) as sent:
            for _ in range(kill_count // 2):
                time.sleep(generator.uniform(0, 4))
                bridge.kill()
                bridge.crash_after_commit()
                bridge.start()
        wait_until(lambda: len(kafka.read_records(topic)) >= len(sent))
        bridge.stop()
    received = [(r.key().decode(), r.value().decode()) for r in kafka.read_records(topic)]
    is_equal = sorted(received, key=lambda m: m[0]) == sorted(sent, key=lambda m: m[0])
    print(
        f"{kill_count} kills: {len(sent):,} sent, {len(received):,} in Kafka, "
        f"{bridge.log_text.count('skipped redelivered')} times a redelivery was skipped. "
        f"Each topic's messages are {'equal and in order' if is_equal else 'DIFFERENT'}."
    )
    if not is_equal:
        sys.exit(1)
