import numpy as np
import pytest

from benchmarks.accuracy.stress import generate_regime
from benchmarks.motifs import generate_motif_series
from engine.execution.model import Model
from engine.models.config import ModelConfig
from tests.support.models import compute_mae, generate_wave, run_model


def count_restarts(model):
    return model.arrays["regressor"]["regime"]["restart_count"][0]


def test_reinitialization_lets_an_old_model_relearn_sooner():
    random = np.random.default_rng(5)
    regimes = [generate_regime(random) for _ in range(25)]
    errors = []
    for without in ((), ("reinit",)):
        model = Model(ModelConfig(without=without))
        errors.append([compute_mae(run_model(model, y, x.T)[100:1000]) for x, y in regimes][5:])
        assert (count_restarts(model) > 0) == (not without)
    assert np.log(np.divide(*errors)).mean() < np.log(0.96)


@pytest.mark.parametrize("horizon", [1, 12])
def test_a_stationary_feed_causes_no_restart(horizon):
    noise = np.random.default_rng(0).normal(size=20_000)
    for y in (noise, noise.cumsum(), generate_wave(20_000)):
        model = Model(ModelConfig(horizon=horizon))
        run_model(model, y)
        assert count_restarts(model) == 0


def test_a_gain_that_comes_in_bursts_causes_few_restarts():
    restart_counts = []
    for seed in range(6):
        inputs, y = generate_motif_series("presence", 20_000, seed=seed)
        run_model(model := Model(ModelConfig()), y, list(inputs.values()))
        restart_counts.append(count_restarts(model))
    assert np.mean(restart_counts) <= 5
