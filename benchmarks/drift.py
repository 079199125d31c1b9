"""False drift events and delays, beside River's detectors: `python -m benchmarks.drift`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
from numpy.random import Generator

from engine.evaluation.error_drift import DRIFT_DETECTOR, update_drift_detector
from engine.jit.decorators import Floats, Records, jit_kernel

Detector = Callable[[Floats], Any]
"""From absolute errors to the cases at which there were events."""
PERIOD = 300.0
"""Seconds between cases."""


def sample_autoregressive(random: Generator, cases: int, memory: float) -> Floats:
    return np.convolve(random.standard_normal(cases), memory ** np.arange(200))[:cases]


def sample_daily(random: Generator, cases: int) -> Floats:
    angles = 2 * np.pi * (np.arange(cases) * PERIOD / 86_400 + random.random())
    return random.standard_normal(cases) * (1 + 0.6 * np.sin(angles))


def sample_bursty(random: Generator, cases: int) -> Floats:
    return random.standard_normal(cases) * np.exp(0.1 * sample_autoregressive(random, cases, 0.95))


KINDS: dict[str, Callable[[Generator, int], Floats]] = {
    "Gaussian": lambda random, cases: random.standard_normal(cases),
    "Student t(3)": lambda random, cases: random.standard_t(3, cases),
    "AR(1) 0.7": partial(sample_autoregressive, memory=0.7),
    "daily rhythm": sample_daily,
    "AR(1) 0.95": partial(sample_autoregressive, memory=0.95),
    "Cauchy": lambda random, cases: random.standard_cauchy(cases),
    "uniform": lambda random, cases: random.random(cases),
    "whole numbers, mostly 0": lambda random, cases: random.poisson(0.3, cases).astype(float),
    "bursts of volatility": sample_bursty,
}


@jit_kernel
def _run_detector(state: Records, errors: Floats, period: float, horizon: int, out: Any) -> None:
    for case in range(len(errors)):
        out[case] = update_drift_detector(state[0], errors[case], case * period, horizon)


def detect_drift(errors: Floats, period: float = PERIOD, horizon: int = 1) -> Any:
    out = np.zeros(len(errors), bool)
    _run_detector(np.zeros(1, DRIFT_DETECTOR), errors, period, horizon, out)
    return np.flatnonzero(out)


def detect_with_river(name: str, errors: Floats) -> Any:
    import river.drift

    detector = getattr(river.drift, name)()
    events = []
    for case, error in enumerate(errors.tolist()):
        detector.update(error)
        if detector.drift_detected:
            events.append(case)
    return np.array(events)


def measure_delay(detector: Detector, errors: Floats, growth: Floats) -> float:
    """Cases from the start of `growth`, which multiplies the last errors, to the next event."""
    start = len(errors) - len(growth)
    events = detector(np.abs(errors) * np.concatenate([np.ones(start), growth]))
    return float(min(events[events >= start] - start + 1, default=np.inf))


def measure_detector(detector: Detector, kind: str, feeds: int) -> str:
    random, draw = np.random.default_rng(0), KINDS[kind]
    false_alarms = np.mean([len(detector(np.abs(draw(random, 100_000)))) for _ in range(feeds)])
    sudden = [
        measure_delay(detector, draw(random, int(random.integers(6000, 7000))), np.full(1000, 3.0))
        for _ in range(10 * feeds)
    ]
    slow = [
        measure_delay(detector, draw(random, 25_000), np.linspace(1, 3, 20_000))
        for _ in range(feeds)
    ]
    return f"{false_alarms:.2f}, {np.median(sudden):,.0f}, {np.mean(np.isfinite(slow)):.0%}"


@click.command()
@click.option("--feeds", default=100, show_default=True, help="River's get a twentieth as many.")
@click.option("--river/--no-river", default=True)
def main(feeds: int, river: bool) -> None:
    detectors: dict[str, tuple[Detector, int]] = {"Streamer": (detect_drift, feeds)}
    for name in ("ADWIN", "PageHinkley") if river else ():
        detectors[name] = partial(detect_with_river, name), max(feeds // 20, 1)
    print("False events in 100,000 cases, median delay after the error triples,")
    print("and the share of feeds with an event while it triples over 20,000 cases.\n")
    print("| errors |", " | ".join(detectors), "|\n|---|" + "---|" * len(detectors))
    for kind in KINDS:
        cells = [measure_detector(detector, kind, count) for detector, count in detectors.values()]
        print(f"| {kind} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
