"""The schedule of the collapse and leak checks."""

from typing import Final

from engine.diagnostics.collapse import find_collapsed, update_projections
from engine.diagnostics.leak import find_leaks
from engine.jit.decorators import jit_kernel
from engine.jit.state_accessor import State

INITIAL_INTERVAL: Final = 16
INTERVAL: Final = 256
"""Cases between collapse checks, whose cost is quadratic in the inputs."""


@jit_kernel
def check_inputs(state: State, count: int, actual: float) -> tuple[int, int]:
    """Check the inputs of `state` after `count` cases, the last with the target `actual`.

    Return masks of the newly collapsed and the newly leaking inputs, at most one of them nonzero.
    """
    plan = state.core.plan
    if len(state.slots) > 1 and not plan.shared_scale:
        update_projections(state, state.core.diagnostics_random)
        is_due = count % (INITIAL_INTERVAL if count < INTERVAL else INTERVAL) == 0
        collapsed = find_collapsed(state, count) if is_due else 0
        if collapsed:
            return collapsed, 0
    return 0, find_leaks(state, actual) if plan.horizon == 0 else 0
