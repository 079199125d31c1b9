"""One model's internal state as plain lists and numbers, for display."""

import math
from typing import Any

import numpy as np

from engine.evaluation.metrics import PREDICTORS
from engine.evaluation.trace import TRACE_COLUMNS, TRACE_LENGTH, TRACED_PREDICTORS
from engine.execution.model import Model
from engine.execution.snapshot import collect_metrics
from engine.execution.stages import describe_stages
from engine.features.level_history import MAX_LAG
from engine.features.seasonality import MIN_SCORE
from engine.jit.decorators import Floats, Record
from engine.limits import STAGE_NAMES
from engine.models.expert_weights import EXPERTS
from engine.state.schema import Arrays


def get_model_detail(model: Model) -> dict[str, Any]:
    """Return the trace, layers and inputs of `model`. An undefined value is None."""
    arrays, metrics = model.arrays, collect_metrics([model])[0]
    stages = describe_stages(model)
    # A head keeps no trace.
    trace = np.resize(arrays["observations"]["trace"], 1)[0]
    return {
        "trace": _describe_recent_cases(trace, 0 if model.config.is_head else model.case_count),
        "errors": _describe_error_blocks(trace),
        "front_end": [stage for stage in stages if stage["name"] in STAGE_NAMES],
        "layers": [stage["units"] for stage in stages if stage["name"].isdigit()],
        "inputs": _describe_inputs(model, metrics),
        "recall": _to_list(metrics["recall"][: model.size[1]]) if model.config.classify else [],
        **_describe_target(arrays),
    }


def _describe_target(arrays: Arrays) -> dict[str, Any]:
    detail: dict[str, Any] = {"bounds": {"low": None, "high": None}, "blend": {}}
    detail |= {"season": None, "season_seconds": None}
    # Each of these arrays is empty in a model of another kind.
    for classic in arrays["classic_regressor"]:
        detail["bounds"] = _describe_bounds(classic["target_bounds"])
    for regressor in arrays["regressor"]:
        detail["blend"] = dict(zip(EXPERTS, regressor["experts"]["weights"].tolist(), strict=True))
    for history in arrays["target_history"]:
        detail["bounds"] = _describe_bounds(history["series"]["bounds"])
        if lag := _get_confirmed_season(history):
            seconds = lag * float(arrays["core"][0]["clock"]["period"])
            detail |= {"season": lag, "season_seconds": seconds if seconds > 0 else None}
    return detail


def _get_confirmed_season(history: Record) -> int:
    """Return the season of `history` if the lags confirm it, and otherwise 0.

    The model's season need only be useful, so it may be off by a case. It stands only if the best
    lag is a multiple of it, and the history holds it twice.
    """
    season, lag_count = int(history["season"]), min(history["levels"]["count"] - 1, MAX_LAG)
    distances = history["neighbors"]["mean_distances"][::-1][:lag_count]  # from lag 1
    if history["season_score"] < MIN_SCORE or not 0 < 2 * season <= lag_count:
        return 0
    # A smooth feed resembles its last few cases, which is not a cycle.
    first = int(np.argmax(distances >= distances.mean()))
    lag = 1 + first + int(distances[first:].argmin())
    return 0 if lag % season else season


def _to_list(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _describe_recent_cases(trace: Record, case_count: int) -> dict[str, list[Any]]:
    cases = np.arange(max(case_count - TRACE_LENGTH, 0), case_count)
    columns = map(_to_list, trace["cases"][cases % TRACE_LENGTH].T)
    return {"case": cases.tolist(), **dict(zip(TRACE_COLUMNS, columns, strict=True))}


def _describe_error_blocks(trace: Record) -> dict[str, list[Any]]:
    block_count = trace["block_index"] + (trace["block_case_count"] > 0)
    columns = map(_to_list, trace["errors"][:block_count].T)
    means = dict(zip(PREDICTORS[:TRACED_PREDICTORS], columns, strict=True))
    return {"case": trace["last_cases"][:block_count].tolist(), **means}


def _describe_bounds(bounds: Record) -> dict[str, float | None]:
    return {end: float(bounds[end]) if bounds["known"] else None for end in ("low", "high")}


def _describe_inputs(model: Model, metrics: Record) -> list[dict[str, Any]]:
    names, slots, table = model.inputs, model.arrays["slots"], model.input_map.field_table
    fields = table.get_fields()
    drift_mask, importance = int(metrics["moved"]), _to_list(metrics["importance"])
    return [
        {
            "name": names[index],
            **_describe_bounds(fields[table.indices[names[index]]]["series"]["bounds"]),
            "moved": bool(drift_mask >> index & 1),
            "importance": importance[index],
            "collapsed": bool(slot["collapse"]["is_detected"]),
            "leak": bool(slot["leak"]["is_detected"]),
        }
        for index, slot in enumerate(slots)
    ]
