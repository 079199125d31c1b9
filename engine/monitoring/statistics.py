"""The statistics of one field, each with an envelope, and the margins of their thresholds."""

import math
from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.monitoring.envelope import (
    ENVELOPE,
    advance_bounds,
    clip_to_bounds,
    clip_to_reference,
    compare_to_reference,
    compute_score,
    reset_envelope,
    set_thresholds,
    start_generation,
    track_extremes,
)
from engine.monitoring.faults import (
    CHANGE,
    LOCAL_DEVIATION,
    LONG_MEAN,
    MEDIUM_MEAN,
    MEDIUM_MEAN_CHANGE,
    SHORT_MEAN,
    SHORT_MEAN_CHANGE,
    SHORT_PATTERN_DISTANCE,
    VALUE,
)
from engine.monitoring.runs import is_generation_recent

FIELD_STATISTIC_COUNT: Final = SHORT_PATTERN_DISTANCE
TARGET_STATISTIC_COUNT: Final = LOCAL_DEVIATION + 1
WINDOWS: Final = (1.0, 8.0, 32.0, 256.0, 1.0, 8.0, 32.0, 4.0, 32.0, 8.0, 4.0)
"""The memory of each statistic, in readings."""
IS_TWO_SIDED: Final = (True, True, True, True, False, True, True, False, False, False, True)
BLOCK_LENGTH: Final = 16
"""Readings between two updates of the thresholds."""
WARM_UP_LENGTH: Final = 96
CENTER_BLOCK_COUNT: Final = 256
FIRST_GENERATION_LENGTH: Final = 1024
MAX_GENERATION_LENGTH: Final = 32_768
TAIL_BLOCK_LENGTH: Final = 512

# A threshold lies past its bound by the sum of these fractions of the bound's distance from the
# center.
BASE_MARGIN: Final = 0.12
INPUT_MARGIN: Final = 0.06
"""Added for fields other than targets: a stream has many, and their false events add up."""
PRIOR_LENGTH: Final = 200.0
"""Divided by the reading count: a short history understates the range."""
PRIOR_WINDOW_COUNT: Final = 3.0
"""Times `window / reading_count`: a long average has had few independent values."""
MATURE_MARGIN: Final = 0.3
TAIL_MARGIN: Final = 1.2
"""Times the log of the field's tail ratio over GAUSSIAN_TAIL_RATIO."""
GAUSSIAN_TAIL_RATIO: Final = 4.0
"""The typical largest change in TAIL_BLOCK_LENGTH readings, over the mean change."""
MATURE_LENGTH: Final = 10_000.0
"""MATURE_MARGIN and TAIL_MARGIN are phased in toward this reading count. They keep the records
that a stationary field still sets from raising events for the rest of its life."""

FIELD_STATISTICS: Final = define_record(
    envelopes=(ENVELOPE, TARGET_STATISTIC_COUNT),
    count="i8",
    resolution="f8",  # the smallest nonzero change
    block_max_change="f8",
    typical_max_change="f8",
    generation_index="i8",
    generation_time="f8",
)


@jit_leaf
def update_statistics(statistics: Record, value: float, follows_gap: bool) -> None:
    """Take one `value`. If it `follows_gap`, its difference from the previous value is ignored."""
    envelopes = statistics.envelopes
    statistics.count += 1
    if statistics.count == 1:
        for index in range(TARGET_STATISTIC_COUNT):
            envelopes[index].value = value if index < CHANGE else 0.0
        statistics.resolution = statistics.typical_max_change = statistics.block_max_change = 0.0
        statistics.generation_index = 0
    change = envelopes[CHANGE].center if follows_gap else abs(value - envelopes[VALUE].value)
    envelopes[VALUE].value, envelopes[CHANGE].value = value, change
    statistics.block_max_change = max(statistics.block_max_change, change)
    is_smallest = change < statistics.resolution or statistics.resolution == 0.0
    if is_smallest and change > 0.0 and not follows_gap:
        statistics.resolution = change
    if statistics.count > WARM_UP_LENGTH:
        # A lone spike must not pass for a change of the averages.
        value = clip_to_bounds(envelopes[VALUE], value)
        change = clip_to_bounds(envelopes[CHANGE], change)
    _update_mean(statistics, SHORT_MEAN, value)
    _update_mean(statistics, MEDIUM_MEAN, value)
    _update_mean(statistics, LONG_MEAN, value)
    _update_mean(statistics, SHORT_MEAN_CHANGE, change)
    _update_mean(statistics, MEDIUM_MEAN_CHANGE, change)


@jit_leaf
def _update_mean(statistics: Record, index: int, value: float) -> None:
    envelope = statistics.envelopes[index]
    weight = compute_ewma_weight(statistics.count, 1.0 / WINDOWS[index])
    envelope.value += weight * (value - envelope.value)


@jit_leaf
def compute_max_score(statistics: Record, statistic_count: int) -> float:
    """Return the largest score among the first `statistic_count` statistics."""
    score = 0.0
    for index in range(statistic_count):
        score = max(score, compute_score(statistics.envelopes[index]))
    return score


@jit_kernel
def find_top_statistic(statistics: Record, statistic_count: int) -> int:
    """Return the index of the highest-scoring of the first `statistic_count` statistics.

    The value itself is the clearest explanation, so it wins whenever it is past its threshold.
    """
    envelopes, top_index = statistics.envelopes, VALUE
    if compute_score(envelopes[VALUE]) < 1.0:
        for index in range(statistic_count):
            if compute_score(envelopes[index]) > compute_score(envelopes[top_index]):
                top_index = index
    return top_index


