"""Do HTTP senders that retry with idempotency keys lose or double anything across kills?

`python -m benchmarks.http_crashes [--kills 10] [--seed 0]`. Two senders post throughout, and the
daemon's results are compared with an uninterrupted replay. The kills come from outside at random
times, or hit the points in `fault_injection.HTTP_CRASH_POINTS`.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.crashes import (
    CONFIG,
    EXTERNAL_KILL,
    compare_results,
    generate_rounds,
    is_lossless,
    kill_daemon,
)
from streamer.config.loading import load_settings
from tests.support.brokers import find_free_port
from tests.support.daemons import DaemonProcess
from tests.support.fault_injection import HTTP_CRASH_POINTS
from tests.support.feeds import Replay, read_rows

RETRY_SECONDS = 0.01
TIMEOUT_SECONDS = 180


class Sender:
    """Posts the messages whose topics start with `prefix`, each until it gets a 204."""

    def __init__(self, port: int, prefix: str, seed: int) -> None:
        self.sent: list[tuple[str, str]] = []
        self.replayed_count = 0
        """Retries of a message that had been committed without a response."""
        self._connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
        self._messages = (m for ms in generate_rounds(seed) for m in ms if m[0].startswith(prefix))

    def post_messages(self, stop_requested: threading.Event) -> None:
        with closing(self._connection):
            while not stop_requested.wait(0.002):
                message, deadline = next(self._messages), time.monotonic() + TIMEOUT_SECONDS
                while not self._post_message(*message):
                    assert time.monotonic() < deadline, "the daemon did not come back"
                    time.sleep(RETRY_SECONDS)
                self.sent.append(message)

    def _post_message(self, topic: str, payload: str) -> bool:
        try:
            headers = {"Idempotency-Key": str(len(self.sent))}
            self._connection.request("POST", f"/{topic}", payload, headers)
            (response := self._connection.getresponse()).read()
        except OSError, HTTPException:
            self._connection.close()
            return False
        self.replayed_count += "Idempotent-Replayed" in response.headers
        return response.status == 204


def plan_kills(kill_count: int, seed: int) -> list[str]:
    """Return `kill_count` crash points in a random order, of which about half are external."""
    points = [point for inner in HTTP_CRASH_POINTS for point in (inner, EXTERNAL_KILL)]
    plan = list(islice(cycle(points), kill_count))
    random.Random(seed).shuffle(plan)
    return plan


def run_trial(
    directory: Path,
    crash_points: list[str],
    seed: int = 0,
    kind: type[DaemonProcess] = DaemonProcess,
) -> dict[str, Any]:
    port, predictions = find_free_port(), directory / "predictions.csv"
    senders = [Sender(port, prefix, seed) for prefix in ("timed", "untimed")]
    generator, stop_requested = random.Random(seed), threading.Event()
    (config := directory / "streamer.toml").write_text(CONFIG)
    options, start_time = ("--predictions", predictions, "--config", config), time.monotonic()
    with (
        kind(directory, f"http://127.0.0.1:{port}", *options) as daemon,
        ThreadPoolExecutor() as executor,
    ):
        daemon.ready()
        start_seconds = min(time.monotonic() - start_time, 10)
        daemon.stop()
        results = [executor.submit(sender.post_messages, stop_requested) for sender in senders]
        try:
            for crash_point in crash_points:
                kill_daemon(daemon, crash_point, generator, start_seconds)
        finally:
            stop_requested.set()
            daemon.start().ready()
        for result in results:
            result.result()
        sent = [message for sender in senders for message in sender.sent]
        with suppress(TimeoutError):  # The result shows the loss.
            daemon.wait_for_messages(len(sent))
        time.sleep(1)  # A surplus message may still be on its way.
        summary, handled = daemon.summary(), daemon.get_metric("streamer_messages_total")
    reference = Replay(sent, load_settings(config, {}, {}))
    return {
        "sent": len(sent),
        "handled": int(handled),
        "replayed": sum(sender.replayed_count for sender in senders),
        "rejected": summary["rejected"],
        **compare_results(reference, read_rows(predictions), summary["streams"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kills = plan_kills(arguments.kills, arguments.seed)
    with tempfile.TemporaryDirectory() as temporary_directory:
        outcome = run_trial(Path(temporary_directory), kills, arguments.seed)
    print(json.dumps({"kills": Counter(kills), **outcome}, indent=2))
    sys.exit(not is_lossless(outcome))
