"""`auto` for numbers: a pretrained gate over simple forecasts, corrected by online learners.

A linear model learns the gate's error, a network learns the linear model's, and the prediction is
a weighted mean of the three and no-change. The trunk holds the history for all horizons. A head has
a network only if it has inputs of its own, and reads the trunk's through a linear readout.

`engine.models.dispatch` documents the parameters of the interface.
"""

import math
from typing import Final

import numpy as np

from engine.features import components
from engine.features.base_forecasts import BASE_COUNT, get_horizon_unit, write_base_forecasts
from engine.features.differencing import FEATURE_GAIN, FEATURE_LIMIT
from engine.features.exogenous import FEATURES_PER_SLOT, write_series_features
from engine.features.level_history import MATURE_LENGTH, MAX_LAG
from engine.features.residuals import (
    RESIDUALS,
    add_residual,
    get_residual_bin,
    update_residual_profile,
)
from engine.features.scaling import center_value
from engine.features.target_history import update_history
from engine.features.target_outliers import get_scheduled_outlier, should_withhold
from engine.jit.arithmetic import clip, copy_array, fill_array
from engine.jit.decorators import Floats, define_record, jit_inline, jit_kernel, jit_leaf
from engine.jit.pointers import allocate_scratch
from engine.jit.state_accessor import State
from engine.limits import LARGEST
from engine.models.expert_weights import (
    EXPERT_WEIGHTS,
    GATE_EXPERT,
    LINEAR_EXPERT,
    NETWORK_EXPERT,
    NO_CHANGE_EXPERT,
    combine_experts,
    update_expert_weights,
)
from engine.models.gate import GATE, HORIZON_GATE, advance_gate, run_gate
from engine.models.gate_inputs import BASE_ERRORS, update_base_errors
from engine.models.learner import (
    encode_window,
    ensure_initialized,
    restore_activations,
    run_network,
    update_network,
)
from engine.models.least_squares import LINEAR_MODEL, MAX_FEATURES, predict_linear, train_linear
from engine.models.readout import SIGNAL_COUNT, run_readout, train_readout, write_signals
from engine.models.regime import REGIME_MONITOR, detect_regime_change, restart_learners
from engine.models.regressor_features import (
    LAST_CHANGE_FEATURE,
    LEVEL_FEATURE,
    SLOW_AVERAGE_FEATURE,
    TARGET_FEATURES,
    load_forecasts,
    store_forecasts,
    write_core_features,
    write_target_features,
)
from engine.models.rescaling import apply_bounds, compensate_shift, update_input_series
from engine.network.mlp import BIAS
from engine.network.saturation import should_skip_update

FEATURE_COUNTS: Final = (TARGET_FEATURES, FEATURES_PER_SLOT)
WINDOW_COLUMNS: Final = (LAST_CHANGE_FEATURE, SLOW_AVERAGE_FEATURE)
"""The last change, and the distance to the slowest average."""
MIN_CASE_COUNT: Final = 8
"""A model with a shorter history predicts no change."""
HUBER_DELTA: Final = 0.3
"""Errors above this many mean errors all have the same gradient, as under absolute loss."""
NEGLIGIBLE_LOSS: Final = 0.3
FRONT_END_SCALE: Final = 1.5
MAX_CHANGE: Final = 1e6
SETTLED_STEPS: Final = 4000
"""After this many steps, a network trains on 5 cases in 11, until the regime changes."""
CLEAR_REGRET: Final = 6.0
"""A model for which no-change has more regret than this predicts small changes too."""

REGRESSOR = define_record(
    linear=LINEAR_MODEL,
    gate=HORIZON_GATE,
    base_errors=BASE_ERRORS,
    experts=EXPERT_WEIGHTS,
    regime=REGIME_MONITOR,
)
"""What each horizon learns."""
REGRESSOR_TRUNK = define_record(
    signals=("f4", SIGNAL_COUNT),  # of the trunk's last forecast
    gate=GATE,
    residuals=RESIDUALS,
    last_value="f8",
)


