"""New values, shifted frequencies and missing readings of a class or text field."""

import numpy as np
import pytest

from engine.jit import jit_kernel
from engine.monitoring.category_monitor import CATEGORY_MONITOR, update_category_monitor
from engine.monitoring.faults import ANOMALY, DRIFT, MISSING, RECOVERED_SHIFT

ABSENT = -1
FREQUENCIES = [0.7, 0.25, 0.05]


@jit_kernel
def update_monitor(monitors, keys, flags):
    for index in range(len(keys)):
        key = keys[index]
        flags[index] = update_category_monitor(monitors[0], key, key != ABSENT, float(index))


def run_monitor(keys):
    """Return the monitor, and the flags by index."""
    monitors, flags = np.zeros(1, CATEGORY_MONITOR), np.zeros(len(keys), np.int64)
    update_monitor(monitors, keys.astype(np.int64), flags)
    return monitors[0], {int(index): int(flags[index]) for index in np.flatnonzero(flags)}


def sample_keys(length, frequencies=FREQUENCIES, seed=0):
    return np.random.default_rng(seed).choice(len(frequencies), length, p=frequencies)


def test_new_value_is_one_anomaly():
    keys = sample_keys(4000)
    keys[[3000, 3500]] = 77
    monitor, events = run_monitor(keys)
    assert events == {3000: ANOMALY}
    assert monitor["anomaly_key"] == 77


@pytest.mark.parametrize(
    ("frequencies", "top_key", "max_delay"), [([0.2, 0.3, 0.5], 2, 100), ([0.4, 0.5, 0.1], 1, 500)]
)
def test_shifted_frequencies_hold_until_they_return(frequencies, top_key, max_delay):
    keys = sample_keys(7000)
    keys[3000:5000] = sample_keys(2000, frequencies, seed=1)
    monitor, events = run_monitor(keys)
    assert list(events.values()) == [DRIFT, DRIFT << RECOVERED_SHIFT]
    drift_index, recovery_index = events
    assert 3000 < drift_index < 3000 + max_delay
    assert 5000 < recovery_index < 5800
    assert monitor["drift_key"] == top_key
    assert monitor["drift"]["expected"] == pytest.approx(FREQUENCIES[top_key], abs=0.05)
    assert monitor["drift"]["observed"] > FREQUENCIES[top_key] + 0.1


def test_lasting_shift_becomes_the_new_normal():
    keys = np.r_[sample_keys(3000), sample_keys(12_000, [0.2, 0.3, 0.5], seed=1)]
    monitor, events = run_monitor(keys)
    assert list(events.values()) == [DRIFT, DRIFT << RECOVERED_SHIFT]
    assert monitor["drift"]["is_new_normal"]


def test_absent_values_are_missing():
    keys = sample_keys(2000)
    keys[1000:1500] = ABSENT
    assert run_monitor(keys)[1] == {1016: MISSING, 1500: MISSING << RECOVERED_SHIFT}


@pytest.mark.parametrize("kind", ["classes", "ids", "free_text", "shifts"])
def test_stationary_values_are_quiet(kind):
    keys = {
        "classes": sample_keys(50_000),
        "ids": np.arange(50_000),
        "free_text": np.random.default_rng(0).zipf(1.5, 50_000),
        "shifts": np.arange(50_000) % 288 // 96,
    }[kind]
    assert run_monitor(keys)[1] == {}
