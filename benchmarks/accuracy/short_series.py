"""Short hourly series without timestamps. Their formulas are not among the gate's training data."""

import numpy as np
from numpy.random import Generator

from benchmarks.accuracy.path_peers import FORECASTERS
from benchmarks.sets import print_header, print_row
from engine.jit.decorators import Floats

HORIZONS = np.arange(1, 49)
LENGTH = 760
SERIES_COUNT = 10
HOURS = np.arange(LENGTH)


def generate_wander(random: Generator, memory: int) -> Floats:
    """Return a smooth process of unit variance that forgets after about `memory` cases."""
    kernel = np.hanning(2 * memory + 1)
    noise = random.normal(size=LENGTH + 2 * memory)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def generate_peak(hour: float, sharpness: float) -> Floats:
    """Return a daily peak of height 1 at `hour`, which narrows with `sharpness`."""
    return np.exp(sharpness * (np.cos(2 * np.pi * (HOURS - hour) / 24) - 1))


def generate_load(random: Generator) -> Floats:
    """A daily season times a weekly one times a level."""
    daily = 1 + generate_peak(random.uniform(7, 12), 3) + generate_peak(random.uniform(17, 21), 5)
    weekly = np.r_[random.uniform(0.95, 1.05, 5), random.uniform(0.6, 0.9, 2)][HOURS // 24 % 7]
    noise = 0.05 * generate_wander(random, 80) + 0.025 * generate_wander(random, 3)
    return daily * weekly * np.exp(noise + 0.01 * random.normal(size=LENGTH))


def generate_traffic(random: Generator) -> Floats:
    """Counts with two rush hours on working days, and one peak on the others."""
    working = generate_peak(8, 12) + random.uniform(0.6, 1.4) * generate_peak(17, 6)
    rate = 0.03 + np.where(HOURS // 24 % 7 < 5, working, 0.6 * generate_peak(14, 2))
    rate *= random.uniform(50, 500) * np.exp(0.12 * generate_wander(random, 12))
    return random.poisson(rate).astype(float)


def generate_temperature(random: Generator) -> Floats:
    """A nearly exact daily season on a slow trend, rounded to one decimal."""
    season = (7 + 0.2 * generate_wander(random, 400)) * generate_peak(15, random.uniform(0.7, 2))
    return np.round(15 + random.normal(0, 0.003) * HOURS + season + generate_wander(random, 400), 1)


def generate_job(random: Generator) -> Floats:
    """A quiet server with one scheduled job."""
    season = random.integers(5, 25)
    job = random.uniform(10, 100) * ((HOURS + random.integers(season)) % season == 0)
    return 2 + job * random.normal(1, 0.03, LENGTH) + 0.1 * random.exponential(size=LENGTH)


FAMILIES = {
    "load": generate_load,
    "traffic": generate_traffic,
    "temperature": generate_temperature,
    "scheduled job": generate_job,
}


def report_short_series(models: tuple[str, ...]) -> None:
    """Print the mean error of `models` over no-change's, from an early and a late origin."""
    random, times = np.random.default_rng(0), 3600.0 * HOURS
    print_header("series", "origin", *models)
    for name, generate in FAMILIES.items():
        ratios = np.zeros((2, len(models), SERIES_COUNT))
        for index in range(SERIES_COUNT):
            y, origins = generate(random), np.array([100, 680]) + random.integers(24)
            actual = y[origins[:, None] + HORIZONS]
            for column, model in enumerate(models):
                # Seasonal naive and LightGBM are told that the series is hourly.
                known_times = None if model == "auto" else times
                errors = FORECASTERS[model](y, known_times, origins, HORIZONS) - actual
                no_change = np.abs(y[origins, None] - actual).mean(1)
                ratios[:, column, index] = np.abs(errors).mean(1) / no_change
        for label, rows in zip(("about 110", "about 690"), ratios, strict=True):
            print_row(name, label, *rows.mean(1).tolist())
