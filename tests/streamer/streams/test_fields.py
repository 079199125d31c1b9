import pytest

from engine.limits import MAX_CLASSES, MAX_INPUTS
from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from tests.support.feeds import START, Replay, build_message

RECORD = {"time": START, "dev": 7, "a": 1, "b": "2.5", "on": True, "mode": "eco", "gone": None}


def get_inputs(replay):
    return {entry.target: entry.model.inputs for entry in replay.pipeline.get_target_models()}


def test_every_number_and_switch_is_a_target_and_an_input_of_the_others():
    replay = Replay([RECORD], key="dev")
    assert get_inputs(replay) == {"a": ["b", "on"], "b": ["a", "on"], "on": ["a", "b"]}
    assert replay.rejected == {}


def test_named_inputs_may_be_words():
    records = [{"y": n, "x": n, "z": n, "mode": ["eco", "boost"][n % 2]} for n in range(8)]
    replay = Replay(records, target=["y"], inputs=["mode", "x"])
    assert get_inputs(replay) == {"y": ["x", "mode=eco", "mode=boost"]}
    assert replay.values == list(range(8))
    assert get_inputs(Replay(records, target=["y"], inputs=[])) == {"y": []}


def test_a_wide_record_fills_the_slots_and_keeps_them_when_reordered():
    wide = {f"f{n}": n for n in range(100)}
    replay = Replay([wide, dict(reversed(wide.items()))], target=["f0"])
    assert get_inputs(replay) == {"f0": [f"f{n}" for n in range(1, MAX_INPUTS + 1)]}


def test_fields_come_and_go():
    replay = Replay([{"v": 1}, {"w": 5, "v": 2}, {"w": 6}, {"v": "3", "w": None}], target=["v"])
    assert (replay.values, replay.rejected) == ([1, 2, 3], {"no_target": 1})


def test_words_are_classes_only_when_named():
    words = ["idle", "run", "unavailable", "run", "OFF", "idle", "run"]
    assert Replay(words[:4]).series == {}
    assert Replay(words, target=["value"]).values == ["idle", "run", "run", "0", "idle", "run"]
    assert Replay(words[:2], target=["value"]).values == ["idle", "run"]


@pytest.mark.parametrize("target", [[], ["value"]])
def test_a_status_word_before_or_among_numbers_is_no_class(target):
    replay = Replay(["booting", "warming up", "4.5", "error", "5"], target=target)
    assert (replay.values, replay.rejected) == ([4.5, 5], {"not_a_number": 3})


@pytest.mark.parametrize(("status", "target"), [("OFF", []), ("OFF", ["value"])])
def test_a_long_opening_status_gives_way_to_numbers(status, target):
    replay = Replay([status] * 9 + ["4.5", "5"], target=target)
    (entry,) = replay.summary["streams"]
    assert (entry["cases"], entry["baseline_mae"]) == (2, 0.5)
    assert "turned out to hold numbers" in replay.summary["notices"][0]


def test_numbered_classes_need_the_task():
    replay = Replay(["3", "1.0", "3", "7"], task="classification")
    assert (replay.values, replay.get_column("baseline")) == (list("3137"), ["", "3", "1", "3"])


def test_regression_reads_a_switch_as_numbers():
    assert Replay(["ON", "OFF", "0.5"], task="regression").values == [1, 0, 0.5]


def test_classes_past_the_limit_are_refused():
    replay = Replay([f"c{n}" for n in range(MAX_CLASSES + 3)] + ["c0"], target=["value"])
    assert (len(replay.values), replay.rejected) == (MAX_CLASSES + 1, {"too_many_classes": 3})


def test_sentinels_match_by_value():
    replay = Replay(["1", "-99", "-99.0", {"value": "-99"}, "ERR", "2"], missing=["-99", "err"])
    assert (replay.values, replay.rejected) == ([1, 2], {"missing": 4})


def test_a_key_splits_a_topic_however_its_value_is_written():
    records = [{"k": 7, "v": 1}, {"k": "b", "v": 2}, {"k": "7", "v": 3}, {"k": 7.0, "v": 4}]
    replay = Replay([*records, {"v": 5}], key="k")
    assert replay.series == {("t[k=7]", "v"): [1, 3, 4], ("t[k=b]", "v"): [2], ("t", "v"): [5]}


def test_with_several_sources_the_name_of_the_source_comes_first():
    sources = tuple(SourceOptions(url=f"mqtt://{name}", name=name) for name in "ab")
    replay = Replay(
        [build_message("1", source="a"), build_message("2", source="b")], Settings(sources=sources)
    )
    assert replay.series == {("a/t", "value"): [1], ("b/t", "value"): [2]}
    assert replay.pipeline.message_counts == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("totals", "increments", "resets"),
    [
        ([40, 41, 41, 0, 2, 5], [1, 0, 2, 3], 1),
        ([900, 901, 0, 903, 904], [1, 2, 1], 1),
        ([3, 6, 0, 7], [3, 7], 1),
        ([10, "unavailable", 14], [4], 0),
    ],
)
def test_a_counter_gives_its_increments(totals, increments, resets):
    replay = Replay([{"n": total} for total in totals], counter=["n"])
    assert (replay.values, replay.rejected.get("counter_reset", 0)) == (increments, resets)


def test_false_among_numbers_is_no_reading_of_zero():
    replay = Replay([{"v": 21.5}, {"v": False}, {"v": 0}, {"v": 1}])
    assert (replay.values, replay.rejected) == ([21.5, 0, 1], {"not_a_number": 1})


def test_a_long_opening_of_several_statuses_gives_way_to_numbers():
    replay = Replay(["purging", "heating"] * 5 + [str(n / 2) for n in range(50)], target=["value"])
    (entry,) = replay.summary["streams"]
    assert (entry["cases"], entry["baseline_mae"]) == (48, 0.5)


@pytest.mark.parametrize("options", [{"counter": ["kWh"]}, {"inputs": ["kWh"]}, {"key": "kWh"}])
def test_a_mistyped_field_gets_a_notice(options):
    (notice,) = Replay([{"kwh": 1, "v": 2}], **options).summary["notices"]
    assert "no field 'kWh'. Did you mean 'kwh'?" in notice


def test_a_field_that_only_other_devices_send_gets_none():
    messages = [("a", {"v": 1, "device_temperature": 2}), ("b", {"temperature": 3})]
    replay = Replay(messages, target=["v", "temperature"])
    assert replay.summary["notices"] == []


def test_an_unreadable_time_gets_a_notice():
    (notice,) = Replay([{"time": "01/02/2027 10:00", "v": 1}]).summary["notices"]
    assert "not used as its time" in notice
