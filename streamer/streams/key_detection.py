"""Detects several devices that alternate on one topic.

No-change would then compare one device with another, and any model would appear to beat it.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

import numpy as np

from engine.jit import Floats, Integers, Record, Records, jit_entry_point, jit_kernel
from streamer.streams.readings import compute_identifier_key
from streamer.streams.schema import Schema, is_time_name
from streamer.streams.state import INTERLEAVING, KEY_READING

_IDENTITY_NAME = re.compile(
    r"(?:^|[^a-z])(?:ids?|uu?id|sid|idx|sn|dev(?:ice)?|(?:dev)?eui|sensor|node|mac|addr(?:ess)?"
    r"|serial|host(?:name)?|station|machine|meter|probe|slave|channel|symbol|ticker|imei)"
    r"_?(?:id|name|no|nr|number)?$"
)
_LOCATION_NAME = re.compile(
    r"(?:^|[^a-z])(?:unit|line|zone|room|site|ch|tag|src|source|port|slot)$"
)
_CALENDAR_NAME = re.compile(r"day|week|month|hour")
MAX_DEVICES: Final = 500
FEW_DEVICES: Final = 12
MAX_WATCHED: Final = 16
"""Targets of a stream that are watched, and candidate fields for each."""
OBSERVATION_PERIOD: Final = 2000
"""Records of a target after which its statistics start again."""
MIN_RETURNS: Final = 6


@lru_cache(maxsize=1024)
def is_identity_name(name: str) -> bool:
    """Return whether `name` is like `id`, `deviceId`, `sensor_name` or `tags.host`."""
    return bool(_IDENTITY_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def may_identify_device(name: str, schema: Schema) -> bool:
    """Return whether the field `name` could tell devices apart under `schema`."""
    if name in schema.named_fields or name == schema.options.key or schema.options.id:
        return False
    if name == schema.options.time or is_time_name(name) or schema.is_prediction(name):
        return False
    return _is_candidate_name(name, name not in schema.fields)


@lru_cache(maxsize=1024)
def _is_candidate_name(name: str, is_text: bool) -> bool:
    if is_text and not _CALENDAR_NAME.search(name.lower()):
        return True
    return is_identity_name(name) or bool(_LOCATION_NAME.search(name.lower()))


def detect_interleaving(name: str, sample: Sequence[tuple[Any, float]], record_count: int) -> bool:
    """Return whether the field `name` would be detected as a key.

    `sample` pairs its values with a target's readings, out of `record_count` records.
    """
    keys = np.array([compute_identifier_key(value) for value, _ in sample], np.int64)
    readings = np.array([reading for _, reading in sample], np.float64)
    is_fraction = np.array([isinstance(v, float) and not v.is_integer() for v, _ in sample], bool)
    statistics, table = np.zeros(1, INTERLEAVING), np.zeros(MAX_DEVICES, KEY_READING)
    has_name = is_identity_name(name)
    return _scan_sample(statistics, table, keys, readings, is_fraction, has_name, record_count)


@jit_entry_point
def _scan_sample(
    statistics: Records,
    table: Records,
    keys: Integers,
    readings: Floats,
    is_fraction: Integers,
    has_identity_name: bool,
    record_count: int,
) -> bool:
    for index in range(len(keys)):
        has_switched = observe_key(statistics[0], table, keys[index], readings[index])
        is_plausible = has_switched and not is_fraction[index]
        if is_plausible and is_interleaved(statistics[0], has_identity_name, record_count):
            return True
    return False


@jit_kernel
def observe_key(statistics: Record, table: Records, key: int, reading: float) -> bool:
    """Record that the device `key` gave `reading`. Return whether the device has changed.

    `table` holds each device's reading at the start of its last run, sorted by key.
    """
    if key == 0 or key == statistics.current_key:
        return False
    index, is_known = _search_key(table, statistics.key_count, key)
    other, is_other_known = _search_key(table, statistics.key_count, statistics.current_key)
    if is_known and is_other_known:
        statistics.return_count += 1
        statistics.distance_to_own += abs(reading - table[index].reading)
        statistics.distance_to_other += abs(reading - table[other].reading)
    if not is_known and statistics.key_count < MAX_DEVICES:
        for later in range(statistics.key_count, index, -1):
            table[later] = table[later - 1]
        statistics.key_count += 1
        is_known = True
    if is_known:
        table[index].key, table[index].reading = key, reading
    statistics.current_key = key
    return True


@jit_kernel
def is_interleaved(statistics: Record, has_identity_name: bool, record_count: int) -> bool:
    """Return whether `statistics`, over `record_count` records, show alternating devices."""
    own, other = statistics.distance_to_own, statistics.distance_to_other
    if statistics.return_count < max(MIN_RETURNS, record_count / 10):
        return False
    if has_identity_name:
        # Many ids that say nothing about the readings are a message counter that wraps.
        return bool(statistics.key_count <= FEW_DEVICES or own < other / 2)
    # Any other field needs evidence: readings stay near their own last value and far from the
    # other device's. If they never move at all, the field may only be the reading as text.
    return bool(statistics.return_count >= 2 * MIN_RETURNS and 0 < own < other / 5)


@jit_kernel
def reset_interleavings(interleavings: Records, target: int) -> None:
    """Start a new observation period for the field index `target`."""
    for statistics in interleavings:
        if statistics.target == target:
            statistics.current_key = statistics.key_count = statistics.return_count = 0
            statistics.distance_to_own = statistics.distance_to_other = 0.0


@jit_kernel
def _search_key(table: Records, count: int, key: int) -> tuple[int, bool]:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle].key < key else (low, middle)
    return low, low < count and table[low].key == key
