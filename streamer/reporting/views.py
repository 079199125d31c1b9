"""The data that the live page and the report show."""

from typing import Final

import numpy as np
from msgspec.structs import asdict

from engine import PREDICTORS, collect_metrics, get_model_detail
from streamer.pipeline.events import VERDICTS, Event, get_baseline_name
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.comparisons import render_comparison
from streamer.reporting.conditions import (
    compute_severity,
    find_outdated_models,
    get_rank,
    list_concerns,
    list_fault_concerns,
)
from streamer.reporting.history_view import HistoryView, View
from streamer.reporting.horizon_rows import merge_horizon_rows
from streamer.reporting.rejections import render_rejections, render_stream_rejections
from streamer.reporting.snapshot import Fault, ModelsSnapshot, Snapshot, list_faults, take_snapshot
from streamer.reporting.summary import ERROR_METRICS
from streamer.streams.model_group import ModelGroup, get_model_group
from streamer.streams.stream import Stream
from streamer.streams.target_model import TargetModel

MAX_EVENTS_SHOWN: Final = 200
MAX_FAULTS_SHOWN: Final = 12
_MAX_VERDICTS_SHOWN: Final = 20
_FORECAST_FIELDS: Final = ("time", "prediction", "lower", "upper", "probability")


def render_overview(snapshot: Snapshot, now: float | None) -> View:
    """Return the overview of `snapshot`. `now` is the clock's time, or None for a file."""
    rows = merge_horizon_rows(_render_rows(snapshot.models, now), snapshot.models)
    modeled_streams = set(snapshot.models.streams)
    rows += [
        _render_row_without_model(stream, faults)
        for stream, faults in snapshot.faults.items()
        if stream not in modeled_streams
    ]
    # Ties go by name, so that rows stay in order.
    rows.sort(key=lambda row: (-compute_severity(row["concerns"]), row["stream"], row["target"]))
    return {
        "now": now,
        "notices": snapshot.notices,
        "rejections": render_rejections(snapshot.rejection_counts, snapshot.recent_rejections),
        "events": _select_events(snapshot.events),
        "streams": rows,
        "faults": _render_faults(snapshot.faults)[:MAX_FAULTS_SHOWN],
        "fault_count": sum(map(len, snapshot.faults.values())),
    }


def _select_events(events: list[Event]) -> list[Event]:
    """Return the latest of `events`. Verdicts change often, and must not displace the faults."""
    verdicts = [index for index, event in enumerate(events) if event.kind.startswith("verdict")]
    dropped = set(verdicts[:-_MAX_VERDICTS_SHOWN])
    return [event for index, event in enumerate(events) if index not in dropped][-MAX_EVENTS_SHOWN:]


def find_page(
    pipeline: Pipeline, stream: str, target: str | None, horizon: str | None
) -> tuple[ModelGroup, TargetModel | None] | None:
    """Return the group and the model that `stream`, `target` and `horizon` name, if any.

    None selects the first target or horizon. A stream with no model has one page. The group of
    an evicted stream is a copy, which must stay referenced while its model is read.
    """
    if (group := pipeline.find_model_group(stream)) is None:
        return None
    if not group.targets:
        return group, None
    first = group.targets.get(next(iter(group.targets)) if target is None else target)
    models = (m for m in (first.siblings if first else ()) if horizon in (None, str(m.horizon)))
    return next(((group, model) for model in models), None)


def render_page(
    pipeline: Pipeline, group: ModelGroup, target_model: TargetModel | None, now: float | None
) -> View:
    """Return the page of `group` and `target_model` with their history, at the time `now`."""
    history = HistoryView(pipeline, group.stream, target_model)
    if target_model is None:
        view = _build_view_without_model(pipeline, group) | {"now": now}
    else:
        view = build_stream_view(pipeline, target_model, now)
        view["errors"]["time"] = history.find_case_times(view["errors"]["case"])
    return view | {"history": history.describe_history(), "events": history.list_events()}


