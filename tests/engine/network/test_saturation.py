import pytest

from engine.execution.model import Model
from engine.execution.outcome import ROLLBACK_EVENT
from engine.execution.snapshot import collect_metrics
from engine.models.config import ModelConfig
from engine.network import mlp as net
from engine.network.saturation import WINDOW_SIZE
from tests.support.models import compute_mae, generate_wave, run_model, train_new_model

NETWORK, NO_CHANGE = 1, 2


def get_layer_weights(model, index):
    arrays = model.arrays
    return net.get_weight_matrices(arrays["parameters"], arrays["layers"][index])


def build_saturated_model(**options):
    """A trained model whose hidden units are all saturated."""
    model = Model(ModelConfig(**options))
    run_model(model, generate_wave(24 * 100))
    weights = get_layer_weights(model, 0)
    weights[[net.WEIGHTS, net.EMA_WEIGHTS % len(weights), net.LAST_GOOD], :, 0] = -500
    return model


def get_relative_network_error(model):
    recent = collect_metrics([model])[0]["recent_error"]
    return recent[NETWORK] / recent[NO_CHANGE]


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": 0.5}, {"model": "classic", "lr": 0.05}],
    ids=["factored", "adam", "classic"],
)
def test_a_saturated_layer_is_reported_is_reinitialized_and_learns_again(options):
    model = build_saturated_model(**options)
    before = collect_metrics([model])[0]["reinits"]
    run_model(model, generate_wave(24 * 15, seed=1))
    saturated = collect_metrics([model])[0]
    assert saturated["saturation"][0] == 1

    run_model(model, generate_wave(24 * 400, seed=2))
    recovered = collect_metrics([model])[0]
    assert recovered["reinits"] - before >= len(get_layer_weights(model, 0)[0])
    assert recovered["saturation"][0] < 0.5
    assert get_relative_network_error(model) < 0.5


def test_without_reinitialization_the_layer_stays_dead():
    model = build_saturated_model(model="classic", lr=0.05, without=("reinit",))
    run_model(model, generate_wave(24 * 400, seed=2))
    assert collect_metrics([model])[0]["saturation"][0] == 1
    assert get_relative_network_error(model) > 1


@pytest.mark.parametrize(("name", "keeps_outgoing"), [("auto", False), ("classic", True)])
def test_a_reinitialization_clears_the_moments_and_only_auto_disconnects_the_unit(
    name, keeps_outgoing
):
    model = build_saturated_model(model=name, lr=0.01, momentum=0.5)
    before = collect_metrics([model])[0]["reinits"]
    for value in generate_wave(20 * WINDOW_SIZE):
        run_model(model, [value])
        if collect_metrics([model])[0]["reinits"] > before:
            break
    reinitialized = model.arrays["units"]["is_dead"]
    assert reinitialized.any()
    assert not get_layer_weights(model, 0)[[net.VELOCITY, net.VARIANCE]][:, reinitialized].any()
    assert get_layer_weights(model, 1)[net.WEIGHTS, 0, 1:][reinitialized].any() == keeps_outgoing


def test_a_divergence_is_rolled_back_and_expert_weights_limit_its_error():
    model, y = Model(ModelConfig()), generate_wave(3000)
    run_model(model, y[:2000])
    get_layer_weights(model, 1)[net.WEIGHTS] += 1000
    outcomes = run_model(model, y[2000:])
    assert (outcomes["events"][: WINDOW_SIZE + 1] & ROLLBACK_EVENT).any()
    assert compute_mae(outcomes[2 * WINDOW_SIZE :]) < 0.3 * compute_mae(
        outcomes[2 * WINDOW_SIZE :], "baseline"
    )


def test_each_layer_reports_its_update_ratio():
    slow, fast = (
        train_new_model(generate_wave(500), shape=(8, 4), lr=lr)[1] for lr in (1e-5, 1e-3)
    )
    assert slow["hidden_layers"] == 2
    assert (slow["update_ratio"][:3] > 0).all()
    assert fast["update_ratio"][0] > 5 * slow["update_ratio"][0]
