"""Do the alerts for lost readings fire and clear? `python -m benchmarks.fault_alerts_live`.

A real Prometheus scrapes `streamer run`, which listens to a real Mosquitto. The rules are the
shipped ones, with their hold times and windows divided by SPEEDUP.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from random import Random

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.alerts_live import accelerate_rule
from tests.support.brokers import Broker, find_free_port
from tests.support.programs import (
    fetch_text,
    load_alert_rules,
    run_process,
    run_prometheus,
    wait_until,
)

type Alert = tuple[str, str, str]
"""An alert's name, stream, and field, target or rejection reason."""

SPEEDUP = 300
CONFIG = """
[topics."tank"]
target = ["level"]

[topics."orders/#"]
target = ["minutes"]
prediction = "eta"
id = "order"
"""
EXPECTED_ALERTS = {
    ("StreamerFieldMissing", "sensor/null", "value"),
    ("StreamerFieldMissing", "sensor/err", "value"),
    ("StreamerFieldMissing", "tank", "inlet"),
    ("StreamerLabelsStopped", "orders/quoted", "minutes"),
}
WARM_UP_ROUNDS = 300
ROUNDS_PER_POLL = 5
POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 120


def build_round(random: Random, order: int, is_faulty: bool) -> Iterator[tuple[str, str]]:
    """Yield the topics and payloads of the round `order`, with noise from `random`."""
    yield "sensor/null", "null" if is_faulty else str(random.gauss(20, 1))
    yield "sensor/err", "ERR" if is_faulty else str(random.gauss(20, 1))
    inlet = {} if is_faulty else {"inlet": random.gauss(9, 1)}
    yield "tank", json.dumps({"level": random.gauss(5, 1)} | inlet)
    eta = random.gauss(30, 5)
    yield "orders/quoted", json.dumps({"order": order, "eta": eta})
    if not is_faulty:
        yield "orders/delivered", json.dumps({"order": order, "minutes": random.gauss(eta, 1)})


def identify_alert(labels: dict[str, str]) -> Alert:
    """Return the alert that has the Prometheus `labels`."""
    subject = labels.get("field") or labels.get("target") or labels.get("reason", "")
    return labels["alertname"], labels.get("stream", ""), subject


def collect_fault_alerts(directory: Path) -> set[Alert]:
    """Return every alert that fired while the faults began and ended. Files go in `directory`.

    Raise TimeoutError unless all of EXPECTED_ALERTS fire and then clear.
    """
    (directory / "streamer.toml").write_text(CONFIG)
    listen, random, orders = f"127.0.0.1:{find_free_port()}", Random(1), count()
    broker = Broker(directory)
    daemon = [sys.executable, "-m", "streamer", "run", broker.url, "--listen", listen]
    daemon += ["--config", directory / "streamer.toml", "--state", directory / "state"]
    # A shortened StreamerDown would fire before Prometheus's first scrape.
    shipped_rules = [rule for rule in load_alert_rules() if rule["alert"] != "StreamerDown"]
    rules = [accelerate_rule(rule, SPEEDUP) for rule in shipped_rules]
    with ExitStack() as stack:
        stack.enter_context(broker)
        stack.enter_context(run_process(daemon, env=os.environ | {"STREAMER_LOG_LEVEL": "error"}))
        wait_until(lambda: fetch_text(f"http://{listen}/readyz"), 900)  # It may have to compile.
        query = stack.enter_context(run_prometheus(directory, listen, rules, "500ms"))
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect(broker.host, broker.port)
        client.loop_start()
        stack.callback(client.loop_stop)

        def send_rounds(round_count: int, is_faulty: bool) -> None:
            for order in islice(orders, round_count):
                for topic, payload in build_round(random, order, is_faulty):
                    client.publish(topic, payload, qos=1)

        def query_alerts(window: str = "") -> set[Alert]:
            results = query(f'ALERTS{{alertstate="firing"}}{window}')
            return {identify_alert(result["metric"]) for result in results}

        def poll_alerts(is_faulty: bool) -> set[Alert]:
            send_rounds(ROUNDS_PER_POLL, is_faulty)
            time.sleep(POLL_SECONDS)
            return query_alerts()

        send_rounds(WARM_UP_ROUNDS, is_faulty=False)
        wait_until(lambda: query(f'streamer_cases_total{{stream="tank"}} == {WARM_UP_ROUNDS}'))
        assert not query_alerts("[1h]") & EXPECTED_ALERTS
        wait_until(lambda: poll_alerts(is_faulty=True) >= EXPECTED_ALERTS, TIMEOUT_SECONDS)
        wait_until(
            lambda: not poll_alerts(is_faulty=False) & EXPECTED_ALERTS and query("up == 1"),
            TIMEOUT_SECONDS,
        )
        return query_alerts("[1h]")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        for alert in sorted(collect_fault_alerts(Path(temp_directory))):
            print(*alert, "fired and cleared" if alert in EXPECTED_ALERTS else "also fired")
