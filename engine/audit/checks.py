"""Independent checks of a trial: input collapse, control, leakage, importance and ensemble."""

import math
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from engine.audit.capacity import Shape
from engine.audit.dataset import SupervisedDataset
from engine.audit.experiment import Experiment, Trial
from engine.audit.scaler import Scaler
from engine.audit.splits import (
    HOLDOUT_PERIOD,
    Split,
    split_interleaved,
    split_walk_forward,
    subsample_indices,
)
from engine.diagnostics.auxiliary import SEED_STEP
from engine.diagnostics.collapse import TOLERANCE
from engine.features.scaling import BAND_HIGH, BAND_LOW
from engine.jit.decorators import Floats

LEAK_PERCENT: Final = 15.0
PERMUTATION_REPEATS: Final = 5
IMPORTANCE_ROWS: Final = 2000
COMPARABLE_TOLERANCE: Final = 0.05
"""Ensemble members are comparable if their MAEs differ by this fraction of the target's range."""


def find_collapsed_inputs(scaler: Scaler, inputs: Floats, column_count: int) -> dict[int, int]:
    """Map each column of `inputs` that `scaler` makes equal to an earlier column to that column.

    Only the first `column_count` columns are compared.
    """
    scaled = np.ascontiguousarray(scaler.scale_inputs(inputs).T)
    bounds = scaler.input_bounds[["low", "high"]].tolist()
    # Skip constant columns. Columns with equal bounds were duplicates before scaling.
    non_constant = [
        column for column in range(column_count) if bounds[column][0] < bounds[column][1]
    ]
    collapsed: dict[int, int] = {}
    for index, later in enumerate(non_constant):
        for earlier in non_constant[:index]:
            distance = np.sqrt(np.square(scaled[later] - scaled[earlier]).mean())
            if distance < TOLERANCE and bounds[earlier] != bounds[later]:
                collapsed.setdefault(later, earlier)
    return collapsed


@dataclass(frozen=True)
class ControlResult:
    """Test loss with the real and the shuffled targets. Field names are card JSON keys."""

    loss: float
    shuffled_loss: float
    passed: bool


def run_negative_control(experiment: Experiment, trial: Trial) -> ControlResult:
    """Retrain the network of `trial` on shuffled targets, with the settings of `experiment`.

    Targets are shuffled within each test block, so both networks are scored on the same values.
    """
    random, dataset = experiment.create_generator("control"), trial.dataset
    blocks = [np.arange(trial.rows[0]), *(split.test for split in trial.splits)]
    order = np.concatenate([random.permutation(block) for block in blocks])
    shuffled = replace(dataset, targets=dataset.targets[order])
    control = experiment.run_trial("Control", shuffled, trial.splits, trial.fits[0].shape)
    loss, shuffled_loss = trial.compute_loss(), control.compute_loss()
    return ControlResult(loss, shuffled_loss, loss < shuffled_loss)


@dataclass(frozen=True)
class LeakResult:
    """MAE under an interleaved and a walk-forward split. Field names are card JSON keys."""

    shape: Shape
    interleaved_mae: float
    walk_forward_mae: float
    gap_percent: float
    found: bool
    may_be_luck: bool
    """Whether the gap is within two standard errors. The splits score different rows."""


