"""Mutual information between each input and the target, estimated without a network."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from engine.audit.dataset import SupervisedDataset, decode_labels
from engine.audit.splits import estimate_correlation_length, shuffle_blocks
from engine.jit.decorators import Floats, Integers

MAX_ROWS: Final = 4000
MAX_BINS: Final = 8
MAX_LAG: Final = 12
PERMUTATION_COUNT: Final = 99


@dataclass(frozen=True)
class MutualInformation:
    """Mutual information of one input with the target. Field names are card JSON keys."""

    bits: float
    floor: float
    """The maximum over all permutations. An estimate from few rows is biased above zero."""
    by_lag: list[float]
    """Bits with the input lagged by 0, 1, 2... rows."""


def estimate_mutual_information(
    dataset: SupervisedDataset, random: np.random.Generator
) -> list[MutualInformation]:
    """Estimate each input's mutual information over the last MAX_ROWS rows of `dataset`.

    Several targets are averaged. `random` generates the permutations for the noise floor.
    """
    inputs, targets = dataset.inputs[-MAX_ROWS:], dataset.targets[-MAX_ROWS:]
    bin_count = int(np.clip(np.sqrt(len(targets) / 8), 2, MAX_BINS))
    target_codes = (
        [decode_labels(targets)]
        if dataset.classify
        else [_discretize_values(t, bin_count) for t in targets.T]
    )
    lags = min(MAX_LAG, len(targets) // 10)
    rows, correlation_length = np.arange(lags, len(targets)), estimate_correlation_length(targets)
    orders = [shuffle_blocks(rows, correlation_length, random) for _ in range(PERMUTATION_COUNT)]

    def compute_mean_bits(codes: Integers, order: Integers) -> float:
        return sum(_compute_bits(codes, target[order]) for target in target_codes) / len(
            target_codes
        )

    results = []
    for codes in (_discretize_values(column, bin_count) for column in inputs.T):
        by_lag = [compute_mean_bits(codes[rows - lag], rows) for lag in range(lags + 1)]
        floor = max(compute_mean_bits(codes[lags:], order) for order in orders)
        results.append(MutualInformation(by_lag[0], floor, by_lag))
    return results


def _discretize_values(values: Floats, bin_count: int) -> Integers:
    """Return equal-frequency bin indices. Ties share a bin, and NaN has a separate bin."""
    ordered = np.sort(values)
    below = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), bin_count, below * bin_count // (2 * len(values)))


def _compute_bits(left: Integers, right: Integers) -> float:
    pairs = left * (right.max() + 1) + right
    return max(0.0, _compute_entropy(left) + _compute_entropy(right) - _compute_entropy(pairs))


def _compute_entropy(codes: Integers) -> float:
    counts = np.bincount(codes)
    probabilities = counts[counts > 0] / len(codes)
    return round(float(-(probabilities * np.log2(probabilities)).sum()), 12)
