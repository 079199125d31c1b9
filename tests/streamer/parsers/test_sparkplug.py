import pytest

from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.parsers.sparkplug import SparkplugParser
from tests.support.feeds import START, Replay, build_message
from tests.support.sparkplug import (
    BOOLEAN,
    DOUBLE,
    INT16,
    INT32,
    encode_metric,
    encode_payload,
    mark_historical,
)

BIRTH, DATA = "spBv1.0/plant/DBIRTH/edge/press", "spBv1.0/plant/DDATA/edge/press"
FIRST = encode_payload(
    START,
    encode_metric(3, "bdSeq", datatype=INT32),
    encode_metric(False, "Device Control/Rebirth", datatype=BOOLEAN),
    encode_metric(1.5, "Force", 0, DOUBLE, time=START - 9999),
    encode_metric(-4, "Offset", 1, INT16),
)


def replay(*messages):
    return Replay(messages, format="sparkplug")


def test_a_birth_names_the_aliases_of_its_data():
    data = encode_payload(START + 1, encode_metric(2.5, alias=0), encode_metric(-7, alias=1))
    result = replay(
        (BIRTH, FIRST), (DATA, data), (DATA, encode_payload(START + 2, encode_metric(-8, "Offset")))
    )
    assert result.series == {(DATA, "Force"): [1.5, 2.5], (DATA, "Offset"): [-4, -7, -8]}
    assert result.get_column("time")[0] == "2027-01-15T08:00:00Z"


def test_a_rebirth_replaces_the_aliases():
    again = encode_payload(START + 1, encode_metric(5, "Offset", 0, INT16))
    result = replay(
        (BIRTH, FIRST), (BIRTH, again), (DATA, encode_payload(START + 2, encode_metric(6, alias=0)))
    )
    assert result.series == {(DATA, "Force"): [1.5], (DATA, "Offset"): [-4, 5, 6]}


def test_buffered_history_is_a_case_for_each_reading():
    history = [encode_metric(float(n), alias=0, time=START + n) for n in (2, 1, 3)]
    result = replay((BIRTH, FIRST), (DATA, encode_payload(START + 9, *history)))
    assert result.series[DATA, "Force"] == [1.5, 1, 2, 3]


def test_what_gives_no_reading_is_counted():
    result = replay(
        (DATA, encode_payload(START, encode_metric(2.5, alias=0))),
        (BIRTH, FIRST),
        (DATA, encode_payload(START + 1, encode_metric(None, alias=0))),
        ("spBv1.0/plant/DCMD/edge/press", encode_payload(START + 2, encode_metric(9.0, alias=0))),
        (DATA, b"\xff\xff"),
    )
    assert result.series[DATA, "Force"] == [1.5]
    assert result.rejected == {"unknown_alias": 1, "missing": 1, "no_target": 1, "unparsable": 1}


NODE_BIRTH, NODE_DEATH = "spBv1.0/plant/NBIRTH/edge", "spBv1.0/plant/NDEATH/edge"
SESSION = [
    build_message(
        encode_payload(START, encode_metric(3, "bdSeq"), sequence_number=254), NODE_BIRTH
    ),
    build_message(
        encode_payload(START, encode_metric(1.5, "Force", 0), sequence_number=255), BIRTH
    ),
]


def build_data(offset, sequence_number, topic=DATA):
    data = encode_payload(
        START + offset, encode_metric(2.5, alias=0), sequence_number=sequence_number
    )
    return build_message(data, topic, START + offset)


def test_historical_values_are_not_current():
    data = encode_payload(
        START + 1, mark_historical(encode_metric(9.0, alias=0)), encode_metric(2, alias=1)
    )
    result = replay((BIRTH, FIRST), (DATA, data))
    assert result.series == {(DATA, "Force"): [1.5], (DATA, "Offset"): [-4, 2]}
    assert result.rejected == {"historical": 1}


@pytest.mark.parametrize(
    "death",
    [
        (encode_payload(START - 999, encode_metric(3, "bdSeq"), sequence_number=None), NODE_DEATH),
        (encode_payload(START + 25, sequence_number=0), DATA.replace("DDATA", "DDEATH")),
    ],
)
def test_a_death_ends_held_values_and_aliases(death):
    rebirth = build_message(
        encode_payload(START + 95, encode_metric(4.5, "Force")), BIRTH, START + 95
    )
    messages = [*SESSION, build_message(*death, START + 25), build_data(60, 1), rebirth]
    result = Replay(messages, format="sparkplug", every="10s")
    assert result.series == {(DATA, "Force"): [1.5, 1.5, 4.5]}
    assert result.rejected["unknown_alias"] == 1


def test_the_will_of_an_earlier_connection_ends_nothing():
    will = build_message(encode_payload(START, encode_metric(2, "bdSeq")), NODE_DEATH)
    assert replay(*SESSION, will, build_data(1, 0)).values == [1.5, 2.5]


def test_aliases_expire_at_a_gap_in_the_sequence():
    result = replay(*SESSION, build_data(1, 0), build_data(2, 2), build_data(3, 3))
    assert (result.values, result.rejected["unknown_alias"]) == ([1.5, 2.5], 2)


def test_an_ignored_device_makes_no_gap():
    other = DATA.replace("press", "fan")
    ignored = ((other, StreamOptions(format="sparkplug", ignore=True)),)
    settings = Settings(defaults=StreamOptions(format="sparkplug"), topics=ignored)
    result = Replay([*SESSION, build_data(1, 0, other), build_data(2, 1)], settings)
    assert (result.values, result.rejected) == ([1.5, 2.5], {"no_target": 1})


def test_the_sequence_survives_a_restart():
    first, second = SparkplugParser(Limits()), SparkplugParser(Limits())
    for message in SESSION:
        first.parse_payload(message.topic, message.payload, StreamOptions(), START)
    second.load_state(first.dump_state())
    records = second.parse_payload(DATA, build_data(1, 5).payload, StreamOptions(), START)
    assert records[-1] == ((), (), "unknown_alias")
