import json
import re
import signal
from collections import Counter
from contextlib import contextmanager

import paho.mqtt.client as paho
import pytest

from streamer.core.errors import InputError
from streamer.core.object_ids import has_object_id
from streamer.outputs.home_assistant.entities import EntityRenderer
from streamer.reporting.snapshot import take_snapshot
from tests.support.brokers import Broker
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.feeds import START, Replay
from tests.support.programs import find_program, wait_until
from tests.support.transports import build_number_messages, send_messages

OPTIONS = ("--publish", "out", "--home-assistant")
# The options that Home Assistant documents for both of these MQTT platforms, and their types.
COMMON_SCHEMA = {
    **dict.fromkeys(("name", "unique_id", "default_entity_id", "icon", "device_class"), str),
    **dict.fromkeys(("state_topic", "json_attributes_topic", "availability_topic"), str),
    **dict.fromkeys(("value_template", "json_attributes_template"), str),
    **dict.fromkeys(("device", "origin"), dict),
}
SCHEMAS = {"sensor": COMMON_SCHEMA | {"state_class": str}, "binary_sensor": COMMON_SCHEMA}
CONFIG_TOPIC = re.compile(r"homeassistant/(\w+)/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config")
AWKWARD_NAMES = ["a/b", "a_b", "A B", "a+b#", "温度", "湿度", "__", "{{ 1 }}", "x" * 900, "x" * 901]


def render_entities(replay, now=START):
    """Return each config, with its `topic` and the `document` on its state topic."""
    renderer = EntityRenderer("homeassistant", "out", "out/status")
    messages = renderer.render_messages(take_snapshot(replay.pipeline), now, lambda _: True)
    configs = {t: json.loads(payload) for t, payload in messages.items() if t.endswith("/config")}
    return [
        {"topic": topic, "config": config, "document": json.loads(messages[config["state_topic"]])}
        for topic, config in configs.items()
    ]


def get_states(replay, now=START):
    return {e["config"]["name"]: e["document"] for e in render_entities(replay, now)}


def test_every_config_follows_the_documented_schema_whatever_the_names():
    record = dict.fromkeys(AWKWARD_NAMES, 1) | {"on": True}
    entities = render_entities(Replay([(name, record) for name in 3 * AWKWARD_NAMES]))
    assert len(entities) == len(AWKWARD_NAMES) * (len(record) + 1)
    for entity in entities:
        config, component = entity["config"], CONFIG_TOPIC.fullmatch(entity["topic"])[1]
        assert all(type(value) is SCHEMAS[component][key] for key, value in config.items())
        entity_id = config["default_entity_id"]
        assert re.fullmatch(rf"{component}\.[a-z0-9]+(_[a-z0-9]+)*", entity_id)
        assert len(entity_id) <= 255
        assert re.fullmatch(r"out/state/\w+", config["state_topic"], re.ASCII)
        assert config["device"].keys() == {"identifiers", "name", "manufacturer"}
        assert config["origin"].keys() == {"name", "sw_version"}
        assert has_object_id(entity["topic"]) and has_object_id(config["state_topic"])
    assert len({e["config"]["unique_id"] for e in entities}) == len(entities)
    assert len({e["config"]["device"]["identifiers"][0] for e in entities}) == len(AWKWARD_NAMES)


@pytest.mark.parametrize(
    "topic", ["streamer/forecast", "streamer_a1b2c3d4/temp", "my_streamer_forecast_0123abcd/x"]
)
def test_a_users_topic_is_not_taken_for_an_entity(topic):
    assert not has_object_id(topic)


def test_each_horizon_has_a_sensor_with_the_forecast_that_is_scored():
    records = [{"heat": n * n % 17} for n in range(103)]
    states = get_states(Replay(records[:100], horizon=[1, 3, "1m"]))
    assert states.keys() == {"Problem", *(f"heat forecast +{h}" for h in (1, 3, "1m"))}
    rows = Replay(records, horizon=[1, 3, "1m"]).rows
    (row,) = (row for row in rows if (row["case"], row["horizon"]) == ("102", "3"))
    document = states["heat forecast +3"]
    values = document["state"], document["attributes"]["lower"], document["attributes"]["upper"]
    assert values == pytest.approx([float(row[name]) for name in ("prediction", "lower", "upper")])
    assert document["attributes"]["time"] == row["time"]


def test_a_sensor_keeps_its_id_when_another_horizon_is_added():
    single, several = (render_entities(Replay(range(9), horizon=h)) for h in (1, [1, 2]))
    assert {entity["topic"] for entity in single} < {entity["topic"] for entity in several}


def test_a_class_is_a_text_state_and_a_users_model_has_no_forecast_sensor():
    (forecast, _) = render_entities(Replay(["red", "blue", *["red"] * 50], target=["value"]))
    assert forecast["document"]["state"] == "red" and "state_class" not in forecast["config"]
    judged = Replay([{"v": n, "p": n} for n in range(9)], target=["v"], prediction="p", horizon=1)
    assert get_states(judged).keys() == {"Problem"}


