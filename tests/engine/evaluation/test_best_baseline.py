import numpy as np
import pytest

from benchmarks.pattern_free import FEEDS, START_TIME, compute_best_verdicts
from engine import RULE_BASELINES, Model, ModelConfig, collect_metrics, get_model_detail
from engine.evaluation.best_baseline import CATCH_UP_CASES
from tests.support.models import compute_mae, generate_wave, run_model, train_new_model

NOISE_FREE_CURVE = "daily sine, two decimals, each minute"


def get_best_baseline(metrics):
    return RULE_BASELINES[metrics["best_rule"]]


@pytest.mark.parametrize("name", [name for name in FEEDS if name != NOISE_FREE_CURVE])
def test_a_feed_that_a_simple_rule_explains_is_not_better(name):
    runs = np.array([compute_best_verdicts(FEEDS[name], seed, 4000) == 1 for seed in range(4)])
    assert not runs[:, -1].any()
    assert runs.any(axis=1).sum() <= 1


@pytest.mark.parametrize("seed", range(4))
def test_a_noise_free_curve_is_better_only_below_the_error_of_the_curve_itself(seed):
    # The rules hold five-minute means, so at best they give the curve, and not its rounding.
    elapsed = 60.0 * np.arange(4000)
    values = FEEDS[NOISE_FREE_CURVE].sample(np.random.default_rng(seed), elapsed)
    outcomes, _ = train_new_model(values, times=START_TIME + elapsed)
    mean_rounding_error = 0.01 / 4
    is_better = outcomes["verdict_vs_best"][-1] == 1
    assert not is_better or compute_mae(outcomes[-1000:]) < mean_rounding_error


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lognormal", "median"),
        ("mostly zero", "median"),
        ("counter, uniform increments", "trend"),
        ("daily steps plus noise, each minute", "seasonal"),
        ("weekly steps plus noise, hourly", "seasonal"),
        ("exact cycle of 12, no times, horizon 5", "seasonal"),
        ("classes in a cycle of 5, no times", "seasonal"),
        ("a switch that flips at random", "no_change"),
    ],
)
def test_the_best_baseline_is_named(name, expected):
    feed = FEEDS[name]
    elapsed = np.arange(4000) * (feed.interval or 1.0)
    values = feed.sample(np.random.default_rng(0), elapsed)
    times = START_TIME + elapsed if feed.interval else None
    _, metrics = train_new_model(values, times=times, horizon=feed.horizon, classify=feed.classify)
    assert get_best_baseline(metrics) == expected


@pytest.mark.parametrize("unit", [2.0**-200, 1.0, 2.0**200])
def test_a_target_that_follows_an_input_is_better_in_any_units(unit):
    driver, noise = np.random.default_rng(0).normal(size=(2, 600))
    outcomes, _ = train_new_model(unit * (driver + 0.2 * noise), [driver], horizon=0)
    assert outcomes["verdict_vs_best"][300:].min() == 1


def test_an_outlier_does_not_disqualify_the_best_rule():
    values = np.random.default_rng(0).normal(size=4000).cumsum()
    values[[0, 1000]] = 1e12
    outcomes, _ = train_new_model(values)
    assert outcomes["verdict_vs_best"].max() < 1


def test_rules_that_start_after_the_model_do_not_flatter_it():
    random = np.random.default_rng(0)
    values = np.tile(5 * random.normal(size=168), 60) + random.normal(size=168 * 60)
    times, model = START_TIME + 3600.0 * np.arange(len(values)), Model(ModelConfig())
    run_model(model, values[:5000], times=times[:5000])
    # Format 1 has none of these fields, so they load as zeros.
    model.arrays["evaluator"]["best"] = model.arrays["evaluator"]["best_test"] = 0
    model.arrays["observations"]["rules"] = 0
    model.arrays["pending_forecasts"]["rule_predictions"] = 0
    verdicts = run_model(model, values[5000:], times=times[5000:])["verdict_vs_best"]
    assert not verdicts[: CATCH_UP_CASES - 1].any()
    assert verdicts.max() < 1
    assert model.arrays["evaluator"]["best_test"]["round_count"] > 1000
    assert get_best_baseline(collect_metrics([model])[0]) == "seasonal"


def test_a_period_is_stated_as_a_time_and_only_if_it_is_the_best_lag():
    model = Model(ModelConfig())
    run_model(model, generate_wave(noise=0.01), times=3600.0 * np.arange(3000))
    detail = get_model_detail(model)
    assert (detail["season"], detail["season_seconds"]) == (24, 86400)
    model.arrays["target_history"]["season"] = 503
    assert get_model_detail(model)["season"] is None
