"""The scores of a scoreboard as plain data: the `models` and `slices` of the summary."""

import math
from collections.abc import Iterator
from typing import Any, Final

import numpy as np

from engine.comparison import SATURATION_THRESHOLD, compute_aucs
from engine.jit import Record, Records
from streamer.challengers.protocol import LayerReport
from streamer.streams.comparison.python_challenger import PythonChallenger, compute_saturation
from streamer.streams.comparison.scoreboard import Scoreboard

type Figures = dict[str, Any]

SLICE_CONDITIONS: Final = ("slice_error", "slice_bias")
_TOTALS: Final = ("own", "champion", "baseline", "signed", "squared")
"""The sums of errors under the key `totals`, which only the metrics export."""


def describe_challengers(board: Scoreboard) -> list[Figures]:
    """Return the figures of each challenger of `board`, in the order of the options."""
    records, target_model = board.challengers, board.target_model
    if not len(records):
        return []
    scores, aucs = records["scores"], np.full(len(records), np.nan)
    if len(target_model.labels or ()) == 2:
        compute_aucs(records, aucs)
    moments = scores["moments"]
    with np.errstate(all="ignore"):
        columns = {
            "missing": records["missing_count"],
            "champion_mae": scores["champion_error_sum"] / scores["count"],
            "mae_vs_champion": scores["error_sum"] / scores["champion_error_sum"],
            "recent_mae_vs_champion": scores["recent_error"] / scores["recent_champion_error"],
        }
        optional = {
            "log_loss": moments["log_loss_sum"] / moments["log_loss_count"],
            "brier": np.where(moments["log_loss_count"], records["brier"], np.nan),
            "auc": aucs,
        }
    python_challengers = {entry.name: entry for entry in board.python_challengers}
    rows = _describe_scores(scores, columns, optional)
    names = target_model.stream.options.challenger_names
    return [
        {"name": name, **row}
        | {"verdict_vs_champion": get_verdict(record["versus_champion"])}
        | {"verdict": get_verdict(record["versus_no_change"])}
        | (_describe_status(python_challengers[name]) if name in python_challengers else {})
        for name, record, row in zip(names, records, rows, strict=True)
    ]


def describe_slices(board: Scoreboard) -> list[Figures]:
    """Return the figures of each slice of `board` that has a case. The largest errors lead."""
    entries = []
    for field, table in board.slices.items():
        counts = table["scores"]["count"]
        columns = {"share": counts / max(counts.sum(), 1), "drifts": table["drift_count"]}
        columns["recent_mae"] = table["own"]["medium_error"]
        faults: dict[int, list[str]] = {}
        for code, kind, _ in _find_conditions(table):
            faults.setdefault(code, []).append(kind)
        rows: list[Figures] = [
            {"field": field, "value": board.get_slice_value(field, code), **row}
            | {"faults": faults.get(code, [])}
            for code, row in enumerate(_describe_scores(table["scores"], columns, {}))
            if row["scored"]
        ]
        entries += sorted(rows, key=lambda row: (not row["faults"], -(row["mae"] or 0.0)))
    return entries


def list_conditions(board: Scoreboard) -> Iterator[tuple[str, str, float | None]]:
    """Yield the kind, the field and the start time of each condition that holds on `board`."""
    for field, table in board.slices.items():
        for code, kind, since in _find_conditions(table):
            yield kind, f"{field}={board.get_slice_value(field, code) or ''}", since
    for challenger in board.python_challengers:
        if challenger.status.saturated_windows:
            yield "saturation", challenger.name, challenger.status.saturation_since


def describe_units(layer: LayerReport) -> list[Figures]:
    """Return the units of `layer` as the page's node map takes them."""
    units = zip(layer.slopes, layer.dead, layer.reinitialization_counts, strict=True)
    return [
        {
            "saturation": 1 - slope,
            "saturated": slope < SATURATION_THRESHOLD,
            "dead": is_dead,
            "redraws": count,
        }
        for slope, is_dead, count in units
    ]


def get_verdict(test: Record) -> str:
    """Return the verdict of the corrected `test`."""
    return "better" if test["is_positive"] else "worse" if test["is_negative"] else "undecided"


def _find_conditions(table: Records) -> Iterator[tuple[int, str, float | None]]:
    flags = table["has_high_error"], table["is_biased"]
    start_times = table["high_error_since"], table["bias_monitor"]["fault"]["start_time"]
    for kind, holds, times in zip(SLICE_CONDITIONS, flags, start_times, strict=True):
        for code in np.flatnonzero(holds).tolist():
            yield code, kind, float(times[code]) if math.isfinite(times[code]) else None


def _describe_scores(scores: Records, columns: Figures, optional: Figures) -> Iterator[Figures]:
    """A value of `columns` that is not finite is None, and one of `optional` is left out."""
    count, moments = scores["count"], scores["moments"]
    with np.errstate(all="ignore"):
        columns = {
            "scored": count,
            "mae": scores["error_sum"] / count,
            "baseline_mae": scores["baseline_error_sum"] / count,
            "relative_mae": scores["error_sum"] / scores["baseline_error_sum"],
            **columns,
            "rmse": np.sqrt(moments["squared_error_sum"] / moments["count"]),
            "bias": moments["error_sum"] / moments["count"],
            "wape": moments["absolute_error_sum"] / moments["absolute_actual_sum"],
            **optional,
        }
    optional_names = {"rmse", "bias", "wape", *optional}
    sums = scores[["error_sum", "champion_error_sum", "baseline_error_sum"]].tolist()
    moment_sums = moments[["error_sum", "squared_error_sum"]].tolist()
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    for row, absolute, others in zip(rows, sums, moment_sums, strict=True):
        yield {"totals": dict(zip(_TOTALS, absolute + others, strict=True))} | {
            name: value if math.isfinite(value) else None
            for name, value in zip(columns, row, strict=True)
            if math.isfinite(value) or name not in optional_names
        }


def _describe_status(challenger: PythonChallenger) -> Figures:
    status = challenger.status
    figures: Figures = {
        "failures": dict(status.failure_counts),
        "last_failure": status.last_failure,
        "afresh_at": status.afresh_at,
    }
    if status.layers:
        figures["layers"] = [
            {"saturation": compute_saturation(layer), "dead": sum(layer.dead)}
            for layer in status.layers
        ]
        figures["reinits"] = sum(sum(layer.reinitialization_counts) for layer in status.layers)
    return figures
