"""The contract of every kind of model. Add a new kind to `CONFIGS`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import GAP, RowBatch, get_owners
from engine.execution.model import Model
from engine.execution.snapshot import collect_metrics
from engine.models.config import ModelConfig
from engine.models.dispatch import KINDS, get_kind
from tests.support.models import bind_model, generate_wave, run_model, train_new_model

CASES = 400
CONFIGS = {
    "auto": {},
    "classic": {"model": "classic"},
    "classes": {"classify": True},
    "classic classes": {"model": "classic", "classify": True},
    "conv": {"front_end": "conv", "importance": True},
    "lstm classes": {"front_end": "lstm", "classify": True},
    "hybrid": {"front_end": "hybrid"},
    "every check": {"control": True, "importance": True, "ensemble": 3, "shared_scale": True},
}
for_each_config = pytest.mark.parametrize("options", CONFIGS.values(), ids=CONFIGS)
FORECAST = ("prediction", "baseline", "lower", "upper", "probability")


def generate_feed(options, seed=0, cases=CASES):
    random = np.random.default_rng(seed)
    y = generate_wave(cases, seed, noise=1.0)
    if options.get("classify"):
        y = np.digitize(y, [19, 22]).astype(float)
    x = np.where(random.random(cases) < 0.1, np.nan, np.roll(y, -1) + random.normal(size=cases))
    return y, x, 1.8e9 + np.cumsum(random.choice([3600.0, 3600.0, 5000.0], cases))


def pack_forecasts(outcomes):
    return np.column_stack([outcomes[name] for name in FORECAST]).tobytes()


@for_each_config
@pytest.mark.parametrize("horizon", [0, 1, 5])
@pytest.mark.parametrize("change", ["target", "input", "time"])
@pytest.mark.parametrize("index", [3, 300])
def test_no_prediction_sees_its_future(options, horizon, change, index):
    y, x, times = generate_feed(options)
    original, _ = train_new_model(y, [x], times, horizon=horizon, **options)
    if change == "target":
        y[index:] = (y[index:] + 2) % 4 if options.get("classify") else y[index:] * 3
    elif change == "input":
        x[index:] = -np.nan_to_num(x[index:])
    else:
        times[index:] += 40_000
    altered, _ = train_new_model(y, [x], times, horizon=horizon, **options)

    # At horizon 0 a case's own inputs and time are known to it, and its target is not.
    unaffected = index + (max(horizon, 1) if change == "target" else horizon)
    assert pack_forecasts(altered[:unaffected]) == pack_forecasts(original[:unaffected])
    if change != "time" or options != CONFIGS["classic"]:
        assert pack_forecasts(altered) != pack_forecasts(original)


@for_each_config
@pytest.mark.parametrize("cut", [0.2, 0.005])
def test_results_depend_on_neither_batch_cuts_nor_other_streams_nor_scrapes(options, cut):
    y, x, times = generate_feed(options)
    alone, _ = train_new_model(y, [x], times, **options)

    model, other = Model(ModelConfig(**options)), Model(ModelConfig(**options))
    model.owner = "ours"
    binding, other_binding, batch = bind_model(model, 1), bind_model(other, 1), RowBatch()
    random, found = np.random.default_rng(0), []
    for case, row in enumerate(zip(y, x, strict=True)):
        batch.add(binding, row, times[case], partition_id=1)
        for _ in range(random.integers(3)):
            batch.add(other_binding, (random.integers(3), random.normal()), case)
        if random.random() < cut or case == CASES - 1:
            outcomes = batch.run()
            found.append(outcomes[[owner == "ours" for owner in get_owners(outcomes)]])
            collect_metrics([model, other])
    assert pack_forecasts(np.concatenate(found)) == pack_forecasts(alone)


@for_each_config
def test_a_saved_model_continues_bit_for_bit(options):
    y, x, times = generate_feed(options)
    model = Model(ModelConfig(horizon=3, **options))
    run_model(model, y[:250], [x[:250]], times[:250])
    loaded = Model.load(model.dump())
    rest = y[250:], [x[250:]], times[250:]
    assert pack_forecasts(run_model(loaded, *rest)) == pack_forecasts(run_model(model, *rest))
    assert loaded.dump() == model.dump()


def test_every_kind_is_under_contract():
    kinds = {get_kind(ModelConfig(**options)) for options in CONFIGS.values()}
    assert kinds == set(range(len(KINDS)))


@for_each_config
def test_cached_activations_change_no_result(options):
    y, x, times = generate_feed(options)
    cached, _ = train_new_model(y, [x], times, **options)
    model, outcomes = Model(ModelConfig(**options)), []
    for case in range(CASES):
        model.arrays["learner"]["is_cached"] = False
        outcomes.append(run_model(model, [y[case]], [[x[case]]], times[case]))
    assert pack_forecasts(np.concatenate(outcomes)) == pack_forecasts(cached)


@for_each_config
def test_a_model_has_only_the_state_of_its_kind(options):
    model = Model(ModelConfig(**options))
    names = ("regressor", "classifier", "classic_regressor", "class_history")
    expected = [
        {"regressor"},
        {"classifier", "class_history"},
        {"classic_regressor"},
        {"class_history"},
    ]
    assert {name for name in names if len(model.arrays[name])} == expected[get_kind(model.config)]


def test_a_damaged_model_is_rejected():
    data = bytearray(Model(ModelConfig()).dump())
    data[5000] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        Model.load(bytes(data))


@pytest.mark.parametrize("horizon", [0, 1, 5])
def test_baselines_are_scored_on_the_models_cases(horizon):
    y, lag = generate_wave(200), max(horizon, 1)
    outcomes, totals = train_new_model(y, horizon=horizon)
    np.testing.assert_array_equal(outcomes["baseline"][lag:], y[:-lag])
    assert np.isnan(outcomes["prediction"][:lag]).all()
    assert totals["scored"] == 200 - lag
    means = (y.cumsum() / np.arange(1, 201))[:-lag]
    predictions = outcomes["prediction"][lag:], y[:-lag], means
    expected = [np.abs(y[lag:] - prediction).sum() for prediction in predictions]
    np.testing.assert_allclose(totals["error_sum"][[0, 2, 3]], expected)


def test_the_seed_is_all_the_randomness():
    first, again, other = (train_new_model(generate_wave(300), seed=seed)[0] for seed in (1, 1, 2))
    assert pack_forecasts(first) == pack_forecasts(again) != pack_forecasts(other)


def test_a_new_input_starts_with_no_effect():
    y = generate_wave(500)
    plain, widened = (Model(ModelConfig(horizon=0)) for _ in range(2))
    for model in (plain, widened):
        run_model(model, y[:-1])
    expected = run_model(plain, y[-1:])["prediction"]
    assert run_model(widened, y[-1:], [[7.0]])["prediction"] == pytest.approx(expected, rel=1e-6)


def test_the_case_after_a_gap_is_scored_but_its_change_is_not_learned():
    model = Model(ModelConfig())
    run_model(model, generate_wave(300))
    steps = model.arrays["training"]["steps"][0]
    run_model(model, [25.0], flags=GAP)
    assert collect_metrics([model])[0]["scored"] == 300
    assert model.arrays["training"]["steps"][0] == steps


values = st.one_of(
    st.floats(-1e300, 1e300), st.floats(-10, 10), st.sampled_from([0.0, 1e-320, 65535.0, 1e300])
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(values, values | st.just(np.nan), st.integers(1, 60)), min_size=2),
    st.sampled_from(["auto", "classic"]),
    st.sampled_from([0, 1, 5]),
)
def test_any_values_leave_every_forecast_and_weight_finite(runs, name, horizon):
    y, x, lengths = np.array(runs).T
    model = Model(ModelConfig(model=name, horizon=horizon))
    y, x = (np.r_[np.repeat(column, lengths.astype(int)), generate_wave(150)] for column in (y, x))
    outcomes = run_model(model, y, [x])
    assert np.isfinite(outcomes["prediction"][max(horizon, 1) :]).all()
    assert np.isfinite(model.arrays["parameters"]).all()
    assert np.isfinite(model.arrays["covariance"]).all()
