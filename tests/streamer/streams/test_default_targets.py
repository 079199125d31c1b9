import random

import pytest

from streamer.streams.clock_fields import MIN_EQUAL_STEPS
from tests.support.feeds import START, Replay

NOISE = [random.Random(n).random() for n in range(2 * MIN_EQUAL_STEPS)]


def get_targets(messages, **options):
    return {entry["target"] for entry in Replay(messages, **options).summary["streams"]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, 7) for name in ("seq", "meta.fCnt", "UptimeSec", "msg_id", "index", "time")),
        ("last_seen", 1_600_000_000_000),
        ("x", START + 3),
    ],
)
def test_clocks_and_sequence_numbers_are_targets_only_if_named(name, value):
    assert get_targets([{name: value, "v": 0.5}]) == {"v"}
    assert get_targets([{name: value, "v": 0.5}], target=[name]) == {name}


@pytest.mark.parametrize("name", ["uv_index", "NO", "response_time", "bytes", "humid"])
def test_similar_names_stay_targets(name):
    assert get_targets([{name: 7, "heap": 1_000_000_000}]) == {name, "heap"}


def test_a_bare_uptime_is_known_by_its_topic():
    assert Replay([("plug/uptime", "60"), ("plug/power", "60")]).series.keys() == {
        ("plug/power", "value")
    }


def test_equal_steps_reveal_a_sequence_number_or_a_clock():
    records = [
        {"k": n, "ms": 5000 * n + n % 3, "kiln": 20 + n / 8, "pulses": n, "sum": n * n, "v": v}
        for n, v in enumerate(NOISE)
    ]
    assert get_targets(records) == {"kiln", "pulses", "sum", "v"}


def test_the_only_readings_stay_targets_whatever_their_steps():
    assert get_targets([{"a": n, "b": 2 * n} for n in range(len(NOISE))]) == {"a", "b"}


def test_a_long_array_is_unused_unless_named():
    messages = [{"rms": 0.5, "axes": [1.5, 2.5], "fft": [0.5] * 900}] * 12
    replay = Replay(messages)
    (group,) = replay.pipeline.get_model_groups()
    assert list(group.stream.schema.fields) == list(group.targets) == ["rms", "axes.0", "axes.1"]
    assert get_targets(messages, target=["fft.3"]) == {"fft.3"}
    assert Replay([[0.5] * 900]).rejected == {"no_target": 1}


@pytest.mark.parametrize("words", [["NA"], ["purging"], ["---", "Error 5", "purging"]])
def test_many_status_words_before_the_numbers_make_no_case(words):
    assert Replay([*words * 40, "4.5", "5"], target=["value"]).values == [4.5, 5]


def test_multiples_are_converted_to_the_first_unit():
    texts = ["1.5 kW", "500 W", "2kW", "3", "230 V", "0,25 kW"]
    replay = Replay([{"p": text} for text in texts])
    assert (replay.values, replay.rejected) == ([1.5, 0.5, 2, 3, 0.25], {"not_a_number": 1})
    assert Replay(["850", "1.2 kW", "900 W"]).values == [850, 900]


def test_a_name_that_no_stream_has_gets_a_notice():
    (notice,) = Replay([{"v": 1, "x": 2}], target=["v"], inputs=["x", "wind"]).summary["notices"]
    assert "--inputs names 'wind'" in notice
