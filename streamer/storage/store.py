"""A state directory, open for writing: private to its owner, and locked against a second daemon."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from streamer.core.errors import InputError, StreamerError
from streamer.core.message_batch import SourceStateStore
from streamer.storage import crash_marker
from streamer.storage.checkpoints import Blobs, SqliteCheckpointStore
from streamer.storage.database import FILE_NAME, NO_SPACE_ERRNOS, Database, DiskFullError
from streamer.storage.journal import Journal
from streamer.storage.quarantine import Quarantine
from streamer.storage.schema import BlobFormat, set_metadata
from streamer.storage.source_state import SqliteSourceStateStore


class Store:
    def __init__(self, database: Database, marker: crash_marker.CrashMarker) -> None:
        self.database = database
        self.crash_marker = marker
        self.journal = Journal(database)
        self.checkpoints = SqliteCheckpointStore(database)
        self.quarantine = Quarantine(database)

    def read_settings(self) -> bytes | None:
        """Return the settings under which the journal is to be replayed, if any are stored."""
        settings: bytes | None = self.database.get_metadata("settings")
        return settings

    def write_settings(self, settings: bytes) -> None:
        """Store the `settings` under which the journal is to be replayed."""
        with self.database.begin_transaction() as connection:
            set_metadata(connection, "settings", settings)

    def commit_checkpoint(self, blobs: Blobs, last_entry: int, settings: bytes | None) -> None:
        """Commit `blobs`, the staged blobs and `settings`, as the state after `last_entry`."""
        with self.database.begin_transaction() as connection:
            self.checkpoints.commit_generation(connection, blobs)
            self.journal.trim_entries(connection, last_entry)
            set_metadata(connection, "settings", settings)
        self.checkpoints.advance_generation()
        self.journal.checkpointed_entry = last_entry

    def get_source_state(self, source: str) -> SourceStateStore:
        """Return the persistent state of the source named `source`."""
        return SqliteSourceStateStore(self.database, source)


@contextmanager
def open_store(path: str | Path | None, blob_format: BlobFormat) -> Iterator[Store]:
    """Open the state directory `path`, creating it if necessary. None gives a temporary one.

    A format 1 database is migrated with `blob_format`.
    """
    with ExitStack() as stack:
        if path is None:
            path = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamer-"))
        directory = Path(path).expanduser()
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(_lock_directory(directory))
            database = stack.enter_context(closing(Database(directory, blob_format)))
            marker = stack.enter_context(closing(crash_marker.CrashMarker(directory)))
            _restrict_permissions(directory)
        except OSError as error:
            if error.errno in NO_SPACE_ERRNOS:
                raise DiskFullError(f"Cannot use {directory}: {error.strerror}.") from None
            raise InputError(
                f"Cannot use {directory} as the state directory: {error.strerror}. "
                "Give another --state."
            ) from None
        if (
            database.was_migrated
        ):  # The crashes of another version are no evidence against a message.
            marker.write_position(crash_marker.CrashPosition())
        yield Store(database, marker)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """The kernel releases the lock when the process ends, even by a crash."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamerError(
                f"The state directory {directory} is locked: another Streamer is using it. "
                "Stop that one, or give another --state."
            ) from None
        yield
    finally:
        os.close(descriptor)


def _restrict_permissions(directory: Path) -> None:
    """`directory` keeps its mode if it holds unrelated files or belongs to another user."""
    files = list(directory.iterdir())
    prefixes = (FILE_NAME, crash_marker.FILE_NAME)
    store_files = [file for file in files if file.name.startswith(prefixes)]
    with suppress(PermissionError):
        for file in store_files:
            file.chmod(0o600)
        if store_files == files:
            directory.chmod(0o700)
