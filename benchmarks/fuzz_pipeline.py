"""Seeded fuzzing of the state loader, and of the payload parsers through the pipeline.

`NUMBA_BOUNDSCHECK=1 STREAMER_CACHE=DIR python -m benchmarks.fuzz_pipeline state|payloads`.
DIR must be a cache of its own, since numba would load code that was compiled without the checks.
Each case is a function of its seed. A case that runs for a minute ends the process with its stack.
"""

import argparse
import faulthandler
import gzip
import json
import math
import random
import sqlite3
import struct
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from structlog.testing import capture_logs

from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.core.health import Health
from streamer.outputs.callbacks import CallbackOutput
from streamer.pipeline.migration import migrate_blob
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.summary import render_summary
from streamer.reporting.views import build_stream_view, render_overview
from streamer.runtime.pipelines import open_pipeline
from tests.streamer.pipeline.test_bad_input import OPTIONS
from tests.streamer.pipeline.test_checkpoints import EVERYTHING, build_feed_with_every_feature
from tests.support import sparkplug
from tests.support.feeds import START, MemoryCheckpointStore, build_message, build_tick

FIXTURES = Path(__file__).parents[1] / "tests/fixtures/format-1"
HANG_SECONDS = 60
INTEGERS = [0, 1, -1, 2, 31, 32, 33, 255, 1000, 4097, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 5e-324, 1e18, 1e308, -1e308, math.inf, -math.inf, math.nan, START]
TEXTS = [
    "",
    "a",
    "v",
    "value",
    "time",
    "ON",
    "1",
    "words",
    "switch",
    "1e999",
    "5 kW",
    "\0",
    "x" * 1100,
]
TOKENS = [b"{", b"}", b"[", b"]", b'"', b",", b"\n", b" ", b"=", b"\\", b"NaN", b"9" * 30, b"\xff"]
DOCUMENTS: list[Any] = [
    {"ts": START, "v": 1.5, "y": "a", "p": {"a": 0.3, "b": 0.7}, "n": 1, "on": True},
    {"time": "2027-01-15T08:00:00+01:00", "v": "21.5 kW", "y": 2, "p": 2.5, "n": "k"},
    {"date": "15/01/2027", "time": "08:00", "nested": {"v": [1, 2, {"y": None}]}},
    [{"bn": "d:", "bt": START, "n": "v", "u": "Cel", "v": 1}, {"n": "y", "t": 5, "vb": True}],
    {"name": "cpu", "tags": {"host": "a"}, "fields": {"v": 1}, "timestamp": START},
    {"readings": [{"ts": START, "v": 1}, {"ts": START + 1, "v": 2}], "n": 3},
    {"ts": [START, START + 1], "v": [1, 2], "items": [{"name": "y", "value": 1}]},
    {"spectrum": list(range(20)), "v": 1},
]
LINES = [
    b"21.5",
    b"ON",
    b'm,t=a v=1i,y="a",p=0.5 1800000000000000000',
    b"1800000000,2.5",
    b"v=1 y=2",
]


def mutate_bytes(rng: random.Random, data: bytes) -> bytes:
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([0, 1, 1, 4, 20, len(data)])
    pieces = [rng.randbytes(rng.randrange(3)), rng.choice(TOKENS), data[start:end] * 2]
    return data[:start] + rng.choice(pieces) + data[end:]


