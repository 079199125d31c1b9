"""The monitor of a class or text field: new values, shifted frequencies, and missing readings."""

import math
from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.monitoring.faults import (
    ANOMALY,
    CATEGORY_FREQUENCY,
    DRIFT,
    FAULT,
    NEW_CATEGORY,
    describe_fault,
    end_condition,
    mark_onset,
)
from engine.monitoring.runs import MISSING_MONITOR, update_missing_monitor

SLOT_COUNT: Final = 32
OTHER_SLOT: Final = SLOT_COUNT
"""Counts every value that came after the slots were full."""
MIN_CLOSED_LENGTH: Final = 200
CLOSED_FACTOR: Final = 100
"""A new value is an event once there have been this many readings for each known value."""
BLOCK_LENGTH: Final = 16
WINDOW_BLOCK_COUNTS: Final = (4, 16)
"""The memories of the recent frequencies: for a large shift, and for a small one."""
NEW_KEY_INTERVAL: Final = 64
"""New values within this many readings of one another are one event."""
REFERENCE_BLOCK_COUNT: Final = 1024
WARM_UP_WINDOW_COUNT: Final = 6
MIN_DISTANCE: Final = 0.05
DISTANCE_FACTOR: Final = 1.6
"""Frequencies have shifted at this multiple of the largest distance seen without a fault."""
MAX_DISTANCE_GROWTH: Final = 1.25
MAX_DISTANCE_DECAY: Final = 1.0 - 1.0 / 16_384
MIN_FREQUENCY: Final = 1e-9
ONSET_SCORE: Final = 0.5
RECOVERY_FACTOR: Final = 0.8
RECOVERY_BLOCK_COUNT: Final = 4
NEW_NORMAL_BLOCK_COUNT: Final = 320

FREQUENCY_WINDOW: Final = define_record(
    frequencies=("f4", SLOT_COUNT + 1),
    distance="f8",  # Hellinger, from the reference
    max_distance="f8",
    bound="f8",  # follows `max_distance` with a lag
)
CATEGORY_MONITOR: Final = define_record(
    missing=MISSING_MONITOR,
    anomaly=FAULT,
    drift=FAULT,
    anomaly_key="i8",
    drift_key="i8",  # the value whose frequency rose most; 0 for the values without a slot
    keys=("i8", SLOT_COUNT),
    block_counts=("u1", SLOT_COUNT + 1),
    windows=(FREQUENCY_WINDOW, len(WINDOW_BLOCK_COUNTS)),
    reference=("f4", SLOT_COUNT + 1),
    key_count="i8",
    count="i8",
    reading_count="i8",
    new_key_index="i8",  # `reading_count` at the last event for a new value
    onset_index="i8",
    onset_time="f8",
    drift_block_count="i8",
    quiet_block_count="i8",
    frequency_score="f8",
    score="f8",
    is_slow_drift="?",
)


@jit_kernel
def update_category_monitor(monitor: Record, key: int, is_present: bool, time: float) -> int:
    """Take the value with the signed 64-bit `key` at `time`, and return the flags of its events.

    Call it for every record of the stream; `key` is ignored unless `is_present`. ANOMALY is a new
    value, and DRIFT a shift of the frequencies.
    """
    index = monitor.count
    monitor.count += 1
    monitor.score = 0.0
    flags = update_missing_monitor(monitor.missing, is_present, index, time)
    if not is_present:
        return flags
    monitor.reading_count += 1
    key_count = _count_used_slots(monitor) - 1
    slot = 0
    while slot < key_count and monitor.keys[slot] != key:
        slot += 1
    if slot == key_count and slot != OTHER_SLOT:
        monitor.keys[slot], monitor.key_count = key, key_count + 1
        flags |= _report_new_key(monitor, key, index, time)
    monitor.block_counts[slot] += 1
    if monitor.reading_count % BLOCK_LENGTH == 0:
        flags |= _close_block(monitor, index, time)
    monitor.score = max(monitor.frequency_score, float(flags & ANOMALY))
    return flags


@jit_kernel
def _report_new_key(monitor: Record, key: int, index: int, time: float) -> int:
    """Ids and free text fill the slots long before their set of values could count as closed."""
    known_count = monitor.key_count - 1
    if monitor.reading_count < max(MIN_CLOSED_LENGTH, CLOSED_FACTOR * known_count):
        return 0
    if monitor.reading_count - monitor.new_key_index < NEW_KEY_INTERVAL:
        return 0
    monitor.new_key_index, monitor.anomaly_key = monitor.reading_count, key
    mark_onset(monitor.anomaly, index, time)
    describe_fault(monitor.anomaly, NEW_CATEGORY, known_count, known_count + 1)
    return ANOMALY


