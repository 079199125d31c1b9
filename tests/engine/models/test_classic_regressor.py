import numpy as np
import pytest

from engine.execution.model import Model
from engine.models.config import ModelConfig
from engine.network import mlp as net
from tests.support.models import generate_wave, run_model


def get_matrices(model, buffer_index):
    arrays = model.arrays
    return [
        net.get_weight_matrices(arrays["parameters"][buffer_index], layer).astype(float)
        for layer in arrays["layers"]
    ]


def scale_min_max(value, seen):
    return (value - seen.min()) / np.ptp(seen)


@pytest.mark.parametrize("next_value", [21.0, 500.0], ids=["inside the bounds", "far outside"])
def test_one_step_matches_the_equations_in_plain_numpy(next_value):
    y, x = generate_wave(40), generate_wave(40, seed=1, period=7)
    model = Model(ModelConfig(model="classic"))
    run_model(model, y, [x])
    (hidden, output), velocities = (
        get_matrices(model, net.WEIGHTS),
        get_matrices(model, net.VELOCITY),
    )
    assert hidden.shape == (16, 1 + 8 + 1)

    lags = [scale_min_max(y[-1 - lag], y[: len(y) - lag]) for lag in range(8)]
    below = np.r_[0.5, lags, scale_min_max(x[-1], x)]
    units = 1 / (1 + np.exp(-hidden @ below))
    above = np.r_[0.5, units]
    result = (output @ above)[0]
    prediction = y.min() + (result - 0.1) / 0.8 * np.ptp(y)
    delta = np.clip(result - (0.1 + 0.8 * scale_min_max(next_value, np.r_[y, next_value])), -1, 1)
    gradients = np.outer(output[0, 1:] * delta * units * (1 - units), below), delta * above[None]

    (outcome,) = run_model(model, [next_value], [[20.0]])
    assert outcome["prediction"] == pytest.approx(prediction, rel=1e-5)
    for before, velocity, gradient, after in zip(
        (hidden, output), velocities, gradients, get_matrices(model, net.WEIGHTS), strict=True
    ):
        step = np.clip(-0.5 * gradient + 0.9 * velocity, -1, 1)
        assert np.abs(step).max() > 1e-4
        np.testing.assert_allclose(after, before + step - 1e-5 * before, rtol=2e-6, atol=2e-6)


def test_bounds_widen_at_once():
    model = Model(ModelConfig(model="classic"))
    run_model(model, [*generate_wave(50), 65535.0])
    assert model.arrays["classic_regressor"][0]["target_bounds"]["high"] == 65535
