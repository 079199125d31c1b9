"""Robustness on synthetic feeds: noise, spikes, extreme units and repeated regime changes."""

from typing import Any

import numpy as np
from numba import njit
from numpy.random import Generator

from benchmarks.sets import Series, geometric_mean, print_header, print_row
from engine.execution.model import Model
from engine.execution.snapshot import collect_metrics
from engine.jit.decorators import Floats
from engine.models.config import ModelConfig
from streamer import Forecaster

RECOVERY_CASES = 500
REGIME_CASES = 5000
WINDOWS = ((100, REGIME_CASES), (100, 1000), (1000, REGIME_CASES))


def report_random_walks() -> None:
    """Print the range of the relative MAE on random walks, where 1 is optimal."""
    print_header("random walk of 20,000 cases", "lowest", "highest")
    for horizon in (1, 6):
        scores = []
        for seed in range(10):
            model = Forecaster(horizon=horizon)
            model.learn_many(None, np.random.default_rng(seed).normal(size=20_000).cumsum())
            scores.append(model.summary()["relative_mae"])
        print_row(f"horizon {horizon}, 10 seeds", min(scores), max(scores))


def report_disturbances(sets: list[Series]) -> None:
    """Print how much a spike, a scale or an offset increases the error on `sets`."""

    def add_spike(y: Floats, case: int) -> Floats:
        return np.where(np.arange(len(y)) == case, 65535.0, y)

    print_header("disturbance", "error over the clean run's, geometric mean", "worst")
    for name, case, disturb, unit in (
        ("65535 as the first value", 0, lambda y: add_spike(y, 0), 1),
        ("65535 at case 1,000", 1000, lambda y: add_spike(y, 1000), 1),
        ("units times 1e-9", 0, lambda y: y * 1e-9, 1e-9),
        ("an offset of 1e9", 0, lambda y: y + 1e9, 1),
    ):
        error_ratios = []
        for inputs, y, times in (series.load() for series in sets):
            errors = [
                abs(Forecaster(horizon=1).learn_many(inputs, values, times).prediction - values)
                for values in (y, disturb(y))
            ]
            clean, disturbed = (error[case + RECOVERY_CASES :].mean() for error in errors)
            error_ratios.append(disturbed / unit / clean)
        print_row(name, geometric_mean(error_ratios), max(error_ratios))


@njit
def _simulate_system(drive: Floats, first: float, second: float, nonlinearity: float) -> Floats:
    y = np.zeros(len(drive))
    for t in range(2, len(y)):
        y[t] = (
            first * y[t - 1] + second * y[t - 2] + nonlinearity * np.tanh(abs(y[t - 1])) + drive[t]
        )
    return y


def generate_regime(random: Generator) -> tuple[Floats, Floats]:
    """Return inputs and target of a nonlinear seasonal AR(2) system sampled by `random`."""
    inputs = random.normal(size=(REGIME_CASES, 3))
    earlier = np.roll(inputs, 1, axis=0)
    drive = np.tanh(earlier @ random.normal(size=(3, 4))) @ random.normal(size=4)
    drive += random.uniform(0, 2) * np.sin(np.arange(REGIME_CASES) / random.uniform(2, 15))
    drive += 0.5 * random.normal(size=REGIME_CASES)
    radius, angle = random.uniform(0.5, 0.95), random.uniform(0.1, 2.5)
    y = _simulate_system(drive, 2 * radius * np.cos(angle), -(radius**2), random.uniform(-1, 1))
    return inputs, y * 10 ** random.uniform(-0.5, 0.5) + random.uniform(-20, 20)


def report_plasticity(cases: int, trials: int) -> None:
    """Compare a model trained on `cases` cases with a new model, on `trials` new regimes."""
    spans = (f"cases {start:,} to {end:,}" for start, end in WINDOWS)
    print_header(
        f"aged over fresh, after {cases:,} cases", *spans, "saturation", "reinits", "restarts"
    )
    settings: dict[str, dict[str, Any]] = {
        "defaults": {},
        "no decay": {"weight_decay": 0.0},
        "no decay, no reinitialisation": {"weight_decay": 0.0, "without": ("reinit",)},
    }
    for name, options in settings.items():
        aged, random = Model(ModelConfig(**options)), np.random.default_rng(0)
        forecaster = Forecaster.around(aged)
        for _ in range(cases // REGIME_CASES):
            forecaster.learn_many(*generate_regime(random))
        ratios = []
        for inputs, y in (generate_regime(random) for _ in range(trials)):
            pair = Forecaster.load(forecaster.dump()), Forecaster(horizon=1)
            old, new = (abs(model.learn_many(inputs, y).prediction - y) for model in pair)
            ratios.append([old[start:end].mean() / new[start:end].mean() for start, end in WINDOWS])
        (health,) = collect_metrics([aged])
        counts = health["reinits"], aged.arrays["regressor"]["regime"]["restart_count"][0]
        means = map(geometric_mean, np.transpose(ratios))
        print_row(name, *means, float(health["saturation"][0]), *(f"{count:,}" for count in counts))
