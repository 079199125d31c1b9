import numpy as np
import pytest

from engine.execution.detail import get_model_detail
from engine.execution.model import Model
from engine.models.config import ModelConfig
from tests.support.models import (
    compute_mae,
    compute_relative_mae,
    generate_wave,
    run_model,
    train_new_model,
)


def test_it_starts_as_no_change():
    outcomes, _ = train_new_model(generate_wave(6))
    np.testing.assert_array_equal(outcomes["prediction"][1:], outcomes["baseline"][1:])


@pytest.mark.parametrize("horizon", [1, 6])
def test_it_beats_no_change_on_a_wave(horizon):
    assert compute_relative_mae(train_new_model(generate_wave(), horizon=horizon)[0][500:]) < 0.3


def test_it_matches_no_change_on_a_random_walk():
    walk = np.random.default_rng(0).normal(size=20_000).cumsum()
    assert 0.99 < compute_relative_mae(train_new_model(walk)[0][100:]) < 1.02


def test_it_learns_what_no_linear_model_can():
    a, b = np.random.default_rng(0).normal(size=(2, 20_000))
    full, linear = (
        train_new_model(a * b, [a, b], horizon=0, without=without)[0][-2000:]
        for without in ((), ("network",))
    )
    assert compute_mae(full) < 0.6 * compute_mae(linear)


@pytest.mark.parametrize("length", [7, 53, 300])
def test_it_finds_a_seasons_length(length):
    random = np.random.default_rng(length)
    y = np.resize(random.normal(size=length), 4000) + 0.2 * random.normal(size=4000)
    model = Model(ModelConfig())
    outcomes = run_model(model, y)
    assert get_model_detail(model)["season"] == length
    assert compute_mae(outcomes[2000:]) < 1.5 * 0.16  # the noise alone gives 0.16


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_no_season_in_a_random_walk(seed):
    model = Model(ModelConfig())
    run_model(model, np.random.default_rng(seed).normal(size=4000).cumsum())
    assert get_model_detail(model)["season"] is None


@pytest.mark.parametrize("at", [0, 1, 3, 1000])
def test_a_single_spike_neither_widens_the_bounds_nor_costs_accuracy(at):
    y, model = generate_wave(), Model(ModelConfig())
    spiked = np.where(np.arange(len(y)) == at, 65535, y)
    outcomes = run_model(model, spiked)
    assert get_model_detail(model)["bounds"]["high"] < 25
    assert compute_mae(outcomes[at + 500 :]) < 1.02 * compute_mae(train_new_model(y)[0][at + 500 :])


def test_a_recurring_sentinel_value_is_rejected():
    y, model = generate_wave(), Model(ModelConfig())
    y[50::50] = 65535
    outcomes = run_model(model, y)
    assert get_model_detail(model)["bounds"]["high"] < 25
    assert compute_relative_mae(outcomes[500:]) < 0.6


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e90, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(unit, offset):
    y = generate_wave()
    moved = compute_mae(train_new_model(y * unit + offset)[0][500:]) / unit
    assert moved == pytest.approx(compute_mae(train_new_model(y)[0][500:]), rel=0.02)


def test_a_level_shift_expands_the_bounds_without_a_jump_in_the_prediction():
    y, model = generate_wave(), Model(ModelConfig())
    y[2000:] += 1000
    outcomes = run_model(model, y)
    assert get_model_detail(model)["bounds"]["high"] > 1020
    errors = np.abs(outcomes["prediction"] - y)
    assert errors[2001:].max() < 2
    assert compute_relative_mae(outcomes[2010:2200]) < 0.4


def test_a_constant_feed_is_predicted_exactly_and_learned_once_it_varies():
    outcomes, _ = train_new_model(np.r_[np.full(5000, 20.0), generate_wave()])
    assert (outcomes["prediction"][1:5000] == 20).all()
    assert compute_relative_mae(outcomes[5500:]) < 0.3


def test_a_coarsely_quantised_feed_is_no_worse_than_no_change():
    y = np.round(np.random.default_rng(0).normal(0, 0.02, 20_000).cumsum())
    assert compute_relative_mae(train_new_model(y)[0][100:]) < 1.02


def test_an_old_model_learns_a_new_regime_about_as_fast_as_a_fresh_one():
    random = np.random.default_rng(0)
    inputs, noise = random.normal(size=(6, 22_000)), 0.2 * random.normal(size=22_000)
    old, new = (np.roll(random.normal(size=6) @ inputs, 1) + noise for _ in range(2))
    aged, _ = train_new_model(np.r_[old[:20_000], new[20_000:]], inputs)
    fresh, _ = train_new_model(new[20_000:], inputs[:, 20_000:])
    assert compute_mae(aged[20_200:]) < 1.2 * compute_mae(fresh[200:])


@pytest.mark.parametrize(
    ("horizon", "input_count", "expected_share"), [(1, 1, 6 / 11), (6, 0, 6 / 11), (6, 1, 1)]
)
def test_a_mature_linear_model_skips_cases_unless_it_has_inputs_and_a_long_horizon(
    horizon, input_count, expected_share
):
    columns = np.random.default_rng(0).normal(size=(1 + input_count, 32_000))
    model, counts = Model(ModelConfig(horizon=horizon)), []
    for y, *inputs in np.split(columns, [31_000], axis=1):
        run_model(model, y, inputs)
        counts.append(model.arrays["regressor"]["linear"]["update_count"].item())
    assert counts[1] - counts[0] == pytest.approx(1000 * expected_share, abs=10)
