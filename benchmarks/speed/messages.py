"""The feeds that are timed."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

import numpy as np

from engine.jit.decorators import Floats

START = 1_800_000_000
OMITTED_FIELDS = ((), ("f8",), ("f3", "f4"), ("f1", "f6", "f7"))
STATUSES = ("running", "idle", "starting", "fault")


def generate_readings(row_count: int, field_count: int) -> Floats:
    """Return `row_count` rows of `field_count` noisy sine waves, rounded to two decimals."""
    random = np.random.default_rng(0)
    cycles = np.sin(np.arange(row_count)[:, None] / random.uniform(3, 30, field_count))
    return np.round(20 + 5 * cycles + random.normal(0, 0.5, (row_count, field_count)), 2)


def write_capture(path: Path, messages: Iterable[tuple[str, bytes]], interval: float = 60) -> None:
    """Write the (topic, payload) `messages` to `path` as a capture, `interval` seconds apart."""
    with path.open("w") as file:
        for index, (topic, payload) in enumerate(messages):
            time = datetime.fromtimestamp(START + interval * index, UTC).isoformat()
            header = {"tst": time, "topic": topic, "qos": 0, "retain": 0}
            text = payload.decode(errors="surrogateescape")
            print(json.dumps(header | {"payloadlen": len(payload), "payload": text}), file=file)


@dataclass(frozen=True)
class Feed:
    """The structure of a feed's messages."""

    name: str
    field_count: int = 9
    """Numeric fields per message. With 0, the payload is a bare number."""
    stream_count: int = 1
    nested: bool = False
    iso_time: bool = False
    all_targets: bool = False
    """Whether each field is a target, or only the first."""
    mixed_shapes: bool = False
    """Whether each message omits a random entry of OMITTED_FIELDS."""
    text_fields: bool = False
    """Whether each message has a status that sometimes changes, and a unique id."""

    @property
    def target(self) -> str | None:
        """The value of --target, or None to predict every field."""
        if self.all_targets or not self.field_count:
            return None
        return "g0.f0" if self.nested else "f0"

    def generate_records(self, count: int) -> Iterator[Any]:
        """Yield the records of one stream, enough for `count` messages over all streams."""
        names = [f"f{index}" for index in range(self.field_count)]
        table = generate_readings(-(-count // self.stream_count), max(self.field_count, 1)).tolist()
        random, status = Random(0), STATUSES[0]
        for case, row in enumerate(table):
            time: Any = START + 60 * case
            if self.iso_time:
                time = datetime.fromtimestamp(time, UTC).isoformat()
            pairs = list(zip(names, row, strict=False))
            if self.mixed_shapes:
                omitted = random.choice(OMITTED_FIELDS)
                pairs = [pair for pair in pairs if pair[0] not in omitted]
            if self.text_fields:
                status = random.choice(STATUSES) if random.random() < 0.1 else status
                pairs += ("status", status), ("message_id", str(UUID(int=random.getrandbits(128))))
            groups = {
                f"g{index // 3}": dict(pairs[index : index + 3])
                for index in range(0, len(pairs), 3)
            }
            yield {"time": time, **(groups if self.nested else dict(pairs))} if names else row[0]

    def build_messages(self, count: int) -> list[tuple[bytes, bytes]]:
        """Return `count` (topic, payload) pairs, with the streams in round-robin order."""
        topics = [b"plant/%d" % stream for stream in range(self.stream_count)]
        payloads = (json.dumps(record).encode() for record in self.generate_records(count))
        return [(topic, payload) for payload in payloads for topic in topics][:count]


FEEDS = (
    Feed("9 fields"),
    Feed("9 fields, 100 streams", stream_count=100),
    Feed("9 fields, 1,000 streams", stream_count=1000),
    Feed("9 fields, 10,000 streams", stream_count=10_000),
    Feed("9 fields, ISO time", iso_time=True),
    Feed("9 fields, nested", nested=True),
    Feed("9 fields, mixed shapes", mixed_shapes=True),
    Feed("9 fields, with text", text_fields=True),
    Feed("9 fields, each a target", all_targets=True),
    Feed("90 fields", field_count=90),
    Feed("bare number", field_count=0),
)
