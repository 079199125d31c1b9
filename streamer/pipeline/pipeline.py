"""Envelopes or tables in, result batches out. It reads no clock: all follows from their order."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Final

import msgspec

from streamer.config.settings import Settings
from streamer.core.envelope import (
    BACKLOG,
    TICK,
    Envelope,
)
from streamer.core.errors import StreamerError
from streamer.core.rejections import Rejections
from streamer.core.timestamps import parse_duration
from streamer.history.recorder import HistoryRecorder
from streamer.parsers import Decoder
from streamer.pipeline.admission import StreamAdmission
from streamer.pipeline.events import Event
from streamer.pipeline.executor import Executor
from streamer.pipeline.file_input import FileChunk, FileInput
from streamer.pipeline.history import create_memory_history, open_stored_history
from streamer.pipeline.join_notices import build_join_notices
from streamer.pipeline.label_joiner import LabelJoiner
from streamer.pipeline.message_input import MessageInput
from streamer.pipeline.notices import MAX_NOTICES, StreamUsage, build_notices
from streamer.pipeline.record_processor import RecordProcessor
from streamer.pipeline.rejection_batch import RejectionBatch
from streamer.pipeline.results import Output
from streamer.pipeline.routing import Route, RouteTable
from streamer.pipeline.state import (
    DEFERRED_KEY,
    JOINED_SERIES_KEY,
    JOINS_KEY,
    PIPELINE_KEY,
    PipelineState,
    load_state,
)
from streamer.streams.deferred_streams import DeferredStreams
from streamer.streams.join_index import JoinIndex
from streamer.streams.model_group import ModelGroup
from streamer.streams.registry import CheckpointStore, StreamRegistry
from streamer.streams.saved_model import open_saved_models
from streamer.streams.target_model import TargetModel

MAX_STEP_ENVELOPES: Final = 2048
_MODEL_BYTES_PER_CASE: Final = 12 << 10
"""A waiting case takes about 400 bytes, so a batch adds a thirtieth to the models' memory."""
_MAX_BATCH_SIZE: Final = 1 << 17
_get_source, _get_flags = attrgetter("source"), attrgetter("flags")


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        store: CheckpointStore | None = None,
        executor: Executor | None = None,
        *,
        detects_sequences: bool = True,
    ) -> None:
        """With a `store`, continue from its checkpoint. `executor` consumes the ordered rows.

        Without `detects_sequences`, no field is taken for a sequence number because of its steps.
        """
        settings, saved_models = open_saved_models(settings)
        limits = settings.limits
        self.settings = settings
        self._decoder = Decoder(limits)
        self._has_python_challengers = bool(settings.list_challengers())
        self._joins = JoinIndex(limits.waiting_predictions, parse_duration(limits.prediction_wait))
        self._deferred = DeferredStreams(limits)
        self.capture_figures: Callable[[Sequence[ModelGroup]], Sequence[Any]] | None = None
        """If set, it gives what `get_evicted_figures` returns for each group that is evicted."""
        saved = load_state(store, self._deferred, self._joins, self._decoder)
        self.message_counts = Counter(saved.message_counts)
        self.rejections = Rejections(saved.rejection_counts, saved.recent_rejections)
        self.saved_output_positions = saved.output_positions
        """By path, how far each output file had been written at the checkpoint."""

        self._executor = executor = executor or Executor()
        executor.events.extend(saved.events)
        executor.event_counts.update(saved.event_counts)
        self.event_counts = executor.event_counts
        if store is not None:
            executor.history = open_stored_history(
                limits, store, saved.stream_index, lambda: self._streams.free_disk_bytes
            )
        self._streams = StreamRegistry(
            settings, saved_models, store, saved.stream_index, self._prepare_eviction
        )
        self.stream_joiner = self._streams.joiner
        if store is not None and (data := store.get(JOINED_SERIES_KEY)):
            self.stream_joiner.load_state(data)
        self._routes = RouteTable(settings, self._decoder, self._streams)
        self.file_input = FileInput(settings, self._routes, self._streams, detects_sequences)
        self._rejected = RejectionBatch(self.rejections)
        self._message_input = MessageInput(self._routes, self._decoder, self._rejected)
        self._joiner = LabelJoiner(self._joins, self._streams, executor, self._rejected)
        self._admission = StreamAdmission(self._deferred, self._streams, self._rejected, limits)
        self._processor = RecordProcessor(
            self._streams,
            self._admission,
            executor,
            self._joiner,
            self._rejected,
            detects_sequences,
        )

    @property
    def history(self) -> HistoryRecorder | None:
        """None if it is switched off, or if there is no store and no `keep_history`."""
        return self._executor.history

    def keep_history(self) -> None:
        """Record a history from now on. Without a store it is kept in memory."""
        self._executor.history = self.history or create_memory_history(self.settings.limits)

    @property
    def events(self) -> deque[Event]:
        """The latest events, oldest first."""
        return self._executor.events

    def add_output(self, output: Output) -> None:
        """Write all later results to `output`, and close it with the pipeline."""
        self._executor.outputs.append(output)

    def defer_new_streams(self, is_enabled: bool) -> None:
        """If `is_enabled`, create a stream only once it has sent a few records.

        It suits a live feed. A file's streams would all be created at its end anyway.
        """
        self._admission.is_deferring = is_enabled

    def set_memory_limit(self, size: int) -> None:
        """Replace `memory_bytes` with `size`. Any excess is evicted when a stream next loads."""
        self._streams.memory.limit = size

    @property
    def batch_size(self) -> int:
        """How many cases are worth collecting before they run, sorted by stream.

        Models that do not fit the CPU's cache are then fetched once for several cases.
        """
        if self._has_python_challengers:  # Their calls cannot be cut into steps.
            return 0
        return min(self._streams.memory.used_bytes // _MODEL_BYTES_PER_CASE, _MAX_BATCH_SIZE)

    def process_envelopes(self, envelopes: Sequence[Envelope]) -> None:
        """Decode, route, predict, score and train. Bad input is counted, and never raises."""
        deque(self.process_in_steps(envelopes, MAX_STEP_ENVELOPES), maxlen=0)

    def process_in_steps(self, envelopes: Sequence[Envelope], step_size: int) -> Iterator[None]:
        """Like `process_envelopes`, but yield after the work of each `step_size` envelopes.

        Between steps the pipeline may be read, but not changed or saved.
        """
        executor, step_count = self._executor, 0
        for start in range(0, len(envelopes), step_size):
            if start:
                yield
            executor.reserve_batch(self.batch_size)
            for source, run in groupby(envelopes[start : start + step_size], _get_source):
                self._process_source_run(source, list(run))
            step_count += 1
            if executor.waiting_count >= self.batch_size or start + step_size >= len(envelopes):
                yield from executor.run_engine_in_steps(step_count)
                step_count = 0

    def _process_source_run(self, source: str, envelopes: list[Envelope]) -> None:
        if not any(map(_get_flags, envelopes)):
            self._process_messages(source, envelopes, has_flags=False)
            return
        for is_tick, run in groupby(envelopes, lambda envelope: envelope.flags & TICK):
            if not is_tick:
                self._process_messages(source, list(run), has_flags=True)
            for tick in run if is_tick else ():
                self._advance_clock(tick.arrival, has_backlog=bool(tick.flags & BACKLOG))

    def _process_messages(self, source: str, envelopes: list[Envelope], has_flags: bool) -> None:
        self.message_counts[source] += len(envelopes)
        batch = self._message_input.decode_envelopes(source, envelopes, has_flags)
        self._processor.process_batch(batch, self._routes)
        self._rejected.flush_counts()

    def process_chunk(self, topic: str, chunk: FileChunk) -> None:
        """Process a `chunk` of a file. A table's rows count as JSON objects on `topic`."""
        if isinstance(chunk, list):
            self.process_envelopes(chunk)
            return
        self.message_counts[topic] += chunk.row_count
        if (batch := self.file_input.route_chunk(topic, chunk)) is not None:
            self._processor.process_batch(batch, self._routes)
            self._rejected.flush_counts()
            self._executor.run_engine()

    def _advance_clock(self, now: float, has_backlog: bool) -> None:
        if not has_backlog:
            self._rejected.time = now
            self._joiner.expire_predictions(now)
            self._rejected.flush_counts()
            for stream in self._streams.iterate_windowed_streams(now):
                self._executor.advance_windows(stream, now)
        self._executor.run_engine()
        self._streams.evict_idle_streams(now)
        self._routes.drop_stale_routes()

    def _prepare_eviction(self, groups: Sequence[ModelGroup]) -> Sequence[Any]:
        self._executor.run_engine()
        self._routes.clear_addresses([group.stream.state.address for group in groups])
        return self.capture_figures(groups) if self.capture_figures else [None] * len(groups)

    def finish_input(self) -> None:
        """End a file: use deferred records and open windows, and close the outputs.

        Raises StreamerError if an output failed.
        """
        while self.file_input.backfill_time is None and self.load_streams():
            pass
        for key in list(filter(self.file_input.may_change_stream, self._deferred)):
            if stream := self._deferred.pop_stream(key):
                route = Route(
                    stream.origin, self.settings.get_topic_options(stream.origin.topic), key
                )
                self._processor.process_first_records(route, stream.records)
        for group in self._streams.iterate_active_streams(self.file_input.may_change_stream):
            if group.stream.deferred_records:
                self._processor.release_deferred_records(group)
            self.file_input.end_backfill(group.stream)
            # After a backfill, the live feed completes the open window.
            if group.stream.options.every and self.file_input.backfill_time is None:
                self._executor.advance_windows(group.stream)
        self._rejected.flush_counts()
        self._executor.run_engine()
        self._executor.close_outputs()
        for output in self._executor.outputs:
            if output.failure:
                raise StreamerError(output.failure)

    def close(self) -> None:
        """Close the outputs and the challengers, and leave open windows for the next start."""
        self._executor.close_outputs()
        self._executor.challengers.close()

    def load_streams(self, count: int = 50) -> bool:
        """After a restart, load `count` streams into memory. Return whether more remain."""
        return self._streams.load_streams(count)

    def get_model_groups(self) -> list[ModelGroup]:
        """Return the streams in memory with their models, ordered by key."""
        return [self._streams.groups[key] for key in sorted(self._streams.groups)]

    def get_target_models(self) -> list[TargetModel]:
        """Return the models in memory, one for each target and horizon, ordered by stream."""
        return [model for group in self.get_model_groups() for model in group.get_all_models()]

    def get_evicted_figures(self) -> list[Any]:
        """Return the last figures of the active streams that `memory_bytes` has evicted."""
        return [entry.figures for entry in self._streams.memory.figures.values()]

    def find_model_group(self, name: str) -> ModelGroup | None:
        """Return the active stream `name`. If it is evicted, return a copy that is only to read."""
        return self._streams.find_named_stream(name)

    def get_stream_usage(self) -> StreamUsage:
        """Return how many streams are outside memory, and what the others take."""
        streams = self._streams
        return StreamUsage(
            deferred_count=len(self._deferred),
            evicted_count=streams.active_count - len(streams.groups),
            memory_bytes=streams.memory.used_bytes,
            is_disk_full=streams.is_disk_full,
        )

    def get_notices(self) -> list[str]:
        """Return what the user should know, as sentences."""
        groups, message_count = self._streams.groups.values(), self.message_counts.total()
        notices = build_notices(groups, message_count, self.rejections, self.get_stream_usage())
        notices += islice(build_join_notices(self.stream_joiner, groups), MAX_NOTICES)
        notices += self._streams.notices
        return notices + [output.failure for output in self._executor.outputs if output.failure]

    @property
    def unsaved_bytes(self) -> int:
        """The estimated size of the next checkpoint."""
        size = self._streams.unsaved_bytes + self._deferred.size * self._deferred.is_changed
        return size + (self.history.unsaved_bytes if self.history else 0)

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield each blob that has changed, with its key. Process nothing until all are stored."""
        yield from self._streams.iterate_changes()
        yield from self.history.iterate_changes() if self.history else ()
        if self._deferred.is_changed:
            yield DEFERRED_KEY, self._deferred.dump_state()
        if self._joins.is_changed:
            yield JOINS_KEY, self._joins.dump_state()
        if self.stream_joiner.table.is_changed:
            yield JOINED_SERIES_KEY, self.stream_joiner.table.dump_state()
        parser_states = {name: p.dump_state() for name, p in self._decoder.parsers.items()}
        state = PipelineState(
            stream_index=self._streams.build_index(),
            message_counts=dict(self.message_counts),
            rejection_counts=self.rejections.counts,
            recent_rejections=self.rejections.get_recent(),
            events=list(self.events),
            event_counts=dict(self.event_counts),
            parser_states={name: state for name, state in parser_states.items() if state},
            output_positions={
                path: position
                for output in self._executor.outputs
                for path, position in output.get_positions().items()
            },
        )
        yield PIPELINE_KEY, msgspec.msgpack.encode(state)
