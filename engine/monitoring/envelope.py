"""The range that one statistic of a field has covered, and the score of a value against it."""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel

BOUND_RATE: Final = 0.3
"""The fraction of the gap to its extreme that a bound closes in one block. The lag lets a moving
average build up an excess, instead of raising its own bound at every reading."""
MAX_GROWTH: Final = 0.7
"""One episode moves a bound outward by at most this multiple of its distance from the center."""
HOLD_FRACTION: Final = 0.3
"""An episode continues while a statistic is this far from its earlier bound to its threshold."""
MIN_SIDE_FRACTION: Final = 0.5
"""The margin of the short side of a skewed statistic is based on this fraction of the range."""
RELATIVE_PRECISION: Final = 1e-9
MIN_SCALE: Final = 1e-150

# The lower side holds negated values, so that both sides track a maximum.
SIDE: Final = define_record(
    extreme="f8",
    previous_extreme="f8",  # of the previous generation
    bound="f8",
    reference="f8",  # the bound before the current episode
    inverse_scale="f8",  # 1 / the distance from the center to the event threshold
)
ENVELOPE: Final = define_record(value="f8", center="f8", upper=SIDE, lower=SIDE)


@jit_kernel
def reset_envelope(envelope: Record) -> None:
    """Shrink `envelope` to its current value. It scores 0 until `set_thresholds` is called."""
    envelope.center = envelope.value
    _reset_side(envelope.upper, envelope.value)
    _reset_side(envelope.lower, -envelope.value)


@jit_kernel
def _reset_side(side: Record, value: float) -> None:
    side.extreme = side.previous_extreme = side.bound = side.reference = value
    side.inverse_scale = 0.0


@jit_kernel
def track_extremes(envelope: Record) -> None:
    """Add the current value of `envelope` to its extremes."""
    envelope.upper.extreme = max(envelope.upper.extreme, envelope.value)
    envelope.lower.extreme = max(envelope.lower.extreme, -envelope.value)


@jit_kernel
def compute_score(envelope: Record) -> float:
    """Return the score of the current value of `envelope`: 0 at the center, 1 at a threshold."""
    deviation = envelope.value - envelope.center
    score: float = max(
        deviation * envelope.upper.inverse_scale, -deviation * envelope.lower.inverse_scale
    )
    return score


@jit_kernel
def clip_to_bounds(envelope: Record, value: float) -> float:
    """Return `value`, limited to the bounds of `envelope`."""
    return float(min(max(value, -envelope.lower.bound), envelope.upper.bound))


@jit_kernel
def clip_to_reference(envelope: Record, value: float) -> float:
    """Return `value`, limited to the range of `envelope` before the episode."""
    return float(min(max(value, -envelope.lower.reference), envelope.upper.reference))


@jit_kernel
def compare_to_reference(envelope: Record, value: float) -> int:
    """Return 1 or -1 if `value` is above or below the range before the episode, and 0 if inside."""
    return int(value > envelope.upper.reference) - int(-value > envelope.lower.reference)


@jit_kernel
def advance_bounds(envelope: Record, is_immediate: bool) -> None:
    """Move the bounds of `envelope` toward its extremes, or onto them if `is_immediate`."""
    rate = 1.0 if is_immediate else BOUND_RATE
    for side in (envelope.upper, envelope.lower):
        side.bound += rate * (max(side.extreme, side.previous_extreme) - side.bound)


@jit_kernel
def set_thresholds(envelope: Record, margin: float, resolution: float, is_two_sided: bool) -> None:
    """Put each threshold past its bound by `resolution` and `margin` times the side's width."""
    upper, lower, center = envelope.upper, envelope.lower, envelope.center
    min_width = MIN_SIDE_FRACTION * (upper.bound + lower.bound)
    slack = resolution + RELATIVE_PRECISION * abs(center) + MIN_SCALE
    width = max(upper.bound - center, 0.0)
    upper.inverse_scale = 1.0 / (width + margin * max(width, min_width) + slack)
    if is_two_sided:
        width = max(lower.bound + center, 0.0)
        lower.inverse_scale = 1.0 / (width + margin * max(width, min_width) + slack)


@jit_kernel
def save_reference(envelope: Record) -> None:
    """Keep the bounds of `envelope` as the reference for the episode that starts now."""
    for side, center in ((envelope.upper, envelope.center), (envelope.lower, -envelope.center)):
        side.reference = side.bound
        if side.inverse_scale > 0.0:
            side.reference += HOLD_FRACTION * (center + 1.0 / side.inverse_scale - side.bound)


@jit_kernel
def limit_growth(envelope: Record) -> None:
    """Remove from `envelope` what the episode added beyond MAX_GROWTH.

    A recurring excursion is learned within a few episodes, and a gross fault is not. A statistic
    that was constant has no width to compare with, and keeps everything.
    """
    total_width = envelope.upper.reference + envelope.lower.reference
    if total_width <= 4.0 * (RELATIVE_PRECISION * abs(envelope.center) + MIN_SCALE):
        return
    for side, center in ((envelope.upper, envelope.center), (envelope.lower, -envelope.center)):
        width = max(side.reference - center, MIN_SIDE_FRACTION * total_width)
        side.extreme = min(side.extreme, side.reference + MAX_GROWTH * width)
        side.bound = max(side.extreme, side.previous_extreme)


@jit_kernel
def start_generation(envelope: Record) -> None:
    """Drop the older of the two generations of extremes of `envelope`."""
    for side, center in ((envelope.upper, envelope.center), (envelope.lower, -envelope.center)):
        side.previous_extreme, side.extreme = side.extreme, center
