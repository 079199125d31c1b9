"""The generated files of the `features` benchmark, and the replay arguments of each feature."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow
import pyarrow.csv

from benchmarks.speed.messages import START, Feed, generate_readings, write_capture
from tests.support import sparkplug

type Columns = dict[str, Any]

FIELDS = [f"f{index}" for index in range(9)]
TARGET = ("--target", "f0")
LABEL_DELAY_ROWS = 20
ROWS_PER_SAVED_STREAM = 100
CHALLENGER = f"{Path(__file__).with_name('last_target.py')}:LastTarget"


def _format_pairs(record: Columns, separator: str) -> str:
    return separator.join(f"{name}={record[name]}" for name in FIELDS)


def _encode_senml(record: Columns) -> bytes:
    first, *others = ({"n": name, "v": record[name]} for name in FIELDS)
    return msgspec.json.encode([{"bt": record["time"], **first}, *others])


def _encode_sparkplug(record: Columns) -> bytes:
    metrics = (sparkplug.encode_metric(record[n], n, None, sparkplug.DOUBLE) for n in FIELDS)
    sequence_number = (record["time"] - START) // 60 % 256
    return bytes(
        sparkplug.encode_payload(record["time"], *metrics, sequence_number=sequence_number)
    )


PAYLOAD_FORMATS: dict[str, tuple[str, Callable[[Columns], bytes], tuple[str, ...]]] = {
    "JSON": ("plant", msgspec.json.encode, TARGET),
    "bare value": ("plant", lambda r: b"%r" % r["f0"], ()),
    "pairs": ("plant", lambda r: _format_pairs(r, " ").encode(), TARGET),
    "line protocol": (
        "plant",
        lambda r: f"oven,line=1 {_format_pairs(r, ',')} {r['time']}".encode(),
        TARGET,
    ),
    "SenML": ("plant", _encode_senml, TARGET),
    "CSV": (
        "plant",
        lambda r: ",".join(map(str, r.values())).encode(),
        (*TARGET, "--format", "csv", "--columns", ",".join(["time", *FIELDS])),
    ),
    # A byte that is not UTF-8 selects the slower capture reader, as a binary payload does.
    "JSON, binary capture": ("plant\udc80", msgspec.json.encode, TARGET),
    "MessagePack, binary capture": (
        "plant",
        msgspec.msgpack.encode,
        (*TARGET, "--format", "msgpack"),
    ),
    "Sparkplug B, binary capture": (
        "spBv1.0/plant/NDATA/kiln",
        _encode_sparkplug,
        (*TARGET, "--format", "sparkplug"),
    ),
}
"""By name: the topic, the encoder of a record, and the replay options."""


class FeatureInputs:
    """Each `write_` method writes a file of `row_count` rows, and returns replay arguments."""

    def __init__(self, directory: Path, row_count: int) -> None:
        self.directory, self.row_count = directory, row_count
        self._readings = generate_readings(row_count, len(FIELDS))
        self._records = list(Feed("").generate_records(row_count))

    def list_replays(self) -> dict[str, Callable[[], list[Any]]]:
        """Return the writer of each replay by name, the plain replay first."""
        table, rows, target = self.write_table, np.arange(self.row_count), self._readings[:, 0]
        noise = np.random.default_rng(1).normal(size=(2, self.row_count))
        predictions = dict(zip(("p", "q"), np.round(target + noise, 2), strict=True))
        classes = np.array(["low", "middle", "high"])[np.digitize(target, [18, 22])]
        regions = np.char.add("region", (rows * 7 % 20).astype(str))
        return {
            "plain CSV": table,
            "`--events`": partial(table, "--events", self.directory / "events.jsonl"),
            "`--predictions`": partial(table, "--predictions", self.directory / "out.csv"),
            "`--every 10m`": partial(table, "--every", "10m"),
            "class target": partial(table, f0=classes),
            "future input": partial(table, "--future-inputs", "f1"),
            "`--prediction`": partial(table, "--prediction", "p", p=predictions["p"]),
            "field challenger": partial(
                table, "--prediction", "p", "--prediction", "q", **predictions
            ),
            "Python challenger": partial(table, "--challenger", CHALLENGER),
            "`--slice`, 20 values": partial(table, "--slice", "region", region=regions),
            "backfill": self.write_backfill,
            **{f"payload: {name}": partial(self.write_payloads, name) for name in PAYLOAD_FORMATS},
            "`--join`, JSON payloads": self.write_joined_streams,
            "`--id`, JSON payloads": self.write_late_labels,
        }

    def write_table(self, *options: Any, **extra_columns: Any) -> list[Any]:
        """Write a CSV file of a time, `FIELDS` and `extra_columns`, to replay with `options`."""
        columns = {"time": START + 60 * np.arange(self.row_count)}
        columns |= dict(zip(FIELDS, self._readings.T, strict=True)) | extra_columns
        write_options = pyarrow.csv.WriteOptions(quoting_style="none")
        path = self.directory / "table.csv"
        pyarrow.csv.write_csv(pyarrow.table(columns), path, write_options)
        return [path, *TARGET, *options]

    def write_backfill(self, stream_count: int = 1, state_name: str = "backfill") -> list[Any]:
        """Write an export of `stream_count` devices, to save in the directory `state_name`."""
        devices = np.arange(self.row_count) * stream_count // self.row_count
        options = "--state", self.directory / state_name, "--stream", "plant/{device}"
        return self.write_table(*options, device=devices)

    def write_payloads(self, format_name: str) -> list[Any]:
        """Write a capture whose payloads have the format `format_name`."""
        topic, encode_record, options = PAYLOAD_FORMATS[format_name]
        return self._write_messages(((topic, encode_record(r)) for r in self._records), *options)

    def write_joined_streams(self) -> list[Any]:
        """Write a capture in which a stream of inputs alternates with that of the target."""
        messages = (
            ("plant", {"time": record["time"], "f0": record["f0"]})
            if index % 2
            else ("weather", {name: record[name] for name in record if name != "f0"})
            for index, record in enumerate(self._records)
        )
        return self._write_documents(messages, "--join", "weather")

    def write_late_labels(self) -> list[Any]:
        """Write a capture in which a topic of predictions alternates with one of late labels."""
        messages = []
        for index, record in enumerate(self._records):
            if index % 2 and index > LABEL_DELAY_ROWS:
                earlier = index - 1 - LABEL_DELAY_ROWS
                document = {"time": record["time"], "id": earlier}
                messages.append(("labels", document | {"f0": self._records[earlier]["f0"]}))
            else:
                document = {name: record[name] for name in record if name != "f0"}
                messages.append(("plant", document | {"id": index, "p": round(record["f0"])}))
        return self._write_documents(messages, "--prediction", "p", "--id", "id")

    def _write_documents(self, messages: Iterable[tuple[str, Columns]], *options: str) -> list[Any]:
        encoded = ((topic, json.dumps(document).encode()) for topic, document in messages)
        return self._write_messages(encoded, *TARGET, *options)

    def _write_messages(self, messages: Iterable[tuple[str, bytes]], *options: str) -> list[Any]:
        write_capture(path := self.directory / "capture.jsonl", messages)
        return [path, *options]
