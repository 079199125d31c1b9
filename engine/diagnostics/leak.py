"""Detection of an input that copies its own case's target, possibly rounded or in other units.

Levels can agree without leakage, as under a shared trend, so changes are compared. Each case has
one vote, so a spike in both fields is not evidence.
"""

import math
from typing import Final

from engine.features.exogenous import get_field
from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.jit.state_accessor import State

MIN_VOTES: Final = 16
VOTE_WINDOW: Final = 200
AGREEMENT_THRESHOLD: Final = 0.85
ROUNDING_TOLERANCE: Final = 0.06
"""For a copy in other units, as a fraction of the target's second difference."""

LEAK = define_record(
    last_value="f8",
    last_target="f8",
    last_change="f8",
    slope="f8",
    vote_count="i8",
    agreement="f8",
    label="i4",  # for a category: the class that last occurred with it
    is_detected="?",
    is_reported="?",
)


@jit_kernel
def find_leaks(state: State, actual: float) -> int:
    """Compare each input of `state` with the target `actual`. Return a mask of new leaks."""
    slots, classify, new_mask = state.slots, state.core.plan.classify, 0
    for index in range(len(slots)):
        field, leak, target = get_field(state, index), slots[index].leak, actual
        if math.isnan(field.value):
            continue
        if classify and field.is_category:
            target = 1.0 if actual == leak.label else 0.0
            if field.value:
                leak.label = int(actual)
        _update_agreement(leak, field.value, target)
        if leak.is_detected and not leak.is_reported:
            leak.is_reported = True
            new_mask |= 1 << index
    return new_mask


@jit_kernel
def _update_agreement(leak: Record, value: float, target: float) -> None:
    step, change = value - leak.last_value, target - leak.last_target
    leak.last_value, leak.last_target = value, target
    if step == 0.0 and change == 0.0:
        return
    # Any two linear trends are proportional, so their tolerance is almost 0.
    tolerance = ROUNDING_TOLERANCE * abs(change - leak.last_change) + 0.001 * abs(change)
    leak.last_change = change
    is_proportional = abs(change - leak.slope * step) < tolerance
    agrees = is_proportional or abs(target - value) < 0.15 * abs(change)
    if step != 0.0 and change != 0.0:
        # One rounded step is a noisy estimate, so a slope that fits only tracks the median.
        if leak.agreement > 0.5 and leak.slope != 0.0:
            leak.slope += clip(change / step - leak.slope, 0.005 * abs(leak.slope))
        else:
            leak.slope = change / step
    leak.vote_count += 1
    rate = compute_ewma_weight(leak.vote_count, 1 / VOTE_WINDOW)
    leak.agreement += rate * (agrees - leak.agreement)
    threshold = 0.5 if leak.is_detected else AGREEMENT_THRESHOLD
    leak.is_detected = leak.vote_count >= MIN_VOTES and leak.agreement > threshold
