"""A state directory without a daemon: for `replay --state` and `streamer state`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import structlog

from streamer.config.settings import Settings
from streamer.core.errors import InputError
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime.journal_consumer import (
    JournalConsumer,
    PipelineCrashError,
    load_stored_settings,
)
from streamer.runtime.state_format import open_state_directory
from streamer.storage.database import FILE_NAME, copy_database
from streamer.storage.store import Store


@contextmanager
def open_saved_pipeline(settings: Settings) -> Iterator[Pipeline]:
    """Yield the pipeline in `settings.state`, and save it if the block raises no exception."""
    with (
        open_state_directory(settings.state) as store,
        _recover_pipeline(settings, store) as pipeline,
    ):
        yield pipeline


@contextmanager
def open_recovered_store(directory: Path) -> Iterator[Store]:
    """Yield the locked store in `directory`, with its journal applied to its checkpoint."""
    with open_state_directory(directory) as store:
        if store.journal.last_entry > store.journal.checkpointed_entry:
            with _recover_pipeline(load_stored_settings(store), store):
                pass
        store.checkpoints.discard_uncommitted()
        yield store


@contextmanager
def open_store_copy(directory: Path) -> Iterator[Store]:
    """Yield a recovered copy of the store in `directory`, which is not modified or locked."""
    with tempfile.TemporaryDirectory(prefix="streamer-") as copy:
        back_up_store(directory, Path(copy))
        with open_recovered_store(Path(copy)) as store:
            yield store


def back_up_store(directory: Path, destination: Path) -> None:
    """Make `destination` a state directory with everything committed in `directory`."""
    require_store(directory)
    try:
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(destination.iterdir()):
            raise InputError(f"{destination} is not empty. Give a new directory for the backup.")
    except OSError as error:
        raise InputError(f"Cannot use the directory {destination}: {error.strerror}.") from None
    copy_database(directory, destination)


def require_store(directory: Path) -> None:
    """Raise InputError unless `directory` holds a state database."""
    try:
        (directory / FILE_NAME).stat()
    except OSError as error:
        raise InputError(f"No state in {directory}: {error.strerror}. Check --state.") from None


@contextmanager
def _recover_pipeline(settings: Settings, store: Store) -> Iterator[Pipeline]:
    while True:
        consumer = JournalConsumer(settings, store)
        with closing(consumer.pipeline):
            try:
                for _ in consumer.replay_journal(store.journal.last_entry):
                    pass
            except PipelineCrashError:
                structlog.get_logger().exception("the pipeline crashed")
                continue
            if not consumer.has_previous_settings:
                consumer.pipeline.defer_new_streams(False)
                yield consumer.pipeline
            for write in consumer.generate_checkpoint_writes():
                write()
        if not consumer.has_previous_settings:
            return
