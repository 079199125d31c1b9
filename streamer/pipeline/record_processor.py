"""Runs the compiled record loop over a batch, and serves the requests at which it stops."""

import math
from collections.abc import Sequence

import numpy as np
import structlog
from numpy.typing import NDArray

from streamer.core.record_batch import RecordBatch
from streamer.core.rejections import RejectedInputError
from streamer.pipeline.admission import StreamAdmission
from streamer.pipeline.executor import Executor
from streamer.pipeline.label_joiner import LabelJoiner
from streamer.pipeline.rejection_batch import RejectionBatch
from streamer.pipeline.routing import Route, RouteTable
from streamer.pipeline.schema_updates import SchemaUpdater
from streamer.streams import record_loop
from streamer.streams.deferred_streams import TimedRecord
from streamer.streams.model_group import ModelGroup
from streamer.streams.record_cursor import RecordCursor, open_stream_cursor
from streamer.streams.registry import StreamRegistry


class RecordProcessor:
    """A nested cursor is over earlier records, whose rejections count at the current position."""

    def __init__(
        self,
        registry: StreamRegistry,
        admission: StreamAdmission,
        executor: Executor,
        joiner: LabelJoiner,
        rejections: RejectionBatch,
        detects_sequences: bool,
    ) -> None:
        self._registry, self._admission, self._executor = registry, admission, executor
        self._joiner, self._rejections = joiner, rejections
        self._schemas = SchemaUpdater(registry, executor, detects_sequences)

    def process_batch(self, batch: RecordBatch, table: RouteTable) -> None:
        """Turn the records of `batch`, whose routes are in `table`, into rows in the executor."""
        self._process_records(batch, table.routes, table.stream_addresses, is_nested=False)

    def process_first_records(self, route: Route, records: Sequence[TimedRecord]) -> None:
        """Create the stream of `route` from the `records` that were deferred in its place."""
        batch = RecordBatch.from_records([(record.names, record.values, "") for record in records])
        batch.headers["arrival_time"] = [record.arrival_time for record in records]
        batch.headers["receive_time"] = [record.receive_time for record in records]
        self._process_records(batch, [route], np.zeros(1, np.int64), is_nested=True)

    def release_deferred_records(self, group: ModelGroup) -> None:
        """Process the records that `group` has deferred, with the field kinds known so far."""
        stream = group.stream
        records, stream.deferred_records = stream.deferred_records, []
        cursor = open_stream_cursor(stream, records, self._executor.rows)
        routes = [Route(stream.origin, stream.options, stream.key)]
        self._process_until(cursor, len(records), is_nested=True, may_defer=False)
        self._rejections.collect_from_cursor(cursor, routes, is_nested=True)

    def _process_records(
        self,
        batch: RecordBatch,
        routes: Sequence[Route],
        addresses: NDArray[np.int64],
        is_nested: bool,
    ) -> None:
        cursor = RecordCursor(batch, addresses, self._executor.rows)
        while self._process_until(cursor, len(batch), is_nested) == record_loop.OPEN_STREAM:
            route_index = batch.headers["route_index"][cursor.record_index]
            route = routes[route_index]
            if group := self._registry.groups.get(route.stream_key):
                addresses[route_index] = group.stream.state.address
            elif group := self._open_stream(cursor, route, is_nested):
                addresses[route_index] = group.stream.state.address
                if not group.stream.is_restored:
                    self._process_until(cursor, cursor.record_index + 1, is_nested)
                    self._executor.flush_rows()
                    if self._registry.discard_if_empty(group):
                        addresses[route_index] = 0
            else:
                cursor.skip_record()
        self._rejections.collect_from_cursor(cursor, routes, is_nested)

    def _open_stream(
        self, cursor: RecordCursor, route: Route, is_nested: bool
    ) -> ModelGroup | None:
        """Return None if the record at `cursor` is deferred, rejected or processed already."""
        if not is_nested:
            records = self._admission.admit_record(route, cursor.batch, cursor.record_index)
            if records is not None:
                if records:
                    self.process_first_records(route, records)
                return None
        try:
            return self._registry.open_stream(route.stream_key, route.origin)
        except RejectedInputError as error:
            self._rejections.add_rejection(error.reason, route.origin, error.field)
            return None

    def _process_until(
        self, cursor: RecordCursor, end: int, is_nested: bool, may_defer: bool = True
    ) -> int:
        """Return `DONE` at `end`, or `OPEN_STREAM` at a record whose stream has no address."""
        while (request := cursor.process_records(end)) != record_loop.DONE:
            if not is_nested:
                self._rejections.position = cursor.record_index
                self._rejections.time = cursor.record["receive_time"].item()
            if request == record_loop.OPEN_STREAM:
                break
            group = cursor.model_group
            try:
                if request == record_loop.UPDATE_SCHEMA:
                    self._update_schema(group, cursor, may_defer)
                elif request == record_loop.JOIN_LABEL:
                    self._registry.pinned_key = group.stream.key  # A label loads other streams.
                    self._joiner.join_record(group, cursor)
                    cursor.skip_record()
                elif request == record_loop.KEY_DETECTED:
                    self._report_detected_key(group, cursor)
                elif request == record_loop.TRIM_SERIES:
                    self._trim_series(group, cursor)
                else:
                    self._executor.flush_rows()
            except RejectedInputError as error:
                self._rejections.add_rejection(error.reason, group.stream.origin, error.field)
                cursor.skip_record()
        return request

    def _trim_series(self, source: ModelGroup, cursor: RecordCursor) -> None:
        now = float(cursor.batch.headers["arrival_time"][cursor.record_index])
        if not math.isnan(now):
            # A capture has no ticks, so a silent stream's windows may still need the old samples.
            self._registry.pinned_key = source.stream.key
            for stream in self._registry.iterate_windowed_streams(now):
                if stream.options.join:
                    self._executor.advance_windows(stream, now)
        for field, count in self._registry.joiner.trim_series(source.stream):
            self._rejections.add_rejection("too_far_ahead", source.stream.origin, field, count)

    def _update_schema(self, group: ModelGroup, cursor: RecordCursor, may_defer: bool) -> None:
        names, values = cursor.batch.get_record(cursor.record_index)
        arrival_time = float(cursor.batch.headers["arrival_time"][cursor.record_index])
        self._executor.flush_rows()
        if may_defer and group.stream.defer_record(names, values, arrival_time):
            cursor.skip_record()
            self._registry.update_size(group)
            if group.stream.should_release_records():
                self.release_deferred_records(group)
        else:
            self._schemas.prepare_encoder(group, cursor, names, values)

    def _report_detected_key(self, group: ModelGroup, cursor: RecordCursor) -> None:
        names, _ = cursor.batch.get_record(cursor.record_index - 1)
        key_field = names[cursor.record["key_cell"]]
        self._executor.run_engine()  # Earlier verdict events must not depend on batch cuts.
        group.stream.set_detected_key(key_field)
        structlog.get_logger().warning(
            "several devices alternate, so there is no verdict",
            stream=group.stream.name,
            remedy=f"--key {key_field}",
        )
