"""Do the saturation and drift alerts fire and clear? `python -m benchmarks.alerts_live`.

A real Prometheus, with the shipped rules, scrapes `streamer run` while the demo's plant sends one
reading a second from each machine. It takes about 25 minutes.
"""

import os
import re
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import zmq

from streamer.demo.feed import generate_rounds
from tests.support.brokers import find_free_port
from tests.support.programs import load_alert_rules, run_process, run_prometheus, wait_until

CONFIG = """
[topics."plant/press"]
model = "classic"

[topics."plant/pump"]
target = ["vibration"]
"""
SATURATED = 'ALERTS{alertname="StreamerLayerSaturated",stream="plant/press",alertstate="firing"}'
DRIFTED = 'ALERTS{alertname="StreamerDrift",stream="plant/pump",alertstate="firing"}'
NORMAL, PRESS_SATURATED, PUMP_WORN, RECOVERED = 200, 690, 800, 1400
"""Rounds at which the plant is in each state."""


def accelerate_rule(rule: dict[str, Any], speedup: int) -> dict[str, Any]:
    """Return `rule` with its hold time and its windows divided by `speedup`."""

    def shorten_duration(span: re.Match[str]) -> str:
        return f"{int(span[1]) * {'m': 60_000, 'h': 3_600_000}[span[2]] // speedup}ms"

    return rule | {
        key: re.sub(r"\b(\d+)([mh])\b", shorten_duration, rule[key]) for key in ("expr", "for")
    }


def collect_fired_alerts(
    directory: Path, speedup: int, pause: float
) -> list[tuple[dict[str, str], float, float]]:
    """Return every alert that fired, with the first and last second at which it did.

    Files go in `directory`. The rules' durations are divided by `speedup`, and rounds are `pause`
    seconds apart. Raise TimeoutError unless both alerts fire and then clear.
    """
    (directory / "streamer.toml").write_text(CONFIG)
    listen, port = f"127.0.0.1:{find_free_port()}", find_free_port()
    daemon = [sys.executable, "-m", "streamer", "run", f"zmq+pull://127.0.0.1:{port}"]
    daemon += ["--config", directory / "streamer.toml", "--state", directory / "state"]
    rules = [accelerate_rule(rule, speedup) for rule in load_alert_rules()]
    interval = f"{max(15_000 // speedup, 250)}ms"
    timeout_seconds = 180 + 600 / speedup
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as socket,
        run_process(
            [*daemon, "--listen", listen], env=os.environ | {"STREAMER_LOG_LEVEL": "error"}
        ),
        run_prometheus(directory, listen, rules, interval) as query,
    ):
        socket.linger = 0
        socket.bind(f"tcp://127.0.0.1:{port}")
        wait_until(lambda: query("streamer_ready == 1"), 900)  # The engine may have to be compiled.
        start, feed, sent = time.time(), generate_rounds(), 0

        def advance_to(total: int) -> None:
            nonlocal sent
            for messages in islice(feed, total - sent):
                for message in messages:
                    socket.send_multipart(message)
                time.sleep(pause)
            sent = total
            wait_until(lambda: query(f'streamer_cases_total{{stream="plant/press"}} == {total}'))

        advance_to(NORMAL)
        assert not query(f"{SATURATED} or {DRIFTED}")
        advance_to(PRESS_SATURATED)
        wait_until(lambda: query(SATURATED), timeout_seconds)
        advance_to(PUMP_WORN)
        wait_until(lambda: query(f"{DRIFTED}[1h]"), timeout_seconds)
        advance_to(RECOVERED)
        wait_until(
            lambda: query(f"up == 1 unless on () ({SATURATED} or {DRIFTED})"), timeout_seconds
        )
        return [
            (alert["metric"], alert["values"][0][0] - start, alert["values"][-1][0] - start)
            for alert in query('ALERTS{alertstate="firing"}[1h]')
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        for labels, first, last in collect_fired_alerts(Path(temp_directory), speedup=1, pause=1.0):
            source = f"{labels.get('stream', '')} {labels.get('target', '')}"
            print(f"{labels['alertname']:32} {source:32} fired from {first:.0f} s to {last:.0f} s")
