"""Messages and stream blobs that were taken out of use, as `streamer state aside` lists them."""

import sqlite3
import time
from typing import NamedTuple

from streamer.storage.database import Database


class QuarantineEntry(NamedTuple):
    number: int
    key: str
    reason: str
    time: float
    size: int


class Quarantine:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_entries(self) -> list[QuarantineEntry]:
        """Return every entry, oldest first."""
        query = "SELECT number, key, reason, time, length(data) FROM quarantine ORDER BY number"
        return [QuarantineEntry(*row) for row in self._database.fetch_rows(query)]

    def get_item(self, number: int) -> tuple[str, bytes] | None:
        """Return the key and data of the entry `number`, or None."""
        query = "SELECT key, data FROM quarantine WHERE number = ?"
        rows = self._database.fetch_rows(query, number)
        return rows[0] if rows else None

    def delete_entries(self) -> None:
        """Delete every entry."""
        with self._database.begin_transaction() as connection:
            connection.execute("DELETE FROM quarantine")


def quarantine_blob(
    connection: sqlite3.Connection, key: str, data: bytes, reason: str, since: float | None = None
) -> None:
    """Store `data` under `key` with `reason`, in the open transaction of `connection`.

    The entry's time is `since`, or by default the present.
    """
    row = (key, reason, since or time.time(), data)
    connection.execute("INSERT INTO quarantine VALUES (NULL, ?, ?, ?, ?)", row)
