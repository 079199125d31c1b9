"""Slow faults in a field that the other fields predict."""

import numpy as np
import pytest

from engine.jit import jit_kernel
from engine.monitoring.cross_field_monitor import CROSS_FIELD_MONITOR, update_cross_field_monitor
from engine.monitoring.faults import DRIFT, RECOVERED_SHIFT

RAMP = np.linspace(0, 1, 3000)


@jit_kernel
def update_monitor(monitors, rows, flags, fields):
    for index in range(len(rows)):
        flags[index] = update_cross_field_monitor(monitors[0], rows[index], float(index))
        fields[index] = monitors[0].field_index


def run_monitor(rows):
    """Return the monitor, and the flags and field index of each event."""
    monitors = np.zeros(1, CROSS_FIELD_MONITOR)
    flags, fields = np.zeros((2, len(rows)), np.int64)
    update_monitor(monitors, rows, flags, fields)
    return monitors[0], [(flags[index], fields[index]) for index in np.flatnonzero(flags)]


def generate_rows(length, field_count, seed=0):
    random = np.random.default_rng(seed)
    factor = 0.44 * np.convolve(random.standard_normal(length), 0.9 ** np.arange(100))[:length]
    noise = 0.25 * random.standard_normal((length, field_count))
    scales = 10.0 ** random.integers(-3, 4, field_count)
    return scales * (50 + np.outer(factor, random.uniform(0.5, 1, field_count)) + noise)


@pytest.mark.parametrize("field_count", [2, 4, 9, 20])
@pytest.mark.parametrize("history_length", [2000, 7000])
def test_ramp_is_found_on_its_field_before_its_end(history_length, field_count):
    rows = generate_rows(history_length + 3000, field_count)
    mean, deviation = rows[:, 1].mean(), rows[:, 1].std()
    rows[history_length:, 1] += 3 * deviation * RAMP
    monitor, events = run_monitor(rows)
    assert events == [(DRIFT, 1)]
    fault = monitor["tests"][1]["fault"]
    assert fault["is_active"]
    assert history_length <= fault["start_index"] < history_length + 1000
    assert fault["expected"] == pytest.approx(mean, abs=deviation)
    assert fault["observed"] > fault["expected"] + deviation / 2


def test_fading_gain_is_found_on_its_field():
    rows = generate_rows(7000, 5)
    rows[4000:, 3] -= 0.9 * RAMP * (rows[4000:, 3] - rows[:, 3].mean())
    assert run_monitor(rows)[1] == [(DRIFT, 3)]


def test_faulty_field_neither_hides_another_nor_holds_after_repair():
    rows = generate_rows(12_000, 5)
    deviations = rows.std(axis=0)
    rows[3000:9000, 0] += 3 * deviations[0] * np.r_[RAMP, np.ones(3000)]
    rows[5500:8500, 2] -= 3 * deviations[2] * RAMP
    recovered = DRIFT << RECOVERED_SHIFT
    assert run_monitor(rows)[1] == [(DRIFT, 0), (DRIFT, 2), (recovered, 2), (recovered, 0)]


def test_lasting_offset_becomes_the_new_normal():
    rows = generate_rows(25_000, 4)
    rows[3000:, 2] += 3 * rows[:, 2].std()
    monitor, events = run_monitor(rows)
    assert events == [(DRIFT, 2), (DRIFT << RECOVERED_SHIFT, 2)]
    assert monitor["tests"][2]["fault"]["is_new_normal"]


def test_shared_ramp_and_irregular_fields_are_quiet():
    rows = generate_rows(100_000, 7)
    rows[:, 1] = 2 * rows[:, 0]
    rows[:, 2] = 5.0
    rows[:, 3] = np.nan
    rows[50_000:, 4] = np.nan
    rows[30_000, 5] = 1e50
    rows[60_000:] += 2 * rows[:20_000].std(axis=0) * np.linspace(0, 1, 40_000)[:, None]
    assert run_monitor(rows)[1] == []
