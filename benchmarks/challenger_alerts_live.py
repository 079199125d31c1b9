"""Does a PyTorch challenger's alert fire? `python -m benchmarks.challenger_alerts_live`.

A real Prometheus, with the shipped rule sped up, scrapes `streamer run` with two networks whose
learning rate is far too high. Only one of them reinitializes its dead units.
"""

import json
import math
import os
import random
import sys
import tempfile
from pathlib import Path

import zmq

from benchmarks.alerts_live import accelerate_rule
from tests.support.brokers import find_free_port
from tests.support.programs import load_alert_rules, run_process, run_prometheus, wait_until

PLAIN = "tests.support.torch_challengers:build_saturating"
REINITIALIZING = "tests.support.torch_challengers:build_reinitializing"
SATURATED_CASE, RECOVERED_CASE, LAST_CASE = 400, 3000, 4000


def observe_saturation(directory: Path) -> tuple[list[set[str]], dict[str, float]]:
    """Return the models whose alert fires at SATURATED_CASE and LAST_CASE, and their last MAEs.

    Those are over the cases from RECOVERED_CASE. Files go in `directory`.
    """
    listen, port = f"127.0.0.1:{find_free_port()}", find_free_port()
    daemon = [sys.executable, "-m", "streamer", "run", f"zmq+pull://127.0.0.1:{port}"]
    daemon += ["--target", "y", "--horizon", "0", "--state", directory / "state"]
    daemon += ["--challenger", PLAIN, "--challenger", REINITIALIZING, "--listen", listen]
    rules = [accelerate_rule(rule, 300) for rule in load_alert_rules("streamer-models")]
    environment = {"STREAMER_LOG_LEVEL": "error", "STREAMER_LIMITS_CHALLENGER_TIMEOUT": "60s"}
    noise, sent_count = random.Random(0).gauss, 0
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as socket,
        run_process(daemon, env=os.environ | environment),
        run_prometheus(directory, listen, rules) as query,
    ):
        socket.linger = 0
        socket.bind(f"tcp://127.0.0.1:{port}")
        wait_until(lambda: query("streamer_ready == 1"), 900)  # The engine may have to be compiled.

        def read_by_model(expression: str) -> dict[str, float]:
            return {row["metric"]["model"]: float(row["value"][1]) for row in query(expression)}

        def advance_to(total: int) -> dict[str, float]:
            nonlocal sent_count
            for _ in range(sent_count, total):
                a, b = noise(0, 1), noise(0, 1)
                record = {"a": a, "b": b, "y": math.sin(a) + b * b / 2 + noise(0, 0.1)}
                socket.send(json.dumps(record).encode())
            sent_count = total
            wait_until(lambda: query(f"streamer_cases_total == {total}"), 600)
            return read_by_model('streamer_challenger_absolute_error_total{predictor="challenger"}')

        def wait_for_alerts(count: int) -> set[str]:
            alerts = 'ALERTS{alertname="StreamerLayerSaturated",alertstate="firing",model!=""}'
            return set(wait_until(lambda: len(m := read_by_model(alerts)) == count and m))

        advance_to(SATURATED_CASE)
        firing = [wait_for_alerts(2)]
        before, after = advance_to(RECOVERED_CASE), advance_to(LAST_CASE)
        firing.append(wait_for_alerts(1))
        return firing, {m: (after[m] - before[m]) / (LAST_CASE - RECOVERED_CASE) for m in after}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        (early, late), errors = observe_saturation(Path(temp_directory))
    for name, error in errors.items():
        print(f"{name}: fires early {name in early}, fires late {name in late}, MAE {error:.3f}")
