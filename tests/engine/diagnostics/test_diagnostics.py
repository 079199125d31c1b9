import numpy as np
import pytest

from engine import ISSUE, PREDICTORS, RESOLVE, ColumnBinding, Input, RowBatch
from engine.execution.detail import get_model_detail
from engine.execution.model import Model
from engine.execution.outcome import COLLAPSE_EVENT, DRIFT_EVENT, LEAK_EVENT
from engine.execution.snapshot import collect_metrics
from engine.models.config import ModelConfig

EVERY_OPTION = {"control": True, "importance": True, "ensemble": 3}


def run_columns(model, target, **inputs):
    columns = [Input(name, column) for column, name in enumerate(inputs, 1)]
    binding = ColumnBinding(model, 1 + len(inputs), 0, columns)
    batch = RowBatch()
    for row in np.column_stack([target, *inputs.values()]).tolist():
        batch.add(binding, row, np.nan)
    return batch.run().copy()


def generate_noise(columns, cases=3000):
    return np.random.default_rng(0).standard_normal((columns, cases))


def get_flagged_inputs(model, what):
    return [each["name"] for each in get_model_detail(model)["inputs"] if each[what]]


def get_recent_errors(model):
    return dict(zip(PREDICTORS, collect_metrics([model])[0]["recent_error"], strict=True))


@pytest.mark.parametrize("name", ["auto", "classic"])
def test_offset_ramps_collapse_and_are_reported_once(name):
    model, ramp = Model(ModelConfig(model=name)), np.arange(600.0)
    target, other = generate_noise(2, 600)
    outcomes = run_columns(model, target, a=ramp, other=other, b=ramp + 1, c=ramp + 2)
    assert outcomes["suspects"][outcomes["events"] & COLLAPSE_EVENT > 0].tolist() == [0b1101]
    assert get_flagged_inputs(model, "collapsed") == ["a", "b", "c"]
    assert collect_metrics([model])[0]["collapsed"] == 3


def test_one_quantity_in_two_units_collapses_unless_the_scale_is_shared():
    target, celsius = generate_noise(2)
    for shared, collapsed in ((False, ["c", "f"]), (True, [])):
        model = Model(ModelConfig(shared_scale=shared))
        run_columns(model, target, c=celsius, f=celsius * 1.8 + 32)
        assert get_flagged_inputs(model, "collapsed") == collapsed


def test_copies_constants_and_look_alikes_have_not_collapsed():
    target, a, b = generate_noise(3)
    model, ones, rising = Model(ModelConfig()), np.ones(3000), np.abs([a, b]).cumsum(axis=1)
    inputs = {"a": a, "copy": a, "near": a + 0.01 * b, "one": ones, "two": 2 * ones}
    outcomes = run_columns(model, target, **inputs, meter=rising[0], other_meter=rising[1])
    assert not (outcomes["events"] & COLLAPSE_EVENT).any()


def test_copies_of_the_target_are_leaks_and_good_inputs_are_not():
    steps, noise = generate_noise(2)
    target = steps.cumsum()
    model = Model(ModelConfig(horizon=0))
    copies = {"same": target, "units": 32 - 1.8 * target, "rounded": target.round(1)}
    legitimate = {
        "close": 3 * target + 0.1 * noise,
        "lag": np.roll(target, 1),
        "row": np.arange(3000),
    }
    outcomes = run_columns(model, target, **copies, **legitimate)
    assert get_flagged_inputs(model, "leak") == list(copies)
    assert outcomes["suspects"][outcomes["events"] & LEAK_EVENT > 0].sum() == 0b111


def test_a_rounded_copy_in_other_units_is_soon_a_leak():
    watts = (300 * generate_noise(1, 200)[0].cumsum()).round()
    model = Model(ModelConfig(horizon=0))
    run_columns(model, watts, kilowatts=(watts / 1000).round(2))
    assert get_flagged_inputs(model, "leak") == ["kilowatts"]


def test_steady_trends_and_smooth_cycles_are_not_leaks():
    uptime = np.arange(3000.0)
    meter = (1 + 0.02 * generate_noise(1)[0]).cumsum()
    for target, other in (meter, uptime), (np.sin(uptime / 229), np.sin(uptime / 229 + 1)):
        assert not (
            run_columns(Model(ModelConfig(horizon=0)), target, other=other)["events"] & LEAK_EVENT
        ).any()


def test_a_copy_is_no_leak_in_a_forecast():
    model, (target,) = Model(ModelConfig(horizon=1)), generate_noise(1, 300)
    run_columns(model, target, same=target)
    assert collect_metrics([model])[0]["leaks"] == 0


def test_a_category_that_names_the_class_is_a_leak():
    model, batch = Model(ModelConfig(horizon=0, classify=True)), RowBatch()
    inputs = [Input(f"{field}={code}", field, code) for field in (1, 2) for code in range(3)]
    binding = ColumnBinding(model, 3, 0, inputs)
    for label, unrelated in np.random.default_rng(0).integers(3, size=(500, 2)).tolist():
        batch.add(binding, [label, (label + 1) % 3, unrelated], np.nan)
    batch.run()
    assert get_flagged_inputs(model, "leak") == ["1=0", "1=1", "1=2"]


