import math
import random
import re

import pytest

from streamer.core.health import Health
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from tests.support.feeds import Replay


def read_samples(replay, name):
    """Return the values of the metric `name`, by its labels."""
    text = b"".join(render_metrics(take_snapshot(replay.pipeline), Health())).decode()
    samples = re.findall(rf"^streamer_{name}{{(.*)}} (.*)$", text, re.MULTILINE)
    return {labels: float(value) for labels, value in samples}


def test_the_forecast_metrics_are_what_is_scored_at_each_horizon():
    readings = [n * n % 17 for n in range(103)]
    replay, rows = Replay(readings[:100], horizon=[1, 3]), Replay(readings, horizon=[1, 3]).rows
    for horizon in (1, 3):
        labels = f'stream="t",target="value",horizon="{horizon}"'
        (row,) = (r for r in rows if (r["case"], r["horizon"]) == (str(99 + horizon), str(horizon)))
        assert read_samples(replay, "actual")[labels] == readings[99]
        for name, column in ("", "prediction"), ("_lower", "lower"), ("_upper", "upper"):
            assert read_samples(replay, f"forecast{name}")[labels] == float(row[column])


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["ON", "OFF"], {}, [0]),
        (["OFF", "ON"], {}, [1]),
        ([30, 20], {"task": "classification"}, [20]),
        (["red", "blue"], {"target": ["value"]}, []),
    ],
)
def test_a_class_is_exported_as_its_number_and_never_as_its_code(values, options, expected):
    replay = Replay(values + [values[1]] * 50, **options)
    assert list(read_samples(replay, "actual").values()) == expected
    assert list(read_samples(replay, "forecast").values()) == expected
    assert read_samples(replay, "forecast_lower") == {}


def test_a_prediction_that_comes_with_its_case_is_no_forecast():
    replay = Replay([{"v": n, "p": n + 1} for n in range(9)], target=["v"], prediction="p")
    assert list(read_samples(replay, "actual").values()) == [8]
    assert read_samples(replay, "forecast") == {}


def test_a_network_has_an_update_ratio_only_once_it_trains():
    idle = [120] * 300
    assert read_samples(Replay([*idle, 121, 122]), "layer_update_ratio") == {}
    ratios = read_samples(Replay([*idle, *draw_wave(50)], horizon=[1, 2]), "layer_update_ratio")
    assert len(ratios) == 2 and min(ratios.values()) > 1e-7


def draw_wave(count):
    noise = random.Random(0).gauss
    return [20 + 5 * math.sin(n / 9) + noise(0, 0.2) for n in range(count)]


@pytest.mark.parametrize(
    ("readings", "is_idle"),
    [
        ([*draw_wave(282), *(20 - 0.5 * n for n in range(40)), *[0] * 100], True),
        ([*(n + math.sqrt(n) for n in range(300)), *[318] * 100], True),
        ([*draw_wave(300), *[21] * 100], False),
        ([*draw_wave(300), *[0] * 100], False),
        (2 * [*draw_wave(300), *[0] * 100], False),
    ],
    ids=["winds down", "total pauses", "freezes", "drops to 0", "drops to 0 again"],
)
def test_a_stuck_field_may_be_idle_only_if_it_reached_a_limit_without_a_jump(readings, is_idle):
    replay, labels = Replay(readings), 'stream="t",field="value",kind="stuck"'
    assert labels in read_samples(replay, "field_fault")
    assert (labels in read_samples(replay, "field_at_range_limit")) == is_idle
