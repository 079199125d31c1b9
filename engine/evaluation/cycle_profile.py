"""The typical value at each phase of a cycle, for the seasonal baselines.

A profile's `bins` are float32 offsets from an origin, or ballots for classes. An empty bin is 0.
"""

import math
from typing import Final

import numpy as np

from engine.evaluation.estimators import add_vote, get_leading_class, update_scale
from engine.jit.arithmetic import clip
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

MAX_CYCLES: Final = 100
"""The number of cycles over which a bin is averaged."""
GAIN: Final = 1.6
"""Makes up for the residuals that are clipped."""
SCALE_WINDOW: Final = 256
MAX_OFFSET: Final = 1e30
NONZERO: Final = 1e-30


def define_profile(bin_count: int) -> np.dtype[np.void]:
    """Return the dtype of a profile with `bin_count` bins."""
    return define_record(
        bins=("f4", bin_count),
        cycle_count="f4",
        scale="f4",
        center="f4",  # the mean position of the cases within their bins
        # The cases of the open bin are stored together, when the first case of another arrives.
        open_count="f4",
        open_position="f8",
        open_sum="f8",
    )


@jit_leaf
def _get_index(position: float, bin_count: int) -> int:
    """The result is in [0, `bin_count`) for any `position`."""
    return int(position) if 0.0 <= position < bin_count else 0


@jit_leaf
def read_bin(profile: Record, position: float, classify: bool) -> float:
    """Return the value, a class if `classify`, of the bin of `profile` at `position`, or NaN."""
    stored = float(profile.bins[_get_index(position, len(profile.bins))])
    if stored == 0.0:
        return math.nan
    return get_leading_class(stored) if classify else stored


@jit_leaf
def read_smoothed(profile: Record, position: float, radius: int) -> float:
    """Return the mean of `profile` around `position`, under a triangular kernel, or NaN.

    `radius` is in bins, and 1 gives linear interpolation.
    """
    bins: Floats = profile.bins
    position -= profile.center
    position += len(bins) * (position < 0.0)
    left = _get_index(position, len(bins))
    total = weight_sum = 0.0
    for index in range(left + 1 - radius, left + 1 + radius):
        stored = bins[index - len(bins) * (index >= len(bins))]  # A negative index wraps too.
        weight = (radius - abs(index - position)) * (stored != 0.0)
        total += weight * stored
        weight_sum += weight
    return total / weight_sum if weight_sum > 0.01 else math.nan


@jit_kernel
def update_profile(
    profile: Record, position: float, bin_count: int, value: float, classify: bool
) -> None:
    """Add `value`, a class if `classify`, to `profile` at `position` of `bin_count` bins."""
    index = _get_index(position, len(profile.bins))
    if classify:
        profile.bins[index] = add_vote(float(profile.bins[index]), value)
        return
    if profile.open_count > 0.0 and index != _get_index(profile.open_position, len(profile.bins)):
        _close_bin(profile)
        advance = position - profile.open_position
        profile.cycle_count += (advance + bin_count * (advance < 0.0)) / bin_count
        profile.open_position = position
    elif profile.open_count == 0.0:
        profile.open_position = position
    residual = clip(value, MAX_OFFSET) - profile.bins[index]
    if profile.bins[index] != 0.0:
        # Clipping makes the estimate close to the median, which minimizes absolute error.
        profile.scale = update_scale(float(profile.scale), abs(residual), 1 / SCALE_WINDOW)
        clipped = clip(residual, float(profile.scale))
        # The first cycles count in full, so that an outlier that filled a bin is averaged out.
        residual = clipped + (residual - clipped) * 3.0 / (3.0 + profile.cycle_count**2 / 4)
    profile.open_sum += residual
    profile.open_count += 1.0
    rate = 1 / SCALE_WINDOW if profile.cycle_count > 0.0 else 1.0 / profile.open_count
    profile.center += rate * (position - index - profile.center)


@jit_leaf
def _close_bin(profile: Record) -> None:
    index = _get_index(profile.open_position, len(profile.bins))
    stored = float(profile.bins[index])
    rate = GAIN / (2.0 + min(profile.cycle_count, MAX_CYCLES)) if stored != 0.0 else 1.0
    stored += rate * profile.open_sum / profile.open_count
    profile.bins[index] = stored if abs(stored) > NONZERO else NONZERO
    profile.open_sum = profile.open_count = 0.0
