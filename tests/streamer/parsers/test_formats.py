import msgspec
import pytest

from streamer.core.envelope import UNFRAMED
from tests.support.feeds import START, Replay, build_message


@pytest.mark.parametrize(
    "payload", [b"21.5", b" 21.5\r\n", b"21.5\0", b"21.5\n\0\0", b"+021.50", b".215e2", b'"21.5"']
)
def test_bare_numbers_as_devices_print_them(payload):
    assert Replay([payload]).series == {("t", "value"): [21.5]}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "missing"),
        (b"NaN", "missing"),
        (b"unavailable", "missing"),
        (b"calibrating", "not_a_number"),
        (b"OFF", "not_a_number"),
        (b"1_000", "not_a_number"),
        (b"21,500", "not_a_number"),
        (b"inf", "out_of_range"),
        (b"1e200", "out_of_range"),
        (b"%%%", "unparsable"),
        (b"\xff\xfe", "unparsable"),
        ("12".encode("utf-16-le"), "unparsable"),
        (b'{"value":', "unparsable"),
        (b'{"value":1}2', "unparsable"),
        (b'{"value":' + b"9" * 400 + b"}", "out_of_range"),
        (b"[]", "no_target"),
    ],
)
def test_what_is_no_reading_is_counted_and_stops_nothing(payload, reason):
    replay = Replay(["1", payload, "2"])
    assert (replay.values, replay.rejected) == ([1, 2], {reason: 1})


def test_switches_and_booleans_are_one_and_zero():
    assert Replay(["ON", "off", "true", "False", "1", "0"]).values == list("101010")


def test_nested_fields_are_joined_by_dots():
    replay = Replay([{"a": {"b": 1, "c": [2, {"d": 3}]}, "note": "x", "empty": {}}])
    assert replay.series == {("t", "a.b"): [1], ("t", "a.c.0"): [2], ("t", "a.c.1.d"): [3]}


def test_nan_in_one_field_spares_the_others_and_text():
    replay = Replay(['{"a":NaN,"b":-Infinity,"c":1e999,"k":"nan inf","v":7}'], key="k")
    assert replay.series == {("t[k=nan inf]", "v"): [7]}


@pytest.mark.parametrize(
    "payload", [[{"v": 1}, {"v": 2}], {"metrics": [{"v": 1}, {"v": 2}]}, '{"v":1}\n{"v":2}\n']
)
def test_batches(payload):
    assert Replay([payload]).series == {("t", "v"): [1, 2]}


def test_a_batch_listed_newest_first_loses_nothing():
    assert Replay([[{"ts": START - n, "v": n} for n in range(6)]]).values == [5, 4, 3, 2, 1, 0]


def test_fields_beside_a_batch_belong_to_each_record():
    replay = Replay([{"site": "x", "metrics": [{"v": 1}, {"v": 2}]}], key="site")
    assert replay.series == {("t[site=x]", "v"): [1, 2]}


def test_line_protocol_has_a_stream_for_each_series():
    lines = [
        'oven,b=2,a=left\\ side heat=1.5,fan=3i,door=t,note="a, b=c" 1800000000000000000',
        "# a comment\noven,a=left\\ side,b=2 heat=2.5 1800000010\nbroken=\noven heat=9",
    ]
    replay = Replay(lines)
    assert replay.series == {
        ("t[oven,a=left side,b=2]", "fan"): [3],
        ("t[oven,a=left side,b=2]", "heat"): [1.5, 2.5],
        ("t[oven,a=left side,b=2]", "door"): ["1"],
        ("t[oven]", "heat"): [9],
    }
    assert replay.rejected == {"unparsable": 1}
    assert replay.get_column("time")[3] == "2027-01-15T08:00:10Z"


def test_senml_resolves_bases_and_groups_by_time():
    pack = [
        {"bn": "vat/", "bt": START, "bv": 100, "n": "level", "v": 1, "t": 5},
        {"n": "level", "v": 2},
        {"n": "open", "vb": True},
        {"n": "label", "vs": "north"},
    ]
    replay = Replay([pack])
    assert replay.series == {("t", "vat/level"): [102, 101], ("t", "vat/open"): ["1"]}
    assert replay.get_column("time")[-1] == "2027-01-15T08:00:05Z"


