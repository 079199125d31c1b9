"""A local copy of checkpoint blobs whose durable form is elsewhere, such as in Kafka."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from threading import Lock
from typing import Any, Final

import msgspec

from streamer.storage.checkpoints import Blobs
from streamer.storage.database import StoreError

QUARANTINE_PREFIX: Final = "aside/"


class QuarantinedBlob(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    reason: str
    time: float
    data: bytes

    def encode_blob(self) -> tuple[str, bytes]:
        """Return its key and data in a store. Quarantining the same data twice gives one key."""
        digest = hashlib.sha256(self.key.encode() + self.data).hexdigest()
        return QUARANTINE_PREFIX + digest[:32], msgspec.msgpack.encode(self)


class ScratchStore:
    """A `CheckpointStore` in an unlinked temporary file, so a crash leaves nothing behind."""

    def __init__(self) -> None:
        self.changed_keys: dict[str, None] = {}
        """The keys that were staged since this was last cleared."""
        self._lock = Lock()
        self._connection = sqlite3.connect("", autocommit=True, check_same_thread=False)
        for statement in (
            "PRAGMA page_size = 16384",
            "PRAGMA journal_mode = OFF",
            "CREATE TABLE blobs (key TEXT PRIMARY KEY, data BLOB)",
        ):
            self._fetch_rows(statement)

    def get(self, key: str) -> bytes | None:
        """Return the blob of `key`, or None."""
        rows = self._fetch_rows("SELECT data FROM blobs WHERE key = ?", key)
        return rows[0][0] if rows else None

    def stage_blobs(self, blobs: Blobs) -> None:
        """Store `blobs`, and record their keys as changed."""
        for key, data in blobs:
            if data:
                self._fetch_rows("REPLACE INTO blobs VALUES (?, ?)", key, data)
            else:
                self._fetch_rows("DELETE FROM blobs WHERE key = ?", key)
            self.changed_keys[key] = None

    def quarantine_blob(self, key: str, data: bytes, why: str) -> None:
        """Stage `data` of `key` as a QuarantinedBlob, with the reason `why`."""
        self.stage_blobs([QuarantinedBlob(key, why, time.time(), data).encode_blob()])

    def discard_uncommitted(self) -> None:
        """Do nothing: after a failure, the owner loads a new store from the durable copy."""

    def measure_size(self) -> int:
        """Return the total bytes of the blobs."""
        size: int = self._fetch_rows("SELECT coalesce(sum(length(data)), 0) FROM blobs")[0][0]
        return size

    def list_keys(self, prefix: str = "") -> list[str]:
        """Return the keys that start with `prefix`, sorted."""
        keys = self._fetch_rows("SELECT key FROM blobs ORDER BY key")
        return [key for (key,) in keys if key.startswith(prefix)]

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield each of `changed_keys` with its blob, which is empty if it was deleted."""
        return ((key, self.get(key) or b"") for key in self.changed_keys)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _fetch_rows(self, statement: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise StoreError(
                f"Cannot use a temporary file: {error}. TMPDIR needs room for a copy of the state."
            ) from None
