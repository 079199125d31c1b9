"""Random series in the shapes that sensors, meters, markets and servers produce."""

from typing import Final, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from engine.jit.decorators import jit_entry_point

type Floats = NDArray[np.float64]

DAY: Final = 86400
PERIOD_SHARES: Final = {
    1: 0.05,
    60: 0.07,
    300: 0.14,
    600: 0.04,
    900: 0.06,
    1800: 0.14,
    3600: 0.33,
    3 * 3600: 0.02,
    DAY: 0.12,
    30 * DAY: 0.03,
}
"""The seconds between cases, and the share of the series that have them."""


class Series(NamedTuple):
    """`times` are NaN for a series without timestamps."""

    values: Floats
    times: Floats


def generate_series(random: Generator, length: int, period: int = 0) -> Series:
    """Return `length` cases of a kind that `random` chooses, `period` seconds apart if given."""
    has_period = period > 0
    period = period or int(random.choice(list(PERIOD_SHARES), p=list(PERIOD_SHARES.values())))
    has_gaps = random.random() < 0.12
    steps = 1 + has_gaps * (random.random(length) < 0.015) * random.geometric(0.4, length)
    indices = np.cumsum(steps) - steps[0]
    times = 1.7e9 // DAY * DAY + period * (random.integers(100_000) + np.arange(indices[-1] + 1.0))
    values = _generate_values(random, times, period)[indices]
    has_times = has_period or random.random() < 0.75
    return Series(values, times[indices] if has_times else np.full(length, np.nan))


def _generate_values(random: Generator, times: Floats, period: int) -> Floats:
    length = len(times)
    kind = random.random()
    if kind < 0.08:
        walk = _generate_innovations(random, length).cumsum()
        return walk if kind < 0.05 else np.exp(_sample_log_uniform(random, 0.005, 0.05) * walk)
    if kind < 0.14:
        return _generate_scheduled_job(random, length)
    values, is_seasonal = np.zeros(length), False
    if random.random() < (0.85 if period < DAY and length * period > 4 * DAY else 0.45):
        values, is_seasonal = _generate_calendar_cycle(random, times, period), True
    if random.random() < (0.06 if is_seasonal else 0.35):
        values, is_seasonal = values + _generate_machine_cycle(random, length), True
    if is_seasonal:
        if random.random() < 0.6:
            gain = _generate_autoregression(random, length, _sample_log_uniform(random, 8, 500))
            values = (values - values.min()) * np.exp(_sample_log_uniform(random, 0.02, 0.4) * gain)
        strength = _sample_log_uniform(random, 0.06, 2.5) * (0.1 if random.random() < 0.1 else 1)
        values = values + strength * _generate_aperiodic(random, length)
    else:
        values = _generate_aperiodic(random, length)
    return _apply_measurement(random, _standardize(values))


def _sample_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _standardize(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() + 1e-12)


def _smooth(values: Floats, time_constant: float) -> Floats:
    decay = np.exp(-1 / time_constant)
    smoothed = np.r_[values[0], (1 - decay) * values[1:]]
    _apply_feedback(smoothed, decay, 0.0)
    return smoothed


@jit_entry_point
def _apply_feedback(values: Floats, first: float, second: float) -> None:
    """Add to each of `values` the two results before it, times `first` and `second`."""
    for index in range(1, len(values)):
        values[index] += first * values[index - 1] + second * values[max(index - 2, 0)]


def _generate_innovations(random: Generator, length: int) -> Floats:
    """Return white noise that may have heavy tails and clustered volatility."""
    noise = random.standard_t(random.choice([3, 5, 30, 30]), length)
    if random.random() < 0.35:
        volatility = _smooth(random.normal(size=length + 300), random.uniform(5, 150))[300:]
        noise *= np.exp(random.uniform(0.2, 0.8) * _standardize(volatility))
    return noise


def _generate_autoregression(random: Generator, length: int, time_constant: float) -> Floats:
    """Return a mean-reverting process with unit variance, which may have momentum."""
    noise = np.r_[0.0, _generate_innovations(random, length + 499)]
    values = _smooth(noise, time_constant)
    if random.random() < 0.5:
        momentum = _smooth(values, min(_sample_log_uniform(random, 0.5, 60), time_constant))
        values = momentum + random.choice([0, _sample_log_uniform(random, 0.01, 0.3)]) * values
    return _standardize(values[500:])