@pytest.mark.parametrize("name", ["auto", "classic"])
@pytest.mark.parametrize("horizon", [0, 1, 5])
@pytest.mark.parametrize("classify", [False, True])
def test_options_change_no_outcome_even_across_a_restart(name, horizon, classify):
    a, b = generate_noise(2, 1200)
    target = (a > 0) * 1.0 + (b > 1) if classify else a + np.sin(np.arange(1200) / 5)
    settings = {"model": name, "horizon": horizon, "classify": classify}
    plain = run_columns(Model(ModelConfig(**settings)), target, a=a, b=b)
    uninterrupted, restarted = (Model(ModelConfig(**settings, **EVERY_OPTION)) for _ in range(2))
    checked = run_columns(uninterrupted, target, a=a, b=b)
    for name in ("case", "prediction", "lower", "upper", "events"):
        np.testing.assert_array_equal(checked[name], plain[name])

    run_columns(restarted, target[:500], a=a[:500], b=b[:500])
    restarted = Model.load(restarted.dump())
    run_columns(restarted, target[500:], a=a[500:], b=b[500:])
    assert collect_metrics([restarted]).tobytes() == collect_metrics([uninterrupted]).tobytes()


def test_options_have_no_metrics_while_disabled():
    model = Model(ModelConfig())
    target, a = generate_noise(2, 100)
    run_columns(model, target, a=a)
    assert np.isnan(
        [get_recent_errors(model)["control"], collect_metrics([model])[0]["spread"]]
    ).all()
    assert get_model_detail(model)["inputs"][0]["importance"] is None


@pytest.mark.parametrize(("signal", "low", "high"), [(1.0, 0.0, 0.3), (0.0, 0.93, 1.07)])
def test_the_control_is_beaten_only_where_there_is_signal(signal, low, high):
    a, noise = generate_noise(2)
    model = Model(ModelConfig(horizon=0, control=True))
    run_columns(model, signal * a + 0.1 * noise, a=a)
    errors = get_recent_errors(model)
    assert low < errors["model"] / errors["control"] < high


def test_importance_is_the_error_that_permutation_adds():
    strong, weak, idle = generate_noise(3, 10_000)
    model = Model(ModelConfig(horizon=0, importance=True))
    run_columns(model, 3 * strong + weak, strong=strong, weak=weak, idle=idle)
    found = [each["importance"] for each in get_model_detail(model)["inputs"]]
    mean_distance = 2 / np.sqrt(np.pi)  # between two standard normal values
    assert found == pytest.approx([3 * mean_distance, mean_distance, 0], rel=0.35, abs=0.1)


def test_spread_is_the_standard_deviation_of_separately_seeded_models():
    target, a = generate_noise(2, 300)
    model = Model(ModelConfig(model="classic", seed=5, control=True, ensemble=3))
    run_columns(model, target, a=a)
    members = [Model(ModelConfig(model="classic", seed=5 + 7919 * index)) for index in range(3)]
    predictions = [run_columns(member, target, a=a)["prediction"][1:] for member in members]
    assert collect_metrics([model])[0]["spread"] == pytest.approx(
        np.std(predictions, axis=0, ddof=1).mean()
    )


def test_options_follow_targets_that_come_out_of_order():
    model, batch = Model(ModelConfig(horizon=0, judge=True, **EVERY_OPTION)), RowBatch()
    binding = ColumnBinding(model, 3, 0, [Input("a", 1)], prediction=2)
    for group in generate_noise(500, 6).tolist():
        pending = {model.reserve_forecast_index(): a for a in group}
        for forecast_index, a in pending.items():
            batch.add(binding, [np.nan, a, a + 0.5], np.nan, ISSUE, forecast_index)
        for forecast_index, a in reversed(pending.items()):
            batch.add(binding, [a, np.nan, np.nan], np.nan, RESOLVE, forecast_index)
            model.release_forecast_index(forecast_index)
    assert len(batch.run()) == 6000
    errors = get_recent_errors(model)
    assert errors["model"] == pytest.approx(0.5)
    assert errors["challenger"] < 0.7 * errors["control"]


@pytest.mark.parametrize("seed", range(10))
def test_white_noise_beats_no_change_but_not_the_mean(seed):
    model = Model(ModelConfig(seed=seed))
    run_columns(model, 20 + np.random.default_rng(seed).standard_normal(10_000))
    against_no_change, against_mean, _ = collect_metrics([model])[0]["verdict"]
    assert against_no_change == 1
    assert against_mean != 1


def test_a_drift_event_names_the_input_that_moved():
    steady, shifted, noise = generate_noise(3, 4000)
    shifted[3000:] += 8
    noise[3000:] *= 5
    outcomes = run_columns(
        Model(ModelConfig(horizon=0)), steady + noise, steady=steady, shifted=shifted
    )
    event = outcomes[outcomes["events"] & DRIFT_EVENT > 0][0]
    assert 3000 <= event["case"] < 3020
    assert event["moved"] == 0b10
