"""Groups the high scores of a field into episodes, so that one fault gives one event.

An episode starts when a score reaches 1. It is an anomaly if the field soon returns to its earlier
range, and a lasting drift condition if it does not.
"""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.monitoring.envelope import (
    clip_to_bounds,
    compare_to_reference,
    compute_score,
    limit_growth,
    save_reference,
)
from engine.monitoring.faults import (
    ANOMALY,
    CHANGE,
    DAILY_PROFILE_DISTANCE,
    DRIFT,
    FAULT,
    LOCAL_DEVIATION,
    LONG_MEAN,
    MEDIUM_MEAN,
    SHORT_PATTERN_DISTANCE,
    VALUE,
    describe_fault,
    end_condition,
    mark_onset,
)
from engine.monitoring.statistics import (
    WINDOWS,
    drop_ended_deviations,
    find_deviating_statistic,
    find_top_statistic,
    has_unusual_pattern,
    update_thresholds,
)

ONSET_SCORE: Final = 0.5
"""A change is dated from the last reading that scored less than this."""
CONFIRMATION_LENGTH: Final = 6
"""Normal readings after which an episode of an input is reported as an anomaly."""
LASTING_LENGTH: Final = 24
"""Deviating readings, less half the normal ones, after which an episode is a drift condition."""
QUIET_LENGTH: Final = 24
"""Consecutive normal readings that end an episode. A drift condition takes twice as many."""
NEW_NORMAL_LENGTH: Final = 5000
NEW_NORMAL_FACTOR: Final = 3
"""An episode is also the new normal once it is this many times as long as the history before it."""
SETTLING_LENGTH: Final = 100
"""Readings after an event during which the bounds adapt, and only a far larger score counts."""
RELEARNING_AGE: Final = 48
"""When the jump into a fault is removed from the bounds, where it would hide a later spike."""
SECOND_SCORE: Final = 1.2
SECOND_PRIOR_LENGTH: Final = 50.0
ESCALATION_FACTOR: Final = 2.0
ESCALATION_AGE: Final = 8
"""A fault takes this many readings to reach its own peak score."""

EPISODE: Final = define_record(
    anomaly=FAULT,
    drift=FAULT,
    onset_index="i8",
    onset_time="f8",
    peak_score="f4",  # of the value and the change, since the last trigger
    length="i4",  # 0 outside an episode
    trigger_age="i4",
    deviating_count="f4",
    quiet_count="i4",
    is_pending="?",  # triggered, and not yet reported
)


@jit_leaf
def update_episode(
    episode: Record,
    statistics: Record,
    statistic_count: int,
    score: float,
    index: int,
    time: float,
    is_target: bool,
) -> int:
    """Take the `score` of record number `index` at `time`, and return the flags of its events.

    A target's episode is reported at once as ANOMALY. That of another field is reported when it is
    known to be ANOMALY or DRIFT.
    """
    if episode.length or score >= 1.0:
        return _continue_episode(
            episode, statistics, statistic_count, score, index, time, is_target
        )
    # Written as selections, because a branch on the score is unpredictable.
    episode.onset_index = index if score < ONSET_SCORE else episode.onset_index
    episode.onset_time = time if score < ONSET_SCORE else episode.onset_time
    return 0


@jit_kernel
def _continue_episode(
    episode: Record,
    statistics: Record,
    statistic_count: int,
    score: float,
    index: int,
    time: float,
    is_target: bool,
) -> int:
    _update_trigger(episode, statistics, statistic_count, index, time)
    drop_ended_deviations(statistics)
    statistic = find_deviating_statistic(statistics)
    episode.deviating_count = max(episode.deviating_count + (1.0 if statistic >= 0 else -0.5), 0.0)
    is_quiet = statistic < 0 and not has_unusual_pattern(statistics, statistic_count)
    episode.quiet_count = episode.quiet_count + 1 if is_quiet and score < 1.0 else 0

    flags, drift = 0, episode.drift
    if episode.deviating_count >= LASTING_LENGTH and statistic >= 0 and not drift.is_active:
        _start_drift(episode, statistics, statistic)
        flags = 0 if is_target else DRIFT
    is_brief = episode.quiet_count >= CONFIRMATION_LENGTH
    if episode.is_pending and (
        is_target or is_brief or drift.is_active or episode.trigger_age >= RELEARNING_AGE
    ):
        episode.is_pending = False
        flags |= ANOMALY

    history_length = statistics.count - episode.length
    if episode.quiet_count >= QUIET_LENGTH * (1 + drift.is_active):
        flags |= end_episode(episode, statistics, statistic_count)
    elif episode.length >= min(NEW_NORMAL_LENGTH, NEW_NORMAL_FACTOR * history_length):
        flags |= end_condition(drift, DRIFT, True)
        episode.length = episode.quiet_count = 0
    return flags


