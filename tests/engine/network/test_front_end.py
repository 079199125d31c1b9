import numpy as np
import pytest

from benchmarks.motifs import generate_motif_series
from engine import SATURATION_EVENT, list_stages
from engine.execution.model import Model
from engine.execution.snapshot import collect_metrics
from engine.models.config import ModelConfig
from engine.network import conv, mlp
from engine.network.front_end import CONV, LSTM
from engine.network.front_end_shape import derive_dense_width, derive_front_end_shape
from engine.network.sequences import WINDOW_LENGTH
from engine.state.allocation import reset_slot
from tests.support.models import (
    compute_mae,
    compute_relative_mae,
    generate_wave,
    run_model,
    train_new_model,
)

for_each_kind = pytest.mark.parametrize("kind", ["conv", "lstm", "hybrid"])
NOISE = np.random.default_rng(1).normal(size=(4, 3000))


def get_matrix(arrays, layer, buffer_index=mlp.WEIGHTS):
    return mlp.get_weight_matrices(arrays["parameters"][buffer_index], layer)


def compute_reference_output(weights, plan, layers, statistics, window, features):
    """The network in double precision, with the exact activation functions."""
    kernels, gates = (mlp.get_weight_matrices(weights, stage) for stage in plan["stages"])
    sequence, outputs = window.reshape(WINDOW_LENGTH, -1), [features]
    if len(kernels):
        patches = [sequence[n : n + conv.KERNEL_LENGTH].ravel() for n in range(conv.POSITION_COUNT)]
        sequence = np.maximum(patches @ kernels[:, 1:].T + mlp.BIAS * kernels[:, 0], 0)
        pooled = np.column_stack([sequence[-n:].max(axis=0) for n in conv.POOL_LENGTHS]).ravel()
        mean, variance = (statistics[name][: len(pooled)] for name in ("mean", "variance"))
        outputs += [(pooled - mean) * conv.OUTPUT_DEVIATION / np.sqrt(variance + conv.MIN_VARIANCE)]
    if len(gates):
        hidden = cell = np.zeros(len(gates) // 4)
        for values in sequence:
            net_inputs = (gates @ np.concatenate([[mlp.BIAS], hidden, values])).reshape(4, -1)
            write, forget, read = 1 / (1 + np.exp(-net_inputs[:3]))
            cell = forget * cell + write * np.tanh(net_inputs[3])
            hidden = read * np.tanh(cell)
        outputs += [hidden]
    first, last = (mlp.get_weight_matrices(weights, layer) for layer in layers)
    hidden = np.maximum(first @ np.concatenate([[mlp.BIAS], *outputs]), 0)
    return (last @ np.r_[mlp.BIAS, hidden])[0]


@for_each_kind
@pytest.mark.parametrize("horizon", [1, 3])
def test_gradients_in_a_running_model_match_finite_differences(kind, horizon):
    # Without momentum, Adam's first moment is the last gradient.
    model = Model(ModelConfig(front_end=kind, front_end_rows=800, horizon=horizon, momentum=0.0))
    y = generate_wave(301, noise=1.0)
    run_model(model, y[:300], [NOISE[0, :300]])
    model.arrays["training"]["slope_floor"] = 0
    before, index = {name: array.copy() for name, array in model.arrays.items()}, 300 % horizon
    run_model(model, y[300:], [NOISE[0, 300:301]])
    gradient = model.arrays["parameters"][mlp.VELOCITY]
    error = float(model.arrays["learner"]["output_errors"][0, 0])

    front_end, weights = before["front_end"][0], before["parameters"][mlp.WEIGHTS].astype(float)
    inputs = before["windows"][1 + index], before["pending_features"][index]
    constants = front_end["plan"], before["layers"], front_end["statistics"], *inputs
    stages = [stage for stage in front_end["plan"]["stages"] if stage["width"]]
    for layer in (*stages, before["layers"][0]):
        matrix = mlp.get_weight_matrices(np.arange(len(weights)), layer)
        sample = np.r_[matrix[:, 0], np.random.default_rng(0).choice(matrix.ravel(), 100)]
        numeric = np.zeros(len(sample))
        for position, weight_index in enumerate(sample):
            for step in (1e-6, -1e-6):
                weights[weight_index] += step
                output = compute_reference_output(weights, *constants)
                numeric[position] += error * output / (2 * step)
                weights[weight_index] -= step
        assert np.linalg.norm(numeric) > 1e-4
        assert np.linalg.norm(gradient[sample] - numeric) < 3e-3 * np.linalg.norm(numeric)


def test_sizes_follow_the_channels_and_the_budget():
    assert [derive_front_end_shape("conv", n, 5000)[0] for n in (1, 2, 5, 64)] == [4, 8, 16, 32]
    assert [derive_front_end_shape("lstm", 5, n)[1] for n in (10, 448, 1408, 4863, 4864)] == [
        *(4, 8, 16, 16, 32)
    ]
    # The hybrid's LSTM is budgeted for the filters, and its dense layer for both outputs.
    assert derive_front_end_shape("hybrid", 98, 5000) == (32, 16)
    assert [derive_dense_width("hybrid", [98], n) for n in (100, 5000, 10**6)] == [16, 32, 128]


@for_each_kind
def test_a_front_end_finds_a_motif_at_a_varying_lag_and_every_stage_keeps_learning(kind):
    inputs, y = generate_motif_series("presence", 12_000, seed=1)
    dense, _ = train_new_model(y, inputs.values())
    outcomes, metrics = train_new_model(y, inputs.values(), front_end=kind)
    assert compute_mae(outcomes[6000:]) < 0.8 * compute_mae(dense[6000:])
    ratios, is_present = metrics["stage_update_ratio"], [kind != "lstm", kind != "conv"]
    assert np.isfinite(ratios).tolist() == is_present
    assert np.all(ratios[is_present] > 1e-4)


def test_a_model_without_a_front_end_has_none_of_its_state():
    model = Model(ModelConfig())
    assert not any(model.arrays[n].size for n in ("front_end", "front_end_signals", "windows"))
    assert np.isnan(collect_metrics([model])[0]["stage_saturation"]).all()


@for_each_kind
def test_a_further_input_changes_no_prediction_if_the_sizes_stay(kind):
    y, models = generate_wave(500), [Model(ModelConfig(front_end=kind, horizon=0)) for _ in "ab"]
    for model in models:
        run_model(model, y[:-1], NOISE[:2, :499])
    expected = run_model(models[0], y[-1:], NOISE[:2, 499:500])["prediction"]
    widened = run_model(models[1], y[-1:], NOISE[:3, 499:500])["prediction"]
    assert widened == pytest.approx(expected, rel=1e-6)


def test_a_front_end_restarts_if_a_further_input_changes_its_sizes():
    y, model = generate_wave(1000), Model(ModelConfig(front_end="conv"))
    first = run_model(model, y[:500])
    assert [stage["width"] for stage in list_stages(model)] == [8, 32, 1]
    second = run_model(model, y[500:], NOISE[:2, :500])
    assert [stage["width"] for stage in list_stages(model)] == [32, 32, 1]
    assert list_stages(model)[0]["update_ratio"] > 1e-4
    assert compute_mae(second[:100]) < 1.5 * compute_mae(first[-100:])


@for_each_kind
def test_a_model_keeps_its_accuracy_while_inputs_appear_one_by_one(kind):
    y, model = generate_wave(1600), Model(ModelConfig(front_end=kind))
    inputs = np.random.default_rng(0).normal(size=(34, 30))
    run_model(model, y[:550])
    parts = [run_model(model, y[550 + 30 * n :][:30], inputs[:n]) for n in range(35)]
    assert compute_relative_mae(np.concatenate(parts)) < 0.5


@for_each_kind
def test_an_erased_slot_leaves_no_trace_in_the_front_end(kind):
    model = Model(ModelConfig(front_end=kind))
    run_model(model, generate_wave(100), NOISE[:2, :100])
    reset_slot(model.arrays, model.config, 0)
    steps = model.arrays["windows"].reshape(2 * WINDOW_LENGTH, -1)
    assert steps.any(axis=0).tolist() == [True] * 2 + [False] * 3 + [True] * 3


@pytest.mark.parametrize(("kind", "stage_index"), [("conv", CONV), ("lstm", LSTM)])
@pytest.mark.parametrize("without", [(), ("reinit",)])
def test_a_dead_stage_is_reported_and_reinitialized(kind, stage_index, without):
    y, model = generate_wave(3000), Model(ModelConfig(front_end=kind, without=without))
    run_model(model, y[:500])
    stage = model.arrays["front_end"][0]["plan"]["stages"][stage_index]
    get_matrix(model.arrays, stage)[:, 0] = -1000
    outcomes = run_model(model, y[500:800])
    (event,) = outcomes[outcomes["events"] & SATURATION_EVENT != 0]
    assert (event["saturated_layer"], event["saturation"]) == (stage_index - 2, 1)
    assert collect_metrics([model])[0]["stage_saturation"][stage_index] == 1
    run_model(model, y[800:])
    saturation = collect_metrics([model])[0]["stage_saturation"][stage_index]
    assert saturation == 1 if without else saturation < 0.5
