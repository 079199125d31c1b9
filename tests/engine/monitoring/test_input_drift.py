import numpy as np
import pytest

from engine.jit.decorators import jit_kernel
from engine.monitoring.input_drift import INPUT_DRIFT, has_drifted, update_input_drift

CASES = 10_000
NOISE = np.random.default_rng(0).standard_normal(CASES)
LATE = np.arange(CASES) >= 6000
INPUTS = {
    "noise": NOISE,
    "walk": NOISE.cumsum(),
    "cycle": 3 * np.sin(2 * np.pi * np.arange(CASES) / 288) + 0.3 * NOISE,
    "huge": 1e100 * NOISE,
}


@jit_kernel
def run_detector(state, values, out):
    for case in range(len(values)):
        update_input_drift(state[0], values[case])
        out[case] = has_drifted(state[0])


def detect_drift(values):
    out = np.zeros(len(values), bool)
    run_detector(np.zeros(1, INPUT_DRIFT), values, out)
    return out


@pytest.mark.parametrize("values", [*INPUTS.values(), np.full(CASES, 0.1), np.arange(1e4)])
def test_an_input_with_stable_statistics_has_not_drifted(values):
    assert detect_drift(values).mean() < 0.01


@pytest.mark.parametrize("kind", INPUTS)
def test_a_shift_shows_at_once_and_is_remembered(kind):
    values = INPUTS[kind]
    flagged = detect_drift(values + LATE * 5 * values.std())
    assert flagged[6004:6048].all() and flagged[6100:6500].all()


def test_a_step_within_a_smooth_inputs_range_shows_for_as_long_as_drift_takes():
    cycle = np.sin(2 * np.pi * np.arange(CASES) / 288) + 0.01 * NOISE
    assert detect_drift(cycle + LATE * 0.5)[6004:6048].all()


@pytest.mark.parametrize("kind", INPUTS)
def test_a_wider_spread_is_drift(kind):
    values = INPUTS[kind]
    assert detect_drift(np.where(LATE, values[6000] + 4 * (values - values[6000]), values))[6030]


def test_a_slow_trend_is_drift():
    assert detect_drift(NOISE + np.maximum(np.arange(CASES) - 6000, 0) / 1000)[6000:].any()


def test_a_single_spike_is_soon_forgotten():
    values = NOISE.copy()
    values[6001] = 65535
    assert not detect_drift(values)[6060:6500].any()
