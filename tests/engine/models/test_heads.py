import numpy as np
import pytest

from engine import ColumnBinding, Input, RowBatch
from engine.execution.model import Model
from engine.models.config import ModelConfig
from tests.support.models import compute_mae, compute_relative_mae, generate_wave, train_new_model


def build_model(horizon):
    model = Model(ModelConfig())
    model.set_further_horizons([horizon])
    return model


def run_head(model, y, inputs=(), own_inputs=(), times=np.nan):
    """Return the outcomes of the model's head at each row."""
    table = np.column_stack([y, *inputs, *own_inputs])
    columns = [Input(f"x{column}", column) for column in range(1, table.shape[1])]
    shared, own = columns[: len(inputs)], columns[len(inputs) :]
    batch = RowBatch()
    batch.add_many(
        ColumnBinding(model, table.shape[1], 0, shared, head_inputs=[own]), table, times, 0
    )
    outcomes = batch.run()
    return outcomes[(outcomes["horizon_index"] == 1) & ~outcomes["is_between_rows"]]


@pytest.mark.parametrize("horizon", [3, 30])
def test_a_head_is_about_as_accurate_as_its_horizon_alone(horizon):
    y = generate_wave(noise=0.5) + 0.1 * np.random.default_rng(1).normal(size=3000).cumsum()
    head, alone = run_head(build_model(horizon), y), train_new_model(y, horizon=horizon)[0]
    assert compute_mae(head[100:]) < 1.03 * compute_mae(alone[100:])


def test_a_head_learns_from_the_inputs_of_its_trunk():
    inputs = np.random.default_rng(0).normal(size=(5, 4000))
    y = np.roll(inputs[1] - inputs[4], 4) + 0.2 * inputs[0]
    assert compute_relative_mae(run_head(build_model(4), y, inputs)[2000:]) < 0.3


def test_a_head_learns_a_nonlinear_effect_of_its_own_input():
    model, y = build_model(6), generate_wave(6000)
    temperature = np.random.default_rng(1).normal(size=len(y))
    y += 2 * np.abs(temperature)
    without_input = run_head(model, y[:1000])
    with_input = run_head(model, y[1000:], own_inputs=[np.roll(temperature, -6)[1000:]])
    assert compute_mae(with_input[3000:]) < 0.5 * compute_mae(without_input[500:])


def test_a_head_that_is_added_later_forecasts_at_once():
    model, y = Model(ModelConfig()), generate_wave(1100)
    batch = RowBatch()
    batch.add_many(ColumnBinding(model, 1, 0), y[:1000, None], np.nan, 0)
    batch.run()
    model.set_further_horizons([12])
    assert compute_relative_mae(run_head(model, y[1000:])[12:]) < 0.1


def test_a_duration_beyond_the_history_follows_the_daily_profile():
    times = 15.0 * np.arange(4 * 5760)
    y = generate_wave(len(times), period=5760, noise=0.3)
    outcomes = run_head(build_model(6 * 3600.0), y, times=times)[3 * 5760 :]
    assert compute_relative_mae(outcomes[~np.isnan(outcomes["prediction"])]) < 0.2


def test_a_head_keeps_no_history_and_no_network():
    arrays = build_model(24).heads[0].arrays
    assert not any(arrays[name].size for name in ("target_history", "parameters", "slots"))
    fixed = ("regressor", "covariance", "readout", "residual_profile")
    assert sum(arrays[name].nbytes for name in fixed) < 3000
    assert arrays["regressor_contexts"].nbytes + arrays["pending_signals"].nbytes < 24 * 150