@jit_kernel
def observe_target(state: State, actual: float, after_gap: bool) -> None:
    """Add `actual` to the history of `state`. See `update_series` for `after_gap`."""
    if state.core.plan.is_head:
        return
    history, trunk = state.target_history, state.regressor_trunk
    filter_outliers = bool(state.core.plan.components & components.OUTLIER_FILTER)
    update_history(history, state.core.clock, actual, after_gap, filter_outliers)
    advance_gate(trunk.gate, history)
    trunk.last_value = actual
    trunk.residuals.by_case[history.levels.count % MAX_LAG] = 0
    shift = apply_bounds(history.applied_bounds, history.series, history.series.bounds)
    if shift:
        compensate_shift(state, LEVEL_FEATURE, shift)


@jit_kernel
def observe_inputs(state: State, new_mask: int, row_after_gap: bool, after_gap: bool) -> None:
    """Update the series of each input of `state`. See `update_input_series`."""
    if len(state.slots):
        update_input_series(state, TARGET_FEATURES, new_mask, row_after_gap, after_gap)


@jit_kernel
def predict_target(state: State, index: int, time: float) -> tuple[float, float, float]:
    """Predict the case at `time` from `state`, for forecast `index`, as a change from the last."""
    history, context = state.trunk.target_history, state.regressor_contexts[index]
    series, last = history.series, state.trunk.regressor_trunk.last_value
    if len(state.layers):
        ensure_initialized(state, True)  # so that the network starts with no correction
    # After an outlier, predict reversion only if this feed's outliers revert.
    is_withheld = history.outliers.is_withheld
    will_revert = is_withheld and series.rejected_count == 1 and series.reversion_score > 0
    origin = series.level if will_revert else last
    if history.levels.count < MIN_CASE_COUNT or not series.unit > 0:
        context.unit = 0.0
        return origin, last, math.nan

    unit = context.unit = get_horizon_unit(history, state.evaluator.lead)
    _run_gate(state, index, time)
    _run_learners(state, index)
    network_prediction = clip(last + unit * context.expert_predictions[NETWORK_EXPERT], LARGEST)
    change = unit * combine_experts(state.regressor.experts, context.expert_predictions)
    if is_withheld:
        context.unit = 0.0
    outlier = get_scheduled_outlier(history, state.evaluator.lead)
    if not (math.isnan(outlier) or state.core.plan.shuffled):
        return outlier, network_prediction, math.nan
    if not abs(change) >= _get_dead_zone(state):
        return origin, network_prediction, math.nan
    return clip(origin + change, LARGEST), network_prediction, math.nan


@jit_leaf
def _get_dead_zone(state: State) -> float:
    """Return the smallest change that `state` predicts.

    On a quantized feed many changes are 0, and so is their median unless the drift is large. Any
    other prediction then adds absolute error.
    """
    series, lead = state.trunk.target_history.series, state.evaluator.lead
    if series.change_fraction * lead < 0.5:
        return float(0.5 * series.mean_step)
    if state.regressor.experts.regrets[NO_CHANGE_EXPERT] > CLEAR_REGRET:
        return 0.0
    return float((1 - series.change_fraction) * series.mean_step / math.sqrt(lead))


@jit_leaf
def _run_gate(state: State, index: int, time: float) -> None:
    """Store the gate's forecast of the case at `time`, and what it rests on, under `index`."""
    history, trunk = state.trunk.target_history, state.trunk.regressor_trunk
    context, plan, lead = state.regressor_contexts[index], state.core.plan, state.evaluator.lead
    forecasts = allocate_scratch(BASE_COUNT, np.float32)
    write_base_forecasts(history, lead, time, context.unit, forecasts)
    gate_forecast = 0.0
    # A negative control must have no skill but what it learns from its shuffled targets.
    if plan.components & components.GATE and not plan.shuffled:
        gate_forecast = run_gate(
            trunk.gate, history, state.regressor, forecasts, lead, context.unit
        )
    context.expert_predictions[GATE_EXPERT] = gate_forecast
    store_forecasts(context, forecasts)
    context.origin = history.levels.count % MAX_LAG
    context.profile_bin = get_residual_bin(history, len(state.residual_profile), lead, time)
    context.profile_residual = state.residual_profile[context.profile_bin]


