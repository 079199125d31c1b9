"""The adapter for PyTorch, which the extra `torch` installs."""

import math
import random

import pytest

from benchmarks.challenger_alerts_live import PLAIN, REINITIALIZING, observe_saturation
from streamer.challengers.layers import LayerMonitor
from streamer.challengers.protocol import decode_state, encode_state
from tests.support.programs import import_extra

torch = import_extra("torch")
torch.set_num_threads(1)
models = import_extra("tests.support.torch_challengers")


def train_model(model, count, seed=0, monitor=None, convert_target=float):
    rng, predictions = random.Random(seed), []
    for _ in range(count):
        x = {"a": rng.gauss(100, 10), "b": rng.gauss(0, 1)}
        y = convert_target(x["a"] + rng.gauss(0, 1))
        predictions.append((model.predict_one(x), y))
        model.learn_one(x, y)
        if monitor:
            monitor.observe_model(model)
    return predictions


def test_it_learns_numbers_in_their_own_units_and_classes():
    assert sum(abs(p - y) for p, y in train_model(models.build_network(), 400)[300:]) / 100 < 3
    classifier = models.build_network(output_count=2, classes=["low", "high"])
    pairs = train_model(classifier, 400, convert_target=lambda y: "high" if y > 100 else "low")
    assert sum(p[y] > 0.5 for p, y in pairs[300:]) > 85


def test_a_restored_model_continues_bit_for_bit():
    original, restored = models.build_network(), models.build_network()
    train_model(original, 30)
    restored.set_state(decode_state(encode_state(original.get_state())))
    assert train_model(restored, 30, seed=1) == train_model(original, 30, seed=1)


def test_hooks_find_a_shared_activation_module_but_not_the_outputs():
    nn, relu = torch.nn, torch.nn.ReLU()
    hidden = nn.Linear(2, 5), relu, nn.Linear(5, 4), relu, nn.Linear(4, 3), nn.Tanh(), nn.Dropout()
    module = nn.Sequential(*hidden, nn.Linear(3, 1), nn.Sigmoid())
    model = models.TorchChallenger(module, torch.optim.SGD(module.parameters()), ["a", "b"])
    model.learn_one({}, 1.0)
    layers = [(name, outputs.size) for name, outputs in model.get_activations()]
    assert layers == [("relu", 5), ("relu", 4), ("tanh", 3)]


def test_reinitialization_revives_a_unit_and_keeps_the_prediction():
    model, x = models.build_network(reinitialize=True), {"a": 105, "b": 1}
    train_model(model, 20)
    with torch.no_grad():
        model.module[0].weight[3], model.module[0].bias[3] = 0.0, 2.0
    expected = model.predict_one(x)
    assert model.reinitialize_units(0, [3], [2.0], 0.1)
    assert model.predict_one(x) == pytest.approx(expected)
    assert model.module[0].weight[3].all() and not model.module[2].weight[:, 3].any()
    assert not model.optimizer.state[model.module[0].weight]["exp_avg"][3].any()


def test_a_network_that_diverged_to_nan_predicts_again():
    model = models.build_network(0.01, torch.optim.SGD, reinitialize=True)
    with torch.no_grad():
        model.module[2].weight[0, 0] = math.nan
    pairs = train_model(model, 700, monitor=LayerMonitor(100, 0.02))
    assert math.isnan(pairs[100][0]) and math.isfinite(pairs[-1][0])


def test_too_high_a_learning_rate_fires_in_a_real_prometheus_and_reinitialization_ends_it(tmp_path):
    firing, errors = observe_saturation(tmp_path)
    assert firing == [{PLAIN, REINITIALIZING}, {PLAIN}]
    assert errors[REINITIALIZING] < errors[PLAIN] / 2
