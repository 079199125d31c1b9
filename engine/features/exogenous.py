"""The other fields that a model reads. Each has a slot, whose features are 0 while it is absent."""

import math
from typing import Final

from engine.features.differencing import (
    MAX_SCALE_MULTIPLE,
    normalize_deviation,
    normalize_feature,
    update_deviation,
    update_series,
)
from engine.features.scaling import center_value, expand_bounds, scale_value
from engine.jit.decorators import Floats, Record, define_record, jit_inline, jit_kernel, jit_leaf
from engine.jit.state_accessor import State

FEATURES_PER_SLOT: Final = 3
AVERAGE_RATE: Final = 0.02
EXOGENOUS_GAIN: Final = 0.5
"""Most fields predict a target less well than its own history, so their features are smaller."""

SAMPLING = define_record(
    level_count="i8",  # of the field's series, at the model's last case
    level="f8",
    skipped_change="f8",  # over the values since that case, without the latest
    extra_units="f8",  # by which the mean change between two cases exceeds one unit
)
"""How one model samples a field that also advances in rows without the model's target."""


@jit_inline
def get_field(state: State, slot_index: int) -> Record:
    """Return the field that `state` reads in slot `slot_index`.

    A loop that runs for every case is faster if it reads `state.entries` once.
    """
    return state.entries[state.input_map.entry_indices[slot_index]].field


@jit_leaf
def update_field_series(field: Record, after_gap: bool, filter_outliers: bool) -> None:
    """Add the value of `field` to its series. See `update_series` for the other parameters."""
    if field.is_category:
        update_field_bounds(field)
    elif not math.isnan(field.value):
        update_series(field.series, field.value, after_gap, filter_outliers)
        if field.series.unit > 0:
            update_deviation(field.deviation, field.series, AVERAGE_RATE)


@jit_leaf
def update_sampling(sampling: Record, series: Record, after_gap: bool) -> None:
    """Record in `sampling` a case that reads `series`. If `after_gap`, no change spans it."""
    skipped_count = series.level_count - sampling.level_count - 1
    sampling.skipped_change = 0.0
    if skipped_count > 0 and sampling.level_count and not after_gap:
        sampling.skipped_change = series.level - series.change - sampling.level
        if series.unit > 0:
            limit = MAX_SCALE_MULTIPLE * (1 + max(sampling.extra_units, 0.0))
            units = min(abs(series.level - sampling.level) / series.unit, limit)
            sampling.extra_units += AVERAGE_RATE * (units - 1 - sampling.extra_units)
    elif skipped_count == 0 and sampling.extra_units:
        sampling.extra_units *= 1 - AVERAGE_RATE if abs(sampling.extra_units) > 1e-3 else 0.0
    sampling.level_count, sampling.level = series.level_count, series.level


@jit_kernel
def update_field_bounds(field: Record) -> None:
    """Expand the bounds of `field` to its value, if it has one."""
    if not math.isnan(field.value):
        expand_bounds(field.series.bounds, field.value)


@jit_kernel
def update_shared_bounds(shared_bounds: Record, field: Record) -> None:
    """Expand `shared_bounds` to the bounds of `field`, if it is numeric and has a value."""
    bounds = field.series.bounds
    if bounds.known and not field.is_category and not math.isnan(field.value):
        expand_bounds(shared_bounds, bounds.low)
        expand_bounds(shared_bounds, bounds.high)


@jit_kernel
def write_level_features(state: State, features: Floats) -> None:
    """Write to `features` the value of each input of `state`, min-max scaled."""
    shared_bounds, shared_scale = state.learner.shared_bounds, state.core.plan.shared_scale
    for index in range(len(state.slots)):
        field = get_field(state, index)
        if math.isnan(field.value):
            features[index] = 0.0
        elif field.is_category:
            features[index] = field.value
        else:
            bounds = shared_bounds if shared_scale else field.series.bounds
            features[index] = scale_value(bounds, field.value)


@jit_kernel
def write_series_features(state: State, features: Floats) -> None:
    """Write to `features` the centered level, change and deviation of each input of `state`."""
    slots, entries, entry_indices = state.slots, state.entries, state.input_map.entry_indices
    for index in range(len(slots)):
        slot, offset = slots[index], index * FEATURES_PER_SLOT
        field = entries[entry_indices[index]].field
        series, sampling = field.series, slot.sampling
        features[offset] = features[offset + 1] = features[offset + 2] = 0.0
        if math.isnan(field.value):
            continue
        if field.is_category:
            features[offset] = field.value
        elif series.level_count > 0:
            features[offset] = center_value(slot.applied_bounds, series.level)
            change, unit = series.change, series.unit
            if sampling.extra_units:
                change += sampling.skipped_change
                unit *= 1 + max(sampling.extra_units, 0.0)
            features[offset + 1] = EXOGENOUS_GAIN * normalize_feature(change, unit)
            features[offset + 2] = EXOGENOUS_GAIN * normalize_deviation(field.deviation, series)
