"""Does a daemon that is killed again and again end like an uninterrupted replay?

`python -m benchmarks.crashes [--broker rabbitmq] [--steady] [--kills 100] [--seed 0]`. A publisher
sends at QoS 1 throughout, through a real broker, on topics with and without times of their own.
One stream joins two others, of which one supplies a future input, and revises it.
Half of the kills come from outside, at any time after the launch; the rest hit the points in
`fault_injection.CRASH_POINTS`.
"""

import argparse
import json
import math
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, cycle, islice, repeat
from pathlib import Path
from typing import Any

import paho.mqtt.client as paho

from streamer.config.loading import load_settings
from tests.support.brokers import Broker
from tests.support.daemons import DaemonProcess
from tests.support.fault_injection import CRASH_POINTS
from tests.support.feeds import START, Replay, read_rows
from tests.support.programs import wait_until
from tests.support.rabbitmq import RabbitMq

BROKERS = {"mosquitto": Broker, "rabbitmq": RabbitMq}
EXTERNAL_KILL = "from outside"
ROUNDS_PER_SECOND = 25
VALUES = ("stream", "target", "case", "actual", "baseline")
COUNTS = ("stream", "target", "cases", "scored", "baseline_mae", "mean_mae")
CONFIG = """
[topics."timed/meter"]
join = ["timed/kiln", "timed/plan"]
future_inputs = ["shift"]
horizon = 2
"""


def build_plan(issue_round: int, due_round: int) -> dict[str, float]:
    return {"time": START + 60 * due_round, "shift": due_round % 5 + issue_round % 3 / 10}


