"""The SQLite file in a state directory: how it is created, checked, opened and copied."""

import errno
import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import structlog

from streamer.core.errors import InputError, StreamerError
from streamer.storage import format_1, schema
from streamer.storage.schema import FORMAT, BlobFormat, build_corruption_error, set_metadata

FILE_NAME = "state.db"
_NO_SPACE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR")
"""SQLite reports a quota, or no space for its shared memory file, as an I/O error."""
_ENVIRONMENT_ERRORS = ("SQLITE_CANTOPEN", "SQLITE_BUSY", "SQLITE_READONLY", *_NO_SPACE_ERRORS)
"""Failures that do not imply a corrupt file."""
NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CONTENT_CHECKS = {1: format_1.check_contents, FORMAT: schema.check_contents}

log = structlog.get_logger()


class StoreError(StreamerError):
    """The store could not be read or written, as on a full disk."""


class DiskFullError(StoreError):
    """The same operation can succeed once space has been freed."""


class Database:
    """A write connection that threads share under a lock, and a concurrent read connection."""

    def __init__(self, directory: Path, blob_format: BlobFormat) -> None:
        """Open the database in `directory`. Create it, or migrate it by `blob_format`, first."""
        self.path = directory / FILE_NAME
        self.was_migrated = False
        self._write_lock = threading.Lock()
        with _translate_errors(self.path), ExitStack() as on_failure:
            if not self.path.exists():
                _create_database(self.path)
            _open_checked(self.path).close()
            self._writer = on_failure.enter_context(closing(_open_connection(self.path)))
            if _read_format(self._writer) == 1:
                log.info("migrating the state", path=str(self.path), to_format=FORMAT)
                with self.begin_transaction() as connection:
                    format_1.migrate_database(connection, blob_format)
                self.was_migrated = True
            self.add_blob_schema(blob_format.schema)
            self._reader = _open_connection(self.path)
            on_failure.pop_all()

    @contextmanager
    def begin_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the write connection. Commit and sync when the block ends, or roll back."""
        with self._write_lock, _translate_errors(self.path), self._writer:
            yield self._writer

    def fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        """Return the committed rows that `query` selects with `parameters`."""
        with _translate_errors(self.path):
            return self._reader.execute(query, parameters).fetchall()

    def fetch_value(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first row of `query`, or None if there is no row."""
        rows = self.fetch_rows(query, *parameters)
        return rows[0][0] if rows else None

    def read_blob(self, table: str, row_id: int) -> bytes:
        """Return the column `data` of `row_id` in `table`, without SQLite's copy of it."""
        with (
            _translate_errors(self.path),
            self._reader.blobopen(table, "data", row_id, readonly=True) as blob,
        ):
            return blob.read()

    def erase_deleted_data(self) -> None:
        """Rewrite the file with only its live rows, and empty the write-ahead log.

        `secure_delete` would double the writes of every checkpoint, and miss what older
        checkpoints left in free pages.
        """
        with self._write_lock, _translate_errors(self.path):
            self._writer.execute("VACUUM")
            if self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(f"Cannot use {self.path}: another process is reading it.")

    def get_metadata(self, name: str) -> Any:
        """Return the value stored under `name`, or None."""
        return self.fetch_value("SELECT value FROM metadata WHERE name = ?", name)

    def list_blob_schemas(self) -> list[bytes]:
        """Return every schema that a stored blob may refer to."""
        return [data for (data,) in self.fetch_rows("SELECT data FROM blob_schemas ORDER BY rowid")]

    def add_blob_schema(self, blob_schema: bytes) -> None:
        """Store `blob_schema` unless it is stored already."""
        with self.begin_transaction() as connection:
            schema.insert_blob_schema(connection, blob_schema)

    def close(self) -> None:
        with self._write_lock:
            self._reader.close()
            self._writer.close()


def copy_database(directory: Path, destination: Path) -> None:
    """Copy the database in `directory` into `destination`, in the format that it has.

    The copy is consistent even while a daemon writes.
    """
    with (
        _translate_errors(destination),
        closing(_open_checked(directory / FILE_NAME)) as connection,
        _create_atomically(destination / FILE_NAME) as temporary_path,
    ):
        connection.execute("VACUUM INTO ?", (str(temporary_path),))


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        is_full = getattr(error, "errno", None) in NO_SPACE_ERRNOS
        is_full |= getattr(error, "sqlite_errorname", "").startswith(_NO_SPACE_ERRORS)
        raise (DiskFullError if is_full else StoreError)(f"Cannot use {path}: {error}.") from None


def _open_connection(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA secure_delete = OFF;
        PRAGMA wal_autocheckpoint = 3500;
        PRAGMA journal_size_limit = 33554432;
    """)
    return connection


@contextmanager
def _create_atomically(path: Path) -> Iterator[Path]:
    """Yield a private temporary file, which is renamed to `path` once it is complete."""
    temporary_path = path.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(mode=0o600)
    try:
        yield temporary_path
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.rename(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _create_database(path: Path) -> None:
    if Path(f"{path}-wal").exists():
        raise build_corruption_error(path, "it is missing, but its write-ahead log exists")
    with (
        _create_atomically(path) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as connection,
        connection,
    ):
        connection.executescript(f"""
            PRAGMA journal_mode = OFF;
            PRAGMA page_size = 8192;
            PRAGMA application_id = {schema.APPLICATION_ID};
            PRAGMA user_version = {FORMAT};
        """)
        schema.create_tables(connection, *schema.TABLES)
        set_metadata(connection, "identity", secrets.token_hex(16))
        set_metadata(connection, "generation", 0)
        set_metadata(connection, "checkpointed_entry", 0)


def _open_checked(path: Path) -> sqlite3.Connection:
    """Return a connection to a valid database. It is read-only, so a rejected file is unchanged."""
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        try:
            _check_database(path, connection)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(_ENVIRONMENT_ERRORS):
                raise
            raise build_corruption_error(path, str(error)) from None
        on_failure.pop_all()
    return connection


def _read_format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _check_database(path: Path, connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN")  # One snapshot, since a daemon may be migrating the file.
    if connection.execute("PRAGMA application_id").fetchone() != (schema.APPLICATION_ID,):
        raise build_corruption_error(path, "it is not a Streamer store")
    if (stored_format := _read_format(connection)) not in _CONTENT_CHECKS:
        raise InputError(
            f"{path} has format {stored_format}, and is from a newer Streamer: this one reads "
            f"formats 1 to {FORMAT}. It was left untouched. Upgrade, or give another --state."
        )
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise build_corruption_error(path, "SQLite's check of its pages failed")
    _CONTENT_CHECKS[stored_format](path, connection)
    connection.rollback()
