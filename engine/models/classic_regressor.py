"""`classic` for numbers: min-max scaled lags and inputs, into a sigmoid network.

`engine.models.dispatch` documents the parameters of the interface.
"""

import math
from typing import Final

from engine.features.exogenous import (
    write_level_features,
)
from engine.features.scaling import (
    BOUNDS,
    expand_bounds,
    scale_to_band,
    scale_value,
    unscale_from_band,
)
from engine.jit.arithmetic import clip, fill_array, push_front
from engine.jit.decorators import define_record, jit_kernel
from engine.jit.state_accessor import State
from engine.limits import LARGEST
from engine.models.classic import LAGS, update_input_bounds
from engine.models.learner import (
    encode_window,
    ensure_initialized,
    restore_activations,
    run_network,
    update_network,
)

FEATURE_COUNTS: Final = (LAGS, 1)
WINDOW_COLUMNS: Final = (0,)

CLASSIC_REGRESSOR_STATE = define_record(
    lags=("f8", LAGS), lag_bounds=(BOUNDS, LAGS), target_bounds=BOUNDS
)

observe_inputs = update_input_bounds


@jit_kernel
def observe_target(state: State, actual: float, after_gap: bool) -> None:
    """Push `actual` onto the lags of `state`. `after_gap` has no effect."""
    classic = state.classic_regressor
    if not classic.target_bounds.known:
        fill_array(classic.lags, actual)
    push_front(classic.lags, actual)
    expand_bounds(classic.target_bounds, actual)
    expand_bounds(state.learner.shared_bounds, actual)
    for lag in range(LAGS):
        expand_bounds(classic.lag_bounds[lag], classic.lags[lag])


@jit_kernel
def predict_target(state: State, index: int, time: float) -> tuple[float, float, float]:
    """Predict the network's output of `state`, for forecast `index`. `time` has no effect."""
    classic, features = state.classic_regressor, state.pending_features[index]
    shared_bounds, shared_scale = state.learner.shared_bounds, state.core.plan.shared_scale
    ensure_initialized(state, False)
    for lag in range(LAGS):
        bounds = shared_bounds if shared_scale else classic.lag_bounds[lag]
        features[lag] = scale_value(bounds, classic.lags[lag])
    write_level_features(state, features[LAGS:])
    encode_window(state, index)
    prediction = clip(unscale_from_band(classic.target_bounds, run_network(state, index)), LARGEST)
    return prediction, prediction, math.nan


@jit_kernel
def train_model(
    state: State, index: int, actual: float, last_value: float, network_prediction: float
) -> int:
    """Take one step on the squared error between forecast `index` of `state` and `actual`."""
    bounds = state.classic_regressor.target_bounds
    output = restore_activations(state, index)
    expand_bounds(bounds, actual)
    state.learner.output_errors[0] = output - scale_to_band(bounds, actual)
    return update_network(state, 0.0, 0.0)
