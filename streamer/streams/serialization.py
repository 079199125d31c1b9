"""A stream with its models as one blob, and back again under options that may have changed."""

import math
from typing import cast

import msgspec
import numpy as np

from engine import (
    FieldTable,
    Model,
    collect_metrics,
    decode_field_table,
    decode_monitors,
    encode_field_table,
    encode_monitors,
)
from streamer.config.horizons import convert_horizon, format_horizons
from streamer.config.stream import StreamOptions
from streamer.streams.comparison.scoreboard import SavedScoreboard
from streamer.streams.comparison.stream_comparisons import find_removed_comparisons
from streamer.streams.model_group import ModelGroup
from streamer.streams.monitors import Condition
from streamer.streams.origin import Origin
from streamer.streams.saved_state import SavedState, restore_state, save_state
from streamer.streams.schema import Field
from streamer.streams.stream import DeferredRecord, Stream
from streamer.streams.target_model import (
    TargetModel,
    create_model,
    find_incompatible_options,
    keeps_evaluation,
)

_MONITORED_OPTIONS = ("every", "counter", "id", "prediction")
"""They change what the monitors read."""


class SavedTarget(msgspec.Struct, forbid_unknown_fields=True):
    model: memoryview
    """It refers to its schema by hash: see `engine.get_state_schema`."""
    drift_at: list[int]


class SavedStream(msgspec.Struct, forbid_unknown_fields=True):
    origin: Origin
    options: StreamOptions
    fields: dict[str, Field]
    state: SavedState
    detected_key: str | None
    deferred_records: list[DeferredRecord]
    pending_predictions: dict[str, int | DeferredRecord]
    fingerprints: list[float]
    targets: dict[str, SavedTarget]
    field_table: bytes | None = None
    """None after a migration from format 1, where each model has a copy of its fields."""
    monitors: bytes | None = None
    conditions: list[Condition] = []
    predicted_labels: list[str] = []
    slice_values: dict[str, list[str]] = {}
    scoreboards: list[SavedScoreboard] = []

    @property
    def last_arrival(self) -> float:
        """When the stream's last message came. NaN for a table."""
        return self.state.scalars.get("last_receive_time", math.nan)


_decode_stream = msgspec.msgpack.Decoder(SavedStream).decode


def dump_stream(group: ModelGroup) -> bytes:
    """Serialize the stream of `group` and its models."""
    stream, monitors = group.stream, group.stream.monitors
    targets = {
        target: SavedTarget(cast(memoryview, entry.model), entry.drift_at)
        for target, entry in group.targets.items()
    }
    saved = SavedStream(
        origin=stream.origin,
        options=stream.options,
        fields=stream.schema.fields,
        state=save_state(stream.state),
        detected_key=stream.detected_key,
        deferred_records=stream.deferred_records,
        pending_predictions=stream.pending_predictions,
        fingerprints=group.fingerprints,
        targets=targets,
        field_table=encode_field_table(group.field_table),
        monitors=encode_monitors(monitors.monitors) if monitors.monitors else None,
        conditions=monitors.conditions,
        predicted_labels=monitors.predicted_labels,
        slice_values=stream.schema.slices.values,
        scoreboards=group.comparisons.save_boards() if group.comparisons else [],
    )
    return msgspec.msgpack.encode(saved, enc_hook=_dump_model)


def _dump_model(model: Model) -> bytes:
    """As an encoder's hook, it keeps only one model's copy in memory beside the blob."""
    return model.dump(include_schema=False, include_fields=False)


