"""State databases of format 1: their check, and their migration to the current format."""

import sqlite3
from pathlib import Path

from isal.isal_zlib import crc32

from streamer.storage import schema

_COLUMNS = {
    "notes": ("name", "value"),
    "journal": ("entry", "crc", "data"),
    "receipts": ("source", "upto", "data"),
    "blobs": ("key", "generation", "crc", "data"),
    "aside": ("number", "key", "why", "time", "data"),
}
_SOURCE_STATE_PREFIX = "filters "
_STATEMENTS = f"""
ALTER TABLE notes RENAME TO metadata;
ALTER TABLE blobs RENAME TO checkpoints;
ALTER TABLE aside RENAME TO quarantine;
ALTER TABLE quarantine RENAME COLUMN why TO reason;
ALTER TABLE receipts RENAME TO source_state_log;
ALTER TABLE source_state_log RENAME COLUMN upto TO end_offset;
UPDATE metadata SET name = 'checkpointed_entry' WHERE name = 'trimmed';
INSERT INTO source_state SELECT substr(name, {len(_SOURCE_STATE_PREFIX) + 1}), value
    FROM metadata WHERE name GLOB '{_SOURCE_STATE_PREFIX}*';
DELETE FROM metadata WHERE name GLOB '{_SOURCE_STATE_PREFIX}*';
DELETE FROM checkpoints WHERE generation > (SELECT value FROM metadata WHERE name = 'generation');
PRAGMA user_version = 2
""".split(";")


def check_contents(path: Path, connection: sqlite3.Connection) -> None:
    """Raise InputError unless the database at `path` has exactly the fields of format 1."""
    columns = {f"{table}.{column}" for table, names in _COLUMNS.items() for column in names}
    schema.check_names(path, "column", schema.list_columns(connection), columns)
    query = f"SELECT name FROM notes WHERE name NOT GLOB '{_SOURCE_STATE_PREFIX}*'"
    names = {name for (name,) in connection.execute(query)} - {"settings"}
    schema.check_names(path, "metadata key", names, {"identity", "generation", "trimmed"})
    schema.verify_checksums(path, connection, "journal", "blobs")


def migrate_database(connection: sqlite3.Connection, blob_format: schema.BlobFormat) -> None:
    """Convert the database, with `blob_format.migrate_blob` applied to one blob at a time.

    It begins one transaction on `connection`, which the caller commits. Until then the file
    holds format 1, whatever happens to the process or the disk.
    """
    connection.execute("BEGIN IMMEDIATE")  # sqlite3 would not begin one before ALTER TABLE.
    schema.create_tables(connection, "source_state", "blob_schemas")
    for statement in _STATEMENTS:
        connection.execute(statement)
    schema.insert_blob_schema(connection, blob_format.schema)
    for table, assignments in (
        ("checkpoints", "data = :data, crc = :crc"),
        ("quarantine", "data = :data"),
    ):
        for row_id, key in connection.execute(f"SELECT rowid, key FROM {table}").fetchall():
            query = f"SELECT data FROM {table} WHERE rowid = ?"
            data = blob_format.migrate_blob(key, connection.execute(query, (row_id,)).fetchone()[0])
            connection.execute(
                f"UPDATE {table} SET {assignments} WHERE rowid = :row_id",
                {"data": data, "crc": crc32(data), "row_id": row_id},
            )
