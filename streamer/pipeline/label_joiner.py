"""`--id`: predictions wait for the labels that later messages bring.

Cases come in any order, so ids take the place of times in finding repeats.
"""

import math
from typing import Any, Final, NamedTuple

from engine import ISSUE, RESOLVE
from streamer.core.records import MAX_NAME_LENGTH, Names, Values, make_portable
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import TIME_NAMES, parse_time
from streamer.core.values import format_identifier, get_class_label, parse_value
from streamer.pipeline.executor import Executor
from streamer.pipeline.rejection_batch import RejectionBatch
from streamer.pipeline.schema_updates import SchemaUpdater
from streamer.streams import record_loop
from streamer.streams.event_time import observe_arrival
from streamer.streams.join_index import JoinIndex, JoinKey, PendingPrediction
from streamer.streams.model_group import MAX_LAYOUTS, ModelGroup
from streamer.streams.record_cursor import RecordCursor, open_stream_cursor
from streamer.streams.registry import StreamRegistry
from streamer.streams.schema import is_time_name
from streamer.streams.stream import Stream

_MAX_CACHED_SHAPES: Final = 64


class _EncodedRecord(NamedTuple):
    columns: Names
    row: list[float]
    time: float
    """Its own time, or NaN."""


class LabelJoiner:
    def __init__(
        self,
        index: JoinIndex,
        registry: StreamRegistry,
        executor: Executor,
        rejections: RejectionBatch,
    ) -> None:
        self._index, self._registry = index, registry
        self._executor, self._rejections = executor, rejections
        self._schemas = SchemaUpdater(registry, executor)
        self._champion_names: dict[tuple[Names, Names], list[str]] = {}
        """By the `--prediction` fields and a record's names."""

    def join_record(self, group: ModelGroup, cursor: RecordCursor) -> None:
        """Handle the prediction, the label or both at `cursor`. Raises RejectedInputError."""
        stream, options = group.stream, group.stream.options
        names, values = cursor.batch.get_record(cursor.record_index)
        fields, target = dict(zip(names, values, strict=True)), options.target[0]
        has_label = _is_given(stream, fields.get(target))
        champion_names = self._find_champion_names(stream, names)
        has_prediction = any(_is_given(stream, fields[name]) for name in champion_names)
        if not (has_label or has_prediction):
            if stream.monitors.monitors:  # The prediction is missing.
                encoded = self._encode_record(group, cursor, names, values)
                self._monitor_prediction(stream, encoded, None, _get_time(cursor, encoded.time))
            raise RejectedInputError("no_target", target)
        if (record_id := format_identifier(fields.get(options.id or ""))) is None:
            raise RejectedInputError("no_id", options.id)
        if len(record_id) > MAX_NAME_LENGTH:
            raise RejectedInputError("name_too_long", options.id)
        key = target, record_id
        # A topic of labels gets a new stream for each record, which is not worth an encoder.
        is_stateless = not (has_prediction or stream.schema.fields) and group.is_empty
        if is_stateless and (time := _find_label_time(stream, cursor, fields)) is not None:
            stream.check_names(names)
            self._join_label(stream, key, fields[target], time)
            return
        rejection_count = cursor.record["rejection_count"]
        encoded = self._encode_record(group, cursor, names, values)
        if cursor.record["rejection_count"] > rejection_count:
            return  # Its time is invalid.
        time = _get_time(cursor, encoded.time)
        if self._issue_deferred_predictions(group):  # They may have added classes.
            encoded = self._encode_record(group, cursor, names, values)

        if not has_prediction:
            self._join_label(stream, key, fields[target], time)
            return
        if has_label and self._apply_label(stream, key, fields[target], time):
            return
        if not stream.is_restored and group.is_empty:
            self._registry.check_limits(stream.key, stream.origin)
        if self._index.is_labeled(key, stream.key, stream.origin.key):
            raise RejectedInputError("prediction_after_target", options.prediction)
        if record_id in stream.pending_predictions:
            raise RejectedInputError("duplicate_prediction", options.prediction)
        self._monitor_prediction(stream, encoded, fields.get(options.prediction or ""), time)
        if stream.schema.evaluated_target is None:  # No label has shown the task yet.
            stream.pending_predictions[record_id] = names, make_portable(values), time
        else:
            self._issue_prediction(group, record_id, encoded, time)
        prediction = PendingPrediction(stream.key, stream.origin.key, stream.last_arrival)
        self._index.add_prediction(key, prediction)
        if has_label:
            self._apply_label(stream, key, fields[target], time)
        if self._index.is_over_limit:
            self.expire_predictions()

    def expire_predictions(self, now: float | None = None) -> None:
        """Reject the oldest predictions while too many wait, or they are overdue at `now`."""
        for (_, record_id), prediction in self._index.pop_expired(now):
            group = self._registry.find_stream(prediction.stream_key)
            if group and group.stream.options.id and _remove_prediction(group, record_id):
                self._reject(group.stream, "prediction_expired", group.stream.options.prediction)

    def _find_champion_names(self, stream: Stream, names: Names) -> list[str]:
        """Return those of `names` that hold the champion's prediction or its probabilities."""
        options, cache = stream.options, self._champion_names
        if (found := cache.get(key := (options.prediction_fields, names))) is None:
            if len(cache) >= _MAX_CACHED_SHAPES:
                cache.clear()
            find_predictor = stream.schema.find_predictor
            found = cache[key] = [n for n in names if find_predictor(n) == options.prediction]
        return found

    def _reject(self, stream: Stream, reason: str, field: str | None) -> None:
        self._rejections.add_rejection(reason, stream.origin, field)

    def _encode_record(
        self, group: ModelGroup, cursor: RecordCursor, names: Names, values: Values
    ) -> _EncodedRecord:
        index = cursor.record_index
        while (request := cursor.process_records(index + 1, True)) != record_loop.DONE:
            if request == record_loop.UPDATE_SCHEMA:
                self._schemas.prepare_encoder(group, cursor, names, values)
            else:
                self._executor.flush_rows()
        columns = group.stream.get_encoder(int(cursor.batch.headers["shape"][index]), names).columns
        row = cursor.arrays["row"][: len(columns)].tolist()
        return _EncodedRecord(columns, row, float(cursor.record["time"]))

    def _monitor_prediction(
        self, stream: Stream, encoded: _EncodedRecord, prediction: Any, time: float
    ) -> None:
        self._executor.flush_rows()
        readings = dict(zip(encoded.columns, encoded.row, strict=True))
        if stream.monitors.monitor_prediction(readings, prediction, time):
            self._executor.report_faults(stream, stream.monitors.collect_changes(), time)
        if (history := self._executor.history) and stream.monitors.monitors:
            name, number = stream.options.prediction or "", parse_value(prediction)
            if stream.schema.evaluated_target is None and type(number) is float:
                readings[name] = number  # The row has a column for it only after the first label.
            history.add_readings(stream, readings, time)

    def _issue_prediction(
        self, group: ModelGroup, record_id: str, encoded: _EncodedRecord, time: float
    ) -> None:
        """The engine does not read the target's column, so a label in the row cannot leak."""
        stream, (columns, row, _) = group.stream, encoded
        if math.isnan(row[columns.index(stream.options.prediction)]):
            raise RejectedInputError("bad_prediction", stream.options.prediction)
        if group.layout_count >= MAX_LAYOUTS:
            self._executor.run_engine()
            group.clear_bindings()
        (binding,) = group.get_bindings(columns, stream.options.target)
        index = stream.pending_predictions[record_id] = binding.model.reserve_forecast_index()
        self._executor.add_case(binding, row, time, ISSUE, index, record_id)

    def _issue_deferred_predictions(self, group: ModelGroup) -> bool:
        """Issue the predictions that came before the first label. Return whether any did."""
        stream = group.stream
        if stream.schema.evaluated_target is None or stream.options.target[0] in group.targets:
            return False
        deferred = {k: r for k, r in stream.pending_predictions.items() if not isinstance(r, int)}
        if not deferred:
            return False
        # A record's own value of the target, if any, was unusable and must not affect the schema.
        records = [
            (names, _clear_fields(names, values, stream.options.target), time)
            for names, values, time in deferred.values()
        ]
        cursor = open_stream_cursor(stream, records, self._executor.rows)
        for record_id, (names, values, time) in zip(deferred, records, strict=True):
            try:
                encoded = self._encode_record(group, cursor, names, values)
                self._issue_prediction(group, record_id, encoded, time)
            except RejectedInputError as error:
                del stream.pending_predictions[record_id]
                self._reject(stream, error.reason, error.field)
            cursor.skip_record()
        return True

    def _join_label(self, stream: Stream, key: JoinKey, label: Any, time: float) -> None:
        """Apply a `label` that came without a prediction. Raises RejectedInputError."""
        if not self._apply_label(stream, key, label, time):
            self._index.mark_labeled(key, stream.origin.key or "", stream.last_arrival)
            raise RejectedInputError("no_prediction", key[0])

    def _apply_label(self, stream: Stream, key: JoinKey, label: Any, time: float) -> bool:
        """Give `label` to the predictions that wait for `key`. Return whether any does."""
        predictions = self._index.find_predictions(key, stream.key, stream.origin.key)
        for prediction in predictions:
            group = self._registry.find_stream(prediction.stream_key)
            if group and group.stream.options.id and key[1] in group.stream.pending_predictions:
                self._resolve_prediction(group, key[1], label, time)
            else:
                self._reject(stream, "no_prediction", key[0])  # Its model has been replaced.
            self._index.remove_prediction(key, prediction)
            scope = stream.key if prediction.stream_key == stream.key else stream.origin.key or ""
            self._index.mark_labeled(key, scope, stream.last_arrival)
        return bool(predictions)

    def _resolve_prediction(
        self, group: ModelGroup, record_id: str, label: Any, time: float
    ) -> None:
        """Score a waiting prediction. If `label` is unusable, it goes on waiting."""
        stream, targets = group.stream, group.stream.options.target
        stream.is_changed = True
        if not stream.schema.is_settled(targets[0]):
            self._schemas.observe_record(group, targets, (label,))
        actual = stream.schema.encode_target(targets[0], label)
        self._issue_deferred_predictions(group)
        if isinstance(index := stream.pending_predictions.get(record_id), int):
            columns = (*targets, *stream.schema.prediction_columns)
            (binding,) = group.get_bindings(columns, targets)
            row = [actual] + [math.nan] * (len(columns) - 1)
            score = stream.monitors.monitor_label(actual, time)
            position = self._executor.add_case(binding, row, time, RESOLVE, index, None, score)
            self._executor.report_faults(stream, stream.monitors.collect_changes(), time, position)
            observe_arrival(stream.state.address, time)
        _remove_prediction(group, record_id)


