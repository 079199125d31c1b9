"""`--join`: which value of another stream a row gets."""

from unittest.mock import Mock

import pytest

from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import BACKLOG
from streamer.core.errors import InputError
from streamer.streams import stream_joiner
from streamer.streams.join_table import CAPACITY
from tests.support.feeds import START, build_message, build_tick
from tests.support.joins import HOUR, JoinedRows, build_reading

JOIN = {"target": ["kw"], "join": ["weather"]}


def build_power(hour, arrival_hour=None):
    return build_reading("power", hour, arrival_hour, kw=hour % 7)


def build_weather(hour, arrival_hour=None):
    return build_reading("weather", hour, arrival_hour, temp=100 + hour)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ((build_weather, build_power), [100, 101, 102]),
        ((build_power, build_weather), [None, 100, 101]),
    ],
)
def test_a_value_with_the_same_stamp_is_used_if_it_has_arrived(order, expected):
    result = JoinedRows([build(hour) for hour in range(3) for build in order], **JOIN)
    assert result.get_column("weather:temp") == expected
    assert (result.rejected, result.notices) == ({}, [])


def test_a_value_stamped_later_is_not_used_although_it_has_arrived():
    feed = [*map(build_weather, (1, 2, 3, 4)), *(build_power(h, 4) for h in (0, 1, 2.5))]
    assert JoinedRows(feed, **JOIN).get_column("weather:temp") == [None, 101, 102]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [104, 104, None, 130]), ({"join_max_age": "90m"}, [104, None, None, 130])],
)
def test_a_stale_value_is_absent(options, expected):
    feed = [*map(build_weather, range(5)), *map(build_power, (5, 14, 15))]
    feed += [build_weather(30), build_power(30)]
    assert JoinedRows(feed, **JOIN, **options).get_column("weather:temp") == expected


def test_bare_payloads_are_joined_by_arrival_until_they_are_unavailable():
    feed = []
    for step, (temperature, door) in enumerate([(5, "ON"), ("unavailable", "OFF"), (7, "ON")]):
        sent = [("home/temp", temperature), ("home/door", door), ("home/power", step)]
        feed += [build_message(payload, topic, START + 60 * step) for topic, payload in sent]
    result = JoinedRows(feed, join=["home/#"])
    assert result.get_column("home/temp:value", "home/power") == [5, None, 7]
    assert result.get_column("home/door:value", "home/power") == [1, 0, 1]
    inputs = {
        model.stream.name: model.model.inputs for model in result.pipeline.get_target_models()
    }
    assert inputs["home/power"] == ["home/temp:value", "home/door:value"]


def test_messages_without_any_time_are_joined_in_their_order():
    sent = [(topic, n + offset) for n in range(3) for topic, offset in (("w", 10), ("power", 0))]
    feed = [build_message(payload, topic, float("nan")) for topic, payload in sent]
    assert JoinedRows(feed, join=["w"]).get_column("w:value") == [10, 11, 12]


def test_a_backlog_does_not_shorten_the_life_of_later_values():
    feed = [build_message(n, "w", START + 600 * n) for n in range(5)]
    feed += [build_message(n, "w", START + 3000 + n / 1000, BACKLOG) for n in range(100)]
    feed += [build_message(1, "power", START + 3500)]
    assert JoinedRows(feed, join=["w"]).get_column("w:value") == [99]


def test_joined_fields_ignore_inputs_and_leave_out_clocks_and_words():
    feed = [build_reading("weather", 0, temp=3, seq=1, sky="clear"), build_power(0)]
    assert JoinedRows(feed, inputs=[], **JOIN).rows["power"] == [{"kw": 0, "weather:temp": 3}]


def test_a_joined_field_in_inputs_is_not_reported_as_absent():
    assert JoinedRows([build_weather(0), build_power(0)], inputs=["temp"], **JOIN).notices == []


def test_a_filter_can_select_one_series_of_a_topic():
    feed = [build_reading("w", 0, id=name, temp=value) for name, value in (("a", 1), ("b", 2))]
    result = JoinedRows([*feed, build_power(0)], key="id", target=["kw"], join=["w[id=b]"])
    assert result.rows["power"] == [{"kw": 0, "w[id=b]:temp": 2}]


@pytest.mark.parametrize("has_ticks", [False, True])
def test_a_window_gets_the_value_at_its_end_whenever_it_closes(has_ticks):
    feed = [build_message(1, "power", START + 1)]
    for minute in range(5):
        feed += [build_tick(START + 60 * minute + 2)] * has_ticks
        feed += [build_message(10 + minute, "w", START + 60 * minute + 30)]
    feed += [build_message(2, "power", START + 299)]
    result = JoinedRows(feed, join=["w"], every="1m")
    assert result.get_column("w:value") == [10, 11, 12, 13, 14]


