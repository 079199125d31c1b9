"""The JSON of `replay --json` and `/api/streams`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from msgspec import to_builtins
from numpy.typing import NDArray

from engine import PREDICTORS
from engine.jit import Records
from streamer.core.rejections import merge_locations
from streamer.pipeline.events import VERDICTS, get_baseline_name
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.comparisons import summarize_comparison
from streamer.reporting.snapshot import Snapshot, take_snapshot

ERROR_METRICS: Final = ("rmse", "bias", "wape", "log_loss", "auc")


def summarize_pipeline(pipeline: Pipeline) -> dict[str, Any]:
    """Return the summary of `pipeline` as it is now."""
    return render_summary(take_snapshot(pipeline))


def render_summary(snapshot: Snapshot) -> dict[str, Any]:
    """Return the summary of `snapshot`."""
    models = snapshot.models
    names: dict[str, Sequence[Any]] = {
        "stream": models.streams,
        "target": models.targets,
        "horizon": models.horizons,
    }
    entries = summarize_models(names, models.metrics, models.inputs, models.drift_cases)
    for index, entry in enumerate(entries):
        entry["faults"] = list(map(to_builtins, models.faults[index]))
        if comparison := models.comparisons[index]:
            entry |= summarize_comparison(comparison)
        if (pending_count := models.pending_counts[index]) is not None:
            entry["pending_predictions"] = pending_count
        if reason := models.withheld_reasons[index]:
            entry["withheld"] = reason
    return {
        "streams": entries,
        "event_counts": snapshot.event_counts,
        "faults": [
            {"stream": stream} | to_builtins(fault)
            for stream, faults in snapshot.faults.items()
            for fault in faults
        ],
        "rejected": snapshot.rejection_counts,
        "recent_rejections": merge_locations(snapshot.recent_rejections),
        "notices": snapshot.notices,
    }


def summarize_models(
    names: Mapping[str, Sequence[Any]],
    metrics: Records,
    inputs: Sequence[list[str]],
    drift_cases: Sequence[list[int]],
) -> list[dict[str, Any]]:
    """Return the summary of each model in `metrics`, a result of `engine.collect_metrics`.

    Each starts with its element of the columns `names`. `inputs` has each model's input names.
    """
    sums = dict(zip(PREDICTORS, metrics["error_sum"].T, strict=True))
    mae = dict(zip(PREDICTORS, metrics["mae"].T, strict=True))
    with np.errstate(all="ignore"):
        relative_mae = sums["model"] / sums["no_change"]
    verdicts = [[VERDICTS[code] for code in codes] for codes in metrics["verdict"].T.tolist()]
    columns = {
        **names,
        "cases": metrics["cases"].tolist(),
        "scored": metrics["scored"].tolist(),
        "mae": _list_finite(mae["model"]),
        "baseline_mae": _list_finite(mae["no_change"]),
        "mean_mae": _list_finite(mae["mean"]),
        "relative_mae": _list_finite(relative_mae),
        "verdict": verdicts[0],
        "decided_at": [None if case < 0 else case for case in metrics["decided_at"].tolist()],
        "verdict_vs_mean": verdicts[1],
        "verdict_vs_best": verdicts[2],
        "best_baseline": list(map(get_baseline_name, metrics["best_rule"].tolist())),
        "drift_at": list(map(list, drift_cases)),
        "reinits": metrics["reinits"].tolist(),
        "scaler_expansions": metrics["expansions"].tolist(),
    }
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    optional = {
        **{
            f"{predictor}_mae": mae[predictor] for predictor in ("network", "challenger", "control")
        },
        **{name: metrics[name] for name in (*ERROR_METRICS, "coverage", "brier")},
        "ensemble_spread": metrics["spread"],
    }
    for name, values in optional.items():
        _add_values(entries, name, values, np.isfinite(values))
    for index in np.flatnonzero(np.isfinite(metrics["importance"]).any(axis=1)).tolist():
        pairs = zip(inputs[index], metrics["importance"][index].tolist(), strict=False)
        if importance := {name: value for name, value in pairs if math.isfinite(value)}:
            entries[index]["importance"] = importance
    for name, field in ("collapsed_inputs", "collapsed"), ("leaking_inputs", "leaks"):
        _add_values(entries, name, metrics[field], metrics[field] != 0)
    return entries


def _list_finite(values: NDArray[np.float64]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _add_values(
    entries: list[dict[str, Any]], name: str, values: NDArray[Any], is_present: NDArray[np.bool_]
) -> None:
    indices = np.flatnonzero(is_present)
    for index, value in zip(indices.tolist(), values[indices].tolist(), strict=True):
        entries[index][name] = value
