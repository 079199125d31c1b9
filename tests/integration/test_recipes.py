from pathlib import Path

import pytest

from streamer.config.loading import load_settings
from streamer.core.envelope import UNFRAMED
from tests.support import sparkplug
from tests.support.feeds import START, Replay, build_message

ROOT = Path(__file__).parents[2]
NODE = "spBv1.0/plant/NDATA/edge"


def build_zigbee_payload(energy):
    return {"temperature": 20.5, "energy": energy, "linkquality": 80, "update": {"state": "idle"}}


def build_tasmota_payload(minute, total):
    energy = {"TotalStartTime": "2026-01-01T00:00:00", "Total": total, "Power": 60, "Voltage": 230}
    return {"Time": f"2027-01-15T09:{minute}:00", "ENERGY": energy}


def build_trade_message(symbol, price):
    frame = f'trades {{"s":"{symbol}","p":"{price}","q":"3","T":1800000000123}}'
    return build_message(frame, "", flags=UNFRAMED)


RECIPES = {
    "home-assistant": (
        [
            build_message("unknown", "homeassistant/sensor/hall/state"),
            build_message("18.5", "homeassistant/sensor/hall/state", START + 1),
            build_message("19", "homeassistant/sensor/hall/state", START + 700),
            build_message("on", "homeassistant/binary_sensor/door/state"),
            build_message("100", "homeassistant/sensor/house_energy/state"),
            build_message("100.5", "homeassistant/sensor/house_energy/state", START + 9),
        ],
        {
            ("homeassistant/sensor/hall/state", "value"): [18.5, 18.5, 19],
            ("homeassistant/binary_sensor/door/state", "value"): ["1"],
            ("homeassistant/sensor/house_energy/state", "value"): [0.5],
        },
    ),
    "zigbee2mqtt": (
        [
            ("zigbee2mqtt/desk", build_zigbee_payload(7)),
            ("zigbee2mqtt/desk/set", {"temperature": 30}),
            ("zigbee2mqtt/bridge/info", {"power": 5}),
            ("zigbee2mqtt/desk", build_zigbee_payload(7.25)),
        ],
        {("zigbee2mqtt/desk", "temperature"): [20.5], ("zigbee2mqtt/desk", "energy"): [0.25]},
    ),
    "tasmota": (
        [
            ("tele/fridge/SENSOR", build_tasmota_payload(10, 4)),
            ("tele/fridge/SENSOR", build_tasmota_payload(15, 4.5)),
        ],
        {
            ("tele/fridge/SENSOR", "ENERGY.Power"): [60, 60],
            ("tele/fridge/SENSOR", "ENERGY.Total"): [0.5],
        },
    ),
    "telegraf": (
        [
            ("telegraf/a/cpu", "cpu,host=a usage_user=3.5,usage_idle=96 1800000000000000000\n"),
            ("telegraf/a/net", "net,host=a bytes_recv=100i 1800000000000000000\n"),
            ("telegraf/a/net", "net,host=a bytes_recv=160i 1800000010000000000\n"),
            (
                "telegraf/json",
                {"name": "mem", "tags": {"host": "b"}, "fields": {"used_percent": 41}},
            ),
        ],
        {
            ("telegraf/a/cpu[cpu,host=a]", "usage_user"): [3.5],
            ("telegraf/a/net[net,host=a]", "bytes_recv"): [60],
            ("telegraf/json[tags.host=b]", "fields.used_percent"): [41],
        },
    ),
    "sparkplug": (
        [
            (
                "spBv1.0/plant/NBIRTH/edge",
                sparkplug.encode_payload(START, sparkplug.encode_metric(1.5, "Flow", 1)),
            ),
            (NODE, sparkplug.encode_payload(START + 25, sparkplug.encode_metric(2.5, alias=1))),
        ],
        {(NODE, "Flow"): [1.5, 1.5, 2.5]},
    ),
    "zeromq-ticker": (
        [
            build_trade_message("ABC", 41.07),
            build_trade_message("XYZ", 9),
            build_trade_message("ABC", 41.08),
        ],
        {("trades[s=ABC]", "p"): [41.07, 41.08], ("trades[s=XYZ]", "p"): [9]},
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_produces_expected_cases(name):
    messages, series = RECIPES[name]
    settings = load_settings(ROOT / "config" / f"{name}.toml", {}, {})
    assert len(settings.sources) == 1
    assert Replay(messages, settings).series == series
    assert f"config/{name}.toml" in (ROOT / "docs" / "sources.md").read_text(encoding="utf-8")


def test_the_plain_mqtt_example_applies_its_tables():
    settings = load_settings(ROOT / "config/mqtt.toml", {}, {})
    kiln = [("plant/kiln", {"temperature": degrees, "gas_flow": 2}) for degrees in (840, -127, 842)]
    replay = Replay([*kiln, ("plant/fan", "7"), ("plant/fan/debug/heap", "9000")], settings)
    assert replay.series == {("plant/kiln", "temperature"): [840, 842], ("plant/fan", "value"): [7]}


def test_zeromq_example_prefixes_streams_by_source():
    settings = load_settings(ROOT / "config/zeromq.toml", {}, {})
    replay = Replay(
        [build_message("1", source="sensors"), build_message("2", source="jobs")], settings
    )
    assert replay.series == {("sensors/t", "value"): [1], ("jobs/t", "value"): [2]}


def test_every_example_config_is_tested():
    assert {path.stem for path in (ROOT / "config").iterdir()} == {*RECIPES, "mqtt", "zeromq"}
