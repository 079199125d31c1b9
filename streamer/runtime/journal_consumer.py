"""The pipeline over the journal: it consumes entries and produces checkpoints.

It never awaits. Its long operations are generators, so that the daemon can answer scrapes and
commit messages between their steps, and `replay` can simply exhaust them.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import chain

import msgspec
import structlog

from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError, StreamerError
from streamer.pipeline.pipeline import MAX_STEP_ENVELOPES, Pipeline
from streamer.runtime.checkpoint_schedule import Backlog, is_checkpoint_due
from streamer.runtime.entry_queue import EntryRun
from streamer.runtime.pipelines import open_pipeline
from streamer.storage.checkpoints import STAGING_BYTES
from streamer.storage.crash_marker import CrashPosition
from streamer.storage.database import DiskFullError
from streamer.storage.journal import JournalEntry
from streamer.storage.store import Store

log = structlog.get_logger()

_STEP_SECONDS = 0.02
_MAX_ATTEMPTS = 2
"""A message is quarantined once it has crashed the pipeline this often in a batch of one."""

_SMALL_STEP_ENVELOPES = 256
_SMALL_STEP_SPEEDUP = 4
"""How much faster a replay handles small entries, by merging them."""
_MERGED_BYTES_PER_ENVELOPE = 512
_MAX_BATCH_STEPS = 64


class PipelineCrashError(Exception):
    """The pipeline raised, so its state is invalid. A new JournalConsumer reloads the store."""


class _StoredSettings(Settings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class JournalConsumer:
    def __init__(self, settings: Settings, store: Store) -> None:
        """Open a pipeline with `settings` at the last checkpoint of `store`."""
        self._store = store
        self._encoded_settings = _encode_settings(settings)
        self._last_crash = store.crash_marker.read_position()
        self._step_size = 1
        self._last_applied_entry = store.journal.checkpointed_entry
        self._disk_bytes = settings.limits.disk_bytes
        self._replay_seconds, self._checkpoint_bytes = 0.0, 0
        self._last_checkpoint_time = time.monotonic()
        self._checkpoint_requested = False
        self.pipeline, self.has_previous_settings = self._open_pipeline(settings)
        """With the previous run's settings, the pipeline only replays that run's journal."""
        self.pipeline.defer_new_streams(True)

    def _open_pipeline(self, settings: Settings) -> tuple[Pipeline, bool]:
        store, journal = self._store, self._store.journal
        settings_changed = store.read_settings() != self._encoded_settings
        if settings_changed and journal.last_entry_at_open > journal.checkpointed_entry:
            try:
                previous = load_stored_settings(store)
                memory_bytes = settings.limits.memory_bytes
                previous = msgspec.structs.replace(
                    previous,
                    predictions=settings.predictions,
                    events=settings.events,
                    permitted_challengers=settings.list_challengers(),
                    limits=msgspec.structs.replace(previous.limits, memory_bytes=memory_bytes),
                )
                return open_pipeline(previous, store.checkpoints), True
            except InputError as error:
                log.warning("replaying the journal with the new settings", reason=str(error))
        pipeline = open_pipeline(settings, store.checkpoints)
        if settings_changed:
            store.write_settings(self._encoded_settings)
        return pipeline, False

    def replay_journal(self, last_entry: int) -> Iterator[None]:
        """Apply the entries after the checkpoint, through `last_entry`, yielding between steps."""
        journal = self._store.journal
        if self.has_previous_settings:
            last_entry = journal.last_entry_at_open
        first_crash = self._last_crash.entry or last_entry + 1
        run = EntryRun()
        for entry in journal.read_entries(last_entry):
            is_full = _fills_batch(run, max(self.pipeline.batch_size, MAX_STEP_ENVELOPES))
            if run.entries and (is_full or entry.number >= first_crash):
                yield from self.apply_entries(run.entries)
                run = EntryRun()
            run.add_entry(entry)
        if run.entries:
            yield from self.apply_entries(run.entries)

    def load_streams(self) -> Iterator[None]:
        """Load the streams that no message has loaded yet, so that the metrics include them."""
        while self.pipeline.load_streams():
            yield

    @property
    def _batch_size(self) -> int:
        return max(
            min(self.pipeline.batch_size, _MAX_BATCH_STEPS * self._step_size), self._step_size
        )

    def is_batch_complete(self, run: EntryRun) -> bool:
        """Return whether the live entries of `run` should be applied without the next one.

        Merging them can cost one more restart after a crash, so it is done only for many streams.
        """
        batch_size = self.pipeline.batch_size
        return bool(run.entries) and (
            batch_size <= MAX_STEP_ENVELOPES or _fills_batch(run, batch_size)
        )

    def apply_entries(self, entries: Sequence[JournalEntry]) -> Iterator[None]:
        """Pass the envelopes of the consecutive `entries` to the pipeline, yielding between steps.

        A crash is attributed to the first. After it, the entries from that one are applied alone.
        """
        first = entries[0]
        if first.number == self._last_crash.entry:
            yield from self._apply_individually(first)
        else:
            start, envelopes = 0, [*chain.from_iterable(entry.envelopes for entry in entries)]
            while batch := envelopes[start : start + self._batch_size]:
                start += len(batch)
                seconds = yield from self._process_batch(batch, CrashPosition(first.number))
                self._step_size = compute_step_size(len(batch), seconds)
        self._last_applied_entry = entries[-1].number

    def _apply_individually(self, entry: JournalEntry) -> Iterator[None]:
        """The last attempt ended in `entry`. Unless it was killed, this isolates the cause."""
        last_crash = self._last_crash
        for index in range(len(entry.envelopes)):
            attempts = last_crash.attempt if index == last_crash.envelope_index else 0
            if attempts >= _MAX_ATTEMPTS:
                log.error("set aside a message that crashes", topic=entry.envelopes[index].topic)
                self._store.journal.quarantine_envelope(entry, index)
                self._checkpoint_requested = True
            position = CrashPosition(entry.number, index, attempts + 1)
            yield from self._process_batch(entry.envelopes[index : index + 1], position)

    def _process_batch(
        self, envelopes: Sequence[Envelope], position: CrashPosition
    ) -> Generator[None, None, float]:
        """Yield after each step, and return the seconds that the steps took."""
        steps = self.pipeline.process_in_steps(envelopes, self._step_size)
        seconds, is_done = 0.0, False
        while not is_done:
            start_time = time.perf_counter()
            is_done = self._run_step(steps, position)
            seconds += time.perf_counter() - start_time
            yield
        self._replay_seconds += estimate_replay_seconds(len(envelopes), seconds)
        return seconds

    def _run_step(self, steps: Iterator[None], position: CrashPosition) -> bool:
        """Return whether it was the last of `steps`."""
        marker = self._store.crash_marker
        marker.write_position(position)
        try:
            is_done = bool(next(steps, True))
        except (OSError, StreamerError) as error:
            marker.write_position(CrashPosition())  # The disk failed, not the message.
            if isinstance(error, DiskFullError):
                raise
            raise StreamerError(f"Cannot continue: {error}") from None
        except Exception as error:
            raise PipelineCrashError from error
        marker.write_position(CrashPosition())
        return is_done

    def is_checkpoint_due(self) -> bool:
        """Compare a checkpoint's cost, which grows with the models, with that of a replay."""
        if self._checkpoint_requested:
            return True
        backlog = Backlog(
            age_seconds=time.monotonic() - self._last_checkpoint_time,
            replay_seconds=self._replay_seconds,
            journal_bytes=self._store.journal.size,
        )
        # Measuring the changed streams is slow, and the last result is a lower bound.
        if not is_checkpoint_due(backlog, self._checkpoint_bytes, self._disk_bytes):
            return False
        self._checkpoint_bytes = self.pipeline.unsaved_bytes
        return is_checkpoint_due(backlog, self._checkpoint_bytes, self._disk_bytes)

    def generate_checkpoint_writes(self) -> Iterator[Callable[[], None]]:
        """Yield the writes of a checkpoint. Each can run in any thread, and can be retried.

        Call it between entries, and apply no entry until the last write is done.
        """
        store, blobs, size = self._store, [], 0
        for key, data in self.pipeline.iterate_changes():
            blobs.append((key, data))
            size += len(data)
            if size >= STAGING_BYTES:
                yield partial(store.checkpoints.stage_blobs, blobs)
                blobs, size = [], 0
        last_entry = self._last_applied_entry
        yield partial(store.commit_checkpoint, blobs, last_entry, self._encoded_settings)
        self._replay_seconds, self._checkpoint_bytes = 0.0, 0
        self._last_checkpoint_time, self._checkpoint_requested = time.monotonic(), False