def mutate_blob(rng: random.Random, data: bytes) -> bytes:
    """Mutate the document or the array in `data`. A trailing checksum stays valid."""
    has_checksum = len(data) > 4 and crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    try:
        document = msgspec.msgpack.decode(data[:-4] if has_checksum else data)
    except ValueError, msgspec.DecodeError:
        if len(data) < 8 or rng.random() < 0.05:
            return mutate_bytes(rng, data)
        array = bytearray(data)
        for _ in range(rng.choice([1, 1, 4, 16])):
            code, value = rng.choice([("<q", rng.choice(INTEGERS)), ("<d", rng.choice(FLOATS))])
            struct.pack_into(code, array, 8 * rng.randrange(len(data) // 8), value)
        return bytes(array)
    body = msgspec.msgpack.encode(mutate_value(rng, document))
    return body + crc32(body).to_bytes(4, "little") * has_checksum


def mutate_value(rng: random.Random, value: Any) -> Any:
    """Return a copy of `value` with one part changed, usually to another value of its type."""
    if rng.random() < 0.02:
        return rng.choice([None, True, [], {}, [value], *INTEGERS[:3], *FLOATS[:3], "a"])
    if isinstance(value, dict | list) and value:
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        weights = [len(msgspec.msgpack.encode(item)) ** 0.35 for _, item in items]
        (index,) = rng.choices(range(len(items)), weights)
        key, item = items[index]
        items[index : index + 1] = rng.choices(
            [[(key, mutate_value(rng, item))], [], [(key, item), (rng.choice(TEXTS), item)]],
            [18, 1, 1],
        )[0]
        return dict(items) if isinstance(value, dict) else [item for _, item in items]
    if isinstance(value, bytes):
        return mutate_blob(rng, value)
    choices = {bool: [not value], int: INTEGERS, float: FLOATS, str: TEXTS}
    return rng.choice(choices.get(type(value), [*INTEGERS[:3], "a", ["a"], {"a": 1}]))


def exercise_pipeline(settings: Settings, store: Any, feed: list[Envelope]) -> Pipeline:
    """Do what a daemon does with `store`: load it, process `feed`, report, and save."""
    pipeline = open_pipeline(settings, store)
    pipeline.defer_new_streams(True)
    pipeline.add_output(CallbackOutput(msgspec.json.encode, msgspec.json.encode))
    while pipeline.load_streams():
        pass
    for envelopes in ([], feed):
        pipeline.process_envelopes(envelopes)
        snapshot = take_snapshot(pipeline)
        b"".join(render_metrics(snapshot, Health()))
        views = [build_stream_view(pipeline, m, START) for m in pipeline.get_target_models()[:3]]
        msgspec.json.encode([render_summary(snapshot), render_overview(snapshot, START), views])
    store.save(pipeline)
    return pipeline


@cache
def build_corpus(is_format_1: bool) -> tuple[Settings, dict[str, bytes], list[Envelope]]:
    """Return settings, the blobs of a checkpoint under them, and the messages that follow it."""
    if not is_format_1:
        feed, store = build_feed_with_every_feature(), MemoryCheckpointStore()
        exercise_pipeline(EVERYTHING, store, feed[: len(feed) // 2])
        return EVERYTHING, store.blobs, feed[len(feed) // 2 :][:300]
    with closing(sqlite3.connect(":memory:")) as connection:
        image = bytearray(gzip.decompress((FIXTURES / "state.db.gz").read_bytes()))
        image[18:20] = b"\1\1"  # A database in memory cannot be in WAL mode.
        connection.deserialize(image)
        blobs = dict(connection.execute("SELECT key, data FROM blobs ORDER BY generation DESC"))
    messages = gzip.decompress((FIXTURES / "messages.msgpack.gz").read_bytes())
    feed = msgspec.msgpack.decode(messages, type=list[Envelope])[:300]
    return load_settings(FIXTURES / "config.toml", {}, {}), blobs, feed


def fuzz_state(seed: int) -> str:
    """Mutate one blob of a checkpoint, and run a pipeline on it. Return the outcome."""
    rng = random.Random(seed)
    is_format_1 = rng.random() < 0.25
    settings, blobs, feed = build_corpus(is_format_1)
    key, store = rng.choice(sorted(blobs)), MemoryCheckpointStore()
    if key.startswith("stream/"):  # The other streams would only take time.
        blobs = {name: blobs[name] for name in (key, "pipeline", "joins") if name in blobs}
        prefix = key.removeprefix("stream/")[:4]
        feed = [e for e in feed if e.topic.startswith(prefix) or not e.topic]
    store.blobs = blobs | {key: mutate_blob(rng, blobs[key])}
    for name in blobs if is_format_1 else ():
        with suppress(ValueError):
            store.blobs[name] = migrate_blob(name, store.blobs[name])
    try:
        exercise_pipeline(settings, store, feed)
    except InputError:
        return "refused"
    is_unreadable = any(name == key and "cannot be read" in why for name, _, why in store.aside)
    return "quarantined" if is_unreadable else "loaded"


def build_payload(rng: random.Random, format_name: str, template: int) -> bytes:
    document = DOCUMENTS[template % len(DOCUMENTS)]
    for _ in range(rng.randrange(4)):
        document = mutate_value(rng, document)
    if format_name == "sparkplug":
        value, name = rng.choice([*FLOATS, *INTEGERS[:2]]), rng.choice([None, *TEXTS])
        metric = sparkplug.encode_metric(value, name, rng.randrange(3), rng.randrange(24))
        payload = sparkplug.encode_payload(START + rng.randrange(100), metric)
    elif format_name == "msgpack":
        payload = msgspec.msgpack.encode(document)
    elif format_name == "csv" or template >= len(DOCUMENTS):
        payload = rng.choice(LINES)
    else:
        payload = json.dumps(document).encode()
    for _ in range(rng.choice([0, 0, 1, 3])):
        payload = mutate_bytes(rng, payload)
    return payload  # type: ignore[no-any-return]


def fuzz_payloads(seed: int) -> str:
    """Pass 100 mutated payloads through a pipeline, across a restart. Return the outcome."""
    rng = random.Random(seed)
    options, template = rng.choice(OPTIONS), rng.randrange(len(DOCUMENTS) + 1)
    topics = ["spBv1.0/g/NBIRTH/e", "spBv1.0/g/NDATA/e"] if options.format == "sparkplug" else "aab"
    store = MemoryCheckpointStore()
    for start in (START, START + 50):
        feed = [
            build_message(
                build_payload(rng, options.format, template), rng.choice(topics), start + n
            )
            for n in range(50)
        ]
        pipeline = exercise_pipeline(
            Settings(defaults=options), store, [*feed, build_tick(start + 50)]
        )
    assert not [why for _, _, why in store.aside if "cannot be read" in why]
    return "cases" if pipeline.get_target_models() else "no cases"


TARGETS: dict[str, Callable[[int], str]] = {"state": fuzz_state, "payloads": fuzz_payloads}


def run_cases(target: str, first_seed: int, cases: int) -> bool:
    """Print the outcomes of `cases` seeds, and each new failure. Return whether none failed."""
    outcomes, failures = Counter[str](), set()
    with capture_logs() as entries:
        for seed in range(first_seed, first_seed + cases):
            entries.clear()
            # The first cases compile the engine.
            faulthandler.dump_traceback_later(
                HANG_SECONDS * (1 if outcomes.total() > 200 else 20), exit=True
            )
            try:
                outcomes[TARGETS[target](seed)] += 1
            except Exception as error:
                outcomes["failed"] += 1
                frame = traceback.extract_tb(error.__traceback__)[-1]
                if (location := f"{frame.filename}:{frame.lineno}") not in failures:
                    failures.add(location)
                    print(f"seed {seed}: {error!r:.200} at {location}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    return not failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5000)
    faulthandler.enable()
    sys.exit(not run_cases(**vars(parser.parse_args())))