def build_stream_view(pipeline: Pipeline, target_model: TargetModel, now: float | None) -> View:
    """Return the figures of `target_model` in `pipeline`, at the clock's time `now`."""
    snapshot = take_snapshot(pipeline, [target_model], include_notices=False)
    group = get_model_group(target_model.stream.state.address)
    siblings = group.targets[target_model.target].siblings
    # The horizons share the network and the inputs of the first, and only it traces its errors.
    detail = get_model_detail(siblings[0].model)
    own_detail = get_model_detail(target_model.model) if target_model.horizon_index else detail
    metrics, (trunk_metrics,) = snapshot.models.metrics[0], collect_metrics([siblings[0].model])
    scored_count = int(metrics["scored"])
    mean_errors = metrics["mae"].tolist()
    return {
        **_render_rows(snapshot.models, now)[0],
        **{name: value for name, value in detail.items() if name != "trace"},
        **{name: own_detail[name] for name in ("errors", "recall")},
        "horizon": target_model.horizon,
        "horizons": _render_horizons(siblings),
        "last_actual": metrics["actual"].tolist(),
        "last_time": metrics["last_time"].tolist(),
        "now": now,
        "recipe": target_model.model.config,
        "labels": target_model.labels and list(target_model.labels),
        "withheld": snapshot.models.withheld_reasons[0],
        "verdict_vs_mean": VERDICTS[int(metrics["verdict"][1])],
        "scored": scored_count,
        "mae": dict(zip(PREDICTORS, mean_errors, strict=True)),
        **{field: metrics[field].tolist() for field in ("coverage", "brier")},
        **{
            field: trunk_metrics[field].tolist()
            for field in ("reinits", "rollbacks", "expansions", "update_ratio")
        },
        **{field: metrics[field].tolist() for field in ERROR_METRICS},
        "drift_at": list(target_model.drift_at),
        **render_comparison(target_model),
        "faults": _render_faults({target_model.stream.name: snapshot.models.faults[0]}),
        **_render_activity(snapshot, target_model.stream, target_model.target),
    }


def _render_horizons(models: list[TargetModel]) -> list[View]:
    """Return the latest forecast and the mean errors of each of `models`."""
    metrics = collect_metrics(entry.model for entry in models)
    errors = metrics["mae"]
    columns = {
        "horizon": [entry.horizon for entry in models],
        "mae": errors[:, PREDICTORS.index("model")].tolist(),
        "no_change_mae": errors[:, PREDICTORS.index("no_change")].tolist(),
        **{name: metrics[f"next_{name}"].tolist() for name in _FORECAST_FIELDS},
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _build_view_without_model(pipeline: Pipeline, group: ModelGroup) -> View:
    stream, faults = group.stream, list_faults(group)
    snapshot = take_snapshot(pipeline, [], include_notices=False)
    return {
        **_render_row_without_model(stream.name, faults),
        "faults": _render_faults({stream.name: faults}),
        **_render_activity(snapshot, stream, None),
    }


def _render_activity(snapshot: Snapshot, stream: Stream, target: str | None) -> View:
    """Return the pending predictions and the rejections of `stream` and `target`."""
    return {
        "topic": stream.origin.topic,
        "pending_predictions": len(stream.pending_predictions) if stream.options.id else None,
        "rejections": render_stream_rejections(snapshot.recent_rejections, stream, target),
    }


def _render_row_without_model(stream: str, faults: list[Fault]) -> View:
    return {
        "stream": stream,
        "target": None,
        "cases": 0,
        "concerns": list_fault_concerns(faults),
    }


def _render_faults(faults: dict[str, list[Fault]]) -> list[View]:
    """Return the `faults` of all streams in one list, most severe first."""
    entries = [{"stream": s} | asdict(fault) for s, own in faults.items() for fault in own]
    return sorted(entries, key=lambda e: (get_rank(e["kind"]), e["stream"], e["field"]))


def _render_rows(models: ModelsSnapshot, now: float | None) -> list[View]:
    metrics, concerns = models.metrics, list_concerns(models, now)
    times = models.last_readings["receive_time"]
    columns = {
        "stream": models.streams,
        "target": models.targets,
        "cases": metrics["cases"].tolist(),
        "relative_mae": metrics["relative_mae"].tolist(),
        "verdict": [VERDICTS[code] for code in metrics["verdict"][:, 0].tolist()],
        "verdict_vs_best": [VERDICTS[code] for code in metrics["verdict"][:, 2].tolist()],
        "best_baseline": list(map(get_baseline_name, metrics["best_rule"].tolist())),
        "drift_events": metrics["drift_events"].tolist(),
        "last_reading": np.where(np.isnan(times), models.last_arrivals, times).tolist(),
        "concerns": concerns,
        "is_outdated": find_outdated_models(models, concerns),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
