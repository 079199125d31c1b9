"""Division of rows into training, validation and test sets."""

import math
from typing import Final, NamedTuple

import numpy as np

from engine.jit.decorators import Floats, Integers

MAX_FOLDS: Final = 3
HOLDOUT_PERIOD: Final = 5
"""One row in this many is held out, by the interleaved split and for validation."""
MIN_BLOCKS: Final = 6


class Split(NamedTuple):
    """Row indices of the training, validation and test sets."""

    train: Integers
    validation: Integers
    test: Integers

    @property
    def fit_rows(self) -> Integers:
        """The training and validation rows. Nothing is fitted to other rows, not even scaling."""
        return np.union1d(self.train, self.validation)


def compute_min_rows(horizon: int) -> int:
    """Return the row count at which every search fold has training rows at `horizon`."""
    return 5 + 5 * horizon


def compute_fold_starts(row_count: int) -> list[int]:
    """Return the start of each test block. The blocks cover the last quarter of `row_count`.

    >>> compute_fold_starts(100)
    [76, 84, 92]
    """
    folds = min(MAX_FOLDS, (row_count - 4) // 4)
    if folds < 1:
        return [row_count * 4 // 5]
    block = max(folds, row_count // 4) // folds
    return [row_count - block * later for later in range(folds, 0, -1)]


def split_walk_forward(row_count: int, horizon: int) -> list[Split]:
    """Return walk-forward splits of `row_count` rows.

    Each fold trains on earlier rows only, without the `horizon` rows before its test block.
    """
    starts = compute_fold_starts(row_count)
    return [
        Split(*split_train_validation(start - horizon, horizon), np.arange(start, end))
        for start, end in zip(starts, [*starts[1:], row_count], strict=True)
    ]


def split_train_validation(
    row_count: int, horizon: int, divisor: int = HOLDOUT_PERIOD
) -> tuple[Integers, Integers]:
    """Return training and validation indices for `row_count` rows, `horizon` rows apart.

    The validation set is the last `1 / divisor` of the rows.
    """
    cut = row_count - max(1, row_count // divisor)
    return np.arange(max(cut - horizon, 1)), np.arange(cut, row_count)


def split_interleaved(row_count: int) -> Split:
    """Hold out every fifth of `row_count` rows. This underestimates the error on a time series."""
    rest, test = _split_every_nth(np.arange(row_count))
    return Split(*_split_every_nth(rest), test)


def _split_every_nth(rows: Integers) -> tuple[Integers, Integers]:
    held_out = np.arange(1, len(rows) + 1) % HOLDOUT_PERIOD == 0
    return rows[~held_out], rows[held_out]


def subsample_indices(row_count: int, max_count: int, random: np.random.Generator) -> Integers:
    """Return at most `max_count` sorted indices below `row_count`, sampled with `random`.

    A fixed stride could alias with a daily cycle.
    """
    return (
        np.sort(random.choice(row_count, max_count, replace=False))
        if row_count > max_count
        else np.arange(row_count)
    )


def estimate_correlation_length(columns: Floats) -> int:
    """Return the first lag by which the autocorrelation of all `columns` is insignificant."""
    row_count = len(columns)
    centered = columns - columns.mean(axis=0)
    power = np.abs(
        np.fft.rfft(centered / np.abs(centered).max(initial=1e-300), 2 * row_count, axis=0)
    )
    covariance = np.fft.irfft(power**2, axis=0)[:row_count]
    insignificant = covariance[1:] <= covariance[0] * 2 / math.sqrt(row_count)
    return 1 + int(insignificant.argmax(axis=0).max())


def shuffle_blocks(
    rows: Integers, correlation_length: int, random: np.random.Generator
) -> Integers:
    """Return `rows` permuted by `random` in blocks longer than `correlation_length`.

    This preserves autocorrelation, and removes the dependence between inputs and targets.
    """
    length = max(1, min(3 * correlation_length - 2, len(rows) // MIN_BLOCKS))
    blocks = (np.arange(len(rows)) + random.integers(length)) // length
    return rows[np.argsort(random.permutation(blocks[-1] + 1)[blocks], kind="stable")]
