"""Lifetime and recent errors of every predictor, over the same cases since it was added."""

import math
from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.limits import LARGEST, MAX_CLASSES, RECENT_WINDOW

PREDICTORS: Final = ("model", "network", "no_change", "mean", "control", "challenger")
MODEL, NETWORK, NO_CHANGE, MEAN, CONTROL, CHALLENGER = range(len(PREDICTORS))
PREDICTOR_COUNT: Final = len(PREDICTORS)

SCORES = define_record(
    count="i8",
    start_counts=("i8", PREDICTOR_COUNT),  # above 0 for a predictor that was added later
    last_errors=("f8", PREDICTOR_COUNT),
    error_sums=("f8", PREDICTOR_COUNT),
    recent_errors=("f8", PREDICTOR_COUNT),
    brier_count="i8",
    brier="f8",
    class_counts=("i8", MAX_CLASSES),
    correct_counts=("i8", MAX_CLASSES),
)


@jit_kernel
def compute_error(prediction: float, actual: float, classify: bool) -> float:
    """Return the absolute error of `prediction` from `actual`, or the 0-1 loss if `classify`."""
    return min(abs(actual - prediction), 1.0 if classify else LARGEST)


@jit_kernel
def score_errors(scores: Record, predictions: Floats, actual: float, classify: bool) -> None:
    """Add to `scores` the `compute_error` of each of `predictions` that is not NaN."""
    scores.count += 1
    for predictor in range(PREDICTOR_COUNT):
        if math.isnan(predictions[predictor]):
            continue
        error = compute_error(predictions[predictor], actual, classify)
        scores.last_errors[predictor] = error
        scores.error_sums[predictor] = min(scores.error_sums[predictor] + error, 1e7 * LARGEST)
        count = max(scores.count - scores.start_counts[predictor], 1)
        rate = compute_ewma_weight(count, 1 / RECENT_WINDOW)
        scores.recent_errors[predictor] += rate * (error - scores.recent_errors[predictor])


@jit_kernel
def score_classes(scores: Record, probabilities: Floats, actual: int) -> None:
    """After `score_errors`, update in `scores` the recall of class `actual`, and the Brier score.

    The Brier score is skipped if `probabilities` starts with NaN.
    """
    scores.class_counts[actual] += 1
    scores.correct_counts[actual] += scores.last_errors[MODEL] == 0
    if math.isnan(probabilities[0]):
        return
    squared_error = 0.0
    for label in range(len(probabilities)):
        squared_error += (probabilities[label] - (label == actual)) ** 2
    scores.brier_count += 1
    rate = compute_ewma_weight(scores.brier_count, 1 / RECENT_WINDOW)
    scores.brier += rate * (squared_error - scores.brier)