@jit_kernel
def drop_ended_deviations(statistics: Record) -> None:
    """Return a mean to its range before the episode once the next shorter one crosses the center.

    After a gross fault it would otherwise take many windows to decay.
    """
    for index in (MEDIUM_MEAN, LONG_MEAN):
        envelope, shorter = statistics.envelopes[index], statistics.envelopes[index - 1]
        if (envelope.value - envelope.center) * (shorter.value - envelope.center) < 0.0:
            envelope.value = clip_to_reference(envelope, envelope.value)


@jit_kernel
def has_unusual_pattern(statistics: Record, statistic_count: int) -> bool:
    """Return whether a distance of a target is above its range before the episode."""
    for index in range(FIELD_STATISTIC_COUNT, statistic_count):
        envelope = statistics.envelopes[index]
        if envelope.upper.inverse_scale > 0.0 and envelope.value > envelope.upper.reference:
            return True
    return False


@jit_kernel
def find_deviating_statistic(statistics: Record) -> int:
    """Return the index of a statistic that is outside its range before the episode, or -1.

    An average counts only while the next shorter one is outside that range too. Otherwise it is
    only decaying after a deviation that has ended.
    """
    envelopes = statistics.envelopes
    for index in (MEDIUM_MEAN, SHORT_MEAN, LONG_MEAN, MEDIUM_MEAN_CHANGE, SHORT_MEAN_CHANGE):
        envelope = envelopes[index]
        direction = compare_to_reference(envelope, envelope.value)
        is_scored = envelope.upper.inverse_scale > 0.0
        shorter_value = envelopes[index - 1].value
        if is_scored and direction and direction == compare_to_reference(envelope, shorter_value):
            return index
    return VALUE if compare_to_reference(envelopes[VALUE], envelopes[VALUE].value) else -1


@jit_leaf
def learn_statistics(
    statistics: Record, statistic_count: int, time: float, is_in_episode: bool, is_settling: bool
) -> None:
    """Add the current values to the envelopes, and update the thresholds at the end of a block.

    While `is_in_episode`, the centers and generations stay as they were. While `is_settling`, the
    bounds follow the extremes without a lag.
    """
    for index in range(statistic_count):
        track_extremes(statistics.envelopes[index])
    if statistics.count % BLOCK_LENGTH == 0:
        _close_block(statistics, statistic_count, time, is_in_episode, is_settling)


@jit_kernel
def _close_block(
    statistics: Record, statistic_count: int, time: float, is_in_episode: bool, is_settling: bool
) -> None:
    count = statistics.count
    if count % TAIL_BLOCK_LENGTH == 0:
        max_change = clip_to_bounds(statistics.envelopes[CHANGE], statistics.block_max_change)
        # One fault must not pass for a heavy tail.
        if statistics.typical_max_change > 0.0:
            max_change = min(max_change, 2.0 * statistics.typical_max_change)
        weight = compute_ewma_weight(count // TAIL_BLOCK_LENGTH, 1 / 16)
        statistics.typical_max_change += weight * (max_change - statistics.typical_max_change)
        statistics.block_max_change = 0.0
    is_new_generation = not is_in_episode and _is_generation_due(statistics, time)
    if is_new_generation:
        statistics.generation_index, statistics.generation_time = count, time
    weight = compute_ewma_weight(count // BLOCK_LENGTH, 1 / CENTER_BLOCK_COUNT)
    for index in range(statistic_count):
        envelope = statistics.envelopes[index]
        if count == BLOCK_LENGTH:
            reset_envelope(envelope)
        if not is_in_episode:
            envelope.center += weight * (envelope.value - envelope.center)
        if is_new_generation:
            start_generation(envelope)
        advance_bounds(envelope, is_settling or count <= WARM_UP_LENGTH)
    update_thresholds(statistics, statistic_count)


@jit_kernel
def _is_generation_due(statistics: Record, time: float) -> bool:
    """Generations grow fourfold, so a fault during the warm-up is soon forgotten."""
    length = statistics.count - statistics.generation_index
    if length >= max(3 * statistics.generation_index, FIRST_GENERATION_LENGTH):
        return True
    return length >= MAX_GENERATION_LENGTH and not is_generation_recent(
        statistics.generation_time, time
    )


@jit_kernel
def update_thresholds(statistics: Record, statistic_count: int) -> None:
    """Set the thresholds of the first `statistic_count` statistics from their bounds."""
    count = statistics.count
    if count < WARM_UP_LENGTH:
        return
    mean_change = statistics.envelopes[CHANGE].center
    tail_ratio = statistics.typical_max_change / mean_change if mean_change > 0.0 else 0.0
    tail_weight = math.log(max(tail_ratio / GAUSSIAN_TAIL_RATIO, 1.0))
    maturity = min(float(count) / MATURE_LENGTH, 1.0) ** 6
    base_margin = BASE_MARGIN + PRIOR_LENGTH / count + maturity * MATURE_MARGIN
    if statistic_count == FIELD_STATISTIC_COUNT:
        base_margin += INPUT_MARGIN
    for index in range(statistic_count):
        window = WINDOWS[index]
        if count < 3.0 * window:
            continue
        margin = base_margin + PRIOR_WINDOW_COUNT * window / count
        # Averaging thins the tails.
        margin += maturity * TAIL_MARGIN * tail_weight / math.sqrt(math.sqrt(window))
        resolution = 0.0 if index == LOCAL_DEVIATION else statistics.resolution / window
        set_thresholds(statistics.envelopes[index], margin, resolution, IS_TWO_SIDED[index])
