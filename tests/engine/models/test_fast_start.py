import base64

import numpy as np
import pytest

from benchmarks.pretraining import gate
from benchmarks.pretraining.generated_series import generate_series
from benchmarks.pretraining.samples import compute_samples
from engine.execution.model import Model
from engine.features.calendar import DAY
from engine.features.seasonal_profiles import WEEKLY, read_profile
from engine.models.config import ModelConfig
from engine.models.gate_inputs import WEIGHT_SHAPES
from engine.models.gate_weights import ENCODED_WEIGHTS
from tests.support.models import compute_relative_mae, generate_wave, run_model, train_new_model


def generate_pulses(height, season=12, cases=400):
    random = np.random.default_rng(0)
    return 5 + 0.1 * random.normal(size=cases) + height * (np.arange(cases) % season == 7)


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("season", [7, 17])
def test_an_exact_cycle_is_copied_from_its_fourth_period(season, horizon):
    y = np.resize(np.random.default_rng(season).normal(size=season), 8 * season)
    outcomes, _ = train_new_model(y, horizon=horizon)
    assert compute_relative_mae(outcomes[3 * season + horizon :]) < 0.2


@pytest.mark.parametrize("height", [3, 20, 2000])
def test_a_scheduled_pulse_of_any_height_is_predicted(height):
    outcomes, _ = train_new_model(generate_pulses(height))
    assert compute_relative_mae(outcomes[72:]) < 0.25


def test_an_irregular_sentinel_value_never_reaches_a_prediction():
    y, random = generate_wave(), np.random.default_rng(0)
    cases = 20 + random.integers(5, 100, 25).cumsum()
    y[cases] = 65535
    predictions = train_new_model(y)[0]["prediction"]
    assert np.delete(predictions, [0, cases[0] + 1]).max() < 30


def test_a_temporary_level_shift_leaves_the_daily_profile_usable():
    y = generate_wave()
    y[1500:1510] = 65535
    outcomes, _ = train_new_model(y, times=3600.0 * np.arange(len(y)), horizon=6)
    assert compute_relative_mae(outcomes[1600:2000]) < 0.15


def test_a_multiplicative_week_is_learned_without_timestamps():
    hours, random = np.arange(900), np.random.default_rng(0)
    y = (2 + np.sin(2 * np.pi * hours / 24)) * np.where(hours // 24 % 7 < 5, 1.0, 0.5)
    outcomes, _ = train_new_model(y * random.normal(1, 0.02, len(y)), horizon=48)
    assert compute_relative_mae(outcomes[600:]) < 0.2


def test_a_bin_that_the_feed_no_longer_visits_is_forgotten():
    days = np.flatnonzero((np.arange(4000) % 7 < 5) | (np.arange(4000) < 14))
    model = Model(ModelConfig())
    run_model(model, 1.0 * days, times=DAY * days)
    profiles = model.arrays["target_history"][0]["profiles"]
    means = [read_profile(profiles, WEEKLY, DAY * day, DAY)[0] for day in range(7)]
    assert np.isnan(means).tolist() == [False] * 5 + [True] * 2


def test_a_random_walk_costs_little_from_the_start():
    walks = np.random.default_rng(0).normal(size=(20, 300)).cumsum(1)
    assert np.mean([compute_relative_mae(train_new_model(y)[0][1:]) for y in walks]) < 1.02


@pytest.mark.parametrize("deviation", [0.2, 0.5, 0.8])
def test_a_rounded_random_walk_ties_no_change_from_the_start(deviation):
    walks = np.random.default_rng(0).normal(0, deviation, (20, 300)).cumsum(1).round()
    assert np.mean([compute_relative_mae(train_new_model(y)[0][1:]) for y in walks]) < 1.02


def test_the_engine_runs_the_gate_as_it_is_trained():
    y, times = generate_series(np.random.default_rng(3), 300)
    flat = np.frombuffer(base64.b64decode(ENCODED_WEIGHTS), "<f2").astype(np.float32)
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in WEIGHT_SHAPES[:-1]]))
    weights = [
        part.reshape(shape[::-1]).T for part, shape in zip(parts, WEIGHT_SHAPES, strict=True)
    ]
    samples = compute_samples(y, times, np.array([3]), start=7)
    model = Model(ModelConfig(horizon=3, without=("linear", "network", "blend")))
    outcomes = run_model(model, y, times=times)
    changes = (outcomes["prediction"][3:] - y[:-3]) / samples.units[:-3, 0].clip(1e-9)
    forecasts = gate.attenuate_forecasts(samples.forecasts, samples.inputs)
    batch = [samples.statistics[:-3], samples.inputs[:-3], forecasts[:-3], changes[:, None]]
    assert np.abs(changes[20:]).mean() > 0.1
    assert gate.compute_gradients(weights, [array[20:] for array in batch])[0] < 1e-3


def test_training_is_seeded_and_lowers_the_error():
    datasets = [gate.build_dataset(np.random.default_rng(0), 40) for _ in range(2)]
    assert all(map(np.array_equal, *datasets, strict=True))
    weights = gate.train_gate(np.random.default_rng(0), datasets[0], 20)
    batch = [array.astype(np.float32) for array in datasets[0]]
    assert gate.compute_gradients(weights, batch)[0] < 0.8 * np.abs(batch[-1]).mean()
