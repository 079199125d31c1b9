"""Synthetic broker traffic that contains every supported payload format."""

import json
import math
from datetime import UTC, datetime

import msgspec

from streamer.parsers.sparkplug_payload import decode_payload

RETAINED = [
    ("homeassistant/sensor/shed/config", b'{"name":"Shed","qos":0,"expire_after":600}'),
    ("zigbee2mqtt/bridge/info", b'{"network":{"channel":11},"key":"hunter2"}'),
    ("tele/pump/LWT", b"Online"),
    ("ha/attic/state", b"12.5"),
]


def build_sparkplug_message(step, now, level):
    message = decode_payload(b"")
    message.timestamp = int(now * 1000)
    birth = {"name": "Tank/Level", "datatype": 10} if step % 20 == 0 else {}
    message.metrics.add(alias=1, double_value=level, **birth)
    return f"spBv1.0/plant/{'DBIRTH' if birth else 'DDATA'}/edge/tank", message.SerializeToString()


def build_messages(step, now):
    """Return the (topic, payload) pairs for message number `step`, sent at the time `now`."""
    wave = round(math.sin(step / 5), 3)
    iso = datetime.fromtimestamp(now, UTC).isoformat()
    energy = {"TotalStartTime": "2024-01-01T00:00:00", "Total": 87 + step / 8, "Power": 300 + wave}
    kiln = {"name": "kiln", "tags": {"line": str(step % 2)}, "fields": {"temp": 840 + wave}}
    documents = {
        **{
            f"tele/{name}/SENSOR": {"Time": iso, "ENERGY": energy} for name in ("pump", "fan", "tv")
        },
        "zigbee2mqtt/hall": {"temperature": 21 + wave, "occupancy": step % 7 < 3, "battery": 85},
        "rtl/events": {
            "time": iso,
            "model": "Acme",
            "id": 70 + step % 3,
            "temp_C": wave + step % 3,
        },
        "plug/events/rpc": {"params": {"ts": now, "switch:0": {"id": 0, "apower": 60 + wave}}},
        "lora/up": {"received_at": iso, "f_cnt": step, "rx": [{"rssi": -97 + wave}]},
        "rooms": {"room": ("attic", "cellar")[step % 2], "humidity": 40 + 30 * (step % 2) + wave},
        "telegraf/json": {"metrics": [kiln | {"timestamp": now}]},
        "senml/tank": [{"bn": "tank1:", "bt": now, "n": "level", "v": 2 + wave}],
    }
    texts = {
        "ha/shed/state": "unavailable" if step % 9 == 4 else f" {19 + wave:.2f}\n",
        "onewire/boiler": "-127"
        if step % 9 == 4
        else "85"
        if step % 9 == 7
        else f"{40 + wave:.1f}",
        "stat/pump/POWER": "ON" if step % 6 < 3 else "OFF",
        "telegraf/lines": f"fan,site=s{step % 2} rpm={900 + 100 * wave:.0f}i {int(now * 1e9)}",
        "logger/csv": f"{iso},{5 + wave:.3f},{9 - wave:.3f}",
    }
    return [
        *((topic, json.dumps(document).encode()) for topic, document in documents.items()),
        *((topic, text.encode()) for topic, text in texts.items()),
        ("packed/press", msgspec.msgpack.encode({"bar": 3 + wave})),
        ("camera/still", b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01"),
        build_sparkplug_message(step, now, 50 + wave),
    ]
