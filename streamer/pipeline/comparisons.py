"""After the engine has run a batch: its cases against the challengers, and by slice."""

from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from engine.comparison import (
    BIAS_CHANGED,
    COMPARED_CASE,
    DRIFTED,
    HIGH_ERROR_CHANGED,
    gather_values,
    score_cases,
)
from engine.jit import Floats, Integers, Record, Records
from streamer.pipeline.challenger_calls import ChallengerCalls, ChallengerPool, Finding
from streamer.pipeline.events import Event, get_finite
from streamer.streams.comparison.column_map import ColumnMap
from streamer.streams.comparison.figures import describe_challengers
from streamer.streams.comparison.scoreboard import Scoreboard
from streamer.streams.comparison.stream_comparisons import COLUMN_MAPS
from streamer.streams.model_group import get_model_group

_VERDICT_DETAIL = ("scored", "missing", "mae", "champion_mae")


class ComparedCases(NamedTuple):
    """Each of the first three fields has an element for each compared outcome."""

    outcome_indices: Integers
    column_maps: list[ColumnMap]
    values: Floats
    """A row starts with the values that its column map's `names` describe."""
    events: dict[int, list[Event]]
    """By the index of their outcome."""


def compare_cases(outcomes: Records, cases: Records, pool: ChallengerPool) -> ComparedCases | None:
    """Score those `outcomes` that have challengers or slices. Return None if none has.

    `cases` are the engine's, and `pool` runs the Python challengers.
    """
    if not COLUMN_MAPS:
        return None
    positions = outcomes["position"]
    found = list(map(COLUMN_MAPS.get, cases["binding"][positions].tolist()))
    if not (maps := list(filter(None, found))):
        return None
    indices = np.flatnonzero(np.fromiter(map(bool, found), bool))
    outcomes, cases = outcomes[indices], cases[positions[indices]]
    compared = np.empty(len(maps), COMPARED_CASE)
    compared["column_map_address"] = np.fromiter(map(attrgetter("address"), maps), np.int64)
    compared["row_address"] = cases["row_address"]
    for name in ("horizon_index", "is_between_rows", "time", "actual", "prediction", "baseline"):
        compared[name] = outcomes[name]
    values = np.empty((len(maps), max(map(attrgetter("width"), maps))))
    gather_values(compared, values)

    findings: list[Finding] = []
    if python_indices := list(compress(range(len(maps)), map(attrgetter("needs_python"), maps))):
        calls = ChallengerCalls(outcomes, cases, compared, values)
        findings = calls.run_cases(python_indices, maps, pool)
    index = -1
    while (index := score_cases(compared, values, index + 1)) < len(maps):
        board = maps[index].boards[compared[index]["horizon_index"]]
        changes = (*_collect_verdicts(board), *_collect_slice_changes(board))
        findings += (Finding(index, *change) for change in changes)
    events: dict[int, list[Event]] = {}
    for finding in findings:
        event = _build_event(finding, maps, outcomes[finding.case_index])
        events.setdefault(int(indices[finding.case_index]), []).append(event)
    return ComparedCases(indices, maps, values, events)


def get_withheld_keys(board: Scoreboard) -> tuple[str, ...]:
    """Return the verdicts of the challengers of `board` that would flatter one side.

    Devices that alternate handicap no-change, and a champion may have been trained on this period.
    """
    stream = board.target_model.stream
    if get_model_group(stream.state.address).withheld_reason is None:
        return ()
    return ("verdict", "verdict_vs_champion") if stream.saved_model else ("verdict",)


def _build_event(finding: Finding, maps: list[ColumnMap], outcome: Record) -> Event:
    target_model = maps[finding.case_index].boards[outcome["horizon_index"]].target_model
    horizon = {"horizon": target_model.horizon} if target_model.has_several_horizons else {}
    return Event(
        kind=finding.kind,
        stream=target_model.stream.name,
        target=target_model.target,
        field=finding.field,
        case=int(outcome["case"]) if outcome["case"] >= 0 else None,
        time=get_finite(outcome["time"]),
        detail=finding.detail | horizon,
    )


def _collect_verdicts(board: Scoreboard) -> Iterator[tuple[str, str, dict[str, Any]]]:
    is_changed = board.challengers["is_verdict_changed"]
    if is_changed.any() and "verdict_vs_champion" not in get_withheld_keys(board):
        for figures in compress(describe_challengers(board), is_changed):
            detail = {"verdict": figures["verdict_vs_champion"]}
            detail |= {name: figures[name] for name in _VERDICT_DETAIL}
            yield "verdict_vs_champion", figures["name"], detail
    is_changed[:] = False


def _collect_slice_changes(board: Scoreboard) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for field, table in board.slices.items():
        for code in np.flatnonzero(table["changes"]).tolist():
            value = board.get_slice_value(field, code)
            share = float(table[code]["scores"]["count"] / table["scores"]["count"].sum())
            for kind, detail in _describe_slice_changes(table[code]):
                yield kind, field, {"value": value, "share": round(share, 6)} | detail
        table["changes"] = 0


def _describe_slice_changes(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    def describe_levels(statistic: str, expected: float, observed: float) -> dict[str, Any]:
        levels = {"expected": get_finite(expected), "observed": get_finite(observed)}
        return {"statistic": statistic} | levels

    changes, own, fault = record["changes"], record["own"], record["bias_monitor"]["fault"]
    if changes & HIGH_ERROR_CHANGED:
        if record["has_high_error"]:
            yield (
                "slice_error",
                describe_levels("mae", record["expected_error"], own["short_error"]),
            )
        else:
            yield "recovered", {"kind": "slice_error", "new_normal": False}
    if changes & BIAS_CHANGED:
        if record["is_biased"]:
            yield "slice_bias", describe_levels("mean_error", fault["expected"], fault["observed"])
        else:
            yield "recovered", {"kind": "slice_bias", "new_normal": bool(fault["is_new_normal"])}
    if changes & DRIFTED:
        yield "slice_drift", describe_levels("mae", own["reference_error"], own["short_error"])