@jit_leaf
def _run_learners(state: State, index: int) -> None:
    """Store under `index` the forecasts of the linear model and the network of `state`."""
    history, trunk = state.trunk.target_history, state.trunk.regressor_trunk
    context, plan, linear = state.regressor_contexts[index], state.core.plan, state.regressor.linear
    features, predictions = state.pending_features[index], context.expert_predictions
    if plan.is_head and not _has_signals(state.trunk):
        context.level_feature = 0.0
    elif plan.is_head:
        output = run_readout(state.readout, trunk.signals, state.pending_signals[index])
        context.level_feature = clip(output * linear.mean_error, FEATURE_LIMIT)
    else:
        context.level_feature = center_value(history.applied_bounds, history.series.level)
    if len(features):
        write_target_features(context, trunk, history, plan.is_head, features)
        write_series_features(state, features[TARGET_FEATURES:])
    prediction = predictions[GATE_EXPERT] + predict_linear(
        linear, _load_linear_inputs(state, index)
    )
    predictions[LINEAR_EXPERT] = predictions[NETWORK_EXPERT] = prediction
    if len(features):
        features[0] = FEATURE_GAIN * clip(prediction, FEATURE_LIMIT)
        encode_window(state, index)
        offset, scale = _get_output_scaling(state, predictions[LINEAR_EXPERT])
        predictions[NETWORK_EXPERT] = offset + scale * run_network(state, index)
    if not plan.is_head:
        write_signals(
            trunk.signals, state.network, context.level_feature, features[TARGET_FEATURES:]
        )


@jit_leaf
def _get_output_scaling(state: State, linear_prediction: float) -> tuple[float, float]:
    """Return the offset and the scale that turn an output of the network of `state` into a change.

    With a front end it does not correct `linear_prediction`, whose noise would hide a rare pattern.
    """
    if len(state.front_end):
        return 0.0, FRONT_END_SCALE
    return float(linear_prediction), float(state.regressor.linear.mean_error)


@jit_leaf
def _has_signals(trunk: State) -> bool:
    """Return whether the network of `trunk` reads more than its heads do themselves."""
    return len(trunk.slots) > 0 or len(trunk.front_end) > 0


@jit_inline
def _load_linear_inputs(state: State, index: int) -> Floats:
    """Return the inputs of the linear model of `state` for forecast `index`."""
    inputs: Floats = allocate_scratch(MAX_FEATURES, np.float32)[: len(state.covariance)]
    features = state.pending_features[index]
    if len(features):
        fill_array(inputs[len(features) :], 0.0)
        copy_array(inputs, features[:MAX_FEATURES])
    else:
        write_core_features(state.regressor_contexts[index], inputs)
    inputs[0] = BIAS
    return inputs


