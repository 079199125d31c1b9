"""Permutation importance: how much the error grows when an input is taken from another case.

Each case tests one random input, by replacing its slot and field with copies from an earlier case.
"""

from typing import Final

from engine.features.exogenous import get_field
from engine.jit.arithmetic import compute_ewma_weight, sample_uniform
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.jit.state_accessor import State
from engine.limits import RECENT_WINDOW

COPIES_PER_SLOT: Final = 32
MIN_REPLACEMENT_RATE: Final = 1 / 64

IMPORTANCE = define_record(permutation_count="i8", trial_count="i8", mean="f8")
TRIAL = define_record(slot="i8", prediction="f8")
"""A pending prediction with the input in `slot` permuted. `slot` is -1 if there was no input."""


def get_reservoir_length(slot_count: int) -> int:
    """Return the reservoir's length for `slot_count` slots. Element 0 backs up the permuted one."""
    return 1 + slot_count * COPIES_PER_SLOT


@jit_kernel
def permute_input(state: State) -> int:
    """Replace a random input of `state` by a copy from its reservoirs. Return the slot's index."""
    random = state.core.diagnostics_random
    index = int(sample_uniform(random) * len(state.slots))
    importance = state.slots[index].importance
    importance.permutation_count += 1
    count, offset = importance.permutation_count, 1 + index * COPIES_PER_SLOT
    _store_copy(state, index, 0)
    if count <= COPIES_PER_SLOT:
        _store_copy(state, index, offset + count - 1)
    sampled = offset + int(sample_uniform(random) * min(count, COPIES_PER_SLOT))
    _load_copy(state, index, sampled)
    replacement_rate = max(COPIES_PER_SLOT / count, MIN_REPLACEMENT_RATE)
    if count > COPIES_PER_SLOT and sample_uniform(random) < replacement_rate:
        state.slot_reservoir[sampled] = state.slot_reservoir[0]
        state.field_reservoir[sampled] = state.field_reservoir[0]
    return index


@jit_kernel
def restore_input(state: State, index: int) -> None:
    """Undo the `permute_input` on `state` that returned `index`, before another model runs."""
    _load_copy(state, index, 0)


@jit_kernel
def _store_copy(state: State, slot_index: int, copy_index: int) -> None:
    state.slot_reservoir[copy_index] = state.slots[slot_index]
    state.field_reservoir[copy_index] = get_field(state, slot_index)


@jit_kernel
def _load_copy(state: State, slot_index: int, copy_index: int) -> None:
    state.slots[slot_index] = state.slot_reservoir[copy_index]
    entry = state.entries[state.input_map.entry_indices[slot_index]]
    entry.field = state.field_reservoir[copy_index]


@jit_kernel
def update_importance(importance: Record, added_error: float) -> None:
    """Add one trial's `added_error` to the moving average in `importance`."""
    importance.trial_count += 1
    rate = compute_ewma_weight(importance.trial_count, 1 / RECENT_WINDOW)
    importance.mean += rate * (added_error - importance.mean)
