import numpy as np
import pytest

from benchmarks.intervals import compute_interval_score
from engine.evaluation.intervals import (
    INTERVAL,
    INTERVAL_CONTEXT,
    predict_interval,
    update_interval,
)
from engine.jit.decorators import jit_kernel

CASES = 20_000
TIMES = np.arange(CASES) * 600.0
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.standard_normal(CASES)
ERRORS = {
    "Gaussian": NOISE,
    "Cauchy": RANDOM.standard_cauchy(CASES),
    "biased": NOISE + 10,
    "skewed": RANDOM.lognormal(size=CASES) - 1,
    "coarse": np.sign(NOISE) * (RANDOM.random(CASES) < 0.3),
    "shifting": NOISE * np.repeat([1, 1e4, 1e-3, 1], CASES // 4),
    "huge": NOISE * 1e100,
    "tiny": NOISE * 1e-30,
}


@jit_kernel
def issue_all(state, pending, actual, predictions, lower, upper):
    horizon = len(pending)
    for case in range(len(actual)):
        context, due = pending[case % horizon], case - horizon
        if due >= 0:
            update_interval(
                state[0], context, actual[due], predictions[due], lower[due], upper[due]
            )
        lower[case], upper[case] = predict_interval(
            state[0], context, predictions[case], 600.0 * case
        )


def compute_intervals(actual, predictions=None, horizon=1):
    state, (lower, upper) = np.zeros(1, INTERVAL), np.zeros((2, len(actual)))
    predictions = np.zeros(len(actual)) if predictions is None else predictions
    issue_all(state, np.zeros(horizon, INTERVAL_CONTEXT), actual, predictions, lower, upper)
    return lower, upper, (lower <= actual) & (actual <= upper), state[0]


@pytest.mark.parametrize("kind", ERRORS)
def test_nine_cases_in_ten_are_covered(kind):
    lower, upper, covered, state = compute_intervals(ERRORS[kind])
    assert np.isnan([lower[0], upper[0]]).all()
    assert np.isfinite([lower[1:], upper[1:]]).all()
    assert (lower[1:] <= 0).all() and (upper[1:] >= 0).all()
    assert covered.mean() == pytest.approx(0.9, abs=0.01)
    assert state["coverage"] == pytest.approx(covered[-2000:].mean(), abs=0.015)


def test_overlapping_forecasts_are_covered_too():
    errors = np.convolve(NOISE, np.ones(24))[:CASES]
    assert compute_intervals(errors, horizon=24)[2].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("cause", ["nothing", "hour", "forecast"])
def test_the_score_is_near_that_of_knowing_the_true_spread(cause):
    predictions = RANDOM.uniform(1, 4, CASES)
    night = TIMES % 86_400 < 6 * 3600
    spread = {"nothing": 1.0, "hour": np.where(night, 0.3, 1.0), "forecast": predictions}[cause]
    actual = predictions + NOISE * spread
    best = compute_interval_score(
        actual, predictions - 1.645 * spread, predictions + 1.645 * spread
    )
    assert compute_interval_score(actual, *compute_intervals(actual, predictions)[:2]) < 1.06 * best


def test_a_spike_is_soon_forgotten():
    errors = NOISE.copy()
    errors[5000] = 1e30
    lower, upper, _, _ = compute_intervals(errors)
    assert (upper - lower)[5100:5200].mean() < 5


def test_intervals_reopen_soon_after_a_long_constant_period():
    covered = compute_intervals(np.concatenate([NOISE[:1000], np.zeros(300_000), NOISE[:300]]))[2]
    assert covered[-270:].mean() > 0.8


def test_constant_nights_do_not_lower_daytime_coverage():
    working = np.arange(CASES) % 1440 < 480
    assert compute_intervals(NOISE * working)[2][working].mean() > 0.85
