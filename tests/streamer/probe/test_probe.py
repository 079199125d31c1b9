import json
import subprocess
import sys
import time
import tomllib

import paho.mqtt.client as mqtt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.limits import Limits
from streamer.config.loading import load_settings
from streamer.config.source import SourceOptions
from streamer.core.envelope import RETAINED, UNFRAMED, Envelope
from streamer.pipeline.pipeline import Pipeline
from streamer.probe.config_text import format_config
from streamer.probe.hints import find_hints
from streamer.probe.overview import format_overview
from streamer.probe.survey import decode_topics
from streamer.reporting.summary import summarize_pipeline
from tests.streamer.probe import traffic
from tests.support.brokers import Broker, find_free_port
from tests.support.feeds import Replay
from tests.support.programs import run_process

START = 1_790_931_600.0
SOURCE = SourceOptions(url="mqtt://localhost")
PROBE = [sys.executable, "-m", "streamer", "probe"]


def build_envelopes(steps):
    retained = [
        Envelope("", topic, START, RETAINED, payload) for topic, payload in traffic.RETAINED
    ]
    return retained + [
        Envelope("", topic, START + step, 0, payload)
        for step in range(steps)
        for topic, payload in traffic.build_messages(step, START + step)
    ]


def run_probe(envelopes):
    findings = [(topic, find_hints(topic)) for topic in decode_topics(envelopes, Limits())]
    return "\n".join(format_overview(findings)), "\n".join(format_config(SOURCE, findings))


def infer_hints(documents):
    payloads = (json.dumps(document).encode() for document in documents)
    envelopes = [Envelope("", "t", START + n, 0, payload) for n, payload in enumerate(payloads)]
    return find_hints(decode_topics(envelopes, Limits())[0])


def test_generated_config_gives_expected_streams_for_mixed_traffic(tmp_path):
    overview, config = run_probe(build_envelopes(30))
    (tmp_path / "c.toml").write_text(config)
    pipeline = Pipeline(load_settings(tmp_path / "c.toml", {}, {}))
    pipeline.process_envelopes(build_envelopes(90))
    summary = summarize_pipeline(pipeline)
    plugs = {
        (f"tele/{name}/SENSOR", target): cases
        for name in ("pump", "fan", "tv")
        for target, cases in (("ENERGY.Power", 90), ("ENERGY.Total", 89))
    }
    assert {(row["stream"], row["target"]): row["cases"] for row in summary["streams"]} == {
        **plugs,
        **{(f"rtl/events[id={n}]", "temp_C"): 30 for n in (70, 71, 72)},
        **{(f"rooms[room={room}]", "humidity"): 45 for room in ("attic", "cellar")},
        **{(f"telegraf/json[tags.line={n}]", "fields.temp"): 45 for n in (0, 1)},
        **{(f"telegraf/lines[fan,site=s{n}]", "rpm"): 45 for n in (0, 1)},
        **{("zigbee2mqtt/hall", name): 90 for name in ("temperature", "occupancy", "battery")},
        **{("logger/csv", name): 90 for name in ("column_2", "column_3")},
        ("ha/shed/state", "value"): 80,
        ("onewire/boiler", "value"): 70,
        ("stat/pump/POWER", "value"): 90,
        ("lora/up", "rx.0.rssi"): 90,
        ("plug/events/rpc", "params.switch:0.apower"): 90,
        ("packed/press", "bar"): 90,
        ("senml/tank", "tank1:level"): 90,
        ("spBv1.0/plant/DDATA/edge/tank", "Tank/Level"): 90,
    }
    assert summary["notices"] == []
    assert "tele/+/SENSOR" in tomllib.loads(config)["topics"]
    assert "packed/press  (MessagePack, 30 messages, 1.0 a second)" in overview
    assert "hunter2" not in overview + config


