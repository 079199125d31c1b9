"""The tables of the state database, and the checks that it passes before it is opened."""

import hashlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

from streamer.core.errors import InputError

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"Strm")
REQUIRED_METADATA = {"identity", "generation", "checkpointed_entry"}
OPTIONAL_METADATA = {"settings"}

TABLES = {
    "metadata": "(name TEXT PRIMARY KEY, value)",
    "journal": "(entry INTEGER PRIMARY KEY, crc INTEGER, data BLOB)",
    "checkpoints": """(key TEXT, generation INTEGER, crc INTEGER, data BLOB,
        UNIQUE (key, generation))""",
    "quarantine": "(number INTEGER PRIMARY KEY, key TEXT, reason TEXT, time REAL, data BLOB)",
    "source_state": "(source TEXT PRIMARY KEY, data BLOB)",
    "source_state_log": """(source TEXT, end_offset INTEGER, data BLOB,
        PRIMARY KEY (source, end_offset)) WITHOUT ROWID""",
    "blob_schemas": "(digest TEXT PRIMARY KEY, crc INTEGER, data BLOB)",
}

type BlobMigration = Callable[[str, bytes], bytes]
"""Takes a key and its format 1 blob, and returns the blob in the current format."""


class BlobFormat(NamedTuple):
    """What the owner of the blobs tells storage about them."""

    schema: bytes
    """Opaque description of the blobs that this version writes."""
    migrate_blob: BlobMigration


def create_tables(connection: sqlite3.Connection, *names: str) -> None:
    """Create the tables of `TABLES` that are listed in `names`."""
    for name in names:
        connection.execute(f"CREATE TABLE {name} {TABLES[name]}")


def set_metadata(connection: sqlite3.Connection, name: str, value: object) -> None:
    """Store `value` under `name`, in the open transaction of `connection`."""
    connection.execute("REPLACE INTO metadata VALUES (?, ?)", (name, value))


def insert_blob_schema(connection: sqlite3.Connection, schema: bytes) -> None:
    """Store `schema` unless it is stored already, in the open transaction of `connection`."""
    row = (hashlib.sha256(schema).hexdigest(), crc32(schema), schema)
    connection.execute("INSERT OR IGNORE INTO blob_schemas VALUES (?, ?, ?)", row)


def check_contents(path: Path, connection: sqlite3.Connection) -> None:
    """Raise InputError unless the database at `path` has exactly the current format's fields."""
    expected = sqlite3.connect(":memory:")
    create_tables(expected, *TABLES)
    expected_columns = list_columns(expected)
    expected.close()
    check_names(path, "column", list_columns(connection), expected_columns)
    names = {name for (name,) in connection.execute("SELECT name FROM metadata")}
    check_names(path, "metadata key", names - OPTIONAL_METADATA, REQUIRED_METADATA)
    verify_checksums(path, connection, "journal", "checkpoints", "blob_schemas")


def list_columns(connection: sqlite3.Connection) -> set[str]:
    """Return `TABLE.COLUMN` for each column, except in SQLite's internal tables."""
    query = """SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'"""
    return {name for (name,) in connection.execute(query)}


def check_names(path: Path, kind: str, actual: set[str], expected: set[str]) -> None:
    """Raise InputError if `actual` differs from `expected`. `kind` says what they are names of."""
    if missing := expected - actual:
        raise build_corruption_error(path, f"the {kind} {min(missing)!r} is missing")
    if unknown := actual - expected:
        raise build_corruption_error(path, f"it has the unknown {kind} {min(unknown, key=str)!r}")


def verify_checksums(path: Path, connection: sqlite3.Connection, *tables: str) -> None:
    """Raise InputError if a row of `tables` does not match its checksum."""
    for table in tables:
        for crc, data in connection.execute(f"SELECT crc, CAST(data AS BLOB) FROM {table}"):
            if crc32(data or b"") != crc:
                raise build_corruption_error(path, "a record does not match its checksum")


def build_corruption_error(path: Path, reason: str) -> InputError:
    """Return the error that reports the database at `path` as corrupt for `reason`."""
    return InputError(
        f"{path} is damaged: {reason}. It was left untouched. "
        "Restore a backup, or move the directory away to start with empty state."
    )
