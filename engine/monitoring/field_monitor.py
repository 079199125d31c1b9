"""The monitor of one numeric field: anomalies, drift, and stuck and missing readings."""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.monitoring.episodes import (
    EPISODE,
    QUIET_LENGTH,
    end_episode,
    is_settling,
    update_episode,
)
from engine.monitoring.faults import (
    DAILY_PROFILE_DISTANCE,
    LOCAL_DEVIATION,
    LONG_PATTERN_DISTANCE,
    MAX_MAGNITUDE,
    SHORT_PATTERN_DISTANCE,
    VALUE,
)
from engine.monitoring.patterns import MIN_PROFILE_DAYS, reset_profile, update_patterns
from engine.monitoring.runs import MISSING_MONITOR, update_missing_monitor
from engine.monitoring.statistics import (
    FIELD_STATISTIC_COUNT,
    FIELD_STATISTICS,
    TARGET_STATISTIC_COUNT,
    WARM_UP_LENGTH,
    compute_max_score,
    learn_statistics,
    update_statistics,
)
from engine.monitoring.stuck import STUCK_MONITOR, is_run_suspect, update_stuck_monitor

MAX_SCORE: Final = 1000.0
TOTAL_INCREASE_COUNT: Final = 48
"""Increases without a decrease after which a field is a running total."""
MIN_RESTART_INTERVAL: Final = 4

FIELD_MONITOR: Final = define_record(
    statistics=FIELD_STATISTICS,
    episode=EPISODE,
    stuck=STUCK_MONITOR,
    missing=MISSING_MONITOR,
    count="i8",
    score="f8",  # of the latest record; 0 if it had no reading
    increase_count="i4",  # since the last decrease
    is_total="?",  # the statistics describe the increments, not the values
)


@jit_kernel
def update_field_monitor(monitor: Record, value: float, time: float) -> int:
    """Take the `value` of an input or a prediction at `time`, and return the flags of its events.

    Call it for every record of the stream. `value` is NaN if the record has no reading of the
    field, and `time` is NaN if the stream has no times.
    """
    flags, has_statistics = _take_reading(monitor, value, time)
    if has_statistics:
        flags |= _score_reading(monitor, FIELD_STATISTIC_COUNT, time, False)
    return flags


@jit_kernel
def update_target_monitor(monitor: Record, patterns: Record, value: float, time: float) -> int:
    """Like `update_field_monitor`, for a target. `patterns` is its TARGET_MONITOR.

    Every episode is reported at once as ANOMALY. If it lasts, `monitor.episode.drift` becomes
    active without a second event, and ends with DRIFT's recovery flag.
    """
    flags, has_statistics = _take_reading(monitor, value, time)
    if has_statistics:
        envelopes = monitor.statistics.envelopes
        is_first, is_in_episode = monitor.statistics.count == 1, monitor.episode.length > 0
        update_patterns(patterns, envelopes[VALUE].value, time, is_first, is_in_episode)
        envelopes[SHORT_PATTERN_DISTANCE].value = patterns.short_distance
        envelopes[LONG_PATTERN_DISTANCE].value = patterns.long_distance
        envelopes[DAILY_PROFILE_DISTANCE].value = patterns.profile_distance
        envelopes[LOCAL_DEVIATION].value = patterns.local_deviation
        if patterns.profile_days < MIN_PROFILE_DAYS:
            envelopes[DAILY_PROFILE_DISTANCE].upper.inverse_scale = 0.0
        flags |= _score_reading(monitor, TARGET_STATISTIC_COUNT, time, True)
        if (
            is_in_episode
            and monitor.episode.length == 0
            and monitor.episode.quiet_count < QUIET_LENGTH
        ):
            # The episode has become the new normal, which the profile did not follow.
            reset_profile(patterns)
    return flags


@jit_leaf
def _take_reading(monitor: Record, value: float, time: float) -> tuple[int, bool]:
    """Return the flags of the run monitors, and whether the statistics took `value`."""
    index, stuck = monitor.count, monitor.stuck
    monitor.count += 1
    monitor.score = 0.0
    is_present = abs(value) < MAX_MAGNITUDE
    follows_gap = monitor.missing.fault.is_active or stuck.fault.is_active
    flags = update_missing_monitor(monitor.missing, is_present, index, time)
    if not is_present:
        return flags, False
    increment = value - stuck.value if stuck.run_length else 0.0
    flags |= update_stuck_monitor(stuck, value, index, time)
    if stuck.fault.is_active:
        # The jump to the frozen value has the same cause, and needs no event of its own.
        monitor.episode.is_pending = False
    if is_run_suspect(stuck):
        # Frozen readings would trip the averages before the run is long enough to be reported.
        return flags, False

    # A total rises from its first readings. A rise that starts later is a ramp.
    if monitor.is_total or stuck.change_count <= 2 * TOTAL_INCREASE_COUNT:
        flags |= _classify_total(monitor, increment)
    if monitor.is_total and (increment < 0.0 or follows_gap):
        return flags, False
    update_statistics(monitor.statistics, increment if monitor.is_total else value, follows_gap)
    return flags, True


@jit_leaf
def _score_reading(monitor: Record, statistic_count: int, time: float, is_target: bool) -> int:
    statistics, episode = monitor.statistics, monitor.episode
    score = (
        compute_max_score(statistics, statistic_count) if statistics.count > WARM_UP_LENGTH else 0.0
    )
    monitor.score = min(score, MAX_SCORE)
    flags = update_episode(
        episode, statistics, statistic_count, score, monitor.count - 1, time, is_target
    )
    learn_statistics(statistics, statistic_count, time, episode.length > 0, is_settling(episode))
    return flags


@jit_kernel
def _classify_total(monitor: Record, increment: float) -> int:
    """Restart the statistics if the field becomes a total or stops being one. Return the flags."""
    was_total = monitor.is_total
    if increment > 0.0:
        monitor.increase_count = min(monitor.increase_count + 1, TOTAL_INCREASE_COUNT)
        monitor.is_total |= monitor.increase_count == TOTAL_INCREASE_COUNT
    elif increment < 0.0:
        # One decrease of a total is a restart or a wraparound. Two in close succession are not.
        monitor.is_total &= monitor.increase_count >= MIN_RESTART_INTERVAL
        monitor.increase_count = 0
    if monitor.is_total == was_total:
        return 0
    flags = end_episode(monitor.episode, monitor.statistics, FIELD_STATISTIC_COUNT)
    monitor.statistics.count = 0
    return flags
