"""`classic` for classes: a sigmoid network with one output for each class.

`engine.models.dispatch` documents the parameters of the interface.
"""

from typing import Final

import numpy as np

from engine.features.class_history import (
    CLASS_FEATURES,
    ONE_HOT_WIDTH,
    update_class_history,
    write_class_features,
)
from engine.features.exogenous import write_level_features
from engine.features.scaling import BAND_HIGH, BAND_LOW
from engine.jit.arithmetic import argmax
from engine.jit.decorators import jit_kernel
from engine.jit.state_accessor import State
from engine.models.classic import update_input_bounds
from engine.models.learner import (
    encode_window,
    ensure_initialized,
    get_output_errors,
    restore_activations,
    run_network,
    update_network,
)
from engine.network.mlp import get_outputs

FEATURE_COUNTS: Final = (CLASS_FEATURES, 1)
WINDOW_COLUMNS: Final = range(ONE_HOT_WIDTH)

observe_inputs = update_input_bounds


@jit_kernel
def observe_target(state: State, actual: float, after_gap: bool) -> None:
    """Add the class `actual` to the history of `state`. `after_gap` has no effect."""
    update_class_history(state.class_history, int(actual), state.core.clock.last_time)


@jit_kernel
def predict_target(state: State, index: int, time: float) -> tuple[float, float, float]:
    """Predict the class with the highest output of `state` at `time`, for forecast `index`."""
    history, features = state.class_history, state.pending_features[index]
    ensure_initialized(state, False)
    write_class_features(history, time, features)
    write_level_features(state, features[CLASS_FEATURES:])
    encode_window(state, index)
    run_network(state, index)

    # A class's probability is proportional to its output's height in the band.
    outputs, probabilities = get_outputs(state.network), state.pending_probabilities[index]
    total = 0.0
    for label in range(len(outputs)):
        height = max(outputs[label] - BAND_LOW, 1e-3)
        probabilities[label] = height if history.counts[label] else 0.0
        total += probabilities[label]
    for label in range(len(outputs)):
        probabilities[label] /= total
    best = argmax(probabilities)
    return float(best), float(best), np.float64(probabilities[best])


@jit_kernel
def train_model(
    state: State, index: int, actual: float, last_value: float, network_prediction: float
) -> int:
    """Take one step on the squared error between forecast `index` of `state` and `actual`."""
    restore_activations(state, index)
    outputs, errors = get_outputs(state.network), get_output_errors(state)
    for label in range(len(outputs)):
        errors[label] = outputs[label] - (BAND_HIGH if label == int(actual) else BAND_LOW)
    return update_network(state, 0.0, 0.0)
