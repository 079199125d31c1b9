"""Fitting the gate, a network that weights the base forecasts, to generated series."""

from typing import Final, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.pretraining.generated_series import generate_series
from benchmarks.pretraining.samples import compute_samples
from engine.features.base_forecasts import BASE_COUNT
from engine.models.gate_inputs import SHRINKAGE, TOLERATED_ERROR, WEIGHT_SHAPES

type Matrix = NDArray[np.float32]

LENGTH_SHARES: Final = {520: 0.53, 1000: 0.28, 2500: 0.14, 8000: 0.05}
FAST_PERIODS: Final = (60, 120, 300)
"""Of the longest series, whose horizons are hours or a day."""
ORIGINS_PER_SERIES: Final = 64
BATCH_SIZE: Final = 256
LEARNING_RATE: Final = 4e-3
WEIGHT_DECAY: Final = 0.03


class Dataset(NamedTuple):
    """The attenuated `forecasts` and the `changes` are scaled so that all series count alike."""

    statistics: NDArray[np.float16]
    inputs: NDArray[np.float16]
    forecasts: NDArray[np.float16]
    changes: NDArray[np.float16]


def _sample_horizons(random: Generator, period: int) -> NDArray[np.int64]:
    if period:
        hours = random.choice([0.1, 0.25, 1]), random.uniform(1, 8), min(random.uniform(8, 36), 24)
        return (np.array(hours) * 3600 // period).astype(np.int64)
    longest = [24, random.integers(12, 49), random.integers(48, 200)]
    short, middle = random.choice([1, 1, 2, 3]), random.integers(3, 17)
    return np.array([short, middle, random.choice(longest, p=[0.25, 0.6, 0.15])])


def build_dataset(random: Generator, series_count: int) -> Dataset:
    """Return samples of `series_count` series that `random` generates."""
    parts = []
    for _ in range(series_count):
        length = int(random.choice(list(LENGTH_SHARES), p=list(LENGTH_SHARES.values())))
        period = int(random.choice(FAST_PERIODS)) if length == max(LENGTH_SHARES) else 0
        series = generate_series(random, length, period)
        # A horizon may be added to a model that already has a history.
        start = length - 300 if 520 < length < 5000 and random.random() < 0.12 else 0
        samples = compute_samples(*series, _sample_horizons(random, period), start)
        origins = np.flatnonzero(samples.units.all(1))
        origins = origins[origins >= (8 if length < 1000 else 200)]
        if len(origins) < ORIGINS_PER_SERIES:
            continue
        count = ORIGINS_PER_SERIES * (2 if period else 1)
        origins = origins[
            (random.random(count) ** (1.4 if length < 1000 else 1) * len(origins)).astype(int)
        ]
        units, changes = samples.units[origins], samples.changes[origins]
        forecasts = samples.forecasts[origins]
        # Dividing by an attainable error approximates the geometric mean of relative errors.
        errors = (np.abs(forecasts - changes[..., None]) * units[..., None]).mean(0)
        reference = errors.min(1) + 0.1 * np.abs(changes * units).mean(0) + 0.03 * units.mean(0)
        scales = units / reference
        part = samples.statistics[origins], samples.inputs[origins]
        part += attenuate_forecasts(forecasts, part[1]) * scales[..., None], changes * scales
        parts.append([np.clip(array, -200, 200).astype(np.float16) for array in part])
    return Dataset(*map(np.concatenate, zip(*parts, strict=True)))


def run_gate(
    weights: list[Matrix], statistics: Matrix, inputs: Matrix
) -> tuple[Matrix, Matrix, Matrix]:
    """Return both hidden layers of the gate with `weights`, and its outputs."""
    shared = np.maximum(statistics @ weights[0], 0)
    hidden = (inputs.reshape(-1, inputs.shape[-1]) @ weights[2]).reshape(*inputs.shape[:2], -1)
    hidden += (shared @ weights[1])[:, None]
    np.maximum(hidden, 0, out=hidden)
    outputs = hidden.reshape(-1, hidden.shape[-1]) @ weights[3]
    return shared, hidden, outputs.reshape(*inputs.shape[:2], -1)


def attenuate_forecasts(forecasts: Matrix, inputs: Matrix) -> Matrix:
    """Return the base `forecasts`, each reduced by its excess error in the gate's `inputs`."""
    excess = np.maximum(inputs[..., BASE_COUNT : 2 * BASE_COUNT] - TOLERATED_ERROR, 0)
    return forecasts / (1 + excess * excess)


def compute_gradients(weights: list[Matrix], batch: list[Matrix]) -> tuple[float, list[Matrix]]:
    """Return the mean absolute error of `weights` on a `batch` of a `Dataset`, and its gradient."""
    statistics, inputs, forecasts, changes = batch
    shared, hidden, outputs = run_gate(weights, statistics, inputs)
    shrinkage = SHRINKAGE / (np.abs(outputs) + SHRINKAGE)
    errors = np.einsum("ijk,ijk->ij", outputs * (1 - shrinkage), forecasts) - changes
    # One forecast far out of scale must not dominate a step.
    slopes = np.clip(errors * 20, -1, 1) / np.maximum(np.abs(errors) / 20, 1)
    # The true slope is 0 at an output of 0, which would then never move.
    output_deltas = slopes[..., None] * forecasts * (1.02 - shrinkage * shrinkage)
    output_deltas = output_deltas.reshape(errors.size, -1)
    flat_hidden = hidden.reshape(errors.size, -1)
    hidden_deltas = output_deltas @ weights[3].T * (flat_hidden > 0)
    summed_deltas = hidden_deltas.reshape(hidden.shape).sum(1)
    shared_deltas = summed_deltas @ weights[1].T * (shared > 0)
    return float(np.abs(errors).mean()), [
        statistics.T @ shared_deltas,
        shared.T @ summed_deltas,
        inputs.reshape(errors.size, -1).T @ hidden_deltas,
        flat_hidden.T @ output_deltas,
    ]


def train_gate(random: Generator, dataset: Dataset, epoch_count: int) -> list[Matrix]:
    """Return weights that AdamW fits to `dataset` in `epoch_count` passes."""
    weights = [
        random.normal(0, 0.7 / shape[0] ** 0.5, shape).astype(np.float32) for shape in WEIGHT_SHAPES
    ]
    weights[-1] *= 0.01
    means, variances = ([np.zeros_like(matrix) for matrix in weights] for _ in range(2))
    batch_count = len(dataset.changes) // BATCH_SIZE
    step_count, step = epoch_count * batch_count, 0
    for epoch in range(epoch_count):
        order, losses = random.permutation(len(dataset.changes)), []
        for rows in order[: batch_count * BATCH_SIZE].reshape(batch_count, -1):
            loss, gradients = compute_gradients(
                weights, [array[rows].astype(np.float32) for array in dataset]
            )
            losses.append(loss)
            step += 1
            rate = LEARNING_RATE * min(step / 200, 1 - step / step_count)
            for matrix, gradient, mean, variance in zip(
                weights, gradients, means, variances, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                variance += max(0.01, 1 / step) * (gradient**2 + 1e-12 - variance)
                matrix -= rate * (mean / np.sqrt(variance) + WEIGHT_DECAY * matrix)
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}")
    return weights