def generate_rounds(seed: int) -> Iterator[list[tuple[str, str]]]:
    noise = random.Random(seed)
    for n in count():
        heat = math.sin(n / 9) + noise.gauss(0, 0.1 if n // 700 % 2 else 0.5)
        yield [
            ("timed/kiln", json.dumps({"time": START + 60 * n, "heat": heat, "load": n % 13})),
            ("timed/door", json.dumps({"time": START + 60 * n, "open": heat > 0})),
            ("timed/plan", json.dumps([build_plan(n, n + lead) for lead in (1, 2, 3)])),
            ("timed/meter", json.dumps({"time": START + 60 * n, "kw": heat + n % 5})),
            ("untimed/level", f"{heat:.3f}"),
            ("untimed/switch", "ON" if n % 50 else "OFF"),  # Repeats that are no redeliveries.
        ]


@contextmanager
def publish_in_background(
    broker: Broker | RabbitMq, rounds: Iterator[list[tuple[str, str]]]
) -> Iterator[list[tuple[str, str]]]:
    """Gives the list of what was sent. The broker has it all when the block ends."""
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect(broker.host, broker.port)
    client.loop_start()
    sent, stop_requested = [], threading.Event()

    def publish_rounds() -> None:
        for messages in rounds:
            for publication in [client.publish(*message, qos=1) for message in messages]:
                publication.wait_for_publish()
            sent.extend(messages)
            if stop_requested.wait(1 / ROUNDS_PER_SECOND):
                return

    thread = threading.Thread(target=publish_rounds)
    thread.start()
    try:
        yield sent
    finally:
        stop_requested.set()
        thread.join()
        client.disconnect()
        client.loop_stop()


def kill_daemon(
    daemon: DaemonProcess, crash_point: str, generator: random.Random, start_seconds: float
) -> None:
    if crash_point != EXTERNAL_KILL:
        daemon.start(("tests.support.fault_injection", crash_point, str(generator.randint(2, 6))))
        wait_until(lambda: not daemon.is_running)
    elif generator.random() < 0.5:
        daemon.start()
        time.sleep(generator.uniform(0, start_seconds))
    else:
        daemon.start().ready()
        time.sleep(generator.uniform(0, 1))
    assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL, daemon.log_text


def run_trial(
    directory: Path,
    crash_points: list[str],
    seed: int = 0,
    kind: type[DaemonProcess] = DaemonProcess,
    broker_name: str = "mosquitto",
    is_steady: bool = False,
) -> dict[str, Any]:
    """With `is_steady` all messages are equal, so no content tells a redelivery from a reading."""
    rounds = repeat([("untimed/switch", "ON")] * 4) if is_steady else generate_rounds(seed)
    generator, predictions = random.Random(seed), directory / "predictions.csv"
    (config := directory / "streamer.toml").write_text(CONFIG)
    with BROKERS[broker_name](directory) as broker:
        options = (broker.url, "--predictions", predictions, "--config", config)
        start_time = time.monotonic()
        with kind(directory, *options) as daemon:
            daemon.ready()  # From here on the broker keeps what comes.
            start_seconds = min(time.monotonic() - start_time, 10)
            daemon.stop()
            with publish_in_background(broker, rounds) as sent:
                for crash_point in crash_points:
                    daemon.arguments = (*options, "--protocol", generator.choice(["auto", "3.1.1"]))
                    kill_daemon(daemon, crash_point, generator, start_seconds)
            daemon.start().ready()
            with suppress(TimeoutError):  # The result shows the loss.
                daemon.wait_for_messages(len(sent))
            time.sleep(1)  # A surplus message may still be on its way.
            summary, handled = daemon.summary(), daemon.get_metric("streamer_messages_total")
    redeliveries = [
        json.loads(line) for line in daemon.log_text.splitlines() if "redelivered" in line
    ]
    reference = Replay(sent, load_settings(config, {}, {}))
    return {
        "sent": len(sent),
        "handled": int(handled),
        "redelivered": sum(entry["messages"] for entry in redeliveries),
        "rejected": summary["rejected"],
        **compare_results(reference, read_rows(predictions), summary["streams"]),
    }


def get_row_order(row: dict[str, str]) -> tuple[bool, str]:
    """Unlike a replay, the daemon writes a new stream's first cases together, at its third."""
    return (False, row["stream"]) if int(row["case"]) < 3 else (True, "")


def compare_results(reference: Replay, rows: list[Any], streams: list[Any]) -> dict[str, bool]:
    def are_rows_equal(
        prefix: str, actual: list[Any], expected: list[Any], columns: tuple[str, ...] = ()
    ) -> bool:
        first, second = (
            [[r[name] for name in columns or r] for r in table if r["stream"].startswith(prefix)]
            for table in (actual, expected)
        )
        return first == second

    reference_streams = reference.summary["streams"]
    rows, reference_rows = (
        sorted(rows, key=get_row_order),
        sorted(reference.rows, key=get_row_order),
    )
    assert reference_rows, "the reference has no prediction to compare"
    return {
        "with own times, every prediction is equal": are_rows_equal("timed", rows, reference_rows),
        "with own times, every figure is equal": are_rows_equal(
            "timed", streams, reference_streams
        ),
        "without, every value is equal": are_rows_equal("untimed", rows, reference_rows, VALUES),
        "without, every count is equal": are_rows_equal(
            "untimed", streams, reference_streams, COUNTS
        ),
    }


def is_lossless(result: dict[str, Any]) -> bool:
    equal = [value for name, value in result.items() if name.endswith("equal")]
    return all(equal) and result["handled"] == result["sent"] and not result["rejected"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--broker", choices=BROKERS, default="mosquitto")
    parser.add_argument("--steady", action="store_true", help="send only one repeated payload")
    arguments = parser.parse_args()
    plan = list(
        islice(cycle([*CRASH_POINTS, *[EXTERNAL_KILL] * len(CRASH_POINTS)]), arguments.kills)
    )
    random.Random(arguments.seed).shuffle(plan)
    with tempfile.TemporaryDirectory() as temporary_directory:
        outcome = run_trial(
            Path(temporary_directory),
            plan,
            arguments.seed,
            broker_name=arguments.broker,
            is_steady=arguments.steady,
        )
    print(json.dumps({"kills": Counter(plan), **outcome}, indent=2))
    sys.exit(not is_lossless(outcome))
