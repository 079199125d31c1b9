"""Small built-up feeds, and what a pipeline makes of them."""

import csv
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec

from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import TICK, Envelope
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.pipelines import open_pipeline

START = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def build_settings(limits=None, **options):
    return Settings(
        defaults=msgspec.convert(options, StreamOptions), limits=Limits(**(limits or {}))
    )


def build_message(payload, topic="t", at=START, flags=0, source="s"):
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return Envelope(source, topic, at, flags, payload)


def build_tick(at):
    return Envelope("", "", at, TICK, b"")


def build_envelopes(messages):
    """Payloads, (topic, payload) pairs or envelopes. The first two arrive ten seconds apart."""
    built = []
    for index, entry in enumerate(messages):
        if not isinstance(entry, Envelope):
            topic, payload = entry if isinstance(entry, tuple) else ("t", entry)
            entry = build_message(payload, topic, START + 10 * index)
        built.append(entry)
    return built


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Replay:
    def __init__(self, messages, settings=None, **options):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "predictions.csv")
            settings = settings or build_settings(**options)
            self.pipeline = open_pipeline(msgspec.structs.replace(settings, predictions=str(path)))
            self.pipeline.process_envelopes(build_envelopes(messages))
            self.pipeline.finish_input()
            self.rows = read_rows(path)
        self.summary = summarize_pipeline(self.pipeline)
        self.rejected = self.summary["rejected"]

    def get_column(self, name):
        return [row[name] for row in self.rows]

    @property
    def series(self):
        """The actual values of each stream and target: numbers as floats, classes as text."""
        classes = {
            (t.stream.name, t.target)
            for t in self.pipeline.get_target_models()
            if t.labels is not None
        }
        found = defaultdict(list)
        for row in self.rows:
            name = row["stream"], row["target"]
            found[name].append(row["actual"] if name in classes else float(row["actual"]))
        return dict(found)

    @property
    def values(self):
        """The only series."""
        (only,) = self.series.values()
        return only


class MemoryCheckpointStore:
    def __init__(self):
        self.blobs = {}
        self.staged = {}
        self.aside = []

    def get(self, key):
        return self.staged.get(key, self.blobs.get(key)) or None

    def stage_blobs(self, blobs):
        self.staged |= blobs

    def discard_uncommitted(self):
        self.staged = {}

    def measure_size(self):
        return sum(map(len, self.blobs.values()))

    def quarantine_blob(self, key, data, reason):
        self.aside.append((key, data, reason))

    def save(self, pipeline):
        self.blobs |= self.staged | dict(pipeline.iterate_changes())
        self.staged = {}
