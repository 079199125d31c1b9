"""The latest values of a series, in single precision at any offset and scale."""

from typing import Final

import numpy as np

from engine.jit.arithmetic import clip, copy_array
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

MAX_LAG: Final = 1024
KEPT_COUNT: Final = MAX_LAG + 8
"""The values that can be read: each lag, and the few before it that its changes span."""
MAX_OFFSET: Final = 63
"""The values move back to the start of their array once in this many cases, and not in each."""
MATURE_LENGTH: Final = 8192
"""After this many cases, what changes slowly is derived from a history less often."""
MAX_STORED: Final = 1e9
MAX_ORIGIN_DISTANCE: Final = 1e3
MAX_UNIT_RATIO: Final = 16.0

LEVEL_HISTORY = define_record(
    values=("f4", KEPT_COUNT + MAX_OFFSET + 1),  # (level - origin) / unit, the oldest first
    swings=("i2", KEPT_COUNT + MAX_OFFSET + 1),  # see `engine.features.neighbors`
    offset="i8",
    count="i8",
    origin="f8",
    unit="f8",
)


@jit_leaf
def get_present_index(levels: Record) -> int:
    """Return the index of the latest value in `levels.values`."""
    return int(KEPT_COUNT + levels.offset)


@jit_leaf
def get_max_lag(levels: Record) -> int:
    """Return the lag of the oldest value of `levels` that may be compared with the present."""
    return int(min(levels.count - 1, MAX_LAG))


@jit_leaf
def get_past_change(levels: Record, lag: int, span: int) -> float:
    """Return the change in `levels` over `span` cases that ended `lag` cases ago."""
    end = get_present_index(levels) - lag
    return float((levels.values[end] - levels.values[end - span]) * levels.unit)


@jit_leaf
def encode_level(levels: Record, level: float) -> float:
    """Return `level` as `levels` stores it."""
    return clip((level - levels.origin) / levels.unit, MAX_STORED) if levels.unit > 0 else 0.0


@jit_kernel
def append_level(levels: Record, level: float) -> None:
    """Make `level` the latest value of `levels`."""
    if levels.offset == MAX_OFFSET:
        copy_array(levels.values, levels.values[MAX_OFFSET + 1 :])
        copy_array(levels.swings, levels.swings[MAX_OFFSET + 1 :])
        levels.offset = -1
    levels.offset += 1
    levels.count += 1
    levels.values[get_present_index(levels)] = encode_level(levels, level)


@jit_kernel
def rebase_levels(levels: Record, level: float, unit: float) -> tuple[float, float]:
    """Move the origin of `levels` to `level` and its unit to `unit`, if precision requires it.

    Return the factor and the shift that this applied to each stored value.
    """
    if levels.count == 0:
        levels.origin = level
    is_near = abs(level - levels.origin) <= MAX_ORIGIN_DISTANCE * unit
    if not unit > 0 or (is_near and 1 / MAX_UNIT_RATIO < levels.unit / unit < MAX_UNIT_RATIO):
        return 1.0, 0.0
    factor = min(levels.unit / unit, MAX_STORED)
    shift = clip((levels.origin - level) / unit, MAX_STORED)
    levels.origin, levels.unit = level, unit
    transform_values(levels.values, factor, shift)
    return factor, shift


@jit_kernel
def transform_values(values: Floats, factor: float, shift: float) -> None:
    """Multiply the stored `values` by `factor`, and add `shift`."""
    for index in range(len(values)):
        value = clip(values[index] * factor + shift, MAX_STORED)
        values[index] = np.float32(value if abs(value) > 1e-20 else 0.0)
