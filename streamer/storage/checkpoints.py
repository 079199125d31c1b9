"""The checkpoint: the pipeline's state, as keyed blobs.

A checkpoint may be a gigabyte, and the journal cannot wait that long for the write lock. So its
blobs are staged in many small transactions under the next generation number, and become durable
only when a last transaction makes that generation the current one. Streams that are evicted from
memory are staged in the same way, so a crash discards them with the rest of the generation.
"""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from isal.isal_zlib import crc32

from streamer.storage.database import Database
from streamer.storage.quarantine import quarantine_blob
from streamer.storage.schema import set_metadata

type Blobs = Sequence[tuple[str, bytes]]
"""Keys with their data. Empty data deletes its key."""

STAGING_BYTES = 2 << 20
"""How much to pass to one `stage_blobs` call, which holds the write lock and syncs the disk."""

_LARGE_BLOB_BYTES = 4 << 20
"""A larger blob is written in place, since an INSERT makes two more copies of it in memory."""
_KEY_FILTER_LENGTH = 1 << 20
_QUARANTINE_PREFIX = "quarantine/"

_IS_COMMITTED = "generation <= (SELECT value FROM metadata WHERE name = 'generation')"
_SELECT_LATEST_ROW = "SELECT rowid FROM checkpoints WHERE key = ? ORDER BY generation DESC LIMIT 1"


class _QuarantineRequest(NamedTuple):
    key: str
    reason: str
    source_key: str
    source_generation: int
    """The data is the latest blob of `source_key` up to this generation."""


class SqliteCheckpointStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._generation: int = database.get_metadata("generation")
        self._pending_quarantine: list[_QuarantineRequest] = []
        self._key_filter = bytearray(_KEY_FILTER_LENGTH)
        """By the hash of a key, 0 if no such blob exists. A new stream then costs no query."""
        for (key,) in database.fetch_rows("SELECT key FROM checkpoints"):
            self._key_filter[hash(key) % _KEY_FILTER_LENGTH] = 1

    def get(self, key: str) -> bytes | None:
        """Return the staged blob of `key`, else its committed blob, else None."""
        if not self._key_filter[hash(key) % _KEY_FILTER_LENGTH]:
            return None
        row_id = self._database.fetch_value(_SELECT_LATEST_ROW, key)
        return None if row_id is None else self._database.read_blob("checkpoints", row_id) or None

    def measure_size(self) -> int:
        """Return the total bytes of the committed blobs and of the quarantine."""
        queries = (f"checkpoints WHERE {_IS_COMMITTED}", "quarantine")
        select = "SELECT coalesce(sum(length(data)), 0) FROM "
        return sum(self._database.fetch_value(select + query) for query in queries)

    def keys(self) -> list[str]:
        """Return the keys of the committed blobs, sorted."""
        query = f"SELECT DISTINCT key FROM checkpoints WHERE {_IS_COMMITTED} ORDER BY key"
        return [key for (key,) in self._database.fetch_rows(query)]

    def quarantine_blob(self, key: str, data: bytes, why: str) -> None:
        """Quarantine `data` under `key` for the reason `why`.

        It takes effect with the next checkpoint, so a journal replay does not store it twice.
        """
        staged_key = f"{_QUARANTINE_PREFIX}{len(self._pending_quarantine)}"
        self.stage_blobs([(staged_key, data)])
        request = _QuarantineRequest(key, why, staged_key, self._generation + 1)
        self._pending_quarantine.append(request)

    def quarantine_committed(self, key: str, reason: str) -> None:
        """Like `quarantine_blob` for the committed blob of `key`."""
        self._pending_quarantine.append(_QuarantineRequest(key, reason, key, self._generation))

    def discard_uncommitted(self) -> None:
        """Delete the staged blobs and the pending quarantine of an unfinished checkpoint."""
        self._pending_quarantine = []
        with self._database.begin_transaction() as connection:
            _delete_blobs(connection, "generation > ?", self._generation)

    def stage_blobs(self, blobs: Blobs) -> None:
        """Write `blobs` as part of the next generation."""
        with self._database.begin_transaction() as connection:
            self._insert_blobs(connection, blobs)

    def commit_generation(self, connection: sqlite3.Connection, last_blobs: Blobs) -> None:
        """Make the staged blobs and `last_blobs` current, in the transaction of `connection`.

        Call `advance_generation` after that transaction is committed.
        """
        self._insert_blobs(connection, last_blobs)
        for key, reason, *source in self._pending_quarantine:
            query = "SELECT data FROM checkpoints WHERE key = ? AND generation <= ?"
            (data,) = connection.execute(f"{query} ORDER BY generation DESC", source).fetchone()
            quarantine_blob(connection, key, data, reason)
        connection.execute(f"DELETE FROM checkpoints WHERE key GLOB '{_QUARANTINE_PREFIX}*'")
        generation = self._generation + 1
        set_metadata(connection, "generation", generation)
        connection.execute(
            "DELETE FROM checkpoints WHERE generation < ?1"
            " AND key IN (SELECT key FROM checkpoints WHERE generation = ?1)",
            (generation,),
        )
        _delete_blobs(connection, "generation = ? AND length(data) = 0", generation)

    def advance_generation(self) -> None:
        """Record that the transaction of `commit_generation` was committed."""
        self._generation += 1
        self._pending_quarantine = []

    def _insert_blobs(self, connection: sqlite3.Connection, blobs: Blobs) -> None:
        for key, data in blobs:
            self._key_filter[hash(key) % _KEY_FILTER_LENGTH] = 1
            row = key, self._generation + 1, crc32(data)
            if len(data) < _LARGE_BLOB_BYTES:
                connection.execute("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", (*row, data))
                continue
            statement = "REPLACE INTO checkpoints VALUES (?, ?, ?, zeroblob(?))"
            row_id = connection.execute(statement, (*row, len(data))).lastrowid or 0
            with connection.blobopen("checkpoints", "data", row_id) as blob:
                blob.write(data)


def _delete_blobs(connection: sqlite3.Connection, condition: str, generation: int) -> None:
    row_ids = f"SELECT rowid FROM checkpoints WHERE {condition}"
    connection.execute(f"DELETE FROM checkpoints WHERE rowid IN ({row_ids})", (generation,))
