"""Ensemble spread: how much a prediction depends on the seed. It does not measure accuracy."""

import math

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.limits import RECENT_WINDOW

SPREAD = define_record(count="i8", mean="f8")


@jit_kernel
def update_spread(spread: Record, predictions: Floats, classify: bool) -> None:
    """Add the members' `predictions` of one case to `spread`.

    It averages the fraction of disagreeing pairs if `classify`, and else the standard deviation.
    """
    pair_count = len(predictions) * (len(predictions) - 1) / 2
    total = 0.0
    for second in range(len(predictions)):
        for first in range(second):
            difference = predictions[second] - predictions[first]
            total += (difference != 0.0) if classify else difference * difference / 2
    value = total / pair_count if classify else math.sqrt(total / pair_count)
    spread.count += 1
    spread.mean += compute_ewma_weight(spread.count, 1 / RECENT_WINDOW) * (value - spread.mean)