@jit_kernel
def train_model(
    state: State, index: int, actual: float, last_value: float, network_prediction: float
) -> int:
    """Train each expert of `state` on forecast `index`: the change from `last_value` to `actual`.

    A change is skipped if either of its ends may be a spike.
    """
    history, trunk = state.trunk.target_history, state.trunk.regressor_trunk
    regressor, plan, context = state.regressor, state.core.plan, state.regressor_contexts[index]
    change = clip((actual - last_value) / context.unit, MAX_CHANGE)
    if not context.unit > 0 or math.isnan(change):
        return 0
    if plan.components & components.OUTLIER_FILTER and should_withhold(history.series, actual):
        return 0
    overlap, residual = state.evaluator.horizon, change - context.expert_predictions[GATE_EXPERT]
    update_expert_weights(regressor.experts, context, change, _get_expert_mask(state), overlap)
    forecasts = allocate_scratch(BASE_COUNT, np.float32)
    load_forecasts(context, forecasts)
    update_base_errors(regressor.base_errors, forecasts, change, overlap)
    period = history.period * state.evaluator.lead / overlap  # between trained forecasts
    update_residual_profile(state.residual_profile, context.profile_bin, residual, period)
    if not plan.is_head:
        add_residual(trunk.residuals, context.origin, residual)
    if plan.components & components.LINEAR and _is_linear_due(state):
        _train_linear_parts(state, index, residual)
    action = _train_network(state, index, change) if len(state.layers) else 0
    if plan.components & components.REINITIALIZATION:
        error = abs(change - context.expert_predictions[NETWORK_EXPERT])
        cause = detect_regime_change(regressor.regime, error, abs(residual), context.unit, overlap)
        if cause:
            restart_learners(state, cause)
    return action


@jit_leaf
def _train_linear_parts(state: State, index: int, residual: float) -> None:
    linear = state.regressor.linear
    inputs, discount = _load_linear_inputs(state, index), math.sqrt(state.evaluator.horizon)
    readout_share = linear.weights[LEVEL_FEATURE] * inputs[LEVEL_FEATURE]
    error = train_linear(linear, state.covariance, inputs, residual, discount)
    if state.core.plan.is_head and _has_signals(state.trunk):
        target = (error + readout_share) / linear.mean_error
        train_readout(state.readout, state.pending_signals[index], target, discount)


@jit_leaf
def _is_linear_due(state: State) -> bool:
    """Return whether the linear model of `state` trains. Late in a regime, it skips 5 in 11.

    Above horizon 1 it skips none if it has inputs, as it would track their weights too slowly.
    """
    if state.evaluator.horizon > 1 and len(state.slots):
        return True
    is_mature = state.training.moment_steps > MATURE_LENGTH
    return bool(not (is_mature and state.regressor.experts.count % 11 % 2))


@jit_leaf
def _is_network_due(state: State) -> bool:
    """Return whether the network of `state` trains on the forecast that was just resolved."""
    count, plan = state.regressor.experts.count, state.core.plan
    if plan.duration and state.evaluator.horizon > 3 and not plan.has_future_inputs:
        # Its learning rate cannot be set by its overlap in advance, so it takes fewer steps.
        return bool(count % int(math.sqrt(state.evaluator.horizon)) == 0)
    is_settled = state.training.moment_steps > SETTLED_STEPS and not len(state.front_end)
    return bool(not is_settled or count % 11 % 2)  # 11 divides no common season.


@jit_kernel
def _train_network(state: State, index: int, change: float) -> int:
    if not _is_network_due(state):
        return 0
    prediction = state.regressor_contexts[index].expert_predictions[LINEAR_EXPERT]
    offset, scale = _get_output_scaling(state, prediction)
    target = clip((change - offset) / scale, MAX_CHANGE)
    error = restore_activations(state, index) - target
    state.learner.output_errors[0] = clip(error / HUBER_DELTA, 1.0)
    is_negligible = abs(error) * scale < NEGLIGIBLE_LOSS
    if should_skip_update(state.learner.monitor, is_negligible, abs(change)):
        return 0
    return update_network(state, abs(error), max(abs(target), NEGLIGIBLE_LOSS))


@jit_leaf
def _get_expert_mask(state: State) -> int:
    enabled = state.core.plan.components
    has_network = len(state.layers) > 0 and bool(enabled & components.NETWORK)
    if not enabled & components.EXPERT_WEIGHTS:
        return 1 << (NETWORK_EXPERT if has_network else LINEAR_EXPERT)
    return (
        1 << NO_CHANGE_EXPERT
        | 1 << GATE_EXPERT
        | 1 << LINEAR_EXPERT
        | has_network << NETWORK_EXPERT
    )
