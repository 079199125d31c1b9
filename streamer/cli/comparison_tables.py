"""The leaderboard and the slices of one entry of a replay's summary, as rows of cells."""

import math
from collections.abc import Iterator
from typing import Any, Final

type Row = dict[str, str | float | int | None]
"""Cells by heading. A float is a score, and an int a count."""

MAX_SLICES_SHOWN: Final = 10
"""Of each field."""


def list_leaderboard(entry: dict[str, Any]) -> list[Row]:
    """Return the champion and the challengers of `entry`, best first."""
    if not (models := entry.get("models")):
        return []
    champion = {"name": "(champion)", "mae_vs_champion": 1.0, "verdict_vs_champion": "-"}
    ranked: list[dict[str, Any]] = sorted([entry | champion, *models], key=_get_rank)
    return [
        {
            "model": model["name"],
            "against\nchampion": model["verdict_vs_champion"],
            "scored": model["scored"],
            "MAE": model["mae"],
            "MAE over\nchampion's": model["mae_vs_champion"],
            "against\nno-change": model["verdict"],
        }
        for model in ranked
    ]


def _get_rank(model: dict[str, Any]) -> float:
    """The ratio is None also if the champion has made no error."""
    ratio: float | None = model["mae_vs_champion"]
    return (1.0 if model["mae"] == 0 else math.inf) if ratio is None else ratio


def list_slices(entry: dict[str, Any]) -> list[Row]:
    """Return the slices of `entry` with faults or with the largest errors."""
    return [
        {
            "slice": f"{field}={'(missing)' if row['value'] is None else row['value']}",
            "share": f"{row['share']:.1%}",
            "scored": row["scored"],
            "MAE": row["mae"],
            "bias": row.get("bias"),
            "drifts": row["drifts"],
            "faults": ", ".join(row["faults"]),
        }
        for field, rows in _group_slices(entry).items()
        for row in rows[:MAX_SLICES_SHOWN]
    ]


def _group_slices(entry: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in entry.get("slices", ()):
        groups.setdefault(row["field"], []).append(row)
    return groups


def list_comparison_notes(entry: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for whatever qualifies the challengers and slices of `entry`."""
    for model in entry.get("models", ()):
        name = model["name"]
        if missing_count := model["missing"]:
            yield f"{name} is not scored on {missing_count:,} cases that it did not predict."
        if failure_count := sum(model.get("failures", {}).values()):
            yield f"{name} failed in {failure_count:,} calls. The last: {model['last_failure']}."
        if (case := model.get("afresh_at")) is not None:
            yield f"{name} was reset at case {case:,}."
    for field, rows in _group_slices(entry).items():
        if (hidden_count := len(rows) - MAX_SLICES_SHOWN) > 0:
            yield f"{field} has {hidden_count:,} more slices. --json lists them all."
