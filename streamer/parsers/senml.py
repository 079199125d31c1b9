"""SenML packs (RFC 8428): readings that share a time become one record."""

from typing import Any

import msgspec

from streamer.core.records import MAX_NAME_LENGTH, Record, build_record, build_time_field
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import parse_time

_LABELS = frozenset("bn bt bu bv bs bver n u v vs vb vd s t ut".split())  # noqa: SIM905
_MIN_ABSOLUTE_TIME = 2**28


class _Entry(msgspec.Struct):
    bn: str | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    bu: str | None = None
    n: str = ""
    u: str | None = None
    t: float = 0.0
    v: float | bool | str | None = None
    s: float | None = None
    vs: str | None = None
    vb: bool | None = None


class UnitRegistry:
    """Readings under one name in different units are different fields."""

    def __init__(self, capacity: int) -> None:
        self.first_units: dict[str, str] = {}
        """By topic and name. Past `capacity` entries, the oldest is forgotten."""
        self._capacity = capacity

    def get_field_name(self, topic: str, name: str, unit: str) -> str:
        """Return `name` for the first `unit` that it had on `topic`, else `name[unit]`."""
        if not unit:
            return name
        if (key := f"{topic[:MAX_NAME_LENGTH]}\0{name}") not in self.first_units:
            if len(self.first_units) >= self._capacity:
                del self.first_units[next(iter(self.first_units))]
            self.first_units[key] = unit
        return name if self.first_units[key] == unit else f"{name}[{unit}]"


def is_pack(entries: list[dict[Any, Any]]) -> bool:
    """Return whether `entries`, a list of objects, is a SenML pack."""
    first = entries[0]
    has_name = type(first.get("n")) is str
    return "bn" in first or (
        (has_name or "bt" in first or "bver" in first) and first.keys() <= _LABELS
    )


def extract_records(
    entries: list[dict[Any, Any]], topic: str, arrival_time: float, units: UnitRegistry
) -> list[Record]:
    """Return the records of the pack `entries`, which came on `topic` at `arrival_time`."""
    base_name, base_unit, base_time, base_value, base_sum = "", "", 0.0, 0.0, 0.0
    groups_by_time: dict[float, list[dict[str, Any]]] = {}
    for entry in msgspec.convert(entries, list[_Entry], strict=False):
        base_name = base_name if entry.bn is None else entry.bn
        base_unit = base_unit if entry.bu is None else entry.bu
        base_time = base_time if entry.bt is None else entry.bt
        base_value = base_value if entry.bv is None else entry.bv
        base_sum = base_sum if entry.bs is None else entry.bs
        value: Any = entry.vs if entry.vb is None else entry.vb
        if entry.v is not None:
            value = base_value + entry.v if type(entry.v) is float else entry.v
        elif entry.s is not None:
            value = base_sum + entry.s
        if value is None:
            continue
        name, unit = base_name + entry.n or "value", entry.u or base_unit
        if len(name) + len(unit) > MAX_NAME_LENGTH:
            raise RejectedInputError("name_too_long")
        name = units.get_field_name(topic, name, unit)
        groups = groups_by_time.setdefault(base_time + entry.t, [{}])
        if name in groups[-1]:
            groups.append({})
        groups[-1][name] = value
    has_times = any(groups_by_time)
    return [
        build_record(_build_time_field(time, arrival_time) | fields if has_times else fields)
        for time in sorted(groups_by_time, key=lambda time: (time < _MIN_ABSOLUTE_TIME, time))
        for fields in groups_by_time[time]
    ]


def _build_time_field(time: float, arrival_time: float) -> dict[str, Any]:
    # The standard says seconds, but many gateways send milliseconds.
    seconds = parse_time(
        time if time >= _MIN_ABSOLUTE_TIME else arrival_time + time, any_number=True
    )
    return {} if seconds is None else build_time_field(seconds)
