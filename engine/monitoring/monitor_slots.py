"""The compiled step that applies one record to all the monitors of a stream."""

import math
from typing import Final

from engine.jit import Floats, Integers, Record, Records, define_record, jit_entry_point, view_array
from engine.jit.decorators import jit_inline, jit_kernel
from engine.monitoring.category_monitor import CATEGORY_MONITOR, update_category_monitor
from engine.monitoring.cross_field_model import MAX_FIELD_COUNT
from engine.monitoring.cross_field_monitor import (
    CROSS_FIELD_MONITOR,
    restart_cross_field_monitor,
    update_cross_field_monitor,
)
from engine.monitoring.faults import DRIFT, RECOVERED_SHIFT
from engine.monitoring.field_monitor import (
    FIELD_MONITOR,
    update_field_monitor,
    update_target_monitor,
)
from engine.monitoring.patterns import TARGET_MONITOR

NUMBER_MONITOR, NUMERIC_TARGET_MONITOR, CLASS_MONITOR = range(3)
_TARGET_STATE: Final = define_record(field=FIELD_MONITOR, patterns=TARGET_MONITOR)
MONITOR_DTYPES: Final = (FIELD_MONITOR, _TARGET_STATE, CATEGORY_MONITOR)
"""By kind."""

PEAK_HOLD_SECONDS: Final = 60.0
"""A peak stays visible this long after it is first read, so that every scraper sees it."""

MONITOR_SLOT: Final = define_record(
    address="i8",
    kind="i8",
    value="f8",  # of the record that is being assembled; NaN otherwise
    flags="i8",  # of the last update
    score="f8",
    peak_score="f8",  # since the last `read_peak_score`
    held_score="f8",
    held_until="f8",
)
MONITOR_SET: Final = define_record(
    slots_address="i8",
    slot_count="i8",
    cross_field_address="i8",  # 0 with fewer than two numeric fields
    cross_field_flags="i8",
    cross_field_values=("f8", MAX_FIELD_COUNT),
)


@jit_inline
def view_slots(address: int) -> Records:
    """Return the `MONITOR_SLOT` records of the `MONITOR_SET` at `address`."""
    monitors = view_array(address, 1, MONITOR_SET)[0]
    return view_array(monitors.slots_address, monitors.slot_count, MONITOR_SLOT)


@jit_kernel
def update_monitors(address: int, time: float) -> bool:
    """Consume the `value` of every slot as one record at `time`. Return whether any has flags."""
    monitors = view_array(address, 1, MONITOR_SET)[0]
    flags, numeric_count, has_new_normal = 0, 0, False
    for slot in view_slots(address):
        value, slot.value = slot.value, math.nan
        flags |= _update_slot(slot, value, time)
        if slot.kind != CLASS_MONITOR and numeric_count < MAX_FIELD_COUNT:
            monitor = view_array(slot.address, 1, FIELD_MONITOR)[0]
            drift = monitor.episode.drift
            is_unusable = monitor.is_total or monitor.stuck.fault.is_active or drift.is_active
            monitors.cross_field_values[numeric_count] = math.nan if is_unusable else value
            has_new_normal |= bool(slot.flags & DRIFT << RECOVERED_SHIFT and drift.is_new_normal)
            numeric_count += 1
    if monitors.cross_field_address:
        cross_field = view_array(monitors.cross_field_address, 1, CROSS_FIELD_MONITOR)[0]
        if has_new_normal:
            restart_cross_field_monitor(cross_field)
        values = monitors.cross_field_values[:numeric_count]
        monitors.cross_field_flags = update_cross_field_monitor(cross_field, values, time)
    return bool(flags | monitors.cross_field_flags)


@jit_kernel
def _update_slot(slot: Record, value: float, time: float) -> int:
    if slot.kind == CLASS_MONITOR:
        category = view_array(slot.address, 1, CATEGORY_MONITOR)[0]
        is_present = not math.isnan(value)
        key = int(value) + 1 if is_present else 0
        slot.flags = update_category_monitor(category, key, is_present, time)
        score = category.score
    elif slot.kind == NUMBER_MONITOR:
        monitor = view_array(slot.address, 1, FIELD_MONITOR)[0]
        slot.flags = update_field_monitor(monitor, value, time)
        score = monitor.score
    else:
        target = view_array(slot.address, 1, _TARGET_STATE)[0]
        was_lasting = target.field.episode.drift.is_active
        slot.flags = update_target_monitor(target.field, target.patterns, value, time)
        if target.field.episode.drift.is_active and not was_lasting:
            slot.flags |= DRIFT
        score = target.field.score
    if not math.isnan(value):
        slot.score, slot.peak_score = score, max(slot.peak_score, score)
    return int(slot.flags)


@jit_kernel
def read_peak_score(slot: Record, now: float) -> float:
    """Return the highest score of `slot` since the last call, or one that is held at `now`."""
    is_held = 0.0 < slot.held_until - now <= PEAK_HOLD_SECONDS
    if slot.peak_score > slot.held_score or not is_held:
        slot.held_score, slot.held_until = slot.peak_score, now + PEAK_HOLD_SECONDS
    slot.peak_score = slot.score
    return float(slot.held_score)


@jit_entry_point
def apply_record(address: int, indices: Integers, values: Floats, time: float) -> bool:
    """Run `update_monitors` with `values` in the slots at `indices`."""
    for column in range(len(indices)):
        view_slots(address)[indices[column]].value = values[column]
    return update_monitors(address, time)


@jit_entry_point
def apply_reading(address: int, index: int, value: float, time: float) -> float:
    """Update only the slot at `index` with `value` at `time`, and return its score."""
    slot = view_slots(address)[index]
    _update_slot(slot, value, time)
    return float(slot.score)


@jit_entry_point
def apply_series(address: int, index: int, values: Floats, times: Floats, scores: Floats) -> None:
    """Run `apply_reading` on each of `values` and `times`, and write the results to `scores`."""
    slot = view_slots(address)[index]
    for position in range(len(values)):
        _update_slot(slot, values[position], times[position])
        scores[position] = slot.score
