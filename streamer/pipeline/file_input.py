"""The rows of a file as routed batches, and the streams that a backfill has reached."""

import math

from streamer.config.settings import Settings
from streamer.core.envelope import Envelope
from streamer.core.record_batch import RecordBatch
from streamer.files.chunks import TableChunk
from streamer.files.inference.series import ColumnRoles, infer_column_roles
from streamer.files.sorted_records import NamedRecords
from streamer.pipeline.routing import RouteTable
from streamer.pipeline.table_batches import build_table_batch
from streamer.streams.backfill import begin_backfill, end_backfill
from streamer.streams.registry import StreamRegistry
from streamer.streams.stream import Stream

type FileChunk = TableChunk | NamedRecords | list[Envelope]


class FileInput:
    def __init__(
        self,
        settings: Settings,
        routes: RouteTable,
        registry: StreamRegistry,
        detects_sequences: bool,
    ) -> None:
        self.backfill_time: float | None = None
        """When the file is read, if it is the history of streams that a feed continues."""
        self._settings, self._routes, self._registry = settings, routes, registry
        self._detects_sequences = detects_sequences
        self._column_roles: dict[str, ColumnRoles] = {}
        self._backfilled_keys: set[str] = set()

    def route_chunk(self, topic: str, chunk: TableChunk | NamedRecords) -> RecordBatch | None:
        """Return the routed records of `chunk` of the file `topic`, or None if it is ignored."""
        self._routes.prepare_batch()
        if isinstance(chunk, NamedRecords):
            self._routes.route_origins(batch := chunk.batch, chunk.origins)
        elif (options := self._settings.get_topic_options(topic)).ignore:
            return None
        else:
            if topic not in self._column_roles:
                roles = infer_column_roles(chunk, options, self._detects_sequences)
                self._column_roles[topic] = roles
            batch, series = build_table_batch(chunk, self._column_roles[topic], options)
            (batch.headers["route_index"],) = self._routes.route_topics("", [topic])
            self._routes.route_records(batch, series)
        batch.headers["arrival_time"] = batch.headers["receive_time"] = math.nan
        if self.backfill_time is not None:
            self._begin_backfills(batch)
        return batch

    def _begin_backfills(self, batch: RecordBatch) -> None:
        for key in self._routes.list_stream_keys(batch):
            if key not in self._backfilled_keys and (group := self._registry.find_stream(key)):
                begin_backfill(group.stream.state)
            self._backfilled_keys.add(key)

    def may_change_stream(self, key: str) -> bool:
        """Return whether the file's options apply to the stream `key`.

        A backfill leaves the other saved streams unloaded, since its options could reset them.
        """
        return self.backfill_time is None or key in self._backfilled_keys

    def end_backfill(self, stream: Stream) -> None:
        """Record how far a backfill has covered `stream`."""
        if self.backfill_time is not None and stream.key in self._backfilled_keys:
            end_backfill(stream.state, self.backfill_time)
