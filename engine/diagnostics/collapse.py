"""Detection of distinct inputs that become identical when each is scaled by its own bounds.

The model then sees one input where the feed has several. Each input's recent values are summarized
by random projections. Those are linear, so they can be scaled by the current bounds afterwards,
and two inputs' projections agree only if their scaled values do.
"""

import math
from typing import Final

from engine.features.exogenous import get_field
from engine.jit.arithmetic import sample_uniform
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.jit.state_accessor import State

PROJECTION_COUNT: Final = 2
PROJECTION_DECAY: Final = 0.999
TOLERANCE: Final = 1e-5
"""The root mean square difference between scaled values."""

COLLAPSE = define_record(
    value_sums=("f8", PROJECTION_COUNT),
    weight_sums=("f8", PROJECTION_COUNT),
    scaled_sums=("f8", PROJECTION_COUNT),
    is_detected="?",
    is_reported="?",
)


@jit_kernel
def update_projections(state: State, random: Record) -> None:
    """Add the value of each input of `state` to its projections, with weights from `random`."""
    weights = sample_uniform(random) - 0.5, sample_uniform(random) - 0.5
    entries, entry_indices = state.entries, state.input_map.entry_indices
    for slot_index, slot in enumerate(state.slots):
        value = entries[entry_indices[slot_index]].field.value
        if not math.isnan(value):
            value_sums, weight_sums = slot.collapse.value_sums, slot.collapse.weight_sums
            for index in range(PROJECTION_COUNT):
                value_sums[index] = PROJECTION_DECAY * value_sums[index] + weights[index] * value
                weight_sums[index] = PROJECTION_DECAY * weight_sums[index] + weights[index]


@jit_kernel
def find_collapsed(state: State, case_count: int) -> int:
    """Flag the collapsed inputs of `state` after `case_count` cases. Return a mask of new ones."""
    slots = state.slots
    for slot_index, slot in enumerate(slots):
        field = get_field(state, slot_index)
        collapse, bounds = slot.collapse, field.series.bounds
        collapse.is_detected = False
        # A constant has no information to lose, and a category is not scaled.
        is_scaled = bounds.high > bounds.low and not field.is_category
        span = bounds.high - bounds.low if is_scaled else math.nan
        for index in range(PROJECTION_COUNT):
            shifted = collapse.value_sums[index] - bounds.low * collapse.weight_sums[index]
            collapse.scaled_sums[index] = shifted / span

    tolerance = TOLERANCE * math.sqrt(min(case_count, 0.5 / (1.0 - PROJECTION_DECAY)) / 12.0)
    for second in range(len(slots)):
        for first in range(second):
            if _are_collapsed(state, first, second, tolerance):
                slots[first].collapse.is_detected = slots[second].collapse.is_detected = True

    new_mask = 0
    for index in range(len(slots)):
        collapse = slots[index].collapse
        if collapse.is_detected and not collapse.is_reported:
            collapse.is_reported = True
            new_mask |= 1 << index
    return new_mask


@jit_kernel
def _are_collapsed(state: State, slot_index: int, other_index: int, tolerance: float) -> bool:
    slot, other = state.slots[slot_index], state.slots[other_index]
    for index in range(PROJECTION_COUNT):
        difference = slot.collapse.scaled_sums[index] - other.collapse.scaled_sums[index]
        if not abs(difference) < tolerance:
            return False
    # With equal bounds they were copies before scaling too.
    first = get_field(state, slot_index).series.bounds
    second = get_field(state, other_index).series.bounds
    return bool(first.low != second.low or first.high != second.high)
