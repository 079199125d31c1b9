"""The peer: a minimal River service with one model per stream and target, and error counters.

Usage: peer.py URL PORT [TARGET]. It has no journal, verdict, interval or drift test.
"""

import asyncio
import json
import sys
from typing import Any
from urllib.parse import urlsplit

import aiomqtt
import zmq
from prometheus_client import Counter, start_http_server
from river import linear_model, optim, preprocessing

MESSAGES = Counter("streamer_messages", "Messages handled.")
ERRORS = Counter("absolute_error", "Summed errors.", ["stream", "target", "predictor"])


def build_river_linear() -> Any:
    """Return River's linear regression with standardized inputs."""
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.005))


class TargetModel:
    def __init__(self, stream: str, target: str) -> None:
        self.model = build_river_linear()
        self.error = ERRORS.labels(stream, target, "model")
        self.baseline_error = ERRORS.labels(stream, target, "no_change")


def flatten_record(record: dict[str, Any]) -> dict[str, float]:
    """Return `record`, which has two levels, with dotted field names."""
    return {f"{a}.{b}": value for a, group in record.items() for b, value in group.items()}


class Monitor:
    def __init__(self, target: str | None) -> None:
        self._target = target
        self._nested = "." in (target or "")
        self._streams: dict[str, tuple[dict[str, float], dict[str, TargetModel]]] = {}

    def handle_message(self, topic: str, payload: bytes) -> None:
        """Score and train the models of `topic` on the JSON `payload`."""
        record = json.loads(payload)
        if type(record) is dict:
            del record["time"]
            if "status" in record:
                del record["status"], record["message_id"]
            record = flatten_record(record) if self._nested else record
        else:
            record = {"value": record}
        if topic in self._streams:
            last, models = self._streams[topic]
            for target, target_model in models.items():
                actual = record[target]
                target_model.error.inc(abs(actual - target_model.model.predict_one(last)))
                target_model.baseline_error.inc(abs(actual - last[target]))
                target_model.model.learn_one(last, actual)
        else:
            models = {
                t: TargetModel(topic, t) for t in ([self._target] if self._target else record)
            }
        self._streams[topic] = record, models
        MESSAGES.inc()


def consume_zeromq(address: str, port: int, monitor: Monitor) -> None:
    """Pass messages from `address` to `monitor`, and serve metrics on `port`.

    The socket is blocking, which is faster than pyzmq's asyncio socket.
    """
    socket = zmq.Context().socket(zmq.PULL)
    socket.connect(f"tcp://{address}")
    start_http_server(port, "127.0.0.1")
    while True:
        topic, payload = socket.recv_multipart()
        monitor.handle_message(topic.decode(), payload)


async def consume_mqtt(host: str, broker_port: int, port: int, monitor: Monitor) -> None:
    """Pass messages from `host`:`broker_port` to `monitor`, and serve metrics on `port`."""
    async with aiomqtt.Client(host, broker_port) as client:
        await client.subscribe("#", qos=1)
        start_http_server(port, "127.0.0.1")
        async for message in client.messages:
            monitor.handle_message(message.topic.value, message.payload)


if __name__ == "__main__":
    url, listen = urlsplit(sys.argv[1]), int(sys.argv[2])
    monitor = Monitor(sys.argv[3] if len(sys.argv) > 3 else None)
    if url.scheme == "mqtt":
        asyncio.run(consume_mqtt(url.hostname, url.port, listen, monitor))
    else:
        consume_zeromq(url.netloc, listen, monitor)
