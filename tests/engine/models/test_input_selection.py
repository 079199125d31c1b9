"""A model with more candidate inputs than slots."""

import numpy as np
import pytest

from engine import Model, ModelConfig
from engine.limits import MAX_INPUTS
from streamer import Forecaster
from tests.support.models import compute_relative_mae, run_model


def generate_feed(input_count, horizon=1, case_count=3000):
    """Return a target, and inputs of which the last one drives it."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(input_count, case_count))
    return np.roll(inputs[-1], horizon) + 0.03 * random.normal(size=case_count), inputs


def compute_late_error(target, inputs, **options):
    model = Model(ModelConfig(**options))
    return compute_relative_mae(run_model(model, target, inputs)[-1000:]), model


@pytest.mark.parametrize(("input_count", "horizon"), [(33, 1), (40, 0), (40, 6), (200, 1)])
def test_the_last_input_is_as_useful_as_the_first(input_count, horizon):
    target, inputs = generate_feed(input_count, horizon)
    error, model = compute_late_error(target, inputs, horizon=horizon)
    assert f"x{input_count}" in model.inputs
    assert error < 1.2 * compute_late_error(target, inputs[::-1], horizon=horizon)[0] < 0.1


def test_an_input_in_the_last_slot_is_moved_to_the_linear_model():
    target, inputs = generate_feed(MAX_INPUTS)
    error, model = compute_late_error(target, [*inputs, np.zeros(len(target))])
    assert error < 0.04
    assert len(set(model.inputs)) == MAX_INPUTS


def test_useful_inputs_keep_their_slots():
    _, inputs = generate_feed(80, case_count=5000)
    drivers = [0, 5, 20, 50, 60, 79]
    error, model = compute_late_error(inputs[drivers].sum(axis=0), inputs, horizon=0)
    assert {f"x{index + 1}" for index in drivers} <= set(model.inputs)
    assert error < 0.05


@pytest.mark.parametrize("codes", [(0, 1), (2, 0, 3, 1), (0, 1, 0)])
def test_a_late_input_predicts_classes_whatever_their_codes(codes):
    target, inputs = generate_feed(40)
    edges = np.quantile(target, np.arange(1, len(codes)) / len(codes))
    model = Model(ModelConfig(classify=True))
    outcomes = run_model(model, np.array(codes)[np.digitize(target, edges)], inputs)[-1000:]
    assert "x40" in model.inputs
    assert (outcomes["prediction"] == outcomes["actual"]).mean() > 0.7


def test_noise_changes_no_prediction():
    target, inputs = generate_feed(91)
    wide, narrow = (run_model(Model(ModelConfig()), target, inputs[:n]) for n in (90, MAX_INPUTS))
    np.testing.assert_array_equal(wide["prediction"], narrow["prediction"])


def test_an_input_of_the_same_case_is_not_selected_for_a_forecast():
    target, inputs = generate_feed(40, horizon=0)
    assert compute_late_error(target, inputs, horizon=1)[0] > 0.65


@pytest.mark.parametrize("options", [{}, {"importance": True, "control": True, "ensemble": 2}])
def test_batch_cuts_and_checkpoints_change_no_swap(options):
    target, inputs = generate_feed(70, horizon=3, case_count=600)
    whole, cut = (Model(ModelConfig(horizon=3, **options)) for _ in range(2))
    run_model(whole, target, inputs)
    for start in range(0, len(target), 8):
        run_model(cut, target[start : start + 8], inputs[:, start : start + 8])
        cut = Model.load(cut.dump())
    assert "x70" in whole.inputs
    assert cut.dump() == whole.dump()


def test_diagnostics_change_no_prediction():
    target, inputs = generate_feed(70, case_count=600)
    configs = ModelConfig(), ModelConfig(importance=True, control=True, ensemble=2)
    plain, checked = (run_model(Model(config), target, inputs) for config in configs)
    np.testing.assert_array_equal(plain["prediction"], checked["prediction"])


def test_a_forecaster_predicts_with_the_selected_inputs():
    target, inputs = generate_feed(40, horizon=0, case_count=500)
    single, bulk = Forecaster(), Forecaster()
    expected = bulk.learn_many(inputs.T, target).prediction
    predictions = []
    for row, actual in zip(inputs.T.tolist(), target.tolist(), strict=True):
        predictions.append(single.predict_one(dict(enumerate(row))))
        single.learn_one(dict(enumerate(row)), actual)
    assert predictions[1:] == expected[1:].tolist()
    assert np.abs(expected - target)[-100:].mean() < 0.2
