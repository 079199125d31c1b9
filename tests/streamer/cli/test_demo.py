import json
import os
import re
import signal
import sys
from itertools import islice
from pathlib import Path
from subprocess import PIPE

from engine import collect_metrics
from engine.limits import SATURATED_LAYER_FRACTION
from streamer.config.settings import Settings
from streamer.core.envelope import Envelope
from streamer.demo.feed import generate_rounds
from streamer.demo.plant import TOPICS
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from tests.support.programs import fetch_text, run_process, wait_until


def test_demo_prints_its_url_serves_streams_and_writes_no_files(tmp_path):
    command = [sys.executable, "-m", "streamer", "demo", "--listen", "127.0.0.1:0"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    with run_process(command, cwd=tmp_path, env=environment, stdout=PIPE, text=True) as demo:
        url = next(filter(None, (re.search(r"http://\S+", line) for line in demo.stdout)))[0]
        wait_until(lambda: len(json.loads(fetch_text(f"{url}/api/streams"))["streams"]) == 6)
        assert 'streamer_source_up{source="demo"} 1.0' in fetch_text(f"{url}/metrics")
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert list(tmp_path.iterdir()) == []


def test_first_minute_shows_everything_that_the_guide_lists():
    pipeline, saturation = Pipeline(Settings(topics=TOPICS)), []
    for number, messages in enumerate(islice(generate_rounds(), 1200)):
        now = 1.8e9 + number / 20
        pipeline.process_envelopes(
            [Envelope("demo", t.decode(), now, 0, data) for t, data in messages]
        )
        press = [m.model for m in pipeline.get_target_models() if m.stream.name == "plant/press"]
        saturation.append(collect_metrics(press)["saturation"].max(initial=0))
    streams = {entry["stream"]: entry for entry in summarize_pipeline(pipeline)["streams"]}

    def find_cases(stream, kind, /, **detail):
        return [
            event.case
            for event in pipeline.events
            if (event.stream, event.kind) == (stream, kind)
            and detail.items() <= event.detail.items()
        ]

    assert streams["plant/kiln"]["verdict"] == "better"
    assert streams["market/power"]["verdict"] != "better"
    assert [700 <= case < 800 for case in streams["plant/pump"]["drift_at"]] == [True]
    assert [200 < case <= 300 for case in find_cases("plant/press", "saturation")] == [True]
    assert min(saturation[300:700]) >= SATURATED_LAYER_FRACTION > max(saturation[700:])
    assert len(find_cases("plant/press", "recovered", kind="saturation")) == 1
    assert streams["plant/press"]["reinits"] >= 8
    assert streams["plant/press"]["verdict"] == "better"
    assert [(fault["kind"], fault["field"]) for fault in streams["plant/boiler"]["faults"]] == [
        ("stuck", "water_level"),
        ("input_drift", "feed_temperature"),
    ]
    assert [400 <= case < 440 for case in find_cases("plant/boiler", "stuck")] == [True]
    assert [900 <= case < 960 for case in find_cases("plant/boiler", "input_drift")] == [True]
