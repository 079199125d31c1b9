"""The history's blobs. They are part of the checkpoint, so a journal replay repeats no entry."""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Final, Protocol

HISTORY_PREFIX: Final = "history/"
STAGING_BYTES: Final = 3 << 20
_KEY_BYTES: Final = 200
"""What a buffered blob takes beside its data."""


class BlobStore(Protocol):
    def get(self, key: str) -> bytes | None: ...
    def stage_blobs(self, blobs: Sequence[tuple[str, bytes]]) -> None: ...


class MemoryBlobStore:
    """For a pipeline without a state directory."""

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        return self._blobs.get(key)

    def stage_blobs(self, blobs: Sequence[tuple[str, bytes]]) -> None:
        self._blobs.update(blobs)
        for key in [key for key, data in blobs if not data]:
            del self._blobs[key]


class _Writes:
    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.size = 0

    def add_blob(self, key: str, data: bytes) -> None:
        self.size += len(data) + (-len(self.blobs[key]) if key in self.blobs else _KEY_BYTES)
        self.blobs[key] = data


class BlobBuffer:
    """Collects writes to a store, under `HISTORY_PREFIX`. Reads see them at once."""

    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._chunks, self._heads = _Writes(), _Writes()
        self._checkpointed: MutableMapping[str, bytes] = {}
        """The blobs of a checkpoint that may still be in progress."""

    @property
    def unsaved_bytes(self) -> int:
        """The size of the collected writes."""
        return self._chunks.size + self._heads.size

    def get_blob(self, name: str) -> bytes:
        """Return the blob `name`, which is empty if there is none."""
        key = HISTORY_PREFIX + name
        for blobs in self._heads.blobs, self._chunks.blobs, self._checkpointed:
            if key in blobs:
                return blobs[key]
        return self._store.get(key) or b""

    def create_overlay(self) -> BlobBuffer:
        """Return a buffer that reads the same blobs and keeps its writes. It must not be staged."""
        overlay = BlobBuffer(self._store)
        overlay._checkpointed = ChainMap(self._heads.blobs, self._chunks.blobs, self._checkpointed)
        return overlay

    def put_blob(self, name: str, data: bytes) -> None:
        """Write `data` as the blob `name`. Empty data deletes it."""
        self._chunks.add_blob(HISTORY_PREFIX + name, data)

    def put_head(self, name: str, data: bytes) -> None:
        """Like `put_blob`, for a `name` that is rewritten often. Such writes are staged later."""
        self._heads.add_blob(HISTORY_PREFIX + name, data)

    def stage_blobs(self, *, is_forced: bool = False) -> None:
        """Pass the collected writes to the store, if they are many or if `is_forced`."""
        self._checkpointed = {}
        for writes, limit in (self._chunks, STAGING_BYTES), (self._heads, 2 * STAGING_BYTES):
            if writes.blobs and (is_forced or writes.size >= limit):
                self._store.stage_blobs(list(writes.blobs.items()))
                writes.blobs, writes.size = {}, 0

    def iterate_changes(self) -> Iterator[tuple[str, bytes]]:
        """Yield the collected writes for a checkpoint. They stay readable while it is written."""
        self._checkpointed = self._chunks.blobs | self._heads.blobs
        self._chunks, self._heads = _Writes(), _Writes()
        return iter(self._checkpointed.items())
