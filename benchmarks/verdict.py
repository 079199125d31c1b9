"""How often the verdict is wrong, and how soon it is right: `python -m benchmarks.verdict`.

No-change's error is c + 0.5a and the model's is (1 - gain)(c + 0.5b), with a, b and c standard
normal. The verdict is read after every case.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

import click
import numpy as np
from numpy.random import Generator

from engine.evaluation.sequential_test import SEQUENTIAL_TEST, update_sequential_test
from engine.jit.decorators import Floats, Integers, Records, jit_kernel
from streamer import Forecaster

Errors = tuple[Floats, Floats]
"""The model's, and no-change's."""
Feed = Callable[[Generator, int], Errors]


@jit_kernel
def _run_test(state: Records, model: Floats, base: Floats, horizon: int, out: Integers) -> None:
    for case in range(len(model)):
        out[case] = update_sequential_test(state[0], abs(model[case]), abs(base[case]), horizon)


def compute_verdicts(errors: Errors, horizon: int = 1) -> Integers:
    """The verdict after each case."""
    out = np.zeros(len(errors[0]), np.int8)
    _run_test(np.zeros(1, SEQUENTIAL_TEST), *errors, horizon, out)
    return out


def sample_gaussian(
    random: Generator, cases: int, gain: float | Floats = 0.0, overlap: int = 1
) -> Errors:
    """With `overlap`, each error sums that many shocks, as errors at that horizon do."""
    sums = random.standard_normal((3, cases + overlap)).cumsum(axis=1)
    a, b, c = sums[:, overlap:] - sums[:, :-overlap]
    return (1 - gain) * (c + 0.5 * b), c + 0.5 * a


def sample_heavy_tailed(random: Generator, cases: int) -> Errors:
    """Student t(3) errors with the same MAE as no-change's."""
    gaussian_mae, student_mae = np.sqrt(1.25 * 2 / np.pi), 2 * np.sqrt(3) / np.pi
    return random.standard_t(3, cases) * gaussian_mae / student_mae, sample_gaussian(random, cases)[
        1
    ]


def sample_rare_outliers(random: Generator, cases: int, one_in: int) -> Errors:
    """Usually 30% better, but 10% worse on the whole."""
    model, base = sample_gaussian(random, cases, gain=0.3)
    disasters = random.random(cases) < 1 / one_in
    return np.abs(model) + disasters * 0.4 * np.abs(base).mean() * one_in, base


def sample_misclassifications(
    random: Generator, cases: int, rate: float, gain: float = 0.0
) -> Errors:
    model, base = random.random((2, cases))
    return (model < rate * (1 - gain)).astype(float), (base < rate).astype(float)


def sample_alternating(random: Generator, cases: int) -> Errors:
    """20% better and 20% worse by turns, in a cycle of 288 cases."""
    return sample_gaussian(random, cases, gain=0.2 * np.sin(2 * np.pi * np.arange(cases) / 288))


def find_first(reached: np.ndarray) -> float:
    return float(reached.argmax() + 1) if reached.any() else np.inf


def get_white_noise_verdicts(random: Generator, cases: int) -> tuple[str, str]:
    """How the default model ends, against no-change and against the mean."""
    model = Forecaster(horizon=1)
    model.learn_many(None, 20 + random.standard_normal(cases))
    summary = model.summary()
    return summary["verdict"], summary["verdict_vs_mean"]


@click.command()
@click.option("--feeds", default=500, show_default=True)
def main(feeds: int) -> None:
    random = np.random.default_rng(0)
    cases = 100_000
    no_better: dict[str, tuple[Feed, int]] = {
        "no gain, horizon 1": (sample_gaussian, 1),
        "no gain, horizon 6": (partial(sample_gaussian, overlap=6), 6),
        "no gain, horizon 100": (partial(sample_gaussian, overlap=100), 100),
        "no gain, errors overlap by 6 at horizon 1": (partial(sample_gaussian, overlap=6), 1),
        "no gain, 5% wrong labels": (partial(sample_misclassifications, rate=0.05), 1),
        "no gain on the whole, by turns": (sample_alternating, 1),
        "same MAE, Student t(3)": (sample_heavy_tailed, 1),
        "higher MAE, a disaster in 100": (partial(sample_rare_outliers, one_in=100), 1),
        "higher MAE, a disaster in 1,000": (partial(sample_rare_outliers, one_in=1000), 1),
    }
    print(f"| {feeds} feeds of {cases:,} cases | any verdict | ever better | ends better |")
    print("|---|---|---|---|")
    for name, (feed, horizon) in no_better.items():
        runs = (compute_verdicts(feed(random, cases), horizon) for _ in range(feeds))
        shares = np.mean([(run.any(), run.max() == 1, run[-1] == 1) for run in runs], axis=0)
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|")

    better: dict[str, tuple[Feed, int]] = {
        "30% gain": (partial(sample_gaussian, gain=0.3), 1),
        "10% gain": (partial(sample_gaussian, gain=0.1), 1),
        "3% gain": (partial(sample_gaussian, gain=0.03), 1),
        "10% gain, horizon 6": (partial(sample_gaussian, gain=0.1, overlap=6), 6),
        "wrong labels, 10% against 20%": (
            partial(sample_misclassifications, rate=0.2, gain=0.5),
            1,
        ),
    }
    print("\n| change | median cases until the verdict follows |\n|---|---|")
    for name, (feed, horizon) in better.items():
        delays = [
            find_first(compute_verdicts(feed(random, 30_000), horizon) == 1) for _ in range(feeds)
        ]
        print(f"| {name} | {np.median(delays):,.0f} |")
    past = 1_000_000
    for name, gain, verdict in (("20% loss", -0.2, -1), ("no gain", 0.0, 0)):
        gains = np.repeat([0.1, gain], [past, 30_000])
        runs = (
            compute_verdicts(sample_gaussian(random, len(gains), gains)) for _ in range(feeds // 20)
        )
        delays = [find_first(run[past:] == verdict) for run in runs]
        print(f"| {name} after a million cases of 10% gain | {np.median(delays):,.0f} |")

    ends = Counter(
        get_white_noise_verdicts(np.random.default_rng(seed), 20_000) for seed in range(100)
    )
    print("\n| white noise: against no-change | against the mean | feeds |\n|---|---|---|")
    for (no_change, mean), count in ends.most_common():
        print(f"| {no_change} | {mean} | {count} |")


if __name__ == "__main__":
    main()
