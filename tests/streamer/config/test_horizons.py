"""The grammar of `horizon`."""

import pytest

from streamer.config.horizons import parse_horizons
from streamer.config.loading import load_settings
from streamer.core.errors import InputError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, 0),
        ("6", 6),
        (6.0, 6),
        (["6", 6], 6),
        ("24, 1,6", (1, 6, 24)),
        (("1..3", "6"), (1, 2, 3, 6)),
        (range(1, 4), (1, 2, 3)),
        ("1h", "1h"),
        ("24h,15m,2,60m,1h", (2, "15m", "60m", "24h")),
        ("30m..2h", ("30m", "60m", "90m", "120m")),
    ],
)
def test_horizons_are_sorted_and_distinct(value, expected):
    assert parse_horizons(value) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("", "empty"),
        ("-1", "from 0 to 1000"),
        ("1440", "write a duration"),
        ("1.5", "neither"),
        ("soon", "neither"),
        (True, "neither"),
        ("0,1", "own inputs"),
        ("24..1", "not a range"),
        ("1..24h", "not a range"),
        ("1..1000", "at most 168"),
        ("1ms..300d", "at most 168"),
    ],
)
def test_an_invalid_horizon_names_its_cause(value, message):
    with pytest.raises(InputError, match=f"--horizon: .*{message}"):
        load_settings(None, {"horizon": value}, environ={})


def test_a_file_and_a_variable_take_several_horizons(tmp_path):
    (path := tmp_path / "streamer.toml").write_text('horizon = [1, "1h"]')
    assert load_settings(str(path), {}, environ={}).defaults.horizons == (1, "1h")
    assert load_settings(None, {}, environ={"STREAMER_HORIZON": "1..2"}).defaults.horizons == (1, 2)


def test_an_external_prediction_has_one_horizon():
    with pytest.raises(InputError, match="one number of cases"):
        load_settings(None, {"horizon": "1,2", "target": "y", "prediction": "p"}, environ={})
