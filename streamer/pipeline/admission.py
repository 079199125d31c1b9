"""Defers a new stream until it has sent a few records, since many topics are used only once."""

from streamer.config.limits import Limits
from streamer.core.record_batch import RecordBatch
from streamer.core.records import make_portable
from streamer.core.rejections import RejectedInputError
from streamer.pipeline.rejection_batch import RejectionBatch
from streamer.pipeline.routing import Route
from streamer.streams.deferred_streams import (
    MIN_RECORDS,
    DeferredStream,
    DeferredStreams,
    TimedRecord,
    should_defer,
)
from streamer.streams.registry import StreamRegistry


class StreamAdmission:
    def __init__(
        self,
        deferred: DeferredStreams,
        registry: StreamRegistry,
        rejections: RejectionBatch,
        limits: Limits,
    ) -> None:
        self.is_deferring = False
        self._deferred, self._registry = deferred, registry
        self._rejections, self._limits = rejections, limits

    def admit_record(
        self, route: Route, batch: RecordBatch, index: int
    ) -> list[TimedRecord] | None:
        """Offer the record at `index` of `batch`, whose stream at `route` is not in memory.

        Return None if the caller must process it as usual. Otherwise return the records to
        process in its place: none if it is deferred, or else all of its stream's so far.
        """
        stream = self._deferred.pop_stream(route.stream_key)
        may_defer = self._may_defer(route)
        if stream is None and not (may_defer and not self._registry.has_stream(route.stream_key)):
            return None
        names, values = batch.get_record(index)
        if stream is None and not should_defer(names, values, route.options, self._limits):
            return None
        stream, header = stream or DeferredStream(route.origin, []), batch.headers[index]
        times = float(header["arrival_time"]), float(header["receive_time"])
        stream.records.append(TimedRecord(names, make_portable(values), *times))
        if not may_defer or len(stream.records) >= MIN_RECORDS:
            return stream.records
        for dropped in self._deferred.add_stream(route.stream_key, stream):
            count = len(dropped.records)
            self._rejections.add_rejection("too_few_readings", dropped.origin, None, count)
        return []

    def _may_defer(self, route: Route) -> bool:
        # Under `--id` or a join, a record must keep its order among those of other streams.
        if not self.is_deferring or route.options.id or route.options.join:
            return False
        if self._registry.joiner.is_source(route.origin):
            return False
        try:
            self._registry.check_limits(route.stream_key, route.origin)
        except RejectedInputError:
            return False
        return True
