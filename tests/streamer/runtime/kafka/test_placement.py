import pytest
from confluent_kafka import consistent, murmur2

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.connectors.kafka.reader import RecordRun
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.runtime.kafka.placement import place_streams
from streamer.streams.origin import Origin

MQTT, KAFKA = "mqtt://broker:1883", "kafka://broker:9092"


def place_stream(origin, seen=(), key=None, topics=("plant",)):
    sample = [
        RecordRun(("plant", partition), [Envelope("", topic, 0, 0, b"")], None, None, 0)
        for topic, partition in seen
    ]
    settings = Settings(defaults=StreamOptions(key=key))
    placement = place_streams({"": origin}, dict.fromkeys(topics, 50), sample, settings, None)[""]
    return placement.origin.stream_name, placement.partition


@pytest.mark.parametrize(
    ("origin", "key", "expected"),
    [
        (Origin(MQTT, "site/kiln"), None, "plant/site/kiln"),
        (Origin(MQTT, "rtl", "", "id", "7"), "id", "plant/rtl[id=7]"),
        (Origin(KAFKA, "plant/kiln"), None, "plant/kiln"),
        (Origin(KAFKA, "old/kiln"), None, "plant/kiln"),
        (Origin("", "plant", "", "id", "7"), None, "plant/7"),
        (Origin("", "plant", "", "id", "7"), "id", "plant/7[id=7]"),
    ],
)
def test_the_default_name_and_partition(origin, key, expected):
    record_key = expected.partition("[")[0].removeprefix("plant/").encode()
    assert place_stream(origin, key=key) == (expected, murmur2(record_key, 50))


def test_the_latest_records_decide_the_name_and_the_partitioner():
    origin = Origin(MQTT, "plant/kiln")
    assert place_stream(origin, [("plant/plant/kiln", 3)]) == ("plant/plant/kiln", 3)
    other = ("plant/pump", consistent(b"pump", 50))
    assert place_stream(origin, [other]) == ("plant/kiln", consistent(b"kiln", 50))


def test_a_guess_is_refused():
    with pytest.raises(InputError, match="no known partitioner"):
        place_stream(Origin(MQTT, "plant/kiln"), [("plant/a", 1), ("plant/b", 1)])
    with pytest.raises(InputError, match="which topic carries"):
        place_stream(Origin(MQTT, "site/kiln"), topics=("a", "b"))
