"""Records scrapes at simulated times, and has a real Prometheus evaluate the rules on them."""

import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamer.core.health import Health
from streamer.core.timestamps import parse_duration
from streamer.reporting.exposition import render_exposition
from streamer.reporting.metrics import build_metrics
from streamer.reporting.snapshot import Snapshot
from tests.support.programs import find_program, load_alert_rules, run_prometheus

RULES = [rule for rule in load_alert_rules() if rule["alert"] != "StreamerDown"]
"""Without the rule that reads Prometheus's own `up`."""
_EXPRESSIONS = " ".join(rule["expr"] for rule in RULES)
_USED_METRICS = set(re.findall(r"streamer_\w+", _EXPRESSIONS))
_STEPS_PER_QUERY = 2000
_HEALTH = Health(ready=True, sources={"house": True})


class Firing(NamedTuple):
    alert: str
    severity: str
    labels: dict[str, str]
    start_time: float
    """When its condition began to hold."""


class ScrapeHistory:
    def __init__(self, directory: Path, start_time: float, interval_seconds: int) -> None:
        """Scrapes are `interval_seconds` apart from `start_time`. Files go in `directory`."""
        self._directory, self._start_time, self._interval = directory, start_time, interval_seconds
        self._file = (directory / "samples").open("wb")
        self._scrape_count = 0

    @property
    def next_time(self) -> float:
        """The time of the next scrape."""
        return self._start_time + self._scrape_count * self._interval

    def add_scrape(self, snapshot: Snapshot) -> None:
        """Record, at `next_time`, those series of `snapshot` that the rules can read."""
        metrics = (
            metric._replace(columns=[c for c in metric.columns if _is_selected(c.shared)])
            for metric in build_metrics(snapshot, _HEALTH)
            if metric.name in _USED_METRICS
        )
        text = b"".join(part for part in render_exposition(metrics) if not part.startswith(b"#"))
        self._file.write(text.replace(b"\n", b" %d\n" % self.next_time))
        self._scrape_count += 1

    def find_firings(self) -> list[Firing]:
        """End the recording, and return each period for which a rule held for its hold time."""
        with self._file:
            self._file.write(b"# EOF\n")
        backfill = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=5000h"]
        command = [find_program("promtool"), *backfill, "samples", "data"]
        subprocess.run(command, cwd=self._directory, check=True, capture_output=True)
        # A backfill has no staleness markers, so a series must end by its lookback.
        flags = [f"--query.lookback-delta={self._interval // 2}s"]
        with run_prometheus(self._directory, flags=flags) as query:
            assert query("streamer_models", start=self._start_time, end=self._start_time, step=1)
            return [firing for rule in RULES for firing in self._evaluate_rule(query, rule)]

    def _evaluate_rule(self, query: Callable[..., Any], rule: dict[str, Any]) -> Iterator[Firing]:
        active_times: dict[tuple[tuple[str, str], ...], list[float]] = {}
        span = _STEPS_PER_QUERY * self._interval
        for start in range(int(self._start_time), int(self.next_time), span):
            end = min(start + span, self.next_time) - self._interval
            for series in query(rule["expr"], start=start, end=end, step=self._interval):
                times = active_times.setdefault(tuple(series["metric"].items()), [])
                times += [time for time, _ in series["values"]]
        for labels, times in active_times.items():
            for run in np.split(times, np.flatnonzero(np.diff(times) > self._interval) + 1):
                if run[-1] - run[0] >= parse_duration(rule["for"]):
                    yield Firing(rule["alert"], rule["labels"]["severity"], dict(labels), run[0])


def _is_selected(shared_labels: str) -> bool:
    """Return False for a series such as `,against="mean"`, which every rule's selector excludes."""
    is_selector = shared_labels.startswith((",predictor=", ",against="))
    return not is_selector or shared_labels[1:] in _EXPRESSIONS
