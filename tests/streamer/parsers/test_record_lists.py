import pytest

from streamer.config.limits import Limits
from streamer.parsers.documents import get_leaf_names
from tests.support.feeds import START, Replay

MILLISECONDS = int(1000 * START)


def build_buffer(*offsets):
    return [{"ts": MILLISECONDS + 1000 * n, "values": {"bar": n / 2}} for n in offsets]


def build_tag(name, value, offset, is_good=True):
    return {"id": name, "v": value, "q": is_good, "t": MILLISECONDS + 1000 * offset}


def test_each_device_of_a_gateway_is_a_stream():
    replay = Replay([{"A": build_buffer(2, 1), "B": build_buffer(1)}, {"B": build_buffer(3, 4)}])
    assert replay.series == {
        ("t[A]", "values.bar"): [0.5, 1],
        ("t[B]", "values.bar"): [0.5, 1.5, 2],
    }


def test_items_inherit_the_envelope_but_keep_their_own_time():
    readings = [{"id": n, "measuredAt": f"2027-01-15T07:0{n}:00Z", "co2": 400 + n} for n in (1, 2)]
    envelope = {"timestamp": START, "site": "lab", "volts": 3.5, "body": {"readings": readings}}
    replay = Replay([envelope], key="site", target=["co2"])
    assert replay.series == {("t[site=lab]", "co2"): [401, 402]}
    assert replay.get_column("time") == ["2027-01-15T07:01:00Z", "2027-01-15T07:02:00Z"]
    assert "volts" in replay.pipeline.get_target_models()[0].model.inputs


def test_a_target_in_the_envelope_counts_once():
    assert Replay([{"volts": 3.5, "log": build_buffer(1, 2)}], target=["volts"]).values == [3.5]


@pytest.mark.parametrize("options", [{}, {"key": "id", "target": ["v"], "time": "t"}])
def test_tags_reported_by_exception_are_split_by_name(options):
    updates = [
        [build_tag("a.b", 1, 0), build_tag("c.d", 50, 0)],
        [build_tag("c.d", 51, 1)],
        [build_tag("c.d", 0, 2, is_good=False), build_tag("a.b", 2, 2)],
    ]
    replay = Replay([{"timestamp": MILLISECONDS + 9000, "values": u} for u in updates], **options)
    assert replay.series == {("t[id=a.b]", "v"): [1, 2], ("t[id=c.d]", "v"): [50, 51]}
    assert (replay.get_column("time")[0], replay.rejected) == (
        "2027-01-15T08:00:00Z",
        {"missing": 1},
    )


def test_opc_ua_messages_are_split_by_writer():
    def build_data_set(writer, second, value, status=0):
        return {
            "DataSetWriterId": writer,
            "SequenceNumber": second,
            "MetaDataVersion": {"MajorVersion": 1, "MinorVersion": 2},
            "Timestamp": f"2027-01-15T08:00:0{second}Z",
            "Payload": {"Flow": {"Value": value, "StatusCode": {"Code": status}}},
        }

    batches = [
        [build_data_set(1, 1, 1.5), build_data_set(2, 1, 9.5)],
        [build_data_set(2, 2, 0, status=0x80000000)],
    ]
    messages = [{"MessageType": "ua-data", "Messages": batch} for batch in batches]
    assert Replay([*messages, build_data_set(2, 3, 8.5)]).series == {
        ("t[DataSetWriterId=1]", "Payload.Flow.Value"): [1.5],
        ("t[DataSetWriterId=2]", "Payload.Flow.Value"): [9.5, 8.5],
    }


def test_named_items_take_the_time_of_the_envelope():
    sensors = [{"name": "in", "value": "21 °C"}, {"name": "out", "value": "4 °C"}]
    replay = Replay([{"ts": START - 60, "sensors": sensors}])
    assert replay.series == {("t[name=in]", "value"): [21], ("t[name=out]", "value"): [4]}
    assert set(replay.get_column("time")) == {"2027-01-15T07:59:00Z"}


@pytest.mark.parametrize(
    ("document", "stream"),
    [
        ({"samples": [[START, 1], [START + 1, 2]]}, "t"),
        ([[START, 1], [START + 1, 2]], "t"),
        ({"target": "a.b", "datapoints": [[1, START], [2, START + 1]]}, "t[target=a.b]"),
        (
            {"result": [{"metric": {"job": "x"}, "values": [[START, "1"], [START + 1, "2"]]}]},
            "t[metric.job=x]",
        ),
        (
            {
                "series": [
                    {
                        "name": "m",
                        "columns": ["time", "value"],
                        "values": [[START, 1], [START + 1, 2]],
                    }
                ]
            },
            "t[name=m]",
        ),
    ],
)
def test_rows_of_times_and_values_are_records(document, stream):
    assert Replay([document]).series == {(stream, "value"): [1, 2]}


@pytest.mark.parametrize(
    "document",
    [
        {"v": 1, "axes": [1, 2, 3]},
        {"v": 1, "phases": [{"amps": 1}, {"amps": 2}]},
        {"v": 1, "rxInfo": [{"time": START, "rssi": -80}, {"time": START + 1, "rssi": -90}]},
    ],
)
def test_other_lists_stay_one_record_on_the_batch_path(document):
    assert get_leaf_names(document, Limits())
    assert Replay([document]).series["t", "v"] == [1]


def test_a_list_without_readings_is_not_split():
    assert Replay([{"v": 1, "sky": [{"id": 800, "main": "clear"}]}]).series == {("t", "v"): [1]}


def test_an_option_that_names_an_index_keeps_the_list_whole():
    assert Replay([{"log": build_buffer(1, 2)}], target=["log.1.values.bar"]).values == [1]


def test_senml_units_under_one_name_are_fields_even_in_separate_packs():
    packs = [[{"bn": "cart", "u": u, "v": v}] for u, v in (("lat", 1), ("lon", 7), ("lat", 2))]
    assert Replay(packs).series == {("t", "cart"): [1, 2], ("t", "cart[lon]"): [7]}


def test_a_control_character_in_a_string_spoils_nothing():
    assert Replay(['{"serial":"A\x02\tB","v":4}']).values == [4]


def test_a_bare_list_of_named_values_is_split_by_name():
    replay = Replay([[{"name": "a", "value": 1}, {"name": "b", "value": 9}]])
    assert replay.series == {("t[name=a]", "value"): [1], ("t[name=b]", "value"): [9]}
