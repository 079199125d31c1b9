"""Changes in a model that are reported to users."""

import math
from collections.abc import Iterator
from typing import Any, Final

import msgspec
import structlog

from engine import (
    BEST_VERDICT_EVENT,
    BIAS_EVENT,
    BIAS_RECOVERY_EVENT,
    COLLAPSE_EVENT,
    DRIFT_EVENT,
    LEAK_EVENT,
    LOG_LOSS_EVENT,
    ROLLBACK_EVENT,
    RULE_BASELINES,
    SATURATION_EVENT,
    SATURATION_RECOVERY_EVENT,
    VERDICT_EVENT,
)
from engine.jit import Record
from engine.limits import SATURATED_LAYER_FRACTION, STAGE_NAMES
from streamer.core.event_kinds import INFORMATIONAL_KINDS
from streamer.streams.model_group import get_model_group
from streamer.streams.target_model import TargetModel

VERDICTS: Final = {1: "better", 0: "undecided", -1: "worse"}


class Event(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/reference/outputs.md lists each `kind` with its `detail`."""

    kind: str
    stream: str
    target: str | None
    field: str | None = None
    """The field at fault. Events stored in format 1 have none."""
    case: int | None
    time: float | None
    detail: dict[str, Any]


def get_baseline_name(rule: int) -> str | None:
    """Return the baseline of which the engine's `rule` is a variant, or None if `rule` is -1."""
    return None if rule < 0 else RULE_BASELINES[rule]


def build_events(target_model: TargetModel, outcome: Record, inputs: list[str]) -> Iterator[Event]:
    """Yield the events that the engine flagged in one `outcome` of `target_model`.

    `inputs` are the model's input names at that case.
    """
    stream = target_model.stream
    flags = int(outcome["events"])
    if get_model_group(stream.state.address).withheld_reason:
        flags &= ~(VERDICT_EVENT | BEST_VERDICT_EVENT)
    horizon = {"horizon": target_model.horizon} if target_model.has_several_horizons else {}
    for kind, field, detail in _describe_flags(target_model, outcome, flags, inputs):
        yield Event(
            kind=kind,
            stream=stream.name,
            target=target_model.target,
            field=field,
            case=int(outcome["case"]),
            time=get_finite(outcome["time"]),
            detail=detail | horizon,
        )


def _describe_flags(
    target_model: TargetModel, outcome: Record, flags: int, inputs: list[str]
) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """Yield the kind, field and detail of each of `flags`."""

    def get_input_names(mask: int) -> list[str]:
        return [name for slot, name in enumerate(inputs) if int(mask) >> slot & 1]

    target = target_model.target
    error_field = target_model.stream.options.prediction or target
    if flags & DRIFT_EVENT:
        fault = _describe_fault(outcome, "log_loss") if flags & LOG_LOSS_EVENT else {}
        yield "drift", error_field, {"inputs": get_input_names(outcome["moved"])} | fault
    if flags & VERDICT_EVENT:
        yield "verdict", None, {"verdict": VERDICTS[int(outcome["verdict"])]}
    if flags & BEST_VERDICT_EVENT:
        verdict = VERDICTS[int(outcome["verdict_vs_best"])]
        baseline = get_baseline_name(int(outcome["best_rule"]))
        yield "verdict_vs_best", None, {"verdict": verdict, "best_baseline": baseline}
    for flag, kind in (COLLAPSE_EVENT, "collapse"), (LEAK_EVENT, "leak"):
        if flags & flag:
            names = get_input_names(outcome["suspects"])
            yield kind, next(iter(names), None), {"inputs": names}
    if flags & ROLLBACK_EVENT:
        yield "rollback", None, {}
    if flags & BIAS_EVENT:
        yield "bias", error_field, _describe_fault(outcome, "mean_error")
    if flags & BIAS_RECOVERY_EVENT:
        is_new_normal = bool(outcome["is_new_normal"])
        yield "recovered", error_field, {"kind": "bias", "new_normal": is_new_normal}
    if flags & SATURATION_EVENT:
        layer, fraction = int(outcome["saturated_layer"]), round(float(outcome["saturation"]), 6)
        name = STAGE_NAMES[layer] if layer < 0 else layer
        detail = {"layer": name, "threshold": SATURATED_LAYER_FRACTION, "observed": fraction}
        yield "saturation", target, detail
    if flags & SATURATION_RECOVERY_EVENT:
        yield "recovered", target, {"kind": "saturation", "new_normal": False}


def _describe_fault(outcome: Record, statistic: str) -> dict[str, Any]:
    return {
        "start_case": int(outcome["start_case"]),
        "start_time": get_finite(outcome["start_time"]),
        "statistic": statistic,
        "expected": get_finite(outcome["expected"]),
        "observed": get_finite(outcome["observed"]),
    }


def get_finite(value: float) -> float | None:
    """Return `value`, or None if it is NaN or infinite."""
    return float(value) if math.isfinite(value) else None


def log_event(event: Event) -> None:
    """Log `event`: a verdict or a recovery as information, and anything else as a warning."""
    log = structlog.get_logger()
    write = log.info if event.kind in INFORMATIONAL_KINDS else log.warning
    location = {"stream": event.stream, "target": event.target, "field": event.field}
    write(event.kind, **location, case=event.case, **event.detail)