def test_the_windows_of_a_long_silence_get_their_values_without_ticks():
    feed = [build_message(second, "w", START + second + 0.5) for second in range(3600)]
    feed = [build_message(1, "power", START), *feed, build_message(2, "power", START + 3600)]
    column = JoinedRows(feed, join=["w"], every="1m").get_column("w:value")
    assert column[:60] == list(range(59, 3600, 60))


def test_a_long_feed_keeps_a_bounded_series_through_a_clock_reset():
    hours = [*range(5000, 5000 + 2 * CAPACITY), *range(2 * CAPACITY)]
    feed = [build(hour, 0) for hour in hours for build in (build_weather, build_power)]
    result = JoinedRows(feed, **JOIN)
    assert result.get_column("weather:temp")[-2000:] == [100 + hour for hour in hours[-2000:]]
    (series,) = result.pipeline.stream_joiner.table.series.values()
    assert series.capacity == CAPACITY


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("wether", "'wether' matches no stream"), ("power", "matches only power itself")],
)
def test_a_filter_that_adds_nothing_is_reported(pattern, expected):
    result = JoinedRows([build_weather(0), build_power(0)], target=["kw"], join=[pattern])
    assert result.rows["power"] == [{"kw": 0}]
    assert [notice for notice in result.notices if expected in notice]


def test_a_stream_whose_clock_is_always_ahead_is_reported():
    feed = [build_weather(1000, 0), build_power(0), build_weather(1001, 1), build_power(1)]
    (notice,) = JoinedRows(feed, **JOIN).notices
    assert "weather:temp has always been absent" in notice


def test_the_number_of_joined_fields_is_limited(monkeypatch):
    monkeypatch.setattr(stream_joiner, "MAX_SERIES", 2)
    result = JoinedRows([build_reading("weather", 0, a=1, b=2, c=3), build_power(0)], **JOIN)
    assert result.rows["power"] == [{"kw": 0, "weather:a": 1, "weather:b": 2}]
    assert "weather:c and others are left out" in result.notices[0]


def test_only_the_topic_with_the_option_joins():
    settings = Settings(topics=(("power", StreamOptions(join=("weather",))),))
    feed = [build_weather(0), build_reading("other", 0, x=1), build_power(0), build_weather(1)]
    rows = JoinedRows(feed, settings).rows
    assert rows["power"] == [{"kw": 0, "weather:temp": 100}]
    assert (rows["other"], rows["weather"]) == ([{"x": 1}], [{"temp": 100}, {"temp": 101}])


@pytest.mark.parametrize(
    "options",
    [
        {"join": ("a/#/b",)},
        {"join": ("a",), "join_max_age": "soon"},
        {"join": ("a",), "target": ("y",), "prediction": "p", "id": "n"},
        {"target": ("y",), "future_inputs": ("x", "y")},
    ],
)
def test_invalid_options_are_refused(options):
    with pytest.raises((ValueError, InputError)):
        StreamOptions(**options)


@pytest.mark.parametrize(
    ("topics", "expected"),
    [((), ()), (("power",), ("power", "w/#", "rtl")), (("w/#", "+"), ("w/#", "+"))],
)
def test_a_source_subscribes_to_the_joined_topics(topics, expected):
    flags = {"source": "mqtt://localhost", "topic": topics, "join": ("w/#", "rtl[id=7]")}
    assert load_settings(None, flags, {}).sources[0].topic == expected


def test_a_timed_stream_does_not_use_a_bare_value_that_arrived_after_its_stamp():
    feed = [build_message(value, "weather", START + value * HOUR) for value in (0, 1, 2)]
    result = JoinedRows([*feed, build_power(1.5, 2)], **JOIN)
    assert result.get_column("weather:value") == [1]


def test_a_filter_is_not_matched_again_for_each_stream_that_joins(monkeypatch):
    is_joined_by = Mock(wraps=stream_joiner.is_joined_by)
    monkeypatch.setattr(stream_joiner, "is_joined_by", is_joined_by)
    feed = [build_reading(f"power/{index}", 0, kw=1) for index in range(100)]
    feed += [build_reading(f"weather/{index}", 0, temp=index) for index in range(20)]
    result = JoinedRows([*feed, build_reading("power/7", 1, kw=2)], join=["weather/+"])
    assert result.get_column("weather/19:temp", "power/7")[-1] == 19
    assert is_joined_by.call_count < 100 * 20
