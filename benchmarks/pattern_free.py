"""How often a feed that a simple rule explains is called `better`.

Run `python -m benchmarks.pattern_free`. The default model's verdict against the best baseline is
read after every case.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import click
import numpy as np
from numpy.random import Generator

from engine import ColumnBinding, Model, ModelConfig, RowBatch
from engine.jit import Floats, Integers

START_TIME: Final = 1_780_012_800.0
FIRST_SEED: Final = 100
"""Lower seeds were used to design the rules."""
MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86400.0, 604800.0


class Feed(NamedTuple):
    """`sample` takes a generator and the elapsed seconds, or case numbers without `interval`."""

    sample: Callable[[Generator, Floats], Floats | Integers]
    interval: float | None = MINUTE
    horizon: int = 1
    classify: bool = False


def _sample_noise(random: Generator, elapsed: Floats) -> Floats:
    return random.standard_normal(len(elapsed))


def _sample_sine(random: Generator, elapsed: Floats, period: float) -> Floats:
    return np.sin(2 * np.pi * (elapsed / period + random.random()))


def _sample_steps(random: Generator, elapsed: Floats, period: float, step: float) -> Floats:
    return random.standard_normal(int(period / step))[(elapsed % period // step).astype(int)]


def _sample_daily_sine(random: Generator, elapsed: Floats) -> Floats:
    return 10 * _sample_sine(random, elapsed, DAY) + _sample_noise(random, elapsed)


def _sample_daily_steps(random: Generator, elapsed: Floats) -> Floats:
    return 5 * _sample_steps(random, elapsed, DAY, HOUR) + _sample_noise(random, elapsed)


def _sample_drifting_walk(random: Generator, elapsed: Floats) -> Floats:
    return (0.5 + _sample_noise(random, elapsed)).cumsum()


FEEDS: Final = {
    "Gaussian": Feed(_sample_noise),
    "lognormal": Feed(lambda r, t: r.lognormal(size=len(t))),
    "lognormal, horizon 6": Feed(lambda r, t: r.lognormal(size=len(t)), horizon=6),
    "Pareto": Feed(lambda r, t: r.pareto(1.5, len(t))),
    "Cauchy": Feed(lambda r, t: r.standard_cauchy(len(t))),
    "mostly zero": Feed(lambda r, t: (r.random(len(t)) < 0.03) * r.exponential(size=len(t))),
    "zero on 40%": Feed(lambda r, t: (r.random(len(t)) < 0.6) * r.exponential(size=len(t))),
    "Poisson(0.3)": Feed(lambda r, t: r.poisson(0.3, len(t))),
    "Poisson(3)": Feed(lambda r, t: r.poisson(3, len(t))),
    "counter, uniform increments": Feed(lambda r, t: r.random(len(t)).cumsum()),
    "counter, lognormal increments": Feed(lambda r, t: r.lognormal(size=len(t)).cumsum()),
    "counter, Poisson increments": Feed(lambda r, t: r.poisson(2, len(t)).cumsum()),
    "random walk": Feed(lambda r, t: _sample_noise(r, t).cumsum()),
    "random walk with drift": Feed(_sample_drifting_walk),
    "random walk with drift, horizon 6": Feed(_sample_drifting_walk, horizon=6),
    "line plus noise": Feed(lambda r, t: t / HOUR + _sample_noise(r, t)),
    "daily sine plus noise, each minute": Feed(_sample_daily_sine),
    "daily sine plus noise, each 5 minutes": Feed(_sample_daily_sine, 5 * MINUTE),
    "daily sine plus noise, each 15 minutes": Feed(_sample_daily_sine, 15 * MINUTE),
    "daily sine plus noise, hourly": Feed(_sample_daily_sine, HOUR),
    "daily sine plus noise, hourly, horizon 6": Feed(_sample_daily_sine, HOUR, 6),
    "daily sine plus skewed noise, hourly": Feed(
        lambda r, t: 10 * _sample_sine(r, t, DAY) + r.lognormal(size=len(t)), HOUR
    ),
    "daily sine, two decimals, each minute": Feed(
        lambda r, t: (10 * _sample_sine(r, t, DAY)).round(2)
    ),
    "daily steps plus noise, each minute": Feed(_sample_daily_steps),
    "daily steps plus noise, hourly": Feed(_sample_daily_steps, HOUR),
    "weekly steps plus noise, hourly": Feed(
        lambda r, t: 5 * _sample_steps(r, t, WEEK, HOUR) + _sample_noise(r, t), HOUR
    ),
    "exact cycle of 7, no times": Feed(lambda r, t: _sample_steps(r, t, 7, 1), None),
    "exact cycle of 100, no times": Feed(lambda r, t: _sample_sine(r, t, 100), None),
    "exact cycle of 12, no times, horizon 5": Feed(lambda r, t: t % 12, None, 5),
    "cycle of 24 plus noise, no times": Feed(
        lambda r, t: 10 * _sample_sine(r, t, 24) + _sample_noise(r, t), None
    ),
    "shuffled classes": Feed(lambda r, t: r.choice(3, len(t), p=(0.4, 0.35, 0.25)), classify=True),
    "a switch that flips at random": Feed(
        lambda r, t: (r.random(len(t)) < 0.1).cumsum() % 2, classify=True
    ),
    "classes in a cycle of 5, no times": Feed(lambda r, t: t % 5 // 2, None, classify=True),
    "daily classes, 10% flipped, hourly": Feed(
        lambda r, t: (t % DAY < 9 * HOUR) ^ (r.random(len(t)) < 0.1), HOUR, classify=True
    ),
}


def compute_best_verdicts(feed: Feed, seed: int, case_count: int) -> Integers:
    """Return the verdict against the best baseline after each of `case_count` cases of `feed`."""
    elapsed = np.arange(case_count) * (feed.interval or 1.0)
    values = np.asarray(feed.sample(np.random.default_rng(seed), elapsed), np.float64)
    times = START_TIME + elapsed if feed.interval else np.full(case_count, np.nan)
    model, batch = Model(ModelConfig(horizon=feed.horizon, classify=feed.classify)), RowBatch()
    batch.add_many(ColumnBinding(model, 1, 0), values[:, np.newaxis], times, 0)
    verdicts: Integers = batch.run()["verdict_vs_best"]
    return verdicts


@click.command()
@click.option("--feeds", default=100, show_default=True)
@click.option("--cases", default=10_000, show_default=True)
def main(feeds: int, cases: int) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + feeds)
    print(f"| {feeds} feeds of {cases:,} cases | ever better | ends better |\n|---|---|---|")
    for name, feed in FEEDS.items():
        runs = np.array([compute_best_verdicts(feed, seed, cases) == 1 for seed in seeds])
        print(f"| {name} | {runs.any(axis=1).mean():.0%} | {runs[:, -1].mean():.0%} |")


if __name__ == "__main__":
    main()
