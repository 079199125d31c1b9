"""The error of six horizons from sampled origins, early and late in each series."""

import time
from pathlib import Path
from zlib import crc32

import numpy as np

from benchmarks.accuracy.path_peers import FORECASTERS, load_chronos
from benchmarks.sets import Series, geometric_mean, print_header, print_row
from engine.jit.decorators import Floats, Integers

HORIZONS = np.array([1, 2, 3, 6, 12, 24])
EARLY_COUNT, LATE_COUNT = 30, 50
PHASES = {"cases 20 to 500": slice(EARLY_COUNT), "after case 1,000": slice(EARLY_COUNT, None)}


def sample_origins(name: str, case_count: int) -> Integers:
    """Return sorted early and late origins, seeded by `name`, in a series of `case_count`."""
    random = np.random.default_rng(crc32(name.encode()))
    early = random.choice(np.arange(20, 500), EARLY_COUNT, replace=False)
    late = random.choice(np.arange(1000, case_count - HORIZONS[-1]), LATE_COUNT, replace=False)
    return np.sort(np.r_[early, late])


def run_forecaster(model: str, series: Series, cache: Path | None) -> tuple[Floats, float]:
    """Return the error of `model` on `series` over no-change's in each phase, and its CPU time.

    A peer's predictions are stored in the directory `cache`, if it is given.
    """
    _, y, times = series.load()
    origins = sample_origins(series.name, len(y))
    cache_path = cache / f"{series.name} {model}.npz" if cache and model != "auto" else None
    if cache_path and cache_path.exists():
        predictions, seconds = np.load(cache_path).values()
    else:
        if model == "Chronos-2":
            load_chronos()
        FORECASTERS[model](y[:200], times[:200], np.array([100]), HORIZONS)  # loads the code
        start = time.process_time()
        predictions = FORECASTERS[model](y, times, origins, HORIZONS)
        seconds = time.process_time() - start
        if cache_path:
            np.savez(cache_path, predictions, seconds)
    actual = y[origins[:, None] + HORIZONS]
    errors, no_change = np.abs(predictions - actual), np.abs(y[origins, None] - actual)
    ratios = [errors[rows].mean() / no_change[rows].mean() for rows in PHASES.values()]
    return np.array(ratios), float(seconds)


def report_paths(all_series: list[Series], models: tuple[str, ...], cache: Path | None) -> None:
    """Print the relative errors and the CPU times of `models` on `all_series`, with `cache`."""
    results = [[run_forecaster(model, series, cache) for model in models] for series in all_series]
    ratios = np.array([[ratio for ratio, _ in row] for row in results])
    for index, phase in enumerate(PHASES):
        print_header(phase, *models)
        for series, row in zip(all_series, ratios[..., index].tolist(), strict=True):
            print_row(series.name, *row)
        print_row("geometric mean", *map(geometric_mean, ratios[..., index].T))
    print_header("CPU seconds for all series", *models)
    seconds = np.array([[seconds for _, seconds in row] for row in results]).sum(0)
    print_row(f"{len(all_series) * (EARLY_COUNT + LATE_COUNT)} origins", *seconds.tolist())
