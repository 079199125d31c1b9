"""What the `classic` regressor and classifier share."""

from typing import Final

from engine.features.exogenous import get_field, update_field_bounds, update_shared_bounds
from engine.jit.decorators import jit_kernel
from engine.jit.state_accessor import State

LAGS: Final = 8


@jit_kernel
def update_input_bounds(state: State, new_mask: int, row_after_gap: bool, after_gap: bool) -> None:
    """Expand the bounds of each input of `state`. The other parameters have no effect."""
    for index in range(len(state.slots)):
        field = get_field(state, index)
        update_field_bounds(field)
        update_shared_bounds(state.learner.shared_bounds, field)
