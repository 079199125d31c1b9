"""A consumer group of `streamer run kafka://` processes, and a feed for it."""

import itertools
import json
import math
import random
import re
import signal
from contextlib import ExitStack
from pathlib import Path

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from tests.support.daemons import ForkedDaemon
from tests.support.forking import Fork
from tests.support.programs import wait_until

QUICK_FAILOVER = (
    "--kafka-option=session.timeout.ms=2000",
    "--kafka-option=heartbeat.interval.ms=200",
)


class WorkerGroup(ExitStack):
    """Its workers read `topics` of the broker `kafka`, and are killed on exit."""

    def __init__(self, kafka, directory, topics, *arguments, process_class=ForkedDaemon, env=None):
        super().__init__()
        self.name, self.workers = f"{topics[0]}-group", []
        self._directory, self._process_class, self._env = Path(directory), process_class, env
        self._numbers = itertools.count()
        self.source = (kafka.url, "--group", self.name, *(f"--topic={name}" for name in topics))
        self._arguments = arguments

    def start_worker(self, *arguments):
        (directory := self._directory / f"{self.name}-{next(self._numbers)}").mkdir()
        arguments = (*self.source, *self._arguments, *arguments)
        worker = self._process_class(directory, *arguments, env=self._env)
        self.workers.append(self.enter_context(worker))
        return worker

    def stop_worker(self, worker, *signal_number):
        self.workers.remove(worker)
        return worker.stop(*signal_number)

    def list_owners(self):
        """Return the partition numbers of each worker."""
        pattern = r'\nstreamer_consumer_lag_records\{partition="(\d+)"'
        return [list(map(int, re.findall(pattern, w.fetch_page("/metrics")))) for w in self.workers]

    def wait_until_balanced(self, partition_count):
        def is_balanced():
            counts = list(map(len, owners := self.list_owners()))
            is_complete = sorted(itertools.chain(*owners)) == list(range(partition_count))
            return is_complete and max(counts) - min(counts) <= 1

        wait_until(is_balanced)

    def get_metric(self, name):
        return sum(worker.get_metric(name) for worker in self.workers)

    def wait_for_messages(self, count, seconds=180):
        wait_until(lambda: self.get_metric("streamer_messages_total") == count, seconds)

    def list_streams(self):
        streams = [entry for worker in self.workers for entry in worker.summary()["streams"]]
        return sorted(streams, key=lambda entry: entry["stream"])


class BridgeProcess(ForkedDaemon):
    """`streamer bridge ARGUMENTS`. It starts when its source is connected."""

    def start(self, module="streamer"):
        (log := self.state.with_name("daemon.log")).touch()
        count = self.log_text.count("source connected")
        arguments = ["bridge", "--state", str(self.state), *self.arguments]
        self.process = Fork(module, arguments, log, self.env)
        wait_until(lambda: self.log_text.count("source connected") > count or not self.is_running)
        return self

    def crash_after_commit(self):
        """Start it, and return once it has been killed with a commit unacknowledged."""
        assert self.start("tests.support.crashing_bridge").process.wait(120) == -signal.SIGKILL


def build_records(topic, key_count, cases, start_time=1.7e9):
    """Return, for `send_records`, a reading of each key for each of `cases`, a second apart."""
    return [
        {
            "topic": topic,
            "key": f"k{key}",
            "value": json.dumps(
                {
                    "x": math.sin(case / (2 + key % 7)),
                    "y": random.Random(case * key_count + key).gauss(case % 5, 1),
                }
            ),
            "timestamp": int(1000 * (start_time + case)),
        }
        for case in cases
        for key in range(key_count)
    ]


def replay_records(records, **options):
    """Return the summary entries that one pipeline with the stream `options` gives `records`."""
    pipeline = Pipeline(Settings(defaults=StreamOptions(**options)))
    pipeline.process_envelopes(
        [
            Envelope("", f"{r['topic']}/{r['key']}", r["timestamp"] / 1000, 0, r["value"].encode())
            for r in records
        ]
    )
    return json.loads(json.dumps(summarize_pipeline(pipeline)["streams"]))