@jit_kernel
def _close_block(monitor: Record, index: int, time: float) -> int:
    block_count = monitor.reading_count // BLOCK_LENGTH
    monitor.frequency_score, top_index = 0.0, 0
    for window_index in range(len(WINDOW_BLOCK_COUNTS)):
        window, length = monitor.windows[window_index], WINDOW_BLOCK_COUNTS[window_index]
        _update_window(monitor, window, compute_ewma_weight(block_count, 1 / length))
        # The frequencies of the ids that happened to get the slots fall for ever.
        if block_count > WARM_UP_WINDOW_COUNT * length and monitor.reference[OTHER_SLOT] < 0.5:
            factor = DISTANCE_FACTOR + 2.0 * length / block_count
            score = window.distance / (factor * max(window.bound, MIN_DISTANCE))
            if score > monitor.frequency_score:
                monitor.frequency_score, top_index = score, window_index
    for slot in range(SLOT_COUNT + 1):
        monitor.block_counts[slot] = 0
    if monitor.drift.is_active:
        return _update_drift(monitor, block_count)
    if monitor.frequency_score >= 1.0:
        _start_drift(monitor, top_index)
        return DRIFT
    if monitor.frequency_score < ONSET_SCORE:
        monitor.onset_index, monitor.onset_time = index, time
    _learn_frequencies(monitor, block_count)
    return 0


@jit_kernel
def _count_used_slots(monitor: Record) -> int:
    """Count the slots with a key, and the one after them, which is OTHER_SLOT once all have one."""
    return int(min(max(monitor.key_count, 0), SLOT_COUNT) + 1)


@jit_kernel
def _update_window(monitor: Record, window: Record, weight: float) -> None:
    square_sum = 0.0
    for slot in range(_count_used_slots(monitor)):
        frequency = window.frequencies[slot]
        frequency += weight * (monitor.block_counts[slot] / BLOCK_LENGTH - frequency)
        window.frequencies[slot] = frequency if frequency > MIN_FREQUENCY else 0.0
        square_sum += (math.sqrt(frequency) - math.sqrt(monitor.reference[slot])) ** 2
    window.distance = math.sqrt(square_sum / 2.0)


@jit_kernel
def _learn_frequencies(monitor: Record, block_count: int) -> None:
    weight = compute_ewma_weight(block_count, 1 / REFERENCE_BLOCK_COUNT)
    for slot in range(_count_used_slots(monitor)):
        frequency = monitor.reference[slot]
        frequency += weight * (monitor.windows[0].frequencies[slot] - frequency)
        monitor.reference[slot] = frequency if frequency > MIN_FREQUENCY else 0.0
    for index in range(len(WINDOW_BLOCK_COUNTS)):
        window, length = monitor.windows[index], WINDOW_BLOCK_COUNTS[index]
        if block_count > WINDOW_BLOCK_COUNTS[0]:
            window.max_distance = max(MAX_DISTANCE_DECAY * window.max_distance, window.distance)
        # The lag keeps a shift that takes several blocks to show from raising its own threshold.
        rate = 1.0 / (4.0 * length) if block_count > WARM_UP_WINDOW_COUNT * length else 1.0
        window.bound += rate * (window.max_distance - window.bound)


@jit_kernel
def _start_drift(monitor: Record, window_index: int) -> None:
    recent, reference, top_slot = monitor.windows[window_index].frequencies, monitor.reference, 0
    for slot in range(SLOT_COUNT + 1):
        if recent[slot] - reference[slot] > recent[top_slot] - reference[top_slot]:
            top_slot = slot
    monitor.drift_key = monitor.keys[top_slot] if top_slot != OTHER_SLOT else 0
    mark_onset(monitor.drift, monitor.onset_index, monitor.onset_time)
    describe_fault(monitor.drift, CATEGORY_FREQUENCY, reference[top_slot], recent[top_slot])
    monitor.drift.is_active, monitor.is_slow_drift = True, window_index > 0
    monitor.drift_block_count = monitor.quiet_block_count = 0


@jit_kernel
def _update_drift(monitor: Record, block_count: int) -> int:
    monitor.drift_block_count += 1
    window = monitor.windows[1 if monitor.is_slow_drift else 0]
    is_quiet = window.distance <= RECOVERY_FACTOR * max(window.bound, MIN_DISTANCE)
    monitor.quiet_block_count = monitor.quiet_block_count + 1 if is_quiet else 0
    history_block_count = block_count - monitor.drift_block_count
    is_new_normal = monitor.drift_block_count >= min(NEW_NORMAL_BLOCK_COUNT, history_block_count)
    if monitor.quiet_block_count < RECOVERY_BLOCK_COUNT and not is_new_normal:
        return 0
    slow_frequencies = monitor.windows[1].frequencies
    for slot in range(SLOT_COUNT + 1):
        if is_new_normal:
            monitor.reference[slot] = slow_frequencies[slot]
        else:
            slow_frequencies[slot] = monitor.reference[slot]
    for index in range(len(WINDOW_BLOCK_COUNTS)):
        # A shift that recurs, such as a weekly one, is learned within a few repeats.
        window = monitor.windows[index]
        window.max_distance = window.bound = MAX_DISTANCE_GROWTH * max(window.bound, MIN_DISTANCE)
    return end_condition(monitor.drift, DRIFT, is_new_normal)
