"""The metrics of `/metrics`. docs/reference/metrics.md is the reference."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from engine import PREDICTORS
from engine.limits import MAX_HIDDEN_LAYERS, MAX_INPUTS, STAGE_NAMES
from streamer.core.event_kinds import EVENT_KINDS
from streamer.core.health import Health
from streamer.core.rejections import REMEDIES
from streamer.core.values import parse_value
from streamer.reporting.comparison_metrics import ComparisonMetrics
from streamer.reporting.exposition import (
    Column,
    Metric,
    build_labeled_columns,
    build_scalar_columns,
    format_label_sets,
    render_exposition,
)
from streamer.reporting.snapshot import ModelsSnapshot, Snapshot

# Metrics that are one field of `Health` or of `engine.collect_metrics`: name, field, help.
HEALTH_METRICS = (
    ("streamer_ready", "ready", "1 while /readyz answers 200."),
    ("streamer_store_up", "store_ok", "0 while writes to the store fail."),
    ("streamer_store_failures_total", "store_failures", "Writes to the store that failed."),
    ("streamer_checkpoints_total", "checkpoints", "Checkpoints written."),
    ("streamer_config_reloads_total", "reloads", "Reloads of the config, successful or not."),
    ("streamer_config_last_reload_successful", "reload_ok", "0 if the last reload failed."),
    ("streamer_config_restart_required", "restart_required", "1 if a change needs a restart."),
    ("streamer_journal_bytes", "journal_bytes", "Messages that a restart would replay."),
    ("streamer_queue_bytes", "queue_bytes", "Messages received but not yet handled."),
    ("streamer_deferred_streams", "deferred_streams", "New streams that have no model yet."),
    ("streamer_evicted_streams", "evicted_streams", "Active streams that are not in memory."),
    ("streamer_model_memory_bytes", "model_memory_bytes", "What counts against memory_bytes."),
    ("streamer_likely_losses_total", "likely_losses", "Times that a broker likely lost messages."),
    ("streamer_likely_lost_messages_total", "likely_lost_messages", "Their size, where known."),
    ("streamer_publish_up", "publish_up", "1 while the destination of --publish is connected."),
    ("streamer_published_total", "published", "Forecasts and events sent by --publish."),
    ("streamer_publish_dropped_total", "publish_dropped", "Those that could not be sent."),
)
SCALAR_MODEL_METRICS = (
    ("streamer_cases_total", "cases", "Accepted readings of the target."),
    ("streamer_scored_cases_total", "scored", "Cases for which no-change had a value."),
    ("streamer_relative_mae", "relative_mae", "Recent MAE of the model over that of no-change."),
    ("streamer_error_sum", "signed_error_sum", "Prediction minus actual, summed over the cases."),
    ("streamer_squared_error_total", "squared_error_sum", "Squared error, summed over the cases."),
    ("streamer_wape_ratio", "wape", "Absolute error over absolute actual, each summed."),
    ("streamer_log_loss", "log_loss", "Mean log loss of the class probabilities."),
    ("streamer_auc", "auc", "Area under the ROC curve, for two classes."),
    ("streamer_drift_events_total", "drift_events", "Times that the model's error has drifted."),
    ("streamer_interval_coverage_ratio", "coverage", "Recent cases inside their 90% interval."),
    ("streamer_brier_score", "brier", "Brier score of the class probabilities."),
    ("streamer_collapsed_inputs", "collapsed", "Inputs that scaling has made identical."),
    ("streamer_leaking_inputs", "leaks", "Inputs that seem to copy the target."),
    ("streamer_ensemble_spread", "spread", "Disagreement among the members of the ensemble."),
    ("streamer_node_reinits_total", "reinits", "Dead nodes that have been reinitialized."),
    ("streamer_rollbacks_total", "rollbacks", "Times that diverged weights were restored."),
    ("streamer_scaler_expansions_total", "expansions", "Times that a scaler's bounds widened."),
)
READING_METRICS = (
    ("streamer_actual", "actual", "The target's last reading."),
    ("streamer_forecast", "next_prediction", "The forecast that was made at the last reading."),
    ("streamer_forecast_lower", "next_lower", "The lower bound of its 90% interval."),
    ("streamer_forecast_upper", "next_upper", "The upper bound of its 90% interval."),
)
_MOVED_KINDS = ("input_drift", "anomaly", "stuck")


def render_metrics(snapshot: Snapshot, health: Health) -> Iterator[bytes]:
    """Yield the text of `/metrics` for `snapshot` and `health`."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    yield generate_latest(registry)
    yield from render_exposition(build_metrics(snapshot, health))


