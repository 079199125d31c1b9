"""The time and the series of an object in a list, by the conventions of common publishers."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, Final

from streamer.core.field_names import normalize_name
from streamer.core.timestamps import TIME_NAMES, parse_time
from streamer.core.values import format_identifier

_TIME_KEYS: Final = (
    *TIME_NAMES,
    *("t", "tst", "dt", "_time", "time_stamp", "date_time", "epoch", "source_timestamp"),
    *("last_changed", "last_updated", "measured_at", "recorded_at", "observed_at", "read_at"),
    *("created_at", "sample_time", "event_time", "interval_start", "start"),
)
"""In order of preference."""
_SERIES_KEY = re.compile(
    r"entity_id|statistic_id|_measurement|_field|data_set_writer_id|node_?id|metric|target|tags?"
    r"|(?:tag|sensor|device|meter|metric|point|channel|variable|item)_?(?:id|name)?|name|symbol"
)
_AMBIGUOUS_KEYS = frozenset({"id", "key", "type", "label", "mac", "address", "obis"})
"""These name a series in some lists, and an event or a status in others."""
_VALUE_KEYS = frozenset({"v", "val", "value"})
_LABEL_KEYS = frozenset({"metric", "tags"})
_EVENT_ID = re.compile(r"\d+|[\da-f-]{24,}", re.IGNORECASE)
_EXPORT_KEYS = (
    {"entity_id", "state", "last_changed"},  # Home Assistant
    {"_field", "_value"},  # InfluxDB
    {"target", "datapoints"},  # Graphite
    {"metric", "values"},  # Prometheus
    {"DataSetWriterId", "Payload"},  # OPC UA PubSub
)
_QUALITY_KEYS = ("q", "quality")
_OPC_UA_HEADER = re.compile(
    r"MetaDataVersion\..*|MinorVersion|Status(?:\..*)?|.*\.(?:(?:Ua)?Type|Status(?:Code)?(?:\..*)?)"
)

_normalize_key = lru_cache(maxsize=4096)(lambda key: normalize_name(str(key)))


def is_export_row(item: dict[Any, Any]) -> bool:
    """Return whether `item` names its own series, in one of the `_EXPORT_KEYS` formats."""
    return any(item.keys() >= keys for keys in _EXPORT_KEYS)


def is_named_value(item: dict[Any, Any]) -> bool:
    """Return whether `item` is like `{"name": "flow", "value": 2}`."""
    keys = set(map(_normalize_key, item))
    return not (keys.isdisjoint(_VALUE_KEYS) or keys.isdisjoint(("name", "tag", "tag_name")))


def has_time_key(item: dict[Any, Any]) -> bool:
    """Return whether a key of `item` is named like its time."""
    return any(_normalize_key(key) in _TIME_KEYS for key in item)


def has_series_key(item: dict[Any, Any]) -> bool:
    """Return whether a key of `item` is named like its identity."""
    keys = set(map(_normalize_key, item))
    return not keys.isdisjoint(_AMBIGUOUS_KEYS) or any(map(_SERIES_KEY.fullmatch, keys))


def find_time_field(fields: dict[str, Any]) -> str | None:
    """Return the name of the field that holds the time of the flattened item `fields`."""
    names = {_normalize_key(name): name for name in fields}
    candidates = [names[key] for key in _TIME_KEYS if key in names]
    candidates += [name for name in fields if name.endswith(".SourceTimestamp")]
    return next((name for name in candidates if parse_time(fields[name]) is not None), None)


def find_series_labels(fields: dict[str, Any], is_timed: bool) -> dict[str, str]:
    """Return the fields of the flattened item `fields` that identify its series, as text."""
    labels, ambiguous = {}, {}
    for name, value in fields.items():
        parent, separator, _ = name.partition(".")
        is_name = type(value) is str and not _is_number(value)
        if (text := format_identifier(value)) is None or type(value) in (bool, float):
            continue
        key = _normalize_key(parent)
        if key in _LABEL_KEYS if separator else _SERIES_KEY.fullmatch(key):
            # A number under `target` or `meter` is a reading.
            if separator or is_name or key.endswith(("id", "channel", "sensor", "device")):
                labels[name] = text
        elif not separator and key in _AMBIGUOUS_KEYS and (is_name or key in ("id", "address")):
            ambiguous[name] = text
    if "DataSetWriterId" in labels:
        return {"DataSetWriterId": labels["DataSetWriterId"]}
    if is_timed:  # In a buffer of readings, an id may be that of the reading.
        has_value = not _VALUE_KEYS.isdisjoint(map(_normalize_key, fields))
        ambiguous = {n: t for n, t in ambiguous.items() if has_value and not _EVENT_ID.fullmatch(t)}
    return dict(sorted((ambiguous | labels).items()))


def remove_protocol_fields(fields: dict[str, Any], named_fields: Collection[str]) -> None:
    """Remove quality flags and OPC UA headers from `fields`, except `named_fields`.

    A value of bad quality becomes None.
    """
    if "DataSetWriterId" in fields:
        for name in [n for n in fields if _OPC_UA_HEADER.fullmatch(n) and n not in named_fields]:
            path, separator, _ = name.partition(".Status")
            if _is_bad_status(fields.pop(name)) and separator and f"{path}.Value" in fields:
                fields[f"{path}.Value"] = None
    value_names = _VALUE_KEYS.intersection(fields)
    for name in _QUALITY_KEYS if value_names else ():
        if type(fields.get(name)) is bool and name not in named_fields and not fields.pop(name):
            fields |= dict.fromkeys(value_names)


def _is_bad_status(code: Any) -> bool:
    """The top bit of an OPC UA status code is its severity, Bad."""
    return code >= 1 << 31 if type(code) is int else str(code).startswith("Bad")


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdecimal()
