"""The family-wise permutation test ("Gate"), and the test of a gain over a baseline.

A single shuffled control passes on pure noise half the time. This test instead ranks the best loss
of all shapes on the real targets among the best losses on many permutations (Westfall and Young's
max-T).
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Final

import numpy as np

from engine.audit.capacity import MIN_EPOCHS, Shape, compute_case_budget
from engine.audit.dataset import SupervisedDataset
from engine.audit.experiment import Experiment
from engine.audit.fitting import create_trainer
from engine.audit.splits import (
    Split,
    estimate_correlation_length,
    shuffle_blocks,
    split_train_validation,
    subsample_indices,
)
from engine.audit.training import TrainingData
from engine.jit.decorators import Floats

SIGNIFICANCE_LEVEL: Final = 0.05
PERMUTATION_COUNT: Final = 59
MAX_EXCEEDANCES: Final = 10
"""Stop once this many permutations match the real loss (Besag and Clifford's sequential test)."""
MAX_ROWS: Final = 4000
MAX_EPOCHS: Final = 40
MAX_CASES: Final = 12_000
"""Maximum of rows times epochs, for each network."""
LEVEL_SHIFT_THRESHOLD: Final = 4
"""Minimum difference between the training and validation means, in standard errors."""
MAX_GAIN_MULTIPLE: Final = 20
"""Cap on one gain, as a multiple of the median absolute gain."""


@dataclass(frozen=True)
class PermutationTestResult:
    """The result of the permutation test. Field names are card JSON keys."""

    p_value: float
    passed: bool
    loss: float
    shuffled_losses: list[float]
    rows: int
    passes: int


def run_permutation_test(
    experiment: Experiment, dataset: SupervisedDataset, shapes: list[Shape]
) -> PermutationTestResult:
    """Test whether the best of `shapes` fits `dataset` better than it fits permuted targets.

    Every run uses the same rows, epochs and initial weights, with the settings of `experiment`.
    """
    random = experiment.create_generator("gate")
    cases = compute_case_budget(MAX_CASES, shapes)
    dataset = dataset.select_rows(
        subsample_indices(len(dataset), min(MAX_ROWS, cases // MIN_EPOCHS), random)
    )
    epochs = min(experiment.iterations, MAX_EPOCHS, cases // len(dataset))
    train, validation = split_train_validation(len(dataset), dataset.horizon, divisor=3)
    trainer = create_trainer(
        dataset, Split(train, validation, validation[:0]), experiment.training_config
    )
    # Permutation preserves the mean of each part. After a level shift, the loss would mostly
    # measure a chance match of the new mean, so the mean error is subtracted.
    data = trainer.data._replace(remove_bias=_has_level_shift(trainer.data))
    correlation_length = estimate_correlation_length(dataset.targets)

    def compute_best_loss(targets: Floats) -> float:
        permuted_trainer = replace(trainer, data=data._replace(targets=targets))
        return min(
            float(permuted_trainer.fit(shape, epochs, experiment.seed).loss_curve.min())
            for shape in shapes
        )

    # Permute within each part, so that every run is scored on the same target values.
    parts = data.train, data.validation
    orders = [
        np.concatenate([shuffle_blocks(part, correlation_length, random) for part in parts])
        for _ in range(PERMUTATION_COUNT)
    ]
    real_loss, shuffled, exceedance_count = compute_best_loss(data.targets), [], 0
    for loss in experiment.runner(
        "Gate", lambda order: compute_best_loss(data.targets[order]), orders
    ):
        shuffled.append(loss)
        exceedance_count += not real_loss < loss
        if exceedance_count == MAX_EXCEEDANCES:
            break
    p_value = (
        exceedance_count / len(shuffled)
        if exceedance_count == MAX_EXCEEDANCES
        else (exceedance_count + 1) / (PERMUTATION_COUNT + 1)
    )
    return PermutationTestResult(
        p_value, p_value <= SIGNIFICANCE_LEVEL, real_loss, shuffled, len(dataset), epochs
    )


def _has_level_shift(data: TrainingData) -> bool:
    training, validation = data.targets[data.train], data.targets[data.validation]
    error = data.targets.std(axis=0) * math.sqrt(1 / len(training) + 1 / len(validation))
    return bool(
        (abs(training.mean(axis=0) - validation.mean(axis=0)) > LEVEL_SHIFT_THRESHOLD * error).any()
    )


def compute_gain_p_value(gains: Floats, horizon: int) -> float:
    """Return the one-sided p-value of the mean of `gains`, for forecasts at `horizon`.

    A spike that the baseline repeats gives one gain whose variance hides all others. The test is
    therefore repeated with positive gains capped, which can only understate them.

    >>> compute_gain_p_value(np.zeros(50), horizon=0)
    1.0
    """
    if not gains.any():
        return 1.0
    cap = MAX_GAIN_MULTIPLE * np.median(np.abs(gains[gains != 0]))
    return min(_compute_mean_p_value(sample, horizon) for sample in (gains, np.minimum(gains, cap)))


def _compute_mean_p_value(gains: Floats, horizon: int) -> float:
    """Test for a positive mean, using the Newey-West variance to allow for autocorrelation."""
    count, mean = len(gains), float(gains.mean())
    if count < 2:
        return 1.0
    centered = gains - mean
    max_lag = min(count - 1, horizon + int(count ** (1 / 3)))
    variance = float(centered @ centered)
    for lag in range(1, max_lag + 1):
        variance += 2 * (1 - lag / (max_lag + 1)) * float(centered[lag:] @ centered[:-lag])
    # Ignore negative autocorrelation: in a short series it is often chance, and understates p.
    error = math.sqrt(max(variance, float(centered @ centered)) / (count * (count - 1)))
    return NormalDist().cdf(-mean / error) if error > 0 else float(mean <= 0)
