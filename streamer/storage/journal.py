"""Envelopes that are committed, but whose effect no checkpoint holds yet."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from isal.isal_zlib import crc32

from streamer.core.envelope import QUARANTINED, Envelope
from streamer.core.message_batch import MessageBatch
from streamer.storage.database import Database
from streamer.storage.quarantine import quarantine_blob
from streamer.storage.schema import build_corruption_error, set_metadata
from streamer.storage.source_state import append_state_logs, trim_state_logs

MESSAGE_PREFIX = "message/"
"""A quarantined payload is stored under this prefix and its topic."""
_decode_envelopes = msgspec.msgpack.Decoder(list[Envelope]).decode
_SELECT_SIZE = "SELECT coalesce(sum(length(data)), 0) FROM journal"


class JournalEntry(NamedTuple):
    """The envelopes of one commit, stored as one row."""

    number: int
    envelopes: list[Envelope]
    size: int = 0
    """Its bytes in the store."""


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.checkpointed_entry: int = database.get_metadata("checkpointed_entry")
        """The number of the last entry whose effect the checkpoint holds."""
        self.last_entry: int = (
            database.fetch_value("SELECT max(entry) FROM journal") or self.checkpointed_entry
        )
        self.last_entry_at_open = self.last_entry
        self.size: int = database.fetch_value(_SELECT_SIZE)
        """Total bytes of the entries."""
        self._state_log_retention: dict[str, int] = {}

    def append_batches(self, batches: Sequence[MessageBatch]) -> JournalEntry:
        """Commit `batches` as one entry, and return it. After a StoreError it can be retried."""
        entry = JournalEntry(self.last_entry + 1, [])
        for batch in batches:
            entry.envelopes.extend(batch.envelopes)
        stateful_batches = [batch for batch in batches if batch.state_log]
        with self._database.begin_transaction() as connection:
            size = _write_entry(connection, entry)
            append_state_logs(connection, stateful_batches)
        for batch in stateful_batches:
            self._state_log_retention[batch.source] = batch.state_log_retention
        self.last_entry = entry.number
        self.size += size
        return entry._replace(size=size)

    def read_entries(self, last_number: int) -> Iterator[JournalEntry]:
        """Yield the entries after the checkpoint, through `last_number`, one at a time."""
        query = "SELECT data FROM journal WHERE entry = ?"
        for number in range(self.checkpointed_entry + 1, last_number + 1):
            for (data,) in self._database.fetch_rows(query, number):
                try:
                    envelopes = _decode_envelopes(data)
                except msgspec.DecodeError as error:
                    reason = f"journal entry {number} cannot be decoded ({error})"
                    raise build_corruption_error(self._database.path, reason) from None
                yield JournalEntry(number, envelopes, len(data))

    def quarantine_envelope(self, entry: JournalEntry, index: int) -> None:
        """Move the payload at `index` of `entry` to quarantine. A stub remains, to be counted."""
        envelope = entry.envelopes[index]
        entry.envelopes[index] = msgspec.structs.replace(envelope, flags=QUARANTINED, payload=b"")
        with self._database.begin_transaction() as connection:
            key = MESSAGE_PREFIX + envelope.topic
            quarantine_blob(connection, key, envelope.payload, "it crashed the pipeline")
            _write_entry(connection, entry)

    def trim_entries(self, connection: sqlite3.Connection, last_number: int) -> None:
        """Delete the entries through `last_number`, in the open transaction of `connection`."""
        set_metadata(connection, "checkpointed_entry", last_number)
        connection.execute("DELETE FROM journal WHERE entry <= ?", (last_number,))
        trim_state_logs(connection, self._state_log_retention)
        self.size = connection.execute(_SELECT_SIZE).fetchone()[0]


def _write_entry(connection: sqlite3.Connection, entry: JournalEntry) -> int:
    data = msgspec.msgpack.encode(entry.envelopes)
    connection.execute("REPLACE INTO journal VALUES (?, ?, ?)", (entry.number, crc32(data), data))
    return len(data)
