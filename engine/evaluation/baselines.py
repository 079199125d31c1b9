"""Predictors that need no model: no-change, and the mean or the majority class."""

from engine.evaluation.metrics import MEAN, NO_CHANGE
from engine.jit.arithmetic import argmax
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.limits import MAX_CLASSES

BASELINES = define_record(last_value="f8", mean="f8", class_counts=("f8", MAX_CLASSES))


@jit_kernel
def predict_baselines(baselines: Record, classify: bool, predictions: Floats) -> None:
    """Write the prediction of each of `baselines`, a class if `classify`, to `predictions`."""
    predictions[NO_CHANGE] = baselines.last_value
    predictions[MEAN] = argmax(baselines.class_counts) if classify else baselines.mean


@jit_kernel
def update_baselines(baselines: Record, classify: bool, actual: float, count: int) -> None:
    """Add `actual`, the target of case number `count` and a class if `classify`, to `baselines`."""
    baselines.last_value = actual
    baselines.mean += (actual - baselines.mean) / count
    if classify:
        baselines.class_counts[int(actual)] += 1
