"""A copy of a pipeline's figures: taken on the event loop, then rendered in any thread.

The metrics, the API and the page all read it, and it alone blanks the verdicts that are withheld.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine import collect_metrics
from engine.jit import Records
from streamer.config.horizons import NamedHorizon
from streamer.pipeline.events import Event
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.comparisons import ComparisonFigures, capture_comparison
from streamer.reporting.evicted import StreamFigures, merge_columns, split_columns
from streamer.streams.comparison.figures import list_conditions
from streamer.streams.model_group import ModelGroup, get_model_group
from streamer.streams.monitors import Condition, StreamMonitors
from streamer.streams.target_model import TargetModel
from streamer.streams.target_status import collect_target_status

_EVICTED_PEAK_SECONDS = 120


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """A condition that holds."""

    kind: str
    field: str
    since: float | None
    at_range_limit: bool = False
    """For `stuck`: the field has reached an end of its range without a jump, so it may be idle."""


@dataclass(frozen=True)
class ModelsSnapshot:
    """Each field has one element for each stream, target and horizon. NaN is no value."""

    streams: list[str]
    targets: list[str]
    horizons: list[NamedHorizon]
    horizon_indices: NDArray[np.int64]
    """0 for a target's first horizon, which the others follow."""
    has_several_horizons: NDArray[np.bool_]
    metrics: Records
    """As `engine.collect_metrics` gives them, but with every withheld verdict undecided."""
    withheld_reasons: list[str | None]
    inputs: list[list[str]]
    classes: list[list[str]]
    """With `inputs`, the pipeline's own lists. They only grow, so an index stays valid."""
    drift_cases: list[list[int]]
    last_arrivals: NDArray[np.float64]
    silence_timeouts: NDArray[np.float64]
    last_readings: Records
    """See `LAST_READING`."""
    case_intervals: NDArray[np.float64]
    faults: list[list[Fault]]
    """Those of the model's stream."""
    comparisons: list[ComparisonFigures | None]
    pending_counts: list[int | None]
    anomaly_scores: NDArray[np.float64]
    """Peaks, which only a scrape reads."""


@dataclass(frozen=True)
class Snapshot:
    models: ModelsSnapshot
    message_counts: dict[str, int]
    rejection_counts: dict[str, int]
    recent_rejections: list[dict[str, Any]]
    events: list[Event]
    event_counts: dict[str, int]
    faults: dict[str, list[Fault]]
    """By stream, with or without a model. Only streams that have any."""
    pending_counts: dict[tuple[str, str], int]
    """By stream and target, under `--id`."""
    notices: list[str]
    partitions: dict[int, Snapshot] = field(default_factory=dict, kw_only=True)
    """For a Kafka worker, the snapshots that were merged into this one."""


def take_snapshot(
    pipeline: Pipeline,
    target_models: Sequence[TargetModel] | None = None,
    *,
    include_notices: bool = True,
    scrape_time: float | None = None,
) -> Snapshot:
    """Copy the figures of `pipeline`, for all its models or only for `target_models`.

    With a `scrape_time`, read and restart the peaks of the anomaly scores.
    """
    groups = pipeline.get_model_groups() if target_models is None else []
    models = _list_models(groups) if target_models is None else target_models
    models_snapshot = _take_models_snapshot(models, scrape_time)
    if target_models is None and (evicted := pipeline.get_evicted_figures()):
        models_snapshot = merge_columns(models_snapshot, evicted, sort_field="streams")
        _hide_old_peaks(models_snapshot, {group.stream.name for group in groups}, scrape_time)
    streams, targets = models_snapshot.streams, models_snapshot.targets
    faults = {name: own for name, own in zip(streams, models_snapshot.faults, strict=True) if own}
    pending = {
        (streams[index], targets[index]): count
        for index, count in enumerate(models_snapshot.pending_counts)
        if count is not None
    }
    for group in (group for group in groups if not group.targets):
        stream = group.stream
        if own := list_faults(group):
            faults[stream.name] = own
        if stream.pending_predictions:
            pending[stream.name, stream.options.target[0]] = len(stream.pending_predictions)
    return Snapshot(
        models=models_snapshot,
        message_counts=dict(pipeline.message_counts),
        rejection_counts=dict(pipeline.rejections.counts),
        recent_rejections=pipeline.rejections.get_recent(),
        events=list(pipeline.events),
        event_counts=dict(pipeline.event_counts),
        faults=faults,
        pending_counts=pending,
        notices=pipeline.get_notices() if include_notices else [],
    )