def read_stream(data: bytes) -> SavedStream:
    """Decode `data`, a result of `dump_stream`. Raises ValueError if it is damaged."""
    try:
        saved = _decode_stream(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    deferred = [r for r in saved.pending_predictions.values() if not isinstance(r, int)]
    if any(len(names) != len(values) for names, values, _ in saved.deferred_records + deferred):
        raise ValueError("a deferred record has different numbers of names and values")
    if not saved.targets.keys() <= saved.fields.keys():
        raise ValueError("a model's target is not among the stream's fields")
    if any(field.is_class != bool(field.labels) for field in saved.fields.values()):
        raise ValueError("a field's labels do not suit its kind")
    return saved


def restore_stream(group: ModelGroup, saved: SavedStream) -> dict[str, list[str]]:
    """Fill the new `group` from `saved`. Raises ValueError if `saved` is inconsistent.

    Return the names of the models that were discarded, each with the options that changed.
    """
    stream = group.stream
    stream.is_restored, stream.schema.fields = True, saved.fields
    stream.set_detected_key(saved.detected_key)
    restore_state(stream.state, saved.state)
    _check_class_codes(stream)
    stream.deferred_records = saved.deferred_records
    stream.pending_predictions = saved.pending_predictions
    group.fingerprints = saved.fingerprints
    group.field_table, models = load_models(saved)
    for target, model in models.items():
        entry = saved.targets[target]
        labels = saved.fields[target].labels if model.config.classify else None
        group.targets[target] = TargetModel(stream, target, model, labels, entry.drift_at)
        stream.state.get_field(target)["has_model"] = True
    stream.monitors.conditions = saved.conditions
    stream.monitors.predicted_labels = saved.predicted_labels
    if saved.monitors is not None:
        stream.monitors.set_monitors(decode_monitors(saved.monitors))
    discarded = {} if saved.options == stream.options else _adapt_to_options(group, saved)
    stream.schema.slices.restore_values(saved.slice_values)
    if group.comparisons:
        group.comparisons.restore_boards(saved.scoreboards, group.targets)
    return discarded or find_removed_comparisons(saved.scoreboards, stream.options)


def load_models(saved: SavedStream) -> tuple[FieldTable, dict[str, Model]]:
    """Return the field table of `saved`, and its models by target. Raises ValueError."""
    if saved.field_table is None:
        table = FieldTable()
        models = {target: Model.load(bytes(entry.model)) for target, entry in saved.targets.items()}
        # Of several copies of a field, keep that of the model with the most cases.
        for model in sorted(models.values(), key=lambda model: model.case_count, reverse=True):
            model.move_to_table(table)
    else:
        table = decode_field_table(saved.field_table)
        field_count = len(table.indices)
        models = {
            target: Model.load(bytes(entry.model), table) for target, entry in saved.targets.items()
        }
        if len(table.indices) > field_count:
            raise ValueError("a model's input is not in the stream's field table")
    _check_models(saved, models)
    return table, models


def _check_class_codes(stream: Stream) -> None:
    """Raise ValueError if a window holds, for a class field, a value that is not a class code."""
    for name, field in stream.schema.fields.items():
        if field.is_class and name in stream.state.field_indices:
            state = stream.state.get_field(name)
            codes = [state["held_value"]] if state["is_held"] else []
            codes += filter(math.isfinite, [state["deferred_value"]])
            if not set(codes).issubset(range(len(field.labels))):
                raise ValueError(f"the window holds an invalid class code for {name!r}")


def _check_models(saved: SavedStream, models: dict[str, Model]) -> None:
    """Raise ValueError if `models` do not match the rest of `saved`."""
    for target, model in models.items():
        field = saved.fields[target]
        if not field.is_reading or model.config.classify != field.is_class:
            raise ValueError(f"the model of {target!r} does not suit the kind {field.kind!r}")
        horizons = [m.config.get_horizon() for m in (model, *model.heads)]
        if horizons != list(map(convert_horizon, saved.options.horizons)):
            raise ValueError(f"the model of {target!r} does not have the stream's horizons")
        if field.is_class:
            (recall,), class_count = collect_metrics([model])["recall"], len(field.labels)
            if model.size[1] > class_count or np.isfinite(recall[class_count:]).any():
                raise ValueError(f"the model of {target!r} has more classes than its field")
    if indices := [index for index in saved.pending_predictions.values() if isinstance(index, int)]:
        joined = models.get(next(iter(saved.options.target), ""))
        if joined is None or not 0 <= min(indices) <= max(indices) < joined.size[2]:
            raise ValueError("a pending prediction has no forecast in the target's model")
        if len(set(indices)) < len(indices):
            raise ValueError("two pending predictions share a forecast")


def _adapt_to_options(group: ModelGroup, saved: SavedStream) -> dict[str, list[str]]:
    stream, state, schema = group.stream, group.stream.state, group.stream.schema
    old, new = saved.options, stream.options
    discarded = {}
    for target, entry in list(group.targets.items()):
        changed = find_incompatible_options(old, new, entry)
        if changed and keeps_evaluation(old, new, changed):
            discarded[f"built-in model of {target}"] = changed
            _replace_built_in_model(group, entry)
        elif changed or not schema.is_target(target):
            discarded[target] = changed or ["target"]
            group.remove_target_model(target)
        else:
            entry.model.set_diagnostics(new.control, new.importance, new.ensemble)
            if old.horizons != new.horizons:
                entry.update_horizons()
                kept = set(map(convert_horizon, new.horizons))
                if removed := tuple(h for h in old.horizons if convert_horizon(h) not in kept):
                    discarded[f"{target} at the horizon {format_horizons(removed)}"] = ["horizon"]
    # A field's kind is inferred again, unless a remaining model depends on its class codes.
    inputs = {name for entry in group.targets.values() for name in entry.model.input_map.candidates}
    schema.fields = stream.copy_saved_fields() | {
        name: field
        for name, field in saved.fields.items()
        if name in group.targets or any(f"{name}={label}" in inputs for label in field.labels)
    }
    for name in set(old.counter) - set(new.counter):
        state.reset_counter(name)
    if (old.time, old.timezone) != (new.time, new.timezone):
        state.reset_event_time()
    if old.key != new.key or stream.detected_key in schema.named_fields:
        stream.set_detected_key(None)
    if (old.every, old.counter) != (new.every, new.counter):
        state.reset_window()
    for name in saved.state.held_fields:
        if name not in schema.fields:
            state.release_held_value(name)
    if len(group.targets) < len(saved.targets) or (old.id, old.target) != (new.id, new.target):
        stream.pending_predictions = {}
    is_same_feed = all(getattr(old, name) == getattr(new, name) for name in _MONITORED_OPTIONS)
    stream.monitors.apply_schema(() if is_same_feed else state.field_names)
    stream.is_changed = True
    return discarded


def _replace_built_in_model(group: ModelGroup, entry: TargetModel) -> None:
    """Under `--prediction`, `entry` is the only target of `group`."""
    previous, group.field_table = entry.model, FieldTable()
    entry.model = create_model(
        group.stream, entry.target, entry.labels is not None, group.field_table
    )
    entry.model.continue_evaluation(previous)
    entry.model.owner, previous.owner = entry, None
    group.stream.monitors.remove_causes({(entry.target, "saturation")})
