import numpy as np
import pytest

from benchmarks.drift import KINDS, detect_drift, measure_delay

LONGEST_DELAYS = {"Gaussian": 19, "Student t(3)": 39, "AR(1) 0.7": 39, "daily rhythm": 39}


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.mark.parametrize("kind", KINDS)
def test_stationary_errors_raise_under_one_event_in_100_000(random, kind):
    assert len(detect_drift(np.abs(KINDS[kind](random, 500_000)))) <= 2


@pytest.mark.parametrize(("kind", "longest"), LONGEST_DELAYS.items())
def test_a_tripled_error_is_caught_quickly(random, kind, longest):
    delays = [
        measure_delay(detect_drift, KINDS[kind](random, 5000), np.full(500, 3.0)) for _ in range(60)
    ]
    assert np.median(delays) <= longest


@pytest.mark.parametrize("kind", LONGEST_DELAYS)
def test_a_slow_rise_is_caught_before_it_ends(random, kind):
    assert (
        measure_delay(detect_drift, KINDS[kind](random, 25_000), np.linspace(1, 3, 20_000)) < 12_000
    )


def test_each_new_level_is_one_event(random):
    events = detect_drift(np.abs(random.standard_normal(30_000)) * np.repeat([1, 4, 16], 10_000))
    assert (events // 100).tolist() == [100, 200]


@pytest.mark.parametrize("unit", [2.0**-100, 2.0**330])
def test_units_do_not_matter(random, unit):
    errors = np.abs(random.standard_normal(6000)) * np.repeat([1, 3], 3000)
    assert detect_drift(errors * unit).tolist() == detect_drift(errors).tolist() != []


def test_learning_ties_and_single_spikes_are_not_drift(random):
    errors, cases = np.abs(random.standard_normal(50_000)), np.arange(50_000)
    assert not len(detect_drift(errors * (1 + 50 / np.sqrt(1 + cases))))
    assert not len(detect_drift(np.zeros(50_000)))
    assert not len(detect_drift(1 + 1e-9 * cases))
    assert not len(detect_drift(errors + 65535 * (cases % 1000 == 999), period=np.nan))


@pytest.mark.parametrize(("before", "after"), [(0.0, 0.3), (0.01, 0.1), (0.1, 0.3)])
def test_a_rising_error_rate_is_drift(random, before, after):
    wrong = random.random(12_000) < np.repeat([before, after], [10_000, 2000])
    assert 10_000 <= detect_drift(wrong.astype(float))[0] < 11_000


def test_overlapping_forecasts_are_allowed_for(random):
    walk = random.standard_normal(100_024).cumsum()
    errors = np.abs(walk[24:] - walk[:-24]) * np.repeat([1, 3], [90_000, 10_000])
    assert 90_000 <= detect_drift(errors, horizon=24)[0] < 91_000