def measure_leakage(
    experiment: Experiment, dataset: SupervisedDataset, shapes: list[Shape]
) -> LeakResult | None:
    """Compare the MAE of one network under an interleaved and a walk-forward split.

    `dataset` must not be differenced. The network is the largest of `shapes` with at most one
    hidden layer, trained with the settings of `experiment` and sigmoid activations. It can only
    interpolate; a network that extrapolates, as the search prefers, would hide the gap. Return None
    if `dataset` has too few rows.
    """
    if len(dataset) < 2 * HOLDOUT_PERIOD:
        return None
    shape = [shape for shape in shapes if len(shape) <= 3][-1]
    probe = replace(
        experiment,
        training_config=replace(
            experiment.training_config, sigmoid_hidden=True, sigmoid_output=True
        ),
    )
    errors = [
        probe.run_trial("Leak", dataset, splits, shape).compute_errors().mean(axis=1)
        for splits in (
            [split_interleaved(len(dataset))],
            split_walk_forward(len(dataset), dataset.horizon),
        )
    ]
    interleaved_mae, forward_mae = (float(split_errors.mean()) for split_errors in errors)
    standard_error = math.hypot(*(_compute_standard_error(split_errors) for split_errors in errors))
    # An error rate has a resolution of one test case, so that is the minimum denominator.
    min_mae = HOLDOUT_PERIOD / len(dataset) if dataset.classify else 1e-9
    gap = 100 * (forward_mae - interleaved_mae) / max(interleaved_mae, min_mae)
    return LeakResult(
        shape,
        interleaved_mae,
        forward_mae,
        gap,
        gap > LEAK_PERCENT,
        forward_mae - interleaved_mae < 2 * standard_error,
    )


def _compute_standard_error(values: Floats) -> float:
    return math.hypot(*(values - values.mean())) / len(values)


def compute_permutation_importance(experiment: Experiment, trial: Trial) -> list[float]:
    """Return the scaled test error of `trial` that permuting each input adds.

    `experiment` supplies the random generator.
    """
    random, dataset = experiment.create_generator("importance"), trial.dataset
    test_inputs = dataset.inputs[trial.rows]
    importance = np.zeros(test_inputs.shape[1])
    for fit, split in zip(trial.fits, trial.splits, strict=True):
        sample = split.test[subsample_indices(len(split.test), IMPORTANCE_ROWS, random)]
        rows = np.tile(sample, PERMUTATION_REPEATS)
        inputs, origin = dataset.inputs[rows], dataset.origin[rows]
        reference_errors = dataset.compute_errors(fit.predict(inputs) + origin, rows)
        for column in range(len(importance)):
            permuted = inputs.copy()
            permuted[:, column] = np.concatenate(
                [
                    random.choice(test_inputs[:, column], len(sample), replace=False)
                    for _ in range(PERMUTATION_REPEATS)
                ]
            )
            errors = dataset.compute_errors(fit.predict(permuted) + origin, rows)
            importance[column] += _compute_scaled_mean(
                errors - reference_errors, dataset, fit.scaler
            )
    return [float(total) / len(trial.fits) for total in importance]


def _compute_scaled_mean(errors: Floats, dataset: SupervisedDataset, scaler: Scaler) -> float:
    return float((errors if dataset.classify else errors * scaler.compute_scale_factors()).mean())


@dataclass(frozen=True)
class MemberResult:
    """The shape and test MAE of one ensemble member. Field names are card JSON keys."""

    shape: Shape
    mae: float


@dataclass(frozen=True)
class EnsembleResult:
    """Test error and disagreement of an ensemble. Field names are card JSON keys."""

    members: list[MemberResult]
    mae: float
    """MAE of the members' mean prediction."""
    spread: float
    comparable: bool


def evaluate_ensemble(
    experiment: Experiment, dataset: SupervisedDataset, split: Split, shapes: list[Shape]
) -> EnsembleResult:
    """Train one network for each of `shapes` on `split` of `dataset`, and compare them.

    Each member has a different seed, derived from that of `experiment`.
    """
    candidates = [
        (shape, experiment.seed + SEED_STEP * index) for index, shape in enumerate(shapes)
    ]
    trials = experiment.run_trials("Ensemble", dataset, [split], candidates)
    predictions = np.array([trial.compute_predictions() for trial in trials])
    errors = [dataset.compute_errors(prediction, split.test) for prediction in predictions]
    scaled = [_compute_scaled_mean(error, dataset, trials[0].fits[0].scaler) for error in errors]
    return EnsembleResult(
        [
            MemberResult(shape, float(error.mean()))
            for shape, error in zip(shapes, errors, strict=True)
        ],
        float(dataset.compute_errors(predictions.mean(axis=0), split.test).mean()),
        float(predictions.std(axis=0, ddof=1).mean()),
        (max(scaled) - min(scaled)) / (BAND_HIGH - BAND_LOW) <= COMPARABLE_TOLERANCE,
    )
