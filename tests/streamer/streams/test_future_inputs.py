"""`--future-inputs` on a live feed: records that are stamped ahead on a joined stream."""

import numpy as np
import pytest

from streamer.streams import join_table
from tests.support.feeds import START, Replay, build_message, build_tick
from tests.support.joins import HOUR, JoinedRows, build_reading

OPTIONS = {"join": ["forecast"], "future_inputs": ["temp"], "horizon": 2}


def build_power(hour):
    return build_reading("power", hour, kw=hour % 7)


def build_forecast(issue_hour, hours, **fields):
    """One message, whose values are 100 times `issue_hour` plus the hour that they are for."""
    items = [{"time": START + HOUR * h, "temp": 100 * issue_hour + h, **fields} for h in hours]
    return build_message(items, "forecast", START + HOUR * issue_hour)


@pytest.mark.parametrize("target", [[], ["kw"]])
def test_the_latest_revision_that_has_arrived_is_used_and_none_is_rejected(target):
    feed = []
    for hour in range(40):
        feed += [build_power(hour), build_forecast(hour, range(hour + 1, hour + 7), wind=hour % 3)]
    result = JoinedRows(feed, target=target, **OPTIONS)
    assert result.get_column("temp[+2]") == [None, *(100 * (h - 1) + h + 2 for h in range(1, 40))]
    assert (result.rejected, result.notices) == ({}, [])
    assert [model.stream.name for model in result.pipeline.get_target_models()] == ["power"]


POINTS = [(START + HOUR * hour, 10 + hour) for hour in range(9)]


@pytest.mark.parametrize(
    "document",
    [
        {"weather.home": {"forecast": [{"datetime": t, "temp": v, "sky": "x"} for t, v in POINTS]}},
        {"current": {"dt": START, "temp": 0}, "hourly": [{"dt": t, "temp": v} for t, v in POINTS]},
        {
            "lat": 48.1,
            "hourly": dict(zip(("time", "temp"), zip(*POINTS, strict=True), strict=True)),
        },
    ],
)
def test_a_forecast_is_found_within_a_document(document):
    result = JoinedRows(
        [build_message(document, "forecast"), *map(build_power, range(4))], **OPTIONS
    )
    assert result.get_column("temp[+2]") == [None, 13, 14, 15]
    assert (list(result.rows), result.rejected) == (["power"], {})


@pytest.mark.parametrize(
    ("horizons", "expected"), [([1, 6], [4, 9]), (["90m", "6h"], [4, 9]), ([0], [3])]
)
def test_each_horizon_reads_the_value_for_its_own_time(horizons, expected):
    feed = [build_forecast(0, range(20)), *map(build_power, range(4))]
    result = JoinedRows(feed, **OPTIONS | {"horizon": horizons})
    assert [result.get_column(f"temp[+{horizon}]")[-1] for horizon in horizons] == expected
    for model in result.pipeline.get_model_groups()[-1].get_all_models():
        assert next(name for name in model.model.inputs if "[" in name) == f"temp[+{model.horizon}]"


def test_a_time_past_the_end_of_the_forecast_has_no_value():
    feed = [build_forecast(0, range(5)), *map(build_power, range(5))]
    assert JoinedRows(feed, **OPTIONS).get_column("temp[+2]") == [None, 3, 4, None, None]


def test_a_missed_reading_does_not_shift_the_predicted_time():
    hours = [0, 1, 2, 3, 4, 7, 8, 9]
    feed = [build_forecast(0, range(100)), *map(build_power, hours)]
    column = JoinedRows(feed, **OPTIONS | {"horizon": 48}).get_column("temp[+48]")
    assert column[1:] == [hour + 48 for hour in hours[1:]]


def test_jitter_in_arrival_times_does_not_select_the_previous_point():
    feed = [build_message(h, "power", START + HOUR * h + (-1) ** h) for h in range(9)]
    column = JoinedRows([build_forecast(0, range(20)), *feed], **OPTIONS).get_column("temp[+2]")
    assert column[1:] == list(range(3, 11))


@pytest.mark.parametrize("has_ticks", [False, True])
def test_a_window_that_closes_late_does_not_use_a_later_revision(has_ticks):
    feed = [build_message(1, "power", START + 1)]
    for hour in range(4):
        feed += [build_forecast(hour + 0.5, range(hour + 1, hour + 8))]
        feed += [build_tick(START + HOUR * (hour + 1) + 1)] * has_ticks
    feed += [build_message(2, "power", START + 4.2 * HOUR)]
    column = JoinedRows(feed, every="1h", **OPTIONS).get_column("temp[+2]")
    assert column[:4] == [100 * (hour + 0.5) + hour + 3 for hour in range(4)]


@pytest.mark.parametrize("name", ["tariff", "grid/tariff", "grid/tariff:value"])
def test_a_field_named_value_is_named_by_its_topic(name):
    feed = [build_reading("grid/tariff", hour, 0, value=10 + hour) for hour in range(9)]
    feed += [build_reading("power", hour, value=hour) for hour in range(3)]
    result = JoinedRows(feed, target=["value"], join=["grid/#"], future_inputs=[name])
    assert result.get_column(f"{name}[+1]") == [None, 12, 13]
    assert [model.stream.name for model in result.pipeline.get_target_models()] == ["power"]


def test_a_long_schedule_can_be_sent_at_once(monkeypatch):
    feed = [build_forecast(0, range(5000)), *map(build_power, range(4990))]
    result = JoinedRows(feed, **OPTIONS)
    assert result.get_column("temp[+2]")[1:] == list(range(3, 4992))
    monkeypatch.setattr(join_table, "MAX_FUTURE_CAPACITY", 2048)
    result = JoinedRows(feed, **OPTIONS)
    assert result.get_column("temp[+2]")[1:1500] == list(range(3, 1502))
    assert result.rejected["too_far_ahead"] > 2900


def test_endless_revisions_take_bounded_memory():
    feed = []
    for hour in range(300):
        feed += [build_forecast(hour, range(hour + 1, hour + 101)), build_power(hour)]
    result = JoinedRows(feed, **OPTIONS)
    assert result.get_column("temp[+2]")[1:] == [101 * hour + 2 for hour in range(1, 300)]
    (series,) = result.pipeline.stream_joiner.table.series.values()
    assert series.capacity <= 2 * join_table.CAPACITY


def test_a_future_input_that_never_comes_is_reported():
    feed = [build_reading("forecast", 0, temperature=3), build_power(0)]
    (notice,) = JoinedRows(feed, target=["kw"], **OPTIONS).notices
    assert "--future-inputs names 'temp', which no joined stream has sent" in notice


@pytest.mark.parametrize("horizon", [96, [1, 96], "96h", [1, "96h"]], ids=str)
def test_a_nonlinear_effect_is_learned_at_a_long_horizon(horizon):
    temperatures = np.random.default_rng(0).normal(size=4100)
    feed = []
    for hour in range(4000):
        ahead = {"time": START + HOUR * (hour + 96), "temp": temperatures[hour + 96]}
        feed.append(build_message(ahead, "forecast", START + HOUR * hour))
        feed.append(build_reading("power", hour, kw=abs(temperatures[hour])))
    rows = [row for row in Replay(feed, **OPTIONS | {"horizon": horizon}).rows if row["prediction"]]
    errors = [
        abs(float(row["prediction"]) - float(row["actual"]))
        for row in rows
        if row["horizon"] != "1"
    ]
    assert np.mean(errors[-500:]) < 0.25  # The median of `kw` has an error of 0.47.