def capture_figures(groups: Sequence[ModelGroup]) -> list[StreamFigures]:
    """Return the figures of each of `groups`, to be reported while it is out of memory."""
    models_by_group = [group.get_all_models() for group in groups]
    models = [model for own in models_by_group for model in own]
    snapshot = _take_models_snapshot(models, max(group.stream.last_arrival for group in groups))
    return split_columns(snapshot, list(map(len, models_by_group)))


def _list_models(groups: Sequence[ModelGroup]) -> list[TargetModel]:
    return [model for group in groups for model in group.get_all_models()]


def _hide_old_peaks(models: ModelsSnapshot, loaded_streams: set[str], now: float | None) -> None:
    """No scrape can restart the peak of an evicted stream, so it shows only for a while."""
    is_recent = (np.nan if now is None else now) - models.last_arrivals <= _EVICTED_PEAK_SECONDS
    is_loaded = np.array([name in loaded_streams for name in models.streams], bool)
    models.anomaly_scores[~(is_recent | is_loaded)] = np.nan


def list_faults(group: ModelGroup) -> list[Fault]:
    """Return the conditions that hold for the stream of `group`."""
    monitors = group.stream.monitors
    faults = [Fault(c.kind, c.field, c.since, _is_idle(monitors, c)) for c in monitors.conditions]
    if group.comparisons:  # Several targets and horizons may have the same one.
        found = (c for b in group.comparisons.list_boards() for c in list_conditions(b))
        faults += {condition[:2]: Fault(*condition) for condition in found}.values()
    return faults


def _is_idle(monitors: StreamMonitors, condition: Condition) -> bool:
    if condition.kind != "stuck" or monitors.monitors is None:
        return False
    return monitors.monitors.is_at_range_limit(condition.field)


def _take_models_snapshot(
    entries: Sequence[TargetModel], scrape_time: float | None = None
) -> ModelsSnapshot:
    statuses = collect_target_status([entry.state_reference for entry in entries], scrape_time)
    metrics = collect_metrics([entry.model for entry in entries])
    groups = [get_model_group(entry.stream.state.address) for entry in entries]
    faults = {group: list_faults(group) for group in dict.fromkeys(groups)}
    reasons = [group.withheld_reason for group in groups]
    is_withheld = np.array([reason is not None for reason in reasons], dtype=bool)
    metrics["verdict"][is_withheld], metrics["decided_at"][is_withheld] = 0, -1
    return ModelsSnapshot(
        streams=[entry.stream.name for entry in entries],
        targets=[entry.target for entry in entries],
        horizons=[entry.horizon for entry in entries],
        horizon_indices=np.array([entry.horizon_index for entry in entries], np.int64),
        has_several_horizons=np.array([entry.has_several_horizons for entry in entries], bool),
        metrics=metrics,
        withheld_reasons=reasons,
        inputs=[entry.model.inputs for entry in entries],
        classes=[entry.labels or [] for entry in entries],
        drift_cases=[entry.drift_at for entry in entries],
        last_arrivals=np.array([entry.stream.last_arrival for entry in entries], dtype=np.float64),
        silence_timeouts=np.array([entry.stream.silence_timeout for entry in entries], np.float64),
        last_readings=statuses["last_reading"],
        case_intervals=statuses["case_interval"],
        faults=[faults[group] for group in groups],
        comparisons=[
            capture_comparison(group.comparisons.get_board(entry)) if group.comparisons else None
            for group, entry in zip(groups, entries, strict=True)
        ],
        pending_counts=[
            len(entry.stream.pending_predictions) if entry.stream.options.id else None
            for entry in entries
        ],
        anomaly_scores=statuses["anomaly_score"],
    )
