"""Running input normalization. Training updates the statistics; scoring never does."""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import clip
from engine.jit.decorators import Floats, Records, define_record, jit_kernel

CLIP_DEVIATIONS: Final = 8.0
"""Normalized inputs are clipped at this many standard deviations."""
MIN_COUNT_TO_CLIP: Final = 16
MIN_DEVIATION: Final = 1e-7

COLUMN_STATISTICS = define_record(count="i8", mean="f8", variance="f8", gain="f8", limit="f8")


def allocate_statistics(input_count: int) -> Records:
    """Return statistics for `input_count` inputs that change nothing until they are updated."""
    statistics = np.zeros(input_count, COLUMN_STATISTICS)
    statistics["gain"], statistics["limit"] = 1.0, np.inf
    return statistics


@jit_kernel
def update_statistics(statistics: Records, inputs: Floats, shared: bool) -> None:
    """Update `statistics` with one row of `inputs`, by Welford's algorithm.

    If `shared`, all columns use the same statistics, which preserves their relative offsets.
    """
    for column in range(len(inputs)):
        stats = statistics[0 if shared else column]
        delta = inputs[column] - stats.mean
        if stats.count >= MIN_COUNT_TO_CLIP and stats.variance > 0 and not shared:
            # Clip, so that one outlier does not dominate the variance.
            delta = clip(delta, CLIP_DEVIATIONS / stats.gain)
        stats.count += 1
        step = delta / stats.count
        stats.mean += step
        stats.variance += (delta * (delta - step) - stats.variance) / stats.count
        stats.gain = 1 / max(math.sqrt(stats.variance), MIN_DEVIATION)
        stats.limit = CLIP_DEVIATIONS
    if shared:
        for column in range(1, len(inputs)):
            statistics[column] = statistics[0]


@jit_kernel
def normalize_inputs(statistics: Records, inputs: Floats, features: Floats) -> None:
    """Write one row of `inputs`, standardized by `statistics` and clipped, to `features`."""
    for column in range(len(inputs)):
        stats = statistics[column]
        features[column] = clip((inputs[column] - stats.mean) * stats.gain, stats.limit)
