"""A `Forecaster` with a list of horizons."""

import numpy as np
import pytest

from streamer import Forecaster
from streamer.core.errors import InputError
from tests.support.models import generate_wave

VALUES = generate_wave(400)
TIMES = 1.8e9 + 3600.0 * np.arange(400)


def test_ahead_gives_the_forecast_of_each_horizon_that_is_later_scored():
    model = Forecaster(horizon=[1, 2, 24])
    assert model.ahead() == [None] * 3
    for value in VALUES[:300]:
        model.learn_one({}, value)
    path = model.ahead()
    assert model.predict_one() == path[0].prediction
    later = model.learn_many(None, VALUES[300:])
    assert [f.prediction for f in path] == later.prediction[[0, 1, 23], [0, 1, 2]].tolist()
    assert (model.summary()["horizon"], model.summary(24)["scored"]) == (1, 376)
    with pytest.raises(InputError, match="one of"):
        model.summary(3)


@pytest.mark.parametrize("horizon", [[24], [2, "90m"], "3h"])
def test_cases_arrays_and_dumps_give_the_same_model(horizon):
    single, many = Forecaster(horizon=horizon), Forecaster(horizon=horizon)
    for value, time in zip(VALUES, TIMES, strict=True):
        single.learn_one({}, value, time)
    many.learn_many(None, VALUES[:200], TIMES[:200])
    many = Forecaster.load(many.dump())
    many.learn_many(None, VALUES[200:], TIMES[200:])
    assert len(many.ahead()) == (len(horizon) if isinstance(horizon, list) else 1)
    assert (many.ahead(), many.summary()) == (single.ahead(), single.summary())
    assert many.predict_one() == single.predict_one() is not None
