"""Expanding the bounds of a min-max scaled feature without changing the prediction."""

from engine.features import components
from engine.features.exogenous import (
    FEATURES_PER_SLOT,
    update_field_series,
    update_sampling,
    update_shared_bounds,
)
from engine.features.scaling import center_value, scale_value
from engine.jit.decorators import Record, jit_kernel
from engine.jit.state_accessor import State
from engine.network.mlp import (
    BIAS,
    EMA_WEIGHTS,
    LAST_GOOD,
    WEIGHTS,
    get_incoming_weights,
    is_factored,
)


@jit_kernel
def update_input_series(
    state: State, first_feature: int, new_mask: int, row_after_gap: bool, after_gap: bool
) -> None:
    """Update the series of each input of `state`, whose features start at `first_feature`.

    See `engine.models.dispatch` for `new_mask`, `row_after_gap` and `after_gap`.
    """
    plan, slots, shared_bounds = state.core.plan, state.slots, state.learner.shared_bounds
    filter_outliers = bool(plan.components & components.OUTLIER_FILTER)
    entries, entry_indices = state.entries, state.input_map.entry_indices
    for index in range(len(slots)):
        field = entries[entry_indices[index]].field
        if new_mask >> index & 1:
            update_field_series(field, row_after_gap, filter_outliers)
        update_sampling(slots[index].sampling, field.series, after_gap)
        if plan.shared_scale:
            update_shared_bounds(shared_bounds, field)
    for index in range(len(slots)):
        series = entries[entry_indices[index]].field.series
        bounds = shared_bounds if plan.shared_scale else series.bounds
        shift = apply_bounds(slots[index].applied_bounds, series, bounds)
        if shift:
            compensate_shift(state, first_feature + index * FEATURES_PER_SLOT, shift)


@jit_kernel
def apply_bounds(applied: Record, series: Record, bounds: Record) -> float:
    """Set `applied` to `bounds`. Return how much that lowers the centered level of `series`."""
    if series.level_count == 0 or (applied.low == bounds.low and applied.high == bounds.high):
        return 0.0
    # After a level shift, the weights keep the operating point that they had before it.
    before = 2 * min(max(scale_value(applied, series.level - series.level_shift), 0.0), 1.0) - 1
    applied.low, applied.high = bounds.low, bounds.high
    return before - center_value(applied, series.level)


@jit_kernel
def compensate_shift(state: State, feature: int, shift: float) -> None:
    """Adjust the biases of `state` so that no output changes when `feature` drops by `shift`."""
    layer = state.layers[0]
    state.learner.is_cached = False
    for buffer_index in (WEIGHTS, EMA_WEIGHTS, LAST_GOOD):
        if buffer_index == EMA_WEIGHTS and is_factored(state.network):
            continue
        for unit in range(layer.width):
            row = get_incoming_weights(state.parameters[buffer_index], layer, unit)
            row[0] += row[feature + 1] * shift / BIAS
    if feature < len(state.covariance):  # which is empty without a linear model
        weights = state.regressor.linear.weights
        weights[0] += weights[feature] * shift / BIAS
