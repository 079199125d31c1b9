"""Opaque state of the sources: one value each, and a log that is committed with the messages."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from streamer.core.message_batch import MessageBatch
from streamer.storage.database import Database

_END_OFFSET = "SELECT coalesce(max(end_offset), 0) FROM source_state_log WHERE source = :source"


class SqliteSourceStateStore:
    """Implements `SourceStateStore` for the source named `source`."""

    def __init__(self, database: Database, source: str) -> None:
        self._database = database
        self._source = source

    def get_identity(self) -> str:
        """Return a hex digest that is fixed for this state directory and source name."""
        identity = self._database.get_metadata("identity")
        return hashlib.sha256(f"{identity} {self._source}".encode()).hexdigest()

    def read_value(self) -> bytes | None:
        """Return what `write_value` last stored, or None."""
        query = "SELECT data FROM source_state WHERE source = ?"
        data: bytes | None = self._database.fetch_value(query, self._source)
        return data

    def write_value(self, data: bytes) -> None:
        """Replace the stored value with `data`."""
        with self._database.begin_transaction() as connection:
            connection.execute("REPLACE INTO source_state VALUES (?, ?)", (self._source, data))

    def read_log(self, min_bytes: int) -> bytes:
        """Return the latest log chunks that cover `min_bytes`, joined."""
        query = """SELECT data FROM source_state_log WHERE source = ?1 AND end_offset >
            (SELECT max(end_offset) FROM source_state_log WHERE source = ?1) - ?2
            ORDER BY end_offset"""
        rows = self._database.fetch_rows(query, self._source, min_bytes)
        return b"".join(data for (data,) in rows)


def append_state_logs(connection: sqlite3.Connection, batches: Sequence[MessageBatch]) -> None:
    """Append the `state_log` of each of `batches`, in the open transaction of `connection`."""
    chunks: defaultdict[str, list[bytes]] = defaultdict(list)
    for batch in batches:
        chunks[batch.source].append(batch.state_log)
    connection.executemany(
        f"INSERT INTO source_state_log VALUES (:source, ({_END_OFFSET}) + length(:data), :data)",
        [{"source": source, "data": b"".join(parts)} for source, parts in chunks.items()],
    )


def trim_state_logs(connection: sqlite3.Connection, retention: dict[str, int]) -> None:
    """Delete the chunks before each source's last `retention[source]` bytes."""
    connection.executemany(
        "DELETE FROM source_state_log"
        f" WHERE source = :source AND end_offset <= ({_END_OFFSET}) - :size",
        [{"source": source, "size": size} for source, size in retention.items()],
    )
