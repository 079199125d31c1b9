"""Changes a stream's schema, after the rows that were encoded under the old one."""

from streamer.core.records import Names, Values
from streamer.core.rejections import RejectedInputError
from streamer.pipeline.executor import Executor
from streamer.streams.footprint import estimate_stream_bytes
from streamer.streams.model_group import ModelGroup
from streamer.streams.record_cursor import RecordCursor
from streamer.streams.registry import StreamRegistry


class SchemaUpdater:
    def __init__(
        self, registry: StreamRegistry, executor: Executor, detects_sequences: bool = True
    ) -> None:
        self._detects_sequences = detects_sequences
        self._registry = registry
        self._executor = executor

    def prepare_encoder(
        self, group: ModelGroup, cursor: RecordCursor, names: Names, values: Values
    ) -> None:
        """Learn from the record at `cursor`, and give its stream an encoder for its shape.

        Raises RejectedInputError if its `names` exceed a limit.
        """
        group.stream.check_names(names)
        self.observe_record(group, names, values)
        group.stream.monitors.expect_targets(names, values)
        shape = int(cursor.batch.headers["shape"][cursor.record_index])
        columns = group.stream.get_encoder(shape, names).columns
        if self._registry.joiner.attach_outputs(group.stream, columns):
            self._attach_new_series(group)
        cursor.record["schema_checked_index"] = cursor.record_index

    def _attach_new_series(self, source: ModelGroup) -> None:
        """Add the new fields of `source` to the streams in memory. Others get them on loading."""
        registry = self._registry
        registry.pinned_key = source.stream.key
        for key in list(registry.groups):
            if (group := registry.groups.get(key)) and registry.joiner.attach_inputs(group.stream):
                registry.update_size(group)

    def observe_record(self, group: ModelGroup, names: Names, values: Values) -> None:
        """Learn from a record, and discard whatever relied on a wrongly inferred field kind.

        Raises RejectedInputError if its new fields would make the stream too large for memory.
        """
        stream = group.stream
        self._executor.flush_rows()
        field_count = len(stream.schema.fields)
        if (replaced := stream.observe_record(names, values)) is None:
            return
        if not self._detects_sequences:
            for field in stream.schema.fields.values():
                field.step_run = None
        if group.targets or stream.monitors.monitors:
            self._executor.run_engine()
        group.clear_bindings()
        stream.monitors.apply_schema(replaced)
        for name in replaced:
            if name in group.targets:
                field = stream.schema.fields[name]
                kind = "times" if field.kind == "time" else "numbers"
                kind = "a clock or a sequence number" if field.is_clock else kind
                self._registry.quarantine_stream(group, f"{name} turned out to hold {kind}")
                group.remove_target_model(name)
                stream.pending_predictions = {
                    prediction_id: record
                    for prediction_id, record in stream.pending_predictions.items()
                    if not isinstance(record, int)
                }
            stream.state.release_held_value(name)
        new_names = list(stream.schema.fields)[field_count:]
        is_too_large = (
            new_names
            and estimate_stream_bytes(stream.schema) > self._registry.memory.max_stream_bytes
        )
        for name in new_names if is_too_large else ():
            del stream.schema.fields[name]
        self._registry.update_size(group)
        if is_too_large:
            raise RejectedInputError("stream_too_large")
