import json

import numpy as np
import pytest

from streamer import Forecaster
from streamer.core.errors import InputError
from tests.streamer.audit.commands import get_error_message, run_command, write_table
from tests.support.feeds import read_rows

X, Y = np.random.default_rng(0).normal(size=(2, 400)).cumsum(axis=1)
TIMES = 1_800_000_000 + np.random.default_rng(0).integers(50, 70, 400).cumsum()


@pytest.fixture
def table(tmp_path):
    return write_table({"time": TIMES, "x": X, "y": Y}, tmp_path / "table.csv")


def test_replay_and_the_forecaster_agree(table, tmp_path):
    path = tmp_path / "out.csv"
    run_command("replay", table, "--target", "y", "--front-end", "hybrid", "--predictions", path)
    expected, dense = (
        Forecaster(horizon=1, front_end=kind).learn_many({"x": X}, Y, TIMES).prediction[1:].tolist()
        for kind in ("hybrid", None)
    )
    assert [float(row["prediction"]) for row in read_rows(path)[1:]] == expected != dense


@pytest.mark.parametrize("horizon", ["1,5", "2m,10m"])
def test_a_front_end_runs_at_several_horizons(table, horizon):
    flags = "--target", "y", "--front-end", "conv", "--horizon", horizon, "--json"
    entries = json.loads(run_command("replay", table, *flags))["streams"]
    assert [0.8 < entry["relative_mae"] < 1.3 for entry in entries] == [True, True]


def test_an_unknown_front_end_is_refused(table):
    assert "--front-end" in get_error_message("replay", table, "--front-end", "gru")
    with pytest.raises(InputError, match="gru"):
        Forecaster(front_end="gru")
