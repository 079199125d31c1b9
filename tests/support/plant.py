"""A pipeline fed by a simulated plant, with a stream in each state that the page can show."""

import json
import math
import random

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline

START = 1_767_225_600.0
HEALTHY = Health(ready=True, sources={"plant": True}, consumer_lags={"0": 0})
MARKUP = '<img src=x onerror="window.injected=1"></script>&amp;\\'

TOPICS = (
    ("kiln", StreamOptions(target=("temp",), control=True, importance=True, ensemble=3)),
    ("pump", StreamOptions(target=("vibration",))),
    ("press", StreamOptions(model="classic", lr=50)),
    ("door", StreamOptions(target=("state",))),
    ("quotes", StreamOptions(target=("minutes",), prediction="eta", id="order")),
)


def send_records(pipeline, topic, records, start=START):
    """Pass `records` to `pipeline` as JSON on `topic`, one second apart from the time `start`."""
    pipeline.process_envelopes(
        [
            Envelope("plant", topic, start + i, 0, json.dumps(record).encode())
            for i, record in enumerate(records)
        ]
    )


def send_unlabeled_predictions(pipeline):
    """Give the plant's `pipeline` a stream with pending predictions and no model."""
    send_records(pipeline, "quotes", [{"order": order, "eta": 30} for order in range(3)])


def send_paused_total(pipeline):
    """Give `pipeline` a running total that has stopped rising, and so is stuck at its limit."""
    send_records(pipeline, "meter", [{"total": min(n, 100)} for n in range(200)])


def build_plant(cases=1500, start=START):
    """Return a pipeline that has handled `cases` cases of each topic from the time `start`."""
    pipeline = Pipeline(Settings(topics=TOPICS))
    run_plant(pipeline, range(cases), start)
    return pipeline


def run_plant(pipeline, cases, start=START):
    """Pass the range `cases` of each topic to `pipeline`, with case 0 at the time `start`.

    The pump drifts at case 1,300, and the press's learning rate saturates its hidden layer.
    """
    noise = random.Random(cases.start).gauss
    wave = [math.sin(case / 3) for case in cases]
    pump_scales = [8 if case >= 1300 else 1 for case in cases]
    feeds = {
        "kiln": [{"temp": 900 + 20 * x + noise(0, 0.3), "gas": noise(5, 1)} for x in wave],
        "pump": [{"vibration": noise(0, x), "load": noise(10 * x, 1)} for x in pump_scales],
        "press": [{"force": x + noise(0, 0.1)} for x in wave],
        "door": [{"state": ("open", "shut", MARKUP)[case // 2 % 3]} for case in cases],
        MARKUP: [{MARKUP: x} for x in wave],
    }
    for topic, records in feeds.items():
        send_records(pipeline, topic, records, start + cases.start)
    pipeline.process_envelopes(
        [Envelope("plant", t, start + cases[-1], 0, b"{broken") for t in ("kiln", MARKUP)]
    )