def build_metrics(snapshot: Snapshot, health: Health) -> Iterator[Metric]:
    """Yield Streamer's own metrics for `snapshot` and `health`."""
    yield from _build_daemon_metrics(snapshot, health)
    yield from _build_fault_metrics(snapshot)
    yield from build_model_metrics(snapshot.models)


def _build_daemon_metrics(snapshot: Snapshot, health: Health) -> Iterator[Metric]:
    yield Metric(
        "streamer_source_up", "1 while connected.", build_labeled_columns("source", health.sources)
    )
    yield Metric(
        "streamer_http_responses_total",
        "Responses of an HTTP source, by status.",
        [
            Column(format_label_sets(source=[source], code=[str(code)]), [count])
            for source, counts in health.http_responses.items()
            for code, count in sorted(counts.items())
        ],
    )
    yield Metric(
        "streamer_messages_total",
        "Messages fully handled, accepted or not.",
        _build_counter_columns(snapshot, "message_counts", "source", health.sources),
    )
    yield Metric(
        "streamer_rejected_total",
        "Input that was refused.",
        _build_counter_columns(snapshot, "rejection_counts", "reason", REMEDIES),
    )
    for name, field, help_text in HEALTH_METRICS:
        yield Metric(name, help_text, build_scalar_columns(getattr(health, field)))
    yield Metric(
        "streamer_consumer_lag_records",
        "Records of a Kafka partition that the worker has not handled yet.",
        build_labeled_columns("partition", health.consumer_lags),
    )


def _build_counter_columns(
    snapshot: Snapshot, field: str, label: str, names: Iterable[str]
) -> Iterator[Column]:
    """Yield the counts in `field` of `snapshot` by `label`, with a sample for each of `names`.

    Counters start at 0, because PromQL's `increase` cannot see the step that creates a series.
    A Kafka partition's counts move between workers with it, so each has its own series.
    """
    parts = {f',partition="{number}"': part for number, part in snapshot.partitions.items()}
    for shared, part in (parts or {"": snapshot}).items():
        (column,) = build_labeled_columns(label, dict.fromkeys(names, 0) | getattr(part, field))
        yield column._replace(shared=shared)


def _build_fault_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    """A stream has these before its first label, and so before it has a model."""
    yield Metric(
        "streamer_events_total",
        "Events raised.",
        _build_counter_columns(snapshot, "event_counts", "kind", EVENT_KINDS),
    )
    faults = [(stream, fault) for stream, faults in snapshot.faults.items() for fault in faults]
    labels = format_label_sets(
        stream=[stream for stream, _ in faults],
        field=[fault.field for _, fault in faults],
        kind=[fault.kind for _, fault in faults],
    )
    yield Metric(
        "streamer_field_fault",
        "1 while the condition holds. Absent otherwise.",
        [Column(labels, np.ones(len(faults)))],
    )
    yield Metric(
        "streamer_field_at_range_limit",
        "1 for a stuck field that reached an end of its range without a jump, and so may be idle.",
        [Column(labels, [1 if fault.at_range_limit else np.nan for _, fault in faults])],
    )
    pending = snapshot.pending_counts
    labels = format_label_sets(stream=[s for s, _ in pending], target=[t for _, t in pending])
    yield Metric(
        "streamer_pending_predictions",
        "Predictions that wait for their labels.",
        [Column(labels, list(pending.values()))],
    )


def _decode_classes(models: ModelsSnapshot, values: NDArray[Any]) -> NDArray[np.float64]:
    """Return `values`, with each class code replaced by its label's number, or NaN for a word."""
    decoded = values.astype(np.float64)
    for row in np.flatnonzero(np.isfinite(values)).tolist():
        if labels := models.classes[row]:
            number = parse_value(labels[int(values[row])])
            decoded[row] = number if isinstance(number, float) else np.nan
    return decoded


def build_model_metrics(models: ModelsSnapshot) -> Iterator[Metric]:
    """Yield the metrics that have a series for each of `models`."""
    labels = format_label_sets(stream=models.streams, target=models.targets)
    if len(rows := np.flatnonzero(models.has_several_horizons)):
        labels[rows] += b"," + format_label_sets(horizon=[str(models.horizons[i]) for i in rows])
    comparisons = ComparisonMetrics(models.comparisons, labels)
    for metric in _build_own_metrics(models, labels):
        yield metric._replace(columns=[*metric.columns, *comparisons.get_columns(metric.name)])
    yield from comparisons


