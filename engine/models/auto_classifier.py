"""`auto` for classes: transition counts as a prior, corrected by the network.

`engine.models.dispatch` documents the parameters of the interface.
"""

import math
from typing import Final

import numpy as np

from engine.features.class_history import (
    CLASS_FEATURES,
    ONE_HOT_WIDTH,
    update_class_history,
    write_class_features,
)
from engine.features.exogenous import FEATURES_PER_SLOT, write_series_features
from engine.jit.arithmetic import argmax, fill_array
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.jit.state_accessor import State
from engine.limits import MAX_CLASSES
from engine.models.learner import (
    encode_window,
    ensure_initialized,
    get_output_errors,
    restore_activations,
    run_network,
    update_network,
)
from engine.models.rescaling import update_input_series
from engine.network.mlp import get_outputs
from engine.network.saturation import should_skip_update

FEATURE_COUNTS: Final = (CLASS_FEATURES, FEATURES_PER_SLOT)
WINDOW_COLUMNS: Final = range(ONE_HOT_WIDTH)
RUN_BINS: Final = 96
EXACT_RUN_BINS: Final = 64
"""Each run length below this has a bin. Longer runs share logarithmic bins."""
COUNT_DECAY: Final = 0.998
MARGIN_BINS: Final = 5
NEGLIGIBLE_LOSS: Final = 0.001
"""Small, because skipping cases with a larger loss would bias the probabilities."""

CHANGE_COUNTS = define_record(cases="f4", changes="f4")

CLASSIFIER = define_record(
    by_class=(CHANGE_COUNTS, MAX_CLASSES),
    by_run=(CHANGE_COUNTS, (ONE_HOT_WIDTH, RUN_BINS)),
    transitions=("f4", (MAX_CLASSES, MAX_CLASSES)),
    # The count and net gain of predicted class changes, by their probability margin.
    switch_counts=("f8", MARGIN_BINS),
    switch_gains=("f8", MARGIN_BINS),
)
CLASSIFIER_CONTEXT = define_record(run_length="i8", margin_bin="i8")
"""What training needs to know of a pending forecast."""


@jit_kernel
def observe_target(state: State, actual: float, after_gap: bool) -> None:
    """Add the class `actual` to the history of `state`. `after_gap` has no effect."""
    update_class_history(state.class_history, int(actual), state.core.clock.last_time)


@jit_kernel
def observe_inputs(state: State, new_mask: int, row_after_gap: bool, after_gap: bool) -> None:
    """Update the series of each input of `state`. See `update_input_series`."""
    update_input_series(state, CLASS_FEATURES, new_mask, row_after_gap, after_gap)


@jit_kernel
def predict_target(state: State, index: int, time: float) -> tuple[float, float, float]:
    """Predict the class of the case at `time` from `state`, for forecast `index`.

    That is the last class, unless switching at the present probability margin has been profitable.
    """
    classifier, history = state.classifier, state.class_history
    context, features = state.classifier_contexts[index], state.pending_features[index]
    ensure_initialized(state, True)
    write_class_features(history, time, features)
    write_series_features(state, features[CLASS_FEATURES:])
    encode_window(state, index)
    run_network(state, index)

    last, probabilities = history.last_class, state.pending_probabilities[index]
    context.run_length = history.run_length
    _compute_class_probabilities(state, last, context.run_length, probabilities)
    best = argmax(probabilities)
    margin = int((probabilities[best] - probabilities[last]) * MARGIN_BINS)
    margin_bin = context.margin_bin = min(max(margin, 0), MARGIN_BINS - 1)
    threshold = 1 + math.sqrt(classifier.switch_counts[margin_bin])
    label = best if classifier.switch_gains[margin_bin] > threshold else last
    return float(label), float(best), np.float64(probabilities[label])


@jit_kernel
def train_model(
    state: State, index: int, actual: float, last_value: float, network_prediction: float
) -> int:
    """Take one step on the cross-entropy between forecast `index` of `state` and `actual`.

    Count the transition from `last_value`, and whether `network_prediction` beat it.
    """
    label, last, context = int(actual), int(last_value), state.classifier_contexts[index]
    restore_activations(state, index)
    errors = get_output_errors(state)
    _compute_class_probabilities(state, last, context.run_length, errors)
    loss, baseline_loss = 1.0 - errors[label], 0.0 if label == last else 1.0
    errors[label] -= 1.0
    _update_counts(state.classifier, context, last, int(network_prediction), label)
    if should_skip_update(state.learner.monitor, loss < NEGLIGIBLE_LOSS, baseline_loss):
        return 0
    return update_network(state, loss, baseline_loss)


@jit_kernel
def _get_run_bin(run_length: int) -> int:
    if run_length < EXACT_RUN_BINS:
        return run_length
    return min(EXACT_RUN_BINS + int(4 * math.log2(run_length / EXACT_RUN_BINS)), RUN_BINS - 1)


@jit_kernel
def _compute_class_probabilities(state: State, last: int, run_length: int, out: Floats) -> None:
    """A softmax over the observed classes, in which the outputs add to the prior's log odds."""
    classifier, counts = state.classifier, state.class_history.counts
    outputs, by_class = get_outputs(state.network), classifier.by_class[last]
    by_run = classifier.by_run[last % ONE_HOT_WIDTH, _get_run_bin(run_length)]
    base_rate = (by_class.changes + 0.5) / (by_class.cases + 2)
    change_probability = (by_run.changes + 4 * base_rate) / (by_run.cases + 4)
    transition_count = 0.0
    for label in range(len(outputs)):
        if counts[label] and label != last:
            transition_count += classifier.transitions[last, label] + 0.5
    max_output, total = outputs[argmax(outputs)], 0.0
    fill_array(out, 0.0)
    for label in range(len(outputs)):
        if counts[label]:
            fraction = (classifier.transitions[last, label] + 0.5) / transition_count
            prior = 1 - change_probability if label == last else change_probability * fraction
            out[label] = prior * math.exp(max(outputs[label] - max_output, -30.0)) + 1e-30
            total += out[label]
    for label in range(len(outputs)):
        out[label] /= total


@jit_kernel
def _update_counts(classifier: Record, context: Record, last: int, best: int, actual: int) -> None:
    by_run = classifier.by_run[last % ONE_HOT_WIDTH, _get_run_bin(context.run_length)]
    _count_change(classifier.by_class[last], actual != last)
    _count_change(by_run, actual != last)
    if actual != last:
        for label in range(MAX_CLASSES):
            count = classifier.transitions[last, label] * COUNT_DECAY
            classifier.transitions[last, label] = (count if count > 1e-6 else 0) + (label == actual)
    if best != last:
        index, gain = context.margin_bin, int(actual == best) - int(actual == last)
        classifier.switch_counts[index] = COUNT_DECAY * classifier.switch_counts[index] + abs(gain)
        classifier.switch_gains[index] = COUNT_DECAY * classifier.switch_gains[index] + gain


@jit_kernel
def _count_change(counts: Record, changed: bool) -> None:
    counts.cases = COUNT_DECAY * counts.cases + 1
    counts.changes = (COUNT_DECAY * counts.changes if counts.changes > 1e-6 else 0.0) + changed