@jit_kernel
def is_settling(episode: Record) -> bool:
    """Return whether the bounds should adapt at once to a drift condition that has just begun."""
    return bool(episode.drift.is_active and episode.trigger_age < SETTLING_LENGTH)


@jit_kernel
def end_episode(episode: Record, statistics: Record, statistic_count: int) -> int:
    """End `episode` and limit its effect on `statistics`. Return DRIFT's recovery flag, or 0."""
    if episode.length:
        for index in range(statistic_count):
            envelope = statistics.envelopes[index]
            limit_growth(envelope)
            if WINDOWS[index] > 1.0:
                envelope.value = clip_to_bounds(envelope, envelope.value)
        update_thresholds(statistics, statistic_count)
    episode.length, episode.is_pending = 0, False
    return end_condition(episode.drift, DRIFT, False)


@jit_kernel
def _update_trigger(
    episode: Record, statistics: Record, statistic_count: int, index: int, time: float
) -> None:
    """Start the episode, or recognize a second fault within it."""
    envelopes = statistics.envelopes
    if episode.length == 0:
        for statistic in range(statistic_count):
            save_reference(envelopes[statistic])
        episode.deviating_count = episode.quiet_count = 0
    instant_score = max(compute_score(envelopes[VALUE]), compute_score(envelopes[CHANGE]))
    if episode.length == 0 or (
        _is_second_fault(episode, statistics, statistic_count, instant_score)
        and not _is_returning(episode, statistics)
    ):
        _describe_trigger(episode, statistics, statistic_count, index, time)
        episode.is_pending, episode.trigger_age, episode.peak_score = True, 0, 1.0
    episode.peak_score = max(episode.peak_score, min(instant_score, 1e30))
    episode.length += 1
    episode.trigger_age += 1
    if episode.trigger_age == RELEARNING_AGE:
        for statistic in (CHANGE, SHORT_PATTERN_DISTANCE, LOCAL_DEVIATION):
            limit_growth(envelopes[statistic])


@jit_kernel
def _is_second_fault(
    episode: Record, statistics: Record, statistic_count: int, instant_score: float
) -> bool:
    age = episode.trigger_age
    if age >= SETTLING_LENGTH:
        # The bounds have seen only `age` readings of the first fault, and the slowest statistics
        # are still rising from it.
        min_score = SECOND_SCORE + SECOND_PRIOR_LENGTH / age if episode.drift.is_active else 1.0
        for index in range(statistic_count):
            is_fast = index != LONG_MEAN and index != DAILY_PROFILE_DISTANCE
            if is_fast and compute_score(statistics.envelopes[index]) >= min_score:
                return True
    return bool(age > ESCALATION_AGE and instant_score >= ESCALATION_FACTOR * episode.peak_score)


@jit_kernel
def _is_returning(episode: Record, statistics: Record) -> bool:
    """The jump that ends a drift condition is its recovery, and not another fault."""
    value, long_mean = statistics.envelopes[VALUE], statistics.envelopes[LONG_MEAN]
    jump = value.value - statistics.envelopes[MEDIUM_MEAN].value
    is_backward = jump * (long_mean.value - long_mean.center) < 0.0
    is_inside = compare_to_reference(value, value.value) == 0
    is_level_drift = episode.drift.statistic < CHANGE
    return bool(episode.drift.is_active and is_level_drift and is_backward and is_inside)


@jit_kernel
def _describe_trigger(
    episode: Record, statistics: Record, statistic_count: int, index: int, time: float
) -> None:
    # The value is the easiest statistic to understand, so it is named whenever it is enough.
    is_outlier = compute_score(statistics.envelopes[VALUE]) >= 1.0
    statistic = VALUE if is_outlier else find_top_statistic(statistics, statistic_count)
    envelope = statistics.envelopes[statistic]
    describe_fault(episode.anomaly, statistic, envelope.center, envelope.value)
    # A statistic cannot have been raised by readings much older than its window.
    elapsed_count = max(index - episode.onset_index, 1)
    age = 0 if episode.length else min(elapsed_count - 1, int(2.0 * (WINDOWS[statistic] - 1.0)))
    elapsed_time = (time - episode.onset_time) * age / elapsed_count if age else 0.0
    mark_onset(episode.anomaly, index - age, time - elapsed_time)


@jit_kernel
def _start_drift(episode: Record, statistics: Record, statistic: int) -> None:
    envelopes, drift = statistics.envelopes, episode.drift
    # The averages are clipped and lag behind a large step, which the value itself shows in full.
    if statistic < CHANGE and compare_to_reference(envelopes[VALUE], envelopes[VALUE].value):
        statistic = VALUE
    describe_fault(drift, statistic, envelopes[statistic].center, envelopes[statistic].value)
    mark_onset(drift, episode.anomaly.start_index, episode.anomaly.start_time)
    drift.is_active, episode.is_pending = True, False