def _build_own_metrics(models: ModelsSnapshot, labels: NDArray[Any]) -> Iterator[Metric]:
    table = models.metrics

    def split_by_label(label: str, names: Iterable[object], values: NDArray[Any]) -> list[Column]:
        return [Column(labels, values[:, i], f',{label}="{name}"') for i, name in enumerate(names)]

    def split_by_layer(field: str) -> list[Column]:
        exists = np.arange(MAX_HIDDEN_LAYERS) < table["hidden_layers"][:, np.newaxis]
        values = np.where(exists, table[field][:, :MAX_HIDDEN_LAYERS], np.nan)
        stages = split_by_label("layer", STAGE_NAMES, table[f"stage_{field}"])
        return stages + split_by_label("layer", range(1, MAX_HIDDEN_LAYERS + 1), values)

    def split_by_name(label: str, names: list[list[str]], values: NDArray[Any]) -> list[Column]:
        rows, slots = np.nonzero(np.isfinite(values))
        texts = [names[row][slot] for row, slot in zip(rows.tolist(), slots.tolist(), strict=True)]
        name_labels = format_label_sets(**{label: texts})
        return [Column(labels[rows] + b"," + name_labels, values[rows, slots])]

    yield Metric(
        "streamer_models",
        "Streams and targets that have series.",
        build_scalar_columns(int((models.horizon_indices == 0).sum())),
    )
    for name, field, help_text in SCALAR_MODEL_METRICS:
        yield Metric(name, help_text, [Column(labels, table[field])])
    for name, field, help_text in READING_METRICS:
        yield Metric(name, help_text, [Column(labels, _decode_classes(models, table[field]))])
    yield Metric(
        "streamer_absolute_error_total",
        "Absolute error summed over the scored cases, in the target's units.",
        split_by_label("predictor", PREDICTORS, table["error_sum"]),
    )
    yield Metric(
        "streamer_verdict",
        "1 better than the baseline, 0 undecided, -1 worse.",
        split_by_label("against", ("no_change", "mean", "best"), table["verdict"]),
    )
    yield Metric(
        "streamer_layer_saturation_ratio",
        "Fraction of the layer's nodes with almost no slope on recent cases.",
        split_by_layer("saturation"),
    )
    yield Metric(
        "streamer_layer_dead_nodes",
        "Nodes that have stopped learning.",
        split_by_layer("dead"),
    )
    output_ratio = table["update_ratio"][np.arange(len(table)), table["hidden_layers"]]
    ratios = [*split_by_layer("update_ratio"), Column(labels, output_ratio, ',layer="output"')]
    yield Metric(
        "streamer_layer_update_ratio",
        "Recent size of a training step over the size of the layer's weights (dW/W).",
        # A network that waits for its target's first changes has not stalled.
        [c._replace(values=np.where(table["is_trained"], c.values, np.nan)) for c in ratios],
    )
    yield Metric(
        "streamer_class_recall_ratio",
        "Fraction of the class's scored cases that were predicted.",
        split_by_name("class", models.classes, table["recall"]),
    )
    moved = table["moved"][:, np.newaxis] >> np.arange(MAX_INPUTS) & 1
    for row, faults in enumerate(models.faults):
        if fields := {fault.field for fault in faults if fault.kind in _MOVED_KINDS}:
            for slot, name in enumerate(models.inputs[row][:MAX_INPUTS]):
                moved[row, slot] |= name in fields
    yield Metric(
        "streamer_anomaly_score",
        "The target's highest score since the last scrape, held for a minute. 1 raises an event.",
        [Column(labels, models.anomaly_scores)],
    )
    yield Metric(
        "streamer_input_moved",
        "1 for an input whose level or spread has moved. Absent for the others.",
        split_by_name("input", models.inputs, np.where(moved, 1.0, np.nan)),
    )
    yield Metric(
        "streamer_input_importance",
        "Recent rise in absolute error when the input is taken from another case.",
        split_by_name("input", models.inputs, table["importance"]),
    )
    last_case = np.where(np.isnan(table["last_time"]), models.last_arrivals, table["last_time"])
    yield Metric(
        "streamer_last_case_timestamp_seconds",
        "The latest case's own time, or its arrival if it has none.",
        [Column(labels, last_case)],
    )
    yield Metric(
        "streamer_last_arrival_timestamp_seconds",
        "When the stream was last heard from, by the daemon's clock.",
        [Column(labels, models.last_arrivals)],
    )
    stream_rows = {stream: row for row, stream in enumerate(models.streams)}
    timeouts = models.silence_timeouts[list(stream_rows.values())]
    yield Metric(
        "streamer_silence_timeout_seconds",
        "How long the stream may be silent, judged by its earlier gaps.",
        [Column(format_label_sets(stream=stream_rows), timeouts)],
    )
    yield Metric(
        "streamer_case_interval_seconds",
        "Mean time between the stream's cases.",
        [Column(labels, models.case_intervals)],
    )
