"""Synthetic tables with known structure, for the audit's benchmarks and tests."""

import numpy as np

from engine.audit.dataset import Table
from engine.jit.decorators import Floats

ROWS = 300


def build_table(target: Floats, **inputs: Floats) -> Table:
    """Return a table with the column `target`, named "y", and the named `inputs`."""
    return Table(
        inputs=np.array(list(inputs.values()), float).reshape(len(inputs), len(target)).T,
        input_names=list(inputs),
        targets=np.array(target, float)[:, None],
        target_names=["y"],
    )


def _sample_normal(seed: int, purpose: bytes, row_count: int) -> Floats:
    return np.random.default_rng([seed, *purpose]).normal(size=(4, row_count))


def generate_noise(seed: int, row_count: int = ROWS) -> Table:
    """Return `row_count` rows of independent Gaussian noise, generated from `seed`."""
    a, b, c, y = _sample_normal(seed, b"noise", row_count)
    return build_table(y, a=a, b=b, c=c)


def generate_walks(seed: int, row_count: int = ROWS) -> Table:
    """Return `row_count` rows of independent random walks, generated from `seed`."""
    a, b, c, y = _sample_normal(seed, b"walks", row_count).cumsum(axis=1)
    return build_table(y, a=a, b=b, c=c)


def generate_single_walk(seed: int, row_count: int = ROWS) -> Table:
    """Return a random walk of `row_count` rows with no inputs, generated from `seed`."""
    return build_table(generate_walks(seed, row_count).targets[:, 0])


def generate_ar1_noise(seed: int, row_count: int = ROWS) -> Table:
    """Return `row_count` rows of independent AR(1) series, generated from `seed`.

    The coefficient is 0.5, at which no-change and the mean have equal error.
    """
    series = _sample_normal(seed, b"sticky", row_count)
    for row in range(1, row_count):
        series[:, row] += 0.5 * series[:, row - 1]
    a, b, c, y = series
    return build_table(y, a=a, b=b, c=c)


def generate_product(seed: int, row_count: int = ROWS) -> Table:
    """Return `row_count` rows of y = 3ab + noise, generated from `seed`. Input c is unrelated."""
    a, b, c, error = _sample_normal(seed, b"product", row_count)
    return build_table(3 * a * b + error, a=a, b=b, c=c)


def generate_lagged_cycle(seed: int, row_count: int = ROWS) -> Table:
    """Return `row_count` rows of a sine wave with a trend and noise from `seed`.

    The inputs are the row number and five lags.
    """
    time = np.arange(row_count + 8)
    series = 0.1 * time + 5 * np.sin(time / 4) + _sample_normal(seed, b"cycle", row_count + 8)[0]
    lags = {f"lag{lag}": series[8 - lag : -lag] for lag in (1, 2, 3, 5, 8)}
    return build_table(series[8:], row=time[8:], **lags)
