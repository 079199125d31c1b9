"""One partition number that a worker owns: its inputs, its clock and its pipeline."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.connectors.kafka.cluster import PartitionName
from streamer.pipeline.challenger_calls import ChallengerPool
from streamer.pipeline.pipeline import Pipeline
from streamer.pipeline.results import Output
from streamer.runtime.clock import compute_tick_period
from streamer.runtime.journal_consumer import compute_step_size, estimate_replay_seconds
from streamer.runtime.kafka.crashes import CrashIsolator
from streamer.runtime.kafka.group import PartitionCheckpoints
from streamer.runtime.kafka.inputs import InputBuffer, take_merged_records
from streamer.runtime.pipelines import open_pipeline


class Partition:
    pipeline: Pipeline

    def __init__(
        self, checkpoints: PartitionCheckpoints, topics: Sequence[str], isolator: CrashIsolator
    ) -> None:
        """Continue from `checkpoints`. The order of `topics` decides between equal timestamps."""
        self.number, self.checkpoints, self._isolator = checkpoints.number, checkpoints, isolator
        offsets = checkpoints.progress.offsets
        self.buffers: dict[PartitionName, InputBuffer] = {
            (topic, self.number): InputBuffer(offsets[topic])
            for topic in topics
            if topic in offsets
        }
        self.replay_seconds, self.replay_bytes = 0.0, 0
        """What a successor would have to handle again."""
        self.is_checkpoint_urgent = False
        self._has_ticks = self._has_quarantined = False
        self._is_consistent = True
        """False after a failure in a step or in staging, when the state must not be saved."""
        self._queried_at = -math.inf
        self._step_size = self._tick_period = 1

    @property
    def lag(self) -> int:
        """The number of offsets between the handled records and the end, at the last query."""
        return sum(max((b.end_offset or 0) - b.next_offset, 0) for b in self.buffers.values())

    @property
    def has_changes(self) -> bool:
        """Whether the checkpoint in Kafka is behind, and can be replaced."""
        checkpoints = self.checkpoints
        has_advanced = self._get_offsets() != checkpoints.progress.offsets
        has_changes = has_advanced or self._has_ticks or bool(checkpoints.store.changed_keys)
        return has_changes and self._is_consistent

    def create_pipeline(self, settings: Settings, challengers: ChallengerPool) -> Pipeline:
        """Return a pipeline with `settings` and `challengers` at the staged state.

        It opens no output file.
        """
        settings = replace(settings, predictions=None, events=None)
        pipeline = open_pipeline(settings, self.checkpoints.store, challengers)
        pipeline.defer_new_streams(True)
        return pipeline

    def use_pipeline(self, pipeline: Pipeline, output: Output) -> None:
        """Continue with `pipeline`, a result of `create_pipeline`, and let it write to `output`."""
        pipeline.add_output(output)
        self.pipeline, self._tick_period = pipeline, int(compute_tick_period(pipeline.settings))

    def set_end_offsets(self, offsets: Mapping[PartitionName, int], queried_at: float) -> None:
        """Record the end `offsets`, from a query that began at the wall-clock time `queried_at`."""
        self._queried_at = queried_at
        for name, buffer in self.buffers.items():
            buffer.set_end_offset(offsets[name])

    def run_step(self) -> bool:
        """Handle some records, or else the ticks that are due. Return whether records may remain.

        Raises PipelineCrashError, after which the partition must be loaded again.
        """
        buffers, clock = list(self.buffers.values()), self.checkpoints.progress.clock
        if not buffers:
            return False
        size, start_time = sum(buffer.size for buffer in buffers), time.perf_counter()
        envelopes, times = take_merged_records(buffers, self._step_size)
        is_full_step = (record_count := len(envelopes)) == self._step_size
        if envelopes:
            # From the last checkpoint, a successor would put a late record before the idle ticks.
            self.is_checkpoint_urgent |= self._has_ticks and clock.is_late(float(times[0]))
            envelopes = clock.insert_ticks(envelopes, times, self._tick_period, time.time())
        elif all(buffer.is_fetched and not buffer.envelopes for buffer in buffers):
            envelopes = clock.take_idle_ticks(self._tick_period, self._queried_at)
            self._has_ticks |= bool(envelopes)
        if not envelopes:
            return False
        self._is_consistent = False
        if self._isolator.process_envelopes(self.pipeline, self.checkpoints.store, envelopes):
            self.is_checkpoint_urgent = self._has_quarantined = True
        self._is_consistent, seconds = True, time.perf_counter() - start_time
        if is_full_step:
            self._step_size = compute_step_size(record_count, seconds)
        self.replay_seconds += estimate_replay_seconds(record_count, seconds)
        self.replay_bytes += size - sum(buffer.size for buffer in buffers)
        return is_full_step

    def stage_changes(self) -> Iterator[None]:
        """Put the state in the local store, yielding between blobs. Run no step until it ends."""
        self._is_consistent = False
        for blob in self.pipeline.iterate_changes():
            self.checkpoints.store.stage_blobs([blob])
            yield
        self.checkpoints.progress.offsets = self._get_offsets()
        self._is_consistent = True

    def confirm_checkpoint(self) -> None:
        """Record that the staged changes were committed."""
        if self._has_quarantined:
            self._isolator.clear_attempts()
        self.replay_seconds, self.replay_bytes = 0.0, 0
        self.is_checkpoint_urgent = self._has_ticks = self._has_quarantined = False

    def _get_offsets(self) -> dict[str, int]:
        return {topic: buffer.next_offset for (topic, _), buffer in self.buffers.items()}