def test_the_problem_sensor_is_on_for_what_raises_a_warning():
    def get_problem(records, delay=0):
        document = get_states(Replay(records), START + 10 * len(records) + delay)["Problem"]
        attributes = document["attributes"]
        return document["state"], attributes["problems"], attributes["other_conditions"]

    records = [{"heat": n * n % 17, "total": min(n, 100)} for n in range(200)]
    assert get_problem(records[:100]) == ("OFF", [], [])
    assert get_problem(records[:100], delay=3600) == ("ON", ["silent"], [])
    assert get_problem(records) == ("OFF", [], ["stuck: total"])
    assert get_problem(records[:100] + [{"heat": 3, "total": None}] * 60)[:2] == (
        "ON",
        ["stuck: heat", "missing: total"],
    )


@contextmanager
def mirror_broker(broker):
    """Yield the latest payload of each topic, and how often each topic has had a message."""
    payloads, counts = {}, Counter()

    def store_message(_client, _data, message):
        counts[message.topic] += 1
        payloads[message.topic] = message.payload
        if not message.payload:
            del payloads[message.topic]

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_message = store_message
    client.connect(broker.host, broker.port)
    client.loop_start()
    try:
        yield payloads, counts
    finally:
        client.disconnect()
        client.loop_stop()


def list_configs(payloads):
    return {t: json.loads(p) for t, p in dict(payloads).items() if CONFIG_TOPIC.fullmatch(t)}


def wait_for_status(payloads, status):
    wait_until(lambda: [p for t, p in dict(payloads).items() if "out/status/" in t] == [status])


@pytest.fixture
def own_broker(tmp_path):
    find_program("mosquitto")
    with Broker(tmp_path) as broker:
        yield broker


def test_entities_are_retained_announced_again_and_never_learned(tmp_path, own_broker):
    with DaemonThread(tmp_path, own_broker.url, *OPTIONS) as daemon:
        daemon.ready()
        send_messages(own_broker, build_number_messages(0, 5))
        with mirror_broker(own_broker) as (payloads, _):
            wait_until(lambda: len(list_configs(payloads)) == 2)
            wait_for_status(payloads, b"online")
        with mirror_broker(own_broker) as (payloads, counts):  # It gets only what is retained.
            wait_until(lambda: len(payloads) == 5)
            configs = list_configs(payloads)
            assert {payloads[c["availability_topic"]] for c in configs.values()} == {b"online"}
            send_messages(own_broker, [("homeassistant/status", "online")])
            wait_until(lambda: all(counts[topic] == 2 for topic in configs))
        object_ids = [config["unique_id"] for config in configs.values()]
        statestream = [(f"homeassistant/sensor/{name}/state", "1.5") for name in 5 * object_ids]
        send_messages(own_broker, statestream + build_number_messages(5, 6))
        wait_until(lambda: daemon.get_case_counts() == {"n": 6})
        assert daemon.get_metric("streamer_messages_total") == 6 + 1  # The birth message.
        assert "skipped" not in daemon.log_text

        own_broker.stop()
        own_broker.start()  # It has lost its retained messages.
        with mirror_broker(own_broker) as (payloads, _):
            wait_until(lambda: list_configs(payloads) == configs)
            wait_for_status(payloads, b"online")
    with mirror_broker(own_broker) as (payloads, _):
        wait_for_status(payloads, b"offline")


def test_a_crash_sends_the_last_will_and_old_entities_are_removed(tmp_path, own_broker):
    (config := tmp_path / "streamer.toml").write_text("horizon = [1, 2]")
    foreign = {"state_topic": "x", "availability_topic": "out/status/streamer_status_00000000"}
    foreign_topic = "homeassistant/sensor/streamer/streamer_other_forecast_00000000/config"
    send_messages(own_broker, [(foreign_topic, json.dumps(foreign))], retain=True)
    daemon = ForkedDaemon(tmp_path, own_broker.url, "--config", config, *OPTIONS)

    def list_names():
        return sorted(c.get("name", "foreign") for c in list_configs(payloads).values())

    with mirror_broker(own_broker) as (payloads, _):
        with daemon:
            daemon.ready()
            send_messages(own_broker, build_number_messages(0, 5))
            wait_until(lambda: list_names() == ["Forecast +1", "Forecast +2", "Problem", "foreign"])
            wait_for_status(payloads, b"online")
        wait_for_status(payloads, b"offline")
        config.write_text("")
        with daemon:
            wait_until(lambda: list_names() == ["Forecast", "Problem", "foreign"])
            config.write_text('home_assistant_stream = "other/#"')
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: list_names() == ["foreign"])
            wait_until(lambda: not any(topic.startswith("out/state/") for topic in dict(payloads)))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((), "needs --publish to an MQTT broker"),
        (("--publish", "zmq+pub://127.0.0.1:1"), "needs --publish to an MQTT broker"),
        (("--publish", "out", "--home-assistant-prefix", "#"), "needs a topic with no wildcard"),
        (("--publish", "out", "--home-assistant-stream", "a#"), "is not a topic filter"),
    ],
)
def test_invalid_options_are_refused(tmp_path, broker, arguments, reason):
    with pytest.raises(InputError, match=reason):
        DaemonThread(tmp_path, broker.url, "--home-assistant", *arguments).start()
