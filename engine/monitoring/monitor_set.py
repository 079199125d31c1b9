"""The named monitors of one stream, and the faults that their last update reported."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.jit import Record, get_address
from engine.monitoring.cross_field_monitor import CROSS_FIELD_MONITOR
from engine.monitoring.faults import (
    ANOMALY,
    DRIFT,
    MISSING,
    RECOVERED_SHIFT,
    STATISTIC_NAMES,
    STUCK,
)
from engine.monitoring.monitor_slots import (
    CLASS_MONITOR,
    MONITOR_DTYPES,
    MONITOR_SET,
    MONITOR_SLOT,
    NUMERIC_TARGET_MONITOR,
)
from engine.monitoring.stuck import is_at_range_limit

type State = NDArray[np.uint8]
"""The bytes of one monitor."""

_FAULT_NAMES: Final = {ANOMALY: "anomaly", DRIFT: "drift", STUCK: "stuck", MISSING: "missing"}
_CROSS_FIELD_FLAGS: Final = (MONITOR_SET.names or ()).index("cross_field_flags")


class FaultChange(NamedTuple):
    """A fault of the field `name` that has begun or ended."""

    name: str
    fault: str
    """anomaly, drift, stuck, missing; lasting_anomaly for a target; cross_field."""
    is_recovery: bool
    since: float
    """When the change began. NaN without times."""
    record_count: int
    """The number of records since then."""
    statistic: str
    expected: float
    observed: float
    is_new_normal: bool
    class_code: int | None = None
    """The class that is new, or whose frequency rose most."""


class MonitorSet:
    """Compiled code reaches the monitors through the `MONITOR_SET` at `address`."""

    __slots__ = ("_header", "address", "cross_field", "indices", "kinds", "slots", "states")

    def __init__(self) -> None:
        self._header = np.zeros(MONITOR_SET.itemsize // 8, np.int64)
        self.address = get_address(self._header)
        self.indices: dict[str, int] = {}
        self.kinds: list[int] = []
        self.states: list[State] = []
        self.slots = np.zeros(0, MONITOR_SLOT)
        self.cross_field: State | None = None

    def add_monitors(self, kinds: Mapping[str, int]) -> None:
        """Append a new monitor for each name in `kinds`, none of which may have one."""
        states = [np.zeros(MONITOR_DTYPES[kind].itemsize, np.uint8) for kind in kinds.values()]
        self.append_states(kinds, states)

    def append_states(self, kinds: Mapping[str, int], states: list[State]) -> None:
        """Append the monitors that `kinds` names, with `states`."""
        start = len(self.kinds)
        self.indices.update((name, start + offset) for offset, name in enumerate(kinds))
        self.kinds += kinds.values()
        self.states += states
        rows = zip(states, kinds.values(), strict=True)
        new_slots = [(get_address(state), kind, math.nan, 0, 0, 0, 0, 0) for state, kind in rows]
        self.slots = np.array([*self.slots.tolist(), *new_slots], MONITOR_SLOT)
        if self.cross_field is None and len(self.kinds) - self.kinds.count(CLASS_MONITOR) > 1:
            self.cross_field = np.zeros(CROSS_FIELD_MONITOR.itemsize, np.uint8)
        cross_field_address = 0 if self.cross_field is None else get_address(self.cross_field)
        self._header[:4] = get_address(self.slots), len(self.slots), cross_field_address, 0

    def remove_monitors(self, names: set[str]) -> None:
        """Discard the monitors of `names`, and the relations among all fields."""
        kept = {name: index for name, index in self.indices.items() if name not in names}
        kinds = {name: self.kinds[index] for name, index in kept.items()}
        states = [self.states[index] for index in kept.values()]
        self.indices, self.kinds, self.states, self.cross_field = {}, [], [], None
        self.slots = self.slots[:0]
        self.append_states(kinds, states)

    def collect_changes(self) -> list[FaultChange]:
        """Return and clear what the last update flagged."""
        names = list(self.indices)
        changes: list[FaultChange] = []
        for index in np.flatnonzero(self.slots["flags"]).tolist():
            changes += self._iterate_changes(names[index], index)
        self.slots["flags"] = 0
        if (flags := self._header[_CROSS_FIELD_FLAGS]) and self.cross_field is not None:
            self._header[_CROSS_FIELD_FLAGS] = 0
            monitor = self.cross_field.view(CROSS_FIELD_MONITOR)[0]
            numeric = [
                n for n, kind in zip(names, self.kinds, strict=True) if kind != CLASS_MONITOR
            ]
            name, test = numeric[monitor["field_index"]], monitor["tests"][monitor["field_index"]]
            changes.append(
                _build_change(name, "cross_field", flags != DRIFT, test["fault"], monitor)
            )
        return changes

    def is_at_range_limit(self, name: str) -> bool:
        """Return whether the number `name` has reached an end of its range without a jump."""
        index = self.indices.get(name)
        if index is None or self.kinds[index] == CLASS_MONITOR:
            return False
        return is_at_range_limit(self._view_monitor(index)["stuck"])

    def _view_monitor(self, index: int) -> Record:
        monitor = self.states[index].view(MONITOR_DTYPES[self.kinds[index]])[0]
        return monitor["field"] if self.kinds[index] == NUMERIC_TARGET_MONITOR else monitor

    def _iterate_changes(self, name: str, index: int) -> Iterator[FaultChange]:
        kind, flags = self.kinds[index], int(self.slots[index]["flags"])
        monitor = self._view_monitor(index)
        for is_recovery in (True, False):
            for flag, fault_name in _FAULT_NAMES.items():
                if not flags >> RECOVERED_SHIFT * is_recovery & flag:
                    continue
                code = None
                if flag in (STUCK, MISSING):
                    fault = monitor[fault_name]["fault"]
                elif kind == CLASS_MONITOR:
                    fault, key = monitor[fault_name], int(monitor[f"{fault_name}_key"])
                    code = key - 1 if key > 0 else None
                else:
                    fault = monitor["episode"][fault_name]
                is_lasting = flag == DRIFT and kind == NUMERIC_TARGET_MONITOR
                fault_kind = "lasting_anomaly" if is_lasting else fault_name
                change = _build_change(name, fault_kind, is_recovery, fault, monitor)
                if kind != CLASS_MONITOR and monitor["is_total"] and flag in (ANOMALY, DRIFT):
                    change = change._replace(statistic=f"{change.statistic}_of_increments")
                yield change._replace(class_code=code)


def _build_change(
    name: str, fault_name: str, is_recovery: Any, fault: Record, monitor: Record
) -> FaultChange:
    start_index, since, expected, observed, statistic, _, is_new_normal = fault.item()
    return FaultChange(
        name,
        fault_name,
        bool(is_recovery),
        since,
        max(min(int(monitor["count"]) - start_index, 1 << 62), 0),
        STATISTIC_NAMES[statistic % len(STATISTIC_NAMES)],
        expected,
        observed,
        is_new_normal,
    )
