import numpy as np
import pytest

from engine import Model, ModelConfig, build_warm_started_model
from engine.network.mlp import WEIGHTS
from tests.support.models import compute_mae, run_model


def generate_product(count):
    inputs = np.random.default_rng(0).normal(size=(2, count))
    return inputs[0] * inputs[1], inputs


def test_it_learns_a_product_as_well_as_adam_in_a_third_of_the_memory():
    y, inputs = generate_product(6000)
    factored, adam = (Model(ModelConfig(horizon=0, momentum=m)) for m in (None, 0.5))
    errors = [compute_mae(run_model(model, y, inputs)[3000:]) for model in (factored, adam)]
    assert errors[0] < min(1.1 * errors[1], 0.4 * np.abs(y).mean())
    assert 3 * factored.arrays["parameters"].size == adam.arrays["parameters"].size


@pytest.mark.parametrize("momenta", [(None, 0.5), (0.5, None)])
def test_a_warm_start_keeps_the_weights_under_the_other_optimizer(momenta):
    y, inputs = generate_product(4000)
    trained = Model(ModelConfig(horizon=0, momentum=momenta[0]))
    run_model(trained, y[:3000], inputs[:, :3000])
    model = build_warm_started_model(trained, ModelConfig(horizon=0, momentum=momenta[1]))
    assert np.array_equal(*(m.arrays["parameters"][WEIGHTS] for m in (trained, model)))
    assert compute_mae(run_model(model, y[3000:], inputs[:, 3000:])[1:]) < 0.5 * np.abs(y).mean()
