"""What storage leaves to the owner of its blobs: their migration, and their schemas."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine import get_state_schema, register_state_schema
from streamer.core.errors import InputError
from streamer.pipeline.migration import migrate_blob
from streamer.storage.journal import MESSAGE_PREFIX
from streamer.storage.schema import BlobFormat
from streamer.storage.store import Store, open_store
from streamer.streams.registry import STREAM_PREFIX


@contextmanager
def open_state_directory(path: str | Path | None) -> Iterator[Store]:
    """Open the store at `path` in the current format, with its schemas known to the engine.

    None gives a temporary store.
    """
    with open_store(path, BlobFormat(get_state_schema(), _migrate_stored_blob)) as store:
        for schema in store.database.list_blob_schemas():
            register_schema(schema, str(store.database.path))
        yield store


def register_schema(schema: bytes, path: str) -> None:
    """Let the engine load models saved under `schema`, which was read from the file `path`."""
    try:
        register_state_schema(schema)
    except ValueError as error:
        raise InputError(f"Cannot read a model schema in {path}: {error}.") from None


def migrate_exported_stream(name: str, data: bytes) -> bytes:
    """Return `data`, the format 1 blob of the stream `name`, in the current format."""
    try:
        return migrate_blob(STREAM_PREFIX + name, data)
    except ValueError as error:
        raise InputError(f"Cannot read the stream {name!r}: {error}.") from None


def _migrate_stored_blob(key: str, data: bytes) -> bytes:
    if key.startswith(MESSAGE_PREFIX):
        return data
    try:
        return migrate_blob(key, data)
    except ValueError as error:
        if key.startswith(STREAM_PREFIX):
            return data  # It is quarantined already, or will be when the pipeline loads it.
        raise InputError(
            f"Cannot migrate the saved state {key!r}: {error}. The directory keeps format 1."
        ) from None