def _generate_aperiodic(random: Generator, length: int) -> Floats:
    values = _generate_autoregression(random, length, _sample_log_uniform(random, 1, 1000))
    if random.random() < 0.6:
        slow = _generate_autoregression(random, length, _sample_log_uniform(random, 30, 3000))
        values += _sample_log_uniform(random, 0.3, 4) * slow
    if random.random() < 0.15:
        values += random.normal(0, 4) * np.arange(length) / 500
    if random.random() < 0.15:
        jumps = (random.random(length) < _sample_log_uniform(random, 0.001, 0.02)) * 1.0
        values += (
            _sample_log_uniform(random, 0.5, 8) * (jumps * random.normal(size=length)).cumsum()
        )
    if random.random() < 0.12:
        flips = random.random(length) < _sample_log_uniform(random, 0.003, 0.1)
        switch = _smooth(flips.cumsum() % 2 * 1.0, _sample_log_uniform(random, 0.1, 40))
        values += _sample_log_uniform(random, 1, 30) * random.choice([-1, 1]) * switch
    if random.random() < 0.07:
        radius, angle = 1 - _sample_log_uniform(random, 0.005, 0.3), random.uniform(0.1, 3)
        resonance = random.normal(size=length)
        _apply_feedback(resonance, 2 * radius * np.cos(angle), -(radius**2))
        values += _sample_log_uniform(random, 0.5, 5) * _standardize(resonance)
    return _standardize(values)


def _generate_shape(random: Generator, phases: Floats) -> Floats:
    """Return a random function of `phases`, with period 1 and unit variance."""
    grid, kind = np.arange(576) / 576, random.random()
    if kind < 0.45:
        harmonics = np.arange(1, random.integers(2, 14))[:, None]
        amplitudes = random.normal(size=harmonics.shape) / harmonics ** random.uniform(0.8, 2.5)
        angles = 2 * np.pi * (harmonics * grid + random.random(harmonics.shape))
        shape = (amplitudes * np.sin(angles)).sum(0)
    else:
        distances = np.abs((grid - random.random() + 0.5) % 1 - 0.5)
        edge = _sample_log_uniform(random, 0.004, 0.06)
        shape = random.uniform(0.3, 1) / (
            1 + np.exp((distances - random.uniform(0.1, 0.38)) / edge)
        )
        for _ in range(random.integers(4)):
            distances = np.abs((grid - random.random() + 0.5) % 1 - 0.5)
            width = _sample_log_uniform(random, 0.025, 0.15)
            shape += random.uniform(0.1, 1) * np.exp(-((distances / width) ** 2))
    return _standardize(shape)[(phases % 1 * 576 + 1e-6).astype(int) % 576]


def _generate_calendar_cycle(random: Generator, times: Floats, period: int) -> Floats:
    length, days = len(times), times / DAY
    if period > DAY:
        return _generate_shape(random, days / 360)
    if period == DAY:
        weights = random.permutation([1, random.choice([0, random.random()])])
        weekly = _standardize(random.normal(size=7))[days.astype(int) % 7]
        yearly = np.sin(2 * np.pi * days / 365.25) + 0.2 * _generate_shape(random, days / 365.25)
        return _standardize(weights[0] * weekly + weights[1] * yearly)
    values = _generate_shape(random, days)
    day_indices = (days + random.random()).astype(int)
    day_indices -= day_indices[0]
    if random.random() < 0.65:
        weekdays = (day_indices + random.integers(7)) % 7
        is_holiday = (random.random(day_indices[-1] + 1) < 0.02)[day_indices]
        day_types = np.r_[
            random.normal(0, 0.1, 4), random.uniform(0, 0.4), random.uniform(0.6, 1), 1
        ]
        mixture = _smooth(np.where(is_holiday, 1, day_types[weekdays]), 2000 / period)
        other = random.uniform(0.2, 1) * (values - values.min()) + values.min()
        other += random.uniform(0, 0.8) * _generate_shape(random, days)
        values = values + mixture * (other - values)
    for time_constant in (_sample_log_uniform(random, 0.3, 3), _sample_log_uniform(random, 5, 60)):
        drift = _generate_autoregression(random, length, time_constant * DAY / period)
        values += _sample_log_uniform(random, 0.01, 0.3) * drift * _generate_shape(random, days)
    return _standardize(values)


