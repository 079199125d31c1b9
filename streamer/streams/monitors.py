"""Which fields of a stream are monitored, and the conditions that hold on them."""

import math
from collections.abc import Iterable
from typing import Any, Final

import msgspec
import numpy as np

from engine import (
    CLASS_MONITOR,
    NUMBER_MONITOR,
    NUMERIC_TARGET_MONITOR,
    FaultChange,
    MonitorSet,
    apply_reading,
    apply_record,
)
from engine.limits import MAX_CLASSES
from streamer.core.records import BARE_NAMES, Names, Values
from streamer.core.values import get_class_label, parse_value
from streamer.streams.schema import Schema
from streamer.streams.schema_cache import cache_by_schema
from streamer.streams.state import NOT_MONITORED, UNASSIGNED, StreamState

UNMONITORED_ROWS: Final = 8
"""A stream gets monitors only after this many rows, so that short-lived ones take no memory."""
MODEL_CONDITIONS: Final = ("bias", "saturation")
"""The conditions that a target's model reports."""


class Condition(msgspec.Struct, forbid_unknown_fields=True):
    """A fault that lasts."""

    kind: str
    field: str
    since: float | None
    causes: list[tuple[str, str]]
    """Each monitor's name and fault. The condition holds until the last of them has ended."""


class StreamMonitors:
    __slots__ = ("_schema", "_state", "conditions", "monitors", "predicted_labels")

    def __init__(self, schema: Schema, state: StreamState) -> None:
        self._schema, self._state = schema, state
        self.monitors: MonitorSet | None = None
        self.conditions: list[Condition] = []
        self.predicted_labels: list[str] = []
        """Under `--id`, the predicted classes by code. They come before any label does."""

    def set_monitors(self, monitors: MonitorSet) -> None:
        """Use `monitors`, less those that do not suit the schema."""
        self.monitors, self._state.record["monitors_address"] = monitors, monitors.address
        self._state.add_fields(list(monitors.indices))
        self.apply_schema()

    def apply_schema(self, replaced: Iterable[str] = ()) -> None:
        """Discard the monitors of the `replaced` fields, and of those whose role has changed."""
        if (monitors := self.monitors) is None:
            return
        removed = {*replaced} & monitors.indices.keys()
        for name, kind in zip(monitors.indices, monitors.kinds, strict=True):
            if kind != _choose_kind(self._schema, name, kind):
                removed.add(name)
        if removed:
            monitors.remove_monitors(removed)
            causes = {cause for condition in self.conditions for cause in condition.causes}
            self.remove_causes({c for c in causes if c[0] in removed or c[1] == "cross_field"})
        slots = [monitors.indices.get(name, UNASSIGNED) for name in self._state.field_names]
        self._state.arrays["fields"]["monitor_slot"] = slots

    def remove_causes(self, causes: set[tuple[str, str]]) -> None:
        """Remove `causes` from the conditions, and then the conditions that have none."""
        for condition in self.conditions:
            condition.causes = [cause for cause in condition.causes if cause not in causes]
        self.conditions = [condition for condition in self.conditions if condition.causes]

    def assign_monitors(
        self, names: Iterable[str], predicted_kind: int = NUMBER_MONITOR
    ) -> MonitorSet:
        """Give each of `names` a monitor if it needs one and has none. Return all monitors."""
        if (monitors := self.monitors) is None:
            monitors = self.monitors = MonitorSet()
            self._state.record["monitors_address"] = monitors.address
        indices, state = monitors.indices, self._state
        if new_names := tuple(name for name in names if name not in indices):
            kinds = _choose_kinds(self._schema, new_names, predicted_kind)
            monitors.add_monitors({n: kind for n, kind in kinds.items() if kind is not None})
            state.add_fields(list(kinds))
            field_indices = [state.field_indices[name] for name in kinds]
            slots = [indices.get(name, NOT_MONITORED) for name in kinds]
            state.arrays["fields"]["monitor_slot"][field_indices] = slots
        return monitors

    def expect_targets(self, names: Names, values: Values) -> None:
        """Monitor the targets that a record holds without a reading, before they have had any.

        A bare word is left out, since it is more often a status than a failed sensor.
        """
        schema, targets = self._schema, self._schema.options.target
        if not targets and names == BARE_NAMES:
            is_null = get_class_label(parse_value(values[0], schema.sentinels)) is None
            targets = names if is_null else ()
        unread = [name for name in targets if name in names and name not in schema.fields]
        if unread and not schema.options.id:
            self.assign_monitors(unread)

    def monitor_prediction(self, readings: dict[str, float], prediction: Any, time: float) -> bool:
        """Under `--id`, apply a record's inputs and its raw `prediction`. True if it has faults."""
        record, schema = self._state.record, self._schema
        if record["unmonitored_count"] < UNMONITORED_ROWS:
            record["unmonitored_count"] += 1
            return False
        name = schema.options.prediction or ""
        present = {
            field: value
            for field, value in readings.items()
            if value == value and field in schema.fields and field not in schema.options.target
        }
        reading = parse_value(prediction, schema.sentinels)
        if prediction is None and schema.predicted_labels and not math.isnan(readings[name]):
            reading = schema.predicted_labels[int(readings[name])]  # The most probable class.
        is_number, label = type(reading) is float, get_class_label(reading)
        names = present if label is None else [*present, name]
        monitors = self.assign_monitors(names, NUMBER_MONITOR if is_number else CLASS_MONITOR)
        if label is not None and monitors.kinds[monitors.indices[name]] == CLASS_MONITOR:
            if label not in self.predicted_labels and len(self.predicted_labels) < MAX_CLASSES:
                self.predicted_labels.append(label)
            known = self.predicted_labels
            present[name] = known.index(label) if label in known else MAX_CLASSES
        elif label is not None and is_number:
            present[name] = float(reading)
        present = {field: value for field, value in present.items() if field in monitors.indices}
        indices = np.array([monitors.indices[field] for field in present], np.int64)
        return apply_record(monitors.address, indices, np.array([*present.values()], float), time)

    def monitor_label(self, value: float, time: float) -> float:
        """Under `--id`, apply the label `value`, and return its anomaly score."""
        if self.monitors is None:
            return 0.0
        self.assign_monitors(targets := self._schema.options.target)
        return apply_reading(self.monitors.address, self.monitors.indices[targets[0]], value, time)

    def collect_changes(self) -> list[FaultChange]:
        """Return and clear what the last update of the monitors flagged."""
        return self.monitors.collect_changes() if self.monitors else []

    def get_class_name(self, name: str, code: int) -> str | None:
        """Return the class that has `code` in the monitor of `name`."""
        schema = self._schema
        if name == schema.options.prediction:
            labels = self.predicted_labels if schema.options.id else schema.predicted_labels
        else:
            labels = schema.fields[name].labels if name in schema.fields else []
        return labels[code] if code < len(labels) else None


@cache_by_schema
def _choose_kinds(schema: Schema, names: Names, predicted_kind: int) -> dict[str, int | None]:
    return {name: _choose_kind(schema, name, predicted_kind) for name in names}


def _choose_kind(schema: Schema, name: str, predicted_kind: int) -> int | None:
    """Under `--id`, a prediction has `predicted_kind` unless the target is numeric."""
    options = schema.options
    if name == options.prediction:
        target = schema.evaluated_target
        if target is not None and not target.is_class:
            return NUMBER_MONITOR
        return predicted_kind if options.id else CLASS_MONITOR
    if schema.is_prediction(name):
        # A rare class is seldom predicted, so only its probability shows a change.
        is_binary = sorted(schema.predicted_labels) == ["0", "1"]
        return NUMBER_MONITOR if is_binary and name == f"{options.prediction}.1" else None
    field = schema.fields.get(name)
    if not schema.is_used(name) or (field is not None and not field.is_reading):
        return None
    if field is not None and field.is_clock and name not in schema.named_fields:
        return None
    if field is not None and field.is_class:
        return CLASS_MONITOR
    return NUMERIC_TARGET_MONITOR if schema.is_target(name) else NUMBER_MONITOR
