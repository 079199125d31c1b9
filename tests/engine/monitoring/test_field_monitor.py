"""Each fault of a numeric field gives one event of the right kind, and its habits give none."""

from dataclasses import dataclass

import numpy as np
import pytest

from engine.jit import jit_kernel
from engine.monitoring.faults import (
    ANOMALY,
    DRIFT,
    MISSING,
    RECOVERED_SHIFT,
    STATISTIC_NAMES,
    STUCK,
)
from engine.monitoring.field_monitor import (
    FIELD_MONITOR,
    update_field_monitor,
    update_target_monitor,
)
from engine.monitoring.patterns import TARGET_MONITOR

START_TIME, PERIOD_SECONDS, DAY_LENGTH = 1.7e9, 300.0, 288
both_roles = pytest.mark.parametrize("is_target", [False, True], ids=["input", "target"])


@jit_kernel
def update_monitor(monitors, patterns, values, times, is_target, flags, scores):
    for index in range(len(values)):
        if is_target:
            flags[index] = update_target_monitor(
                monitors[0], patterns[0], values[index], times[index]
            )
        else:
            flags[index] = update_field_monitor(monitors[0], values[index], times[index])
        scores[index] = monitors[0].score


@dataclass
class Result:
    monitor: np.void
    flags: np.ndarray
    scores: np.ndarray

    def list_flags(self, start=0):
        return [int(flags) for flags in self.flags[start:] if flags]

    def find_indices(self, flag):
        return np.flatnonzero(self.flags & flag).tolist()

    def count_events(self, start):
        return np.count_nonzero(self.flags[start:] % (1 << RECOVERED_SHIFT))


def run_monitor(values, is_target=False, period_seconds=PERIOD_SECONDS):
    monitors, patterns = np.zeros(1, FIELD_MONITOR), np.zeros(1, TARGET_MONITOR)
    times = START_TIME + period_seconds * np.arange(len(values))
    flags, scores = np.zeros(len(values), np.int64), np.zeros(len(values))
    update_monitor(monitors, patterns, np.array(values, float), times, is_target, flags, scores)
    return Result(monitors[0], flags, scores)


def generate_noise(length, seed=0):
    return 20 + np.random.default_rng(seed).standard_normal(length)


def generate_daily(length, seed=0):
    return generate_noise(length, seed) + 8 * np.sin(2 * np.pi * np.arange(length) / DAY_LENGTH)


def test_records_fit_their_budgets():
    assert FIELD_MONITOR.itemsize <= 1536
    assert TARGET_MONITOR.itemsize <= 8192


@both_roles
def test_spike_is_one_anomaly_that_explains_itself(is_target):
    values = generate_noise(13_000)
    values[12_000] = 500
    result = run_monitor(values, is_target)
    assert result.list_flags(12_000) == [ANOMALY]
    assert result.find_indices(ANOMALY)[-1] <= (12_000 if is_target else 12_010)
    assert result.scores[12_000] > 1 > result.scores[11_000:12_000].max()
    anomaly = result.monitor["episode"]["anomaly"]
    assert STATISTIC_NAMES[anomaly["statistic"]] == "value"
    assert (anomaly["start_index"], anomaly["observed"]) == (12_000, 500)
    assert anomaly["start_time"] == START_TIME + 12_000 * PERIOD_SECONDS
    assert anomaly["expected"] == pytest.approx(20, abs=0.5)


@both_roles
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("generate", [generate_noise, generate_daily])
@pytest.mark.parametrize("fault", ["unit", "step", "noise"])
def test_lasting_change_is_one_event_that_holds_until_recovery(fault, generate, seed, is_target):
    values = generate(15_000, seed)
    window = values[12_000:14_000]
    values[12_000:14_000] = {
        "unit": 1.8 * window + 32,
        "step": window + 3 * values.std(),
        "noise": window + 6 * (generate_noise(2000, 99) - 20),
    }[fault]
    drift = run_monitor(values[:14_000], is_target).monitor["episode"]["drift"]
    assert drift["is_active"]
    assert drift["start_index"] == pytest.approx(12_000, abs=20)
    result = run_monitor(values, is_target)
    kind = ANOMALY if is_target else DRIFT
    expected = [kind, DRIFT << RECOVERED_SHIFT]
    if (fault, generate, is_target) == ("step", generate_daily, False):
        # This step lands within the daily range, and leaves it only as the cycle rises.
        expected.insert(0, ANOMALY)
    assert result.list_flags(12_000) == expected
    assert result.flags[12_000:12_050].any()
    assert 14_000 < result.find_indices(DRIFT << RECOVERED_SHIFT)[-1] < 14_400


def test_small_shift_is_found_by_the_long_mean():
    values = generate_noise(7000)
    values[6000:] += 0.5
    assert run_monitor(values).monitor["episode"]["drift"]["is_active"]


@both_roles
def test_lasting_change_becomes_the_new_normal(is_target):
    values = generate_noise(16_000)
    values[4000:] += 30
    result = run_monitor(values, is_target)
    assert result.list_flags(4000) == [ANOMALY if is_target else DRIFT, DRIFT << RECOVERED_SHIFT]
    assert result.monitor["episode"]["drift"]["is_new_normal"]