def _fills_batch(run: EntryRun, batch_size: int) -> bool:
    return max(run.envelope_count, run.stored_bytes / _MERGED_BYTES_PER_ENVELOPE) >= batch_size


def compute_step_size(envelope_count: int, seconds: float) -> int:
    """Return the envelopes for a step, if the last step took `seconds` for `envelope_count`."""
    step_size = int(envelope_count / max(seconds, 1e-6) * _STEP_SECONDS)
    return max(1, min(step_size, MAX_STEP_ENVELOPES))


def estimate_replay_seconds(envelope_count: int, seconds: float) -> float:
    """Return how long a replay takes for a step that took `seconds` for `envelope_count`."""
    is_small = envelope_count < _SMALL_STEP_ENVELOPES and seconds < _STEP_SECONDS / 2
    return seconds / _SMALL_STEP_SPEEDUP if is_small else seconds


def load_stored_settings(store: Store) -> Settings:
    """Return the settings of the last run in `store`. Raises InputError if they are invalid.

    They permit no Python challenger, so that a state directory cannot choose code to run.
    """
    try:
        settings = msgspec.json.decode(store.read_settings() or b"{}", type=_StoredSettings)
        return msgspec.structs.replace(settings, permitted_challengers=())
    except msgspec.DecodeError as error:
        raise InputError(f"Cannot read the settings of the last run: {error}.") from None


def _encode_settings(settings: Settings) -> bytes:
    """Encode only the settings that results depend on, which include no secret."""
    sources = tuple(SourceOptions(url="", name=source.label) for source in settings.sources)
    return msgspec.json.encode(
        Settings(
            defaults=settings.defaults,
            topics=settings.topics,
            limits=msgspec.structs.replace(settings.limits, memory_bytes=None),
            sources=sources,
        )
    )