def test_senml_times_may_be_relative_to_the_arrival():
    replay = Replay([[{"n": "x", "v": 1, "t": -60}, {"n": "x", "v": 2}]])
    assert replay.get_column("time") == ["2027-01-15T07:59:00Z", "2027-01-15T08:00:00Z"]


def test_messagepack():
    payloads = [msgspec.msgpack.encode(x) for x in ({"a": {"b": 1.5}, "raw": b"\0"}, 7)]
    replay = Replay([*payloads, b"\xc1"], format="msgpack")
    assert replay.series == {("t", "a.b"): [1.5], ("t", "value"): [7]}
    assert replay.rejected == {"unparsable": 1}


def test_csv_lines():
    lines = [f"ts,v\n{START},1\n{START + 1}, 2\nshort", f"{START + 2};3", "1,2,3"]
    replay = Replay(lines, format="csv", columns=["ts", "v"])
    assert (replay.series, replay.rejected) == ({("t", "v"): [1, 2, 3]}, {"unparsable": 2})


@pytest.mark.parametrize(
    ("frame", "stream", "target"),
    [
        (b'{"v": 4}', "default", "v"),
        (b"4", "default", "value"),
        (b" 4 \n", "default", "value"),
        (b"4 \0", "default", "value"),
        (b'px.a {"v": 4}', "px.a", "v"),
        (b'px:{"v": 4}', "px", "v"),
        (b'px[{"v": 4}]', "px", "v"),
        ("küche 4".encode(), "küche", "value"),
        (b"oven v=4", "default[oven]", "v"),
        (b"oven,a=b v=4", "default[oven,a=b]", "v"),
        (b"px oven,a=b v=4", "px[oven,a=b]", "v"),
    ],
)
def test_a_zeromq_topic_may_be_a_prefix(frame, stream, target):
    assert Replay([build_message(frame, topic="", flags=UNFRAMED)]).series == {
        (stream, target): [4]
    }


@pytest.mark.parametrize(
    "payload",
    [
        '[{"v":1},null,{"v":2}]',
        'm v=1,note="two\nlines"\nm v=2,note="x"',
        "m v=1,broken=nan\nm broken=-inf,v=2",
        [{"bt": START, "v": 1}, {"t": 5, "v": 2}],
        [{"bver": 10}, {"n": "x", "v": 1}, {"n": "y", "v": "error"}, {"n": "x", "v": "2"}],
    ],
)
def test_an_odd_entry_costs_a_batch_no_reading(payload):
    assert Replay([payload]).values == [1, 2]


def test_senml_times_may_be_milliseconds():
    replay = Replay([[{"bn": "x", "bt": 1000 * (START - 60), "v": 1}]])
    assert replay.get_column("time") == ["2027-01-15T07:59:00Z"]


def test_leftovers_after_a_c_strings_terminator_are_ignored():
    assert Replay([b"21.5\x00678", b"22\0\xff\x03", b'{"value":23}\0"}']).values == [21.5, 22, 23]


def test_a_bare_number_may_carry_a_plain_unit():
    replay = Replay(["21.5 °C", b"22\xb0C", "23", "45%", "1.2 kW", "3 errors", "1C"])
    assert (replay.values, replay.rejected) == ([21.5, 22, 23], {"not_a_number": 4})
    assert [Replay([text]).values for text in ("45%", "230 V")] == [[45], [230]]


def test_json_as_printf_writes_it():
    numbers = [b'{"v":06}', b'{"v":7.}', b'{"v":.8}', b'{"v":+9}']
    neighbours = [b'{"v":1,"room":"K\xfcche"}', b'{"v":2,"x":None}', b'{"v":3,"fw":1.2.3}']
    assert Replay(numbers + neighbours).values == [6, 7, 0.8, 9, 1, 2, 3]


def test_pairs_are_fields_and_not_a_measurement():
    replay = Replay(["temp=21.5 hum=40", "temp=22,hum=41", "temp=23&hum=42", "temp=24"])
    assert replay.series == {("t", "temp"): [21.5, 22, 23, 24], ("t", "hum"): [40, 41, 42]}


def test_csv_lines_with_semicolons_have_decimal_commas():
    replay = Replay(["a;1,5", "a;-999,9"], format="csv", columns=["k", "v"], missing=["-999,9"])
    assert (replay.values, replay.rejected) == ([1.5], {"missing": 1})