@both_roles
def test_fault_does_not_hide_the_next(is_target):
    values = generate_noise(8000)
    values[[3000, 3500, 4000]] = 5000, 500, 50
    values[5000:] += 40
    values[6000] += 100
    result = run_monitor(values, is_target)
    for start in (3000, 3500, 4000, 5000, 6000):
        assert result.flags[start : start + 50].any()


@both_roles
@pytest.mark.parametrize("frozen_value", [22.5, 0.0])
def test_frozen_readings_are_stuck_until_they_change(frozen_value, is_target):
    values = generate_noise(8000)
    values[3000:6000] = values[7000:7200] = frozen_value
    result = run_monitor(values, is_target)
    first_index, second_index = result.find_indices(STUCK)
    assert first_index < 3020 and second_index < 7100
    assert result.find_indices(STUCK << RECOVERED_SHIFT) == [6000, 7200]
    assert result.monitor["stuck"]["fault"]["start_index"] == 7000
    if frozen_value or not is_target:
        assert result.count_events(3000) == 2


@pytest.mark.parametrize("reading_count", [0, 1, 5, 3000])
def test_field_that_turns_null_is_missing(reading_count):
    values = generate_noise(reading_count + 600)
    values[reading_count:-100] = np.nan
    result = run_monitor(values)
    assert result.list_flags(reading_count) == [MISSING, MISSING << RECOVERED_SHIFT]
    assert result.find_indices(MISSING)[0] < reading_count + (100 if reading_count else 150)
    assert result.monitor["missing"]["fault"]["start_index"] == reading_count


def test_sparse_field_is_missing_only_after_its_usual_gap():
    values = generate_noise(30_000)
    values[np.random.default_rng(1).random(30_000) > 0.1] = np.nan
    values[25_000:] = np.nan
    (index,) = run_monitor(values).find_indices(MISSING)
    assert 25_000 < index < 25_300


def test_nightly_idle_spell_is_learned_and_a_frozen_day_is_not():
    values = generate_noise(20 * DAY_LENGTH)
    values[np.arange(len(values)) % DAY_LENGTH >= 170] = 0.0
    start = 15 * DAY_LENGTH + 20
    values[start : start + 60] = 20.0
    indices = run_monitor(values).find_indices(STUCK)
    assert [index for index in indices if index > 2 * DAY_LENGTH] == [start + 16]


@both_roles
def test_running_total_is_monitored_by_its_increments(is_target):
    increments = generate_noise(8000)
    increments[7000:] *= 3
    values = np.cumsum(increments)
    values[5000:] -= values[5000]
    result = run_monitor(values, is_target)
    assert result.monitor["is_total"]
    assert not result.flags[4000:7000].any()
    assert result.flags[7000:7100].any()


def test_constant_field_is_quiet_until_it_jumps():
    values = np.full(3000, 7.0)
    values[2000] = 9.0
    result = run_monitor(values)
    assert result.list_flags() == [ANOMALY]
    assert result.scores[2000] > 1


def test_target_that_skips_its_daily_cycle_is_an_anomaly():
    values = generate_daily(12 * DAY_LENGTH)
    values[-DAY_LENGTH:] = generate_noise(DAY_LENGTH, seed=1)
    assert ANOMALY in run_monitor(values, is_target=True).list_flags(11 * DAY_LENGTH)


def generate_stationary(kind, random, length):
    noise, index = random.standard_normal(length), np.arange(length)
    daily = np.sin(2 * np.pi * index / DAY_LENGTH)
    return {
        "gaussian": noise,
        "heavy_tailed": random.standard_t(3, length),
        "autocorrelated": np.convolve(noise, 0.95 ** np.arange(200))[:length],
        "daily": noise + 5 * daily,
        "weekly": noise + 5 * daily - 6 * (index // DAY_LENGTH % 7 >= 5),
        "mostly_zero": (random.random(length) < 0.05) * random.exponential(1, length),
        "coarse": np.round(3 * daily + 0.1 * noise),
    }[kind]


@both_roles
@pytest.mark.parametrize(
    "kind",
    ["gaussian", "heavy_tailed", "autocorrelated", "daily", "weekly", "mostly_zero", "coarse"],
)
def test_stationary_feed_has_under_one_event_in_20_000_readings(kind, is_target):
    random = np.random.default_rng(0)
    feeds = [generate_stationary(kind, random, 30_000) for _ in range(8)]
    assert sum(run_monitor(values, is_target).count_events(10_000) for values in feeds) < 8


@both_roles
def test_events_do_not_depend_on_units_or_on_later_readings(is_target):
    values = generate_daily(4000)
    values[3000:] += 40
    expected = run_monitor(values, is_target).flags
    assert expected.any()
    assert (run_monitor(1e-6 * values + 1e3, is_target).flags == expected).all()
    assert (run_monitor(values[:3050], is_target).flags == expected[:3050]).all()


@both_roles
def test_extreme_values_and_absent_times_leave_the_monitor_working(is_target):
    values = generate_noise(5000)
    values[[2000, 2500, 2600, 4000]] = 1e99, np.inf, -1e300, 500
    result = run_monitor(values, is_target, period_seconds=np.nan)
    assert np.isfinite(result.scores).all()
    assert result.list_flags(3500) == [ANOMALY]
