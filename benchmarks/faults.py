"""Recall of injected sensor faults, beside other detectors: `python -m benchmarks.faults DIR`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.sets import parse_directory_argument, print_header, print_row, read_manifest
from engine.jit import Floats, Records, jit_kernel
from engine.monitoring.faults import RECOVERED_SHIFT
from engine.monitoring.field_monitor import (
    FIELD_MONITOR,
    update_field_monitor,
    update_target_monitor,
)
from engine.monitoring.patterns import TARGET_MONITOR

type Detector = Callable[[Floats, Floats], Any]
"""From values and times to whether each reading is in alarm."""

WARM_UP_LENGTH, FAULT_INDEX, TRIAL_LENGTH = 500, 2000, 2100
KS_WINDOW_LENGTH = 100
KS_CRITICAL_DISTANCE = 1.95 * np.sqrt(1 / KS_WINDOW_LENGTH + 1 / WARM_UP_LENGTH)
"""For a significance level of 0.001."""
FAULTS = ("spike", "step", "noise", "unit", "stuck")


@jit_kernel
def _update_monitor(
    monitors: Records, patterns: Records, values: Floats, times: Floats, is_target: bool, flags: Any
) -> None:
    for index in range(len(values)):
        if is_target:
            flags[index] = update_target_monitor(
                monitors[0], patterns[0], values[index], times[index]
            )
        else:
            flags[index] = update_field_monitor(monitors[0], values[index], times[index])


def run_streamer(values: Floats, times: Floats, is_target: bool) -> Any:
    """Return where a field monitor, of a target if `is_target`, raises an event."""
    monitors, patterns = np.zeros(1, FIELD_MONITOR), np.zeros(1, TARGET_MONITOR)
    flags = np.zeros(len(values), np.int64)
    _update_monitor(monitors, patterns, values, times, is_target, flags)
    return flags % (1 << RECOVERED_SHIFT) > 0


def run_adwin(values: Floats, _: Floats) -> Any:
    """Return where River's ADWIN detects a change in the standardized `values`."""
    from river.drift import ADWIN

    detector, alarms = ADWIN(), []
    for value in (values / values[:WARM_UP_LENGTH].std()).tolist():
        detector.update(value)
        alarms.append(detector.drift_detected)
    return np.array(alarms)


def run_half_space_trees(values: Floats, _: Floats) -> Any:
    """Return where River's Half-Space Trees score `values` above their running 0.999 quantile."""
    from river.anomaly import HalfSpaceTrees, QuantileFilter

    detector, alarms = QuantileFilter(HalfSpaceTrees(seed=0), 0.999, False), []
    warm_up = values[:WARM_UP_LENGTH]
    # The trees expect [0, 1]. The warm-up takes the middle third, which leaves room for faults.
    for value in ((values - warm_up.min()) / (3 * np.ptp(warm_up)) + 1 / 3).tolist():
        features = {"value": value}
        alarms.append(detector.classify(detector.score_one(features)))
        detector.learn_one(features)
    return np.array(alarms)


def run_kolmogorov_smirnov(values: Floats, _: Floats) -> Any:
    """Return the ends of the batches of `values` that differ from the warm-up."""
    alarms, reference = np.zeros(len(values), bool), np.sort(values[:WARM_UP_LENGTH])
    for end in range(WARM_UP_LENGTH + KS_WINDOW_LENGTH, len(values) + 1, KS_WINDOW_LENGTH):
        batch = np.sort(values[end - KS_WINDOW_LENGTH : end])
        points = np.concatenate([reference, batch])
        reference_cdf, batch_cdf = (
            np.searchsorted(sample, points, "right") / len(sample) for sample in (reference, batch)
        )
        alarms[end - 1] = np.abs(reference_cdf - batch_cdf).max() > KS_CRITICAL_DISTANCE
    return alarms


def inject_fault(fault: str, values: Floats, random: np.random.Generator) -> Floats:
    """Return a copy of `values` with `fault` from FAULT_INDEX on."""
    values, sign = values.copy(), random.choice([-1, 1])
    history, window = values[:FAULT_INDEX], values[FAULT_INDEX:]
    match fault:
        case "spike":
            window[0] += sign * 1.5 * np.ptp(history)
        case "step":
            window += sign * 3 * history.std()
        case "noise":
            window += random.normal(0, 5 * np.abs(np.diff(history)).mean(), len(window))
        case "unit":
            window[:] = 1.8 * window + 32
        case "stuck":
            window[:] = history[-1]
    return values


def build_trials(directory: Path, trial_count: int) -> list[tuple[str, Floats, Floats]]:
    """Return the fault, values and times of `trial_count` trials for each series and fault."""
    random, trials = np.random.default_rng(0), []
    for series in read_manifest(directory, "regression"):
        _, values, times = series.load()
        times = np.full(len(values), np.nan) if times is None else times
        for fault in FAULTS * trial_count:
            start = random.integers(len(values) - TRIAL_LENGTH)
            window = slice(start, start + TRIAL_LENGTH)
            trials.append((fault, inject_fault(fault, values[window], random), times[window]))
    return trials


@click.command()
@parse_directory_argument
@click.option("--trials", default=2, show_default=True, help="For each series and fault.")
@click.option("--river/--no-river", default=True)
def main(directory: Path, trials: int, river: bool) -> None:
    detectors: dict[str, Detector] = {
        "Streamer, as a target": partial(run_streamer, is_target=True),
        "Streamer, as an input": partial(run_streamer, is_target=False),
        "Kolmogorov-Smirnov": run_kolmogorov_smirnov,
    }
    if river:
        detectors |= {"ADWIN": run_adwin, "Half-Space Trees": run_half_space_trees}
    faults, value_rows, time_rows = zip(*build_trials(directory, trials), strict=True)
    print_header("detector", *FAULTS, "all", "events in 1,000 untouched readings")
    for name, detector in detectors.items():
        alarms = np.array(list(map(detector, value_rows, time_rows, strict=True)))
        # Consecutive alarms are one event.
        events = alarms & ~np.roll(alarms, 1, axis=1)
        is_found = events[:, FAULT_INDEX:].any(axis=1)
        recalls = [is_found[np.array(faults) == fault].mean() for fault in FAULTS]
        rate = 1000 * events[:, WARM_UP_LENGTH:FAULT_INDEX].mean()
        print_row(name, *(f"{recall:.0%}" for recall in (*recalls, is_found.mean())), f"{rate:.2f}")


if __name__ == "__main__":
    main()
