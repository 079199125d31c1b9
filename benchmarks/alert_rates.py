"""How often does each alert fire? `python -m benchmarks.alert_rates house`, or `sets DIRECTORY`.

The default model learns the messages, its metrics go into a real Prometheus at simulated times, and
the shipped rules are evaluated there.
"""

import csv
import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby, pairwise, zip_longest
from pathlib import Path
from typing import Any

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.alert_history import RULES, Firing, ScrapeHistory
from benchmarks.house import START, build_house_envelopes
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.logs import configure_logs
from streamer.core.timestamps import parse_duration
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.snapshot import take_snapshot

HOUSE_SCRAPE_SECONDS = 300
SILENCE_ALERT = "StreamerFeedSilent"
SILENCE_HOLD_SECONDS = next(parse_duration(r["for"]) for r in RULES if r["alert"] == SILENCE_ALERT)


def find_live_firings(envelopes: Sequence[Envelope], end_time: float) -> list[Firing]:
    """Return what fires while a daemon with defaults receives `envelopes`, up to `end_time`."""
    pipeline, start = Pipeline(Settings()), 0
    pipeline.defer_new_streams(True)
    arrivals = np.array([envelope.arrival for envelope in envelopes])
    with tempfile.TemporaryDirectory() as directory:
        history = ScrapeHistory(Path(directory), START, HOUSE_SCRAPE_SECONDS)
        while history.next_time <= end_time:
            end = int(arrivals.searchsorted(history.next_time))
            pipeline.process_envelopes(envelopes[start:end])
            history.add_scrape(take_snapshot(pipeline, include_notices=False))
            start = end
        return history.find_firings()


def read_set(directory: Path, entry: dict[str, Any]) -> list[Envelope]:
    """Return the rows of the manifest `entry` in `directory` as messages, at their own times."""
    envelopes, names = [], [entry["target"], *entry["inputs"]]
    with (directory / entry["file"]).open(newline="") as file:
        for index, row in enumerate(csv.DictReader(file)):
            record: dict[str, Any] = {name: row[name] for name in ("time", *names) if name in row}
            arrival = START + index * entry["period_seconds"]
            if "time" in row:
                time = datetime.fromisoformat(row["time"])
                arrival = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
            envelopes.append(Envelope("", entry["name"], arrival, 0, json.dumps(record).encode()))
    return envelopes


def find_set_firings(sets: dict[str, list[Envelope]], settings: Settings) -> list[Firing]:
    """Return what fires if each of `sets` sends one row a minute, under `settings`."""
    pipeline = Pipeline(settings)
    with tempfile.TemporaryDirectory() as directory:
        history = ScrapeHistory(Path(directory), START, 60)
        for rows in zip_longest(*sets.values()):
            envelopes = [replace(row, arrival=history.next_time) for row in rows if row]
            pipeline.process_envelopes(envelopes)
            topics = {envelope.topic for envelope in envelopes}
            models = [
                model for model in pipeline.get_target_models() if model.stream.name in topics
            ]
            history.add_scrape(take_snapshot(pipeline, models, include_notices=False))
        return history.find_firings()


def count_silences(envelopes: Sequence[Envelope], options: StreamOptions) -> int:
    """Return how many gaps between `envelopes`, of one stream with `options`, raise the alert."""
    pipeline, count = Pipeline(Settings(defaults=options)), 0
    gaps = np.diff([envelope.arrival for envelope in envelopes])
    cuts = np.flatnonzero(gaps > SILENCE_HOLD_SECONDS) + 1
    for start, end in pairwise([0, *cuts.tolist()]):
        pipeline.process_envelopes(envelopes[start:end])
        for group in pipeline.get_model_groups():
            count += gaps[end - 1] > group.stream.silence_timeout + SILENCE_HOLD_SECONDS
    return count


def select_changes(envelopes: Sequence[Envelope], field: str) -> list[Envelope]:
    """Return what a sensor would send that publishes `field` of `envelopes` only on change."""
    runs = groupby(envelopes, lambda envelope: json.loads(envelope.payload)[field])
    return [replace(next(run), payload=value.encode()) for value, run in runs]


@click.group()
def main() -> None:
    """Count the alerts that the shipped rules raise."""
    os.environ["STREAMER_LOG_LEVEL"] = "error"
    configure_logs()


@main.command()
@click.option("--days", default=14, show_default=True)
@click.option("--seed", default=0, show_default=True)
def house(days: int, seed: int) -> None:
    """Simulate a healthy house of 100 topics. Exit with 1 if an alert above `info` fires."""
    envelopes = build_house_envelopes(days, seed)
    firings = find_live_firings(envelopes, START + days * 86_400)
    print(f"{len(envelopes):,} messages on {len({e.topic for e in envelopes})} topics")
    counts = Counter(firing.alert for firing in firings)
    for rule in RULES:
        print(rule["alert"], rule["labels"]["severity"], counts[rule["alert"]], sep=" | ")
    warnings = [firing for firing in firings if firing.severity != "info"]
    for firing in warnings:
        print(f"hour {(firing.start_time - START) / 3600:.1f}:", firing.alert, firing.labels)
    raise SystemExit(bool(warnings))


@main.command()
@click.argument("directory", type=click.Path(exists=True, path_type=Path))
def sets(directory: Path) -> None:
    """Replay each series that DIRECTORY/manifest.json lists, with its target, inputs and task."""
    entries = json.loads((directory / "manifest.json").read_text())
    messages = {entry["name"]: read_set(directory, entry) for entry in entries}
    options = {
        e["name"]: StreamOptions(target=(e["target"],), inputs=tuple(e["inputs"]), task=e["task"])
        for e in entries
    }
    firings = find_set_firings(messages, Settings(topics=tuple(options.items())))
    counts = Counter((firing.labels.get("stream", "daemon"), firing.alert) for firing in firings)
    for name, envelopes in messages.items():
        counts[name, SILENCE_ALERT] = count_silences(envelopes, options[name])
    alerts = [rule["alert"] for rule in RULES if any(counts[n, rule["alert"]] for n, _ in counts)]
    print("series", "rows", *(alert.removeprefix("Streamer") for alert in alerts), sep=" | ")
    for name in [*messages, "daemon"]:
        print(name, len(messages.get(name, ())), *(counts[name, a] for a in alerts), sep=" | ")
    for entry in entries:
        if entry["task"] == "classification":
            changes = select_changes(messages[entry["name"]], entry["target"])
            silences = [count_silences(changes, StreamOptions(every=e)) for e in (None, "5m")]
            print(entry["name"], "on change, without and with --every 5m: FeedSilent", *silences)


if __name__ == "__main__":
    main()
