"""Inference of a topic's time field, key, counters and sentinels.

A setting that would discard data if it were wrong is only suggested, as a comment.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice, product
from operator import gt, lt, sub
from typing import Any

from streamer.core.field_names import is_sequence_name, is_total_name
from streamer.core.timestamps import TIME_NAMES, find_zone, parse_time
from streamer.core.values import MAX_MAGNITUDE, format_identifier, parse_value
from streamer.probe.survey import TopicSample, is_reading, may_have_decimal_comma
from streamer.streams.schema import is_time_name
lazy from streamer.streams.key_detection import FEW_DEVICES, detect_interleaving, is_identity_name

_SENTINELS = {
    -127,
    -200,
    -999,
    -999.9,
    -9999,
    9999,
    32767,
    -32768,
    3276.7,
    65535,
    6553.5,
    2**32 - 1,
}
_PLAUSIBLE_SENTINELS = {85, 255, 999, -1, -99}
"""These may be valid values of another field, and `missing` applies to every field."""
_NUMBER_TYPES = frozenset({int, float})
_MAX_KEY_VALUES = 500
_DAY_SECONDS = 86_400


@dataclass
class Hints:
    """The `settings` inferred for a topic, and uncertain `suggestions` to print as comments."""

    settings: dict[str, Any] = field(default_factory=dict)
    suggestions: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """The inferred role of each field that is not a plain measurement."""


def extract_numbers(values: list[Any]) -> list[float]:
    """Return the finite numbers among `values`, parsed as the daemon parses them.

    >>> extract_numbers([1, "2.5", "idle", None])
    [1.0, 2.5]
    """
    if _NUMBER_TYPES.issuperset(map(type, values)):
        return [float(value) for value in values if -MAX_MAGNITUDE < value < MAX_MAGNITUDE]
    return [r for r in map(parse_value, values) if type(r) is float and math.isfinite(r)]


def find_hints(topic: TopicSample) -> Hints:
    """Return the settings, suggestions and field roles inferred from the records of `topic`."""
    hints, fields = Hints(), topic.group_by_field()
    _find_times(topic, fields, hints)
    _find_key(topic, fields, hints)
    numeric = {
        n: numbers
        for n in fields
        if n not in hints.roles and (numbers := extract_numbers(fields[n]))
    }
    _find_sentinels(numeric, hints)
    _find_counters(topic, numeric, hints)
    _choose_targets(fields, hints)
    _classify_bare_text(fields, hints)
    if not topic.records and any(reason == "unparsable" for reason, _ in topic.rejections):
        hints.suggestions["ignore"] = True
    return hints


def _find_times(topic: TopicSample, fields: dict[str, list[Any]], hints: Hints) -> None:
    """Find time fields. One with a nonstandard name must be in every record, and increase."""
    candidates = []
    for name, values in fields.items():
        if parse_time(values[0]) is None:
            continue
        times = [parse_time(value) for value in values[:: max(1, len(values) // 50)]]
        valid_times = [time for time in times if time is not None]
        if len(valid_times) < len(times):
            continue
        is_recent = abs(valid_times[-1] - topic.last_arrival) < _DAY_SECONDS
        if is_recent or is_time_name(name) or not extract_numbers(values[:1]):
            hints.roles[name] = "a time"
            if len(values) == len(topic.records) and valid_times[-1] > valid_times[0]:
                candidates.append(name)
    standard_names = [name for name in hints.roles if name.lower() in TIME_NAMES]
    if candidates and not standard_names:
        # A non-monotonic time, such as an event's start, would get records rejected as late.
        timestamps = [parse_time(value) or 0 for value in fields[candidates[0]]]
        (hints.settings if timestamps == sorted(timestamps) else hints.suggestions)["time"] = (
            candidates[0]
        )
    for name in (standard_names or candidates)[:1] if topic.live_count else ():
        if zone := _infer_utc_offset(fields[name][-1], topic.last_arrival):
            hints.suggestions["timezone"] = zone


def _infer_utc_offset(value: Any, arrival: float) -> str | None:
    """Return the UTC offset that makes the naive time `value` equal `arrival`, or None."""
    as_utc = parse_time(value)
    if as_utc is None or as_utc == parse_time(value, find_zone("+01:00")):
        return None
    offset = as_utc - arrival
    if not abs(offset) < 14.1 * 3600 or abs(math.remainder(offset, 1800)) > 120:
        return None
    minutes = 30 * round(abs(offset) / 1800)
    return f"{'-' if offset < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" if minutes else None


def _find_key(topic: TopicSample, fields: dict[str, list[Any]], hints: Hints) -> None:
    others = [name for name in fields if name not in hints.roles]
    identifiers = [name for name in others if is_identity_name(name) or name.startswith("tags.")]
    text_fields = [name for name in others if isinstance(parse_value(fields[name][0]), str)]
    hints.roles |= {name: "an id" for name in identifiers if _are_integers(fields[name])}
    counts = {
        name: len(set(map(format_identifier, fields[name]))) for name in identifiers + text_fields
    }
    usable = [
        name
        for name, count in counts.items()
        if 1 < count <= _MAX_KEY_VALUES and 2 * len(fields[name]) > len(topic.records)
    ]
    if not usable or any(topic.series):
        return
    # An id with many distinct or rarely repeated values may be a message id, not a device id.
    devices = [
        n
        for n in usable
        if n in hints.roles and counts[n] <= min(FEW_DEVICES, len(fields[n]) / 1.5)
    ]
    key = max(devices, key=counts.__getitem__, default=None) or _find_interleaved_key(
        topic, usable, others
    )
    if key:
        hints.settings["key"], hints.roles[key] = key, "identifies the device"
    elif uncertain := [name for name in usable if name in hints.roles]:
        hints.suggestions["key"] = uncertain[0]


def _are_integers(values: list[Any]) -> bool:
    return all(number.is_integer() for number in extract_numbers(values))


def _find_interleaved_key(
    topic: TopicSample, candidates: list[str], names: list[str]
) -> str | None:
    """Return the first of `candidates` that the daemon would detect as a device key, or None."""
    readings = [name for name in names if name not in candidates]
    for key, name in islice(product(candidates, readings), 100):
        sample = [
            (record.get(key), reading)
            for record in topic.records
            for reading in extract_numbers([record.get(name)])
        ]
        if detect_interleaving(key, sample, len(topic.records)):
            return key
    return None


def _find_sentinels(numeric: dict[str, list[float]], hints: Hints) -> None:
    """Find common missing-value codes that are far from their field's other values."""
    for name, numbers in numeric.items():
        codes = set(numbers) & (_SENTINELS | _PLAUSIBLE_SENTINELS)
        other_values = [number for number in numbers if number not in codes]
        if len(other_values) < max(2, len(numbers) / 2):
            continue
        low, high = min(other_values), max(other_values)
        margin = max(3 * (high - low), 0.5 * abs(high), 10)
        outliers = sorted(code for code in codes if not low - margin <= code <= high + margin)
        outliers = [int(code) if code == int(code) else code for code in outliers]
        for code in outliers:
            is_certain = code in _SENTINELS or len(numeric) == 1
            sentinels = (hints.settings if is_certain else hints.suggestions).setdefault(
                "missing", []
            )
            sentinels += [code] * (code not in sentinels)
            hints.roles[name] = f"{' and '.join(map(str, outliers))} may mean no reading"
    if "missing" in hints.suggestions:
        hints.suggestions["missing"] += hints.settings.get("missing", [])


