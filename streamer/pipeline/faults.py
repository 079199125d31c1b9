"""From what monitors report to events, and to the conditions that last between them."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from engine import FaultChange, get_owners
from engine.jit import Records
from streamer.pipeline.events import Event, get_finite
from streamer.streams.monitors import MODEL_CONDITIONS, Condition
from streamer.streams.stream import Stream

MAX_RELATED: Final = 10


class FaultReport(NamedTuple):
    """The changes that one row of `stream` caused. Its cases wait at `case_positions`."""

    stream: Stream
    time: float
    case_positions: range
    changes: list[FaultChange]
    row_number: int


def build_fault_events(report: FaultReport, outcomes: Records) -> list[Event]:
    """Return the events of `report`, whose cases are among `outcomes`."""
    positions = outcomes["position"]
    start, end = (
        bisect_left(positions, p) for p in (report.case_positions.start, report.case_positions.stop)
    )
    own = outcomes[start:end]  # The last outcome of a target is at the row, and not before it.
    cases = dict(zip((o.target for o in get_owners(own)), own["case"].tolist(), strict=True))
    events = [event for change in report.changes for event in _apply_change(report, change, cases)]
    for event in events:
        _add_related_faults(report.stream, event, events)
    return events


def track_model_event(stream: Stream, event: Event) -> None:
    """Begin or end the condition that `event`, of a model of `stream`, reports."""
    kind = event.detail["kind"] if event.kind == "recovered" else event.kind
    if kind in MODEL_CONDITIONS:
        cause, since = (event.target or "", kind), event.detail.get("start_time", event.time)
        _update_condition(stream, kind, event.field or "", cause, since, event.kind != kind)
    if event.kind in ("bias", "drift"):
        _add_related_faults(stream, event, [])


def _apply_change(
    report: FaultReport, change: FaultChange, cases: dict[str, int]
) -> Iterator[Event]:
    stream, schema, options = report.stream, report.stream.schema, report.stream.options
    is_prediction = schema.is_prediction(change.name)
    field = (options.prediction or "") if is_prediction else change.name
    drift_kind = "prediction_drift" if is_prediction else "input_drift"
    kinds = {"lasting_anomaly": "anomaly", "drift": drift_kind, "cross_field": drift_kind}
    kind, since = kinds.get(change.fault, change.fault), get_finite(change.since)
    if change.fault != "anomaly":
        cause = change.name, change.fault
        is_changed = _update_condition(stream, kind, field, cause, since, change.is_recovery)
        # A target's lasting anomaly was reported at its first reading.
        if not is_changed or (change.fault == "lasting_anomaly" and not change.is_recovery):
            return
    detail: dict[str, Any] = {"start_time": since, "record_count": change.record_count}
    if change.is_recovery:
        detail = {"kind": kind, **detail, "new_normal": change.is_new_normal}
    else:
        detail["statistic"] = change.statistic
        detail["expected"] = get_finite(change.expected)
        detail["observed"] = get_finite(change.observed)
        if change.class_code is not None:
            detail["value"] = stream.monitors.get_class_name(change.name, change.class_code)
    only_target = options.target[0] if len(options.target) == 1 else None
    target = field if not is_prediction and schema.is_target(field) else only_target
    yield Event(
        kind="recovered" if change.is_recovery else kind,
        stream=stream.name,
        target=target,
        field=field,
        case=cases.get(target or ""),
        time=get_finite(report.time),
        detail=detail,
    )


def _update_condition(
    stream: Stream, kind: str, field: str, cause: tuple[str, str], since: float | None, ends: bool
) -> bool:
    """Add `cause` to a condition, or remove it if it `ends`. True if that began or ended."""
    conditions = stream.monitors.conditions
    condition = next((c for c in conditions if (c.kind, c.field) == (kind, field)), None)
    if condition is None:
        if not ends:
            conditions.append(Condition(kind, field, since, [cause]))
        return not ends
    if ends:
        stream.monitors.remove_causes({cause})
    elif cause not in condition.causes:
        condition.causes.append(cause)
    return not condition.causes


def _add_related_faults(stream: Stream, event: Event, simultaneous: list[Event]) -> None:
    """List in `event` the other faults of `stream`, newest first: they may have one cause."""
    faults = [(other.kind, other.field) for other in simultaneous if other.kind != "recovered"]
    faults += [(c.kind, c.field) for c in reversed(stream.monitors.conditions)]
    related = [fault for fault in dict.fromkeys(faults) if fault != (event.kind, event.field)]
    if related and event.kind != "recovered":
        event.detail["related"] = [{"kind": k, "field": f} for k, f in related[:MAX_RELATED]]
