"""Which streams need attention, and in what order."""

from collections.abc import Iterable
from typing import Final

import numpy as np
from numpy.typing import NDArray

from engine.limits import SATURATED_LAYER_FRACTION
from streamer.reporting.comparisons import list_challenger_concerns
from streamer.reporting.snapshot import Fault, ModelsSnapshot
from streamer.streams.monitors import MODEL_CONDITIONS
from streamer.streams.silence import SILENT_INTERVALS, SILENT_SECONDS

RECENT_DRIFT_CASES: Final = 500

CONCERNS: Final = (
    *("worse", "saturated", "silent", "no_readings", "missing", "stuck", "anomaly", "bias"),
    *("slice_error", "slice_bias", "prediction_drift", "input_drift", "drift", "leak"),
    *("collapsed", "challenger_wins"),
)
"""Most severe first."""
_RANKS: Final = {concern: rank for rank, concern in enumerate(CONCERNS)}
_RANKS["saturation"] = _RANKS["saturated"]


def list_concerns(models: ModelsSnapshot, now: float | None) -> list[list[str]]:
    """Return the concerns of each of `models`, most severe first. A file has no `now`."""
    concerns: list[list[str]] = [[] for _ in models.streams]
    for concern, flags in _evaluate_models(models, now).items():
        for index in np.flatnonzero(flags).tolist():
            concerns[index].append(concern)
    for index, figures in enumerate(models.comparisons):
        if figures:
            concerns[index] = sorted(
                {*concerns[index], *list_challenger_concerns(figures)}, key=get_rank
            )
    names = set(zip(models.streams, models.targets, strict=True))
    for index, faults in enumerate(models.faults):
        if faults:
            stream, target = models.streams[index], models.targets[index]
            # The fault of another target is a concern of that target's model only.
            own = [f for f in faults if f.field == target or (stream, f.field) not in names]
            concerns[index] = sorted({*concerns[index], *list_fault_concerns(own)}, key=get_rank)
    return concerns


def find_outdated_models(models: ModelsSnapshot, concerns: list[list[str]]) -> list[bool]:
    """Return whether each of `models`, which have `concerns`, gets no readings of its target."""
    return [
        is_missing or "silent" in names or "no_readings" in names
        for is_missing, names in zip(_find_missing_targets(models).tolist(), concerns, strict=True)
    ]


def _find_missing_targets(models: ModelsSnapshot) -> NDArray[np.bool_]:
    is_missing = np.zeros(len(models.targets), bool)
    for index, faults in enumerate(models.faults):
        if faults:
            target = models.targets[index]
            is_missing[index] = any(f.kind == "missing" and f.field == target for f in faults)
    return is_missing


def list_fault_concerns(faults: Iterable[Fault]) -> list[str]:
    """Return the kinds of `faults` that field monitors report, most severe first."""
    return sorted({f.kind for f in faults if f.kind not in MODEL_CONDITIONS}, key=get_rank)


def get_rank(name: str) -> int:
    """Return the rank of the concern or kind of fault `name`. The most severe has rank 0."""
    return _RANKS[name]


def compute_severity(concerns: Iterable[str]) -> int:
    """Return a number in which each of `concerns` outweighs all less severe ones together."""
    return sum(1 << len(CONCERNS) - get_rank(concern) for concern in concerns)


def _evaluate_models(models: ModelsSnapshot, now: float | None) -> dict[str, NDArray[np.bool_]]:
    """Return the concerns that a model's figures show, most severe first, with flags by model."""
    metrics = models.metrics
    saturation = metrics["saturation"]
    is_layer = np.arange(saturation.shape[1]) < metrics["hidden_layers"][:, np.newaxis]
    last_drifts = np.array([cases[-1] if cases else np.nan for cases in models.drift_cases])
    silence = (np.nan if now is None else now) - models.last_arrivals
    is_silent = silence > models.silence_timeouts
    readings = models.last_readings
    timeouts = np.fmax(SILENT_INTERVALS * readings["interval"], SILENT_SECONDS)
    is_reported = is_silent | _find_missing_targets(models)
    return {
        "worse": metrics["verdict"][:, 0] < 0,
        "saturated": (is_layer & (saturation >= SATURATED_LAYER_FRACTION)).any(axis=1)
        | (metrics["stage_saturation"] >= SATURATED_LAYER_FRACTION).any(axis=1),
        "silent": is_silent,
        "no_readings": (readings["rejected_seconds"] > timeouts) & ~is_reported,
        "bias": metrics["is_biased"],
        "drift": metrics["cases"] - last_drifts <= RECENT_DRIFT_CASES,
        "leak": metrics["leaks"] > 0,
        "collapsed": metrics["collapsed"] > 0,
    }
