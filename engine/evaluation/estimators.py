"""Outlier-resistant running estimates for the baselines: median, level, line and majority."""

from typing import Final

from engine.jit.arithmetic import clip, compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_leaf
from engine.limits import LARGEST

MEDIAN_WINDOW: Final = 2000
SCALE_WINDOW: Final = 32
MAX_SCALE_MULTIPLE: Final = 8.0
LINE_CLIP: Final = 2.0
"""The largest residual that a line learns from, in mean absolute residuals."""
JUMP: Final = 3.5
"""The residual that restarts a level, in mean absolute residuals."""
VOTE: Final = 64.0
"""A ballot is one float: the leading class plus 1, and this much for each vote of its lead."""
MAX_LEAD: Final = 3

MEDIAN: Final = define_record(value="f8", estimate="f8", scale="f8", count="i8")
LEVEL: Final = define_record(mean="f8", scale="f8", count="f8")
LINE: Final = define_record(level="f8", slope="f8", scale="f8")


@jit_leaf
def update_scale(scale: float, deviation: float, rate: float) -> float:
    """Return the mean `scale` moved by `rate` toward the absolute `deviation`, unless that is 0."""
    if deviation == 0.0:
        return scale
    if scale == 0.0:
        return min(deviation, LARGEST)
    return min(scale + rate * (min(deviation, MAX_SCALE_MULTIPLE * scale) - scale), LARGEST)


@jit_leaf
def update_median(median: Record, value: float) -> None:
    """Add `value` to `median`, by stochastic approximation (Robbins and Monro).

    `median.value` is the observed value nearest to the estimate, so it is exact on discrete data.
    """
    median.count += 1
    if median.count == 1:
        median.value = median.estimate = value
    deviation = value - median.estimate
    rate = compute_ewma_weight(median.count, 1 / SCALE_WINDOW)
    median.scale = update_scale(median.scale, abs(deviation), rate)
    median.estimate += clip(deviation, 2.0 * median.scale / min(median.count, MEDIAN_WINDOW))
    if abs(value - median.estimate) < abs(median.value - median.estimate):
        median.value = value


@jit_leaf
def update_level(level: Record, value: float) -> None:
    """Add `value` to `level`, the mean of the values since the last jump."""
    residual = value - level.mean
    if level.count > 0.0:
        level.scale = update_scale(level.scale, abs(residual), 1 / SCALE_WINDOW)
    level.count = 1.0 if abs(residual) > JUMP * level.scale else min(level.count + 1, SCALE_WINDOW)
    level.mean += residual / level.count


@jit_leaf
def update_line(line: Record, value: float, count: int, rate: float) -> None:
    """Add `value`, number `count`, to `line` by Holt's method with the smoothing factor `rate`.

    The first values get the larger gains of a least squares fit.
    """
    if count == 1:
        line.level = value
        return
    pair_weight = 2.0 / (count * (count + 1.0))
    predicted = line.level + line.slope
    residual = value - predicted
    line.scale = update_scale(line.scale, abs(residual), max(1.0 / count, 1 / SCALE_WINDOW))
    residual = clip(residual, LINE_CLIP * line.scale)
    level_gain = max(rate, (2.0 * count - 1.0) * pair_weight)
    slope_gain = max(rate * rate / (2.0 - rate), 3.0 * pair_weight)
    line.level = clip(predicted + level_gain * residual, LARGEST)
    line.slope = clip(line.slope + slope_gain * residual, LARGEST)


@jit_leaf
def get_leading_class(ballot: float) -> float:
    """Return the class code that leads `ballot`, or -1 if `ballot` is 0."""
    return ballot % VOTE - 1.0


@jit_leaf
def add_vote(ballot: float, code: float) -> float:
    """Return `ballot` after a vote for the class `code`: Boyer and Moore's, with a capped lead."""
    if get_leading_class(ballot) == code:
        return ballot + VOTE if ballot < MAX_LEAD * VOTE else ballot
    return ballot - VOTE if ballot > VOTE else code + 1.0