@pytest.mark.parametrize(
    ("documents", "settings", "suggestions"),
    [
        ([{"temp": 20 + n / 7} for n in range(30)], {}, {"counter": ["temp"]}),
        ([{"kwh": 510.5}], {}, {"counter": ["kwh"]}),
        ([{"total": 5 + n % 3} for n in range(30)], {}, {}),
        ([{"kwh": n % 20 / 4} for n in range(30)], {"counter": ["kwh"]}, {}),
        ([{"t": t, "battery": 90} for t in (20, 85, 21, 20)], {}, {"missing": [85]}),
        ([{"t": t} for t in (80, 85, 90, 82)], {}, {}),
        ([{"id": 7, "v": 1}, {"id": 9, "v": 2}], {"target": ["v"]}, {"key": "id"}),
        ([{"mode": "ab"[n % 2], "v": n % 5} for n in range(60)], {}, {}),
        ([{"Time": "2026-10-02T11:00:00", "v": 1}], {}, {"timezone": "+02:00"}),
        (["open", "closed"] * 3, {}, {"target": ["value"]}),
        (
            [{"began": START + n, "v": 1} for n in (0, 5, 2, 7)],
            {"target": ["v"]},
            {"time": "began"},
        ),
        ([{"time": 30 + n % 2, "v": 1} for n in range(9)], {}, {}),
    ],
)
def test_uncertain_setting_is_only_suggested(documents, settings, suggestions):
    hints = infer_hints(documents)
    assert (hints.settings, hints.suggestions) == (settings, suggestions)


def test_decimal_comma_is_not_parsed_as_two_columns():
    (topic,) = decode_topics(
        [Envelope("", "t", START, 0, p) for p in (b"20,5", b"-3,25")], Limits()
    )
    hints = find_hints(topic)
    assert (topic.options.format, hints.settings) == ("auto", {})
    assert Replay(["20,5", "-3,25", "4"], **hints.suggestions).values == [20.5, -3.25, 4]


NAMES = st.text(max_size=6) | st.sampled_from(["id", "time", "total", "seq", "tags.a"])
VALUES = st.floats() | st.integers() | st.text(max_size=4) | st.booleans() | st.just(START)
PAYLOADS = st.binary(max_size=20) | st.one_of(
    st.dictionaries(NAMES, VALUES, max_size=4).map(json.dumps), st.text('a1,;"\n', max_size=9)
).map(str.encode)
TOPICS = st.text(max_size=6) | st.sampled_from(["a", "spBv1.0/g/NDATA/n", "spBv1.0/#/NDATA/n"])


@given(st.lists(st.tuples(TOPICS, st.sampled_from([0, RETAINED, UNFRAMED]), PAYLOADS), max_size=12))
def test_any_traffic_gives_printable_text_and_a_config_that_loads(tmp_path_factory, messages):
    overview, config = run_probe([Envelope("", t, START, flags, p) for t, flags, p in messages])
    assert (overview + config).replace("\n", "").isprintable()
    path = tmp_path_factory.getbasetemp() / "probed.toml"
    path.write_text(config, encoding="utf-8")
    load_settings(path, {}, {})


def test_probe_reads_broker_and_prints_toml_without_password(tmp_path):
    with Broker(tmp_path, login=("ana", "s3cret")) as broker:
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.username_pw_set("ana", "s3cret")
        client.connect(broker.host, broker.port)
        command = [*PROBE, broker.url.replace("//", "//ana:s3cret@"), "--seconds", "2"]
        with run_process(command, stdout=subprocess.PIPE, text=True) as probe:
            deadline = time.monotonic() + 120
            while probe.poll() is None and time.monotonic() < deadline:
                client.publish("logger", "1.5;2.5")
                client.loop(0.05)
            output = probe.stdout.read()
        client.disconnect()
    assert tomllib.loads(output) == {
        "sources": [{"url": broker.url, "username": "ana"}],
        "topics": {"logger": {"format": "csv", "columns": ["column_1", "column_2"]}},
    }
    assert "s3cret" not in output


def test_no_messages_is_an_error_with_advice():
    command = [*PROBE, f"zmq+pull://127.0.0.1:{find_free_port()}", "--bind", "--seconds", "0.05"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Listen longer with --seconds" in result.stderr
