"""`--counter`: running totals, converted to their increments."""

import math

from engine.jit import Record, jit_kernel


@jit_kernel
def compute_increment(field: Record, total: float) -> float:
    """Return the rise of `total` since the last reading: NaN at first, negative for a reset."""
    increment: float = total - field.total
    recovered = total - field.total_before_reset
    if increment < 0:
        if not field.has_fallen:
            field.total_before_reset, field.has_fallen = field.total, True
    elif increment > 0:
        if recovered >= 0:
            # A meter that reports 0 for a while and then continues from its total was not reset.
            # One that was reset climbs back to that total in ordinary steps.
            step = field.last_increment
            if increment > (3 * step if field.has_fallen else 10 * max(recovered, step)):
                increment = recovered
            field.total_before_reset = math.nan
        field.has_fallen = False
        if increment > 0:
            field.last_increment = increment
    field.total = total
    return increment