def _generate_machine_cycle(random: Generator, length: int) -> Floats:
    """Return a cycle that follows no calendar, whose length may be fractional or may wander."""
    season, kind = _sample_log_uniform(random, 2, 200), random.random()
    if kind < 0.35:
        pattern = random.normal(size=round(min(season, random.choice([12, 60]))))
        pattern = np.exp(2 * pattern) if random.random() < 0.4 else pattern
        return _standardize(np.resize(pattern, length))
    speeds = np.full(length, 1 / (round(season) if kind < 0.6 else season))
    if kind > 0.75:
        wander = _generate_autoregression(random, length, season)
        speeds *= np.exp(_sample_log_uniform(random, 0.01, 0.3) * wander)
    phases = speeds.cumsum()
    if random.random() < 0.4:
        peak = random.uniform(0.02, 0.98)
        return _standardize(np.interp(phases % 1, [0, peak, 1], [0, 1, 0]))
    return _generate_shape(random, phases)


def _generate_scheduled_job(random: Generator, length: int) -> Floats:
    """Return pulses that repeat exactly, far above the noise."""
    values = np.zeros(length)
    for _ in range(random.integers(1, 3)):
        season = random.choice([random.integers(2, 16), 12, random.integers(16, 100)])
        width = random.choice([1, 1, 2, random.integers(1, season)])
        is_on = (np.arange(length) + random.integers(season)) % season < width
        jitter = _sample_log_uniform(random, 0.003, 0.3) * random.normal(size=length)
        values += _sample_log_uniform(random, 0.1, 1) * is_on * np.exp(jitter)
    noise = _generate_innovations(random, length) + random.random() * _generate_aperiodic(
        random, length
    )
    values += random.choice([0, 1, 1, 1]) * _sample_log_uniform(random, 0.0003, 0.1) * noise
    is_spike = random.random(length) < random.choice([0, 0, 0.003, 0.02])
    return values + is_spike * random.exponential(size=length)


def _apply_measurement(random: Generator, values: Floats) -> Floats:
    """Return `values` with the skew, noise, spikes and resolution of a real instrument."""
    length, kind = len(values), random.random()
    if kind < 0.25:
        values = _standardize(np.exp(random.uniform(0.2, 0.9) * np.clip(values, -4, 4)))
    elif kind < 0.31:
        values = _standardize(np.maximum(values, np.quantile(values, random.uniform(0.1, 0.6))))
    kind, level = random.random(), _sample_log_uniform(random, 0.005, 2)
    height = values - values.min() + _sample_log_uniform(random, 0.03, 3)
    if kind < 0.5:
        values = values + level * _generate_innovations(random, length)
    elif kind < 0.7:
        values = height * np.exp(0.6 * level * random.normal(size=length))
    elif kind < 0.77:
        values = random.poisson(height * _sample_log_uniform(random, 0.3, 300)) * 1.0
    elif kind < 0.83:
        values = values + _sample_log_uniform(random, 1, 8) * random.gamma(
            random.uniform(0.7, 9), size=length
        )
    values = _standardize(values)
    if random.random() < 0.15:
        is_spike = random.random(length) < _sample_log_uniform(random, 0.002, 0.04)
        spikes = _smooth(
            is_spike * random.exponential(size=length), _sample_log_uniform(random, 0.1, 5)
        )
        values += random.choice([1, 1, 1, -1]) * _sample_log_uniform(random, 1, 8) * spikes
    if random.random() < 0.15:
        resolution = np.abs(np.diff(values)).mean() * _sample_log_uniform(random, 0.3, 5) + 1e-9
        values = np.round(values / resolution)
    return -values if random.random() < 0.1 else values
