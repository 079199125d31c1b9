"""The features from which one horizon learns to correct the gate.

Every horizon has the first `CORE_FEATURES`. One with a network has all `TARGET_FEATURES`, and then
those of its inputs.
"""

import math
from typing import Final

import numpy as np

from engine.features import base_forecasts as base
from engine.features.base_forecasts import BASE_COUNT, CYCLE_FORECAST_COUNT, CYCLES
from engine.features.cycles import CYCLE_COUNT
from engine.features.differencing import FEATURE_GAIN, FEATURE_LIMIT, normalize_feature
from engine.features.exogenous import FEATURES_PER_SLOT
from engine.features.level_history import get_past_change
from engine.features.residuals import average_neighbor_residuals
from engine.jit.arithmetic import clip, clip_single
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf
from engine.models.expert_weights import EXPERT_COUNT, GATE_EXPERT
from engine.models.readout import INPUT_SIGNALS, LEVEL_SIGNAL

_SEASON, _DAY, _WEEK = (CYCLES + index * CYCLE_FORECAST_COUNT for index in range(CYCLE_COUNT))
CORE_FORECASTS: Final = (
    *(base.AVERAGES, base.AVERAGES + 1, base.AVERAGES + 2, base.MEDIAN, base.TRENDS),
    base.NEIGHBOR_LEVEL,
    *(_DAY + base.SLOW_OFFSET_LEVEL, _DAY + base.LATEST_CHANGE, _DAY + base.RESIDUAL_CHANGE),
    *(_WEEK + base.SCALED_CHANGE, _WEEK + base.SLOW_OFFSET_LEVEL, _WEEK + base.RESIDUAL_CHANGE),
)
FURTHER_FORECASTS: Final = (
    *(base.LAST_CHANGE, base.NEIGHBOR_CHANGE, base.NEIGHBOR_RESIDUAL),
    *(_SEASON + base.SLOW_OFFSET_LEVEL, _DAY + base.SCALED_CHANGE, _DAY + base.MEAN_CHANGE),
    *(_WEEK + base.MEAN_CHANGE, _WEEK + base.LATEST_CHANGE),
)

# Feature 0 is the linear model's prediction, which that model replaces by its bias.
LEVEL_FEATURE: Final = 1
"""In a head, this is its readout."""
GATE_FEATURE: Final = 2
PROFILE_FEATURE: Final = 3
CORE_FEATURES: Final = PROFILE_FEATURE + 1 + len(CORE_FORECASTS)
LAST_CHANGE_FEATURE: Final = CORE_FEATURES
SLOW_AVERAGE_FEATURE: Final = PROFILE_FEATURE + 3
CONTEXT_FEATURES: Final = CORE_FEATURES + len(FURTHER_FORECASTS)
TARGET_FEATURES: Final = CONTEXT_FEATURES + 7

RESOLUTION: Final = 2048
_MAX_STORED: Final = np.float32(15.9)
_IS_OFFSET: Final = np.zeros(BASE_COUNT, np.float32)
"""1 for a base forecast of the whole change. It is stored as its offset from the gate's forecast,
so that the two are not collinear."""
_IS_OFFSET[[base.NEIGHBOR_CHANGE, base.NEIGHBOR_LEVEL]] = _IS_OFFSET[CYCLES:] = 1
_IS_OFFSET[CYCLES + base.RESIDUAL_CHANGE :: CYCLE_FORECAST_COUNT] = 0

REGRESSOR_CONTEXT = define_record(
    unit="f8",
    expert_predictions=("f4", EXPERT_COUNT - 1),  # No-change, the last, predicts 0.
    level_feature="f4",
    profile_residual="f4",
    profile_bin="i2",
    origin="i2",  # the history's case count, modulo `MAX_LAG`
    stored_forecasts=("i2", BASE_COUNT),
)
"""What training needs to know of a pending forecast. With `unit` 0, it is not trained on."""


@jit_leaf
def store_forecasts(context: Record, forecasts: Floats) -> None:
    """Store the base `forecasts` in `context`, which must hold the gate's forecast."""
    gate_forecast = context.expert_predictions[GATE_EXPERT]
    for index in range(BASE_COUNT):
        value = clip_single(forecasts[index] - _IS_OFFSET[index] * gate_forecast, _MAX_STORED)
        context.stored_forecasts[index] = np.int32(np.float32(RESOLUTION) * value)


@jit_leaf
def load_forecasts(context: Record, forecasts: Floats) -> None:
    """Write to `forecasts` the base forecasts that `context` stores."""
    gate_forecast = context.expert_predictions[GATE_EXPERT]
    for index in range(BASE_COUNT):
        value = np.float32(context.stored_forecasts[index]) * np.float32(1 / RESOLUTION)
        forecasts[index] = value + _IS_OFFSET[index] * gate_forecast


@jit_leaf
def _get_forecast_feature(context: Record, index: int) -> np.float32:
    value = np.float32(context.stored_forecasts[index]) * np.float32(FEATURE_GAIN / RESOLUTION)
    return clip_single(value, np.float32(FEATURE_GAIN * FEATURE_LIMIT))


@jit_kernel
def write_core_features(context: Record, features: Floats) -> None:
    """Write the first `CORE_FEATURES` of `features`, except feature 0, from `context`."""
    features[LEVEL_FEATURE] = context.level_feature
    gate_forecast = context.expert_predictions[GATE_EXPERT]
    features[GATE_FEATURE] = FEATURE_GAIN * clip(gate_forecast, FEATURE_LIMIT)
    features[PROFILE_FEATURE] = FEATURE_GAIN * context.profile_residual
    for offset, index in enumerate(CORE_FORECASTS):
        features[PROFILE_FEATURE + 1 + offset] = _get_forecast_feature(context, index)


@jit_kernel
def write_target_features(
    context: Record, trunk: Record, history: Record, is_head: bool, features: Floats
) -> None:
    """Write the first `TARGET_FEATURES` of `features` from `context`, `trunk` and `history`.

    If `is_head`, the last of them are the trunk's first inputs, against which a future input
    shows how it will change.
    """
    write_core_features(context, features)
    for offset, index in enumerate(FURTHER_FORECASTS):
        features[CORE_FEATURES + offset] = _get_forecast_feature(context, index)
    rest = features[CONTEXT_FEATURES:]
    if is_head:
        rest[0] = trunk.signals[LEVEL_SIGNAL]
        for slot in range(3):
            inputs = trunk.signals[INPUT_SIGNALS + slot * FEATURES_PER_SLOT :]
            rest[1 + 2 * slot], rest[2 + 2 * slot] = inputs[0], inputs[2]
        return
    rest[0] = 0.7 * math.log((history.volatility + 0.1) / 1.1)
    rest[1] = FEATURE_GAIN * trunk.residuals.last
    rest[2] = 3 * FEATURE_GAIN * trunk.residuals.average
    rest[3] = FEATURE_GAIN * average_neighbor_residuals(trunk.residuals, history)
    for lag in range(1, 4):
        change = get_past_change(history.levels, lag, 1)
        rest[3 + lag] = normalize_feature(change, history.series.unit)