def _get_time(cursor: RecordCursor, own_time: float) -> float:
    arrival_time = float(cursor.batch.headers["arrival_time"][cursor.record_index])
    return arrival_time if math.isnan(own_time) else own_time


def _find_label_time(stream: Stream, cursor: RecordCursor, fields: dict[str, Any]) -> float | None:
    """Return the time of the record with `fields`, or None if only an encoder can determine it."""
    names = [name for name in fields if name == stream.options.time or is_time_name(name)]
    if not names:
        return _get_time(cursor, math.nan)
    name, *others = names
    is_conventional = name.lower() in TIME_NAMES and stream.schema.may_be_time(name)
    if others or name.lower() == "date" or not (is_conventional or name == stream.options.time):
        return None
    return parse_time(fields[name], stream.schema.zone)


def _clear_fields(names: Names, values: Values, cleared: Names) -> tuple[Any, ...]:
    return tuple(None if n in cleared else value for n, value in zip(names, values, strict=True))


def _is_given(stream: Stream, value: Any) -> bool:
    return get_class_label(parse_value(value, stream.schema.sentinels)) is not None


def _remove_prediction(group: ModelGroup, record_id: str) -> bool:
    stream = group.stream
    stream.is_changed = True
    pending = stream.pending_predictions.pop(record_id, None)
    if isinstance(pending, int):
        group.get_target_model(stream.options.target[0]).model.release_forecast_index(pending)
    return pending is not None