def _find_counters(topic: TopicSample, numeric: dict[str, list[float]], hints: Hints) -> None:
    key = hints.settings.get("key")
    streams = defaultdict(list)
    for series, record in zip(topic.series, topic.records, strict=True):
        streams[series, format_identifier(record.get(key)) if key else None].append(record)
    for name, numbers in numeric.items():
        runs = [numbers]
        if len(streams) > 1:
            runs = [extract_numbers([r.get(name) for r in records]) for records in streams.values()]
        earlier = [number for run in runs for number in run[:-1]]
        later = [number for run in runs for number in run[1:]]
        rises, falls = (
            sum(map(gt, later, earlier, strict=True)),
            sum(map(lt, later, earlier, strict=True)),
        )
        is_increasing = (
            rises > 10 * falls
            and falls
            == sum(after < before / 2 for before, after in zip(earlier, later, strict=True))
            and min(numbers) >= 0
        )
        # Match a bare value by its topic, and a nested field by its last component only, so that
        # ENERGY.Power is not a counter.
        has_counter_name = is_total_name(topic.name if name == "value" else name.rpartition(".")[2])
        counts_messages = rises >= 5 and set(map(sub, later, earlier, strict=True)) == {1}
        if is_sequence_name(topic.name if name == "value" else name) or (
            counts_messages and not has_counter_name and name != "value"
        ):
            hints.roles[name] = "counts messages or seconds"
        elif has_counter_name and is_increasing and rises >= 3:
            hints.settings.setdefault("counter", []).append(name)
            hints.roles[name] = "a running total"
        elif (has_counter_name and not falls) or (is_increasing and rises >= 20):
            hints.suggestions.setdefault("counter", []).append(name)
            hints.roles[name] = "may be a running total"
    if "counter" in hints.suggestions:
        hints.suggestions["counter"] += hints.settings.get("counter", [])


def _classify_bare_text(fields: dict[str, list[Any]], hints: Hints) -> None:
    values = fields.get("value", [])
    if len(fields) != 1 or not values or "value" in hints.roles:
        return
    if any(map(may_have_decimal_comma, values)):
        hints.suggestions |= {"format": "csv", "columns": ["value"]}
        hints.roles["value"] = "has a decimal comma, or is two columns"
    elif not any(map(is_reading, values)) and 1 < len(set(values)) <= len(values) / 2:
        hints.suggestions["target"] = ["value"]
        hints.roles["value"] = "may be classes"


def _choose_targets(fields: dict[str, list[Any]], hints: Hints) -> None:
    """Set `target` only if the default would predict an id, a time or a message count."""
    excluded_roles = {"a time", "an id", "counts messages or seconds"}
    readings = [
        name
        for name, values in fields.items()
        if any(map(is_reading, values))
        and name not in (hints.settings.get("time"), hints.settings.get("key"))
        and not name.startswith("tags.")
        and not (is_time_name(name) and hints.roles.get(name) == "a time")
    ]
    targets = [name for name in readings if hints.roles.get(name) not in excluded_roles]
    if targets != readings:
        if targets:
            hints.settings["target"] = targets
        elif not hints.suggestions:
            hints.settings = {"ignore": True}
